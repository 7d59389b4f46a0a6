"""y ~ Poisson(exp η)."""

import numpy as np
from scipy.special import gammaincc, gammaln

from gmrf._types import Bools, Floats
from gmrf.inference._parameters import EXP
from gmrf.inference.likelihoods._likelihood import Likelihood
from gmrf.inference.likelihoods._response import Response

_LARGEST_MEAN = 1e18  # that NumPy draws from. The noise is then a billionth of the mean


class Counts(Likelihood):
    """What the Poisson and the negative binomial share."""

    mean = EXP
    discrete = True
    safe_step = 0.5  # since |∂w/∂η| ≤ w

    def __init__(self, response: Response) -> None:
        self.y = response.counts()
        self._constant = -gammaln(self.y + 1)

    def guess(self) -> Floats:
        return np.log(self.y + 0.5)

    def is_monotone(self, direction: Floats) -> Bools:
        return (direction < 0) & (self.y == 0)


class Poisson(Counts):
    name = "poisson"

    def log_density(self, eta: Floats, theta: Floats) -> Floats:
        return self.y * eta + self._constant - np.exp(eta)

    def log_zero(self, eta: Floats, theta: Floats) -> Floats:
        return -np.exp(eta)

    def derivatives(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(eta)
        return self.y - mean, mean

    def weight_slope(self, eta: Floats, theta: Floats, weights: Floats) -> Floats:
        return weights

    def moments(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        return np.exp(eta), np.exp(eta)

    def cdf(self, y: Floats, eta: Floats, theta: Floats) -> Floats:
        return np.where(y < 0, 0.0, gammaincc(np.floor(y) + 1, np.exp(eta)))

    def draw(self, eta: Floats, theta: Floats, rng: np.random.Generator) -> Floats:
        return poisson_draws(np.exp(eta), rng)


def poisson_draws(mean: Floats, rng: np.random.Generator) -> Floats:
    counts = rng.poisson(np.minimum(mean, _LARGEST_MEAN))
    return np.where(mean < _LARGEST_MEAN, counts, mean)
