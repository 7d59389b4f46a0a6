"""Products with the transition F, dense or sparse.

``Ft`` is Fᵀ, without padding.
``pattern`` lists F's non-zeros by row, if they are few, and has an entry in every row.
"""

from gmrf._types import Ints
from gmrf.chains._algebra import ONE, Size, copy, dot, inlined, lower_product, product, transpose
from gmrf.chains._vectors import add_scaled, set_scaled
from gmrf.linalg._block import Block, corner
from gmrf.linalg._dense import OVERWRITE, PLAIN
from gmrf.linalg._jit import helper


@inlined
def carry(s: Size, Ft: Block, pattern: Ints, X: Block, out: Block) -> None:
    """out ← XFᵀ."""
    if not s.unrolled and len(pattern):
        _carry_sparse(s, Ft, pattern, X, out)
    else:
        product(s, s.k, s.k, 1.0, X, Ft, PLAIN, OVERWRITE, out)


@inlined
def sandwich(s: Size, Ft: Block, pattern: Ints, P: Block, X: Block, Y: Block) -> None:
    """Y ← FP, and the lower half of P ← FPFᵀ. X is spare."""
    carry(s, Ft, pattern, P, X)
    transpose(s, X, Y)
    if not s.unrolled and len(pattern):
        _carry_sparse(s, Ft, pattern, Y, P)
    else:
        lower_product(s, s.k, 1.0, Y, Ft, PLAIN, OVERWRITE, P)


@inlined
def carry_vector(s: Size, Ft: Block, pattern: Ints, x: Block, spare: Block) -> None:
    """x ← Fx."""
    copy(s, ONE, x, spare)
    if not s.unrolled and len(pattern):
        total, last = 0.0, -1
        for n in range(len(pattern)):
            row, column = pattern[n, 0], pattern[n, 1]
            total = (total if row == last else 0.0) + Ft[column, row] * spare[column, 0]
            x[row, 0], last = total, row
    else:
        for i in range(s.k):
            x[i, 0] = dot(s, corner(Ft, 0, i), spare)


@helper
def _carry_sparse(s: Size, Ft: Block, pattern: Ints, X: Block, out: Block) -> None:
    last = -1
    for n in range(len(pattern)):
        row, column = pattern[n, 0], pattern[n, 1]
        if row == last:
            add_scaled(s.rows, Ft[column, row], corner(X, 0, column), corner(out, 0, row))
        else:
            set_scaled(s.rows, Ft[column, row], corner(X, 0, column), corner(out, 0, row))
        last = row
