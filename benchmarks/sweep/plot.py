"""Each picture, drawn and saved as a PNG."""

import io
import math

from matplotlib.figure import Figure

from benchmarks.sweep._table import Job, table
from benchmarks.sweep.graph import lattice_field
from gmrf import Mesh, plot


def picture(name, draw, *arguments, panels=1, power=1.0):
    def run():
        figure = Figure()
        draw(*arguments, ax=figure.subplots(1, panels))
        figure.savefig(io.BytesIO(), format="png")

    return Job(name, run, power=power)


def of_any_size(size, named):
    g, grid = lattice_field(size, named), Mesh.grid((math.isqrt(size),) * 2)
    yield picture("sparsity", plot.sparsity, g)
    yield picture("fill", plot.fill, g, panels=3)
    yield picture("band", plot.band, g)
    yield picture("coefficients", plot.coefficients, g)
    for kind, mesh in (("a grid", grid), ("triangles", Mesh(grid.vertices, grid.cells))):
        yield picture(f"field on {kind}", plot.field, mesh, g.sample(rng=0))


def of_small_fields(size, named):
    g = lattice_field(size, named)
    scattered = g.marginal(g.labels[1:])  # no longer a table, so its layout is searched for
    yield picture("precision_and_covariance", plot.precision_and_covariance, g, panels=2, power=2)
    yield picture("graph of a lattice", plot.graph, g)
    yield picture("graph of any shape", plot.graph, scattered, power=2)


def main():
    table("Pictures", of_any_size, 100, 30_000)
    table("Pictures of small fields", of_small_fields, 9, 100)


if __name__ == "__main__":
    main()
