"""The names and number of X's columns: recorded at the first rows, and compared at later ones."""

from functools import reduce
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from gmrf._errors import listing
from gmrf._labels import Labels, as_labels
from gmrf._tables import as_pandas, is_pandas, is_table
from gmrf.field import GMRF
from gmrf.regression.data._coding import Coding
from gmrf.regression.data._intake import is_lazy, width_of


def header_of(X: Any) -> Any:
    """A table as a pandas DataFrame, for its columns' names. None for an array."""
    if not hasattr(X, "columns"):
        return None
    if is_lazy(X):
        return getattr(X, "_meta", None)
    return as_pandas(X.slice(0, 0)) if is_table(X) and not is_pandas(X) else X


def columns_of(header: Any, d: int, prior: GMRF | None = None) -> Labels:
    """Default labels stand for columns without names, which meet a prior in its own order."""
    if header is None:
        return Labels(d)
    columns = as_labels(list(header.columns), d)
    if columns.is_default and prior is not None and not prior.labels.is_default:
        named_alike = len(columns.joined(prior.labels)[0]) == d
        return columns.take(np.arange(d)) if named_alike else columns
    return columns


def coding_of(X: Any, columns: Labels, known: Coding | None = None) -> Coding:
    """With the levels of X's ids, and those that are ``known``. A Dask DataFrame takes a pass."""
    header = header_of(X)
    if known is not None and (header is None or not known.levels):
        return known
    if known is None and (header is None or all(t.kind not in "OU" for t in header.dtypes)):
        return Coding(columns)

    def of(table: Any) -> Coding:
        return Coding.of(table, columns) if known is None else known.including(table)

    if not is_lazy(X):
        return of(as_pandas(X))
    import dask

    @dask.delayed
    def of_chunk(chunk: Any) -> Coding | None:
        return of(chunk[list(header.columns)]) if len(chunk) else None

    found = dask.compute(*map(of_chunk, X.to_delayed()))
    return reduce(Coding.joined, [part for part in found if part] or [known or Coding(columns)])


def record_features(model: Any, header: Any, d: int) -> None:
    if header is not None or hasattr(model, "feature_names_in_"):
        validate_data(model, np.empty((0, d)) if header is None else header, skip_check_array=True)
    model.n_features_in_ = d


def check_features(model: Any, columns: Labels, X: Any) -> None:
    """``X`` is a header, or an array."""
    d, named = width_of(X), hasattr(model, "feature_names_in_")
    if not hasattr(X, "columns"):
        if named or d != len(columns):
            validate_data(model, np.empty((0, d)), skip_check_array=True, reset=False)
    elif not (named and is_pandas(X) and columns == X.columns.tolist()):  # scikit-learn is slower
        validate_data(model, X, skip_check_array=True, reset=False)
        check_columns(columns, columns_of(X, d))


def check_columns(ours: Labels, theirs: Labels) -> None:
    if ours == theirs:
        return
    unnamed = (ours.is_default or theirs.is_default) and len(ours.joined(theirs)[0]) > len(ours)
    if len(ours) != len(theirs) or not unnamed:
        raise ValueError(
            f"The model has the {len(ours):,} features {listing(ours)}, but these rows have "
            f"the {len(theirs):,} features {listing(theirs)}. They must match, in order."
        )
