"""Newton's method, with each step solved only as far as it is worth (Dembo and Steihaug, 1983)."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from gmrf._errors import ConvergenceError
from gmrf._labels import Labels
from gmrf._types import Floats
from gmrf.inference._newton import ARMIJO, FLAT, MOST_STEPS, NO_MODE, OVERFLOW, separating
from gmrf.linalg import inner

MODE_TOLERANCE = 1e-6  # of the gradient, in posterior standard deviations
_MOST_TRIALS = 60
_LOOSEST_GOAL = 0.1  # of a step's solve
_SHORT_MOVE, _LONG_MOVE = 0.5, 5.0  # in η: over which a quadratic holds, and the most to try again
_STALLED = 1e-5  # a move in η, below which steps that stop shrinking are rounding
_ROUNDING = 1e-13  # of a log likelihood, against its size
# Separation: a long step that gains almost nothing, and whose gain the prior hardly reduces.
_NO_GAIN = 1e-9


class Expansion(ABC):
    """The log posterior to second order at x. Where it overflows, the gradient is not finite."""

    x: Floats
    gradient: Floats
    move: float = np.inf  # the most that any row's η changed on the way here

    @property
    @abstractmethod
    def value(self) -> float: ...

    @property
    @abstractmethod
    def size(self) -> float:
        """About the distance to the mode, in posterior standard deviations."""

    @abstractmethod
    def step(self, goal: float) -> Floats | None:
        """Newton's, with a relative error of ``goal``. None if that is too slow to find."""

    @abstractmethod
    def after(self, step: Floats) -> Self:
        """At x + step."""

    @abstractmethod
    def bend(self, step: Floats) -> float:
        """The prior's curvature along a step."""

    @abstractmethod
    def reach(self) -> tuple[Labels, Floats]:
        """The variables, and how far a unit of each moves η."""


def climb(here: Any, tolerance: float = MODE_TOLERANCE) -> tuple[Any, bool]:
    """The `Expansion` at the mode and True, or else the one whose step was too slow."""
    fall, first_gain = 1.0, 0.0
    if not np.isfinite(here.gradient).all():
        raise ValueError(OVERFLOW)
    for _ in range(MOST_STEPS):
        if not here.size:
            return here, True
        # As accurate as the last step proved the quadratic to be (Eisenstat and Walker, 1996).
        goal = min(max(fall * fall, tolerance / here.size / 2), _LOOSEST_GOAL)
        if (step := here.step(goal)) is None:
            return here, False
        gain = inner(step, here.gradient)
        there, first_gain = _along(here, step, gain), max(first_gain, gain)
        is_idle = there.move > _SHORT_MOVE and gain < _NO_GAIN * first_gain
        if is_idle and here.bend(step) < FLAT * gain:
            raise ConvergenceError(
                f"The data are separated: {separating(step, *there.reach())} can predict some rows "
                "perfectly, so under a flat prior the estimate is infinite. Give them a proper "
                "prior, such as a finite prior_var, or drop those columns."
            )
        fall, here = there.size / here.size, there
        settled = here.move < _SHORT_MOVE / 10 or fall < _LOOSEST_GOAL**2
        if (here.size <= tolerance and settled) or (here.move < _STALLED and fall > 0.99):
            return here, True
    raise ConvergenceError(NO_MODE)


def _along(here: Expansion, step: Floats, gain: float) -> Expansion:
    """Shorten the step until it gains. The slope at its end usually shows that without a value."""
    for _ in range(_MOST_TRIALS):
        there = here.after(step)
        if np.isfinite(there.gradient).all():
            slope = inner(there.gradient, step)
            if slope >= (0 if there.move > _SHORT_MOVE else -gain / 2) or there.move < _STALLED:
                return there
            if there.value >= here.value + ARMIJO * gain - _ROUNDING * abs(here.value):
                return there
        share = 0.5 if not there.move > 2 * _LONG_MOVE else max(_LONG_MOVE / there.move, 0.1)
        step, gain = share * step, share * gain
    raise ConvergenceError("Newton's method found no step that raises the posterior density.")
