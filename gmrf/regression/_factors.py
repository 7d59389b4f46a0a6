"""Two more kinds of ``Factor``, which inherit its low-rank update."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gmrf._types import Floats, Ints, MatrixLike, Sparse
from gmrf.field import Natural
from gmrf.field._density import Density
from gmrf.linalg import Factor, Symmetric, as_symmetric, dense_blocks, factorize

_SUSPICIOUS_PIVOT = 1e-9
_UPDATES_PAY = 150  # variables


def dense_factor(A: Floats, engine: str) -> Factor:
    """LAPACK's factor. A doubtful matrix goes to the engine, which judges it and names culprits."""
    L, failed = lapack.dpotrf(A.T, lower=True)
    if failed or not (np.square(L.diagonal()) > _SUSPICIOUS_PIVOT * A.diagonal()).all():
        return factorize(as_symmetric(A), engine)
    return DenseFactor(A, L, engine)


class DenseFactor(Factor):
    """A = LLᵀ."""

    def __init__(self, A: Floats, L: Floats, engine: str) -> None:
        self._A, self._L, self.engine, self.n = A, L, engine, len(A)
        self._most_rank = self.n // 8 if self.n > _UPDATES_PAY else 0

    @cached_property
    def _matrix(self) -> Symmetric:  # type: ignore[override]
        return as_symmetric(self._A)

    @cached_property
    def _root(self) -> Floats:
        """L⁻¹."""
        return lapack.dtrtri(self._L, lower=True)[0]

    @cached_property
    def _variances(self) -> Floats:
        return np.einsum("ij,ij->j", self._root, self._root)

    def logdet(self) -> float:
        return 2 * float(np.log(self._L.diagonal()).sum())

    def inverse_diagonal(self) -> Floats:
        return self._variances.copy()

    def _half_solve(self, B: Floats, transposed: bool = False) -> Floats:
        if B.shape[1] == 1:
            return blas.dtrsv(self._L, B[:, 0], lower=True, trans=transposed)[:, None]
        return blas.dtrsm(1.0, self._L, B.T, side=1, lower=True, trans_a=not transposed).T

    def _solve(self, B: Floats) -> Floats:
        return self._half_solve(self._half_solve(B), transposed=True)

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self._half_solve(rng.standard_normal((self.n, count)), transposed=True)

    def _like(self, matrix: Symmetric) -> Factor:
        return dense_factor(matrix.to_scipy().toarray(), self.engine)

    def _entries(self, rows: Ints, columns: Ints) -> Floats:
        lower = lapack.dlauum(self._root, lower=True)[0]
        return lower[np.maximum(rows, columns), np.minimum(rows, columns)]

    def _forms(self, A: Any) -> Floats:
        halves = (self._half_solve(B) for _, B in dense_blocks(A))
        return np.concatenate([np.einsum("ij,ij->j", W, W) for W in halves])


class ConstrainedFactor(Factor):
    """The covariance of a constrained field, in the place of an inverse."""

    def __init__(self, natural: Natural) -> None:
        self._natural, self._matrix = natural, natural.matrix
        self._covariance = Density(natural).proper()
        self.engine, self.n = natural.engine, natural.n
        self._most_rank = self._covariance.factor._most_rank

    def logdet(self) -> float:
        return self._covariance.logdet()

    def inverse_diagonal(self) -> Floats:
        return self._covariance.variances()

    def selected_inverse(self, pattern: MatrixLike | None = None) -> Sparse:
        return self._covariance.selected(pattern)

    def _solve(self, B: Floats) -> Floats:
        return self._covariance.times(B)

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self._covariance.deviations(count, rng).T

    def _like(self, matrix: Symmetric) -> Factor:
        return ConstrainedFactor(replace(self._natural, matrix=matrix, null=None))

    def _forms(self, A: Any) -> Floats:
        return self._covariance.variances(A)
