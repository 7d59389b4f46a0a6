"""The priors of the hyperparameters: the user's SciPy distributions, and defaults for the rest."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gmrf._errors import listing
from gmrf._types import Floats
from gmrf.inference import Hyperprior
from gmrf.latent._model import LatentModel

_STEP = 1e-4  # of differences, on the scale of the search
_ROUNDING = 1e-14  # relative, which a second difference must not take for curvature
_LEAST_CURVATURE = 0.02  # in θ, so that every step has a length
_INSIDE = 3 * _STEP  # from the end of a prior's support to the bound of the search
_PROBES = 0.37, -0.61  # from the start: where a value is compared with its own transform


class _Assigned(NamedTuple):
    name: str  # as in ``fit.priors``
    distribution: Any
    of_sd: bool = False
    coupled: bool = False  # its quantity depends on other entries of θ too


class HyperPriors:
    """``given`` maps names from ``fit.hyper``, or "term.sd", to distributions.

    It may hold the model's ``normals`` too.

    Attributes
    ----------
    parameters : list of Parameter
        The model's, with their starts and bounds inside the support of the priors.
    """

    def __init__(self, model: LatentModel, given: Mapping[str, Any]) -> None:
        self.model, self.parameters = model, list(model.parameters)
        self._given = given = {
            name: law for name, law in given.items() if name not in model.normals
        }
        probes = model.start + np.outer(_PROBES, model.free * (1 + np.arange(len(model.free)) / 16))
        values = np.array([model.values(theta) for theta in probes])
        self._coupled = model.free & ~np.isclose(values, self._transformed(probes), 1e-9, 0).all(0)
        free = np.flatnonzero(model.free).tolist()
        self._priors = {k: _Assigned(model.names[k], model.parameters[k].law()) for k in free}
        self._log_mass, places = 0.0, [self._place(name) for name in given]
        for k, (name, distribution) in zip(places, given.items(), strict=True):
            if places.count(k) > 1:
                raise ValueError(f"priors has both the sd and the variance {model.names[k]!r}.")
            if not all(hasattr(distribution, name) for name in ("logpdf", "cdf", "support")) or (
                hasattr(distribution, "freeze")
            ):
                raise TypeError(
                    f"priors[{name!r}] must be a frozen, continuous SciPy distribution, such as "
                    f"stats.expon(scale=1), not {distribution!r}."
                )
            self._priors[k] = _Assigned(
                name, distribution, name != model.names[k], self._coupled[k]
            )
            self._restrict(k)

    def _place(self, name: str) -> int:
        model, names = self.model, self.model.names.tolist()
        is_sd = isinstance(name, str) and name.endswith(".sd") and name not in names
        if (own := f"{name.removesuffix('.sd')}.var" if is_sd else name) not in names:
            raise ValueError(
                f"priors has {name!r}, but the hyperparameters are {listing(names, 12) or 'none'}, "
                f"and the fixed effects are {listing(model.design.fixed.names, 12) or 'none'}. "
                "A variance may also be named by its sd, as in 'g.sd'."
            )
        if not model.free[k := names.index(own)]:
            raise ValueError(f"priors has {name!r}, but {own} is held at a value. Drop either.")
        return k

    def _restrict(self, k: int) -> None:
        """Bound θ by the support. A prior that reaches past what is possible is truncated."""
        (name, distribution, of_sd, coupled), p = self._priors[k], self.parameters[k]
        support = np.array(distribution.support(), float)
        if support.shape != (2,) or np.isnan(support).any():
            raise ValueError(f"priors[{name!r}] must be one distribution, with valid parameters.")
        if coupled:
            return
        possible = np.sort(p.transform(np.array([-np.inf, np.inf])))
        ends = support.clip(*possible)
        with np.errstate(divide="ignore"):
            low, high = np.sort(p.transform.inverse(ends**2 if of_sd else ends))
        low, high = max(low + _INSIDE, p.lower), min(high - _INSIDE, p.upper)
        mass = 1.0 if (ends == support).all() else float(np.diff(distribution.cdf(ends))[0])
        if not (low < high and mass > 0):
            reach = np.sort(p.transform(np.array([p.lower, p.upper]))) ** (0.5 if of_sd else 1)
            raise ValueError(
                f"priors[{name!r}] has no mass between {reach[0]:.3g} and {reach[1]:.3g}, where "
                f"{name} must lie."
            )
        margin = min((high - low) / 4, 0.5)
        start = float(np.clip(p.start, low + margin, high - margin))
        self.parameters[k] = p._replace(start=start, lower=low, upper=high)
        self._log_mass += np.log(mass)
        self._priors[k] = self._priors[k]._replace(distribution=Hyperprior.quick(distribution))

    @property
    def box(self) -> Floats:
        """The lower bounds of θ, and the upper. What is held has its start for both."""
        ends = [(p.lower, p.upper) if p.fixed is None else (p.start,) * 2 for p in self.parameters]
        return np.array(ends, float).reshape(-1, 2).T

    def _transformed(self, thetas: Floats) -> Floats:
        values = thetas.copy()
        for k, p in enumerate(self.model.parameters):
            values[:, k] = p.transform(thetas[:, k]) if p.fixed is None else p.fixed
        return values

    def values(self, thetas: Floats) -> Floats:
        """``fit.hyper`` at each row."""
        if self._coupled.any():
            return np.array([self.model.values(theta) for theta in thetas])
        return self._transformed(thetas)

    def log_density(self, thetas: Floats) -> Floats:
        """Of each row of θ, with ``log_prior``. The Jacobian of the values is triangular."""
        model, total = self.model, np.full(len(thetas), -self._log_mass)
        with np.errstate(all="ignore"):
            for k, (_, distribution, of_sd, coupled) in self._priors.items():
                transform = model.parameters[k].transform
                value, slope = transform(thetas[:, k]), transform.slope(thetas[:, k])
                if coupled:
                    value = self.values(thetas)[:, k]
                    slope = np.array([model.own_slope(theta, k) for theta in thetas])
                if of_sd:
                    value, slope = np.sqrt(value), slope / (2 * np.sqrt(value))
                total += distribution.logpdf(value) + np.log(np.abs(slope))
        if model.log_prior is not None:
            total += [model.prior_at(theta) for theta in thetas]
        if not np.isfinite(total).all():
            raise np.linalg.LinAlgError(f"The priors rule out {model.hyper(thetas[0]).to_dict()}.")
        return total

    def derivatives(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The log density, its gradient, and a positive curvature along each axis."""
        free, gradient, curvature = self.model.free, *np.zeros((2, len(theta)))
        steps = _STEP * np.eye(len(theta))[free]
        values = self.log_density(np.vstack([theta, theta + steps, theta - steps]))
        centre, (up, down) = values[0], values[1:].reshape(2, -1)
        gradient[free] = (up - down) / (2 * _STEP)
        curvature[free] = (2 * centre - up - down - _ROUNDING * abs(centre)) / _STEP**2
        return float(centre), gradient, np.maximum(curvature, _LEAST_CURVATURE)

    def distributions(self) -> dict[str, Any]:
        """As SciPy's, by name, with those of the fixed effects."""
        laws = ((prior.name, prior.distribution) for prior in self._priors.values())
        stated = {name: self._given.get(name) or law.frozen() for name, law in laws}
        stated |= self.model.normals
        if self.model.family.uses_intercept:  # which is minus the first threshold
            stated[self.model.family.parameters(1.0)[0].name] = stated.pop("Intercept")
        return stated

    @property
    def indirect(self) -> list[str]:
        """The hyperparameters whose default is stated for another quantity than their value."""
        model, found = self.model, self._coupled.copy()
        if model.family.uses_intercept:  # the thresholds are shown less that
            found[len(model.evidence.prior.parameters) :] = True
        defaults = model.free & ~model.names.isin(self._given)
        return model.names[found & defaults].tolist()

    def at_levels(self, levels: Floats) -> Floats:
        """Rows of θ, each entry at that level of its prior.

        A user's prior on a quantity of several entries has no such form, so the default stands in.
        """
        thetas = np.tile(self.box[0], (len(levels), 1))
        for k, (name, _, of_sd, coupled) in self._priors.items():
            p, own = self.parameters[k], levels[:, k]
            law = p.law().frozen() if coupled or name not in self._given else self._given[name]
            quantile = getattr(law, "ppf", None) or law.icdf
            ends = np.sort(p.transform(np.array([p.lower, p.upper]))) ** (0.5 if of_sd else 1)
            low, high = law.cdf(ends)
            values = quantile(low + own * (high - low)).clip(*ends)
            thetas[:, k] = p.transform.inverse(values**2 if of_sd else values)
        return thetas
