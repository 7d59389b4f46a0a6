"""When to fit on the iterative engine, and the search there, where the evidence is an estimate."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmrf._types import Floats
from gmrf.field import MOST_PROBES, VARIANCE_ERROR
from gmrf.inference import Effort, LaplaceEvidence, Maximum, Multistart, Parameter
from gmrf.latent._model import LatentModel
from gmrf.linalg import converges_within, estimate_fill

# A factor is exact, so it is passed over only past so many flops: in all, in all where exactness is
# worth seconds, and for each entry of the matrix and step of conjugate gradients.
_CHEAP, _AFFORDABLE, _AN_ENTRY_A_STEP = 2e8, 5e9, 120
_SMALL_BLOCK = 10  # variables that the prior links, as the coefficients of one group

# In standard errors.
_TOLERANCE = 0.01  # of the search
_GOAL = 0.03  # for the Monte Carlo error of every estimate
_NEAR = 2.0  # a step whose gain the slopes at its ends give better than two determinants do
_SHORT = 0.5  # the same, on the scale of the search
_QUADRATURE = 1e-3  # about the error that Lanczos leaves in the value, whatever the probes
_REPLICATES = 3  # with other probes, whose spread gives the error


def choose_engine(model: LatentModel, *, prefers_exact: bool) -> None:
    """Iterate on crossed groups that fill a factor in, if a trial shows that to be much quicker."""
    evidence, least = model.evidence, _AFFORDABLE if prefers_exact else _CHEAP
    prior, gram = evidence.prior, evidence.gram
    if evidence.engine != "auto" or gram.pattern.n**3 / 3 < least or prior.constraints.shape[0]:
        return
    if len(model.design.batches) < 2 or np.bincount(prior.pattern.components).max() > _SMALL_BLOCK:
        return
    if (flops := estimate_fill(gram.pattern).flops) < least:
        return
    weights = model.family.derivatives(model.family.guess(), model.split(model.start)[1])[1]
    P = gram.posterior(evidence.prior_at(model.start).matrix, np.abs(weights))
    if converges_within(P, int(flops / (_AN_ENTRY_A_STEP * gram.pattern.nnz))):
        evidence.engine = "iterative"


class MonteCarloError(NamedTuple):
    """Standard deviations, between choices of the probes."""

    probes: int
    estimates: float  # the largest, in standard errors
    value: float

    def __str__(self) -> str:
        return (
            f"Solved iteratively, with traces estimated from {self.probes:,} probes. The Monte "
            f"Carlo error is about {self.estimates:.1g} standard errors in the estimates, "
            f"{self.value:.1g} in the log likelihood or evidence, and up to "
            f"{VARIANCE_ERROR / 2:.0%} in the effects' sd."
        )


class EvidenceSearch(Multistart):
    """A search that suits the engine. Unless it ``smooths`` them, values stay the objective's own.

    On the iterative engine, it adds probes to ``evidence`` until the maximum is well located, and
    leaves the error there.
    """

    def __init__(
        self,
        objective: Callable[[Floats, Any], Any],
        parameters: Sequence[Parameter],
        evidence: LaplaceEvidence,
        *,
        smooths: bool,
    ) -> None:
        smooths = smooths and evidence.engine == "iterative"
        super().__init__(partial(_smoothed, objective) if smooths else objective, parameters)
        self._estimate, self._evidence, self._smooths = objective, evidence, smooths

    def refine(self, start: Floats, *efforts: Effort) -> Maximum:
        if self._evidence.engine != "iterative":
            return super().refine(start, *efforts)
        loose = (e._replace(tolerance=max(e.tolerance, _TOLERANCE)) for e in efforts)
        evidence, best = self._evidence, super().refine(start, *loose)
        points = self._replicates(best)
        error = _largest_error(best, points)
        if error > _GOAL and evidence.probes < MOST_PROBES:
            factor = 2 ** int(np.ceil(2 * np.log2(error / _GOAL)))
            evidence.probes = min(factor * evidence.probes, MOST_PROBES)
            return self.refine(best.x, *efforts)
        values = np.array([value for value, _ in points])
        spread = values.std(ddof=1)
        if self._smooths:
            value, spread = values.mean(), spread / np.sqrt(len(values))
            self.best = best = best._replace(
                value=value, returned=best.returned._replace(value=value)
            )
        evidence.error = MonteCarloError(
            evidence.probes, error, float(np.hypot(spread, _QUADRATURE))
        )
        return best

    def _replicates(self, best: Maximum) -> list[tuple[float, Floats]]:
        """The value and gradient with other probes."""
        points = []
        try:
            for seed in range(1, 1 + _REPLICATES):
                self._evidence.seed = seed
                points.append(self._estimate(best.x, best.returned)[:2])
        finally:
            self._evidence.seed = 0
        self.evaluations += _REPLICATES
        return points


def _smoothed(objective: Callable[[Floats, Any], Any], theta: Floats, near: Any) -> Any:
    """The estimated gradient is not quite that of the estimated value, but is the better."""
    point = objective(theta, near)
    if near is None or not (step := theta - near.theta).any():
        return point
    if np.abs(step).max() > _SHORT or step @ point.information @ step > _NEAR**2:
        return point
    return point._replace(value=near.value + (near.gradient + point.gradient) @ step / 2)


def _largest_error(best: Maximum, points: list[tuple[float, Floats]]) -> float:
    """The spread of the maxima that the gradients point to, in standard errors."""
    inside = ~(best.at_lower | best.at_upper)
    covariance = np.linalg.pinv(best.returned.information[np.ix_(inside, inside)], hermitian=True)
    gradients = np.array([best.returned.gradient, *(gradient for _, gradient in points)])
    known = covariance.diagonal() > 0
    spreads = (gradients[:, inside] @ covariance).std(axis=0, ddof=1)
    return float((spreads[known] / np.sqrt(covariance.diagonal()[known])).max(initial=0))
