"""Sample correlations on a graph, and the precisions that small blocks of them give directly."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gmrf._errors import NotPositiveDefiniteError, listing
from gmrf._labels import Labels
from gmrf._types import Floats, Ints
from gmrf.linalg import EliminationTree, Pattern, Symmetric

_SINGULAR = 1e-13  # the least eigenvalue of a correlation matrix, for each variable
_INVOLVED = 1e-6  # a smaller entry of a unit null vector is rounding
_BATCH = 2**22  # entries
_MOST_NEAR, _MOST_STARTS = 200, 16  # in the search for a clique


def refuse_duplicates(labels: Labels, i: Ints, j: Ints, values: Floats) -> None:
    """Given S[i, j] for some pairs i < j, name those that are perfectly correlated."""
    if len(perfect := np.flatnonzero(np.abs(values) > 1 - 2 * _SINGULAR)):
        first, *others = [(labels[i[e]], labels[j[e]]) for e in perfect[:8]]
        more = f" So are the pairs {listing(others)}.".replace("{variables}", "") * bool(others)
        raise NotPositiveDefiniteError(
            "The likelihood has no maximum: {variables} are collinear. One duplicates the other, "
            f"but for its units, so leave it out.{more}",
            first,
        )


class GraphCorrelations:
    """``values`` are the entries of S on the pattern, from ``count`` samples."""

    def __init__(self, pattern: Pattern, values: Floats, labels: Labels, count: int) -> None:
        self.pattern, self.values, self.labels, self.count = pattern, values, labels, count
        rows, columns = pattern.indices, pattern.columns()
        refuse_duplicates(labels, rows, columns, self.values * (rows < columns))

    def refuse_collinear_clique(self, P: Symmetric) -> None:
        """A clique with a singular S proves that there is no maximum. P grows without end there.

        Looks at the variable of greatest precision: from each of its strongest neighbours in turn,
        a clique grows by the strongest that is joined to all so far.
        """
        centre = P.diagonal().argmax()
        entries = slice(*self.pattern.indptr[centre : centre + 2])
        near = self.pattern.indices[entries][np.argsort(-np.abs(P.values[entries]))[:_MOST_NEAR]]
        joined = self._locate(near[None])[0] >= 0
        np.fill_diagonal(joined, False)
        for start in range(min(len(near), _MOST_STARTS)):
            clique, free = [start], joined[start].copy()
            while free.any():
                clique.append(int(free.argmax()))
                free &= joined[clique[-1]]
            self._cliques(near[None, clique])

    def chordal_precision(self, tree: EliminationTree) -> Floats:
        """P = Σⱼ S[j ∪ Nⱼ]⁻¹ − S[Nⱼ]⁻¹ if the order leaves no fill, with Nⱼ j's later neighbours.

        Where Nⱼ is the whole clique of j's parent, two terms cancel and neither is computed.
        """
        n, counts, own = self.pattern.n, tree.counts, tree.split[:-1]
        nested = counts == np.r_[counts, 0][tree.parent] + 1
        starts, sizes = np.r_[own, own + 1], np.r_[counts, counts - 1]
        weights = np.r_[1 - np.bincount(tree.parent[nested], minlength=n + 1)[:n], nested - 1]
        P = np.zeros(self.pattern.nnz)
        for terms, places in _batches(starts, sizes * (weights != 0)):
            where, blocks = self._cliques(tree.order[tree.neighbours[places]])
            np.add.at(
                P, where.ravel(), (weights[terms, None, None] * np.linalg.inv(blocks)).ravel()
            )
        return (P + P[self.pattern.mirror]) / 2

    def _locate(self, members: Ints) -> Ints:
        """The entries of a square block for each row of ``members``, or −1."""
        i, j = np.broadcast_arrays(members[:, :, None], members[:, None, :])
        return self.pattern.locate(i.ravel(), j.ravel()).reshape(i.shape)

    def _cliques(self, members: Ints) -> tuple[Ints, Floats]:
        """The entries and the values of S on each row of ``members``. Refuses singular ones."""
        where = self._locate(members)
        blocks, size = self.values[where], members.shape[1]
        with suppress(np.linalg.LinAlgError):  # clears them far more quickly than eigenvalues do
            np.linalg.cholesky(blocks - 2 * _SINGULAR * size * np.eye(size))
            return where, blocks
        least = np.linalg.eigvalsh(blocks)[:, 0]
        if least.min(initial=1) < _SINGULAR * size:
            worst = least.argmin()
            shares = np.abs(np.linalg.eigh(blocks[worst])[1][:, 0])
            raise NotPositiveDefiniteError(
                f"The likelihood has no maximum: in these {self.count:,} samples, {{variables}} "
                "are collinear, or too nearly so. Use more samples, or fewer edges among them.",
                self.labels[np.sort(members[worst, shares > _INVOLVED])],
            )
        return where, blocks


def _batches(starts: Ints, sizes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Ranges of equal length together: which ones they are, and a row of indices for each."""
    for size in np.unique(sizes[sizes > 0]).tolist():
        which = np.flatnonzero(sizes == size)
        for part in np.array_split(which, min(len(which), len(which) * size**2 // _BATCH + 1)):
            yield part, starts[part, None] + np.arange(size)
