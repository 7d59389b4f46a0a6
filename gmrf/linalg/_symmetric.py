"""A checked symmetric matrix: the only kind that reaches an engine."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._checks import as_floats, as_sparse, read_only
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints, MatrixLike, Sparse
from gmrf.linalg._jit import bare_kernel
from gmrf.linalg._pattern import Pattern, intern

# How far P[i, j] and P[j, i] may differ, relative to √(PᵢᵢPⱼⱼ), and still count as rounding.
_ASYMMETRY = {8: 1e-10, 4: 1e-5, 2: 1e-2}
_MOST_ENTRIES = 2**31 - 1


class Symmetric:
    """Finite values on a shared pattern. Neither changes once it is made."""

    def __init__(self, pattern: Pattern, values: Floats) -> None:
        self.pattern, self.values, self.n = pattern, values, pattern.n

    def to_scipy(self) -> Sparse:
        """A read-only CSC view."""
        return self.pattern.matrix(self.values)

    def diagonal(self) -> Floats:
        return self.values[self.pattern.diagonal]

    @cached_property
    def dominance(self) -> float:
        """minᵢ 1 − Σⱼ≠ᵢ|Pᵢⱼ| / Pᵢᵢ. By Gershgorin, no scaled eigenvalue lies below it."""
        return _dominance(self.pattern.indptr, self.pattern.indices, self.values)

    def plus_diagonal(self, extra: Floats) -> "Symmetric":
        values = self.values.copy()
        values[self.pattern.diagonal] += extra
        return Symmetric(self.pattern, values)

    def plus(self, other: Sparse) -> "Symmetric":
        """The sum with a symmetric SciPy matrix, on the union of the patterns, zeros included."""
        entries = other.tocoo()
        return self.plus_entries(entries.row, entries.col, entries.data)

    def plus_entries(self, rows: Ints, columns: Ints, values: Floats) -> "Symmetric":
        """The sum with symmetric entries, which may repeat."""
        found = self.pattern.locate(rows, columns)
        if found.min(initial=0) >= 0:
            total = self.values + np.bincount(found, values, self.pattern.nnz)
            return Symmetric(self.pattern, total)
        own = (self.pattern.indices, self.pattern.columns(), self.values)
        joined = (np.r_[a, b] for a, b in zip(own, (rows, columns, values), strict=True))
        return from_entries(self.n, *joined)

    def on(self, pattern: Pattern) -> "Symmetric":
        """The same matrix on another pattern, if that has room for its non-zeros."""
        if pattern is self.pattern or pattern.n != self.n:
            return self
        found = pattern.locate(self.pattern.indices, self.pattern.columns())
        if self.values[found < 0].any():
            return self
        values = np.zeros(pattern.nnz + 1)  # the zeros without a place land in the last
        values[found] = self.values
        return Symmetric(pattern, values[:-1])

    def take(self, positions: Ints) -> "Symmetric":
        """The principal submatrix on distinct ``positions``, in that order."""
        part = self.to_scipy()[:, positions][positions]
        part.sort_indices()
        return _wrap(part)


def from_entries(n: int, rows: Ints, columns: Ints, values: Floats) -> Symmetric:
    """The sum of trusted entries, whose pattern and sums must be symmetric."""
    every = np.arange(n, dtype=np.int32)
    where = (np.concatenate([rows, every]), np.concatenate([columns, every]))
    data = np.concatenate([values, np.zeros(n)])
    return _wrap(sp.coo_array((data, where), shape=(n, n)).tocsc())


def from_triangles(matrix: Sparse) -> Symmetric:
    """(M + Mᵀ) / 2 for a trusted square matrix, keeping its stored zeros."""
    entries = matrix.tocoo()
    i, j, half = entries.row, entries.col, entries.data / 2
    return from_entries(matrix.shape[0], np.r_[i, j], np.r_[j, i], np.r_[half, half])


def _wrap(matrix: Sparse) -> Symmetric:
    _check_size(matrix.nnz)
    arrays = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return Symmetric(intern(*arrays), matrix.data)


def _check_size(entries: int) -> None:
    if entries > _MOST_ENTRIES:
        raise ValueError(f"A matrix may store {_MOST_ENTRIES:,} entries, not {entries:,}.")


def as_symmetric(
    P: MatrixLike, name: str = "P", labels: Sequence[Hashable] | None = None
) -> Symmetric:
    """Check and copy the user's matrix. Asymmetry by rounding is averaged away."""
    if isinstance(P, Symmetric):
        return P
    dtype = getattr(P, "dtype", None)
    width = dtype.itemsize if isinstance(dtype, np.dtype) and dtype.kind == "f" else 8
    tolerance = _ASYMMETRY[min(width, 8)]
    if not sp.issparse(P):
        P = as_floats(P, name)
    if P.ndim != 2 or P.shape[0] != P.shape[1]:
        raise ValueError(f"{name} must be a square matrix, but has shape {P.shape}.")
    if (clean := _if_clean(P, tolerance)) is not None:
        return clean
    _check_size(P.shape[0])
    P = as_sparse(P, name)
    if (clean := _if_clean(P, tolerance)) is not None:
        return clean
    names = labels if labels is not None and len(labels) == P.shape[0] else range(P.shape[0])
    _check_symmetry(P, name, tolerance, names)
    return from_triangles(P)


