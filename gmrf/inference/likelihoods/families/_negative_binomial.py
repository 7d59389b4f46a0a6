"""Counts with mean μ = exp η and variance μ + μ²/r. θ is log r, and p is μ / (μ + r)."""

import numpy as np
from scipy.special import betainc, expit, log_expit

from gmrf._types import Floats
from gmrf.inference._parameters import Parameter
from gmrf.inference.likelihoods._dispersion import concentration, held, working_variance
from gmrf.inference.likelihoods._likelihood import ParameterDerivatives
from gmrf.inference.likelihoods._response import Response
from gmrf.inference.likelihoods._stirling import log_rising
from gmrf.inference.likelihoods.families._poisson import Counts, poisson_draws


class NegativeBinomial(Counts):
    name = "negative_binomial"
    options = ("size",)

    def __init__(self, response: Response, size: float | None) -> None:
        self._size = held(size, "size")
        super().__init__(response)

    def parameters(self, noise_guess: float) -> list[Parameter]:
        return [concentration("counts.size", 3.0, self._size)._replace(lower=-12, upper=30)]

    def log_density(self, eta: Floats, theta: Floats) -> Floats:
        constant = log_rising(self.y, theta[0]) + self._constant
        return self.y * eta + (self.y + np.exp(theta[0])) * log_expit(theta[0] - eta) + constant

    def log_zero(self, eta: Floats, theta: Floats) -> Floats:
        return np.exp(theta[0]) * log_expit(theta[0] - eta)

    def derivatives(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        r, p, q = np.exp(theta[0]), expit(eta - theta[0]), expit(theta[0] - eta)
        return self.y * q - r * p, (self.y + r) * p * q

    def weight_slope(self, eta: Floats, theta: Floats, weights: Floats) -> Floats:
        return -weights * np.tanh((eta - theta[0]) / 2)

    def parameter_derivatives(self, eta: Floats, theta: Floats) -> list[ParameterDerivatives]:
        r, p, q = np.exp(theta[0]), expit(eta - theta[0]), expit(theta[0] - eta)
        score, weights = self.derivatives(eta, theta)
        in_weights = r * p * q - self.weight_slope(eta, theta, weights)
        slopes = self.parameter_scores(eta, theta)[0]
        return [ParameterDerivatives(slopes, p * score, in_weights, working_variance(theta[0]))]

    def moments(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(eta)
        return mean, mean + mean**2 * np.exp(-theta[0])

    def cdf(self, y: Floats, eta: Floats, theta: Floats) -> Floats:
        r, k, p, q = np.exp(theta[0]), np.floor(y) + 1, expit(eta - theta[0]), expit(theta[0] - eta)
        below = betainc(r, k, q) if r < 1 else 1 - betainc(k, r, p)  # p or q may round to 1
        return np.where(y < 0, 0.0, below)

    def draw(self, eta: Floats, theta: Floats, rng: np.random.Generator) -> Floats:
        return poisson_draws(rng.gamma(np.exp(theta[0]), np.exp(eta - theta[0])), rng)
