"""The names and number of X's columns: recorded at the first rows, and compared at later ones."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from gmrf._errors import listing
from gmrf._labels import Labels, as_labels
from gmrf.field import GMRF
from gmrf.regression._intake import is_lazy, width_of


def columns_of(X: Any, d: int, prior: GMRF | None = None) -> Labels:
    """Default labels stand for columns without names, which meet a prior in its own order."""
    if not hasattr(X, "columns"):
        return Labels(d)
    columns = as_labels(list(X.columns), d)
    if columns.is_default and prior is not None and not prior.labels.is_default:
        named_alike = len(columns.joined(prior.labels)[0]) == d
        return columns.take(np.arange(d)) if named_alike else columns
    return columns


def record_features(model: Any, X: Any, d: int) -> None:
    if hasattr(X, "columns") or hasattr(model, "feature_names_in_"):
        validate_data(model, _header(X, d), skip_check_array=True)
    model.n_features_in_ = d


def check_features(model: Any, columns: Labels, X: Any) -> None:
    d = width_of(X)
    if hasattr(X, "columns") and hasattr(model, "feature_names_in_") and columns == list(X.columns):
        return  # scikit-learn takes longer to see that than a few predictions take
    if hasattr(X, "columns") or d != len(columns) or hasattr(model, "feature_names_in_"):
        validate_data(model, _header(X, d), skip_check_array=True, reset=False)
        check_columns(columns, columns_of(X, d))


def check_columns(ours: Labels, theirs: Labels) -> None:
    unnamed = (ours.is_default or theirs.is_default) and len(ours.joined(theirs)[0]) > len(ours)
    if len(ours) != len(theirs) or not (ours == theirs or unnamed):
        raise ValueError(
            f"The model has the {len(ours):,} features {listing(ours)}, but these rows have "
            f"the {len(theirs):,} features {listing(theirs)}. They must match, in order."
        )


def _header(X: Any, d: int) -> Any:
    """What scikit-learn needs to see of X to record or compare its features."""
    if not hasattr(X, "columns"):
        return np.empty((0, d))
    return X._meta if is_lazy(X) else X
