"""Ways to hold A⁻¹ exactly. Each has a half H, with A⁻¹ = HᵀH."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gmrf._types import Floats, Sparse
from gmrf.field import Natural
from gmrf.field._density import Density
from gmrf.linalg import as_symmetric, dense_blocks, factorize

_SUSPICIOUS_PIVOT = 1e-9


class Inverse(ABC):
    """A⁻¹, for a matrix of ``n`` rows. It never changes, and trusts its arguments."""

    n: int
    work: float = 0.0  # about the flops to make another; an update is not worth more than that

    @abstractmethod
    def half(self, B: Floats, transposed: bool = False) -> Floats:
        """HB, or HᵀB."""

    @abstractmethod
    def logdet(self) -> float:
        """log det A."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """Of A⁻¹. The caller must not write to it."""

    def solve(self, B: Floats) -> Floats:
        return self.half(self.half(B), transposed=True)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """From N(0, A⁻¹), one a column."""
        return self.half(rng.standard_normal((self.n, count)), transposed=True)

    def forms(self, Z: Any) -> Floats:
        """zᵀA⁻¹z for each row of a dense or CSR array."""
        halves = (self.half(B) for _, B in dense_blocks(Z))
        return np.concatenate([np.einsum("ij,ij->j", W, W) for W in halves])

    def trace(self, Q: Sparse) -> float:
        """tr(A⁻¹Q), for a sorted CSC array."""
        W = self.half(np.eye(self.n))
        return float(np.vdot(W, W @ Q))

    def estimate(self, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The diagonal, and its standard error."""
        return self.diagonal(), np.zeros(self.n)


class SparseInverse(Inverse):
    """Through an engine's factor."""

    def __init__(self, factor: Any) -> None:
        self.factor, self.n = factor, factor.n
        self.work = factor._analysis.flops + 1000.0 * factor._matrix.pattern.nnz

    def half(self, B: Floats, transposed: bool = False) -> Floats:
        k = B.shape[1]
        if not transposed and k < 3:  # the sweep for many columns skips the fronts that are zero
            wider = np.zeros((self.n, 3))
            wider[:, :k] = B
            return self.factor._triangle.solve(wider, True, False, overwrite=True)[:, :k]
        return self.factor._triangle.solve(B, not transposed, transposed)

    def logdet(self) -> float:
        return self.factor.logdet()

    def diagonal(self) -> Floats:
        return self.factor.inverse_diagonal()

    def solve(self, B: Floats) -> Floats:
        return self.factor._solve(B)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.factor._draw(count, rng)

    def forms(self, Z: Any) -> Floats:
        # A few rows do not pay for a selected inverse.
        return super().forms(Z) if Z.shape[0] <= 8 else self.factor._forms(Z)

    def trace(self, Q: Sparse) -> float:
        return float(self.factor.selected_inverse(Q).data @ Q.data)


class ConstrainedInverse(Inverse):
    """The covariance of a constrained field: ΠÃ⁻¹Πᵀ, where Π projects on the constraints."""

    def __init__(self, natural: Natural) -> None:
        self._covariance = Density(natural).proper()
        self._free = SparseInverse(self._covariance.factor)
        self.n, self.work = natural.n, self._free.work

    def half(self, B: Floats, transposed: bool = False) -> Floats:
        if transposed:
            return self._covariance.project(self._free.half(B, True))
        return self._free.half(self._covariance.project(B, transposed=True))

    def logdet(self) -> float:
        return self._covariance.logdet()

    def diagonal(self) -> Floats:
        return self._covariance.variances()

    def forms(self, Z: Any) -> Floats:
        return self._covariance.variances(Z)

    def trace(self, Q: Sparse) -> float:
        return float(self._covariance.selected(Q).data @ Q.data)


def dense_inverse(A: Floats, engine: str) -> Inverse:
    """By LAPACK. A doubtful matrix goes to the engine, which judges it and names the culprits."""
    L, failed = lapack.dpotrf(A.T, lower=True)
    if failed or not (np.square(L.diagonal()) > _SUSPICIOUS_PIVOT * A.diagonal()).all():
        return SparseInverse(factorize(as_symmetric(A), engine))
    return DenseInverse(L)


class DenseInverse(Inverse):
    """H = L⁻¹, for A = LLᵀ."""

    def __init__(self, L: Floats) -> None:
        self._L, self.n = L, len(L)
        self.work = self.n**3 / 3 + 500.0 * self.n**2

    @cached_property
    def _root(self) -> Floats:
        return lapack.dtrtri(self._L, lower=True)[0]

    def half(self, B: Floats, transposed: bool = False) -> Floats:
        if B.shape[1] == 1:
            return blas.dtrsv(self._L, B[:, 0], lower=True, trans=transposed)[:, None]
        return blas.dtrsm(1.0, self._L, B.T, side=1, lower=True, trans_a=not transposed).T

    def logdet(self) -> float:
        return 2 * float(np.log(self._L.diagonal()).sum())

    def diagonal(self) -> Floats:
        return np.einsum("ij,ij->j", self._root, self._root)

    def trace(self, Q: Sparse) -> float:
        lower, entries = lapack.dlauum(self._root, lower=True)[0], Q.tocoo()
        return float(lower[np.maximum(*entries.coords), np.minimum(*entries.coords)] @ entries.data)
