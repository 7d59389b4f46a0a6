"""``Factor``: the public face of a factorization, and its low-rank update."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gmrf._checks import as_count, as_floats, as_sparse
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints, MatrixLike, Seed, Sparse
from gmrf.linalg._symmetric import Symmetric, as_symmetric, gram_entries

# Floats in one block of right-hand sides.
_BLOCK = 2**25


class Factor(ABC):
    """A factorization of a positive definite P, from ``gmrf.cholesky``. It never changes.

    Attributes
    ----------
    engine : str
        The engine that ran.
    n : int
        The size of P.
    """

    engine: str
    n: int

    def solve(self, b: ArrayLike) -> Floats:
        """P⁻¹b, for b of shape (n,) or (n, k)."""
        B = as_floats(b, "b")
        if B.ndim not in (1, 2) or len(B) != self.n:
            raise ValueError(f"b must have shape ({self.n},) or ({self.n}, k), not {B.shape}.")
        return self._solve(B.reshape(self.n, -1)).reshape(B.shape) if B.size else np.zeros(B.shape)

    @abstractmethod
    def logdet(self) -> float:
        """log det P."""

    @abstractmethod
    def inverse_diagonal(self) -> Floats:
        """The diagonal of P⁻¹, exactly, for about twice the cost of factorizing."""

    def selected_inverse(self, pattern: MatrixLike | None = None) -> Sparse:
        """P⁻¹ on the pattern of P, or on the stored entries of any other n × n matrix."""
        if pattern is None:
            return self._matrix.pattern.matrix(self._inverse_on_pattern()).copy()
        wanted = as_sparse(pattern, "pattern").tocsc()
        if wanted.shape != (self.n, self.n):
            raise ValueError(f"pattern must have shape {(self.n, self.n)}, not {wanted.shape}.")
        columns = np.repeat(np.arange(self.n), np.diff(wanted.indptr))
        wanted.data = self._entries(wanted.indices, columns)
        return wanted

    def inverse_forms(self, A: MatrixLike) -> Floats:
        """The diagonal of AP⁻¹Aᵀ. Rows inside the factor's pattern cost no solves."""
        rows = as_sparse(A, "A") if sp.issparse(A) else as_floats(A, "A")
        if rows.ndim != 2 or rows.shape[1] != self.n:
            raise ValueError(f"A must have shape (m, {self.n}), not {rows.shape}.")
        return self._forms(rows) if self.n and rows.shape[0] else np.zeros(rows.shape[0])

    def sample(self, size: int | None = None, rng: Seed = None) -> Floats:
        """Draws from N(0, P⁻¹), of shape (n,) or (size, n)."""
        count = 1 if size is None else as_count(size, "size")
        require_memory(8 * self.n * count, f"Drawing {count:,} samples")
        generator = np.random.default_rng(rng)
        draws = self._draw(count, generator).T if count * self.n else np.zeros((count, self.n))
        return draws[0] if size is None else draws

    def refactor(self, P: MatrixLike) -> "Factor":
        """A factor of another matrix. It skips the analysis if this pattern has room for it."""
        return self._like(as_symmetric(P).on(self._matrix.pattern))

    def update(self, C: MatrixLike) -> "Factor":
        """A factor of P + CCᵀ, for C of shape (n,) or (n, k), for the price of k solves."""
        if not sp.issparse(C) or C.ndim == 1:
            C = as_floats(C, "C")
            C = C[:, None] if C.ndim == 1 else C
        C = as_sparse(C, "C").tocsc()
        if C.shape[0] != self.n:
            raise ValueError(f"C must have shape ({self.n},) or ({self.n}, k), not {C.shape}.")
        return _updated(self, C) if C.nnz else self

    def __repr__(self) -> str:
        return f"<Factor of {self.n:,} variables, engine {self.engine!r}>"

    # What each kind of factor supplies. Arguments are trusted, and results are new arrays.

    _matrix: Symmetric
    _most_rank: int  # of an update that is cheaper than factorizing again

    @abstractmethod
    def _solve(self, B: Floats) -> Floats: ...

    @abstractmethod
    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        """One draw a column."""

    @abstractmethod
    def _like(self, matrix: Symmetric) -> "Factor":
        """A factor of another matrix, on the same engine."""

    def _inverse_on_pattern(self) -> Floats:
        return self._entries(self._matrix.pattern.indices, self._matrix.pattern.columns())

    def _entries(self, rows: Ints, columns: Ints) -> Floats:
        """Entries of P⁻¹, by a solve for each column."""
        distinct, which = np.unique(columns, return_inverse=True)
        values = np.empty(len(rows))
        for span, B in dense_blocks(sp.eye_array(self.n, format="csr")[distinct]):
            here = (which >= span.start) & (which < span.stop)
            values[here] = self._solve(B)[rows[here], which[here] - span.start]
        return values

    def _forms(self, A: Any) -> Floats:
        """The diagonal of AP⁻¹Aᵀ, by a solve for each row of a dense or CSR array."""
        return np.concatenate(
            [np.einsum("ij,ij->j", B, self._solve(B)) for _, B in dense_blocks(A)]
        )


