"""A chain's matrices in one form, checked once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmrf._checks import as_floats
from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import Floats, Ints
from gmrf.chains._algebra import LARGEST_UNROLLED

_ROUNDING = 1e-10  # allowed in a correlation


class Model(NamedTuple):
    """The first six are stacks: one entry a step, or a single one for all steps."""

    transition: Floats
    transition_var: Floats
    transition_offset: Floats
    observation: Floats
    noise_var: Floats
    observation_offset: Floats
    initial_mean: Floats
    initial_var: Floats  # inf on the diagonal is flat
    stationary_var: Floats  # added to initial_var; unlike it, follows the parameters in a fit
    states: tuple[str, ...]
    varying: tuple[str, ...]  # the stacks that were given a time axis

    @property
    def k(self) -> int:
        return len(self.states)

    @property
    def p(self) -> int:
        return self.observation.shape[1]

    def require_steps(self, steps: int) -> None:
        for name in self.varying:
            needed, found = steps - name.startswith("transition"), getattr(self, name).shape
            if found[0] < needed:
                raise ValueError(
                    f"{name} varies in time and has shape {found}, but {steps:,} steps need shape "
                    f"{(needed, *found[1:])}. Steps to be forecast count too."
                )


STACKS = Model._fields[:6]


def checked_model(given: dict[str, Any], states: Sequence[str] | None) -> Model:
    """The model of `MarkovChain`'s arguments, in arrays of its own."""
    F, H = (as_floats(given[name], name) for name in ("transition", "observation"))
    k, p = F.shape[-1] if F.ndim > 1 else 1, H.shape[-2] if H.ndim > 1 else 1
    if not k or not p:
        raise ValueError("A chain needs at least one state and one observed series.")
    names = _state_names(states, k)
    shapes = [(k, k), (k, k), (k,), (p, k), (p, p), (p,)]
    stacks, varying = {}, []
    for name, shape in zip(STACKS, shapes, strict=True):
        array = _shaped(given[name], name, shape, timed=True)
        varying += [name] * (array.ndim > len(shape))
        stacks[name] = array.reshape(-1, *shape)
    for name, labels in (("transition_var", names), ("noise_var", range(p))):
        stacks[name] = _covariance(stacks[name], name, labels, definite=name == "noise_var")
    return Model(
        **stacks,
        initial_mean=_shaped(given["initial_mean"], "initial_mean", (k,), timed=False),
        initial_var=_initial_var(given["initial_var"], names),
        stationary_var=np.zeros((k, k)),
        states=names,
        varying=tuple(varying),
    )


def _state_names(states: Sequence[str] | None, k: int) -> tuple[str, ...]:
    if states is None:
        return tuple(f"x{i}" for i in range(k))
    names: Any = tuple(states) if np.iterable(states) and not isinstance(states, str) else (states,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"states must be strings, not {names!r}.")
    if len(names) != k or len(set(names)) != k:
        raise ValueError(f"states must be {k} different names, one for each state, not {names!r}.")
    return names


def _shaped(value: Any, name: str, shape: tuple[int, ...], *, timed: bool) -> Floats:
    """A new array of this shape, with a time axis before it if it has one."""
    vector = len(shape) == 1
    array = as_floats(0.0 if vector and value is None else value, name)
    found = array.shape
    if not found and (vector or shape == (1, 1)):
        array = np.full(shape, array)
    elif found == shape[1:] and (name.endswith("_var") or shape[0] == 1):
        array = np.diag(array) if name.endswith("_var") else array[None]
    elif shape == (1,) and len(found) == 1 and found != shape:
        array = array[:, None]
    if array.shape != shape and not (timed and array.shape[1:] == shape and array.size):
        over_time = f", or (T, {', '.join(map(str, shape))}) to vary in time" if timed else ""
        raise ValueError(f"{name} must have shape {shape}{over_time}, but has shape {found}.")
    return np.array(array, order="C")


