"""Graded meshes around scattered points: how long an edge may be at each place.

With a given spacing, edges have that length throughout the points' convex hull. Without one they
are shortest at the points, so that a Matérn field is resolved at whatever range those can show.
"""

import math

import numpy as np
from scipy.spatial import KDTree

from gmrf._memory import require_memory
from gmrf._types import Bools, Floats, Ints
from gmrf.mesh._domains import diameter, domain_of, nearest_distance
from gmrf.mesh._grid import product_cells, product_vertices
from gmrf.mesh._refine import ADVICE, BYTES_A_CELL

# The distance over which edges grow by one unit. It is steeper where vertices are few.
_GRADING, _STEEP_GRADING, _FEW_VERTICES = 3.0, 2.0, 2000
# The vertices of a default mesh, by dimension: the fewest, those for each √site, and the most.
_VERTICES = {1: (1000, 100, 4000), 2: (5000, 400, 60_000), 3: (100_000, 0, 100_000)}
_SOLID_EDGES = 12, 25  # in space, the fewest and the most along the longest side
_HULL_SHARE = 0.35  # of the vertices, for predictions in the gaps between sites
_HULL_MARGIN = 0.04  # of the diameter: predictions are often wanted a little beyond the sites
_NEIGHBOUR_EDGES = 10  # between nearest sites, past which more would change nothing
# Along the diameter, by dimension. Past twice as many, a long range leaves the precision no digits.
MOST_EDGES = {1: 2000, 2: 20_000}
_FULL = 0.9  # a mesh misses the size that it aims for by up to this factor


def even(points: Floats, box: Floats, spacing: float, padding: float) -> tuple[Floats, Ints]:
    """A line, a plane or the globe, with edges of ``spacing`` in the hull and a little beyond.

    ``box`` is the points' `bounding_box`.
    """
    domain = domain_of(points)
    cells = 2 * max(domain.volume / spacing**domain.dim, math.dist(*box.tolist()) / spacing)
    require_memory(BYTES_A_CELL * cells, "The mesh", ADVICE)
    margin = _fine_margin(padding / spacing) * spacing
    if points.shape[1] == 2:  # to cover the bounding box, whichever way the mesh's own axes lie
        corners = product_vertices(list(box.T + np.array([-padding, padding])))
        padding = float(domain.beyond(corners).max())

    def demand(at: Floats, side: float) -> Bools:
        return domain.beyond(at) <= margin + 2 * spacing + _GRADING * (side - 2 * spacing)

    return domain.mesh(spacing, padding, demand)


def graded(points: Floats, padding: float, size: int | None) -> tuple[Floats, Ints]:
    """The same, but as fine at the points as about ``size`` vertices allow."""
    points = np.unique(points, axis=0)
    domain, sites, width = domain_of(points), KDTree(points), diameter(points)
    size = size or default_size(domain.dim, len(points))
    finest = max(nearest_distance(points) / _NEIGHBOUR_EDGES, width / MOST_EDGES[domain.dim])
    grading = _GRADING if size > _FEW_VERTICES else _STEEP_GRADING

    def build(gaps: float, halvings: int) -> tuple[Floats, Ints]:
        """Edges of length ``gaps`` in the hull, which are halved so often towards the sites."""
        spacing = gaps / 2**halvings

        def demand(at: Floats, side: float) -> Bools:
            asks, reach = np.zeros(len(at), bool), grading * (side - spacing)
            if side > gaps:
                asks = domain.beyond(at) <= _HULL_MARGIN * width + grading * (side - 1.5 * gaps)
            asks[~asks] = sites.query(at[~asks], distance_upper_bound=reach)[0] < reach
            return asks

        return domain.mesh(spacing, padding, demand)

    def filled(gaps: float, halvings: int, count: float) -> tuple[float, tuple[Floats, Ints]]:
        """Vertices grow no faster than in an even mesh, so these steps seldom overshoot."""
        while len((mesh := build(gaps, halvings))[0]) < _FULL * count:
            gaps *= (len(mesh[0]) / count) ** (1 / domain.dim)
        return gaps, mesh

    gaps, halvings = filled(width / 2, 0, _HULL_SHARE * size)[0], 0
    while gaps / 2**halvings > finest and len(build(gaps, halvings + 1)[0]) < size / _FULL:
        halvings += 1
    return filled(gaps, halvings, size if gaps / 2**halvings > finest else 0)[1]


def default_size(dim: int, sites: int) -> int:
    fewest, each, most = _VERTICES[dim]
    return min(max(fewest, round(each * math.sqrt(sites))), most)


def solid(
    box: Floats, count: int, spacing: float | None, padding: float, size: int | None
) -> tuple[Floats, Ints]:
    """In space, a product of graded axes around the bounding ``box`` of ``count`` points."""
    low, high = box

    def axes(step: float) -> list[Floats]:
        require_memory(6 * BYTES_A_CELL * np.prod((high - low) / step + 2), "The mesh", ADVICE)
        return [step * _graded_axis(length / step, padding / step) for length in high - low]

    if spacing is None:
        longest = (high - low).max()
        spacing = longest / np.clip(2 * count ** (1 / 3), *_SOLID_EDGES)
        while size and math.prod(map(len, axes(spacing))) > size and spacing < longest:
            spacing *= 1.1
    ticks = axes(spacing)
    return (low + high) / 2 + product_vertices(ticks), product_cells(tuple(map(len, ticks)))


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
