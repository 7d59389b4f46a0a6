"""Choose a fill-reducing order, trying a costlier method only where it could pay for itself."""

from collections.abc import Callable, Iterator
from math import sqrt
from typing import NamedTuple

import numpy as np

from gmrf._types import Ints
from gmrf.linalg.matrix import Pattern
from gmrf.linalg.ordering._coordinates import landmark_coordinates, lattice_coordinates
from gmrf.linalg.ordering._dissection import dissect
from gmrf.linalg.ordering._expansion import SMALL_HUB
from gmrf.linalg.ordering._graph import Subgraph, breadth_first, subgraph
from gmrf.linalg.ordering._independent import independent_set
from gmrf.linalg.ordering._minimum_degree import minimum_degree
from gmrf.linalg.ordering._multilevel import dissect_graph
from gmrf.linalg.ordering._tree import EliminationTree, elimination_tree

# A method is tried if the best order so far leaves more flops than this for each entry of P.
_MINIMUM_DEGREE_PAYS = 30_000
_DISSECTION_PAYS = 3_000
_LANDMARKS_PAY = 20
# Minimum degree scans a variable's list for each of its neighbours. That is slow from so many steps
# for each entry of P, and a step then takes as long as so many flops in each of thirty passes.
_MANY_SCANS, _FLOPS_A_SCAN = 100, 5
_FEW_ENTRIES = 2**17  # up to which minimum degree goes first, so that less need be compiled
_TREE_LIKE = 2.5  # neighbours on average, under which it goes first too
_WIDEST_LEVEL = 0.2  # of the vertices, in a search of a mesh
_LATTICE_FLOPS = 12  # times a search's estimate, which a well dissected lattice stays under
_FEW_HUBS = 2  # times √n, which add little to a front
_SMALL = 16  # variables, up to which no order saves anything
LEAST_LATTICE = 400  # variables, up to which minimum degree is as good as dissection
_FULL_BAND = 0.65  # a band with no more entries than this share of nnz + n leaves little to save


class _MeshGraph(NamedTuple):
    """A graph that is wide enough to have small separators, in breadth-first order."""

    graph: Subgraph
    width: int  # the vertices in its largest level

    @property
    def flops(self) -> float:
        """Within a small factor, for a solid or else for a surface."""
        return float(self.width) * max(self.width**2, len(self.graph.variables))

    @property
    def is_regular(self) -> bool:
        """Whether most vertices have the greatest degree, as in a lattice."""
        degrees = np.diff(self.graph.indptr)
        return bool(2 * np.count_nonzero(degrees == degrees.max()) > len(degrees))

    @property
    def is_worth_dissecting(self) -> bool:
        """Before minimum degree has shown what it leaves."""
        n, edges = len(self.graph.variables), len(self.graph.indices)
        if edges < _TREE_LIKE * n or self.width > _WIDEST_LEVEL * n:
            return False
        return self.flops > edges * (_LANDMARKS_PAY if self.is_regular else _DISSECTION_PAYS)


def best_order(pattern: Pattern, threads: int, most_front: float) -> EliminationTree:
    """The tree of the cheapest order found. A front over ``most_front`` rows cannot be stored."""
    n = pattern.n
    band = n * (pattern.bandwidth + 1) - pattern.bandwidth * (pattern.bandwidth + 1) // 2
    if n <= _SMALL or band <= _FULL_BAND * (pattern.nnz + n):
        return elimination_tree(pattern, np.arange(n, dtype=np.int32))

    trees: list[EliminationTree] = []
    for order in _orders(pattern, threads, most_front, lambda: trees[0]):
        if len(order) < n:
            is_left = np.ones(n, bool)
            is_left[order] = False
            order = np.concatenate([order, np.flatnonzero(is_left)], dtype=np.int32)
        trees[:] = [min([*trees, elimination_tree(pattern, order)], key=lambda tree: tree.flops)]
    return trees[0]


