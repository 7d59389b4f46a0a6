"""Terms along a time axis, which carry on past both of its ends."""

from abc import abstractmethod
from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gmrf import priors
from gmrf._checks import as_count, as_flag, as_floats
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints, Sparse
from gmrf.field import GMRF
from gmrf.field._blocks import selection
from gmrf.latent._axis import Axis
from gmrf.latent._parameters import correlation
from gmrf.latent._term import Constant, Precision, Rows, Structure, Term, derivative_of, term
from gmrf.priors._assembly import banded
from gmrf.priors._prior import prior
from gmrf.priors._stationary import ar_bands

# Past this Σ (span / gap)^(2·order − 1), a walk's prior alone is too ill-conditioned to factorize.
_MOST_STIFFNESS = 2e13
_KNOTS = 1000


def ar(
    column: Hashable,
    order: int | None = None,
    *,
    coef: ArrayLike | None = None,
    var: float | None = None,
    name: str | None = None,
    slope: Hashable | None = None,
) -> Term:
    """A stationary autoregression, `priors.ar`, over even steps from the first time to the last.

    ``order`` is 1 unless ``coef`` is longer. The hyperparameters are the marginal ``var``, and
    ``coef`` or ``coef1``, ``coef2``, ….
    """
    if coef is not None:
        priors.ar(1, coef)  # refuses a process that is not stationary
        coef = np.array(as_floats(coef, "coef"), ndmin=1)
    given = 1 if coef is None else len(coef)
    order = as_count(given if order is None else order, "order", least=1)
    if coef is not None and order != given:
        raise ValueError(f"An autoregression of order {order} needs {order} coef, not {given}.")
    return term("ar", _Autoregression, column, order, coef, name=name, slope=slope, var=var)


def random_walk(
    column: Hashable,
    order: int = 1,
    *,
    cyclic: bool = False,
    var: float | None = None,
    name: str | None = None,
    slope: Hashable | None = None,
) -> Term:
    """The scaled `priors.random_walk` over the column's distinct values, which may be uneven.

    It sums to zero. The slope of a second-order walk has a flat prior, unless the formula or an
    earlier term holds it. A ``cyclic`` walk takes even steps, and the first follows the last.

    If values nearly tie, as those of a continuous covariate do, the walk runs over 1,000 even knots
    instead, and the fit says so.
    """
    priors.random_walk(3, order)  # refuses any other order
    structure = _Cycle if as_flag(cyclic, "cyclic") else _Walk
    return term("random_walk", structure, column, order, name=name, slope=slope, var=var)


def seasonal(
    column: Hashable,
    period: int,
    *,
    var: float | None = None,
    name: str | None = None,
    slope: Hashable | None = None,
) -> Term:
    """A pattern that repeats every ``period`` steps and drifts: the scaled `priors.seasonal`.

    The column is the time, not the season. ``var`` is that of the drift. The pattern itself has a
    flat prior, unless the formula or an earlier term holds it.
    """
    period = as_count(period, "period", least=2)
    return term("seasonal", _Season, column, period, name=name, slope=slope, var=var)


