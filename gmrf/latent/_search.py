"""Find the hyperparameters: scoring steps, and `gmrf.optimize.maximize` where those stall.

The average information costs a few solves and is close to the Hessian, so scoring needs a third of
the evaluations of a method that must learn the curvature.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gmrf._types import Bools, Floats
from gmrf.latent._evidence import Point
from gmrf.latent._model import Model
from gmrf.optimize import maximize

_MOST_SCORING = 60
_LONGEST_STEP = 2.5
_PLATEAU = 1e-4  # a slope under this, with no top in sight, leads to a boundary
_LEAP = 12.0
_SHORT_STEP = 0.7  # over which the curvature changes little


class Optimum(NamedTuple):
    point: Point
    converged: bool
    on_boundary: Bools
    evaluations: int


class Search:
    """``report`` is called with the value after each evaluation."""

    def __init__(self, model: Model, report: Callable[[float], object]) -> None:
        self.model, self.report, self.evaluations = model, report, 1
        table = np.array([(p.start, p.lower, p.upper) for p in model.parameters]).reshape(-1, 3)
        self.lower, self.upper = (np.where(model.free, table[:, k], table[:, 0]) for k in (1, 2))
        self.has_limit = np.array([bool(p.limits) for p in model.parameters], bool)
        self.ways = np.array([sum(p.limits) for p in model.parameters])  # 0 for either way
        self.here = model.at(table[:, 0].clip(self.lower, self.upper))
        self.tolerance = max(1e-10, 3e-12 * len(model.family.y))  # twice the gain that is left

    def run(self) -> Optimum:
        converged = self._score() or self._climb()
        theta = self.here.theta
        on_boundary = self.model.free & ((theta <= self.lower) | (theta >= self.upper))
        return Optimum(self.here, converged, on_boundary, self.evaluations)

    def _try(self, theta: Floats) -> Point | None:
        self.evaluations += 1
        try:
            point = self.model.at(theta, self.here)
        except np.linalg.LinAlgError:
            return None
        self.report(point.value)
        return point if np.isfinite(point.value + point.gradient.sum()) else None

    def _score(self) -> bool:
        radius, B = _LONGEST_STEP, self.here.information
        while self.evaluations < _MOST_SCORING:
            here, g = self.here, self.here.gradient
            low, high = self.lower - here.theta, self.upper - here.theta
            fading = (
                (np.abs(g) < _PLATEAU)
                & (np.abs(g) > 2 * here.information.diagonal())
                & (low < high)
            )
            fading &= np.sign(g) != -self.ways
            reach = np.where(fading, 0, radius)
            step = _boxed_step(B, g, np.maximum(low, -reach), np.minimum(high, reach))
            size, gain = np.abs(step).max(initial=0), float(g @ step)
            if fading.any() and (size < 0.05 or gain < _PLATEAU):
                self._settle(fading)
                B = self.here.information
                continue
            if gain < self.tolerance + min(here.rounding**2, 0.01) and size < radius:
                return True
            there = self._try((here.theta + step).clip(self.lower, self.upper))
            if there is not None and _improves(here, there):
                self.here, radius = there, min(2 * radius, _LONGEST_STEP)
                B = there.information
            elif gain < 1e-5 + here.rounding and (size < 1e-3 or radius < _LONGEST_STEP / 10):
                return True  # what is left to gain is lost in rounding
            elif (radius := size / 3) < 1e-4:
                break
            if there is not None and size < _SHORT_STEP:
                B = _with_secant(B, step, g - there.gradient)
        return False

    def _settle(self, fading: Bools) -> None:
        """Hold these parameters from now on, much nearer to their limits if they have any."""
        here = self.here
        limited = fading & self.has_limit
        if limited.any():
            theta = here.theta + _LEAP * np.sign(here.gradient) * limited
            there = self._try(theta.clip(self.lower, self.upper))
            if there is not None and abs(there.value - here.value - _PLATEAU) < 2 * _PLATEAU:
                self.here = there
        self.lower[fading] = self.upper[fading] = self.here.theta[fading]

    def _climb(self) -> bool:
        def objective(theta: Floats) -> tuple[float, Floats]:
            if (point := self._try(theta)) is None:
                return -np.inf, theta
            if point.value >= self.here.value:
                self.here = point
            return point.value, point.gradient

        best = maximize(
            objective, self.here.theta, self.lower, self.upper, tolerance=1e-4, max_evaluations=150
        )
        return best.converged


def _improves(here: Point, there: Point) -> bool:
    gain = there.value - here.value
    if abs(gain) < 1e-6 + 1e-11 * abs(here.value) + here.rounding:
        # Slopes keep the digits that values have lost.
        gain = float((here.gradient + there.gradient) @ (there.theta - here.theta))
    return gain > 0


def _with_secant(B: Floats, step: Floats, fall: Floats) -> Floats:
    """Correct B to the fall in the gradient along a step."""
    expected, found = float(step @ B @ step), float(step @ fall)
    if not 0 < 0.02 * expected < found:
        return B
    return B + np.outer(fall, fall) / found - np.outer(B @ step, B @ step) / expected


def _boxed_step(B: Floats, g: Floats, low: Floats, high: Floats) -> Floats:
    """The s in [low, high] that maximises gᵀs − ½ sᵀBs, by an active set."""
    sizes = np.sqrt(np.maximum(B.diagonal(), 1e-10))
    curvatures, axes = np.linalg.eigh(B / np.outer(sizes, sizes))
    B, g = (axes * np.maximum(curvatures, 1e-7)) @ axes.T, g / sizes
    low, high, step, held = low * sizes, high * sizes, np.zeros(len(g)), low == high
    for _ in range(5 * len(g)):
        move, free = np.zeros(len(g)), ~held
        move[free] = np.linalg.solve(B[np.ix_(free, free)], (g - B @ step)[free])
        room = np.where(move > 0, high, low) - step
        shares = np.divide(room, move, out=np.full(len(g), np.inf), where=move != 0)
        step += min(shares.min(), 1) * move
        if shares.min() < 1:
            held[shares.argmin()] = True
            continue
        inwards = held & (low < high) & ((g - B @ step) * (low + high - 2 * step) > 0)
        if not inwards.any():
            break
        held[inwards.argmax()] = False
    return step * (1 + 1e-14) / sizes  # rounding must not leave it just short of a bound
