"""Student-t noise, by reweighting.

A t variable is normal with precision u/σ², where u ~ Gamma(ν/2, ν/2). Given a residual r, the mean
of u is (ν + 1) / (ν + r²/σ²). Refitting with those weights climbs to a mode of the posterior (EM).
"""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gmrf._labels import Labels
from gmrf._types import Floats
from gmrf.regression._learning import learn
from gmrf.regression._posterior import Posterior
from gmrf.regression._prior import Prior
from gmrf.regression._rows import Rows
from gmrf.regression._settings import Settings
from gmrf.regression._statistics import Statistics
from gmrf.regression._store import Store

_TOLERANCE = {"direct": 1e-7, "iterative": 1e-4}  # above what the solves leave in a weight
_MOST_ROUNDS = 1000


class RobustPosterior(Posterior):
    """The Gaussian posterior of the reweighted rows."""

    row_weights: Floats
    _count: float
    _bound: float  # what the weights' own distribution adds to the evidence

    @property
    def count(self) -> float:
        return self._count

    def log_evidence(self) -> float:
        """A variational lower bound."""
        return super().log_evidence() + self._bound


def fit_robustly(settings: Settings, rows: Rows, columns: Labels) -> RobustPosterior:
    nu, prior = settings.noise_df, Prior(settings, columns)
    assert nu is not None
    weights = rows.weights * settings.forgetting ** np.arange(len(rows.y) - 1, -1, -1)
    if not weights.any():
        raise ValueError("Every sample_weight is zero, which leaves no rows to fit.")
    empty = Store(Statistics.empty(len(columns), settings.fit_intercept))
    count, u, guess = float(weights.sum()), _first_weights(rows.y, weights, nu), None
    for _ in range(_MOST_ROUNDS):
        store = empty.plus(rows._replace(weights=weights * u))
        posterior = RobustPosterior(settings, store, columns, prior)
        posterior.row_weights, posterior._count = u, count
        variances, solution = learn(posterior.system, settings, count, guess)
        # A search that ended on a floor cannot see from there whether it still should.
        guess = None if variances.notice else solution.ratio
        u = (nu + 1) / (nu + np.square(rows.y - solution.predict(rows.X)) / variances.noise)
        tolerance = _TOLERANCE[posterior.method]
        if np.abs(u - posterior.row_weights)[weights > 0].max() <= tolerance:
            break
    else:
        message = (
            f"The Student-t weights were still moving after {_MOST_ROUNDS} rounds. "
            "Raise noise_df, or give noise_var."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    variances.warn()
    posterior.variances, posterior.solution = variances, solution
    u, a = posterior.row_weights, (nu + 1) / 2
    constant = (
        math.lgamma(a) - math.lgamma(nu / 2) + nu / 2 * math.log(nu / 2 / a) - math.log(a) / 2
    )
    posterior._bound = float(weights @ (constant + a * np.log(u) + a - nu / 2 * u))
    return posterior


def _first_weights(y: Floats, weights: Floats, nu: float) -> Floats:
    """From the median and its absolute deviation, so that a wild y never gets a full say."""

    def median(values: Floats) -> float:
        return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

    deviations = np.abs(y - median(y))
    spread = 3 * median(deviations)
    return (nu + 1) / (nu + np.square(deviations / spread)) if spread else np.ones(len(y))
