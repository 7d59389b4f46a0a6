"""Sample correlations on a graph, and the precisions that small blocks of them give directly."""

from collections.abc import Iterator

import numpy as np

from gmrf._errors import NotPositiveDefiniteError
from gmrf._labels import Labels
from gmrf._types import Floats, Ints
from gmrf.linalg import Pattern
from gmrf.linalg._jit import bare_kernel
from gmrf.linalg._tree import Tree

_SINGULAR = 1e-13  # the least eigenvalue of a correlation matrix, for each variable
_BATCH = 2**22  # entries


class Correlations:
    """S = ZZᵀ, where Z has a centred row of unit length for each variable. S is never formed.

    ``values`` are its entries on the pattern.
    """

    def __init__(self, Z: Floats, pattern: Pattern, labels: Labels) -> None:
        self.Z, self.pattern, self.labels = Z, pattern, labels
        self.rows, self.columns = pattern.indices, pattern.columns()
        self.values = self.between(self.rows, self.columns)
        perfect = (np.abs(self.values) > 1 - 2 * _SINGULAR) & (self.rows < self.columns)
        if perfect.any():
            raise self.singular(np.r_[self.rows[perfect][0], self.columns[perfect][0]])

    def between(self, i: Ints, j: Ints) -> Floats:
        """S[i, j], on the pattern or off it."""
        values = np.empty(i.size)
        _row_products(self.Z, i.astype(np.int32), j.astype(np.int32), values)
        return values

    def singular(self, variables: Ints) -> NotPositiveDefiniteError:
        return NotPositiveDefiniteError(
            f"The likelihood has no maximum: in these {self.Z.shape[1]:,} samples, {{variables}} "
            "are collinear, or too nearly so. Use more samples, or fewer edges among them.",
            self.labels[np.sort(variables)],
        )

    def chordal_precision(self, tree: Tree) -> Floats:
        """P = Σⱼ S[j ∪ Nⱼ]⁻¹ − S[Nⱼ]⁻¹ if the order leaves no fill, with Nⱼ j's later neighbours.

        Where Nⱼ is the whole clique of j's parent, two terms cancel and neither is computed.
        """
        n, counts, own = self.pattern.n, tree.counts, tree.split[:-1]
        nested = counts == np.r_[counts, 0][tree.parent] + 1
        starts, sizes = np.r_[own, own + 1], np.r_[counts, counts - 1]
        weights = np.r_[1 - np.bincount(tree.parent[nested], minlength=n + 1)[:n], nested - 1]
        P = np.zeros(self.pattern.nnz)
        for terms, places in batches(starts, sizes * (weights != 0)):
            members = tree.order[tree.neighbours[places]]
            i, j = pairs(members)
            where = self.pattern.locate(i.ravel(), j.ravel())
            blocks = self.values[where].reshape(i.shape)
            least = np.linalg.eigvalsh(blocks)[:, 0]
            if least.min() < _SINGULAR * members.shape[1]:
                raise self.singular(members[least.argmin()])
            np.add.at(P, where, (weights[terms, None, None] * np.linalg.inv(blocks)).ravel())
        return (P + P[self.pattern.mirror]) / 2


def batches(starts: Ints, sizes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Ranges of equal length together: which ones they are, and a row of indices for each."""
    for size in np.unique(sizes[sizes > 0]).tolist():
        which = np.flatnonzero(sizes == size)
        for part in np.array_split(which, min(len(which), len(which) * size**2 // _BATCH + 1)):
            yield part, starts[part, None] + np.arange(size)


def pairs(members: Ints) -> tuple[Ints, Ints]:
    """The rows and columns of a square block for each row of ``members``."""
    rows, columns = np.broadcast_arrays(members[:, :, None], members[:, None, :])
    return rows, columns


@bare_kernel
def _row_products(Z: Floats, first: Ints, second: Ints, products: Floats) -> None:
    for e in range(len(products)):
        i, j, total = first[e], second[e], 0.0
        for k in range(Z.shape[1]):
            total += Z[i, k] * Z[j, k]
        products[e] = total
