"""Stationary priors on a line. In each, ``var`` is the variance of every variable."""

import numpy as np
from numpy.typing import ArrayLike

from gmrf._checks import as_count, as_floats, as_number
from gmrf._errors import listing
from gmrf._types import Floats
from gmrf.field import GMRF
from gmrf.priors._assembly import banded, empty_bands
from gmrf.priors._prior import as_increasing, prior, quiet_overflow


def iid(n: int, var: float = 1) -> GMRF:
    """``n`` independent variables, each N(0, var).

    Examples
    --------
    >>> iid(2, var=4).std()
    array([2., 2.])
    """
    return ar(n, [], var)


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
    bands, logdet = ar_bands(n, coef, var)
    return prior(banded(bands), logdet=logdet)


def ar_bands(n: int, coef: Floats, var: float) -> tuple[Floats, float]:
    """P's bands and log det P. Both are analytic, so a complex step gives their derivatives.

    With a = (1, −coef), an inner entry at distance d is Σₖ aₖaₖ₊ᵈ over the noise variance. Near
    either end, the sum loses the terms that would reach outside (Gohberg and Semencul).
    """
    predictor, kept = _step_down(coef, n - 1)
    a, p = np.concatenate([[1], -predictor]), len(predictor)
    errors = var * np.cumprod([1, *kept[:p]])  # of predicting from 0, 1, … p earlier steps
    bands = empty_bands(n, p, errors.dtype)
    for d in range(p + 1):
        sums = np.cumsum(a[: p + 1 - d] * a[d:]) / errors[-1]
        band = bands[d, : n - d]
        band[:] = sums[-1]
        band[: p - d] = sums[:-1]
        band[::-1][: p - d] = band[::-1][: p - d] - sums[-1] + sums[:-1]
    return bands, -np.log(errors[:-1]).sum() - (n - p) * np.log(errors[-1])


def _step_down(coef: Floats, most: int) -> tuple[Floats, list[float]]:
    """Levinson's recursion, backwards.

    Gives the best predictor from at most ``most`` steps, and 1 − r² for each partial
    autocorrelation r. The process is stationary exactly when all of those are positive.
    """
    predictor, current, kept = coef, coef, []
    while len(current):
        r, rest = current[-1], current[:-1]
        if not abs(r.real) < 1 - 4 * (len(coef) - 1) * np.finfo(float).eps:
            raise ValueError(
                f"coef ({listing(coef)}) is not stationary: the roots of 1 − coef[0]·z − "
                "coef[1]·z² − … must lie outside the unit circle. For a root at 1, use random_walk."
            )
        kept.append((1 - r) * (1 + r))
        current = (rest + r * rest[::-1]) / kept[-1]
        if len(current) == most:
            predictor = current
    return predictor, kept[::-1]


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
    gaps = np.diff(as_increasing(times, "times")) / as_number(timescale, "timescale", positive=True)
    n, var = len(gaps) + 1, as_number(var, "var", positive=True)
    r, fresh = np.exp(-gaps), -np.expm1(-2 * gaps)  # xₜ₊₁ = r·xₜ + N(0, fresh·var)
    bands = empty_bands(n, min(1, n - 1))
    bands[0] = 1
    bands[0, 1:] += r**2 / fresh
    bands[0, :-1] += r**2 / fresh
    bands[1:, :-1] = -r / fresh
    return prior(banded(bands / var), logdet=-np.log(fresh).sum() - n * np.log(var))
