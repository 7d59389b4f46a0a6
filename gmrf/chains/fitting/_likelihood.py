"""What a fit maximises."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gmrf._types import EPS, Floats
from gmrf.chains._covariance import is_diagonal
from gmrf.chains._model import StateSpace, pattern_of
from gmrf.chains._parameters import Parameters
from gmrf.chains.fitting._unknowns import FreeEntries, Unknown
from gmrf.chains.forms import TimedChain, settle, through_start
from gmrf.chains.kalman import Observations, rows_of, score
from gmrf.inference import Parameter

_MOST_ROUNDING = 1e-3  # with more allowed, a search would stop where real gains are left
_STEP = 2e-5  # of a central difference, which balances its bias and its rounding
_HARMLESS = 1e-7  # an error of a slope, under what a search asks for
_FAINT = 1e-4  # of the variance that the states add to a series in a few steps
_THROUGH_NOISE = {"observation", "observation_offset", "noise_corr"}  # whose scores invert R


class ChainLikelihood:
    """The log-likelihood as a function of all the unknowns' coordinates."""

    def __init__(self, chain: TimedChain, y: Floats, parts: Sequence[Unknown]) -> None:
        model, self._named, self.start, self.dt = chain
        self.model, self.y, self.rows = model, y, rows_of(model, y)
        diagonal = is_diagonal(model.noise_var)
        barred = set() if self.rows.R.all() else _THROUGH_NOISE
        barred = barred | {"noise_var"} if barred and not diagonal else barred
        self.parameters: list[Parameter] = []
        self.parts: list[tuple[Unknown, slice]] = []
        self._exact, self._differenced = [], list[int]()
        for part in parts:
            span = slice(len(self.parameters), len(self.parameters) + len(part.parameters))
            self.parameters += part.parameters
            self.parts.append((part, span))
            if part.exact and self.dt is None and barred.isdisjoint(part.fields):
                self._exact.append((part, span))
            else:
                self._differenced += range(span.start, span.stop)
        freed = {field for part in parts for field in part.fields}
        self.fields = {field for part, _ in self._exact for field in part.fields}
        self._settling = any(one.kind == "stationary" for one in model.components)
        self._moving = "transition" in freed or not all(part.exact for part in parts)
        self._independent = diagonal and "noise_corr" not in freed
        self._same_rows = self._independent and "observation_offset" not in freed
        inverting = _THROUGH_NOISE if self._independent else _THROUGH_NOISE | {"noise_var"}
        self._inverting = [one for one in self._exact if inverting.intersection(one[0].fields)]
        level = np.fmax.reduce(np.abs(y), axis=0, initial=0)
        step = np.fmax.reduce(np.abs(np.diff(y, axis=0)), axis=0, initial=0)
        self.rounding = _rounding(y, level, step)
        self._errors = EPS * len(y) * level * np.where(step > 0, step, level)  # times R

    @property
    def is_plain(self) -> bool:
        """Whether its matrices are constant, its noises independent, and its start is given."""
        return self._same_rows and not (self.model.varying or self._settling) and self.dt is None

    def values(self, theta: Floats) -> dict[str, Any]:
        return {
            name: x for part, span in self.parts for name, x in part.values(theta[span]).items()
        }

    def named(self, theta: Floats) -> Parameters:
        values = self.values(theta)
        return tuple(one._replace(value=values.get(one.name, one.value)) for one in self._named)

    def arrays(self, theta: Floats, model: StateSpace | None = None) -> dict[str, Any]:
        """Of its own model, or of one that differs only in its rows."""
        arrays = (model or self.model)._asdict()
        for part, span in self.parts:
            part.write(theta[span], arrays)
        if self._settling:
            settle(arrays)
        return arrays

    def chain(self, theta: Floats) -> TimedChain:
        """Its named parameters follow θ only where gaps need them."""
        model, start = StateSpace(**self.arrays(theta)), self.start
        if self._moving:
            start = start._replace(pattern=pattern_of(model.transition))
        return TimedChain(model, () if self.dt is None else self.named(theta), start, self.dt)

    def __call__(self, theta: Floats) -> tuple[float, Floats, None, float]:
        gradient, rounding, chain = np.empty(len(theta)), self.rounding, self.chain(theta)
        if self._exact or not self._differenced:
            value = self._score(chain, theta, gradient)
        else:
            value = chain.log_likelihood(self.y)
        error = (rounding / 10 + EPS * (abs(value) + self.y.size)) / _STEP  # of a difference
        if coordinates := self._differenced + self._inexact(chain.model, error):
            gradient[coordinates] = differenced(self._value, theta, coordinates)
            rounding = min(max(rounding, error), _MOST_ROUNDING)
        return value, gradient, None, rounding

    def _inexact(self, model: StateSpace, allowed: float) -> list[int]:
        """The coordinates whose scores lose more than that, as a noise variance nears zero.

        They divide y − Hx by it, and that has the rounding of y.
        """
        if not self._inverting:
            return []
        noise = model.noise_var.diagonal(0, 1, 2)
        lost = self._errors > max(allowed, _HARMLESS) * noise
        if not np.count_nonzero(lost):
            return []
        # Far from zero, the values lose digits too. Only a faint noise makes differences better.
        faint = noise < _FAINT * _signal_variances(model)
        found, lost = [], (lost & faint).any(axis=0)
        for part, span in self._inverting:
            if self._independent and isinstance(part, FreeEntries):
                found += (span.start + np.flatnonzero(lost[part.mask.nonzero()[0]])).tolist()
            elif lost.any():
                found += range(span.start, span.stop)
        return found

    def _score(self, chain: TimedChain, theta: Floats, gradient: Floats) -> float:
        model, _, start, _ = chain
        arrays = model._asdict()
        if self._same_rows:
            H, R, _ = model.observing(0, len(self.y))
            rows = Observations(self.rows.y, H, R.diagonal(0, 1, 2).copy())
        else:
            rows = rows_of(model, self.y)
        wanted = self.fields | {"stationary_var"} if self._settling else self.fields
        value, slopes = score(model, start, self.y, rows, wanted)
        if self._settling:
            through_start(arrays, slopes)
        for part, span in self._exact:
            gradient[span] = part.slope(theta[span], arrays, slopes)
        return value

    def _value(self, theta: Floats) -> float:
        return self.chain(theta).log_likelihood(self.y)

    def value(self, theta: Floats) -> float:
        """−inf where there is no model."""
        try:
            return self._value(theta)
        except np.linalg.LinAlgError:
            return -np.inf


def differenced(f: Callable[[Floats], Any], theta: Floats, coordinates: Iterable[int]) -> Floats:
    """The slopes of f in these coordinates, by central differences."""
    steps = _STEP * np.eye(len(theta))[list(coordinates)]
    return np.array([np.subtract(f(theta + h), f(theta - h)) for h in steps]) / (2 * _STEP)


def _signal_variances(model: StateSpace) -> Floats:
    """What the process noise adds to each series, until all of it has had time to arrive."""
    F, Q, H = model.transition[0], np.einsum("tij->ij", model.transition_var), model.observation
    H, total = H[0] if len(H) == 1 else np.abs(H).mean(axis=0), np.zeros(model.p)
    for _ in range(model.k):
        total, H = total + np.vecdot(H @ Q, H), H @ F
    return total / len(model.transition_var)


def _rounding(y: Floats, level: Floats, step: Floats) -> float:
    """The error of the log-likelihood, where y's level dwarfs its steps and innovations cancel."""
    ratio = float((level / np.where(step > 0, step, np.inf)).max())
    return min(10 * EPS * ratio * y.size**0.5, _MOST_ROUNDING)
