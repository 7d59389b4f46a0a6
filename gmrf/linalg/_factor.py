"""``cholesky``, and the ``Factor`` that checks the user's arguments for a solver."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gmrf._cached import cached_property
from gmrf._checks import as_count, as_floats, as_generator, as_sparse, require_shape
from gmrf._config import resolve_engine
from gmrf._memory import require_memory
from gmrf._types import Floats, MatrixLike, Seed, Sparse
from gmrf.linalg._solver import NO_DETERMINANT, Solver, dense_blocks
from gmrf.linalg._update import UpdatedSolver
from gmrf.linalg.direct import DirectSolver
from gmrf.linalg.iterative import IterativeSolver
from gmrf.linalg.matrix import Pattern, Symmetric, as_symmetric, sparse_gram


def cholesky(P: MatrixLike, engine: str | None = None) -> "Factor":
    """Factorize a symmetric positive definite matrix. A known pattern skips the analysis.

    Parameters
    ----------
    P : sparse or dense, shape (n, n)
        Both triangles.
    engine : {"auto", "cholmod", "native", "iterative"}, optional
        By default, that of ``gmrf.config``.

    Raises
    ------
    NotPositiveDefiniteError
        If P is indefinite, singular, or has a scaled condition number past about 1e13.
    MemoryError
        If the factor cannot fit, before allocating it.

    Examples
    --------
    >>> cholesky([[2.0, -1.0], [-1.0, 2.0]]).solve([3.0, 0.0])
    array([2., 1.])
    """
    engine = resolve_engine(engine)
    return factorize(as_symmetric(P), engine)


def factorize(matrix: Symmetric, engine: str, sizes: Floats | None = None) -> "Factor":
    """``cholesky`` for a checked matrix. See ``checked_triangle`` for ``sizes``."""
    if engine == "iterative":
        return Factor(matrix, IterativeSolver(matrix, sizes), engine, engine)
    solver = DirectSolver(matrix, engine, sizes)
    ran = solver.analysis.engine if matrix.n or engine == "auto" else engine
    return Factor(matrix, solver, engine, ran)


def selected_inverse(solver: Solver, pattern: Pattern | MatrixLike) -> Sparse:
    """P⁻¹ on its own pattern, which takes a factor, or on the stored entries of a user's matrix."""
    if isinstance(pattern, Pattern):
        return pattern.matrix(solver.require_factor().entries_on(pattern)).copy()
    wanted, n = as_sparse(pattern, "pattern").tocsc(), solver.n
    require_shape(wanted, "pattern", (n, n))
    wanted.data = solver.entries(wanted.indices, np.repeat(np.arange(n), np.diff(wanted.indptr)))
    return wanted


def sample(solver: Solver, size: int | None, rng: Seed) -> Floats:
    """Draws from N(0, P⁻¹) for a user's arguments, of shape (n,) or (size, n)."""
    count, n = 1 if size is None else as_count(size, "size"), solver.n
    require_memory(8 * n * count, f"Drawing {count:,} samples")
    generator = as_generator(rng)
    draws = solver.draw(count, generator) if count * n else np.zeros((n, count))
    return draws[:, 0] if size is None else draws.T


