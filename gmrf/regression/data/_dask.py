"""Reduce Dask collections to statistics, a chunk a task and then in a tree.

The tasks are pure functions of their inputs. If Dask runs one again after losing a worker, the
result replaces the lost one, so no row can count twice.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gmrf._config import config, configured_memory
from gmrf._errors import listing
from gmrf._tables import is_pandas
from gmrf.regression.data._intake import (
    Layout,
    UnevenChunksError,
    as_rows,
    is_lazy,
    require_target,
    width_of,
)
from gmrf.regression.data._rows import Batch, stacked
from gmrf.regression.data._statistics import Statistics
from gmrf.regression.data._store import Store

_FAN_IN = 4


class ChunkSums(NamedTuple):
    """Of some consecutive rows. ``discount`` is what they do to the weights of earlier ones."""

    statistics: Statistics
    discount: float

    def then(self, later: "ChunkSums") -> "ChunkSums":
        earlier = self.statistics if later.discount == 1 else self.statistics.scaled(later.discount)
        return ChunkSums(earlier + later.statistics, self.discount * later.discount)


class _Reader(NamedTuple):
    """What a task needs beside its chunk."""

    width: int  # of the columns that X declares
    names: list[Any] | None
    layout: Layout
    memory: float | None  # as configured here, since a worker has its own context


class Chunks:
    """Rows in a Dask collection, to pass over any number of times on Dask's current scheduler."""

    def __init__(self, X: Any, y: Any, weights: Any, *others: Any, layout: Layout) -> None:
        require_target(y)
        width, names = width_of(X), list(X.columns) if hasattr(X, "columns") else None
        self._X, self._reader = X, _Reader(width, names, layout, configured_memory())
        self._columns = dict(zip(layout.names, (y, weights, *others), strict=True))
        self._measure = False

    def total(self, job: Callable[[Batch], Any], add: Callable[[Any, Any], Any]) -> Any:
        """``job`` of each chunk that has rows, added in their order. None if no chunk has any."""
        try:
            return self._total(job, add)
        except UnevenChunksError:
            if self._measure:
                raise
        self._measure = True
        return self._total(job, add)

    def gathered(self) -> Batch:
        if not (batches := self.total(lambda rows: [rows], operator.add)):
            raise ValueError("X has no rows.")
        return stacked(batches)

    def _total(self, job: Callable[[Batch], Any], add: Callable[[Any, Any], Any]) -> Any:
        import dask

        from gmrf.regression.data._chunks import chunks

        # As one function, which Dask neither looks into nor hashes.
        task = partial(_run, job, self._reader)
        run, combine = dask.delayed(task), dask.delayed(partial(_add, add))
        level = [run(*part) for part in enumerate(chunks(self._X, self._columns, self._measure))]
        while len(level) > 1:
            level = [combine(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return level[0].compute()


def summarize(rows: Chunks, store: Store) -> Store:
    """The earlier sums, with those of the rows."""
    sums, forgetting = store.statistics, store.forgetting
    if new := rows.total(partial(_reduce_chunk, sums.centred, forgetting), ChunkSums.then):
        sums = ChunkSums(sums, 1.0).then(new).statistics
    return Store.of(sums, forgetting)


def gather(X: Any, y: Any, weights: Any, *others: Any, layout: Layout) -> Batch:
    """Checked rows in memory, from arguments of which any may be a Dask collection."""
    if is_lazy(X):
        return Chunks(X, y, weights, *others, layout=layout).gathered()
    columns = [y, weights, *others]
    if any(map(is_lazy, columns)):
        from gmrf.regression.data._row_order import computed

        columns = list(map(computed, columns, layout.names))
    return as_rows(X, *columns, layout=layout)


def _checked(number: int, chunk: Any, reader: _Reader) -> Batch | None:
    """None for a chunk without rows."""
    X, *columns = chunk
    for values, name in zip(columns, reader.layout.names, strict=True):
        if np.ndim(values) and len(values) != X.shape[0]:
            raise UnevenChunksError(
                f"In chunk {number}: X has {X.shape[0]:,} rows, but {name} has {len(values):,}."
            )
        if is_pandas(X) and is_pandas(values) and not values.index.equals(X.index):
            raise UnevenChunksError(f"In chunk {number}: X and {name} have other row labels.")
    if not X.shape[0]:
        return None
    try:
        return as_rows(_as_declared(X, reader), *columns, layout=reader.layout)
    except ValueError as error:
        raise ValueError(f"In chunk {number}: {error}") from None


def _run(job: Callable[[Batch], Any], reader: _Reader, number: int, chunk: Any) -> Any:
    if (rows := _checked(number, chunk, reader)) is None:
        return None
    with config(threads=1, memory=reader.memory):  # Dask already keeps the cores busy
        return job(rows)


def _reduce_chunk(centred: bool, forgetting: float, rows: Batch) -> ChunkSums:
    empty = Statistics.empty(rows.X.shape[1], centred)
    return ChunkSums(Store(empty, forgetting, (rows,)).statistics, forgetting ** len(rows.y))


def _as_declared(X: Any, declared: _Reader) -> Any:
    """Dask does not always check a chunk against the columns that it declares."""
    if X.shape[1:] != (declared.width,):
        raise ValueError(f"X declares {declared.width:,} columns, but this has shape {X.shape}.")
    if declared.names is None or list(X.columns) == declared.names:
        return X.tocsr() if hasattr(X, "to_scipy_sparse") else X
    if set(X.columns) != set(declared.names):
        raise ValueError(
            f"X declares the columns {listing(declared.names)}, but has {listing(X.columns)}."
        )
    return X[declared.names]


def _add(add: Callable[[Any, Any], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return reduce(add, present) if present else None
