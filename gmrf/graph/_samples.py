"""The maximum-likelihood field on a given graph (Dempster's covariance selection)."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._checks import as_floats
from gmrf._config import resolve_engine
from gmrf._errors import listing
from gmrf._labels import Labels, as_labels
from gmrf._types import Floats, Sparse
from gmrf.field import GMRF
from gmrf.graph._adjacency import read_weights, undirected
from gmrf.graph._correlations import Correlations
from gmrf.graph._queries import edges
from gmrf.graph._selection import select
from gmrf.linalg import Symmetric, from_triangles


def from_samples(samples: Any, graph: Any, engine: str | None) -> GMRF:
    """See ``GMRF.from_samples``."""
    engine = resolve_engine(engine)
    W, nodes = _structure(graph)
    X, labels = _matched(samples, nodes)
    if len(X) < 2:
        raise ValueError(f"A covariance needs at least 2 samples, but there are {len(X)}.")
    if len(flat := np.flatnonzero(np.ptp(X, axis=0) == 0)):
        raise ValueError(
            f"Variable {listing(labels[flat])} has the same value in every sample, so its "
            "precision is infinite. Leave it out."
        )
    mean = X.mean(axis=0)
    Z = np.subtract(X.T, mean[:, None], order="C")
    std = np.sqrt(np.einsum("ij,ij->i", Z, Z) / len(X))
    Z /= np.sqrt(len(X)) * std[:, None]

    pattern = from_triangles(W).pattern
    values = select(Correlations(Z, pattern, labels), "auto" if engine == "iterative" else engine)
    values /= std[pattern.indices] * std[pattern.columns()]
    return GMRF(Symmetric(pattern, values).to_scipy(), mean=mean, labels=labels, engine=engine)


def _structure(graph: Any) -> tuple[Sparse, Labels]:
    """Ones where there is an edge. A precision matrix will do, since weights play no part."""
    if isinstance(graph, GMRF):
        return edges(graph), graph.labels
    W, nodes = read_weights(graph)
    return undirected(sp.csr_array(W != 0, dtype=float), nodes), as_labels(nodes)


def _matched(samples: Any, labels: Labels) -> tuple[Floats, Labels]:
    """The samples with a column for each label, in their order."""
    X, n = as_floats(samples, "samples"), len(labels)
    if X.ndim != 2:
        raise ValueError(f"samples must have a row for each sample, but has shape {X.shape}.")
    is_table = hasattr(samples, "columns")
    columns = as_labels(samples.columns) if is_table else Labels(X.shape[1])
    where = columns.find(np.asarray(labels))
    if is_table and (where >= 0).all():
        return X[:, where], labels
    if not (columns.is_default or labels.is_default):
        raise ValueError(
            f"The graph has node {listing(labels[where < 0])}, but samples has no such column. "
            f"Its columns are {listing(columns)}."
        )
    if X.shape[1] != n:
        raise ValueError(
            f"samples must have a column for each of the graph's {n:,} nodes, "
            f"but has shape {X.shape}."
        )
    if (where >= 0).all() and not labels.is_default:
        raise ValueError(
            f"The graph's nodes come in the order {listing(labels)}, so column j could mean node j "
            "or the j-th node. Pass pandas.DataFrame(samples) for the first, or "
            "pandas.DataFrame(samples, columns=nodes) for the second."
        )
    return X, columns if labels.is_default else labels
