"""A model as an object: copied, interrupted, and shared among threads."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import gmrf
from gmrf import BayesianRegression, _memory
from gmrf.linalg.matrix import _gram
from gmrf.regression import _posterior
from tests.regression.oracle import assert_close, assert_same, banded, data


@pytest.fixture
def searches(monkeypatch):
    calls, learn = [], _posterior.learn
    monkeypatch.setattr(_posterior, "learn", lambda *args: calls.append(1) or learn(*args))
    return calls


@pytest.mark.parametrize("way", ["pickle", "deepcopy", "joblib", "save"])
def test_copies_do_not_learn_the_variances_again(way, searches, tmp_path):
    X, y = data()
    model, path = BayesianRegression().fit(X, y), tmp_path / "model"
    twin = {
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "deepcopy": lambda: copy.deepcopy(model),
        "joblib": lambda: joblib.load(joblib.dump(model, path)[0]),
        "save": lambda: model.save(path) or gmrf.load(path),
    }[way]
    for other in twin(), twin():
        assert_same(other, model)
    assert len(searches) == 1


def test_lazy_predictions_learn_the_variances_once(searches):
    da, (X, y) = pytest.importorskip("dask.array"), data()
    model = BayesianRegression().fit(X, y)
    lazy = da.from_array(X, (10, 8)).map_blocks(model.predict, drop_axis=1, meta=np.empty(0))
    assert_close(lazy.compute(), model.predict(X))
    assert len(searches) == 1


@pytest.mark.filterwarnings("error")
def test_errors_and_warnings_wait_until_a_copy_is_read():
    X, y = data(noise=0)
    few, exact = (copy.deepcopy(BayesianRegression().fit(X[:n], y[:n])) for n in (1, 60))
    with pytest.raises(ValueError, match="takes more rows"):
        few.predict(X)
    with pytest.warns(ConvergenceWarning, match="fitted exactly"):
        exact.predict(X)


@pytest.mark.parametrize("name", ["fit", "partial_fit", "remove"])
def test_an_interrupt_at_any_line_leaves_the_old_model_or_the_new(name):
    X, y = data(d=2)
    old = BayesianRegression(1.0, 1.0).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    rows = pd.DataFrame(X[:9], columns=["u", "v"] if name == "fit" else ["a", "b"]), y[:9]
    new, lines = getattr(copy.copy(old), name)(*rows), 0

    def trace(frame, event, _):
        nonlocal left
        if event == "line" and (left := left - 1) < 0:
            raise KeyboardInterrupt
        return (
            trace
            if frame.f_globals["__name__"].endswith(("_estimator", "_regression", "_features"))
            else None
        )

    left = -1
    while left < 0:
        model, left, lines, tracer = copy.copy(old), lines, lines + 1, sys.gettrace()
        with suppress(KeyboardInterrupt):
            sys.settrace(trace)
            getattr(model, name)(*rows)
        sys.settrace(tracer)
        expected = old if model._posterior is old._posterior else new
        assert model.feature_names_in_.tolist() == expected.feature_names_in_.tolist()
        assert_close(model.coef_, expected.coef_)
    assert lines > 10


@pytest.mark.parametrize("method", ["direct", "iterative"])
def test_threads_may_read_one_model(method):
    X, y = banded(400, 120)
    expected = BayesianRegression(method=method).fit(X, y).predict(X[:20], True)
    model = BayesianRegression(method=method).fit(X, y)

    def read(job):
        return (copy.deepcopy(model) if job % 2 else model).predict(X[:20], True)

    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(read, range(6)):
            assert_close(np.array(found), np.array(expected), 1e-7)


def test_only_as_many_threads_run_as_have_room(monkeypatch):
    X, y = data(4000, 600)
    counts, parallel = [], _gram.parallel
    monkeypatch.setattr(_gram, "parallel", lambda *args: counts.append(args[2]) or parallel(*args))
    for module in (_gram, _memory):
        monkeypatch.setattr(module, "free_memory", lambda: 1e8)
    with gmrf.config(threads=64):
        model = BayesianRegression(1.0, 1.0, fit_intercept=False).fit(X, y)
    assert 1 < counts[0] < 1e8 / (16 * 600**2)
    assert_close(model.coef_, np.linalg.solve(X.T @ X + np.eye(600), y @ X))


@pytest.mark.parametrize("walks", [False, True])
def test_a_matrix_does_not_depend_on_those_that_the_system_made_before(walks):
    X, y = banded(600, 150)
    prior = gmrf.priors.random_walk(150) if walks else None
    used, fresh = (BayesianRegression(1.0, 1.0, prior).fit(X, y)._posterior.system for _ in "ab")
    first = used.matrix(1e20)
    kept = first.values.copy()
    np.testing.assert_array_equal(used.matrix(0.5).values, fresh.matrix(0.5).values)
    np.testing.assert_array_equal(first.values, kept)
