"""The iterative engine beside SciPy's conjugate gradients, and PyAMG if it is installed."""

import importlib.util
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import psutil
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

import gmrf
from benchmarks._harness import agree, best_time, target
from benchmarks._matrices import build, delaunay, matern


def observed_cube(side, share=0.1):
    """P and J of an intrinsic field on a cubic grid, with unit noise on a share of its cells."""
    n, rng = side**3, np.random.default_rng(0)
    offsets = np.int32([-(side**2), -side, -1, 0, 1, side, side**2])
    stored, data = np.ones((side, side, side, 7), bool), rng.random(n) < share
    for axis in range(3):
        np.moveaxis(stored, axis, 0)[0, :, :, axis] = False
        np.moveaxis(stored, axis, 0)[-1, :, :, 6 - axis] = False
    stored = stored.reshape(n, 7)
    counts = stored.sum(axis=1, dtype=np.int32)
    indptr = np.cumsum(np.r_[0, counts], dtype=np.int32)
    indices = (np.arange(n, dtype=np.int32)[:, None] + offsets)[stored]
    values = np.full(len(indices), -1.0)
    values[indptr[:-1] + stored[:, :3].sum(axis=1)] = counts - 1 + data
    return sp.csr_array((values, indices, indptr)), data * rng.normal(1.0, size=n)


def our_mean(P, J):
    gmrf.clear_cache()
    return gmrf.GMRF(P, J, engine="iterative").mean()


def jacobi(P, b, diagonal):
    M = LinearOperator(P.shape, lambda r: r / diagonal, dtype=float)
    x, failed = cg(P, b, rtol=1e-8, M=M)
    assert not failed
    return x


def multigrid(P, b):
    if not importlib.util.find_spec("pyamg"):
        return
    import pyamg

    builders = pyamg.smoothed_aggregation_solver, pyamg.ruge_stuben_solver
    best = min(once(lambda f=f: f(P).solve(b, tol=1e-8, accel="cg"))[0] for f in builders)
    print(f"{'':18} PyAMG {best:.3f} s")


def once(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def compare(name, P, J, timer=best_time):
    ours, mean = timer(lambda: our_mean(P, J))
    theirs, expected = timer(lambda: jacobi(P, J, P.diagonal()))
    agree(mean, expected, 1e-4)
    assert np.linalg.norm(J - P @ mean) <= 1e-8 * np.linalg.norm(J)
    print(f"{name:18} {ours:7.3f} s, SciPy {theirs:7.3f} s, {theirs / ours:4.1f} ×", flush=True)
    return theirs / ours


def peak_memory(side):
    """Of a whole process that builds the matrix and finds the mean, in GB."""
    worker = threading.Thread(target=lambda: our_mean(*observed_cube(side)))
    worker.start()
    peak = 0
    while worker.is_alive():
        peak = max(peak, psutil.Process().memory_info().rss)
        worker.join(0.02)
    return peak / 1e9


def small():
    P, J = observed_cube(60)
    compare("20³ grid", *observed_cube(20))
    compare("60³ grid", P, J)
    multigrid(P, J)
    scarce = observed_cube(100, share=0.001)
    compare("100³, few data", *scarce)
    multigrid(*scarce)
    for name, Q in (("Matérn 30³", matern(30, 30, 30)), ("tetrahedra 20k", delaunay(20_000, 3))):
        compare(name, build(Q.copy).T, np.random.default_rng(0).normal(size=Q.shape[0]))
    g = gmrf.GMRF(P, J, engine="iterative")
    print(f"60³ grid, 16 samples: {best_time(lambda: g.sample(16, rng=0))[0]:.2f} s")


def cube():
    our_mean(*observed_cube(10))
    ratio = compare("200³ grid", *observed_cube(200), timer=partial(best_time, least=1))
    target("mean on a 200³ grid against SciPy's cg", ratio, at_least=2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        target("its peak memory", pool.submit(peak_memory, 200).result(), at_most=4, unit="GB")


def main():
    small()
    cube()
