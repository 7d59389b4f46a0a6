"""Cut X, y and the weights into the same chunks of rows, as Dask's delayed objects."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from gmrf._checks import as_floats
from gmrf.regression._intake import UnevenChunksError, is_lazy


def chunks(X: Any, columns: dict[str, Any], measure: bool) -> list[Any]:
    """An ``(X, *columns)`` for each chunk. A column may also be None or a single number.

    Unknown lengths take a pass over the data to ``measure``. Without that they are taken to match,
    as they do for parts of one DataFrame.
    """
    for name, values in columns.items():
        if is_lazy(values) and not (type(values.ndim) is int and values.ndim in (1, 2)):
            raise ValueError(f"{name} must have one value a row, as an array or a Series.")
    if not measure and all(_shares_source(X, values) for values in columns.values()):
        options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
        # Optimised as one, so that a file is read once, and only for these columns.
        return [
            part[0] for part in X.map_partitions(_bundle, *columns.values(), **options).to_delayed()
        ]
    blocks = _blocks(X)
    sizes = _sizes(X, blocks, measure)
    cut = (_cut(values, name, len(blocks), sizes, measure) for name, values in columns.items())
    return list(zip(blocks, *cut, strict=True))


def _is_constant(values: Any) -> bool:
    return not np.iterable(values)


def _shares_source(X: Any, values: Any) -> bool:
    if not hasattr(X, "assign"):
        return False
    if not is_lazy(values):
        return _is_constant(values)
    if values.ndim != 1 or not hasattr(values, "to_frame"):
        return False
    return type(X.assign(_=values).expr).__name__ == "Assign"  # else Dask has to align them


def _bundle(*parts: Any) -> list[Any]:
    return [parts]


def _blocks(collection: Any) -> list[Any]:
    """Unoptimised, so that X and y share their source's tasks and keep their partitions."""
    if hasattr(collection, "rechunk") and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    blocks = collection.to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _sizes(collection: Any, blocks: list[Any], measure: bool) -> tuple[int, ...] | None:
    if hasattr(collection, "rechunk") and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return dask.compute(*map(dask.delayed(_height, pure=True), blocks)) if measure else None


def _height(block: Any) -> int:
    return block.shape[0]


def _cut(
    values: Any, name: str, count: int, sizes: tuple[int, ...] | None, measure: bool
) -> list[Any]:
    if not is_lazy(values):
        if _is_constant(values):
            return [values] * count
        values = da.from_array(as_floats(values, name, missing=True))
    blocks = _blocks(values)
    own = _sizes(values, blocks, measure)
    if sizes is None or own is None:
        if sizes is None and own is None and len(blocks) == count:
            return blocks
        raise UnevenChunksError
    if sum(own) != sum(sizes):
        raise ValueError(f"X has {sum(sizes):,} rows, but {name} has {sum(own):,}.")
    if own == sizes:
        return blocks
    floats = (dask.delayed(as_floats, pure=True)(block, name, missing=True) for block in blocks)
    shapes = ((size, *values.shape[1:]) for size in own)
    whole = da.concatenate(
        [da.from_delayed(*both, float) for both in zip(floats, shapes, strict=True)]
    )
    return _blocks(whole.rechunk({0: sizes}))
