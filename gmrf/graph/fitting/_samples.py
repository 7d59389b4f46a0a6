"""The maximum-likelihood field on a given graph (Dempster's covariance selection)."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._checks import as_floats, require_shape
from gmrf._config import resolve_engine
from gmrf._errors import listing
from gmrf._labels import Labels, as_labels
from gmrf._tables import as_pandas, is_table, selected
from gmrf._types import Floats, Sparse
from gmrf.field import GMRF
from gmrf.graph._adjacency import read_weights, undirected
from gmrf.graph._structure import edges
from gmrf.graph.fitting._correlations import SampleCorrelations
from gmrf.graph.fitting._selection import select
from gmrf.linalg import from_triangles


def from_samples(samples: Any, graph: Any, engine: str | None) -> GMRF:
    """See ``GMRF.from_samples``."""
    engine = resolve_engine(engine)
    W, nodes = _structure(graph)
    S = SampleCorrelations(*_matched(samples, nodes))
    return S.field(select(S.on(from_triangles(W).pattern), engine), engine)


def named_samples(samples: Any, name: str, nodes: Labels | None = None) -> tuple[Floats, Labels]:
    """A row for each sample, and the names of the columns: ``nodes``, or else a table's own."""
    table = as_pandas(samples)
    X = as_floats(table, name, missing=True)
    each = "variable" if nodes is None else "of the graph's nodes"
    advice = f"It needs a row for each sample and a column for each {each}."
    require_shape(X, name, ("m", "p" if nodes is None else len(nodes)), advice=advice)
    if nodes is None and not X.shape[1]:
        raise ValueError(f"{name} has no variables. {advice}")
    if nodes is None:
        nodes = as_labels(table.columns if is_table(table) else None, X.shape[1])
    if len(gaps := np.flatnonzero(np.isnan(X).any(axis=0))):
        raise ValueError(
            f"{name} must be finite, but has NaN for variable {listing(nodes[gaps])}. "
            "Drop those rows, or fill them in."
        )
    return X, nodes


def _structure(graph: Any) -> tuple[Sparse, Labels]:
    """Ones where there is an edge. A precision matrix will do, since weights play no part."""
    if isinstance(graph, GMRF):
        return edges(graph), graph.labels
    W, nodes = read_weights(graph)
    return undirected(sp.csr_array(W != 0, dtype=float), nodes), as_labels(nodes)


def _matched(samples: Any, labels: Labels) -> tuple[Floats, Labels]:
    """The samples with a column for each label, in their order, and the labels of the field."""
    if is_table(samples) and (samples := as_pandas(samples)).ndim == 2:
        columns, nodes = as_labels(samples.columns), labels.to_index()
        is_same = nodes.dtype == samples.columns.dtype and nodes.equals(samples.columns)
        by_name = is_same or {*map(str, nodes.tolist())} <= {*map(str, columns)}
        if not by_name and labels.is_default and len(columns) == len(labels):
            return named_samples(samples, "samples")
        if by_name or not (columns.is_default or labels.is_default):
            samples = selected(samples, nodes, "samples", "the graph's nodes")
            return named_samples(samples, "samples", labels)
    X, _ = named_samples(samples, "samples", labels)
    if not labels.is_default and (Labels(len(labels)).find(np.asarray(labels)) >= 0).all():
        raise ValueError(
            f"The graph's nodes come in the order {listing(labels)}, so column j could mean node j "
            "or the j-th node. Pass pandas.DataFrame(samples) for the first, or "
            "pandas.DataFrame(samples, columns=nodes) for the second."
        )
    return X, labels
