"""Work on each row of a dense or CSR array."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._checks import read_only
from gmrf._kernels import bare_kernel
from gmrf._types import Bools, Floats, Ints, Sparse

Compressed = tuple[Ints, Ints, Floats]  # indptr, indices and data


def parts(X: Sparse, index: type | None = None) -> Compressed:
    """The arrays of a compressed matrix, typed alike whoever owns them, to compile once."""
    return frozen(X.indptr, index), frozen(X.indices, index), frozen(X.data, float)


def frozen(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Contiguous and read-only, which to numba is one type of array."""
    return read_only(np.ascontiguousarray(array, dtype))


def spans(n: int, count: int) -> list[range]:
    """0…n−1 in up to ``count`` even pieces."""
    step = max(-(-n // count), 1)
    return [range(top, min(top + step, n)) for top in range(0, n, step)]


def counting(lengths: Ints) -> Ints:
    """0, 1, … up to each length in turn."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def indptr_of(counts: Ints) -> Ints:
    """Where rows of these lengths start, and the last ends."""
    indptr: Ints = np.zeros(len(counts) + 1, np.int32 if counts.sum() < 2**31 else np.int64)
    np.cumsum(counts, dtype=indptr.dtype, out=indptr[1:])
    return indptr


def compact(M: Any) -> Any:
    """A dense array if a fair share of M is filled, for BLAS's sake, and else a CSR array."""
    if not sp.issparse(M):
        return M
    return M.toarray() if 8 * M.nnz >= M.shape[0] * M.shape[1] else M.tocsr()


def dense(M: Any) -> Floats:
    return M.toarray() if sp.issparse(M) else M


def sums(positions: Ints, values: Floats, n: int) -> Floats:
    """The total of the values at each of n positions."""
    return np.bincount(positions, values, n).astype(float, copy=False)  # empty ones come as int


def row_norms(A: Sparse) -> Floats:
    """Of a CSR array, without overflow or underflow."""
    norms = np.empty(A.shape[0])
    _row_norms(frozen(A.indptr, np.int64), frozen(A.data, float), norms)
    return norms


@bare_kernel
def _row_norms(indptr: Ints, data: Floats, norms: Floats) -> None:
    for row in range(len(norms)):
        total = squares = 0.0
        for p in range(indptr[row], indptr[row + 1]):
            total += abs(data[p])
        for p in range(indptr[row], indptr[row + 1]):
            share = data[p] / total
            squares += share * share
        norms[row] = total * math.sqrt(squares) if total else 0.0


def row_peaks(A: Sparse, weights: Floats) -> Ints:
    """For each row of a CSR array, the column j at which |Aᵢⱼ| √weights[j] is largest."""
    peaks = np.empty(A.shape[0], np.int64)
    _row_peaks(*parts(A, np.int32), weights, peaks)
    return peaks


@bare_kernel
def _row_peaks(indptr: Ints, indices: Ints, data: Floats, weights: Floats, peaks: Ints) -> None:
    for row in range(len(peaks)):
        largest = -1.0
        for p in range(indptr[row], indptr[row + 1]):
            size = abs(data[p]) * math.sqrt(weights[indices[p]])
            if size > largest:
                largest, peaks[row] = size, indices[p]


def row_products(U: Any, W: Any) -> Floats:
    """The diagonal of UWᵀ."""
    if sp.issparse(U) or sp.issparse(W):
        return (U * W).sum(axis=1)
    return np.einsum("ij,ij->i", U, W)


def inner(U: Any, W: Any) -> float:
    """Σ U ∘ W, without waking BLAS's threads, which would fight the kernels for the cores."""
    if isinstance(U, np.ndarray) and isinstance(W, np.ndarray):
        return float(np.einsum("i,i->", U.ravel(), W.ravel()))
    return float((U * W).sum())


def diagonal_matrix(values: Floats) -> Sparse:
    """A CSR array that holds ``values`` themselves, in a third of the time of ``diags_array``."""
    n = len(values)
    starts = np.arange(n + 1, dtype=sp.get_index_dtype(maxval=n))
    return sp.csr_array((values, starts[:-1].copy(), starts), shape=(n, n))


def scale_rows(A: Sparse, factors: Floats) -> Sparse:
    scaled = A.copy()  # SciPy sorts indices in place, so two arrays must never share them
    scaled.data *= np.repeat(factors, np.diff(A.indptr))
    return scaled


def scale_both(M: Any, factors: np.ndarray) -> Any:
    """DMD for D = diag(factors), and a dense or CSR array."""
    if not sp.issparse(M):
        return M * factors * factors[:, None]
    M = scale_rows(M.tocsr(), factors)
    M.data *= factors[M.indices]
    return M


def without_columns(A: Sparse, kept: Bools) -> Sparse:
    """A CSR array of the same shape, with entries only in the columns that are ``kept``."""
    A = A.copy()
    A.data *= kept[A.indices]
    A.eliminate_zeros()
    return A


def spread(A: Sparse, positions: Ints, n: int) -> Sparse:
    """A CSR array with n columns, whose column ``positions[j]`` is A's column j. Repeats add."""
    wide = sp.csr_array((A.data.copy(), positions[A.indices], A.indptr.copy()), (A.shape[0], n))
    wide.sum_duplicates()
    return wide
