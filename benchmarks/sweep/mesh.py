"""Building meshes, their matrices and projectors. The size counts both vertices and points."""

import math

import numpy as np

from benchmarks.sweep._table import Job, table
from gmrf import Mesh


def jobs(size, _):
    rng = np.random.default_rng(0)
    for d in (2, 3):
        yield from of_dimension(d, rng.random((size, d)), math.ceil(size ** (1 / d)))


def of_dimension(d, points, side):
    def grid():
        return (Mesh.grid((side,) * d, 1 / (side - 1)),)

    def own():
        return (Mesh(*parts),)

    parts = grid()[0].vertices, grid()[0].cells
    (used,) = own()
    yield Job(f"{d}-D grid", grid)
    yield Job(f"{d}-D grid, vertices and cells", lambda mesh: (mesh.vertices, mesh.cells), grid)
    yield Job(f"{d}-D around", lambda: Mesh.around(points, 2 / side))
    yield Job(f"{d}-D Mesh(vertices, cells)", own)
    for kind, fresh in (("grid", grid), ("own", own)):
        yield Job(f"{d}-D {kind}, mass and stiffness", lambda m: (m.mass, m.stiffness), fresh)
        yield Job(f"{d}-D {kind}, projector", lambda mesh: mesh.projector(points), fresh)
    yield Job(f"{d}-D own, projector again", lambda: used.projector(points))


def main():
    table("Meshes", jobs, 100, 20_000, labelled=False)


if __name__ == "__main__":
    main()
