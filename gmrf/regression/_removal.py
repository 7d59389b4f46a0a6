"""Refuse to remove rows whose rounding would show in the results that remain.

A sum keeps an error of about ε times the most that it has held, which ``Statistics.peaks`` records.
"""

import numpy as np

from gmrf._errors import listing
from gmrf._types import EPS
from gmrf.regression._posterior import Posterior
from gmrf.regression._solution import Solution
from gmrf.regression.data import (
    FEW_FEATURES,
    NOTHING_LEFT,
    Statistics,
    least_squares,
    lost_in_removal,
)
from gmrf.regression.variances import Variances, blurs_evidence

_TOLERANCE = 5e-8  # relative error of a result, as estimated; the true one may be ten times that
_ORDINARY = 1e3  # a sum that has shrunk by less keeps 13 digits, as in any sliding window
# Collinearity magnifies the rounding of a column that held so many times its rest, and the weight.
_OF_COLUMN, _OF_WEIGHT = 5, 30


def check_removal(before: Posterior, after: Posterior) -> None:
    if after.store.reduced.peaks is not None:
        for sums, part in zip(before.sums_by_target(), after.parts, strict=True):
            _check_target(sums, part)


def _check_target(before: Statistics, after: Posterior) -> None:
    sums, prior, settings = after.store.statistics, after.prior, after.settings
    peaks, left = sums.peaks, sums.spreads
    assert peaks is not None
    large = shrunk = peaks > _ORDINARY * left
    typical = sums.weight
    if np.count_nonzero(shrunk):
        intact = np.sort(left[:-2][~shrunk[:-2] & (left[:-2] > 0)])
        typical = intact[(len(intact) - 1) // 2] if len(intact) else sums.weight
        large = shrunk & (peaks > _ORDINARY * min(typical, sums.weight))
        # A column or y may become constant. That costs nothing if its values were of ordinary size.
        shrunk = large | (shrunk & (left > NOTHING_LEFT * peaks))
    suspect = (large | (peaks > np.maximum(_OF_COLUMN * left, _OF_WEIGHT * sums.weight)))[:-2]
    if not (huge := bool(np.count_nonzero(shrunk))) and not _is_delicate(sums, suspect):
        return

    errors = EPS * peaks / _TOLERANCE
    # In a column, the prior adds to what is left. A λ that was learned from rounding could be any.
    buried = (before.squares > _ORDINARY * left)[:-2] & _varies(sums)
    scales = np.where(buried, 0.0, typical)
    most = 0.0 if prior.is_flat else scales / max(prior.diagonal.mean(), EPS)
    ratio = most if prior.learns else after.ratio
    noise = sums.weight * (settings.noise_var or 0.0)
    lost = large & (errors > left + np.append(ratio * prior.diagonal, [0.0, noise]))
    if not lost.any() and (found := _solved(after)) is None:
        # Unless rounding is the cause, it is as for the remaining rows alone, until more arrive.
        lost[:-2] = large[:-2] & (buried | (errors > left)[:-2])
    elif not lost.any() and found:
        # Collinear columns and a close fit leave less than each one's own spread.
        if after.method == "direct" and suspect.any():
            unscaled = found[1].factored.inverse_diagonal()[: prior.d]
            lost[:-2] = suspect & (errors[:-2] * unscaled > 1)
        constant = not large[-1] and left[-1] <= NOTHING_LEFT * peaks[-1]
        lost[-1] = not constant and _loses_noise(after, *found, huge)
    if lost[:-2].any():
        raise lost_in_removal(f"column {listing(prior.columns[np.flatnonzero(lost[:-2])])}")
    if lost.any():
        raise lost_in_removal("the weight" if lost[-2] else "y")


def _varies(sums: Statistics) -> np.ndarray:
    """Which columns still do. Σwxy shows a remainder that is too small to show in Σwx²."""
    sizes, xy = sums.sizes, sums.xy - sums.centred * sums.x_sum * sums.y_sum / sums.weight
    shows = np.abs(xy) > NOTHING_LEFT * np.sqrt(sizes[:-2]) * np.sqrt(sizes[-1])
    return shows | (sums.spreads > NOTHING_LEFT * sizes)[:-2]


def _could_keep_residuals(sums: Statistics) -> bool:
    """Whether a fit of these rows, if it were close, would be sure to find that out."""
    return len(sums.xy) < min(FEW_FEATURES, sums.weight - 1)


def _is_delicate(sums: Statistics, suspect: np.ndarray) -> bool:
    """Whether ordinary rounding could show, among collinear columns or in a close fit."""
    if not _could_keep_residuals(sums):
        return False
    if np.count_nonzero(suspect) or (theta := least_squares(sums, np.inf)) is None:
        return True
    residuals = sums.residuals_about(theta)
    return EPS * residuals.size > _TOLERANCE * residuals.squares


def _solved(posterior: Posterior) -> tuple[Variances, Solution] | None:
    if (found := posterior.learned_if_possible()) is None:
        return None
    try:
        return found[0], found[1] or posterior.solution
    except np.linalg.LinAlgError:
        return None


def _loses_noise(after: Posterior, variances: Variances, solution: Solution, huge: bool) -> bool:
    """Whether the rounding of the residuals shows in ``noise_var_`` or ``log_evidence_``."""
    sums, theta = after.store.statistics, solution.mean
    misfit = after.system.misfit(theta, solution.ratio)
    anyway = max(sums.yy, float(np.square(theta) @ sums.squares[: len(theta)]))
    if not _could_keep_residuals(sums) and misfit.size < _ORDINARY * anyway:
        return False
    if not variances.resolved:  # data without noise keep their coefficients
        return huge
    if after.settings.noise_var and blurs_evidence(after.system, misfit, variances.noise):
        return True
    # A large row's residual was rounded as its y is, and differently on its way in and out.
    size = max(misfit.size, huge * np.sqrt(misfit.size * sums.sizes[-1]))
    return EPS * size > _TOLERANCE * max(misfit.residual, sums.weight * variances.noise)
