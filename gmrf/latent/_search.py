"""Find the hyperparameters: from the first guess, and from others if there may be another maximum.

In one variance, the evidence is a sum over directions, each with a single maximum. The sum has
several only if the data inform those directions very unequally: groups of different sizes, the
frequencies of a correlated term, or what two similar terms share and what tells them apart.
Choosing the starts costs no evaluation, and a well determined model gets none.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, log_expit

from gmrf._types import Floats
from gmrf.inference import Effort, EvidencePoint, Optimum
from gmrf.latent._design import Effect
from gmrf.latent._estimated import EvidenceSearch
from gmrf.latent._model import LatentModel
from gmrf.linalg import selection

# Tolerances are in standard errors, and their squares in log evidence.
_GAIN, _GAIN_A_ROW = 1e-10, 3e-12  # left unrealised, since rounding grows with the rows
# Two terms that can stand in for each other leave a curved ridge that is all but level.
_ALONG_A_RIDGE = Effort(0.01, max_evaluations=150)
_TRIAL = Effort(0.1, max_evaluations=25, least_gain=_ALONG_A_RIDGE.tolerance**2, rejoins=True)

# Standard errors on the scale of the search.
_VAGUE = 0.5  # past which a term may have another maximum
_UNSETTLED = 1.5
_VANISHED = 5.0

_STRONG = 25.0  # information on a log variance, which is about half the degrees of freedom in use
_LEAST_INFORMATION = 1e-4  # keeps the standard error of a vanished term finite
_LEAST_LEFT = 1e-3  # of the residual sum of squares, which one term alone must not take to zero
_UNEVEN = 8.0  # the ratio of the largest group's weight to the smallest's
_SIMILAR = 0.5  # the cosine between two terms
_SAME = 1e-9  # nearer to 1 than this, a cosine is that of equal columns
_RAISE, _LOWER = 2.0, 5.0  # log variances, from the first guess


def find_hyperparameters(
    model: LatentModel, report: Callable[[float], object], gain: float = _GAIN
) -> Optimum:
    """``report`` is called with the value after each evaluation. ``gain`` may be left over."""

    def objective(theta: Floats, near: EvidencePoint | None) -> EvidencePoint:
        point = model.at(theta, near)
        report(point.value)
        return point

    search = EvidenceSearch(objective, model.parameters, model.evidence, smooths=True)
    precise = Effort(np.sqrt(max(gain, _GAIN_A_ROW * len(model.family.y))), max_evaluations=40)
    search.climb([precise, _ALONG_A_RIDGE], _TRIAL, partial(other_starts, model, distant=False))
    optimum = search.optimum()
    for effect in model.design.effects:
        if has_vanished(effect, optimum):  # which takes its other hyperparameters with it
            optimum.on_boundary[effect.theta] = model.free[effect.theta]
    return optimum


def has_vanished(effect: Effect, optimum: Optimum) -> bool:
    """Whether its variance is on the boundary at zero."""
    return effect.structure.has_variance and optimum.at_lower[effect.theta.start]


def other_starts(model: LatentModel, best: EvidencePoint, distant: bool) -> Iterator[Floats]:
    """Each changes what one term does, or one set of similar terms, and leaves the rest.

    An integral walks along each weak variance anyway, so it wants only the ``distant`` starts.
    """
    first, errors = model.start, _errors(model, best)
    scaled = [e for e in model.design.effects if e.structure.has_variance and e.var is None]
    contested = np.zeros(len(first), bool)
    count, (batch, *others) = len(model.evidence.prior.parameters), model.design.batches or [[]]
    # Inside its bounds, a lone grouping has other maxima only if its levels are uneven, and then
    # only below this one or where `_other_peaks` shows them.
    settled = not (others or any(e.structure.correlated for e in batch))
    settled = settled and errors[:count].max(initial=0) < _UNSETTLED
    for group, lift in () if settled else _similar(model, scaled):
        start = best.theta.copy()
        for effect in group:
            start[effect.theta], contested[effect.theta] = first[effect.theta], True
            start[effect.theta.start] += lift + _RAISE
        yield start

    for effect in model.design.effects:
        k, structure = effect.theta.start, effect.structure
        weak = not structure.has_variance or best.information[k, k] < _STRONG
        if weak and not settled and errors[effect.theta].max(initial=0) > _VAGUE:
            yield from _other_shapes(model, effect, best)
        if not structure.has_variance or not model.free[k]:
            continue
        # However sure of a trend, a walk may have taken a faster signal for noise.
        values = [value for value in model.parameters[k].others if value > best.theta[k] + 2]
        uneven = structure.correlated and (len(scaled) > 1 or not structure.smooth)
        if not structure.correlated:
            weights = model.evidence.gram.diagonal(best.mode.weights, effect.variables)
            uneven = weights.max() > _UNEVEN * weights[weights > 0].min(initial=np.inf)
            values += _other_peaks(effect, best, weights) if uneven else []
        vanished = errors[k] > _VANISHED
        doubtful = weak and not distant and (uneven or contested[k] or vanished)
        if doubtful and not (settled or structure.smooth) and best.theta[k] < first[k] + _RAISE:
            values.append(first[k] + _RAISE)
        for value in values:
            start = best.theta.copy()
            start[effect.theta], start[k] = first[effect.theta], value
            yield start
        if doubtful and not vanished:
            # Without this term, one that has vanished may explain the same signal better.
            start = np.where(errors > _VANISHED, first, best.theta)
            start[k] = min(start[k], first[k]) - _LOWER
            yield start

    # A family's parameter that has run off to a simpler family may fit better far from that.
    own = model.family.parameters(1.0)
    for k in range(count, count + len(own)) if len(own) > 1 else ():
        if errors[k] > _VANISHED:
            start = first.copy()
            start[k] += _RAISE * np.sign(first[k] - best.theta[k])
            yield start


def _errors(model: LatentModel, point: EvidencePoint) -> Floats:
    """Rough standard errors."""
    free, errors = model.free, np.zeros(len(model.free))
    curvature = point.information[np.ix_(free, free)] + _LEAST_INFORMATION * np.eye(free.sum())
    errors[free] = np.sqrt(np.abs(np.linalg.inv(curvature).diagonal()))
    return errors


def _other_shapes(model: LatentModel, effect: Effect, best: EvidencePoint) -> Iterator[Floats]:
    """Other correlations or ranges."""
    own, has_variance = effect.theta, effect.structure.has_variance
    for k in range(own.start + has_variance, own.stop):
        for value in model.parameters[k].others if model.free[k] else ():
            start = best.theta.copy()
            start[own] = model.start[own]
            # From a larger variance, the first steps lead back to the shape already found.
            start[own.start] -= 1.5 * has_variance
            start[k] = value
            yield start


def _similar(model: LatentModel, effects: list[Effect]) -> Iterator[tuple[list[Effect], float]]:
    """Sets of terms with nearly the same columns, and a lift of their log variances.

    With c the cosine between AᵢAᵢᵀ and AⱼAⱼᵀ, only a share 1 − c of either term is its own. To fit
    a signal there, both variances must be 1 / (1 − c) times the first guess, and mostly cancel.
    """
    if len(effects) < 2:
        return
    gram, owners = model.evidence.gram, np.full(model.evidence.gram.pattern.n, len(effects))
    for i, effect in enumerate(effects):
        owners[effect.variables] = i
    blocks = selection(owners, len(effects) + 1)[:, :-1]
    products = (blocks.T @ gram.pattern.matrix(gram.unweighted**2) @ blocks).toarray()
    sizes = np.sqrt(products.diagonal().clip(np.finfo(float).tiny))
    gaps = 1 - products / np.outer(sizes, sizes)
    count, sets = connected_components(sp.csr_array(gaps < 1 - _SIMILAR))
    for members in (np.flatnonzero(sets == s) for s in range(count)):
        if len(members) > 1:
            within = gaps[np.ix_(members, members)]
            yield [effects[i] for i in members], -np.log(within[within > _SAME].min(initial=1))


def _other_peaks(effect: Effect, best: EvidencePoint, weights: Floats) -> list[float]:
    """Other maxima in an independent term's log variance t, with all other effects held.

    A level of weight w then has one datum, z = x(w + e⁻ᵗ)/√w, and keeps s = expit(t + log w) of
    it. With the noise profiled out of m rows, 2L = Σ log(1 − s) − m log(1 − Σ z²(s − ŝ)/m).
    """
    found, seen, m = best.theta[effect.theta.start], weights > 0, len(best.mode.eta)
    w, x = weights[seen], best.mode.x[effect.variables][seen]
    logs, bins = np.unique(np.round(np.log(w), 1), return_inverse=True)
    counts, squares = np.bincount(bins), np.bincount(bins, (x * (w + np.exp(-found))) ** 2 / w)
    grid = np.arange(-logs[-1] - 4, -logs[0] + 8, 0.25)
    ratios = grid[:, None] + logs
    left = 1 - (expit(ratios) - expit(found + logs)) @ squares / m
    twice = log_expit(-ratios) @ counts - m * np.log(left.clip(_LEAST_LEFT))
    rises = np.diff(twice, prepend=-np.inf, append=-np.inf) > 0
    peaks = grid[rises[:-1] & ~rises[1:]]
    return [t for t in peaks if abs(t - max(found, grid[0])) > 1] if len(peaks) > 1 else []
