"""Smoothing, scores and paths by the two-filter smoother in square-root form."""

import numpy as np

from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.chains._model import StateSpace
from gmrf.chains.kalman._filter import (
    NO_TRACE,
    Filter,
    Start,
    start_of,
    transposed_dynamics,
    undetermined,
)
from gmrf.chains.kalman._root_filter import NO_INNOVATIONS, RootFilter, overflow
from gmrf.chains.kalman.algebra import (
    Message,
    Observations,
    Perturbations,
    RootTrace,
    Scores,
    Smoothing,
)
from gmrf.chains.kalman.square_root import root_backward

_SLOW = 1e-7  # a product of distances between eigenvalues: what the first rows see of a wave
_SAME_ROOT = 1e-7  # as far as rounding moves a double eigenvalue
# The factor by which a proper start is vaguer than the posterior. It moves a result by its inverse,
# and rounding by ε times its square root.
_VAGUER = 1e13
_KNOWN = 1e-24  # a variance beside the squared mean, under which the mean's rounding would count
_TINY = 1e-200  # what an exact observation leaves of a variance is less
# A variance inflation factor. Rounding costs ε times its square root, in standard deviations.
_MOST_INFLATION = 1e24


def smooth(model: StateSpace, start: Start, rows: Observations, sums: Scores) -> Smoothing:
    """Both passes. Fills in those of ``sums`` that have rows."""
    k, p = model.k, model.p
    if not len(sums.R):
        loglik, trace = _both_passes(model, start, rows)
        return Smoothing(loglik, trace.mean[..., 0], trace.cov, sums, Message.none(k))
    inputs = _with_last_state(model, start, rows) if len(sums.cross) else (model, start, rows)
    loglik, trace = _both_passes(*inputs, derivatives=p + k)
    # The log-likelihood is −½ Σ v² and more, and v moves by dy with y and by da with the mean.
    v, dy, da = np.split(trace.innovation, [1, 1 + p], axis=2)
    r, N = -(da * v).sum(axis=1), da.mT @ da
    by_noise = (dy * v).sum(axis=1) ** 2 - (dy * dy).sum(axis=1)
    by_process = r[1:, :, None] * r[1:, None] - N[1:]
    for total, each in (sums.R, by_noise), (sums.Q, by_process):
        total[: len(each)] = each / 2 if len(total) > 1 else each.sum(axis=0) / 2
    if len(sums.cross):  # the mean of x[t] moves with the offset after it by −cross[t]ᵀ
        sums.pull[:], sums.cross[:] = r[1:], -trace.mean[1:, k:, 1 + p :].mT
    message = Message(r[0], N[0], np.zeros((k, k)))
    return Smoothing(loglik, trace.mean[:, :k, 0], trace.cov[:, :k, :k], sums, message)


def lag_cov(model: StateSpace, start: Start, rows: Observations) -> Floats:
    _, trace = _both_passes(*_with_last_state(model, start, rows))
    return trace.cov[1:, : model.k, model.k :].copy()


def sample(
    model: StateSpace, start: Start, rows: Observations, size: int, rng: np.random.Generator
) -> Floats:
    """Each path is the smoothed mean, once every noise has been given a random mean."""
    _, trace = _both_passes(model, start, rows, size=size, rng=rng)
    return np.ascontiguousarray((trace.mean[..., :1] + trace.mean[..., 1:]).transpose(2, 0, 1))


def has_lost_digits(run: Filter, start: Start) -> bool:
    """Whether a pass from a flat start needs `proper_start`, which may also refuse it."""
    weights = run.belief.weight.tolist()[start.proper : start.total] or [1.0]
    uneven = 0 < min(weights) * _MOST_INFLATION < max(weights)
    return (uneven or run.roots is not None) and _has_slow_waves(run.model)


