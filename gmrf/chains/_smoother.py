"""Drives the backward kernel, across the step where the first state's unknown part was merged."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.chains._algebra import unrolling
from gmrf.chains._arrays import Message, Rows, Scores, Trace
from gmrf.chains._backward import backward, finish
from gmrf.chains._filter import Filter, Start, blas_guard, new_trace, stride
from gmrf.chains._model import Model, pattern_of, window
from gmrf.linalg._threads import parallel, serial_blas, thread_count

_NOTHING = np.empty((0, 0, 0))


class Smoothing(NamedTuple):
    loglik: float
    mean: Floats
    cov: Floats
    scores: Scores
    message: Message  # about the first state


def traced(model: Model, start: Start, rows: Rows, *, moments: bool) -> tuple[Filter, Trace]:
    """The forward pass, with all that a backward pass needs."""
    run = Filter(model, start)
    trace = run.advance(rows, new_trace(model, len(rows.y), moments=moments, gains=True))
    run.require_determined()
    return run, trace


def smooth(
    model: Model,
    start: Start,
    rows: Rows,
    *,
    moments: bool = True,
    scores: bool = False,
    cross: bool = False,
) -> Smoothing:
    """Both passes. ``cross`` needs ``moments``."""
    k, steps = model.k, len(rows.y)
    run, trace = traced(model, start, rows, moments=moments)
    links = (steps - 1) * cross
    require_memory(16 * links * k * k, f"The lag-one covariances of {steps:,} steps")
    sums = Scores(
        np.zeros(model.transition_var.shape) if scores else _NOTHING,
        np.zeros((len(rows.R) * scores, model.p)),
        np.empty((links, k)),
        np.empty((links, k, k)),
    )
    message = Message(np.zeros(k), np.zeros((k, k)), np.zeros((k, k)))
    early, Ft = len(trace.loading), model.transition.mT.copy()
    reverse = run.dynamics._replace(F=Ft, pattern=pattern_of(Ft))

    def sweep(first: int, last: int, postponed: Floats = _NOTHING) -> None:
        backward(unrolling(k), reverse, rows, trace, message, sums, first, last, postponed)

    with blas_guard(k):
        if moments and k >= 12 and (steps - early) * k**3 > 2**24 and thread_count() > 1:
            _sweep_on_two_cores(sweep, trace, early, steps)
        else:
            for last in range(steps, early, -stride(model)):
                sweep(max(early, last - stride(model)), last)
    if early:
        with serial_blas() if early * k**3 > 2**18 else blas_guard(k):
            _standardize(trace, *_posterior_start(run, message))
            for last in range(early, 0, -stride(model)):
                sweep(max(0, last - stride(model)), last)
    return Smoothing(run.loglik, trace.mean, trace.cov, sums, message)


def lag_cov(model: Model, start: Start, rows: Rows) -> Floats:
    """Cov(x[t+1], x[t]) = F Cov(x[t]) + Cov(process noise, x[t])."""
    result = smooth(model, start, rows, cross=True)
    F, Q = (window(stack, 0, len(rows.y) - 1) for stack in model[:2])
    lag = F @ result.cov[:-1]
    lag -= np.matmul(Q, result.scores.cross, out=result.cov[:-1])
    return lag


def _posterior_start(run: Filter, message: Message) -> tuple[Floats, Floats]:
    """δ's mean and covariance root given all rows. Restates the message as one given δ."""
    mean, spread = run.posterior_start()
    if run.merged_at < 0:
        return mean, spread
    B = run.merged_loading() @ spread
    NB = message.N @ B
    values, vectors = np.linalg.eigh(np.eye(len(B)) - B.T @ NB)
    shrinkage = np.sqrt(np.maximum(values, 1e-16))  # below that only after an explosive start
    message.S[:] = NB @ vectors / shrinkage
    message.N[:] += message.S @ message.S.T
    return mean + spread @ (message.r @ B), spread @ vectors * shrinkage


def _standardize(trace: Trace, mean: Floats, spread: Floats) -> None:
    """Put the trace in terms of ξ, where δ = mean + spread ξ."""
    early, p, k = trace.exposure.shape
    exposure, loading = trace.exposure.reshape(-1, k), trace.loading.reshape(-1, k)
    trace.innovation[:early] -= (exposure @ mean).reshape(early, p)
    exposure[:] = exposure @ spread
    if len(trace.mean):
        trace.mean[:early] += (loading @ mean).reshape(early, k)
        loading[:] = loading @ spread


def _sweep_on_two_cores(sweep: Callable[..., None], trace: Trace, first: int, last: int) -> None:
    """While the message moves through one stretch, the last one is smoothed."""
    k = trace.mean.shape[1]
    length = max(8, min(2**19 // k**2, (last - first) // 8))
    buffers = [np.empty((length, k + 1, k)) for _ in range(2)]
    waiting: list[Callable[[], None]] = []
    for high in range(last, first, -length):
        low = max(first, high - length)
        buffers.reverse()
        waiting.insert(0, partial(sweep, low, high, buffers[0]))
        parallel(operator.call, waiting, 2)
        waiting = [partial(finish, trace.mean[low:high], trace.cov[low:high], buffers[0])]
    waiting[0]()
