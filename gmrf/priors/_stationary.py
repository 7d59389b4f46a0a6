"""Stationary priors on a line. In each, ``var`` is the variance of every variable."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpttrs

from gmrf._cached import cached_property
from gmrf._checks import as_count, as_floats, as_number, require_all, require_shape
from gmrf._errors import listing
from gmrf._tables import is_pandas
from gmrf._types import Floats, Ints
from gmrf.field import GMRF
from gmrf.inference import (
    EXP,
    Derivative,
    Parameter,
    ParametricPrior,
    Precision,
    autoregression,
    correlation,
    partial_correlations,
)
from gmrf.linalg import Pattern
from gmrf.priors._assembly import banded, empty_bands
from gmrf.priors._from_field import COMPLEX_STEP, derivative_of
from gmrf.priors._prior import as_increasing, prior, quiet_overflow

_FAR_FROM_A_UNIT_ROOT = 8.0  # artanh of a correlation. Nearer, a factor must judge the precision


class _BandedPrior(ParametricPrior):
    """One whose bands and log-determinant are analytic, so a complex step differentiates them."""

    _n: int
    _order: int  # of the Markov property, which is the bandwidth

    @abstractmethod
    def _bands(self, hyper: Floats, var: float) -> tuple[Floats, float]:
        """At the hyperparameters as the user sees them."""

    @cached_property
    def pattern(self) -> Pattern:  # type: ignore[override]
        return banded(np.ones((min(self._order + 1, self._n), self._n))).pattern

    def field(self, hyper: Floats, var: float = 1) -> GMRF:
        bands, logdet = self._bands(hyper, var)
        return prior(banded(bands), logdet=logdet)

    def precision(self, theta: Floats) -> Precision:
        try:
            bands, logdet = self._bands(np.array(self.natural(theta)), 1.0)
        except ValueError as error:  # so near a unit root that rounding crossed it
            raise np.linalg.LinAlgError(str(error)) from None
        field, derivatives = prior(matrix := banded(bands)), []
        for step in 1j * COMPLEX_STEP * np.eye(len(theta)):
            moved, change = self._bands(np.array(self.natural(theta + step)), 1.0)
            slope = banded(moved.imag / COMPLEX_STEP)
            derivatives.append(derivative_of(field, slope, change.imag / COMPLEX_STEP))
        return Precision(matrix.values, logdet, derivatives)


class ArPrior(_BandedPrior):
    """θ is artanh of the partial correlations, which keeps the process stationary."""

    def __init__(self, n: int, order: int) -> None:
        self._n, self._order = n, order

    @cached_property
    def parameters(self) -> Sequence[Parameter]:  # type: ignore[override]
        names = [f"coef{k + 1}" for k in range(self._order)] if self._order != 1 else ["coef"]
        return [correlation(name, 0.0 if k else 0.5, None) for k, name in enumerate(names)]

    def natural(self, theta: Floats) -> list[float]:
        return list(autoregression(np.tanh(theta))[0])

    def _bands(self, hyper: Floats, var: float) -> tuple[Floats, float]:
        return ar_bands(self._n, hyper, var)

    def precision(self, theta: Floats) -> Precision:
        """Of order 1, Q = LDLᵀ with −tanh θ under L's diagonal, and D = cosh²θ but for a last 1."""
        if self._order != 1 or self._n < 2 or not abs(t := theta[0]) <= _FAR_FROM_A_UNIT_ROOT:
            return super().precision(theta)
        n, r, c, s = self._n, math.tanh(t), math.cosh(2 * t), math.sinh(2 * t)
        values, slope = np.empty((2, 3 * n - 2))  # every third entry is on the diagonal
        for out, beside, inside, end in (values, -s / 2, c, (c + 1) / 2), (slope, -c, 2 * s, s):
            out[:] = beside
            out[::3] = inside
            out[0] = out[-1] = end
        D, L = np.full(n, (c + 1) / 2), np.full(n - 1, -r)
        D[-1] = 1

        def relative(X: Floats) -> Floats:
            return dpttrs(D, L, self.pattern.matrix(slope) @ X)[0]

        logdet = (n - 1) * math.log1p(math.sinh(t) ** 2)
        return Precision(values, logdet, [Derivative(slope, 2 * (n - 1) * r, relative)])


class ThinnedArPrior(ArPrior):
    """Of order 1, at some increasing ``steps`` only."""

    precision = _BandedPrior.precision

    def __init__(self, steps: Ints) -> None:
        super().__init__(len(steps), 1)
        self._gaps = np.diff(steps)

    def _bands(self, hyper: Floats, var: float) -> tuple[Floats, float]:
        sign = np.copysign(1, hyper[0].real)  # a negative base would round the complex step away
        r = sign**self._gaps * (sign * hyper[0]) ** self._gaps
        return _markov_bands(r, (1 - r) * (1 + r), var)