def _has_slow_waves(model: StateSpace) -> bool:
    """Whether the first rows barely tell the flat states apart, as a year's harmonics in days."""
    F = model.transition[len(model.transition) // 2]
    roots = np.linalg.eigvals(F[np.ix_(model.flat, model.flat)])
    gaps = np.abs(roots[:, None] - roots)
    return bool((np.log(np.where(gaps < _SAME_ROOT, 1, gaps)).sum(axis=1) < np.log(_SLOW)).any())


def proper_start(model: StateSpace, start: Start, rows: Observations) -> tuple[StateSpace, Start]:
    """One that gives the flat start's posterior and likelihood, where that would lose digits.

    The backward pass estimates the first state from all rows at once. A prior about that estimate
    moves no mean, and bounds the variances that the forward pass meets.
    """
    _, roots, rows, trace, added = _backward(model, start, rows)
    Z = trace.cov[0]
    information = np.square(Z[abs(Z).max(axis=1) < _TINY**-0.5]).sum(axis=0)
    roots.advance(rows._replace(y=rows.y[:1]), trace, 0, 0, added, smoothing=True)
    mean, var = trace.mean[0, :, 0], trace.cov[0].diagonal()
    if len(loose := np.flatnonzero(model.flat & ~(var < _MOST_INFLATION / (information + _TINY)))):
        raise undetermined(model, loose, "some directions")
    at = np.flatnonzero(model.flat & (var > _KNOWN * mean**2 + _TINY))
    model = model._replace(
        initial_mean=model.initial_mean.copy(), initial_var=model.initial_var.copy()
    )
    model.initial_mean[at], model.initial_var[at, at] = mean[at], _VAGUER * var[at]
    start, log_volume = start_of(model), np.log(2 * np.pi * _VAGUER * var[at]).sum()
    return model, start._replace(deviance=start.deviance - log_volume)


def _both_passes(
    model: StateSpace,
    start: Start,
    rows: Observations,
    *,
    derivatives: int = 0,
    size: int = 0,
    rng: np.random.Generator | None = None,
) -> tuple[float, RootTrace]:
    """After the data's mean come so many ``derivatives`` of it, or ``size`` random errors."""
    if _has_slow_waves(model):
        model, start = proper_start(model, start, rows)
    run, roots, rows, trace, added = _backward(model, start, rows, derivatives, size, rng)
    roots.advance(rows, trace, 0, 0, added, smoothing=True)
    run.require_determined()
    if np.isnan(trace.mean[..., 0]).any():  # a flat state, long before anything sees it
        raise overflow(len(rows.y))
    return roots.loglik, trace


def _backward(
    model: StateSpace,
    start: Start,
    rows: Observations,
    derivatives: int = 0,
    size: int = 0,
    rng: np.random.Generator | None = None,
) -> tuple[Filter, RootFilter, Observations, RootTrace, Perturbations]:
    """What the forward pass takes. The trace holds a root of the later rows' information."""
    (steps, p), k, means = rows.y.shape, model.k, 1 + derivatives + size
    numbers = k * (k + means) + 3 * (p + k) * (means - 1)
    require_memory(8 * steps * numbers, f"Keeping the moments of {steps:,} steps")
    if not rows.R.all():  # a first pass drops the exact values that say nothing new
        rows, run = rows._replace(y=rows.y.copy()), Filter(model, start)
        run.use_roots()
        run.advance(rows, NO_TRACE)
    run = Filter(model, start)
    roots = run.use_roots(means)
    innovations = np.zeros((steps, p + k, means)) if derivatives else NO_INNOVATIONS
    trace = RootTrace(np.zeros((steps, k, means)), np.zeros((steps, k, k)), innovations)
    later = added = _perturb(roots, rows, means, rng) if rng else roots.unperturbed(p, means)
    if derivatives:
        added.noise[0, :, 1 : 1 + p], later = np.eye(p), roots.unperturbed(p)

    reverse = transposed_dynamics(model, roots.dynamics.Q)
    for last in range(steps - 1, 0, -roots.stride):
        first = max(0, last - roots.stride)
        root_backward(reverse, rows, later, trace.cov, trace.mean, first, last)
    return run, roots, rows, trace, added


def _perturb(
    roots: RootFilter, rows: Observations, means: int, rng: np.random.Generator
) -> Perturbations:
    """Draw the errors of the first state, in place, and those of all later noises."""
    (steps, p), q, (flat, width, _) = rows.y.shape, roots.dynamics.Q.shape[1], roots.belief.counts
    first = roots.belief.S[flat:width, roots.top + 1 : roots.top + means]
    first[:] = rng.standard_normal(first.shape)
    noise, shocks = (rng.standard_normal((steps, n, means)) for n in (p, q))
    noise *= np.sqrt(rows.R)[..., None]
    shocks[..., 0] = 0.0
    return Perturbations(noise, shocks)


def _with_last_state(
    model: StateSpace, start: Start, rows: Observations
) -> tuple[StateSpace, Start, Observations]:
    """The chain of (x[t], x[t−1])."""

    def widened(array: Floats, axes: int) -> Floats:
        return np.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, model.k)] * axes)

    F = widened(model.transition, 2)
    F[:, model.k :, : model.k] = np.eye(model.k)
    pair = model._replace(
        transition=F,
        transition_var=widened(model.transition_var, 2),
        transition_offset=widened(model.transition_offset, 1),
        initial_mean=widened(model.initial_mean, 1),
        initial_var=widened(model.initial_var, 2),
        stationary_var=widened(model.stationary_var, 2),
        states=model.states * 2,
    )
    return pair, start_of(pair), rows._replace(H=widened(rows.H, 1))
