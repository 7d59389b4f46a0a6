"""The sums that stand for any number of rows."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._types import EPS, Floats, Ints
from gmrf.linalg import column_sums, dense, scale_both, sparse_gram, spread
from gmrf.regression.data._residuals import CANCELLED, Residuals, close_fit
from gmrf.regression.data._rows import FEW_VALUES, Batch, row_blocks, shifted
from gmrf.regression.data._sums import (
    GRAM_ADVICE,
    cross_products,
    rounded_off,
    target_sums,
)

NOTHING_LEFT = 1e-12  # of a sum that was added and subtracted in different batches
_LEAST_OF_Y = 1e-4  # of its peak, which keeps a limit on Σwxy above that sum's rounding
_PLAIN_REMAINDER = 1e-8  # of a sum of squares; too much to be the rounding of a removal
_OFFSET_ROUNDING = 1e-12  # of a mean, which is all that a constant column holds once shifted
_NEARLY_TWO = 1.999999  # keeps the shift of a balanced 0/1 column from depending on rounding
_LEAST_WEIGHT = 1e-3  # that must not pass for the rounding of a total


@dataclass(frozen=True, eq=False)
class Statistics:
    """Weighted sums of x − x_offset, y − y_offset and their products. They never change.

    ``gram`` is dense or CSR. With an intercept the model is ``centred``: y and each column whose
    mean exceeds its spread are shifted by their means. Otherwise the offsets are zero.

    ``peaks`` exists once rows have been removed: the most that each of ``squares`` has been.
    ``residuals`` exists if the rows can be fitted so closely that ``yy`` would lose the noise.
    ``weight_rest`` is what rounding left out of ``weight``. In a sliding window it would stay
    behind at the old offsets, and grow with the square of the distance to them.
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
    peaks: Floats | None = None
    residuals: Residuals | None = None
    weight_rest: float = 0.0

    @classmethod
    @lru_cache(maxsize=1)
    def empty(cls, d: int, centred: bool) -> "Statistics":
        zeros = np.zeros(d)
        return cls(sp.csr_array((d, d)), zeros, zeros, 0.0, 0.0, 0.0, zeros, 0.0, centred)

    @classmethod
    def of(cls, rows: Batch, centred: bool, joins: bool = False) -> "Statistics":
        """A batch that ``joins`` other sums may keep any offsets: adding chooses new ones."""
        X, y, weights = rows
        d, weight = X.shape[1], float(weights.sum())
        if not weight:
            return cls.empty(d, centred)
        if sp.issparse(X):
            sums, Z = cls.without_gram(rows, centred)
            return replace(sums, gram=sparse_gram(Z, weights, "XᵀX", GRAM_ADVICE))
        x_mean = _total(X, weights) / weight if centred else np.zeros(d)
        y_mean = float(_total(y, weights)) / weight if centred else 0.0
        M = cross_products(rows, x_mean, y_mean)
        x_sum, xy, y_sum, yy = M[d, :d], M[d + 1, :d], M.item(d, d + 1), M.item(d + 1, d + 1)
        sums = cls(M[:d, :d], x_sum, xy, y_sum, yy, weight, x_mean, y_mean, centred)
        return sums if joins else sums.rebased(*offsets_for(sums))

    @classmethod
    def without_gram(cls, rows: Batch, centred: bool, slack: float = 0) -> tuple["Statistics", Any]:
        """The sums with only the diagonal of the Gram matrix, and X − x_offset.

        Dense rows lose nothing by it, so all of their columns are shifted. A sparse column is
        spared unless its mean is also ``slack`` times its spread.
        """
        X, y, w = rows
        d, weight = X.shape[1], float(w.sum())
        y_offset = float((w * y).sum()) / weight if centred else 0.0
        totals = (*target_sums(y, y_offset, w), weight)

        def summed(x_offset: Floats) -> tuple[Statistics, Any]:
            Z = shifted(X, x_offset)
            x_sum, squares, xy = column_sums(Z, w, w * (y - y_offset))
            gram = sp.dia_array((squares[None], [0]), (d, d))
            return cls(gram, x_sum, xy, *totals, x_offset, y_offset, centred), Z

        if not sp.issparse(X):
            return summed(_total(X, w) / weight if centred else np.zeros(d))
        sums, Z = summed(np.zeros(d))
        x_offset = offsets_for(sums)[0]
        squares = np.square(x_offset)
        x_offset[squares < slack**2 * (sums.squares[:-2] / weight - squares)] = 0
        return summed(x_offset) if np.count_nonzero(x_offset) else (sums, Z)

    @cached_property
    def squares(self) -> Floats:
        """Of each column, of a column of ones, and of y."""
        return np.concatenate([self.gram.diagonal(), (self.weight, self.yy)])

    @cached_property
    def sizes(self) -> Floats:
        """What the rounding of ``squares`` is relative to."""
        squares = np.abs(self.squares)
        return squares if self.peaks is None else np.maximum(squares, self.peaks)

    @cached_property
    def spreads(self) -> Floats:
        """``squares``, less what an intercept explains of the columns and of y."""
        if not (self.centred and self.weight):
            return self.squares
        return self.squares - np.square(_by_column(self.x_sum, self.y_sum)) / self.weight

    @property
    def products(self) -> Floats:
        """ZᵀWy, for Z = [X − x_offset, 1]."""
        return np.concatenate([self.xy, (self.y_sum,)])

    def times(self, theta: Floats) -> Floats:
        """ZᵀWZθ, for Z = [X − x_offset, 1]."""
        coef, level = theta[:-1], theta[-1]
        top = self.gram @ coef + self.x_sum * level
        return np.concatenate([top, [self.x_sum @ coef + self.weight * level]])

    def residuals_about(self, theta: Floats) -> Residuals:
        zero = np.zeros(len(theta)), self.products, self.yy, self.sizes[-1]
        return (self.residuals or Residuals(*zero)).about(theta, self)

    def completed(self, sums: "Statistics", rows: Batch) -> "Statistics":
        """The ``sums`` of other rows, with the two extras that they need to join these."""
        if not sums.weight.is_integer():
            sums = replace(sums, weight_rest=rounded_off(rows.weights, sums.weight))
        if not sums.weight or (self.weight and self.residuals is None):
            return sums
        theta = close_fit(rows, sums)
        if theta is None and self.residuals is not None:
            offsets = self.x_offset - sums.x_offset, self.y_offset - sums.y_offset
            theta = self.residuals.rebased(*offsets).theta
        return sums if theta is None else replace(sums, residuals=Residuals.of(rows, sums, theta))

    def __add__(self, other: "Statistics") -> "Statistics":
        if not self.weight or not other.weight:
            return self if self.weight else other
        offsets = offsets_for(self, other)
        a, b = self.rebased(*offsets), other.rebased(*offsets)
        weights = [a.weight, b.weight, a.weight_rest, b.weight_rest]
        weight, yy = math.fsum(weights), a.yy + b.yy
        known = [part.peaks for part in (a, b) if part.peaks is not None]
        if other.weight < 0:
            known += [self.sizes, a.sizes]
        thetas = [part.residuals.theta for part in (a, b) if part.residuals is not None]
        both = (a.residuals_about(theta) + b.residuals_about(theta) for theta in thetas)
        close = (found for found in both if found.size < CANCELLED**0.5 * yy)
        residuals = min(close, key=lambda found: found.size, default=None)
        peaks = reduce(np.maximum, known) if known else None
        sums = a.gram + b.gram, a.x_sum + b.x_sum, a.xy + b.xy, a.y_sum + b.y_sum, yy, weight
        rest = math.fsum([*weights, -weight])
        return Statistics(*sums, *offsets, self.centred, peaks, residuals, rest)

    def __sub__(self, other: "Statistics") -> "Statistics":
        """Without some of its rows. Refuses rows that plainly were never there."""
        before = self.sizes
        offsets = _by_column(self.x_offset, self.y_offset)
        shift = _by_column(other.x_offset, other.y_offset) - offsets
        moved = shift * (2.0 * _by_column(other.x_sum, other.y_sum) + other.weight * shift)
        after = self.squares - (other.squares + moved)
        slack = _PLAIN_REMAINDER * before + self.weight * _OFFSET_ROUNDING**2 * np.square(offsets)
        if after.min() < 0 and (after < -slack - NOTHING_LEFT * np.median(before)).any():
            raise ValueError(
                "These rows cannot all have been added: without them, a sum of squares or the "
                "total weight would be negative. Remove rows with the weights that they came with."
            )
        if after[-2] > (doubt := NOTHING_LEFT * before[-2]):
            return (self + other.scaled(-1.0))._cleared(other)
        if doubt > _LEAST_WEIGHT or (after > slack).any():
            raise lost_in_removal("the weight")
        return self.empty(len(self.xy), self.centred)

    def _cleared(self, removed: "Statistics") -> "Statistics":
        """With exact zeros for the columns whose last non-zero values were in ``removed``.

        Σwx and Σwxy show a remainder that is far too small to show in Σwx².
        """
        sizes, offset = self.sizes, self.x_offset
        if not np.count_nonzero(gone := self.squares[:-2] < NOTHING_LEFT * sizes[:-2]):
            return self
        limit = NOTHING_LEFT * np.sqrt(sizes[:-2])
        gone &= (removed.squares[:-2] != 0) | (removed.x_offset != 0)
        gone &= np.abs(self.x_sum + self.weight * offset) <= limit * np.sqrt(sizes[-2])
        of_y = max(self.yy, _LEAST_OF_Y * sizes[-1])
        gone &= np.abs(self.xy + self.y_sum * offset) <= limit * np.sqrt(of_y)
        if not gone.any():
            return self
        kept = ~gone
        peaks = np.append(np.where(gone, np.square(limit) / EPS, sizes[:-2]), sizes[-2:])
        vectors = {name: getattr(self, name) * kept for name in ("x_sum", "xy", "x_offset")}
        return replace(self, gram=scale_both(self.gram, kept), peaks=peaks, **vectors)

    def scaled(self, factor: float) -> "Statistics":
        """With every weight multiplied."""
        arrays = self.gram * factor, self.x_sum * factor, self.xy * factor
        sums = *arrays, self.y_sum * factor, self.yy * factor, self.weight * factor
        peaks = None if self.peaks is None else abs(factor) * self.peaks
        extras = peaks, self.residuals and self.residuals.scaled(factor), self.weight_rest * factor
        return Statistics(*sums, self.x_offset, self.y_offset, self.centred, *extras)

    def placed(self, places: Ints, d: int) -> "Statistics":
        """Among d columns, of which the others are zero in these rows."""

        def wider(values: Floats) -> Any:
            return np.append(np.bincount(places, values[: len(places)], d), values[len(places) :])

        gram = spread(spread(sp.csr_array(self.gram), places, d).T.tocsr(), places, d)
        vectors = {name: wider(getattr(self, name)) for name in ("x_sum", "xy", "x_offset")}
        close, peaks = self.residuals, None if self.peaks is None else wider(self.peaks)
        close = close and close._replace(theta=wider(close.theta), products=wider(close.products))
        return replace(self, gram=gram, peaks=peaks, residuals=close, **vectors)

    def split(self, count: int) -> list["Statistics"]:
        """The sums for each of the last ``count`` columns as the target, as `Batch.flattened`."""
        d = len(self.xy) - count
        gram, xy, parts = self.gram[:d, :d], dense(self.gram[d:, :d]), []
        for j in range(d, d + count):
            peaks = None if self.peaks is None else np.append(self.peaks[:d], self.peaks[[-2, j]])
            sums = gram, self.x_sum[:d], xy[j - d], self.x_sum[j], self.squares[j], self.weight
            offsets = self.x_offset[:d], self.x_offset[j]
            parts.append(Statistics(*sums, *offsets, self.centred, peaks))
        return parts

    def for_targets(self, rows: Batch) -> list["Statistics"]:
        """The sums for each target of these same rows."""
        X, Y, w = rows
        offsets = w @ Y / self.weight if self.centred else np.zeros(Y.shape[1])
        weighted, xy, top = w[:, None] * (Y - offsets), np.zeros((X.shape[1], Y.shape[1])), 0
        for B in row_blocks(X):
            xy += shifted(B, self.x_offset).T @ weighted[top : (top := top + B.shape[0])]
        totals = weighted.sum(axis=0), np.einsum("ij,ij->j", weighted, Y - offsets), offsets
        return [
            replace(self, xy=own, y_sum=total, yy=squares, y_offset=offset, residuals=None)
            for own, total, squares, offset in zip(xy.T.copy(), *totals, strict=True)
        ]

    def rebased(self, x_offset: Floats, y_offset: float) -> "Statistics":
        """The same rows, measured from other offsets."""
        if x_offset is self.x_offset and y_offset == self.y_offset:
            return self
        delta, epsilon = self.x_offset - x_offset, self.y_offset - y_offset
        gram, x_sum, xy = self.gram, self.x_sum, self.xy
        if np.count_nonzero(delta):  # Σw(x + δ)(x + δ)ᵀ = G + δmᵀ + mδᵀ, with m = Σw(x + δ/2)
            middle = x_sum + self.weight / 2 * delta
            if sp.issparse(gram):
                half = sp.csr_array(delta[:, None]) @ sp.csr_array(middle[None, :])
                half.sort_indices()
            else:
                half = delta[:, None] * middle
            gram = gram + (half + half.T)
            x_sum, xy = x_sum + self.weight * delta, xy + delta * self.y_sum
        xy = xy + epsilon * x_sum
        y_sum = self.y_sum + self.weight * epsilon
        yy = self.yy + epsilon * (self.y_sum + y_sum)
        peaks, residuals = self.peaks, self.residuals and self.residuals.rebased(delta, epsilon)
        if peaks is not None:  # the weight's rounding comes in with the square of each shift
            peaks = np.maximum(peaks, peaks[-2] * np.square(_by_column(delta, epsilon)))
        sums = (gram, x_sum, xy, y_sum, yy, self.weight, x_offset, y_offset)
        return Statistics(*sums, self.centred, peaks, residuals, self.weight_rest)


