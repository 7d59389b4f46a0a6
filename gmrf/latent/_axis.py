"""A column of times as numbers on a line."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from gmrf._memory import require_memory
from gmrf._types import Floats, Ints
from gmrf.latent._columns import (
    column,
    distinct,
    numbers,
    positions,
    require_like,
    rows_of,
    uncategorized,
)

_ON_A_STEP = 0.01  # in steps: times such as 1990.0833 are rounded


class Axis:
    """Reads numbers, dates, durations, periods and ordered categories. ``times`` are the data's.

    Dates on one day of each month count in months, and those at one time of day count in days on
    the wall clock, so that neither a short month nor summer time makes them uneven.
    """

    def __init__(self, name: Hashable, frame: pd.DataFrame, least: int, *, even: bool) -> None:
        values = column(frame, name)
        self.name, self.levels, self._unit = name, distinct(values), "number"
        if isinstance(self.levels, pd.PeriodIndex):
            self._unit = "period"
        elif isinstance(self.levels, pd.DatetimeIndex):
            self._unit = _unit_of(self.levels)
        elif isinstance(self.levels, pd.TimedeltaIndex):
            self._unit = "instant"
        elif isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
            self._unit = "number" if self.levels.dtype.kind in "iuf" else "category"
        if self._unit != "category":
            self.levels = self.levels.sort_values()
        self.times = self.read(self.levels.to_frame(index=False, name=name))
        if even:
            self._make_even()
        if (n := len(self.times)) < least:
            raise ValueError(f"The term on {name!r} needs at least {least} times, not {n}.")

    def read(self, frame: pd.DataFrame) -> Floats:
        values = column(frame, self.name)
        if self._unit == "category":
            return positions(values, self.levels, "the fitted categories").astype(float)
        values = uncategorized(values)
        if self._unit == "number":
            if len(values) and values.dtype.kind not in "biuf":
                raise TypeError(
                    f"Column {self.name!r} must hold numbers, dates, periods or ordered "
                    f"categories, not {values.dtype}. For text, try pandas.to_datetime."
                )
            return numbers(values.to_frame(), self.name)
        times = pd.Index(values)
        require_like(times, self.levels)
        if self._unit == "period":
            return times.asfreq(self.levels.freq).asi8.astype(float)
        first, day = self.levels[0], pd.Timedelta(days=1)
        if self._unit == "instant":
            return ((times - first) / day).to_numpy()
        if first.tz is not None:
            times, first = times.tz_convert(first.tz).tz_localize(None), first.tz_localize(None)
        if self._unit == "day":
            return ((times - first) / day).to_numpy()
        usual = times.days_in_month if self._unit == "month end" else first.day
        return (
            12 * times.year + times.month + (times.day - usual) / times.days_in_month
        ).to_numpy()

    def _make_even(self) -> None:
        """Fill the gaps, so that ``times`` and ``levels`` have every step."""
        gaps, span = np.diff(self.times), self.times[-1] - self.times[0]
        step = gaps.min() if len(gaps) else 1.0
        if len(gaps) and (self.times == np.rint(self.times)).all():
            step = float(np.gcd.reduce(gaps.astype(np.int64)))
        elif len(gaps):
            step = span / np.rint(gaps / step).sum()
        self.step, count = step, round(span / step) + 1
        where = self.steps(self.levels.to_frame(name=self.name))
        if count == len(self.times):
            return
        require_memory(
            500 * count, f"A series of {count:,} steps", "Round the times more coarsely."
        )
        even = self.times[0] + step * np.arange(count)
        if self._unit == "number":
            even[where] = self.times
            levels = pd.Index(even.astype(self.levels.to_numpy().dtype))
        else:
            levels = self._calendar(count)
        self.times, self.levels = even, levels.rename(self.name)

    def _calendar(self, count: int) -> pd.Index:
        first, whole = self.levels[0], round(self.step)
        if self._unit == "period":
            return pd.PeriodIndex.from_ordinals(
                first.ordinal + whole * np.arange(count), freq=first.freq
            )
        if self._unit == "instant":
            spaced = pd.timedelta_range if isinstance(first, pd.Timedelta) else pd.date_range
            return spaced(first, self.levels[-1], periods=count)
        strides = {"day": pd.DateOffset(days=whole), "month": pd.DateOffset(months=whole)}
        stride = strides.get(self._unit, pd.offsets.MonthEnd(whole))
        return pd.date_range(first, periods=count, freq=stride)

    def steps(self, frame: pd.DataFrame) -> Ints:
        """How many steps each row lies after the first time, once the axis is even."""
        exact = (self.read(frame) - self.times[0]) / self.step
        nearest = np.rint(exact)
        if (between := np.abs(exact - nearest) > _ON_A_STEP).any():
            raise ValueError(
                f"Column {self.name!r} must move in whole steps, but falls between them at "
                f"{rows_of(frame, between)}. Round the times, or use random_walk or matern."
            )
        return whole_steps(nearest)


def whole_steps(places: Floats) -> Ints:
    """Rounded down. Any that would overflow stay far enough to be refused for memory."""
    return np.floor(places.clip(-(2.0**60), 2.0**60)).astype(np.int64)


def _unit_of(dates: pd.DatetimeIndex) -> str:
    wall = dates.tz_localize(None)
    if (wall - wall.normalize()).nunique() > 1:
        return "instant"
    if wall.is_month_end.all():
        return "month end"
    return "month" if wall.day.nunique() == 1 else "day"
