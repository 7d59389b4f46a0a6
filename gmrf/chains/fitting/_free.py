"""Read ``free``, and make an unknown of each thing that it names."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gmrf._checks import as_floats
from gmrf._errors import listing
from gmrf._types import Bools, Floats
from gmrf.chains._covariance import mean_variances
from gmrf.chains._labelled import aligned
from gmrf.chains._model import STACKS, StateSpace
from gmrf.chains._parameters import Parameters, noise_names
from gmrf.chains.fitting._guess import (
    centres,
    effects,
    effects_in_time,
    loadings,
    state_steps,
    to_levels,
)
from gmrf.chains.fitting._shapes import FreeShape
from gmrf.chains.fitting._unknowns import (
    OFFSETS,
    FreeCoefficients,
    FreeCorrelations,
    FreeEntries,
    FreeVariances,
    Unknown,
)
from gmrf.chains.forms import SHAPES

Free: TypeAlias = str | Iterable[str] | Mapping[str, Any] | None

_ENTRIES = ("transition", "observation", "transition_offset", "observation_offset", "initial_mean")
_CORRELATIONS = {"transition_corr": "transition_var", "noise_corr": "noise_var"}
_LINKS = {"transition", "transition_corr", "transition_offset"}
_FLOOR = 30.0  # a variance may fall to exp(−30) ≈ 1e-13 of its guess


def unknowns(
    model: StateSpace,
    parameters: Parameters,
    y: Floats,
    scale: Floats,
    free: Free,
    series: Sequence[Hashable] | None = None,
    dt: Floats | None = None,
) -> list[Unknown]:
    """What ``free`` names, in the order in which they are written. ``scale`` is y's, squared."""
    noises = noise_names(model.p, parameters)
    masks = _read(free, [one.name for one in parameters] + noises, model, series)
    entries, guessed = _entries(model, masks, y, scale) if masks.keys() & _ENTRIES else ([], model)
    if dt is not None and (whole := masks.keys() & _LINKS):
        raise ValueError(f"With times, {listing(sorted(whole))} follows from the named parameters.")
    found: list[Unknown] = _shapes(model, parameters, masks, y, dt)

    coefficients = [one for one in parameters if one.kind == "coef"]
    if "transition" in masks and coefficients:
        raise ValueError("An autoregression's transition is freed by its name, such as 'ar.coef'.")
    # Without a variance, an autoregression leaves no trace of its coefficients.
    driven = [one for one in coefficients if model.transition_var[0, one.first, one.first]]
    found += [FreeCoefficients(one) for one in driven if one.name in masks]

    named = masks.get("transition_var", np.zeros(model.k, bool))
    noise = mean_variances(model.noise_var)
    given = [(one.name, one.value) for one in parameters if one.kind == "var"]
    for name, value in () if free is None else (*given, *zip(noises, noise, strict=True)):
        if name in masks and value == 0:
            raise ValueError(
                f"free names {name!r}, but a fit keeps a variance of zero at zero. "
                "Give it any positive value."
            )
    variances = [one for one in parameters if one.kind == "var" and one.value]
    variances = [one for one in variances if one.name in masks or named[one.first]]
    if variances:
        members = np.zeros((len(variances), model.k))
        for row, one in zip(members, variances, strict=True):
            row[one.first : one.last] = 1.0
        if dt is None:
            shares = effects(guessed, members * mean_variances(model.transition_var), scale)
        else:
            shares = effects_in_time(guessed, parameters, variances, scale, dt)
        guess = -np.log(np.where(shares > 0, shares, 1.0) * 2 * len(variances))
        fields = ("transition_var", "stationary_var")[: 1 + bool(model.stationary_var.any())]
        span = _FLOOR + 2 * math.log(len(y))  # a slope's noise adds up over the whole series
        names, values = [one.name for one in variances], np.array([one.value for one in variances])
        found.append(FreeVariances(names, fields, members, values, guess, span))

    chosen = masks.get("noise_var", False) | np.array([name in masks for name in noises])
    if (chosen := chosen & (noise > 0)).any():
        R = noise[chosen]
        names = [name for name, keep in zip(noises, chosen, strict=True) if keep]
        members, guess = np.eye(model.p)[chosen], np.log(scale[chosen] / 4 / R)
        found.append(FreeVariances(names, ("noise_var",), members, R, guess, _FLOOR))

    for name, field in _CORRELATIONS.items():
        if name in masks:
            found.append(FreeCorrelations(name, field, getattr(model, field), masks[name]))
    return [unknown for unknown in (*found, *entries) if unknown.parameters]


