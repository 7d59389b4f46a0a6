"""Tasks and shared fronts give the right answer, and the same bits, however threads meet."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import gmrf
from gmrf._kernels import _threads
from gmrf.linalg.direct import _supernodal
from gmrf.linalg.direct._inverse import inversion_schedule
from gmrf.linalg.direct._numeric import factorization_schedule
from gmrf.linalg.direct.solves import forward_schedule
from tests.shapes import lattice, precision


@pytest.fixture(scope="module")
def P():
    return sp.block_diag([precision(lattice(22, 22, 22)), precision(lattice(90, 90))], "csc")


@pytest.fixture(autouse=True)
def threads_for_small_solves(monkeypatch):
    monkeypatch.setattr(_supernodal, "threads_for", lambda flops: _threads.thread_count())


def answers(P):
    factor, B = gmrf.cholesky(P, "native"), np.random.default_rng(0).normal(size=(P.shape[0], 2))
    units = np.zeros_like(B)
    units[[5, -5], [0, 1]] = 1
    half = factor.solver.half(B)
    return {
        "B": B,
        "solved": factor.solve(B),
        "halves": factor.solver.half(half, transposed=True),
        "columns": factor.solve(units),
        "variances": factor.inverse_diagonal(),
    }


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("entries", [0, 1, 40, 200])
def test_a_sparse_right_hand_side_skips_only_zeros(P, threads, entries):
    """On a strip, the values underflow on their way up the tree."""
    P = sp.block_diag([P, precision(lattice(3000, 10)) + 100 * sp.eye_array(30_000)], "csc")
    rng, B = np.random.default_rng(entries), np.zeros((P.shape[0], 2))
    B.flat[rng.choice(B.size, entries)] = 1.0
    with gmrf.config(threads=threads):
        factor = gmrf.cholesky(P, "native")
        halves = factor.solver.half(factor.solver.half(B), transposed=True)
        assert_allclose(P @ halves, B, atol=1e-10)
        assert_allclose(P @ factor.solve(B), B, atol=1e-10)


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_threads_share_fronts_and_solves_exactly(P, threads, monkeypatch):
    with gmrf.config(threads=threads):
        first, second = answers(P), answers(P)
        monkeypatch.setattr(_threads._Pool, "grow", lambda self: False)
        alone = answers(P)
    analysis = gmrf.cholesky(P, "native").solver.analysis
    assert any(job[3] > 1 for job in analysis.schedule(factorization_schedule, threads).jobs)
    assert len(analysis._schedules[forward_schedule, threads].jobs) > 2

    assert_allclose(P @ first["solved"], first["B"], atol=1e-10)
    assert_allclose(P @ first["halves"], first["B"], atol=1e-10)
    assert_allclose(first["variances"][[5, -5]], first["columns"][[5, -5], [0, 1]], rtol=1e-11)
    for name, value in first.items():
        assert_array_equal(second[name], value)
        assert_array_equal(alone[name], value)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_failed_pivot_in_a_shared_front_stops_every_thread(P, threads):
    last = gmrf.cholesky(P, "native").solver.analysis.order
    last = last[last < 22**3][-1]
    broken = P.copy()
    broken[last, last] *= 1e-3
    with gmrf.config(threads=threads), pytest.raises(gmrf.NotPositiveDefiniteError) as error:
        gmrf.cholesky(broken, "native")
    assert last in error.value.variables


@pytest.mark.parametrize(("threads", "layout"), [(1, "C"), (2, "F"), (2, "C"), (5, "strided")])
def test_threads_share_the_large_fronts_of_a_solve(threads, layout):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(1603, 1603)), rng.normal(size=(3206, 2))
    B = B[::2] if layout == "strided" else np.array(B[::2], order=layout)
    P = (A + A.T) / 200 + np.eye(1603)
    P[:550, 550:1100] = P[550:1100, :550] = 0  # so that a front has rows under its triangle
    with gmrf.config(threads=threads):
        solver = gmrf.cholesky(sp.csc_array(P), "native").solver
        X, again, single = solver.solve(B), solver.solve(B), solver.solve(B[:, 1:])
        halves = solver.half(solver.half(B), transposed=True)
    jobs = solver.analysis._schedules[forward_schedule, threads].jobs
    assert threads == 1 or any(job[3] > 1 for job in jobs)
    assert_allclose(P @ X, B, atol=1e-12)
    assert_array_equal(again, X)
    assert_array_equal(halves, X)
    assert_allclose(single, X[:, 1:], atol=1e-13)


def crossed(levels, columns, others, each):
    """Each level has some columns, which meet ``each`` of the other factor's levels."""
    rng = np.random.default_rng(0)
    met = rng.random((levels, others)) < each / others
    C = sp.kron(sp.csr_array(met), np.ones((columns, 1)), "csr")
    C.data = rng.normal(size=C.nnz)
    own = sp.kron(sp.eye_array(levels), np.eye(columns) + 1, "csc")
    inverse = sp.kron(sp.eye_array(levels), np.linalg.inv(np.eye(columns) + 1), "csr")
    schur = np.cov(rng.normal(size=(others, 3 * others)))
    P = sp.block_array([[own, C], [C.T, sp.csr_array(schur) + C.T @ inverse @ C]], format="csc")
    return (P + P.T) / 2, inverse, (inverse @ C).toarray(), np.linalg.inv(schur)


@pytest.mark.parametrize(("columns", "threads"), [(1, 1), (1, 3), (2, 2), (3, 16), (4, 2)])
def test_many_leaves_under_one_front_are_inverted_in_little_memory(columns, threads):
    P, inverse, W, S = crossed(1200, columns, 420, 30)
    with gmrf.config(threads=threads):
        factor = gmrf.cholesky(P, "native")
        variances, selected = factor.inverse_diagonal(), factor.selected_inverse()
    expected = np.r_[inverse.diagonal() + ((W @ S) * W).sum(axis=1), S.diagonal()]
    assert_allclose(variances, expected, rtol=1e-9)
    between = selected[: len(W), len(W) :].tocoo()
    assert_allclose(between.data, -(W @ S)[between.row, between.col], atol=1e-9)
    schedule = factor.solver.analysis.schedule(inversion_schedule, threads)
    assert schedule.peak_bytes < 2 * S.nbytes
