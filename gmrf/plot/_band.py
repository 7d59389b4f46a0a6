"""A mean and its interval along an axis."""

from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gmrf._checks import as_flag, as_floats
from gmrf._types import At
from gmrf.plot import _style as style
from gmrf.plot._estimates import estimates, half_width
from gmrf.plot._thinning import MOST_POINTS, envelope, outline


def band(
    g: Any,
    x: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    at: At = None,
    state: Any = None,
    level: float = 0.95,
    label: str | None = None,
    color: Any = None,
    legend: bool = True,
) -> Axes:
    """The mean as a line, inside its pointwise interval.

    Parameters
    ----------
    g : GMRF, Moments, a chain's result, or a DataFrame with ``mean`` or ``estimate`` and ``sd``
    x : array, optional
        Where each value lies. By default its label, or the index of the chain's data.
    ax : Axes, optional
        A further band on the same axes takes the next colour.
    at : labels, optional
        The variables or rows to draw.
    state : name or position, optional
        Which of a chain's states to draw, by default the first.
    level : float
        The probability inside the interval.
    label, color : optional
        For the legend, and for both line and interval.
    legend : bool

    Examples
    --------
    >>> from gmrf import priors
    >>> g = priors.random_walk(50).observe([0.0, 3.0], at=[5, 40], noise_var=0.1)
    >>> band(g).get_legend().get_texts()[0].get_text()
    'mean'
    """
    if isinstance(x, Axes) and ax is None:
        x, ax = None, x
    width, legend = half_width(level), as_flag(legend, "legend")
    if color is not None and not (
        isinstance(color, str | tuple | list | np.ndarray) and is_color_like(color)
    ):
        raise ValueError(f"color must be a matplotlib colour, such as 'C1', not {color!r:.40}.")
    index, mean, std, name = estimates(g, at, state)
    index, places = _places(index if x is None else _as_index(x, len(mean)))
    ax = style.axes_for(ax, (6.8, 3.2))
    if places is None:
        places = np.arange(len(index))
        style.name_ticks(ax.xaxis, index, 12)
    elif places.dtype.kind == "M":
        ax.xaxis.update_units(places)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif places.dtype.kind in "iu" and not ax.has_data():
        ax.xaxis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
    order = np.argsort(places, kind="stable")
    places, mean = places[order], mean[order]
    spread = width * np.where(np.isfinite(std), std, np.nan)[order]

    text = "mean" if label is None else style.plain(label)
    (line,) = ax.plot(*outline(places, mean), color=color, linewidth=1.3, label=text)
    known = np.r_[False, ~np.isnan(mean), False]
    if len(alone := np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:])):
        alone = alone[:: 1 + len(alone) // MOST_POINTS]  # a line and a band both need two points
        ax.errorbar(places[alone], mean[alone], spread[alone], fmt=".", color=line.get_color())
    ax.fill_between(
        *envelope(places, mean - spread, mean + spread),
        color=line.get_color(),
        alpha=0.25,
        linewidth=0,
        label=f"{100 * level:g}% interval" if ax.get_legend() is None else None,
    )
    ax.set_xlabel(ax.get_xlabel() or style.name_of(index.name or "variable"))
    ax.set_ylabel(ax.get_ylabel() or style.name_of(name))
    ax.margins(x=0.01)
    if legend:
        ax.legend(loc="best", fontsize="small")
    return ax


def _as_index(x: Any, n: int) -> pd.Index:
    shape = x.shape if hasattr(x, "shape") else (len(x),) if isinstance(x, Sized) else ()
    if shape != (n,) or isinstance(x, str):
        raise ValueError(f"x must have shape ({n},), with a place for each value, not {shape}.")
    return pd.Index(x, name=getattr(x, "name", None) or "x", tupleize_cols=False)


def _places(index: pd.Index) -> tuple[pd.Index, np.ndarray | None]:
    """The index as it is drawn, and its numbers or dates: None for labels that are neither."""
    index = index.infer_objects()
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type == "date":
        index = pd.DatetimeIndex(index)
    if index.dtype.kind in "mM" and index.hasnans:
        raise ValueError(f"x must have no missing time, but x[{index.isna().argmax()}] is NaT.")
    if isinstance(index, pd.DatetimeIndex):
        return index, index.tz_localize(None).to_numpy()
    if isinstance(index, pd.TimedeltaIndex):
        span = index.max() - index.min()
        unit = next(
            (u for u in ("days", "hours", "minutes") if span >= pd.Timedelta(3, u)), "seconds"
        )
        index = (index / pd.Timedelta(1, unit)).rename(f"{index.name or 'time'} ({unit})")
    if index.dtype.kind == "f" or (index.dtype.kind in "iu" and index.hasnans):
        return index, as_floats(index, "x")
    return index, index.to_numpy() if index.dtype.kind in "iu" else None
