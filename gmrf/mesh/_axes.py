"""Coordinates that come in tables: the names of their axes, and the labels of vertices."""

from typing import Any, TypeAlias

import numpy as np

from gmrf._errors import listing
from gmrf._tables import as_pandas, is_pandas, is_table, selected

Axes: TypeAlias = tuple[str, ...] | None


def axes_of(table: Any, ndim: int = 2) -> Axes:
    """The names of a table's columns, or with ``ndim=1`` of a Series' values, if they are text."""
    if not is_table(table) or (table := as_pandas(table)).ndim != ndim:
        return None
    names = table.axes[-1]
    return tuple(names) if names.inferred_type == "string" and names.is_unique else None


def along(table: Any, axes: Axes, name: str) -> Any:
    """A table of points, or a Series for one, in the order of a mesh's axes.

    Other names go by position, unless they put one of the mesh's in another place.
    """
    if axes is None:
        return table
    table = as_pandas(table)
    names = axes_of(table) or (axes_of(table, 1) if len(axes) > 1 else None) or ()
    moved = any(axis in names and names.index(axis) != place for place, axis in enumerate(axes))
    if not (moved or set(axes) < set(names)):
        return table
    import pandas as pd

    return selected(table, pd.Index(axes), name, "the mesh's axes")


def cells_by_position(cells: np.ndarray, vertices: Any) -> np.ndarray:
    """Cells that hold the labels of a table of vertices, with their row numbers instead."""
    if not (is_pandas(vertices) and vertices.index.is_unique):
        return cells
    rows = vertices.index.get_indexer(cells.ravel()).reshape(cells.shape)
    if rows.min() < 0 or (rows == cells).all():
        return cells
    if cells.min() >= 0 and cells.max() < len(vertices):
        raise ValueError(
            f"vertices is labelled {listing(vertices.index)}, so cells may hold those labels or "
            "row numbers. To go by label, pass vertices.sort_index(); to go by position, pass "
            "vertices.to_numpy()."
        )
    return rows
