"""Maximum likelihood: the terms are integrated out, and the fixed effects join the search.

Laplace's determinant then covers the terms alone, and depends on the fixed effects through the
weights. So their estimate is not the joint mode, and their Hessian is not the field's.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._labels import Labels
from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.field import GMRF
from gmrf.inference import (
    IDENTITY,
    EvidencePoint,
    LaplaceEvidence,
    Optimum,
    Parameter,
    solved_field,
)
from gmrf.latent._model import LatentModel
from gmrf.latent._search import find_hyperparameters
from gmrf.linalg import compact, dense
from gmrf.priors import FlatPrior, StackedPrior

_STEP = 2e-4  # of differences: on the scale of the search, or in standard errors for a fixed effect
_GAIN = 1e-7  # left unrealised, which is 0.0003 standard errors
_LEAST_EIGENVALUE = 1e-14  # of a correlation matrix, below which it is rounding


class LikelihoodMaximum(NamedTuple):
    """Var x is that of ``posterior``, which holds θ fixed, plus ``spread @ spread.T``."""

    optimum: Optimum  # in θ alone
    posterior: GMRF
    spread: Floats
    theta_spread: Floats  # likewise for θ: zero where it is held, on a boundary or undetermined
    hyper_sd: Floats
    parameters: int  # estimated, with the fixed effects


def maximum_likelihood(model: LatentModel, report: Callable[[float], object]) -> LikelihoodMaximum:
    """``report`` is called with the value after each evaluation."""
    likelihood, count = MarginalLikelihood(model), len(model.parameters)
    found = find_hyperparameters(likelihood, report, _GAIN)  # type: ignore[arg-type]
    model.evidence.error = likelihood.evidence.error
    best, inside = found.point, model.free & ~found.on_boundary[:count]
    information = _profiled(best.information, count)[0]
    directions = model.directions(information, inside)
    H, k = likelihood.hessian(best, directions), len(directions)

    profile, follows = _profiled(H, k)  # the latter is ∂γ̂/∂θ
    theta = found.theta[:count]
    errors, root = model.errors_from(profile, theta, directions)
    moves = best.sensitivity[:, :count] @ directions.T + best.sensitivity[:, count:] @ follows

    point = best._replace(theta=theta, gradient=best.gradient[:count], information=information)
    optimum = found._replace(
        parameters=model.parameters,
        theta=theta,
        point=point,
        on_boundary=found.on_boundary[:count],
        at_lower=found.at_lower[:count],
    )
    return LikelihoodMaximum(
        optimum,
        likelihood.posterior(best, H[k:, k:]),
        np.vstack([moves, likelihood.basis @ follows]) @ root,
        directions.T @ root,
        errors,
        int(likelihood.free.sum()),
    )


class MarginalLikelihood:
    """A `LatentModel` for the search, in θ and then γ. The fixed effects are origin + basis @ γ.

    The origin is the joint mode at the first guess, and a unit of γ is the standard error that one
    row would leave there. So steps in γ suit a search that is made for logarithms.
    """

    def __init__(self, model: LatentModel) -> None:
        self.design, self.family = model.design, model.family
        self._model, joint = model, model.evidence
        self._count, self._n = len(model.parameters), model.design.first_flat
        A, n, p = joint.gram.A, self._n, model.design.n - self._n
        require_memory(40.0 * p * model.design.n, f"Maximising over {p:,} fixed effects", _ADVICE)

        first, own = model.split(model.start)
        start = joint.quick_newton.rough_mode(joint.prior_at(first), own)
        self._origin, X = start.x[n:], compact(A[:, n:])
        covariance = A.shape[0] * start.covariance.solve(np.eye(n + p, p, -n))[n:]
        self.basis: Any = _root(covariance, diagonal=sp.issparse(X))

        assert isinstance(joint.prior, StackedPrior)
        prior = StackedPrior([*joint.prior.parts[:-1], FlatPrior(0)])
        labels = Labels(n, lambda: model.design.labels()[:n])
        offset = joint.newton.offset + X @ self._origin
        self.evidence = LaplaceEvidence(
            prior,
            A[:, :n],
            self.family,
            offset,
            labels,
            joint.newton.rows,
            X @ self.basis,
            joint.engine,
        )
        self.evidence.first = start.x[:n]
        self.parameters = [*model.parameters, *[Parameter("", IDENTITY, 0.0, open_ended=True)] * p]
        self.start = np.r_[model.start, np.zeros(p)]
        self.free = np.r_[model.free, np.ones(p, bool)]

    def at(
        self, theta: Floats, near: EvidencePoint | None = None, *, curvature: bool = True
    ) -> EvidencePoint:
        evaluate = partial(self.evidence.at, theta, near, curvature=curvature)
        return self._model.with_prior(evaluate, theta[: self._count])

    def hessian(self, best: EvidencePoint, directions: Floats) -> Floats:
        """Minus the Hessian along some ``directions`` in θ, and in γ, by differences."""
        (k, count), p = directions.shape, len(self.free) - self._count
        rows = np.zeros((k + p, count + p))
        rows[:k, :count], rows[k:, count:] = directions, np.eye(p)
        H = rows @ best.information @ rows.T
        with suppress(np.linalg.LinAlgError):  # the search ended at the edge of the models
            # Unless the weights move with the fixed effects, the information is their Hessian.
            if self._n and not self.family.quadratic:
                H[k:, k:] = self.evidence.column_hessian(best, _STEP / np.sqrt(H.diagonal()[k:]))
            for j in range(k):
                there = self.at(best.theta + _STEP * rows[j], best, curvature=False)
                H[:, j] = rows @ (best.gradient - there.gradient) / _STEP
        H[:k, k:] = H[k:, :k].T
        if np.linalg.eigvalsh(H[k:, k:] + H[k:, k:].T).min(initial=1) <= 0:  # not at a maximum
            H[k:, k:] = best.information[count:, count:]
        return (H + H.T) / 2

    def posterior(self, best: EvidencePoint, hessian: Floats) -> GMRF:
        """The terms given the fixed effects, times a normal for those with this precision in γ."""
        joint, count, marginal = self._model.evidence, self._count, self.evidence
        x = np.r_[best.mode.x, self._origin + self.basis @ best.theta[count:]]
        prior = joint.prior_at(best.theta)
        P = joint.gram.posterior(prior.matrix, best.mode.weights)
        if self._n and len(hessian) and not self.family.quadratic:
            X, Zt, weights = marginal.columns, marginal.gram.At, best.mode.weights
            pulls = X * weights[:, None]
            implied = dense(pulls.T @ X) + dense(Zt @ pulls).T @ best.sensitivity[:, count:]
            inverse = np.linalg.inv(dense(self.basis))
            extra = inverse.T @ (hessian - implied) @ inverse
            i, j = np.indices(extra.shape).reshape(2, -1) + self._n
            P = P.plus(sp.csc_array(((extra + extra.T).ravel() / 2, (i, j)), (P.n, P.n)))
        natural = prior.updated(P, prior.J)
        return solved_field(natural, joint.covariance(natural), x)


_ADVICE = 'Use terms.iid for many levels, or method="reml".'


def _root(covariance: Floats, *, diagonal: bool) -> Any:
    """R with RRᵀ = ``covariance``, or only its ``diagonal``, which keeps a design sparse."""
    sds = np.sqrt(covariance.diagonal())
    if diagonal:
        return sp.diags_array(sds)
    values, axes = np.linalg.eigh(covariance / np.outer(sds, sds))
    return sds[:, None] * axes * np.sqrt(values.clip(_LEAST_EIGENVALUE))


def _profiled(information: Floats, k: int) -> tuple[Floats, Floats]:
    """The information on the first k parameters with the others at their best, and their slopes."""
    cross = information[k:, :k]
    follows: Any = -np.linalg.solve(information[k:, k:], cross)
    return information[:k, :k] + cross.T @ follows, follows
