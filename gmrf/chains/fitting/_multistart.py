"""Where the searches of a fit start, for likelihoods that have several maxima."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, product

import numpy as np
from scipy.linalg import solve_toeplitz

from gmrf._types import Floats
from gmrf.chains.fitting._objective import Objective
from gmrf.chains.fitting._periodogram import Cycle, cell, cycles
from gmrf.chains.fitting._shapes import FreeShape
from gmrf.chains.fitting._unknowns import FreeCoefficients, FreeEntries
from gmrf.chains.fitting.batch import fit_variances
from gmrf.chains.kalman import residuals, rows_of
from gmrf.inference import Effort, Maximum, Multistart, Optimum, partial_correlations

# Where an autoregression starts: its first partial correlation, and the logarithms of a factor on
# its variance and of one on the other process variances.
_ROLES = (
    (0.97, 2.0, -6.0),  # in place of a level
    (-0.3, 1.0, -2.0),  # in place of the noise
    (-0.9, 1.0, 0.0),  # as an alternation
    (-0.99, -3.0, 0.0),  # as a faint and steady alternation
)
# Cycles are sought beside the other parts, in part of their place and in all of it: the logarithm
# of a factor on those parts' process variances, and the number of searches.
_CYCLE_ROLES = ((0.0, 5), (-3.0, 2), (-12.0, 1))
# Where an ARIMA beside other parts starts: its first partial correlations, and the logarithm of a
# factor on the other process variances.
_ARMA_ROLES = ((0.95, 0.3, -6.0), (-0.8, -0.6, 0.0), (0.5, -0.6, 0.0), (0.0, 0.9, 0.0))
_LOG_VARIANCES = (-3.0, 0.0, 3.0, 6.0)  # above its guess, tried for each other shape of a part
_DIAGONALS = (0.9, 0.3, -0.7)  # where the free diagonal of a transition starts
_TOLERANCE, _RANKING = 1e-6, 1e-3  # relative errors: of the result, and enough to rank maxima
_FIRST_PEAKS, _STEADY_PAIRS = 4, 6  # of steady cycles: that get a partner, and that get a search
_LARGE_SHARE = -1.0  # a log variance, over its guess, that makes up much of each step of y
# F is clear if without it the residuals' portmanteau statistic is so many times larger.
_CLEAR, _LAGS = 4.0, 10
_PLATEAU = 8.0  # further below its guess, a log variance has too little slope to start from


class _Search(Multistart):
    objective: Objective

    def search(self, start: Floats, effort: Effort) -> Maximum:
        if found := fit_variances(self.objective.whole, start, self.lower, self.upper):
            self.evaluations += found.evaluations
            return found._replace(value=found.value + self.objective.log_jacobian)
        return super().search(start, effort)


def highest_maximum(objective: Objective) -> Optimum:
    """Climbs from the likeliest start, and then roughly from those near other maxima."""
    search = _Search(objective, objective.parameters)
    precise = Effort(_TOLERANCE, max_evaluations=500 + 30 * len(search.start))
    rough, finished = precise._replace(tolerance=_RANKING), None
    starts, autoregressions, shapes, transition = [search.start], [], [], None
    if (given := np.array([one.others[0] for one in objective.parameters], float)).any():
        starts.append(_off_plateaus(objective, given).clip(search.lower, search.upper))
    for part, span in objective.whole.parts:
        if isinstance(part, FreeCoefficients):
            autoregressions.append(_AutoregressionStarts(objective, search, part, span))
        elif isinstance(part, FreeEntries) and part.fields[0] == "transition":
            starts, transition = starts + _transition_starts(objective, part, span), (part, span)
        elif isinstance(part, FreeShape):
            shapes.append((part, span))
    if len(starts) > 1:
        starts.sort(key=objective.value, reverse=True)

    if shapes:
        search.refine(starts[0], rough)
    elif not autoregressions:
        finished = search.refine(starts[0], precise)
    if transition and not _is_clear(objective, search.theta, *transition):
        for start in starts[1:]:
            search.try_start(start, rough)
    # Where every variance vanishes, the fit is exact already.
    exact = (
        shapes
        and (var := objective.variances()).any()
        and (search.theta <= search.lower)[var].all()
    )
    current = search.start.copy()
    for part, span in () if exact else shapes:
        for start in _shape_starts(objective, search, part, span):
            search.try_start(start.clip(search.lower, search.upper), rough._replace(margin=1))
    for _, span in shapes:
        current[span] = search.theta[span]
    for ar in autoregressions:
        # Cycles start near their maxima, so they go first, and later searches can give up early.
        first = ar.cycle_starts(current, rough) + starts + ar.role_starts(current)
        for start in chain(first, ar.steady_starts()):
            search.try_start(start, rough._replace(margin=max(1, ar.order - 1)))
        starts, current[ar.own] = [], search.theta[ar.own]  # the next takes what is left
    for start in _likelier_without_a_variance(objective, search):
        search.try_start(start, rough)
    if "observation" in objective.whole.fields:
        for start in _with_a_noise_restored(objective, search):
            search.try_start(start, rough._replace(least_gain=_RANKING))
    if (top := search.best) is not finished:
        assert top is not None
        found = search.refine(top.x, precise)
        if found.value < top.value + _RANKING and top.converged:  # on a ridge, with nothing left
            search.best = found._replace(converged=True)
    return search.optimum()


def _likelier_without_a_variance(objective: Objective, search: Multistart) -> Iterator[Floats]:
    """A slope's noise can follow a cycle, at a maximum far below that where a level's does."""
    process = objective.variances("transition_var")
    large = (process & (search.theta > _LARGE_SHARE)).nonzero()[0]
    for i in large if np.count_nonzero(process) > 1 else ():
        theta, shares = search.theta.copy(), np.exp(search.theta) * process
        total, shares[i] = shares.sum(), 0.0
        theta += process * math.log(total / shares.sum())  # the others take its share
        theta[i] = search.lower[i]
        if search.best is not None and objective.value(theta) > search.best.value:
            yield theta


def _with_a_noise_restored(objective: Objective, search: Multistart) -> Iterator[Floats]:
    """A noise can vanish while the loadings are still wrong, and then has no slope to return by."""
    for i in objective.variances("noise_var").nonzero()[0]:
        if search.theta[i] < -_PLATEAU:
            yield np.where(np.arange(len(search.theta)) == i, _LARGE_SHARE, search.theta)


def _off_plateaus(objective: Objective, theta: Floats) -> Floats:
    return np.where(objective.variances(), np.maximum(theta, -_PLATEAU), theta)


def _transition_starts(objective: Objective, part: FreeEntries, span: slice) -> list[Floats]:
    F, starts = objective.whole.model.transition.mean(axis=0), []
    for diagonal in _DIAGONALS:
        theta = np.zeros(len(objective.parameters))
        theta[span] = (diagonal * np.eye(len(F)) - F)[part.mask] / part.unit
        starts.append(objective.generic(theta))
    return starts


def _is_clear(objective: Objective, theta: Floats, part: FreeEntries, span: slice) -> bool:
    """Whether a lone state's F removes far more autocorrelation than the maximum leaves.

    Its other maxima come from a faint signal, or from one that it does not follow. Several states
    often have others even where the residuals are white.
    """
    if (likelihood := objective.whole).model.k > 1:
        return False

    def portmanteau(theta: Floats) -> float:
        try:
            model, start = likelihood.chain(theta).on_steps()
            e = residuals(model, start, rows_of(model, likelihood.y))
        except np.linalg.LinAlgError:
            return math.nan
        e[np.isnan(e)] = 0.0
        e /= np.maximum(np.linalg.norm(e, axis=0), 1e-100)
        return len(e) * np.square([e[h:].T.dot(e[:-h]) for h in range(1, _LAGS + 1)]).sum()

    without = theta.copy()
    without[span] -= likelihood.arrays(theta)["transition"].mean() / part.unit
    return portmanteau(without) > _CLEAR * (portmanteau(theta) + _LAGS)


def _shape_starts(
    objective: Objective, search: Multistart, part: FreeShape, span: slice
) -> list[Floats]:
    """Other shapes, with the variances at their guesses and the other shapes at their best."""
    base, kinds = (
        np.where(objective.variances(), 0.0, search.theta),
        {one.kind for one in part.named},
    )
    names = [one.name for one in part.given if one.kind == "var"]
    own = np.array([one.name in names for one in objective.parameters])
    others = objective.variances("transition_var") & ~own

    def at(log_var: float = 0.0, rest: float = 0.0, **numbers: float) -> Floats:
        theta = base + log_var * own + rest * others
        theta[span] = part.at(**numbers)
        return theta

    def likeliest(**numbers: float) -> Floats:
        logs = product(_LOG_VARIANCES, (0.0, -5.0)[: 1 + others.any()])
        return max((at(*pair, **numbers) for pair in logs), key=objective.value)

    if "range" in kinds:
        return [likeliest(range=x) for x in np.geomspace(2 * part.gap, part.span, 4)]
    if "period" in kinds:
        # The given period when steady, and the peaks that the other parts leave.
        given = next(one.value for one in part.named if one.kind == "period")
        rest = objective.whole.chain(_off_plateaus(objective, np.where(own, -np.inf, search.theta)))
        found, unit = cycles(rest, objective.whole.y, [])[:3], cell(rest.dt)
        peaks = [(2 * np.pi * unit / np.clip(x.angle, 1e-3, 3.1), x.decay / unit) for x in found]
        peaks.insert(0, (given, 0.02 / part.gap))
        return [likeliest(period=period, damping=np.exp(-decay)) for period, decay in peaks]
    if "damping" in kinds:
        return [likeliest(damping=x) for x in (0.5, 0.98)]
    starts = [at(0.0, rest, ar=ar, ma=ma) for ar, ma, rest in _ARMA_ROLES if kinds & {"ar", "ma"}]
    seasonal = bool(kinds & {"seasonal_ar", "seasonal_ma"})
    return [at(seasonal_ar=0.9, seasonal_ma=0.7)] * seasonal + starts


class _AutoregressionStarts:
    """It can pass for a level, noise, an alternation or cycles, and each has its maximum."""

    def __init__(
        self, objective: Objective, search: Multistart, part: FreeCoefficients, span: slice
    ) -> None:
        self.objective, self.search, self.part, self.span = objective, search, part, span
        self.order, names = len(part.origin), np.array([one.name for one in objective.parameters])
        self.var = names == part.name.removesuffix("coef") + "var"
        self.own = self.var | (names == part.name)
        self.others = objective.variances("transition_var") & ~self.var
        self.absent = search.start  # the best point without this autoregression, once it is known

    def role_starts(self, base: Floats) -> list[Floats]:
        return [self._at(base + shift * self.others, [first], own) for first, own, shift in _ROLES]

    def cycle_starts(self, base: Floats, effort: Effort) -> list[Floats]:
        """At the likeliest cycles in what the best chain without this autoregression leaves."""
        if self.order == 1:
            return []
        objective, search, start = self.objective, self.search, self._at(base, [0.0], -np.inf)
        lower, upper = (np.where(self.own, start, bound) for bound in (search.lower, search.upper))
        self.absent = base = search.search_within(lower, upper, start, effort).x
        chosen: dict[tuple[Cycle, ...], Floats] = {}
        for shift, count in _CYCLE_ROLES[: None if self.others.any() else 1]:
            theta = base + shift * self.others
            known = list(dict.fromkeys(one for group in chosen for one in group))
            new = cycles(objective.whole.chain(theta), objective.whole.y, known)
            groups: list[tuple[Cycle, ...]] = [(one,) for one in new[: 2 * count]]
            if self.order > 2:  # room for a second cycle, or for a real pole
                real = [one for one in new if one.real]
                pool = dict.fromkeys(new[: min(2 * count, 6)] + real[:2] + known[:2])
                groups += [pair for pair in combinations(pool, 2) if pair not in chosen]
                count += 2
            theta = _off_plateaus(objective, theta)
            starts = [(group, self._at_cycles(theta, group)) for group in groups]
            chosen.update(sorted(starts, key=lambda one: -objective.value(one[1]))[:count])
        return list(chosen.values())

    def steady_starts(self) -> Iterator[Floats]:
        """Two cycles that do not fade: each of the highest peaks, with those that it leaves.

        They are found when the first is read, and take the noise from the best point by then.
        """
        if self.order < 3:
            return
        objective, y = self.objective, self.objective.whole.y
        theta = _off_plateaus(objective, np.where(self.others, self.absent, self.search.theta))

        def peaks(theta: Floats, *known: Cycle) -> list[Cycle]:
            return cycles(objective.whole.chain(theta), y, known, steady=True)

        starts: dict[frozenset[int], Floats] = {}
        for first in peaks(self._at(theta, [0.0], -np.inf))[:_FIRST_PEAKS]:
            if self.order == 3 and not first.real:  # only a real pole fits beside it
                faint = first.var / math.sqrt(len(y))
                seconds = [first._replace(angle=angle, var=faint) for angle in (0, np.pi)]
            else:
                seconds = peaks(self._at_cycles(theta, [first]), first)
            for pair in product([first], seconds):
                frequencies = frozenset(round(one.angle * len(y) / np.pi) for one in pair)
                starts.setdefault(frequencies, self._at_cycles(theta, pair))
        yield from sorted(starts.values(), key=objective.value, reverse=True)[:_STEADY_PAIRS]

    def _at_cycles(self, base: Floats, group: Sequence[Cycle]) -> Floats:
        """The Yule–Walker fit to their sum."""
        cov = np.sum([one.autocovariance(self.order, len(group) > 1) for one in group], axis=0)
        partials = partial_correlations(solve_toeplitz(cov[:-1], cov[1:]))
        given = self.objective.whole.model.stationary_var[self.part.first, self.part.first]
        guess = [one.transform.origin for one in self.objective.parameters] @ self.var
        own = np.log(cov[0] / given) - guess
        return self._at(base, [0.0] if partials is None else partials.tolist(), own)

    def _at(self, base: Floats, partials: list[float], own: float) -> Floats:
        """``base`` with these partials, and a log variance ``own`` above the guess."""
        theta = np.where(self.var, own, base)
        theta[self.span] = -self.part.origin
        theta[self.span][: len(partials)] += np.arctanh(partials)
        return theta.clip(self.search.lower, self.search.upper)
