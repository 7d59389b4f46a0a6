"""The public mesh: checks what the user gives, and hands the geometry to a grid or to simplices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gmrf._checks import (
    as_count,
    as_flag,
    as_floats,
    as_number,
    as_vector,
    read_only,
    require_all,
    require_shape,
)
from gmrf._errors import listing
from gmrf._memory import require_memory
from gmrf._tables import is_pandas
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg import diagonal_matrix
from gmrf.mesh._around import MOST_EDGES, even, graded, solid
from gmrf.mesh._axes import Axes, along, axes_of, cells_by_position
from gmrf.mesh._domains import bounding_box, diameter
from gmrf.mesh._globe import on_globe, unwrapped
from gmrf.mesh._grid import Grid
from gmrf.mesh._points import LONLAT, coordinate_system, coordinates_of
from gmrf.mesh._simplices import LONGEST, Simplices

_FINEST = 1e-12  # a spacing, as a share of the coordinates, that float64 holds to four digits


class Mesh:
    """Vertices joined into segments, triangles or tetrahedra. It is immutable.

    A field on a mesh has one variable at each vertex, and is linear inside each cell.

    Parameters
    ----------
    vertices : array of shape (n, d)
        Coordinates, with d at most 3. The columns of a table name the axes.
    cells : integer array of shape (m, k + 1)
        The vertices of each cell, in any order: counted from 0, or as labelled in a DataFrame. With
        k < d the mesh is a curve or a surface, such as a sphere.

    Examples
    --------
    >>> mesh = Mesh([[0, 0], [1, 0], [0, 1], [1, 1]], [[0, 1, 2], [1, 2, 3]])
    >>> mesh.projector([[0.25, 0.5]]).toarray()
    array([[0.25, 0.25, 0.5 , 0.  ]])
    """

    _geometry: Grid | Simplices
    _axes: Axes = None
    _system: str | None = None  # that of the shapes that it was built around
    _focus: Floats | None = None  # the corners of the box of points that it was built around

    def __init__(self, vertices: ArrayLike, cells: ArrayLike) -> None:
        coordinates = _as_cloud(vertices, "vertices").copy()
        self._geometry = Simplices(coordinates, _as_cells(cells, vertices, *coordinates.shape))
        self._axes = axes_of(vertices)

    @classmethod
    def grid(
        cls, shape: int | Sequence[int], spacing: ArrayLike = 1, origin: ArrayLike = 0
    ) -> "Mesh":
        """A regular grid in one, two or three dimensions.

        Vertex ``(i, j, …)`` lies at ``origin + spacing * (i, j, …)``. They are numbered in C order,
        so ``values.reshape(shape)`` is the array of a field. Nothing is built until it is needed.

        Parameters
        ----------
        shape : int or sequence of int
            The number of vertices along each axis, at least 2.
        spacing, origin : float, or one for each axis

        Examples
        --------
        >>> Mesh.grid((2, 3), spacing=0.5).vertices[4]
        array([0.5, 0.5])
        """
        axes = axes_of(origin, 1) or axes_of(spacing, 1) or axes_of(shape, 1)
        shape, spacing = along(shape, axes, "shape"), along(spacing, axes, "spacing")
        sizes: Any = shape if np.iterable(shape) else [shape]
        counts = tuple(as_count(size, "Each entry of shape", least=2) for size in sizes)
        if not 1 <= len(counts) <= 3:
            raise ValueError(f"shape must have one, two or three entries, not {len(counts)}.")
        steps = as_vector(spacing, len(counts), "spacing")
        require_all(steps > 0, steps, "spacing", "be positive")
        require_memory(200 * math.prod(counts), f"A grid of shape {counts}", "Use fewer vertices.")
        start = as_vector(origin, len(counts), "origin")
        _check_spacing(steps, np.abs(start))
        mesh = object.__new__(cls)
        mesh._geometry, mesh._axes = Grid(counts, steps, start), axes
        return mesh

    @classmethod
    def around(
        cls,
        points: ArrayLike,
        spacing: float | None = None,
        padding: float | None = None,
        *,
        size: int | None = None,
        lonlat: bool = False,
    ) -> "Mesh":
        """A mesh that is fine among scattered points and coarser in a margin around them.

        In the plane, the triangles are equilateral, or halves of equilateral ones where the size
        changes, and the mesh turns with the points. Those do not become vertices, so they may
        repeat or lie on a line.

        Parameters
        ----------
        points : array of shape (m, d), or GeoSeries or GeoDataFrame of points
            Those in a geographic coordinate system are always ``lonlat``.
        spacing : float, optional
            The length of an edge among the points. A tenth of a Matérn range or less is accurate.
            By default, edges are shortest at the points and longer in the gaps between them.
        padding : float, optional
            The least margin around the points. It keeps the boundary, where variances are inflated,
            away from them. By default their diameter. With a ``spacing`` it surrounds their
            bounding box, and is by default a quarter of its longest side, and at least ``spacing``.
        size : int, optional
            Instead of ``spacing``, about how many vertices to spend at most. In the plane, by
            default 400 √(distinct points), from 5,000 to 60,000.
        lonlat : bool
            The points are longitudes and latitudes in degrees, here and in `projector`. The mesh
            then lies on the globe, and its vertices and all lengths are in kilometres.

        Examples
        --------
        >>> Mesh.around([[0, 0], [8, 3], [2, 8]], spacing=1).projector([[-2, 10]]).shape[0]
        1
        """
        system = coordinate_system(points, as_flag(lonlat, "lonlat"))
        points = coordinates_of(points, system, "points", ", or .get_coordinates() for outlines")
        given, lonlat = _as_cloud(points, "points"), system == LONLAT
        cloud = on_globe(given) if lonlat else given
        in_space, box = given.shape[1] == 3, bounding_box(cloud)
        extent = (box[1] - box[0]).max()
        size = None if size is None else as_count(size, "size", least=1)
        if padding is not None and (padding := as_number(padding, "padding")) < 0:
            raise ValueError(f"padding must not be negative, but is {padding}.")
        if spacing is not None:
            if size is not None:
                raise ValueError("Give spacing or size, not both.")
            spacing = as_number(spacing, "spacing", positive=True)
            padding = max(extent / 4, spacing) if padding is None else padding
        elif not extent:
            raise ValueError("The points are all the same, so they set no scale. Give a spacing.")
        elif padding is None:
            padding = extent / 2 if in_space else diameter(np.unique(cloud, axis=0))
        _check_spacing(spacing or extent / MOST_EDGES[2], np.abs(box).max() + padding)
        if in_space:
            mesh = cls(*solid(box, len(cloud), spacing, padding, size))
        elif spacing:
            mesh = cls(*even(cloud, box, spacing, padding))
        else:
            mesh = cls(*graded(cloud, padding, size))
        mesh._axes, mesh._system = axes_of(points), system
        mesh._focus = bounding_box(unwrapped(given)) if lonlat else box
        return mesh

    @property
    def _lonlat(self) -> bool:
        return self._system == LONLAT

    def __len__(self) -> int:
        return self._geometry.size

    def __repr__(self) -> str:
        layout = (
            f", a grid of shape {self.shape}" if self.shape else ", on the globe" * self._lonlat
        )
        return f"<Mesh: {len(self):,} vertices, {self.dim}-D{layout}>"

    @property
    def dim(self) -> int:
        """The dimension of a cell: 2 for triangles, in the plane or on a surface."""
        return self._geometry.dim

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of a grid, and ``None`` for any other mesh."""
        return self._geometry.shape if isinstance(self._geometry, Grid) else None

    @property
    def vertices(self) -> Floats:
        """Coordinates, of shape (n, d). Read-only."""
        return read_only(self._geometry.vertices)

    @property
    def cells(self) -> Ints:
        """The vertices of each cell, of shape (m, dim + 1). Read-only."""
        return read_only(self._geometry.cells)

    @property
    def mass(self) -> Sparse:
        """The lumped mass matrix C: diagonal, with each vertex's share of the volume."""
        return diagonal_matrix(self._geometry.mass.copy())

    @property
    def stiffness(self) -> Sparse:
        """The stiffness matrix G, for which xᵀGx = ∫ |∇x|².

        A grid's matrices are the mean over its mirror images, so that all its corners are alike.
        """
        return self._geometry.stiffness.copy()

    def projector(self, points: ArrayLike) -> Sparse:
        """The sparse A for which ``A @ x`` is the field at ``points``, for ``observe`` and ``var``.

        Each row holds barycentric weights, at most ``dim + 1``. A point outside the mesh is
        refused. On a curved surface, a point may lie off the flat cells by what the curvature
        explains. A point costs O(1) on a grid and O(log n) on other meshes.

        Parameters
        ----------
        points : array of shape (m, d), or (m,) in one dimension, or GeoPandas' points
            If the mesh was made from a table, a table's columns are matched to it by name.

        Examples
        --------
        >>> Mesh.grid(3).projector([0.5, 2.0]).toarray()
        array([[0.5, 0.5, 0. ],
               [0. , 0. , 1. ]])
        """
        points = coordinates_of(points, self._system, "points")
        d, points = self._geometry.axes - self._lonlat, along(points, self._axes, "points")
        given = as_floats(points, "points")
        if given.ndim < 2 and (d == 1 or given.size in (0, d)):
            given = given.reshape(-1, d)
        require_shape(given, "points", ("m", d))
        cloud = on_globe(given) if self._lonlat else given
        m, width = len(cloud), self.dim + 1
        index = sp.get_index_dtype(maxval=max(len(self), m * width))
        corners, weights = np.empty((m, width), index), np.empty((m, width))
        self._geometry.locate(cloud if cloud.flags.carray else cloud.copy(), corners, weights)
        if (outside := (corners[:, 0] < 0).nonzero()[0]).size:
            found = corners[outside], weights[outside]
            self._geometry.locate_rounded(np.ascontiguousarray(cloud[outside]), *found)
            corners[outside], weights[outside] = found
            if (outside := outside[found[0][:, 0] < 0]).size:
                raise ValueError(self._outside_message(points, given, outside))
        starts = np.arange(0, m * width + 1, width, dtype=index)
        A = sp.csr_array((weights.ravel(), corners.ravel(), starts), shape=(m, len(self)))
        A.eliminate_zeros()
        return A

    def _outside_message(self, points: Any, cloud: Floats, outside: Ints) -> str:
        named = is_pandas(points) and len(points) == len(cloud)
        names = points.index[outside] if named else outside
        which, box = "vertices", bounding_box(self.vertices)
        if self._focus is not None:
            which, box = "points that it was built around", self._focus
        first, low, high = (
            "(" + ", ".join(f"{x:.10g}" for x in point) + ")" for point in (cloud[outside[0]], *box)
        )
        every = f" So do {len(names) - 1:,} more: {listing(names[1:])}." if len(names) > 1 else ""
        return (
            f"Point {listing(names[:1])}, at {first}, lies outside the mesh.{every} The {which} "
            f"span {low} to {high}. Check the units and the order of the coordinates, or build "
            "the mesh around these points too."
        )


