"""Find the λ at which the evidence is greatest, with a factor or without one."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gmrf._errors import ConvergenceError
from gmrf.regression._settings import Settings
from gmrf.regression._solution import Solution
from gmrf.regression._system import System
from gmrf.regression.variances._evidence import (
    EXACT_FIT,
    LONGEST_STEP,
    NO_SIGNAL,
    STOPPED_SHORT,
    RatioEvidence,
    Variances,
)
from gmrf.regression.variances._grouped import learn_groups
from gmrf.regression.variances._multistart import other_starts

# The last step in log λ, and the longest. Iterative solves leave the slope less exact.
_STEPS = {"direct": (1e-7, LONGEST_STEP), "iterative": (1e-4, 3.0)}
_SHORT_STEP = 0.5  # over which the slopes say more than the values do
_MOST_STEPS = 100
_NOTHING_DECIDED = 1e-3  # directions; with fewer, rounding can turn the slope
_FLAT = 1e-12  # the least curvature to divide by
_LEVEL = 1e-4  # a smaller slope, or share of the noise left in the residuals, is rounding
_NO_ROWS = 1e-9  # of the total weight: degrees of freedom that are only its rounding


class _Peak(NamedTuple):
    """Where a local search ended."""

    value: float
    x: float
    variances: Variances
    solution: Solution


def learn(
    system: System, settings: Settings, count: float, guess: Variances | None = None
) -> tuple[Variances, Solution | None]:
    """The variances, from a ``guess`` if there is one, and the solution if the search left it."""
    if settings.noise_var is None and count - (flat := system.prior.flat_count) <= _NO_ROWS * count:
        raise ValueError(
            f"Learning noise_var takes more rows than the {flat:,} that the intercept and the "
            f"prior's flat directions use up, but the total weight is {count:g} "
            f"(n_samples={count:g}). A weight counts as that many rows. Add rows, "
            "scale the weights to average one, or give noise_var."
        )
    if system.prior.groups is not None:
        return learn_groups(system, settings.noise_var, count, guess), None
    evidence = RatioEvidence(system, settings, count)
    if system.prior.is_flat:
        low = not evidence.leaves_residuals(-math.inf)
        variances, solution = evidence.result(-math.inf, low)
        return variances._replace(notice=_notice(variances, True, False, low)), solution
    x, floor, ceiling = evidence.interval()
    if guess is not None:
        x = math.log(guess.noise / guess.prior)
    elif system.method == "direct" and evidence.freedom > 2 * system.d and system.prior.is_iid:
        # With little shrinkage the residuals show the noise, so the first step lands close.
        lower = min(x, max(x - LONGEST_STEP, floor + 5))
        x = lower if evidence.value_if_any(lower) > -math.inf else x
    best = _peak_near(evidence, x, floor, ceiling)
    for start in other_starts(evidence, best.x, ceiling) if guess is None else ():
        with suppress(np.linalg.LinAlgError):
            best = max(best, _peak_near(evidence, start, floor, ceiling), key=lambda p: p.value)
    if system.method == "iterative" and not best.variances.notice:
        return _with_errors(evidence, best.x, best.variances), best.solution
    return best.variances, best.solution


def _notice(found: Variances, converged: bool, at_upper: bool, at_lower: bool) -> str:
    if not found.resolved:
        return "The noise is lost in the rounding of y, so noise_var stopped at its floor."
    if not converged:
        return STOPPED_SHORT
    return EXACT_FIT if at_lower else NO_SIGNAL.format("") if at_upper else ""


def _peak_near(evidence: RatioEvidence, x: float, floor: float, ceiling: float) -> _Peak:
    floor = min(floor, x)
    x, converged = _ascend(evidence, min(x, ceiling), floor, ceiling)
    # Many precise rows put a true maximum under the floor. There, residuals are still left.
    while converged and x <= floor and evidence.leaves_residuals(x):
        deeper, found = _ascend(evidence, x, floor - LONGEST_STEP, ceiling)
        if not found:
            break
        x, floor = deeper, floor - LONGEST_STEP
    _, noise, misfit = evidence.at(x)
    # On the way to an exact fit, the evidence can go flat to rounding before the floor.
    converged = converged or math.isclose(*evidence.balance(x), abs_tol=_LEVEL)
    low = x <= floor or (evidence.noise_var is None and misfit.residual < _LEVEL * noise)
    variances, solution = evidence.result(x, low)
    high = x >= ceiling or (evidence.prior_var is None and evidence.gamma(x) < _NOTHING_DECIDED)
    notice = _notice(variances, converged, high, low)
    return _Peak(evidence.value(x), x, variances._replace(notice=notice), solution)


def _ascend(evidence: RatioEvidence, x: float, floor: float, ceiling: float) -> tuple[float, bool]:
    """MacKay's steps, stretched by a secant, and kept ``below`` and ``above`` a maximum.

    They need only the slope. A determinant also tells if a long step has passed the maximum.
    """
    (tolerance, longest), exact = _STEPS[evidence.system.method], evidence.system.method == "direct"
    step, stretch, below, above = evidence.step(x), 1.0, -math.inf, math.inf
    for _ in range(_MOST_STEPS):
        below, above = (x, above) if step > 0 else (below, x)
        ahead = min(max(x + stretch * step, x - longest, floor), x + longest, ceiling)
        if ahead != x and not below < ahead < above:
            ahead = (below + above) / 2
        if abs(ahead - x) <= tolerance and (ahead == x or floor < ahead < ceiling):
            return x, True
        is_long = exact and abs(ahead - x) > _SHORT_STEP
        if is_long and evidence.value(x) - _LEVEL > evidence.value_if_any(ahead):
            below, above = (below, ahead) if step > 0 else (ahead, above)
            continue
        try:
            before, step = step, evidence.step(ahead)
        except (np.linalg.LinAlgError, ConvergenceError):
            break
        fall = (before - step) / (ahead - x)
        x, stretch = ahead, 1 / fall if fall > 0 else 2 * stretch
    return x, False


def _with_errors(evidence: RatioEvidence, x: float, found: Variances) -> Variances:
    """How far the variances would move if the estimated trace moved by its standard error."""
    gamma, error = evidence.gamma_with_error(x)
    here, h = evidence.step(x, gamma), 0.05
    push = abs(evidence.step(x, gamma + error) - here)
    shift = push / max(abs(evidence.step(x + h) - here) / h, _FLAT)  # of log λ
    slope = math.log(evidence.at(x + h).noise / found.noise) / h  # of log σ², against log λ
    prior_error = found.prior * abs(slope - 1) * shift if evidence.prior_var is None else 0.0
    return found._replace(prior_error=prior_error, noise_error=found.noise * abs(slope) * shift)
