"""Leave-one-out predictions, from each row's cavity: its marginal without its own site."""

import numpy as np
from scipy.special import ndtr

from gmrf._types import Floats
from gmrf.inference import Likelihood, RowMarginals, hermite
from gmrf.latent.posterior._mixture import Component, MixturePosterior

_LEAST_SHARE = 1e-10  # of a row's precision, under which the other rows say nothing about it
_LEAST_USABLE = 0.5
# Without noise, cavities are all rounding. So many steps of θ may lead from there to a share s
# near ∛ε, which balances a cavity's rounding error, ε / s², against its bias, s.
_STEPS, _STEP, _RESOLVED_SHARE = 10, 2.0, 3e-6
_GROUP_SHARE = 0.2  # under which a cavity reaches past the nodes of its level
_Z = np.linspace(-4.0, 4.0, 21)[:, None]
# Up to each sd of a cavity, over the distance in which the cdf bends, so many nodes give 4 digits.
_WIDTHS, _NODES = (0.4, 1.0), (3, 7)
_ROWS = 4096  # at a time


def leave_one_out(posterior: MixturePosterior, pit: bool) -> tuple[Floats, Floats]:
    """log p(yᵢ | the other rows), and with ``pit`` that distribution's P(Y < yᵢ) and P(Y ≤ yᵢ).

    Without row i, a θ has the weight wⱼ / p(yᵢ | the other rows, θⱼ). All are NaN for a row that
    alone determines a flat direction.
    """
    family, propagation = posterior.model.family, posterior.propagation
    total, ranges = np.full(len(family.y), -np.inf), np.zeros((2, len(family.y)))
    usable = np.zeros(len(family.y))  # the weight of the θ at which rounding leaves a cavity
    for weight, component in zip(posterior.record.weights, posterior.components(), strict=True):
        component, rows = _resolved(posterior, component)
        own = posterior.model.split(component.theta)[1]
        share = 1 - rows.precision * rows.sd**2
        share = np.where(share > _LEAST_SHARE, share, np.nan)
        var = rows.sd**2 / share
        log_scale = propagation.quadrature.tilted(rows, own).log_scale
        log_density = log_scale + (np.log(share) - var * rows.slope**2) / 2
        if (groups := propagation.groups) is not None:
            b = groups.loadings(component.covariance, component.covariance.split(), rows)
            joint = groups.left_out(propagation.quadrature, rows, b, own)
            log_density = np.where(share > _GROUP_SHARE, joint, log_density)
        known = np.flatnonzero(np.isfinite(log_density))
        usable[known] += weight
        total[known] = np.logaddexp(total[known], added := np.log(weight) - log_density[known])
        if pit:  # which is most of the cost
            cavity = rows.mean - var * rows.slope, np.sqrt(var)
            found = _pit_range(family, rows, *cavity, own, propagation.quadrature.unit(own))
            ranges[:, known] += np.exp(added - total[known]) * (found - ranges)[:, known]
    usable[usable < _LEAST_USABLE] = np.nan
    return np.log(usable) - total, ranges + 0 * usable


def _resolved(posterior: MixturePosterior, component: Component) -> tuple[Component, RowMarginals]:
    """A noise on its boundary at zero is raised just enough to leave each row a cavity."""
    model, rows = posterior.model, posterior.marginals(component)
    inwards = np.sign(model.start - component.theta) * posterior.record.on_boundary
    model.split(inwards)[0][:] = 0
    for _ in range(_STEPS * inwards.any()):
        if np.median(1 - rows.precision * rows.sd**2) > _RESOLVED_SHARE:
            break
        point = model.at(component.theta + _STEP * inwards)
        component = Component(point.theta, point.mode.x, point.mode.covariance, None)
        rows = posterior.marginals(component)
    return component, rows


def _pit_range(
    family: Likelihood, rows: RowMarginals, mean: Floats, sd: Floats, theta: Floats, unit: float
) -> Floats:
    """Over the cavity. A wide one also has nodes across the marginal, where the cdf is steep."""
    if family.quadratic:
        return ndtr((family.y - mean) / np.sqrt(sd**2 + family.moments(rows.mean, theta)[1]))
    ranges = np.empty((2, len(mean)))
    mean, sd = np.where(np.isnan(sd), [rows.mean, rows.sd], [mean, sd])
    rules = np.searchsorted(_WIDTHS, sd * np.sqrt(np.maximum(np.abs(rows.precision), unit**-2)))
    for rule in np.unique(rules):
        alike = np.flatnonzero(rules == rule)
        for own in np.array_split(alike, 1 + len(alike) // _ROWS):
            if rule < len(_NODES):
                z, weights = np.array(hermite(_NODES[rule]))[:, :, None]
            else:
                steep = (rows.mean[own] - mean[own] + rows.sd[own] * _Z) / sd[own]
                z = np.sort(np.vstack([steep, np.broadcast_to(_Z, steep.shape)]), axis=0)
                weights = np.diff(ndtr((z[1:] + z[:-1]) / 2), axis=0, prepend=0, append=1)
            with np.errstate(over="ignore"):
                sides = family.take(own).pit_range(mean[own] + sd[own] * z, theta)
            ranges[:, own] = [(weights * side).sum(axis=0) for side in sides]
    return ranges
