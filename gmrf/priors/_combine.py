"""Fields made of other fields."""

from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from itertools import chain, product

import numpy as np

from gmrf._checks import require_type
from gmrf._labels import combined
from gmrf.field import GMRF, Natural, direct_sum, kronecker_product
from gmrf.linalg import Symmetric, intern
from gmrf.priors._combinators import block_diagonal, kron_arrays
from gmrf.priors._prior import quiet_overflow, require_in_range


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
    left, right = _natural(a, "a"), _natural(b, "b")
    for name, part in (("a", left), ("b", right)):
        if not part.has_zero_mean:
            raise ValueError(
                f"{name} does not have mean zero, and a Kronecker product of means has no meaning. "
                "Take the product of zero-mean fields, then shift or observe it."
            )
    precisions = [d[d > 0] for d in (left.matrix.diagonal(), right.matrix.diagonal())]
    if all(map(len, precisions)):
        with quiet_overflow():
            require_in_range(np.prod([[d.min(), d.max()] for d in precisions], axis=0))
    indptr, indices, values = kron_arrays(left.matrix, right.matrix)
    labels = combined(left.n * right.n, product, a.labels, b.labels)
    return kronecker_product(a, b, Symmetric(intern(indptr, indices), values), labels)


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
    blocks = [_natural(field, name) for name, field in fields.items()]
    pattern = block_diagonal([block.matrix.pattern for block in blocks])
    matrix = Symmetric(pattern, np.concatenate([block.matrix.values for block in blocks]))
    labels = combined(matrix.n, partial(_named, list(fields)), *(block.labels for block in blocks))
    return direct_sum(list(fields.values()), matrix, labels)


def _natural(field: GMRF, name: str) -> Natural:
    require_type(field, GMRF, f"{name} must be a GMRF")
    return field._natural


def _named(names: list[str], *blocks: Iterable[Hashable]) -> Iterator[Hashable]:
    return chain.from_iterable(map(product, zip(names), blocks))