class _Series(Structure):
    _axis: Axis

    @abstractmethod
    def _recursion(self, theta: Floats, end: int) -> tuple[Floats, float]:
        """Past the end 0 or −1, xₜ = Σₖ aₖxₜ₋ₖ + noise. Gives a and the noise's variance."""

    def rows(self, frame: pd.DataFrame, theta: Floats) -> Rows:
        return self._at_steps(self._axis.steps(frame), theta)

    def _at_steps(self, steps: Ints, theta: Floats) -> Rows:
        n = self.pattern.n
        inside = (steps >= 0) & (steps < n)
        A, fresh = selection(steps.clip(0, n - 1), n), np.zeros(len(steps))
        if inside.all():
            return Rows(A, fresh)
        from scipy.signal import lfilter

        A.data *= inside
        for end, distance in ((0, -steps), (-1, steps - n + 1)):
            if not len(rows := np.flatnonzero(distance > 0)):
                continue
            a, noise = self._recursion(theta, end)
            ahead, reach, p = distance[rows] - 1, distance.max(), len(a)
            require_memory(16.0 * reach * p, f"Predicting {reach:,} steps past the data")
            # Column k carries the kth value from the end forward, and the last carries the noise.
            pushes = np.zeros((max(reach, p), p + 1))
            pushes[:p, :p] = np.r_[a, np.zeros(p)][np.add.outer(np.arange(p), np.arange(p))]
            pushes[0, p] = 1
            paths = lfilter([1], np.r_[1, -a], pushes, axis=0)
            fresh[rows] = noise * np.cumsum(paths[:, p] ** 2)[ahead]
            sources = np.arange(p) if end == 0 else n - 1 - np.arange(p)
            where = (np.repeat(rows, p), np.tile(sources, len(rows)))
            A = A + sp.csr_array((paths[ahead, :p].ravel(), where), shape=A.shape)
        return Rows(A, fresh)

    def _read_axis(self, column: Hashable, frame: pd.DataFrame, least: int, even: bool) -> int:
        self._axis = Axis(column, frame)
        if even:
            self._axis.make_even()
        if (n := len(self._axis.times)) < least:
            raise ValueError(f"The term on {column!r} needs at least {least} times, not {n}.")
        return n


class _Autoregression(_Series):
    """Searched by its partial autocorrelations, which keep it stationary."""

    def __init__(
        self, column: Hashable, order: int, coef: Floats | None, frame: pd.DataFrame
    ) -> None:
        n = self._read_axis(column, frame, order + 1, even=True)
        self._set_up(self._axis.levels, banded(np.ones((order + 1, n))).pattern)
        partials = np.r_[0.5, np.zeros(order - 1)] if coef is None else _partials(coef)
        self.parameters = [
            correlation(f"coef{k + 1 if order > 1 else ''}", r, None if coef is None else coef[k])
            for k, r in enumerate(partials)
        ]

    def natural(self, theta: Floats) -> list[float]:
        coef = theta[:0]
        for r in np.tanh(theta):  # Levinson's recursion
            coef = np.r_[coef - r * coef[::-1], r]
        return list(coef)

    def precision(self, theta: Floats) -> Precision:
        n, tiny = self.pattern.n, 1e-30
        try:
            bands, logdet = ar_bands(n, np.array(self.natural(theta)), 1.0)
        except ValueError as error:  # so near a unit root that rounding crossed it
            raise np.linalg.LinAlgError(str(error)) from None
        matrix, derivatives = banded(bands), []
        field = prior(matrix)
        for step in 1j * tiny * np.eye(len(theta)):  # a complex step is exact
            moved, change = ar_bands(n, np.array(self.natural(theta + step)), 1.0)
            derivatives.append(derivative_of(field, banded(moved.imag / tiny), change.imag / tiny))
        return Precision(matrix.values, logdet, derivatives)

    def _recursion(self, theta: Floats, end: int) -> tuple[Floats, float]:
        return np.array(self.natural(theta)), float(np.prod(np.cosh(theta) ** -2.0))


def _partials(coef: Floats) -> Floats:
    partials = np.empty(len(coef))
    for k in reversed(range(len(coef))):
        partials[k] = r = coef[k]
        coef = (coef[:k] + r * coef[:k][::-1]) / (1 - r * r)
    return partials


