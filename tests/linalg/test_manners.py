"""The engine inside someone else's program."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import gmrf
from gmrf._cached import cached_property
from gmrf._kernels import serial_blas, thread_count
from gmrf._kernels._jit import LOCK
from gmrf.linalg import as_symmetric
from gmrf.linalg.direct import _cholmod, _supernodal
from gmrf.linalg.direct._lookup import build_index, locate
from gmrf.linalg.direct._symbolic import analyse
from gmrf.linalg.matrix import _pattern
from gmrf.linalg.ordering._choice import best_order
from gmrf.linalg.ordering._minimum_degree import minimum_degree
from gmrf.linalg.ordering._tree import elimination_tree
from tests.shapes import GRAPHS, close, lattice, path, precision, random_graph, shuffled

CUBE = precision(lattice(16, 16, 16))


def answers(P=CUBE):
    gmrf.clear_cache()
    factor = gmrf.cholesky(P)
    return np.vstack([factor.inverse_diagonal(), factor.sample(40, rng=0)])


def test_the_same_input_gives_the_same_bits(engine):
    assert_array_equal(answers(), answers())


def test_threads_may_share_a_field(engine):
    field, expected = gmrf.GMRF(CUBE), gmrf.GMRF(CUBE)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: field.var() + field.sample(rng=seed), range(8)))
    close(results, [expected.var() + expected.sample(rng=seed) for seed in range(8)])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="forking is only safe on Linux")
def test_forked_workers_do_not_hang(engine):
    field = gmrf.GMRF(CUBE)
    expected = field.var()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        close(pool.map_async(gmrf.GMRF.var, [field] * 2).get(120), [expected] * 2)


def test_threads_may_share_a_fitted_model():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(300, 20)), rng.integers(10, size=300)
    data = {"g": groups, "y": X[:, 0] + np.sin(groups)}

    def questions():
        model = gmrf.BayesianRegression().fit(X, data["y"])
        fit = gmrf.fit("y ~ 1", data, [gmrf.terms.iid("g")])
        return [lambda: model.predict(X, return_std=True), lambda: fit.predict().to_numpy()]

    for shared, alone in zip(questions(), questions(), strict=True):
        with ThreadPoolExecutor(4) as pool:
            results = [pool.submit(shared) for _ in range(4)]
        close([result.result() for result in results], [alone()] * 4)


def test_threads_that_race_for_a_cached_value_do_not_wait_and_get_the_same_one():
    both = threading.Barrier(2)

    class Holder:
        @cached_property
        def value(self):
            both.wait(60)
            return object()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda holder: holder.value, [Holder()] * 2)
    assert first is second


def healthy(limits):
    assert threadpool_info() == limits
    with LOCK:
        pass
    with gmrf.config(threads=2):
        close(CUBE @ gmrf.GMRF(CUBE, np.ones(CUBE.shape[0])).mean(), np.ones(CUBE.shape[0]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="forking is only safe on Linux")
@pytest.mark.parametrize("busy", ["factorizing", "compiling"])
def test_a_child_forked_beside_a_busy_thread_is_healthy(monkeypatch, busy):
    healthy(limits := threadpool_info())
    factorize, inside, forked = _supernodal.factorize, threading.Event(), threading.Event()

    def paused(*arguments):
        monkeypatch.undo()
        with serial_blas() if busy == "factorizing" else LOCK:
            inside.set()
            forked.wait(60 if busy == "factorizing" else 0.2)  # a fork waits for the compiler
        return factorize(*arguments)

    monkeypatch.setattr(_supernodal, "factorize", paused)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(gmrf.GMRF(CUBE, engine="native").var)
        assert inside.wait(60)
        child = multiprocessing.get_context("fork").Process(target=healthy, args=[limits])
        child.start()
        forked.set()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.slow
def test_joblib_workers_get_the_same_answers(engine):
    field = gmrf.GMRF(CUBE)
    expected = field.var()
    run = joblib.Parallel(2, timeout=120, max_nbytes=1000)  # arrays arrive as read-only maps
    close(run(joblib.delayed(gmrf.GMRF.var)(field) for _ in range(2)), [expected] * 2)


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(gmrf.NotPositiveDefiniteError("at {variables}", ["a"])))
    assert (str(error), error.variables) == ("at variable 'a'", ["a"])


def test_blas_limits_are_put_back(engine):
    with threadpool_limits(2, user_api="blas"):
        before = threadpool_info()
        answers()
        with pytest.raises(gmrf.NotPositiveDefiniteError):
            gmrf.cholesky(CUBE - 0.9 * sp.diags_array(CUBE.diagonal()))
        assert threadpool_info() == before


def test_thread_count_obeys_every_limit(monkeypatch):
    with threadpool_limits(1):
        assert thread_count() == 1
        with gmrf.config(threads=3):
            assert thread_count() == 3
    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
        assert thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1


def test_the_cache_of_analyses_is_bounded():
    for n in range(2, 2 + 2 * _pattern.MOST_PATTERNS):
        gmrf.cholesky(precision(path(n)))
    assert len(_pattern._recent) == _pattern.MOST_PATTERNS


def test_memory_stays_flat_over_many_fields(engine):
    P, process = precision(lattice(20, 20)), psutil.Process()

    def used_after(count):
        for step in range(count):
            if step % 2:
                gmrf.clear_cache()
            gmrf.GMRF(P).var()
        return process.memory_info().rss

    before = used_after(100)
    assert used_after(1000) - before < 4e6  # one leaked factor is 50 kB


def test_positions_do_not_overflow_past_two_to_the_31():
    n = 70_000  # a dense factor in this order, which is analysed but never allocated
    hub_first = sp.coo_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))
    pattern = as_symmetric(hub_first + hub_first.T).pattern
    layout, assembly = analyse(elimination_tree(pattern, np.arange(n, dtype=np.int32)))
    last = np.array([n - 1])
    assert locate(build_index(layout), last, last) == assembly.target.max() == n * n - 1


@pytest.mark.parametrize("name", GRAPHS)
def test_column_counts_are_those_of_a_dense_factor(name):
    P = precision(-abs(GRAPHS[name]))
    pattern = as_symmetric(P).pattern
    order = minimum_degree(pattern.indptr, pattern.indices, np.inf)
    filled = (P.toarray() != 0)[np.ix_(order, order)]
    for j in range(len(filled)):
        filled[j:, j:] |= np.outer(filled[j:, j], filled[j:, j])
    assert_array_equal(elimination_tree(pattern, order).counts, np.tril(filled).sum(axis=0))


@pytest.mark.parametrize(
    "graph",
    [lattice(60, 70), lattice(15, 16, 17), shuffled(lattice(18, 18, 18)), random_graph(2000, 3000)],
)
def test_the_order_fills_no_more_than_superlus_minimum_degree(graph):
    P = precision(graph)
    theirs = sp.linalg.splu(P, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).L.nnz
    assert best_order(as_symmetric(P).pattern, 2, np.inf).counts.sum() < 1.08 * theirs


def test_an_old_scikit_sparse_counts_as_absent(monkeypatch):
    old = SimpleNamespace(__version__="0.4.16", cholmod=SimpleNamespace())
    monkeypatch.setitem(sys.modules, "sksparse", old)
    monkeypatch.setitem(sys.modules, "sksparse.cholmod", old.cholmod)
    monkeypatch.setattr(_cholmod, "_library", _cholmod._library.__wrapped__)
    gmrf.clear_cache()
    with pytest.raises(ImportError, match=r"0\.4\.16"):
        gmrf.cholesky(np.eye(2), engine="cholmod")


@pytest.mark.slow
def test_the_first_call_says_why_it_waits(tmp_path):
    command = [sys.executable, "-c", "import gmrf; gmrf.GMRF([[1.0]])"]
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        for _ in range(2)
    )
    assert (first.count("compiling"), second) == (1, "")


def test_no_cholmod_factor_outlives_its_field(cholmod):
    def alive():  # freed memory can hide a leak from the process's size
        gmrf.clear_cache()
        gc.collect()
        return sum(type(item).__name__ == "CholeskyFactor" for item in gc.get_objects())

    before = alive()
    gmrf.GMRF(precision(lattice(9, 9)), engine="cholmod").var()
    assert alive() <= before
