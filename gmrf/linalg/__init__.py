"""Sparse Cholesky factors: ordering, analysis, factorization, solves and inversion."""

from gmrf.linalg._admission import as_symmetric
from gmrf.linalg._analysis import analysis_of
from gmrf.linalg._factor import Factor, cholesky, factorize
from gmrf.linalg._fill import Fill, estimate_fill, estimate_gram_fill
from gmrf.linalg._iterative import IterativeSolver
from gmrf.linalg._lapack import dense_solver
from gmrf.linalg._normal import NormalEquations
from gmrf.linalg._pattern import Pattern, clear_cache
from gmrf.linalg._solver import Solver, dense_blocks, selection
from gmrf.linalg._symmetric import Symmetric, from_entries, from_triangles, gram_entries
from gmrf.linalg._update import UpdatedSolver

__all__ = [
    "Factor",
    "Fill",
    "IterativeSolver",
    "NormalEquations",
    "Pattern",
    "Solver",
    "Symmetric",
    "UpdatedSolver",
    "analysis_of",
    "as_symmetric",
    "cholesky",
    "clear_cache",
    "dense_blocks",
    "dense_solver",
    "estimate_fill",
    "estimate_gram_fill",
    "factorize",
    "from_entries",
    "from_triangles",
    "gram_entries",
    "selection",
]
