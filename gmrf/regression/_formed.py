"""Normal equations with A formed from the sums."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._labels import Labels
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints, Sparse
from gmrf.field import Density, Natural, unseen
from gmrf.linalg import (
    Solver,
    Symmetric,
    dense,
    dense_solver,
    factorize,
    summed,
)
from gmrf.regression._solution import ALWAYS_DENSE
from gmrf.regression._system import System


class FormedSystem(System):
    """A is factorized by LAPACK if it is dense. Otherwise it goes to the engine."""

    # The latest A, which its solver holds anyway, the places of Q's entries, and ZᵀWZ at those.
    _latest: tuple[Symmetric, Ints, Floats] | None = None

    @property
    def product_work(self) -> float:
        return 2.0 * self.sums.gram.size + 20 * self.d

    def natural(self, ratio: Any) -> Natural:
        """The field with precision A and no information, under the prior's constraints."""
        prior, matrix = self.prior, self.matrix(ratio)
        if prior.is_iid:
            return Natural(matrix, np.zeros(self.n), prior.labels, self.engine)
        return prior.extended.with_values(matrix, np.zeros(self.n), self.engine, self._null)

    @cached_property
    def _null(self) -> Any:
        """The prior's flat directions that no row sees, and that constraints must then fix."""
        if not self.prior.is_constrained:
            return None
        return unseen(self.prior.extended.null, self.matrix(0.0).to_scipy().T, exhaustive=False)

    @cached_property
    def is_dense(self) -> bool:
        return self.d <= ALWAYS_DENSE or self.sums.gram.size > 0.4 * self.d**2

    def solver(self, ratio: Any) -> Solver:
        if self.prior.is_constrained or self.method == "iterative":
            # Its refusals then name positions, as those of any other solver do.
            return Density(self.natural(ratio).relabelled(Labels(self.n))).proper()
        if not self.is_dense:
            return factorize(self.matrix(ratio), self.engine).solver
        if (d := self.d) > ALWAYS_DENSE:
            require_memory(
                24 * d * d, f"Factorizing {d:,} dense features", 'Try method="iterative".'
            )
        A = self._bordered() if d > ALWAYS_DENSE else self._small.copy()
        if self.prior.is_diagonal:
            added = ratio if self.prior.is_iid else ratio * self.prior.diagonal
            A.ravel()[: d * (self.n + 1) : self.n + 1] += added
        else:
            Q = self.prior.scaled(ratio).to_scipy().tocoo()
            A[Q.row, Q.col] += Q.data
        return dense_solver(A, self.engine)

    def times(self, theta: Floats) -> Floats:
        return super().times(theta) if self.d > ALWAYS_DENSE else self._small.dot(theta)

    def _bordered(self) -> Floats:
        """ZᵀWZ, as a new dense array."""
        d, sums, A = self.d, self.sums, np.empty((self.n, self.n))
        A[:d, :d] = self._dense_gram
        if self.n > d:
            A[:d, d], A[d, :d], A[d, d] = sums.x_sum, sums.x_sum, sums.weight
        return A

    @cached_property
    def _small(self) -> Floats:
        """The same, where it is small enough to keep."""
        return self._bordered()

    @cached_property
    def _dense_gram(self) -> Floats:
        return dense(self.sums.gram)

    def matrix(self, ratio: Any) -> Symmetric:
        """A. Its pattern is the same at every λ, so that all share one analysis."""
        Q = self.prior.scaled(ratio)
        if self._latest is None:
            A = summed(self._gram_terms(), room=[] if self.prior.is_iid else [Q.pattern])
            places = A.pattern.positions(Q.pattern)
            of_rows = A.values[places]
        else:
            A, places, of_rows = self._latest
            A = Symmetric(A.pattern, A.values.copy())
        A.values[places] = of_rows + Q.values
        self._latest = A, places, of_rows
        return A

    def _gram_terms(self) -> list[Sparse]:
        """They add up to ZᵀWZ."""
        d, sums, border = self.d, self.sums, []
        if self.n > d:  # the intercept's column, and then its row
            values = np.concatenate([sums.x_sum, sums.x_sum, [sums.weight]])
            columns = np.append(np.full(d, d), np.arange(d + 1))
            border = [sp.csr_array((values, columns, np.append(np.arange(d + 1), 2 * d + 1)))]
        return [*border, sp.csr_array(sums.gram)]
