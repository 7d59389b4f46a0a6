"""A chain's components, and the diagnostics of its residuals."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from gmrf._checks import as_count, require_type
from gmrf._errors import listing
from gmrf._types import Floats
from gmrf.plot import _style as style
from gmrf.plot._band import band
from gmrf.plot._estimates import half_width
from gmrf.plot._places import drawable_index, place_along
from gmrf.plot._thinning import MOST_POINTS, outline

if TYPE_CHECKING:
    from gmrf.chains import MarkovChain

_MOST_PANELS = 12
_LEAST_RESIDUALS = 3
_QUANTILES = 500  # drawn, with every one in the tails


def components(
    chain: "MarkovChain",
    y: ArrayLike,
    ax: Sequence[Axes] | None = None,
    *,
    series: Hashable = None,
    level: float = 0.95,
    step: Any = None,
    times: Any = None,
) -> np.ndarray:
    """The data with their smoothed signal, and below them what each component adds to it.

    Parameters
    ----------
    chain : MarkovChain
    y, step, times
        As for `MarkovChain.smooth`.
    ax : sequence of Axes, optional
        One more than ``chain.smooth(y).components`` has for the series.
    series : name, optional
        Which column of y, by default the first.
    level : float
        The probability inside each interval.

    Examples
    --------
    >>> from gmrf import chains
    >>> chain = chains.level() + chains.seasonal(4)
    >>> [panel.get_ylabel() for panel in components(chain, np.arange(12) % 4)]
    ['y', 'level', 'seasonal']
    """
    values, column, name = _observed(chain, y, series, step, times)
    smoothed = chain.smooth(y, step=step, times=times)
    parts, p = smoothed.components, len(smoothed.signal.names)
    shown = range(column, len(parts.names), p)
    if ax is None and len(shown) >= _MOST_PANELS:
        raise ValueError(
            f"{len(shown):,} components are too many for one picture. Draw some of them with "
            "band(chain.smooth(y).components, state=name)."
        )
    rows = 1 + len(shown)
    panels = style.panels_for(ax, rows, (7.5, 1.2 + 1.35 * rows), rows, sharex=True)
    options: dict[str, Any] = {"level": level, "color": style.BLUE, "legend": False}
    band(smoothed.signal, ax=panels[0], state=smoothed.signal.names[column], **options)
    panels[0].set_ylabel(style.name_of(name))
    _draw_values(panels[0], smoothed.index, values)
    for panel, i in zip(panels[1:], shown, strict=True):
        label = parts.names[i] if p == 1 else parts.names[i][0]  # type: ignore[index]
        band(parts, ax=panel, state=parts.names[i], **options).set_ylabel(style.name_of(label))
    for panel in panels[:-1]:
        panel.set_xlabel("")
    return panels


def diagnostics(
    chain: "MarkovChain",
    y: ArrayLike,
    ax: Sequence[Axes] | None = None,
    *,
    series: Hashable = None,
    lags: int | None = None,
    level: float = 0.95,
    step: Any = None,
    times: Any = None,
) -> np.ndarray:
    """Four views of the standardised residuals, which a right model leaves independent and N(0, 1).

    They are the residuals in time, their autocorrelations, their histogram and their quantiles.
    Grey marks where each single value falls with probability ``level``. ``lags`` is by default two
    seasons, or ten. The other arguments are those of `components`, with four axes.

    Examples
    --------
    >>> from gmrf import chains
    >>> len(diagnostics(chains.level(), np.sin(np.arange(30.0))))
    4
    """
    from gmrf.chains import autocorrelations, usual_lags

    (_, column, _), width = _observed(chain, y, series, step, times), half_width(level)
    filtered = chain.filter(y, step=step, times=times)
    errors, index = filtered.residuals[:, column], pd.Index(filtered.index)
    if times is not None:
        errors, index = errors[order := index.argsort(kind="stable")], index[order]
    ranked = np.sort(errors[~np.isnan(errors)])
    if (n := len(ranked)) < _LEAST_RESIDUALS:
        raise ValueError(f"y leaves {n} residual(s), which is too few to draw.")
    lags = usual_lags(chain._model, n) if lags is None else min(as_count(lags, "lags", 1), n - 1)
    in_time, by_lag, histogram, quantiles = panels = style.panels_for(ax, 4, (9, 5.6), rows=2)
    grey: dict[str, Any] = {"color": style.GREY, "alpha": 0.25, "linewidth": 0}

    _draw_values(in_time, index, errors, color=style.BLUE, linestyle="-", linewidth=0.6)
    in_time.axhspan(-width, width, **grey)
    in_time.set(ylabel="residual", xlabel=style.name_of(index.name or "time"))

    (r, var), at = autocorrelations(errors, lags), np.arange(1, lags + 1)
    limit = width * np.sqrt(np.r_[var, var[-1]])
    by_lag.fill_between(np.arange(lags + 1) + 0.5, -limit, limit, step="post", **grey)
    by_lag.bar(at, r, width=0.4, color=style.BLUE)
    by_lag.axhline(0, color=style.INK, linewidth=0.6)
    by_lag.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_lag.set(xlabel="lag", ylabel="autocorrelation")

    bins = min(round(2 * n ** (1 / 3)) + 2, 80)
    histogram.hist(ranked, bins, density=True, color=style.BLUE, alpha=0.6)
    x = np.linspace(min(ranked[0], -3.5), max(ranked[-1], 3.5), 300)
    histogram.plot(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), color=style.INK, linewidth=1)
    histogram.set(xlabel="residual", ylabel="density")

    low = np.unique(np.geomspace(1, (n + 1) / 2, _QUANTILES).round())
    rank = np.arange(1, n + 1) if n <= _QUANTILES else np.union1d(low, n + 1 - low).astype(int)
    normal = ndtri((rank - 0.375) / (n + 0.25))
    tails = (ndtri(betaincinv(rank, n + 1 - rank, 0.5 + side * level / 2)) for side in (-1, 1))
    quantiles.fill_between(normal, *tails, **grey)
    quantiles.plot(normal, ranked[rank - 1], ".", color=style.BLUE, markersize=4)
    quantiles.set(xlabel="normal quantile", ylabel="residual")
    return panels


def _observed(
    chain: Any, y: Any, series: Hashable, step: Any, times: Any
) -> tuple[Floats, int, Hashable]:
    """One series on the rows of the chain's results, with its position and name."""
    from gmrf.chains import MarkovChain

    require_type(chain, MarkovChain, "chain must be a MarkovChain")
    read = chain._read(y, step, times)
    if series is not None and not (isinstance(series, Hashable) and series in read.names):
        raise ValueError(f"There is no series {series!r:.40}. y has {listing(read.names)}.")
    column = 0 if series is None else read.names.index(series)
    return read.by_row(read.values)[:, column].astype(float), column, read.names[column]


def _draw_values(ax: Axes, index: Any, values: Floats, **options: Any) -> None:
    places = place_along(ax, drawable_index(pd.Index(index)))[0]
    order = np.argsort(places, kind="stable")
    look: dict[str, Any] = {"color": style.INK, "marker": ".", "markersize": 2.5, "linestyle": ""}
    look |= options
    if len(values) > MOST_POINTS:
        look |= {"marker": "", "linestyle": "-", "linewidth": 0.4, "zorder": 0.5}
    ax.plot(*outline(places[order], values[order]), **look)
