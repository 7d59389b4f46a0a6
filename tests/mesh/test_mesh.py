import math
import pickle
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull, Delaunay

from gmrf import Mesh


def scattered(d, n=40):
    vertices = np.random.default_rng(d).random((n, d))
    if d == 1:
        order = vertices[:, 0].argsort()
        return Mesh(vertices, np.column_stack([order[:-1], order[1:]]))
    return Mesh(vertices, Delaunay(vertices).simplices)


def directions(n, d=3, seed=0):
    points = np.random.default_rng(seed).normal(size=(n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def sphere(vertices):
    return Mesh(vertices, ConvexHull(vertices).simplices)


FLAT = {
    "line": lambda: scattered(1),
    "plane": lambda: scattered(2),
    "solid": lambda: scattered(3),
    "grid1": lambda: Mesh.grid(7, 0.3, origin=-1),
    "grid2": lambda: Mesh.grid((4, 6), (0.1, 0.7)),
    "grid3": lambda: Mesh.grid((3, 2, 4), (1, 2, 0.5), origin=(5, 6, 7)),
    "around1": lambda: Mesh.around([0, 3, 10], 0.5),
    "around2": lambda: Mesh.around([[0, 0], [10, 2], [3, 8]], 0.5),
    "around3": lambda: Mesh.around([[0, 0, 0], [4, 2, 3]], 1, padding=3),
}


@pytest.fixture(params=FLAT)
def mesh(request):
    return FLAT[request.param]()


def inside(mesh, m):
    rng = np.random.default_rng(0)
    cells = mesh.cells[rng.integers(len(mesh.cells), size=m)]
    weights = rng.dirichlet(np.ones(mesh.dim + 1), size=m)
    return cells, weights, np.einsum("mj,mja->ma", weights, mesh.vertices[cells])


def test_projector_gives_barycentric_weights(mesh):
    cells, weights, points = inside(mesh, 300)
    expected = np.zeros((300, len(mesh)))
    np.put_along_axis(expected, cells, weights, axis=1)
    A = mesh.projector(points)
    assert_allclose(A.toarray(), expected, atol=1e-10)
    assert A.has_canonical_format


def test_vertices_project_on_themselves(mesh):
    assert_allclose(mesh.projector(mesh.vertices).toarray(), np.eye(len(mesh)), atol=1e-10)


def test_matrices_integrate_linear_functions_exactly(mesh):
    corners = mesh.vertices[mesh.cells]
    volume = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / math.factorial(mesh.dim)
    G, X = mesh.stiffness, mesh.vertices
    assert_allclose(mesh.mass.sum(), volume)
    assert_allclose(X.T @ G @ X, volume * np.eye(mesh.dim), atol=1e-9 * volume)
    assert_allclose(G @ np.ones(len(mesh)), 0, atol=1e-13 * G.max())
    assert (G != G.T).nnz == 0
    assert G.data.all()


@pytest.mark.parametrize("make", [FLAT["plane"], FLAT["solid"], lambda: sphere(directions(30))])
def test_matrices_equal_dense_assembly(make):
    mesh = make()
    C, G = np.zeros(len(mesh)), np.zeros((len(mesh), len(mesh)))
    for cell in mesh.cells:
        edges = mesh.vertices[cell[1:]] - mesh.vertices[cell[0]]
        volume = scipy.linalg.svdvals(edges).prod() / math.factorial(mesh.dim)
        gradients = np.linalg.pinv(edges) @ np.c_[-np.ones(mesh.dim), np.eye(mesh.dim)]
        C[cell] += volume / len(cell)
        G[np.ix_(cell, cell)] += volume * gradients.T @ gradients
    assert_allclose(mesh.mass.toarray(), np.diag(C))
    assert_allclose(mesh.stiffness.toarray(), G, atol=1e-10)


def test_grid_has_the_standard_stencil():
    row = Mesh.grid((3, 3), 0.5).stiffness[[4]].toarray().reshape(3, 3)
    assert_array_equal(row, [[0, -1, 0], [-1, 4, -1], [0, -1, 0]])
    assert np.diff(Mesh.grid((4, 4, 4)).stiffness.indptr).max() == 7
    grid = FLAT["grid2"]()
    same = Mesh(grid.vertices, grid.cells).stiffness
    assert same.nnz == grid.stiffness.nnz
    assert_allclose(same.toarray(), grid.stiffness.toarray())


@pytest.mark.parametrize("shape", [(4, 5), (4, 3, 5)])
def test_a_grids_matrices_are_those_of_its_cells_averaged_over_mirror_images(shape):
    grid = Mesh.grid(shape, [1, 2, 0.5][: len(shape)])
    numbers = np.arange(len(grid)).reshape(shape)
    images = [
        Mesh(grid.vertices, np.flip(numbers, np.flatnonzero(flips)).ravel()[grid.cells])
        for flips in product([0, 1], repeat=len(shape))
    ]
    on_two_faces = np.isin(grid.vertices / np.ptp(grid.vertices, axis=0), [0, 1]).sum(axis=1) >= 2
    for name in ("mass", "stiffness"):
        own, *others = (getattr(mesh, name).toarray() for mesh in (grid, *images))
        assert_allclose(own, np.mean(others, axis=0), atol=1e-13)
        assert_allclose(own[~on_two_faces], others[0][~on_two_faces], atol=1e-13)
    points = inside(grid, 50)[2]
    assert_allclose(
        grid.projector(points).toarray(), images[0].projector(points).toarray(), atol=1e-13
    )


@pytest.mark.parametrize("unit", [1e-45, 1e45])
def test_matrices_scale_with_the_units(unit):
    mesh = scattered(3)
    scaled = Mesh(unit * mesh.vertices, mesh.cells)
    assert_allclose(scaled.stiffness.toarray() / unit, mesh.stiffness.toarray(), atol=1e-9)
    assert_allclose(scaled.mass.diagonal() / unit**3, mesh.mass.diagonal())


def test_grid_is_in_c_order():
    mesh = Mesh.grid((2, 3), spacing=(10, 1))
    assert_array_equal(mesh.vertices, [[0, 0], [0, 1], [0, 2], [10, 0], [10, 1], [10, 2]])
    assert (mesh.shape, mesh.dim, len(mesh)) == ((2, 3), 2, 6)


def test_sphere_has_the_spectrum_of_spherical_harmonics():
    mesh = sphere(directions(600))
    spectrum = scipy.linalg.eigvalsh(mesh.stiffness.toarray(), mesh.mass.toarray())
    assert_allclose(spectrum[:9], [0] + 3 * [2] + 5 * [6], rtol=0.05, atol=1e-9)


@pytest.mark.parametrize(
    ("vertices", "error"),
    [
        (directions(2000), 0.02),
        (directions(200, d=2), 0.01),
        (np.r_[np.eye(3), -np.eye(3)], 0.43),
    ],
)
def test_points_of_the_true_sphere_land_on_its_mesh(vertices, error):
    mesh = sphere(6371 * vertices)
    points = 6371 * directions(20_000, vertices.shape[1], seed=1)
    A = mesh.projector(points)
    assert A.min() >= 0
    assert_allclose(A.sum(axis=1), 1)
    assert np.linalg.norm(A @ mesh.vertices - points, axis=1).max() < 6371 * error
    with pytest.raises(ValueError, match="outside"):
        mesh.projector(points[0] * (1 + 10 * error))


@pytest.mark.parametrize("point", [[0.2, 0.2, 0.01], [0.51, 0.51, 0]])
def test_flat_surface_allows_no_gap(point):
    mesh = Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]])
    assert_allclose(mesh.projector([0.2, 0.3, 0]).toarray(), [[0.5, 0.2, 0.3]])
    with pytest.raises(ValueError, match="outside"):
        mesh.projector(point)


