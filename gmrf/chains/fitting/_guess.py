"""Units and starting values from the data, so that a fit follows a change of units or origin."""

from collections.abc import Sequence

import numpy as np

from gmrf._types import Bools, Floats
from gmrf.chains._covariance import eigen
from gmrf.chains._model import StateSpace
from gmrf.chains._parameters import NamedValue, Parameters
from gmrf.chains.forms import model_generator

_SHARE = 0.5  # of a series' steps that the guessed loadings leave to its noise
_LEAST_SPREAD = 1e-6  # of the mean squared step, since a straight line's steps have no variance
_DEFLATION = 0.9  # of a principal component; the rest keeps later columns of H away from zero


def step_variances(y: Floats) -> Floats:
    """The variance of each series from one observed value to the next, or a stand-in."""
    scale = np.ones(y.shape[1])
    for i, series in enumerate(y.T):
        seen = series[~np.isnan(series)]
        if len(seen) > 1:
            steps = seen[1:] - seen[:-1]
            if (size := np.abs(steps).max() or abs(seen[0])) and not 1e-140 < size < 1e140:
                raise ValueError(f"y moves by {size:.0e}, too far from 1 to square. Rescale it.")
            square = steps @ steps / len(steps)
            scale[i] = max(square - (steps.sum() / len(steps)) ** 2, _LEAST_SPREAD * square)
            scale[i] = scale[i] or seen[0] ** 2 or 1.0
    return scale


def effects(model: StateSpace, noise: Floats, scale: Floats) -> Floats:
    """The share of ``scale`` that each row of process variances adds when y first feels it."""
    F, H = _mean(model.transition), model.observation
    H = H[0] if len(H) == 1 else np.sqrt((H**2).mean(axis=0))
    found = np.zeros(len(noise))
    for _ in range(model.k):
        found = np.where(found > 0, found, (noise @ H.T**2 / scale).max(axis=1))
        if found.all():
            break
        H = H @ F
    return found


def typical_gap(dt: Floats | None) -> float:
    """The median of those between different times, or the shorter of two."""
    if dt is None or not dt.any():
        return 1.0
    return float(np.quantile(dt[dt > 0], 0.5, method="lower"))


def effects_in_time(
    model: StateSpace,
    parameters: Parameters,
    variances: Sequence[NamedValue],
    scale: Floats,
    dt: Floats,
) -> Floats:
    """As `effects`, over a typical gap. A stationary part counts whole, whatever its range."""
    gap, noises = np.array([typical_gap(dt)]), []
    for one in variances:
        alone = [x._replace(value=0.0) if x.kind == "var" and x != one else x for x in parameters]
        F, Q = model_generator(model, tuple(alone)).links(gap)
        states = np.arange(model.k)
        stationary = model.stationary_var.diagonal() * (one.first <= states) * (states < one.last)
        noises.append(np.maximum(Q[0].diagonal(), stationary))
    return effects(model._replace(transition=F), np.array(noises), scale)


def state_steps(model: StateSpace, free: Bools, scale: Floats) -> Floats:
    """Each state's typical step: from y through the loadings that are not ``free``, else from Q."""
    fixed = model._replace(observation=model.observation * ~free)
    felt = effects(fixed, np.eye(model.k), scale)
    squares, var = _mean(model.transition) ** 2, _mean(model.transition_var).diagonal()
    for _ in range(np.count_nonzero(var == 0)):  # a lag has no noise of its own
        var = np.where(var > 0, var, squares @ var)
    return np.sqrt(np.divide(1, felt, out=np.where(var > 0, var, 1.0), where=felt > 0))


def loadings(H: Floats, free: Bools, y: Floats, series: Floats, state: Floats) -> Floats:
    """H with its ``free`` entries from the principal components of the series that they load."""
    scores = np.where(np.isnan(y), 0.0, (y - _seen_mean(y)) / series)
    scores /= np.where((norms := np.linalg.norm(scores, axis=0)) > 0, norms, 1.0)
    rest, found = scores.T @ scores, H.copy()
    for j in np.flatnonzero(free.any(axis=0)):
        loaded = free[:, j] | (H[:, j] != 0)
        values, vectors = eigen(rest * np.outer(loaded, loaded))
        column = vectors[:, -1] * np.sqrt(abs(values[-1]))
        rest -= _DEFLATION * np.outer(column, column)
        fixed = H[:, j] * ~free[:, j]
        column *= np.copysign(1, column @ np.sign(fixed if fixed.any() else H[:, j]))
        found[:, j] = np.where(free[:, j], column * series / state[j] * (1 - _SHARE) ** 0.5, fixed)
    return found


def centres(
    model: StateSpace,
    guessed: StateSpace,
    masks: dict[str, Bools],
    y: Floats,
    series: Floats,
    state: Floats,
) -> tuple[Floats, dict[str, Floats]]:
    """The states' typical level m, and the changes of the model's offsets that suit it.

    m solves those of Hm + d = mean(y) and Fm + c = m that no free entry could satisfy instead.
    """
    H, drift = _mean(guessed.observation), np.eye(model.k) - _mean(model.transition)
    level, c = _seen_mean(y - model.observation_offset[: len(y)]), _mean(model.transition_offset)
    loose = [masks["observation_offset"], masks["transition_offset"] | masks["transition"].any(1)]
    weight = ~np.concatenate(loose) / np.concatenate([series, state])
    A, b = weight[:, None] * np.vstack([H, drift]) * state, weight * np.concatenate([level, c])
    m = state * np.linalg.lstsq(A, b)[0]
    rest = level - _mean(model.observation) @ m
    return m, {"observation_offset": rest, "transition_offset": drift @ m - c}


def to_levels(rest: Floats, free: Bools, centre: Floats, state: Floats, steps: int) -> Floats:
    """The least change of H's ``free`` entries by which Hm gains the ``rest`` of each series' mean.

    It fades for a level m within the √T steps that a state wanders anyway.
    """
    levers = free * (centre / state)
    return (rest / (np.vecdot(levers, levers) + steps))[:, None] * levers / state


def _mean(stack: Floats) -> Floats:
    return stack.sum(axis=0) / len(stack)


def _seen_mean(y: Floats) -> Floats:
    return np.nansum(y, axis=0) / np.maximum((~np.isnan(y)).sum(axis=0), 1)
