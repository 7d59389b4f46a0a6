"""A column of times as numbers on a line."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from gmrf._memory import require_memory
from gmrf._time import Calendar, Step, calendar_of, code_of, line_of, unclear
from gmrf._types import Floats, Ints
from gmrf.latent.data._columns import (
    column,
    distinct,
    finite,
    positions,
    require_like,
    rows_of,
    uncategorized,
)

BYTES_A_STEP = 500  # at the peak of a fit
LONGER_STEP = "Give a longer step."


class Times:
    """Reads a column of numbers, dates, durations, periods or ordered categories.

    ``levels`` are its distinct entries in order, and ``values`` the same as plain times. Ordered
    categories are ``ranked`` 0, 1, 2, …, unless they are times themselves and not ``by_rank``.
    """

    def __init__(self, name: Hashable, frame: pd.DataFrame, *, by_rank: bool = False) -> None:
        values = column(frame, name)
        self.name, self.subject, levels = name, f"Column {name!r}", distinct(values)
        ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
        self._dated = isinstance(levels, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex)
        self.ranked = ordered and (by_rank or not (self._dated or levels.dtype.kind in "iuf"))
        self.levels = levels if self.ranked else levels.sort_values()
        self.frame = self.levels.to_frame(name=name)
        self.values = self.read(self.frame)

    def read(self, frame: pd.DataFrame) -> pd.Index:
        values = column(frame, self.name)
        if self.ranked:
            return pd.Index(positions(values, self.levels, "the fitted categories"))
        values = uncategorized(values)
        if self._dated:
            require_like(times := pd.Index(values), self.levels)
            return times
        if len(values) and values.dtype.kind not in "biuf":
            raise TypeError(
                f"{self.subject} must hold numbers, dates, periods or ordered categories, not "
                f"{values.dtype}. For text, try pandas.to_numeric or pandas.to_datetime."
            )
        floats = finite(values.to_numpy(dtype=float), frame, self.subject)
        return pd.Index(values if values.dtype.kind in "iu" else floats)

    def require(self, count: int, least: int) -> None:
        if count < least:
            raise ValueError(
                f"The term on {self.name!r} needs at least {least} times, not {count}."
            )

    def calendar(self, step: Step | None) -> Calendar:
        """That of ``step``, or else of the one step that the times leave no doubt about."""
        self.require(len(self.values), 2)
        if (calendar := calendar_of(self.values, step, self.subject)) is None:
            raise unclear(self.values, self.subject, "For uneven times, use random_walk.")
        return calendar

    def places(self, frame: pd.DataFrame, calendar: Calendar, on_steps: bool) -> Floats:
        """Where each row lies. If they must be ``on_steps``, those are whole numbers."""
        values = self.read(frame)
        places = calendar.steps(values) if on_steps else calendar.places(values)
        if not (on_steps or calendar.exact):
            places = np.where(np.isnan(steps := calendar.steps(values)), places, steps)
        if (between := np.isnan(places)).any():
            advice = "Round the times, or give another step=."
            if (code := code_of(self.values)) and code.decode(values).hasnans:
                advice = (
                    f"It was read as dates, from {self.values[0]} to {self.values[-1]}, and there "
                    "is no such date. If these are plain numbers, centre them before the fit."
                )
            raise ValueError(
                f"{self.subject} must move in whole steps, but falls between them at "
                f"{rows_of(frame, between)}. {advice}"
            )
        return places


class Axis:
    """The ``levels`` of a column, and their ``times`` on a line.

    With a ``step``, those are whole numbers from 0. An ``even`` axis has all of them.
    """

    def __init__(
        self, name: Hashable, frame: pd.DataFrame, least: int, step: Step | None, *, even: bool
    ) -> None:
        self._source = source = Times(name, frame)
        self._on_steps = even or step is not None
        source.require(len(source.values), 2)
        self._calendar = source.calendar(step) if self._on_steps else line_of(source.values)
        self.times, first = np.unique(self.read(source.frame), return_index=True)
        self.levels = source.levels[first]
        if even:
            count = int((steps := whole_steps(self.times))[-1]) + 1
            require_memory(BYTES_A_STEP * count, f"A series of {count:,} steps", LONGER_STEP)
            self.times = np.arange(float(count))
            self.levels = self._calendar.filled(self.levels, steps)
        source.require(len(self.times), least)

    def read(self, frame: pd.DataFrame) -> Floats:
        return self._source.places(frame, self._calendar, self._on_steps)


def whole_steps(places: Floats) -> Ints:
    """Rounded down. Any that would overflow stay far enough to be refused for memory."""
    return np.floor(places.clip(-(2.0**60), 2.0**60)).astype(np.int64)
