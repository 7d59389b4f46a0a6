"""Σ cₖBₖ + AᵀWA on one pattern, whatever the cₖ and W, so that all share one analysis."""

from collections.abc import Callable, Sequence
from copy import copy
from itertools import pairwise

import numpy as np

from gmrf._cached import cached_property
from gmrf._kernels import bare_kernel, parallel, threads_for
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg.matrix._gram import sparse_gram
from gmrf.linalg.matrix._passes import times
from gmrf.linalg.matrix._pattern import Pattern, intern, structure
from gmrf.linalg.matrix._rows import Compressed, frozen, parts
from gmrf.linalg.matrix._symmetric import Symmetric, summed

_MOST_RUNS, _LEAST_RUN = 32, 1e5  # of columns; the steps in one, which outweigh handing it out


class MatrixBasis:
    """The matrices Σ cₖBₖ. Their derivative in θ has the weights ∂cₖ/∂θ.

    The Bₖ are symmetric, sorted and compressed, and a smaller one is padded with zeros. It is
    quickest if the last covers all.
    """

    def __init__(self, *basis: Sparse) -> None:
        if not (basis[-1].diagonal().all() and self._place(basis, intern(*structure(basis[-1])))):
            self._place(basis, summed([], room=basis).pattern)

    def _place(self, basis: Sequence[Sparse], pattern: Pattern) -> bool:
        """Find each entry in the pattern, and say whether all are there."""
        fills = basis[-1].nnz == pattern.nnz
        found = [None if fills and B is basis[-1] else pattern.positions(B) for B in basis]
        self.pattern = pattern
        self._terms = [(p, frozen(B.data)) for p, B in zip(found, basis, strict=True)]
        return all(p is None or p.min(initial=0) >= 0 for p in found)

    def combine(self, weights: Sequence[float] | Floats) -> Symmetric:
        """Σ weights[k] · Bₖ, in one pass over each Bₖ."""
        values = np.zeros(self.pattern.nnz)
        for weight, (positions, data) in zip(weights, self._terms, strict=True):
            if weight:
                _add(values, positions, float(weight), data)
        return Symmetric(self.pattern, values)


class Gram:
    """Q + AᵀWA for any Q on the pattern ``prior`` and any weights, and the diagonal of ASAᵀ."""

    def __init__(self, prior: Pattern, A: Sparse) -> None:
        self.A = A.sorted_indices()
        total = summed([sparse_gram(self.A)], room=[prior])
        self.pattern, self.unweighted = total.pattern, total.values  # those of AᵀA
        self.prior_positions = self.pattern.positions(prior)
        self.A.eliminate_zeros()
        self.At = self.A.T.tocsr()
        self._arrays = parts(self.A, np.int32), parts(self.At, np.int32)
        # The work up to each column: an entry of Aᵀ meets about half of its row.
        steps = self.pattern.indptr + self.At.indptr * (1 + A.nnz / max(2 * A.shape[0], 1))
        cuts = steps.searchsorted(np.arange(0, steps[-1], max(steps[-1] / _MOST_RUNS, _LEAST_RUN)))
        self._runs, self._flops = list(pairwise([*cuts.tolist(), self.pattern.n])), 20 * steps[-1]

    def times(self, x: Floats) -> Floats:
        """Ax."""
        return times(self._arrays[0], x)

    def transposed_times(self, y: Floats) -> Floats:
        """Aᵀy."""
        return times(self._arrays[1], y)

    def weighted(self, weights: Floats) -> Floats:
        """The values of AᵀWA."""
        values = np.zeros(self.pattern.nnz)
        self._by_columns(_spread, np.int32, self.pattern.mirror, weights, values)
        return values

    def posterior(self, prior: Symmetric, weights: Floats) -> Symmetric:
        """Q + AᵀWA."""
        equal = len(weights) and weights.min() == weights.max()
        values = weights[0] * self.unweighted if equal else self.weighted(weights)
        _add(values, self.prior_positions, 1.0, frozen(prior.values))
        return Symmetric(self.pattern, values)

    def diagonal(self, weights: Floats, variables: slice) -> Floats:
        """Part of the diagonal of AᵀWA."""
        return self.At[variables].power(2) @ weights

    def row_forms(self, values: Floats) -> Floats:
        """The diagonal of ASAᵀ, for a symmetric S given on the pattern."""
        terms = copy(self._by_column)
        terms.data = np.empty(len(terms.data))
        self._by_columns(_gather, float, values, terms.data)
        return terms @ np.ones(self.pattern.n)

    @cached_property
    def _by_column(self) -> Sparse:
        return self.At.T

    def _by_columns(self, kernel: Callable[..., None], work: type, *arrays: np.ndarray) -> None:
        """Threads take runs of columns, and no two of them write to one entry."""
        where = self.pattern.indptr, self.pattern.indices, self.pattern.diagonal

        def job(run: tuple[int, int]) -> None:
            kernel(*self._arrays, where, *run, np.empty(self.pattern.n, work), *arrays)

        parallel(job, self._runs, threads_for(self._flops))


@bare_kernel
def _add(values: Floats, positions: Ints | None, weight: float, data: Floats) -> None:
    for q in range(len(data)):
        values[q if positions is None else positions[q]] += weight * data[q]


@bare_kernel
def _spread(
    A: Compressed,
    At: Compressed,
    where: tuple[Ints, Ints, Ints],
    low: int,
    high: int,
    place: Ints,
    mirror: Ints,
    weights: Floats,
    values: Floats,
) -> None:
    """Add Σᵣ wᵣAᵣᵢAᵣⱼ for i ≤ j, a column j at a time, and copy it across the diagonal."""
    (starts, columns, data), (tops, rows, transposed), (indptr, indices, diagonal) = A, At, where
    for j in range(low, high):
        for p in range(indptr[j], diagonal[j] + 1):
            place[indices[p]] = p
        for q in range(tops[j], tops[j + 1]):
            r = rows[q]
            weight = weights[r] * transposed[q]
            for k in range(starts[r], starts[r + 1]):
                if columns[k] > j:
                    break
                values[place[columns[k]]] += weight * data[k]
        for p in range(indptr[j], diagonal[j]):
            if values[p]:
                values[mirror[p]] = values[p]


@bare_kernel
def _gather(
    A: Compressed,
    At: Compressed,
    where: tuple[Ints, Ints, Ints],
    low: int,
    high: int,
    column: Floats,
    values: Floats,
    terms: Floats,
) -> None:
    """AᵣⱼΣᵢ SᵢⱼAᵣᵢ for each entry of Aᵀ, over i ≤ j with i < j counted twice."""
    (starts, columns, data), (tops, rows, transposed), (indptr, indices, diagonal) = A, At, where
    for j in range(low, high):
        for p in range(indptr[j], diagonal[j] + 1):
            column[indices[p]] = 2 * values[p]
        column[j] /= 2
        for q in range(tops[j], tops[j + 1]):
            r, total = rows[q], 0.0
            for k in range(starts[r], starts[r + 1]):
                if columns[k] > j:
                    break
                total += column[columns[k]] * data[k]
            terms[q] = total * transposed[q]
