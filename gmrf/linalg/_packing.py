"""Solves with many sparse right-hand sides, which stay as sparse as the graph allows.

A solve never leaves a connected component of P. So right-hand sides on different components can
share one dense column, and only as many solves are needed as the busiest component has.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._memory import require_memory
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg._factor import Factor
from gmrf.linalg._solver import dense_blocks
from gmrf.linalg.matrix import ENTRY_ROUNDING, OVERLAPPING, compact, counting

# Dropping an edge with a partial correlation under this changes no result that matters.
_NEGLIGIBLE = 1e-11


class _Packing(NamedTuple):
    """A *piece* is one right-hand side on one component. Pieces are sorted by component."""

    factor: Factor
    variables: Ints  # those of the whole matrix that the factor covers
    component: Ints  # of each of them
    start: Ints  # component c has pieces start[c]:start[c + 1]
    source: Ints  # the right-hand side that each piece belongs to
    pieces: Sparse  # a row each
    packed: Sparse  # row t is the sum of every component's t-th piece


def _packings(factor: Factor, B: Sparse, variables: Ints | None = None) -> Iterator[_Packing]:
    """For the rows of a CSR array. Components with few pieces are kept from the many solves."""
    k, n = B.shape
    variables = np.arange(n) if variables is None else variables
    component = factor.matrix.pattern.components
    count = int(component.max()) + 1
    # Sort runs of entries that lie in one row and one component, not the entries themselves.
    where, opens = component[B.indices], np.zeros(B.nnz + 1, bool)
    opens[1:-1], opens[B.indptr] = where[1:] != where[:-1], True
    runs = np.flatnonzero(opens)
    row = np.searchsorted(B.indptr, runs[:-1], side="right") - 1
    keys, piece = np.unique(where[runs[:-1]].astype(np.int64) * k + row, return_inverse=True)
    start = np.searchsorted(keys, np.arange(count + 1) * k)
    width = int(np.diff(start).max())
    if width > 16 and n * width > 8 * (load := np.diff(start)[component]).sum() + 2**20:
        for group in (load > width // 4, (load > 0) & (load <= width // 4)):
            part = np.flatnonzero(group)
            if len(part):
                smaller = factor.refactor(factor.matrix.take(part))
                yield from _packings(smaller, B[:, part], variables[part])
        return
    slot = counting(np.diff(start))
    pieces, packed = (
        sp.coo_array((B.data, (np.repeat(rows, np.diff(runs)), B.indices)), shape=(height, n))
        for rows, height in ((piece, len(keys)), (slot[piece], width))
    )
    yield _Packing(factor, variables, component, start, keys % k, pieces, packed)


def _unpacked(packing: _Packing, X: Floats, component: Ints, k: int) -> Sparse:
    """Packed results for rows in the given components, with a column a right-hand side."""
    start = packing.start[component]
    load = packing.start[component + 1] - start
    slots = np.arange(X.shape[1])
    if load.min() == len(slots):
        columns = packing.source[start[:, None] + slots].ravel()
        indptr = np.arange(0, X.size + 1, len(slots))
        return sp.csr_array((X.ravel(), columns, indptr), shape=(len(X), k))
    used = slots < load[:, None]
    columns = packing.source[(start[:, None] + slots)[used]]
    return sp.csr_array((X[used], columns, np.r_[0, np.cumsum(load)]), shape=(len(X), k))


def solve_rows(factor: Factor, B: Sparse) -> Any:
    """P⁻¹Bᵀ, dense or sparse as suits it, for a CSR array with no empty row."""
    k, n = B.shape
    if k <= 2 or k * n <= 2**16:
        return factor.solver.solve(B.toarray().T.copy())
    total = None
    for packing in _packings(factor, B):
        size = 40 * packing.packed.shape[0] * packing.factor.n
        require_memory(size, f"Enforcing {k:,} constraints", OVERLAPPING)
        X = packing.factor.solver.solve(packing.packed.T.toarray(order="C"))
        if X.shape == (n, k) and (np.diff(packing.start) == k).all():
            return X
        part = _unpacked(packing, X, packing.component, k)
        if len(packing.variables) < n:
            part = part.tocoo()
            part = sp.csr_array((part.data, (packing.variables[part.row], part.col)), (n, k))
        total = part if total is None else total + part
    return compact(total)


def inverse_form(factor: Factor, B: Sparse, what: str, advice: str = "") -> tuple[Sparse, Floats]:
    """BP⁻¹Bᵀ in COO form, and Σⱼ Pⱼⱼ xⱼ² for each x = P⁻¹b, which scales its rounding.

    Entries that are only rounding are zero.
    """
    k = B.shape[0]
    entries, sizes = [(np.empty(0), np.empty(0, int), np.empty(0, int))], np.zeros(k)
    for packing in _packings(factor, B) if B.nnz else ():
        load, n = np.diff(packing.start), packing.factor.n
        size = float(np.square(load.astype(float)).sum())
        require_memory(100 * size, f"{what}, with {size:,.0f} entries,", advice)
        diagonal = packing.factor.matrix.diagonal()
        energy = sp.csc_array((diagonal, packing.component, np.arange(n + 1)))
        owner = np.repeat(np.arange(len(load)), load)
        products, energies = (np.empty((rows, load.max())) for rows in (len(owner), len(load)))
        for columns, block in dense_blocks(packing.packed.tocsr()):
            X = packing.factor.solver.solve(block)
            products[:, columns], energies[:, columns] = packing.pieces @ X, energy @ (X * X)
        part = _unpacked(packing, products, owner, k)
        entries.append((part.data, np.repeat(packing.source, np.diff(part.indptr)), part.indices))
        sizes += np.bincount(packing.source, energies[owner, counting(load)], k)
    data, i, j = map(np.concatenate, zip(*entries, strict=True))
    form = sp.coo_array((data, (i, j)), shape=(k, k))
    if _may_cancel(factor, B):
        root = np.sqrt(np.abs(np.minimum(ENTRY_ROUNDING * sizes, _NEGLIGIBLE * form.diagonal())))
        form.data[np.abs(data) <= root[i] * root[j]] = 0
    return form, sizes


def _may_cancel(factor: Factor, B: Sparse) -> bool:
    """With an M-matrix and a B of one sign, all terms have one sign, so the least edge is true."""
    positive = np.count_nonzero(factor.matrix.values > 0)
    return bool(positive > factor.n or B.data.min(initial=0) < 0 < B.data.max(initial=0))
