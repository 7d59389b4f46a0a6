"""A stationary autoregression, from its coefficients to its partial correlations and back.

Both directions are analytic and take complex numbers, so a complex step differentiates them.
"""

import numpy as np
from numpy.typing import ArrayLike

from gmrf._types import EPS

# What each step down may add to a partial correlation of ±1, which marks a unit root.
_STEP_ROUNDING = 4 * EPS


def partial_correlations(coef: ArrayLike) -> np.ndarray | None:
    """Of a stationary autoregression, by Levinson's recursion in reverse; None for any other."""
    rest = np.multiply(coef, 1.0)
    limit = 1 - (len(rest) - 1) * _STEP_ROUNDING
    for n in range(len(rest) - 1, -1, -1):
        if not abs((r := rest[n]).real) < limit:
            return None
        if n:
            rest[:n] = (rest[:n] + r * rest[:n][::-1]) / ((1 - r) * (1 + r))
    return rest


def autoregression(partial: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients, innovation variance and the state's covariance, at marginal variance one.

    Levinson's recursion, along the last axis of the partial correlations.
    """
    order = partial.shape[-1]
    coef, lagged, var = partial.copy(), np.ones_like(partial), 1 - partial[..., 0] ** 2
    for n in range(1, order):
        lagged[..., n] = (coef[..., :n] * lagged[..., :n][..., ::-1]).sum(axis=-1)
        coef[..., :n] -= partial[..., n, None] * coef[..., :n][..., ::-1]
        var = var * (1 - partial[..., n] ** 2)
    lags = np.arange(order)
    return coef, var, lagged[..., np.abs(lags[:, None] - lags)]
