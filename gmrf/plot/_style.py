"""What the pictures share: colours, new axes, colour bars and the user's text."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap

from gmrf._checks import require_type

# From Okabe and Ito's palette, which stays distinct under each kind of colour blindness.
BLUE, ORANGE, YELLOW, GREEN = "#0072B2", "#E69F00", "#F0E442", "#009E73"
# For groups: that palette, and then more from Paul Tol's.
GROUPS = [BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", "#D55E00", YELLOW, "#332288", "#882255"]
GROUPS += ["#999933", "#000000", "#BBBBBB"]
INK, GREY = "#222222", "#999999"
# No map reaches white, which is kept for an exact zero.
SIGNED = mpl.colormaps["coolwarm"]
SIGNED_LINES = LinearSegmentedColormap.from_list("signed", ["#1F3FB0", "#B8B8B8", "#B40426"])
DENSITY = ListedColormap(mpl.colormaps["Blues"](np.linspace(0.5, 1, 128)))

_LONGEST_NAME = 28


def axes_for(ax: Axes | None, size: tuple[float, float], **options: Any) -> Any:
    """The user's axes, or those of a new figure of this size in inches."""
    if ax is None:
        return panels_for(None, 1, size, subplot_kw=options)[0]
    require_type(ax, Axes, "ax must be one matplotlib Axes")
    return ax


def panels_for(
    ax: Any, count: int, size: tuple[float, float], rows: int = 1, **options: Any
) -> np.ndarray:
    """An array of the user's axes, or of ``count`` new ones in so many rows."""
    if ax is None:
        import matplotlib.pyplot as plt  # with axes of the user's own, pyplot is never needed

        options = {"figsize": size, "layout": "compressed", **options}
        figure, grid = plt.subplots(rows, -(-count // rows), squeeze=False, **options)
        for spare in grid.flat[count:]:
            spare.remove()
        figure.align_ylabels()
        return grid.flat[:count]
    panels = np.ravel(np.array(ax, dtype=object))
    if len(panels) != count or not all(isinstance(panel, Axes) for panel in panels):
        raise ValueError(f"ax must hold {count} axes, such as those of plt.subplots(1, {count}).")
    return panels


def side_in_points(ax: Any, extent: Any = 1) -> float:
    """Of a unit square, where a picture of this width and height is as large as the axes allow."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return min(box.size / extent) * 72 / ax.figure.dpi


def colour_bar(ax: Any, colours: Any, label: str, **options: Any) -> Any:
    return ax.figure.colorbar(colours, ax=ax, label=label, **{"fraction": 0.05, **options})


def plain(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$") if mpl.rcParams["text.parse_math"] else str(text)


def name_of(label: Any) -> str:
    """A label as short, plain text."""
    return plain(short_name(label))


def short_name(label: Any) -> str:
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = " ".join(text.removesuffix(" 00:00:00").split())
    half = _LONGEST_NAME // 2  # long names often differ only in their ends
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def name_ticks(axis: Any, labels: Sequence[Any], most: int, **text: Any) -> None:
    """Name up to ``most`` evenly spaced positions along an axis."""
    ticks = range(0, len(labels), -(-len(labels) // most))
    names = [name_of(labels[i]) for i in ticks]
    if axis.axis_name == "x" and max(map(len, names)) * len(names) > 24:
        text |= {"rotation": 90}
    axis.set_ticks(ticks, names, **text)


def thickened(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The corners of a box, grown until its thinnest side leaves room for ticks and a label."""
    half = np.maximum(high - low, 0.4 * (high - low).max()) / 2
    return np.array([(low + high) / 2 - half, (low + high) / 2 + half])
