"""Minimise tr(SP) − log det P over the P with a given pattern.

The gradient is S − P⁻¹ on the pattern, which one selected inversion gives. Matrices are held as
their values on the pattern, both triangles, so a dot product of two is the trace of their product.
"""

import itertools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import Floats, Ints
from gmrf.graph._correlations import Correlations, batches, pairs
from gmrf.graph._summary import elimination
from gmrf.linalg import Factor, Symmetric, analysis_of, factorize, from_triangles
from gmrf.linalg._threads import serial_blas

# The largest error left in a correlation; and what is accepted where rounding allows no better.
_TOLERANCE, _ROUNDING_TOLERANCE = 1e-10, 1e-7
_PATIENCE, _NEWTON_PATIENCE = 2500, 100  # steps in which the error must halve
_MEMORY = 15
# Once the error is this small, P⁻¹ is less noisy than S: it renews the preconditioner now and then.
_NEAR, _RENEWAL = 0.1, 400
_MOST_NEWTON_PARAMETERS = 600
_MOST_DEGREE, _MOST_PRECONDITIONER_FLOPS = 64, 2e11


class _Point(NamedTuple):
    P: Floats
    value: float
    gradient: Floats
    factor: Factor

    @property
    def error(self) -> float:
        return float(np.abs(self.gradient).max())


def select(S: Correlations, engine: str) -> Floats:
    """The values of the P whose inverse equals S on the pattern."""
    tree = elimination(S.pattern, engine)
    if 2 * tree.counts.sum() == S.pattern.nnz + S.pattern.n:
        return S.chordal_precision(tree)
    with serial_blas():  # its vector products are too short to share out
        return _Search(S, engine).run()


