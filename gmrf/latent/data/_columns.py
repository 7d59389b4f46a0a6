"""Read the user's table, with errors that name its columns and rows."""

from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gmrf._checks import as_vector, require_type
from gmrf._errors import listing, mismatch_hint, shift_hint, spelled_alike
from gmrf._tables import as_pandas, is_pandas, is_table, numbers_of, selected
from gmrf._types import Bools, Floats, Ints
from gmrf.latent.data._journal import note_column

LARGEST = 1e60  # the variance of a variance needs its fourth power


def as_frame(data: Any, name: str) -> pd.DataFrame:
    if isinstance(data, dict):
        try:
            data = pd.DataFrame({key: _by_position(values) for key, values in data.items()})
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name} must hold lists of one length: {error}.") from None
    frame, advice = as_pandas(data), "Call .collect() first." * hasattr(data, "collect")
    demand = f"{name} must be a DataFrame of pandas or Polars, or an Arrow table"
    require_type(frame, pd.DataFrame, demand, advice)
    return frame


def _by_position(values: Any) -> Any:
    series = as_pandas(values)
    return series.array if series is not values and series.ndim == 1 else values


def rows_of(table: Any, where: Bools) -> str:
    count = int(where.sum())
    more = f" ({count:,} in all)" if count > 6 else ""
    return f"row{'s' * (count > 1)} {listing(table.index[where])}{more}"


def require_name(given: Any, what: str) -> None:
    if not pd.api.types.is_hashable(given):
        raise TypeError(f"{what} must be the name of a column, not a {type(given).__name__}.")


def column(frame: pd.DataFrame, name: Hashable, *, missing: bool = False) -> pd.Series:
    """One column in a plain type, which must be complete unless ``missing`` is set."""
    if name not in frame.columns:
        advice = " It is in the index: call .reset_index()." * (name in frame.index.names)
        if isinstance(name, str) and name.partition(".")[0] in frame.columns:
            advice += f" In a formula, code goes inside I(), as in I({name})."
        raise ValueError(
            f"The data have no column {name!r}, only {listing(list(frame), 12)}.{advice}"
        )
    values = frame[name]
    note_column(name)
    if values.ndim != 1:
        raise ValueError(f"The data have more than one column {name!r}. Rename the others.")
    if not missing and (gaps := are_missing(values)).any():
        raise ValueError(
            f"Column {name!r} is missing at {rows_of(frame, gaps)}. "
            "Drop or fill those rows: only the response may be missing."
        )
    return plain(values)


def are_missing(values: pd.Series) -> Bools:
    """``values.isna()``, without the cost of another Series."""
    return np.asarray(values.array.isna())


def plain(values: pd.Series) -> pd.Series:
    """Numbers and times in NumPy's types, however they came: nullable, Arrow, or as objects."""
    if values.dtype.type is Decimal:
        values = values.astype(object)
    if values.dtype == object:
        kind = pd.api.types.infer_dtype(values)
        if kind == "date":
            return pd.to_datetime(values)
        if kind == "decimal" or kind.startswith("mixed"):
            types = set(map(type, values.dropna()))
            if all(issubclass(cls, Real | Decimal) for cls in types):
                return _as_numbers(values)
        return values.infer_objects()
    if isinstance(values.dtype, np.dtype) or values.dtype.kind not in "biufmM":
        return values
    if values.dtype.kind in "mM":
        return plain(values.astype(object)) if isinstance(values.dtype, pd.ArrowDtype) else values
    array = values.to_numpy(float, na_value=np.nan) if values.hasnans else values.to_numpy()
    return pd.Series(array, values.index, name=values.name)


def _as_numbers(objects: pd.Series) -> pd.Series:
    """Floats, unless they are whole and too large for one, as a database's ids may be."""
    floats = objects.mask(objects.isna(), np.nan).astype(float)
    if 2**53 <= floats.abs().max() < 2**63 and not floats.hasnans:
        integers = objects.map(int)
        if (integers.astype(object) == objects).all():
            return integers
    return floats


