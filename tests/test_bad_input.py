"""Every public function, with each argument in turn replaced by something wrong.

It must give a finite answer or a clear refusal: never a crash, a NaN or an error from a kernel.
"""

import warnings

import matplotlib
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import gmrf
from gmrf import GMRF, Mesh, chains, graph, plot, priors, terms

WRONG = {
    "None": None,
    "text": "text",
    "object": object(),
    "negative": -1,
    "zero": 0,
    "NaN": np.nan,
    "inf": np.inf,
    "complex": 1j,
    "empty": [],
    "empty matrix": np.zeros((0, 0)),
    "single": [1.0],
    "ragged": [[1.0], [1.0, 2.0]],
    "misshapen": np.ones((2, 5)),
    "3-D": np.ones((3, 3, 3)),
    "infs": np.full(3, np.inf),
    "NaN matrix": np.full((3, 3), np.nan),
    "sparse": sp.eye_array(2, 7, format="csr"),
}

P, x, A = np.eye(3) + 0.25, np.array([1.0, 2.0, 4.0]), np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, 2]])
W, points = np.ones((3, 3)) - np.eye(3), np.array([[0.0, 0], [1, 0], [0, 1]])
table = pd.DataFrame({"y": np.sin(np.arange(12.0)), "t": np.arange(12) % 3})
DATA = {"y": x, "A": A, "at": [0, 1, 2], "noise_var": 1.0}


def field():
    return GMRF(P, x)


def model():
    return gmrf.BayesianRegression(1.0, 1.0).fit(A, x)


def level():
    return gmrf.MarkovChain(transition=1.0, transition_var=1.0, observation=1.0, noise_var=1.0)


def method(make, name):
    return lambda **arguments: getattr(make(), name)(**arguments)


def fitted(term):
    return lambda **arguments: gmrf.fit("y ~ 1", table, effects=[term(**arguments)]).predict()


