import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from gmrf import BayesianRegression, priors
from gmrf.regression._system import System
from tests.regression.oracle import (
    assert_close,
    assert_matches,
    assert_same,
    banded,
    data,
    dense_fit,
)

forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


def timestamped(n=600):
    X, y = data(n, 12, density=0.2)
    X[:, 3] = 1.7e9 + np.arange(n)
    return X, y + 0.01 * np.arange(n)


@forms
@pytest.mark.parametrize("size", [1, 7, 250])
@pytest.mark.parametrize("forgetting", [1.0, 0.99])
def test_any_batches_equal_one_fit_of_the_centred_data(form, size, forgetting):
    X, y = timestamped()
    model = BayesianRegression(2.0, 0.3, forgetting=forgetting)
    for top in range(0, 600, size):
        model.partial_fit(form(X[top : top + size]), y[top : top + size])
        if top % 49 == 0:
            model.predict(X[:1])
    exact = dense_fit(X - X.mean(axis=0), y, 2.0, 0.3, weights=forgetting ** np.arange(600)[::-1])
    mean, std = model.predict(form(X), return_std=True, include_noise=False)
    assert_close(mean, exact.fitted)
    assert_close(std**2, exact.var)
    assert_close(model.log_evidence_, exact.evidence)
    whole = BayesianRegression(2.0, 0.3, forgetting=forgetting).fit(X, y)
    assert_close(model.posterior_.mean(), whole.posterior_.mean(), 1e-8)


@forms
def test_merged_shards_equal_one_fit(form):
    X, y = timestamped(6000)
    cuts = [slice(0, 1), slice(1, 2500), slice(2500, 2510), slice(2510, None)]
    model = BayesianRegression()
    for cut in cuts:
        assert model.merge(BayesianRegression().fit(form(X[cut]), y[cut])) is model
    assert_same(model, BayesianRegression().fit(X, y), 1e-7)


@forms
def test_removed_rows_leave_no_trace(form):
    X, y = timestamped()
    w = np.linspace(1, 2, 600)
    model = BayesianRegression().fit(form(X), y, w).remove(form(X[:200]), y[:200], w[:200])
    assert_same(model, BayesianRegression().fit(X[200:], y[200:], w[200:]), 1e-7)
    with pytest.raises(ValueError, match="cannot all have been added"):
        model.remove(X, y, w)
    model.remove(X[200:], y[200:], w[200:]).partial_fit(X[:50], y[:50])
    assert_same(model, BayesianRegression().fit(X[:50], y[:50]))


@pytest.mark.parametrize("kind", ["dense", "wide", "sparse", "constrained"])
def test_a_new_row_updates_the_factor(engine, kind, monkeypatch):
    X, y = banded(70 if kind == "wide" else 1010, 400, width=12)
    X, w = X.toarray() if kind in ("dense", "wide") else X, np.linspace(0.5, 2, len(y))
    prior = priors.random_walk(400).constrain() if kind == "constrained" else None
    model = BayesianRegression(2.0, 0.3, prior).fit(X[:-10], y[:-10], w[:-10])
    model.predict(X[:1])
    monkeypatch.delattr(System, "solve")
    for i in range(len(y) - 10, len(y), 2):
        model.partial_fit(X[i : i + 2], y[i : i + 2], w[i : i + 2])
        mean, std = model.predict(X[-2:], return_std=True, include_noise=False)
        if i % 3 == 0:
            assert model.coef_std_.min() > 0
    exact = dense_fit(X, y, 2.0, 0.3, weights=w, prior=prior)
    assert_close(mean, exact.fitted[-2:])
    assert_close(std**2, exact.var[-2:])
    assert_matches(model, X, exact)
    assert_close(model.posterior_.var(at=range(400)), exact.cov.diagonal()[:400])
    solution = model._posterior.solution  # draws are Hᵀ times noise, so HᵀH is their covariance
    H = solution.solver.half(np.eye(401), transposed=True).T
    assert_close(0.3 * (H.T @ H)[:400, :400], exact.cov[:400, :400])
    assert_close(solution.solver.half(np.eye(401)), H)


def test_many_updates_under_a_vague_prior_do_not_drift():
    X, y = banded(500, 160, width=20)
    model = BayesianRegression(1e6, 0.1)
    for i in range(500):
        model.partial_fit(X[i : i + 1], y[i : i + 1]).predict(X[:1])
    assert_same(model, BayesianRegression(1e6, 0.1).fit(X, y))


