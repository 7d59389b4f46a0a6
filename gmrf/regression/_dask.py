"""Reduce Dask collections to statistics, a chunk a task and then in a tree.

The tasks are pure functions of their inputs. If Dask runs one again after losing a worker, the
result replaces the lost one, so no row can count twice.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gmrf._config import config
from gmrf._errors import listing
from gmrf.regression._intake import UnevenChunksError, as_rows, require_target, width_of
from gmrf.regression._statistics import Statistics
from gmrf.regression._store import Store

_FAN_IN = 4


class Summary(NamedTuple):
    """Of some consecutive rows. ``discount`` is what they do to the weights of earlier ones."""

    statistics: Statistics
    discount: float

    def then(self, later: "Summary") -> "Summary":
        earlier = self.statistics if later.discount == 1 else self.statistics.scaled(later.discount)
        return Summary(earlier + later.statistics, self.discount * later.discount)


class _Model(NamedTuple):
    """What a worker needs to know beside its rows."""

    width: int
    names: list[Any] | None
    centred: bool
    forgetting: float


def summarize(X: Any, y: Any, weights: Any, centred: bool, forgetting: float) -> Summary:
    """Runs on Dask's current scheduler."""
    import dask

    from gmrf.regression._chunks import chunks

    require_target(y)
    names = list(X.columns) if hasattr(X, "columns") else None
    model = _Model(width_of(X), names, centred, forgetting)

    def total(measure: bool) -> Summary:
        parts = chunks(X, {"y": y, "sample_weight": weights}, measure)
        level = [dask.delayed(_reduce_chunk, pure=True)(*part, model) for part in enumerate(parts)]
        while len(level) > 1:
            groups = (level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_add, pure=True)(*group) for group in groups]
        return level[0].compute()

    try:
        return total(measure=False)
    except UnevenChunksError:
        pass
    return total(measure=True)


def _reduce_chunk(number: int, chunk: tuple[Any, Any, Any], model: _Model) -> Summary:
    (X, y, weights), empty = chunk, Statistics.empty(model.width, model.centred)
    for values, name in ((y, "y"), (weights, "sample_weight")):
        if np.ndim(values) and len(values) != X.shape[0]:
            raise UnevenChunksError(
                f"In chunk {number}: X has {X.shape[0]:,} rows, but {name} has {len(values):,}."
            )
    if not X.shape[0]:
        return Summary(empty, 1.0)
    try:
        rows = as_rows(_as_declared(X, model), y, weights)
    except ValueError as error:
        raise ValueError(f"In chunk {number}: {error}") from None
    with config(threads=1):  # Dask already keeps the cores busy
        store = Store(empty, model.forgetting, (rows,))
        return Summary(store.statistics, model.forgetting ** len(rows.y))


def _as_declared(X: Any, model: _Model) -> Any:
    """Dask does not always check a chunk against the columns that it declares."""
    if X.shape[1:] != (model.width,):
        raise ValueError(f"X declares {model.width:,} columns, but this has shape {X.shape}.")
    if model.names is None or list(X.columns) == model.names:
        return X.tocsr() if hasattr(X, "to_scipy_sparse") else X
    if set(X.columns) != set(model.names):
        raise ValueError(
            f"X declares the columns {listing(model.names)}, but has {listing(X.columns)}."
        )
    return X[model.names]


def _add(*summaries: Summary) -> Summary:
    return reduce(Summary.then, summaries)
