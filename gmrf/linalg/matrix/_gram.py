"""AᵀWA, by the quickest kernel for dense, banded or scattered rows, on all threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._kernels import bare_kernel, parallel, prefetch, serial_blas, threads_for
from gmrf._memory import free_memory, require_memory
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg.matrix._rows import compact, frozen, indptr_of, parts, spans
from gmrf.linalg.matrix._scattered import scattered_gram

_LARGEST_BAND = 2**25
_AHEAD = 4  # rows, which take about as long as memory does
_CACHED_BAND = 2**17  # entries; to prefetch a smaller band only takes time
_ROWS_A_THREAD = 256  # with fewer, filling and adding a thread's own AᵀA outweighs its products
_SMALL_BUFFERS = 2**26  # bytes; not worth asking the system how many are free
_BYTES_AN_ENTRY = 40  # of the result, with the copies that sort it and add it to another matrix
# BLAS wins on rows this long, once this share of its products, and one an entry, are not of zeros.
_LONG_ROW, _DENSE_SHARE = 30, 0.1


def gram(A: Sparse) -> Any:
    """AAᵀ, dense or sparse as suits it, for a few long rows such as constraints."""
    A = compact(A)
    return A @ A.T


def dense_gram(write: Callable[[slice, Floats], Any], d: int, weights: Floats) -> Floats:
    """AᵀWA for A with d columns and W ≥ 0. ``write(rows, out)`` gives a block of A at a time."""
    n, step = len(weights), max(2**18 // d, min(2 * d, 4096))
    threads = min(threads_for(n * d * d / 4), max(n // _ROWS_A_THREAD, 1)) if n > d else 1
    buffers = 8 * (2 * d + step) * d  # bytes a thread
    if threads * buffers > _SMALL_BUFFERS:
        threads = max(min(threads, int(free_memory() / 2 // buffers)), 1)

    def product(span: range) -> Floats:
        total, buffer = None, np.empty((min(step, len(span)), d))
        for top in span[::step]:
            some = slice(top, min(top + step, span.stop))
            Z = buffer[: some.stop - top]
            write(some, Z)
            if np.count_nonzero(weights[some] != 1.0):
                Z *= np.sqrt(weights[some])[:, None]
            total = Z.T @ Z if total is None else np.add(total, Z.T @ Z, out=total)
        assert total is not None
        return total

    if threads == 1:
        return product(range(n))
    with serial_blas():
        first, *others = parallel(product, spans(n, threads), threads)
    return sum(others, first)


def sparse_gram(
    A: Sparse, weights: Floats | None = None, what: str = "AᵀA", advice: str = ""
) -> Sparse:
    """AᵀWA for a CSR array and W ≥ 0, as a sorted CSR array that is exactly symmetric.

    Entries that cancel stay, so the pattern depends on A's pattern alone.
    """
    if not A.has_canonical_format:
        (A := A.copy()).sum_duplicates()
    (n, d), (widest, longest, pairs) = A.shape, _row_extents(*parts(A)[:2])
    width = widest + 1
    most = _BYTES_AN_ENTRY * min(pairs, d * min(2 * width, d))
    if most > _SMALL_BUFFERS and most > free_memory():
        entries = max(gram_size(A), longest**2)
        what = f"{what}, with about {entries:,.0f} entries,"
        require_memory(_BYTES_AN_ENTRY * entries, what, advice)
    weights, threads = np.ones(n) if weights is None else weights, threads_for(4 * pairs)
    if longest > _LONG_ROW and pairs >= max(_DENSE_SHARE * n, 1) * d * d:
        return _filled_gram(A, weights)
    if 0 < d * width <= min(pairs, _LARGEST_BAND):
        return _banded_gram(A, weights, width, threads)
    return scattered_gram(A, weights, pairs, threads)


def widest_row(A: Sparse) -> int:
    """The largest distance between two columns of one row, for sorted CSR."""
    return _row_extents(*parts(A)[:2])[0]


@bare_kernel
def _row_extents(indptr: Ints, indices: Ints) -> tuple[int, int, float]:
    """The widest row, the longest, and the number of pairs of entries that share a row."""
    widest, longest, pairs = 0, 0, 0.0
    for i in range(len(indptr) - 1):
        if indptr[i] < indptr[i + 1]:
            length = indptr[i + 1] - indptr[i]
            widest = max(widest, indices[indptr[i + 1] - 1] - indices[indptr[i]])
            longest, pairs = max(longest, length), pairs + float(length) ** 2
    return widest, longest, pairs


def _filled_gram(A: Sparse, weights: Floats) -> Sparse:
    """By BLAS. If the result has zeros, a second product tells which of them are stored."""

    def product(B: Sparse, weights: Floats) -> Floats:
        def write(rows: slice, out: Floats) -> None:
            (B if len(out) == len(weights) else B[rows]).toarray(out=out)

        return dense_gram(write, B.shape[1], weights)

    if (values := product(A, weights)).all():
        stored = np.ones(values.shape, bool)
    else:
        ones = sp.csr_array((np.ones(A.nnz), A.indices, A.indptr), A.shape)
        stored = product(ones, np.ones(len(weights))) > 0
    columns = np.broadcast_to(np.arange(len(values), dtype=np.int32), values.shape)[stored]
    return sp.csr_array((values[stored], columns, indptr_of(stored.sum(axis=1))), values.shape)


def _banded_gram(A: Sparse, weights: Floats, width: int, threads: int) -> Sparse:
    """Each row adds straight into a band, which needs no transpose and half the products.

    The band starts as −0.0, which no sum with a +0.0 in it gives. That marks what is not stored.
    """
    d, arrays = A.shape[1], parts(A)
    band = np.empty(d * width)

    def some_rows(span: range) -> int:
        own = band[span.start * width : span.stop * width]
        own[:] = -0.0
        _add_to_band(*arrays, frozen(weights), span.start, span.stop, width, band)
        return int(np.count_nonzero(own.view(np.uint64) != np.uint64(2**63)))  # −0.0's bits

    most = 2 * sum(parallel(some_rows, spans(d, threads), threads)) + 1
    indptr, indices, values = np.zeros(d + 1, np.int32), np.empty(most, np.int32), np.empty(most)
    _mirror_band(band, width, indptr, indices, values)
    return sp.csr_array((values[: indptr[-1]], indices[: indptr[-1]], indptr), (d, d))


@bare_kernel
def _add_to_band(
    indptr: Ints, indices: Ints, data: Floats, w: Floats, low: int, high: int, width: int, G: Floats
) -> None:
    """Rows low…high−1 of the upper triangle. G[j · width + t] is entry (j, j + t)."""
    prefetches = len(G) > _CACHED_BAND
    for i in range(len(w)):
        start, stop, soon = indptr[i], indptr[i + 1], min(i + _AHEAD, len(w) - 1)
        for p in range(indptr[soon], indptr[soon + prefetches]):
            if low <= indices[p] < high:  # its first sum, its last, and one between
                span = indices[indptr[soon + 1] - 1] - indices[p]
                for half in range(3):
                    prefetch(G, indices[p] * width + span * half // 2)
        if start == stop or indices[start] >= high or indices[stop - 1] < low:
            continue
        for p in range(start, stop):
            j = np.int64(indices[p])
            if low <= j < high:
                x, origin = w[i] * data[p], j * (width - 1)
                for q in range(p, stop):
                    G[origin + indices[q]] += x * data[q] + 0.0


@bare_kernel
def _mirror_band(G: Floats, width: int, indptr: Ints, indices: Ints, values: Floats) -> None:
    """The stored entries of both triangles, as CSR. The outputs need one spare entry."""
    d, used = len(indptr) - 1, 0
    for j in range(d):
        for k in range(max(j - width + 1, 0), min(j + width, d)):
            value = G[min(j, k) * (width - 1) + max(j, k)]
            indices[used], values[used] = k, value
            used += (value != 0) | (math.copysign(1.0, value) > 0)
        indptr[j + 1] = used


def gram_size(A: Sparse) -> float:
    """About how many entries AᵀA has, from 64 of its rows. One pass over A."""
    d = A.shape[1]
    # Half are drawn evenly and half by their number of entries, so that rare hubs count fairly.
    sample = A.indices[:: A.nnz // 2**16 + 1]
    share = 0.5 / d + 0.5 * np.bincount(sample, minlength=d) / max(len(sample), 1)
    order = np.argsort(share, kind="stable")
    cumulative = np.cumsum(share[order])
    picks = order[np.searchsorted(cumulative, (np.arange(64) + 0.5) / 64 * cumulative[-1])]
    bits, met = np.zeros(d, np.uint64), np.zeros(d, np.uint64)
    masks = np.uint64(1) << np.arange(64, dtype=np.uint64)
    np.bitwise_or.at(bits, picks, masks)
    _mark_neighbours(*parts(A)[:2], bits, met)
    degrees = np.array([np.count_nonzero(met & mask) for mask in masks])
    return float(np.mean(degrees / share[picks]))


@bare_kernel
def _mark_neighbours(indptr: Ints, indices: Ints, bits: Ints, met: Ints) -> None:
    """Give each column the bits of all columns that share a row with it."""
    for i in range(len(indptr) - 1):
        mask = np.uint64(0)
        for p in range(indptr[i], indptr[i + 1]):
            mask |= bits[indices[p]]
        if mask:
            for p in range(indptr[i], indptr[i + 1]):
                met[indices[p]] |= mask
