"""Local refinement: cells are halved along every edge, again and again, where that is wanted.

A triangle is quartered if all its corners ask for it. No other then has two divided sides, and one
with a single divided side is cut in half. So equilateral triangles leave only angles of 30°, 60°
and 90°, and the result has every symmetry of the first mesh and of the demand.
"""

from collections.abc import Callable

import numpy as np

from gmrf._kernels import bare_kernel, helper
from gmrf._memory import require_memory
from gmrf._types import Bools, Floats, Ints

BYTES_A_CELL = 400
ADVICE = "Use a larger spacing, in the units of the points."
_QUARTERS = np.array([0, 5, 4, 1, 3, 5, 2, 4, 3, 3, 4, 5])  # among corners and opposite midpoints

# At which of some points an edge of a given length is too long.
Demand = Callable[[Floats, float], Bools]


def refine_line(ticks: Floats, spacing: float, levels: int, demand: Demand) -> Floats:
    """From ticks that are ``spacing`` · 2^``levels`` apart."""
    found, starts = [ticks], ticks[:-1]
    for side in spacing * 2.0 ** np.arange(levels, 0, -1):
        starts = starts[demand(starts[:, None], side) & demand(starts[:, None] + side, side)]
        found.append(starts + side / 2)
        starts = np.concatenate([starts, found[-1]])
    return np.sort(np.concatenate(found))


def refine_triangles(
    vertices: Floats, triangles: Ints, spacing: float, levels: int, demand: Demand
) -> tuple[Floats, Ints]:
    """From edges of about ``spacing`` · 2^``levels``. In space, on a sphere about the origin."""
    finished, open_ = [], np.ones(len(vertices), bool)  # a finished triangle closes its corners
    for level in range(levels, 0, -1):
        asks = open_.copy()
        asks[open_] = demand(vertices.compress(open_, axis=0), spacing * 2.0**level)
        first, second, third = asks.take(triangles.T)
        count = int(np.count_nonzero(chosen := first & second & third))
        require_memory(4 * BYTES_A_CELL * count, "The mesh", ADVICE)
        latest, edges = np.full(len(vertices), -1), np.empty((3, 3 * count), int)
        six, others = np.empty((count, 6), int), triangles.compress(~chosen, axis=0)
        divided = _divide(triangles.compress(chosen, axis=0), latest, edges, six)
        rest = np.empty((2 * len(others), 3), int)
        finished.append(rest[: _finish(others, latest, edges, rest)])
        vertices = np.concatenate([vertices, _midpoints(vertices, edges[:2, :divided])])
        open_ = np.concatenate([open_, np.ones(divided, bool)])
        open_[finished[-1]] = False
        triangles = six.take(_QUARTERS, axis=1).reshape(-1, 3)
    order = np.lexsort((vertices.T / spacing).round(6))  # neighbours then lie near in memory
    return vertices.take(order, axis=0), order.argsort().take(
        np.concatenate([triangles, *finished])
    )


def _midpoints(vertices: Floats, ends: Ints) -> Floats:
    first, second = vertices.take(ends, axis=0)
    middles = (first + second) / 2
    if vertices.shape[1] == 3:
        middles *= np.linalg.norm(vertices[0]) / np.linalg.norm(middles, axis=1, keepdims=True)
    return middles


@bare_kernel
def _divide(triangles: Ints, latest: Ints, edges: Ints, six: Ints) -> int:
    """List and count the edges. ``six`` gets each triangle's corners and the midpoints opposite.

    A column of ``edges`` holds the lower end, the higher end and the lower one's previous edge.
    ``latest`` is each vertex's last edge, or −1. Midpoints are numbered on from the vertices.
    """
    count = 0
    for t in range(len(triangles)):
        for apex in range(3):
            low, high, edge = _opposite(triangles, t, apex, latest, edges)
            if edge < 0:
                edges[0, count], edges[1, count], edges[2, count] = low, high, latest[low]
                latest[low] = edge = count
                count += 1
            six[t, apex], six[t, 3 + apex] = triangles[t, apex], len(latest) + edge
    return count


@bare_kernel
def _finish(triangles: Ints, latest: Ints, edges: Ints, cells: Ints) -> int:
    """List and count the triangles with no divided side, and then each half of the others."""
    count = 0
    for half in range(3):
        for t in range(len(triangles)):
            apex, middle = 0, -1
            for j in range(3):
                _, _, edge = _opposite(triangles, t, j, latest, edges)
                if edge >= 0:
                    apex, middle = j, len(latest) + edge
            if (middle >= 0) == (half > 0):
                cells[count, 0] = triangles[t, apex]
                cells[count, 1] = middle if half else triangles[t, 1]
                cells[count, 2] = triangles[t, (apex + 3 - half) % 3 if half else 2]
                count += 1
    return count


@helper
def _opposite(
    triangles: Ints, t: int, apex: int, latest: Ints, edges: Ints
) -> tuple[int, int, int]:
    """The ends of the side opposite a corner, and its number among ``edges``, or −1."""
    a, b = triangles[t, (apex + 1) % 3], triangles[t, (apex + 2) % 3]
    low, high = min(a, b), max(a, b)
    edge = latest[low]
    while edge >= 0 and edges[1, edge] != high:
        edge = edges[2, edge]
    return low, high, edge
