"""Sparse symmetric matrices: their checks, patterns and assembly."""

from gmrf.linalg.matrix._assembly import Gram, MatrixBasis
from gmrf.linalg.matrix._blocks import (
    ENTRY_ROUNDING,
    OVERLAPPING,
    blockwise,
    dense_rows,
    inverse_and_logdet,
    square_blocks,
)
from gmrf.linalg.matrix._gram import dense_gram, gram, gram_size, sparse_gram, widest_row
from gmrf.linalg.matrix._passes import SLAB, column_sums, row_sums, times
from gmrf.linalg.matrix._pattern import Pattern, cache_clearers, clear_cache, intern
from gmrf.linalg.matrix._row_blocks import padded
from gmrf.linalg.matrix._rows import (
    Compressed,
    compact,
    counting,
    dense,
    diagonal_matrix,
    frozen,
    inner,
    parts,
    row_norms,
    row_peaks,
    row_products,
    scale_both,
    scale_rows,
    spans,
    spread,
    sums,
    without_columns,
)
from gmrf.linalg.matrix._scattered import least_neighbours
from gmrf.linalg.matrix._symmetric import (
    Symmetric,
    check_size,
    from_entries,
    from_triangles,
    summed,
)
from gmrf.linalg.matrix._validate import as_symmetric
