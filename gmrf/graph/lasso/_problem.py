"""Split the graphical lasso into independent groups, and give each the quicker solver.

The minimum has the connected components of the graph |Sᵢⱼ| > λᵢⱼ (Mazumder and Hastie, 2012).
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from gmrf._errors import NotPositiveDefiniteError
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints
from gmrf.graph._summary import elimination
from gmrf.graph.fitting import (
    Correlations,
    DenseCorrelations,
    SampleCorrelations,
    identity,
    refuse_duplicates,
)
from gmrf.graph.lasso._conditions import LISTED, LinkedGroup
from gmrf.graph.lasso._dense import solve_dense
from gmrf.graph.lasso._penalty import Penalty
from gmrf.graph.lasso._screening import Pairs, joined, screen
from gmrf.graph.lasso._sparse import solve_sparse
from gmrf.linalg import Symmetric, from_entries

_BUNDLE = 128  # small components are solved together, in groups of about this many variables
_ALWAYS_DENSE, _SOMETIMES_DENSE = 1500, 4000  # variables
_FEW_LINKS = 10  # for each variable: with no more, the sparse search takes few steps
_BYTES_AN_ENTRY = 60  # of the dense solver
_FULL = 0.05  # a factor with this share of the p² entries saves little over a dense matrix


class LassoProblem:
    """The lasso of one S, under ``alpha`` times the ``weights`` of a ``Penalty``."""

    def __init__(self, S: Correlations, weights: Floats | None, tol: float, progress: bool) -> None:
        if isinstance(S, SampleCorrelations) and len(S) <= _ALWAYS_DENSE:
            cov = S.Z @ S.Z.T * np.outer(S.std, S.std)
            S = DenseCorrelations(cov, S.labels, S.count, S.mean)
        self.S, self.unit_penalty, self.tol, self.progress = S, Penalty(1.0, weights), tol, progress
        self._level, self._pairs = np.inf, joined([])

    def pairs_above(self, alpha: float) -> Pairs:
        """The pairs with |Sᵢⱼ| > λᵢⱼ, and any that rounding could put there."""
        S, penalty = self.S, self.unit_penalty.times(alpha)
        if alpha < self._level:
            # A pass over the samples is costly, so it also lists what the sparse solver will ask.
            level = alpha * (LISTED if isinstance(S, SampleCorrelations) else 1)
            pairs = screen(S, self.unit_penalty.times(level), self.progress)
            i, j, _ = pairs.take(pairs.values > 0.99 - S.rounding)
            refuse_duplicates(S.labels, i, j, S.at(i, j))
            self._level, self._pairs = level, pairs
        i, j, sizes = self._pairs
        return self._pairs.take(sizes > penalty.at(i, j) - S.rounding)

    def solve(self, alpha: float, start: Symmetric | None = None) -> Symmetric:
        """The minimum, without stored zeros. ``start`` is the minimum for a larger ``alpha``."""
        n, links, parts = len(self.S), self.pairs_above(alpha), []
        diagonal = np.ones(n)
        for members in _groups(links, n):
            begin = identity(len(members)) if start is None else start.take(members)
            try:
                P = self._solve_group(alpha, members, links, begin)
            except NotPositiveDefiniteError as error:
                raise error.renamed(self.S.labels[members]) from None
            i, j = members[P.pattern.indices], members[P.pattern.columns()]
            parts.append(Pairs(i, j, P.values).take(P.values != 0))
            diagonal[members] = 0
        return from_entries(n, *joined(parts)).plus_diagonal(diagonal)

    def _solve_group(
        self, alpha: float, members: Ints, links: Pairs, start: Symmetric
    ) -> Symmetric:
        S, penalty = self.S, self.unit_penalty.times(alpha).take(members)
        if len(members) <= _ALWAYS_DENSE or _is_dense(_among(links, members), len(members)):
            job = f"A densely linked group of {len(members):,} variables"
            require_memory(_BYTES_AN_ENTRY * len(members) ** 2, job, "Raise alpha.")
            return solve_dense(S.block(members, members), penalty, start, self.tol, self.progress)
        listed = _among(self.pairs_above(LISTED * alpha), members)
        group = LinkedGroup(S, members, penalty, listed, self.tol, self.progress)
        return solve_sparse(group, start)


def _groups(links: Pairs, n: int) -> Iterator[Ints]:
    """Sorted variables: a large component, or several small ones. Lone variables are in none."""
    graph = sp.coo_array((np.ones(len(links.i), bool), links[:2]), shape=(n, n))
    component = connected_components(graph, directed=False)[1]
    sizes = np.bincount(component)
    small = np.where((sizes > 1) & (sizes < _BUNDLE), sizes, 0)
    group = np.where(small, len(sizes) + np.cumsum(small) // _BUNDLE, np.arange(len(sizes)))
    linked = np.flatnonzero(sizes[component] > 1)
    order = np.argsort(keys := group[component[linked]], kind="stable")
    if len(linked):
        yield from np.split(linked[order], np.flatnonzero(np.diff(keys[order])) + 1)


def _among(pairs: Pairs, members: Ints) -> Pairs:
    """Those within ``members``, by position among them."""
    place = np.full(max(members[-1], pairs.j.max(initial=0)) + 1, -1, np.int32)
    place[members] = np.arange(len(members))
    i, j = place[pairs.i], place[pairs.j]
    return Pairs(i, j, pairs.values).take((i >= 0) & (j >= 0))


def _is_dense(links: Pairs, n: int) -> bool:
    """Whether dense sweeps are the better way to solve a group with these links."""
    count = len(links.i)
    if count > _FULL * n * n or (n <= _SOMETIMES_DENSE and count > _FEW_LINKS * n):
        return True
    return bool(elimination(links.matrix(n).pattern, "auto").counts.sum() > _FULL * n * n)
