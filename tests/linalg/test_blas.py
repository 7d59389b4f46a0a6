"""BLAS is held to one thread only while kernels run, and may have integers of either width."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import ThreadpoolController

from gmrf._kernels import _blas_limits, parallel, serial_blas

BLAS = ThreadpoolController().select(user_api="blas")


def counts():
    return {library.get_num_threads() for library in BLAS.lib_controllers}


@pytest.fixture
def threads():
    """Two threads, each a function that runs a step there."""
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        yield [lambda *step, pool=pool: pool.submit(*step).result(60) for pool in (a, b)]


def overlap(first, second, read):
    """What each thread reads as the first enters, the second enters, and they leave in turn."""
    a, b, seen = serial_blas(), serial_blas(), []
    leave = [None] * 3
    for step in [
        lambda: first(a.__enter__),
        lambda: second(b.__enter__),
        lambda: first(a.__exit__, *leave),
        lambda: second(b.__exit__, *leave),
    ]:
        step()
        seen.append((first(read), second(read)))
    return seen


def test_overlapping_holds_leave_the_limits_and_the_users_control_of_them(threads):
    before = [thread(counts) for thread in threads]
    if not before[0] - {1}:
        pytest.skip("BLAS has one thread")
    seen = overlap(*threads, counts)
    assert (seen[0][0], seen[1], seen[2][1]) == ({1}, ({1}, {1}), {1})
    assert list(seen[3]) == before

    def limited():
        with BLAS.limit(limits=1):
            return counts()

    assert [limited(), *(thread(limited) for thread in threads)] == [{1}] * 3


def test_a_limit_that_the_user_lifts_during_a_hold_stays_lifted(threads):
    before, hold = counts(), serial_blas()
    with BLAS.limit(limits=max(before, default=1) + 1):
        threads[0](hold.__enter__)
    threads[0](hold.__exit__, None, None, None)
    assert counts() == before or 1 in before


def test_limits_that_are_per_thread_are_held_in_each_thread_and_its_workers(monkeypatch, threads):
    class Library(threading.local):
        count = 8

    library, both = Library(), threading.Barrier(2)
    limit = _blas_limits._Limit(lambda: library.count, lambda n: setattr(library, "count", n), True)
    monkeypatch.setattr(_blas_limits, "_limits", lambda: [limit])
    threads[1](limit.set, 5)
    assert overlap(*threads, limit.get) == [(1, 5), (1, 1), (8, 1), (8, 5)]

    def read(_):
        both.wait(60)
        return library.count

    with serial_blas():
        assert parallel(read, range(2), 2) == [1, 1]
        assert _blas_limits.blas_limits() == [8]
    assert parallel(read, range(2), 2) == [8, 8]


def test_kernels_are_right_on_a_blas_with_64_bit_integers():
    wide = [item for item in BLAS.lib_controllers if hasattr(item.dynlib, "scipy_dgemm_64_")]
    if not wide:
        pytest.skip("NumPy's own BLAS is not the 64-bit one of its wheels")
    code = """
import ctypes, sys, numpy as np, llvmlite.binding, numba
from gmrf._kernels import _blas, block
dgemm = ctypes.cast(ctypes.CDLL(sys.argv[1]).scipy_dgemm_64_, ctypes.c_void_p)
llvmlite.binding.add_symbol("gmrf_dgemm", dgemm.value)

@numba.njit
def product(A, B, C):
    _blas.dgemm(30, 20, 40, 2.0, block(A, 0, 50), block(B, 0, 50), True, 1.0, block(C, 0, 50))

A, B, C = np.random.default_rng(0).normal(size=(3, 50, 50))
expected = C[:20, :30] + 2 * B[:40, :20].T @ A[:40, :30]
product(A, B, C)
np.testing.assert_allclose(C[:20, :30], expected, atol=1e-12)
"""
    command = [sys.executable, "-c", code, wide[0].filepath]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.slow
def test_a_generic_processor_gives_large_products_to_blas(tmp_path):
    code = """
import numpy as np, gmrf, gmrf._kernels
assert gmrf._kernels.BLAS_SIZE < 200**3
P = np.cov(np.random.default_rng(0).normal(size=(400, 800)))
variances = gmrf.cholesky(P, "native").inverse_diagonal()
np.testing.assert_allclose(variances, np.linalg.inv(P).diagonal(), rtol=1e-10)
"""
    settings = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", code]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=settings, check=True)
