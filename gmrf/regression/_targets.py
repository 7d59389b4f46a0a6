"""Several targets on the same rows. They share XᵀWX and, with the variances given, its factor."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gmrf._cached import cached_property
from gmrf._errors import ConvergenceError, listing
from gmrf._labels import Labels
from gmrf.regression._choice import system_for
from gmrf.regression._posterior import Posterior
from gmrf.regression.data import Batch, Statistics, Store, columns_of, header_of, stacked
from gmrf.regression.variances import Variances

_TARGETS_A_PASS = 4  # a pass over the rows for this many costs about as much as two for one


class MultiPosterior(Posterior):
    """It takes rows as a `Posterior` does, and its ``parts`` answer for each of the ``targets``."""

    targets: Labels
    known: list[Variances | None] | None = None  # as learned before it was copied or saved

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).copy().items() if name != "parts"}
        return state | {"store": replace(self.store), "known": self.found()}

    def found(self) -> list[Variances | None]:
        learned = (part.learned_if_possible() for part in self.parts)
        return [both and both[0] for both in learned]

    def sums_by_target(self) -> list[Statistics]:
        return self.store.statistics.split(len(self.targets))

    @cached_property
    def parts(self) -> list[Posterior]:  # type: ignore[override]
        settings, store, prior = self.settings, self.store, self.prior
        if store.holds_every_row:
            X, Y, weights = stacked(store.batches)
            batches = (Batch(X, np.ascontiguousarray(y), weights) for y in Y.T)
            empty = Statistics.empty(prior.d, settings.fit_intercept)
            stores = [Store(empty, store.forgetting, (batch,)) for batch in batches]
        else:
            stores = [Store.of(sums) for sums in self.sums_by_target()]
        parts = [Posterior(settings, own, self.coding, prior) for own in stores]
        for part, variances in zip(parts, self.known or (), strict=False):
            if variances is not None:
                part.learned = variances, None
        first, solves = parts[0], 1 + len(parts) / _TARGETS_A_PASS
        first.system = system = system_for(settings, stores[0], prior, solves, prior.learns)
        if store.holds_every_row:
            rows = store.aged[1]
            all_sums = system.sums.for_targets(rows)
            all_rows: list[Any] = [rows._replace(y=y) for y in rows.y.T]
        else:
            all_sums, all_rows = [own.statistics for own in stores], [None] * len(parts)
        if prior.learns:
            first.learned_if_possible()  # so that the others find the work that no target affects
        for part, sums, own in zip(parts[1:], all_sums[1:], all_rows[1:], strict=True):
            part.system, part.leader = system.for_target(sums, own), None if prior.learns else first
        if not prior.learns:
            with suppress(np.linalg.LinAlgError, ConvergenceError):  # each raises when it is read
                solutions = system.solve_for([part.system for part in parts], first.ratio)
                for part, solution in zip(parts, solutions, strict=True):
                    part.solution = solution
        return parts


def targets_of(y: Any, rows: Any) -> Labels | None:
    """The names of y's columns, if it has several. ``rows`` were read with it."""
    values = rows.y if isinstance(rows, Batch) else y
    ndim = getattr(values, "ndim", None)
    if type(ndim) is not int or ndim != 2 or not values.shape[1] > 1:
        return None
    return columns_of(header_of(y), values.shape[1])


def check_targets(posterior: Posterior, targets: Labels | None) -> None:
    if posterior.targets is targets:
        return
    ours, theirs = posterior.targets or Labels(1), targets or Labels(1)
    if len(ours) != len(theirs) or not (ours.is_default or theirs.is_default or ours == theirs):
        raise ValueError(
            f"The model has the {len(ours):,} targets {listing(ours)}, but these rows have the "
            f"{len(theirs):,} targets {listing(theirs)}. They must match, in order."
        )
