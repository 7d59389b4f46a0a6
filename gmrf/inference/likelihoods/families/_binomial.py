"""y ~ Binomial(trials, p), where η is the logit, probit or complementary log-log of p."""

from typing import Any

import numpy as np
from scipy.special import betainc, expit, gammaln

from gmrf._checks import as_choice
from gmrf._types import Bools, Floats
from gmrf.inference._parameters import EXPIT
from gmrf.inference.likelihoods._likelihood import Likelihood
from gmrf.inference.likelihoods._links import LINKS
from gmrf.inference.likelihoods._response import Response


class Successes(Likelihood):
    """What the binomial and the beta-binomial share."""

    discrete = True

    def __init__(self, response: Response, trials: Floats | float | None) -> None:
        self._trials = n = 1.0 if trials is None else trials
        self.y = response.successes(n)
        self._failures: Any = self.y == 0 if trials is None else n - self.y
        self._constant = 0.0 if trials is None else _log_choose(n, self.y)

    def guess(self) -> Floats:
        return self.mean.inverse((self.y + 0.5) / (self._trials + 1))

    def is_monotone(self, direction: Floats) -> Bools:
        return np.where(direction > 0, self._failures, self.y) == 0


class Binomial(Successes):
    name = "binomial"
    options = ("trials", "link")

    def __init__(self, response: Response, trials: Floats | None, link: str | None) -> None:
        self.mean, self._logs = LINKS[as_choice("logit" if link is None else link, "link", LINKS)]
        self.safe_step = 0.5 if self.mean == EXPIT else 0.0  # since |∂w/∂η| ≤ w
        super().__init__(response, trials)

    def log_density(self, eta: Floats, theta: Floats) -> Floats:
        if self.mean == EXPIT:  # one logarithm serves both p and 1 − p
            shared = self._trials * np.log1p(np.exp(-np.abs(eta)))
            return self._constant - shared - np.where(eta > 0, self._failures, -self.y) * eta
        log_p, log_q = self._logs(eta)
        return self.y * log_p + self._failures * log_q + self._constant

    def log_zero(self, eta: Floats, theta: Floats) -> Floats:
        return self._trials * self._logs(eta)[1]

    def derivatives(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        if self.mean != EXPIT:
            return super().derivatives(eta, theta)
        p, q = expit(eta), expit(-eta)  # 1 − p would lose the tail
        return self.y * q - self._failures * p, self._trials * p * q

    def weight_slope(self, eta: Floats, theta: Floats, weights: Floats) -> Floats:
        if self.mean != EXPIT:
            return super().weight_slope(eta, theta, weights)
        return -weights * np.tanh(eta / 2)

    def moments(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        mean = self._trials * self.mean(eta)
        return mean, mean * np.exp(self._logs(eta)[1])

    def cdf(self, y: Floats, eta: Floats, theta: Floats) -> Floats:
        k, n, q = np.floor(y), self._trials, np.exp(self._logs(eta)[1])
        return np.where(k < 0, 0.0, np.where(k < n, betainc(n - k, k + 1, q), 1.0))

    def draw(self, eta: Floats, theta: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.binomial(np.asarray(self._trials, int), self.mean(eta)), float)


def _log_choose(n: Floats | float, k: Floats) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
