"""The fill that a factorization causes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from gmrf._errors import counted
from gmrf._labels import Labels
from gmrf._types import Ints
from gmrf.field import GMRF
from gmrf.graph import block_side, elimination, factor_counts, matrix_counts
from gmrf.plot import _style as style
from gmrf.plot._sources import drawable
from gmrf.plot.matrices import _cells as cells

_MOST_FACTOR_ENTRIES = 3e9


def fill(g: GMRF, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """P, P in the order of elimination, and its Cholesky factor L, on three axes.

    Costs an ordering and a step for each entry of L. Nothing is factorized.

    >>> from gmrf import priors
    >>> fill(priors.random_walk(6, cyclic=True))[2].get_title()
    'Factor: 15 entries'
    """
    g = drawable(g)
    matrix, side = g._natural.matrix, block_side(len(g), cells.MOST_BLOCKS)
    tree = elimination(matrix.pattern, g.engine)
    if (entries := int(tree.counts.sum())) > _MOST_FACTOR_ENTRIES:
        raise ValueError(
            f"The factor has {entries:,} entries, too many to draw. "
            "Use gmrf.plot.sparsity(g) for P, and gmrf.graph.summary(g) for the fill."
        )
    P, reordered = matrix_counts(matrix, side), matrix_counts(matrix, side, tree.order)
    L = factor_counts(tree, side)
    axes = style.panels_for(ax, 3, cells.figure_size(g.labels, 3, 11.5, 3.8))
    if side == 1:
        colours = ListedColormap([style.BLUE, style.ORANGE])
        for panel, kinds in zip(axes, (P, reordered, L * (2 - reordered)), strict=True):
            _draw_cells(panel, kinds, cmap=colours, vmin=1, vmax=2)
        key = [Patch(color=style.BLUE, label="in P"), Patch(color=style.ORANGE, label="fill")]
        axes[2].legend(handles=key, loc="upper right", frameon=False)
    else:
        _draw_densities(axes, [P, reordered, L], len(g), side)
    is_named = len(g) <= cells.MOST_NAMES
    steps = (g.labels.take(tree.order),) if is_named else (Labels(len(g)), "elimination step")
    for panel, (labels, *title) in zip(axes, [(g.labels,), steps, steps], strict=True):
        for axis in (panel.xaxis, panel.yaxis):
            cells.name_axis(axis, labels, range(len(g)), *title)
    axes[0].set_title(f"Precision: {counted(P.sum(), 'non-zero')}")
    axes[1].set_title("Reordered")
    axes[2].set_title(f"Factor: {entries:,} {'entry' if entries == 1 else 'entries'}")
    return axes


def _draw_cells(ax: Axes, values: np.ndarray, side: int = 1, **colours: Any) -> Any:
    """Each value covers ``side`` variables each way, and a zero is left blank."""
    end = len(values) * side - 0.5
    look = {"origin": "upper", "aspect": "equal", "interpolation": "none", **colours}
    image = ax.imshow(np.ma.masked_equal(values, 0), extent=(-0.5, end, end, -0.5), **look)
    ax.set_facecolor("white")
    ax.grid(False)
    if len(values) <= cells.MOST_NAMES:
        borders = np.arange(len(values) - 1) + 0.5
        for draw in (ax.hlines, ax.vlines):
            draw(borders, -0.5, end, color="white", linewidth=1)
    return image


def _draw_densities(axes: Any, counts: list[Ints], n: int, side: int) -> None:
    """The share of each block's entries that are not zero, on one logarithmic scale."""
    shares = cells.block_shares(np.array(counts), (n, n), (side, side))
    norm = cells.share_norm(shares)
    for ax, share in zip(axes, shares, strict=True):
        image = _draw_cells(ax, share, side, cmap=style.DENSITY, norm=norm)
        ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
    cells.label_shares(style.colour_bar(axes[-1], image, ""), side, side)
