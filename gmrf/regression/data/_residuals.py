"""Sums of the residuals about some coefficients, which keep the digits that yᵀy loses.

With r = y − Zθ₀ and Δ = θ − θ₀, ‖y − Zθ‖² = rᵀr − 2ΔᵀZᵀr + ΔᵀZᵀZΔ. Its rounding is that of its
largest term: yᵀy for θ₀ = 0, and hardly more than the result for a θ₀ that fits.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from gmrf._types import Floats
from gmrf.linalg import dense
from gmrf.regression.data._rows import Batch, linear

if TYPE_CHECKING:
    from gmrf.regression.data._statistics import Statistics

CANCELLED = 1e-6  # of the largest term; a smaller result has lost over six digits
_RIDGE = 1e-12  # of the diagonal, so that collinear columns can be factorized
# A dense factor of XᵀX is cheap beside forming it: for this many features, or flops an entry of X.
FEW_FEATURES, _FLOPS_AN_ENTRY = 200, 100


class Residuals(NamedTuple):
    """Weighted sums, with Z = [X − x_offset, 1] and y measured from y_offset."""

    theta: Floats  # θ₀, with the level last
    products: Floats  # Zᵀr
    squares: float  # rᵀr
    size: float  # the largest term that went into ``squares``

    @classmethod
    def of(cls, rows: Batch, sums: "Statistics", theta: Floats) -> "Residuals":
        X, y, w = rows
        r = (y - sums.y_offset) - linear(X, sums.x_offset, theta)
        weighted = w * r
        total, squares = weighted.sum(), float(weighted @ r)
        return cls(theta, np.append(weighted @ X - total * sums.x_offset, total), squares, squares)

    def about(self, theta: Floats, sums: "Statistics") -> "Residuals":
        step = theta - self.theta
        moved = sums.times(step)
        squares = self.squares - step @ (2 * self.products - moved)
        size = max(self.size, float(np.square(step) @ sums.sizes[:-1]))
        return Residuals(theta, self.products - moved, float(squares), size)

    def __add__(self, other: "Residuals") -> "Residuals":  # type: ignore[override]
        """For two about the same θ₀."""
        totals = self.products + other.products, self.squares + other.squares
        return Residuals(self.theta, *totals, max(self.size, other.size, totals[1]))

    def scaled(self, factor: float) -> "Residuals":
        totals = factor * self.products, factor * self.squares
        return Residuals(self.theta, *totals, abs(factor) * self.size)

    def rebased(self, delta: Floats, epsilon: float) -> "Residuals":
        """After δ is added to every row of X, and ε to y."""
        theta = np.append(self.theta[:-1], self.theta[-1] + (epsilon - delta @ self.theta[:-1]))
        products = self.products + np.append(delta * self.products[-1], 0.0)
        return self._replace(theta=theta, products=products)


def close_fit(rows: Batch, sums: "Statistics") -> Floats | None:
    """The least-squares θ, if it is cheap to find and leaves almost nothing of y."""
    (n, d), sparse = rows.X.shape, sp.issparse(sums.gram)
    costly = sparse and d > FEW_FEATURES and d**3 / 3 > _FLOPS_AN_ENTRY * rows.X.size
    if n <= d + 1 or costly or not sums.yy:
        return None
    return least_squares(sums, CANCELLED * sums.yy)


def least_squares(sums: "Statistics", most: float) -> Floats | None:
    """θ, if its squared residuals add up to no more than ``most``."""
    d, gram = len(sums.xy), sums.gram
    M = np.zeros((d + 2, d + 2))  # the lower triangle of [Z y]ᵀW[Z y]
    M[:d, :d], M[-1, :d], M[-1, -1] = dense(gram), sums.xy, sums.yy
    if sums.centred:
        M[d, :d], M[d, d], M[-1, d] = sums.x_sum, sums.weight, sums.y_sum
    diagonal = M.reshape(-1)[:: d + 3]
    diagonal[:] = np.where(diagonal > 0, diagonal * (1 + _RIDGE), 1.0)
    R, failed = lapack.dpotrf(M.T, overwrite_a=True, clean=False)
    if failed or R[-1, -1] ** 2 > most:  # that pivot is the residuals' sum of squares
        return None
    theta = blas.dtrsv(root := np.asfortranarray(R[:-1, :-1]), R[:-1, -1])
    left = sums.products - sums.times(theta)  # by the ridge
    left[-1] *= sums.centred
    return theta + lapack.dpotrs(root, left)[0]
