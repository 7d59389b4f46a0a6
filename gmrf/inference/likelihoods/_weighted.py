"""A family whose log density is multiplied by a weight, as if each row came that many times."""

from abc import update_abstractmethods
from operator import attrgetter

import numpy as np

from gmrf._types import Floats
from gmrf.inference.likelihoods._likelihood import Likelihood, ParameterDerivatives


class Weighted(Likelihood):
    def __init__(self, base: Likelihood, weights: Floats) -> None:
        self._base, self._weights = base, weights
        self.repeats = np.where(weights > 0, weights, 1)

    def log_density(self, eta: Floats, theta: Floats) -> Floats:
        return self._weights * self._base.log_density(eta, theta)

    def derivatives(self, eta: Floats, theta: Floats) -> tuple[Floats, Floats]:
        score, weights = self._base.derivatives(eta, theta)
        return self._weights * score, self._weights * weights

    def weight_slope(self, eta: Floats, theta: Floats, weights: Floats) -> Floats:
        own = weights / self.repeats
        return self._weights * self._base.weight_slope(eta, theta, own)

    def parameter_derivatives(self, eta: Floats, theta: Floats) -> list[ParameterDerivatives]:
        w = self._weights
        return [
            ParameterDerivatives(w * value, w * score, w * weights, None if v is None else v / w)
            for value, score, weights, v in self._base.parameter_derivatives(eta, theta)
        ]

    def parameter_scores(self, eta: Floats, theta: Floats) -> list[Floats]:
        return [self._weights * score for score in self._base.parameter_scores(eta, theta)]


# What the weights leave as it is.
for _member in (
    *("name", "y", "mean", "has_units", "support", "discrete", "safe_step", "quadratic"),
    *("uses_intercept", "mimics_eta", "prior_note", "parameters", "natural", "spread", "at"),
    *("guess", "second_guess", "is_monotone", "expectation", "expectation_slope", "moments"),
    *("cdf", "pit_range", "draw"),
):
    setattr(Weighted, _member, property(attrgetter(f"_base.{_member}")))
update_abstractmethods(Weighted)  # type: ignore[type-abstract]
