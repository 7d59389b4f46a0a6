"""The Laplace approximation of log p(y | θ), its exact gradient, and a cheap curvature.

With the mode x, the prior precision Q and Σ = (Q + AᵀWA)⁻¹, all on the support,

    L = ℓ(x) − ½ xᵀQx + ½ log det Q + ½ log det Σ + ½ (flat directions) log 2π,
    ∂L = ½ ∂ log det Q − ½ tr(Σ ∂Q) − ½ (x − s)ᵀ ∂Q x                    in the prior's parameters,
    ∂L = ∂ℓ − ½ diag(AΣAᵀ)ᵀ ∂w − ½ (As)ᵀ ∂score                          in the likelihood's,
    ∂L = Xᵀ(score − ½ diag(AΣAᵀ) ∘ ∂w/∂η + ½ WAs)                         in fixed coefficients.

The mode moves with θ, and W with it. That is the term in s = ΣAᵀ(diag(AΣAᵀ) ∘ ∂w/∂η).
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._config import resolve_engine
from gmrf._labels import Labels
from gmrf._types import EPS, Floats, Sparse
from gmrf.field import (
    Constraints,
    Covariance,
    Density,
    EstimatedCovariance,
    Natural,
    SmallInverter,
    Split,
)
from gmrf.inference._evidence import log_evidence
from gmrf.inference._newton import Mode, Newton
from gmrf.inference._prior import Derivative, ParametricPrior, Precision
from gmrf.inference.likelihoods import Likelihood, ParameterDerivatives
from gmrf.linalg import Gram, Pattern, Symmetric, dense, inner, times

_LINEAR = 1.0  # a step in θ over which the mode moves about linearly
# A search does not end on a long step in θ, unless that is a jump to a bound. So Newton's method
# may end on this times its square.
_SLACK, _JUMP = 2e-3, 2.5
_FEW_COLUMNS = 12


def newton_for(
    prior: Natural, A: Sparse, family: Likelihood, offset: Floats, rows: Sequence[Any]
) -> tuple[Newton, Natural, Floats]:
    """For any field as the prior. With it come what its ``mode`` takes: the prior, and θ."""

    def covariance(natural: Natural) -> Covariance:
        density = Density(natural)
        if density.flat is not None:
            _ = density.mode  # refuses a density that grows along a flat direction
        return density.covariance

    theta = np.array([parameter.start for parameter in family.parameters(1.0)])
    informative = family.derivatives(family.guess(), theta)[1] != 0
    prior = prior.informed_by(A if informative.all() else A[informative])
    newton = Newton(Gram(prior.matrix.pattern, A), family, offset, rows, covariance)
    return newton, prior, theta


class EvidencePoint(NamedTuple):
    """In the order that `maximize` reads."""

    value: float
    gradient: Floats
    information: Floats  # positive semidefinite, and near minus the Hessian
    rounding: float  # roughly, the error of the value and the gradient
    theta: Floats
    mode: Mode
    sensitivity: Any = None  # ∂x/∂θ at the mode, n × len(θ)
    # Under expectation propagation: sites for a point nearby, or none for Gaussian data.
    start: Floats = np.empty((2, 0))
    converged: bool = True


class LaplaceEvidence:
    """For x from ``prior`` and data on η = Ax + Xβ + offset.

    θ is the prior's, then the family's, and then β, if there are such ``columns`` X. The data must
    determine the prior's flat directions. ``labels`` and ``rows`` name the variables and the rows.
    """

    first: Floats | None = None  # where Newton's method starts, if no point is near
    # On the iterative engine, a search sets these. It repeats its last point with other seeds, and
    # leaves the Monte Carlo error.
    probes, seed = 16, 0
    error: Any = None

    def __init__(
        self,
        prior: ParametricPrior,
        A: Sparse,
        family: Likelihood,
        offset: Floats,
        labels: Labels,
        rows: Sequence[Any],
        columns: Any = None,
        engine: str | None = None,
    ) -> None:
        self.prior, self.family, self.gram = prior, family, Gram(prior.pattern, A)
        self.columns = np.empty((len(offset), 0)) if columns is None else columns
        self._offset, self._rows = offset, rows
        self._labels, C = labels, prior.constraints
        self.engine = resolve_engine(engine)
        self._constraints = Constraints(C, np.zeros(C.shape[0])) if C.shape[0] else None

    @property
    def newton(self) -> Newton:
        return Newton(self.gram, self.family, self._offset, self._rows, self.covariance)

    @property
    def quick_newton(self) -> Newton:
        """For a search, which asks only for what a small field's dense inverse gives."""
        small = self.engine != "iterative" and SmallInverter.suits(self.prior.constraints)
        return self.newton._replace(covariance=self._dense_covariance) if small else self.newton

    @cached_property
    def _inverter(self) -> SmallInverter:
        return SmallInverter(self.gram.pattern, self.prior.constraints)

    def _dense_covariance(self, natural: Natural) -> Any:
        return self._inverter(natural) or self.covariance(natural)

    def covariance(self, natural: Natural) -> Covariance:
        """As a variance vanishes, its block's constrained directions become null to rounding."""
        if self.engine == "iterative":
            return EstimatedCovariance(natural, self.probes, self.seed)
        return Covariance(natural, nearly_null=True)

    def prior_field(self, precision: Precision) -> Natural:
        Q = Symmetric(self.prior.pattern, precision.values)
        return Natural(Q, np.zeros(Q.n), self._labels, self.engine, self._constraints)

    def prior_at(self, theta: Floats) -> Natural:
        """``theta`` may go on past the prior's own."""
        return self.prior_field(self.prior.precision(theta[: len(self.prior.parameters)]))

    def at(
        self, theta: Floats, near: EvidencePoint | None = None, *, curvature: bool = True
    ) -> EvidencePoint:
        """Costs a few factorizations, or one for Gaussian data, and one selected inversion.

        Without ``curvature``, the information is that of ``near``, which saves a solve an entry.
        """
        family, count = self.family, len(self.prior.parameters)
        precision = self.prior.precision(theta[:count])
        prior, own = self.prior_field(precision), theta[count : len(theta) - self.columns.shape[1]]
        if self.seed and near is not None:  # only the probes differ
            mode = near.mode._replace(covariance=self.covariance(near.mode.natural))
        else:
            mode = self._mode(prior, theta, near)
        x, eta, split = mode.x, mode.eta, mode.covariance.split()
        variances, tilt, s, As = self._through_weights(mode, own, split)
        value = self.value(family.log_likelihood(eta, own), precision, mode)
        value -= inner(tilt, mode.last_step) / 2  # brings log det Σ up to the mode

        slopes = family.parameter_derivatives(eta, own)
        gradient = self.prior_slopes(precision, x, x - s, split)
        for d in slopes:
            through_weights = inner(variances, d.weights) + inner(As, d.score)
            gradient.append(d.log_density.sum() - through_weights / 2)
        if self.columns.shape[1]:
            gradient.extend(self._column_slopes(mode, tilt, As))

        if near is None or (curvature and not self.seed):
            information, sensitivity = self.curvature(mode, precision, slopes)
        else:
            information, sensitivity = near.information, near.sensitivity
        # Σᵢ PᵢᵢSᵢᵢ bounds how much the factor magnifies rounding.
        sizes = inner(mode.natural.matrix.diagonal(), np.abs(split.S[self.gram.pattern.diagonal]))
        sizes += inner(prior.matrix.diagonal(), x**2) + inner(np.abs(mode.weights), eta**2) ** 0.5
        return EvidencePoint(
            value, np.array(gradient), information, EPS * sizes, theta, mode, sensitivity
        )

    def value(self, log_likelihood: float, precision: Precision, mode: Mode) -> float:
        penalty = inner(mode.x, times(self.prior.pattern.compressed(precision.values), mode.x))
        logdets = precision.logdet, mode.covariance.logdet()
        return log_evidence(log_likelihood, penalty, *logdets, self.prior.flat)

    def column_hessian(self, point: EvidencePoint, steps: Floats) -> Floats:
        """Minus the Hessian in β, by differences of its gradient over these ``steps``."""
        count, last = len(self.prior.parameters), len(point.theta) - len(steps)
        prior, own, slopes = self.prior_at(point.theta), point.theta[count:last], []
        for step in np.diag(steps):
            mode = self._mode(prior, point.theta + np.r_[np.zeros(last), step], point)
            _, tilt, _, As = self._through_weights(mode, own, mode.covariance.split())
            slopes.append(self._column_slopes(mode, tilt, As))
        return (point.gradient[last:] - np.reshape(slopes, (len(steps),) * 2)) / steps[:, None]

    def _mode(self, prior: Natural, theta: Floats, near: EvidencePoint | None) -> Mode:
        newton, last = self.quick_newton, len(theta) - self.columns.shape[1]
        if last < len(theta):
            newton = newton._replace(offset=newton.offset + self.columns @ theta[last:])
        x = self.first if near is None else self._follow(near, theta)
        step = 0 if near is None else np.abs(theta - near.theta).max(initial=0)
        if step < _JUMP:
            slack = _SLACK * min(step, _LINEAR) ** 2
            newton = newton._replace(tolerance=max(newton.tolerance, slack))
        return newton.mode(prior, theta[len(self.prior.parameters) : last], x)

    def row_variances(self, weights: Floats, split: Split) -> Floats:
        """diag(AΣAᵀ), or its mean in each row where the gradient needs no more."""
        if not self.family.quadratic or np.count_nonzero(weights != weights[0]):
            return split.row_forms(self.gram)
        gram, (S, U, Z) = self.gram, split
        low = inner(gram.A @ U, gram.A @ Z) if U.shape[1] else 0.0
        return np.full(len(weights), (inner(S, gram.unweighted) - low) / len(weights))

    def _through_weights(self, mode: Mode, own: Floats, split: Split) -> tuple[Floats, ...]:
        """The rows' variances, their product with ∂w/∂η, s and As."""
        variances, m = self.row_variances(mode.weights, split), len(mode.eta)
        if self.family.quadratic or not len(mode.x):
            return variances, np.zeros(m), np.zeros(len(mode.x)), np.zeros(m)
        tilt = variances * self.family.weight_slope(mode.eta, own, mode.weights)
        gram = self.gram
        s = mode.covariance.rough_solve(gram.transposed_times(tilt)[:, None])[:, 0]
        return variances, tilt, s, gram.times(s)

    def _column_slopes(self, mode: Mode, tilt: Floats, As: Floats) -> Floats:
        return self.columns.T @ (mode.score - (tilt - mode.weights * As) / 2)

    def _follow(self, near: EvidencePoint, theta: Floats) -> Floats:
        """The mode at ``theta``, to first order if that is close."""
        step, count = theta - near.theta, len(theta) - self.columns.shape[1]
        if near.sensitivity is None or np.abs(step[:count]).max(initial=0) > _LINEAR:
            return near.mode.x
        return near.mode.x + np.einsum("nk,k->n", near.sensitivity, step)

    def _blocks(self, precision: Precision) -> Iterator[tuple[Derivative, slice, Pattern]]:
        """Each derivative, with the variables and the pattern of its block."""
        for derivative in precision.derivatives:
            start, pattern = derivative.block or (0, self.prior.pattern)
            yield derivative, slice(start, start + pattern.n), pattern

    def prior_slopes(self, precision: Precision, x: Floats, y: Floats, split: Split) -> list[float]:
        """½ (∂ log det Q − tr(Σ ∂Q) − yᵀ ∂Q x), for each of the prior's parameters."""
        (S, U, Z), starts, slopes = split, self.prior.pattern.indptr, []
        on_prior = S[self.gram.prior_positions]
        for derivative, span, pattern in self._blocks(precision):
            trace = inner(on_prior[starts[span.start] : starts[span.stop]], derivative.values)
            if U.shape[1]:
                trace -= inner(pattern.matrix(derivative.values) @ Z[span], U[span])
            form = inner(y[span], times(pattern.compressed(derivative.values), x[span]))
            slopes.append((derivative.logdet - trace - form) / 2)
        return slopes

    def curvature(
        self,
        mode: Mode,
        precision: Precision,
        slopes: list[ParameterDerivatives],
        repeats: Any = 1.0,
    ) -> tuple[Floats, Floats]:
        """The information, and ∂x/∂θ.

        With V = W − WAΣAᵀW and F the change in the working response that each variance explains,
        the average information is ½ FᵀVF (Gilmour, Thompson and Cullis, 1995). A family's other
        parameters get the outer product of their scores over the rows' ``repeats``, and β gets
        XᵀVX. A precise search corrects that scale as it goes, but a rough one must have it.
        """
        gram, X, w = self.gram, self.columns, mode.weights[:, None]
        changes = np.zeros((len(mode.x), count := len(precision.derivatives)))  # −Q⁻¹ ∂Q x
        F = np.zeros((len(w), last := count + len(slopes)), order="F")
        for k, (derivative, span, _) in enumerate(self._blocks(precision)):
            changes[span, k] = -derivative.relative(mode.x[span, None])[:, 0]
            F[:, k] = gram.times(changes[:, k])
        own = dict(enumerate(slopes, count))
        scored = [k for k, d in own.items() if d.working_variance is None]
        # Where the information takes E[w] for w, the sensitivity needs a column of its own.
        inexact = [k for k in own if k not in scored]
        for k in inexact:
            F[:, k] = own[k].working_variance * mode.score
        pushes = w * F
        for k in scored:
            pushes[:, k] = -own[k].score
        pulls = np.empty((len(mode.x), len(inexact) + last))
        for j, push in enumerate([*(-own[k].score for k in inexact), *pushes.T]):
            pulls[:, j] = gram.transposed_times(push)
        if X.shape[1]:
            pulls = np.hstack([pulls, dense(gram.At @ (weighted := X * w))])
        solved = mode.covariance.rough_solve(pulls)
        moves = solved[:, len(inexact) :]
        explained = _product(pulls[:, len(inexact) :], moves)
        moves[:, :count] -= changes
        for j, k in enumerate(inexact):
            moves[:, k] = solved[:, j]

        shared = np.zeros((last, last))  # with β, which is profiled out and then put back
        if X.shape[1]:
            cross = _product(X, pushes) - explained[last:, :last]
            fixed = _semidefinite(_product(X, weighted) - explained[last:, last:], w)
            shared = cross.T @ np.linalg.solve(fixed, cross)
        explained = explained[:last, :last] + shared
        information = _product(F, pushes) - explained
        for k in scored:
            information[k] = information[:, k] = 0
        information = _semidefinite(information, w) / 2
        scores = [own[k].log_density for k in scored]
        if self.family.mimics_eta:  # the part of each score that is a shift of η gets FᵀVF
            shifts = pushes[:, scored] / np.maximum(w, np.finfo(float).tiny)
            block = np.ix_(scored, scored)
            information[block] = _product(shifts, pushes[:, scored]) - explained[block]
            scores = [s - shift * mode.score for s, shift in zip(scores, shifts.T, strict=True)]
        for (j, a), (k, b) in product(zip(scored, scores, strict=True), repeat=2):
            information[j, k] += inner(a, b / repeats)
        if X.shape[1]:
            rows = np.hstack([information + shared, cross.T]), np.hstack([cross, fixed])
            information = np.vstack(rows)
        return information, -moves


def _semidefinite(M: Floats, weights: Floats) -> Floats:
    """M, made symmetric. Negative weights may have left it indefinite."""
    M = (M + M.T) / 2
    if weights.min() >= 0:
        return M
    curvatures, axes = np.linalg.eigh(M)
    return (axes * np.abs(curvatures)) @ axes.T


def _product(A: Any, B: Any) -> Floats:
    """AᵀB. A few columns leave BLAS's threads asleep."""
    if sp.issparse(A) or A.shape[1] > _FEW_COLUMNS:
        return dense(A.T @ B)
    return np.einsum("ni,nj->ij", A, B)
