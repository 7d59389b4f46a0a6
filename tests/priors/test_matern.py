import math
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull, Delaunay
from scipy.special import kv

from gmrf import Mesh, priors
from gmrf.priors._matern import matern_family

POINTS = np.random.default_rng(0).normal(size=(25, 3))
SPHERE = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
MESHES = [
    Mesh.grid(2),
    Mesh.grid((5, 4), (0.3, 0.5)),
    Mesh.grid((3, 4, 2)),
    Mesh(POINTS[:, :2], Delaunay(POINTS[:, :2]).simplices),
    Mesh(SPHERE, ConvexHull(SPHERE).simplices),
]


@pytest.mark.parametrize("alpha", [2, 3])
@pytest.mark.parametrize("mesh", MESHES)
def test_precision_is_a_power_of_the_operator(mesh, alpha):
    nu, C = alpha - mesh.dim / 2, mesh.mass.toarray()
    kappa = math.sqrt(8 * nu) / 1.3
    K = kappa**2 * C + mesh.stiffness.toarray()
    variance = (
        math.gamma(nu) / math.gamma(alpha) / (4 * np.pi) ** (mesh.dim / 2) / kappa ** (2 * nu)
    )
    P = variance / 2 * C @ np.linalg.matrix_power(np.linalg.solve(C, K), alpha)
    field = pickle.loads(pickle.dumps(priors.matern(mesh, 1.3, var=2, alpha=alpha)))
    assert_allclose(field.P.toarray(), P, atol=1e-13 * P.max())
    assert_allclose(field.logdet(), np.linalg.slogdet(P)[1], rtol=1e-8)
    assert (field.P != field.P.T).nnz == 0


@pytest.mark.parametrize(
    ("shape", "range_", "alpha", "tolerance"),
    [
        ((401,), 50, 1, 0.001),
        ((401,), 50, 2, 0.001),
        ((401,), 50, 3, 0.001),
        ((81, 81), 20, 2, 0.02),
        ((81, 81), 20, 3, 0.01),
        ((21, 21, 21), 8, 3, 0.08),
    ],
)
def test_covariance_is_matern(shape, range_, alpha, tolerance):
    mesh, nu = Mesh.grid(shape, 0.1), alpha - len(shape) / 2
    lags = np.array([0, 1, range_ // 4, range_ // 2])
    cov = priors.matern(mesh, range_ / 10, 3, alpha).cov(at=len(mesh) // 2 + lags)[0]
    x = math.sqrt(8 * nu) * lags[1:] / range_
    correlation = np.r_[1, 2 ** (1 - nu) / math.gamma(nu) * x**nu * kv(nu, x)]
    assert_allclose(cov / 3, correlation, atol=tolerance)


def test_a_grid_has_thirteen_entries_a_row_and_is_assembled_once():
    mesh = Mesh.grid((7, 7))
    assert np.diff(priors.matern(mesh, 3).P.indptr).max() == 13
    assert matern_family(mesh, 2) is matern_family(mesh, 2)


@pytest.mark.skipif("GMRF_REFERENCE_DATA" not in os.environ, reason="needs the reference data")
def test_meuse_agrees_with_dense_kriging():
    folder = Path(os.environ["GMRF_REFERENCE_DATA"], "meuse")
    data, grid, kriged = (pd.read_csv(folder / f"{f}.csv") for f in ("data", "grid", "expected"))
    mesh = Mesh.around(data[["x", "y"]], spacing=25)
    A, B = mesh.projector(data[["x", "y"]]), mesh.projector(grid[["x", "y"]])
    posterior = priors.matern(mesh, 1000, 0.6).observe(np.log(data.zinc) - 5.9, A, noise_var=0.08)
    assert_allclose(posterior.mean(B) + 5.9, kriged.simple_mean, atol=0.02)
    assert_allclose(posterior.std(B), kriged.simple_sd, rtol=0.05)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((POINTS, 1), TypeError, "Mesh.around"),
        ((MESHES[1], 0), ValueError, "positive"),
        ((MESHES[1], 1e200), ValueError, "floating point"),
        ((MESHES[1], 1, 1, 1), ValueError, "2 or 3 on a 2-D"),
        ((MESHES[0], 1, 1, 4), ValueError, "1, 2 or 3"),
        ((MESHES[1], 1, 1, 1.5), TypeError, "integer"),
    ],
)
def test_bad_input_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        priors.matern(*arguments)
