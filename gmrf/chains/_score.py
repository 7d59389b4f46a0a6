"""The exact gradient of the log-likelihood in each of a chain's matrices.

By Fisher's identity it is the posterior mean of the gradient of log p(x, y), so one smoothing pass
gives every entry.
"""

from collections.abc import Collection

import numpy as np

from gmrf._types import Floats
from gmrf.chains._arrays import Rows
from gmrf.chains._filter import Start
from gmrf.chains._model import Model, is_diagonal, window
from gmrf.chains._smoother import Smoothing, smooth


def score(
    model: Model, start: Start, y: Floats, rows: Rows, wanted: Collection[str]
) -> tuple[float, dict[str, Floats]]:
    """The log-likelihood, and its gradient in at least the ``wanted`` fields of the model.

    Those in the variances are stacks. The others are for a change that is the same at all steps.
    """
    cross = "transition" in wanted or "transition_offset" in wanted
    residuals = any(name in wanted for name in ("observation", "observation_offset", "noise_corr"))
    residuals |= "noise_var" in wanted and not is_diagonal(model.noise_var)
    result = smooth(model, start, rows, moments=cross or residuals, scores=True, cross=cross)
    sums, (r, N, S) = result.scores, result.message
    slopes = {"transition_var": sums.Q, "initial_mean": r}
    if "stationary_var" in wanted:
        slopes["stationary_var"] = (r[:, None] * r + S @ S.T - N) / 2
    if cross:
        slopes["transition"] = sums.pull.T @ result.mean[:-1] - np.einsum("tij->ij", sums.cross)
        slopes["transition_offset"] = np.einsum("ti->i", sums.pull)
    if residuals:
        slopes |= _observation_slopes(model, y, result)
    elif "noise_var" in wanted:
        slopes["noise_var"] = sums.R[:, :, None] * np.eye(model.p)
    return result.loglik, slopes


def _observation_slopes(model: Model, y: Floats, result: Smoothing) -> dict[str, Floats]:
    """From the moments of the noise ε = y − Hx − offset, and W = R⁻¹ on the observed entries."""
    H, R, offset = (window(stack, 0, len(y)) for stack in model[3:6])
    seen = ~np.isnan(y)
    both = seen[:, :, None] & seen[:, None, :]
    W = np.linalg.inv(np.where(both, R, np.eye(model.p))) * both
    u = W @ np.where(seen, y - offset - (H @ result.mean[..., None])[..., 0], 0.0)[..., None]
    WH = W @ H
    WHV = WH @ result.cov
    noise = (u * u.mT + WHV @ WH.mT - W) / 2  # (W E[εεᵀ] W − W) / 2
    return {
        "noise_var": noise if len(R) > 1 else noise.sum(axis=0, keepdims=True),
        "observation": u[..., 0].T @ result.mean - WHV.sum(axis=0),  # W E[εxᵀ]
        "observation_offset": u.sum(axis=0)[:, 0],
    }
