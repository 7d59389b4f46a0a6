"""The CHOLMOD engine. Only this module talks to scikit-sparse, and it steps around its pitfalls."""

import warnings
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._kernels import serial_blas
from gmrf._memory import require_memory
from gmrf._types import EPS, Floats, Sparse
from gmrf.linalg.direct._engine import TOO_LARGE, Analysis, PivotError, Triangle
from gmrf.linalg.direct._lookup import locate
from gmrf.linalg.direct._supernodal import SupernodalAnalysis
from gmrf.linalg.direct._symbolic import FactorLayout
from gmrf.linalg.matrix import Pattern
from gmrf.linalg.ordering import elimination_tree


@cache
def _library() -> Any:
    """``sksparse.cholmod``, or else why it cannot be used."""
    try:
        import sksparse.cholmod
    except ImportError:
        return "it is not installed"
    if not hasattr(sksparse.cholmod, "CholeskyFactor"):
        return f"version {getattr(sksparse, '__version__', '0.4')} is installed"
    return sksparse.cholmod


def require_cholmod() -> Any:
    if isinstance(library := _library(), str):
        raise ImportError(
            f'engine="cholmod" needs scikit-sparse 0.5 or later, but {library}. '
            'Install it from conda-forge, or use engine="auto".'
        )
    return library


class CholmodAnalysis(Analysis):
    engine = "cholmod"

    def __init__(self, pattern: Pattern) -> None:
        super().__init__(pattern)
        self._diagonal = pattern.diagonal
        self._index_type: type = np.int32
        library = require_cholmod()
        try:
            self._analyse(library)
            wide = self.entries > 2**29
        except library.CholmodOverflowError:
            wide = True
        if wide:
            self._index_type = np.int64
            self._analyse(library)

    def _analyse(self, library: Any) -> None:
        pattern = self._matrix(np.ones(len(self._indices)))
        self._symbolic = library.CholeskyFactor(pattern, lower=True)
        # Reading the order leaks an object until it is factorized, so read a copy that will be.
        self._spare = [self._symbolic.copy()]
        self.order = np.array(self._spare[0].perm, dtype=np.int32)
        tree = elimination_tree(self._pattern(), self.order)  # reading its counts leaks for good
        self.entries, self.flops = int(tree.counts.sum()), tree.flops

    def _matrix(self, values: Floats) -> Sparse:
        """Writable, and with one width of index throughout."""
        matrix = sp.csc_array((values, self._indices, self._indptr), shape=(self.n, self.n))
        matrix.indices = self._indices.astype(self._index_type)
        matrix.indptr = self._indptr.astype(self._index_type)
        return matrix

    def factorize(self, values: Floats) -> Triangle:
        require_memory(12 * self.entries, f"A factor with {self.entries:,} entries", TOO_LARGE)
        library = require_cholmod()
        # scikit-sparse takes a wide range of pivots for singularity. Powers of two scale exactly.
        scale = np.ldexp(1.0, -(np.frexp(values[self._diagonal])[1] // 2))
        scaled = values * scale[self._indices] * np.repeat(scale, np.diff(self._indptr))
        try:
            factor = self._spare.pop()
        except IndexError:  # always a fresh copy: a second factorization turns simplicial
            factor = self._symbolic.copy()
        try:
            with serial_blas():
                factor.factorize(self._matrix(scaled), ldl=False)
        except library.CholmodNotPositiveDefiniteError as error:
            # scikit-sparse gives the column in its message alone. It only chooses what to name.
            column = str(error).rstrip(".").rpartition(" ")[2]
            raise PivotError(self.order[int(column) if column.isdigit() else -1]) from None
        except library.CholmodOutOfMemoryError:
            raise MemoryError(f"CHOLMOD ran out of memory. {TOO_LARGE}") from None
        return CholmodTriangle(self, factor, scale)

    @cached_property
    def fronts(self) -> SupernodalAnalysis:
        """The native fronts of CHOLMOD's order, for the selected inversion."""
        pattern = self._pattern()
        return SupernodalAnalysis(pattern, elimination_tree(pattern, self.order))

    @property
    def layout(self) -> FactorLayout:  # type: ignore[override]
        return self.fronts.layout


class CholmodTriangle(Triangle):
    """CHOLMOD's factor of SPS, for the diagonal S = ``scale``."""

    def __init__(self, analysis: CholmodAnalysis, factor: Any, scale: Floats) -> None:
        self._analysis, self._factor, self._scale = analysis, factor, scale
        self._complains = not factor.rcond > 4 * analysis.n * EPS

    def logdet(self) -> float:
        return float(self._factor.logdet() - 2 * np.log(self._scale).sum())

    def solve(self, B: Floats, forward: bool, backward: bool, overwrite: bool = False) -> Floats:
        order, scale = self._analysis.order, self._scale[:, None]
        B = B * scale if forward else B
        if self._complains:  # definiteness is judged elsewhere, for both engines alike
            # For this module alone, and for good: catch_warnings is not safe across threads.
            warnings.filterwarnings("ignore", module=__name__)
        with serial_blas():
            if forward and backward:
                X = self._factor.solve(np.asfortranarray(B)).reshape(B.shape)
            else:  # only the whole solve applies the permutation
                X, system = np.empty(B.shape), "L" if forward else "Lt"
                X[order] = self._factor.solve(np.asfortranarray(B[order]), system).reshape(B.shape)
        return X * scale if backward else X

    def invert(self, keep: bool) -> tuple[Floats, Floats]:
        analysis, fronts = self._analysis, self._analysis.fronts
        require_memory(8 * fronts.stored + 48 * analysis.entries, "Copying the factor", TOO_LARGE)
        L = self._factor.get_factor(lower=True)  # it drops zeros, so scatter it into our pattern
        rows, columns = analysis.order[L.indices], np.repeat(analysis.order, np.diff(L.indptr))
        panels = np.zeros(fronts.stored + 1)  # CHOLMOD's own padding, all zeros, lands in the last
        panels[locate(analysis.index, rows, columns)] = L.data / self._scale[rows]
        del L, rows, columns
        return fronts.invert(panels[:-1], keep)