def test_many_points_on_a_steeply_graded_mesh():
    radii = np.geomspace(1e-4, 1, 3000)[:, None]
    vertices = radii * directions(3000, d=2)
    mesh = Mesh(vertices, Delaunay(vertices).simplices)
    points = inside(mesh, 100_000)[2]
    assert_allclose(mesh.projector(points) @ vertices, points, atol=1e-14)


def test_outside_points_are_named(mesh):
    points = inside(mesh, 4)[2]
    points[2], points[3] = mesh.vertices.max() + 1e-6, -1e300
    with pytest.raises(ValueError, match=r"Point 2, at \(.*outside the mesh. So do 1 more: 3"):
        mesh.projector(points)
    with pytest.raises(ValueError, match="Point 'c'"):
        mesh.projector(pd.DataFrame(points, index=list("abcd")))


def test_a_hole_is_outside():
    grid = Mesh.grid((4, 4))
    hole = (np.abs(grid.vertices[grid.cells].mean(axis=1) - 1.5) < 0.5).all(axis=1)
    with pytest.raises(ValueError, match=r"\(1.5, 1.4\)"):
        Mesh(grid.vertices, grid.cells[~hole]).projector([1.5, 1.4])


def test_no_points(mesh):
    assert mesh.projector([]).shape == (0, len(mesh))


