"""The interface of every way of holding P⁻¹: what solves alone can give, and what needs a factor.

Under constraints, P⁻¹ stands for the covariance, and log det P is taken on the support.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._types import Floats, Ints
from gmrf.linalg._random import standard_normal
from gmrf.linalg.matrix import Pattern

BLOCK = 2**25  # floats in one block of right-hand sides

USE_ESTIMATE = (
    "Use .estimate_var() for all the variances with standard errors, .var(at=…) or .var(A) for a "
    'few exact ones, or engine="auto" to factorize.'
)
NO_VARIANCES = (
    f'This takes every variance, which engine="iterative" cannot give exactly. {USE_ESTIMATE}'
)
NO_DETERMINANT = (
    'engine="iterative" has no determinant, and so no logdet, logpdf, entropy, kl or '
    'log_evidence. Use engine="auto" to factorize.'
)


class Solver(ABC):
    """P⁻¹, by solves alone. It never changes, trusts its arguments, and returns new arrays."""

    n: int
    work: float = 0.0  # about the flops to make another; an update is not worth more than that

    @property
    def factored(self) -> "FactoredSolver | None":
        """This solver, if it holds a factor."""
        return None

    def require_factor(
        self, refusal: str = NO_VARIANCES, error: type[Exception] = ValueError
    ) -> "FactoredSolver":
        """``factored``. A request that needs a factor is refused here, in the caller's words."""
        if (factored := self.factored) is None:
            raise error(refusal)
        return factored

    @abstractmethod
    def solve(self, B: Floats) -> Floats:
        """P⁻¹B, for an n × k array."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """From N(0, P⁻¹), one a column."""

    def forms(self, A: Any) -> Floats:
        """aᵀP⁻¹a for each row of a dense or CSR array."""
        return np.concatenate([np.einsum("ij,ij->j", B, self.solve(B)) for _, B in dense_blocks(A)])

    @abstractmethod
    def estimate_diagonal(self, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The diagonal of P⁻¹, and its standard error."""

    @abstractmethod
    def rough_logdet(self) -> float:
        """log det P, at least well enough to compare similar matrices."""

    def rough_solve(self, B: Floats) -> Floats:
        """P⁻¹B, where five digits will do."""
        return self.solve(B)

    def affords(self, solves: int) -> bool:
        """Whether ``forms`` and ``entries`` accept a request that takes so many solves."""
        return True

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        """Of P⁻¹, by a solve for each column."""
        distinct, which = np.unique(columns, return_inverse=True)
        return solved_at(self.solve, selection(distinct, self.n), rows, which)


class FactoredSolver(Solver):
    """P⁻¹ = HᵀH."""

    @property
    def factored(self) -> "FactoredSolver | None":
        return self

    @abstractmethod
    def half(self, B: Floats, transposed: bool = False) -> Floats:
        """HB, or HᵀB."""

    @abstractmethod
    def logdet(self) -> float:
        """log det P."""

    @abstractmethod
    def inverse_diagonal(self) -> Floats:
        """The diagonal of P⁻¹."""

    def entries_on(self, pattern: Pattern) -> Floats:
        """Of P⁻¹, in the order in which the pattern stores them."""
        return self.entries(pattern.indices, pattern.columns())

    def solve(self, B: Floats) -> Floats:
        return self.half(self.half(B), transposed=True)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.half(standard_normal(rng, self.n, count), transposed=True)

    def forms(self, A: Any) -> Floats:
        return self._forms_by_solves(A)

    def estimate_diagonal(self, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return self.inverse_diagonal(), np.zeros(self.n)

    def rough_logdet(self) -> float:
        return self.logdet()

    def _forms_by_solves(self, A: Any) -> Floats:
        """aᵀP⁻¹a = ‖Ha‖²."""
        halves = (self.half(B) for _, B in dense_blocks(A))
        return np.concatenate([np.einsum("ij,ij->j", W, W) for W in halves])


def dense_blocks(A: Any) -> Iterator[tuple[slice, Floats]]:
    """A few rows of A at a time, as the columns of a new dense array."""
    step = min(max(16, BLOCK // max(A.shape[1], 1)), 4096)
    for top in range(0, A.shape[0], step):
        rows = A[top : top + step] if step < A.shape[0] else A
        yield slice(top, top + step), rows.T.toarray(order="C") if sp.issparse(A) else rows.T.copy()


def solved_at(solve: Callable[[Floats], Floats], B: Any, rows: Ints, columns: Ints) -> Floats:
    """Those entries of ``solve(Bᵀ)``, which is formed only a block at a time."""
    values = np.empty(len(rows))
    for span, block in dense_blocks(B):
        here = (columns >= span.start) & (columns < span.stop)
        values[here] = solve(block)[rows[here], columns[here] - span.start]
    return values


def selection(positions: Ints, n: int) -> Any:
    """These rows of the n × n identity, as a CSR array."""
    count = len(positions)
    return sp.csr_array((np.ones(count), positions, np.arange(count + 1)), (count, n))
