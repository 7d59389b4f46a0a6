"""Questions about a field's graph, answered on the sparse matrix without factorizing."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._errors import listing
from gmrf._types import At, Sparse
from gmrf.field import GMRF
from gmrf.graph._structure import (
    as_field,
    components,
    constraint_rows,
    edge_correlations,
    positions_of,
)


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
    blanket = np.zeros(len(g), bool)
    blanket[columns.indices[columns.data != 0]] = True
    blanket[A[np.flatnonzero(np.diff(A[:, inside].indptr))].indices] = True
    blanket[inside] = False
    return g.labels[np.flatnonzero(blanket)]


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
    first, second, known = g.labels.positions(a), g.labels.positions(b), positions_of(g, given)
    for x, y in ((first, second), (first, known), (second, known)):
        if len(both := x[np.isin(x, y)]):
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
            f"Constraints hold {listing(g.labels[np.unique(A.indices)])}: given all other "
            "variables they are fixed or perfectly correlated. For the partial correlations "
            "without the constraints, pass gmrf.GMRF(g.P)."
        )
    return edge_correlations(g) + sp.eye_array(len(g), format="csr")
