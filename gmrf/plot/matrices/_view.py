"""The image of a sparse matrix, which is made again for whatever part the axes show."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.image import AxesImage

from gmrf._types import Floats
from gmrf.graph import block_side, window_counts
from gmrf.plot import _style as style
from gmrf.plot.matrices import _cells as cells
from gmrf.plot.matrices._arrangement import Arranged
from gmrf.plot.matrices._stencil import draw_stencil

MOST_ENTRIES = 500  # along a side: with no more, each has its own cell
_OWN_SCALE = 0.95  # the quantile of the sizes off the diagonal at which the colours end
_PLAIN = ListedColormap([style.BLUE])
_NAMES_ALONG = 28  # the names of groups that fit along an axis


class MatrixImage(AxesImage):
    """``values`` is as in ``sparsity``, and ``label`` names them.

    A matrix that ``is_dense`` has no lone entries to bring out, so its colours fade towards zero.
    """

    def __init__(
        self, ax: Any, shown: Arranged, values: bool | None, label: str, is_dense: bool = False
    ) -> None:
        super().__init__(ax, origin="upper", interpolation_stage="rgba", mouseover=False)
        self.shown, self.values, self.quantity = shown, values, label
        self.is_dense = is_dense
        self.whole = range(len(shown.rows)), range(len(shown.columns))
        self.window: tuple[range, range] | None = None
        self.numbers: list[Any] = []
        self.owns_figure, self.was_drawn, self.margins = False, False, np.zeros(2)
        changes = np.flatnonzero(np.diff(shown.groups.of if shown.groups else []))
        self.borders = np.r_[0, changes + 1, len(shown.rows)]

        height, width = shown.matrix.shape
        ax.add_image(self)
        self.set_clip_path(ax.patch)
        ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), facecolor="white")
        ax.set_aspect("equal" if max(height, width) <= 4 * min(height, width) else "auto")
        ax.grid(False)
        self.gaps = ax.add_collection(LineCollection([], colors="white", lw=1), autolim=False)
        if shown.groups:
            for rule, end in ((ax.hlines, width), (ax.vlines, height)):
                rule(self.borders[1:-1] - 0.5, -0.5, end - 0.5, color="0.35", linewidth=0.6)
        self.bar: Any = None  # it waits for the first colours, since each change draws it anew
        self.inset = None
        self.refresh()
        if max(height, width) > MOST_ENTRIES and values is not False:
            self.inset = draw_stencil(ax, shown, np.ma.asarray(self.get_array()).filled(0) != 0)
        ax.format_coord = self.read_out
        for event in ("xlim_changed", "ylim_changed"):
            ax.callbacks.connect(event, self.refresh)

    def draw(self, renderer: Any, *args: Any, **options: Any) -> None:
        self.refresh()  # shared axes and unpickled figures change their limits without a callback
        # A vector file scales the cells itself. Pixels that are too few must blend them.
        is_exact = renderer.option_scale_image() or max(self.get_size()) <= cells.MOST_BLOCKS
        if self.get_interpolation() != (wanted := "none" if is_exact else "antialiased"):
            self.set_interpolation(wanted)
            self.set_interpolation_stage("data" if is_exact else "rgba")  # only colours can blend
        super().draw(renderer, *args, **options)
        self.was_drawn = True

    def refresh(self, _: Any = None) -> None:
        ax: Any = self.axes
        rows, columns = map(_in_view, (ax.get_ylim(), ax.get_xlim()), self.whole)
        if (rows, columns) == self.window:
            return
        self.window = rows, columns
        sides = _side(len(rows)), _side(len(columns))
        has_values = sides == (1, 1) if self.values is None else self.values
        counts, peaks = window_counts(self.shown.matrix, rows, columns, *sides, has_values)
        while self.numbers:
            self.numbers.pop().remove()
        if has_values:
            self._show_values(peaks, rows, columns, is_entries=sides == (1, 1))
        else:
            self._show_shares(cells.block_shares(counts, (len(rows), len(columns)), sides), *sides)
        top, left = rows.start - 0.5, columns.start - 0.5
        bottom, right = top + sides[0] * counts.shape[0], left + sides[1] * counts.shape[1]
        self.set_extent((left, right, bottom, top))
        across = [[(left, y - 0.5), (right, y - 0.5)] for y in rows[1 : cells.MOST_NAMES]]
        down = [[(x - 0.5, top), (x - 0.5, bottom)] for x in columns[1 : cells.MOST_NAMES]]
        self.gaps.set_segments(across + down if max(counts.shape) <= cells.MOST_NAMES else [])
        self._name(ax.yaxis, self.shown.rows, rows, "row")
        self._name(ax.xaxis, self.shown.columns, columns, "column")
        if self.owns_figure and self.was_drawn and len(ax.figure.axes) == 2:
            self.margins = cells.fix_margins(ax, self.bar.ax, self.margins)
        if self.inset is not None:
            self.inset.set_visible(self.window == self.whole)

    def _paint(self, values: Floats, cmap: Any, norm: Normalize) -> None:
        self.set_data(np.ma.masked_equal(values, 0))
        with self.callbacks.blocked():
            self.set(cmap=cmap, norm=norm)
        if self.bar is None:
            self.bar = style.colour_bar(self.axes, self, self.quantity)
        else:
            self.bar.update_normal(self)
        self.bar.ax.set_visible(cmap is not _PLAIN)

    def _show_values(self, peaks: Floats, rows: range, columns: range, is_entries: bool) -> None:
        sizes = np.abs(peaks)
        scale = largest = sizes.max() or 1.0
        if is_entries and max(peaks.shape) > cells.MOST_NUMBERS and not self.is_dense:
            off = sizes[(sizes > 0) & np.not_equal.outer(rows, columns)]
            scale = np.quantile(off, _OWN_SCALE) if len(off) else largest
        scale = largest if largest < 4 * scale else scale
        cmap = style.SIGNED if self.is_dense else cells.signed_colours(max(peaks.shape))
        self._paint(peaks, cmap, Normalize(-scale, scale))
        note = ", clipped" * bool(scale < largest) if is_entries else ", largest in each block"
        self.bar.set_label(self.quantity + note)
        if max(peaks.shape) <= cells.MOST_NUMBERS:
            points = style.side_in_points(self.axes) / max(peaks.shape)
            corner = rows.start, columns.start
            self.numbers = cells.write_numbers(self.axes, peaks, corner, scale, points)

    def _show_shares(self, shares: Floats, rows: int, columns: int) -> None:
        cmap = _PLAIN if rows == columns == 1 else style.DENSITY
        self._paint(shares, cmap, cells.share_norm(shares))
        cells.label_shares(self.bar, rows, columns)

    def _name(self, axis: Any, labels: Any, span: range, title: str) -> None:
        """The variables' names if they fit, or else those of the groups in view."""
        title, groups = title if self.shown.field is None else "variable", self.shown.groups
        ends = self.borders.clip(span.start, span.stop)
        runs = np.flatnonzero(np.diff(ends))
        # In a small picture the rows name the variables, and the columns their groups.
        is_spare = axis.axis_name == "x" and self.window == self.whole
        if groups is None or (len(span) <= cells.MOST_NAMES and not is_spare):
            return cells.name_axis(axis, labels, span, title)
        centres, kept = (ends[:-1] + ends[1:] - 1) / 2, list[int]()
        for run in runs[np.argsort(-np.diff(ends)[runs], kind="stable")][: 4 * _NAMES_ALONG]:
            if (np.abs(centres[kept] - centres[run]) >= len(span) / _NAMES_ALONG).all():
                kept.append(run)
        names = [style.name_of(groups.names[groups.of[ends[run]]]) for run in sorted(kept)]
        cells.put_names(axis, centres[sorted(kept)].tolist(), names, "")

    def read_out(self, x: float, y: float) -> str:
        """The pair under the cursor and its value."""
        i, j, shown = int(np.floor(y + 0.5)), int(np.floor(x + 0.5)), self.shown
        if i not in self.whole[0] or j not in self.whole[1]:
            return ""
        row, column = (style.short_name(label) for label in (shown.rows[i], shown.columns[j]))
        return f"row {row}, column {column}: {shown.matrix[i, j]:.6g}"


def _in_view(limits: tuple[float, float], whole: range) -> range:
    low, high = np.clip(sorted(limits), -1, len(whole))
    first = min(max(int(np.floor(low + 0.5)), 0), len(whole) - 1)
    return whole[first : max(int(np.ceil(high + 0.5)), first + 1)]


def _side(length: int) -> int:
    return 1 if length <= MOST_ENTRIES else block_side(length, cells.MOST_BLOCKS)
