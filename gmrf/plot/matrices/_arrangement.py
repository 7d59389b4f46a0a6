"""Which rows and columns of a matrix are drawn, in what order and in which groups."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from gmrf._checks import as_choice, as_sparse
from gmrf._errors import listing
from gmrf._labels import Labels, as_labels
from gmrf._tables import is_pandas, square
from gmrf._types import At, Ints, Sparse
from gmrf.field import GMRF
from gmrf.graph import elimination, field_behind
from gmrf.linalg import from_triangles, scale_both
from gmrf.plot._sources import Grouping, drawable, given_groups, own_groups


class Arranged(NamedTuple):
    """A sorted CSR array as it is drawn. ``field`` is the one that it came from, if any."""

    matrix: Sparse
    rows: Labels
    columns: Labels
    field: GMRF | None = None
    groups: Grouping | None = None

    def take(self, positions: Ints) -> "Arranged":
        matrix, labels = self.matrix[positions][:, positions], self.rows.take(positions)
        matrix.sort_indices()
        groups = self.groups and self.groups.take(positions)
        return Arranged(matrix, labels, labels, self.field, groups)


def arranged(source: Any, at: At, order: Any, groups: Any) -> Arranged:
    whole = _read(field_behind(source))
    is_given = groups is not None and groups is not False
    if whole.rows is not whole.columns:
        if is_given or at is not None or order is not None:
            raise ValueError("at, order and groups need a square matrix, labelled alike both ways.")
        return whole
    if groups is not False:
        found = given_groups(groups, whole.rows, "groups") if is_given else None
        whole = whole._replace(groups=found or own_groups(source, whole.rows))
    part = whole if at is None else whole.take(whole.rows.positions(at, distinct=True))
    if not len(part.rows):
        raise ValueError("at picks no variables, so there is nothing to draw.")
    positions = None if order is None else _order(order, part, whole.rows)
    if part.groups and not is_given and (positions is not None or at is not None):
        of = part.groups.of if positions is None else part.groups.of[positions]
        if np.count_nonzero(np.diff(of)) > 2 * len(part.groups.names):  # the user's order wins
            part = part._replace(groups=None)
    elif part.groups:
        positions = np.arange(len(part.rows)) if positions is None else positions
        positions = positions[np.argsort(part.groups.of[positions], kind="stable")]
    return part if positions is None or (np.diff(positions) > 0).all() else part.take(positions)


def _read(source: Any) -> Arranged:
    if not (sp.issparse(source) or isinstance(source, list) or hasattr(source, "__array__")):
        g = drawable(source)
        return Arranged(g.P.T, g.labels, g.labels, g)
    table, names = square(source, "g")
    matrix = as_sparse(table, "g")
    if not min(matrix.shape):
        raise ValueError("The matrix is empty, so there is nothing to draw.")
    rows, columns = (Labels(length) for length in matrix.shape)
    if names is not None or len(rows) == len(columns):
        rows = columns = as_labels(names, len(rows))
    elif is_pandas(table):
        rows, columns = (Labels(len(axis), axis.to_numpy(object)) for axis in table.axes)
    return Arranged(matrix, rows, columns)


def _order(order: Any, part: Arranged, labels: Labels) -> Ints:
    """``labels`` are those of the whole matrix, any of which the user's order may list."""
    if not isinstance(order, str):
        found = part.rows.find(np.asarray(labels.take(labels.positions(order, distinct=True))))
        if len(lost := np.setdiff1d(np.arange(len(part.rows)), found)):
            raise ValueError(f"order lacks {listing(part.rows[lost])}. To draw a part, use at.")
        return found[found >= 0]
    as_choice(order, "order", ("bandwidth", "cluster", "factor"))
    if order == "factor":
        engine = "auto" if part.field is None else part.field.engine
        return elimination(from_triangles(part.matrix).pattern, engine).order
    sizes = abs(part.matrix)
    if order == "bandwidth":
        return reverse_cuthill_mckee(sizes + sizes.T, symmetric_mode=True)
    diagonal = sizes.diagonal()
    return _clustered(scale_both(sizes + sizes.T, np.where(diagonal, diagonal, 1) ** -0.5))


def _clustered(W: Sparse) -> Ints:
    """Each cluster joins that to which it is most strongly tied on average, until none is left."""
    cluster, levels = np.arange(W.shape[0]), []
    while (W := sp.csr_array(W - sp.diags_array(W.diagonal()))).nnz:
        sizes, count = np.bincount(cluster), W.shape[0]
        tied, lengths = np.flatnonzero(np.diff(W.indptr)), np.diff(W.indptr)
        strength = W.data / sizes[W.indices]
        best = strength == np.repeat(np.maximum.reduceat(strength, W.indptr[tied]), lengths[tied])
        # Ties go at random, or a whole lattice would join at once.
        ranks = np.random.default_rng(0).permutation(W.nnz)
        chosen = np.argsort(ranks)[np.maximum.reduceat(np.where(best, ranks, -1), W.indptr[tied])]
        joins = sp.coo_array((np.ones(len(tied)), (tied, W.indices[chosen])), shape=W.shape)
        merged = connected_components(joins, directed=False)[1]
        C = sp.csr_array((np.ones(count), merged, np.arange(count + 1)))
        W, cluster = C.T @ W @ C, merged[cluster]
        levels.append(cluster)
    return np.lexsort([*levels, cluster, -np.bincount(cluster)[cluster]])
