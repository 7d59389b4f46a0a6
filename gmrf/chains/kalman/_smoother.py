"""Drives the backward kernel, across the step where the first state's unknown part was merged."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import TypeAlias

import numpy as np

from gmrf._kernels import parallel, serial_blas, thread_count
from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.chains._covariance import eigen
from gmrf.chains._model import StateSpace
from gmrf.chains.kalman import _root_smoother
from gmrf.chains.kalman._filter import Filter, Start, blas_guard, new_trace, transposed_dynamics
from gmrf.chains.kalman._modes import might_pay
from gmrf.chains.kalman.algebra import Message, Observations, Scores, Smoothing, Trace
from gmrf.chains.kalman.covariance_form import backward, finish

Sweep: TypeAlias = Callable[..., bool]  # whether a smoothed variance lost digits

_NOTHING, _NO_BASIS = np.empty((0, 0, 0)), np.empty((0, 0))
_LEAST_SHARE = 1e-4  # of its terms that a variance must keep on leaving the basis of modes
_LEAST_EIGENVALUE = 1e-16  # of I − BᵀNB, which is below rounding only where digits are lost


def smooth(
    model: StateSpace,
    start: Start,
    rows: Observations,
    *,
    variances: bool = True,
    scores: bool = False,
    cross: bool = False,
) -> Smoothing:
    """Both passes. There are moments with ``variances``, and less exact ones with ``cross``."""
    shape = model, rows, scores, cross
    result = _in_covariance_form(model, start, rows, _new_scores(*shape), variances)
    return result or _root_smoother.smooth(model, start, rows, _new_scores(*shape))


def lag_cov(model: StateSpace, start: Start, rows: Observations) -> Floats:
    """Cov(x[t+1], x[t]) = F Cov(x[t]) + Cov(process noise, x[t])."""
    sums = _new_scores(model, rows, scores=False, cross=True)
    if (result := _in_covariance_form(model, start, rows, sums, variances=True)) is None:
        return _root_smoother.lag_cov(model, start, rows)
    F, Q, _ = model.links(len(rows.y))
    lag = F @ result.cov[:-1]
    lag -= np.matmul(Q, result.scores.cross, out=result.cov[:-1])
    return lag


def _new_scores(model: StateSpace, rows: Observations, scores: bool, cross: bool) -> Scores:
    k, steps = model.k, len(rows.y)
    links = (steps - 1) * cross
    require_memory(16 * links * k * k, f"The lag-one covariances of {steps:,} steps")
    return Scores(
        np.zeros(model.transition_var.shape) if scores else _NOTHING,
        np.zeros((len(rows.R) * scores, model.p)),
        np.empty((links, k)),
        np.empty((links, k, k)),
    )


def _in_covariance_form(
    model: StateSpace, start: Start, rows: Observations, sums: Scores, variances: bool
) -> Smoothing | None:
    """None where that would lose digits."""
    k, steps, moments = model.k, len(rows.y), variances or len(sums.cross) > 0
    run, trace = Filter(model, start), new_trace(model, steps, moments=moments, gains=True)
    moments_only = not (len(sums.R) or len(sums.cross))
    pause = k >= 32 and moments_only and might_pay(model, start.pattern, steps)
    trace = run.advance(rows, trace, variances=variances, pause=pause)
    late = _late_in_modes(run, rows, trace, sums) if run.steps < steps else None
    if run.steps < steps and late is None:
        run.advance(rows, trace, run.steps, variances=variances)
    if run.roots or _root_smoother.has_lost_digits(run, start):
        return None
    run.require_determined()
    loglik, message = late or (run.loglik, Message.none(k))
    early, sweep = len(trace.loading), _sweeper(model, rows, trace, message, sums)

    def sweep_in_strides(first: int, last: int) -> bool:
        lost = False
        with blas_guard(k):
            for high in range(last, first, -start.stride):
                lost |= sweep(max(first, high - start.stride), high)
        return lost

    if moments and k >= 12 and (run.steps - early) * k**3 > 2**24 and thread_count() > 1:
        lost = _sweep_in_parallel(sweep, trace, early, run.steps)
    else:
        lost = early < run.steps and sweep_in_strides(early, run.steps)
    if early:
        with serial_blas() if early * k**3 > 2**18 else blas_guard(k):
            _standardize(trace, *_posterior_start(run, message))
        lost |= sweep_in_strides(0, early)
    # Beside exact rows, smoothed variances of zero are right to the rounding of the process noise.
    lost = lost and (model.p > 1 or bool(rows.R.any()))
    return None if lost and variances else Smoothing(loglik, trace.mean, trace.cov, sums, message)


def _sweeper(
    model: StateSpace, rows: Observations, trace: Trace, message: Message, sums: Scores
) -> Sweep:
    reverse = transposed_dynamics(model, model.transition_var)

    def sweep(first: int, last: int, postponed: Floats = _NOTHING) -> bool:
        return backward(model.k, reverse, rows, trace, message, sums, first, last, postponed)

    return sweep


def _late_in_modes(
    run: Filter, rows: Observations, trace: Trace, sums: Scores
) -> tuple[float, Message] | None:
    """Smooth the rows that ``run`` has not taken in the basis of modes, unless that loses digits.

    Returns the log-likelihood of all rows, and the message to the earlier ones.
    """
    first, last = run.steps, len(rows.y)
    if (modes := run.modes(last - first)) is None:
        return None
    with serial_blas():
        run, rows = run.moved_to(modes), rows._replace(H=rows.H @ modes.basis)
        run.advance(rows, trace, first)
        if run.roots:
            return None
        message, W = Message.none(run.model.k), modes.inverse
        sweep = _sweeper(run.model, rows, trace, message, sums)
        lost = _sweep_in_parallel(sweep, trace, first, last, modes.basis)
        if lost or not (trace.cov[first:].diagonal(0, 1, 2) >= _LEAST_SHARE * modes.terms).all():
            return None
        return run.loglik, message._replace(r=message.r @ W, N=W.T @ message.N @ W)


def _posterior_start(run: Filter, message: Message) -> tuple[Floats, Floats]:
    """δ's mean and covariance root given all rows. Restates the message as one given δ."""
    mean, spread = run.posterior_start()
    if run.merged_at < 0:
        return mean, spread
    B = run.belief.loading.dot(spread)
    NB = message.N.dot(B)
    values, vectors = eigen(np.eye(len(B)) - B.T.dot(NB))
    shrinkage = np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
    message.S[:] = NB.dot(vectors) / shrinkage
    message.N[:] += message.S.dot(message.S.T)
    return mean + spread.dot(message.r.dot(B)), spread.dot(vectors) * shrinkage


