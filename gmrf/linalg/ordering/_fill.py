"""What a Cholesky factor would cost, found without spending long on an ordering.

Each estimate bounds the factor under some cheap order, so a careful order usually does better.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._kernels import parallel, threads_for
from gmrf._memory import free_memory
from gmrf._types import Ints
from gmrf.linalg.matrix import Pattern, least_neighbours, parts, sparse_gram, summed
from gmrf.linalg.ordering._choice import LEAST_LATTICE, best_order
from gmrf.linalg.ordering._coordinates import lattice_coordinates
from gmrf.linalg.ordering._dissection import dissect
from gmrf.linalg.ordering._tree import elimination_tree

# Minimum degree is quick while its fronts are small. It stops at one of this many rows.
_MOST_FRONT = 500
_FINAL = 1000  # flops an entry, under which no other order would be tried
# A factorization this cheap needs no closer look.
_CHEAP = 1e10
# XᵀX is formed if that takes no more products than this, in all or for each entry of X.
_FEW_PRODUCTS, _SHORT_ROW = 2**23, 8
_BYTES_AN_ENTRY = 24  # of a factor, with its fronts and its solver
PRODUCT_COST = 30  # a factorization's flops in the time of one of a product, which waits for memory


class Fill(NamedTuple):
    """Of a factor L. The lesser of two is the one with fewer flops."""

    flops: float
    entries: float

    @property
    def cost(self) -> float:
        """The flops, or infinity if the factor cannot fit in memory."""
        return self.flops if _BYTES_AN_ENTRY * self.entries <= free_memory() else np.inf

    @classmethod
    def of(cls, counts: Ints) -> "Fill":
        """From the number of entries in each column."""
        return cls(float(np.square(counts, dtype=float).sum()), float(counts.sum(dtype=float)))


def estimate_fill(pattern: Pattern) -> Fill:
    """For a matrix on this pattern, once, in time about proportional to its entries.

    >>> estimate_fill(Pattern(np.int32([0, 2, 4]), np.int32([0, 1, 0, 1])))
    Fill(flops=5.0, entries=3.0)
    """
    if "fill" not in pattern.analyses:
        pattern.analyses["fill"] = _fill_of(pattern)
    return pattern.analyses["fill"]


def _fill_of(pattern: Pattern) -> Fill:
    threads = threads_for(50.0 * pattern.nnz)
    graph = pattern.indptr, pattern.indices
    if pattern.n > LEAST_LATTICE and (lattice := lattice_coordinates(*graph)):
        return Fill.of(elimination_tree(pattern, dissect(lattice, threads)).counts)
    tree = best_order(pattern, threads, _MOST_FRONT)
    if tree.counts.max(initial=0) < _MOST_FRONT and tree.flops < _FINAL * pattern.nnz:
        pattern.analyses.setdefault("order", tree)  # for the analysis to take over
    return Fill.of(tree.counts)


def estimate_gram_fill(
    X: Any, prior: Pattern | None = None, cheap: float = _CHEAP, few: float = _FEW_PRODUCTS
) -> Fill:
    """For XᵀX plus a prior's pattern, with X a trusted dense or CSR array.

    Where rows are long and many, it takes three passes over X and never forms XᵀX. It does
    so also if that shows the factor to be ``cheap``, or if XᵀX takes more than ``few`` products.
    """
    p = X.shape[1]
    if not sp.issparse(X) or not p:
        return Fill.of(np.arange(1, p + 1))
    uses = np.bincount(X.indices[: X.nnz], minlength=p)
    # Rare columns first, which suits words and crossed factors; or as given with the most
    # common last, which suits splines and lattices.
    keys = uses, uses > 10 * X.nnz / p
    best = min(parallel(lambda key: _envelope(X, prior, key), keys, threads_for(10.0 * X.nnz)))
    products = np.square(np.diff(X.indptr), dtype=float).sum()
    if best.flops < cheap or products > max(few, _SHORT_ROW * X.nnz):
        return best
    pattern = summed([sparse_gram(X)], room=[] if prior is None else [prior]).pattern
    return min(best, estimate_fill(pattern))


def _envelope(X: Any, prior: Pattern | None, key: np.ndarray) -> Fill:
    """With columns sorted by ``key``, a row of L has nothing before its first entry in P."""
    p = len(key)
    place = np.empty(p, np.int64)
    place[np.argsort(key, kind="stable")] = np.arange(p)
    first = place.copy()
    if prior is not None:
        first = np.minimum.reduceat(place[prior.indices], prior.indptr[:-1])
    least_neighbours(*parts(X)[:2], place, first)
    return Fill.of(np.cumsum(np.bincount(first, minlength=p)) - np.arange(p))
