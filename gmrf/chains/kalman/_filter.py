"""Drives the forward kernel, from the start and in stretches that Ctrl-C can come between."""

import copy
import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from gmrf._errors import NotPositiveDefiniteError
from gmrf._kernels import serial_blas
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints
from gmrf.chains._covariance import root
from gmrf.chains._model import StateSpace, pattern_of
from gmrf.chains.kalman._modes import Modes, in_modes, might_pay
from gmrf.chains.kalman._root_filter import RootFilter, with_roots
from gmrf.chains.kalman._rows import rows_of
from gmrf.chains.kalman.algebra import Belief, Dynamics, Observations, RootTrace, Trace
from gmrf.chains.kalman.covariance_form import GROWTH, MOST_SHARPNESS, forward

NO_TRACE = Trace(*(np.empty((0,) * ndim) for ndim in (2, 3, 3, 2, 2, 3, 3)))

_NO_GUARD = nullcontext()
_LARGEST_WITHOUT_BLAS = 90
# In place of a flat entry's weight of 0, and the least that it has once it is seen.
_VAGUE, _LEAST_WEIGHT = 1e-200, 1e-160
_MOST_LOADINGS = 2**23  # numbers kept from a vague start
_BATCH = 2**15  # numbers of y held at once when nothing is traced


class Start(NamedTuple):
    """What every pass starts from. It depends on ``initial_var``, and on where F is zero."""

    loading: Floats
    weight: Floats
    proper: int  # entries of δ that are standard normal; the rest, up to total, are flat
    total: int
    counts: Ints  # a belief's first
    ceiling: float
    identity: Floats
    pattern: Ints
    stride: int  # steps in one call of a kernel: few enough for Ctrl-C to be felt
    deviance: float  # what −2 log p(y) counts from


