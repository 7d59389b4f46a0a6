"""Where labels lie along an x axis, in the units of whatever is drawn there already."""

from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.category import UnitData
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import FixedLocator, MaxNLocator

from gmrf._checks import as_floats
from gmrf._time import as_times
from gmrf._types import Floats
from gmrf.plot import _style as style

# What earlier calls chose for an Axes: the unit of its durations, and the labels at 0, 1, 2, …
_units: WeakKeyDictionary[Axes, str] = WeakKeyDictionary()
_names: WeakKeyDictionary[Axes, dict[Hashable, int]] = WeakKeyDictionary()


def drawable_index(index: pd.Index) -> pd.Index:
    """Periods and dates as timestamps, and numbers in NumPy's types. None may be missing."""
    index = index.to_flat_index().infer_objects()
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type == "date" or index.dtype.kind == "M":
        index = pd.DatetimeIndex(index)
    if index.dtype.kind in "mM" and index.hasnans:
        raise ValueError(f"x must have no missing time, but x[{index.isna().argmax()}] is NaT.")
    if index.dtype.kind == "f" or (index.dtype.kind in "iu" and index.hasnans):
        return pd.Index(as_floats(index, "x"), name=index.name)
    return index


def place_along(ax: Axes, index: pd.Index) -> tuple[np.ndarray, Hashable]:
    """The x of each label and a title for the axis, whose ticks it sets up if they are new."""
    neighbours = ax.get_shared_x_axes().get_siblings(ax)
    if (places := _at_named_ticks(ax, index)) is not None:
        return places, index.name
    if index.inferred_type == "string" and not isinstance(ax.xaxis.get_units(), UnitData):
        with suppress(ValueError):  # text that could mean several dates stays text
            if (times := as_times(index, "x")) is not None:
                index = drawable_index(times.rename(index.name))
    if isinstance(index, pd.DatetimeIndex):
        return _dates(ax, neighbours, index), index.name
    if isinstance(index, pd.TimedeltaIndex):
        return _durations(ax, neighbours, index)
    if index.dtype.kind not in "iuf":
        return _categories(ax, index), index.name
    if index.dtype.kind != "f" and not ax.has_data():
        ax.xaxis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
    return index.to_numpy(), index.name


def bring_into_view(ax: Axes, places: np.ndarray) -> None:
    """Widen limits that were fixed around all that is drawn, as pandas' are. A zoom stays."""
    if ax.get_autoscalex_on():
        return
    neighbours = ax.get_shared_x_axes().get_siblings(ax)
    drawn = [x for other in neighbours if other.has_data() for x in other.dataLim.intervalx]
    low, high = ax.get_xbound()
    if drawn and low <= min(drawn) and max(drawn) <= high:
        new = np.asarray(ax.xaxis.convert_units(places), float)
        ax.set_xbound(min(low, new.min()), max(high, new.max()))


def _at_named_ticks(ax: Axes, index: pd.Index) -> Floats | None:
    """pandas draws bars and text at 0, 1, 2, …, and keeps their labels only as those of ticks."""
    if ax in _names or not isinstance(ax.xaxis.get_major_locator(), FixedLocator):
        return None
    ticks = {text.get_text(): text.get_position()[0] for text in ax.get_xticklabels()}
    places = np.array([ticks.get(str(label), np.nan) for label in index], float)
    if (named := ~np.isnan(places)).all():
        return places
    if not named.any() or index.dtype.kind != "O":
        return None
    # Along a line only some labels have a tick. The others lie between them, a step apart.
    run = np.arange(len(index)) - named.argmax() + places[named][0]
    agrees = np.where(named, run == places, ~np.isin(run, list(ticks.values())))
    return run if agrees.all() else None


def _dates(ax: Axes, neighbours: list[Axes], index: pd.DatetimeIndex) -> np.ndarray:
    for other in neighbours:
        if (freq := getattr(other, "freq", None)) is not None:
            return _periods(index.tz_localize(None), freq)
    if not ax.xaxis.have_units():
        ax.xaxis.update_units([datetime(2000, 1, 1, tzinfo=index.tz)])  # for the ticks' zone
        locator, zone = ax.xaxis.get_major_locator(), ax.xaxis.get_units()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))
    return (index.tz_convert(None) if index.tz else index).to_numpy()


def _periods(dates: pd.DatetimeIndex, freq: Any) -> Floats:
    """pandas draws a regular series at the ordinals of its periods, on the wall clock."""
    if getattr(freq, "name", freq) == "B":  # pandas is dropping these periods
        days = dates.normalize()
        ordinals = np.busday_count(np.datetime64("1970-01-01"), days.to_numpy("datetime64[D]"))
        share = (dates - days) / pd.Timedelta(days=1) * (dates.day_of_week < 5)
    else:
        periods = dates.to_period(freq)
        ordinals, starts = periods.asi8, periods.start_time
        share = (dates - starts) / ((periods + 1).start_time - starts) * periods.freq.n
    finer = len(np.unique(ordinals)) < dates.nunique()
    return ordinals + np.asarray(share, dtype=float) * finer


def _durations(ax: Axes, neighbours: list[Axes], index: pd.TimedeltaIndex) -> tuple[Floats, Any]:
    for line in (line for other in neighbours for line in other.lines):
        if (drawn := np.asarray(line.get_xdata())).dtype.kind == "m":  # as counts of their unit
            return index.to_numpy() / np.ones((), drawn.dtype), index.name
    span = index.max() - index.min()
    fitting = (unit for unit in ("days", "hours", "minutes") if span >= pd.Timedelta(3, unit))
    earlier = (_units[other] for other in neighbours if other in _units)
    unit = _units[ax] = next(earlier, None) or next(fitting, "seconds")
    return (index / pd.Timedelta(1, unit)).to_numpy(), f"{index.name or 'time'} ({unit})"


def _categories(ax: Axes, index: pd.Index) -> np.ndarray:
    if isinstance(ax.xaxis.get_units(), UnitData):
        ax.xaxis.update_units(words := list(map(str, index)))
        return np.asarray(ax.xaxis.convert_units(words))
    if not ax.has_data() or ax not in _names:
        _names[ax] = {}
    known = _names[ax]
    places = np.array([known.setdefault(label, len(known)) for label in index.tolist()])
    style.name_ticks(ax.xaxis, list(known), 12)
    return places
