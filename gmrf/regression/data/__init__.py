"""Rows of a regression: their checks, and the sums that stand for them."""

from gmrf.regression.data._classes import class_codes, classes_in
from gmrf.regression.data._coding import Coding, Unseen
from gmrf.regression.data._dask import Chunks, gather, summarize
from gmrf.regression.data._features import (
    check_columns,
    check_features,
    coding_of,
    columns_of,
    header_of,
    record_features,
)
from gmrf.regression.data._intake import Layout, as_design, as_rows, is_lazy, width_of
from gmrf.regression.data._residuals import CANCELLED, FEW_FEATURES, Residuals, least_squares
from gmrf.regression.data._rows import (
    Batch,
    first_rows,
    linear,
    row_blocks,
    shifted,
    stacked,
)
from gmrf.regression.data._statistics import (
    NOTHING_LEFT,
    Statistics,
    lost_in_removal,
)
from gmrf.regression.data._store import Store
