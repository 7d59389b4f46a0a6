"""Check |Wᵢⱼ − Sᵢⱼ| ≤ λᵢⱼ for every pair outside the pattern of P, without holding W or S.

A column of W = P⁻¹ usually decays, and local relaxation then gives it with a bound on the error.
That settles all pairs at a cost free of p. Any other column takes a solve and a column of S.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._kernels import kernel
from gmrf._types import Floats, Ints
from gmrf.graph.fitting import Correlations
from gmrf.graph.lasso._penalty import Penalty
from gmrf.graph.lasso._screening import Pairs, in_parallel, joined, progress_bar
from gmrf.linalg import Factor, Symmetric

# As shares of λ: every pair with a greater |Sᵢⱼ| is listed; and the accuracy of a local column.
# Three times the second must fit in what the first leaves.
LISTED, _ACCURACY = 0.8, 0.02
_MOST_KEPT = 128  # entries of a local column
_WORK = 4  # entries of P that a local column may visit, for each variable: less than a solve
_FAILURES = 8  # a batch is given up once its failures outnumber its successes by so many
_LOCAL_COLUMNS, _EXACT_ENTRIES = 1024, 2**21  # in a batch


class LinkedGroup(NamedTuple):
    """Some variables of S. The penalty and the listed pairs go by position among ``members``."""

    S: Correlations
    members: Ints
    penalty: Penalty
    listed: Pairs
    tol: float
    progress: bool

    def correlations(self, i: Ints, j: Ints) -> Floats:
        return self.S.at(self.members[i], self.members[j])


def violators(group: LinkedGroup, factor: Factor, most: int) -> Pairs:
    """Up to ``most`` of the pairs that miss by more than ``group.tol``, and by how much."""
    found, doubtful = _by_relaxation(group, factor.matrix)
    if not len(found.i):
        found = _by_solves(group, factor, doubtful, most)
    return found.largest(most)


def _by_relaxation(group: LinkedGroup, P: Symmetric) -> tuple[Pairs, Ints]:
    """The pairs that surely miss, and the columns j in which some i < j may."""
    n, pattern, accuracy = P.n, P.pattern, _ACCURACY * group.penalty.least()
    errors, arrays = np.empty(n), (pattern.indptr, pattern.indices, P.values, P.diagonal())

    def relax(first: int) -> Pairs:
        return Pairs(*_local_columns(*arrays, first, _WORK * n, accuracy, errors))

    starts, bar = range(0, n, _LOCAL_COLUMNS), progress_bar(group.progress, "checking")
    local = joined(in_parallel(relax, starts, 1e4 * n, bar))
    suspects = joined([local, group.listed._replace(values=np.zeros(len(group.listed.i)))])
    W = sp.coo_array((suspects.values, suspects[:2]), shape=(n, n)).tocsc().tocoo()
    i, j, cov = Pairs(W.row, W.col, W.data).take(
        (errors[W.col] < np.inf) & (pattern.locate(W.row, W.col) < 0)
    )
    excess = np.abs(group.correlations(i, j) - cov) - group.penalty.at(i, j)
    doubtful = np.r_[j[excess + errors[j] > group.tol], np.flatnonzero(errors == np.inf)]
    return Pairs(i, j, excess).take(excess - errors[j] > group.tol), np.unique(doubtful)


def _by_solves(group: LinkedGroup, factor: Factor, doubtful: Ints, most: int) -> Pairs:
    n, pattern, width = factor.n, factor.matrix.pattern, max(_EXACT_ENTRIES // factor.n, 1)
    batches, found = [doubtful[k : k + width] for k in range(0, len(doubtful), width)], joined([])
    with progress_bar(group.progress, "checking", len(batches)) as bar:
        for columns in batches:
            unit, rows = np.zeros((n, len(columns))), np.arange(columns[-1])
            unit[columns, np.arange(len(columns))] = 1
            excess = factor.solver.solve(unit)[: len(rows)]
            excess -= group.S.block(group.members[rows], group.members[columns])
            np.abs(excess, out=excess)
            excess -= group.penalty.at(rows[:, None], columns)
            i, k = np.nonzero(excess > group.tol)
            pairs = Pairs(i, columns[k], excess[i, k])
            outside = (pairs.i < pairs.j) & (pattern.locate(pairs.i, pairs.j) < 0)
            found = joined([found, pairs.take(outside)]).largest(most)
            bar.update()
    return found


@kernel
def _local_columns(
    indptr: Ints,
    indices: Ints,
    values: Floats,
    diagonal: Floats,
    first: int,
    budget: int,
    accuracy: float,
    errors: Floats,
) -> tuple[Ints, Ints, Floats]:
    """The larger entries of W above the diagonal, by Gauss–Seidel steps where the residual is.

    For a residual r, no entry is off by more than ‖r‖₁ max Wᵢᵢ, and Wᵢᵢ is under 2. ``errors`` gets
    that plus the largest entry left out, or inf for a column that is over ``budget``.
    """
    n, used, failures = len(diagonal), 0, 0
    x, residual, reached = np.zeros(n), np.zeros(n), np.full(n, -1)
    near, room = np.empty(n, np.int32), _LOCAL_COLUMNS * _MOST_KEPT
    rows, columns, entries = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    for j in range(first, min(first + _LOCAL_COLUMNS, n)):
        near[0], reached[j], residual[j], count, work, before = j, j, 1.0, 1, 0, -1
        while before < work <= budget and 2 * failures < j - first + _FAILURES:
            before = work
            for k in near[:count]:
                if abs(residual[k]) * count > accuracy:
                    step = residual[k] / diagonal[k]
                    x[k] += step
                    work += indptr[k + 1] - indptr[k]
                    for q in range(indptr[k], indptr[k + 1]):
                        i = indices[q]
                        residual[i] -= step * values[q]
                        if reached[i] != j:
                            near[count], reached[i] = i, j
                            count += 1
        left = dropped = 0.0
        kept = 0
        for i in near[:count]:
            left += abs(residual[i])
            if i < j and abs(x[i]) > accuracy and kept < _MOST_KEPT:
                rows[used], columns[used], entries[used] = i, j, x[i]
                used, kept = used + 1, kept + 1
            elif i < j:
                dropped = max(dropped, abs(x[i]))
            x[i] = residual[i] = 0.0
        errors[j] = 2 * left + dropped if 2 * left + dropped <= 3 * accuracy else np.inf
        failures += errors[j] == np.inf
    return rows[:used].copy(), columns[:used].copy(), entries[:used].copy()
