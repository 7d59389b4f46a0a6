"""Drop a field's weak edges."""

from contextlib import suppress

import numpy as np

from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import Sparse
from gmrf.field import GMRF
from gmrf.graph._structure import as_threshold, edge_correlations
from gmrf.graph.fitting._cliques import GraphCorrelations
from gmrf.graph.fitting._selection import select
from gmrf.linalg import Pattern, from_triangles


def prune(g: GMRF, threshold: float) -> GMRF:
    """See ``GMRF.prune``."""
    threshold, R, matrix = as_threshold(threshold), edge_correlations(g).tocoo(), g._natural.matrix
    if not (weak := np.abs(R.data) < threshold).any():
        return g
    mean, P = g.mean(), g.P.copy()
    P.data[matrix.pattern.locate(R.row[weak], R.col[weak])] = 0
    P.eliminate_zeros()

    def field(precision: Sparse) -> GMRF:
        pruned = GMRF(precision, mean=mean, labels=g.labels, engine=g.engine)
        pruned = pruned.constrain(*g.constraints) if g.constraints else pruned
        pruned.mean()  # which refuses an indefinite P
        return pruned

    with suppress(NotPositiveDefiniteError):
        return field(P)
    try:
        return field(_nearest(GMRF(g.P), from_triangles(P).pattern))
    except NotPositiveDefiniteError as error:
        raise NotPositiveDefiniteError(
            "Without its weak edges, P is not positive definite on {variables}, and it is too "
            "nearly singular to refit. Use a lower threshold.",
            g.labels[np.array(error.variables, int)],
        ) from None


def _nearest(g: GMRF, pattern: Pattern) -> Sparse:
    """The precision on the pattern that minimises KL(g ‖ ·), by matching the covariance there."""
    cov = g.selected_cov(pattern.matrix(np.ones(pattern.nnz)))
    std = np.sqrt(cov.diagonal())
    scales = std[pattern.indices] * std[pattern.columns()]
    P = select(GraphCorrelations(pattern, cov.data / scales, g.labels, 0), "auto")
    return pattern.matrix(P.values / scales)
