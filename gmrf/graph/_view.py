"""How a field shows itself, in a terminal and in a notebook. Neither orders nor factorizes."""

from html import escape

import numpy as np

from gmrf._errors import listing
from gmrf.field import GMRF
from gmrf.graph._blocks import block_side, matrix_counts
from gmrf.graph._structure import edge_count

_THUMBNAIL_BLOCKS = 48


def describe(g: GMRF) -> str:
    """One line.

    >>> from gmrf import priors
    >>> priors.random_walk(3).relabel(["a", "b", "c"])
    <GMRF: 3 variables ('a', 'b', 'c'), 2 edges, null space of dimension 1>
    """
    natural = g._natural
    names = "" if g.labels.is_default else f" ({_some_labels(g, 3)})"
    parts = [counted(len(g), "variable") + names, counted(edge_count(g), "edge")]
    if natural.null is not None:
        parts.append(f"null space of dimension {natural.null.shape[0]:,}")
    if natural.constraints is not None:
        parts.append(counted(len(natural.constraints.e), "constraint"))
    if g.engine != "auto":
        parts.append(f"engine {g.engine!r}")
    return f"<GMRF: {', '.join(parts)}>"


def as_html(g: GMRF) -> str:
    """A thumbnail of P beside a table. Costs one pass over P, and a few kilobytes at any size."""
    natural, n, edges = g._natural, len(g), edge_count(g)
    rows = {
        "labels": _some_labels(g, 5),
        "edges": f"{edges:,} ({200 * edges / (n * (n - 1)):.3g}% of pairs)" if edges else "0",
        "null space": natural.null is not None and f"dimension {natural.null.shape[0]:,}",
        "constraints": natural.constraints is not None and f"{len(natural.constraints.e):,}",
        "engine": g.engine,
    }
    cell = 'style="text-align:left;padding:1px 8px 1px 0"'
    table = "".join(
        f"<tr><th {cell}>{name}</th><td {cell}>{_as_text(value)}</td></tr>"
        for name, value in rows.items()
        if value
    )
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="display:flex;gap:14px">'
        f"{_thumbnail(g)}<div><strong>GMRF of {counted(n, 'variable')}</strong>"
        f"<table>{table}</table></div></div>"
    )


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _some_labels(g: GMRF, most: int) -> str:
    text = listing(g.labels, most)
    return text if len(text) <= 30 * most else text[: 30 * most] + "…"


def _as_text(text: str) -> str:
    """MathJax pairs dollar signs only within one element, so each gets its own."""
    return escape(text, quote=False).replace("$", "<span>$</span>")


def _thumbnail(g: GMRF) -> str:
    """An SVG path with a rectangle for each run of blocks that hold a non-zero."""
    filled = matrix_counts(g._natural.matrix, block_side(len(g), _THUMBNAIL_BLOCKS)) > 0
    rows, columns = np.nonzero(np.diff(filled, prepend=False, append=False))
    runs = zip(rows[::2], columns[::2], columns[1::2], strict=True)
    path = "".join(f"M{start} {row}H{stop}v1H{start}z" for row, start, stop in runs)
    size = max(len(filled), 1)
    return (
        f'<svg width="96" height="96" viewBox="0 0 {size} {size}" role="img" '
        'aria-label="Sparsity of the precision" shape-rendering="crispEdges" '
        'style="flex:none;background:white;border:1px solid #999">'
        f'<path d="{path}" fill="#0072B2"/></svg>'
    )
