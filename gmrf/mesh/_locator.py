"""Find the cell of each point in a tree of bounding boxes, however unevenly the mesh is graded."""

from typing import NamedTuple

import numpy as np

from gmrf._kernels import bare_kernel, helper, parallel, thread_count
from gmrf._types import EPS, Floats, Ints

ON_BORDER = 1e-9  # of a cell's size: a computed point may miss its edge by this much
_POINTS_A_JOB = 2**15
_FEW_POINTS = 500  # sorting fewer costs more than it saves
_BINS = 2**16  # NumPy sorts 16-bit integers by counting


class BoxTree(NamedTuple):
    """Nodes in preorder, one cell a leaf. A node over m cells is followed by its 2m − 2 others."""

    boxes: Floats  # (nodes, 2, d): the least and greatest coordinates
    counts: Ints  # cells under each node
    firsts: Ints  # the first of those cells


class Cells(NamedTuple):
    """In the order of the tree's leaves, each with its corners ascending."""

    corners: Ints
    coordinates: Floats  # (m, k + 1, d)
    gradients: Floats  # (m, k + 1, d)
    reach: Floats  # how far from the cell a point may lie


class Locator:
    """Built once for a mesh in O(m log m); then a point costs O(log m). Cells are as in `Cells`."""

    def __init__(self, vertices: Floats, cells: Ints, gradients: Floats) -> None:
        (m, width), d = cells.shape, vertices.shape[1]
        order, counts, firsts = np.arange(m), np.empty(2 * m - 1, int), np.empty(2 * m - 1, int)
        counts[0], firsts[0] = m, 0
        _split(vertices.take(cells.T, axis=0).sum(axis=0) / width, order, counts, firsts)
        corners, gradients = cells.take(order, axis=0), gradients.take(order, axis=0)
        self._cells = Cells(corners, vertices.take(corners, axis=0), gradients, np.zeros(m))
        if width <= d:
            self._cells.reach[:] = _bulge(self._cells, len(vertices))
        self._tree = BoxTree(np.empty((2 * m - 1, 2, d)), counts, firsts)
        _bound(self._tree, self._cells)

    def locate(
        self, points: Floats, corners: Ints, weights: Floats, slack: Floats | None = None
    ) -> None:
        """``slack`` is how much further off each coordinate of each point may lie."""

        def search(part: Ints) -> None:
            gathered, shares = points.take(part, axis=0), np.empty(weights.shape[1])
            _search(self._tree, self._cells, gathered, slack, part, shares, corners, weights)

        if len(points) <= _FEW_POINTS:
            return search(np.arange(len(points)))
        order = _nearby_together(points, *self._tree.boxes[0])
        parallel(search, np.array_split(order, 1 + len(order) // _POINTS_A_JOB), thread_count())


def _nearby_together(points: Floats, low: Floats, high: Floats) -> Ints:
    """A sort into bins. Successive searches then share their branches and their cache."""
    side, bins = int(_BINS ** (1 / len(low))) - 1, np.zeros(len(points), np.uint16)
    for x, a, b in zip(points.T, low, high, strict=True):
        bins = bins * side + ((x.clip(a, b) - a) * ((side - 1) / (b - a))).astype(np.uint16)
    return np.argsort(bins, kind="stable")


def _bulge(cells: Cells, n: int) -> Floats:
    """How far a smooth surface through the vertices may stand off each flat cell.

    That is a share of the cell's width times its tilt against the mean tangent plane at a corner.
    On a sphere it is about three times the true gap, and on a plane it is zero.
    """
    edges = cells.coordinates - cells.coordinates[:, :1]
    planes = (edges.transpose(0, 2, 1) @ cells.gradients).reshape(len(edges), -1)  # projections
    corners, width = cells.corners.ravel(), cells.corners.shape[1]
    sums = np.column_stack([np.bincount(corners, np.repeat(x, width), n) for x in planes.T])
    means = sums / np.bincount(corners)[:, None]
    tilt = np.max([np.linalg.norm(planes - means[v], axis=1) for v in cells.corners.T], axis=0)
    return 0.6 * tilt * np.linalg.norm(edges - np.roll(edges, 1, axis=1), axis=2).max(axis=1)


@bare_kernel
def _split(centres: Floats, order: Ints, counts: Ints, firsts: Ints) -> None:
    """Halve the widest side of the centres' box until one is left. Reorders ``centres`` too."""
    d = centres.shape[1]
    for node in range(len(counts)):
        start, stop = firsts[node], firsts[node] + counts[node]
        if stop - start == 1:
            continue
        axis, widest, middle = 0, -1.0, 0.0
        for a in range(d):
            low = high = centres[start, a]
            for c in range(start, stop):
                low, high = min(low, centres[c, a]), max(high, centres[c, a])
            if high - low > widest:
                axis, widest, middle = a, high - low, (low + high) / 2
        cut = start
        for c in range(start, stop):
            if centres[c, axis] < middle:
                order[c], order[cut] = order[cut], order[c]
                for a in range(d):
                    centres[c, a], centres[cut, a] = centres[cut, a], centres[c, a]
                cut += 1
        if not start < cut < stop:  # the centres coincide
            cut = (start + stop) // 2
        right = node + 2 * (cut - start)
        firsts[node + 1], counts[node + 1] = start, cut - start
        firsts[right], counts[right] = cut, stop - cut


@bare_kernel
def _bound(tree: BoxTree, cells: Cells) -> None:
    """Add what covers rounding to each cell's reach, and then fill in the boxes."""
    (boxes, counts, firsts), (m, width, d) = tree, cells.coordinates.shape
    for c in range(m):
        rounding = 0.0
        for a in range(d):
            low = high = first = cells.coordinates[c, 0, a]
            for j in range(1, width):
                x = cells.coordinates[c, j, a]
                low, high = min(low, x), max(high, x)
            rounding = max(rounding, ON_BORDER * (high - low) + 8 * EPS * abs(first))
        cells.reach[c] += rounding
    for node in range(len(counts) - 1, -1, -1):
        for a in range(d):
            if counts[node] == 1:
                c, low, high = firsts[node], np.inf, -np.inf
                for j in range(width):
                    low = min(low, cells.coordinates[c, j, a] - cells.reach[c])
                    high = max(high, cells.coordinates[c, j, a] + cells.reach[c])
            else:
                right = node + 2 * counts[node + 1]
                low = min(boxes[node + 1, 0, a], boxes[right, 0, a])
                high = max(boxes[node + 1, 1, a], boxes[right, 1, a])
            boxes[node, 0, a], boxes[node, 1, a] = low, high


@bare_kernel
def _search(
    tree: BoxTree,
    cells: Cells,
    points: Floats,
    slack: Floats | None,
    part: Ints,
    shares: Floats,
    corners: Ints,
    weights: Floats,
) -> None:
    """Give each point the nearest cell that reaches it, in the row that ``part`` names."""
    boxes, counts, firsts = tree
    _, width, d = cells.coordinates.shape
    for p in range(len(part)):
        i, node, nearest = part[p], 0, np.inf
        corners[i, 0], further = -1, 0.0
        if slack is not None:
            for a in range(d):
                further += slack[i, a] ** 2
            further = np.sqrt(further)
        while node < len(counts) and nearest > 0:
            inside = True
            for a in range(d):
                x = points[p, a]
                low, high = boxes[node, 0, a], boxes[node, 1, a]
                if slack is not None:
                    low, high = low - slack[i, a], high + slack[i, a]
                inside &= (low <= x) & (x <= high)
            if not inside:
                node += 2 * counts[node] - 1
                continue
            if counts[node] == 1:
                c = firsts[node]
                gap = _gap(cells.coordinates, cells.gradients, c, points, p, shares)
                if gap < nearest and gap <= (cells.reach[c] + further) ** 2:
                    nearest, total = gap, 0.0
                    for j in range(width):
                        total += max(shares[j], 0.0)
                    for j in range(width):
                        corners[i, j] = cells.corners[c, j]
                        weights[i, j] = max(shares[j], 0.0) / total
            node += 1


@helper
def _gap(
    coordinates: Floats, gradients: Floats, c: int, points: Floats, p: int, shares: Floats
) -> float:
    """The squared distance of a point beyond cell c's faces and off its plane. Sets λ in shares."""
    _, width, d = coordinates.shape
    gap = 0.0
    for j in range(width):
        share, steepness = 1.0 if j == 0 else 0.0, 0.0
        for a in range(d):
            share += gradients[c, j, a] * (points[p, a] - coordinates[c, 0, a])
            steepness += gradients[c, j, a] ** 2
        shares[j] = share
        gap = max(gap, min(share, 0.0) ** 2 / steepness)
    if width <= d:
        for a in range(d):
            off = points[p, a] - coordinates[c, 0, a]
            for j in range(1, width):
                off -= shares[j] * (coordinates[c, j, a] - coordinates[c, 0, a])
            gap += off**2
    return gap
