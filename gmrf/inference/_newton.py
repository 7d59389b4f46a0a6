"""The mode of a field given data, by Newton's method.

Each step observes the Gaussian data η + score/w with variance 1/w, on one pattern. Where negative
weights leave the Hessian indefinite, the step uses |w|, and so still leads uphill.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gmrf._errors import ConvergenceError, NotPositiveDefiniteError, listing
from gmrf._labels import Labels
from gmrf._types import Floats
from gmrf.field import GMRF, Covariance, Natural
from gmrf.inference.likelihoods import Likelihood
from gmrf.linalg import Gram, inner, times

MOST_STEPS = 200
# Steps in η. Where η has units, against the standard deviation of the most precise row.
_TOLERANCE, _ROUGH = 3e-8, 3e-2  # a last step leaves about its square
_STALLED = 1e-4  # below this, steps that stop shrinking are rounding
_SHORT = 1e-2  # below this, the quadratic model holds, and a step needs no test
ARMIJO = 1e-4  # the share of its predicted gain that a step must achieve
_ROUNDING = 1e-14  # of a log likelihood, against its size
_FAR = 1e8  # a predicted gain that shows η to be far up an exponential
# Separation: a step that gains nothing but for rounding, and whose gain the prior hardly reduces.
_NO_GAIN, _NO_GAIN_PER_WEIGHT, FLAT = 1e-7, 1e-10, 1e-6
_MOVED, _INVOLVED = 1e-4, 1e-3  # against the largest: the rows and variables that such a step moves

OVERFLOW = (
    "The linear predictor overflows. An offset and a prior mean belong on the scale of the link: "
    "pass log(exposure), not the exposure."
)
NO_MODE = (
    f"Newton's method found no mode in {MOST_STEPS} steps. Check that the offset is on the scale "
    "of the link, and that the prior is not far tighter than the data allow."
)


class Mode(NamedTuple):
    """A Gaussian in the posterior's place. Newton's has the precision from before its last step."""

    x: Floats
    eta: Floats
    natural: Natural  # whose J may still be the prior's
    covariance: Covariance
    weights: Floats
    score: Any = None  # at eta
    last_step: Any = None  # in η
    sites: Any = None  # of expectation propagation

    def field(self) -> GMRF:
        return solved_field(self.natural, self.covariance, self.x)


def solved_field(natural: Natural, covariance: Any, x: Floats) -> GMRF:
    """The field with that precision and the mean x, which starts out factorized."""
    if not isinstance(covariance, Covariance):  # a search's dense stand-in
        covariance = Covariance(natural, nearly_null=True)
    P = natural.matrix
    return GMRF._solved(natural.updated(P, P.to_scipy() @ x), covariance, x)


class Newton(NamedTuple):
    """The data: ``family`` sees η = Ax + offset, in rows that the user calls ``rows``."""

    gram: Gram
    family: Likelihood
    offset: Floats
    rows: Sequence[Any]
    covariance: Callable[[Natural], Covariance]
    tolerance: float = _TOLERANCE

    def mode(self, prior: Natural, theta: Floats, x: Floats | None = None) -> Mode:
        """From an ``x`` that meets the constraints, or else from the data."""
        if x is not None:
            return self._climb(prior, theta, x)
        eta = self.family.guess()
        score, weights = self.family.derivatives(eta, theta)
        try:
            return self._climb(prior, theta, *self._first(prior, theta, eta, score, weights))
        except NotPositiveDefiniteError:
            if (second := self.family.second_guess()) is None:
                raise
        return self._climb(prior, theta, *self._first(prior, theta, second, 0 * score, weights))

    def rough_mode(self, prior: Natural, theta: Floats, x: Floats | None = None) -> Mode:
        """Near enough to start another method."""
        return self._replace(tolerance=_ROUGH).mode(prior, theta, x)

    def observed(self, prior: Natural, weights: Floats, pulls: Floats | None = None) -> Natural:
        """With AᵀWA added to P, and Aᵀ times any ``pulls`` to J."""
        J = prior.J if pulls is None else prior.J + self.gram.At @ pulls
        return prior.updated(self.gram.posterior(prior.matrix, weights), J)

    def _first(
        self, prior: Natural, theta: Floats, eta: Floats, score: Floats, weights: Floats
    ) -> tuple[Any, ...]:
        """The fit to η + score/|w|, with its Hessian if that will not change."""
        weights = np.abs(weights)
        natural = self.observed(prior, weights, score + weights * (eta - self.offset))
        covariance = self.covariance(natural)
        x = covariance.mode()
        if not np.isfinite(self.family.log_likelihood(self.gram.A @ x + self.offset, theta)):
            raise ValueError(OVERFLOW)
        return (x, natural, covariance) if self.family.quadratic else (x,)

    def _climb(
        self, prior: Natural, theta: Floats, x: Floats, natural: Any = None, covariance: Any = None
    ) -> Mode:
        gram, Q = self.gram, prior.matrix.pattern.compressed(prior.matrix.values)
        quadratic, exact, previous = self.family.quadratic, True, np.inf
        for count in range(MOST_STEPS):
            eta = gram.times(x) + self.offset
            score, weights = self.family.derivatives(eta, theta)
            if covariance is None or not quadratic:
                natural, covariance, exact = self._hessian(prior, weights)
            pull = prior.J - times(Q, x)
            gradient = pull + gram.transposed_times(score)
            step = covariance.rough_solve(gradient[:, None])[:, 0]
            move = gram.times(step)
            size = np.abs(move).max(initial=0)
            # A second step on a quadratic sheds rounding.
            if count if quadratic else exact and self._has_converged(size, previous, weights):
                score = score - weights * move
                return Mode(x + step, eta + move, natural, covariance, weights, score, move)
            length, previous = 1.0, size
            if size > self.family.safe_step and not (exact and size < _SHORT * self._unit(weights)):
                bend, slope = inner(step, times(Q, step)), inner(step, gradient)
                if slope < _NO_GAIN + _NO_GAIN_PER_WEIGHT * weights.sum() and bend < FLAT * slope:
                    self._refuse_separation(prior, step, move)
                length = self._step_length(eta, move, theta, inner(step, pull), bend, slope)
            x = x + length * step
        raise ConvergenceError(NO_MODE)

    def _hessian(self, prior: Natural, weights: Floats) -> tuple[Natural, Covariance, bool]:
        """Q + AᵀWA, its inverse and True; or where that is indefinite, the same with |W|."""
        try:
            natural = self.observed(prior, weights)
            return natural, self.covariance(natural), True
        except NotPositiveDefiniteError:
            if not (weights < 0).any():
                raise
        return *self._hessian(prior, np.abs(weights))[:2], False

    def _unit(self, weights: Floats) -> float:
        return float(np.abs(weights).max() ** -0.5) if self.family.has_units else 1.0

    def _has_converged(self, size: float, previous: float, weights: Floats) -> bool:
        unit = self._unit(weights)
        return bool(size < self.tolerance * unit or previous / 2 < size < _STALLED * unit)

    def _step_length(
        self, eta: Floats, move: Floats, theta: Floats, pull: float, bend: float, slope: float
    ) -> float:
        """Halve the step until it gains, or double it while it does: on exp(η), steps are short."""

        def value(t: float) -> float:
            return self.family.log_likelihood(eta + t * move, theta) + t * pull - t * t * bend / 2

        length, size, here, there = 1.0, np.abs(move).max(), value(0), value(1)
        safe, rounding = self.family.safe_step, _ROUNDING * abs(here)
        while length * size > safe and not there >= here + ARMIJO * length * slope - rounding:
            length /= 2
            there = value(length)
        while length >= 1 and slope > _FAR and (further := value(2 * length)) > there:
            length, there = 2 * length, further
        return length

    def _refuse_separation(self, prior: Natural, step: Floats, move: Floats) -> None:
        """For a long step that the prior ignores and that gains almost nothing."""
        moved = np.abs(move) > _MOVED * np.abs(move).max()
        if not self.family.is_monotone(move)[moved].all():
            return
        names = separating(step, prior.labels, abs(self.gram.At).max(axis=1).toarray().ravel())
        raise ConvergenceError(
            f"The data are separated: {names} can predict rows "
            f"{listing([self.rows[i] for i in np.flatnonzero(moved)[:7]])} perfectly, so the "
            "estimate is infinite. Drop or merge those columns, or give them a proper prior: in "
            "gmrf.fit, by priors= or terms.iid."
        )


def separating(step: Floats, labels: Labels, scales: Floats) -> str:
    """The variables by which a step moves η most. A unit of each moves it by its scale."""
    reach = np.abs(step) * scales
    involved = np.flatnonzero(reach > _INVOLVED * reach.max())
    return listing(labels[involved[np.argsort(-reach[involved])]])