def _orders(
    pattern: Pattern, threads: int, most_front: float, best: Callable[[], EliminationTree]
) -> Iterator[Ints]:
    """The likeliest first. What one leaves out, such as hubs, goes last."""
    graph = _without_hubs(pattern)
    n, nnz = len(graph.variables), pattern.nnz

    def pays(threshold: float) -> bool:
        return best().flops > threshold * nnz

    def by_degree(graph: Subgraph) -> Ints:
        return graph.variables[minimum_degree(graph.indptr, graph.indices, most_front)]

    def by_landmarks(mesh: _MeshGraph) -> Ints:
        return mesh.graph.variables[dissect(landmark_coordinates(mesh.graph), threads)]

    if not n:
        yield graph.variables
        return
    if n > LEAST_LATTICE and (lattice := lattice_coordinates(graph.indptr, graph.indices)):
        yield graph.variables[dissect(lattice, threads)]
        if pays(_MINIMUM_DEGREE_PAYS):
            yield by_degree(graph)
        return

    scans = np.square(np.diff(graph.indptr), dtype=float).sum() if nnz > _FEW_ENTRIES else 0
    if scans > _MANY_SCANS * nnz:  # as where a large factor is crossed with small ones
        first = independent_set(graph)
        rest = pattern.n - len(first)
        if rest < len(first) and rest**3 / 3 < _FLOPS_A_SCAN * scans:  # even if it is dense
            yield first
            return

    mesh = _as_mesh(graph) if nnz > _FEW_ENTRIES else None
    if mesh and mesh.is_worth_dissecting:
        if mesh.is_regular:
            yield by_landmarks(mesh)
            if best().flops < _LATTICE_FLOPS * mesh.flops:
                return
        yield dissect_graph(mesh.graph, most_front, threads)
        if pays(_MINIMUM_DEGREE_PAYS):
            yield by_degree(graph)
        return

    yield by_degree(mesh.graph if mesh and len(mesh.graph.variables) == n else graph)
    if not pays(_DISSECTION_PAYS):
        return
    if mesh := mesh if nnz > _FEW_ENTRIES else _as_mesh(graph):
        if mesh.is_regular:
            yield by_landmarks(mesh)
        yield dissect_graph(mesh.graph, most_front, threads, best().flops / 2)
    if not mesh or mesh.width > _WIDEST_LEVEL * n:
        first = independent_set(graph)
        if pattern.n - len(first) < best().counts.max():  # even if the rest is dense
            yield first


def _without_hubs(pattern: Pattern) -> Subgraph:
    """Hubs, such as an intercept, would slow every method and mislead most."""
    graph = Subgraph(pattern.indptr, pattern.indices, np.arange(pattern.n, dtype=np.int32))
    if pattern.n <= (most := 10 * sqrt(pattern.n)) or pattern.most_entries <= most:
        return graph
    return subgraph(graph, np.flatnonzero(pattern.degrees <= most), halo=False)


def _as_mesh(graph: Subgraph) -> _MeshGraph | None:
    """None for a random graph, which is about log n / log(degree) edges across.

    A few small hubs, such as the effects of years, can make a map look like one. They are left out.
    """
    n, degrees = len(graph.variables), np.diff(graph.indptr)
    mean = len(graph.indices) / n
    is_hub = degrees > SMALL_HUB * mean
    for skipped in (None, is_hub)[: 1 + (0 < is_hub.sum() <= _FEW_HUBS * sqrt(n))]:
        source = np.argmax(degrees * ~is_hub)
        visited, level, connected = breadth_first(graph, int(source), skipped)
        depth, width = level[visited[connected - 1]], int(np.bincount(level[visited]).max())
        if depth > 2 + 2 * np.log(n) / np.log(2 + mean) or width < _WIDEST_LEVEL * n:
            return _MeshGraph(subgraph(graph, visited, halo=False), width)
    return None
