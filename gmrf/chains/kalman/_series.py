"""What the filter alone gives of a whole series."""

import numpy as np

from gmrf._types import Floats
from gmrf.chains._model import StateSpace
from gmrf.chains.kalman._filter import NO_TRACE, Filter, Start
from gmrf.chains.kalman._modes import might_pay
from gmrf.chains.kalman._root_smoother import has_lost_digits, proper_start
from gmrf.chains.kalman._rows import rows_of
from gmrf.chains.kalman.algebra import Observations


def log_likelihood(model: StateSpace, start: Start, y: np.ndarray) -> float:
    run = Filter(model, start)
    run.consume(y, pause=might_pay(model, start.pattern, len(y)))
    if run.steps < len(y):
        modes = run.modes(len(y) - run.steps)
        run = run.moved_to(modes) if modes else run
        run.consume(y[run.steps :])
    if has_lost_digits(run, start):
        run = _after(*proper_start(model, start, rows_of(model, y)), y)
    if (loglik := run.loglik) == np.inf:
        run.require_determined()
    return loglik


def filter_after(model: StateSpace, start: Start, y: np.ndarray) -> Filter:
    """With every state determined."""
    if has_lost_digits(run := _after(model, start, y), start):
        run = _after(*proper_start(model, start, rows_of(model, y)), y)
    run.require_determined()
    return run


def last_state(model: StateSpace, start: Start, y: np.ndarray) -> tuple[Floats, Floats, float]:
    """Its mean and covariance, and the log-likelihood."""
    if has_lost_digits(run := _after(model, start, y[:-1]), start):
        run = _after(*proper_start(model, start, rows_of(model, y)), y[:-1])
    mean, cov = run.moments(rows_of(model, y[-1:], run.steps))
    run.require_determined()
    return mean[0], cov[0], run.loglik


def residuals(model: StateSpace, start: Start, rows: Observations) -> Floats:
    """Standardised innovations: NaN for a value that is missing, or that fixes a flat direction."""
    trace = NO_TRACE._replace(innovation=np.full(rows.y.shape, np.nan))
    rows = rows._replace(y=rows.y.copy())
    Filter(model, start).advance(rows, trace)
    return np.where(np.isnan(rows.y), np.nan, trace.innovation)


def _after(model: StateSpace, start: Start, y: np.ndarray) -> Filter:
    run = Filter(model, start)
    run.consume(y)
    return run
