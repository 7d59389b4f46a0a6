"""Subspaces, each held as the independent rows of a CSR array, or None if it is empty."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from gmrf._types import Bools, Floats, Ints, Sparse
from gmrf.field.constraints._relations import sparse_relations
from gmrf.linalg import (
    dense_rows,
    gram,
    row_norms,
    row_peaks,
    scale_rows,
    selection,
    spread,
    square_blocks,
    without_columns,
)

# Relative to the numbers that made it: what is rounding, and what is too small to add rank.
ROUNDING = 1e-13
RANK = 1e-11
# Rows whose Gram matrix has no eigenvalue under this are independent, and fit to use as they are.
_CLEAR = 1e-6
# Up to this many rows of one entry make only small blocks.
_FEW_SINGLE = 32
# Up to this many directions are cheap to hold as dense vectors.
_FEW_DIRECTIONS = 3
# More flat directions than this, tied together by data, are too many for dense algebra.
_MOST_DENSE = 2000


def split_rows(A: Sparse, norms: Floats | None = None) -> tuple[Sparse, Sparse]:
    """(T, Y): the rows of TA are a well-conditioned basis of A's, and YA = 0 is all else.

    ``norms`` are the sizes against which rows count as zero, by default their own.
    """
    own = row_norms(A)
    norms = own if norms is None else norms
    single = np.flatnonzero((np.diff(A.indptr) == 1) & (own > np.sqrt(_CLEAR) * norms))
    if len(single) > _FEW_SINGLE:
        return _split_around(A, norms, single)
    return _split_blocks(A, norms, own)


def _split_around(A: Sparse, norms: Floats, single: Ints) -> tuple[Sparse, Sparse]:
    """Eliminate rows of one entry first: one long row would join them all in a dense block."""
    k, n = A.shape
    pivots = np.sort(single[np.unique(A.indices[A.indptr[single]], return_index=True)[1]])
    if len(pivots) == k:
        return selection(pivots, k), selection(pivots[:0], k)
    columns, others = A.indices[A.indptr[pivots]], np.delete(np.arange(k), pivots)
    free = np.ones(n, bool)
    free[columns] = False
    rest, units = A[others], scale_rows(selection(pivots, k), 1 / A.data[A.indptr[pivots]])
    E = selection(others, k) - rest[:, columns] @ units
    rest = without_columns(rest, free)  # which is EA
    T, Y = _split_blocks(rest, norms[others], row_norms(rest))
    return _stacked([selection(pivots, k), T @ E]), Y @ E


def _split_blocks(A: Sparse, norms: Floats, own: Floats) -> tuple[Sparse, Sparse]:
    k = A.shape[0]
    alive = np.flatnonzero(own > RANK * norms)
    plain, bases, relations = np.zeros(k, bool), [], []
    if len(alive) == 1:
        plain[alive] = True
    elif len(alive):
        unit = scale_rows(A[alive] if len(alive) < k else A, 1 / norms[alive])
        for blocks, grams in square_blocks(gram(unit)):
            clear = _clearly_independent(grams)
            plain[alive[blocks[clear]]] = True
            for rows in blocks[~clear]:
                pivots, T, Y = _split_block(dense_rows(unit, rows)[1])
                where = alive[rows]
                if T is None:
                    plain[where[pivots]] = True
                else:
                    bases.append(spread(sp.csr_array(T / norms[where]), where, k))
                relations.append(spread(sp.csr_array(Y / norms[where]), where, k))
    dead = selection(np.flatnonzero(own <= RANK * norms), k)
    return _stacked([selection(np.flatnonzero(plain), k), *bases]), _stacked([dead, *relations])


def _clearly_independent(grams: Floats) -> Bools:
    if grams.shape[1] == 1:
        return np.ones(len(grams), bool)
    if grams.shape[1] <= 32:
        return np.linalg.eigvalsh(grams)[:, 0] > _CLEAR
    shift = _CLEAR * np.eye(grams.shape[1])
    return np.array([scipy.linalg.lapack.dpotrf(G - shift)[1] == 0 for G in grams])


def _split_block(columns: Floats) -> tuple[Ints, Floats | None, Floats]:
    """By pivoted QR: the independent columns, T if they need mixing, and Y."""
    k = columns.shape[1]
    if len(columns) > 2 * k:  # pivoting is slow, so do it on the small triangle
        columns = np.asarray(np.linalg.qr(columns, mode="r"))
    R, order = scipy.linalg.qr(columns, mode="r", pivoting=True)
    rank = int((np.abs(R.diagonal()) > RANK).sum())
    Y = np.zeros((k - rank, k))
    Y[:, order[:rank]] = -scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:]).T
    Y[np.arange(k - rank), order[rank:]] = 1
    Y[np.abs(Y) < ROUNDING] = 0
    if abs(R[rank - 1, rank - 1]) ** 2 > _CLEAR:
        return order[:rank], None, Y
    T = np.zeros((rank, k))
    T[:, order[:rank]] = scipy.linalg.solve_triangular(R[:rank, :rank], np.eye(rank)).T
    return order[:rank], T, Y


def _stacked(parts: list[Sparse]) -> Sparse:
    return parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")


def same_rows(U: Sparse | None, V: Sparse | None) -> bool:
    """Whether two bases store equal rows. Other bases of one span count as different."""
    if U is None or V is None or U is V:
        return U is V
    pairs = (U.indptr, V.indptr), (U.data, V.data), (U.indices, V.indices)
    return U.shape == V.shape and all(np.array_equal(*pair) for pair in pairs)


def with_rows(V: Sparse | None, rows: Sparse) -> Sparse | None:
    """The span of V and of more rows, which are independent of it."""
    if not rows.shape[0]:
        return V
    return rows if V is None else sp.vstack([V, rows], format="csr")


def combine(T: Sparse, A: Sparse) -> Sparse:
    """TA, without the entries that are only what rounding left of a cancellation."""
    product = T @ A
    if T.nnz > T.shape[0]:
        product = product.multiply(abs(product) > ROUNDING * (abs(T) @ abs(A))).tocsr()
    product.eliminate_zeros()
    product.sort_indices()
    return product


def span(V: Sparse) -> Sparse | None:
    """A basis of the rows of V."""
    T, Y = split_rows(V)
    if not Y.shape[0] and T.nnz == T.shape[0] and (T.data == 1).all():
        return V if V.shape[0] else None
    return combine(T, V) if T.shape[0] else None


def either_span(U: Sparse, V: Sparse) -> Sparse:
    """Rows for span(U ⊗ I) + span(I ⊗ V), independent if those of U and V are.

    The two share U ⊗ V. Dropping from I the variables on which U is invertible removes just that.
    """
    m, rest = U.shape[1], np.arange(U.shape[1])
    if U.shape[0] and V.shape[0]:
        rest = np.delete(rest, anchors(U.tocsr(), np.ones(m)))
    pairs = (U, sp.eye_array(V.shape[1])), (selection(rest, m), V)
    parts = [sp.csr_array(sp.kron(a, b, format="csr")) for a, b in pairs if a.nnz and b.nnz]
    return _stacked(parts) if parts else sp.csr_array((0, m * V.shape[1]))


def unseen(V: Sparse | None, A: Sparse, *, exhaustive: bool = True) -> Sparse | None:
    """The directions v in the span of V with Av = 0.

    Unless ``exhaustive``, A is taken to see all of a large group that no sparse search can settle.
    """
    if V is None or not A.shape[0]:
        return V
    if V.shape[0] <= _FEW_DIRECTIONS and _clearly_seen(V, A):
        return None
    V = scale_rows(V, 1 / row_norms(V))
    sizes = abs(A) @ abs(V).T
    # Each row of A has its own units, which must not decide what it sees.
    weights = row_norms(sizes)
    weights = 1 / np.where(weights > 0, weights, 1)
    seen = scale_rows(A @ V.T, weights).T.tocsr()
    norms = row_norms(scale_rows(sizes, weights).T.tocsr())
    if V.shape[0] <= _MOST_DENSE:
        Y = split_rows(seen, norms)[1]
    else:
        Y = _many_relations(seen, norms, exhaustive)
    return combine(Y, V) if Y.shape[0] else None


def _many_relations(A: Sparse, norms: Floats, exhaustive: bool) -> Sparse:
    """The Y of ``split_rows``, with large groups of overlapping rows searched sparsely."""
    k, links = A.shape[0], sp.block_array([[None, A], [A.T, None]], format="csr")
    group = sp.csgraph.connected_components(links, directed=False)[1][:k]
    parts, left = [], np.ones(k, bool)
    for large in np.flatnonzero(np.bincount(group) > _MOST_DENSE):
        rows = np.flatnonzero(group == large)
        Y = sparse_relations(scale_rows(A[rows], 1 / norms[rows]), RANK)
        left[rows] = Y is None and exhaustive
        if Y is not None:
            Y[np.abs(Y) < ROUNDING] = 0
            parts.append(spread(sp.csr_array(Y / norms[rows]), rows, k))
    rest = np.flatnonzero(left)
    return _stacked([split_rows(A[rest], norms[rest])[1] @ selection(rest, k), *parts])


def _clearly_seen(V: Sparse, A: Sparse) -> bool:
    """Whether AVᵀ plainly has full rank: the usual case, for a tenth of the sparse products."""
    basis = V.toarray().T / row_norms(V)
    sizes = abs(A) @ np.abs(basis)
    totals = np.einsum("ij->i", sizes)[:, None]
    totals[totals == 0] = 1
    sizes /= totals
    norms = np.sqrt(np.einsum("ij,ij->j", sizes, sizes))
    if not norms.min() > 0:
        return False
    seen = A @ basis / totals / norms
    return bool(np.linalg.eigvalsh(np.einsum("ij,ik->jk", seen, seen))[0] > _CLEAR)


def indicators(group: Ints, member: Bools) -> Sparse | None:
    """A row of ones for each group that has members."""
    if not member.any():
        return None
    groups, starts = group[member], np.zeros(len(group) + 1, np.int32)
    rows = np.cumsum(np.bincount(groups) > 0, dtype=np.int32) - 1
    np.cumsum(member, dtype=np.int32, out=starts[1:])
    by_column = (np.ones(len(groups)), rows[groups], starts)
    return sp.csc_array(by_column, (rows[-1] + 1, len(group))).tocsr()  # a counting sort


def anchors(V: Sparse, weights: Floats) -> Ints:
    """One variable for each row of V, such that V at those variables is far from singular.

    ``weights`` are precisions, which put the variables in comparable units.
    """
    chosen = row_peaks(V, weights)
    if np.bincount(V.indices).max() > 1:  # rows that overlap choose together, by pivoting
        overlap = sp.csr_array((np.ones(V.nnz), V.indices.copy(), V.indptr), V.shape)
        for blocks, _ in square_blocks(gram(overlap)):
            for rows in blocks if blocks.shape[1] > 1 else ():
                support, values = dense_rows(V, rows)
                values *= np.sqrt(weights[support, None])
                swaps = scipy.linalg.lapack.dgetrf(values, overwrite_a=True)[1]
                for step, swap in enumerate(swaps):
                    support[[step, swap]] = support[[swap, step]]
                chosen[rows] = support[: len(rows)]
    return chosen
