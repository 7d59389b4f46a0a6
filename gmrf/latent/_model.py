"""A model's hyperparameters, and the objective that they maximise."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._checks import as_number
from gmrf._errors import listing
from gmrf._labels import Labels
from gmrf._types import Bools, Floats, Sparse
from gmrf.inference import EvidencePoint, LaplaceEvidence, Likelihood
from gmrf.latent._coefficients import CoefficientPrior
from gmrf.latent._design import Design
from gmrf.latent._guess import first_guesses, require_identifiable
from gmrf.priors import StackedPrior

_STEP = 2e-4  # of differences, on the scale of the search
_PRIOR_ROUNDING = 1e-15  # relative, which a second difference must not take for curvature
_SINGULAR = 1e-10  # an eigenvalue of the scaled information that is zero but for rounding
_INVOLVED = 1e-2  # the share of a hyperparameter in such directions that leaves it undetermined
_LEAST_CURVATURE = 1e-3  # in scaling the Hessian, so that a flat direction stays flat


class LatentModel:
    """The evidence plus the user's log prior. ``theta`` is on the scale of the search.

    Of the user's ``priors``, those on fixed effects are kept as ``normals``. The evidence is then
    that of the field less ``origin``, which has mean zero.
    """

    def __init__(
        self,
        design: Design,
        seen: Bools,
        family: Likelihood,
        offset: Floats,
        rows: Sequence[Any],
        log_prior: Callable[[pd.Series], float] | None,
        priors: Mapping[str, Any],
    ) -> None:
        A = design.A if seen.all() else design.A[seen]
        self.design, self.family, self.log_prior = design, family, log_prior
        prior, self.parameters = first_guesses(design, A, family, offset)
        self.names = pd.Index([p.name for p in self.parameters], dtype=object)
        if self.names.has_duplicates:
            twice = self.names[self.names.duplicated()].tolist()
            raise ValueError(f"Two hyperparameters are called {listing(twice)}. Rename the term.")
        self.free = np.array([p.fixed is None for p in self.parameters], bool)
        self.start = np.array([p.start for p in self.parameters])
        if log_prior is None and not priors:
            require_identifiable(design, A, self.free)
        self.normals = {name: priors[name] for name in design.fixed.names if name in priors}
        self.origin = np.zeros(design.n)
        if self.normals:
            normal = CoefficientPrior(design, self.normals)
            prior, self.origin = StackedPrior([*prior.parts[:-1], normal]), normal.origin
            offset = offset + A @ self.origin
        self.evidence = LaplaceEvidence(
            prior, A, family, offset, Labels(design.n, design.labels), rows
        )
        self.log_volume = design.log_volume()

    @cached_property
    def reported(self) -> Sparse:
        """From the field to the fixed effects, and then to each term at its levels."""
        design = self.design
        return sp.vstack([design.fixed_effects(), *map(design.values, design.effects)], "csr")

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """The prior's θ and the family's, along the last axis."""
        count = len(self.evidence.prior.parameters)
        return theta[..., :count], theta[..., count:]

    def values(self, theta: Floats) -> Floats:
        """The hyperparameters as the user sees them."""
        first, own = self.split(theta)
        values = np.concatenate([self.evidence.prior.natural(first), self.family.natural(own)])
        values[~self.free] = [p.fixed for p in self.parameters if p.fixed is not None]
        return values

    def own_slope(self, theta: Floats, k: int) -> float:
        """Of one of the ``values``, in its own entry of θ."""
        step = _STEP * (np.arange(len(theta)) == k)
        return float(self.values(theta + step)[k] - self.values(theta - step)[k]) / (2 * _STEP)

    def hyper(self, theta: Floats) -> pd.Series:
        return pd.Series(self.values(theta), index=self.names, name="estimate")

    def prior_at(self, theta: Floats) -> float:
        if self.log_prior is None:
            return 0.0
        value = self.log_prior(self.hyper(theta))
        if np.ndim(value) == 0 and value == -np.inf:
            raise np.linalg.LinAlgError(f"log_prior is -inf at {self.hyper(theta).to_dict()}.")
        return as_number(value, "The result of log_prior")

    def at(self, theta: Floats, near: EvidencePoint | None = None) -> EvidencePoint:
        return self.with_prior(partial(self.evidence.at, theta, near), theta, self.log_volume)

    def with_prior(
        self, evaluate: Callable[[], EvidencePoint], theta: Floats, constant: float = 0.0
    ) -> EvidencePoint:
        """``evaluate()``, plus a constant and the log prior. Its θ may go on past ``theta``."""
        if self.log_prior is None:
            point = evaluate()
            return point._replace(value=point.value + constant)
        # The user's function is a black box, but a cheap one.
        centre, steps = self.prior_at(theta), _STEP * np.diag(self.free)
        up, down = (np.array([self.prior_at(theta + s) for s in side]) for side in (steps, -steps))
        bend = np.maximum(2 * centre - up - down - _PRIOR_ROUNDING * abs(centre), 0) / _STEP**2
        point = evaluate()
        rest = 0, len(point.theta) - len(theta)
        return point._replace(
            value=point.value + constant + centre,
            gradient=point.gradient + np.pad((up - down) / (2 * _STEP), rest),
            information=point.information + np.diag(np.pad(bend, rest)),
        )

    def confounded(self, best: EvidencePoint, inside: Bools) -> list[str]:
        """Hyperparameters that change the model in the same way, or not at all."""
        inside = inside & ~np.array([p.open_ended for p in self.parameters], bool)
        information = best.information[np.ix_(inside, inside)]
        sizes = np.sqrt(
            np.where(information.diagonal() > best.rounding, information.diagonal(), np.inf)
        )
        curvatures, axes = np.linalg.eigh(information / np.outer(sizes, sizes))
        involved = np.square(axes[:, curvatures < _SINGULAR]).sum(axis=1) > _INVOLVED
        return [self.parameters[k].name for k in np.flatnonzero(inside)[involved]]

    def standard_errors(self, best: EvidencePoint, on_boundary: Bools) -> tuple[Floats, Floats]:
        """Those of ``hyper``, and how far θ moves for a standard error along each axis.

        From the Hessian, by differences of the exact gradient, and the delta method.
        """
        directions = self.directions(best.information, self.free & ~on_boundary)
        try:
            slopes = [self.at(best.theta + _STEP * row, best).gradient for row in directions]
            H = (best.gradient - np.reshape(slopes, directions.shape)) @ directions.T / _STEP
            errors, root = self.errors_from(H, best.theta, directions)
        except np.linalg.LinAlgError:  # the search ended at the edge of the valid models
            return np.where(self.free, np.nan, 0.0), np.empty((len(self.free), 0))
        return errors, directions.T @ root

    def directions(self, information: Floats, inside: Bools) -> Floats:
        """Rows that span θ[inside], along which differences resolve the Hessian.

        A slope far from zero ties its variance and correlation to the intercept's variance, far
        more closely than differences along θ's own axes could show.
        """
        rows = np.eye(len(inside))
        for batch in self.design.batches:
            own = np.arange(batch[0].theta.start, batch[-1].theta.stop)
            if batch[1:] and inside[own].all():
                curvatures, axes = np.linalg.eigh(information[np.ix_(own, own)])
                rows[np.ix_(own, own)] = (axes / np.sqrt(curvatures.clip(1))).T
        return rows[inside]

    def errors_from(self, H: Floats, theta: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """Those of ``hyper``, and R with RRᵀ = H⁻¹ but for any ridge.

        H is minus the Hessian along the ``directions``.
        """
        errors, inside = np.where(self.free, np.nan, 0.0), directions.any(axis=0)
        if not inside.any():
            return errors, np.empty((0, 0))
        steps = _STEP * directions
        up, down = ([self.values(theta + s) for s in side] for side in (steps, -steps))
        D = np.subtract(up, down)[:, inside] / (2 * _STEP)
        sizes = np.sqrt(np.maximum(H.diagonal(), _LEAST_CURVATURE))
        curvatures, axes = np.linalg.eigh((H + H.T) / 2 / np.outer(sizes, sizes))
        # Along a ridge, the data say nothing. The differences leave an error near their step.
        axes, ridge = axes / sizes[:, None], curvatures < 5 * _STEP
        root, shares = axes[:, ~ridge] / np.sqrt(curvatures[~ridge]), np.square(axes.T @ D)
        lost = shares[ridge].sum(axis=0) > _INVOLVED * shares.sum(axis=0)
        errors[inside] = np.where(lost, np.inf, np.linalg.norm(root.T @ D, axis=0))
        return errors, root
