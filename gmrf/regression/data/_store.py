"""All that a model has seen: statistics, and the rows that it has not paid to reduce yet."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._types import Ints
from gmrf.linalg import gram_size, widest_row
from gmrf.regression.data._rows import Batch, first_rows, stacked
from gmrf.regression.data._statistics import Statistics

_MOST_BATCHES = 256
_FORGOTTEN = 1e-100  # the square of a smaller weight would be a slow, subnormal number
_FEW_ENTRIES = 2**14


@dataclass(frozen=True, eq=False)
class Store:
    """It never changes, so a batch that fails leaves a model as it was.

    Rows are held while they are few, because adding to a Gram matrix costs a pass over all of it,
    and at first for as long as their Gram matrix would be much larger than they are.
    """

    reduced: Statistics
    forgetting: float = 1.0
    batches: tuple[Batch, ...] = ()
    room: int = _FEW_ENTRIES  # entries that may arrive before the next attempt to reduce

    def plus(self, rows: Batch) -> "Store":
        """With more rows, which may be the caller's own arrays."""
        if "held" in vars(self) and not self._is_starting:
            return Store.of(self.statistics, self.forgetting).plus(rows)
        rows = self._alike(rows)
        room = self.room - rows.X.size - len(rows.y)
        if room > 0 and len(self.batches) < _MOST_BATCHES:
            return Store(self.reduced, self.forgetting, (*self.batches, rows.copied()), room)
        if room > 0 and self.batches[0].X.size > _FEW_ENTRIES:  # leave a large batch uncopied
            batches = (self.batches[0], stacked((*self.batches[1:], rows)))
            return Store(self.reduced, self.forgetting, batches, room)
        held = stacked((*self.batches, rows))
        if self._gram_is_larger(held):
            held = held.copied() if held is rows else held
            return Store(self.reduced, self.forgetting, (held,), held.X.size)
        return Store.of(replace(self, batches=(held,)).statistics, self.forgetting)

    @classmethod
    def of(cls, statistics: Statistics, forgetting: float = 1.0) -> "Store":
        return cls(statistics, forgetting, (), max(_FEW_ENTRIES, statistics.gram.size // 4))

    def merged(self, other: "Store") -> "Store":
        store = Store(self.reduced + other.reduced, self.forgetting, self.batches, self.room)
        return store.plus(stacked(other.batches)) if other.batches else store

    def placed(self, places: Ints, d: int) -> "Store":
        """Among d columns, of which the others have been zero so far."""
        targets = np.arange(d, d + len(self.reduced.xy) - len(places))
        reduced = self.reduced.placed(np.append(places, targets), d + len(targets))
        batches = (stacked(self.batches).placed(places, d),) if self.batches else ()
        return replace(self, reduced=reduced, batches=batches)

    def minus(self, rows: Batch) -> "Store":
        """Rows that are too few or too wide for their sums to replace them are just dropped."""
        if self.holds_every_row:
            (n, d), size = (held := stacked(self.batches)).X.shape, held.X.size
            if (n - len(rows.y) < 2 * d or size > _FEW_ENTRIES) and (rest := held.without(rows)):
                return replace(self, batches=(rest,) if len(rest.y) else ())
        ours, rows = self.statistics, self._alike(rows).flattened()
        return Store.of(ours - ours.completed(Statistics.of(rows, ours.centred, joins=True), rows))

    def _alike(self, rows: Batch) -> Batch:
        """A dense batch must not turn a sparse model dense."""
        if sp.issparse(rows.X) or not (self.reduced.weight or self.batches):
            return rows
        if sp.issparse(self.reduced.gram if self.reduced.weight else self.batches[0].X):
            return rows._replace(X=sp.csr_array(rows.X.astype(float, copy=False)))
        return rows

    @cached_property
    def holds_every_row(self) -> bool:
        return not self.reduced.weight and any(np.count_nonzero(b.weights) for b in self.batches)

    @property
    def _is_starting(self) -> bool:
        """Whether the rows are cheap to keep, and too few to show if they can be fitted closely."""
        n, d = sum(len(rows.y) for rows in self.batches), len(self.reduced.xy)
        return not self.reduced.weight and n < 2 * (d + 1) and n * d < _FEW_ENTRIES

    def _gram_is_larger(self, rows: Batch) -> bool:
        X, d, limit = rows.X, rows.X.shape[1], 2 * rows.X.size
        if self.reduced.weight or d * d <= max(limit, _FEW_ENTRIES):
            return False
        if not sp.issparse(X):
            return True
        return any(
            d * (2 * widest_row(part) + 1) > limit and gram_size(part) > X.size
            for part in first_rows(X)
        )

    @cached_property
    def aged(self) -> tuple[Statistics, Batch]:
        """The statistics and the held rows, each weight discounted once for every later row."""
        rows = stacked(self.batches)
        if self.forgetting == 1:
            return self.reduced, rows
        discounts = self.forgetting ** np.arange(len(rows.y), -1, -1)
        discounts[discounts < _FORGOTTEN] = 0
        earlier = self.reduced.scaled(discounts[0]) if self.reduced.weight else self.reduced
        return earlier, Batch(rows.X, rows.y, rows.weights * discounts[1:])

    @cached_property
    def held(self) -> tuple[Statistics, Batch, Statistics]:
        """``aged`` without the rows of no weight, and the sums of those that are left."""
        earlier, rows = self.aged
        rows = rows.flattened()
        if np.count_nonzero(rows.weights == 0.0):
            rows = rows.take(np.flatnonzero(rows.weights))
        return earlier, rows, Statistics.of(rows, earlier.centred, joins=bool(earlier.weight))

    @cached_property
    def statistics(self) -> Statistics:
        """Of all the rows, and able to stand for them."""
        if not self.batches:
            return self.reduced
        earlier, rows, sums = self.held
        return earlier + earlier.completed(sums, rows)
