"""The evidence, and its slope in the variances.

With n rows, f flat directions, r = rank Q, and S the least value of ‖y − Zθ‖² + λ‖θ − μ‖²_Q,

    2 log p(y) = r log λ + log det Q − log det A − (n − f) log 2πσ² − S/σ².

Whichever variances are unknown, σ² follows from λ, so the search has one dimension.
"""

import math
import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

from gmrf._types import Floats
from gmrf.inference import gaussian_log_likelihood, log_evidence
from gmrf.regression._settings import Settings
from gmrf.regression._solution import Solution, UnavailableError
from gmrf.regression._system import Misfit, System

_FLOOR = 1e-8  # of λ, against the diagonal of XᵀX
_CEILING = 1e9
_RESOLVED = 100  # times its rounding: a sum of squares with about four digits
_EVIDENCE_ERROR = 0.1, 1e-7  # allowed in the bound on its rounding: absolute, and relative
_LEVEL = 1e-8  # of y's level: the least spread that the search is scaled for
_CONSTANT = 1e-10, 1e-14  # the rounding of a column's spread: against its sums, and its offset
LONGEST_STEP = 7.0

STOPPED_SHORT = (
    "The search for the variances stopped short of the evidence's maximum. Scale the columns "
    "alike, or give the variances."
)
EXACT_FIT = (
    "The rows can be fitted exactly, as far as rounding shows, so noise_var stopped at its floor. "
    "Give noise_var if you know it."
)
NO_SIGNAL = (
    "The rows show no departure from the prior's mean{}, so prior_var stopped at its floor. Give "
    "prior_var if you know it."
)
LESS_OF_Y = "Fit again to y less a first model's predictions, which leaves the sums their digits."


class Variances(NamedTuple):
    """``notice`` says why the search ended anywhere but at a maximum."""

    prior: Any  # a float, or with groups an array
    noise: float
    notice: str = ""
    prior_error: Any = 0.0  # standard errors, where a trace was estimated
    noise_error: float = 0.0
    resolved: bool = True  # or else the true noise is lost in rounding, somewhere below ``noise``

    def warn(self) -> None:
        """At the user's line, however deep the read that set off the search."""
        if self.notice:
            names = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
            depth = len(list(takewhile(lambda name: name.startswith("gmrf."), names)))
            warnings.warn(self.notice, ConvergenceWarning, stacklevel=depth + 1)


def evidence_at(
    system: System, solution: Solution, noise_var: float, count: float, given: bool
) -> float:
    """A ``noise_var`` that is not ``given`` was learned, and so exceeds the rounding."""
    theta = solution.mean_at(system.sums.x_offset, system.sums.y_offset)
    prior, ratio, misfit = system.prior, solution.ratio, system.misfit(theta, solution.ratio)
    if given and blurs_evidence(system, misfit, noise_var):
        raise UnavailableError(
            f"log_evidence_ divides the squared residuals by noise_var={noise_var:.3g}, which "
            f"magnifies their rounding to about {misfit.rounding / noise_var:.2g}. {LESS_OF_Y}"
        )
    flat = prior.flat_count
    return log_evidence(
        gaussian_log_likelihood(count, misfit.residual, noise_var),
        misfit.penalty / noise_var,
        prior.logdet(ratio / noise_var),
        solution.factored.logdet() - (prior.rank + flat) * math.log(noise_var),
        flat,
    )


def blurs_evidence(system: System, misfit: Misfit, noise_var: float) -> bool:
    """Whether a given ``noise_var`` magnifies the rounding of the residuals too much."""
    freedom, (absolute, relative) = system.sums.weight - system.prior.flat_count, _EVIDENCE_ERROR
    fit = gaussian_log_likelihood(freedom, misfit.total, noise_var)
    return misfit.rounding / noise_var > absolute + relative * abs(fit)


class RidgePoint(NamedTuple):
    solution: Solution
    noise: float
    misfit: Misfit


class Terms(NamedTuple):
    """The volume and the fit add up to the evidence, but for a constant."""

    volume: float
    fit: float
    S: float
    noise: float


