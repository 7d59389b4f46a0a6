"""Diagonal and banded matrices, whose pattern stays the same whatever their values."""

import numpy as np

from gmrf._kernels import bare_kernel
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints
from gmrf.linalg import Compressed, Symmetric, check_size, intern


def empty_matrix(n: int, entries: int) -> Compressed:
    """The indptr, indices and values of a matrix to fill in, if it will fit in memory."""
    require_memory(16 * entries, f"A prior on {n:,} variables with {entries:,} entries")
    check_size(entries)
    return np.zeros(n + 1, np.int32), np.empty(entries, np.int32), np.empty(entries)


def empty_bands(n: int, width: int, dtype: type | np.dtype = float) -> Floats:
    """Zeros for ``banded`` to take, if the matrix will fit in memory."""
    require_memory(40 * n * (width + 1), f"A prior on {n:,} variables")
    return np.zeros((width + 1, n), dtype)


def banded(bands: Floats) -> Symmetric:
    """The matrix with P[i, i + d] = bands[d, i], for d < n. Zeros stay in the pattern."""
    width, n = len(bands) - 1, bands.shape[1]
    indptr, indices, values = empty_matrix(n, n * (2 * width + 1) - width * (width + 1))
    _unpack(np.ascontiguousarray(bands), indptr, indices, values)
    return Symmetric(intern(indptr, indices), values)


@bare_kernel
def _unpack(bands: Floats, indptr: Ints, indices: Ints, values: Floats) -> None:
    count, n = bands.shape
    p = 0
    for j in range(n):
        for i in range(max(j - count + 1, 0), min(j + count, n)):
            indices[p], values[p] = i, bands[abs(i - j), min(i, j)]
            p += 1
        indptr[j + 1] = p
