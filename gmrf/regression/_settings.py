"""A model's options, checked."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gmrf._checks import as_choice, as_flag, as_floats, as_number, require_all, require_type
from gmrf._config import resolve_engine
from gmrf._tables import is_pandas
from gmrf.field import GMRF

METHODS = ("auto", "direct", "iterative")


class Settings(NamedTuple):
    prior_var: Any  # None, a float, an array by column, or a dict by group or column
    noise_var: float | None
    prior: GMRF | None
    fit_intercept: bool
    forgetting: float
    noise_df: float | None
    method: str
    groups: Any  # None, "each", a list by column, or a dict by column
    engine: str

    def same_model(self, other: "Settings") -> bool:
        """Whatever the engine, which stays that of the first rows."""
        ours, theirs = self.prior_var, other.prior_var
        if isinstance(ours, np.ndarray) or isinstance(theirs, np.ndarray):
            return np.array_equal(ours, theirs) and self[1:-1] == other[1:-1]
        return self[:-1] == other[:-1]


def settings_of(model: Any) -> Settings:
    """A model without a noise variance has working rows, whose noise variance is 1."""
    options = {"noise_var": 1.0, "forgetting": 1.0, "noise_df": None} | vars(model)
    prior_var, prior = _prior_var(model.prior_var), model.prior
    noise_df = _positive(options["noise_df"], "noise_df", infinite=True)
    forgetting = _positive(options["forgetting"], "forgetting")
    if prior is not None:
        require_type(prior, GMRF, "prior must be a GMRF or None")
        if isinstance(prior_var, float) and prior_var == math.inf:
            raise ValueError("prior_var=inf is a flat prior, which would ignore prior=. Drop one.")
    if forgetting is None or forgetting > 1:
        raise ValueError(f"forgetting must lie in (0, 1], where 1 forgets nothing: {forgetting}.")
    return Settings(
        prior_var,
        _positive(options["noise_var"], "noise_var"),
        prior,
        as_flag(model.fit_intercept, "fit_intercept"),
        forgetting,
        None if noise_df == math.inf else noise_df,
        as_choice(model.method, "method", METHODS),
        _groups(model.groups),
        resolve_engine(None if prior is None or prior.engine == "auto" else prior.engine),
    )


def _positive(value: Any, name: str, infinite: bool = False) -> Any:
    if value is None or (isinstance(value, float) and 0 < value < math.inf):
        return value
    if infinite and isinstance(value, float | np.floating) and value == math.inf:
        return math.inf
    return as_number(value, name, positive=True)


def _by_name(value: Any, name: str) -> dict[Any, Any] | None:
    """A mapping, or a Series whose index is more than a count."""
    if is_pandas(value) and value.ndim == 1 and type(value.index).__name__ != "RangeIndex":
        if not value.index.is_unique:
            raise ValueError(f"{name} has a label twice.")
        return dict(value.items())
    return dict(value) if isinstance(value, Mapping) else None


def _prior_var(value: Any) -> Any:
    if value is None or isinstance(value, (float, str)) or not np.iterable(value):
        return _positive(value, "prior_var", infinite=True)
    if (named := _by_name(value, "prior_var")) is not None:
        given = ((key, x) for key, x in named.items() if x is not None)
        return {key: _positive(x, f"prior_var[{key!r}]", infinite=True) for key, x in given}
    array = np.array(value, dtype=object)
    if array.ndim != 1:
        raise ValueError(
            f"prior_var must be a number, or one a column, not of shape {array.shape}."
        )
    flat = array == math.inf
    values = np.where(flat, math.inf, as_floats(np.where(flat, 1.0, array), "prior_var"))
    require_all(values > 0, values, "prior_var", "be positive")
    return values


def _groups(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value == "each"):
        return value
    if isinstance(value, str) or not np.iterable(value) or getattr(value, "ndim", 1) != 1:
        raise ValueError(f'groups must be None, "each" or a label for each column, not {value!r}.')
    groups: Any = _by_name(value, "groups")
    if groups is None:
        groups = value.tolist() if hasattr(value, "tolist") else list(value)
    labels = groups.values() if isinstance(groups, dict) else groups
    if not all(issubclass(kind, Hashable) for kind in set(map(type, labels))):
        raise TypeError("groups must hold one label for each column, such as a name or a number.")
    return groups
