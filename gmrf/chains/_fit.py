"""Maximum likelihood."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gmrf._types import Floats
from gmrf.chains._covariance import is_diagonal
from gmrf.chains._filter import Filter, Start
from gmrf.chains._free import Free, unknowns
from gmrf.chains._model import Model, pattern_of
from gmrf.chains._parameters import Parameter
from gmrf.chains._rows import rows_of
from gmrf.chains._score import score
from gmrf.chains._unknowns import Coefficients, Unknown, Variances
from gmrf.optimize import maximize

# First partial correlations to start from, and the logarithm of a factor on that part's variance.
_MEMORIES = ((0.99, -3.0), (0.3, 1.0), (-0.5, 1.0), (-0.9, 1.0), (-0.99, -3.0))
_SCOUTING = 1e-3  # the tolerance that is enough to rank maxima


class FitReport(NamedTuple):
    """How a fit went. ``at_bound`` names what stopped at a limit, as a vanishing variance does."""

    converged: bool
    loglik: float
    evaluations: int
    at_bound: tuple[str, ...]


class Likelihood:
    """The log-likelihood as a function of all the unknowns' coordinates."""

    def __init__(self, model: Model, start: Start, y: Floats, parts: Sequence[Unknown]) -> None:
        self.model, self.start, self.y = model, start, y
        ends = accumulate((len(part.names) for part in parts), initial=0)
        self.parts = [
            (part, slice(*span)) for part, span in zip(parts, pairwise(ends), strict=True)
        ]
        self.fields = {field for part in parts for field in part.fields}
        self.rows = rows_of(model, y)
        changed = self.fields & {"observation", "observation_offset", "noise_corr"}
        self._same_rows = not changed and is_diagonal(model.noise_var)

    def joined(self, attribute: str) -> Floats:
        return np.array([value for part, _ in self.parts for value in getattr(part, attribute)])

    def arrays(self, theta: Floats) -> dict[str, Any]:
        arrays = self.model._asdict()
        for part, span in self.parts:
            part.write(theta[span], arrays)
        return arrays

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        arrays = self.arrays(theta)
        model = Model(**arrays)
        if self._same_rows:
            rows = self.rows._replace(R=model.noise_var[: len(self.y)].diagonal(0, 1, 2).copy())
        else:
            rows = rows_of(model, self.y)
        value, slopes = score(model, self._start_of(model), self.y, rows, self.fields)
        gradient = np.empty(len(theta))
        for part, span in self.parts:
            gradient[span] = part.slope(theta[span], arrays, slopes)
        return value, gradient

    def value(self, theta: Floats) -> float:
        model = Model(**self.arrays(theta))
        run = Filter(model, self._start_of(model))
        try:
            run.consume(self.y)
        except np.linalg.LinAlgError:
            return -np.inf
        return run.loglik

    def _start_of(self, model: Model) -> Start:
        moving = "transition" in self.fields
        return self.start._replace(pattern=pattern_of(model.transition)) if moving else self.start


def fit(
    model: Model, start: Start, parameters: Sequence[Parameter], y: Floats, free: Free
) -> tuple[Model, tuple[Parameter, ...], FitReport]:
    """The model and parameters at the maximum."""
    rows_of(model, y)  # checks the values before any guess is made from them
    y = y.astype(float)
    likelihood = Likelihood(model, start, y, unknowns(model, parameters, y, free))
    if (seen := np.count_nonzero(~np.isnan(y))) <= (flat := start.total - start.proper):
        used = f", because the flat states use up {flat}" * bool(flat)
        raise ValueError(
            f"y has {seen} observed value(s), and a fit needs {flat + 1} or more{used}."
        )
    guess, lower, upper = map(likelihood.joined, ("guess", "lower", "upper"))
    # A variance that was given as next to nothing would start on a plateau.
    given = np.clip(0.0, np.maximum(lower, guess - 12), upper)
    first = given if likelihood.value(given) > likelihood.value(guess) else guess
    limit = 500 + 30 * len(guess)
    search = partial(maximize, likelihood, max_evaluations=limit)
    scouts = []
    if others := _other_starts(likelihood, guess):
        scouts = [search(theta, lower, upper, tolerance=_SCOUTING) for theta in (first, *others)]
        first = max(scouts, key=lambda found: found.value).x
    best = search(first, lower, upper)
    evaluations = sum(found.evaluations for found in (best, *scouts))

    values = {one.name: one.value for one in parameters}
    for part, span in likelihood.parts:
        if isinstance(part, Coefficients):
            values[part.names[0]] = tuple(part.coef(best.x[span]).tolist())
        elif isinstance(part, Variances) and "transition_var" in part.fields:
            for name, factor in zip(part.names, np.exp(best.x[span]), strict=True):
                values[name] = float(factor * values[name])
    stopped = likelihood.joined("names")[best.at_lower | best.at_upper].tolist()
    return (
        Model(**likelihood.arrays(best.x)),
        tuple(one._replace(value=values[one.name]) for one in parameters),
        FitReport(best.converged, best.value, evaluations, tuple(dict.fromkeys(stopped))),
    )


def _other_starts(likelihood: Likelihood, guess: Floats) -> list[Floats]:
    """An autoregression can pass for a level, for noise or for a zigzag: each has its maximum."""
    names, starts = likelihood.joined("names"), []
    for part, span in likelihood.parts:
        if isinstance(part, Coefficients):
            for memory, shift in _MEMORIES:
                theta = guess + shift * (names == part.names[0].removesuffix("coef") + "var")
                theta[span] = -part.origin
                theta[span.start] += np.arctanh(memory)
                starts.append(theta)
    return starts
