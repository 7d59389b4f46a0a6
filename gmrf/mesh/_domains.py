"""Where a mesh around points lies: on a line, in the plane or on the globe.

Each domain measures from the points' own centre and axes, so that moving, turning or mirroring the
points does the same to the mesh.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from gmrf._kernels import bare_kernel
from gmrf._memory import require_memory
from gmrf._types import Floats, Ints
from gmrf.mesh._globe import RADIUS, Chart, even_on_globe
from gmrf.mesh._grid import product_cells
from gmrf.mesh._refine import ADVICE, BYTES_A_CELL, Demand, refine_line, refine_triangles

ROW_HEIGHT = math.sqrt(3) / 2  # of equilateral triangles, and so the area for each vertex
_HULL_SIDES = 32
_TURN = 2 * np.pi / _HULL_SIDES  # from one side to the next
_NORMALS = np.array([wave(_TURN * np.arange(_HULL_SIDES)) for wave in (np.cos, np.sin)])
_ALIKE = 1e-6  # spreads that differ by a smaller share do not single out an axis
_WIDEST_CHART = 0.75  # radians from the centre; a mesh that reaches further covers the globe
_FEWEST_ON_GLOBE = 40  # vertices
_GLOBE_AREA = 4 * np.pi * RADIUS**2


def bounding_box(points: Floats) -> Floats:
    """The least and the greatest coordinates, as two rows."""
    columns = np.ascontiguousarray(points.T)  # NumPy is slow down a few long columns
    return np.array([columns.min(axis=1), columns.max(axis=1)])


def diameter(points: Floats) -> float:
    """The points' extent towards the one farthest from their mean, which is nearly the greatest."""
    centred = points - points.mean(axis=0)
    along = centred @ _outermost(centred)
    return float(np.ptp(along) / np.sqrt(along.max())) if along.any() else 0.0


def nearest_distance(points: Floats) -> float:
    """The median distance from one of some distinct points to the next."""
    return float(np.median(KDTree(points).query(points, k=2)[0][:, 1]))


def _outermost(centred: Floats) -> Floats:
    squares = np.square(centred).sum(axis=1)
    return centred[np.argmax(squares >= (1 - _ALIKE) * squares.max())]


class Domain(ABC):
    """``volume`` is the length or area of the points' convex hull."""

    dim: int
    volume: float

    @abstractmethod
    def beyond(self, points: Floats) -> Floats:
        """How far each point lies outside that hull, or a little less."""

    @abstractmethod
    def mesh(self, spacing: float, padding: float, demand: Demand) -> tuple[Floats, Ints]:
        """Vertices and cells, whose edges are ``spacing`` times a power of two."""


class _Line(Domain):
    dim = 1

    def __init__(self, points: Floats) -> None:
        self._centre, self.volume = (points.min() + points.max()) / 2, float(np.ptp(points))

    def beyond(self, points: Floats) -> Floats:
        return np.abs(points[:, 0] - self._centre) - self.volume / 2

    def mesh(self, spacing: float, padding: float, demand: Demand) -> tuple[Floats, Ints]:
        side = spacing * 2 ** (levels := _levels(padding, spacing))
        steps = max(math.ceil((self.volume / 2 + padding) / side), 1)
        first = self._centre + side * np.arange(-steps, steps + 1)
        ticks = refine_line(first, spacing, levels, demand)
        return ticks[:, None], product_cells(ticks.shape)


class _Plane(Domain):
    """Its hull is a polygon with sides along the principal ``axes``, so a line stays thin."""

    dim = 2

    def __init__(self, points: Floats) -> None:
        columns = np.ascontiguousarray(points.T)
        mean = columns.sum(axis=1) / len(points)
        centred = columns - mean[:, None]
        self.axes = _principal_axes(centred)
        low, high = bounding_box((self.axes @ centred).T)
        self._centre, self.half = mean + (low + high) / 2 @ self.axes, (high - low) / 2
        self._normals = self.axes.T @ _NORMALS
        self._offsets = h = _highest(
            self._normals, self._from_centre(points), np.zeros(len(points))
        )
        neighbours = h[1:] @ h[:-1] + h[0] * h[-1]
        self.volume = max(float(neighbours - math.cos(_TURN) * (h @ h)) / math.sin(_TURN), 0.0)

    def _from_centre(self, points: Floats) -> Floats:
        return np.subtract(points.T, self._centre[:, None], order="C")

    def beyond(self, points: Floats) -> Floats:
        return _highest(self._from_centre(points), self._normals, self._offsets)

    def mesh(self, spacing: float, padding: float, demand: Demand) -> tuple[Floats, Ints]:
        def placed(local: Floats) -> Floats:
            return self._centre + local @ self.axes

        levels = _levels(padding, spacing)
        first = _lattice(self.half + padding, spacing * 2**levels)
        local, cells = refine_triangles(*first, spacing, levels, lambda x, h: demand(placed(x), h))
        return placed(local), cells


