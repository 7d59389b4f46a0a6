"""A regular grid, whose matrices, spectrum and point location all have closed forms."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, permutations
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._kernels import bare_kernel
from gmrf._memory import require_memory
from gmrf._types import EPS, Floats, Ints, Sparse
from gmrf.mesh._locator import ON_BORDER
from gmrf.mesh._rounding import allowance


class Grid:
    """The product of evenly divided axes. Mass is the trapezoidal rule along each.

    Its matrices are those of its cells, averaged over the diagonals along which a box can be cut.
    """

    def __init__(self, shape: tuple[int, ...], spacing: Floats, origin: Floats) -> None:
        self.shape, self.spacing, self.origin = shape, spacing, origin
        self.size = math.prod(shape)
        self.dim = self.axes = len(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Grid, (self.shape, self.spacing, self.origin)

    @cached_property
    def vertices(self) -> Floats:
        ticks = zip(self.origin, self.spacing, self.shape, strict=True)
        return product_vertices([start + h * np.arange(n) for start, h, n in ticks])

    @cached_property
    def cells(self) -> Ints:
        return product_cells(self.shape)

    @cached_property
    def mass(self) -> Floats:
        shares = [_ends_apart(0.5, n, 0.5) for n in self.shape]
        return reduce(np.multiply.outer, shares).ravel() * self.spacing.prod()

    @cached_property
    def stiffness(self) -> Sparse:
        """The 3-, 5- or 7-point Laplacian. An edge weighs its cross-section over its length."""
        bands, strides = np.zeros((2 * self.dim + 1, self.size)), _strides(self.shape)
        for a, (n, h, stride) in enumerate(zip(self.shape, self.spacing, strides, strict=True)):
            onward = bands[a].reshape(-1, n, stride)
            np.multiply(self.mass.reshape(onward.shape), _ends_apart(2, n, 0)[:, None], out=onward)
            onward /= -(h**2)
            bands[-1 - a, stride:] = bands[a, :-stride]
            bands[self.dim] -= bands[a]
            bands[self.dim] -= bands[-1 - a]
        offsets = [*-strides, 0, *strides[::-1]]
        return sp.dia_array((bands, offsets), shape=(self.size, self.size)).tocsr()

    @cached_property
    def spectrum(self) -> Floats:
        """The λ of Gx = λCx, whose eigenvectors are products of cosines."""
        along = [
            (2 * np.sin(np.linspace(0, np.pi / 2, n)) / h) ** 2
            for n, h in zip(self.shape, self.spacing, strict=True)
        ]
        return reduce(np.add.outer, along).ravel()

    def locate(self, points: Floats, corners: Ints, weights: Floats) -> None:
        """Fill in each point's vertices, ascending, and their weights. Outside, the first is −1."""
        shape = np.array(self.shape)
        slack = ON_BORDER + 4 * EPS * (np.abs(self.origin) / self.spacing + shape)
        axes = shape, _strides(self.shape), self.origin, self.spacing, slack
        _locate(points, *axes, np.empty(self.dim), corners, weights)

    def locate_rounded(self, points: Floats, corners: Ints, weights: Floats) -> None:
        """The same, for points that may be outside only because something was float32."""
        low, high = self.origin, self.origin + self.spacing * (np.array(self.shape) - 1)
        numbers, largest = np.array([low, self.spacing]), np.maximum(np.abs(low), np.abs(high))
        slack = allowance(points, numbers, largest, self.spacing)
        nearest = np.clip(np.clip(points, low, high), points - slack, points + slack)
        self.locate(nearest, corners, weights)


def product_vertices(ticks: Sequence[Floats | float]) -> Floats:
    """Every combination of the axes' coordinates, in C order."""
    d = len(ticks)
    vertices = np.empty([*map(np.size, ticks), d])
    for axis, along in enumerate(ticks):
        vertices[..., axis].swapaxes(axis, -1)[:] = along
    return vertices.reshape(-1, d)


def product_cells(shape: tuple[int, ...]) -> Ints:
    """Cut each box into d! simplices: the paths along its edges from first corner to last."""
    strides = _strides(shape).tolist()
    paths = np.array([[0, *accumulate(steps)] for steps in permutations(strides)])
    require_memory(paths.nbytes * math.prod(shape), f"Listing the cells of a {shape} grid")
    firsts = np.arange(math.prod(shape)).reshape(shape)[(slice(-1),) * len(shape)]
    return (firsts.reshape(-1, 1, 1) + paths).reshape(-1, len(shape) + 1)


def _ends_apart(first: float, n: int, last: float) -> Floats:
    """Ones between a first and a last value, n in all."""
    values = np.ones(n)
    values[0], values[-1] = first, last
    return values


def _strides(shape: tuple[int, ...]) -> Ints:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@bare_kernel
def _locate(
    points: Floats,
    shape: Ints,
    strides: Ints,
    origin: Floats,
    spacing: Floats,
    slack: Floats,
    fraction: Floats,
    corners: Ints,
    weights: Floats,
) -> None:
    """A point's simplex is the path that takes the axes by falling fractional coordinate."""
    d = len(shape)
    for i in range(len(points)):
        vertex, inside = 0, True
        for a in range(d):
            u = (points[i, a] - origin[a]) / spacing[a]
            inside &= -slack[a] <= u <= shape[a] - 1 + slack[a]
            u = min(max(u, 0.0), shape[a] - 1.0)
            box = min(int(u), shape[a] - 2)
            fraction[a] = u - box
            vertex += box * strides[a]
        corners[i, 0] = vertex if inside else -1
        previous = 1.0
        for step in range(d):
            axis = 0
            for a in range(1, d):
                axis = a if fraction[a] > fraction[axis] else axis
            vertex += strides[axis]
            corners[i, step + 1], weights[i, step] = vertex, previous - fraction[axis]
            previous, fraction[axis] = fraction[axis], -1.0
        weights[i, d] = previous
