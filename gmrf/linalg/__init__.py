"""Sparse Cholesky factors: ordering, analysis, factorization, solves and inversion."""

from gmrf.linalg._factor import Factor, cholesky, factorize, sample, selected_inverse
from gmrf.linalg._packing import inverse_form, solve_rows
from gmrf.linalg._solver import FactoredSolver, Solver, dense_blocks, selection, solved_at
from gmrf.linalg._update import UpdatedSolver
from gmrf.linalg.direct import analysis_of, dense_solver
from gmrf.linalg.incremental import ANCHOR, MULTIPLIER, PINNED, IncrementalFactor, TermKey
from gmrf.linalg.iterative import (
    IterativeSolver,
    NormalEquations,
    SampledForms,
    ShiftedSolver,
    converges_within,
    deflated,
    probe_entries,
    rao_blackwell,
    signs,
    truncated_solve,
)
from gmrf.linalg.matrix import (
    ENTRY_ROUNDING,
    OVERLAPPING,
    Compressed,
    Gram,
    MatrixBasis,
    Pattern,
    Symmetric,
    as_symmetric,
    blockwise,
    cache_clearers,
    check_size,
    clear_cache,
    column_sums,
    compact,
    counting,
    dense,
    dense_gram,
    dense_rows,
    diagonal_matrix,
    from_entries,
    from_triangles,
    frozen,
    gram,
    gram_size,
    inner,
    intern,
    inverse_and_logdet,
    padded,
    parts,
    row_norms,
    row_peaks,
    row_products,
    row_sums,
    scale_both,
    scale_rows,
    spans,
    sparse_gram,
    spread,
    square_blocks,
    summed,
    sums,
    times,
    widest_row,
    without_columns,
)
from gmrf.linalg.ordering import (
    PRODUCT_COST,
    EliminationTree,
    Fill,
    best_order,
    elimination_tree,
    estimate_fill,
    estimate_gram_fill,
)

__all__ = ["Factor", "cholesky", "clear_cache"]
