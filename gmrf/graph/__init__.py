"""The graph of a field: P[i, j] ≠ 0 exactly when an edge joins i and j."""

from gmrf.graph._files import read_graph
from gmrf.graph._queries import independent, markov_blanket, partial_correlations
from gmrf.graph._summary import Summary, summary

__all__ = [
    "Summary",
    "independent",
    "markov_blanket",
    "partial_correlations",
    "read_graph",
    "summary",
]
