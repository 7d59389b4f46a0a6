"""The values that users pass as arguments: numbers, containers, arrays and pandas objects."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from gmrf._tables import as_pandas, shapes_of
from gmrf.storage._labels import describe_column, restore_column
from gmrf.storage._record import Description, Record

_CONTAINERS = {"list": list, "tuple": tuple}
_TYPES = ("plain", "scalar", "dict", "array", "series", "offset", *_CONTAINERS)
_DEEPEST = 16


def describe_value(value: Any, depth: int = 0) -> Description:
    """Raises `TypeError` for any other type."""
    if depth > _DEEPEST:
        raise TypeError("it is nested too deeply.")
    value = value.item() if isinstance(value, np.number | np.bool) else as_pandas(value)
    is_finite = type(value) is float and math.isfinite(value)
    if value is None or type(value) in (bool, int, str) or is_finite:
        return {"type": "plain", "value": value}
    if isinstance(value, dict):
        pairs = [describe_value(part, depth + 1) for pair in value.items() for part in pair]
        return {"type": "dict", "items": pairs}
    if isinstance(value, list | tuple | range):
        if len(value) > _DEEPEST and {*map(type, value)} <= {int, float, str, bool}:
            return {"type": "list", "n": len(value), "column": describe_column(value)}
        kind = "tuple" if isinstance(value, tuple) else "list"
        return {"type": kind, "items": [describe_value(part, depth + 1) for part in value]}
    if isinstance(value, pd.Series):
        return {"type": "series", "index": describe_index(value.index), **describe_vector(value)}
    if isinstance(value, np.ndarray | pd.Index):
        flat = np.ma.filled(value.astype(float), np.nan) if np.ma.is_masked(value) else value
        return {"type": "array", "shape": value.shape, **describe_vector(pd.Series(np.ravel(flat)))}
    if isinstance(value, pd.offsets.BaseOffset) and type(value) is not pd.DateOffset:
        return {"type": "offset", "frequency": value.freqstr}
    try:
        return {"type": "scalar", "column": describe_column([value])}
    except TypeError:
        raise TypeError(f"it is a {type(value).__name__}.") from None


@contextmanager
def refusing(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise ValueError(f"{what} cannot be saved: {error} {advice}".rstrip()) from None


def restore_value(record: Record, depth: int = 0) -> Any:
    record.require(depth <= _DEEPEST, "type", "not be nested so deeply")
    kind = record.choice("type", _TYPES)
    if kind == "plain":
        record.require(not isinstance(record.get("value"), dict | list), "value", "be one value")
        return record.get("value")
    if kind == "offset":
        return pd.tseries.frequencies.to_offset(record.text("frequency"))
    if kind == "scalar":
        return restore_column(record.record("column"), 1)[0]
    if kind == "series":
        index = restore_index(record.record("index"))
        return restore_vector(record, len(index)).set_axis(index)
    if kind == "array":
        shape = record.get("shape")
        is_shape = type(shape) is list and all(type(n) is int and n >= 0 for n in shape)
        record.require(is_shape, "shape", "be a list of lengths")
        return restore_vector(record, math.prod(shape)).to_numpy().reshape(shape)
    if record.get("column") is not None:
        return restore_column(record.record("column"), record.integer("n"))
    items = [restore_value(part, depth + 1) for part in record.records("items")]
    if kind == "dict":
        return dict(zip(items[::2], items[1::2], strict=True))
    return _CONTAINERS[kind](items)


def describe_vector(values: pd.Series) -> Description:
    """Numbers as they are, points as coordinates, and all else as codes of distinct values."""
    dtype = values.dtype
    if (shapes := shapes_of(values)) is not None:
        crs = None if shapes.crs is None else shapes.crs.to_wkt()
        return {"x": shapes.x.to_numpy(), "y": shapes.y.to_numpy(), "crs": crs}
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        numbers = values.to_numpy(np.uint8 if dtype.kind == "b" else dtype)
        return {"numbers": numbers, "boolean": dtype.kind == "b"}
    if is_categorical := isinstance(dtype, pd.CategoricalDtype):
        codes, distinct = values.cat.codes.to_numpy(), dtype.categories
    else:
        codes, distinct = pd.factorize(values)
    return {
        "codes": codes.astype(np.min_scalar_type(-1 - len(distinct))),
        "count": len(distinct),
        "distinct": describe_column(distinct.tolist()),
        "ordered": bool(dtype.ordered) if is_categorical else None,
    }


def restore_vector(record: Record, n: int) -> pd.Series:
    if record.get("numbers") is not None:
        numbers = record.array("numbers", (n,))
        return pd.Series(numbers != 0 if record.flag("boolean") else numbers)
    if record.get("codes") is None:
        x, y = (record.floats(key, (n,)) for key in "xy")
        return _points(x, y, record.optional(record.text, "crs"))
    distinct = restore_column(record.record("distinct"), record.integer("count"))
    ordered = record.optional(record.flag, "ordered")
    levels = pd.Index(distinct, tupleize_cols=False)
    if zone := getattr(getattr(levels, "tz", None), "key", None):
        levels = levels.tz_convert(zone)  # to the class that this pandas uses for a zone's name
    values = pd.Categorical.from_codes(record.integers("codes", n), levels, bool(ordered))
    if ordered is not None:
        return pd.Series(values)
    return pd.Series(values).astype(object if values.codes.min(initial=0) < 0 else levels.dtype)


def _points(x: np.ndarray, y: np.ndarray, wkt: str | None) -> pd.Series:
    try:
        import geopandas
        import pyproj
    except ImportError:
        raise ImportError('This fit has a column of points, and needs the "geo" extra.') from None
    try:
        crs = wkt and pyproj.CRS.from_wkt(wkt)
    except pyproj.exceptions.CRSError:
        raise ValueError("its coordinate system is not valid.") from None
    return pd.Series(geopandas.points_from_xy(x, y, crs=crs))


def describe_index(index: pd.Index) -> Description:
    levels = [pd.Series(index.get_level_values(k)) for k in range(index.nlevels)]
    return {"names": describe_value(list(index.names)), "n": len(index)} | {
        "levels": list(map(describe_vector, levels)),
        "range": isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index))),
    }


def restore_index(record: Record) -> pd.Index:
    n, names = record.integer("n"), restore_value(record.record("names"))
    levels = [restore_vector(level, n) for level in record.records("levels")]
    record.require(
        type(names) is list and len(names) == len(levels) > 0, "names", "name each level"
    )
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    index = pd.RangeIndex(n) if record.flag("range") else pd.Index(levels[0], tupleize_cols=False)
    return index.rename(names[0])
