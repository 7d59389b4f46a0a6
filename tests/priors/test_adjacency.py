import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from gmrf.graph._adjacency import read_weights, undirected

W = np.array([[0, 2, 0, 0], [2, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])


def adjacency(graph):
    weights, labels = read_weights(graph)
    return undirected(weights, labels), labels


@pytest.mark.parametrize("kind", [np.array, np.float32, sp.csr_matrix, sp.coo_array, sp.lil_array])
def test_matrices_lose_their_loops(kind):
    weights, labels = adjacency(kind(W + np.diag([5, 0, 0, 1])))
    assert_array_equal(weights.toarray(), W)
    assert (weights.nnz, labels) == (4, range(4))


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_networkx_nodes_are_the_labels(kind):
    graph = nx.Graph([(0, 2, {"weight": 2}), (2, (1, 1)), (2, 2)])
    graph.add_node("lone")
    weights, labels = adjacency(kind(graph))
    assert_array_equal(weights.toarray(), W)
    assert labels == [0, 2, (1, 1), "lone"]


def test_a_table_is_read_by_label():
    table = pd.DataFrame(W, index=list("abcd"), columns=list("abcd"))
    weights, labels = adjacency(table[list("dbac")])
    assert_array_equal(weights.toarray(), W)
    assert labels == list("abcd")


def test_libpysal():
    libpysal = pytest.importorskip("libpysal")
    w = libpysal.weights.W({"c": ["a"], "a": ["c", "b"], "b": ["a"]}, id_order=["c", "a", "b"])
    for graph in w, libpysal.graph.Graph.from_W(w):
        weights, labels = adjacency(graph)
        table = pd.DataFrame(weights.toarray(), labels, labels).loc[list("abc"), list("abc")]
        assert_array_equal(table, [[0, 1, 1], [1, 0, 0], [1, 0, 0]])
    w.transform = "R"
    with pytest.raises(ValueError, match="Row-standardised"):
        adjacency(w)


def test_asymmetry_by_rounding_is_averaged():
    weights, _ = adjacency(W + 1e-15 * np.triu(W))
    assert (weights != weights.T).nnz == 0
    assert_allclose(weights.toarray(), W)


@pytest.mark.parametrize(
    ("graph", "error", "message"),
    [
        (nx.DiGraph([("a", "b")]), ValueError, "'a' gives 'b'.*Nearest.*symmetrise"),
        (np.roll(np.eye(3), 1, axis=0), ValueError, "symmetric"),
        (W[:3, :3] / W[:3].sum(axis=1, keepdims=True), ValueError, "Row-standardised"),
        (-W, ValueError, "negative"),
        (W[:3], ValueError, "square"),
        (W * np.nan, ValueError, "finite"),
        (nx.Graph([("a", "b", {"weight": np.inf})]), ValueError, r"\('a', 'b'\)"),
        (nx.Graph([("a", "b", {"weight": "far"})]), TypeError, "number"),
        (pd.DataFrame(W, index=list("abcd")), ValueError, "same labels"),
        ("map.gal", TypeError, "networkx graph"),
    ],
)
def test_bad_graphs_are_refused(graph, error, message):
    with pytest.raises(error, match=message):
        adjacency(graph)
