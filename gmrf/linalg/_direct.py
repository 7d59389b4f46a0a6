"""``cholesky``, and the factor that it returns."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._config import resolve_engine
from gmrf._types import Floats, Ints, MatrixLike
from gmrf.linalg._analysis import analysis_of
from gmrf.linalg._definite import checked_triangle
from gmrf.linalg._factor import Factor, dense_blocks
from gmrf.linalg._iterative import IterativeFactor
from gmrf.linalg._lookup import locate, quadratic_forms
from gmrf.linalg._random import standard_normal
from gmrf.linalg._symmetric import Symmetric, as_symmetric, gram_entries

# Up to this many solves cost less than ordering and factorizing a wider pattern.
_FEW_SOLVES = 100
_SHORT_ROW = 16


def cholesky(P: MatrixLike, engine: str | None = None) -> Factor:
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


def factorize(matrix: Symmetric, engine: str, sizes: Floats | None = None) -> Factor:
    """``cholesky`` for a checked matrix. See ``checked_triangle`` for ``sizes``."""
    if engine == "iterative":
        return IterativeFactor(matrix, sizes)
    return DirectFactor(matrix, engine, sizes)


class DirectFactor(Factor):
    """P = LLᵀ."""

    def __init__(self, matrix: Symmetric, engine: str, sizes: Floats | None = None) -> None:
        self._matrix, self._asked = matrix, engine
        self._analysis = analysis = analysis_of(matrix.pattern, engine)
        self._triangle = checked_triangle(matrix, analysis, sizes)
        self.engine, self.n = analysis.engine if matrix.n or engine == "auto" else engine, matrix.n
        # Each held column adds 4n flops to a solve. At this rank that has cost as much as
        # analysing and factorizing again.
        cost = analysis.flops / 10 + 300 * matrix.pattern.nnz + 1e6
        self._most_rank = int(min(np.sqrt(cost / (8 * self.n + 1)), 2**26 / (self.n + 1)))

    def __reduce__(self) -> tuple[Any, ...]:
        return DirectFactor, (self._matrix, self._asked)  # CHOLMOD's objects cannot be pickled

    def logdet(self) -> float:
        return self._triangle.logdet()

    def inverse_diagonal(self) -> Floats:
        if "_diagonal" not in vars(self):
            self._diagonal = self._triangle.invert(keep=False)[0]
        return self._diagonal.copy()

    @cached_property
    def _panels(self) -> Floats:
        diagonal, panels = self._triangle.invert(keep=True)
        vars(self).setdefault("_diagonal", diagonal)
        return panels

    def _like(self, matrix: Symmetric) -> Factor:
        return DirectFactor(matrix, self._asked)

    def _solve(self, B: Floats) -> Floats:
        return self._triangle.solve(B, True, True)

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self._triangle.solve(
            standard_normal(rng, self.n, count), False, True, overwrite=True
        )

    def _inverse_on_pattern(self) -> Floats:
        return self._panels[self._analysis.positions]

    def _entries(self, rows: Ints, columns: Ints) -> Floats:
        found = locate(self._analysis.index, rows, columns)
        outside = np.flatnonzero(found < 0)
        values = self._panels[found] if len(outside) < len(found) else np.empty(len(found))
        if len(outside):
            i, j = rows[outside], columns[outside]
            distinct = len(np.unique(i)), len(np.unique(j))
            wider = self._widened(np.r_[i, j], np.r_[j, i], min(distinct))
            if distinct[0] < distinct[1]:
                i, j = j, i
            values[outside] = wider._entries(i, j) if wider else super()._entries(i, j)
        return values

    def _forms(self, A: Any) -> Floats:
        # A row of length s takes s² look-ups. Past this length, half a solve is cheaper.
        longest = max(_SHORT_ROW, int(np.sqrt(self._analysis.entries / 50)))
        if not sp.issparse(A):
            if np.count_nonzero(A) > longest * len(A):
                return self._forms_by_solves(A)
            A = sp.csr_array(A)
        index = self._analysis.index

        def any_inside(rows: Any) -> bool:
            return not np.isnan(quadratic_forms(index, np.empty(0), rows, longest)[0]).all()

        # Invert only if some row gains from it. The first few usually settle that.
        if "_panels" in vars(self) or any_inside(A[:64]) or any_inside(A):
            forms, sizes = quadratic_forms(index, self._panels, A, longest)
        else:
            forms, sizes = np.full(A.shape[0], np.nan), np.zeros(A.shape[0])

        short = np.flatnonzero(np.isnan(forms) & (np.diff(A.indptr) <= _SHORT_ROW))
        if len(short) > _FEW_SOLVES:
            wider = self._widened(*gram_entries(A[short])[:2], len(short) // 2)
            if wider:
                forms[short] = wider._forms(A[short])
                sizes[short] = 0
        # Where the terms cancel, as in a difference of near twins, a solve keeps more digits.
        left = np.flatnonzero(~(forms >= 1e-7 * sizes))
        if len(left):
            forms[left] = self._forms_by_solves(A[left])
        return forms

    def _forms_by_solves(self, A: Any) -> Floats:
        """aᵀP⁻¹a = ‖L⁻¹a‖²."""
        halves = (self._triangle.solve(B, True, False, overwrite=True) for _, B in dense_blocks(A))
        return np.concatenate([np.einsum("ij,ij->j", W, W) for W in halves])

    def _widened(self, rows: Ints, columns: Ints, solves: int) -> "DirectFactor | None":
        """A factor whose pattern holds these entries too, if that is cheaper than the solves."""
        if solves <= _FEW_SOLVES // 2:
            return None
        wider = self._matrix.plus_entries(rows, columns, np.zeros(len(rows)))
        try:
            budget = solves * (4 * self._analysis.entries + 100 * self.n)
            cheaper = 3 * analysis_of(wider.pattern, self._asked).flops < budget
            return DirectFactor(wider, self._asked) if cheaper else None
        except MemoryError:
            return None
