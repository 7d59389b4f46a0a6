"""The natural parameters of a field, and the operations that need no factorization."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gmrf._checks import is_zero, require_finite
from gmrf._labels import Labels
from gmrf._types import Floats, Ints, Sparse
from gmrf.field._facts import Facts, Origin
from gmrf.field._observation import SMALLEST, Observation
from gmrf.field.constraints import (
    Constraints,
    are_levels,
    joined,
    moved,
    reduced,
    slack,
    unseen,
    with_rows,
)
from gmrf.linalg import Symmetric, from_entries, intern, selection, spread, sums

_NO_FACTS = Facts()


class Natural:
    """exp(Jᵀx − ½ xᵀPx) where the constraints hold. Its parts are trusted, and never change.

    Only this package reads or builds ``facts``. No part can be replaced alone: an operation that
    gives another P or J builds its facts anew, from those that still hold.
    """

    __slots__ = ("J", "constraints", "engine", "facts", "labels", "matrix", "n")

    def __init__(
        self,
        matrix: Symmetric,
        J: Floats,
        labels: Labels,
        engine: str,
        constraints: Constraints | None = None,
        facts: Facts = _NO_FACTS,
    ) -> None:
        self.matrix, self.J, self.labels, self.n = matrix, J, labels, matrix.n
        self.engine, self.constraints, self.facts = engine, constraints, facts

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.matrix, self.J, self.labels, self.engine, self.constraints, self.facts
        return Natural, parts

    @property
    def null(self) -> Sparse | None:
        """Independent CSR rows that span the null space of P, as far as it is known."""
        return self.facts.null

    # For other packages too

    @property
    def has_zero_mean(self) -> bool:
        """Whether J is zero, and so is the right-hand side of any constraints."""
        return is_zero(self.J) and not (self.constraints and self.constraints.e.any())

    @staticmethod
    def of_prior(
        matrix: Symmetric,
        labels: Labels,
        engine: str,
        null: Sparse | None = None,
        logdet: Callable[[], float] | None = None,
    ) -> Natural:
        """The zero-mean field of a semidefinite P, whose null space the rows of ``null`` span."""
        facts = Facts(null, null, logdet=logdet, bounded=True)
        return Natural(matrix, np.zeros(matrix.n), labels, engine, None, facts)

    def relabelled(self, labels: Labels) -> Natural:
        return Natural(self.matrix, self.J, labels, self.engine, self.constraints, self.facts)

    def informed_by(self, A: Sparse) -> Natural:
        """Without the null directions that data on Ax will fix. ``updated`` then adds the data."""
        return self.knowing(null=unseen(self.null, A, exhaustive=False))

    def updated(self, matrix: Symmetric, J: Floats, origin: Origin | None = None) -> Natural:
        """With data added to P and J that leave the known null space alone."""
        old = self.facts
        facts = Facts(
            old.null, old.prior_null, old.sizes, origin, None, old.bounded, self.undeclared()
        )
        return Natural(matrix, J, self.labels, self.engine, self.constraints, facts)

    def with_values(
        self,
        matrix: Symmetric,
        J: Floats,
        engine: str,
        null: Sparse | None = None,
        mode: Floats | None = None,
    ) -> Natural:
        """Any other P and J, under the same labels, constraints and prior's null space."""
        # Under constraints, P @ mode is not J.
        origin = None if mode is None or self.constraints else Origin(mode, np.zeros(self.n))
        facts = Facts(null, self.facts.prior_null, origin=origin)
        return Natural(matrix, J, self.labels, engine, self.constraints, facts)

    def embedded(self, labels: Labels, where: Ints) -> Natural:
        """On more labels, with these variables at ``where`` and the others flat."""
        n, old, constraints = len(labels), self.facts, self.constraints
        if n == self.n and (where == np.arange(n)).all():
            return self

        def scattered(values: Floats) -> Floats:
            return sums(where, values, n)

        # The new variables are flat, but no part of the prior that ``centred`` would pin.
        flat = selection(np.flatnonzero(scattered(np.ones(self.n)) == 0), n)
        null, prior_null = old.null_spaces(lambda V: spread(V, where, n))
        facts = Facts(
            with_rows(null, flat),
            prior_null,
            None if old.sizes is None else scattered(old.sizes),
            old.origin and Origin(*map(scattered, old.origin)),
            old.logdet,
            old.bounded,
            self.undeclared(),
        )
        held = constraints and Constraints(spread(constraints.A, where, n), constraints.e)
        matrix = _embedded(self.matrix, where, n)
        return Natural(matrix, scattered(self.J), labels, self.engine, held, facts)

    # For this package alone

    def knowing(self, **changes: Any) -> Natural:
        """The same field, with other facts."""
        return self.on_support(self.constraints, **changes)

    def on_support(self, constraints: Constraints | None, **changes: Any) -> Natural:
        """The same P and J under other constraints, with changes to the facts."""
        facts = self.facts._replace(**changes)
        return Natural(self.matrix, self.J, self.labels, self.engine, constraints, facts)

    def undeclared(self) -> tuple[Symmetric, ...]:
        """The undeclared matrices behind any P that is made from this one."""
        return self.facts.undeclared + (self.matrix,) * self.facts.is_undeclared

    def scales(self) -> Floats:
        """The diagonal of P, or the larger numbers that cancelled to leave it."""
        diagonal, sizes = self.matrix.diagonal(), self.facts.sizes
        return diagonal if sizes is None else np.maximum(diagonal, sizes)

    def origin(self) -> Origin:
        """The known one, or else zero."""
        return self.facts.origin or Origin(np.zeros(self.n), self.J)

    def _origin_near(self, data: Observation) -> Origin | None:
        """The known origin, moved along the flat directions to data that lie far away."""
        known = self.facts.origin
        slide = data.far_part(self.null, known and known.point)
        if slide is None:
            return known
        point, rest = self.origin()
        return Origin(point + slide, rest)

    def origin_near(self, positions: Ints, values: Floats, precisions: Floats) -> Origin | None:
        """The known origin, moved along the flat directions to values of single variables."""
        if self.null is None:
            return self.facts.origin
        noise = 1 / np.maximum(precisions, SMALLEST)
        return self._origin_near(Observation(selection(positions, self.n), values, noise))

    def given(self, fixed: Ints, values: Floats) -> tuple[Floats, Origin | None]:
        """J and the origin once x[fixed] = values. Both keep their length: ignore them there."""
        P, x = self.matrix.to_scipy(), np.zeros(self.n)
        x[fixed] = values
        J = self.J - P @ x
        require_finite(J, "P @ values")
        precisions = self.matrix.values[self.matrix.pattern.diagonal[fixed]]
        if (origin := self.origin_near(fixed, values, precisions)) is None:
            return J, None
        x[fixed] = origin.point[fixed] - values
        return J, Origin(origin.point, origin.rest + P @ x)

    def others(self, positions: Ints) -> Ints:
        rest = np.ones(self.n, bool)
        rest[positions] = False
        return np.flatnonzero(rest)

    def restricted(self, rest: Ints, fixed: Ints, J: Floats) -> Natural:
        """The variables ``rest`` under a J that takes up the others, ignoring the constraints."""

        def vanishing(V: Sparse) -> Sparse | None:
            left = unseen(V, selection(fixed, self.n))
            return None if left is None else left[:, rest]

        old = self.facts
        facts = Facts(
            *old.null_spaces(vanishing),
            sizes=None if old.sizes is None else old.sizes[rest],
            bounded=old.bounded,
            undeclared=old.undeclared,
            is_undeclared=old.is_undeclared,
        )
        matrix = self.matrix.take(rest)
        return Natural(matrix, J[rest], self.labels.take(rest), self.engine, None, facts)

    def conditioned(self, fixed: Ints, values: Floats) -> Natural:
        rest, x = self.others(fixed), np.zeros(self.n)
        x[fixed] = values
        J, origin = self.given(fixed, values)
        part, constraints = self.restricted(rest, fixed, J), None
        if self.constraints is not None:
            A, e = self.constraints
            left = Constraints(A[:, rest], moved(self.constraints, -x).e)
            constraints = reduced(left, part.labels, slack(A, np.abs(e) + abs(A) @ np.abs(x)))
        origin = origin and Origin(origin.point[rest], origin.rest[rest])
        return part.on_support(constraints, origin=origin)

    def observed(self, data: Observation) -> Natural:
        if not len(data.y):
            return self
        informed = self if self.null is None else self.informed_by(data.A)
        with np.errstate(over="ignore", invalid="ignore"):
            matrix, J = data.added_to(self.matrix), self.J + data.information()
        require_finite(J, "y / noise_var")
        if origin := self._origin_near(data):
            origin = Origin(origin.point, origin.rest + data.seen_from(origin.point).information())
        return informed.updated(matrix, J, origin)

    def constrained(self, extra: Constraints) -> Natural:
        return self.on_support(reduced(joined(self.constraints, extra), self.labels), logdet=None)

    def centred(self) -> Natural:
        """With no part in the prior's null space."""
        V = self.facts.prior_null
        assert V is not None
        extra = Constraints(V, np.zeros(V.shape[0]))
        still_null = self.facts.has_prior_null or (self.null is None and are_levels(V, self.matrix))
        if still_null and self.constraints is None:
            return self.on_support(extra, null=V)
        return self.constrained(extra)

    def shifted(self, delta: Floats) -> Natural:
        J = self.J + self.matrix.to_scipy() @ delta
        require_finite(J, "P @ mean")
        known = self.facts.origin if self.J.any() else None
        origin = Origin(known.point + delta, known.rest) if known else Origin(delta, self.J)
        held = self.constraints and moved(self.constraints, delta)
        facts = self.facts._replace(origin=origin)  # the others do not depend on the mean
        return Natural(self.matrix, J, self.labels, self.engine, held, facts)


def _embedded(matrix: Symmetric, where: Ints, n: int) -> Symmetric:
    pattern, new = matrix.pattern, np.arange(matrix.n, n, dtype=np.int32)
    if (where != np.arange(matrix.n)).any() or pattern.nnz + n >= 2**31:
        return from_entries(n, where[pattern.indices], where[pattern.columns()], matrix.values)
    indptr = np.concatenate([pattern.indptr, new + (pattern.nnz - matrix.n + 1)])
    longer = intern(indptr, np.concatenate([pattern.indices, new]))
    return Symmetric(longer, np.concatenate([matrix.values, np.zeros(len(new))]))
