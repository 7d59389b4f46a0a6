"""The engine, through the public interface, beside CHOLMOD, PARDISO and SuperLU."""

import os

import numpy as np
import scipy.sparse as sp
from pydiso import mkl_solver
from scipy.sparse.linalg import splu
from sksparse.cholmod import CholeskyFactor
from threadpoolctl import threadpool_limits

import gmrf
from benchmarks._harness import agree, best_time, geometric_mean, target
from benchmarks._matrices import HELD_OUT, SUITE, build, grid

COLUMNS = 64
BUDGET = 0.25
THREADS = sorted({1, os.cpu_count()})


def timed(job, setup=None):
    return best_time(job, setup, budget=BUDGET)


def at_best_threads(job, setup=None):
    runs = []
    for threads in THREADS:
        with threadpool_limits(threads):
            runs.append(timed(job, setup))
    return min(runs, key=lambda run: run[0])


def cholmod_from_scratch(P):
    factor = CholeskyFactor(P, lower=True)
    factor.factorize(P, ldl=False)
    return factor


def time_cholmod(P, B, ours):
    times = {}
    times["scratch"], factor = at_best_threads(lambda: cholmod_from_scratch(P))
    symbolic, fresh = CholeskyFactor(P, lower=True), []

    def refactor():  # on a fresh copy, made untimed: a second factorization would be slower
        fresh[0].factorize(P, ldl=False)
        return fresh[0].logdet()

    def copy():
        fresh[:] = [symbolic.copy()]

    times["refactor"], logdet = at_best_threads(refactor, copy)
    agree(ours.logdet(), logdet, 1e-9)

    B, rng = np.asfortranarray(B), np.random.default_rng(0)
    times["solve"], X = at_best_threads(lambda: factor.solve(B))
    agree(ours.solve(B), X)
    del X
    place = np.argsort(symbolic.copy().perm)
    times["sample"], _ = at_best_threads(
        lambda: factor.solve(rng.standard_normal(B.shape[::-1]).T, system="Lt").T.take(
            place, axis=1
        )
    )

    some = rng.choice(len(B), 8, replace=False)
    columns = factor.solve(sp.eye_array(len(B), format="csc")[:, some].toarray())
    agree(ours.inverse_diagonal()[some] / columns[some, np.arange(8)], np.ones(8))
    return times


def time_pardiso(P, b, ours):
    upper, times = sp.csr_matrix(sp.triu(P)), []
    for threads in THREADS:  # it plans for the threads that it has when analysing
        mkl_solver.set_mkl_pardiso_threads(threads)
        solver = mkl_solver.MKLPardisoSolver(upper, matrix_type="real_symmetric_positive_definite")
        times.append(timed(lambda solver=solver: solver.refactor(upper))[0])
    agree(ours.solve(b), solver.solve(b))
    return min(times)


def time_superlu(P, b, ours):
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0}
    seconds, factor = best_time(
        lambda: splu(P, options={"SymmetricMode": True}, **options), budget=BUDGET, least=1
    )
    agree(ours.solve(b), factor.solve(b))
    return seconds


def compare(name, P):
    B = np.random.default_rng(0).standard_normal((P.shape[0], COLUMNS))
    b = B[:, 0].copy()
    variances = {
        engine: timed(lambda e=engine: gmrf.cholesky(P, e).inverse_diagonal(), gmrf.clear_cache)[0]
        for engine in ("auto", "native")
    }
    factor = gmrf.cholesky(P)
    refactor = timed(lambda: factor.refactor(P).logdet())[0]
    solve = timed(lambda: factor.solve(B))[0]
    sample = timed(lambda: factor.sample(COLUMNS, 0))[0]
    cholmod = time_cholmod(P, B, factor)
    # SuperLU takes minutes on the problems that fill in most.
    light = gmrf.linalg.analysis_of(factor.matrix.pattern, "auto").flops < 3e9
    ratios = {
        "variances": variances["auto"] / cholmod["scratch"],
        "native": variances["native"] / cholmod["scratch"],
        "refactor": cholmod["refactor"] / refactor,
        "pardiso": time_pardiso(P, b, factor) / refactor,
        "solve": cholmod["solve"] / solve,
        "sample": cholmod["sample"] / sample,
    }
    superlu = f"{variances['auto'] / time_superlu(P, b, factor):.2f}" if light else "–"
    cells = [name, f"{1e3 * variances['auto']:,.1f}", *(f"{r:.2f}" for r in ratios.values())]
    print("|", " | ".join([*cells[:4], superlu, *cells[4:]]), "|", flush=True)
    return ratios


def run_suite(title, suite):
    print(
        f"| {title} | Variances, ms | ÷ CHOLMOD | Native ÷ CHOLMOD | ÷ SuperLU "
        "| Refactor × CHOLMOD | × PARDISO | Solves × | Samples × |"
    )
    print("|---" * 9 + "|")
    rows = [compare(name, build(make)) for name, make in suite.items()]
    mean = {key: geometric_mean(row[key] for row in rows) for key in rows[0]}
    target(f"{title}: variances ÷ CHOLMOD's analyse + factorize", mean["variances"], at_most=0.9)
    target(f"{title}: the worst matrix", max(row["variances"] for row in rows), at_most=1.4)
    target(f"{title}: without scikit-sparse", mean["native"], at_most=1.1)
    target(f"{title}: refactor and logdet against CHOLMOD", mean["refactor"], at_least=3)
    target(f"{title}: refactor and logdet against PARDISO", mean["pardiso"], at_least=1.7)
    target(f"{title}: {COLUMNS} solves", mean["solve"], at_least=2.5)
    target(f"{title}: {COLUMNS} samples", mean["sample"], at_least=2.5)


def chain():
    P = build(lambda: grid(10**6))
    J = np.random.default_rng(0).standard_normal(10**6)

    def ours():
        field = gmrf.GMRF(P, J)
        return field.mean(), field.var()

    seconds, (mean, _) = timed(ours, gmrf.clear_cache)
    theirs, solution = at_best_threads(lambda: cholmod_from_scratch(P).solve(J))
    agree(mean, solution)
    target("mean and variances of a million-step chain", theirs / seconds, at_least=4)


def main():
    run_suite("Suite", SUITE)
    run_suite("Held out", HELD_OUT)
    chain()
