"""Sparse products with one vector, without the checks that outweigh a small one in SciPy."""

import numpy as np

from gmrf._kernels import bare_kernel
from gmrf._types import Floats, Ints
from gmrf.linalg import Compressed, Pattern


def times(rows: Compressed, x: Floats) -> Floats:
    """Mx, from the arrays of M in CSR form. The shapes are trusted."""
    product = np.empty(len(rows[0]) - 1)
    _times(*rows, np.ascontiguousarray(x), product)
    return product


def rows_on(pattern: Pattern, values: Floats) -> Compressed:
    """The symmetric matrix with these values, for `times`."""
    return pattern.indptr, pattern.indices, values


@bare_kernel
def _times(indptr: Ints, indices: Ints, values: Floats, x: Floats, product: Floats) -> None:
    for i in range(len(product)):
        total = 0.0
        for p in range(indptr[i], indptr[i + 1]):
            total += values[p] * x[indices[p]]
        product[i] = total
