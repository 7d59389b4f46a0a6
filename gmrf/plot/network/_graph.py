"""A field drawn as nodes and edges."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from gmrf._checks import as_flag, as_floats, as_number, require_shape
from gmrf._errors import listing
from gmrf._tables import by_label, shapes_of
from gmrf._types import At, Floats, Sparse
from gmrf.field import GMRF
from gmrf.graph import (
    as_threshold,
    constraint_rows,
    edge_correlations,
    edge_count,
    markov_blanket,
    positions_of,
)
from gmrf.plot import _style as style
from gmrf.plot._sources import drawable
from gmrf.plot.network._embedding import COINCIDENT, spacing
from gmrf.plot.network._layout import layout
from gmrf.plot.network._nodes import (
    MOST_NAMES,
    draw_constraints,
    draw_names,
    draw_nodes,
    node_colours,
    node_faces,
    size_inside,
)

_MOST_NODES, _MOST_PLACED_NODES, _MOST_EDGES = 1000, 10_000, 50_000
_MOST_INK = 0.4  # the share of the picture that edges may cover
_MANY = 200  # nodes, which get a larger figure
_EMPTY_NODE = 13  # points across, if its name is outside. Larger ones hide the short, strong edges
_CROWDED = 150  # edges. With more, the weak ones fade to almost nothing


def graph(
    g: Any,
    ax: Axes | None = None,
    *,
    threshold: float | None = None,
    color: Any = None,
    observed: At = None,
    blanket: At = None,
    pos: Any = None,
    vmax: float | None = None,
    colorbar: bool = True,
) -> Axes:
    """The graph, with each edge's partial correlation as its colour and width.

    Strong edges are short and lie over weak ones, which fade. A chain is drawn in a row. A
    constraint is a square, tied to the variables that it couples; the edges leave it out.
    It draws up to 1,000 variables, or 10,000 with ``pos``.

    Parameters
    ----------
    g : GMRF, fit or fitted estimator
    ax : Axes, optional
    threshold : float, optional
        Hide the edges whose partial correlation is smaller in size.
    color : list, dict or Series, optional
        Each variable's group, for a legend, or its value as a float, for a colour bar; or
        plain colours. A fit, a ``stack`` and a regression bring their own groups.
    observed : labels, optional
        Variables to shade.
    blanket : labels, optional
        Variables to highlight, together with their Markov blanket.
    pos : dict from label to (x, y), array of shape (n, 2), or GeoSeries, optional
    vmax : float, optional
        The end of the colour scale, by default the strongest partial correlation.
    colorbar : bool

    Examples
    --------
    >>> from gmrf import priors
    >>> ax = graph(priors.ar(5, 0.8), observed=[0], blanket=[2])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['observed', 'chosen', 'Markov blanket']
    """
    source, g, colorbar = g, drawable(g), as_flag(colorbar, "colorbar")
    _check_size(g, _MOST_NODES if pos is None else _MOST_PLACED_NODES, edges=0)
    R, A, chosen = edge_correlations(g), constraint_rows(g), positions_of(g, blanket)
    R.data[np.abs(R.data) < as_threshold(0 if threshold is None else threshold)] = 0
    R.eliminate_zeros()
    _check_size(g, len(g), R.nnz // 2)
    colours = node_colours(color, source, g.labels)
    neighbours = g.labels.positions(markov_blanket(g, g.labels[chosen]))
    seen = positions_of(g, observed)
    if vmax is None:
        vmax = np.abs(R.data).max() if R.nnz else 1.0
    vmax = as_number(vmax, "vmax", positive=True)
    places = layout(abs(R), g.labels) if pos is None else _as_places(pos, g)

    gap = spacing(places)
    squares = _above(places, A, gap)
    everything = np.r_[places, squares]
    low, high = everything.min(axis=0) - 0.6 * gap, everything.max(axis=0) + 0.6 * gap
    curves = _curves(places, pairs := _weakest_first(R), gap)
    if len(curves):
        high = np.maximum(high, curves.max(axis=(0, 1)) + 0.1 * gap)
        low = np.minimum(low, curves.min(axis=(0, 1)) - 0.1 * gap)
    is_named = len(g) <= (2 * MOST_NAMES if isinstance(g.labels[0], str) else MOST_NAMES)
    is_large = len(g) > _MANY or (is_named and len(g) > MOST_NAMES)
    page = [8.0, 7.0] if is_large else [6.0, 5.0]
    inches = (high - low) * min(0.85 / gap, *(page / (high - low)))
    ax = style.axes_for(ax, (max(inches[0], 3.2) + 1.2, max(inches[1], 1.6) + 0.5))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    points = gap * style.side_in_points(ax, high - low)  # between neighbours
    least = 8 if is_named else 1.5 if colours is None else 4.5
    diameter = float(np.clip(0.58 * points, least, 30))
    if is_named and size_inside(g.labels, diameter) is None:
        diameter = min(diameter, _EMPTY_NODE)

    lines = _draw_edges(ax, curves, pairs.data, vmax, diameter, len(g))
    if R.nnz > 2 * _CROWDED:
        lengths = np.hypot(*(curves[:, -1] - curves[:, 0]).T)
        ink = (lengths * lines.get_linewidth() * lines.get_alpha()).sum() * gap / points
        room = _MOST_INK * np.prod(high - low)
        lines.set_alpha(lines.get_alpha() * min(room / max(ink, COINCIDENT * gap**2), 1))
    faces, key = node_faces(ax, colours, len(g), getattr(color, "name", None))
    key += draw_nodes(ax, places, diameter, faces, seen, chosen, neighbours)
    key += draw_constraints(ax, places, squares, A, diameter)
    if is_named:
        draw_names(ax, places, g, faces, diameter, points)
    if key:
        ax.legend(
            handles=key,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=len(key) if len(key) < 4 else 2 if len(key) == 4 else 3 + is_large,
            frameon=False,
            fontsize="small",
            handletextpad=0.2,
            columnspacing=1,
        )
    if colorbar and R.nnz:
        box = style.thickened(low, high)  # leave the bar room for its label
        ax.set(xlim=box[:, 0], ylim=box[:, 1])
        style.colour_bar(ax, lines, "partial correlation", shrink=0.6 if is_large else 1)
    ax.set_axis_off()
    return ax


def _check_size(g: GMRF, most_nodes: int, edges: int) -> None:
    if len(g) > most_nodes or edges > _MOST_EDGES:
        raise ValueError(
            f"{len(g):,} variables with {edges or edge_count(g):,} edges are too many to draw as a "
            f"graph; the limits are {_MOST_NODES:,} ({_MOST_PLACED_NODES:,} with pos) and "
            f"{_MOST_EDGES:,}. Use gmrf.plot.sparsity(g) or a threshold, or condition on a part."
        )


def _weakest_first(R: Sparse) -> Sparse:
    pairs = sp.triu(R)
    order = np.argsort(np.abs(pairs.data), kind="stable")
    return sp.coo_array((pairs.data[order], (pairs.row[order], pairs.col[order])), R.shape)


def _draw_edges(
    ax: Any, curves: Floats, correlations: Floats, vmax: float, diameter: float, nodes: int
) -> Any:
    sizes = np.abs(correlations)
    lines = LineCollection(list(curves), array=correlations, cmap=style.SIGNED_LINES)
    widths = np.clip(diameter / 5, 2, 4) * (0.3 + 0.7 * np.minimum(sizes / vmax, 1))
    lines.set(norm=Normalize(-vmax, vmax), linewidth=widths)
    if len(sizes) > _CROWDED:  # about one edge for each node stays solid
        shares = np.minimum(sizes / sizes[-min(nodes, len(sizes) // 2)], 1) ** 2
        lines.set_alpha(shares.clip(min=min(_CROWDED / len(sizes), 0.3)))
    elif len(sizes):
        lines.set_alpha(np.clip(2 * sizes / vmax, 0.4, 1))
    return ax.add_collection(lines, autolim=False)


def _as_places(pos: Any, g: GMRF) -> Floats:
    if isinstance(pos, Mapping):
        if lost := [label for label in g.labels if label not in pos]:
            raise ValueError(f"pos has no place for {listing(lost)}.")
        pos = [pos[label] for label in g.labels]
    elif (shapes := shapes_of(pos)) is not None:
        pos = shapes.representative_point().get_coordinates()
    places = as_floats(by_label(pos, g.labels, "pos", axis=0), "pos")
    require_shape(places, "pos", (len(g), 2))
    return places


def _above(places: Floats, A: Sparse, gap: float) -> Floats:
    """A place for each constraint, in a row over the nodes and in the order of its variables."""
    count = A.shape[0]
    rank = np.argsort(np.argsort(A @ places[:, 0] / A.sum(axis=1)))
    x = places[:, 0].min() + np.ptp(places[:, 0]) * (rank + 0.5) / max(count, 1)
    return np.c_[x, np.full(count, places[:, 1].max() + max(gap, 0.1 * np.ptp(places[:, 1])))]


def _curves(places: Floats, pairs: Sparse, gap: float) -> Floats:
    """Points along each edge. In a small graph, one that would cross a node bends round it."""
    z = places @ [1, 1j]
    start, step = z[pairs.row, None], (z[pairs.col] - z[pairs.row])[:, None]
    if len(z) > MOST_NAMES:
        curves = start + step * [0, 1]
    else:
        direction = step / np.abs(step).clip(min=COINCIDENT * gap)
        seen = (z - start) * direction.conj()  # along + i·across
        between = (seen.real > 0.3 * gap) & (seen.real < np.abs(step) - 0.3 * gap)
        blocked = (between & (np.abs(seen.imag) < 0.25 * gap)).any(axis=1, keepdims=True)
        t = np.linspace(0, 1, 21)
        curves = start + step * (t + 0.9j * blocked * t * (1 - t))
    return np.stack([curves.real, curves.imag], axis=-1)
