"""The posterior density of θ by expectation propagation, its mode, and what a point of it costs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gmrf._types import Floats
from gmrf.inference import (
    Effort,
    EvidencePoint,
    Groups,
    Propagation,
    propagated_evidence,
)
from gmrf.latent._estimated import EvidenceSearch
from gmrf.latent._model import LatentModel
from gmrf.latent._search import other_starts
from gmrf.latent.posterior._priors import HyperPriors

# In posterior standard deviations: of the field for the sweeps, and of θ for the search.
ROUGH_SWEEPS, SWEEPS, CENTRAL_SWEEPS, ONLY_SWEEPS = 0.12, 0.05, 0.02, 1e-4
_CANCELLING = 1e-4  # for a slope in θ that the field all but cancels
_SEARCH = Effort(0.2, max_evaluations=60)
_TRIAL = Effort(0.5, max_evaluations=15, margin=0.0, least_gain=0.25)
_NEGLECTED = 0.04  # log evidence lost by row-wise sites, over √levels: half the error of θ in sds

# The integral may take about a second. Its budget comes from sizes, never from a clock.
_FLOPS, _MOST_POINTS = 1e10, 640
_FLOPS_A_SWEEP, _FLOPS_A_ROW, _FLOPS_A_NODE = 3e6, 1e3, 300.0
_SWEEPS_A_POINT, _NODES, _GROUP_NODES = 2.0, 10, 60


class _Kept(NamedTuple):
    """Of one point of the integral."""

    sites: Floats
    moments: tuple[Floats, Floats]
    converged: bool


class LogPosterior:
    """log p(y, θ). ``report`` is called with the value after each evaluation."""

    def __init__(
        self, model: LatentModel, priors: HyperPriors, report: Callable[[float], object]
    ) -> None:
        self.model, self.priors, self._report = model, priors, report
        self.propagation, self.evaluations = Propagation(model.evidence.quick_newton), 0
        self.grouped: int | None = None
        self._x: Floats | None = None

    def at(
        self, theta: Floats, sites: Floats | None, derivatives: int, tolerance: float
    ) -> EvidencePoint:
        self.evaluations += 1
        if derivatives:
            value, slope, bend = self.priors.derivatives(theta)
            tolerance = min(tolerance, _CANCELLING) if self.model.family.mimics_eta else tolerance
        else:
            value = self.priors.log_density(theta[None])[0]
        point = propagated_evidence(
            self.model.evidence, self.propagation, theta, sites, self._x, tolerance, derivatives
        )
        point = point._replace(
            value=point.value + value + self.model.log_volume,
            gradient=point.gradient + slope if derivatives else point.gradient,
            information=point.information + np.diag(bend) if derivatives > 1 else point.information,
        )
        self._report(point.value)
        return point

    def _objective(self, theta: Floats, near: EvidencePoint | None) -> EvidencePoint:
        self._x, sites = (None, None) if near is None else (near.mode.x, near.start)
        return self.at(theta, sites, 2, ROUGH_SWEEPS)

    def mode(self) -> EvidencePoint:
        search = EvidenceSearch(
            self._objective, self.priors.parameters, self.model.evidence, smooths=False
        )
        others = partial(other_starts, self.model, distant=True)
        best = search.climb([_SEARCH], _TRIAL, others).returned
        if (grouped := self._grouped(best)) is not None:
            self.grouped, self.propagation.groups = grouped
            best = search.refine(best.theta, _SEARCH).returned
        self._x = best.mode.x
        return best

    def _grouped(self, point: EvidencePoint) -> tuple[int, Groups] | None:
        """The term whose levels lose most by row-wise sites, if that matters."""
        propagation, model, gram = self.propagation, self.model, self.propagation.gram
        spans = [] if model.family.quadratic else [e.variables for e in model.design.effects]
        found = [
            (k, Groups(gram, own, model.design.first_flat))
            for k, own in enumerate(spans)
            if Groups.suits(gram.A, own)
        ]
        if not found:
            return None
        split = (covariance := point.mode.covariance).split()
        rows = propagation.marginals(point.mode, split, own := model.split(point.theta)[1])
        skewness = propagation.quadrature.tilted(rows, own).skewness
        lost = [
            g.neglected(g.loadings(covariance, split, rows), rows.sd, skewness) / g.count**0.5
            for _, g in found
        ]
        return found[np.argmax(lost)] if max(lost) > _NEGLECTED else None

    def budget(self, point: EvidencePoint) -> int:
        """The evaluations that the integral may take."""
        rows, sweeps = len(point.mode.eta), 1.0
        flops = _FLOPS_A_SWEEP + point.mode.covariance.work + _FLOPS_A_ROW * rows
        if not self.model.family.quadratic:
            nodes = _NODES if self.propagation.groups is None else _GROUP_NODES
            flops, sweeps = flops + _FLOPS_A_NODE * nodes * rows, _SWEEPS_A_POINT
        return int(min(_FLOPS / (sweeps * flops), _MOST_POINTS))

    def kept(self, point: EvidencePoint) -> _Kept:
        x, A = point.mode.x + self.model.origin, self.model.reported
        sites = point.mode.sites if point.start.size else point.start
        return _Kept(sites, (A @ x, point.mode.covariance.forms(A)), point.converged)
