"""A checked symmetric matrix: the only kind that reaches an engine."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._kernels import bare_kernel
from gmrf._types import EPS, Bools, Floats, Ints, Sparse
from gmrf.linalg.matrix._pattern import Pattern, intern, structure
from gmrf.linalg.matrix._rows import Compressed, frozen, parts

MOST_ENTRIES = 2**31 - 1
_ROUNDING = 16 * EPS  # of the sum of a row, against its diagonal
_CLEAR = 1e-6  # a share of the diagonal that is clearly more than rounding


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

    @cached_property
    def is_plainly_definite(self) -> bool:
        """Whether no row outweighs its diagonal, and each is linked to one that falls short.

        That proves it positive definite (Taussky, 1949), as for an observed graph Laplacian.
        """
        if not -_ROUNDING <= self.dominance <= _CLEAR:
            return self.dominance > _CLEAR
        arrays, left = (self.pattern.indptr, self.pattern.indices, self.values), self.n
        linked = np.zeros(self.n, bool)
        for sweep in range(8):
            before, left = left, _link(*arrays, linked, sweep % 2 == 1)
            if left in (0, before):
                break
        return not left

    def plus_diagonal(self, extra: Floats) -> "Symmetric":
        values = self.values.copy()
        values[self.pattern.diagonal] += extra
        return Symmetric(self.pattern, values)

    def plus(self, other: Sparse) -> "Symmetric":
        """The sum with a symmetric matrix that is compressed and sorted, zeros included."""
        found = self.pattern.positions(other)
        if found.min(initial=0) >= 0:
            values = self.values.copy()
            values[found] += other.data
            return Symmetric(self.pattern, values)
        return _interned(_merged((*structure(self.pattern), self.values), parts(other, np.int32)))

    def on(self, pattern: Pattern) -> "Symmetric":
        """The same matrix on another pattern, if that has room for its non-zeros."""
        if pattern is self.pattern or pattern.n != self.n:
            return self
        found = pattern.positions(self.pattern)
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


def summed(terms: Sequence[Sparse], room: Sequence[Pattern | Sparse] = ()) -> Symmetric:
    """The sum of symmetric matrices that are compressed and sorted, zeros included.

    Its pattern also has the entries of those in ``room``. A smaller matrix is padded with zeros.
    """
    addends = [(*structure(B), np.zeros(B.nnz)) for B in room] + [parts(B, np.int32) for B in terms]
    steps = np.arange(max(len(indptr) for indptr, _, _ in addends), dtype=np.int32)
    diagonal: Compressed = steps, steps[:-1], np.zeros(len(steps) - 1)
    return _interned(reduce(_merged, addends, diagonal))


def _merged(a: Compressed, b: Compressed) -> Compressed:
    """A + B on the union of their patterns. SciPy's sum would drop the zeros."""
    check_size(most := len(a[1]) + len(b[1]))
    indptr, indices, values = np.zeros_like(a[0]), np.empty(most, np.int32), np.empty(most)
    _merge(tuple(map(frozen, a)), tuple(map(frozen, b)), indptr, indices, values)
    return indptr, indices[: indptr[-1]], values[: indptr[-1]]


@bare_kernel
def _merge(a: Compressed, b: Compressed, indptr: Ints, indices: Ints, values: Floats) -> None:
    """B may have fewer columns than A."""
    (a_start, a_rows, a_values), (b_start, b_rows, b_values) = a, b
    q = used = 0
    for j in range(1, len(indptr)):
        b_end = b_start[min(j, len(b_start) - 1)]
        for p in range(a_start[j - 1], a_start[j]):
            row, value = a_rows[p], a_values[p]
            while q < b_end and b_rows[q] < row:
                indices[used], values[used] = b_rows[q], b_values[q]
                q, used = q + 1, used + 1
            if q < b_end and b_rows[q] == row:
                value, q = value + b_values[q], q + 1
            indices[used], values[used], used = row, value, used + 1
        while q < b_end:
            indices[used], values[used] = b_rows[q], b_values[q]
            q, used = q + 1, used + 1
        indptr[j] = used


def from_entries(n: int, rows: Ints, columns: Ints, values: Floats) -> Symmetric:
    """The sum of trusted entries, whose pattern and sums must be symmetric."""
    every = np.arange(n, dtype=np.int32)
    where = (np.concatenate([rows, every]), np.concatenate([columns, every]))
    data = np.concatenate([values, np.zeros(n)])
    return _wrap(sp.coo_array((data, where), shape=(n, n)).tocsc())


def from_triangles(matrix: Sparse) -> Symmetric:
    """(M + Mᵀ) / 2 for a trusted square matrix, keeping its stored zeros."""
    entries = matrix.tocsr().tocoo()  # summing duplicates first leaves both triangles the same bits
    i, j, half = entries.row, entries.col, entries.data / 2
    return from_entries(matrix.shape[0], np.r_[i, j], np.r_[j, i], np.r_[half, half])


def _interned(matrix: Compressed) -> Symmetric:
    indptr, indices, values = matrix
    return Symmetric(intern(indptr, indices), values)


def _wrap(matrix: Sparse) -> Symmetric:
    check_size(matrix.nnz)
    return _interned((*structure(matrix), matrix.data))


def check_size(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise ValueError(f"A matrix may store {MOST_ENTRIES:,} entries, not {entries:,}.")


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


@bare_kernel
def _link(indptr: Ints, indices: Ints, values: Floats, linked: Bools, backwards: bool) -> int:
    """Mark the rows that are clearly dominant or next to a marked one. Returns how many remain."""
    n, left = len(linked), 0
    for step in range(n):
        i = n - 1 - step if backwards else step
        if not linked[i]:
            diagonal = loose = 0.0
            for p in range(indptr[i], indptr[i + 1]):
                j = indices[p]
                diagonal += values[p] if j == i else 0.0
                loose += 0.0 if j == i or linked[j] else abs(values[p])
            linked[i] = loose < (1 - _CLEAR) * diagonal
            left += not linked[i]
    return left
