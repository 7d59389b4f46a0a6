"""The covariance of a field, applied through a factor and its correction: Σ = P̃⁻¹ − ZM⁻¹Zᵀ.

Directions that stay flat get constraints of their own, which gives the pseudo-determinant and a
mode. Moments of such a field are refused.
"""

from typing import Any, NamedTuple

import numpy as np

from gmrf._checks import is_zero
from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import Floats, Ints, Sparse
from gmrf.field._natural import Natural
from gmrf.field.constraints import Constraints, joined, same_rows, unseen
from gmrf.field.covariance._cancellation import CovarianceEntries
from gmrf.field.covariance._correction import (
    SINGULAR_ON_SUPPORT,
    Correction,
    of_constraints,
    of_levels,
    of_null_space,
)
from gmrf.field.covariance._diagnosis import explained
from gmrf.linalg import (
    FactoredSolver,
    Gram,
    Pattern,
    factorize,
    rao_blackwell,
    row_products,
    sample,
)

# Where constraints leave (PΣP)ᵢᵢ less than this share of Pᵢᵢ, it has lost digits and goes unused.
_LEAST_GRADIENT_SHARE = 1e-3
# A variance that grows by more when its anchor is released belongs to a flat direction. A caller
# that passes ``nearly_null`` knows that there is none, so only lost digits matter.
_MOST_GROWTH, _MOST_PROPER_GROWTH = 1e9, 1e12


def flat_directions(natural: Natural) -> Sparse | None:
    """The null directions that no constraint fixes."""
    if natural.constraints is None:
        return natural.null
    if same_rows(natural.constraints.A, natural.null):
        return None
    return unseen(natural.null, natural.constraints.A)


def with_gauge(constraints: Constraints | None, flat: Sparse | None) -> Constraints | None:
    """The constraints, and one more to hold each flat direction at zero."""
    return joined(constraints, None if flat is None else Constraints(flat, np.zeros(flat.shape[0])))


class Split(NamedTuple):
    """Σ = S − UZᵀ. The part of low rank is cheaper to apply than to spread on a pattern.

    U and Z are both n × k, each dense or CSR. Without a correction, k is 0.
    """

    S: Floats  # its values on the pattern of P
    U: Any
    Z: Any

    def row_forms(self, gram: Gram) -> Floats:
        """The diagonal of AΣAᵀ, if P is on the pattern of ``gram``."""
        forms = gram.row_forms(self.S)
        if self.U.shape[1]:
            forms -= row_products(gram.A @ self.U, gram.A @ self.Z)
        return forms