class _Search:
    """Newton's method for few parameters, and preconditioned L-BFGS for many."""

    def __init__(self, S: Correlations, engine: str) -> None:
        self.S, self.engine = S, engine
        self.upper = np.flatnonzero(S.rows <= S.columns)  # one entry for each parameter
        self.parameter = np.empty(S.pattern.nnz, int)
        self.parameter[self.upper] = np.arange(len(self.upper))
        self.parameter[S.pattern.mirror[self.upper]] = self.parameter[self.upper]
        self.history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self.exact = len(self.upper) <= _MOST_NEWTON_PARAMETERS
        self.precondition: Callable[[Floats], Floats] = np.copy

    def run(self) -> Floats:
        S, patience = self.S, _NEWTON_PATIENCE if self.exact else _PATIENCE
        here = best = self.evaluate((S.rows == S.columns).astype(float))
        if not self.exact:  # a block of sample correlations needs a few samples for each row
            self.precondition = self.preconditioner(S.between, S.Z.shape[1] // 3)
        mark, marked_at = here.error, 0
        for count in itertools.count(1):
            if self.is_within(here, _TOLERANCE):
                return here.P
            if not self.exact and count % _RENEWAL == 0 and here.error < _NEAR:
                self.precondition = self.preconditioner(here.factor.solver.entries, _MOST_DEGREE)
            step = self.newton_step(here) if self.exact else self.quasi_newton_step(here)
            if count > marked_at + patience or (there := self.along(here, step)) is None:
                break
            move, change = there.P - here.P, there.gradient - here.gradient
            if (curvature := float(move @ change)) > 0:
                self.history.append((move, change, curvature))
            here, best = there, there if there.error < best.error else best
            if here.error < mark / 2:
                mark, marked_at = here.error, count
        if self.is_within(best, _ROUNDING_TOLERANCE):
            return best.P
        raise self.failure(here, count)

    def failure(self, here: _Point, steps: int) -> NotPositiveDefiniteError:
        unexplained = 1 / here.P[self.S.pattern.diagonal]
        worst = np.flatnonzero(unexplained < 100 * unexplained.min())
        return NotPositiveDefiniteError(
            f"No maximum of the likelihood was found in {steps:,} steps, and there may be none: "
            f"in these {self.S.Z.shape[1]:,} samples, neighbours explain all but "
            f"{unexplained[worst].max():.0e} of the variance of {{variables}}. "
            "Use more samples, or a graph with fewer edges.",
            self.S.labels[worst],
        )

    def is_within(self, point: _Point, tolerance: float) -> bool:
        # tr(SP) − n is zero at a maximum, but stays near −1 while P runs off to infinity.
        return point.error <= tolerance and abs(float(point.P @ point.gradient)) < 0.01

    def noise(self, point: _Point) -> float:
        """Rounding in the value."""
        return 1e-14 * float(np.abs(point.P).sum())

    def evaluate(self, P: Floats) -> _Point:
        factor = factorize(Symmetric(self.S.pattern, P), self.engine)
        value = float(self.S.values @ P) - factor.logdet()
        return _Point(P, value, self.S.values - factor.solver.entries_on(self.S.pattern), factor)

    def along(self, here: _Point, step: Floats) -> _Point | None:
        """Backtrack to a positive definite P that is better, by its value or else its slope."""
        slope = float(here.gradient @ step)
        for length in 3.0 ** -np.arange(25 if slope < 0 else 0):
            try:
                there = self.evaluate(here.P + length * step)
            except np.linalg.LinAlgError:
                continue
            rise = there.value - here.value
            if abs(rise) <= self.noise(here):
                rise = length * (slope + float(there.gradient @ step)) / 2
            if rise <= 1e-4 * length * slope:
                return there
        return None

    def newton_step(self, here: _Point) -> Floats:
        """The Hessian maps D to ΣDΣ, with entries ΣᵢₖΣⱼₗ + ΣᵢₗΣⱼₖ for the pairs ij and kl."""
        i, j = self.S.rows[self.upper], self.S.columns[self.upper]
        cov = here.factor.solve(np.eye(self.S.pattern.n))
        H = cov[np.ix_(i, i)] * cov[np.ix_(j, j)] + cov[np.ix_(i, j)] * cov[np.ix_(j, i)]
        H.flat[:: len(H) + 1] *= 1 + 1e-14  # damping alters the path, never the answer
        _, step, failed = scipy.linalg.lapack.dposv(H, -here.gradient[self.upper])
        return (step * (1 + (i == j)) * (not failed))[self.parameter]

    def quasi_newton_step(self, here: _Point) -> Floats:
        """The two-loop recursion (Nocedal, 1980)."""
        step, weights = -here.gradient, []
        for move, change, curvature in reversed(self.history):
            weights.append(move @ step / curvature)
            step -= weights[-1] * change
        step = self.precondition(step)
        if self.history:
            _, change, curvature = self.history[-1]
            step *= curvature / (change @ self.precondition(change))
        for move, change, curvature in self.history:
            step += (weights.pop() - change @ step / curvature) * move
        return step

    def preconditioner(
        self, covariance: Callable[[Ints, Ints], Floats], most_degree: int
    ) -> Callable[[Floats], Floats]:
        """The inverse Hessian of regressing each variable on its neighbours, which is sparse.

        The likelihood's Hessian has about the condition of P squared, and this removes one power.
        """
        S, pattern = self.S, self.S.pattern
        regressed = pattern.degrees <= min(most_degree, _MOST_DEGREE)
        alone = self.parameter[~regressed[S.columns]]
        parts: list[tuple[Floats, Ints, Ints]] = [(np.ones(len(alone)), alone, alone)]
        for centres, entries in batches(pattern.indptr[:-1], pattern.degrees * regressed):
            i, j = pairs(S.rows[entries])
            blocks = covariance(i.ravel(), j.ravel()).reshape(i.shape) + 1e-10 * (i == j)
            own = np.diagonal(np.linalg.inv(blocks), 0, 1, 2)[S.rows[entries] == centres[:, None]]
            parts.append((blocks / own[:, None, None], *pairs(self.parameter[entries])))
        values, rows, columns = (np.concatenate([p[k].ravel() for p in parts]) for k in range(3))
        M = from_triangles(sp.coo_array((values, (rows, columns))).tocsr())
        try:
            if analysis_of(M.pattern, self.engine).flops > _MOST_PRECONDITIONER_FLOPS:
                return np.copy
            factor = factorize(M, self.engine)
        except (MemoryError, np.linalg.LinAlgError):
            return np.copy  # more steps, to the same answer
        return lambda D: factor.solve(np.bincount(self.parameter, D))[self.parameter]
