"""A chain's named parameters, as plain descriptions, and the sum of two chains."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gmrf._types import Floats
from gmrf.chains._model import STACKS, Model


class Parameter(NamedTuple):
    """A number, or several, that shapes the states ``first`` to ``last − 1``.

    Of kind "var", it multiplies their process variance. Of kind "coef", it holds the coefficients
    of the autoregression that they form.
    """

    name: str
    kind: str
    first: int
    last: int
    value: float | tuple[float, ...]


def diagonal_parameters(model: Model) -> tuple[Parameter, ...]:
    """A variance for each state that has process noise; the mean, if it varies in time."""
    var = model.transition_var.diagonal(axis1=1, axis2=2).mean(axis=0).tolist()
    named = enumerate(model.states)
    return tuple(Parameter(f"{name}.var", "var", i, i + 1, var[i]) for i, name in named if var[i])


def noise_names(p: int) -> list[str]:
    return ["noise.var"] if p == 1 else [f"noise{i}.var" for i in range(p)]


def partial_correlations(coef: Sequence[float]) -> Floats | None:
    """Of a stationary autoregression, by Levinson's recursion in reverse; None for any other."""
    rest = np.array(coef, dtype=float)
    for n in range(len(rest) - 1, -1, -1):
        if abs(rest[n]) >= 1:
            return None
        rest[:n] = (rest[:n] + rest[n] * rest[:n][::-1]) / (1 - rest[n] ** 2)
    return rest


def autoregression(partial: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients, innovation variance and the state's covariance, at marginal variance one.

    Levinson's recursion, along the last axis of the partial correlations. They may be complex.
    """
    order = partial.shape[-1]
    coef, lagged, var = partial.copy(), np.ones_like(partial), 1 - partial[..., 0] ** 2
    for n in range(1, order):
        lagged[..., n] = (coef[..., :n] * lagged[..., :n][..., ::-1]).sum(axis=-1)
        coef[..., :n] -= partial[..., n, None] * coef[..., :n][..., ::-1]
        var = var * (1 - partial[..., n] ** 2)
    lags = np.arange(order)
    return coef, var, lagged[..., np.abs(lags[:, None] - lags)]


def summed(a: Model, b: Model) -> Model:
    """The model of the sum of two independent series."""
    if a.p != b.p:
        raise ValueError(f"Chains must observe as many series to be added, not {a.p} and {b.p}.")
    parts = {}
    for name in STACKS:
        pair = getattr(a, name), getattr(b, name)
        lengths = [len(getattr(model, name)) for model in (a, b) if name in model.varying]
        steps = min(lengths, default=1)
        x, y = (np.broadcast_to(stack[:steps], (steps, *stack.shape[1:])) for stack in pair)
        if name in ("transition", "transition_var"):
            parts[name] = block_diagonal(x, y)
        elif name in ("transition_offset", "observation"):
            parts[name] = np.ascontiguousarray(np.concatenate([x, y], axis=-1))
        else:
            parts[name] = np.add(x, y, order="C")
    return Model(
        **parts,
        initial_mean=np.concatenate([a.initial_mean, b.initial_mean]),
        initial_var=block_diagonal(a.initial_var, b.initial_var),
        stationary_var=block_diagonal(a.stationary_var, b.stationary_var),
        states=(*a.states, *_distinct(b.states, a.states)),
        varying=tuple(name for name in STACKS if name in a.varying + b.varying),
    )


def joined(a: Sequence[Parameter], b: Sequence[Parameter], shift: int) -> tuple[Parameter, ...]:
    """The parameters of a sum, whose second chain's states start at ``shift``."""
    names = _distinct([one.name for one in b], [one.name for one in a])
    moved = (
        one._replace(name=name, first=one.first + shift, last=one.last + shift)
        for one, name in zip(b, names, strict=True)
    )
    return (*a, *moved)


def block_diagonal(a: Floats, b: Floats) -> Floats:
    m, n = a.shape[-1], b.shape[-1]
    both = np.zeros((*a.shape[:-2], m + n, m + n))
    both[..., :m, :m], both[..., m:, m:] = a, b
    return both


def _distinct(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    """The names, all numbered alike if any is taken: "ar_2", "ar_2.var"."""
    used, result, number = set(taken), list(names), 1
    while used.intersection(result):
        number += 1
        parts = (name.partition(".") for name in names)
        result = [f"{stem}_{number}{dot}{rest}" for stem, dot, rest in parts]
    return result
