"""The variances, and a family's parameters, that maximise Laplace's approximation of the evidence.

The gradient is that of the working rows, less a term for the weights, which move with the mode:
with s = ΣZᵀ(diag(ZΣZᵀ) ∘ ∂w/∂η), it is as in `inference.LaplaceEvidence`.
"""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import block_diag

from gmrf._types import EPS, Bools, Floats, Ints
from gmrf.inference import Likelihood, Parameter, Scored, Scoring, WeightedRows, fisher_scoring
from gmrf.linalg import row_products
from gmrf.regression._solution import Solution
from gmrf.regression._system import estimate_solve
from gmrf.regression.glm._search import Mode, ModeSearch
from gmrf.regression.variances import GroupEvidence, Variances, first_variances, highest, notice_of

_RANGE = 60.0  # of a variance's logarithm, around its start
# For up to so many entries of X, in standard errors: the search's last step, and the modes on the
# way. That step is taken, and leaves a tenth of itself or less.
_TOLERANCES = {2.5e5: (1e-4, 1e-6), 2e6: (1e-2, 1e-3), math.inf: (0.1, 1e-2)}
# With so many dense rows, s moves a variance by under 1%, and a sample of them gives it well.
_ROWS_A_COLUMN, _SAMPLE = 100, 10**4
_FEW_DIRECTIONS = 100  # that the rows decide; with more, the evidence falls long before it rises
# Of the rarer side's weight: what counts as separated, for one of three or more classes. Between
# two, the weak prior would cost the credible intervals some coverage.
_FEW_WRONG = 0.1


class FamilyEstimate(NamedTuple):
    """The family's parameters, and the information that earlier rows gave on them."""

    theta: Floats
    information: Floats

    @classmethod
    def first(cls, parameters: list[Parameter]) -> "FamilyEstimate":
        return cls(np.array([p.start for p in parameters]), np.zeros((len(parameters),) * 2))

    def pooled(self, other: "FamilyEstimate") -> "FamilyEstimate":
        both = self.information + other.information
        pull = other.information @ (other.theta - self.theta)
        return FamilyEstimate(self.theta + np.linalg.pinv(both) @ pull, both)


class Learned(NamedTuple):
    variances: Variances
    family: FamilyEstimate


class _SeparableError(Exception):
    """A mode classifies every row rightly, so the evidence hardly bounds the variances.

    Each log τ then gets the weak prior 1 / (1 + τ/τ₀), around the τ₀ that gives η a variance of 1.
    """


class _ModePoint(NamedTuple):
    x: Floats
    parts: GroupEvidence
    information: Floats  # on the family's parameters
    separates: bool


def learn(search: ModeSearch, x: Floats, before: Learned | None) -> tuple[Learned, Mode]:
    """From what was learned ``before`` the new rows, and the point ``x``."""
    prior, survey, count = search.prior, search.source.survey, len(search.prior.given)
    spread = survey.level_sums[1] / (survey.sampled or 1.0)
    spread = spread or 1.0 if survey.family.has_units else 1.0
    own = search.source.outcome.parameters(len(prior.labels) > prior.d, survey.family, spread / 2)
    earlier, known = before.family if before else FamilyEstimate.first(own), ~np.isnan(prior.given)
    free = np.append(~known, [p.fixed is None for p in own]).astype(bool)

    def variances(theta: Floats) -> Any:
        values = np.where(known, prior.given, np.exp(theta[:count]))
        return values if prior.groups else float(values[0])

    def mode_at(theta: Floats, near: _ModePoint | None, *tolerance: float) -> Mode:
        ratio = prior.ratio(variances(theta), 1.0)
        return search.mode(ratio, theta[count:], near.x if near else x, *tolerance)

    firsts = first_variances(prior, survey.spreads, spread)
    start = np.log(np.where(known, 1.0, firsts[0]))
    guesses = [before.variances.prior] if before else firsts
    starts = [np.append(np.log(np.where(known, 1.0, v)), earlier.theta) for v in guesses]
    if not free.any():
        return Learned(Variances(variances(start), 1.0), earlier), mode_at(starts[0], None)
    lower = np.minimum(np.append(start - _RANGE, [p.lower for p in own]), starts[0])
    upper = np.maximum(np.append(start + _RANGE, [p.upper for p in own]), starts[0])
    size = math.inf if search.estimates else getattr(search.source.X, "size", 1e6)  # or chunks
    tolerance, precision = next(both for most, both in _TOLERANCES.items() if size <= most)

    def scores_at(is_separable: bool, theta: Floats, near: _ModePoint | None) -> Scoring:
        scores = _scores(search, mode_at(theta, near, precision), theta[count:], earlier, free)
        if scores.point.separates and not (is_separable or before):
            raise _SeparableError
        ratios = np.where(known, 0.0, is_separable * np.exp(theta[:count] - start))  # τ/τ₀
        scores.gradient[:count] -= ratios / (1 + ratios)
        return scores._replace(value=scores.value - np.log1p(ratios).sum())

    def climb(is_separable: bool, theta: Floats) -> Scored:
        scores, is_variance = partial(scores_at, is_separable), np.arange(len(free)) < count
        return fisher_scoring(scores, theta, (lower, upper), is_variance, tolerance)

    try:
        found = highest(partial(climb, False), starts)
    except _SeparableError:
        found = highest(partial(climb, True), starts)
    last, values = found.last.point, variances(found.theta)
    errors = np.where(known, 0.0, values) * last.parts.errors(found)[:count]
    error = errors if prior.groups else float(errors[0])
    result = Variances(values, 1.0, notice=notice_of(prior, found), prior_error=error)
    family = FamilyEstimate(found.theta[count:], last.information)
    return Learned(result, family), mode_at(found.theta, last)


