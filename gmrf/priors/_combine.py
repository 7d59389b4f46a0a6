"""Fields made of other fields."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import scipy.sparse as sp

from gmrf._types import Floats, Ints, Sparse
from gmrf.field import GMRF
from gmrf.field._subspace import anchors
from gmrf.linalg._jit import bare_kernel
from gmrf.linalg._pattern import intern
from gmrf.linalg._symmetric import Symmetric
from gmrf.priors._assembly import empty_matrix
from gmrf.priors._prior import Parts, parts, prior


def kron(a: GMRF, b: GMRF) -> GMRF:
    """The separable field with precision Pₐ ⊗ Pᵦ, such as space by time.

    Its covariance is the product of the two, so give one of them variance 1. The labels are
    ``(label of a, label of b)``, with b varying fastest. What is flat or constrained in one is so
    for every variable of the other. Costs O(nnz(Pₐ) · nnz(Pᵦ)).

    Parameters
    ----------
    a, b : GMRF
        With mean zero. Give the product a mean with ``shift``.

    Examples
    --------
    >>> from gmrf.priors import ar, iid
    >>> kron(ar(2, 0.5), iid(3, var=4)).cov(at=[(0, 2), (1, 2)])
    array([[4., 2.],
           [2., 4.]])
    """
    left, right = parts(a, "a"), parts(b, "b")
    for name, part in (("a", left), ("b", right)):
        if part.J.any() or part.e.any():
            raise ValueError(
                f"{name} does not have mean zero, and a Kronecker product of means has no meaning. "
                "Take the product of zero-mean fields, then shift or observe it."
            )
    m, n = left.P.n, right.P.n
    indptr, indices, values = empty_matrix(m * n, len(left.P.values) * len(right.P.values))
    _kron(*_arrays(left.P), *_arrays(right.P), indptr, indices, values)
    field = prior(
        Symmetric(intern(indptr, indices), values),
        J=np.zeros(m * n) if left.null_space.shape[1] or right.null_space.shape[1] else None,
        labels=partial(_pairs, a, b),
        null_space=_either_span(left.null_space, right.null_space),
        logdet=partial(_weighted_logdet, [left, right], [right.rank, left.rank]),
        engine=a.engine,
    )
    if any(map(_was_observed, (a, b))):
        field = _remembering(field, _either_span(left.prior_null_space, right.prior_null_space))
    if left.A.shape[0] or right.A.shape[0]:
        return field.constrain(_either_span(left.A.T, right.A.T).T)
    return field


def stack(**fields: GMRF) -> GMRF:
    """Independent fields as one, with a block-diagonal precision.

    The labels are ``(name, label)``. Each block keeps its mean, null space and constraints. Costs
    one pass over the blocks.

    Examples
    --------
    >>> from gmrf.priors import iid
    >>> stack(u=iid(2), v=iid(1, var=9)).std(at=[("u", 1), ("v", 0)])
    array([1., 3.])
    """
    if not fields:
        raise ValueError("stack needs at least one named field, as in stack(u=…, v=…).")
    blocks = [parts(field, name) for name, field in fields.items()]
    sizes = [(block.P.n, len(block.P.values)) for block in blocks]
    indptr, indices, values = empty_matrix(*map(sum, zip(*sizes, strict=True)))
    row = entry = 0
    for block, (n, nnz) in zip(blocks, sizes, strict=True):
        indptr[row : row + n + 1] = block.P.pattern.indptr + entry
        indices[entry : entry + nnz] = block.P.pattern.indices + row
        values[entry : entry + nnz] = block.P.values
        row, entry = row + n, entry + nnz
    field = prior(
        Symmetric(intern(indptr, indices), values),
        J=np.concatenate([block.J for block in blocks]),
        labels=partial(_named, fields),
        null_space=sp.block_diag([block.null_space for block in blocks], format="csc"),
        logdet=partial(_weighted_logdet, blocks, [1] * len(blocks)),
        engine=next(iter(fields.values())).engine,
    )
    if any(map(_was_observed, fields.values())):
        field = _remembering(field, sp.block_diag([block.prior_null_space for block in blocks]))
    if len(e := np.concatenate([block.e for block in blocks])):
        return field.constrain(sp.block_diag([block.A for block in blocks], format="csr"), e)
    return field


def _was_observed(field: GMRF) -> bool:
    return field._natural.null is not field._natural.prior_null


def _remembering(field: GMRF, prior_null_space: Sparse) -> GMRF:
    """The field whose ``constrain()`` removes these directions, though data have fixed some."""
    V = sp.csr_array(prior_null_space.T) if prior_null_space.shape[1] else None
    return GMRF._of(replace(field._natural, prior_null=V))


def _pairs(a: GMRF, b: GMRF) -> list[Hashable]:
    return list(product(a.labels, b.labels))


def _named(fields: dict[str, GMRF]) -> list[Hashable]:
    return [(name, label) for name, field in fields.items() for label in field.labels]


def _weighted_logdet(blocks: list[Parts], weights: list[int]) -> float:
    return sum(weight * block.logdet() for block, weight in zip(blocks, weights, strict=True))


def _either_span(U: Sparse, V: Sparse) -> Sparse:
    """Columns for span(U ⊗ I) + span(I ⊗ V), independent if U's and V's are.

    The two share U ⊗ V. Dropping from I the rows on which U is invertible removes just that.
    """
    rest = sp.eye_array(U.shape[0], format="csc")
    if U.shape[1] and V.shape[1]:
        pinned = anchors(sp.csr_array(U.T), np.ones(U.shape[0]))
        rest = rest[:, np.setdiff1d(np.arange(U.shape[0]), pinned)]
    blocks = sp.kron(U, sp.eye_array(V.shape[0]), format="csc"), sp.kron(rest, V, format="csc")
    return sp.hstack(blocks, format="csc")


def _arrays(P: Symmetric) -> tuple[Ints, Ints, Floats]:
    return P.pattern.indptr, P.pattern.indices, P.values


@bare_kernel
def _kron(
    a_indptr: Ints,
    a_indices: Ints,
    a_values: Floats,
    b_indptr: Ints,
    b_indices: Ints,
    b_values: Floats,
    indptr: Ints,
    indices: Ints,
    values: Floats,
) -> None:
    n, entry = len(b_indptr) - 1, 0
    for i in range(len(a_indptr) - 1):
        for j in range(n):
            for p in range(a_indptr[i], a_indptr[i + 1]):
                for q in range(b_indptr[j], b_indptr[j + 1]):
                    indices[entry] = a_indices[p] * n + b_indices[q]
                    values[entry] = a_values[p] * b_values[q]
                    entry += 1
            indptr[i * n + j + 1] = entry