class Factor:
    """A factorization of a positive definite P, from ``gmrf.cholesky``. It never changes.

    Attributes
    ----------
    engine : str
        The engine that ran.
    n : int
        The size of P.
    """

    def __init__(self, matrix: Symmetric, solver: Solver, asked: str, engine: str) -> None:
        # The library's own layers go straight to these two, with arguments that need no checks.
        self.matrix, self.solver = matrix, solver
        self._asked, self.engine, self.n = asked, engine, solver.n

    def solve(self, b: ArrayLike) -> Floats:
        """P⁻¹b, for b of shape (n,) or (n, k)."""
        B = as_floats(b, "b")
        require_shape(B, "b", (self.n,), (self.n, "k"))
        if not B.size:
            return np.zeros(B.shape)
        return self.solver.solve(B.reshape(self.n, -1)).reshape(B.shape)

    def logdet(self) -> float:
        """log det P."""
        return self.solver.require_factor(NO_DETERMINANT).logdet()

    def inverse_diagonal(self) -> Floats:
        """The diagonal of P⁻¹, exactly, for about twice the cost of factorizing."""
        return self.solver.require_factor().inverse_diagonal()

    def selected_inverse(self, pattern: MatrixLike | None = None) -> Sparse:
        """P⁻¹ on the pattern of P, or on the stored entries of any other n × n matrix."""
        return selected_inverse(self.solver, self.matrix.pattern if pattern is None else pattern)

    def inverse_forms(self, A: MatrixLike) -> Floats:
        """The diagonal of AP⁻¹Aᵀ. Rows inside the factor's pattern cost no solves."""
        rows = as_sparse(A, "A") if sp.issparse(A) else as_floats(A, "A")
        require_shape(rows, "A", ("m", self.n))
        return self.solver.forms(rows) if self.n and rows.shape[0] else np.zeros(rows.shape[0])

    def sample(self, size: int | None = None, rng: Seed = None) -> Floats:
        """Draws from N(0, P⁻¹), of shape (n,) or (size, n)."""
        return sample(self.solver, size, rng)

    def refactor(self, P: MatrixLike) -> "Factor":
        """A factor of another matrix. It skips the analysis if this pattern has room for it."""
        return factorize(as_symmetric(P).on(self.matrix.pattern), self._asked)

    def update(self, C: MatrixLike) -> "Factor":
        """A factor of P + CCᵀ, for C of shape (n,) or (n, k), for half a solve a column."""
        if not sp.issparse(C) or C.ndim == 1:
            C = as_floats(C, "C")
            C = C[:, None] if C.ndim == 1 else C
        C = as_sparse(C, "C", sp.csc_array)
        require_shape(C, "C", (self.n,), (self.n, "k"))
        return self._updated(C.T) if C.nnz else self

    def __repr__(self) -> str:
        return f"<Factor of {self.n:,} variables, engine {self.engine!r}>"

    def _updated(self, rows: Sparse) -> "Factor":
        if (factored := self.solver.factored) is None:
            return factorize(_plus_gram(self.matrix, rows), self._asked)
        return _updated(self, UpdatedSolver(factored), rows, rows)


class _UpdatedFactor(Factor):
    """Of P + AᵀA, beside the factor ``base`` of P. The sum is formed only if it is needed."""

    solver: UpdatedSolver

    def __init__(self, base: Factor, A: Sparse, solver: UpdatedSolver) -> None:
        self._base, self._A, self.solver = base, A, solver
        self._asked, self.engine, self.n = base._asked, base.engine, base.n

    def __reduce__(self) -> tuple[Any, ...]:
        return Factor._updated, (self._base, self._A)  # its H may be another on another machine

    @cached_property
    def matrix(self) -> Symmetric:  # type: ignore[override]
        return _plus_gram(self._base.matrix, self._A)

    def refactor(self, P: MatrixLike) -> Factor:
        return self._base.refactor(P)

    def _updated(self, rows: Sparse) -> Factor:
        return _updated(self._base, self.solver, sp.vstack([self._A, rows], format="csr"), rows)


def _updated(base: Factor, solver: UpdatedSolver, A: Sparse, new: Sparse) -> Factor:
    """A factor of the base's P + AᵀA, from a solver that lacks only A's last rows, ``new``."""
    fill = min(np.square(np.diff(A.indptr), dtype=float).sum(), float(base.n) ** 2)
    fills_in = fill > max(10 * base.matrix.pattern.nnz, 2 * A.shape[0] * base.n, 2**20)
    for _, C in dense_blocks(new):
        if (after := solver.plus(C, insist=fills_in)) is None:
            return factorize(_plus_gram(base.matrix, A), base._asked)
        solver = after
    return _UpdatedFactor(base, A, solver)


def _plus_gram(matrix: Symmetric, A: Sparse) -> Symmetric:
    try:
        return matrix.plus(sparse_gram(A))
    except MemoryError:
        raise MemoryError(
            "P + CCᵀ is too dense to form. It is needed for its own pattern, on the iterative "
            "engine, and where CᵀP⁻¹C passes 1e13, which leaves an update no digits."
        ) from None
