"""What a chain's methods return."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gmrf._types import Floats

if TYPE_CHECKING:
    import pandas as pd


class Estimates:
    """Gaussian estimates at each step.

    Attributes
    ----------
    mean, var, std : (T, k) arrays
    cov : (T, k, k) array
    names : tuple
        Of the k columns.
    index : pandas.Index or range
        Of the T rows.
    """

    def __init__(self, mean: Floats, cov: Floats, names: Sequence[Hashable], index: Any) -> None:
        self.mean, self.cov, self.names, self.index = mean, cov, tuple(names), index

    @cached_property
    def var(self) -> Floats:
        return self.cov.diagonal(axis1=1, axis2=2).copy()

    @property
    def std(self) -> Floats:
        return np.sqrt(self.var)

    def to_frame(self) -> "pd.DataFrame":
        """A row a step, with the columns ``(name, "mean")`` and ``(name, "sd")``."""
        import pandas as pd

        columns = pd.MultiIndex.from_tuples((n, c) for n in self.names for c in ("mean", "sd"))
        values = np.stack([self.mean, self.std], axis=2).reshape(len(self.mean), len(columns))
        return pd.DataFrame(values, index=self.index, columns=columns)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.mean):,} steps of {list(self.names)}>"


class Filtered(Estimates):
    """Each state given the rows up to its own, and ``loglik``, the log-likelihood of them all.

    A state that is not yet determined has mean NaN and variance ``inf``.
    """

    def __init__(self, *estimates: Any, loglik: float) -> None:
        super().__init__(*estimates)
        self.loglik = loglik


class Smoothed(Estimates):
    """Each state given all rows, and ``loglik``, their log-likelihood."""

    def __init__(self, *estimates: Any, loglik: float, lag_cov: Callable[[], Floats]) -> None:
        super().__init__(*estimates)
        self.loglik, self._lag_cov = loglik, lag_cov

    @cached_property
    def lag_cov(self) -> Floats:
        """``lag_cov[t, i, j] = Cov(x[t+1, i], x[t, j])``. The first read costs another pass."""
        return self._lag_cov()


class Forecast(Estimates):
    """The states after the last row, and in ``observation`` the rows to come, noise included."""

    def __init__(self, *estimates: Any, observation: Estimates) -> None:
        super().__init__(*estimates)
        self.observation = observation


class State(NamedTuple):
    """The state at one step: ``mean`` and ``var`` have shape (k,), and ``cov`` (k, k)."""

    mean: Floats
    cov: Floats

    @property
    def var(self) -> Floats:
        return self.cov.diagonal().copy()

    @property
    def std(self) -> Floats:
        return np.sqrt(self.var)


class Simulation(NamedTuple):
    """States of shape (T, k), and observations of shape (T, p)."""

    states: Floats
    observations: Floats


def _is_pandas(y: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(y, pandas.Series | pandas.DataFrame)


def index_of(y: Any, steps: int) -> Any:
    return y.index if _is_pandas(y) else range(steps)


def series_names(y: Any, p: int) -> list[Hashable]:
    if _is_pandas(y) and y.ndim == 2:
        return list(y.columns)
    if _is_pandas(y) and y.name is not None:
        return [y.name]
    return ["y"] if p == 1 else [f"y{i}" for i in range(p)]


def index_after(index: Any, steps: int) -> Any:
    """The continuation of a regular index. Any other is continued by position."""
    positions = range(len(index), len(index) + steps)
    if isinstance(index, range):
        return positions
    import pandas as pd

    if isinstance(index, pd.PeriodIndex) and (np.diff(index.asi8) == index.freq.n).all():
        return pd.period_range(index[-1], periods=steps + 1, name=index.name)[1:]
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        if freq := index.freq or type(index)(index, freq="infer").freq:
            extend = pd.date_range if isinstance(index, pd.DatetimeIndex) else pd.timedelta_range
            return extend(index[-1], periods=steps + 1, freq=freq, name=index.name)[1:]
    elif index.dtype.kind in "iuf" and len(index) > 1:
        gaps = np.diff(index.to_numpy(dtype=float if index.dtype.kind == "f" else np.int64))
        if gaps[0] and np.allclose(gaps, gaps[0], rtol=1e-9, atol=0):
            return pd.Index(index[-1] + gaps[0] * np.arange(1, steps + 1), name=index.name)
    return positions