def test_a_long_stream_does_not_drift_or_grow():
    X, y = data(20_000, 4)
    model = BayesianRegression()
    for i in range(20_000):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert len(model._posterior.store.batches) <= 256
    assert_same(model, BayesianRegression().fit(X, y), 1e-10)


def test_forgetting_learns_the_true_noise():
    X, y = data(5000, 3)
    assert BayesianRegression(forgetting=0.99).fit(X, y).noise_var_ == pytest.approx(0.25, rel=0.3)


@pytest.mark.parametrize("intercept", [True, False])
def test_sparse_input_is_never_densified(intercept):
    X, y = banded(40_000, 20_000)
    BayesianRegression().fit(*banded(500, 200)).predict(banded(5, 200)[0], True)  # compiles
    tracemalloc.start()
    model = BayesianRegression(1.0, 0.1, fit_intercept=intercept).fit(X, y)
    model.partial_fit(X[:1].toarray(), y[:1]).predict(X, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8 and model.posterior_.P.nnz < 10 * 20_000


@forms
def test_the_callers_arrays_are_not_kept(form):
    X, y = data()
    expected, X = BayesianRegression().fit(X, y).coef_, form(X)
    model = BayesianRegression().fit(X, y)
    X *= 2
    y[:] = 0
    assert_close(model.coef_, expected, 1e-7)


def test_a_failed_batch_changes_nothing():
    X, y = data()
    model = BayesianRegression().fit(X, y)
    outside = sp.csr_array(X)
    outside.indices[-1] = 99
    for batch, message in [
        ((np.where(X > 4, np.nan, X), y), r"X\[\d+, 0\] is nan"),
        ((X * 1e200, y), "Rescale"),
        ((X[:, :3], y), "3 features"),
        ((outside, y), "out of range"),
        ((X, y[:5]), "60 rows, but y has 5"),
        ((X, y, -np.ones(60)), "must not be negative"),
        ((X[:0], y[:0]), "0 sample"),
    ]:
        for method in (model.partial_fit, model.remove):
            with pytest.raises(ValueError, match=message):
                method(*batch)
    assert_same(model, BayesianRegression().fit(X, y), 0)


def test_new_parameters_apply_to_all_rows_at_the_next_batch():
    X, y = data()
    model = BayesianRegression(1.0, 1.0).fit(X[:30], y[:30]).set_params(prior_var=0.01)
    assert model.prior_var_ == 1.0
    assert_same(model.partial_fit(X[30:], y[30:]), BayesianRegression(0.01, 1.0).fit(X, y))


def test_what_has_no_exact_meaning_is_refused():
    X, y = data()
    plain = BayesianRegression().fit(X, y)
    for option, value in (("forgetting", 0.9), ("noise_df", 4)):
        model = BayesianRegression(**{option: value}).fit(X, y)
        calls = [(model.merge, plain), (plain.merge, model), (model.remove, X, y)]
        calls += [(model.predict_loo, X, y)] + [(model.partial_fit, X, y)] * (option == "noise_df")
        for method, *arguments in calls:
            with pytest.raises(ValueError, match=f"no exact meaning with {option}"):
                method(*arguments)
    with pytest.raises(ValueError, match="same fit_intercept"):
        plain.merge(BayesianRegression(fit_intercept=False).fit(X, y))
    a, b = (BayesianRegression().fit(pd.DataFrame(X[:, :2], columns=[*c]), y) for c in ("uv", "vu"))
    with pytest.raises(ValueError, match="must match, in order"):
        a.merge(b)


@pytest.mark.parametrize("outlier", [3e8, 999_999_999, 1e10])
def test_removing_a_huge_outlier_never_leaves_a_wrong_noise(outlier):
    X, y = np.split(np.random.default_rng(0).normal(size=(30, 3)), [2], axis=1)
    y = np.r_[outlier, y[1:, 0]]
    with pytest.raises(ValueError, match="Call fit on the remaining rows"):
        BayesianRegression().fit(X, y).remove(X[:1], y[:1])


def test_reordered_integer_columns_are_refused():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 2)))
    with pytest.raises(ValueError, match="in order"):
        BayesianRegression(1, 1).fit(X, X[0]).predict(X[[1, 0]])
