"""What the queries and the pictures read off a field: its edges, constraints and components."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from gmrf._checks import as_number
from gmrf._errors import NotPositiveDefiniteError
from gmrf._tables import is_pandas
from gmrf._types import At, Bools, Ints, Sparse
from gmrf.field import GMRF, Moments, OnlineField

_ROUNDING = 1e-9  # by which a perfect partial correlation may exceed 1


def field_behind(source: Any) -> Any:
    """That of a fit, a fitted estimator or an online field. Anything else as it is."""
    if hasattr(source, "get_params"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(source)
    for name in () if is_pandas(source) else ("field_", "posterior_", "posterior"):
        if isinstance(field := getattr(source, name, None), GMRF):
            return field
        if isinstance(field, list | tuple):
            raise TypeError(f"The model has {len(field)} fields. Pass one, such as .{name}[0].")
    return source.field() if isinstance(source, OnlineField) else source


def as_field(g: Any) -> GMRF:
    """A field, the one behind a model, or the one with this precision matrix."""
    if isinstance(g := field_behind(g), GMRF):
        return g
    if isinstance(g, Moments):
        raise TypeError("g must be a GMRF, not Moments, which has no graph. Call .to_natural().")
    if sp.issparse(g) or isinstance(g, list) or hasattr(g, "__array__"):
        return GMRF(g)
    advice = " For a field on a graph, use gmrf.priors.icar(G)." * hasattr(g, "adjacency")
    raise TypeError(f"g must be a GMRF or a precision matrix, not {type(g).__name__}.{advice}")


def as_threshold(threshold: Any) -> float:
    if not 0 <= (size := as_number(threshold, "threshold")) <= 1:
        raise ValueError(f"threshold is a partial correlation from 0 to 1, not {size:g}.")
    return size


def positions_of(g: GMRF, at: At) -> Ints:
    """Where ``at`` lies, with None and () for no variables."""
    nothing = at is None or (isinstance(at, tuple) and not at)
    return g.labels.positions([] if nothing else at)


def edges(g: GMRF) -> Sparse:
    """A new CSR array of the non-zeros of P off its diagonal."""
    matrix = g._natural.matrix
    W = g.P.T.copy()
    W.data[matrix.pattern.diagonal] = 0
    W.eliminate_zeros()
    return W


def edge_count(g: GMRF) -> int:
    matrix = g._natural.matrix
    return int(np.count_nonzero(matrix.values) - np.count_nonzero(matrix.diagonal())) // 2


def edge_correlations(g: GMRF) -> Sparse:
    """−Pᵢⱼ / √(PᵢᵢPⱼⱼ) on the edges alone, as a CSR array. It ignores the constraints."""
    R, diagonal = edges(g), g._natural.matrix.diagonal()
    root = np.sqrt(diagonal.clip(min=0))
    bound = root.repeat(np.diff(R.indptr)) * root[R.indices]
    wrong = np.flatnonzero(np.abs(R.data) > (1 + _ROUNDING) * bound)[:1]
    pair = np.concatenate([R.indptr.searchsorted(wrong, "right") - 1, R.indices[wrong]])
    involved = pair if len(wrong) else np.flatnonzero(diagonal < 0)
    if len(involved):
        raise NotPositiveDefiniteError(
            "P is indefinite on {variables}, so there are no partial correlations. "
            "A precision has Pᵢᵢ ≥ 0 and Pᵢⱼ² ≤ PᵢᵢPⱼⱼ.",
            g.labels[involved],
        )
    R.data = (-R.data / bound).clip(-1, 1)
    return R


def constraint_rows(g: GMRF) -> Sparse:
    """A CSR array with a row for each constraint, and a one for each variable that it involves."""
    held = g._natural.constraints
    return sp.csr_array((0, len(g))) if held is None else sp.csr_array(held.A != 0, dtype=float)


def components(g: GMRF, free: Bools | None = None) -> Ints:
    """A number for each variable, shared if edges and constraints join them through ``free``."""
    if not len(g):
        return np.zeros(0, int)
    W, A = edges(g), constraint_rows(g)
    if A.shape[0]:  # one more node for each constraint, where a clique would be quadratic
        W = sp.block_array([[W, A.T], [A, None]], format="csr")
    if free is not None:
        free = np.r_[free, np.ones(A.shape[0], bool)]
        W.data *= free[W.indices] & np.repeat(free, np.diff(W.indptr))
        W.eliminate_zeros()
    # In a symmetric graph the strong components are the same, and need no transpose.
    return connected_components(W, connection="strong")[1][: len(g)]
