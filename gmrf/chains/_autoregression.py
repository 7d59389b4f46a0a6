"""A stationary autoregression, from its coefficients to its partial correlations and back."""

from collections.abc import Sequence

import numpy as np

from gmrf._types import Floats


def partial_correlations(coef: Sequence[float]) -> Floats | None:
    """Of a stationary autoregression, by Levinson's recursion in reverse; None for any other."""
    rest = np.array(coef, dtype=float)
    for n in range(len(rest) - 1, -1, -1):
        if abs(rest[n]) >= 1:
            return None
        rest[:n] = (rest[:n] + rest[n] * rest[:n][::-1]) / (1 - rest[n] ** 2)
    return rest


def autoregression(partial: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients, innovation variance and the state's covariance, at marginal variance one.

    Levinson's recursion, along the last axis of the partial correlations. They may be complex.
    """
    order = partial.shape[-1]
    coef, lagged, var = partial.copy(), np.ones_like(partial), 1 - partial[..., 0] ** 2
    for n in range(1, order):
        lagged[..., n] = (coef[..., :n] * lagged[..., :n][..., ::-1]).sum(axis=-1)
        coef[..., :n] -= partial[..., n, None] * coef[..., :n][..., ::-1]
        var = var * (1 - partial[..., n] ** 2)
    lags = np.arange(order)
    return coef, var, lagged[..., np.abs(lags[:, None] - lags)]
