"""Student-t noise, by reweighting.

A t variable is normal with precision u/σ², where u ~ Gamma(ν/2, ν/2). Given a residual r, the mean
of u is (ν + 1) / (ν + r²/σ²). Refitting with those weights leads to a mode of the posterior (EM).
"""

import math
from contextlib import suppress

import numpy as np

from gmrf._types import Floats
from gmrf.regression._posterior import Posterior
from gmrf.regression._settings import Settings
from gmrf.regression._solution import UnavailableError
from gmrf.regression.data import Batch, Coding, Statistics, Store
from gmrf.regression.variances import RatioEvidence, learn

_TOLERANCE = {"direct": 1e-7, "iterative": 1e-4}  # above what the solves leave in a weight
_MOST_ROUNDS, _LOOSE_ROUNDS = 1000, 20
_LEAST_GAIN = 1e-3  # of the log evidence; with less, a second start has found the same mode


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


def fit_robustly(settings: Settings, rows: Batch, coding: Coding) -> RobustPosterior:
    assert settings.noise_df is not None
    weights = rows.weights * settings.forgetting ** np.arange(len(rows.y) - 1, -1, -1)
    if not weights.any():
        raise ValueError("Every sample_weight is zero, which leaves no rows to fit.")
    rows = rows._replace(weights=weights)
    store = Store(Statistics.empty(coding.width, settings.fit_intercept))
    empty = RobustPosterior(settings, store, coding)
    first = _first_weights(rows.y, weights, settings.noise_df)
    posterior, settled = _reweighted(empty, rows, first)
    if loose := _looser(posterior):
        # While outliers inflate the noise, the prior can silence a column for good.
        with suppress(np.linalg.LinAlgError, UnavailableError):
            vague = RobustPosterior(loose, store, coding, empty.prior)
            start = _reweighted(vague, rows, first, _LOOSE_ROUNDS)[0].row_weights
            other = _reweighted(empty, rows, start)
            if other[0].log_evidence() > posterior.log_evidence() + _LEAST_GAIN:
                posterior, settled = other
    if not settled:
        message = (
            f"The Student-t weights were still moving after {_MOST_ROUNDS} rounds. "
            "Raise noise_df, or give noise_var."
        )
        posterior.variances._replace(notice=message).warn()
    posterior.variances.warn()
    return posterior


def _looser(posterior: RobustPosterior) -> Settings | None:
    """Settings with a vague prior, if the learned one decides something that the rows could."""
    settings, system = posterior.settings, posterior.system
    if settings.prior_var is not None or posterior.method != "direct" or system.prior.groups:
        return None
    search = RatioEvidence(system, settings, posterior.count)
    undecided = system.prior.rank - system.determined(posterior.solution)[0]
    if undecided < 0.5 or search.freedom < 2 * system.d:
        return None
    return settings._replace(prior_var=10 * search.size / search.scales.min())


def _reweighted(
    empty: RobustPosterior, rows: Batch, u: Floats, rounds: int = _MOST_ROUNDS
) -> tuple[RobustPosterior, bool]:
    """From the multipliers u, and whether they settled. ``empty`` is the model without rows."""
    settings, prior, count = empty.settings, empty.prior, float(rows.weights.sum())
    nu, weights, guess = settings.noise_df, rows.weights, None
    assert nu is not None
    for _ in range(rounds):
        posterior = empty.on(empty.store.plus(rows._replace(weights=weights * u)))
        posterior.row_weights, posterior._count = u, count
        found = (
            learn(posterior.system, settings, count, guess) if prior.learns else posterior.learned
        )
        variances, solution = found
        solution = solution or posterior.system.solve(prior.ratio(variances.prior, variances.noise))
        # A search that ended on a floor cannot see from there whether it still should.
        guess = None if variances.notice and not prior.groups else variances
        u = (nu + 1) / (nu + np.square(rows.y - solution.predict(rows.X)) / variances.noise)
        change = np.abs(u - posterior.row_weights)[weights > 0].max()
        if settled := bool(change <= _TOLERANCE[posterior.method]):
            break
    posterior.learned, posterior.variances = (variances, solution), variances
    u, a = posterior.row_weights, (nu + 1) / 2
    constant = (
        math.lgamma(a) - math.lgamma(nu / 2) + nu / 2 * math.log(nu / 2 / a) - math.log(a) / 2
    )
    posterior._bound = float(weights @ (constant + a * np.log(u) + a - nu / 2 * u))
    return posterior, settled


def _first_weights(y: Floats, weights: Floats, nu: float) -> Floats:
    """From the median and its absolute deviation, so that no outlier starts with full weight."""

    def median(values: Floats) -> float:
        return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

    deviations = np.abs(y - median(y))
    spread = 3 * median(deviations)
    return (nu + 1) / (nu + np.square(deviations / spread)) if spread else np.ones(len(y))
