import numpy as np
import pytest
import scipy.sparse as sp

import gmrf
from gmrf import BayesianRegression, priors
from gmrf.regression import _choice, _statistics
from gmrf.regression._gram import gram_size, sparse_gram
from tests.regression.oracle import assert_close, banded, data, dense_fit


def text(n, d, seed=0, length=12):
    rng = np.random.default_rng(seed)
    columns = (d ** rng.random(n * length)).astype(int) - 1
    X = sp.csr_array((np.ones(n * length), columns, length * np.arange(n + 1)), (n, d))
    X.sum_duplicates()
    return X, X @ rng.normal(size=d) + 3 + rng.normal(size=n)


PROBLEMS = {
    "rows": lambda: (*text(400, 300), None),
    "dense rows": lambda: (*data(60, 200), None),
    "rows and a walk": lambda: (
        *text(400, 300),
        priors.random_walk(300).shift(1.0).observe([0.0], at=[0], noise_var=1.0),
    ),
    "formed": lambda: (*banded(6000, 150), None),
    "formed and dense": lambda: (*data(3000, 10), None),
    "constrained": lambda: (*banded(600, 150), priors.random_walk(150).constrain()),
}


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("intercept", [True, False])
def test_solves_give_the_dense_answers(name, intercept):
    X, y, prior = PROBLEMS[name]()
    w, d = np.linspace(0.5, 2, len(y)), X.shape[1]
    model = BayesianRegression(2.0, 0.5, prior, intercept, method="iterative").fit(X, y, w)
    exact = dense_fit(X, y, 2.0, 0.5, intercept, w, prior)
    mean, std = model.predict(X[:5], return_std=True, include_noise=False)
    assert model.method_ == "iterative"
    assert_close(model.coef_, exact.mean[:d], 1e-5)
    assert_close(mean, exact.fitted[:5], 1e-5)
    assert_close(std**2, exact.var[:5], 1e-5)
    assert_close(model.posterior_.var(at=[0, 1]), exact.cov.diagonal()[:2], 1e-5)

    # Errors are correlated between coefficients, so calibration shows only over several runs.
    estimate, error = np.stack([model.estimate_coef_std(32, rng=seed) for seed in range(6)], 1)
    scores = (estimate - np.sqrt(exact.cov.diagonal()[:d])) / (error + 1e-12)
    assert abs(scores.mean()) < 1.2 and 0.5 < np.sqrt(np.mean(scores**2)) < 1.7
    draws = model.sample_coef(100, rng=0) - exact.mean
    distances = np.einsum("ij,jk,ik->i", draws, np.linalg.pinv(exact.cov, 1e-12), draws)
    rank = len(exact.mean) - (name == "constrained")
    assert abs(distances.mean() - rank) < 4 * np.sqrt(2 * rank / 100)


def test_what_needs_a_factor_names_the_alternative():
    model = BayesianRegression(1.0, 1.0, method="iterative").fit(*text(400, 300))
    for name in ("coef_std_", "log_evidence_"):
        with pytest.raises(ValueError, match=r"estimate_coef_std\(\)"):
            getattr(model, name)
    direct = BayesianRegression(1.0, 1.0).fit(*text(400, 300))
    assert np.array_equal(direct.estimate_coef_std(), [direct.coef_std_, np.zeros(300)])


@pytest.mark.parametrize("given", [{}, {"prior_var": 0.7}, {"noise_var": 1.2}])
def test_learned_variances_are_within_their_errors(given):
    X, y = text(1500, 300, length=6)
    exact = BayesianRegression(**given).fit(X, y)
    model = BayesianRegression(**given, method="iterative").fit(X, y)
    for name in ("prior_var", "noise_var"):
        found, error = getattr(model, f"{name}_"), getattr(model, f"{name}_error_")
        assert abs(found - getattr(exact, f"{name}_")) <= 4 * error < 0.02 * found
        assert (error == 0) == (name in given) and getattr(exact, f"{name}_error_") == 0
    assert BayesianRegression(**given, method="iterative").fit(X, y).prior_var_ == model.prior_var_


def test_student_t_and_forgetting_work_without_a_factor():
    X, y = text(400, 300)
    for options in ({"noise_df": 4}, {"forgetting": 0.99}):
        both = (BayesianRegression(1.0, 1.0, method=m, **options) for m in ("iterative", "direct"))
        assert_close(*(model.fit(X, y).coef_ for model in both), 1e-3)


def test_a_singular_model_is_refused():
    X = sp.csr_array(np.tile(np.eye(4), (3, 1)))
    with pytest.raises(gmrf.NotPositiveDefiniteError, match="intercept"):
        BayesianRegression(np.inf, 1.0, method="iterative").fit(X, np.arange(12)).predict(X)


def test_auto_iterates_on_text_and_never_forms_the_gram_matrix(monkeypatch):
    X, y = text(50_000, 20_000, length=20)
    monkeypatch.delattr(_statistics, "sparse_gram")
    whole, streamed = BayesianRegression(1.0, 1.0).fit(X, y), BayesianRegression(1.0, 1.0)
    for top in range(0, len(y), 250):
        streamed.partial_fit(X[top : top + 250], y[top : top + 250])
    for model in (whole, streamed):
        assert model.method_ == "iterative"
        gradient = (y - model.predict(X)) @ X - model.coef_
        assert np.linalg.norm(gradient) < 1e-7 * np.linalg.norm((y - y.mean()) @ X)
    monkeypatch.setattr(_choice, "free_memory", lambda: 1e8)
    with pytest.raises(MemoryError, match='method="iterative"'):
        BayesianRegression().fit(X, y)


@pytest.mark.parametrize("n", [20_000, 200_000])
def test_auto_factorizes_a_band_in_any_order(n):
    X, y = banded(n, 20_000)
    shuffled = X[:, np.random.default_rng(0).permutation(20_000)]
    for design in (X, shuffled):
        assert BayesianRegression(1.0, 1.0).fit(design, y).method_ == "direct"


@pytest.mark.parametrize("problem", [text(20_000, 5000), banded(200_000, 5000), text(30, 5)])
def test_the_gram_matrix_and_the_estimate_of_its_size(problem):
    X, w = problem[0], np.linspace(0.5, 2, len(problem[1]))
    gram, expected = sparse_gram(X, w), X.T @ sp.diags_array(w) @ X
    assert abs(gram - expected).max() < 1e-12 * expected.max() and not (gram != gram.T).nnz
    assert gram.has_sorted_indices and gram_size(X) == pytest.approx(expected.nnz, rel=0.3)
