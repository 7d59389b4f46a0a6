"""The types that a saved label may have, and how each is made of integers, floats and texts."""

import datetime as dt
import struct
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from gmrf._types import Ints

# Reads the bytes of a NumPy date or duration, several times faster than its own view().
_INT64 = struct.Struct("q").unpack


class Composite(NamedTuple):
    parts: tuple[type, ...]
    split: Callable[[Any], tuple[Any, ...]]
    join: Callable[..., Any]
    # A pandas index from an array of first parts and one of each other part, which is far quicker.
    join_all: Callable[..., Any] | None = None


def _pandas() -> Any:
    return import_module("pandas")


def _zone(moment: dt.datetime) -> str | float:
    """Nothing, the name of its time zone, or else its offset from UTC in seconds."""
    if (zone := moment.tzinfo) is None:
        return ""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    return "" if (offset := moment.utcoffset()) is None else offset.total_seconds()


def _tzinfo(zone: str | float) -> dt.tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))


def _datetime(text: str, zone: str | float) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    return moment if zone == "" else moment.astimezone(_tzinfo(zone))


def _timestamps(ticks: Ints, unit: str, zone: str | float) -> Any:
    return _in_zone(_pandas().DatetimeIndex(_counted(ticks, np.datetime64, unit)), zone)


def _timestamp(ticks: int, unit: str, zone: str | float) -> Any:
    return _in_zone(_pandas().Timestamp(np.datetime64(ticks, unit)), zone)  # type: ignore[call-overload]


def _in_zone(utc: Any, zone: str | float) -> Any:
    return utc if zone == "" else utc.tz_localize(dt.UTC).tz_convert(_tzinfo(zone))


def _counted(ticks: Ints, kind: Any, unit: str) -> np.ndarray:
    return ticks.view(kind(0, unit).dtype)


def _ticks(value: Any) -> tuple[int, str]:
    unit, step = np.datetime_data(value.dtype)
    return _INT64(value)[0] * step, unit


COMPOSITES = {
    "none": Composite((int,), lambda _: (0,), lambda _: None),
    "bool": Composite((int,), lambda x: (int(x),), bool),
    "bigint": Composite((str,), lambda x: (hex(x),), lambda text: int(text, 16)),
    "bytes": Composite((str,), lambda x: (x.hex(),), bytes.fromhex),
    "complex": Composite((float, float), lambda x: (x.real, x.imag), complex),
    "decimal": Composite((str,), lambda x: (str(x),), Decimal),
    "fraction": Composite((int, int), Fraction.as_integer_ratio, Fraction),
    "uuid": Composite((str,), lambda x: (x.hex,), UUID),
    "date": Composite((int,), lambda x: (x.toordinal(),), dt.date.fromordinal),
    "time": Composite((str,), lambda x: (x.isoformat(),), dt.time.fromisoformat),
    "datetime": Composite((str, object), lambda x: (x.isoformat(), _zone(x)), _datetime),
    "timedelta": Composite((int,) * 3, lambda x: (x.days, x.seconds, x.microseconds), dt.timedelta),
    "datetime64": Composite((int, str), _ticks, np.datetime64),
    "timedelta64": Composite((int, str), _ticks, np.timedelta64),
    "timestamp": Composite(
        (int, str, object), lambda x: (_INT64(x.asm8)[0], x.unit, _zone(x)), _timestamp, _timestamps
    ),
    "duration": Composite(
        (int, str),
        lambda x: _ticks(x.asm8),
        lambda ticks, unit: _pandas().Timedelta(np.timedelta64(ticks, unit)),
        lambda ticks, unit: _pandas().TimedeltaIndex(_counted(ticks, np.timedelta64, unit)),
    ),
    "period": Composite(
        (int, str),
        lambda x: (x.ordinal, x.freqstr),
        lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
        lambda ordinals, freq: _pandas().PeriodIndex.from_ordinals(ordinals, freq=freq),
    ),
    "interval": Composite(
        (object, object, str),
        lambda x: (x.left, x.right, x.closed),
        lambda *parts: _pandas().Interval(*parts),
    ),
}

# By package and name, so that looking a type up imports nothing.
_KIND_OF = {
    **{f"builtins.{kind}": kind for kind in ("int", "float", "str", "bool", "bytes", "complex")},
    **{f"builtins.{kind}": kind for kind in ("tuple", "frozenset")},
    **{f"datetime.{kind}": kind for kind in ("date", "time", "datetime", "timedelta")},
    **{f"numpy.{kind}": kind for kind in ("bool", "datetime64", "timedelta64")},
    "builtins.NoneType": "none",
    "decimal.Decimal": "decimal",
    "fractions.Fraction": "fraction",
    "uuid.UUID": "uuid",
    "numpy.integer": "int",
    "numpy.float16": "float",
    "numpy.float32": "float",
    "pandas.Timestamp": "timestamp",
    "pandas.Timedelta": "duration",
    "pandas.Period": "period",
    "pandas.Interval": "interval",
    "pandas.NaTType": "",  # it passes for a datetime
}


def kind_of(cls: type) -> str:
    """A subclass, such as a named tuple, is saved as the plain value that it equals."""
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in cls.__mro__)
    if kind := next((_KIND_OF[name] for name in names if name in _KIND_OF), ""):
        return kind
    raise TypeError(
        f"A label of type {cls.__name__} cannot be saved. Numbers, strings, dates, times and "
        "tuples of them can: use .relabel() first."
    )
