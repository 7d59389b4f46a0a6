"""The sums that stand for any number of rows."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._types import Floats, Sparse
from gmrf.regression._gram import dense_gram, sparse_gram
from gmrf.regression._rows import Rows, shifted
from gmrf.regression._sums import column_sums, target_sums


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
        return cls(_no_entries(d), zeros, zeros, 0.0, 0.0, 0.0, zeros, 0.0, centred)

    @classmethod
    def of(cls, rows: Rows, centred: bool) -> "Statistics":
        X, _, weights = rows
        d, weight = X.shape[1], float(weights.sum())
        if not weight:
            return cls.empty(d, centred)
        if sp.issparse(X):
            sums, Z = cls.without_gram(rows, centred)
            return replace(sums, gram=sparse_gram(Z, weights))
        x_mean, y_mean = _means(rows) if centred else (np.zeros(d), 0.0)
        M = dense_gram(rows, x_mean, y_mean)
        x_sum, xy, y_sum, yy = M[d, :d], M[d + 1, :d], M[d, d + 1], M[d + 1, d + 1]
        sums = cls(M[:d, :d], x_sum, xy, y_sum, yy, weight, x_mean, y_mean, centred)
        return sums.rebased(*offsets_for(sums))

    @classmethod
    def without_gram(cls, rows: Rows, centred: bool, slack: float = 0) -> tuple["Statistics", Any]:
        """The sums with only the diagonal of the Gram matrix, and X − x_offset.

        Dense rows lose nothing by it, so all of their columns are shifted. A sparse column is
        spared unless its mean is also ``slack`` times its spread.
        """
        X, y, w = rows
        d, weight = X.shape[1], float(w.sum())
        y_offset = target_sums(y, 0.0, w)[0] / weight if centred else 0.0
        totals = (*target_sums(y, y_offset, w), weight)

        def summed(x_offset: Floats) -> tuple[Statistics, Any]:
            Z = shifted(X, x_offset)
            x_sum, squares, xy = column_sums(Z, y, y_offset, w)
            return cls(sp.diags_array(squares), x_sum, xy, *totals, x_offset, y_offset, centred), Z

        if not sp.issparse(X):
            return summed(_means(rows)[0] if centred else np.zeros(d))
        sums, Z = summed(np.zeros(d))
        x_offset = offsets_for(sums)[0]
        squares = np.square(x_offset)
        x_offset[squares < slack**2 * (sums.gram.diagonal() / weight - squares)] = 0
        return summed(x_offset) if x_offset.any() else (sums, Z)

    def __add__(self, other: "Statistics") -> "Statistics":
        if not self.weight or not other.weight:
            return self if self.weight else other
        offsets = offsets_for(self, other)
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


def offsets_for(*parts: Statistics) -> tuple[Floats, float]:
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


@lru_cache(maxsize=1)
def _no_entries(d: int) -> Sparse:
    return sp.csr_array((d, d))


def _means(rows: Rows) -> tuple[Floats, float]:
    X, y, w = rows
    return np.einsum("i,ij->j", w, X) / w.sum(), np.einsum("i,i->", w, y) / w.sum()
