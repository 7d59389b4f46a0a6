"""Sparse Cholesky factors: ordering, analysis, factorization, solves and inversion."""

from gmrf.linalg._analysis import analysis_of
from gmrf.linalg._direct import cholesky, factorize
from gmrf.linalg._factor import Factor, dense_blocks
from gmrf.linalg._fill import Fill, estimate_fill, estimate_gram_fill
from gmrf.linalg._iterative import IterativeFactor
from gmrf.linalg._normal import NormalEquations
from gmrf.linalg._pattern import Pattern, clear_cache
from gmrf.linalg._symmetric import (
    Symmetric,
    as_symmetric,
    from_entries,
    from_triangles,
    gram_entries,
)

__all__ = [
    "Factor",
    "Fill",
    "IterativeFactor",
    "NormalEquations",
    "Pattern",
    "Symmetric",
    "analysis_of",
    "as_symmetric",
    "cholesky",
    "clear_cache",
    "dense_blocks",
    "estimate_fill",
    "estimate_gram_fill",
    "factorize",
    "from_entries",
    "from_triangles",
    "gram_entries",
]
