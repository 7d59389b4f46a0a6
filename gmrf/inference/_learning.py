"""``maximize_evidence``: learn the parameters of any field from Gaussian data.

The gradient is Fisher's identity, ∂ log p(y) = E[∂ log p(x, y) | y], in which

    E[log p(x) | y] = log p(μ) − ½ tr(QΣ).

So one factorization and selected inversion of the posterior serve every parameter. The steps are
Newton's, with the average information.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gmrf._checks import as_number
from gmrf._types import EPS, At, Floats, MatrixLike
from gmrf.field import GMRF, Density, Observation, as_observation, same_rows
from gmrf.inference._curvature import SHORT_STEP, SMALL_GAIN
from gmrf.inference._evidence import observed
from gmrf.inference._multistart import Effort, Multistart
from gmrf.inference._named import FieldBuilder, named_parameters
from gmrf.inference._parameters import NOISE_DEPTH, Parameter, by_name, variance
from gmrf.linalg import inner

if TYPE_CHECKING:
    import pandas as pd

_NOISE = "noise.var"
_STEP = 2e-5  # of a central difference, near the cube root of the rounding error
_TRIAL = Effort(1e-2, max_evaluations=40, least_gain=1e-4)
_TOLERANCE = 1e-4  # in the standard errors that one row would leave
# A parameter is in doubt if a move this long, on the scale of the search, loses less than this.
_PROBE, _DECISIVE = 3.0, 30.0
_MOST_PROBES = 16  # which span a factor of 1e20
_SURE = 1e3  # information on a parameter, past which it is in no doubt


class EvidenceMaximum(NamedTuple):
    """The result of `gmrf.maximize_evidence`.

    Attributes
    ----------
    hyper : Series
        The keys of ``start``, and ``"noise.var"`` if it was learned.
    posterior : GMRF
        The field at ``hyper``, given the data.
    log_evidence : float
    converged : bool
    on_boundary : list of str
        Parameters whose estimate is at the edge of what is possible, such as a variance of zero.
        That may take with it the others that it leaves without effect.
    evaluations : int
    """

    hyper: "pd.Series"
    posterior: GMRF
    log_evidence: float
    converged: bool
    on_boundary: list[str]
    evaluations: int


def maximize_evidence(
    build: Callable[..., GMRF],
    start: Mapping[str, float],
    y: ArrayLike,
    A: MatrixLike | None = None,
    *,
    at: At = None,
    noise_var: Any = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> EvidenceMaximum:
    """The parameters at which ``build(**hyper).log_evidence(y, A, at=at, …)`` is highest.

    A step costs one or two factorizations, one selected inversion, and two calls of ``build`` for
    each parameter. Other starts are tried for a parameter that the data leave in doubt.

    Parameters
    ----------
    build : callable
        Gives a `GMRF` with the same labels at every call. It may have any mean, constraints and
        flat directions. Where it raises `ValueError`, the search steps back.
    start : dict
        The first guess of each parameter.
    y, A, at
        As in `GMRF.observe`.
    noise_var : optional
        As in `GMRF.observe`. By default it is one number, learned as ``"noise.var"``, which
        ``start`` may hold a guess of.
    bounds : dict, optional
        Open intervals, such as ``{"rho": (-1, 1)}``. By default a parameter that starts positive
        stays positive, and any other is free.

    Warns
    -----
    UserWarning
        If the search has not converged.

    Examples
    --------
    >>> from gmrf import priors
    >>> best = maximize_evidence(lambda var: priors.iid(2, var), {"var": 1}, [3, -3], noise_var=4)
    >>> best.hyper.round(3).to_dict()
    {'var': 5.0}
    """
    import pandas as pd  # a field's own evidence does without

    if not callable(build):
        raise TypeError(f"build must be a function of the parameters, not {build!r}.")
    parameters = named_parameters(start, bounds, {})
    own = [p for p in parameters if p.name != _NOISE]
    noise = [p for p in parameters if p.name == _NOISE]
    if noise and noise_var is not None:
        raise ValueError(f"noise_var holds the noise fixed, so drop {_NOISE!r} from start.")
    builder, unit = FieldBuilder(build, own), 1.0 if noise_var is None else noise_var
    data = as_observation(y, A, at, unit, builder.first.labels, builder.first.engine)
    if not len(data.y):
        raise ValueError("y is missing in every row.")
    if noise:
        as_number(start[_NOISE], _NOISE, positive=True)
    elif noise_var is None:
        guess = float(data.y.var()) / 2 or float(np.square(data.y).mean()) or 1.0
        noise = [variance(guess, None, NOISE_DEPTH).prefixed("noise")]

    evidence = FieldEvidence(builder, noise, data)
    search = Multistart(evidence.at, own + noise)
    precise = Effort(min(_TOLERANCE * len(data.y) ** 0.5, _TRIAL.tolerance))
    search.climb([precise], _TRIAL, partial(_other_starts, evidence, search))
    if not (optimum := search.optimum()).converged:
        warnings.warn(
            f"The search did not converge in {optimum.evaluations} evaluations. Start nearer, or "
            "drop a parameter that the data cannot inform.",
            stacklevel=2,
        )
    return EvidenceMaximum(
        pd.Series(by_name(own + noise, optimum.theta), dtype=float, name="estimate"),
        optimum.point.posterior,
        optimum.value,
        optimum.converged,
        optimum.names_on_boundary,
        optimum.evaluations,
    )


class _FieldPoint(NamedTuple):
    """It starts with what `maximize` reads."""

    value: float
    gradient: Floats
    information: Floats | None
    rounding: float
    theta: Floats
    posterior: GMRF


class FieldEvidence(NamedTuple):
    """θ holds the field's own parameters, and then the ``noise`` variance if it is learned."""

    build: FieldBuilder
    noise: list[Parameter]
    data: Observation

    def model(self, theta: Floats) -> tuple[Density, Observation]:
        prior, data = self.build(theta)._density, self.data
        if self.noise:
            data = data._replace(noise=np.full(len(data.y), self.noise[0].transform(theta[-1])))
        return prior, data

    def value(self, theta: Floats) -> float:
        return observed(*self.model(theta)).log_evidence

    def at(self, theta: Floats, near: _FieldPoint | None = None) -> _FieldPoint:
        prior, given = self.model(theta)
        value, posterior, data = observed(prior, given)
        mean, covariance, gradient = posterior.mode, posterior.covariance, np.zeros(len(theta))
        entries_on, deviation = cache(covariance.entries_on), mean - prior.mode

        def expected(field: Density) -> float:
            Q, distance = field.natural.matrix, field.distances(mean[:, None])[0]
            return float(field.logdet - distance - (entries_on(Q.pattern) * Q.values).sum()) / 2

        pulls, shifts = np.zeros((2, len(mean), len(theta)))  # ∂Q (x − μ), and ∂μ
        for k, step in enumerate(_STEP * np.eye(len(theta))[: len(self.build.parameters)]):
            up, down = self.model(theta + step)[0], self.model(theta - step)[0]
            if _same_support(up, down):
                gradient[k] = (expected(up) - expected(down)) / (2 * _STEP)
            else:
                gradient[k] = (self.value(theta + step) - self.value(theta - step)) / (2 * _STEP)
            above, below = (field.natural.matrix.to_scipy() @ deviation for field in (up, down))
            pulls[:, k], shifts[:, k] = np.array([above - below, up.mode - down.mode]) / (2 * _STEP)
        residuals = np.zeros((len(data.y), len(theta)))  # the part that the noise explains
        if self.noise:
            scale, left = self.noise[0].transform, data.y - data.A @ mean
            rate, var = scale.slope(theta[-1]) / scale(theta[-1]), scale(theta[-1])
            squares = inner(left, left) + covariance.forms(data.A).sum()
            gradient[-1], residuals[:, -1] = rate * (squares / var - len(left)) / 2, rate * left

        information = None
        if near and value < near.value + SMALL_GAIN and all(abs(theta - near.theta) < SHORT_STEP):
            information = near.information  # which the search corrects
        else:
            with suppress(np.linalg.LinAlgError):  # a long walk has no factor of its own
                changes = residuals - data.A @ prior.covariance.solve(pulls)
                information = _explained(changes, data, posterior) / 2
                information += _explained(data.A @ shifts, data, posterior)

        Q = prior.natural.matrix
        size = inner(terms := entries_on(Q.pattern) * Q.values, terms) ** 0.5 + abs(prior.logdet)
        if data is given:
            field = GMRF._solved(posterior.natural, covariance, mean)
        else:  # they were moved along flat directions
            field = GMRF._of(prior.natural.observed(given))
        return _FieldPoint(value, gradient, information, EPS * size / _STEP, theta, field)


