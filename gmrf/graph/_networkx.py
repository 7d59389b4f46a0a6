"""Fields as networkx graphs, and back. Every attribute is a float, so any file format holds it."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, pairwise
from numbers import Real
from operator import itemgetter
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp

from gmrf._checks import require_type
from gmrf._errors import listing
from gmrf._labels import Labels, as_labels
from gmrf._types import Floats, Ints, Sparse
from gmrf.field import (
    GMRF,
    RANK,
    Natural,
    described,
    description,
    same_rows,
    span,
    unseen,
    with_rows,
)

_SCALE = "precision_scale"
_UNDIRECTED = (
    "For a field on a bare graph, use gmrf.priors.car(G, rho), gmrf.priors.icar(G) or "
    "GMRF.from_samples(samples, G)."
)
_DIRECTED = (
    "A directed graph is read as x = Σ weight · parent + N(mean, var), with 'weight' on each edge "
    "and 'var' on each node."
)


def to_networkx(g: GMRF) -> nx.Graph:
    """See ``GMRF.to_networkx``."""
    natural, labels = g._natural, np.asarray(g.labels)
    if labels.dtype == object and None in g.labels:
        raise ValueError("networkx has no node None. Give that variable a name with .relabel().")
    matrix, G = natural.matrix, nx.Graph()
    nodes = zip(g.labels, natural.J.tolist(), matrix.diagonal().tolist(), strict=True)
    G.add_nodes_from(g.labels)
    for label, J, precision in nodes:
        G.nodes[label].update(J=J, precision=precision)
    rows, columns = matrix.pattern.indices, matrix.pattern.columns()
    kept = (rows > columns) & (matrix.values != 0)
    parts = labels[columns[kept]], labels[rows[kept]], matrix.values[kept]
    G.add_edges_from(
        (u, v, {"precision": value})
        for u, v, value in zip(*(part.tolist() for part in parts), strict=True)
    )
    known = description(g)
    if known["sizes"] is not None:
        nx.set_node_attributes(G, dict(zip(G, known["sizes"].tolist(), strict=True)), _SCALE)
    if natural.constraints is not None:
        _write_rows(G, labels, "constraint", *natural.constraints)
    null, prior_null = known["null_space"], known["prior_null_space"]
    for name, V in (("null", prior_null), ("flat", None if same_rows(null, prior_null) else null)):
        if V is not None:
            _write_rows(G, labels, name, V, np.zeros(V.shape[0]))
    return G


def from_networkx(G: nx.Graph, engine: str | None) -> GMRF:
    """See ``GMRF.from_networkx``."""
    require_type(G, nx.Graph, "G must be a networkx graph")
    labels = as_labels(list(G))
    g = (_moralised if G.is_directed() else _undirected)(G, labels, engine)
    present = set(chain.from_iterable(map(itemgetter(1), G.nodes(data=True))))
    sizes = _of_nodes(G, _SCALE, 0.0) if _SCALE in present else np.zeros(0)
    known = description(g)
    known["sizes"] = np.abs(sizes) if sizes.any() else None
    prior_null, flat = (
        rows and span(rows[0])
        for rows in (_read_rows(G, name, present) for name in ("null", "flat"))
    )
    if prior_null is not None or flat is not None:
        null = _still_null(prior_null if flat is None else flat, g._natural, known["sizes"])
        known |= {"null_space": null, "prior_null_space": prior_null}
    rows, g = _read_rows(G, "constraint", present), described(g._natural, **known)
    return g if rows is None else g.constrain(*rows)


def _still_null(V: Sparse, natural: Natural, sizes: Floats | None) -> Sparse | None:
    """The null space of P within V and the variables without precision. The graph may be edited."""
    more = None if natural.null is None else span(with_rows(V, natural.null))
    if more is not None and more.shape != V.shape:
        V = more
    pattern, P = natural.matrix.pattern, natural.matrix.to_scipy().T
    terms = np.abs(natural.matrix.values)
    if sizes is not None:
        root = np.sqrt(sizes)
        terms += root[pattern.indices] * root[pattern.columns()]
    if (abs(V @ P) > RANK * (abs(V) @ pattern.matrix(terms).T)).nnz:
        return unseen(V, P, exhaustive=False)
    return V


def _undirected(G: nx.Graph, labels: Labels, engine: str | None) -> GMRF:
    diagonal, J = _of_nodes(G, "precision", None, _UNDIRECTED), _of_nodes(G, "J", 0.0)
    i, j, values = _of_edges(G, "precision", _UNDIRECTED)
    half = sp.coo_array((values, (i, j)), shape=(len(G), len(G)))
    P = half + half.T + sp.diags_array(diagonal, shape=half.shape)
    return GMRF(P, J, labels=labels, engine=engine)


def _moralised(G: nx.DiGraph, labels: Labels, engine: str | None) -> GMRF:
    """(I − B)x = mean + noise, so P = (I − B)ᵀ diag(1 / var) (I − B)."""
    var = _of_nodes(G, "var", None, _DIRECTED)
    mean = _of_nodes(G, "mean", 0.0) + _of_nodes(G, "intercept", 0.0)
    if len(wrong := np.flatnonzero(var <= 0)):
        raise ValueError(f"'var' must be positive, but is not at node {listing(labels[wrong])}.")
    if not nx.is_directed_acyclic_graph(G):
        cycle = [edge[0] for edge in nx.find_cycle(G)]
        raise ValueError(
            f"A Bayesian network has no cycles, but this one has {listing(cycle, 12)}. "
            "Remove one of those edges, or give precisions on an undirected graph."
        )
    parent, child, weight = _of_edges(G, "weight", _DIRECTED)
    B = sp.coo_array((weight, (child, parent)), shape=(len(G), len(G)))
    root = sp.diags_array(var**-0.5, shape=B.shape) @ (sp.eye_array(len(G)) - B)
    return GMRF(root.T @ root, root.T @ (mean * var**-0.5), labels=labels, engine=engine)


def _of_nodes(G: nx.Graph, key: str, default: float | None, advice: str = "") -> Floats:
    values = [attributes.get(key, default) for _, attributes in G.nodes(data=True)]
    return _numbers(values, list(G), "Node", key, advice)


def _of_edges(G: nx.Graph, key: str, advice: str) -> tuple[Ints, Ints, Floats]:
    """The ends and the attribute of each edge but the loops."""
    edges = [edge for edge in G.edges(data=key) if edge[0] != edge[1]]
    position = {node: i for i, node in enumerate(G)}
    i, j = (np.array([position[edge[end]] for edge in edges], int) for end in (0, 1))
    return i, j, _numbers([edge[2] for edge in edges], edges, "Edge", key, advice)


def _numbers(values: list[Any], owners: Sequence[Any], kind: str, key: str, advice: str) -> Floats:
    if all(issubclass(found, Real) for found in set(map(type, values))):
        with suppress(OverflowError):
            if np.isfinite(numbers := np.array(values, float)).all():
                return numbers
    good = [issubclass(type(v), Real) and abs(v) <= sys.float_info.max for v in values]
    k = good.index(False)
    owner = f"{kind} {owners[k][:2] if kind == 'Edge' else owners[k]!r}"
    if values[k] is None:
        raise ValueError(f"{owner} has no attribute {key!r}. {advice}".strip())
    raise ValueError(f"{owner} needs a finite number as its {key!r}, not {values[k]!r:.40}.")


def _write_rows(G: nx.Graph, labels: np.ndarray, name: str, A: Sparse, e: Floats) -> None:
    """Row k of Ax = e becomes ``name_k``: A's entries on their nodes, and e's on the graph."""
    nodes, values = labels[A.indices].tolist(), A.data.tolist()
    for k, (start, stop) in enumerate(pairwise(A.indptr.tolist())):
        G.graph[f"{name}_{k}"] = float(e[k])
        row = dict(zip(nodes[start:stop], values[start:stop], strict=True))
        nx.set_node_attributes(G, row, f"{name}_{k}")
        if name == "constraint":  # GEXF stores no attributes of the graph
            G.nodes[nodes[start]][f"{name}_{k}_value"] = float(e[k])


def _read_rows(G: nx.Graph, name: str, present: set[Any]) -> tuple[Sparse, Floats] | None:
    """The inverse of `_write_rows`. ``present`` holds the name of every node's attributes."""
    keys = [key for key in present if re.fullmatch(f"{name}_[0-9]+", str(key))]
    keys.sort(key=lambda key: (len(key), key))
    if not keys:
        return None
    row, targets = {key: k for k, key in enumerate(keys)}, {}
    entries = []
    for j, (node, attributes) in enumerate(G.nodes(data=True)):
        for key, value in attributes.items():
            if key in row:
                entries.append((row[key], j, value, node))
                if f"{key}_value" in attributes:
                    targets[key] = attributes[f"{key}_value"]
    rows, columns, values, nodes = zip(*entries, strict=True)
    data = _numbers(list(values), nodes, "Node", f"{name}_…", "")
    given = [G.graph.get(key, targets.get(key)) if name == "constraint" else 0.0 for key in keys]
    if lost := [key for key, value in zip(keys, given, strict=True) if value is None]:
        raise ValueError(
            f"The nodes hold the constraint {listing(lost)}, but its value is lost. Set "
            f"G.graph[{lost[0]!r}] to it, or remove that attribute from the nodes."
        )
    e = _numbers(given, keys, "The graph's", "value", "")
    A = sp.csr_array((data, (rows, columns)), shape=(len(keys), len(G)))
    A.eliminate_zeros()
    used = np.flatnonzero(np.diff(A.indptr))
    return A[used], e[used]