class _Sphere(Domain):
    """A plane mesh on a chart, lifted onto the globe; or if that would be wide, a closed one."""

    dim = 2

    def __init__(self, points: Floats) -> None:
        self._chart = Chart(points)
        self._plane = _Plane(self._chart.flat(points))
        self._everywhere = self._plane.half.max() > np.pi / 2 * RADIUS  # no hemisphere holds them
        self.volume = _GLOBE_AREA if self._everywhere else self._plane.volume

    def beyond(self, points: Floats) -> Floats:
        if self._everywhere:
            return np.full(len(points), -np.inf)
        return self._plane.beyond(self._chart.flat(points))

    def mesh(self, spacing: float, padding: float, demand: Demand) -> tuple[Floats, Ints]:
        plane, chart = self._plane, self._chart
        if plane.half.max() + max(padding, spacing) < _WIDEST_CHART * RADIUS:
            flat, cells = plane.mesh(spacing, padding, lambda x, h: demand(chart.lifted(x), h))
            return chart.lifted(flat), cells
        levels = _levels(math.sqrt(_GLOBE_AREA / ROW_HEIGHT / _FEWEST_ON_GLOBE), spacing)
        count = round(_GLOBE_AREA / ROW_HEIGHT / (spacing * 2**levels) ** 2)
        vertices = even_on_globe(max(count, _FEWEST_ON_GLOBE)) @ chart.directions(plane.axes)
        triangles = ConvexHull(vertices).simplices.astype(np.int64)
        return refine_triangles(vertices, triangles, spacing, levels, demand)


def _highest(at: Floats, slopes: Floats, offsets: Floats) -> Floats:
    """maxⱼ (atᵢ·slopesⱼ − offsetsⱼ), for columns of two coordinates."""
    heights = np.empty(at.shape[1])
    _fill_highest(at, slopes, offsets, heights)
    return heights


@bare_kernel
def _fill_highest(at: Floats, slopes: Floats, offsets: Floats, heights: Floats) -> None:
    for i in range(len(heights)):
        heights[i] = -np.inf
    for j in range(len(offsets)):
        x, y, offset = slopes[0, j], slopes[1, j], offsets[j]
        for i in range(len(heights)):
            heights[i] = max(heights[i], at[0, i] * x + at[1, i] * y - offset)


def _principal_axes(centred: Floats) -> Floats:
    """Of columns. As rows, the longer first. Each points to the side on which they trail off."""
    spreads, vectors = np.linalg.eigh(centred @ centred.T)
    axes = vectors.T[::-1]
    if spreads[0] > (1 - _ALIKE) * spreads[1]:
        x, y = _outermost(centred.T)
        axes = np.array([[x, y], [-y, x]]) / math.hypot(x, y)
    along = axes @ centred
    return np.where((along * along * along).sum(axis=1, keepdims=True) < 0, -axes, axes)


def domain_of(points: Floats) -> Domain:
    """Points with three coordinates lie on the globe."""
    return (_Line, _Plane, _Sphere)[points.shape[1] - 1](points)


def _levels(longest: float, spacing: float) -> int:
    """How often ``spacing`` can be doubled."""
    return int(math.log2(max(longest / spacing, 1)))


def _lattice(half: Floats, side: float) -> tuple[Floats, Ints]:
    """Equilateral triangles that cover ±``half``, symmetric about both axes."""
    columns = math.ceil(2 * half[0] / side) + 1  # in half steps, on either side
    rows = max(math.ceil(half[1] / (side * ROW_HEIGHT)), 1)
    require_memory(4.0 * BYTES_A_CELL * rows * columns, "The mesh", ADVICE)
    width = 2 * max(columns, 2) + 1
    # Of a table of half steps, every second place is a vertex. Triangles point up and down in turn.
    places = np.arange((2 * rows + 1) * width)
    lefts = places.reshape(-1, width)[:-1, :-2].ravel()
    shapes = np.array([[0, 2, width + 1], [width, width + 2, 1]])
    row, column = np.divmod(places[::2], width)
    vertices = np.column_stack([(column - width // 2) / 2, (row - rows) * ROW_HEIGHT])
    return side * vertices, (lefts[:, None] + shapes.take(lefts % 2, axis=0)) // 2
