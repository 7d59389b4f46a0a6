"""The picture of a sparse matrix, alone or beside its inverse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes

from gmrf._checks import as_flag
from gmrf._errors import counted
from gmrf._types import At
from gmrf.field import GMRF
from gmrf.graph import edge_correlations
from gmrf.plot import _style as style
from gmrf.plot._sources import drawable
from gmrf.plot.matrices._arrangement import Arranged, arranged
from gmrf.plot.matrices._cells import MOST_BLOCKS, MOST_NAMES, figure_size
from gmrf.plot.matrices._view import MatrixImage

_MOST_COVARIANCE = 3000


def sparsity(
    g: Any,
    ax: Axes | None = None,
    *,
    at: At = None,
    order: Any = None,
    groups: Any = None,
    values: bool | str | None = None,
) -> Axes:
    """A precision or any other matrix, with white for zero. It redraws when it is zoomed.

    With up to 500 variables in view it shows signed values, with names and numbers where they fit.
    Beyond that it shows the share of non-zeros in each block, and a typical row in an inset. The
    cursor's read-out names the pair and its value. A redraw costs one pass over the rows in view.

    Parameters
    ----------
    g : GMRF, fit, fitted estimator, or sparse or dense matrix of any shape
    ax : Axes, optional
    at : labels, optional
        Draw only these variables, in this order.
    order : {"bandwidth", "cluster", "factor"} or labels, optional
        Reverse Cuthill–McKee; strongly tied variables together; the order of elimination; or yours.
    groups : list, dict or Series, optional
        Each variable's group, which becomes a labelled block with ``order`` inside it. A fit, a
        ``stack`` and a regression bring their own, which ``False`` leaves out.
    values : bool or "partial", optional
        ``True`` colours even a block by its largest value, and ``False`` shows only the pattern.
        "partial" shows partial correlations, which have no units, in place of the precision.

    Examples
    --------
    >>> from gmrf import priors
    >>> ax = sparsity(priors.ar(100_000, 0.8))
    >>> ax.get_title(), ax.format_coord(7, 8)
    ('Precision: 299,998 non-zeros', 'row 8, column 7: -2.22222')
    """
    is_partial = isinstance(values, str) and values == "partial"
    colours = None if values is None or is_partial else as_flag(values, 'values, unless "partial",')
    shown = arranged(g, at, order, groups)
    title, label = _title(shown), "value" if shown.field is None else "precision"
    if is_partial:
        R = edge_correlations(GMRF(shown.matrix, labels=shown.rows))
        shown, label = shown._replace(matrix=R), "partial correlation"
    size = (7.3, 6.3) if len(shown.rows) > MOST_BLOCKS else (5.4, 4.4)
    names = shown.groups.names if shown.groups and len(shown.rows) > MOST_NAMES else shown.rows
    is_new, ax = ax is None, style.axes_for(ax, figure_size(names, 1, *size))
    MatrixImage(ax, shown, colours, label).owns_figure = is_new
    if is_new and not shown.rows.is_default:  # making ticks would be a third of the zoom to names
        for axis in (ax.xaxis, ax.yaxis):
            axis.get_major_ticks(min(len(shown.rows), MOST_NAMES))
    ax.set_title(title, y=1)  # a given height spares each redraw a search for one
    return ax


def _title(shown: Arranged) -> str:
    entries, g = counted(np.count_nonzero(shown.matrix.data), "non-zero"), shown.field
    if g is None:
        return f"{len(shown.rows):,} × {len(shown.columns):,} matrix: {entries}"
    part = f" of {len(shown.rows):,} of {len(g):,} variables" * (len(shown.rows) < len(g))
    held = g._natural.constraints
    note = "" if held is None else f"\n(and {counted(len(held.e), 'constraint')}, not shown)"
    return f"Precision{part}: {entries}{note}"


def precision_and_covariance(g: GMRF, ax: Sequence[Axes] | None = None) -> np.ndarray:
    """The sparse precision beside the dense covariance, on two axes. Up to 3,000 variables.

    >>> from gmrf import priors
    >>> precision_and_covariance(priors.ar(5, 0.8))[1].get_title()
    'Covariance: 25 non-zeros'
    """
    g = drawable(g)
    if len(g) > _MOST_COVARIANCE:
        raise ValueError(
            f"The dense covariance of {len(g):,} variables is too large to draw; the limit is "
            f"{_MOST_COVARIANCE:,}. Use gmrf.plot.sparsity(g) for the precision, and "
            "gmrf.plot.band(g) or gmrf.plot.field(mesh, g.std()) for the spread."
        )
    covariance = sp.csr_array(g.cov())
    axes = style.panels_for(ax, 2, figure_size(g.labels, 2, 10.5, 4.2))
    sparsity(g, axes[0], groups=False)
    shown = Arranged(covariance, g.labels, g.labels, g)
    MatrixImage(axes[1], shown, True, "covariance", is_dense=True)
    axes[1].set_title(f"Covariance: {counted(covariance.nnz, 'non-zero')}")
    return axes
