"""The values and labels of a Series or DataFrame, and stand-ins for the labels of any other y."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from gmrf._checks import as_floats
from gmrf._errors import listing


def is_pandas(y: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(y, pandas.Series | pandas.DataFrame)


def values_of(y: Any) -> np.ndarray:
    """With NaN for any missing value. Plain numbers are not copied."""
    dtypes = list(y.dtypes) if y.ndim == 2 else [y.dtype]
    for name, dtype in zip(series_names(y, 1), dtypes, strict=True):
        if dtype.kind in "mM":
            raise TypeError(f"y must hold numbers, but {name!r} holds times. Make them the index.")
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        return as_floats(y, "y", missing=True)
    plain = len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype)
    values = y.to_numpy() if plain else y.to_numpy(dtype=float, na_value=np.nan)
    extremes = (extreme.reduce(values, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    if any(map(np.isinf, extremes)):
        where = np.argwhere(np.isinf(values))[0]
        labels = listing([axis[i] for axis, i in zip(y.axes, where, strict=True)])
        raise ValueError(f"y must be finite, or NaN if missing, but is infinite at {labels}.")
    return values


def index_of(y: Any, steps: int) -> Any:
    return y.index if is_pandas(y) else range(steps)


def series_names(y: Any, p: int) -> list[Hashable]:
    if is_pandas(y) and y.ndim == 2:
        return list(y.columns)
    if is_pandas(y) and y.name is not None:
        return [y.name]
    return ["y"] if p == 1 else [f"y{i}" for i in range(p)]


def index_after(index: Any, steps: int) -> Any:
    """The continuation of a regular index. Any other is continued by position."""
    later = None if isinstance(index, range) else _continued(index, steps)
    return range(len(index), len(index) + steps) if later is None else later.rename(index.name)


def _continued(index: Any, steps: int) -> Any:
    import pandas as pd

    if isinstance(index, pd.MultiIndex) or index.hasnans:
        return None
    if index.inferred_type == "date":
        days = _continued(pd.DatetimeIndex(index), steps)
        return None if days is None else pd.Index(days.date)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        freq = index.freq or type(index)(index, freq="infer").freq
        extend = pd.date_range if isinstance(index, pd.DatetimeIndex) else pd.timedelta_range
        return extend(index[-1], periods=steps + 1, freq=freq)[1:] if freq else None
    ahead = np.arange(1, steps + 1)
    if isinstance(index, pd.RangeIndex):
        return pd.Index(index[-1] + index.step * ahead)
    if isinstance(index, pd.PeriodIndex):
        gap = _only_gap(index.asi8) if len(index) > 1 else index.freq.n
        ordinals = index.asi8[-1] + gap * ahead
        return pd.PeriodIndex.from_ordinals(ordinals, freq=index.freq) if gap else None
    if index.dtype.kind in "iuf" and len(index) > 1:
        numbers = index.to_numpy(dtype=float if index.dtype.kind == "f" else np.int64)
        return pd.Index(numbers[-1] + gap * ahead) if (gap := _only_gap(numbers)) else None
    return None


def _only_gap(numbers: np.ndarray) -> Any:
    """The step from each number to the next, or 0 if it is not always the same."""
    gaps = np.diff(numbers)
    return gaps[0] * np.allclose(gaps, gaps[0], rtol=1e-9, atol=0)
