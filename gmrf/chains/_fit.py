"""Maximum likelihood."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gmrf._types import Floats
from gmrf.chains._filter import Start
from gmrf.chains._free import Free, unknowns
from gmrf.chains._likelihood import Likelihood
from gmrf.chains._model import Model
from gmrf.chains._parameters import Parameter
from gmrf.chains._rows import rows_of
from gmrf.chains._unknowns import Coefficients, Variances
from gmrf.optimize import maximize

# Where an autoregression starts: its first partial correlation, and the logarithms of a factor on
# its variance and of one on the other process variances.
_ROLES = (
    (0.97, 2.0, -6.0),  # in place of a level
    (-0.3, 1.0, -2.0),  # in place of the noise
    (-0.9, 1.0, 0.0),  # as a zigzag
    (-0.99, -3.0, 0.0),  # as a faint and steady zigzag
)
_ANGLES = np.linspace(0, np.pi, 66)[1:-1]  # by which a cycle may turn in a step
_SCOUTING = 1e-3  # the tolerance that is enough to rank maxima


class FitReport(NamedTuple):
    """How a fit went. ``at_bound`` names what stopped at a limit, as a vanishing variance does."""

    converged: bool
    loglik: float
    evaluations: int
    at_bound: tuple[str, ...]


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
    scouts, others = [], []
    for part, span in likelihood.parts:
        if isinstance(part, Coefficients):
            others += _starts_for(part, span, likelihood, guess)
    if others:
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


def _starts_for(
    part: Coefficients, span: slice, likelihood: Likelihood, guess: Floats
) -> list[Floats]:
    """An autoregression can pass for a level, noise, a zigzag or a cycle: each has its maximum."""
    own = likelihood.joined("names") == part.names[0].removesuffix("coef") + "var"
    process = np.zeros(len(guess), bool)
    for other, where in likelihood.parts:
        process[where] = isinstance(other, Variances) and "transition_var" in other.fields

    def start(partials: list[float], own_shift: float, shift: float) -> Floats:
        theta = guess + np.where(own, own_shift, shift * process)
        theta[span] = -part.origin
        theta[span][: len(partials)] += np.arctanh(partials)
        return theta

    starts = [start([first], *shifts) for first, *shifts in _ROLES]
    if len(part.names) > 1:  # the partial correlations of a cycle are near cos(angle) and −1
        cycles = (start([cos, -0.97], -1.0, -3.0) for cos in np.cos(_ANGLES))
        starts.append(max(cycles, key=likelihood.value))
    return starts
