"""Normal equations that work from the rows, where XᵀX would be far larger than they are."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._errors import ConvergenceError
from gmrf._types import EPS, Floats
from gmrf.linalg import (
    PRODUCT_COST,
    FactoredSolver,
    IterativeSolver,
    NormalEquations,
    Solver,
    selection,
)
from gmrf.regression._prior import Prior
from gmrf.regression._solution import Solution
from gmrf.regression._system import System
from gmrf.regression.data import CANCELLED, Batch, Statistics

# Unlike Cholesky, the SVD loses the digits by which one column's range exceeds the median.
_MOST_RANGE_RATIO = 1e4
_WIDE, _WIDE_FOR_GROUPS = 2, 5  # columns a row
_SLOW = 500  # steps, which take longer than an estimate of the factor's cost


class RowSystem(System):
    """Conjugate gradients, in which each product reads the rows once.

    ``Z`` is X − x_offset. The sums hold only the diagonal of the Gram matrix.
    """

    patience = np.inf  # steps for the mean, after which a factor would have been quicker
    estimate_cost: Callable[[], float] | None = None  # of that factor, if it is not yet known

    def __init__(self, rows: Batch, centred: bool, prior: Prior, engine: str) -> None:
        # A shift copies all the rows, which is not worth one digit.
        sums, self.Z = Statistics.without_gram(rows, centred, slack=5)
        self.weights = rows.weights
        super().__init__(sums, prior, engine, rows)

    @property
    def product_work(self) -> float:
        return 4.0 * self.Z.size + 20 * self.d

    def steps_for(self, flops: float) -> float:
        """Those that take as long as a factorization of so many flops."""
        return flops / (PRODUCT_COST * self.product_work)

    def solver(self, ratio: float) -> Solver:
        moments, Q = (self.sums.x_sum, self.sums.gram.diagonal()), self.prior.scaled(ratio)
        return IterativeSolver(NormalEquations(self.Z, self.weights, moments, Q, self.n > self.d))

    def _means(self, solver: Solver, B: Floats) -> Floats:
        assert isinstance(solver, IterativeSolver)
        if self.estimate_cost is not None:
            with suppress(ConvergenceError):
                return solver.solve(B, most=_SLOW)
            self.patience = self.steps_for(self.estimate_cost())
        return solver.solve(B, most=self.patience)

    def times(self, theta: Floats) -> Floats:
        weighted = self.weights * (self.Z @ theta[: self.d] + theta[self.d :].sum())
        return np.append(weighted @ self.Z, weighted.sum())[: self.n]


class WideSystem(RowSystem):
    """Fewer dense rows than features, under an iid prior. One thin SVD serves every λ.

    With groups, each λ takes another, of the columns divided by √λ.
    """

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats]:
        return self._spectrum_of(self.Z)

    def _spectrum_of(self, Z: Floats) -> tuple[Floats, Floats, Floats]:
        """V and the eigenvalues of ZᵀWZ, and the map from y to VᵀZᵀWy."""
        root = np.sqrt(self.weights)
        options = {"full_matrices": False, "check_finite": False}
        V, singular, Ut = scipy.linalg.svd((root[:, None] * Z).T, **options)
        singular[singular < EPS * self.d * singular[0]] = 0  # as after centring, or for twin rows
        return V, np.square(singular), singular[:, None] * Ut * root

    def solver(self, ratio: Any) -> "_WideSolver":
        level = np.full(self.n - self.d, self.sums.weight)
        if not np.ndim(ratio):
            return _WideSolver(self._spectrum, ratio, np.ones(self.d), level)
        return _WideSolver(self._spectrum_of(self.Z / np.sqrt(ratio)), 1.0, ratio**-0.5, level)

    def solve_for(self, targets: list[System], ratio: Any, refine: bool = True) -> list[Solution]:
        solver, solutions = self.solver(ratio), []
        for target in targets:
            assert target.rows is not None
            coef, sums = solver.coefficients(target.rows.y - target.sums.y_offset), target.sums
            mean = np.append(coef, sums.y_sum / sums.weight)[: self.n]
            solutions.append(Solution(ratio, solver, mean, sums.x_offset, sums.y_offset))
        return solutions

    def determined(self, solution: Solution) -> tuple[float, float]:
        if np.ndim(solution.ratio):
            return super().determined(solution)
        values = self._spectrum[1]
        return float((values / (values + solution.ratio)).sum()), 0.0

    @staticmethod
    def suits(X: Any, prior: Prior) -> bool:
        least = _WIDE if prior.groups is None else _WIDE_FOR_GROUPS
        if X.shape[1] <= least * X.shape[0] or sp.issparse(X):
            return False
        if not prior.is_iid or np.isinf(prior.given).any():
            return False
        spread = np.ptp(X, axis=0)
        ranges = spread[spread > 0]
        return bool(len(ranges) and ranges.max() < _MOST_RANGE_RATIO * np.median(ranges))


class _WideSolver(FactoredSolver):
    """SAS = V diag(values) Vᵀ + λI with S = diag(scale), and apart from it any level's weight."""

    def __init__(
        self, spectrum: tuple[Floats, Floats, Floats], ratio: float, scale: Floats, level: Floats
    ) -> None:
        (V, values, self._project), self._scale = spectrum, scale
        self._V, self._values, self._ratio, self._level = V, values + ratio, ratio, level
        self.n, self.work = len(V) + len(level), V.size * (50.0 * len(values) + 1000)

    def coefficients(self, y: Floats) -> Floats:
        """Within the span of V. A solve would divide the rounding of ZᵀWy outside it by λ."""
        return self._scale * (self._V @ (self._project @ y / self._values))

    def half(self, B: Floats, transposed: bool = False) -> Floats:
        V, d, outside = self._V, len(self._V), self._ratio**-0.5
        top = B[:d] if transposed else self._scale[:, None] * B[:d]
        top = outside * top + V @ ((self._values**-0.5 - outside)[:, None] * (V.T @ top))
        top = self._scale[:, None] * top if transposed else top
        return np.concatenate([top, B[d:] / np.sqrt(self._level)[:, None]])

    def logdet(self) -> float:
        outside = (len(self._V) - len(self._values)) * np.log(self._ratio)
        outside -= 2 * np.log(self._scale).sum()
        return float(np.log(self._values).sum() + outside + np.log(self._level).sum())

    def inverse_diagonal(self) -> Floats:
        inside = np.einsum("ij,ij,j->i", self._V, self._V, 1 / self._values - 1 / self._ratio)
        diagonal = 1 / self._ratio + inside
        # Where the rows determine a coefficient, those two cancel. A solve only adds squares.
        lost = np.flatnonzero(diagonal * self._ratio < CANCELLED)
        diagonal *= np.square(self._scale)
        if len(lost):
            diagonal[lost] = self._forms_by_solves(selection(lost, self.n))
        return np.append(diagonal, 1 / self._level)