CALLS = {
    "GMRF": (GMRF, {"P": P, "J": x, "labels": [1, 2, 3], "null_space": None, "engine": "auto"}),
    "Moments": (gmrf.Moments, {"mean": x, "cov": P, "labels": [1, 2, 3]}),
    "cholesky": (gmrf.cholesky, {"P": P}),
    "from_samples": (GMRF.from_samples, {"samples": np.r_[A, P], "graph": W}),
    "from_networkx": (GMRF.from_networkx, {"G": field().to_networkx()}),
    "laplace": (gmrf.laplace, {"g": field(), "y": x, "A": A, "family": "poisson", "offset": x}),
    "fit": (gmrf.fit, {"formula": "y ~ t", "data": table, "effects": [], "family": "gaussian"}),
    "terms.iid": (fitted(terms.iid), {"column": "t", "var": 1.0, "slope": None, "name": "u"}),
    "terms.icar": (fitted(terms.icar), {"column": "t", "graph": nx.path_graph(3), "var": 1.0}),
    "iid": (priors.iid, {"n": 3, "var": 1}),
    "ar": (priors.ar, {"n": 3, "coef": 0.5, "var": 1}),
    "ornstein_uhlenbeck": (priors.ornstein_uhlenbeck, {"times": x, "timescale": 1}),
    "random_walk": (priors.random_walk, {"n": 5, "order": 1, "cyclic": False, "scale": True}),
    "seasonal": (priors.seasonal, {"n": 6, "period": 3}),
    "icar": (priors.icar, {"graph": W, "var": 1}),
    **{
        name: (getattr(priors, name), {"graph": W, "rho": 0.5}) for name in ["car", "leroux", "sar"]
    },
    "matern": (priors.matern, {"mesh": Mesh.grid((3, 3)), "range": 2, "var": 1, "alpha": 2}),
    "kron": (priors.kron, {"a": priors.iid(2), "b": priors.iid(2)}),
    "stack": (priors.stack, {"u": priors.iid(2)}),
    "Mesh": (Mesh, {"vertices": points, "cells": [[0, 1, 2]]}),
    "Mesh.grid": (Mesh.grid, {"shape": (3, 3), "spacing": 1}),
    "Mesh.around": (Mesh.around, {"points": points, "spacing": 0.5, "padding": 1}),
    "projector": (Mesh.grid((3, 3)).projector, {"points": points}),
    "markov_blanket": (graph.markov_blanket, {"g": field(), "at": [0]}),
    "independent": (graph.independent, {"g": field(), "a": [0], "b": [1], "given": [2]}),
    "partial_correlations": (graph.partial_correlations, {"g": field()}),
    "summary": (graph.summary, {"g": field()}),
    "plot.field": (plot.field, {"mesh": Mesh.grid((3,)), "values": x}),
    **{
        f"plot.{name}": (getattr(plot, name), {"g": field()})
        for name in ["sparsity", "graph", "band"]
    },
    "MarkovChain": (
        lambda **matrices: gmrf.MarkovChain(**matrices).loglik(x),
        dict.fromkeys(["transition", "transition_var", "observation", "noise_var"], 1.0),
    ),
    "chains.seasonal": (chains.seasonal, {"period": 3}),
    "BayesianRegression": (
        lambda **settings: gmrf.BayesianRegression(**settings).fit(A, x).predict(A),
        {"prior_var": 1, "noise_var": 1, "prior": None, "forgetting": 1, "noise_df": None},
    ),
}
METHODS = {
    field: {
        **dict.fromkeys(["mean", "var", "cov"], {"A": A, "at": [0, 1, 2]}),  # noqa: RUF024
        "observe": DATA,
        "log_evidence": DATA,
        "constrain": {"A": A[:1], "e": [1.0], "at": [0, 1, 2]},
        "condition": {"at": [0], "values": [1.0]},
        "marginal": {"at": [0]},
        "logpdf": {"x": x},
        "sample": {"size": 2, "rng": 0},
        "estimate_var": {"samples": 10},
        "selected_cov": {"pattern": P},
        "kl": {"other": field()},
        "shift": {"delta": x},
        "extend": {"labels": ["new"]},
        "relabel": {"labels": [1, 2, 3]},
    },
    lambda: gmrf.cholesky(P): {"solve": {"b": x}, "update": {"C": x}, "refactor": {"P": P}},
    level: {"smooth": {"y": x}, "forecast": {"y": x, "steps": 2}, "prior": {"T": 3}},
    model: {
        **dict.fromkeys(["fit", "partial_fit", "remove"], {"X": A, "y": x, "sample_weight": x / 8}),  # noqa: RUF024
        "predict": {"X": A},
        "predict_loo": {"X": A, "y": x},
        "merge": {"other": model()},
        "sample_coef": {"size": 2},
    },
}
for make, methods in METHODS.items():
    CALLS |= {f".{name}": (method(make, name), good) for name, good in methods.items()}


def numbers(result):
    if isinstance(result, GMRF):
        return np.r_[result.P.data, result.J]
    if sp.issparse(result):
        return result.data
    return np.asarray(result if isinstance(result, np.ndarray | float | pd.DataFrame) else 0.0)


@pytest.mark.parametrize("name", CALLS)
def test_wrong_input_gets_an_answer_or_a_refusal(name):
    matplotlib.use("agg")
    call, good = CALLS[name]
    call(**good)
    faults = []
    for argument in good:
        for kind, value in WRONG.items():
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    assert np.isfinite(numbers(call(**good | {argument: value}))).all(), (
                        "not finite"
                    )
            except (ValueError, TypeError) as error:
                if "numba" in type(error).__module__:
                    faults.append(f"{argument}={kind}: from a kernel")
            except Exception as error:
                faults.append(f"{argument}={kind}: {error!r:.100}")
            plt.close("all")
    assert not faults, "\n".join(faults)
