"""Building priors and projecting points, each beside the work that it must not exceed."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay

import gmrf
from benchmarks._harness import best_time, target
from gmrf import Mesh, priors


def best(job, before=gmrf.clear_cache):
    return best_time(job, before, budget=0.3)[0]


def report(name, seconds, yardstick, limit):
    target(name, seconds / yardstick, at_most=limit)


def triangulation(n):
    points = np.random.default_rng(0).random((n, 2))
    return points, Delaunay(points).simplices


def regions(n):
    cells = triangulation(n)[1]
    W = sp.csr_array((np.ones(cells.size), (cells.ravel(), np.roll(cells, 1, axis=1).ravel())))
    return W.maximum(W.T)


def factorization(P):
    return best(lambda: gmrf.cholesky(P).logdet())


def building(name, make, prior):
    """``make`` gives a new mesh or graph, and ``prior(domain, parameter)`` the field on it."""
    domain = make()
    yardstick = factorization(prior(domain, 0.5).P)
    report(f"build {name}", best(lambda: prior(make(), 0.5)), yardstick, 1)
    report("  again, with a new parameter", best(lambda: prior(domain, 0.6), int), yardstick, 1)


def variances(name, W):
    constrained = best(lambda: priors.icar(W).constrain().var())
    report(
        f"ICAR over CAR variances, {name}", constrained, best(lambda: priors.car(W, 0.9).var()), 1.3
    )


def main():
    W, (vertices, cells) = regions(200_000), triangulation(100_000)
    building("CAR, 200k regions", lambda: W, priors.car)
    building("SAR, 200k regions", lambda: W, priors.sar)
    building("Matérn, 300² grid", partial(Mesh.grid, (300, 300), 0.02), priors.matern)
    building("Matérn, 100k vertices", partial(Mesh, 30 * vertices, cells), priors.matern)
    variances("one map", W)
    variances("4,000 maps", sp.block_diag([regions(50)] * 4000, format="csr"))
    points = np.random.default_rng(1).uniform(0.01, 0.99, (10**6, 2))
    grid = Mesh.grid((1000, 1000))
    projecting = best(lambda: Mesh(vertices, cells).projector(points))
    report(
        "project 10⁶ points, 100k vertices",
        projecting,
        factorization(grid.stiffness + grid.mass),
        1,
    )
