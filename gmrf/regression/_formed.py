"""Normal equations with A formed from the sums."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._labels import Labels
from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.field import Density, Natural, unseen
from gmrf.linalg import (
    Solver,
    Symmetric,
    dense,
    dense_solver,
    factorize,
    summed,
)
from gmrf.regression._system import System

_ALWAYS_DENSE = 100  # features


class FormedSystem(System):
    """A is factorized by LAPACK if it is dense. Otherwise it goes to the engine."""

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
        return self.d <= _ALWAYS_DENSE or self.sums.gram.size > 0.4 * self.d**2

    def solver(self, ratio: Any) -> Solver:
        if self.prior.is_constrained or self.method == "iterative":
            # Its refusals then name positions, as those of any other solver do.
            return Density(self.natural(ratio).relabelled(Labels(self.n))).proper()
        if not self.is_dense:
            return factorize(self.matrix(ratio), self.engine).solver
        d, sums = self.d, self.sums
        if d > _ALWAYS_DENSE:
            require_memory(
                24 * d * d, f"Factorizing {d:,} dense features", 'Try method="iterative".'
            )
        A = np.empty((self.n, self.n))
        A[:d, :d] = self._dense_gram
        if self.n > d:
            A[:d, d], A[d, :d], A[d, d] = sums.x_sum, sums.x_sum, sums.weight
        if self.prior.is_diagonal:
            A.ravel()[: d * (self.n + 1) : self.n + 1] += ratio * self.prior.diagonal
        else:
            Q = self.prior.scaled(ratio).to_scipy().tocoo()
            A[Q.row, Q.col] += Q.data
        return dense_solver(A, self.engine)

    @cached_property
    def _dense_gram(self) -> Floats:
        return dense(self.sums.gram)

    def matrix(self, ratio: Any) -> Symmetric:
        """A. Its pattern is the same at every λ, so that all share one analysis."""
        d, sums, border = self.d, self.sums, []
        if self.n > d:  # the intercept's column, and then its row
            values = np.concatenate([sums.x_sum, sums.x_sum, [sums.weight]])
            columns = np.append(np.full(d, d), np.arange(d + 1))
            border = [sp.csr_array((values, columns, np.append(np.arange(d + 1), 2 * d + 1)))]
        return summed([*border, self.prior.scaled(ratio).to_scipy(), sp.csr_array(sums.gram)])
