"""Methods "reml" and "ml": one Gaussian, at the hyperparameters' maximum."""

from collections.abc import Callable, Iterator

import numpy as np

from gmrf._errors import listing
from gmrf.inference import Optimum
from gmrf.latent._ml import maximum_likelihood
from gmrf.latent._model import LatentModel
from gmrf.latent._search import find_hyperparameters, has_vanished
from gmrf.latent.posterior._mixture import FitRecord, MixturePosterior
from gmrf.latent.posterior._thresholds import intercept, with_thresholds


def maximised(
    model: LatentModel, method: str, report: Callable[[float], object]
) -> MixturePosterior:
    """``report`` is called with the value after each evaluation."""
    ml = maximum_likelihood(model, report) if method == "ml" else None
    optimum = ml.optimum if ml else find_hyperparameters(model, report)
    record = FitRecord(
        method,
        optimum.theta,
        float(optimum.point.value - model.prior_at(optimum.theta)),
        optimum.converged,
        optimum.evaluations,
        optimum.on_boundary,
        list(_notes(model, optimum)),
        hyper_sd=None,
        points=optimum.theta[None],
        weights=np.ones(1),
    )
    field = ml.posterior if ml else optimum.point.mode.field()
    if ml:
        record = record._replace(hyper_sd=ml.hyper_sd, spread=ml.spread, estimated=ml.parameters)
        spreads = ml.theta_spread, ml.spread
    elif model.family.uses_intercept:
        errors, root = model.standard_errors(optimum.point, optimum.on_boundary)
        record = record._replace(hyper_sd=errors)
        spreads = root, optimum.point.sensitivity @ root
    if model.family.uses_intercept:
        row = intercept(model)
        record = with_thresholds(model, record, field.mean(row), field.var(row), spreads)
    return MixturePosterior(model, record, field, None if ml else optimum.point)


def _notes(model: LatentModel, optimum: Optimum) -> Iterator[str]:
    if not optimum.converged:
        yield (
            f"The hyperparameters did not converge in {optimum.evaluations} evaluations. "
            "Fix one of them, drop a term that the data cannot inform, or give a log_prior."
        )
    edges = optimum.names_on_boundary
    for effect in model.design.effects:
        shape = effect.split(optimum.theta)[1]
        if has_vanished(effect, optimum):
            edges = [name for name in edges if name not in model.names[effect.theta]]
            left = model.design.flat.kept[effect.signal].any()
            yield f"{effect.name}.var is on the boundary, at zero: the data show no effect" + (
                " beyond a straight line or an exactly repeating pattern." if left else "."
            )
            shape = np.full(len(shape), np.nan)  # the data say nothing about it
        yield from (f"In {effect.name!r}, {doubt}" for doubt in effect.structure.doubts(shape))
    for name in edges:
        yield f"{name} is on the boundary, at {model.hyper(optimum.theta)[name]:.4g}."
    if alike := model.confounded(optimum.point, model.free & ~optimum.on_boundary):
        verb = "cannot tell {} apart" if len(alike) > 1 else "say nothing about {}"
        yield (
            f"The data {verb.format(listing(alike))}, so other values fit as well. "
            "Hold a hyperparameter at a value, or drop a term."
        )