def _explained(F: Floats, data: Observation, posterior: Density) -> Floats:
    """FᵀVF, with V = R⁻¹ − R⁻¹AΣAᵀR⁻¹ the precision of y."""
    weighted = np.reshape([data.weighted(f) for f in F.T], F.T.shape).T
    pulls = data.A.T @ weighted
    return F.T @ weighted - pulls.T @ posterior.covariance.solve(pulls)


def _same_support(a: Density, b: Density) -> bool:
    """Fisher's identity needs that. A shifted field's constraints move with it."""
    ours, theirs = a.natural.constraints, b.natural.constraints
    if ours is None or theirs is None:
        held = ours is theirs
    else:
        held = same_rows(ours.A, theirs.A) and np.array_equal(ours.e, theirs.e)
    return held and same_rows(a.flat, b.flat)


def _other_starts(evidence: FieldEvidence, box: Multistart, best: _FieldPoint) -> Iterator[Floats]:
    """Move each parameter both ways until the evidence falls: a maximum may lie past a plateau."""
    for k, side in product(range(len(best.theta)), (-_PROBE, _PROBE)):
        if best.information is not None and best.information[k, k] > _SURE:
            continue
        theta, walked = best.theta.copy(), []
        with suppress(np.linalg.LinAlgError):
            for _ in range(_MOST_PROBES):
                theta[k] += side
                if not box.lower[k] <= theta[k] <= box.upper[k]:
                    break
                if not (value := evidence.value(theta)) > best.value - _DECISIVE:
                    break
                walked.append((value, theta.copy()))
        if walked:  # the highest point, or else the far end of the plateau
            value, highest = max(walked, key=lambda point: point[0])
            yield highest if value > best.value + _TRIAL.least_gain else walked[-1][1]