def _shapes(
    model: StateSpace, parameters: Parameters, masks: dict[str, Bools], y: Floats, dt: Floats | None
) -> list[Unknown]:
    shapes = [one for one in parameters if one.kind in SHAPES]
    arima = any(one.kind == "arima" for one in model.components)
    owned = _LINKS | {"initial_mean"} if arima else _LINKS - {"transition_offset"}
    if shapes and (whole := masks.keys() & owned):
        raise ValueError(
            f"free names {listing(sorted(whole))}, which in this chain follows from "
            f"{listing([one.name for one in shapes])}. Free those instead."
        )
    return [FreeShape(one, parameters, masks, y, dt) for one in model.components if shapes]


def _read(free: Free, own: list[str], model: StateSpace, series: Any) -> dict[str, Bools]:
    """A mask for each name of which anything is free."""
    if not isinstance(free, Iterable | None):
        raise TypeError(f"free must be a name, a list of names or a dict of masks, not {free!r}.")
    names = own if free is None else [free] if isinstance(free, str) else list(free)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(own, ())
    shapes |= {"transition_var": (model.k,), "noise_var": (model.p,)}
    shapes |= {name: _shape(model, field) for name, field in _CORRELATIONS.items()}
    shapes |= {name: _shape(model, name) for name in _ENTRIES}
    for name in names:
        if not isinstance(name, str) or name not in shapes:
            raise ValueError(f"free names {name!r}, which is not among {listing([*shapes], 40)}.")
    if not isinstance(free, Mapping):
        return {name: np.ones(shapes[name], bool) for name in names}
    labels, masks = {"states": model.states, "series": series}, {}
    for name in names:
        called = f"free[{name!r}]"
        masks[name] = _mask(aligned(free[name], name, called, labels), called, shapes[name])
    return {name: mask for name, mask in masks.items() if mask.any()}


def _mask(value: Any, name: str, shape: tuple[int, ...]) -> Bools:
    mask = as_floats(value, name)
    if mask.ndim and mask.shape != shape:
        expected = f"have shape {shape}" if shape else "be a single True or False"
        raise ValueError(f"{name} must {expected}, but has shape {mask.shape}.")
    if ((mask != 0) & (mask != 1)).any():
        raise ValueError(f"{name} must hold True or False. Starting values come from the chain.")
    return np.full(shape, mask, bool)


def _entries(
    model: StateSpace, named: dict[str, Bools], y: Floats, scale: Floats
) -> tuple[list[FreeEntries], StateSpace]:
    """The free entries of matrices and offsets, and the model with the guessed loadings."""
    masks = {name: np.zeros(_shape(model, name), bool) for name in _ENTRIES} | named
    if "observation" in named and not model.observation.any():
        raise ValueError(
            "observation is all zeros, where the likelihood has no slope to follow. "
            "Give it plausible values to start from."
        )
    H, guessable = model.observation[0], masks["observation"] & (len(model.observation) == 1)
    series, state = np.sqrt(scale), state_steps(model, guessable, scale)
    moves: dict[str, Any] = {"transition": 0.0, "observation": 0.0}  # from the chain to the guess
    if guessable.any():
        moves["observation"] = loadings(H, guessable, y, series, state) - H
    guessed = model._replace(observation=model.observation + moves["observation"])
    centre, offsets = centres(model, guessed, masks, y, series, state)
    if (held := guessable & ~masks["observation_offset"][:, None]).any():
        rest = offsets["observation_offset"] - moves["observation"] @ centre
        moves["observation"] += to_levels(rest, held, centre, state, len(y))
        guessed = model._replace(observation=model.observation + moves["observation"])
    moves |= offsets | {"initial_mean": (centre - model.initial_mean) * ~model.flat}

    found = []
    for name in filter(named.__contains__, _ENTRIES):
        unit, pivot = series if name.startswith("observation") else state, None
        if name in OFFSETS:
            pivot = masks[OFFSETS[name]][:, None] * centre
            unit = unit[:, None] / np.hypot(state, centre - pivot) / 4
        found.append(FreeEntries(name, masks[name], getattr(model, name), moves[name], unit, pivot))
    return found, guessed


def _shape(model: StateSpace, name: str) -> tuple[int, ...]:
    return getattr(model, name).shape[name in STACKS :]