CLOUDS = {
    "scattered": np.random.default_rng(0).normal(size=(50, 2)) * [20, 8],
    "collinear": np.linspace([0, 0], [130, 47], 9),
    "level": np.linspace([0, 3], [60, 3], 9),
    "repeated": np.tile([[0.0, 0.0], [30, 40]], (5, 1)),
    "single": np.array([[2.0, 3.0]]),
    "metres": np.random.default_rng(1).random((50, 2)) * 70 + [5e5, 6e6],
}


@pytest.mark.parametrize("padding", [None, 0, 4.5, 300])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_around_is_a_conforming_mesh_of_good_triangles(cloud, padding):
    points = CLOUDS[cloud]
    mesh = Mesh.around(points, 1, padding)
    margin = np.ptp(points, axis=0).max() / 4 if padding is None else padding
    box = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 30)
    box = np.stack(np.meshgrid(*box.T), axis=-1).reshape(-1, 2)
    assert_allclose(mesh.projector(box) @ mesh.vertices, box, atol=1e-7, rtol=0)

    # Euler's formula for a disc fails if a vertex hangs on another triangle's side.
    pairs = list(combinations(range(3), 2))
    edges = np.unique(np.sort(mesh.cells[:, pairs]).reshape(-1, 2) @ [len(mesh), 1])
    assert len(mesh) - len(edges) + len(mesh.cells) == 1

    corners = mesh.vertices[mesh.cells]
    sides = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2))
    assert (sides[:, 2] < 2.0001 * sides[:, 0]).all()
    assert (sides[:, 2] ** 2 < 1.0001 * (sides[:, :2] ** 2).sum(axis=1)).all()

    between = np.random.default_rng(0).dirichlet(np.full(len(points), 0.1), 50) @ points
    used = mesh.projector(between).tocoo()
    assert np.linalg.norm(mesh.vertices[used.col] - between[used.row], axis=1).max() < 1.0001


@pytest.mark.parametrize("d", [1, 2, 3])
def test_padding_is_coarser(d):
    mesh = Mesh.around([np.zeros(d), np.full(d, 10)], 1, padding=20)
    assert mesh.mass.diagonal().max() > 4**d / 2
    assert (mesh.vertices.min(axis=0) <= -20).all()
    assert (mesh.vertices.max(axis=0) >= 30).all()


def test_mesh_is_immutable():
    vertices, cells = np.array([[0.0, 0], [1, 0], [0, 1]]), np.array([[0, 1, 2]])
    mesh = Mesh(vertices, cells)
    vertices[:], cells[:], mesh.mass.data[:], mesh.stiffness.data[:] = 0, 0, 0, 0
    assert_allclose([mesh.mass.sum(), mesh.stiffness.trace(), mesh.cells.sum()], [0.5, 2, 3])
    with pytest.raises(ValueError, match="read-only"):
        mesh.vertices[0] = 1


def test_pickle(mesh):
    points = inside(mesh, 5)[2]
    assert (mesh.projector(points) != pickle.loads(pickle.dumps(mesh)).projector(points)).nnz == 0
