"""The field behind what a picture is given, and the groups of its variables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from gmrf._errors import listing
from gmrf._labels import Labels, as_labels
from gmrf._tables import as_pandas, by_label, is_count, selected
from gmrf._types import Ints
from gmrf.field import GMRF
from gmrf.graph import as_field

_MOST_OWN_GROUPS = 24  # labels with more first parts than this are those of a table


class Grouping(NamedTuple):
    names: list[Any]
    of: Ints  # each variable's place among the names

    def take(self, positions: Ints) -> "Grouping":
        return Grouping(self.names, self.of[positions])


def drawable(source: Any) -> GMRF:
    g = as_field(source)
    if not len(g):
        raise ValueError("The field has no variables, so there is nothing to draw.")
    return g


def own_groups(source: Any, labels: Labels) -> Grouping | None:
    """Those of a regression, or else the names in labels (name, …), as of a fit or a ``stack``."""
    given = getattr(source, "groups", None) if hasattr(source, "n_features_in_") else None
    is_grouped = not isinstance(given, str | None)
    if not is_grouped and (labels.is_default or tuple not in set(map(type, labels))):
        return None
    is_part = [type(x) is tuple and len(x) > 1 for x in labels]
    names = [x[0] if part else x for x, part in zip(labels, is_part, strict=True)]
    if is_grouped:
        columns = as_labels(getattr(source, "feature_names_in_", None), source.n_features_in_)
        found = given_groups(given, columns, "groups")
        group = dict(zip(columns, (found.names[k] for k in found.of), strict=True))
        return _coded([group.get(name, name) for name in names], "groups")
    if is_part.count(False) > 1:
        names = [name if part else "covariates" for name, part in zip(names, is_part, strict=True)]
    found = _coded(names, "groups")
    is_named = all(isinstance(name, str) for name in found.names)
    return found if is_named and 1 < len(found.names) <= _MOST_OWN_GROUPS else None


def given_groups(groups: Any, labels: Labels, name: str) -> Grouping:
    """From one value for each variable: in their order, or by label in a dict or a Series."""
    groups = as_pandas(groups) if hasattr(groups, "to_numpy") else groups
    if isinstance(groups, Mapping):
        if lost := [label for label in labels if label not in groups]:
            raise ValueError(f"{name} has no value for {listing(lost)}.")
        groups = [groups[label] for label in labels]
    elif isinstance(groups, pd.Series):
        if len(groups) != len(labels) and not is_count(groups.index):
            groups = selected(groups, labels.to_index(), name, "the variables", axis=0)
        groups = by_label(groups, labels, name)
    if isinstance(groups, str) or getattr(groups, "ndim", 1) != 1 or not hasattr(groups, "__len__"):
        raise TypeError(f"{name} must be a list, a dict or a Series with a value a variable.")
    if len(groups) != len(labels):
        raise ValueError(f"There are {len(labels):,} variables, but {name} has {len(groups):,}.")
    return _coded(groups, name)


def _coded(values: Any, name: str) -> Grouping:
    """In the order of their categories, or else of first appearance."""
    series = pd.Series(values)
    try:
        codes, names = pd.factorize(series, sort=series.dtype == "category", use_na_sentinel=False)
    except TypeError as error:
        raise TypeError(f"Each value of {name} must be a name or a number: {error}.") from None
    return Grouping(["missing" if pd.isna(x) is True else x for x in names], codes)
