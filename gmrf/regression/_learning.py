"""Find the λ at which the evidence is greatest, with a factor or without one."""

import math
from functools import cache

import numpy as np
from scipy.optimize import brentq

from gmrf._types import Floats
from gmrf.optimize import maximize
from gmrf.regression._evidence import LONGEST_STEP, ROUNDING, Search, Variances
from gmrf.regression._iterative import IterativeSystem
from gmrf.regression._settings import Settings
from gmrf.regression._solution import Solution
from gmrf.regression._system import System

_UNEVEN = 1e4  # columns whose squared scales differ this much can give several maxima


def learn(
    system: System, settings: Settings, count: float, guess: float | None = None
) -> tuple[Variances, Solution]:
    """The variances, given or learned, and the solution there. ``guess`` is a λ to start from."""
    if settings.prior_var is not None and settings.noise_var is not None:
        variances = Variances(settings.prior_var, settings.noise_var)
        return variances, system.solve(variances.noise / variances.prior)
    search = Search(system, settings, count)
    if system.prior.is_flat:
        exact = search.at(-math.inf).residual <= ROUNDING * search.size
        return search.result(-math.inf, exact, False, True)
    floor, x, ceiling = search.box()
    iterative = isinstance(system, IterativeSystem)
    uneven = search.scales.max() > _UNEVEN * search.scales.min()
    if guess is not None:
        x = math.log(guess)
    elif uneven and settings.prior_var is None:
        x = _best_of_a_scan(search, x, thrifty=iterative)
    floor, climb = min(floor, x), _find_level if iterative else _climb
    x, converged = climb(search, min(x, ceiling), floor, ceiling)
    # Many precise rows put a true maximum under the floor. There, residuals are still left.
    while converged and x <= floor and search.at(x).residual > 10 * ROUNDING * search.size:
        deeper, found = climb(search, x, floor - LONGEST_STEP, ceiling)
        if not found:
            break
        x, floor = deeper, floor - LONGEST_STEP
    variances, solution = search.result(x, x <= floor, x >= ceiling, converged)
    if isinstance(system, IterativeSystem) and not variances.notice:
        variances = Variances(*variances[:3], *_standard_errors(search, system, x, variances))
    return variances, solution


def _climb(search: Search, x: float, floor: float, ceiling: float) -> tuple[float, bool]:
    # One fixed-point step lands close when the rows are informative, and gives the curvature.
    closer = min(max(x + search.step(x), floor), ceiling)
    if search.value(x) < _value(search, closer):
        x = closer
    curvature = max(min(search.balance(x)) / 2, 1.0)

    def objective(point: Floats) -> tuple[float, float]:
        up, down = search.balance(point[0])
        return search.value(point[0]) / curvature, (up - down) / 2 / curvature

    best = maximize(objective, [x], floor, ceiling, tolerance=3e-7)
    return float(best.x[0]), best.converged


def _find_level(search: Search, x: float, floor: float, ceiling: float) -> tuple[float, bool]:
    """Without a determinant there is only the slope: go uphill until it turns, and close in."""
    step, reach = cache(search.step), 1.3
    while abs(step(x)) > 1e-9:
        move = min(max(reach * step(x), -3.0), 3.0)
        ahead = min(max(x + move, floor), ceiling)
        if ahead == x:
            break
        if step(ahead) * step(x) <= 0:
            return brentq(step, x, ahead, xtol=1e-4), True
        x, reach = ahead, 2 * reach
    return x, True


def _standard_errors(
    search: Search, system: IterativeSystem, x: float, found: Variances
) -> tuple[float, float]:
    """How far the variances would move if the estimated trace moved by its standard error."""
    gamma, error = system.determined_with_error(search.at(x).solution)
    here, h = search.step(x, gamma), 0.05
    push = abs(search.step(x, gamma + error) - here)
    shift = push / max(abs(search.step(x + h) - here) / h, 1e-12)  # of log λ
    slope = math.log(search.at(x + h).noise / found.noise) / h  # of log σ², against log λ
    prior_error = found.prior * abs(slope - 1) * shift if search.prior_var is None else 0.0
    return prior_error, found.noise * abs(slope) * shift


def _value(search: Search, x: float) -> float:
    try:
        return search.value(x)
    except np.linalg.LinAlgError:
        return -math.inf


def _best_of_a_scan(search: Search, start: float, thrifty: bool) -> float:
    """``thrifty`` stops at the first fall below every column's scale, where iterating is slow."""
    least, high = np.log([search.scales.min(), search.scales.max()])
    low = least - math.log(max(search.count, 1.0))
    values, previous = {start: search.value(start)}, -math.inf
    for x in np.linspace(high, low, min(int((high - low) / 4) + 2, 12)).tolist():
        values[x] = _value(search, x)
        if thrifty and x < least and values[x] <= previous:
            break
        previous = values[x]
    return max(values, key=values.__getitem__)
