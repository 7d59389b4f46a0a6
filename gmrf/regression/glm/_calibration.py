"""A scale for the log odds of each class, chosen by leave-one-out predictions.

Where classes are nearly separable the posterior is skewed, with its mean far beyond its mode, so
the Gaussian at the mode is too cautious. And classes that were each fitted against the rest know
nothing of one another. One Newton step leaves a row out (Rad and Maleki, 2020), which shows both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from gmrf._types import Floats
from gmrf.regression._posterior import FIXED_DRAWS, Posterior
from gmrf.regression.data import Batch, Chunks, stacked
from gmrf.regression.glm._logistic import averaged_logit

# The rows that choose the scales. Wide dense ones are fewer.
_FEWEST_ROWS, _MOST_ROWS, _MOST_ENTRIES = 500, 10**4, 2**22
_SEED = 0x5EED
_MOST_LEVERAGE = 0.9  # an estimated one may pass 1
# Prior standard deviations. Between two classes, of the log scale, which keeps to this grid.
_SPREAD, _LOG_SCALES = 4.0, np.arange(-30, 90) / 10
# Among more, of the common log scale, of each class's own, and of its shift.
_COMMON, _OWN, _SHIFT = 0.3, 0.8, 0.5
_MOST_DEVIATIONS = 6.0
# The plain average stands unless they save this much of the loss, held between these shares of it.
_LEAST_GAIN, _SHARES = 2.0, np.array([0.01, 0.05])


class Calibration:
    """A log scale and a shift for each outcome, as they were best at a total ``weight``.

    They are found when first needed, because the rows' variances may take a factor or many solves.
    """

    def __init__(self, values: Floats, weight: float) -> None:
        self._values, self.weight = values, weight
        self._waiting: tuple[Sequence[Posterior], Batch] | None = None

    @classmethod
    def of(
        cls, parts: Sequence[Posterior], data: Batch | Chunks, weight: float, is_later: bool
    ) -> "Calibration | None":
        """For posteriors whose last rows were ``data``. None if those are a few among others."""
        rows = _sample(data) if isinstance(data, Batch) else data.total(_sample, _sample_of_both)
        if is_later and len(rows.y) < _FEWEST_ROWS:
            return None
        found = cls(np.zeros((2, len(parts))), weight)
        found._waiting = parts, rows
        return found

    @property
    def values(self) -> Floats:
        if (waiting := self._waiting) is not None:
            best = _common_scale if len(waiting[0]) == 1 else _scales_and_shifts
            values, plain, least = best(_left_out(*waiting), waiting[1])
            is_better = plain - least > np.clip(_LEAST_GAIN, *_SHARES * plain)
            self._values = values * is_better
            self._waiting = None
        return self._values

    def __reduce__(self) -> tuple[Any, ...]:
        return Calibration, (self.values, self.weight)

    def applied(self, odds: Floats, weight: float) -> Floats:
        """It fades as later rows bring the total to ``weight``, as the skewness does."""
        log_scale, shift = self.values * (self.weight / weight)
        return odds * np.exp(log_scale) + shift


def _sample(rows: Batch) -> Batch:
    """A copy of some that have a weight."""
    X, some = rows.X, np.flatnonzero(rows.weights)
    most = _MOST_ROWS if sp.issparse(X) else _MOST_ENTRIES // X.shape[1]
    if len(some) > (most := min(max(most, _FEWEST_ROWS), _MOST_ROWS)):
        some = np.sort(np.random.default_rng(_SEED).choice(some, most, replace=False))
    return rows.take(some)


def _sample_of_both(first: Batch, second: Batch) -> Batch:
    return _sample(stacked([first, second]))


def _left_out(parts: Sequence[Posterior], rows: Batch) -> Floats:
    """Each row's log odds for each outcome, had one copy of the row been left out."""
    copy, columns = np.minimum(rows.weights, 1), []
    for positive, part in enumerate(parts, len(parts) == 1):
        p = expit(eta := part.predict(rows.X))
        var = part.estimate_var(rows.X, None, 0, FIXED_DRAWS)[0]
        var = var / (1 - np.minimum(copy * p * (1 - p) * var, _MOST_LEVERAGE))
        columns.append(averaged_logit(eta - copy * ((rows.y == positive) - p) * var, var))
    return np.transpose(columns)


def _common_scale(odds: Floats, rows: Batch) -> tuple[Floats, float, float]:
    """For two classes: the values, the loss without them, and the least loss under their prior.

    Rows that are all on their own side bound the scale c from below alone, so the likeliest c says
    little. A class is the sign of η + e/c for logistic noise e, and 1/c² takes its posterior mean.
    """
    against = odds[:, 0] * (1 - 2 * rows.y)
    losses = np.array([rows.weights @ np.logaddexp(0, c * against) for c in np.exp(_LOG_SCALES)])
    losses += np.square(_LOG_SCALES / _SPREAD) / 2
    log_scale = -np.log(softmax(-losses) @ np.exp(-2 * _LOG_SCALES)) / 2
    return np.array([[log_scale], [0.0]]), losses[_LOG_SCALES == 0][0], losses.min()


def _scales_and_shifts(odds: Floats, rows: Batch) -> tuple[Floats, float, float]:
    """The same for more classes, with the likeliest values."""
    (n, k), w = odds.shape, rows.weights
    observed = np.arange(n), rows.y.astype(int)

    def values(z: Floats) -> Floats:
        return np.array([_COMMON * z[0] + _OWN * z[1 : k + 1], _SHIFT * z[k + 1 :]])

    def loss(z: Floats) -> tuple[float, Floats]:
        log_scales, shifts = values(z)
        scaled = odds * np.exp(log_scales)
        excess = np.exp(log_p := log_softmax(scaled + shifts, axis=1))
        excess[observed] -= 1
        by_scale = w @ (excess * scaled)
        gradient = np.r_[_COMMON * by_scale.sum(), _OWN * by_scale, _SHIFT * w @ excess]
        return float(z @ z / 2 - w @ log_p[observed]), z + gradient

    none = np.zeros(2 * k + 1)
    bounds = [(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)] * len(none)
    found = minimize(loss, none, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-14)
    return values(found.x), loss(none)[0], found.fun
