"""An inset with the single entries that a picture of a large matrix is too coarse to show."""

from typing import Any

import numpy as np

from gmrf._types import Bools, Floats, Ints
from gmrf.plot import _style as style
from gmrf.plot.matrices import _cells as cells
from gmrf.plot.matrices._arrangement import Arranged

_MOST_LINES, _WIDEST, _MOST_NUMBERS = 15, 11, 7
_GAP = 3  # columns further apart than this go on separate lines
_MAGNIFIED = 20  # entries along a side, where no row is short enough to draw
_ROOM = 0.36  # of the axes, each way
_SAMPLED = 101
_GOLDEN = (5**0.5 - 1) / 2  # steps of this share do not fall in with a lattice's rows


def draw_stencil(ax: Any, shown: Arranged, filled: Bools) -> Any:
    """A typical row, cut into a line for each run of columns: on a lattice, that is its stencil.

    ``filled`` marks the blocks that the picture uses. Returns the inset, if there is room for one.
    """
    matrix, (height, width) = shown.matrix, filled.shape
    is_free = not filled[: int(1.3 * _ROOM * height), int((1 - 1.3 * _ROOM) * width) :].any()
    rows = (len(shown.rows) * ((0.5 + _GOLDEN * np.arange(_SAMPLED)) % 1)).astype(int)
    lengths = matrix.indptr[rows + 1] - matrix.indptr[rows]
    row = int(rows[np.argmax(lengths == np.median(lengths))])
    entries = slice(*matrix.indptr[row : row + 2])
    kept = matrix.data[entries] != 0
    # A precision is symmetric, so what the inset hides is also below the diagonal.
    if shown.rows is not shown.columns or not kept.any():
        return None
    folded = _folded(matrix.indices[entries][kept] - row, matrix.data[entries][kept])
    if not (is_free or (folded and shown.field and not shown.groups)):
        return None
    if folded:
        values, offsets = folded
        kind = "stencil at" if np.array_equal(offsets, -offsets[::-1]) else "row"
        title = f"{kind} {style.name_of(shown.rows[row])}"
        names = [f"{offset:+,}".replace("-", "−") if offset else "0" for offset in offsets]
    else:
        part = slice(min(row, len(shown.rows) - _MAGNIFIED), row + _MAGNIFIED)
        values, names = matrix[part, part].toarray(), []
        title = f"{_MAGNIFIED} × {_MAGNIFIED} near {style.name_of(shown.rows[row])}"
    tall, wide = _ROOM * np.array(values.shape) / max(*values.shape, 3)
    inset, scale = ax.inset_axes((0.97 - wide, 0.92 - tall, wide, tall)), np.abs(values).max()
    look = {"vmin": -scale, "vmax": scale, "interpolation": "none", "aspect": "auto"}
    inset.imshow(np.ma.masked_equal(values, 0), cells.signed_colours(1), **look)
    inset.set(xticks=[], facecolor="white", navigate=False, in_layout=False)
    inset.grid(False)
    inset.xaxis.set_visible(False)  # even one without ticks takes time to draw
    inset.set_yticks(range(len(names)), names, size=7 if len(names) < 10 else 5.5)
    inset.tick_params(length=0, pad=2, colors=style.INK)
    inset.spines[:].set_color(style.INK)
    if max(values.shape) <= _MOST_NUMBERS:
        # A common factor keeps the numbers short enough to read.
        unit = 1.0 if 0.1 <= scale < 1000 else 10 ** (np.floor(np.log10(scale)) - 1)
        title += f", × {cells.number(unit, 1)}" * bool(unit != 1)
        points = style.side_in_points(ax) * wide / values.shape[1]
        cells.write_numbers(inset, values / unit, (0, 0), scale / unit, points)
    inset.set_title(title, size=8, pad=3, loc="right", y=1, color=style.INK)
    return inset


def _folded(offsets: Ints, values: Floats) -> tuple[Floats, Ints] | None:
    """The values on lines, and the offset at the middle of each line. None if they do not fit."""
    starts = np.r_[0, np.flatnonzero(np.diff(offsets) > _GAP) + 1]
    first, last = offsets[starts], offsets[np.r_[starts[1:], len(offsets)] - 1]
    middles = np.where((first <= 0) & (last >= 0), 0, np.trunc((first + last) / 2).astype(int))
    line = np.searchsorted(starts, np.arange(len(offsets)), "right") - 1
    reach = np.abs(offsets - middles[line]).max()
    if len(starts) > _MOST_LINES or 2 * reach + 1 > _WIDEST:
        return None
    folded = np.zeros((len(starts), 2 * reach + 1))
    folded[line, offsets - middles[line] + reach] = values
    return folded, middles