def _scores(
    search: ModeSearch, mode: Mode, theta: Floats, earlier: FamilyEstimate, free: Bools
) -> Scoring:
    solution, prior, source = mode.solution, search.prior, search.source
    parts, count, n = GroupEvidence(mode.system, solution, 1.0), len(prior.given), len(prior.labels)
    job = partial(_row_terms, solution, parts.traces.probes, theta, any(free[count:]))
    terms = source.total(job, operator.add)
    pulls, wrong, slopes = terms[:n], terms[n, 0], terms[n, 1:]
    s = estimate_solve(solution.solver, pulls[:, :1])[:, 0]
    held = earlier.information @ (theta - earlier.theta)
    own = terms[n + 1 :, 1:] + earlier.information
    by_variance = parts.penalties - parts.gamma - prior.totals(s[: prior.d] * parts.pull)
    gradient = np.append(by_variance, 2 * (slopes - held) - s @ pulls[:, 1:]) / 2

    def information(which: Ints) -> Floats:
        groups, others = which[which < count], which[which >= count] - count
        C = own[np.ix_(others, others)] + EPS * np.eye(len(others))
        if not len(groups):
            return C
        B = parts.information(groups, parts.penalties, parts.gamma, prior.ranks)
        return np.append(B, C.diagonal()) if B.ndim == 1 else block_diag(B, C)

    value: Any = math.nan
    if (factored := solution.solver.factored) is not None:
        logdets = prior.logdet(mode.ratio) - factored.logdet()
        value = mode.value + (logdets - held @ (theta - earlier.theta)) / 2
    lowest = np.where(free, np.append(parts.lowest(), np.full(len(theta), -np.inf)), 0)
    allowed = _FEW_WRONG * source.survey.bounded.min() * (len(source.outcome.classes) > 2)
    separates = wrong <= allowed and parts.gamma.sum() < _FEW_DIRECTIONS
    point = _ModePoint(mode.x, parts, own, separates)
    return Scoring(value, np.where(free, gradient, 0), information, lowest, point)


def _row_terms(
    solution: Solution, probes: Any, theta: Floats, learns: bool, X: Any, rows: WeightedRows
) -> Floats:
    """A column for s and one for each of the family's parameters.

    Its rows are Zᵀ(v ∘ ∂w/∂η) or Zᵀ∂score; then ∂ℓ − ½ vᵀ∂w; then the products of the ∂ℓ.
    In place of ∂ℓ, the first column has the weight of the rows that η does not separate.
    """
    (m, d), k, n = X.shape, len(theta), solution.solver.n
    columns = np.zeros((m, 1 + k))  # the first has each row's variance v until it is used
    if probes is None:
        many = max(_ROWS_A_COLUMN * n, _SAMPLE)
        stride = 1 if learns or sp.issparse(X) else m // many or 1
        columns[::stride, 0] = stride * solution.forms(X[::stride] if stride > 1 else X)
    else:
        both = np.hstack(probes)
        levels = both[d:].sum(axis=0) - solution.x_offset @ both[:d]

    def job(span: slice, family: Likelihood) -> Floats:
        eta, w, v = solution.predict(part := X[span]), rows.weights[span], columns[span, 0]
        if probes is not None:
            v = row_products(*np.hsplit(part @ both[:d] + levels, 2)) / probes[0].shape[1]
        at = eta + rows.offset[span]
        weights, sums = family.derivatives(at, theta)[1], np.zeros((1 + k, 1 + k))
        v = v * w * (weights > 0)
        columns[span, 0] = v * family.weight_slope(at, theta, weights)
        sums[0, 0] = w[~family.is_monotone(eta)].sum()
        if learns:
            derivatives = family.parameter_derivatives(at, theta)
            scores = np.array([one.log_density for one in derivatives])
            columns[span, 1:] = np.transpose([w * one.score for one in derivatives])
            sums[0, 1:] = scores @ w - [(v * one.weights).sum() / 2 for one in derivatives]
            sums[1:, 1:] = (scores * w) @ scores.T
        return sums

    sums, total = sum(rows.each(job)), columns.sum(axis=0)
    pulls = np.vstack([X.T @ columns - solution.x_offset[:, None] * total, total])
    return np.vstack([pulls[:n], sums])