class Covariance(FactoredSolver):
    """Σ as a solver, through ``factor``, that of P̃, and a correction. Arguments are trusted.

    It is ``factored`` only if ``factor`` is. Otherwise ``factor`` refuses what needs one.

    Parameters
    ----------
    natural : Natural
    flat : CSR array, optional
        Flat directions to hold at zero. ``constraints`` includes them.
    nearly_null : bool
        Anchor every constraint, not only the exact null directions: for a P in which constrained
        directions may be null to rounding.
    """

    correction: Correction | None = None

    def __init__(
        self, natural: Natural, flat: Sparse | None = None, *, nearly_null: bool = False
    ) -> None:
        self._natural, self.constraints = natural, with_gauge(natural.constraints, flat)
        try:
            if self.constraints is None:
                self.factor = factorize(natural.matrix, natural.engine, natural.facts.sizes)
            else:
                self._unit = self.constraints.unit
                only_null = same_rows(self.constraints.A, natural.null)
                self.correction = self._corrected(only_null, nearly_null)
                self.factor = self.correction.factor
                self._entries = CovarianceEntries(natural, self.correction)
        except NotPositiveDefiniteError as error:
            raise explained(error, natural.matrix, natural.labels) from None
        self._matrix, self.n, self.work = natural.matrix, natural.n, self.factor.solver.work

    @property
    def factored(self) -> FactoredSolver | None:
        return self.factor.solver.factored and self

    def affords(self, solves: int) -> bool:
        return self.factor.solver.affords(solves)

    def _corrected(self, only_null: bool, nearly_null: bool) -> Correction:
        natural, A = self._natural, self._unit.A
        refusal = NotPositiveDefiniteError(SINGULAR_ON_SUPPORT)
        if not nearly_null:
            try:
                return (only_null and of_levels(natural, A)) or of_null_space(natural, A)
            except NotPositiveDefiniteError as error:
                refusal = error
        most_growth = _MOST_PROPER_GROWTH if nearly_null else _MOST_GROWTH
        if natural.constraints is None or not (found := of_constraints(natural, A, most_growth)):
            raise refusal
        return found

    def _logdet_change(self) -> float:
        """From P̃ to P in orthonormal coordinates on the support, flat directions left out."""
        low = self.correction
        return float(low.logdet - self._unit.inverse_gram[1]) if low else 0.0

    def logdet(self) -> float:
        return self.factor.logdet() + self._logdet_change()

    def rough_logdet(self) -> float:
        return self.factor.solver.rough_logdet() + self._logdet_change()

    def _onto_support(self, X: Floats, e: Any) -> Floats:
        """Σ's own projection on Ax = e, and then the nearest point, to shed the rounding."""
        low, unit = self.correction, self._unit
        assert low
        X = X - low.Z @ (low.inverse @ low.mixed(unit.A @ X - e))
        X -= unit.transposed @ (unit.inverse_gram[0] @ (unit.A @ X - e))
        return X

    def project(self, X: Floats, transposed: bool = False) -> Floats:
        """ΠX or ΠᵀX, for a map Π onto Ax = 0 with Σ = ΠP̃⁻¹Πᵀ."""
        if not (low := self.correction):
            return X
        if transposed:
            return X - low.reaction(low.root_times(low.Z.T @ X))
        if low.rows.shape[0] > low.count:
            X = X - low.Z @ low.root_times(low.mixed(low.rows @ X))
        return self._onto_support(X, 0)

    def split(self) -> Split:
        """Σ on the pattern of P, for one selected inversion."""
        return Split(self._free_entries(), *self._low_rank())

    def _free_entries(self) -> Floats:
        """P̃⁻¹ on the pattern of its factor."""
        return self.factor.solver.require_factor().entries_on(self.factor.matrix.pattern)

    def _low_rank(self) -> tuple[Any, Any]:
        low, none = self.correction, np.empty((self.n, 0))
        return (low.Z @ low.inverse, low.Z) if low else (none, none)

    def solve(self, B: Floats) -> Floats:
        """ΣB. What the constraints bear is taken from B first, so that nothing large cancels."""
        if not B.size:
            return np.zeros(B.shape)
        if not (low := self.correction):
            return self.factor.solver.solve(B)
        rest = B - low.reaction(low.inverse @ (low.Z.T @ B))
        return self._onto_support(self.factor.solver.solve(rest), 0)

    def mode(self) -> Floats:
        """The most likely point of the support."""
        x, rest = self._natural.origin()
        if not is_zero(rest):
            x = x + self.solve(rest[:, None])[:, 0]
        return self._onto_support(x, self._unit.e) if self.correction else x

    def half(self, B: Floats, transposed: bool = False) -> Floats:
        free = self.factor.solver.require_factor()
        return self.project(free.half(B, True)) if transposed else free.half(self.project(B, True))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.project(self.factor.solver.draw(count, rng))

    def inverse_diagonal(self) -> Floats:
        if not self.correction:
            return self.factor.inverse_diagonal()
        return self._entries.variances(None, self.solve)

    def forms(self, A: Any) -> Floats:
        if not self.correction:
            return self.factor.inverse_forms(A)
        return self._entries.variances(A, self.solve)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        if not self.correction:
            return self.factor.solver.entries(rows, columns)
        return self._entries.entries(rows, columns, self.solve)

    def entries_on(self, pattern: Pattern) -> Floats:
        own = pattern is self._matrix.pattern
        return self._own_entries() if own else super().entries_on(pattern)

    def _own_entries(self) -> Floats:
        """Σ on the pattern of P."""
        pattern = self._natural.matrix.pattern
        if not self.correction:
            return self.factor.solver.require_factor().entries_on(pattern)
        return self._entries.entries(pattern.indices, pattern.columns(), self.solve, pattern)

    def estimate_diagonal(self, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        estimate = super().estimate_diagonal if self.factored else self.sample_diagonal
        return estimate(samples, rng)

    def sample_diagonal(self, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """``estimate_diagonal`` from draws, even if there is a factor."""
        P, diagonal = self._matrix.to_scipy().T, self._matrix.diagonal()
        a, b = self._gradient_moments()
        b = np.where((b > _LEAST_GRADIENT_SHARE * diagonal) & (diagonal > 0), b, np.inf)
        return rao_blackwell(lambda count: sample(self, count, rng).T, P.dot, b, samples, a)

    def _gradient_moments(self) -> tuple[Floats, Floats]:
        """The diagonals of ΣP and PΣP. ΣP is the projection I − GA on the support."""
        matrix = self._natural.matrix
        if not (low := self.correction):
            return np.ones(matrix.n), matrix.diagonal()
        G, At = low.gain(), self._unit.transposed.tocsr()
        pulled = row_products(At, matrix.to_scipy() @ G)
        return 1 - row_products(At, G), matrix.diagonal() - pulled
