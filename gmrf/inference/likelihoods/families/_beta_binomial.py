"""y ~ Binomial(trials, p), with p ~ Beta(μφ, (1 − μ)φ) and μ = expit η. θ is log φ."""

import numpy as np
from scipy.special import expit, log_expit

from gmrf._kernels import kernel
from gmrf._types import Floats
from gmrf.inference._parameters import EXPIT, Parameter
from gmrf.inference.likelihoods._dispersion import concentration, held
from gmrf.inference.likelihoods._response import Response
from gmrf.inference.likelihoods._stirling import log_rising
from gmrf.inference.likelihoods._taylor import where
from gmrf.inference.likelihoods.families._binomial import Successes

_RESCALE = 1e100  # a running probability, past which it and its sums are divided by it
_RARE = -18.0  # η, below which log P(0) would cancel, and is proportional to exp η
_CERTAIN = 200.0  # |η|, past which every trial has the same outcome


class BetaBinomial(Successes):
    name = "beta_binomial"
    mean = EXPIT
    options = ("trials", "phi")

    def __init__(self, response: Response, trials: Floats | None, phi: float | None) -> None:
        super().__init__(response, 1.0 if trials is None else trials)  # `log_rising` takes floats
        self._phi = held(phi, "phi")
        if phi is None and np.max(self._trials, initial=0) < 2:
            raise ValueError(
                "A beta-binomial needs trials= with rows of two or more, to estimate phi. "
                "For single trials, use family='binomial'."
            )

    def parameters(self, noise_guess: float) -> list[Parameter]:
        return [concentration("beta_binomial.phi", 10.0, self._phi)]

    def log_density(self, eta: Floats, theta: Floats) -> Floats:
        outcomes = _draws(self.y, eta, theta[0]) + _draws(self._failures, -eta, theta[0])
        return outcomes + (self._constant - log_rising(self._trials, theta[0]))

    def log_zero(self, eta: Floats, theta: Floats) -> Floats:
        near = where(eta < _RARE, _RARE, eta)
        value = _draws(self._trials, -near, theta[0]) - log_rising(self._trials, theta[0])
        return value * np.exp(eta - near)

    def moments(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        n, mean = self._trials, self._trials * expit(eta)
        return mean, mean * expit(-eta) * (1 + (n - 1) * expit(-theta[0]))

    def cdf(self, y: Floats, eta: Floats, theta: Floats) -> Floats:
        arrays = np.broadcast_arrays(y, self._trials, *_shapes(eta, theta))
        return _cdf(*(array.astype(float).ravel() for array in arrays)).reshape(arrays[0].shape)

    def draw(self, eta: Floats, theta: Floats, rng: np.random.Generator) -> Floats:
        p = rng.beta(*_shapes(eta, theta))
        return np.asarray(rng.binomial(np.asarray(self._trials, int), p), float)


def _draws(count: Floats | float, eta: Floats, log_phi: float) -> Floats:
    """log μ(μ + 1/φ)(μ + 2/φ)…, with that many factors."""
    log_mean = log_expit(eta)
    return count * log_mean + log_rising(count, log_phi + log_mean)


def _shapes(eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
    eta, phi = np.clip(eta, -_CERTAIN, _CERTAIN), np.exp(theta[0])
    return phi * expit(eta), phi * expit(-eta)


@kernel
def _cdf(y: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """From the ratios of successive probabilities."""
    result = np.empty(len(y))
    for i in range(len(y)):
        mass, below, total = 1.0, 1.0 if y[i] >= 0 else 0.0, 1.0
        for k in range(1, int(n[i]) + 1):
            mass *= (n[i] - k + 1) * (a[i] + (k - 1)) / (k * (b[i] + (n[i] - k)))
            below, total = below + (mass if k <= y[i] else 0.0), total + mass
            if mass > _RESCALE:
                mass, below, total = 1.0, below / mass, total / mass
        result[i] = below / total
    return result
