"""Single passes over the rows of a dense or CSR array, on all threads.

They make no temporary as large as the array, whose page faults would cost more than the pass.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._kernels import bare_kernel, parallel, serial_blas, threads_for
from gmrf._types import Floats
from gmrf.linalg.matrix._rows import Compressed, frozen, parts, spans

SLAB = 2**16  # floats in a slab of dense rows, which stays in cache between its products


def row_sums(X: Any, x: Floats, level: float = 0.0) -> Floats:
    """Xx + level."""
    out, threads, x = np.empty(X.shape[0]), threads_for(20 * X.size), frozen(x)

    def some_rows(span: range) -> None:
        if sp.issparse(X):
            _row_sums(parts(X), x, level, span.start, span.stop, out)
        else:
            np.add(X[span.start : span.stop] @ x, level, out[span.start : span.stop])

    with serial_blas():
        parallel(some_rows, spans(len(out), threads), threads)
    return out


def times(rows: Compressed, x: Floats) -> Floats:
    """Xx, without the checks that outweigh a small product in SciPy. The shapes are trusted."""
    out = np.empty(len(rows[0]) - 1)
    _row_sums(rows, np.ascontiguousarray(x), 0.0, 0, len(out), out)
    return out


def column_sums(X: Any, weights: Floats, pulls: Floats) -> Floats:
    """Σwx, Σwx² and Σpx, as the rows of a 3 × d array."""
    (n, d), weights, pulls = X.shape, frozen(weights), frozen(pulls)
    threads = min(threads_for(20 * X.size), X.size // d + 1)  # each has its own sums
    in_place = not sp.issparse(X) and X.flags.c_contiguous and X.dtype == np.float64

    def some_rows(span: range) -> Floats:
        sums = np.zeros(3 * d)
        if sp.issparse(X):
            _sparse_sums(parts(X), weights, pulls, span.start, span.stop, sums)
            return sums.reshape(d, 3).T
        for top in span[:: (step := len(span) if in_place else max(SLAB // d, 1))]:
            rows = slice(top, min(top + step, span.stop))
            _dense_sums(frozen(X[rows], float).ravel(), weights[rows], pulls[rows], sums)
        return sums.reshape(3, d)

    return np.sum(parallel(some_rows, spans(n, threads), threads), axis=0)


@bare_kernel
def _row_sums(X: Compressed, x: Floats, level: float, low: int, high: int, out: Floats) -> None:
    indptr, indices, data = X
    for i in range(low, high):
        total, p, end = level, np.int64(indptr[i]), np.int64(indptr[i + 1])
        while p < end:
            total += data[p] * x[indices[p]]
            p += 1
        out[i] = total


@bare_kernel
def _sparse_sums(X: Compressed, w: Floats, pulls: Floats, low: int, high: int, out: Floats) -> None:
    indptr, indices, data = X
    for i in range(low, high):
        weight, pull = w[i], pulls[i]
        for p in range(indptr[i], indptr[i + 1]):
            j, x = 3 * np.int64(indices[p]), data[p]
            out[j] += weight * x
            out[j + 1] += weight * x * x
            out[j + 2] += pull * x


@bare_kernel
def _dense_sums(X: Floats, w: Floats, pulls: Floats, out: Floats) -> None:
    d = len(out) // 3
    for i in range(len(w)):
        weight, pull = w[i], pulls[i]
        for j in range(d):
            x = X[i * d + j]
            out[j] += weight * x
            out[d + j] += weight * x * x
            out[2 * d + j] += pull * x