class RatioEvidence:
    """The evidence as a function of log λ."""

    def __init__(self, system: System, settings: Settings, count: float) -> None:
        self.system, self.count = system, count
        self.prior_var, self.noise_var = settings.prior_var, settings.noise_var
        self.freedom = count - system.prior.flat_count
        sums = system.sums
        self.size = max(sums.yy, 0) + sums.weight * (_LEVEL * sums.y_offset) ** 2 or max(count, 1.0)
        self.scales = _column_scales(system)
        self.typical = np.sort(self.scales)[(len(self.scales) - 1) // 2]
        self.lowest = math.log(min(_FLOOR * self.typical, self.scales.min() / max(count, 1.0)))
        self._gammas: dict[float, tuple[float, float]] = {}
        self._terms: dict[float, Terms] = {}
        self._latest: tuple[float, RidgePoint] | None = None

    def at(self, x: float) -> RidgePoint:
        if self._latest is None or self._latest[0] != x:
            self._latest = None  # one factor at a time
            solution = self.system.solve(math.exp(x))
            misfit = self.system.misfit(solution.mean, solution.ratio)
            if self.noise_var is not None:
                noise = self.noise_var
            elif self.prior_var is not None and solution.ratio:
                noise = solution.ratio * self.prior_var
            else:
                noise = max(misfit.total, misfit.rounding) / self.freedom
            self._latest = x, RidgePoint(solution, noise, misfit)
        return self._latest[1]

    def terms(self, x: float) -> Terms:
        if x not in self._terms:
            solution, noise, misfit = self.at(x)
            logdet = solution.solver.rough_logdet()
            volume = (xlogy(self.system.prior.rank, solution.ratio) - logdet) / 2
            fit = gaussian_log_likelihood(self.freedom, misfit.total, noise)
            self._terms[x] = Terms(volume, fit, misfit.total, noise)
        return self._terms[x]

    def value(self, x: float) -> float:
        return self.terms(x).volume + self.terms(x).fit

    def best_fit(self, x: float) -> float:
        """No fit at a higher λ exceeds this, because S only grows."""
        self._latest = None  # one factor at a time
        if (mean := self.system.trial_mean(math.exp(x))) is None:
            return math.inf
        misfit = self.system.misfit(mean, math.exp(x))
        S = max(misfit.total, misfit.rounding)
        return gaussian_log_likelihood(self.freedom, S, self.noise_var or S / self.freedom)

    def value_if_any(self, x: float) -> float:
        try:
            return self.value(x)
        except np.linalg.LinAlgError:
            return -math.inf

    def gamma(self, x: float) -> float:
        """The number of directions that the rows decide, and twice the volume's slope."""
        return self.gamma_with_error(x)[0]

    def gamma_with_error(self, x: float) -> tuple[float, float]:
        if x not in self._gammas:
            self._gammas[x] = self.system.determined(self.at(x).solution)
        return self._gammas[x]

    def balance(self, x: float, gamma: float | None = None) -> tuple[float, float]:
        """Two positive terms. Half their difference is the slope, and their ratio MacKay's step."""
        _, noise, (residual, penalty, *_) = self.at(x)
        gamma = self.gamma(x) if gamma is None else gamma
        if self.prior_var is None:
            return gamma, penalty / noise
        return residual / noise, self.freedom - gamma

    def step(self, x: float, gamma: float | None = None) -> float:
        up, down = self.balance(x, gamma)
        if up > 0 and down > 0:
            return min(max(math.log(up / down), -LONGEST_STEP), LONGEST_STEP)
        return LONGEST_STEP * float(np.sign(up - down))

    def leaves_residuals(self, x: float) -> bool:
        """Whether any would be left without the prior, beyond their rounding."""
        misfit = self._unshrunk(x)
        return misfit.residual > 10 * misfit.rounding

    def _unshrunk(self, x: float) -> Misfit:
        return self.system.misfit(self.system.unshrunk(self.at(x).solution), math.exp(x))

    def _resolves_noise(self, x: float, low: bool) -> bool:
        """A floor stands for no noise only if the fit is exact, or no row is left to show noise."""
        _, noise, misfit = self.at(x)
        if self.noise_var or not (low or noise * self.freedom < _RESOLVED * misfit.rounding):
            return True
        misfit, close = self._unshrunk(x), self.system.sums.residuals
        most = min(misfit.residual + misfit.rounding, close.size if close else math.inf)
        exact = most < _RESOLVED * misfit.least
        return exact or self.freedom - self.gamma(x) < 0.5

    def interval(self) -> tuple[float, float, float]:
        """The start of log λ, and its bounds."""
        typical, count = self.typical, max(self.count, 1.0)
        if self.prior_var is not None:  # start with all of y as noise
            start = math.log(self.size / count / self.prior_var)
            return start, min(math.log(_FLOOR * typical), start - 9), start + 200
        start = math.log(typical * min(len(self.scales) / count, 1e3))  # as much signal as noise
        floor = math.log(_FLOOR * typical) - (0 if self.noise_var is None else 200)
        return max(start, floor), floor, math.log(_CEILING * self.scales.mean())

    def result(self, x: float, low: bool) -> tuple[Variances, Solution]:
        """``low`` says that x is on the lower boundary."""
        solution, noise, *_ = self.at(x)
        prior = noise / solution.ratio if self.prior_var is None else self.prior_var
        resolved = self._resolves_noise(x, low)
        return Variances(float(prior), float(noise), resolved=resolved), solution


def _column_scales(system: System) -> Floats:
    """The diagonal of XᵀWX against that of Q, for the columns that vary."""
    sums, Q = system.sums, system.prior.diagonal
    spread, (of_sums, of_offset) = sums.spreads[:-2], _CONSTANT
    rounding = of_sums * sums.sizes[:-2] + sums.weight * np.square(of_offset * sums.x_offset)
    varies = (spread > rounding) & (Q > 0)
    return spread[varies] / Q[varies] if varies.any() else np.ones(1)
