"""Dense algebra on the independent blocks of a sparse matrix.

Constraints on separate components stay separate, so thousands of them cost no more than one.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from gmrf._memory import require_memory
from gmrf._types import EPS, Floats, Ints, Sparse
from gmrf.linalg.matrix._rows import compact

OVERLAPPING = "Overlapping constraints and null directions are dense work."
# Relative to the numbers that made it, an entry this small is what rounding left of a zero.
ENTRY_ROUNDING = 4 * EPS


def square_blocks(M: Any) -> Iterator[tuple[Ints, Floats]]:
    """The diagonal blocks of a symmetric M, by size s: rows (count, s), values (count, s, s)."""
    if not sp.issparse(M) and (len(M) <= 8 or M.all()):
        yield np.arange(len(M))[None], M[None]
        return
    M = sp.coo_array(M)
    block = connected_components(M, directed=False)[1]
    size = np.bincount(block)[block]
    order = np.lexsort((block, size))
    place = np.empty(len(order), np.int64)
    for s in np.unique(size):
        rows = order[size[order] == s]
        require_memory(32 * len(rows) * s, f"A block of {s:,} constraints", OVERLAPPING)
        place[rows] = np.arange(len(rows))
        here = size[M.row] == s
        values = np.zeros((len(rows), s))
        values[place[M.row[here]], place[M.col[here]] % s] = M.data[here]
        yield rows.reshape(-1, s), values.reshape(-1, s, s)


def blockwise(M: Any, function: Callable[[Floats], Floats]) -> Any:
    """A symmetric M with ``function`` of each stack of its blocks in their place. Dense or CSR."""
    pieces = []
    for rows, values in square_blocks(M):
        result, s = function(values), rows.shape[1]
        if s == M.shape[0]:
            return result[0]
        pieces.append(
            (result.ravel(), np.repeat(rows, s, axis=1).ravel(), np.tile(rows, s).ravel())
        )
    data, i, j = map(np.concatenate, zip(*pieces, strict=True))
    return compact(sp.csr_array((data, (i, j)), shape=M.shape))


def inverse_and_logdet(M: Any) -> tuple[Any, float]:
    """M⁻¹ and log |det M|, for a symmetric M."""
    logdets = []

    def inverted(values: Floats) -> Floats:
        inverse = np.linalg.inv(values)
        logdets.append(float(np.linalg.slogdet(values)[1].sum()))
        return (inverse + inverse.transpose(0, 2, 1)) / 2

    return blockwise(M, inverted), sum(logdets)


def dense_rows(A: Sparse, rows: Ints) -> tuple[Ints, Floats]:
    """The columns that some rows of a CSR array use, and those rows on them, as columns."""
    spans = [slice(A.indptr[row], A.indptr[row + 1]) for row in rows]
    support = np.unique(np.concatenate([A.indices[span] for span in spans]))
    require_memory(
        24 * len(rows) * len(support), f"A block of {len(rows):,} constraints", OVERLAPPING
    )
    values = np.zeros((len(support), len(rows)), order="F")
    for column, span in zip(values.T, spans, strict=True):
        column[np.searchsorted(support, A.indices[span])] = A.data[span]
    return support, values
