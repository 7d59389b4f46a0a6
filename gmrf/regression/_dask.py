"""Reduce Dask collections to statistics, a chunk a task and then in a tree.

The tasks are pure functions of their inputs. If Dask runs one again after losing a worker, the
result replaces the lost one, so no row can count twice.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gmrf._config import config
from gmrf.regression._rows import as_rows, is_lazy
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


def summarize(X: Any, y: Any, weights: Any, centred: bool, forgetting: float) -> Summary:
    """Runs on Dask's current scheduler."""
    import dask

    if y is None:
        raise ValueError("BayesianRegression requires y to be passed, but the target y is None.")
    blocks = _blocks(X)
    targets = _like(X, len(blocks), y, "y")
    shares = _like(X, len(blocks), weights, "sample_weight")
    level = [
        dask.delayed(_reduce_chunk, pure=True)(number, *chunk, centred, forgetting)
        for number, chunk in enumerate(zip(blocks, targets, shares, strict=True))
    ]
    while len(level) > 1:
        groups = (level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN))
        level = [dask.delayed(_add, pure=True)(*group) for group in groups]
    return level[0].compute()


def _blocks(collection: Any) -> list[Any]:
    """Unoptimised, so that X and y share their source's tasks and keep their partitions."""
    if hasattr(collection, "rechunk") and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    blocks = collection.to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _like(X: Any, count: int, values: Any, name: str) -> list[Any]:
    """One value a row, cut where X is cut."""
    import dask.array

    if values is None or np.isscalar(values):
        return [values] * count
    lazy = is_lazy(values)
    if lazy and hasattr(values, "rechunk") and np.isnan(values.shape[0]):
        sizes = None
    elif hasattr(X, "rechunk") and not np.isnan(X.shape[0]):
        sizes = X.chunks[0]
    elif lazy and (not hasattr(values, "rechunk") or values.numblocks[0] == count):
        sizes = None  # such as two columns of one DataFrame; each task compares its lengths
    elif hasattr(X, "rechunk"):
        sizes = X[:].compute_chunk_sizes().chunks[0]
    else:
        sizes = tuple(X.map_partitions(len).compute())
    if sizes is not None:
        if hasattr(values, "to_dask_array"):
            values = values.to_dask_array(lengths=True)
        values = values if lazy else dask.array.from_array(np.asarray(values))
        if values.shape[:1] != (sum(sizes),):
            raise ValueError(f"X has {sum(sizes):,} rows, but {name} has shape {values.shape}.")
        values = values.rechunk({0: sizes})
    blocks = _blocks(values)
    if len(blocks) != count:
        raise ValueError(
            f"X has {count:,} chunks of rows, but {name} has {len(blocks):,}. Take both from one "
            "DataFrame, or partition them alike."
        )
    return blocks


def _reduce_chunk(
    number: int, X: Any, y: Any, weights: Any, centred: bool, forgetting: float
) -> Summary:
    empty = Statistics.empty(X.shape[1], centred)
    if not X.shape[0] and not len(y):
        return Summary(empty, 1.0)
    try:
        rows = as_rows(X.tocsr() if hasattr(X, "to_scipy_sparse") else X, y, weights)
    except ValueError as error:
        raise ValueError(f"In chunk {number}: {error}") from None
    with config(threads=1):  # Dask already keeps the cores busy
        return Summary(Store(empty, forgetting, (rows,)).statistics, forgetting ** len(rows.y))


def _add(*summaries: Summary) -> Summary:
    return reduce(Summary.then, summaries)
