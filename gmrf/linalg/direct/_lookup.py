"""Find entries of a matrix that is stored in the panels of a factor."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gmrf._kernels import bare_kernel, helper, parallel, threads_for
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg.direct._symbolic import FactorLayout
from gmrf.linalg.matrix import Compressed, spans

_CHUNK = 2**16  # entries in a job
_ENTRY_COST = 120  # flops in the time that an entry takes to arrive from memory


class Index(NamedTuple):
    layout: FactorLayout
    place: Ints  # of each variable
    front: Ints  # of each place


def build_index(layout: FactorLayout) -> Index:
    place = np.empty_like(layout.order)
    place[layout.order] = np.arange(len(place))
    fronts = np.arange(len(layout.first) - 1, dtype=np.int32)
    return Index(layout, place, np.repeat(fronts, np.diff(layout.first)))


def locate(index: Index, rows: Ints, columns: Ints) -> Ints:
    """Where the panels keep each entry or its mirror image, or −1 where they do not."""
    found = np.empty(len(rows), np.int64)
    pairs = index.place[rows], index.place[columns]
    _in_chunks(len(found), len(found), partial(_locate, index, *pairs, found))
    return found


def quadratic_forms(index: Index, panels: Floats, A: Sparse, longest: int) -> tuple[Floats, Floats]:
    """aᵀΣa for each row a of a CSR array, and the sum of the sizes of its terms.

    NaN for a row that needs an entry outside the panels, or has more than ``longest``.
    With no ``panels``, it only finds those rows.
    """
    out = np.empty((2, A.shape[0]))
    rows = (A.indptr.astype(np.int64), index.place[A.indices], np.array(A.data))
    _in_chunks(A.shape[0], A.nnz, partial(_forms, index, panels, rows, longest, out))
    return out[0], out[1]


def gather(panels: Floats, positions: Ints) -> Floats:
    """``panels[positions]`` on all threads, since each entry waits for memory."""
    out = np.empty(len(positions))

    def job(low: int, high: int) -> None:
        panels.take(positions[low:high], out=out[low:high], mode="clip")  # which needs no buffer

    _in_chunks(len(out), len(out), job)
    return out


def _in_chunks(size: int, entries: int, job: Callable[..., None]) -> None:
    threads = threads_for(_ENTRY_COST * entries)
    chunks = spans(size, max(threads, entries // _CHUNK))
    parallel(lambda chunk: job(chunk.start, chunk.stop), chunks, threads)


@helper
def _position(index: Index, a: int, b: int) -> int:
    layout = index.layout
    i, j = (a, b) if a > b else (b, a)
    s = index.front[j]
    first, start, stop = layout.first[s], layout.row_start[s], layout.row_start[s + 1]
    k = layout.first[s + 1] - first
    column = layout.panel_start[s] + (j - first) * (k + stop - start)
    if i < first + k:
        return column + i - first
    low, size = start, stop - start
    while size > 1:
        half = size >> 1
        low += half if layout.rows[low + half] <= i else 0
        size -= half
    return column + k + low - start if size and layout.rows[low] == i else -1


@bare_kernel
def _locate(index: Index, rows: Ints, columns: Ints, found: Ints, low: int, high: int) -> None:
    for e in range(low, high):
        found[e] = _position(index, rows[e], columns[e])


@bare_kernel
def _forms(
    index: Index, panels: Floats, A: Compressed, longest: int, out: Floats, low: int, high: int
) -> None:
    indptr, places, data = A
    forms, sizes = out[0], out[1]
    for row in range(low, high):
        start, stop = indptr[row], indptr[row + 1]
        total = size = 0.0
        inside = stop - start <= longest
        for p in range(start, stop):
            if not inside:
                break
            for q in range(start, p + 1):
                position = _position(index, places[p], places[q])
                if position < 0:
                    inside = False
                    break
                if len(panels):
                    term = data[p] * data[q] * panels[position] * (1.0 if p == q else 2.0)
                    total, size = total + term, size + abs(term)
        forms[row], sizes[row] = total if inside else np.nan, size
