"""The sums that stand for any number of rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._types import Floats
from gmrf.regression._gram import column_sums, dense_gram, sparse_gram
from gmrf.regression._rows import Rows, shifted


@dataclass(frozen=True, eq=False)
class Statistics:
    """Weighted sums of x − x_offset, y − y_offset and their products. They never change.

    ``gram`` is dense or CSR. With an intercept the model is ``centred``: y and each column whose
    mean exceeds its spread are shifted by their means. Otherwise the offsets are zero.
    """

    gram: Any
    x_sum: Floats
    xy: Floats
    y_sum: float
    yy: float
    weight: float
    x_offset: Floats
    y_offset: float
    centred: bool

    @classmethod
    def empty(cls, d: int, centred: bool) -> "Statistics":
        zeros = np.zeros(d)
        return cls(sp.csr_array((d, d)), zeros, zeros, 0.0, 0.0, 0.0, zeros, 0.0, centred)

    @classmethod
    def of(cls, rows: Rows, centred: bool) -> "Statistics":
        X, y, weights = rows
        d, weight = X.shape[1], float(weights.sum())
        if not weight:
            return cls.empty(d, centred)
        if sp.issparse(X):
            sums, Z = cls.beside(rows, cls.empty(d, centred))
            return replace(sums, gram=sparse_gram(Z, weights))
        x_mean = np.einsum("i,ij->j", weights, X) / weight if centred else np.zeros(d)
        y_mean = _dot(weights, y) / weight if centred else 0.0
        M = dense_gram(rows, x_mean, y_mean)
        x_sum, xy, y_sum, yy = M[d, :d], M[d + 1, :d], M[d, d + 1], M[d + 1, d + 1]
        sums = cls(M[:d, :d], x_sum, xy, y_sum, yy, weight, x_mean, y_mean, centred)
        return sums.rebased(*_offsets(sums))

    @classmethod
    def beside(cls, rows: Rows, earlier: "Statistics") -> tuple["Statistics", Any]:
        """Sparse rows at the offsets that suit them and ``earlier`` together.

        Returns their sums, with only the diagonal of the Gram matrix, and X − x_offset.
        """
        X, y, w = rows
        d, weight = X.shape[1], float(w.sum())

        def summed(Z: Any, x_offset: Floats, y_offset: float) -> Statistics:
            t = y - y_offset
            x_sum, squares, xy = column_sums(Z, t, w)
            totals = (_dot(w, t), _dot(w * t, t), weight)
            diagonal = sp.csr_array(sp.diags_array(squares))
            return cls(diagonal, x_sum, xy, *totals, x_offset, y_offset, earlier.centred)

        total = _dot(w, y) + earlier.y_sum + earlier.weight * earlier.y_offset
        y_offset = total / (weight + earlier.weight) if earlier.centred and weight else 0.0
        sums = summed(X, np.zeros(d), y_offset)
        x_offset = _offsets(sums, earlier)[0]
        if not x_offset.any():
            return sums, X
        Z = shifted(X, x_offset)
        return summed(Z, x_offset, y_offset), Z

    def __add__(self, other: "Statistics") -> "Statistics":
        if not self.weight or not other.weight:
            return self if self.weight else other
        offsets = _offsets(self, other)
        a, b = self.rebased(*offsets), other.rebased(*offsets)
        return replace(a, **{name: getattr(a, name) + getattr(b, name) for name in _SUMS})

    def __sub__(self, other: "Statistics") -> "Statistics":
        """Without some of its rows. Refuses rows that plainly were never there."""
        negative = other.scaled(-1.0).rebased(self.x_offset, self.y_offset)
        before = np.append(self.gram.diagonal(), [self.yy, self.weight])
        after = before + np.append(negative.gram.diagonal(), [negative.yy, negative.weight])
        # A constant column is nothing but the rounding of its offset.
        rounding = self.weight * np.square(1e-12 * np.append(self.x_offset, [self.y_offset, 0]))
        if (after < -1e-8 * before - 1e-12 * np.median(before) - rounding).any():
            raise ValueError(
                "These rows cannot all have been added: without them, a sum of squares or the "
                "total weight would be negative. Remove rows with the weights that they came with."
            )
        if after[-1] <= 1e-12 * self.weight:
            return self.empty(len(self.xy), self.centred)
        return self + other.scaled(-1.0)

    def scaled(self, factor: float) -> "Statistics":
        """With every weight multiplied."""
        return replace(self, **{name: getattr(self, name) * factor for name in _SUMS})

    def rebased(self, x_offset: Floats, y_offset: float) -> "Statistics":
        """The same rows, measured from other offsets."""
        delta, epsilon = self.x_offset - x_offset, self.y_offset - y_offset
        gram, x_sum = self.gram, self.x_sum + self.weight * delta
        if delta.any():  # Σw(x + δ)(x + δ)ᵀ = G + δmᵀ + mδᵀ, with m = Σw(x + δ/2)
            middle = self.x_sum + self.weight / 2 * delta
            if sp.issparse(gram):
                half = sp.csr_array(delta[:, None]) @ sp.csr_array(middle[None, :])
                half.sort_indices()
                gram = gram + (half + half.T)
            else:
                gram = gram + (delta[:, None] * middle + middle[:, None] * delta)
        xy = self.xy + delta * self.y_sum + epsilon * x_sum
        y_sum = self.y_sum + self.weight * epsilon
        yy = self.yy + epsilon * (self.y_sum + y_sum)
        return Statistics(gram, x_sum, xy, y_sum, yy, self.weight, x_offset, y_offset, self.centred)


_SUMS = ("gram", "x_sum", "xy", "y_sum", "yy", "weight")


def _offsets(*parts: Statistics) -> tuple[Floats, float]:
    """Offsets for all the parts' rows together, the same however the rows were split."""
    weight, first = sum(part.weight for part in parts), parts[0]
    if not first.centred or not weight:
        return first.x_offset, first.y_offset
    x_mean = sum(part.x_sum + part.weight * part.x_offset for part in parts) / weight
    y_mean = sum(part.y_sum + part.weight * part.y_offset for part in parts) / weight
    squares = sum(
        part.gram.diagonal() + part.x_offset * (2 * part.x_sum + part.weight * part.x_offset)
        for part in parts
    )
    # mean² > variance, with a margin that keeps a balanced 0/1 column from hanging on rounding.
    return np.where(1.999999 * weight * np.square(x_mean) > squares, x_mean, 0.0), y_mean


def _dot(a: Floats, b: Floats) -> float:
    return float((a * b).sum())  # pairwise, and without waking BLAS's threads
