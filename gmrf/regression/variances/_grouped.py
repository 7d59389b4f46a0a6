"""The evidence's slope in a variance for each group of columns, and in the noise's.

With the prior's precision Λ, the mean μ + δ, Σ = P⁻¹ and vᵍ = Λδ within group g,

    2 ∂L / ∂ log τᵍ = δᵀvᵍ − γᵍ,      γᵍ = rank Λᵍ − tr(ΣΛᵍ),

and the average information is ½ (diag(δᵀvᵍ) − VᵀΣV). The noise variance is one more such
parameter, with the squared residuals for δᵀv, the rows that are left for γ, and v = −Λδ.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gmrf._errors import ConvergenceError, listing
from gmrf._types import Floats, Ints
from gmrf.inference import Scored, Scoring, fisher_scoring
from gmrf.regression._prior import Prior
from gmrf.regression._solution import Solution
from gmrf.regression._system import System, estimate_solve
from gmrf.regression.variances._evidence import (
    EXACT_FIT,
    NO_SIGNAL,
    STOPPED_SHORT,
    Variances,
    evidence_at,
)

# Directions that the rows decide in a group whose variance counts as zero: exact, and estimated.
_VANISHED = {"direct": 1e-7, "iterative": 1e-3}
# The last step, in standard errors. The probes alone leave about a tenth of one.
_TOLERANCE = {"direct": 1e-4, "iterative": 0.03}
_MOST_JOINT = 100  # variances whose information is a full matrix, at a solve each
_UNEVEN, _CONSTANT = 100, 1e-28  # a mean variance against the median; one against the largest
_LEAST_GAIN = 0.01  # of the log evidence, for another maximum to count
_RANGE = 60.0  # of a variance's logarithm, around its start
_LEAST_NOISE = 1e-14  # of the variance of y


class GroupEvidence:
    """Its parts at one solution."""

    def __init__(self, system: System, solution: Solution, noise: float) -> None:
        self.system, self.solver, self.noise = system, solution.solver, noise
        prior = self.prior = system.prior
        deviation = solution.mean[: prior.d] - prior.mode
        self.pull = solution.ratio * prior.times(deviation) / noise
        self.penalties = np.maximum(prior.totals(deviation * self.pull), 0)
        self.traces = system.traces(solution)
        self.least = _VANISHED[system.method]
        self.gamma = np.clip(prior.ranks - self.traces.shrunk, 0, None)
        self._solved: dict[bytes, tuple[Floats, Floats]] = {}

    def solved(self, which: Ints) -> tuple[Floats, Floats]:
        """V and ΣV, for these parameters. The one after the groups is the noise variance."""
        if (key := which.tobytes()) not in self._solved:
            V, prior = np.zeros((self.system.n, len(which))), self.prior
            signs = np.where(which == len(prior.ranks), -1.0, prior.member[:, None] == which)
            V[: prior.d] = signs * self.pull[:, None]
            self._solved = {key: (V, self.noise * estimate_solve(self.solver, V))}
        return self._solved[key]

    def information(self, which: Ints, up: Floats, gamma: Floats, ranks: Floats) -> Floats:
        """The average information, with its diagonal scaled towards the expected one.

        That lies between γ²/2r, if the rows inform r directions alike, and γ/2.
        """
        up, gamma = up[which], np.maximum(gamma[which], self.least / 10)
        lower = gamma**2 / np.maximum(ranks[which], gamma) / 2
        if len(which) > _MOST_JOINT:
            return lower
        V, solved = self.solved(which)
        average = np.diag(up) - np.einsum("ij,ik->jk", V, solved)
        own = np.maximum(average.diagonal(), np.finfo(float).tiny)
        expected = np.clip(own * gamma / np.maximum(2 * up, own), lower, gamma / 2)
        correlation = np.clip(
            (average + average.T) / 2 / np.sqrt(own) / np.sqrt(own)[:, None], -1, 1
        )
        np.fill_diagonal(correlation, 1)
        values, axes = np.linalg.eigh(correlation)  # rough solves can leave it indefinite
        return (axes * np.abs(values)) @ axes.T * np.sqrt(expected * expected[:, None])

    def lowest(self) -> Floats:
        """The move that leaves each group nothing to decide, or zero if that is so already."""
        ratio = self.least / np.maximum(self.gamma, self.least)
        return np.where(ratio < 0.5, np.log(ratio), 0.0)

    def errors(self, found: Scored) -> Floats:
        """The standard errors that estimated traces leave in θ."""
        errors, count = np.zeros(len(found.theta)), len(self.gamma)
        probes, free = self.traces.deviations, found.last.lowest < 0
        if probes is not None and len(which := np.flatnonzero(free)):
            slopes = np.zeros((len(errors), probes.shape[1]))
            slopes[:count] = probes / 2
            B = found.last.information(which)
            moves = np.linalg.lstsq(np.diag(B) if B.ndim == 1 else B, slopes[which])[0]
            errors[which] = np.sqrt(np.square(moves).sum(axis=1))
        return errors


def first_variances(prior: Prior, spreads: Floats, total: float) -> list[Floats]:
    """Those that are given. The others share ``total``, for columns of variance ``spreads``.

    Unevenly scaled columns can give a maximum that fits only the largest. So a second start then
    suits each group's median column.
    """
    scaled = np.divide(spreads, prior.diagonal, np.zeros(prior.d), where=prior.diagonal > 0)
    varies, count = scaled > _CONSTANT * scaled.max(), len(prior.given)
    sizes, counts = prior.totals(scaled * varies), prior.totals(varies * 1.0).astype(int)
    ordered = np.append(scaled[varies][np.lexsort((scaled[varies], prior.member[varies]))], 0)
    typical = counts * ordered[np.cumsum(counts) - counts + np.maximum(counts - 1, 0) // 2]
    choices = [sizes, typical] if (sizes > _UNEVEN * typical).any() else [sizes]
    shares = (total / count / np.where(counts, size, sizes.max() or 1.0) for size in choices)
    return [np.where(np.isnan(prior.given), share, prior.given) for share in shares]


def highest(climb: Callable[[Floats], Scored], starts: list[Floats]) -> Scored:
    """From each start, if there are values to compare. Otherwise from the first alone."""
    best = climb(starts[0])
    for start in () if np.isnan(best.last.value) else starts[1:]:
        with suppress(np.linalg.LinAlgError, ConvergenceError):
            found = climb(start)
            best = found if found.last.value > best.last.value + _LEAST_GAIN else best
    return best


def notice_of(prior: Prior, found: Scored) -> str:
    """Why a search ended anywhere but at a maximum. A single column may vanish in silence."""
    if not found.converged:
        return STOPPED_SHORT
    count = len(prior.ranks)
    zero = (found.last.lowest[:count] == 0) & np.isnan(prior.given)
    if prior.groups is not None:
        zero &= prior.ranks > 1
    where = f" for {listing(prior.groups.names[zero])}" if prior.groups else ""
    return NO_SIGNAL.format(where) if zero.any() else ""


def learn_groups(
    system: System, noise_var: float | None, count: float, guess: Variances | None
) -> Variances:
    """The variances that maximise the evidence of Gaussian rows."""
    prior, sums = system.prior, system.sums
    freedom, weight = count - prior.flat_count, sums.weight or 1.0
    spread = max(sums.spreads[-1] / weight, (1e-8 * sums.y_offset) ** 2) or 1.0
    firsts = first_variances(prior, sums.spreads[:-2] / weight, spread / 2)
    starts = [np.log(np.append(first, noise_var or spread / 2)) for first in firsts]
    start, ranks = starts[0], np.append(prior.ranks, freedom)
    reach = _RANGE * np.append(np.isnan(prior.given), noise_var is None)
    lower, upper = np.where(reach, start - reach, np.inf), np.where(reach, start + reach, -np.inf)
    lower[-1] = max(lower[-1], math.log(_LEAST_NOISE * spread))
    flat = np.isinf(start)

    def variances(theta: Floats) -> Variances:
        values = np.where(np.isnan(prior.given), np.exp(theta[:-1]), prior.given)
        return Variances(values, noise_var or math.exp(theta[-1]))

    def scores_at(theta: Floats, near: Any) -> Scoring:
        at = variances(theta)
        solution = system.solve(prior.ratio(at.prior, at.noise))
        parts = GroupEvidence(system, solution, at.noise)
        residual = system.misfit(solution.mean, solution.ratio).residual
        up = np.append(parts.penalties, residual / at.noise)
        gamma = np.append(parts.gamma, freedom - parts.gamma.sum())
        exact = solution.solver.factored is not None
        return Scoring(
            evidence_at(system, solution, at.noise, count, False) if exact else math.nan,
            np.where(reach, up - gamma, 0) / 2,
            lambda which: parts.information(which, up, gamma, ranks),
            np.where(
                reach, np.append(parts.lowest(), -np.inf if gamma[-1] > parts.least else 0), 0
            ),
            parts,
        )

    def climb(start: Floats) -> Scored:
        theta = np.where(flat, 0.0, start)
        bounds = np.minimum(lower, theta), np.maximum(upper, theta)
        return fisher_scoring(
            scores_at, theta, bounds, np.ones(len(theta), bool), _TOLERANCE[system.method]
        )

    found = highest(climb, starts if guess is None else [np.log(np.append(*guess[:2]))])
    result, errors = variances(found.theta), found.last.point.errors(found)
    notice = notice_of(prior, found)
    if noise_var is None and (found.theta[-1] <= lower[-1] or not found.last.lowest[-1]):
        notice = EXACT_FIT
    prior_error = np.where(flat[:-1], 0.0, result.prior) * errors[:-1]
    return result._replace(
        notice=notice, prior_error=prior_error, noise_error=result.noise * errors[-1]
    )
