"""Neighbour files. After the header, GAL and INLA both list ``id count neighbour …`` by node."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import networkx as nx

_COUNT = re.compile(r"[0-9]{1,18}")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_COMMENT = re.compile(r"(^|\s)#.*")


def read_graph(path: str | os.PathLike[str], *, symmetrize: bool = False) -> nx.Graph:
    """The graph in a GAL file (GeoDa, PySAL, spdep) or an INLA ``.graph`` file.

    Nodes keep the file's ids: as ``int`` if all are plain integers without leading zeros, and
    otherwise as ``str``. They come in the order of a GAL file, which is that of its map, and in
    the order of their numbers from an INLA file. A node is never its own neighbour.

    Parameters
    ----------
    path : str or path
        A UTF-8 text file. The format is told from its contents.
    symmetrize : bool
        Join two nodes if either lists the other, as nearest-neighbour files need.

    Raises
    ------
    ValueError
        With the line number, if the file is damaged or a neighbour is not returned.
    """
    import networkx as nx

    file = _NeighbourFile(Path(path))
    nodes = file.nodes()
    file.check_neighbours(nodes, symmetrize)
    numbered = all(map(_PLAIN_INTEGER.fullmatch, nodes))
    label = {name: int(name) if numbered else name for name in nodes}
    graph = nx.Graph()
    in_file_order = not numbered or file.is_gal(nodes)
    graph.add_nodes_from(label.values() if in_file_order else sorted(label.values()))
    graph.add_edges_from(
        (label[name], label[other])
        for name, node in nodes.items()
        for other in file.neighbours(node)
        if other != name
    )
    return graph


class _Node(NamedTuple):
    """The words ``start:stop`` of a file: an id, a count and the neighbours."""

    start: int
    stop: int


class _NeighbourFile:
    """The words of a file, each with its line number."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.words: list[str] = []
        self.lines: list[int] = []
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
            words = (_COMMENT.sub("", line) if "#" in line else line).split()
            self.words += words
            self.lines += [number] * len(words)
        if not self.words:
            raise ValueError(f"{path}, line 1: the file is empty, with no number of nodes.")
        # GeoDa's header is "0 n map key". The other is n alone.
        self.geoda = self.words[0] == "0" and not self.ends_line(1)
        self.body = self.lines.count(self.lines[0]) if self.geoda else 1
        self.suspect: _Node | None = None

    def ends_line(self, stop: int) -> bool:
        return stop >= len(self.words) or self.lines[stop] > self.lines[stop - 1]

    def neighbours(self, node: _Node) -> list[str]:
        return self.words[node.start + 2 : node.stop]

    def is_gal(self, nodes: dict[str, _Node]) -> bool:
        """GAL puts the neighbours on a line of their own."""
        return self.geoda or all(self.ends_line(node.start + 2) for node in nodes.values())

    def nodes(self) -> dict[str, _Node]:
        declared = self.count(int(self.geoda), "the number of nodes")
        nodes: dict[str, _Node] = {}
        start, size, by_line = self.body, len(self.words), self.ends_line(self.body)
        while len(nodes) < declared and start < size:
            name = self.words[start]
            if name in nodes:
                first = self.lines[nodes[name].start]
                raise self.error(start, f"node {name} was already listed on line {first}")
            count = self.count(start + 1, f"the number of neighbours of node {name}")
            nodes[name] = node = _Node(start, start + 2 + count)
            if node.stop > size:
                left = size - start - 2
                raise self.error(
                    start, f"node {name} declares {count} neighbours, but only {left} follow"
                )
            if by_line and self.suspect is None and not self.ends_line(node.stop):
                self.suspect = node
            start = node.stop
        if len(nodes) < declared:
            raise self.error(size, f"the file ends after {len(nodes)} of its {declared} nodes")
        if start < size:
            raise self.error(start, f"the file goes on after the {declared} nodes that it declares")
        return nodes

    def check_neighbours(self, nodes: dict[str, _Node], symmetrize: bool) -> None:
        links = {
            (name, self.words[word]): word
            for name, node in nodes.items()
            for word in range(node.start + 2, node.stop)
        }
        for (name, other), word in links.items():
            if other not in nodes:
                raise self.error(word, f"node {name} lists {other}, which is no node of the file")
        for (name, other), word in () if symmetrize else links.items():
            if (other, name) not in links:
                raise self.error(
                    word,
                    f"node {name} lists {other}, but node {other} on line "
                    f"{self.lines[nodes[other].start]} does not list {name}. If one-way neighbours "
                    "are meant, as k-nearest ones are, pass symmetrize=True",
                )

    def count(self, word: int, what: str) -> int:
        if word >= len(self.words):
            raise self.error(word, f"the file ends before {what}")
        if not _COUNT.fullmatch(self.words[word]):
            raise self.error(word, f"expected {what}, but found {self.words[word][:40]!r}")
        return int(self.words[word])

    def error(self, word: int, problem: str) -> ValueError:
        # A wrong count shifts all later words, and shows first as a list that stops in mid-line.
        if self.suspect is not None:
            word = self.suspect.start
            name, count = self.words[word : word + 2]
            problem = f"node {name} declares {count} neighbours, but lists another number"
        line = self.lines[min(word, len(self.lines) - 1)]
        return ValueError(f"{self.path}, line {line}: {problem}.")
