"""Questions about a field's graph, answered on the sparse matrix without factorizing."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from gmrf._errors import NotPositiveDefiniteError, listing
from gmrf._types import At, Bools, Ints, Sparse
from gmrf.field import GMRF


def markov_blanket(g: GMRF, at: At) -> list[Any]:
    """The labels that shield ``x[at]`` from all other variables, in the field's order.

    They are its neighbours in P, and every variable that shares a constraint with it.
    Costs a look at those columns of P, and a pass over the constraints.

    >>> from gmrf import priors
    >>> markov_blanket(priors.ar(6, 0.5), [2, 3])
    [1, 4]
    """
    g = as_field(g)
    inside = g.labels.positions(at)
    columns, A = g.P[:, inside], constraint_rows(g)
    shared = A[np.flatnonzero(np.diff(A[:, inside].indptr))].indices
    return g.labels[np.setdiff1d(np.r_[columns.indices[columns.data != 0], shared], inside)]


def independent(g: GMRF, a: At, b: At, given: At = ()) -> bool:
    """Whether ``given`` separates ``a`` from ``b``, which makes them independent given it.

    A path may follow edges and constraints. ``False`` means that one is open: the variables are
    then dependent, unless the values along several paths cancel exactly. Costs one pass over P.

    >>> from gmrf import priors
    >>> chain = priors.ar(5, 0.5)
    >>> independent(chain, 0, 4), independent(chain, 0, 4, given=[2])
    (False, True)
    """
    g = as_field(g)
    first, second, known = (positions_of(g, at) for at in (a, b, given))
    for x, y in ((first, second), (first, known), (second, known)):
        if len(both := np.intersect1d(x, y)):
            raise ValueError(
                f"a, b and given must not overlap, but two of them hold {listing(g.labels[both])}."
            )
    free, A = np.ones(len(g), bool), constraint_rows(g)
    free[known] = False
    free[A[np.flatnonzero(A @ free == 1)].indices] = False  # a constraint fixes its last unknown
    component = components(g, free)
    return not np.isin(component[first], component[second]).any()


def partial_correlations(g: GMRF) -> Sparse:
    """The correlation of each pair given all other variables: −Pᵢⱼ / √(PᵢᵢPⱼⱼ).

    Returns a sparse array in the field's order, with an entry for each edge and ones on the
    diagonal. A constrained field is refused: given the others, its variables cannot vary.

    >>> partial_correlations(GMRF([[4.0, -1.0], [-1.0, 1.0]])).toarray()
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    g = as_field(g)
    if (A := constraint_rows(g)).shape[0]:
        raise ValueError(
            f"A constraint couples {listing(g.labels[np.unique(A.indices)])}: given all other "
            "variables they are fixed or perfectly correlated. For the partial correlations "
            "without the constraints, pass gmrf.GMRF(g.P)."
        )
    return sp.csr_array(edge_correlations(g) + sp.eye_array(len(g)))


def edge_correlations(g: GMRF) -> Sparse:
    """−Pᵢⱼ / √(PᵢᵢPⱼⱼ) on the edges alone, as a COO array. It ignores the constraints."""
    R, diagonal = edges(g).tocoo(), g.P.diagonal()
    root = np.sqrt(diagonal.clip(min=0))
    bound = root[R.row] * root[R.col]
    wrong = np.flatnonzero(np.abs(R.data) > (1 + 1e-9) * bound)[:1]
    involved = np.r_[R.row[wrong], R.col[wrong]] if len(wrong) else np.flatnonzero(diagonal < 0)
    if len(involved):
        raise NotPositiveDefiniteError(
            "P is indefinite on {variables}, so there are no partial correlations. "
            "A precision has Pᵢᵢ ≥ 0 and Pᵢⱼ² ≤ PᵢᵢPⱼⱼ.",
            g.labels[involved],
        )
    R.data = (-R.data / bound).clip(-1, 1)
    return R


def as_field(g: Any) -> GMRF:
    """A field, or the one with this precision matrix."""
    if isinstance(g, GMRF):
        return g
    if sp.issparse(g) or isinstance(g, list) or hasattr(g, "__array__"):
        return GMRF(g)
    raise TypeError(f"Expected a GMRF or a precision matrix, not {type(g).__name__}.")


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
