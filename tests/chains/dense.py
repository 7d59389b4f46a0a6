"""Random chains, and their answers from the dense joint Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gmrf import MarkovChain


def random_chain(rng, k, p, steps, *, start="proper", varying=False, correlated=False, rank=None):
    """A stable chain with offsets. ``rank`` is that of the process noise."""
    lead = (steps,) if varying else ()
    F = 0.97 * np.linalg.qr(rng.normal(size=(*lead, k, k)))[0]
    G = rng.normal(size=(*lead, k, 2 * k if rank is None else rank)) / np.sqrt(k)
    L = rng.normal(size=(*lead, p, p)) * (1 if correlated else np.eye(p))
    V = rng.normal(size=(k, k + 2))
    V = V @ V.T
    if start == "mixed":
        V[0], V[:, 0], V[0, 0] = 0, 0, np.inf
    return MarkovChain(
        F,
        G @ G.mT,
        rng.normal(size=(*lead, p, k)),
        L @ L.mT + 0.2 * np.eye(p),
        rng.normal(size=k),
        {"flat": None, "known": 0 * np.eye(k)}.get(start, V),
        transition_offset=rng.normal(size=(*lead, k)),
        observation_offset=rng.normal(size=(*lead, p)),
    )


def gappy_series(rng, chain, steps):
    y = chain.simulate(steps, rng).observations
    y[rng.random(y.shape) < 0.15] = np.nan
    y[rng.random(steps) < 0.1] = np.nan
    return y


class Joint(NamedTuple):
    mean: np.ndarray  # (T, k)
    cov: np.ndarray  # (T, k, T, k)
    loglik: float

    def blocks(self, lag=0):
        t = np.arange(len(self.mean) - lag)
        return self.cov[t + lag, :, t]


def joint(chain, y):
    """All states given y, by generalised least squares for the flat ones."""
    y = np.asarray(y, float).reshape(len(y), -1)
    T, k = len(y), len(chain.states)

    def over_time(array, ndim, steps=T):
        return list(array[:steps]) if array.ndim > ndim else [array] * steps

    flat = np.isinf(chain.initial_var.diagonal())
    spread = np.eye(T * k)  # from each step's noise to the states
    for t, F in enumerate(over_time(chain.transition, 2, T - 1)):
        spread[(t + 1) * k : (t + 2) * k] += F @ spread[t * k : (t + 1) * k]
    offsets = [chain.initial_mean, *over_time(chain.transition_offset, 1, T - 1)]
    noises = [np.where(flat, 0, chain.initial_var), *over_time(chain.transition_var, 2, T - 1)]
    mean, cov = spread @ np.concatenate(offsets), spread @ block_diag(*noises) @ spread.T
    seen = ~np.isnan(y.ravel())
    H = block_diag(*over_time(chain.observation, 2))[seen]
    S = H @ cov @ H.T + block_diag(*over_time(chain.noise_var, 2))[np.ix_(seen, seen)]
    rest = (y - over_time(chain.observation_offset, 1)).ravel()[seen] - H @ mean

    paths, W = spread[:, :k][:, flat], np.linalg.inv(S)
    X, gain = H @ paths, cov @ H.T @ W
    information = X.T @ W @ X
    first = np.linalg.solve(information, X.T @ W @ rest)
    rest, B = rest - X @ first, paths - gain @ X
    mean = mean + paths @ first + gain @ rest
    cov = cov - gain @ H @ cov + B @ np.linalg.solve(information, B.T)
    logdets = np.linalg.slogdet(S)[1] + np.linalg.slogdet(information)[1]
    loglik = -(rest @ W @ rest + logdets + (seen.sum() - flat.sum()) * np.log(2 * np.pi)) / 2
    return Joint(mean.reshape(T, k), cov.reshape(T, k, T, k), loglik)
