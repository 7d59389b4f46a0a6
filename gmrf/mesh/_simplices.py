"""Linear finite elements on any set of segments, triangles or tetrahedra."""

from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._errors import listing
from gmrf._kernels import bare_kernel
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg import diagonal_matrix
from gmrf.mesh._locator import Locator
from gmrf.mesh._rounding import allowance

# A height this small beside a cell's width, or a cosine this small, is rounding error.
_NEGLIGIBLE = 1e-13
# Lengths from the inverse of this up to it keep every product in the matrices within float64.
LONGEST = 1e50
_MIXER = 0x5851F42D4C957F2D  # odd and patternless, so that its wrapped powers make a good hash


class Simplices:
    """Owns ``vertices`` and ``cells``, whose shapes and ranges the caller has checked."""

    def __init__(self, vertices: Floats, cells: Ints) -> None:
        self.vertices, self.cells = vertices, cells
        self.size, self.axes = vertices.shape
        m, width = cells.shape
        self.dim = width - 1
        self._corners, hashes = np.empty_like(cells), np.empty(m, np.int64)
        _sort_corners(cells, self._corners, hashes)
        self._volumes, self._gradients = np.empty(m), np.zeros((m, width, self.axes))
        self.mass: Floats = np.zeros(self.size)
        scratch = np.empty((width, self.axes)), np.empty(width)
        _measure(vertices, self._corners, *scratch, self._volumes, self._gradients, self.mass)
        if (flat := (~(self._volumes > LONGEST**-self.dim / 10)).nonzero()[0]).size:
            raise ValueError(
                f"These cells have no {('length', 'area', 'volume')[self.dim - 1]}: "
                f"{listing(flat)}. The first joins vertices {cells[flat[0]].tolist()}. Remove them."
            )
        if (unused := (self.mass == 0).nonzero()[0]).size:
            raise ValueError(
                f"These vertices belong to no cell: {listing(unused)}. Remove them. "
                "A triangulation leaves out points that repeat."
            )
        _refuse_repeats(cells, hashes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Simplices, (self.vertices, self.cells)

    @cached_property
    def stiffness(self) -> Sparse:
        """Gᵢⱼ = Σ volume · ∇λᵢ·∇λⱼ over the cells. Rows sum to zero, which gives the diagonal."""
        pairs = np.array(list(combinations(range(self.dim + 1), 2)))
        couplings = np.empty((len(pairs), len(self.cells)))
        _couple(self._volumes, self._gradients, pairs, couplings)
        corners = self._corners.T.astype(sp.get_index_dtype(maxval=self.size), order="C")
        ends = corners[pairs.T].reshape(2, -1)
        half = sp.csr_array((couplings.ravel(), ends), shape=(self.size, self.size))
        edges = half + half.T
        return edges - diagonal_matrix(edges @ np.ones(self.size))

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.vertices, self._corners, self._gradients)

    def locate(self, points: Floats, corners: Ints, weights: Floats) -> None:
        """Fill in each point's vertices, ascending, and their weights. Outside, the first is −1."""
        self._locator.locate(points, corners, weights)

    def locate_rounded(self, points: Floats, corners: Ints, weights: Floats) -> None:
        """The same, for points that may be outside only because something was float32."""
        cell = np.median(np.ptp(self.vertices[self.cells], axis=1), axis=0)
        slack = allowance(points, self.vertices, np.abs(self.vertices).max(axis=0), cell)
        self._locator.locate(points, corners, weights, slack)


def _refuse_repeats(cells: Ints, hashes: Ints) -> None:
    """A cell listed twice would count double. Hashes of the corners find one in a single sort."""
    ordered = np.sort(hashes)
    for repeated in ordered[1:][ordered[1:] == ordered[:-1]]:
        first, second = np.flatnonzero(hashes == repeated)[:2]
        if set(cells[first]) == set(cells[second]):
            raise ValueError(f"Cells {first} and {second} join the same vertices. Remove one.")


@bare_kernel
def _sort_corners(cells: Ints, corners: Ints, hashes: Ints) -> None:
    """Each cell's vertices in ascending order, and a hash of them."""
    m, width = cells.shape
    for c in range(m):
        for j in range(width):
            vertex = cells[c, j]
            for i in range(j):
                corners[c, i], vertex = min(corners[c, i], vertex), max(corners[c, i], vertex)
            corners[c, j] = vertex
        mixed = 0
        for j in range(width):
            mixed = mixed * _MIXER + corners[c, j]
        hashes[c] = mixed


@bare_kernel
def _measure(
    vertices: Floats,
    cells: Ints,
    heights: Floats,
    squares: Floats,
    volumes: Floats,
    gradients: Floats,
    mass: Floats,
) -> None:
    """Each cell's volume (0 if it is flat), its barycentric gradients and its shares of ``mass``.

    Gram-Schmidt takes in one edge e at a time. Its part h outside the earlier edges is the new
    vertex's height, so its gradient is h/|h|², and every earlier one loses (∇λ·e) times that.
    """
    m, width, d = gradients.shape
    for c in range(m):
        volume = 1.0
        for j in range(1, width):
            length = square = 0.0
            for a in range(d):  # the first row of heights holds the edge
                heights[j, a] = heights[0, a] = vertices[cells[c, j], a] - vertices[cells[c, 0], a]
                length += heights[0, a] ** 2
            for i in range(1, j):
                along = 0.0
                for a in range(d):
                    along += heights[i, a] * heights[j, a]
                for a in range(d):
                    heights[j, a] -= along / squares[i] * heights[i, a]
            for a in range(d):
                square += heights[j, a] ** 2
            squares[j] = square
            volume *= np.sqrt(square) / j if square > _NEGLIGIBLE**2 * length else 0.0
            for a in range(d):
                gradients[c, j, a] = heights[j, a] / square
            for i in range(j):
                along = 1.0 if i == 0 else 0.0  # λ₀ is 1 where the edge starts
                for a in range(d):
                    along += gradients[c, i, a] * heights[0, a]
                for a in range(d):
                    gradients[c, i, a] -= along * gradients[c, j, a]
        volumes[c] = volume
        for j in range(width):
            mass[cells[c, j]] += volume / width


@bare_kernel
def _couple(volumes: Floats, gradients: Floats, pairs: Ints, couplings: Floats) -> None:
    """volume · ∇λᵢ·∇λⱼ for each pair and cell. A right angle gives an exact zero."""
    for c in range(len(volumes)):
        for p in range(len(pairs)):
            product = first = second = 0.0
            for a in range(gradients.shape[2]):
                u, v = gradients[c, pairs[p, 0], a], gradients[c, pairs[p, 1], a]
                product, first, second = product + u * v, first + u * u, second + v * v
            is_oblique = abs(product) > _NEGLIGIBLE * np.sqrt(first) * np.sqrt(second)
            couplings[p, c] = volumes[c] * product if is_oblique else 0.0
