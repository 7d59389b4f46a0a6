"""The exact gradient of the log-likelihood in each of a chain's matrices.

By Fisher's identity it is the posterior mean of the gradient of log p(x, y), so one smoothing pass
gives every entry.
"""

import math
from collections.abc import Collection

import numpy as np

from gmrf._kernels import bare_kernel
from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.chains._covariance import is_diagonal
from gmrf.chains._model import StateSpace
from gmrf.chains.kalman._filter import Start
from gmrf.chains.kalman._smoother import smooth
from gmrf.chains.kalman.algebra import Observations, Smoothing


def score(
    model: StateSpace, start: Start, y: Floats, rows: Observations, wanted: Collection[str]
) -> tuple[float, dict[str, Floats]]:
    """The log-likelihood, and its gradient in at least the ``wanted`` fields of the model.

    Those in the variances are stacks. The others are for a change that is the same at all steps.
    """
    cross = "transition" in wanted or "transition_offset" in wanted
    correlated = "noise_corr" in wanted or not is_diagonal(model.noise_var)
    residuals = "observation" in wanted or "observation_offset" in wanted
    residuals |= correlated and "noise_var" in wanted
    result = smooth(model, start, rows, variances=residuals, scores=True, cross=cross)
    sums, (r, N, S) = result.scores, result.message
    slopes = {"transition_var": sums.Q, "initial_mean": r}
    if "stationary_var" in wanted:
        slopes["stationary_var"] = (r[:, None] * r + S @ S.T - N) / 2
    if cross:
        slopes["transition"] = sums.pull.T @ result.mean[:-1] - np.einsum("tij->ij", sums.cross)
        slopes["transition_offset"] = np.einsum("ti->i", sums.pull)
    if residuals:
        slopes |= _observation_slopes(model, y, rows, result, correlated)
    if "noise_var" in wanted and not correlated:
        slopes["noise_var"] = sums.R[:, :, None] * np.eye(model.p)
    return result.loglik, slopes


def _observation_slopes(
    model: StateSpace, y: Floats, rows: Observations, result: Smoothing, correlated: bool
) -> dict[str, Floats]:
    """W E[εxᵀ] and W E[ε], for the noise ε = y − Hx − offset, and W = R⁻¹ where y is observed."""
    if not correlated:
        by_H, by_offset = np.zeros((model.p, model.k)), np.zeros(model.p)
        _add_independent_slopes(*rows, result.mean, result.cov, by_H, by_offset)
        return {"observation": by_H, "observation_offset": by_offset}
    (H, R, offset), seen = model.observing(0, len(y)), ~np.isnan(y)
    size = 8 * y.size * (3 * model.k + 5 * model.p)
    require_memory(size, f"The gradient for {model.p:,} series of {len(y):,} steps")
    noise = np.where(seen, y - offset - (H @ result.mean[..., None])[..., 0], 0.0)[..., None]
    seen = seen[:1] if (seen == seen[0]).all() else seen
    both = seen[:, :, None] & seen[:, None, :]
    W = np.linalg.inv(np.where(both, R, np.eye(model.p))) * both
    u, WH = W @ noise, W @ H
    WHV = WH @ result.cov
    each = (u * u.mT + WHV @ WH.mT - W) / 2  # (W E[εεᵀ] W − W) / 2
    return {
        "noise_var": each if len(R) > 1 else each.sum(axis=0, keepdims=True),
        "observation": u[..., 0].T @ result.mean - WHV.sum(axis=0),
        "observation_offset": u.sum(axis=0)[:, 0],
    }


@bare_kernel
def _add_independent_slopes(
    y: Floats, H: Floats, R: Floats, mean: Floats, cov: Floats, by_H: Floats, by_offset: Floats
) -> None:
    (steps, p), k = y.shape, mean.shape[1]
    for t in range(steps):
        at = min(t, len(H) - 1)
        for i in range(p):
            if math.isnan(y[t, i]):
                continue
            noise, w = y[t, i], 1 / R[min(t, len(R) - 1), i]
            for j in range(k):
                noise -= H[at, i, j] * mean[t, j]
            by_offset[i] += w * noise
            for j in range(k):
                moment = noise * mean[t, j]
                for l in range(k):
                    moment -= H[at, i, l] * cov[t, j, l]
                by_H[i, j] += w * moment
