"""The normal equations (ZᵀWZ + λQ) θ = ZᵀWy + λJ, with Z = [X − x_offset, 1].

λ = noise_var / prior_var is their only parameter, and with groups is diagonal. The posterior
precision is A / noise_var, where A is the matrix on the left.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from gmrf._cached import cached_property
from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import EPS, Floats
from gmrf.linalg import (
    IterativeSolver,
    Solver,
    dense_blocks,
    signs,
    truncated_solve,
)
from gmrf.regression._prior import Prior
from gmrf.regression._solution import Linear, Solution
from gmrf.regression.data import CANCELLED, Batch, Residuals, Statistics

_ROUNDING = 1e-14  # of a sum of squares, against its largest term
# The rounding of each residual: against the terms of a solved prediction, and against y's level.
_OF_TERMS, _OF_LEVEL = 1e-12, 1e-15
_MOST_ERROR = 1e-3  # that removed rows may have left in a diagonal entry of A
# Conjugate gradients leave an error of 1e-8 of y's size. It shows beside a noise variance that is
# this many times smaller than y's sum of squares.
_CLOSE_FIT = 1e10
_CHEAP_PRODUCT = 1e6  # flops; thousands of steps are then affordable
# Two columns as near as the lowest λ can tell apart differ by 1e-4, and so do their parts of b.
_TRIAL_TOLERANCE, _TRIAL_STEPS = 1e-6, 150
_OF_ESTIMATE = 3e-4  # a residual; a trace is left with about its square
_PROBE_SEED = 0x5EED


def estimate_solve(solver: Solver, B: Floats) -> Floats:
    """A⁻¹B, where it goes with estimated traces. A small system is worth solving in full."""
    if isinstance(solver, IterativeSolver) and solver.system.work > _CHEAP_PRODUCT:
        return truncated_solve(solver.system, B, _OF_ESTIMATE)
    return solver.rough_solve(B)


class Misfit(NamedTuple):
    residual: float  # the weighted sum of squared residuals
    penalty: float  # (θ − μ)ᵀλQ(θ − μ)
    size: float  # the largest term that ``residual`` was subtracted from
    least: float  # the residual that rounding leaves of an exact fit

    @property
    def total(self) -> float:
        return self.residual + self.penalty

    @property
    def rounding(self) -> float:
        """A bound on the error of ``residual``."""
        return _ROUNDING * self.size + self.least


class Traces(NamedTuple):
    """tr(A⁻¹λQ) by group. If estimated, ``probes`` has columns z with mean zzᵀ = D⁻¹, and A⁻¹Dz."""

    shrunk: Floats
    deviations: Floats | None = None  # of each probe, such that their squares add to the variance
    probes: tuple[Floats, Floats] | None = None


class System(ABC):
    """What is the same whether A is formed or applied from the rows, on any engine."""

    def __init__(
        self, sums: Statistics, prior: Prior, engine: str, rows: Batch | None = None
    ) -> None:
        """``rows`` are all those of the sums, if they are still held."""
        self.sums, self.prior, self.engine, self.rows = sums, prior, engine, rows
        self.d, self.n = prior.d, len(prior.labels)
        self.b = sums.products[: self.n]
        self.method = "iterative" if engine == "iterative" else "direct"

    @property
    @abstractmethod
    def product_work(self) -> float:
        """About the flops of one product with A."""

    @property
    def is_large(self) -> bool:
        """Whether a solve at a low λ could take very long."""
        return self.method == "iterative" and self.product_work > _CHEAP_PRODUCT

    @abstractmethod
    def solver(self, ratio: float) -> Solver:
        """A⁻¹."""

    def for_target(self, sums: Statistics, rows: Batch | None) -> "System":
        """With another y. It shares what has been worked out from X."""
        other = copy(self)
        System.__init__(other, sums, self.prior, self.engine, rows)
        return other

    def information(self, ratio: Any) -> Floats:
        """J of the posterior with precision A, whose level includes ``y_offset``."""
        ones = np.concatenate([self.sums.x_sum, [self.sums.weight]])[: self.n]  # ZᵀW1
        return self.b + self.sums.y_offset * ones + self.padded(ratio * self.prior.J)

    def diagonal(self, ratio: Any) -> Floats:
        """Of A."""
        return self.sums.squares[: self.n] + self.padded(ratio * self.prior.diagonal)

    def times(self, theta: Floats) -> Floats:
        """ZᵀWZθ."""
        return self.sums.gram @ theta if self.n == self.d else self.sums.times(theta)

    def product(self, theta: Floats, ratio: float) -> Floats:
        """Aθ."""
        return self.times(theta) + self.padded(ratio * self.prior.times(theta[: self.d]))

    def padded(self, values: Floats) -> Floats:
        """With a zero for the intercept."""
        return np.concatenate([values, [0.0]])[: self.n]

    def solve(self, ratio: Any, refine: bool = True) -> Solution:
        return self.solve_for([self], ratio, refine)[0]

    def solve_for(self, targets: list["System"], ratio: Any, refine: bool = True) -> list[Solution]:
        """For systems that differ from this one only in y."""
        prior, B = self.prior, np.array([target.b for target in targets]).T
        with self.diagnosed(ratio):
            solver = self.solver(ratio)
            if prior.is_constrained:  # step from a point that meets the constraints
                start = self.padded(prior.mode)
                means = start + solver.solve(B - self.times(start)[:, None]).T
            else:
                means = self._means(
                    solver, B if prior.is_iid else B + self.padded(ratio * prior.J)[:, None]
                ).T
        solutions = []
        for target, mean in zip(targets, np.ascontiguousarray(means), strict=True):
            if refine and target._needs_refinement(ratio, mean):  # a step of iterative refinement
                mean = mean + solver.rough_solve(target.gradient(mean, ratio)[:, None])[:, 0]
            solutions.append(
                Solution(ratio, solver, mean, self.sums.x_offset, target.sums.y_offset)
            )
        return solutions

    def solution_at(self, point: Linear, ratio: Any) -> Solution:
        """With a mean that is known already."""
        offsets = self.sums.x_offset, self.sums.y_offset
        with self.diagnosed(ratio):
            return Solution(ratio, self.solver(ratio), point.mean_at(*offsets), *offsets)

    def _means(self, solver: Solver, B: Floats) -> Floats:
        return solver.solve(B)

    @contextmanager
    def diagnosed(self, ratio: Any) -> Iterator[None]:
        """Names the columns behind a singular A."""
        try:
            if (peaks := self.sums.peaks) is not None:
                left = self.sums.spreads[: self.d] + ratio * self.prior.diagonal
                if len(lost := (EPS / _MOST_ERROR * peaks[: self.d] > left).nonzero()[0]):
                    raise NotPositiveDefiniteError("", lost.tolist())
            yield
        except NotPositiveDefiniteError as error:
            raise NotPositiveDefiniteError(
                "Neither the rows nor the prior determine a combination of {variables}, or not "
                "to any useful accuracy. Drop one of these columns, add rows, give a finite or "
                "smaller prior_var, or, for an intrinsic prior, pass prior.constrain() or "
                "fit_intercept=False.",
                error.variables,
            ).renamed(self.prior.labels) from None

    def _needs_refinement(self, ratio: float, mean: Floats) -> bool:
        if self.method == "iterative":
            left = self.sums.yy - float(mean @ self.b)
            return self.sums.yy * self.sums.weight > _CLOSE_FIT * left
        # Under a weak prior, XᵀX may have lost digits that the rows still have.
        least = ratio.min() if isinstance(ratio, np.ndarray) else ratio
        return self.rows is not None and least < self._weak_ratio

    @cached_property
    def _weak_ratio(self) -> float:
        return CANCELLED * self.sums.squares.item(self.sums.squares[: self.d].argmax())

    def gradient(self, theta: Floats, ratio: float) -> Floats:
        """ZᵀW(y − Zθ) + λ(J − Qθ), which is zero at the mean."""
        pull = self.padded(ratio * (self.prior.J - self.prior.times(theta[: self.d])))
        if self.rows is None:
            return self.b - self.times(theta) + pull
        return Residuals.of(self.rows, self.sums, theta).products[: self.n] + pull

    def refined(self, solution: Solution, X: Any) -> tuple[Floats, Floats]:
        """zᵀA⁻¹z and the prediction for each row, to rounding, for two solves a row."""
        solver, ratio = solution.solver, solution.ratio
        gradient, forms, shifts = self.gradient(solution.mean, ratio), [], []
        for _, Z in dense_blocks(solution.design(X)):
            U = solver.solve(Z)
            AU = [self.product(u, ratio) for u in U.T]
            U += solver.rough_solve(Z - np.transpose(AU))
            forms.append(np.einsum("ij,ij->j", Z, U))
            shifts.append(gradient @ U)
        return np.concatenate(forms), solution.predict(X) + np.concatenate(shifts)

    def misfit(self, theta: Floats, ratio: Any) -> Misfit:
        sums, penalty = self.sums, self.prior.penalty(theta, ratio)
        residual = float(sums.yy - theta.dot(2 * self.b - self.times(theta)))
        size = max(sums.sizes.item(-1), float((theta * theta).dot(sums.sizes[: self.n])))
        least = _OF_TERMS**2 * size + sums.weight * (_OF_LEVEL * float(sums.y_offset)) ** 2
        if residual < CANCELLED * size and self.rows is not None:
            residual = size = Residuals.of(self.rows, sums, theta).squares
        elif residual < CANCELLED * size and sums.residuals is not None:
            close = sums.residuals_about(np.append(theta, 0.0)[: self.d + 1])
            size, residual = min((size, residual), (close.size, close.squares))
        return Misfit(max(residual, 0.0), penalty, size, least or _ROUNDING * max(sums.weight, 1))

    def unshrunk(self, solution: Solution) -> Floats:
        """The mean under a prior that is centred on the mean, which squares the prior's pull."""
        pull = self.padded(self.prior.times(solution.mean[: self.d] - self.prior.mode))
        return solution.mean + solution.solver.rough_solve(solution.ratio * pull[:, None])[:, 0]

    def trial_mean(self, ratio: float) -> Floats | None:
        """The mean at a λ that may be too low to solve for, or None.

        A large problem gets few steps: enough for some nearly collinear columns.
        """
        if not self.is_large:
            try:
                return self.solve(ratio, refine=False).mean
            except np.linalg.LinAlgError:
                return None
        if self.prior.is_constrained:
            return None
        A = LinearOperator((self.n, self.n), partial(self.product, ratio=ratio), dtype=float)
        diagonal = self.diagonal(ratio)
        jacobi = sp.diags_array(1 / np.where(diagonal > 0, diagonal, 1))
        b = self.b + ratio * self.padded(self.prior.J)
        mean, unfinished = cg(A, b, rtol=_TRIAL_TOLERANCE, maxiter=_TRIAL_STEPS, M=jacobi)
        return None if unfinished else mean

    def determined(self, solution: Solution) -> tuple[float, float]:
        """How many directions the rows decide, rank Q − tr(A⁻¹λQ), and its standard error."""
        shrunk, deviations, _ = self.traces(solution, by_group=False)
        error = 0.0 if deviations is None else float(np.linalg.norm(deviations))
        return self.prior.rank - float(shrunk.sum()), error

    def traces(self, solution: Solution, by_group: bool = True) -> Traces:
        """Exact from a factor, and otherwise by Hutchinson's estimate.

        Every λ has the same signs, so the estimate is smooth. The intercept and the scaling by
        A's diagonal matter only to traces ``by_group``, and to the rows' variances.
        """
        prior, factored, ratio = self.prior, solution.solver.factored, solution.ratio
        if factored is not None and prior.is_diagonal:
            return Traces(
                prior.totals(factored.inverse_diagonal()[: self.d] * prior.diagonal * ratio)
            )
        if factored is not None:
            Q = prior.extended.matrix
            terms: Any = np.bincount(
                Q.pattern.indices, factored.entries_on(Q.pattern) * Q.values, self.n
            )
            return Traces(prior.totals(terms[: self.d] * ratio))
        n, least = self.n, 4 if by_group else 16
        count = int(np.clip(1e7 / self.product_work, least, 64)) // least * least
        drawn, exact = signs(n, count, np.random.default_rng(_PROBE_SEED)), n <= count
        root = np.sqrt(self.diagonal(ratio))[:, None] if by_group else 1.0
        drawn[self.d :] *= by_group
        Z, solved = drawn / root, estimate_solve(solution.solver, drawn * root)
        pulled = np.reshape(ratio, (-1, 1)) * prior.times(Z[: self.d]) * solved[: self.d]
        terms, count = np.array([prior.totals(column) for column in pulled.T]).T, Z.shape[1]
        mean = terms.mean(axis=1)
        deviations = None if exact else (terms - mean[:, None]) / np.sqrt(count * (count - 1))
        return Traces(mean, deviations, (Z, solved))
