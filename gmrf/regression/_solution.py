"""A posterior mean with its A⁻¹, and what a few more rows do to both.

With A⁻¹ = HᵀH, new rows Z enter as V = W^½ZHᵀ. Let RRᵀ = I + VVᵀ. Then (Woodbury)

    (A + ZᵀWZ)⁻¹ = Hᵀ(I − VᵀR⁻ᵀR⁻¹V)H,    θ ← θ + HᵀVᵀR⁻ᵀR⁻¹W^½(y − Zθ).

Unlike the whole solves of ``Factor.update``, H keeps a sparse row sparse, and a prediction needs
nothing but H. The mean itself is worked out only if it is read.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from gmrf._types import Floats
from gmrf.linalg import dense_blocks
from gmrf.regression._inverse import Inverse
from gmrf.regression._rows import Rows, shifted

MOST_NEW_ROWS = 32  # at once
_MOST_HELD_ROWS = 400
_FEW_ROWS = 2  # predictions that cost less than the new mean
_MOST_SHRINKAGE = 1e5  # subtracting loses the digits of the factor by which a variance shrinks
_NEGLIGIBLE = 1e-20  # of the largest entry in a row of V: far below its rounding
_BLOCK = 2**23  # entries of a dense X shifted at a time
_NO_ROWS = sp.csr_array((0, 1))


class Solution:
    """A⁻¹ and the mean at one λ, ``ratio``. The level at ``x_offset`` leaves out ``y_offset``."""

    def __init__(
        self, ratio: float, inverse: Inverse, mean: Floats, x_offset: Floats, y_offset: float
    ) -> None:
        self.ratio, self.inverse, self.mean = ratio, inverse, mean
        self.x_offset, self.y_offset = x_offset, y_offset

    def mean_at(self, x_offset: Floats, y_offset: float) -> Floats:
        """The mean, with its level measured from other offsets."""
        mean, d = self.mean.copy(), len(x_offset)
        mean[d:] += (self.y_offset - y_offset) + ((x_offset - self.x_offset) * mean[:d]).sum()
        return mean

    def design(self, X: Any) -> Any:
        """Z."""
        return shifted(X, self.x_offset, ones=self.inverse.n > X.shape[1])

    def predict(self, X: Any) -> Floats:
        d, offset = X.shape[1], self.x_offset
        parts = [(shifted(B, offset) if offset.any() else B) @ self.mean[:d] for B in _blocks(X)]
        return np.concatenate(parts) + self.mean[d:].sum() + self.y_offset

    def forms(self, X: Any) -> Floats:
        """zᵀA⁻¹z for each row."""
        parts = [self.inverse.forms(self.design(B)) for B in _blocks(X)]
        return np.maximum(np.concatenate(parts), 0)

    def plus(self, rows: Rows) -> "Solution | None":
        """With a few more rows, unless starting again is cheaper or more accurate."""
        return _Updated(self, _UpdatedInverse(self.inverse), np.empty(0)).plus(rows)


def _blocks(X: Any) -> list[Any]:
    step = max(_BLOCK // X.shape[1], 1)
    return [X] if sp.issparse(X) else [X[top : top + step] for top in range(0, len(X), step)]


def _columns(Z: Any) -> Floats:
    return (Z.toarray() if sp.issparse(Z) else Z).T


class _UpdatedInverse(Inverse):
    def __init__(self, base: Inverse) -> None:
        self.base, self.n, self.work = base, base.n, base.work
        self.V, self.R = _NO_ROWS, np.empty((0, 0))
        self.spent = self.shrinkage = 0.0
        self._known: tuple[int, Floats] | None = None  # the diagonal after that many rows

    def plus(self, new: Floats) -> "_UpdatedInverse | None":
        """With the columns of ``new`` as more rows of V."""
        k, m, after = len(self.R), new.shape[1], _UpdatedInverse(self.base)
        size = np.abs(new.T, order="C")
        kept = size > _NEGLIGIBLE * size.max(axis=1, keepdims=True)
        rows, columns = np.divmod(np.flatnonzero(kept), self.n)
        values = new[columns, rows]
        # Every later step pays again for all that is held.
        after.spent = self.spent + 200.0 * (self.V.nnz + len(values) + k * k / 4)
        after.shrinkage = self.shrinkage + float(np.square(values).sum())
        if not (after.shrinkage < _MOST_SHRINKAGE and k + m <= _MOST_HELD_ROWS):
            return None
        if after.spent > self.work:
            return None
        indptr = np.append(self.V.indptr, self.V.nnz + np.cumsum(np.bincount(rows, minlength=m)))
        parts = (np.append(self.V.data, values), np.append(self.V.indices, columns), indptr)
        after.V, after.R = sp.csr_array(parts, (k + m, self.n)), np.zeros((k + m, k + m))
        products = after.V @ new
        beside = self.left(products[:k])
        after.R[:k, :k], after.R[k:, :k] = self.R, beside.T
        after.R[k:, k:] = np.linalg.cholesky(np.eye(m) + products[k:] - beside.T @ beside)
        after._known = self._known
        return after

    def left(self, B: Floats) -> Floats:
        """R⁻¹B."""
        return solve_triangular(self.R, B, lower=True, check_finite=False) if len(B) else B

    def right(self, B: Floats) -> Floats:
        """VᵀR⁻ᵀB."""
        return self.V.T @ solve_triangular(self.R, B, lower=True, trans="T", check_finite=False)

    def half(self, B: Floats, transposed: bool = False) -> Floats:
        # With F = R⁻ᵀ(R + I)⁻¹, (I − VᵀFV)(I − VᵀFV)ᵀ = I − VᵀR⁻ᵀR⁻¹V.
        T = self.R + np.eye(len(self.R))
        if transposed:
            inner = solve_triangular(T, self.V @ B, lower=True, check_finite=False)
            return self.base.half(B - self.right(inner), True)
        U = self.base.half(B)
        return U - self.V.T @ solve_triangular(T, self.left(self.V @ U), lower=True, trans="T")

    def logdet(self) -> float:
        return self.base.logdet() + 2 * float(np.log(self.R.diagonal()).sum())

    def _corrections(self, first: int) -> Any:
        """Blocks of HᵀVᵀR⁻ᵀ, from column ``first`` on. Later rows leave these columns alone."""
        k, step = len(self.R), max(_BLOCK // self.n, 1)
        for low in range(first, k, step):
            yield self.base.half(self.right(np.eye(k, min(step, k - low), -low)), True)

    def diagonal(self) -> Floats:
        done, diagonal = self._known or (0, self.base.diagonal())
        for U in self._corrections(done):
            diagonal = diagonal - np.einsum("ij,ij->i", U, U)
        self._known = len(self.R), diagonal
        return diagonal

    def forms(self, Z: Any) -> Floats:
        if Z.shape[0] > len(self.R) + 8:
            shrunk = (np.square(Z @ U).sum(axis=1) for U in self._corrections(0))
            return self.base.forms(Z) - sum(shrunk)
        halves = (self.base.half(B) for _, B in dense_blocks(Z))
        return np.concatenate(
            [
                np.square(U).sum(axis=0) - np.square(self.left(self.V @ U)).sum(axis=0)
                for U in halves
            ]
        )


class _Updated(Solution):
    inverse: _UpdatedInverse

    def __init__(self, base: Solution, inverse: _UpdatedInverse, residuals: Floats) -> None:
        self.ratio, self.x_offset, self.y_offset = base.ratio, base.x_offset, base.y_offset
        self._base, self.inverse, self._residuals = base, inverse, residuals

    @cached_property
    def _step(self) -> Floats:
        """The change of the mean, before Hᵀ."""
        return self.inverse.right(self.inverse.left(self._residuals))

    @cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._base.mean + self._base.inverse.half(self._step[:, None], True)[:, 0]

    def predict(self, X: Any) -> Floats:
        if X.shape[0] > _FEW_ROWS or "mean" in vars(self):
            return super().predict(X)
        halves = self._base.inverse.half(_columns(self.design(X)))
        return self._base.predict(X) + np.einsum("i,ij->j", self._step, halves)

    def plus(self, rows: Rows) -> Solution | None:
        base, root = self._base, np.sqrt(rows.weights)
        Z = self.design(rows.X)
        inverse = self.inverse.plus(base.inverse.half(_columns(Z) * root))
        if inverse is None:
            return None
        residuals = root * (rows.y - base.y_offset - Z @ base.mean)
        return _Updated(base, inverse, np.append(self._residuals, residuals))