def _if_clean(P: Any, tolerance: float) -> Symmetric | None:
    """One pass for the usual case: compressed, sorted, finite, symmetric, with a full diagonal."""
    n = P.shape[0]
    if isinstance(P, np.ndarray):
        stored = P != 0
        stored.flat[:: n + 1] = True
        indptr = np.zeros(n + 1, np.int64)
        np.cumsum(stored.sum(axis=1), out=indptr[1:])
        indices, data = np.broadcast_to(np.arange(n, dtype=np.int32), (n, n))[stored], P[stored]
    elif P.format in ("csr", "csc") and P.dtype.kind in "biuf":
        indptr, indices, data = P.indptr, P.indices, P.data
    else:
        return None
    _check_size(len(data))
    for array in (indptr, indices):  # narrowing must not wrap an index back into range
        if array.dtype != np.int32 and len(array) and array.astype(np.uint64).max() > _MOST_ENTRIES:
            return None
    if len(indptr) != n + 1 or len(indices) != len(data):
        return None
    indptr, indices = (np.ascontiguousarray(a, np.int32) for a in (indptr, indices))
    data, values = np.ascontiguousarray(data, np.float64), np.empty(len(data))
    given = map(read_only, (indptr, indices, data))
    dominance = _copy_if_clean(*given, tolerance, values, np.empty(n, np.int32))
    if np.isnan(dominance):
        return None
    matrix = Symmetric(intern(indptr, indices), values)
    matrix.dominance = dominance
    return matrix


@bare_kernel
def _copy_if_clean(
    indptr: Ints, indices: Ints, data: Floats, tolerance: float, values: Floats, below: Ints
) -> float:
    """Fill ``values`` and return the dominance, or NaN if anything is amiss. Trusts nothing.

    ``below[i]`` steps down column i under its diagonal, meeting each entry's mirror in turn.
    """
    n, nnz, dominance = len(below), len(indices), 1.0
    if indptr[0] != 0 or indptr[n] != nnz:
        return np.nan
    for j in range(n):
        start, stop = indptr[j], indptr[j + 1]
        if not start < stop <= nnz:
            return np.nan
        total, previous, p = 0.0, -1, np.int64(start)
        while p < stop - 1 and indices[p] < j:
            i = indices[p]
            if i <= previous:
                return np.nan
            q = below[i]
            if q >= indptr[i + 1] or indices[q] != j:
                return np.nan
            below[i], previous = q + 1, i
            value, twin = data[p], data[q]
            if value != twin:
                if not abs(value - twin) <= tolerance * abs(value):
                    return np.nan
                value = 0.5 * value + 0.5 * twin
            values[p] = values[q] = value
            total += abs(value)
            p += 1
        if indices[p] != j:
            return np.nan
        below[j] = p + 1
        values[p] = diagonal = data[p]
        for q in range(p + 1, stop):
            total += abs(data[q])
        if not total + abs(diagonal) < np.inf:
            return np.nan
        margin = 1.0 - total / diagonal if diagonal > 0 else -np.inf
        dominance = margin if margin < dominance else dominance
    for j in range(n):
        if below[j] != indptr[j + 1]:
            return np.nan
    return dominance


