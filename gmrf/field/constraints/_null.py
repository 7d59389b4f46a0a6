"""The null space of the user's own matrix: as declared, or as far as it is plain to see."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from gmrf._checks import as_floats, as_sparse, require_shape
from gmrf._errors import listing
from gmrf._kernels import bare_kernel
from gmrf._labels import Labels
from gmrf._types import EPS, Bools, Floats, Ints, MatrixLike, Sparse
from gmrf.field.constraints._subspace import RANK, ROUNDING, indicators, span, with_rows
from gmrf.linalg import Symmetric, row_norms, selection


def null_spaces(
    basis: MatrixLike | None, matrix: Symmetric, labels: Labels
) -> tuple[Sparse | None, Sparse | None]:
    """The known null space, and the one that ``constrain()`` removes, from the user's basis.

    A variable with no precision at all is flat without saying. The levels of an undeclared
    Laplacian belong to the second alone: without a constraint, such a matrix has no density.
    """
    null = None if basis is None else _declared(basis, matrix, labels)
    if matrix.dominance == -np.inf:
        filled = np.bincount(matrix.pattern.indices[matrix.values != 0], minlength=matrix.n)
        null = with_rows(null, selection(np.flatnonzero(filled == 0), matrix.n))
    null = None if null is None else span(null)
    levels = _laplacian_levels(matrix) if basis is None else None
    return null, null if levels is None else with_rows(null, levels)


def is_level(J: Floats, V: Sparse | None) -> bool:
    """Whether J has no part along V, but for rounding."""
    return V is None or bool((np.abs(V @ J) <= RANK * (abs(V) @ np.abs(J))).all())


def _declared(basis: MatrixLike, matrix: Symmetric, labels: Labels) -> Sparse:
    if not sp.issparse(basis) or basis.ndim == 1:
        basis = as_floats(basis, "null_space")
        basis = basis[:, None] if basis.ndim == 1 else basis
    basis = as_sparse(basis, "null_space")
    require_shape(basis, "null_space", (matrix.n, "k"))
    V, P = basis.T.tocsr(), matrix.to_scipy().T
    V.eliminate_zeros()
    image = V @ P
    wrong = np.flatnonzero(row_norms(image) > RANK * row_norms(abs(V) @ abs(P)))
    if len(wrong):
        row = image[wrong[:1]]
        worst = np.abs(row.data).argmax()
        raise ValueError(
            f"Column {wrong[0]} of null_space is not a null vector: P times it is "
            f"{abs(row.data[worst]):.3g} in size at {listing(labels[row.indices[[worst]]])}."
        )
    return V


def are_levels(V: Sparse, matrix: Symmetric) -> bool:
    """Whether V is the null space of an undeclared Laplacian that no data have reached."""
    levels = _laplacian_levels(matrix)
    return levels is not None and levels.shape == V.shape and not (levels != V).nnz


def _laplacian_levels(matrix: Symmetric) -> Sparse | None:
    """The level of each component on which P is a graph Laplacian: it has no other null vector."""
    if -np.inf < matrix.dominance and abs(matrix.dominance) > ROUNDING:
        return None
    if matrix.is_plainly_definite:
        return None
    pattern, values, balanced = matrix.pattern, matrix.values, np.empty(matrix.n, bool)
    _mark_balanced(pattern.indptr, values, matrix.diagonal(), balanced)
    if not balanced.any():
        return None
    if values.all():
        component = pattern.components
    else:  # a stored zero joins nothing
        component = connected_components(matrix.to_scipy() != 0, directed=False)[1]
    return indicators(component, (np.bincount(component, ~balanced) == 0)[component])


@bare_kernel
def _mark_balanced(indptr: Ints, values: Floats, diagonal: Floats, balanced: Bools) -> None:
    """The rows that sum to zero, but for rounding, and are positive on the diagonal alone."""
    for i in range(len(balanced)):
        total, positive = 0.0, 0
        for p in range(indptr[i], indptr[i + 1]):
            total += values[p]
            positive += values[p] > 0
        rounding = EPS * (indptr[i + 1] - indptr[i] + 8) * diagonal[i]
        balanced[i] = diagonal[i] > 0 and positive == 1 and abs(total) <= rounding