def _as_cloud(points: ArrayLike, name: str) -> Floats:
    cloud = as_floats(points, name)
    if cloud.ndim not in (1, 2) or not cloud.size or cloud.size > 3 * len(cloud):
        raise ValueError(
            f"{name} must have a row for each point, with one to three coordinates, "
            f"but has shape {cloud.shape}."
        )
    if (farthest := np.abs(cloud).max()) > LONGEST:
        raise ValueError(f"{name} reach {farthest:g}, past {LONGEST:g}. Use larger units.")
    return cloud.reshape(len(cloud), -1)


def _check_spacing(spacing: Any, farthest: Any) -> None:
    wrong = (spacing > LONGEST) | (spacing < _FINEST * farthest) | (spacing < 1 / LONGEST)
    if np.count_nonzero(wrong):
        raise ValueError(
            f"A spacing of {listing(np.ravel(spacing))} is out of range: it must lie between "
            f"{1 / LONGEST:g} and {LONGEST:g}, and be at least {_FINEST:g} of the coordinates. "
            "Use a larger spacing, other units or a nearer origin."
        )


def _as_cells(cells: ArrayLike, vertices: Any, n: int, d: int) -> Ints:
    try:
        array = np.asarray(cells)
    except ValueError:
        raise ValueError("cells must all have the same number of vertices.") from None
    if array.ndim != 2 or not len(array) or not 2 <= array.shape[1] <= d + 1:
        raise ValueError(
            f"cells must have a row for each segment, triangle or tetrahedron, with at most "
            f"{d + 1} vertices in {d}-D, but has shape {array.shape}."
        )
    array = cells_by_position(array, vertices)
    if array.dtype.kind not in "iu":
        raise TypeError(f"cells must hold integers, not {array.dtype.name}.")
    if array.min() < 0 or array.max() >= n:
        cell = np.argwhere((array < 0) | (array >= n))[0, 0]
        raise ValueError(
            f"Cell {cell} is {array[cell].tolist()}, but the vertices are numbered 0 to {n - 1}. "
            "If the cells count from 1, subtract 1."
        )
    return np.array(array, dtype=np.int64, order="C")
