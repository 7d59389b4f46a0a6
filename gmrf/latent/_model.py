"""A model's hyperparameters, and the objective that they maximise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmrf._checks import as_number
from gmrf._errors import listing
from gmrf._types import Bools, Floats, Sparse
from gmrf.latent._design import Design
from gmrf.latent._evidence import Evidence, Point
from gmrf.latent._families import Family, Gaussian
from gmrf.latent._parameters import Parameter, variance
from gmrf.latent._term import Term

_STEP = 2e-4
_MOST_CONDITION = 5e10  # of a prior's precision to that which the data give a variable


class Model:
    """The evidence plus the user's log prior. ``theta`` is on the scale of the search."""

    def __init__(
        self,
        design: Design,
        terms: Sequence[Term],
        seen: Bools,
        family: Family,
        offset: Floats,
        rows: Sequence[Any],
        log_prior: Callable[[pd.Series], float] | None,
    ) -> None:
        A = design.A if seen.all() else design.A[seen]
        self.design, self.family, self.log_prior = design, family, log_prior
        self.parameters = _parameters(design, terms, A, family, offset)
        self.names = pd.Index([p.name for p in self.parameters], dtype=object)
        if self.names.has_duplicates:
            twice = self.names[self.names.duplicated()].tolist()
            raise ValueError(f"Two hyperparameters are called {listing(twice)}. Rename the term.")
        self.free = np.array([p.fixed is None for p in self.parameters], bool)
        self.evidence = Evidence(design, A, family, offset, rows)

    def hyper(self, theta: Floats) -> pd.Series:
        """The hyperparameters as the user sees them."""
        values = np.array(
            [p.natural(t) for p, t in zip(self.parameters, theta, strict=True)], float
        )
        for effect in self.design.effects:
            shape = effect.structure.natural(effect.split(theta)[1])
            values[effect.theta.stop - len(shape) : effect.theta.stop] = shape
        values[~self.free] = [p.fixed for p in self.parameters if p.fixed is not None]
        return pd.Series(values, index=self.names, name="estimate")

    def prior_at(self, theta: Floats) -> float:
        if self.log_prior is None:
            return 0.0
        value = self.log_prior(self.hyper(theta))
        if np.ndim(value) == 0 and value == -np.inf:
            raise np.linalg.LinAlgError(f"log_prior is -inf at {self.hyper(theta).to_dict()}.")
        return as_number(value, "The result of log_prior")

    def at(self, theta: Floats, near: Point | None = None) -> Point:
        if self.log_prior is None:
            return self.evidence.at(theta, near)
        # The user's function is a black box, but a cheap one.
        centre, steps = self.prior_at(theta), _STEP * np.diag(self.free)
        up, down = (np.array([self.prior_at(theta + s) for s in side]) for side in (steps, -steps))
        bend = np.maximum(2 * centre - up - down - 1e-15 * abs(centre), 0) / _STEP**2
        point = self.evidence.at(theta, near)
        return point._replace(
            value=point.value + centre,
            gradient=point.gradient + (up - down) / (2 * _STEP),
            information=point.information + np.diag(bend),
        )

    def standard_errors(self, best: Point, inside: Bools) -> Floats:
        """From the Hessian, by differences of the exact gradient, and the delta method."""
        errors = np.where(self.free, np.nan, 0.0)
        if not inside.any():
            return errors
        hessian, jacobian = [], []
        for step in _STEP * np.eye(len(inside))[inside]:
            hessian.append((best.gradient - self.at(best.theta + step, best).gradient)[inside])
            up, down = (self.hyper(best.theta + s).to_numpy() for s in (step, -step))
            jacobian.append((up - down)[inside] / 2)
        H, D = np.array(hessian) / _STEP, np.array(jacobian) / _STEP
        sizes = np.sqrt(np.maximum(H.diagonal(), 1e-3))
        curvatures, axes = np.linalg.eigh((H + H.T) / 2 / np.outer(sizes, sizes))
        # Along a ridge, the data say nothing. The differences leave an error near their step.
        ridge = curvatures < 5 * _STEP
        parts = axes.T @ (D / sizes[:, None])
        total = np.sqrt((parts[~ridge] ** 2 / curvatures[~ridge, None]).sum(axis=0))
        lost = (parts[ridge] ** 2).sum(axis=0) > 1e-2 * (parts**2).sum(axis=0)
        errors[inside] = np.where(lost, np.inf, total)
        return errors


def _parameters(
    design: Design, terms: Sequence[Term], A: Sparse, family: Family, offset: Floats
) -> list[Parameter]:
    """With first guesses in the data's own units: half the spread is noise, and half is shared."""
    flat = A[:, design.first_flat :]
    residuals = design.flat.residuals(flat, family.guess() - offset)
    spread = float(np.square(residuals).mean())
    if isinstance(family, Gaussian):
        if family.noise_var is None and flat.shape[0] <= flat.shape[1]:
            raise ValueError(
                f"The {flat.shape[0]} rows with a response leave nothing to estimate the noise "
                f"from, after {flat.shape[1]} fixed effects. Add rows, or give noise_var=."
            )
        spread = max(spread, 1e4 * family.resolution, family.noise_var or 0)
    else:
        spread = float(np.clip(spread, 0.01, 4))
    squares, parameters = np.bincount(A.indices, A.data**2, design.n) / A.shape[0], []
    for term, effect in zip(terms, design.effects, strict=True):
        own = list(effect.structure.parameters)
        if effect.structure.has_variance:
            size = 1.0 if term.slope is None else squares[effect.variables].sum() or 1.0
            own.insert(0, variance(spread / (2 * len(terms) * size), term.var))
            if effect.structure.stiffness and term.var is None:
                weight = family.derivatives(family.guess(), np.log([spread]))[1].sum() * size
                least = effect.structure.stiffness * effect.structure.pattern.n / weight
                lower = float(np.log(least / _MOST_CONDITION))
                own[0] = own[0]._replace(start=lower + 12, lower=lower, upper=lower + 50, limits=())
        elif term.var is not None:
            raise ValueError(f"{term.name!r} takes its variance from its custom term, not var=.")
        parameters += [p.prefixed(effect.name) for p in own]
    return parameters + family.parameters(spread / 2 if terms else spread)
