"""The natural parameters of a field, and the operations that need no factorization."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._labels import Labels
from gmrf._types import Floats, Ints, Sparse
from gmrf.field._blocks import selection, spread, sums
from gmrf.field._constraints import Constraints, joined, moved, reduced
from gmrf.field._observation import Observation
from gmrf.field._subspace import unseen
from gmrf.linalg import Symmetric, from_entries


class Origin(NamedTuple):
    """J = P @ point + rest. Kept apart, the rest has digits that a J far from zero has lost."""

    point: Floats
    rest: Floats
    # The very objects that it describes, so that replacing either retires it.
    matrix: Symmetric
    J: Floats


@dataclass(frozen=True, eq=False)
class Natural:
    """exp(Jᵀx − ½ xᵀPx) where the constraints hold. Its parts are trusted, and never change."""

    matrix: Symmetric
    J: Floats
    labels: Labels
    engine: str
    constraints: Constraints | None = None
    # Independent rows of a CSR array: the null space of P, and that of the prior before any data.
    null: Sparse | None = None
    prior_null: Sparse | None = None
    # Where P is what remained of a cancellation: the size of the numbers behind each diagonal.
    sizes: Floats | None = None
    # Shortcuts, where they are known: a point with P @ centre = J; and a picklable function for
    # the log pseudo-determinant of P, which holds on the support too.
    centre: Floats | None = None
    logdet: Callable[[], float] | None = None
    origin: Origin | None = None

    @property
    def n(self) -> int:
        return self.matrix.n

    def about(self) -> tuple[Floats, Floats] | None:
        """A point near the mass and J − P @ point, if one is known."""
        if self.centre is not None:
            return self.centre, np.zeros(self.n)
        origin = self.origin
        current = origin and origin.matrix is self.matrix and origin.J is self.J
        return origin[:2] if origin and current else None

    def others(self, positions: Ints) -> Ints:
        rest = np.ones(self.n, bool)
        rest[positions] = False
        return np.flatnonzero(rest)

    def restricted(self, rest: Ints, fixed: Ints) -> "Natural":
        """The variables ``rest`` with the others at zero, ignoring the constraints."""

        def vanishing(V: Sparse | None) -> Sparse | None:
            V = None if V is None else unseen(V, selection(fixed, self.n))
            return None if V is None else V[:, rest]

        null = vanishing(self.null)
        return Natural(
            self.matrix.take(rest),
            self.J[rest],
            self.labels.take(rest),
            self.engine,
            null=null,
            prior_null=null if self.prior_null is self.null else vanishing(self.prior_null),
            sizes=None if self.sizes is None else self.sizes[rest],
        )

    def conditioned(self, fixed: Ints, values: Floats) -> "Natural":
        rest, x = self.others(fixed), np.zeros(self.n)
        x[fixed] = values
        part, constraints = self.restricted(rest, fixed), None
        if self.constraints is not None:
            A, e = self.constraints
            left = Constraints(A[:, rest], moved(self.constraints, -x).e)
            constraints = reduced(left, part.labels, np.abs(e) + abs(A) @ np.abs(x))
        return replace(part, J=part.J - (self.matrix.to_scipy() @ x)[rest], constraints=constraints)

    def observed(self, data: Observation) -> "Natural":
        if not len(data.y):
            return self
        null = unseen(self.null, data.A, exhaustive=False)
        with np.errstate(over="ignore", invalid="ignore"):
            matrix, J = data.added_to(self.matrix), self.J + data.information()
        if not np.isfinite(J).all():
            raise ValueError("y / noise_var overflows float64. Rescale the data.")
        origin, about = None, self.about()
        slide = data.far_part(self.null, None if about is None else about[0])
        if about is not None or slide is not None:
            point, rest = about or (np.zeros(self.n), self.J)
            point = point if slide is None else point + slide
            origin = Origin(point, rest + data.seen_from(point).information(), matrix, J)
        return replace(self, matrix=matrix, J=J, null=null, centre=None, logdet=None, origin=origin)

    def constrained(self, extra: Constraints) -> "Natural":
        constraints = reduced(joined(self.constraints, extra), self.labels)
        return replace(self, constraints=constraints, logdet=None)

    def centred(self) -> "Natural":
        """With no part in the prior's null space."""
        if self.prior_null is None:
            return self
        extra = Constraints(self.prior_null, np.zeros(self.prior_null.shape[0]))
        if self.constraints is None and self.null is self.prior_null:
            return replace(self, constraints=extra)
        return self.constrained(extra)

    def shifted(self, delta: Floats) -> "Natural":
        constraints, centre = self.constraints, self.centre if self.J.any() else np.zeros(self.n)
        if constraints is not None:
            constraints = moved(constraints, delta)
        J, centre = (
            self.J + self.matrix.to_scipy() @ delta,
            None if centre is None else centre + delta,
        )
        origin = None
        if centre is None:
            point, rest = self.about() or (np.zeros(self.n), self.J)
            origin = Origin(point + delta, rest, self.matrix, J)
        return replace(self, J=J, constraints=constraints, centre=centre, origin=origin)

    def embedded(self, labels: Labels, where: Ints) -> "Natural":
        """On more labels, with these variables at ``where`` and the others flat."""
        n, pattern = len(labels), self.matrix.pattern
        if n == self.n and (where == np.arange(n)).all():
            return self

        def scattered(values: Floats) -> Floats:
            return sums(where, values, n)

        flat = selection(np.flatnonzero(scattered(np.ones(self.n)) == 0), n)

        def widened(V: Sparse | None) -> Sparse | None:
            return None if V is None else spread(V, where, n)

        null, constraints = widened(self.null), self.constraints
        # The new variables are flat, but no part of the prior that ``centred`` would pin.
        prior_null = null if self.prior_null is self.null else widened(self.prior_null)
        J, about = scattered(self.J), self.about()
        rows, columns = where[pattern.indices], where[pattern.columns()]
        matrix = from_entries(n, rows, columns, self.matrix.values)
        return Natural(
            matrix,
            J,
            labels,
            self.engine,
            constraints and Constraints(spread(constraints.A, where, n), constraints.e),
            _with_rows(null, flat),
            prior_null,
            None if self.sizes is None else scattered(self.sizes),
            None if self.centre is None else scattered(self.centre),
            self.logdet,
            about and Origin(scattered(about[0]), scattered(about[1]), matrix, J),
        )

    def _unpinned(self) -> Sparse | None:
        """The prior's null space, and the flat variables outside it."""
        free = self.matrix.diagonal() == 0
        if self.prior_null is not None:
            free[self.prior_null.indices] = False
        return _with_rows(self.prior_null, selection(np.flatnonzero(free), self.n))

    def times(self, other: "Natural") -> "Natural":
        labels, where = self.labels.joined(other.labels)
        a, b = self.embedded(labels, np.arange(self.n)), other.embedded(labels, where)
        if a.matrix.pattern is b.matrix.pattern:
            matrix = Symmetric(a.matrix.pattern, a.matrix.values + b.matrix.values)
        else:
            matrix = a.matrix.plus(b.matrix.to_scipy())
        null = prior_null = _shared_null(self.null, other.null, self.n, where)
        if self.prior_null is not self.null or other.prior_null is not other.null:
            prior_null = _shared_null(self._unpinned(), other._unpinned(), self.n, where)
            if prior_null is not None:
                informed = np.flatnonzero(abs(prior_null) @ matrix.diagonal())
                prior_null = prior_null[informed] if len(informed) else None
        constraints = reduced(joined(a.constraints, b.constraints), labels)
        sizes = [part.sizes for part in (a, b) if part.sizes is not None]
        total = np.sum(sizes, axis=0) if sizes else None
        return Natural(matrix, a.J + b.J, labels, self.engine, constraints, null, prior_null, total)


def _with_rows(V: Sparse | None, rows: Sparse) -> Sparse | None:
    if not rows.shape[0]:
        return V
    return rows if V is None else sp.vstack([V, rows], format="csr")


def _shared_null(U: Sparse | None, V: Sparse | None, n: int, where: Ints) -> Sparse | None:
    """Directions that are null for the first n variables, and for those at ``where``.

    They are the pairs of null vectors, side by side, that agree on the shared variables.
    """
    if U is None and V is None:
        return None
    m, shared = len(where), np.flatnonzero(where < n)
    parts = [sp.csr_array((0, size)) if W is None else W for W, size in ((U, n), (V, m))]
    differences = selection(where[shared], n + m) - selection(n + shared, n + m)
    pairs = unseen(sp.block_diag(parts, format="csr"), differences, exhaustive=False)
    return None if pairs is None else pairs[:, np.r_[:n, n + np.flatnonzero(where >= n)]]
