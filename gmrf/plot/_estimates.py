"""Estimates with their intervals: along an axis, or one to a row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gmrf._checks import as_count, as_floats, as_number, as_vector
from gmrf._errors import listing
from gmrf._labels import as_labels
from gmrf._types import At, Floats
from gmrf.field import GMRF, Moments
from gmrf.plot import _style as style

_MOST_POINTS = 4000  # along a curve: more than a printed page resolves


class _Estimates(NamedTuple):
    index: pd.Index
    mean: Floats
    std: Floats
    name: Any = "value"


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
    width = _half_width(level)
    index, mean, std, name = _estimates(g, at, state)
    if x is not None:
        if np.ndim(x) != 1 or np.size(x) != len(mean):
            raise ValueError(f"x must have shape ({len(mean)},), but has shape {np.shape(x)}.")
        index = pd.Index(x, name=getattr(x, "name", None) or "x")
    places = _places(index)
    ax = style.axes_for(ax, (6.8, 3.2))
    if places is None:
        places = np.arange(len(index))
        style.name_ticks(ax.xaxis, index, 12)
    elif places.dtype.kind == "M":
        ax.xaxis.update_units(places)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif places.dtype.kind in "iu" and not ax.has_data():
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    order = np.argsort(places, kind="stable")
    places, mean = places[order], mean[order]
    spread = width * np.where(np.isfinite(std), std, np.nan)[order]

    text = "mean" if label is None else style.plain(label)
    (line,) = ax.plot(*outline(places, mean), color=color, linewidth=1.3, label=text)
    if len(mean) == 1:  # a band needs two points
        ax.errorbar(places, mean, spread, fmt="o", color=line.get_color())
    ax.fill_between(
        *_envelope(places, mean - spread, mean + spread),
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


def coefficients(
    model: Any,
    ax: Axes | None = None,
    *,
    names: Sequence[Any] | None = None,
    most: int = 30,
    level: float = 0.95,
    std: ArrayLike | None = None,
) -> Axes:
    """Each coefficient as a point with its interval. A hollow one's interval holds zero.

    Parameters
    ----------
    model : a fitted BayesianRegression, the result of ``gmrf.fit``, a GMRF or a DataFrame
    ax : Axes, optional
    names : sequence, optional
        One for each coefficient. By default those of the model's features.
    most : int
        Of more coefficients than this, it draws those that lie most standard deviations from zero.
    level : float
        The probability inside an interval.
    std : array, optional
        Standard deviations to use for a regression, such as those of ``estimate_coef_std()``.

    Examples
    --------
    >>> g = GMRF([[4.0, 0.0], [0.0, 1.0]], mean=[2.0, -1.0], labels=["age", "dose"])
    >>> [name.get_text() for name in coefficients(g).get_yticklabels()]
    ['age', 'dose']
    """
    width, most = _half_width(level), as_count(most, "most", least=1)
    index, mean, spread, _ = _coefficients(model, std)
    if names is not None and len(names) != len(mean):
        raise ValueError(f"There are {len(mean):,} coefficients, but {len(names):,} names.")
    shown = np.arange(len(mean))
    if len(mean) > most:
        with np.errstate(divide="ignore", invalid="ignore"):
            shown = np.argpartition(-np.abs(mean) / spread, most)[:most]
        shown = shown[np.argsort(-mean[shown], kind="stable")]
    ax = style.axes_for(ax, (5.6, 1.2 + 0.2 * max(len(shown), 5)))
    if len(mean) > most:
        ax.set_title(f"The {most} of {len(mean):,} most clearly away from zero", size="medium")
    rows, mean, spread = np.arange(len(shown)), mean[shown], width * spread[shown]
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    ax.hlines(rows, mean - spread, mean + spread, color=style.BLUE, linewidth=1.5)
    faces = np.where(np.abs(mean) > spread, style.BLUE, "white")
    ax.scatter(mean, rows, s=24, c=faces, edgecolors=style.BLUE, zorder=3)
    index = index if names is None else pd.Index(list(names), tupleize_cols=False)
    style.name_ticks(ax.yaxis, index[shown], len(shown))
    ax.set(ylim=(len(shown) - 0.4, -0.6), ylabel="coefficient")
    ax.set_xlabel(f"estimate and {100 * level:g}% interval")
    return ax


def outline(x: np.ndarray, y: Floats) -> tuple[np.ndarray, Floats]:
    """A curve over sorted x with few enough points to draw, and every peak kept."""
    if len(x) <= _MOST_POINTS:
        return x, y
    x, low, high = _envelope(x, y, y)
    return np.repeat(x, 2), np.c_[low, high].ravel()


def _envelope(x: np.ndarray, low: Floats, high: Floats) -> tuple[np.ndarray, Floats, Floats]:
    """The least of ``low`` and greatest of ``high`` over each short stretch of sorted x."""
    if len(x) <= _MOST_POINTS:
        return x, low, high
    along = (x - x[0]).astype(float)
    starts = np.searchsorted(along, np.linspace(0, along[-1], _MOST_POINTS // 2))
    starts = np.unique(np.r_[starts, starts[1:] - 1].clip(min=0))  # both ends of any long gap
    return x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


def _half_width(level: float) -> float:
    """Of an interval, in standard deviations."""
    if not 0 < as_number(level, "level") < 1:
        raise ValueError(f"level must be a probability between 0 and 1, such as 0.95, not {level}.")
    return float(ndtri(0.5 + level / 2))


def _places(index: pd.Index) -> np.ndarray | None:
    """Numbers or dates to draw at, or None for labels that are neither."""
    index = index.infer_objects()
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type == "date":
        index = pd.DatetimeIndex(index)
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None).to_numpy()
    if index.dtype.kind == "f" or (index.dtype.kind in "iu" and index.hasnans):
        return as_floats(index, "x")
    return index.to_numpy() if index.dtype.kind in "iu" else None


def _estimates(source: Any, at: At = None, state: Any = None) -> _Estimates:
    is_chain = hasattr(source, "names") and hasattr(source, "std")
    if state is not None and not is_chain:
        raise ValueError("state picks from a chain's result. To pick variables here, use at.")
    if isinstance(source, GMRF | Moments):
        labels = source.labels if at is None else source.labels.take(source.labels.positions(at))
        found = _Estimates(labels.to_index(), source.mean(at=at), source.std(at=at))
    else:
        found = _of_chain(source, state) if is_chain else _of_table(source)
        if at is not None:
            rows = as_labels(found.index).positions(at)
            found = _Estimates(found.index[rows], found.mean[rows], found.std[rows], found.name)
    if not len(found.mean):
        raise ValueError("There are no values, so there is nothing to draw.")
    return found


def _of_chain(result: Any, state: Any) -> _Estimates:
    names = list(result.names)
    if state in names:
        column = names.index(state)
    elif state is None or (isinstance(state, int | np.integer) and 0 <= state < len(names)):
        column = int(state or 0)
    else:
        raise ValueError(f"There is no state {state!r}. The states are {listing(names, 12)}.")
    index = pd.Index(result.index)
    index = index.to_flat_index().rename(index.name or "time")
    name = names[column] if isinstance(names[column], str) else f"state {names[column]}"
    return _Estimates(index, result.mean[:, column], np.sqrt(result.var[:, column]), name)


def _of_table(table: Any) -> _Estimates:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            "Expected a GMRF, a fitted model, a chain's result or a DataFrame of estimates, "
            f"not {type(table).__name__}."
        )
    centre = "estimate" if "estimate" in table else "mean"
    if centre not in table or "sd" not in table:
        raise ValueError(
            "The table needs the columns 'sd' and 'mean' or 'estimate', "
            f"but has {listing(table.columns)}."
        )
    mean, std = (table[c].to_numpy(dtype=float, na_value=np.nan) for c in (centre, "sd"))
    return _Estimates(table.index, mean, std, "estimate")


def _coefficients(model: Any, std: Any) -> _Estimates:
    if not hasattr(model, "get_params"):
        if std is not None:
            raise ValueError("std is for a regression. Any other model gives its own.")
        return _estimates(getattr(model, "fixed", model))
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    mean = model.coef_
    names = getattr(model, "feature_names_in_", range(len(mean)))
    std = model.coef_std_ if std is None else as_vector(std, len(mean), "std")
    return _Estimates(pd.Index(names), mean, std)
