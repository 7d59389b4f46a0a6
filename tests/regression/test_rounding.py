"""Results that come from a subtraction are right, or refused."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import gmrf
from gmrf import BayesianRegression
from tests.regression.oracle import assert_close, assert_same, banded, data

forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
rational = np.vectorize(Fraction, otypes=[object])


def exact_fit(X, y, prior_var, noise_var):
    """With an intercept, in rationals: the mean, the variances, the evidence and the residuals."""
    Z, y, (n, d) = rational(np.c_[X, np.ones(len(y))]), rational(y), X.shape
    Q = np.diag([1 / Fraction(prior_var)] * d + [0])
    M = np.c_[Z.T @ Z / Fraction(noise_var) + Q, rational(np.eye(d + 1))]
    logdet = 0.0
    for j in range(d + 1):
        logdet += math.log(M[j, j])
        row = M[j] / M[j, j]
        M -= np.outer(M[:, j], row)
        M[j] = row
    cov = M[:, d + 1 :]
    mean = cov @ (Z.T @ y) / Fraction(noise_var)
    r = y - Z @ mean
    S = float(r @ r / Fraction(noise_var) + mean @ Q @ mean)
    logs = d * math.log(prior_var) + n * math.log(noise_var) + (n - 1) * math.log(2 * math.pi)
    return mean.astype(float), cov.diagonal().astype(float), -(S + logs + logdet) / 2


def precise(n, d=3, noise=1e-7):
    """Rows, and the sum of squared residuals by QR."""
    X, y = data(n, d, noise=noise)
    return X, y, np.linalg.lstsq(np.c_[X, np.ones(n)], y)[1][0]


def reloaded(model, path):
    model.save(path / "model.npz")
    return gmrf.load(path / "model.npz")


@forms
@pytest.mark.parametrize("place", ["column", "y", "weight", "row"])
@pytest.mark.parametrize("options", [{}, {"prior_var": 1, "noise_var": 1, "fit_intercept": False}])
def test_removing_a_huge_value_is_right_or_changes_nothing(form, place, options):
    outcomes = []
    for huge in (1e2, 1e4, 1e6, 999_999_999, 1e14, 1e30):
        (X, y), w = data(50, 3), np.ones(50)
        targets = {"column": [X[0, 1:2]], "y": [y[:1]], "weight": [w[:1]], "row": [X[0, :1], y[:1]]}
        for target in targets[place]:
            target[:] = huge
        model = BayesianRegression(**options).fit(form(X), y, w)
        before = model._posterior
        try:
            model.remove(form(X[:1]), y[:1], w[:1])
        except ValueError as error:
            assert "Call fit on the remaining rows" in str(error) and model._posterior is before
        else:
            assert_same(model, BayesianRegression(**options).fit(X[1:], y[1:]), 1e-6)
        outcomes.append(model._posterior is before)
    assert not outcomes[0] and outcomes[-1]


@pytest.mark.parametrize("carry", ["as it is", "pickle", "file", "merge"])
def test_removals_that_each_lose_a_little_add_up(carry, tmp_path):
    X, y = data(50, 3)
    X[:4, 1] = 1e9, 1e7, 1e5, 1e3
    model = BayesianRegression(1.0, 1.0).fit(X, y)
    with pytest.raises(ValueError, match="what is left of column 1 is lost"):
        for i in range(4):
            model.remove(X[i : i + 1], y[i : i + 1])
            model = {
                "as it is": lambda m: m,
                "pickle": lambda m: pickle.loads(pickle.dumps(m)),
                "file": lambda m: reloaded(m, tmp_path),
                "merge": BayesianRegression(1.0, 1.0).fit(X[4:], y[4:]).merge,
            }[carry](model)
    assert i > 0


@forms
@pytest.mark.parametrize("options", [{}, {"prior_var": 1e4, "noise_var": 0.3}])
def test_a_window_slides_over_times_and_columns_that_come_and_go(form, options):
    rng, t = np.random.default_rng(0), np.arange(1500.0)
    bumps = np.maximum(1 - np.abs(t[:, None] / 250 - np.arange(6)), 0) ** 3
    X = np.c_[1.7e9 + 60 * t, rng.normal(size=1500), bumps, 1e4 * (t % 400 < 9), t > 700]
    y, w = X[:, 1] + bumps[:, 4] + 0.5 * rng.normal(size=1500), rng.uniform(0.5, 2, 1500)
    model = BayesianRegression(**options).fit(form(X[:100]), y[:100], w[:100])
    for top in range(0, 1400, 25):
        new, old = slice(top + 100, top + 125), slice(top, top + 25)
        model.partial_fit(form(X[new]), y[new], w[new]).remove(form(X[old]), y[old], w[old])
    fresh = BayesianRegression(**options).fit(X[-100:], y[-100:], w[-100:])
    for both in zip(model.predict(X[-99:], True), fresh.predict(X[-99:], True), strict=True):
        assert_close(*both, 1e-6)


def test_a_weighted_window_keeps_its_digits_far_from_where_it_began():
    rng, model, old = np.random.default_rng(0), BayesianRegression(1.0, 1.0), None
    for step in range(300):
        new = 100 * step + rng.normal(size=(20, 1)), rng.normal(size=20), rng.uniform(0.5, 2, 20)
        model.partial_fit(*new)
        if old:
            model.remove(*old)
        old = new
    assert_close(model.coef_std_, BayesianRegression(1.0, 1.0).fit(*old).coef_std_, 1e-7)


@forms
@pytest.mark.parametrize("size", [20, 500])
def test_a_huge_first_row_is_forgotten(form, size):
    X, y = data(1000, 3)
    model = BayesianRegression(forgetting=0.9).fit(form(np.full((1, 3), 1e12)), [1e12])
    for top in range(0, 1000, size):
        model.partial_fit(form(X[top : top + size]), y[top : top + size])
        model._posterior.store.statistics  # noqa: B018
    assert_same(model, BayesianRegression(forgetting=0.9).fit(X, y), 1e-7)


@forms
@pytest.mark.parametrize("shape", [(30, 3), (6, 7), (4, 10)])
def test_a_tiny_given_noise_keeps_its_digits(form, shape):
    X, y = data(*shape, noise=1e-7)
    if shape[0] < shape[1]:
        X[0, 1:] = X[1, 1:]  # so that two rows determine the first coefficient
    prior_var = 1e-5 if shape == (6, 7) or (form is sp.csr_array and shape == (4, 10)) else 1.0
    model = BayesianRegression(prior_var, 1e-14).fit(form(X), y)
    mean, var, evidence = exact_fit(X, y, prior_var, 1e-14)
    assert model.log_evidence_ == pytest.approx(evidence, rel=1e-7, abs=1e-4)
    assert model.coef_std_ == pytest.approx(np.sqrt(var[:-1]), rel=1e-5, abs=0)
    assert_close(model.coef_, mean[:-1], 1e-5)


@forms
@pytest.mark.parametrize("way", ["fit", "rows", "merge", "remove", "file"])
def test_a_tiny_noise_is_learned_however_the_rows_arrive(form, way, tmp_path):
    n = 60 if way == "rows" else 6000
    (X, y, squares), model = precise(n), BayesianRegression()
    if way == "rows":
        for i in range(n):
            model.partial_fit(form(X[i : i + 1]), y[i : i + 1])
            model._posterior.store.statistics  # noqa: B018
    elif way == "merge":
        model.fit(form(X[:4500]), y[:4500]).merge(copy.copy(model).fit(form(X[4500:]), y[4500:]))
    elif way == "remove":
        model.fit(form(X), y).partial_fit(form(X[:2]), y[:2]).remove(form(X[:2]), y[:2])
    else:
        model = model.fit(form(X), y) if way == "fit" else reloaded(model.fit(form(X), y), tmp_path)
    assert model.noise_var_ == pytest.approx(squares / (n - 4), rel=1e-5, abs=0)
    # With so little noise, the evidence is that of least squares times the prior's density there.
    Z, noise, prior = np.c_[X, np.ones(n)], model.noise_var_, model.prior_var_
    fit = (n - 4) * np.log(2 * np.pi * noise) + squares / noise + np.linalg.slogdet(Z.T @ Z)[1]
    density = 3 * np.log(2 * np.pi * prior) + model.coef_ @ model.coef_ / prior
    assert model.log_evidence_ == pytest.approx(-(fit + density) / 2, abs=1e-3)


def test_what_the_sums_have_lost_is_refused(tmp_path):
    X, _ = banded(8000, 1000)
    y = X @ np.ones(1000) + 1e-7 * np.random.default_rng(0).normal(size=8000)
    given = BayesianRegression(1.0, 1e-14).fit(X, y)
    with pytest.raises(ValueError, match="magnifies their rounding"):
        given.log_evidence_  # noqa: B018
    model = reloaded(BayesianRegression().fit(X, y), tmp_path)
    with pytest.warns(UserWarning, match="lost in the rounding"):
        assert_close(model.predict(X), y, 1e-6)
    for name in ("noise_var_", "coef_std_", "log_evidence_", "posterior_"):
        with pytest.raises(ValueError, match="give noise_var"):
            getattr(model, name)
    again = BayesianRegression().fit(X, y - given.predict(X) + X @ np.full(1000, 1e-6))
    assert again.noise_var_ == pytest.approx(1e-14, rel=0.1, abs=0)


@pytest.mark.parametrize("method", ["direct", "iterative"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_leaving_out_a_row_that_is_fitted_almost_exactly(form, method):
    (X, y), noise = data(5, 12), 1e-8 if method == "direct" else 1e-6
    mean = exact_fit(X[1:], y[1:], 1.0, noise)[0]
    found = BayesianRegression(1.0, noise, method=method).fit(form(X), y).predict_loo(form(X), y)
    assert found[0] == pytest.approx(X[0] @ mean[:-1] + mean[-1], abs=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("options", [{}, {"prior_var": np.inf}, {"noise_var": 1e-8}])
@pytest.mark.parametrize("place", ["column", "small column", "row", "y", "weight"])
def test_removing_an_outlier_from_a_close_fit_is_right_or_refused(place, options, fit_intercept):
    rng, options = np.random.default_rng(0), options | {"fit_intercept": fit_intercept}
    for size in 10.0 ** np.arange(1.5, 10):
        X, w = rng.normal(size=(30, 3)), np.ones(30)
        y = X @ [1.0, 2, 3] + 1e-4 * rng.normal(size=30)
        X[:, 1] *= 1e-3 if place == "small column" else 1
        {"row": X[0], "y": y[:1], "weight": w[:1]}.get(place, X[0, 1:2])[:] = size
        model = BayesianRegression(**options).fit(X, y, w)
        before, fresh = model._posterior, BayesianRegression(**options).fit(X[1:], y[1:])
        try:
            model.remove(X[:1], y[:1], w[:1])
        except ValueError as error:
            assert "Call fit on the remaining rows" in str(error) and model._posterior is before
            continue
        for name in ("coef_", "coef_std_", "noise_var_", "log_evidence_"):
            assert getattr(model, name) == pytest.approx(getattr(fresh, name), rel=1e-6, abs=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_wrong_row_can_be_removed_from_data_without_noise():
    model = BayesianRegression().fit([[0.0], [1], [2], [3]], [0.0, 1, 2, 10])
    assert model.remove([[3.0]], [10.0]).coef_ == pytest.approx([1.0])


@pytest.mark.parametrize(("options", "size"), [({}, 2.0), ({"groups": [0, 1, 0]}, 2e5)])
def test_rows_that_hid_a_close_fit_leave_six_digits_or_stay(options, size):
    refused = 0
    for seed, noise in enumerate(np.geomspace(1e-2, 1e-5, 10)):
        X, y = data(200, 3, seed=seed, noise=noise)
        X[0], y[0] = size * X[0], size * (y[0] - 2) + 2 + (size == 2)
        model, fresh = (BayesianRegression(**options).fit(X[k:], y[k:]) for k in (0, 1))
        try:
            assert_same(model.remove(X[:1], y[:1]), fresh, 1e-6)
        except ValueError as error:
            assert "Call fit on the remaining rows" in str(error)
            refused += 1
    assert refused


@forms
def test_rows_that_are_held_leave_exactly(form):
    X, y = data(8, 20, noise=1e-4)
    X[[0, 3, 5]], y[[0, 3, 5]], rest = 1e9 * X[0], y[0], [1, 2, 4, 6, 7]
    model = BayesianRegression(1e3, 1e-8).fit(form(X), y).remove(X[:1], y[:1])
    model.remove(form(X[[5, 3]]), y[[5, 3]])
    assert_same(model, BayesianRegression(1e3, 1e-8).fit(form(X[rest]), y[rest]), 0)
    with pytest.raises(ValueError, match="cannot all have been added"):
        model.remove(X[[1, 1, 2, 4, 6, 7]], y[[1, 1, 2, 4, 6, 7]])


def test_rows_leave_a_model_whose_prior_is_nearly_too_tight_for_floats():
    X, y = data(200, 3)
    model, fresh = (BayesianRegression(1e-298, 1.0).fit(X[k:], y[k:]) for k in (0, 9))
    assert model.remove(X[:9], y[:9]).coef_ == pytest.approx(fresh.coef_, rel=1e-9, abs=0)