def _standardize(trace: Trace, mean: Floats, spread: Floats) -> None:
    """Put the trace in terms of ξ, where δ = mean + spread ξ."""
    early, p, k = trace.exposure.shape
    exposure, loading = trace.exposure.reshape(-1, k), trace.loading.reshape(-1, k)
    trace.innovation[:early] -= exposure.dot(mean).reshape(early, p)
    exposure[:] = exposure.dot(spread)
    if len(trace.mean):
        trace.mean[:early] += loading.dot(mean).reshape(early, k)
        loading[:] = loading.dot(spread)


def _sweep_in_parallel(
    sweep: Sweep, trace: Trace, first: int, last: int, basis: Floats = _NO_BASIS
) -> bool:
    """While the message moves through one stretch, the last one is smoothed, in pieces."""
    k, threads = trace.mean.shape[1], thread_count()
    length = max(8, min(2**19 // k**2, (last - first) // 8))
    piece = max(1, length // 8)
    buffers = [np.empty((length, k + 1, k)) for _ in range(2)]
    waiting: list[Callable[[], bool]] = []
    lost: list[bool] = []

    with blas_guard(k):
        for high in range(last, first, -length):
            low = max(first, high - length)
            buffers.reverse()
            waiting.insert(0, partial(sweep, low, high, buffers[0]))
            lost += parallel(call, waiting, threads)
            stretch = trace.mean[low:high], trace.cov[low:high], buffers[0]
            waiting = [
                partial(finish, *(part[n : n + piece] for part in stretch), basis)
                for n in range(0, high - low, piece)
            ]
        lost += parallel(call, waiting, threads)
    return any(lost)