def _initial_var(value: Any, states: tuple[str, ...]) -> Floats:
    k = len(states)
    if value is None:
        return np.diag(np.full(k, np.inf))
    infinite = np.asarray(value) == np.inf
    finite = np.where(infinite, 0.0, value) if np.any(infinite) else value
    var = _shaped(finite, "initial_var", (k, k), timed=False)
    flat = _shaped(infinite, "initial_var", (k, k), timed=False) > 0
    if flat.sum() > flat.trace() or var[flat.diagonal()].any():
        raise ValueError("initial_var may have inf only on its diagonal, in a row of zeros.")
    return np.where(flat, np.inf, _covariance(var[None], "initial_var", states, definite=False)[0])


def standardized(cov: Floats) -> tuple[Floats, Floats]:
    """Standard deviations and correlations, so that no judgement depends on units."""
    std = np.sqrt(np.abs(cov.diagonal(axis1=-2, axis2=-1)))
    scale = np.where(std > 0, std, 1.0)
    return std, cov / scale[..., :, None] / scale[..., None, :]


def is_diagonal(stack: Floats) -> bool:
    if stack.shape[-1] == 1:
        return True
    return np.count_nonzero(stack) == np.count_nonzero(stack.diagonal(axis1=-2, axis2=-1))


def _covariance(stack: Floats, name: str, labels: Sequence[Any], *, definite: bool) -> Floats:
    if is_diagonal(stack):
        require_definite(stack, name, labels, strictly=definite)
        return stack
    corr = standardized(stack)[1]
    lopsided = np.abs(corr - corr.mT) > _ROUNDING
    if lopsided.any():
        t, i, j = np.argwhere(lopsided)[0]
        step = f"{t}, " * (len(stack) > 1)
        raise ValueError(
            f"{name} must be symmetric, but {name}[{step}{i}, {j}] is {stack[t, i, j]} "
            f"and {name}[{step}{j}, {i}] is {stack[t, j, i]}."
        )
    stack = (stack + stack.mT) / 2
    require_definite(stack, name, labels, strictly=definite)
    return stack


def require_definite(
    stack: Floats, name: str, labels: Sequence[Any], *, strictly: bool, advice: str = ""
) -> None:
    """Raise unless each matrix is positive semi-definite, or definite if ``strictly``."""
    var = stack.diagonal(axis1=1, axis2=2)
    bad = var <= 0 if strictly else (var < 0) | ((var == 0) & stack.any(axis=2))
    if not bad.any() and not is_diagonal(stack):
        values, vectors = np.linalg.eigh(standardized(stack)[1])
        failed = values[:, :1] <= (1e-14 if strictly else -_ROUNDING)
        bad = failed & (np.abs(vectors[:, :, 0]) > 1e-6)
    if bad.any():
        t = bad.any(axis=1).argmax()
        step = f" at step {t}" * (len(stack) > 1)
        raise NotPositiveDefiniteError(
            f"{name} must be positive {'' if strictly else 'semi-'}definite, but is not{step} in "
            f"{{variables}}. {advice or 'It holds variances and covariances.'}",
            [labels[i] for i in np.flatnonzero(bad[t]).tolist()],
        )


def root(cov: Floats) -> Floats:
    """L with LLᵀ = cov, for a matrix or a stack, singular or not."""
    std, corr = standardized(cov)
    if is_diagonal(cov):
        return std[..., None] * corr
    values, vectors = np.linalg.eigh(corr)
    values[values < 4e-16 * cov.shape[-1]] = 0.0
    return std[..., None] * vectors * np.sqrt(values)[..., None, :]


def pattern_of(F: Floats) -> Ints:
    """Where a stack's non-zeros are, or nothing if a dense product is faster.

    Those of row i are in the columns ``pattern[pattern[i] : pattern[i + 1]]``.
    """
    k = F.shape[1]
    if k > LARGEST_UNROLLED:
        rows, columns = np.logical_or.reduce(F).nonzero()
        if 3 * len(rows) <= k * k:
            return np.concatenate([k + 1 + rows.searchsorted(np.arange(k + 1)), columns])
    return np.empty(0, np.intp)


def window(stack: Floats, first: int, last: int) -> Floats:
    """The part of a stack for these steps."""
    return stack if len(stack) == 1 else stack[first:last]
