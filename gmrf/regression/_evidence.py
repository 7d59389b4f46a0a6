"""The evidence, and its slope in the variances.

With n rows, f flat directions, r = rank Q, and S the least value of ‖y − Zθ‖² + λ‖θ − μ‖²_Q,

    2 log p(y) = r log λ + log det Q − log det A − (n − f) log 2πσ² − S/σ².

Whichever variances are unknown, σ² follows from λ, so the search has one dimension.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gmrf._types import Floats
from gmrf.regression._prior import Prior
from gmrf.regression._settings import Settings
from gmrf.regression._solution import Solution
from gmrf.regression._system import System

_FLOOR = 1e-8  # of λ, against the diagonal of XᵀX
_CEILING = 1e9
ROUNDING = 1e-14  # of a sum of squared residuals, against yᵀy
LONGEST_STEP = 7.0


class Variances(NamedTuple):
    """``notice`` says why the search ended anywhere but at a maximum."""

    prior: float
    noise: float
    notice: str = ""
    prior_error: float = 0.0  # standard errors, where a trace was estimated
    noise_error: float = 0.0

    def warn(self) -> None:
        if self.notice:
            warnings.warn(self.notice, ConvergenceWarning, stacklevel=2)


def log_evidence(system: System, solution: Solution, noise_var: float, count: float) -> float:
    theta = solution.mean_at(system.sums.x_offset, system.sums.y_offset)
    residual, penalty = system.misfits(theta)
    prior, ratio = system.prior, solution.ratio
    fit = _fit(count - prior.flat_count, noise_var, residual + ratio * penalty)
    return _volume(prior, ratio, solution.solver.logdet()) + fit + prior.logdet() / 2


def _volume(prior: Prior, ratio: float, logdet: float) -> float:
    return ((prior.rank * math.log(ratio) if ratio else 0.0) - logdet) / 2


def _fit(freedom: float, noise: float, S: float) -> float:
    return -(freedom * math.log(2 * math.pi * noise) + S / noise) / 2


class Point(NamedTuple):
    solution: Solution
    noise: float
    residual: float
    penalty: float


class Terms(NamedTuple):
    """The volume and the fit add up to the evidence, but for a constant."""

    volume: float
    fit: float
    S: float
    noise: float


class Search:
    """The evidence as a function of log λ."""

    def __init__(self, system: System, settings: Settings, count: float) -> None:
        self.system, self.count = system, count
        self.prior_var, self.noise_var = settings.prior_var, settings.noise_var
        self.freedom = count - system.prior.flat_count
        if self.noise_var is None and self.freedom <= 1e-9 * count:
            raise ValueError(
                f"Learning noise_var takes more rows than the {system.prior.flat_count:,} that the "
                f"intercept and the prior's flat directions use up, but the total weight is "
                f"{count:g} (n_samples={count:g}). A weight counts as that many rows. Add rows, "
                "scale the weights to average one, or give noise_var."
            )
        sums = system.sums
        self.size = sums.yy + sums.weight * (1e-8 * sums.y_offset) ** 2 or max(count, 1.0)
        self.scales = _column_scales(system)
        self.typical = np.sort(self.scales)[(len(self.scales) - 1) // 2]
        self.lowest = math.log(min(_FLOOR * self.typical, self.scales.min() / max(count, 1.0)))
        self._gammas: dict[float, tuple[float, float]] = {}
        self._terms: dict[float, Terms] = {}
        self._latest: tuple[float, Point] | None = None

    def at(self, x: float) -> Point:
        if self._latest is None or self._latest[0] != x:
            self._latest = None  # one factor at a time
            solution = self.system.solve(math.exp(x))
            residual, penalty = self.system.misfits(solution.mean)
            if self.noise_var is not None:
                noise = self.noise_var
            elif self.prior_var is not None and solution.ratio:
                noise = solution.ratio * self.prior_var
            else:
                noise = max(residual + solution.ratio * penalty, ROUNDING * self.size)
                noise /= self.freedom
            self._latest = x, Point(solution, noise, residual, penalty)
        return self._latest[1]

    def terms(self, x: float) -> Terms:
        if x not in self._terms:
            solution, noise, residual, penalty = self.at(x)
            logdet = self.system.logdet_for_search(solution)
            S = residual + solution.ratio * penalty
            volume = _volume(self.system.prior, solution.ratio, logdet)
            self._terms[x] = Terms(volume, _fit(self.freedom, noise, S), S, noise)
        return self._terms[x]

    def value(self, x: float) -> float:
        return self.terms(x).volume + self.terms(x).fit

    def best_fit(self, x: float) -> float:
        """No fit at a higher λ exceeds this, because S only grows."""
        S = max(self.terms(x).S, ROUNDING * self.size)
        return _fit(self.freedom, self.noise_var or S / self.freedom, S)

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
        solution, noise, residual, penalty = self.at(x)
        gamma = self.gamma(x) if gamma is None else gamma
        if self.prior_var is None:
            return gamma, solution.ratio * penalty / noise
        return residual / noise, self.freedom - gamma

    def step(self, x: float, gamma: float | None = None) -> float:
        up, down = self.balance(x, gamma)
        if up > 0 and down > 0:
            return min(max(math.log(up / down), -LONGEST_STEP), LONGEST_STEP)
        return LONGEST_STEP * float(np.sign(up - down))

    def box(self) -> tuple[float, float, float]:
        """The floor, the start and the ceiling of log λ."""
        typical, count = self.typical, max(self.count, 1.0)
        if self.prior_var is not None:  # start with all of y as noise
            start = math.log(self.size / count / self.prior_var)
            return min(math.log(_FLOOR * typical), start - 9), start, start + 200
        start = math.log(typical * min(len(self.scales) / count, 1e3))  # as much signal as noise
        floor = math.log(_FLOOR * typical) - (0 if self.noise_var is None else 200)
        return floor, max(start, floor), math.log(_CEILING * self.scales.mean())

    def result(
        self, x: float, low: bool, high: bool, converged: bool
    ) -> tuple[Variances, Solution]:
        solution, noise, *_ = self.at(x)
        prior = noise / solution.ratio if self.prior_var is None else self.prior_var
        notice = ""
        if not converged:
            notice = (
                "The search for the variances stopped short of the evidence's maximum. "
                "Scale the columns alike, or give prior_var and noise_var."
            )
        elif low:
            notice = (
                "The rows can be fitted exactly, as far as rounding shows, so noise_var stopped "
                f"at its floor, {noise:.3g}. Give noise_var if you know it."
            )
        elif high:
            notice = (
                f"The rows show no departure from the prior's mean, so prior_var stopped at its "
                f"floor, {prior:.3g}. Give prior_var if you know it."
            )
        return Variances(float(prior), float(noise), notice), solution


def _column_scales(system: System) -> Floats:
    """The diagonal of XᵀWX against that of Q, for the columns that vary."""
    sums, Q = system.sums, system.prior.diagonal
    squares = sums.gram.diagonal()
    spread = squares - np.square(sums.x_sum) / sums.weight if sums.centred else squares
    rounding = 1e-10 * squares + sums.weight * np.square(1e-14 * sums.x_offset)
    varies = (spread > rounding) & (Q > 0)
    return spread[varies] / Q[varies] if varies.any() else np.ones(1)
