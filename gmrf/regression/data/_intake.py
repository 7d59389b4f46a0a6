"""The checks that let a batch of rows in."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, column_or_1d

from gmrf._checks import as_floats, as_sparse, as_vector, require_all
from gmrf._errors import listing
from gmrf._kernels import parallel, threads_for
from gmrf._tables import as_pandas, by_row, is_pandas, is_table, numbers_of
from gmrf._types import Floats
from gmrf.regression.data._canonical import LARGEST, canonical
from gmrf.regression.data._coding import Coding, Unseen
from gmrf.regression.data._rows import FEW_VALUES, Batch

_CACHED = 2**17  # floats


class UnevenChunksError(ValueError):
    """Chunks of X and of y or the weights that were taken to match do not."""


def is_lazy(X: Any) -> bool:
    """Whether it is a Dask collection, found without importing Dask."""
    return not is_pandas(X) and hasattr(X, "__dask_graph__")  # pandas is slow to lack one


def width_of(X: Any) -> int:
    if not (isinstance(ndim := getattr(X, "ndim", None), int) and ndim == 2) or not X.shape[1] > 0:
        raise ValueError(
            "X must be 2-D, with a known number of columns. Of Dask's collections, it may be an "
            "array or a DataFrame."
        )
    return X.shape[1]


def require_target(y: Any) -> None:
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")


class Layout(NamedTuple):
    """How to read rows. ``columns`` names more values for each row, which join y as its columns."""

    coding: Coding | None = None
    several: bool = False  # whether y may have a column for each of several targets
    columns: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Of all that comes with X."""
        return ("y", "sample_weight", *self.columns)


def as_rows(X: Any, y: Any, sample_weight: Any, *others: Any, layout: Layout) -> Batch:
    """Check a batch. The result may share memory with the caller's X and y."""
    require_target(y)
    table, X = X, as_design(X, coding=layout.coding)[0]

    def aligned(values: Any, name: str) -> Any:
        values = by_row(values, table, name, "X") if is_pandas(table) else values
        return _numbers(values, name) if is_table(values) else values

    def column(values: Any, name: str) -> Floats:
        numbers = aligned(values, name)
        if is_table(values) and numbers.shape[1:] == (1,):
            numbers = numbers[:, 0]
        return _moderate(as_vector(numbers, X.shape[0], name), name)

    if getattr(y := aligned(y, "y"), "ndim", 0) != 1:
        y = np.asanyarray(y) if hasattr(y, "__array__") else as_floats(y, "y")
        if not (layout.several and y.ndim == 2 and y.shape[1] > 1):
            y = column_or_1d(y, warn=True)
    if type(y) is not np.ndarray or y.dtype != float:
        if getattr(getattr(y, "dtype", None), "kind", "") == "c":
            raise ValueError("Complex data not supported: y must hold real numbers.")
        y = as_floats(y, "y", missing=True)
    if len(y) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]:,} rows, but y has {len(y):,}.")
    y = _moderate(y, "y")
    if others:
        y = np.array([y, *map(column, others, layout.columns)]).T
    if sample_weight is None:
        return Batch(X, y, np.ones(len(y)))
    weights = column(sample_weight, "sample_weight")
    advice = "To take rows out, call remove()."
    require_all(weights >= 0, weights, "sample_weight", "not be negative", advice)
    return Batch(X, y, weights)


def as_design(
    X: Any, least_rows: int = 1, coding: Coding | None = None
) -> tuple[Any, Unseen | None]:
    """A finite matrix with at least one column, and any ids that the coding lacks."""
    X = X.compute() if is_lazy(X) else X
    if coding is None or not coding.levels:
        return _matrix(X, least_rows), None
    if not hasattr(X, "columns"):
        ids = listing(coding.columns[list(coding.levels)])
        raise ValueError(f"The model has ids in {ids}, so X must be a table.")
    if len(table := as_pandas(X)) < least_rows:
        raise ValueError("X has no rows.")
    rest = table.iloc[:, coding.numeric]
    return coding.encode(table, _moderate(_numbers(rest, "X"), "X", rest.columns))


def _matrix(X: Any, least_rows: int) -> Any:
    names = None
    if hasattr(X, "columns") and is_table(X):
        X = as_pandas(X)
        names, X = X.columns, _numbers(X, "X", sparse=True)
    plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" and X.size
    if not (plain or sp.issparse(X)):
        if isinstance(X, np.ma.MaskedArray) or not hasattr(X, "__array__"):
            X = as_floats(X, "X")
        options = {"dtype": float, "ensure_all_finite": False, "ensure_min_samples": least_rows}
        X = check_array(X, accept_sparse=True, input_name="X", **options)
    if plain or not sp.issparse(X):
        return _moderate(X, "X", names)
    if X.shape[0] < least_rows or not X.shape[-1]:
        raise ValueError(f"X needs at least one row and one column, but has shape {X.shape}.")
    if (tidy := canonical(X)) is not None:
        return tidy
    X = as_sparse(X, "X")
    _moderate(X.data, "X.data")
    return X


def _numbers(table: Any, name: str, sparse: bool = False) -> Any:
    try:
        return numbers_of(table, name, sparse=sparse)
    except TypeError as error:  # scikit-learn's estimators raise ValueError for such data
        raise ValueError(str(error)) from None


def _moderate(values: np.ndarray, name: str, columns: Any = None) -> np.ndarray:
    if values.dtype.kind != "f" or not values.size:
        return values
    flat = values.ravel("K") if values.flags.forc else values
    if flat.size <= FEW_VALUES and float(np.vdot(flat, flat)) < LARGEST**2:
        return values
    step = _CACHED * len(flat) // values.size + 1

    def is_moderate(top: int) -> bool:
        part = flat[top : top + step]
        return float(part.min()) > -LARGEST and float(part.max()) < LARGEST

    if all(parallel(is_moderate, range(0, len(flat), step), threads_for(4 * values.size))):
        return values
    where = np.argwhere(~(np.abs(values) < np.float64(LARGEST)))[0].tolist()
    value = values[tuple(where)]
    if columns is not None:
        where[1] = list(columns)[where[1]]
    advice = "Rescale it." if np.isfinite(value) else "Drop or impute NaN and inf first."
    raise ValueError(f"{name}{where} is {value}, but must be finite and below 1e100. {advice}")
