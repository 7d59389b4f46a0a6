"""The evidence maximiser of chains and regression, and of latent models where scoring stalls.

It is BFGS within a box, made for a few parameters on a logarithmic or logit scale, where a step of
one is large. Unlike SciPy's, it steps back from points where the model does not exist, converges
below the rounding noise of the value, and does not crawl after a variance on its way to zero.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dposv

from gmrf._types import Bools, Floats

__all__ = ["Maximum", "maximize"]

Objective: TypeAlias = Callable[[Floats], tuple[float, ArrayLike]]

_LONGEST_STEP = 2.0  # a longer first try can land on the plateau where a variance is nearly zero
_VALUE_NOISE = 1e-11  # relative
_DRIFTS_BEFORE_A_JUMP = 4


class Maximum(NamedTuple):
    """Where `maximize` stopped. ``at_lower`` and ``at_upper`` mark the parameters on a bound."""

    x: Floats
    value: float
    gradient: Floats
    converged: bool
    at_lower: Bools
    at_upper: Bools
    evaluations: int


class _Point(NamedTuple):
    x: Floats
    value: float
    gradient: Floats


def maximize(
    objective: Objective,
    start: ArrayLike,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    *,
    tolerance: float = 1e-6,
    max_evaluations: int = 500,
    callback: Callable[[Floats, float], object] | None = None,
) -> Maximum:
    """A local maximum of a smooth log-density, within ``lower ≤ x ≤ upper``.

    Parameters
    ----------
    objective : callable
        ``x ↦ (value, gradient)``. Anywhere but at the start it may raise ``LinAlgError``, such as
        `NotPositiveDefiniteError`, or return a value that is not finite.
    start, lower, upper : array_like
        The start is moved into the box. A bound may be one number for all parameters.
    tolerance : float
        The error allowed in ``x``, which is the relative error of a variance ``exp(x)``.
    max_evaluations : int
        The search stops soon after this many, with ``converged`` false. The caller reports that.
    callback : callable, optional
        Called with ``(x, value)`` after each step.

    Examples
    --------
    >>> best = maximize(lambda x: (3 * x[0] - np.exp(x[0]), 3 - np.exp(x)), [0.0])
    >>> np.exp(best.x).round(5), best.converged
    (array([3.]), True)
    """
    x = np.array(start, dtype=float, ndmin=1)
    search = _Search(objective, np.full(x.shape, lower, float), np.full(x.shape, upper, float))
    here = search.evaluate(search.clip(x))
    if here is None:
        raise ValueError("The objective or its gradient is not finite at the starting values.")
    B, fresh, converged = _first_curvature(here), True, False

    while search.evaluations < max_evaluations:
        step, slope = search.direction(here, B)
        # A small step alone may only mean that B is too large.
        converged = slope <= 1e-3 * tolerance or (
            slope <= 100 * tolerance and np.abs(step).max() <= tolerance
        )
        there = None if converged else search.along(here, step)
        if there is not None:
            B, fresh = _updated(B, there.x - here.x, here.gradient - there.gradient), False
            here = search.jump_to_bound(here, there)
            if callback is not None:
                callback(here.x, here.value)
            continue
        # Where no step gains anything, what was left to gain must be lost in rounding.
        converged = converged or 0 < float(here.gradient @ step) <= 1e3 * _noise(here)
        if converged and (there := search.undo_jump(here)) is not None:
            here, converged = there, False
        elif converged or fresh:
            break
        B, fresh = _first_curvature(here), True

    on_bounds = here.x <= search.lower, here.x >= search.upper
    return Maximum(*here, bool(converged), *on_bounds, search.evaluations)


class _Search:
    """The moves of one search, and their count."""

    def __init__(self, objective: Objective, lower: Floats, upper: Floats) -> None:
        if not (lower <= upper).all():
            raise ValueError(f"lower must not exceed upper, but they are {lower} and {upper}.")
        self.objective, self.lower, self.upper = objective, lower, upper
        self.evaluations = 0
        self.drifts = [0] * len(lower)  # successive long steps one way, with their sign
        self.jumped_from: dict[int, float] = {}

    def clip(self, x: Floats) -> Floats:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def evaluate(self, x: Floats) -> _Point | None:
        self.evaluations += 1
        try:
            value, gradient = self.objective(x.copy())
        except np.linalg.LinAlgError:
            if self.evaluations == 1:
                raise
            return None
        if not math.isfinite(value):
            return None
        gradient = np.array(gradient, dtype=float, ndmin=1)
        return _Point(x, float(value), gradient) if np.isfinite(gradient).all() else None

    def direction(self, here: _Point, B: Floats) -> tuple[Floats, float]:
        """The Newton step in the parameters that no bound holds, and their steepest slope."""
        g, low, high = here.gradient, here.x <= self.lower, here.x >= self.upper
        if len(g) and not (low | high).any():
            return _solve(B, g), np.abs(g).max()
        free = ~((low & (g <= 0)) | (high & (g >= 0)))
        slope = np.abs(g[free]).max(initial=0.0)
        while True:
            step = np.zeros_like(g)
            if free.any():
                step[free] = _solve(B[free][:, free], g[free])
            outward = (low & (step < 0)) | (high & (step > 0))
            if not outward.any():
                return step, slope
            free &= ~outward

    def along(self, here: _Point, step: Floats) -> _Point | None:
        """A better point in the direction of ``step``, if there is one."""
        longest = np.abs(step).max()
        if not longest:
            return None
        limit = _LONGEST_STEP * max(1.0, np.abs(here.x).max() / 20) / longest
        length, best, shortened = min(1.0, limit), None, False
        for _ in range(25):
            x = self.clip(here.x + length * step)
            move = x - here.x
            before = float(here.gradient @ move)
            there = self.evaluate(x) if before > 0 else None
            shrink = 0.3
            if there is not None:
                gain, after = there.value - here.value, float(there.gradient @ move)
                if abs(gain) <= _noise(here):
                    gain = (before + after) / 2  # slopes keep the digits that values have lost
                if gain >= 1e-4 * before and (best is None or there.value >= best.value):
                    if after <= 0.9 * before or shortened or length >= limit:
                        return there
                    best, length = there, min(4 * length, limit)
                    continue
                if gain < before:
                    shrink = min(max(before / (2 * (before - gain)), 0.1), 0.5)  # a parabola's top
            length, shortened = length * shrink, True
            if best is not None or length * longest < 1e-11:
                break
        return best

    def jump_to_bound(self, last: _Point, here: _Point) -> _Point:
        """Put a drifting parameter on the bound ahead of it, if that is a maximum for it."""
        for i, move in enumerate((here.x - last.x).tolist()):
            sign = (move > 0.2) - (move < -0.2)
            self.drifts[i] = self.drifts[i] + sign if self.drifts[i] * sign > 0 else sign
            drifting = abs(self.drifts[i]) >= _DRIFTS_BEFORE_A_JUMP
            if not drifting or not 0 < sign * here.gradient[i] < 0.1:
                continue
            bound = (self.upper if sign > 0 else self.lower)[i]
            if math.isinf(bound) or bound == here.x[i] or math.isnan(self.jumped_from.get(i, 0)):
                continue
            self.drifts[i] = 0
            x = here.x.copy()
            x[i] = bound
            there = self.evaluate(x)
            if there is not None and there.value >= here.value and sign * there.gradient[i] >= 0:
                self.jumped_from[i], here = here.x[i], there
        return here

    def undo_jump(self, here: _Point) -> _Point | None:
        """Take back, for good, a jump whose parameter is now pulled inwards, however feebly."""
        for i, origin in self.jumped_from.items():
            if (origin - here.x[i]) * here.gradient[i] > 0:
                self.jumped_from[i] = math.nan
                for share in (1.0, 0.8, 0.6):
                    x = here.x.copy()
                    x[i] += share * (origin - x[i])
                    there = self.evaluate(x)
                    if there is not None and there.value > here.value:
                        return there
        return None


def _noise(point: _Point) -> float:
    return _VALUE_NOISE * max(abs(point.value), 1.0)


def _first_curvature(point: _Point) -> Floats:
    """Slope and curvature both grow with the data that bear on a parameter."""
    return np.diag(np.maximum(np.abs(point.gradient), 1.0))


def _solve(B: Floats, g: Floats) -> Floats:
    _, step, failed = dposv(B, g)
    return g / np.maximum(np.abs(B.diagonal()), 1e-12) if failed else step


def _updated(B: Floats, s: Floats, y: Floats) -> Floats:
    """The BFGS update towards Bs = y, damped so that B stays positive definite."""
    Bs = B @ s
    expected, found = s @ Bs, s @ y
    if not expected > 0:
        return B
    if found < 0.1 * expected:
        weight = 0.9 * expected / (expected - found)
        y, found = weight * y + (1 - weight) * Bs, 0.1 * expected
    return B + y[:, None] * (y / found) - Bs[:, None] * (Bs / expected)