class OrnsteinUhlenbeckPrior(_BandedPrior):
    parameters: Sequence[Parameter] = (Parameter("timescale", EXP, 0.0),)

    def __init__(self, times: Floats) -> None:
        self._gaps, self._n, self._order = np.diff(times), len(times), 1

    def _bands(self, hyper: Floats, var: float) -> tuple[Floats, float]:
        gaps = self._gaps / hyper[0]
        return _markov_bands(np.exp(-gaps), -np.expm1(-2 * gaps), var)


def _markov_bands(r: Floats, fresh: Floats, var: float) -> tuple[Floats, float]:
    """P's bands and log det P, for xₜ₊₁ = rₜxₜ + N(0, freshₜ·var) with fresh = 1 − r²."""
    n = len(r) + 1
    bands = empty_bands(n, min(1, n - 1), r.dtype)
    bands[0] = 1
    bands[0, 1:] += r**2 / fresh
    bands[0, :-1] += r**2 / fresh
    bands[1:, :-1] = -r / fresh
    return bands / var, -np.log(fresh).sum() - n * np.log(var)


@quiet_overflow()
def iid(n: int, var: ArrayLike = 1) -> GMRF:
    """``n`` independent variables, each N(0, var).

    ``var`` is one number, or one for each variable. A Series gives them its labels.

    Examples
    --------
    >>> iid(2, var=4).std()
    array([2., 2.])
    """
    n, given = as_count(n, "n", least=1), as_floats(var, "var")
    require_shape(given, "var", (), (n,))
    require_all(given > 0, given, "var", "be positive")
    bands, labels = empty_bands(n, 0) + 1 / given, cast(Any, var).index if is_pandas(var) else None
    return prior(banded(bands), labels=labels, logdet=-n * np.log(given).mean())


@quiet_overflow()
def ar(n: int, coef: ArrayLike, var: float = 1) -> GMRF:
    """A stationary autoregression: xₜ = coef[0]·xₜ₋₁ + … + coef[p−1]·xₜ₋ₚ + noise.

    P is banded, and costs O(np).

    Parameters
    ----------
    n : int
        The number of steps.
    coef : float or array of shape (p,)
        Those of a stationary process; a single one lies strictly between −1 and 1.
    var : float
        The variance of each xₜ, not of the noise.

    Examples
    --------
    >>> ar(3, 0.5).cov()[0]
    array([1.  , 0.5 , 0.25])
    """
    n, var = as_count(n, "n", least=1), as_number(var, "var", positive=True)
    coef = np.atleast_1d(as_floats(coef, "coef"))
    if coef.ndim != 1:
        raise ValueError(f"coef must be a number or 1-D, but has shape {coef.shape}.")
    return ArPrior(n, len(coef)).field(coef, var)


def ar_bands(n: int, coef: Floats, var: float) -> tuple[Floats, float]:
    """P's bands and log det P.

    With a = (1, −coef), an inner entry at distance d is Σₖ aₖaₖ₊ᵈ over the noise variance. Near
    either end, the sum loses the terms that would reach outside (Gohberg and Semencul).
    """
    if (partial := partial_correlations(coef)) is None:
        raise ValueError(
            f"coef ({listing(coef)}) is not stationary: the roots of 1 − coef[0]·z − "
            "coef[1]·z² − … must lie outside the unit circle. For a root at 1, use random_walk."
        )
    if n <= len(coef):  # the best predictor from the n − 1 earlier steps that there are
        coef = autoregression(partial[: n - 1])[0] if n > 1 else coef[:0]
    a, p = np.concatenate([[1], -coef]), len(coef)
    kept = [(1 - r) * (1 + r) for r in partial[:p].tolist()]
    errors = var * np.cumprod([1, *kept])  # of predicting from 0, 1, … p earlier steps
    bands = empty_bands(n, p, errors.dtype)
    for d in range(p + 1):
        sums = np.cumsum(a[: p + 1 - d] * a[d:]) / errors[-1]
        band = bands[d, : n - d]
        band[:] = sums[-1]
        band[: p - d] = sums[:-1]
        band[::-1][: p - d] = band[::-1][: p - d] - sums[-1] + sums[:-1]
    return bands, -np.log(errors[:-1]).sum() - (n - p) * np.log(errors[-1])


@quiet_overflow()
def ornstein_uhlenbeck(times: ArrayLike, timescale: float, var: float = 1) -> GMRF:
    """The process with covariance var · exp(−|Δt| / timescale), exactly, at uneven times.

    P is tridiagonal, and costs O(n). Variable i belongs to ``times[i]``.

    Parameters
    ----------
    times : array of shape (n,)
        Strictly increasing.
    timescale : float
        The time over which the correlation falls to 1/e.
    var : float
        The variance at each time.

    Examples
    --------
    >>> np.log(ornstein_uhlenbeck([0, 1, 5], timescale=2).cov()[0, 1:])
    array([-0.5, -2.5])
    """
    family = OrnsteinUhlenbeckPrior(as_increasing(times, "times"))
    hyper = np.array([as_number(timescale, "timescale", positive=True)])
    return family.field(hyper, as_number(var, "var", positive=True))