@bare_kernel
def _dominance(indptr: Ints, indices: Ints, values: Floats) -> float:
    dominance = 1.0
    for j in range(len(indptr) - 1):
        total = diagonal = 0.0
        for p in range(indptr[j], indptr[j + 1]):
            total += abs(values[p])
            diagonal += values[p] if indices[p] == j else 0.0
        if not (diagonal > 0 and total < np.inf):
            return -np.inf
        margin = 2.0 - total / diagonal
        dominance = margin if margin < dominance else dominance
    return dominance


def _check_symmetry(P: Sparse, name: str, tolerance: float, labels: Sequence[Hashable]) -> None:
    gap, size = (P - P.T).tocoo(), np.sqrt(np.abs(P.diagonal()))
    wrong = np.flatnonzero(np.abs(gap.data) > tolerance * size[gap.row] * size[gap.col])
    if not len(wrong):
        return
    i, j = int(gap.row[wrong[0]]), int(gap.col[wrong[0]])
    if sp.tril(P, -1).count_nonzero() and sp.triu(P, 1).count_nonzero():
        advice = f"If the difference is noise, pass ({name} + {name}.T) / 2."
    else:
        whole = f"{name} + {name}.T - diags({name}.diagonal())"
        advice = f"Only one triangle seems to be stored; pass {whole}."
    a, b = labels[i], labels[j]
    raise ValueError(
        f"{name} is not symmetric: {name}[{a!r}, {b!r}] is {P[i, j]} "
        f"but {name}[{b!r}, {a!r}] is {P[j, i]}. {advice}"
    )


def gram_entries(A: Sparse, weights: Floats | None = None) -> tuple[Ints, Ints, Floats]:
    """The rows, columns and values of AᵀWA for a CSR array, exactly symmetric.

    Entries that cancel stay, so the pattern depends on A's pattern alone.
    """
    lengths = np.diff(A.indptr).astype(float)
    count = min(np.square(lengths).sum(), float(A.shape[1]) ** 2)
    what = f"AᵀA, with up to {count:,.0f} entries,"
    require_memory(40 * max(lengths.max(initial=0) ** 2, min(count, 2.0**27)), what)
    root = A.data if weights is None else A.data * np.repeat(np.sqrt(weights), np.diff(A.indptr))
    if A.nnz > 0.2 * A.shape[0] * A.shape[1] and lengths.max() > 30:  # BLAS is far faster here
        parts = [sp.csr_array((v, A.indices, A.indptr), A.shape) for v in (root, np.ones(A.nnz))]
        values, stored = (X.T @ X for X in (parts[0].toarray(), parts[1].toarray().astype("f")))
        rows, columns = np.nonzero(stored)
        return rows, columns, values[rows, columns]
    B = sp.csr_array((root, A.indices, A.indptr), A.shape)
    product = (B.T.tocsr() @ B).tocoo()
    if A.nnz and root.min() > 1e-100:
        return product.row, product.col, product.data
    B.data = np.ones(A.nnz)
    stored = (B.T.tocsr() @ B).tocoo()
    if stored.nnz == product.nnz:
        return product.row, product.col, product.data
    values = np.r_[product.data, np.zeros(stored.nnz)]
    return np.r_[product.row, stored.row], np.r_[product.col, stored.col], values