def _by_column(of_x: Floats, of_y: float) -> Floats:
    """Laid out like ``squares``, with zero for the column of ones."""
    return np.concatenate([of_x, (0.0, of_y)])


def lost_in_removal(what: str) -> ValueError:
    return ValueError(
        f"Without these rows, what is left of {what} is lost in the rounding of far larger values "
        "that were added to it. Call fit on the remaining rows."
    )


def offsets_for(*parts: Statistics) -> tuple[Floats, float]:
    """Offsets for all the parts' rows together, the same however the rows were split."""
    weight, first = sum(part.weight for part in parts), parts[0]
    if not first.centred or not weight:
        return first.x_offset, first.y_offset
    totals, squares, y_total = [], [], 0.0  # measured from zero
    for part in parts:
        totals.append(part.x_sum + part.weight * part.x_offset)
        squares.append(part.squares[:-2] + part.x_offset * (part.x_sum + totals[-1]))
        y_total += part.y_sum + part.weight * part.y_offset
    x_mean = reduce(np.add, totals) / weight
    far = _NEARLY_TWO * weight * np.square(x_mean) > reduce(np.add, squares)  # mean² > variance
    return np.where(far, x_mean, 0.0), y_total / weight


def _total(values: Floats, weights: Floats) -> Any:
    """Down the rows. BLAS is quicker to start, but on many would wake threads, and cast a copy."""
    if values.size <= FEW_VALUES:
        return weights.dot(values)
    return np.einsum("i,i...->...", weights, values)
