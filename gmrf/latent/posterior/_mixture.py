"""The posterior of the field: a Gaussian at each of some θ. A maximum has only one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gmrf._cached import cached_property
from gmrf._types import Bools, Floats, Sparse
from gmrf.field import GMRF, Covariance
from gmrf.inference import SCORES, EvidencePoint, Groups, Propagation, RowMarginals
from gmrf.latent._model import LatentModel
from gmrf.latent.posterior._quantiles import Mixtures, as_table
from gmrf.latent.posterior._skewness import Skewness


class FitRecord(NamedTuple):
    """All that a search leaves, as plain values. θ is on its scale, and includes what is held."""

    method: str
    theta: Floats  # the medians, or the maximum
    log_evidence: float
    converged: bool
    evaluations: int
    on_boundary: Bools
    notes: list[str]
    hyper_sd: Floats | None  # under "reml", worked out on request
    points: Floats  # a θ in each row
    weights: Floats
    # Under "bayes": τ and ν at each point and then at ``theta``, with no rows for Gaussian data,
    sites: Floats | None = None
    quantiles: Floats | None = None  # and each hyperparameter at Φ(SCORES), or NaN.
    grouped: int | None = None  # the term whose levels were tilted as wholes
    spread: Floats | None = None  # Var x gains spread @ spread.T
    estimated: int = 0  # under "ml", the count for the AIC


class Component(NamedTuple):
    theta: Floats
    x: Floats
    covariance: Covariance
    sites: Floats | None  # of expectation propagation, if the data are not Gaussian


class MixturePosterior:
    """A `FitRecord` of a model, with the ``field`` at its central θ.

    Other components are factorized again on request, one at a time. What the search had at hand
    saves work: its ``best`` point, and the ``moments`` of the model's ``reported`` at each point.
    """

    def __init__(
        self,
        model: LatentModel,
        record: FitRecord,
        field: GMRF,
        best: EvidencePoint | None = None,
        moments: Floats | None = None,
    ) -> None:
        self.model, self.record, self.field = model, record, field
        self._best, self._moments = best, moments

    @cached_property
    def propagation(self) -> Propagation:
        propagation, k = Propagation(self.model.evidence.newton), self.record.grouped
        if k is not None:
            design = self.model.design
            propagation.groups = Groups(
                propagation.gram, design.effects[k].variables, design.first_flat
            )
        return propagation

    @property
    def centre(self) -> Component:
        density, sites = self.field._density, self._sites(-1)
        return Component(self.record.theta, density.mode, density.covariance, sites)

    def _sites(self, j: int) -> Floats | None:
        sites = self.record.sites
        return None if sites is None or not sites.size else sites[j]

    def component(self, j: int) -> Component:
        model, theta, sites = self.model, self.record.points[j], self._sites(j)
        if len(self.record.points) == 1:
            return self.centre
        prior, own = model.evidence.prior_at(theta), model.split(theta)[1]
        given = self.propagation.sites_at(model.family.guess(), own) if sites is None else sites
        gaussian = self.propagation.gaussian(prior, given, self.centre.x - model.origin)
        return Component(theta, gaussian.x + model.origin, gaussian.covariance, sites)

    def components(self) -> Iterator[Component]:
        return map(self.component, range(len(self.record.points)))

    def moments(self, component: Component, A: Sparse) -> tuple[Floats, Floats]:
        """The mean and variance of Ax."""
        if not A.shape[0]:
            return np.zeros(0), np.zeros(0)
        var, spread = component.covariance.forms(A), self.record.spread
        return A @ component.x, var if spread is None else var + np.square(A @ spread).sum(axis=1)

    def marginals(self, component: Component) -> RowMarginals:
        """Of the fitted rows. Without sites of its own, a component has those of Laplace."""
        model, propagation, sites = self.model, self.propagation, component.sites
        A, own = propagation.gram.A, model.split(component.theta)[1]
        eta = A @ (component.x - model.origin) + propagation.newton.offset
        if sites is None:
            sites = propagation.sites_at(eta, own)
        return propagation.quadrature.marginals(eta, component.covariance.forms(A), sites, own)

    def skew(self, component: Component) -> Skewness | None:
        if component.sites is None:
            return None
        rows, own = self.marginals(component), self.model.split(component.theta)[1]
        skewness = self.propagation.quadrature.tilted(rows, own).skewness
        gram, first_flat = self.propagation.gram, self.model.design.first_flat
        return Skewness(gram, first_flat, component.covariance, rows.sd, skewness)

    @cached_property
    def central_skew(self) -> Skewness | None:
        return self.skew(self.centre)

    def mixtures(self, A: Sparse, mean: Floats, var: Floats, few: bool = False) -> Mixtures:
        """For the moments of Ax under each component."""
        weights, skew = self.record.weights, self.central_skew
        within = np.einsum("j,jr->r", weights, var)
        if skew is not None and self.record.spread is not None:  # which leaves the shape alone
            within = np.maximum(within - np.square(A @ self.record.spread).sum(axis=1), 0)
        skewness = np.zeros(len(within)) if skew is None else skew.of(A, within, few)
        return Mixtures(weights, mean, np.sqrt(np.maximum(var, 0)), skewness)

    def tables(self, level: float, fixed: bool) -> list[pd.DataFrame]:
        """That of the fixed effects, or one for each term."""
        design, A = self.model.design, self.model.reported
        if self._moments is None:
            self._moments = np.array([self.moments(c, A) for c in self.components()])
        labels: list[Any] = [design.fixed.names, *(e.structure.levels for e in design.effects)]
        ends, tables = np.cumsum([0, *map(len, labels)]), []
        for k in [0] if fixed else range(1, len(labels)):
            span = slice(ends[k], ends[k + 1])
            mean, var = self._moments[:, :, span].swapaxes(0, 1)
            mixtures = self.mixtures(A[span], mean, var, few=fixed)
            tables.append(as_table(mixtures.columns(level), labels[k]))
        return tables

    def hyper(self) -> pd.Series:
        hyper, quantiles = self.model.hyper(self.record.theta), self.record.quantiles
        if quantiles is None:
            return hyper
        return hyper.where(np.isnan(medians := quantiles[:, len(SCORES) // 2]), medians)

    @cached_property
    def hyper_sd(self) -> Floats:
        if self.record.hyper_sd is not None:
            return self.record.hyper_sd
        best = self._best or self.model.at(self.record.theta)
        return self.model.standard_errors(best, self.record.on_boundary)[0]

    def hyper_interval(self, level: float) -> Floats:
        """Quantiles, or about a maximum Wald's interval on the scale of the search."""
        model, theta, quantiles = self.model, self.record.theta, self.record.quantiles
        sides = ndtri((1 + level) / 2) * np.array([-1, 1])
        ends = np.full((len(theta), 2), np.nan)
        for k in np.flatnonzero(~np.isnan(self.hyper_sd)).tolist():
            if quantiles is not None and not np.isnan(quantiles[k, 0]):
                ends[k] = np.interp(sides, SCORES, quantiles[k])
                continue
            if model.family.mimics_eta and k >= len(model.evidence.prior.parameters):
                ends[k] = model.values(theta)[k] + sides * self.hyper_sd[k]  # not a gap's scale
                continue
            parameter, thetas = model.parameters[k], np.tile(theta, (2, 1))
            if model.free[k]:
                thetas[:, k] += sides * self.hyper_sd[k] / model.own_slope(theta, k)
                thetas[:, k] = thetas[:, k].clip(parameter.lower, parameter.upper)
            ends[k] = np.sort([model.values(end)[k] for end in thetas])
        return ends