class _Walk(_Series, Constant):
    def __init__(self, column: Hashable, order: int, frame: pd.DataFrame) -> None:
        self._read_axis(column, frame, order + 1, even=False)
        times, self._order = self._axis.times, order
        gaps = np.diff(times) / np.ptp(times)
        terms = 1 / gaps
        if order == 2:
            terms = (terms[1:] + terms[:-1]) ** 2 / (gaps[1:] + gaps[:-1]) / 2
        stiff = terms.sum() > _MOST_STIFFNESS or terms.max() > _MOST_STIFFNESS / 50
        self._on_knots = stiff and gaps.min() < np.median(gaps) / 4
        self._knots = np.linspace(times[0], times[-1], _KNOTS) if self._on_knots else times
        self._take(self._axis.levels, priors.random_walk(self._knots, order, scale=True))
        self.signal = self.held[1:]
        if stiff and not self._on_knots:
            self.stiffness = float(self._precision.values.max())

    def basis(self) -> Sparse:
        return self._at_times(self._axis.times, np.empty(0)).A

    def labels(self) -> list[Hashable]:
        return [("knot", k) for k in range(_KNOTS)] if self._on_knots else super().labels()

    def doubts(self, theta: Floats) -> list[str]:
        return [
            f"some values are too close for a step between them, so the walk has {_KNOTS:,} even "
            "knots and is linear in between. To choose the steps, round the column."
        ] * bool(self._on_knots)

    def _recursion(self, theta: Floats, end: int) -> tuple[Floats, float]:
        # The end variable is in one difference only, so its precision is that of a step.
        a = [1.0] if self._order == 1 else [2.0, -1.0]
        times, noise = self._knots, 1 / self._precision.values[end]
        if self._order == 2:  # whose variance has the mean of two gaps, and from now on the outer
            outer, inner = np.diff(times[:3] if end == 0 else times[:-4:-1])
            noise *= 2 * outer / (outer + inner)
        return np.array(a), noise

    def rows(self, frame: pd.DataFrame, theta: Floats) -> Rows:
        return self._at_times(self._axis.read(frame), theta)

    def _at_times(self, wanted: Floats, theta: Floats) -> Rows:
        """Between knots the mean is a line. Past an end, steps are as long as the last."""
        times, n = self._knots, self.pattern.n
        cell = (np.searchsorted(times, wanted, "right") - 1).clip(0, n - 2)
        place = cell + (wanted - times[cell]) / (times[cell + 1] - times[cell])
        place = np.where(np.abs(place - np.rint(place)) < 1e-9, np.rint(place), place)
        left = np.floor(place).astype(np.int64)
        if not (share := place - left).any():
            return self._at_steps(left, theta)
        (A, before), (B, after) = (self._at_steps(left + k, theta) for k in (0, 1))
        A = sp.diags_array(1 - share) @ A + sp.diags_array(share) @ B
        if self._order == 1:  # a Brownian bridge
            step = (times[cell + 1] - times[cell]) / (times[1] - times[0])
            bridge = share * (1 - share) * step / self._precision.values[0]
            inside = (place > 0) & (place < n - 1) & (not self._on_knots)
            return Rows(A, (1 - share) * before + share * after + bridge * inside)
        # Each knot passed adds a hinge: Σₖ (h − k)² over k < h, for h steps past the end.
        h = np.maximum(np.maximum(-place, place - n + 1), 0)
        k = np.ceil(h)
        hinges = k * h * (h - k + 1) + (k - 1) * k * (2 * k - 1) / 6
        first, last = (self._recursion(theta, end)[1] for end in (0, -1))
        return Rows(A, hinges * np.where(place < 0, first, last))


class _Cycle(Constant):
    def __init__(self, column: Hashable, order: int, frame: pd.DataFrame) -> None:
        self._axis = axis = Axis(column, frame)
        axis.make_even()
        self._take(axis.levels, priors.random_walk(len(axis.times), order, cyclic=True, scale=True))

    def rows(self, frame: pd.DataFrame, theta: Floats) -> Rows:
        n = self.pattern.n
        return Rows(selection(self._axis.steps(frame) % n, n), np.zeros(len(frame)))


class _Season(_Series, Constant):
    def __init__(self, column: Hashable, period: int, frame: pd.DataFrame) -> None:
        n, self._period = self._read_axis(column, frame, period + 1, even=True), period
        unscaled: GMRF = priors.seasonal(n, period).constrain()
        self._noise = float(np.exp(-np.log(unscaled.var()).mean()))
        self._take(self._axis.levels, priors.seasonal(n, period, self._noise))
        self.signal = self.held

    def _recursion(self, theta: Floats, end: int) -> tuple[Floats, float]:
        return -np.ones(self._period - 1), self._noise
