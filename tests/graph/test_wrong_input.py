import networkx as nx
import numpy as np
import pytest

import gmrf
from gmrf import GMRF, graph, priors
from tests.wrong_input import assert_answers_or_refuses

g = priors.ar(3, 0.5)


@pytest.mark.parametrize(
    ("call", "good"),
    [
        (graph.markov_blanket, {"g": g, "at": [0]}),
        (graph.independent, {"g": g, "a": [0], "b": [1], "given": [2]}),
        (graph.partial_correlations, {"g": g}),
        (graph.summary, {"g": g}),
        (GMRF.from_networkx, {"G": g.to_networkx(), "engine": "native"}),
        (
            GMRF.from_samples,
            {"samples": np.vander(np.arange(1.0, 6), 4)[:, :3], "graph": g, "engine": "native"},
        ),
    ],
)
def test_answers_or_refuses(call, good):
    assert_answers_or_refuses(call, good)


@pytest.mark.parametrize(
    ("kind", "node", "edge"),
    [
        (nx.Graph, {"precision": 2, "J": 1, "null_0": 1, "constraint_0": 1}, {"precision": -2}),
        (nx.DiGraph, {"var": 2, "mean": 1}, {"weight": -1}),
    ],
)
def test_attributes_answer_or_refuse(kind, node, edge):
    def convert(**attributes):
        G = kind(null_0=0.0, constraint_0=1.0)
        G.add_nodes_from("ab", **{key: attributes[key] for key in node})
        G.add_edge("a", "b", **{key: attributes[f"edge {key}"] for key in edge})
        return GMRF.from_networkx(G)

    assert_answers_or_refuses(convert, node | {f"edge {key}": x for key, x in edge.items()})


def test_read_graph_answers_or_refuses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("2  1 1 2  2 1 1")
    assert_answers_or_refuses(gmrf.read_graph, {"path": "text", "symmetrize": False})


def test_none_is_no_node_and_no_variable():
    with pytest.raises(ValueError, match="relabel"):
        g.relabel([None, 1, 2]).to_networkx()
    with pytest.raises(ValueError, match="labelled None"):
        graph.independent(g, None, 1)