def dense_blocks(A: Any) -> Iterator[tuple[slice, Floats]]:
    """A few rows of A at a time, as the columns of a new dense array."""
    step = min(max(16, _BLOCK // max(A.shape[1], 1)), 4096)
    for top in range(0, A.shape[0], step):
        rows = A[top : top + step] if step < A.shape[0] else A
        yield slice(top, top + step), rows.T.toarray(order="C") if sp.issparse(A) else rows.T.copy()


# Subtracting UUᵀ loses about log₁₀ of the factor by which an update shrinks a variance.
_MOST_SHRINKAGE = 1e4


def _updated(factor: Factor, C: Sparse) -> Factor:
    base, held, U, logdet = factor, C, np.empty((0, factor.n)), 0.0
    if isinstance(factor, _UpdatedFactor):
        if "_fresh" in vars(factor):
            return _updated(factor._fresh, C)
        base, U, logdet = factor._base, factor._Ut, factor._gain
        held = sp.hstack([factor._C, C], format="csc")
    if held.shape[1] <= base._most_rank:
        dense = C.toarray()
        Z = base._solve(dense)
        # Each column's own shrinkage adds up to a bound on the shrinkage in any direction.
        shrinkage = getattr(factor, "_shrinkage", 0.0) + np.einsum("ij,ij->", dense, Z)
        if shrinkage < _MOST_SHRINKAGE:
            Z -= U.T @ (C.T @ U.T).T
            root = np.linalg.cholesky(np.eye(C.shape[1]) + C.T @ Z)
            U = np.vstack([U, scipy.linalg.inv(root) @ Z.T])
            return _UpdatedFactor(
                base, held, U, logdet + 2 * np.log(root.diagonal()).sum(), shrinkage
            )
    return base._like(base._matrix.plus_entries(*gram_entries(held.T.tocsr())))


class _UpdatedFactor(Factor):
    """P + CCᵀ, held as (P + CCᵀ)⁻¹ = P⁻¹ − UUᵀ beside the factor of P (Woodbury)."""

    def __init__(self, base: Factor, C: Sparse, Ut: Floats, gain: float, shrinkage: float) -> None:
        self.engine, self.n = base.engine, base.n
        self._base, self._C, self._Ut, self._gain, self._shrinkage = base, C, Ut, gain, shrinkage

    @cached_property
    def _matrix(self) -> Symmetric:  # type: ignore[override]
        return self._base._matrix.plus_entries(*gram_entries(self._C.T.tocsr()))

    @cached_property
    def _fresh(self) -> Factor:
        return self._like(self._matrix)

    def logdet(self) -> float:
        return self._base.logdet() + float(self._gain)

    def inverse_diagonal(self) -> Floats:
        return self._base.inverse_diagonal() - np.einsum("ki,ki->i", self._Ut, self._Ut)

    def _solve(self, B: Floats) -> Floats:
        X = self._base._solve(B)
        X -= self._Ut.T @ (self._Ut @ B)
        return X

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        # A draw from the old field, corrected by its own noisy observation Cᵀx + ε.
        X = self._base._draw(count, rng)
        noise = rng.standard_normal((self._C.shape[1], count))
        return X - self._solve(self._C.toarray()) @ (self._C.T @ X + noise)

    def _like(self, matrix: Symmetric) -> Factor:
        return self._base._like(matrix)

    def _inverse_on_pattern(self) -> Floats:
        return self._fresh._inverse_on_pattern()

    def _entries(self, rows: Ints, columns: Ints) -> Floats:
        return self._fresh._entries(rows, columns)

    def _forms(self, A: Any) -> Floats:
        return self._base._forms(A) - np.square(A @ self._Ut.T).sum(axis=1)
