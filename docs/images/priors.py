"""Draws priors.png and meshes.png beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy.spatial import ConvexHull

from gmrf import Mesh, priors

FOLDER = Path(__file__).parent


def draw_priors():
    steps, times = np.arange(150), np.sort(np.random.default_rng(0).uniform(0, 150, 60))
    lines = {
        "iid": priors.iid(150),
        "ar, 0.9": priors.ar(150, 0.9),
        "ar, (1.6, −0.9)": priors.ar(150, [1.6, -0.9]),
        "ornstein_uhlenbeck": priors.ornstein_uhlenbeck(times, 20),
        "random_walk, order 1": priors.random_walk(150),
        "random_walk, order 2": priors.random_walk(150, 2),
        "random_walk, 2, cyclic": priors.random_walk(150, 2, cyclic=True),
        "seasonal, one period seen": priors.seasonal(150, 24, var=1e-3).observe(
            np.sin(np.arange(24) * np.pi / 12), at=np.arange(24), noise_var=1e-3
        ),
    }
    graph, mesh = nx.grid_2d_graph(40, 40), Mesh.grid((40, 40))
    images = {
        "car, 0.9": priors.car(graph, 0.9),
        "icar": priors.icar(graph),
        "leroux, 0.8": priors.leroux(graph, 0.8),
        "sar, 0.9": priors.sar(graph, 0.9),
        "matern, alpha 2": priors.matern(mesh, 12),
        "matern, alpha 3": priors.matern(mesh, 12, alpha=3),
        "kron(ar, ar)": priors.kron(priors.ar(40, 0.6), priors.ar(40, 0.97)),
        "kron(iid, random_walk)": priors.kron(priors.iid(40), priors.random_walk(40)),
    }
    figure, axes = plt.subplots(4, 4, figsize=(9, 7), height_ratios=[1, 1, 2, 2], layout="tight")
    for seed, (ax, (title, field)) in enumerate(
        zip(axes.flat, (lines | images).items(), strict=True)
    ):
        x = (field if "seen" in title else field.constrain()).sample(rng=seed)
        if title in images:
            ax.imshow(x.reshape(40, 40), cmap="RdBu_r")
        elif len(x) == len(times):
            ax.plot(times, x, ".-", linewidth=1, markersize=3)
        else:
            ax.plot(steps, x, linewidth=1)
        ax.set_title(title, fontsize=10)
        ax.set(xticks=[], yticks=[])
    figure.savefig(FOLDER / "priors.png", dpi=90)


def draw_meshes():
    points = np.random.default_rng(0).normal(size=(40, 2)) @ [[3, 1.5], [0, 2]]
    k = np.arange(500)
    z, angle = (2 * k + 1) / 500 - 1, 2.39996 * k
    vertices = np.c_[np.sqrt(1 - z**2)[:, None] * np.c_[np.cos(angle), np.sin(angle)], z]
    sphere = Mesh(vertices, ConvexHull(vertices).simplices)
    meshes = {
        "Mesh.grid": Mesh.grid((10, 10)),
        "Mesh.around": Mesh.around(points, 0.7, padding=6),
        "Mesh(vertices, cells)": sphere,
    }
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), layout="tight")
    for ax, (title, mesh) in zip(axes, meshes.items(), strict=True):
        facing = mesh.vertices[mesh.cells, -1].mean(axis=1) > 0 if mesh is sphere else slice(None)
        ax.triplot(*mesh.vertices.T[:2], mesh.cells[facing], color="0.4", linewidth=0.5)
        ax.set_title(title, fontsize=10)
        ax.set_aspect("equal", adjustable="datalim")
        ax.axis("off")
    axes[1].plot(*points.T, ".", color="tab:red", markersize=4)
    figure.savefig(FOLDER / "meshes.png", dpi=90)


if __name__ == "__main__":
    draw_priors()
    draw_meshes()
