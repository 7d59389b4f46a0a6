"""How often `gmrf.fit` stops at a lower maximum than a brute-force search finds.

The tables are small and their terms compete, which is where the evidence has several maxima.
``python -m benchmarks.latent_maxima FIRST LAST`` takes about a second for each seed in that range.
"""

import sys
import warnings

import networkx as nx
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

import gmrf
from gmrf import priors, terms

GRAPH = nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 6))
MESH = gmrf.Mesh.around([[0, 0], [1, 1]], 0.1, 0.3)
MODELS = [
    [terms.iid("g"), terms.iid("r")],
    [terms.iid("g"), terms.iid("g", slope="x", name="slope")],
    [terms.ar("t")],
    [terms.ar("t", 2), terms.iid("g")],
    [terms.random_walk("t", 2)],
    [terms.random_walk("t"), terms.seasonal("t", 6, name="season")],
    [terms.random_walk("t", 2), terms.ar("t", name="ar")],
    [terms.random_walk("t"), terms.iid("t", name="iid")],
    [terms.bym2("r", GRAPH)],
    [terms.car("r", GRAPH), terms.random_walk("t")],
    [terms.matern(["east", "north"], MESH)],
    [terms.matern("t", spacing=1), terms.iid("g")],
    [terms.iid("g"), terms.ar("t"), terms.interaction(terms.iid("g"), terms.ar("t"))],
]
FAMILIES = ["gaussian", "poisson", "gaussian", "binomial", "negative_binomial"]


def simulated(seed):
    """The arguments of a fit. Each signal has a random size, or is absent."""
    rng = np.random.default_rng(seed)
    effects, family = MODELS[seed % len(MODELS)], FAMILIES[seed % len(FAMILIES)]
    m, steps = rng.choice([60, 150, 400]), rng.choice([30, 60])
    rows = np.arange(m)
    data = pd.DataFrame({"t": rows % steps, "g": rng.integers(6, size=m)})
    data["r"], data[["x", "east", "north"]] = rng.permutation(rows) % 36, rng.random((m, 3))
    t, places = data.t.to_numpy(), MESH.projector(data[["east", "north"]])
    signals = [
        ("g", rng.normal(size=6)[data.g]),
        ("r", rng.normal(size=36)[data.r]),
        ("r", priors.icar(GRAPH, scale=True).constrain().sample(rng=rng)[data.r]),
        ("t", priors.ar(steps, rng.uniform(-0.6, 0.95)).sample(rng=rng)[t]),
        ("t", np.sin(t / steps * rng.uniform(2, 25))),
        ("season", rng.normal(size=6)[t % 6]),
        ("east,north", places @ priors.matern(MESH, rng.uniform(0.2, 1)).sample(rng=rng)),
    ]
    names, eta = [term.name for term in effects], 0.5 * data.x.to_numpy()
    for name, signal in signals:
        eta = eta + (name in names) * (rng.random() < 0.75) * np.exp(rng.uniform(-2, 0)) * signal
    data["y"] = {
        "gaussian": rng.normal(eta, np.exp(rng.uniform(-2, 0))),
        "poisson": rng.poisson(np.exp(1 + eta)),
        "binomial": rng.binomial(4, expit(eta)),
        "negative_binomial": rng.negative_binomial(5, 5 / (5 + np.exp(1 + eta))),
    }[family]
    return data, effects, {"family": family, "trials": 4 if family == "binomial" else None}


def fitted(seed):
    data, effects, options = simulated(seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return gmrf.fit("y ~ x", data, effects, progress=False, **options)


def brute_force(model, starts=10):
    """The highest evidence that SciPy's L-BFGS-B meets, from random starts."""
    start, lower, upper = np.array([(p.start, p.lower, p.upper) for p in model.parameters]).T
    lower, upper = np.maximum(lower, start - 16), np.minimum(upper, start + 16)
    rng, best = np.random.default_rng(0), None

    def loss(theta):
        nonlocal best
        try:
            point = model.at(theta, best)
        except np.linalg.LinAlgError:
            return 1e9, np.zeros_like(theta)
        best = point if best is None or point.value > best.value else best
        return -point.value, -point.gradient

    is_variance = np.array([p.name.endswith(".var") for p in model.parameters])
    for _ in range(starts):
        moves = rng.uniform(np.where(is_variance, -4, -2), np.where(is_variance, 7, 2))
        theta = (start + moves).clip(lower, upper)
        options = {"ftol": 1e-6, "gtol": 3e-3, "maxfun": 40}
        minimize(loss, theta, jac=True, bounds=np.c_[lower, upper], options=options)
    return best.value


def main(first=1000, last=1390):
    shortfalls, evaluations = [], []
    for seed in range(first, last):
        fit = fitted(seed)
        shortfalls.append(brute_force(fit._model) - fit.log_evidence)
        evaluations.append(fit.evaluations)
    print(f"{last - first} fits, with a mean of {np.mean(evaluations):.1f} evaluations")
    for gap in (0.01, 0.1, 1):
        print(f"{np.sum(np.array(shortfalls) > gap)} fall short by more than {gap}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
