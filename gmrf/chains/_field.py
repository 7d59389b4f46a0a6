"""A chain over T steps as a field with a banded precision."""

from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import block_diag

from gmrf._errors import NotPositiveDefiniteError
from gmrf._labels import Labels
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints, Sparse
from gmrf.chains._covariance import require_definite, standardized
from gmrf.chains._model import ChainPart, StateSpace
from gmrf.chains._sum import restricted
from gmrf.chains.forms import differences
from gmrf.chains.kalman import Observations, accumulate

if TYPE_CHECKING:
    from gmrf.field import GMRF

_LARGEST_PATH = 1e100  # products of larger null vectors could overflow
_NO_PRECISION = (
    "Without that the states have no joint precision matrix, and are no GMRF. "
    "smooth, sample and loglik do not need one."
)


def prior(model: StateSpace, steps: int, index: Any = None, *, observed: bool = False) -> "GMRF":
    """A component whose other states are only its lags has one variable a step: its own value."""
    from gmrf.field import GMRF

    size = 160 * steps * model.k**2
    require_memory(size, f"The precision of {steps:,} steps", "smooth needs less.")
    lagged, kept = _lagged(model)
    if lagged:
        others = np.setdiff1d(kept, firsts := [one.first for one in lagged])
        parts = [_of_values(model, one, steps) for one in lagged]
        groups = list(np.array(firsts)[:, None])
        if len(others):
            parts.append(_of_states(restricted(model, (), others)[0], steps, observed))
            groups.append(others)
        precisions, shifts, spaces = zip(*parts, strict=True)
        times = len(kept) * np.arange(steps)[:, None]
        places = [(times + kept.searchsorted(states)).ravel() for states in groups]
        order = np.concatenate(places).argsort()
        P, J = sp.block_diag(precisions, "csr")[order][:, order], np.concatenate(shifts)[order]
        paths = None if any(one is None for one in spaces) else block_diag(*spaces)[order]
    else:
        P, J, paths = _of_states(model, steps, observed)
    labels = None if index is None else _labels(index, [model.states[i] for i in kept])
    null_space = None if paths is None or not paths.size else paths
    return GMRF((P + P.T) / 2, J, labels=labels, null_space=null_space)


def posterior(model: StateSpace, rows: Observations, index: Any = None) -> "GMRF":
    """Exact observations become constraints."""
    steps, y = len(rows.y), rows.y.ravel()
    noise_var = np.broadcast_to(rows.R, rows.y.shape).ravel()
    A = _blocks(rows.H[..., _lagged(model)[1]], steps)
    field, noisy = prior(model, steps, index, observed=True), noise_var > 0
    if noisy.all():
        return field.observe(y, A, noise_var=noise_var)
    if noisy.any():
        field = field.observe(y[noisy], A[noisy], noise_var=noise_var[noisy])
    exact = ~(noisy | np.isnan(y))
    return field.constrain(A[exact], y[exact])


def _labels(index: Any, states: list[str]) -> Any:
    """Pairs (t, state), listed when first needed. A field must see repeated ones to refuse them."""
    if not getattr(index, "is_unique", True):
        return list(product(index, states))
    return Labels(len(index) * len(states), partial(product, index, states))


def _lagged(model: StateSpace) -> tuple[list[ChainPart], Ints]:
    """The components that are autoregressions of their own values, and the states that remain."""
    lagged, kept = [], np.ones(model.k, bool)
    for one in model.components:
        noises = model.transition_var[0].diagonal()[one.first : one.last]
        season = one.kind == "seasonal" and model.flat[one.first : one.last].all()
        known = season or one.kind in ("ar", "arima")
        if known and one.size > 1 and noises[0] and not noises[1:].any():
            lagged.append(one)
            kept[one.first + 1 : one.last] = False
    return lagged, np.flatnonzero(kept)


