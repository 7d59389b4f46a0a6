"""A posterior mean with its A⁻¹ = HᵀH, and what a few more rows do to both.

New rows Z move the mean by Hᵀw, for a w that ``UpdatedSolver`` finds from their residuals. A
prediction needs only (Hz)ᵀw, so the mean itself is worked out only if it is read.
"""

from typing import Any

import numpy as np

from gmrf._cached import cached_property
from gmrf._types import Floats, Ints
from gmrf.linalg import (
    FactoredSolver,
    ShiftedSolver,
    Solver,
    UpdatedSolver,
    dense,
    sums,
)
from gmrf.regression._prior import Prior
from gmrf.regression.data import Batch, linear, row_blocks, shifted

MOST_NEW_ROWS = 32  # at once
ALWAYS_DENSE = 100  # features
_SMALL_BLOCK = 2048  # rows of so few features, which are quicker to fill in than to shift
_FEW_ROWS = 2  # predictions that cost less than the new mean
_LEAST_DISCOUNT = 0.8  # past it, the steps cost more than their share of a new factor

_NO_FACTOR = (
    "This model was solved by conjugate gradients, which give neither coef_std_ nor "
    "log_evidence_. estimate_coef_std() estimates the first, with standard errors; "
    'method="direct" gives both, if the factor fits.'
)


class UnavailableError(ValueError, AttributeError):
    """A fitted model cannot give this. As an ``AttributeError`` it lets ``hasattr`` say so."""


class Linear:
    """Coefficients, and last any level at ``x_offset``, which leaves out ``y_offset``."""

    def __init__(self, mean: Floats, x_offset: Floats, y_offset: float) -> None:
        self.mean, self.x_offset, self.y_offset = mean, x_offset, y_offset

    def mean_at(self, x_offset: Floats, y_offset: float) -> Floats:
        """The mean, with its level measured from other offsets."""
        mean, d = self.mean.copy(), len(x_offset)
        mean[d:] += (self.y_offset - y_offset) + ((x_offset - self.x_offset) * mean[:d]).sum()
        return mean

    def predict(self, X: Any) -> Floats:
        return linear(X, self.x_offset, self.mean) + self.y_offset

    def placed(self, places: Ints, d: int) -> "Linear":
        """Among d coefficients, of which the others are zero."""
        mean = np.append(sums(places, self.mean[: len(places)], d), self.mean[len(places) :])
        return Linear(mean, sums(places, self.x_offset, d), self.y_offset)


class Solution(Linear):
    """A⁻¹ and the mean at one λ, ``ratio``."""

    def __init__(
        self, ratio: Any, solver: Solver, mean: Floats, x_offset: Floats, y_offset: float
    ) -> None:
        super().__init__(mean, x_offset, y_offset)
        self.ratio, self.solver = ratio, solver

    @property
    def factored(self) -> FactoredSolver:
        return self.solver.require_factor(_NO_FACTOR, UnavailableError)

    def design(self, X: Any) -> Any:
        """Z."""
        return shifted(X, self.x_offset, ones=self.solver.n > X.shape[1])

    def columns(self, X: Any) -> Floats:
        """Zᵀ, dense, for a few rows."""
        return self.design(dense(X)).T

    def forms(self, X: Any) -> Floats:
        """zᵀA⁻¹z for each row."""
        if X.shape[1] <= ALWAYS_DENSE and X.shape[0] <= _SMALL_BLOCK:
            return np.maximum(self.solver.forms(self.design(dense(X))), 0.0)
        parts = [self.solver.forms(self.design(B)) for B in row_blocks(X)]
        return np.maximum(np.concatenate(parts), 0)

    def plus(self, rows: Batch) -> "Solution | None":
        """With a few more rows, unless starting again is cheaper or more accurate."""
        return _Updated(self, UpdatedSolver(self.factored), np.empty(0)).plus(rows)

    def aged(self, rows: Batch, forgetting: float, prior: Prior) -> "Solution | None":
        """The same, where each row discounts all earlier ones."""
        return _Aged(self, UpdatedSolver(self.factored), 1.0, prior).aged(rows, forgetting, prior)


class _Aged(Solution):
    """To discount the earlier rows by c is to multiply the later ones and the prior by 1/c.

    ``inner`` has those later rows. The prior's extra weight has full rank but is small, so a few
    solves add it, starting from the mean ``before``.
    """

    solver: ShiftedSolver

    def __init__(self, before: Solution, inner: UpdatedSolver, c: float, prior: Prior) -> None:
        extra = np.zeros(inner.n)
        extra[: prior.d] = (1 / c - 1) * before.ratio
        Q = None if prior.is_iid else prior.extended.matrix.to_scipy()
        solver = ShiftedSolver(inner, lambda X: (extra * (X if Q is None else Q @ X).T).T, c)
        super().__init__(before.ratio, solver, before.mean, before.x_offset, before.y_offset)
        self._inner, self._c = inner, c

    def aged(self, rows: Batch, forgetting: float, prior: Prior) -> Solution | None:
        discounts = self._c * forgetting ** np.arange(1, len(rows.y) + 1)
        if (c := discounts[-1]) < _LEAST_DISCOUNT:
            return None
        Z, weights = self.columns(rows.X), rows.weights / discounts
        if (inner := self._inner.plus(Z * np.sqrt(weights))) is None:
            return None
        pull = Z @ (weights * (rows.y - self.y_offset - np.einsum("i,ij->j", self.mean, Z)))
        away = prior.times(self.mean[: prior.d]) - prior.J
        pull[: prior.d] -= (1 / c - 1 / self._c) * self.ratio * away
        after = _Aged(self, inner, c, prior)
        after.mean = after.solver.improved(self.mean, pull)
        return after


class _Updated(Solution):
    solver: UpdatedSolver

    def __init__(self, base: Solution, solver: UpdatedSolver, residuals: Floats) -> None:
        self.ratio, self.x_offset, self.y_offset = base.ratio, base.x_offset, base.y_offset
        self._base, self.solver, self._residuals = base, solver, residuals

    @cached_property
    def _step(self) -> Floats:
        """The change of the mean, before Hᵀ."""
        return self.solver.half_gain(self._residuals)

    @cached_property
    def mean(self) -> Floats:  # type: ignore[override]
        return self._base.mean + self.solver.base.half(self._step[:, None], True)[:, 0]

    def predict(self, X: Any) -> Floats:
        if X.shape[0] > _FEW_ROWS or "mean" in vars(self):
            return super().predict(X)
        change = np.einsum("i,ij->j", self._step, self.solver.base.half(Z := self.columns(X)))
        return np.einsum("i,ij->j", self._base.mean, Z) + change + self.y_offset

    def plus(self, rows: Batch) -> Solution | None:
        base, root = self._base, np.sqrt(rows.weights)
        Z = self.columns(rows.X)
        if (solver := self.solver.plus(Z * root)) is None:
            return None
        residuals = root * (rows.y - base.y_offset - np.einsum("i,ij->j", base.mean, Z))
        return _Updated(base, solver, np.append(self._residuals, residuals))
