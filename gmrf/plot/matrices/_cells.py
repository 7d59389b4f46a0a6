"""What the pictures of matrices share: sizes, colour scales, numbers in cells and names on axes."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter, LogLocator, MaxNLocator

from gmrf._labels import Labels
from gmrf._types import Floats, Ints
from gmrf.plot import _style as style

MOST_BLOCKS = 200  # along a side, so that each covers a pixel even on a small screen
_LETTER = 8.0  # points along an axis, with room for the margins that a layout will take
MOST_NAMES, MOST_NUMBERS = 25, 12


def signed_colours(cells: int) -> ListedColormap:
    """The weakest entry still shows its sign, in a stronger colour if its cell is tiny."""
    faintest = 0.25 if cells <= 100 else 0.5
    blues, reds = mpl.colormaps["Blues"], mpl.colormaps["Reds"]
    return ListedColormap(
        np.r_[blues(np.linspace(0.9, faintest, 128)), reds(np.linspace(faintest, 0.9, 128))]
    )


def figure_size(
    names: Sequence[Any], panels: int, width: float, height: float
) -> tuple[float, float]:
    """In inches. Long names get room of their own, so that the cells keep their size."""
    longest = max(len(style.name_of(x)) for x in names) if len(names) <= MOST_NAMES else 0
    margin = 0.075 * max(longest - 5, 0)
    return width + panels * margin, height + margin


def fix_margins(ax: Any, bar: Axes, least: Floats) -> Floats:
    """Lay out a figure of one matrix by hand, which halves a redraw and holds the axes still.

    Returns the inches that the names take on the left and below, which are ``least`` or more.
    """
    room = []
    for axis in (ax.yaxis, ax.xaxis):
        names = getattr(axis.get_major_formatter(), "seq", ())
        look = axis.get_major_ticks(1)[0].label1
        is_across = axis is ax.yaxis or look.get_rotation()
        letters = max(map(len, names), default=0) if is_across else 2
        room.append(0.45 + 0.62 * letters * look.get_size() / 72)
    size = ax.figure.get_size_inches()
    margins = np.minimum(np.maximum(least, room), size / 3)
    (left, bottom), (right, top) = margins / size, 1 - np.array([1.4, 0.55]) / size
    ax.figure.set_layout_engine("none")
    ax.set_position((left, bottom, right - left, top - bottom))
    bar.set_position((right + 0.15 / size[0], bottom, 0.25 / size[0], top - bottom))
    return margins


def block_shares(counts: Ints, shape: tuple[int, int], sides: Sequence[int]) -> Floats:
    """Each block's count as a share of its entries. The last each way may be cut short."""
    heights, widths = (np.diff(np.r_[0:n:side, n]) for n, side in zip(shape, sides, strict=True))
    return counts / np.outer(heights, widths)


def share_norm(shares: Floats) -> LogNorm:
    most = shares.max() or 1.0
    return LogNorm(min(shares.min(where=shares > 0, initial=1), most / 10), most)


class _TicksInView(LogLocator):
    """LogLocator goes a decade past each end, and even hidden ticks take time to build."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        return ticks[(ticks > min(vmin, vmax) / 1.01) & (ticks < max(vmin, vmax) * 1.01)]


def label_shares(bar: Any, rows: int, columns: int) -> None:
    """For the bar of a ``share_norm``."""
    bar.set_label(f"non-zero share of a {rows:,} × {columns:,} block")
    bar.locator = _TicksInView(subs=(1, 2, 5) if bar.norm.vmax < 300 * bar.norm.vmin else (1,))
    bar.formatter = FuncFormatter(_percent)
    bar.minorticks_off()


def _percent(share: float, _: Any) -> str:
    return f"{np.format_float_positional(100 * share, 9, trim='-')}%"


def number(value: float, digits: int) -> str:
    digits += 2 <= digits < 3 and 99.5 <= abs(value) < 999.5  # shorter than 1.2e2
    return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("-", "−")


def write_numbers(
    ax: Axes, values: Floats, corner: tuple[int, int], scale: float, points: float
) -> list[Text]:
    """Each non-zero in its cell, which is ``points`` wide. ``corner`` is the first cell."""
    where = np.argwhere(values)
    numbers = [number(values[i, j], 3 if points > 35 else 2) for i, j in where]
    size = min(9, 1.4 * points / max(map(len, numbers), default=1))
    look: dict[str, Any] = {"ha": "center", "va": "center", "clip_on": True, "in_layout": False}
    inks = ["white" if abs(values[i, j]) > 0.6 * scale else style.INK for i, j in where]
    return [
        ax.text(j, i, text, color=ink, size=size, **look)
        for (i, j), text, ink in zip(where + corner, numbers, inks, strict=True)
    ]


def name_axis(axis: Any, labels: Labels, shown: range, title: str = "variable") -> None:
    """Name the variables in ``shown`` if they are few, and otherwise give some positions."""
    if len(shown) <= (MOST_NUMBERS if labels.is_default else MOST_NAMES):
        names = [style.name_of(x) for x in labels[shown.start : shown.stop]]
        return put_names(axis, shown, names, title)
    if (first := _first_of_run(labels)) is None:
        first, title = 0, "position of variable"
    locator = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True)
    rounded = map(int, locator.tick_values(shown[0] + first, shown[-1] + first))
    ticks = [tick for tick in rounded if tick - first in shown]
    put_names(axis, [t - first for t in ticks], [f"{t:,}" for t in ticks], title, turn=False)


def _first_of_run(labels: Labels) -> int | None:
    """The first label, if they are consecutive integers."""
    if labels.is_default:
        return 0
    first, last = labels[0], labels[-1]
    is_run = type(first) is type(last) is int and last - first == len(labels) - 1
    return first if is_run and labels == Labels(len(labels), np.arange(first, last + 1)) else None


def put_names(
    axis: Any, places: Sequence[float], names: list[str], title: str, turn: bool = True
) -> None:
    lengths, span = np.array([len(name) for name in names]), np.ptp(axis.get_view_interval())
    # The letters that the axis would need room for, if no two names are to touch.
    letters = (span * (lengths[:-1] + lengths[1:]) / 2 / np.diff(places)).max(initial=0)
    is_tight = letters * _LETTER > style.side_in_points(axis.axes)
    axis.set_major_locator(FixedLocator(places))
    axis.set_major_formatter(FixedFormatter(names))
    axis.set_tick_params(
        labelsize="x-small" if len(names) > 12 else "small" if is_tight else "medium",
        labelrotation=90 if turn and axis.axis_name == "x" and is_tight else 0,
    )
    axis.set_label_text(title)
