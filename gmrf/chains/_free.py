"""Read ``free``, and give each unknown a starting value in the units of the data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gmrf._checks import as_floats
from gmrf._errors import listing
from gmrf._types import Bools, Floats
from gmrf.chains._model import STACKS, Model
from gmrf.chains._parameters import Parameter, noise_names
from gmrf.chains._unknowns import (
    Coefficients,
    Correlations,
    Entries,
    Unknown,
    Variances,
    membership,
)

Free: TypeAlias = str | Iterable[str] | Mapping[str, Any] | None

_ENTRIES = ("transition", "observation", "transition_offset", "observation_offset", "initial_mean")
_CORRELATIONS = {"transition_corr": "transition_var", "noise_corr": "noise_var"}
_FLOOR = 30.0  # a variance may fall to exp(−30) ≈ 1e-13 of its guess


def unknowns(model: Model, parameters: Sequence[Parameter], y: Floats, free: Free) -> list[Unknown]:
    """What ``free`` names, in the order in which they are written."""
    noises = noise_names(model.p, parameters)
    masks = _read(free, [one.name for one in parameters] + noises, model)
    scale = _step_variances(y)
    found: list[Unknown] = []

    coefficients = [one for one in parameters if one.kind == "coef" and one.name in masks]
    if "transition" in masks and any(one.kind == "coef" for one in parameters):
        raise ValueError("An autoregression's transition is freed by its name, such as 'ar.coef'.")
    # Without a variance, an autoregression leaves no trace of its coefficients.
    found += [
        Coefficients(one) for one in coefficients if model.transition_var[0, one.first, one.first]
    ]

    named = masks.get("transition_var", np.zeros(model.k, bool))
    for one in parameters:
        if free is not None and one.name in masks and one.value == 0:
            raise ValueError(
                f"free names {one.name!r}, but a fit keeps a variance of zero at zero. "
                "Give it any positive value."
            )
    variances = [one for one in parameters if one.kind == "var" and one.value]
    variances = [one for one in variances if one.name in masks or named[one.first]]
    if variances:
        members = membership(variances, model.k)
        guess = -np.log(_effects(model, members, scale) * 2 * len(variances))
        fields = ("transition_var", "stationary_var")[: 1 + bool(model.stationary_var.any())]
        span = _FLOOR + 2 * math.log(len(y))  # a slope's noise adds up over the whole series
        found.append(Variances([one.name for one in variances], fields, members, guess, span))

    chosen = masks.get("noise_var", False) | np.array([name in masks for name in noises])
    if chosen.any():
        guess = np.log(scale / 4 / model.noise_var.diagonal(axis1=1, axis2=2).mean(axis=0))
        names = [name for name, keep in zip(noises, chosen, strict=True) if keep]
        members = np.eye(model.p)[chosen]
        found.append(Variances(names, ("noise_var",), members, guess[chosen], _FLOOR))

    for name, field in _CORRELATIONS.items():
        if name in masks:
            found.append(Correlations(name, field, getattr(model, field), masks[name]))
    found += [_entries(model, name, masks[name], y, scale) for name in _ENTRIES if name in masks]
    return [unknown for unknown in found if unknown.names]


def _read(free: Free, own: list[str], model: Model) -> dict[str, Bools]:
    """A mask for each name of which anything is free."""
    if not isinstance(free, Iterable | None):
        raise TypeError(f"free must be a name, a list of names or a dict of masks, not {free!r}.")
    names = own if free is None else [free] if isinstance(free, str) else list(free)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(own, ())
    shapes |= {"transition_var": (model.k,), "noise_var": (model.p,)}
    shapes |= {name: getattr(model, field).shape[1:] for name, field in _CORRELATIONS.items()}
    shapes |= {name: getattr(model, name).shape[name in STACKS :] for name in _ENTRIES}
    for name in names:
        if not isinstance(name, str) or name not in shapes:
            raise ValueError(f"free names {name!r}, which is not among {listing([*shapes], 40)}.")
    if not isinstance(free, Mapping):
        return {name: np.ones(shapes[name], bool) for name in names}
    masks = {name: _mask(free[name], f"free[{name!r}]", shapes[name]) for name in names}
    return {name: mask for name, mask in masks.items() if mask.any()}


def _mask(value: Any, name: str, shape: tuple[int, ...]) -> Bools:
    mask = as_floats(value, name)
    if mask.ndim and mask.shape != shape:
        expected = f"have shape {shape}" if shape else "be a single True or False"
        raise ValueError(f"{name} must {expected}, but has shape {mask.shape}.")
    if ((mask != 0) & (mask != 1)).any():
        raise ValueError(f"{name} must hold True or False. Starting values come from the chain.")
    return np.full(shape, mask, bool)


def _step_variances(y: Floats) -> Floats:
    """The variance of each series from one observed value to the next, or a stand-in."""
    scale = np.ones(y.shape[1])
    for i, series in enumerate(y.T):
        seen = series[~np.isnan(series)]
        if len(seen) > 1:
            steps = seen[1:] - seen[:-1]
            if (size := np.abs(steps).max() or abs(seen[0])) and not 1e-140 < size < 1e140:
                raise ValueError(f"y moves by {size:.0e}, too far from 1 to square. Rescale it.")
            square = steps @ steps / len(steps)
            scale[i] = max(square - (steps.sum() / len(steps)) ** 2, 1e-6 * square)
            scale[i] = scale[i] or seen[0] ** 2 or 1.0
    return scale


def _effects(model: Model, members: Floats, scale: Floats) -> Floats:
    """The share of ``scale`` that each group's process noise adds when the rows first feel it."""
    F, Q = (stack.sum(axis=0) / len(stack) for stack in model[:2])
    H = model.observation
    H = H[0] if len(H) == 1 else np.sqrt((H**2).mean(axis=0))
    noise, effects = members * Q.diagonal(), np.zeros(len(members))
    for _ in range(model.k):
        effects = np.where(effects > 0, effects, (noise @ H.T**2 / scale).max(axis=1))
        if effects.all():
            break
        H = H @ F
    return np.where(effects > 0, effects, 1.0)


def _entries(model: Model, name: str, mask: Bools, y: Floats, scale: Floats) -> Entries:
    if name == "observation" and not model.observation.any():
        raise ValueError(
            "observation is all zeros, where the likelihood has no slope to follow. "
            "Give it plausible values to start from."
        )
    ones = np.eye(model.k)
    probe = model._replace(transition_var=ones[None])
    state, series = _effects(probe, ones, scale) ** -0.5, np.sqrt(scale)  # their typical steps
    units = {
        "transition": state[:, None] / state / 4,
        "observation": series[:, None] / state / 4,
        "observation_offset": series,
    }
    unit, guess = units.get(name, state), np.zeros(())
    if name == "observation_offset":
        rest = y - model.observation_offset[: len(y)]
        guess = np.nansum(rest, axis=0) / np.maximum((~np.isnan(rest)).sum(axis=0), 1)
    return Entries(name, mask, unit, guess)
