"""Any table or column as pandas' own, and its values as numbers."""

import datetime
import re
import sys
from typing import Any

import numpy as np

from gmrf._errors import listing

_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_ROW_NUMBERS = re.compile(r"__index_level_\d+__")  # how Arrow and Parquet keep an unnamed index


def is_pandas(data: Any) -> bool:
    """Whether it is a Series or a DataFrame, the only tables whose rows have labels."""
    pandas = sys.modules.get("pandas")  # neither can exist before their library is loaded
    return pandas is not None and isinstance(data, (pandas.Series, pandas.DataFrame))


def is_table(data: Any) -> bool:
    """Whether it is a table or a column in memory: of pandas, Polars, Arrow or the like."""
    if type(data) is np.ndarray:  # the usual case, and a failed hasattr is slow
        return False
    return hasattr(type(data), "__arrow_c_stream__") or is_pandas(data)


def as_pandas(data: Any) -> Any:
    """A Polars or Arrow table as a DataFrame, and a column as a Series. Anything else as it is."""
    if is_pandas(data) or not is_table(data):
        return data
    import narwhals as nw
    import pandas as pd

    table = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if isinstance(table, nw.Series):
        return pd.Series(_column(table), name=table.name or None, copy=False)
    if not isinstance(table, nw.DataFrame):  # such as a record batch
        table = nw.from_arrow(data, backend="pyarrow")
    columns = (column for column in table.iter_columns() if not _ROW_NUMBERS.fullmatch(column.name))
    return pd.DataFrame({column.name: _column(column) for column in columns})


def _column(column: Any) -> Any:
    """Through NumPy, because Polars' own conversion needs pyarrow."""
    import narwhals as nw
    import pandas as pd

    dtype = column.dtype
    if dtype in (nw.Enum, nw.Categorical):
        values = np.array(column.to_list(), dtype=object)
        if not nw.is_ordered_categorical(column):
            return pd.Categorical(values)
        levels = dtype.categories if dtype == nw.Enum else column.cat.get_categories().to_list()
        return pd.Categorical(values, list(levels), ordered=True)
    if dtype == nw.Datetime and dtype.time_zone:
        instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(instants, tz="UTC").tz_convert(dtype.time_zone)
    if dtype == nw.Date:
        return column.to_numpy().astype("datetime64[D]").astype(object)
    if dtype == nw.Boolean and column.null_count():
        return pd.array(column.to_list(), dtype="boolean")
    if dtype.is_nested() or dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        return pd.Series(column.to_list(), dtype=object)
    return (column.cast(nw.Float64) if dtype == nw.Decimal else column).to_numpy()


def numbers_of(table: Any, name: str, *, sparse: bool = False) -> Any:
    """The values of a table or column, with NaN for any that is missing. They may be its own.

    With ``sparse``, a table of pandas' sparse columns that leave out zeros gives a SciPy matrix.
    """
    table = as_pandas(table)
    dtypes = set(table.dtypes.tolist()) if table.ndim == 2 else {table.dtype}
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return table.to_numpy(dtype=None if len(dtypes) == 1 else float)
    if table.ndim == 1:
        return _numbers(table, name, "")
    if sparse and len(table) and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return table.sparse.to_coo()
    values = np.empty(table.shape, order="F")
    for place, (label, column) in enumerate(table.items()):
        values[:, place] = _numbers(column, name, f" in its column {listing([label])}")
    return values


def _numbers(column: Any, name: str, where: str) -> np.ndarray:
    kind = getattr(column.dtype, "categories", column).dtype.kind
    if kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    values = column.astype(object).to_numpy(na_value=np.nan) if kind == "O" else column
    try:
        return real_numbers(values, name, where)
    except ValueError as error:  # a column has one type, so it is that which is wrong
        raise TypeError(str(error)) from None


def real_numbers(values: Any, name: str, where: str = "") -> np.ndarray:
    """As float64, with NaN for pandas' NA. ``where`` says which part of ``name`` they are."""
    advice = ""
    try:
        array = np.asarray(values)
        kinds = set(map(type, array.flat)) if array.dtype == object else ()
        if array.dtype.kind in "mM" or any(issubclass(kind, _TIME_TYPES) for kind in kinds):
            advice = " Choose a unit, as in (t - t.min()) / np.timedelta64(1, 'D')."
            advice += " Or make them the index." * bool(where)
            raise TypeError("got times")
        if kinds and (pandas := sys.modules.get("pandas")) and type(pandas.NA) in kinds:
            array = np.where(pandas.isna(array), np.nan, array)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got {'text' if array.dtype.kind in 'SUT' else array.dtype.name}")
        if array.dtype == object and not array.ndim and not hasattr(array.item(), "__float__"):
            raise TypeError(f"got {'None' if values is None else type(values).__name__}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be an array of real numbers: {error}{where}.{advice}") from None
