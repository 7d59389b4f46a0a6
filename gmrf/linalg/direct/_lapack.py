"""A solver for a dense matrix, which has no use for a pattern or an ordering."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from gmrf._cached import cached_property
from gmrf._kernels import serial_blas
from gmrf._types import Floats, Ints
from gmrf.linalg._solver import FactoredSolver
from gmrf.linalg.direct._solver import DirectSolver
from gmrf.linalg.matrix import as_symmetric

_SUSPICIOUS_PIVOT = 1e-9
# OpenBLAS waits milliseconds for any thread whose core is busy. Under so many flops, threads
# would save a few dozen microseconds at best.
_BRIEF = 4e6
_THREADED_SOLVE = 1024  # entries, from which it uses them for a triangular solve
_SMALL = 64  # variables, under which inverting L takes microseconds


def dense_solver(P: Floats, engine: str) -> FactoredSolver:
    """By LAPACK. A doubtful matrix goes to the engine, which judges it and names the culprits."""
    L, failed = lapack.dpotrf(P.T, lower=True)
    if failed or not (np.square(L.diagonal()) > _SUSPICIOUS_PIVOT * P.diagonal()).all():
        return DirectSolver(as_symmetric(P), engine)
    return _DenseSolver(L)


class _DenseSolver(FactoredSolver):
    """H = L⁻¹, for P = LLᵀ."""

    def __init__(self, L: Floats) -> None:
        self._L, self.n = L, len(L)
        self.work = self.n**3 / 3 + 500.0 * self.n**2

    @cached_property
    def _root(self) -> Floats:
        return lapack.dtrtri(self._L, lower=True)[0]

    def half(self, B: Floats, transposed: bool = False) -> Floats:
        if B.shape[1] == 1:
            return blas.dtrsv(self._L, B[:, 0], lower=True, trans=transposed)[:, None]
        is_brief = B.size >= _THREADED_SOLVE and self.n * B.size < _BRIEF
        with serial_blas() if is_brief else nullcontext():
            return blas.dtrsm(1.0, self._L, B.T, side=1, lower=True, trans_a=not transposed).T

    def forms(self, A: Any) -> Floats:
        if not isinstance(A, np.ndarray) or len(A) < self.n * (1 if self.n < _SMALL else 4):
            return super().forms(A)
        halves = A @ self._root.T  # several times quicker than solving
        return np.einsum("ij,ij->i", halves, halves)

    def logdet(self) -> float:
        return 2 * float(np.log(self._L.diagonal()).sum())

    def inverse_diagonal(self) -> Floats:
        return np.vecdot(self._root.T, self._root.T)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        with serial_blas() if self.n**3 / 3 < _BRIEF else nullcontext():
            lower = lapack.dlauum(self._root, lower=True)[0]
        return lower[np.maximum(rows, columns), np.minimum(rows, columns)]