def _of_values(model: StateSpace, one: ChainPart, steps: int) -> tuple[Sparse, Floats, Floats]:
    """P, J and the null space of a series whose differences are a stationary autoregression."""
    from scipy.signal import lfilter  # slow to import

    from gmrf import priors

    i, delta = one.first, np.ones(1)
    coef, var = model.transition[0, i, i : one.last], model.stationary_var[i, i]
    if one.kind == "arima":
        delta = differences(*map(int, one.options[:3]))
        coef = model.transition[0, i : one.last - len(delta) + 1, i]
    elif one.kind == "seasonal":
        coef, var, delta = np.zeros(1), model.transition_var[0, i, i], np.ones(one.size + 1)
    d, n, lags = len(delta) - 1, steps - len(delta) + 1, np.flatnonzero(delta)
    paths = lfilter([1.0], delta, np.eye(steps, min(d, steps) + 1), axis=0)[:, :-1]
    if n < 1:
        return sp.csr_array((steps, steps)), np.zeros(steps), paths
    D = sp.diags_array(list(delta[lags]), offsets=list(d - lags), shape=(n, steps), format="csr")
    weighted = D.T @ priors.ar(n, np.trim_zeros(coef, "b") if coef.any() else 0.0, var).P
    mean = model.initial_mean[i] * (one.kind == "arima")
    return weighted @ D, weighted @ np.full(n, mean), paths


def _of_states(model: StateSpace, steps: int, observed: bool) -> tuple[Sparse, Floats, Any]:
    """With Dx the noises x[t+1] − Fx[t] and W their precision: P = DᵀWD, J = DᵀW offsets."""
    k, flat, (F, Q, offset) = model.k, model.flat, model.links(steps)
    W = np.zeros((steps, k, k))
    if not flat.all():
        proper = np.ix_(~flat, ~flat)
        var = (model.initial_var + model.stationary_var)[proper]
        names = [name for name, skip in zip(model.states, flat, strict=True) if not skip]
        W[0][proper] = _inverse(var[None], "initial_var", names)[0]
    offsets = np.empty((steps, k))
    offsets[0], offsets[1:] = model.initial_mean, offset
    if steps > 1:
        W[1:] = _inverse(Q, "transition_var", model.states)
    D = sp.eye_array(steps * k, format="csr") - _blocks(F, steps, below=1)
    weighted = D.T @ _blocks(W, steps)
    paths: Any = _flat_paths(model, steps)
    if observed and not np.abs(paths).max(initial=0) < _LARGEST_PATH:
        paths = None  # the rows bound an explosive chain, so its posterior does without them
    elif not np.isfinite(paths).all():
        raise NotPositiveDefiniteError(
            f"From a flat start the states overflow within {steps:,} steps. Give initial_var."
        )
    return weighted @ D, weighted @ offsets.ravel(), paths


def _inverse(cov: Floats, name: str, states: Any) -> Floats:
    require_definite(cov, name, states, strictly=True, advice=_NO_PRECISION)
    std, corr = standardized(cov)
    return np.linalg.inv(corr) / std[:, :, None] / std[:, None, :]


def _blocks(stack: Floats, steps: int, below: int = 0) -> Sparse:
    """The matrix with these blocks on its diagonal, or on the one below."""
    _, m, n = stack.shape
    data = np.broadcast_to(stack, (steps - below, m, n))
    starts = np.maximum(np.arange(steps + 1) - below, 0)
    parts = data.copy(), np.arange(steps - below), starts
    matrix = sp.bsr_array(parts, shape=(steps * m, steps * n), blocksize=(m, n)).tocsr()
    matrix.eliminate_zeros()
    return matrix


def _flat_paths(model: StateSpace, steps: int) -> Floats:
    """The paths without noise from each flat state, which span the prior's null space."""
    paths = np.zeros((steps, model.k, model.flat.sum()))
    paths[0] = np.eye(model.k)[:, model.flat]
    accumulate(model.transition, paths)
    return paths.reshape(steps * model.k, paths.shape[2])
