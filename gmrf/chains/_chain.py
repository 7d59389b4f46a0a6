"""`MarkovChain`, the public face of the package."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmrf._checks import as_count, as_flag, as_generator, read_only
from gmrf._errors import listing
from gmrf._memory import require_memory
from gmrf._types import FilePath, Floats, Seed
from gmrf.chains import _field, _fit, _paths, _smoother
from gmrf.chains._filter import Filter, log_likelihood, start_of
from gmrf.chains._free import Free
from gmrf.chains._model import Model, checked_model
from gmrf.chains._online import OnlineFilter
from gmrf.chains._pandas import index_after, index_of, series_names
from gmrf.chains._parameters import Parameter, diagonal_parameters, noise_names
from gmrf.chains._results import Estimates, Filtered, Forecast, Simulation, Smoothed
from gmrf.chains._rows import as_series, rows_of
from gmrf.chains._sum import summed

if TYPE_CHECKING:
    from gmrf.field import GMRF


def _matrix(name: str) -> Any:
    def read(chain: "MarkovChain") -> Floats:
        stack = getattr(chain._model, name)
        return read_only(stack if name in chain._model.varying else stack[0])

    return property(read, doc=f"``{name}``, read-only, with a time axis if it was given one.")


class MarkovChain:
    """``x[t+1] = F x[t] + c + N(0, Q)`` and ``y[t] = H x[t] + d + N(0, R)``. It is immutable.

    A number stands for a 1 × 1 matrix, and a vector for a diagonal variance or for H's only row.
    A leading time axis makes a matrix or an offset vary; entry t of F, Q and c leads from row t
    to row t + 1. In every method ``y`` has shape (T,) or (T, p), and NaN is missing. A pass over
    it costs O(T k² (k + p)).

    Parameters
    ----------
    transition, transition_var : (k, k) array_like
        F and Q. Either may be singular.
    observation : (p, k) array_like
        H.
    noise_var : (p, p) array_like
        R, positive definite.
    initial_mean : (k,) array_like, optional
    initial_var : (k, k) array_like, optional
        Of the state at the first row. Without ``initial_var`` the start is exactly flat, and
        ``inf`` on its diagonal makes single states so.
    transition_offset : (k,) array_like, optional
    observation_offset : (p,) array_like, optional
        c and d, for known inputs.
    states : sequence of str, optional
        Names; by default "x0", "x1", ….

    Attributes
    ----------
    fit_report : FitReport or None
        How the fit that made this chain went.

    Examples
    --------
    >>> chain = MarkovChain(transition=1, transition_var=1, observation=1, noise_var=1)
    >>> chain.smooth([0.0, np.nan, 4.0]).mean.ravel()
    array([1., 2., 3.])
    """

    def __init__(
        self,
        transition: ArrayLike,
        transition_var: ArrayLike,
        observation: ArrayLike,
        noise_var: ArrayLike,
        initial_mean: ArrayLike | None = None,
        initial_var: ArrayLike | None = None,
        *,
        transition_offset: ArrayLike | None = None,
        observation_offset: ArrayLike | None = None,
        states: Sequence[str] | None = None,
    ) -> None:
        given = {
            "transition": transition,
            "transition_var": transition_var,
            "transition_offset": transition_offset,
            "observation": observation,
            "noise_var": noise_var,
            "observation_offset": observation_offset,
            "initial_mean": initial_mean,
            "initial_var": initial_var,
        }
        model = checked_model(given, states)
        self._set(model, diagonal_parameters(model), noise_given=True)

    def _set(self, model: Model, parameters: tuple[Parameter, ...], noise_given: bool) -> None:
        self._model, self._parameters, self._noise_given = model, parameters, noise_given
        self._start = start_of(model)
        self.fit_report: _fit.FitReport | None = None

    @classmethod
    def _of(
        cls, model: Model, parameters: tuple[Parameter, ...], noise_given: bool
    ) -> "MarkovChain":
        """The chain of parts that are already checked. They are all that it consists of."""
        chain = object.__new__(cls)
        chain._set(model, parameters, noise_given)
        return chain

    transition = _matrix("transition")
    transition_var = _matrix("transition_var")
    transition_offset = _matrix("transition_offset")
    observation = _matrix("observation")
    noise_var = _matrix("noise_var")
    observation_offset = _matrix("observation_offset")

    @property
    def initial_mean(self) -> Floats:
        return read_only(self._model.initial_mean)

    @property
    def initial_var(self) -> Floats:
        """With ``inf`` on the diagonal for each flat state."""
        return read_only(self._model.initial_var + self._model.stationary_var)

    @property
    def states(self) -> tuple[str, ...]:
        return self._model.states

    @property
    def parameters(self) -> dict[str, Any]:
        """What `fit` frees by default, by name. A variance that varies in time shows its mean."""
        noise = self._model.noise_var.diagonal(axis1=1, axis2=2).mean(axis=0).tolist()
        own = {one.name: one.value for one in self._parameters}
        return own | dict(zip(noise_names(len(noise), self._parameters), noise, strict=True))

    @property
    def converged(self) -> bool | None:
        """Whether the fit that made this chain converged; None if no fit did."""
        return None if self.fit_report is None else self.fit_report.converged

    def __repr__(self) -> str:
        return f"<MarkovChain of {listing(self.states)}, observed in {self._model.p} series>"

    def __add__(self, other: "MarkovChain") -> "MarkovChain":
        """The chain of the sum of two independent series. Names that clash get a number."""
        if not isinstance(other, MarkovChain):
            return NotImplemented
        a, b = self._model, other._model
        # A noise that was left to its default adds nothing to another.
        if not other._noise_given:
            b = b._replace(noise_var=0 * b.noise_var)
        elif not self._noise_given:
            a = a._replace(noise_var=0 * a.noise_var)
        both = summed(a, self._parameters, b, other._parameters)
        return self._of(*both, noise_given=self._noise_given or other._noise_given)

    def loglik(self, y: ArrayLike) -> float:
        """log p(y), in memory that does not grow with T. A flat state has density 1."""
        return log_likelihood(self._model, self._start, as_series(y, self._model))

    def filter(self, y: ArrayLike) -> Filtered:
        """Each state given the rows up to its own: ``mean``, ``var``, ``cov`` and ``loglik``."""
        run = Filter(self._model, self._start)
        mean, cov = run.moments(as_series(y, self._model))
        return Filtered(mean, cov, self.states, index_of(y, len(mean)), loglik=run.loglik)

    def smooth(self, y: ArrayLike) -> Smoothed:
        """Each state given all rows: ``mean``, ``var``, ``cov``, ``lag_cov`` and ``loglik``."""
        inputs = self._model, self._start, rows_of(self._model, as_series(y, self._model))
        loglik, mean, cov, *_ = _smoother.smooth(*inputs)
        index, lag_cov = index_of(y, len(mean)), partial(_smoother.lag_cov, *inputs)
        return Smoothed(mean, cov, self.states, index, loglik=loglik, lag_cov=lag_cov)

    def forecast(self, y: ArrayLike, steps: int) -> Forecast:
        """The next ``steps`` states, and in ``.observation`` the next rows, noise included."""
        model, steps = self._model, as_count(steps, "steps", least=1)
        series = as_series(y, model, ahead=steps)
        size = 16 * steps * (model.k + model.p) ** 2
        require_memory(size, f"A forecast of {steps:,} steps")
        run = Filter(model, self._start)
        run.consume(series)
        run.require_determined()
        mean, cov = run.moments(np.broadcast_to(np.nan, (steps, model.p)))
        H, R, offset = model.observing(len(series), len(series) + steps)
        index = index_after(index_of(y, len(series)), steps)
        moments = (H @ mean[..., None])[..., 0] + offset, H @ cov @ H.mT + R
        rows = Estimates(*moments, series_names(y, model.p), index)
        return Forecast(mean, cov, self.states, index, observation=rows)

    def online(self) -> OnlineFilter:
        """A filter that takes one row at a time, through ``step(y_t)``."""
        return OnlineFilter(Filter(self._model, self._start))

    def sample(self, y: ArrayLike, size: int | None = None, rng: Seed = None) -> Floats:
        """Paths of the state given y, of shape (T, k), or (size, T, k)."""
        rows = rows_of(self._model, as_series(y, self._model))
        count = 1 if size is None else as_count(size, "size")
        paths = _paths.sample(self._model, self._start, rows, count, as_generator(rng))
        return paths[0] if size is None else paths

    def simulate(self, T: int, rng: Seed = None) -> Simulation:
        """New ``(states, observations)``. A flat state starts at its ``initial_mean``."""
        self._model.require_steps(steps := as_count(T, "T", least=1))
        return _paths.simulate(self._model, self._start, steps, as_generator(rng))

    def prior(self, T: int, *, named: bool = False) -> "GMRF":
        """The states as a block-tridiagonal field, which needs a positive definite Q.

        State i at step t is variable ``t * k + i``, or ``(t, name)`` if ``named``.
        """
        self._model.require_steps(steps := as_count(T, "T", least=1))
        return _field.prior(self._model, steps, range(steps) if as_flag(named, "named") else None)

    def posterior(self, y: ArrayLike, *, named: bool = False) -> "GMRF":
        """`prior` given y. With ``named``, a pandas index supplies the t of each label."""
        rows = rows_of(self._model, as_series(y, self._model))
        index = index_of(y, len(rows.y)) if as_flag(named, "named") else None
        return _field.posterior(self._model, rows, index)

    def fit(self, y: ArrayLike, free: Free = None) -> "MarkovChain":
        """A new chain at a maximum of the likelihood. Warns if the search does not converge.

        Parameters
        ----------
        y : (T,) or (T, p) array_like
        free : str, list of str, or dict of str to boolean mask, optional
            By default all of `parameters`; a variance of zero stays zero, and correlations stay
            as they are. Also understood: "transition_var", "noise_var", "transition_corr",
            "noise_corr", "transition", "observation", "transition_offset", "observation_offset"
            and "initial_mean". A mask frees some entries only.
        """
        series = as_series(y, self._model)
        model, parameters, report = _fit.fit(
            self._model, self._start, self._parameters, series, free
        )
        if not report.converged:
            warnings.warn(
                f"The fit did not converge in {report.evaluations} evaluations. Fit the result "
                "again to go on, or free fewer parameters.",
                RuntimeWarning,
                stacklevel=2,
            )
        chain = self._of(model, parameters, noise_given=True)
        chain.fit_report = report
        return chain

    def save(self, path: FilePath) -> None:
        """Write to exactly this path, for ``gmrf.load``. A failure leaves an old file whole."""
        from gmrf.storage import save

        save(self, path)
