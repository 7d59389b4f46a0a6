"""A field as a density: its normalisation, and what follows from it.

Densities use orthonormal coordinates on the support, and flat directions have density 1.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gmrf._cached import cached_property
from gmrf._errors import NotPositiveDefiniteError, listing
from gmrf._types import Floats, Sparse
from gmrf.field._natural import Natural
from gmrf.field.constraints import joined, satisfied, split_rows, unseen
from gmrf.field.covariance import Covariance, covariance_of, flat_directions
from gmrf.linalg import factorize, gram, inverse_and_logdet

# A part of J along a flat direction under this share of its terms is rounding in the mode.
_TILT = 1e-7


class Density:
    """What has been worked out about a field, each part when first needed."""

    is_proper = False  # whether that is known without a factor

    def __init__(self, natural: Natural) -> None:
        self.natural = natural

    @cached_property
    def flat(self) -> Sparse | None:
        return flat_directions(self.natural)

    @cached_property
    def covariance(self) -> Covariance:
        """With the flat directions held at zero."""
        return covariance_of(self.natural, self.flat)

    def proper(self) -> Covariance:
        """The covariance of a field that has one."""
        if self.flat is not None:
            count = self.flat.shape[0]
            directions = "a flat direction" if count == 1 else f"{count:,} flat directions"
            raise self._improper(
                f"The field is improper: nothing fixes {directions} of {{variables}}. "
                + self._remedy(),
                self.flat,
            )
        return self.covariance

    def _remedy(self) -> str:
        V = self.natural.facts.prior_null
        if V is not None and unseen(self.flat, V) is None:
            return "Use .observe() on them, or call .constrain()."
        return "Use .observe() on them, or fix them with .condition() or .constrain(at=…)."

    def refuse_unknown_null_space(self) -> None:
        """For ``constrain()`` with nothing to remove. Factorizes what is not plainly definite."""
        natural = self.natural
        if natural.facts.logdet is None and not natural.matrix.is_plainly_definite:
            with _undeclared("on {variables}", named=True):
                _ = self.covariance
        for P in natural.facts.undeclared:
            if not P.is_plainly_definite:
                with _undeclared("as it was first given", named=False):
                    factorize(P, natural.engine)

    def _improper(self, message: str, directions: Sparse) -> NotPositiveDefiniteError:
        return NotPositiveDefiniteError(message, self.natural.labels[np.unique(directions.indices)])

    @property
    def dimension(self) -> int:
        """Of the support, without the flat directions."""
        natural = self.natural
        fixed = 0 if natural.constraints is None else len(natural.constraints.e)
        return natural.n - fixed - (0 if self.flat is None else self.flat.shape[0])

    @cached_property
    def logdet(self) -> float:
        known = self.natural.facts.logdet
        return self.covariance.logdet() if known is None else float(known())

    @cached_property
    def mode(self) -> Floats:
        """The mean, or one of the modes of an improper field."""
        natural, flat, constraints = self.natural, self.flat, self.natural.constraints
        origin, sizes = natural.facts.origin, natural.facts.sizes
        if constraints is None and origin and not origin.rest.any():
            return origin.point
        if natural.has_zero_mean:
            return np.zeros(natural.n)  # a long walk's prior needs no factor
        mode = self.covariance.mode()
        if flat is not None and not natural.facts.bounded:
            terms = np.abs(natural.J) + abs(natural.matrix.to_scipy()) @ np.abs(mode)
            terms += 0 if sizes is None else sizes * np.abs(mode)
            tilted = np.flatnonzero(np.abs(flat @ natural.J) > _TILT * (abs(flat) @ terms))
            if len(tilted):
                raise self._improper(
                    "The density grows without bound along a flat direction of {variables}, "
                    "because J has a part in it. " + self._remedy(),
                    flat[tilted],
                )
        return mode

    @cached_property
    def _null_gram_inverse(self) -> Any:
        return inverse_and_logdet(gram(self.natural.null))[0]

    def distances(self, X: Floats) -> Floats:
        """(x − μ)ᵀP(x − μ) for each column of X."""
        deviations, V = X - self.mode[:, None], self.natural.null
        if V is not None:  # P would turn a large flat part into rounding, not into zero
            deviations -= V.T @ (self._null_gram_inverse @ (V @ deviations))
        return np.einsum("ij,ij->j", deviations, self.natural.matrix.to_scipy() @ deviations)

    def logpdf(self, X: Floats) -> Floats:
        peak = 0.5 * (self.logdet - self.dimension * float(np.log(2 * np.pi)))
        values, constraints = peak - 0.5 * self.distances(X), self.natural.constraints
        if constraints is not None:
            values[~satisfied(constraints, X)] = -np.inf
        return values


@contextmanager
def _undeclared(where: str, *, named: bool) -> Iterator[None]:
    try:
        yield
    except NotPositiveDefiniteError as error:
        raise NotPositiveDefiniteError(
            f"constrain() does not know what to fix: P is singular or indefinite {where}, or "
            "nearly so, in directions that were not declared. Build the field with null_space=, "
            "or give the constraints, as in .constrain(A).",
            error.variables if named else (),
        ) from None


def kl_divergence(p: Density, q: Density) -> float:
    """½ [tr(P_q Σ_p) − d + (μ_p − μ_q)ᵀP_q(μ_p − μ_q) + log det P_p − log det P_q]."""
    labels = p.natural.labels
    union, where = labels.joined(q.natural.labels)
    if not len(union) == len(labels) == len(where):
        lone = np.setxor1d(np.arange(len(labels)), where)
        raise ValueError(
            f"kl needs the same labels, but only one field has {listing(union[lone])}."
        )
    covariance = p.proper()
    q.proper()
    other = q.natural.embedded(labels, where)
    if p.dimension != q.dimension:
        return np.inf
    if other.constraints is not None:
        both = joined(p.natural.constraints, other.constraints)
        assert both is not None
        parallel = split_rows(both.A)[1].shape[0] == len(other.constraints.e)
        if not (parallel and satisfied(other.constraints, p.mode[:, None])[0]):
            return np.inf
    trace = covariance.entries_on(other.matrix.pattern) @ other.matrix.values
    distance = q.distances(p.mode[where, None])[0]
    return max(0.5 * float(trace - p.dimension + distance + p.logdet - q.logdet), 0.0)
