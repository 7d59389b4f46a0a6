"""Matrices that trip other libraries."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.linalg import inv
from numpy.testing import assert_allclose, assert_array_equal

import gmrf
from gmrf import NotPositiveDefiniteError, _memory
from tests.shapes import close, laplacian, lattice, path, precision, random_graph, star

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.filterwarnings("error")]

CLEAN = sp.csc_array(laplacian(lattice(11, 10)) + sp.eye_array(110))


def altered(**arrays):
    P = CLEAN.copy()
    for name, change in arrays.items():
        setattr(P, name, change(getattr(P, name)))
    return P


def frozen(array):
    array.setflags(write=False)
    return array


def unsorted():
    order = np.lexsort((-CLEAN.indices, CLEAN.tocoo().col))
    return sp.csc_array((CLEAN.data[order], CLEAN.indices[order], CLEAN.indptr))


def with_duplicates():
    P = CLEAN.tocoo()
    return sp.coo_array(
        (np.r_[P.data + 1, -np.ones(P.nnz)], (np.tile(P.row, 2), np.tile(P.col, 2)))
    )


FORMS = {
    **{
        name: lambda name=name: CLEAN.asformat(name) for name in ["csr", "lil", "dok", "bsr", "dia"]
    },
    **{name: lambda name=name: CLEAN.astype(name) for name in ["float32", "int8", "int64"]},
    "duplicates": with_duplicates,
    "unsorted": unsorted,
    "mixed index widths": lambda: altered(indices=lambda a: a.astype(np.int64)),
    "read-only": lambda: altered(data=frozen, indices=frozen, indptr=frozen),
    "csr_matrix": lambda: sp.csr_matrix(CLEAN),
    "dense": CLEAN.toarray,
    "lists": lambda: CLEAN.toarray().tolist(),
    "DataFrame": lambda: pd.DataFrame(CLEAN.toarray()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_matrix_gives_the_same_result_and_is_left_alone(form):
    P, twin = FORMS[form](), FORMS[form]()
    assert_array_equal(gmrf.GMRF(P).var(), gmrf.GMRF(CLEAN).var())
    for name in ("data", "indices", "indptr") if sp.issparse(P) else ():
        assert_array_equal(getattr(P, name, 0), getattr(twin, name, 0))


def at(position, value):
    return lambda a: np.where(np.arange(len(a)) == position, value, a)


@pytest.mark.parametrize(
    ("P", "message"),
    [
        ([[2, 1], [0, 2]], r"P\[0, 1\] is 1.0 but P\[1, 0\] is 0.0.*one triangle"),
        (sp.tril(CLEAN), "one triangle"),
        (altered(data=at(1, -1.001)), "not symmetric.*noise"),
        (altered(data=at(1, np.nan)), r"P\[1, 0\] is nan"),
        (altered(data=at(0, np.inf)), r"P\[0, 0\] is inf"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        (altered(indices=at(2, 110)), "out of range"),
        (altered(indices=at(0, -1)), "out of range"),
        (altered(indices=lambda a: a + np.int64(2**32)), "out of range"),
        (altered(indptr=at(3, 10**6)), "out of range"),
        (np.ones((2, 3)), "square"),
        (np.ones(3), "square"),
        (CLEAN.astype(complex), "real"),
        (np.eye(2, dtype=complex), "real"),
        ([["a"]], "real"),
        (None, "real"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_cause(P, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gmrf.cholesky(P)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_asymmetry_by_rounding_is_accepted(dtype):
    rng = np.random.default_rng(0)
    A, w = rng.normal(size=(200, 60)).astype(dtype), rng.random(200).astype(dtype)
    P = A.T @ np.diag(w) @ A
    assert (P != P.T).any()
    close(gmrf.cholesky(P).inverse_diagonal(), np.diag(inv(P.astype(float))), 1e-5)


@pytest.mark.parametrize("scale", [1e-150, 0.1, 1, 3e7])
@pytest.mark.parametrize("spread", [0, 1, 4])
@pytest.mark.parametrize(
    "graph",
    [path(2), path(7), path(30_000), lattice(6, 7), lattice(70, 70), star(20_000)],
    ids=["pair", "short", "long", "small grid", "grid", "star"],
)
def test_a_laplacian_is_singular_at_any_size_and_scale(graph, spread, scale):
    W = sp.triu(graph, format="csr")
    W.data = scale * np.random.default_rng(0).lognormal(0, spread, W.nnz)
    with pytest.raises(NotPositiveDefiniteError, match="singular"):
        gmrf.cholesky(laplacian(W + W.T))


def test_the_error_names_the_variables_that_nothing_fixes():
    P = sp.block_diag([precision(lattice(12, 12)), laplacian(path(4)) / 3])
    isles = ["Orkney", "Shetland", "Lewis", "Skye"]
    with pytest.raises(np.linalg.LinAlgError, match="4 variables 'Orkney', 'Shetland'") as caught:
        gmrf.GMRF(P, labels=[*range(144), *isles]).var()
    assert caught.value.variables == isles


@pytest.mark.parametrize("P", [[[1, 2], [2, 1]], [[-1]], CLEAN - 1.5 * sp.eye_array(110)])
def test_an_indefinite_matrix_is_refused(P):
    with pytest.raises(NotPositiveDefiniteError, match="negative"):
        gmrf.cholesky(P)


def test_a_matrix_with_no_digits_left_is_refused():
    D = sp.diags_array([1.0, -2, 1], offsets=[0, -1, -2], shape=(30_000, 30_000))
    with pytest.raises(NotPositiveDefiniteError, match="MarkovChain"):
        gmrf.cholesky(D.T @ D)


def test_rescaling_variables_changes_nothing():
    assert_allclose(gmrf.cholesky(np.diag([1e-9, 1e9])).inverse_diagonal(), [1e9, 1e-9])
    scale = 10 ** np.random.default_rng(0).uniform(-60, 60, 110)
    factor = gmrf.cholesky(sp.diags_array(scale) @ CLEAN @ sp.diags_array(scale))
    assert_allclose(factor.inverse_diagonal() * scale**2, np.diag(inv(CLEAN.toarray())), rtol=1e-12)


def test_a_condition_number_of_1e10_is_accepted():
    P = laplacian(path(100_000)) + sp.diags_array(np.r_[1.0, np.zeros(99_999)])
    assert_allclose(gmrf.cholesky(P).inverse_diagonal(), np.arange(1, 100_001), rtol=1e-6)


@pytest.mark.parametrize(
    "P",
    [
        sp.csc_array([[1, 1, 1], [1, 2, 1], [1, 1, 2]]),
        sp.csc_array(np.ones((40, 40)) + np.diag(np.arange(40))),
        laplacian(lattice(3, 250)) + 1e6 * sp.eye_array(750),
    ],
    ids=["zero", "zeros", "underflow"],
)
def test_zeros_in_the_factor_lose_no_variance(P):
    assert_allclose(gmrf.cholesky(P).inverse_diagonal(), np.diag(inv(P.toarray())), rtol=1e-12)


def test_a_factor_that_cannot_fit_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr(_memory, "free_memory", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"needs about [\d.]+ GB.*iterative"):
        gmrf.cholesky(precision(random_graph(20_000, 100_000)))


def test_an_empty_matrix_has_an_empty_factor():
    factor = gmrf.cholesky(np.zeros((0, 0)))
    assert (factor.logdet(), factor.inverse_diagonal().shape, factor.sample(2).shape) == (
        0,
        (0,),
        (2, 0),
    )