def start_of(model: StateSpace) -> Start:
    k, flat = model.k, model.flat
    var, identity = np.where(flat, 0.0, model.initial_var), np.eye(k)
    columns = np.hstack([root(var), identity[:, flat]]) if var.any() else identity[:, flat]
    total = columns.shape[1]
    proper, loading, weight = total - int(flat.sum()), np.zeros((k, k)), np.ones(k)
    loading[:, :total], weight[proper:total] = columns, 0.0
    ceiling = GROWTH * float(abs(loading).max())
    pattern = pattern_of(model.transition)
    stride = max(4, 2**29 // (k * k * (k + 4 * model.p) + 200 * model.p))
    counts, offset = np.array([proper, total, 0, 0]), (proper - total) * math.log(2 * math.pi)
    return Start(loading, weight, proper, total, counts, ceiling, identity, pattern, stride, offset)


def new_trace(model: StateSpace, steps: int, *, moments: bool, gains: bool) -> Trace:
    k, p = model.k, model.p
    size = 8 * steps * (moments * k * (k + 1) + gains * p * (k + 2))
    require_memory(
        size, f"Keeping the moments of {steps:,} steps", "loglik and online need no such memory."
    )
    m = steps * moments
    if not gains:
        return Trace(np.empty((m, k)), np.empty((m, k, k)), *NO_TRACE[2:])
    # One block, which the allocator keeps for the next pass where it would give back three.
    n, scratch = steps * p, np.empty(steps * p * (k + 2))
    gain, rest = scratch[2 * n :].reshape(steps, p, k), scratch[: 2 * n].reshape(2, steps, p)
    return Trace(np.empty((m, k)), np.empty((m, k, k)), gain, rest[0], rest[1], *NO_TRACE[5:])


def transposed_dynamics(model: StateSpace, Q: Floats) -> Dynamics:
    """With Fᵀ, for a backward pass."""
    Ft = model.transition.mT.copy()
    return Dynamics(Ft, Q, model.transition_offset, pattern_of(Ft))


def blas_guard(k: int) -> AbstractContextManager[Any]:
    """Only large states reach BLAS, and holding it costs more than a short series."""
    return serial_blas() if k > _LARGEST_WITHOUT_BLAS else _NO_GUARD


class Filter:
    """The belief after some rows, with their log-likelihood.

    Once the covariance form would lose digits, ``roots`` holds the belief instead.
    """

    def __init__(self, model: StateSpace, start: Start) -> None:
        k = model.k
        self.model, self.dynamics = model, Dynamics(*model[:3], start.pattern)
        self.belief = Belief(
            model.initial_mean.copy(),
            model.stationary_var.copy(),
            start.loading.copy(),
            start.identity.copy(),
            np.zeros(k),
            start.weight.copy(),
            start.counts.copy(),
        )
        self.roots: RootFilter | None = None
        self.steps = 0
        self.merged_at = -1 if start.total else 0  # the first step without δ
        self._deviance = start.deviance
        self._ceiling, self._stride = start.ceiling, start.stride
        self._untouched: Start | None = start  # until a value is observed
        self._vague = False  # until a kernel has taken rows from such a start

    def __copy__(self) -> "Filter":
        other = object.__new__(Filter)
        vars(other).update(vars(self), belief=_copied(self.belief))
        if self.roots:
            other.roots = copy.copy(self.roots)
        return other

    @property
    def undetermined(self) -> int:
        """How many directions are still flat."""
        known, total, _, _ = self.belief.counts.tolist()
        return self.roots.flat.shape[1] if self.roots else total - known

    @property
    def loglik(self) -> float:
        if self.roots:
            return self.roots.loglik
        weights = self.belief.weight.tolist()  # zero for a direction that is still flat
        return -(self._deviance + sum(map(math.log, weights))) / 2 if all(weights) else math.inf

    def consume(self, y: np.ndarray, *, pause: bool = False) -> None:
        """Take in a series, in constant memory. With ``pause``, stop once δ is merged."""
        batch = _BATCH // y.shape[1] or 1
        for first in range(0, len(y), batch):
            rows = rows_of(self.model, y[first : first + batch], self.steps)
            self.advance(rows, NO_TRACE, pause=pause)
            if pause and self.merged_at >= 0:
                return

    def modes(self, steps: int) -> Modes | None:
        """A basis in which so many more steps are faster, once δ is merged."""
        merged = self.merged_at >= 0 and not self.roots
        if not (merged and might_pay(self.model, self.dynamics.pattern, steps)):
            return None
        return in_modes(self.model, self.belief.mean, self.belief.cov, steps)

    def moved_to(self, modes: Modes) -> "Filter":
        other = copy.copy(self)
        other.model, other.belief.mean[:], other.belief.cov[:] = modes[:3]
        other._untouched = None
        other.dynamics = Dynamics(*modes.model[:3], pattern_of(modes.model.transition))
        return other

    def moments(self, rows: Observations) -> tuple[Floats, Floats]:
        """Take in a series, and return the filtered means and covariances."""
        trace = new_trace(self.model, len(rows.y), moments=True, gains=False)
        self.advance(rows, trace, marginal=True, variances=True)
        return trace.mean, trace.cov

    def switch_to(self, dynamics: Dynamics) -> None:
        """Take later rows through other links. Earlier rows can then not be taken again."""
        self.dynamics, self._untouched = dynamics, None
        if self.roots:
            self.roots.dynamics = with_roots(dynamics)

    def after_row(self, rows: Observations, dynamics: Dynamics) -> tuple["Filter", Floats, Floats]:
        """The filter one row later, with its mean and covariance. This one stays as it is."""
        mean, cov = self.belief[:2]  # once δ is merged, the kernel changes only these
        if self.merged_at >= 0 and not self.roots and len(mean) <= _LARGEST_WITHOUT_BLAS:
            belief = Belief(mean := mean.copy(), cov := cov.copy(), *self.belief[2:])
            arrays = dynamics, rows, belief, NO_TRACE
            _, change = forward(len(mean), *arrays, self.steps, 0, 1, 0, 0.0, MOST_SHARPNESS, True)
            if not math.isnan(change):
                run = object.__new__(Filter)
                run.__dict__ = vars(self).copy()
                run.belief, run.steps, run._untouched = belief, self.steps + 1, None
                run._deviance += change
                return run, mean.copy(), cov.copy()
        run = copy.copy(self)
        if dynamics is not self.dynamics:
            run.switch_to(dynamics)
        trace = new_trace(self.model, 1, moments=True, gains=False)
        run.advance(rows, trace, marginal=True, variances=True)
        return run, trace.mean[0], trace.cov[0]

    def forecast(self, steps: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The means and covariances of the next states, and then those of the next rows."""
        H, R, offset = self.model.observing(self.steps, self.steps + steps)
        blank = np.empty((steps + 1, H.shape[1]))
        blank[0], blank[1:] = 1.0, np.nan
        mean, cov = self.__copy__().moments(Observations(blank[1:], H[:1], blank[:1]))
        row_cov, terms = H @ cov @ H.mT + R, np.vecdot(H * H, cov.diagonal(0, 1, 2)[:, None])
        if np.count_nonzero(terms > MOST_SHARPNESS * row_cov.diagonal(0, 1, 2)):
            run = copy.copy(self)  # states are vague where their sum is not
            roots, row_cov[:] = run.roots or run.use_roots(), R
            for t in range(steps):
                run.consume(blank[1:2])
                row_cov[t] += roots.cov_of(H[min(t, len(H) - 1)])
        return mean, cov, np.vecdot(H, mean[:, None]) + offset, row_cov

    def advance(
        self,
        rows: Observations,
        trace: Trace,
        n: int = 0,
        *,
        marginal: bool = False,
        variances: bool = False,
        pause: bool = False,
        tentative: bool = False,
    ) -> Trace:
        """Take in the rows from the nth. A trace with gains comes back with the loadings too.

        With ``variances``, even the smallest must keep its digits. The square-root form has no
        gains, so a trace with them is left unfinished once ``roots`` is set. If ``tentative``, it
        stops instead of changing to that form.
        """
        origin, total, k = self.steps - n, len(rows.y), self.model.k
        smoothing, sharpest = len(trace.gain) > 0, MOST_SHARPNESS if variances else math.inf
        # Merging δ is not tried before keeping it has cost as much. For a smoother, that includes
        # the work of crossing the merge on its way back.
        earliest = min(2**20 // k**3, 128) if smoothing else 0
        earliest = max(earliest, k) if len(self.dynamics.pattern) else earliest
        with blas_guard(k):
            while n < total and not (self.roots or (pause and self.merged_at >= 0)):
                last = min(total, n + self._stride)
                if self.merged_at < 0 and (pause or smoothing):  # check δ as the steps double
                    room = self._vague * _MOST_LOADINGS // k**2
                    last = min(last, n + max(self.steps, earliest + 9, room))
                    if smoothing and len(trace.loading) < last:
                        trace = _with_room(trace, min(total, max(last, 2 * n)))
                # Until δ is merged, a kernel that fails leaves the belief partly overwritten.
                at_risk = self.merged_at < 0 and not (self._untouched or smoothing)
                belief = _copied(self.belief) if at_risk else self.belief
                arrays = self.dynamics, rows, belief, trace
                self._ceiling, deviance = forward(
                    k, *arrays, origin, n, last, earliest, self._ceiling, sharpest, marginal
                )
                if math.isnan(deviance) or (self._vague and belief.weight.min() < _LEAST_WEIGHT):
                    if tentative:
                        break
                    fresh = self._untouched and not (self._vague or self.steps)
                    if not (fresh and self.model.flat.any()):
                        self.use_roots()
                    elif marginal or len(trace.innovation) > len(trace.gain):
                        n = self._first_rows_in_roots(rows, trace, variances)
                    else:
                        self._start_vaguely()
                    continue
                self.belief, self._vague = belief, False
                n, self.steps, self._deviance = last, origin + last, self._deviance + deviance
                if deviance:
                    self._untouched = None
                if self.merged_at < 0 and not belief.counts[1]:
                    self.merged_at = belief.counts.item(2)
        if self.roots and not smoothing:
            moments = RootTrace(trace.mean[..., None], trace.cov, trace.innovation[..., None])
            self.roots.advance(rows, moments, origin, n, self.roots.unperturbed(self.model.p))
            self.steps = origin + total
        if len(trace.loading) > self.merged_at >= 0:
            kept = slice(self.merged_at)
            trace = Trace(*trace[:5], trace.loading[kept], trace.exposure[kept])
        return trace

    def _start_vaguely(self) -> None:
        """Start again, with a prior on the flat states that is too weak to matter.

        The first rows barely tell slow waves apart, so that fixing one flat direction with each
        loses digits, in either form. Least squares on many rows does not.
        """
        start = self._untouched
        assert start is not None
        self.belief, self._ceiling = Filter(self.model, start).belief, start.ceiling
        self.belief.weight[start.proper : start.total] = _VAGUE
        self.belief.counts[0] = start.total
        self._vague = True

    def _first_rows_in_roots(self, rows: Observations, trace: Trace, variances: bool) -> int:
        """Trace in square-root form the rows that a vague start needs. Returns their number."""
        start = self._untouched
        assert start is not None
        count = self.model.k
        while count < len(rows.y):
            count = min(2 * count, len(rows.y))
            head = Observations(rows.y[:count].copy(), rows.H[:count], rows.R[:count])
            run = Filter(self.model, start)
            run._start_vaguely()
            run.advance(head, NO_TRACE, variances=variances, tentative=True)
            if run.steps == count:
                self.use_roots()
                self.advance(head._replace(y=rows.y[:count]), trace)
                vars(self).update(vars(run))
                return count
        self.use_roots()
        return 0

    def use_roots(self, means: int = 1) -> RootFilter:
        """Go on in square-root form."""
        run = Filter(self.model, self._untouched) if self._untouched else self
        run.roots = RootFilter(run.dynamics, run.belief, run._deviance, run._stride, means)
        # A leading gap is taken again, since it may have made flat directions parallel.
        run.consume(np.broadcast_to(np.nan, (self.steps - run.steps, self.model.p)))
        self.roots = run.roots
        return self.roots

    def posterior_start(self) -> tuple[Floats, Floats]:
        """δ's mean and a root of its covariance, given the rows before it was merged."""
        inverse = dtrtri(self.belief.U, unitdiag=1)[0]
        return inverse.dot(self.belief.z), inverse / np.sqrt(self.belief.weight)

    def require_determined(self) -> None:
        if not self.undetermined:
            return
        first, last = self.belief.counts[:2]
        flat = self.roots.flat if self.roots else self.belief.loading[:, first:last]
        loose = np.flatnonzero(flat.any(axis=1))
        if not len(loose):  # the transition forgot them before any row saw them
            loose = np.flatnonzero(self.model.flat)
        raise undetermined(self.model, loose, f"{flat.shape[1]} direction(s)")


def undetermined(model: StateSpace, states: Ints, directions: str) -> NotPositiveDefiniteError:
    return NotPositiveDefiniteError(
        f"The start is flat, and y leaves {directions} of it undetermined, "
        "among {variables}. Give initial_var, add observations, or drop a redundant state.",
        [model.states[i] for i in states],
    )


def _copied(belief: Belief) -> Belief:
    return Belief._make(map(np.ndarray.copy, belief))


def _with_room(trace: Trace, steps: int) -> Trace:
    _, p, k = trace.gain.shape
    require_memory(16 * steps * k * (k + p), f"Following the first state over {steps:,} steps")
    loading, exposure = np.empty((steps, k, k)), np.zeros((steps, p, k))
    if filled := len(trace.loading):
        loading[:filled], exposure[:filled] = trace.loading, trace.exposure
    return Trace(*trace[:5], loading, exposure)
