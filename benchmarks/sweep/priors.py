"""Building every prior, with nothing remembered about its graph or mesh."""

import networkx as nx
import numpy as np

import gmrf
from benchmarks.sweep._table import Job, strings, table
from benchmarks.sweep.field import WIDTH, strip
from gmrf import Mesh, priors


def forgotten():
    gmrf.clear_cache()
    return ()


def builds(n, named):
    times = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, n))
    graph = (strip(n) < 0).astype(float)
    walk, short = priors.random_walk(n // WIDTH), priors.ar(WIDTH, 0.5)
    if named:
        graph = nx.relabel_nodes(nx.from_scipy_sparse_array(graph), dict(enumerate(strings(n))))
        walk = walk.relabel(strings(len(walk)))
    long = priors.kron(walk, short)
    jobs = {
        "car": lambda: priors.car(graph, 0.9),
        "icar": lambda: priors.icar(graph),
        "icar, scaled": lambda: priors.icar(graph, scale=True),
        "leroux": lambda: priors.leroux(graph, 0.9),
        "sar": lambda: priors.sar(graph, 0.9),
        "kron": lambda: priors.kron(walk, short),
        "kron, constrained": lambda: priors.kron(walk.constrain(), short),
        "kron, then a label": lambda: priors.kron(walk, short).labels.index((walk.labels[0], 0)),
        "stack": lambda: priors.stack(u=long, v=walk),
        "stack, constrained": lambda: priors.stack(u=long.constrain(), v=walk),
    }
    if not named:
        jobs |= {
            "iid": lambda: priors.iid(n),
            "ar": lambda: priors.ar(n, [0.5, 0.2]),
            "ornstein_uhlenbeck": lambda: priors.ornstein_uhlenbeck(times, 3),
            "random_walk": lambda: priors.random_walk(n),
            "random_walk, uneven and scaled": lambda: priors.random_walk(times, 2, scale=True),
            "random_walk, cyclic": lambda: priors.random_walk(n, 2, cyclic=True),
            "seasonal": lambda: priors.seasonal(n, 12),
            "matern": lambda: priors.matern(Mesh.grid((WIDTH, n // WIDTH)), 3),
        }
    return (Job(name, run, forgotten) for name, run in jobs.items())


def main():
    table("Priors", builds, 50, 20_000)


if __name__ == "__main__":
    main()