def uncategorized(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return plain(values.astype(values.cat.categories.dtype))
    return values


def numbers(frame: pd.DataFrame, name: Hashable) -> Floats:
    """One column of finite numbers."""
    values = uncategorized(column(frame, name))
    if len(values) and values.dtype.kind not in "biuf":
        raise TypeError(f"Column {name!r} must hold numbers, not {values.dtype}.")
    return finite(values.to_numpy(dtype=float), frame, f"Column {name!r}")


def finite(values: Floats, frame: pd.DataFrame, what: str) -> Floats:
    if (bad := ~(np.abs(values) < LARGEST)).any():
        first = values[bad][0]
        need = f"under {LARGEST:g} in size" if np.isfinite(first) else "finite"
        raise ValueError(f"{what} must be {need}, but is {first} at {rows_of(frame, bad)}.")
    return values


def for_each_row(given: Any, data: Any, frame: pd.DataFrame, name: str, needed: Bools) -> Floats:
    """A column's name, a number, an array or a Series, at the rows that are ``needed``.

    ``frame`` is the user's ``data``, as pandas holds it.
    """
    has_labels = is_pandas(data) or not is_table(data)
    if isinstance(given, str):
        given = column(frame, given, missing=True)
    elif is_pandas(given) and not (has_labels or given.index.equals(frame.index)):
        raise ValueError(
            f"{name} has an index, but the rows of the data have no labels to match it with. "
            f"To go by position, pass {name}.to_numpy()."
        )
    if is_table(given):
        given = numbers_of(selected(given, frame.index, name, "the data's rows", axis=0), name)
    if getattr(given, "shape", None) == (len(frame),) and given.dtype == np.float64:
        values = np.ma.filled(given, np.nan)  # infinities are reported below, by label
    else:
        values = as_vector(given, len(frame), name, missing=True)
    return finite(np.where(needed, values, 0.0), frame, name)[needed]


def distinct(values: pd.Series) -> pd.Index:
    """The levels of a column, sorted if they can be."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.categories.rename(values.name)
    levels = pd.Index(_factorized(values)[1], name=values.name, tupleize_cols=False)
    try:
        return levels.sort_values()
    except TypeError:
        return levels


def ranks(values: Any, what: str) -> tuple[Floats, dict[int, Any]]:
    """Ordered categories as numbers: themselves if they are rising integers, or else from 0 up."""
    if not getattr(values.dtype, "ordered", False):
        raise ValueError(
            f"{what} has categories without an order. Give them one, as in "
            "pd.Categorical(values, ['low', 'high'], ordered=True), or use whole numbers."
        )
    levels = values.dtype.categories
    are_numbers = levels.dtype.kind in "iu" and levels.is_monotonic_increasing
    scores = levels.to_numpy() if are_numbers else np.arange(len(levels))
    codes = pd.Categorical(values).codes
    return scores[codes].astype(float), dict(zip(scores.tolist(), levels, strict=True))


def positions(values: pd.Series, levels: pd.Index, among: str | None = None) -> Ints:
    """Where each value lies in ``levels``. Any other is −1, or refused if ``among`` names them."""
    codes, present = _factorized(values)
    if isinstance(present, pd.CategoricalIndex):
        present = present.astype(present.categories.dtype)
    if isinstance(levels, pd.DatetimeIndex) and isinstance(present, pd.DatetimeIndex):
        require_like(present, levels)
    found = levels.get_indexer(present)
    if found.min(initial=0) < 0:
        unknown = present[found < 0].tolist()
        mistyped = isinstance(unknown[0], str) != isinstance(levels[0], str)
        if among or (mistyped and found.max() < 0 and spelled_alike(unknown, levels)):
            advice = " One side has text and the other numbers: convert the column." * mistyped
            raise ValueError(
                f"Column {values.name!r} has {listing(unknown)}, at "
                f"{rows_of(values, found[codes] < 0)}, but {among or 'the fitted levels'} are "
                f"{listing(levels)}.{advice or mismatch_hint(unknown, levels)}"
            )
    return found[codes]


def doubts_on_ids(values: pd.Series, levels: pd.Index) -> list[str]:
    """Ids that are off by one match the nodes if the one region that would not is absent."""
    first = int(levels.min()) if levels.dtype.kind in "iu" else -1
    if first not in (0, 1) or levels.max() - first != len(levels) - 1:
        return []
    node = len(levels) if first else 0
    if levels[~levels.isin(uncategorized(values).unique())].tolist() != [node]:
        return []
    return [
        f"node {node} alone has no row, so the ids may be {shift_hint(first)} If they are "
        f"right, add a row for node {node} with a missing response."
    ]


def require_like(times: pd.Index, levels: pd.Index) -> None:
    """Times of another kind, or with a zone on one side only, cannot be compared."""
    zones = {getattr(side, "tz", None) is None for side in (times, levels)}
    if type(times) is not type(levels) or len(zones) > 1:
        raise TypeError(f"Column {levels.name!r} must hold {levels.dtype}, not {times.dtype}.")


def _factorized(values: pd.Series) -> tuple[Ints, pd.Index]:
    try:
        return pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Column {values.name!r} must hold labels, such as text or tuples: {error}."
        ) from None
