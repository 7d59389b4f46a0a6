"""Graded meshes around scattered points.

In the plane, a coarse lattice of equilateral triangles is quartered again and again towards the
points' convex hull. A triangle left with one divided side is cut in half, so every angle is 30°,
60° or 90°. On a line and in space, the mesh is a product of graded axes.
"""

import math

import numpy as np

from gmrf._memory import require_memory
from gmrf._types import Floats, Ints
from gmrf.mesh._grid import product_cells, product_vertices

_ROW_HEIGHT = math.sqrt(3) / 2
_BYTES_A_CELL = 400
_HULL_SIDES = 32
_ADVICE = "Use a larger spacing, in the units of the points."


def around(points: Floats, spacing: float, padding: float) -> tuple[Floats, Ints]:
    """Vertices and cells that cover the points' bounding box and ``padding`` on each side."""
    low, high = points.min(axis=0), points.max(axis=0)
    centre = (low + high) / 2
    # From here on the unit is one spacing, and the origin is the centre.
    extent, margin = (high - low) / spacing, padding / spacing
    if points.shape[1] == 2:
        vertices, cells = _triangles((points - centre) / spacing, extent + 2 * margin, margin)
    else:
        require_memory(6 * _BYTES_A_CELL * np.prod(extent + 2), "The mesh", _ADVICE)
        ticks = [_graded_axis(length, margin) for length in extent]
        vertices, cells = product_vertices(ticks), product_cells(tuple(map(len, ticks)))
    return centre + spacing * vertices, cells


def _fine_margin(padding: float) -> float:
    """Predictions are often wanted a little beyond the points, so the padding starts fine."""
    return min(padding / 4, 12)


def _graded_axis(length: float, padding: float) -> Floats:
    steps = max(math.ceil(length + 2 * _fine_margin(padding)), 1)
    outer, step = [steps / 2], 1.0
    while outer[-1] < length / 2 + padding:
        step *= 1.3
        outer.append(outer[-1] + step)
    beyond = np.array(outer[1:])
    return np.concatenate([-beyond[::-1], np.arange(steps + 1) - steps / 2, beyond])


class _Lattice:
    """Numbers the finest lattice so that the midpoint of two vertices has the mean number."""

    def __init__(self, box: Floats, side: int) -> None:
        self.side = side
        self.columns = math.ceil(box[0] / side + 0.5)
        self.rows = max(math.ceil(box[1] / (side * _ROW_HEIGHT)), 1)
        self.height, self.width = self.rows * side, (2 * self.columns + 1) * side  # in half steps
        if self.height * self.width > 2**60:
            raise ValueError(f"The mesh would span {box.max():.3g} spacings. {_ADVICE}")

    def coarsest(self) -> Ints:
        """Strips of triangles that point up and down in turn."""
        require_memory(2 * _BYTES_A_CELL * self.rows * self.columns, "The mesh", _ADVICE)
        row, left = np.indices((self.rows, 2 * self.columns)).reshape(2, -1)
        flipped = (row + left) % 2
        base, apex = ((row + up) * (self.width + 1) + left for up in (flipped, 1 - flipped))
        return self.side * np.column_stack([base, base + 2, apex + 1])

    def coordinates(self, numbers: Ints) -> Floats:
        row, column = np.divmod(numbers, self.width + 1)
        x, y = (column - self.width / 2) / 2, (row - self.height / 2) * _ROW_HEIGHT
        return np.stack([x, y], axis=-1)


class _Hull:
    """A polygon around the points, with sides along their principal axis: a line stays thin."""

    def __init__(self, points: Floats) -> None:
        x, y = (points - points.mean(axis=0)).T
        axis = math.atan2(2 * (x * y).sum(), (x * x - y * y).sum()) / 2
        angles = axis + np.linspace(0, 2 * np.pi, _HULL_SIDES, endpoint=False)
        self._normals = np.column_stack([np.cos(angles), np.sin(angles)])
        self._offsets = np.array([(points @ normal).max() for normal in self._normals])
        # A convex set fills at least half of its bounding rectangle.
        self.least_area = self._offsets.reshape(2, 2, -1)[:, :, 0].sum(axis=0).prod() / 2

    def distance(self, points: Floats) -> Floats:
        """How far each point lies beyond the sides; never more than its distance to the hull."""
        distance = np.full(len(points), -np.inf)
        for normal, offset in zip(self._normals, self._offsets, strict=True):
            np.maximum(distance, points @ normal - offset, out=distance)
        return distance


def _triangles(points: Floats, box: Floats, padding: float) -> tuple[Floats, Ints]:
    side = 2 ** int(math.log2(max(padding / 2, 1)))
    hull = _Hull(points)
    require_memory(_BYTES_A_CELL * hull.least_area / (_ROW_HEIGHT / 2), "The mesh", _ADVICE)
    lattice = _Lattice(box, side)
    triangles, finished = lattice.coarsest(), []
    while side > 1:
        require_memory(4 * _BYTES_A_CELL * len(triangles), "The mesh", _ADVICE)
        # Each band is wide enough that triangles two sizes apart never touch.
        reach = _fine_margin(padding) + side / math.sqrt(3) + 3 * (side - 2)
        centres = np.mean([lattice.coordinates(corner) for corner in triangles.T], axis=0)
        triangles, rest = _refine(triangles, hull.distance(centres) <= reach)
        finished.append(rest)
        side //= 2
    numbers, cells = np.unique(np.concatenate([triangles, *finished]), return_inverse=True)
    return lattice.coordinates(numbers), cells.reshape(-1, 3)


def _refine(triangles: Ints, chosen: np.ndarray) -> tuple[Ints, Ints]:
    """The quarters of the chosen triangles, and the others, halved where they meet those."""
    middles = (triangles[:, [1, 2, 0]] + triangles[:, [2, 0, 1]]) // 2  # opposite each corner
    while True:
        divided = np.isin(middles[~chosen], middles[chosen])
        if not (notches := divided.sum(axis=1) > 1).any():
            break
        chosen[np.flatnonzero(~chosen)[notches]] = True
    six = np.hstack([triangles[chosen], middles[chosen]])
    quarters = six[:, [0, 5, 4, 1, 3, 5, 2, 4, 3, 3, 4, 5]].reshape(-1, 3)
    others = triangles[~chosen]
    which, apex = np.nonzero(divided)
    cut = others[which, apex], middles[~chosen][which, apex]
    halves = [np.column_stack([*cut, others[which, apex - k]]) for k in (1, 2)]
    return quarters, np.concatenate([others[~divided.any(axis=1)], *halves])
