import json
import os
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import gmrf
from gmrf import priors
from gmrf.priors._areal import neighbourhood

# Two weighted triangles, one with a tail, and a lone node, in mixed order.
GRAPH = nx.empty_graph("adbgehcf")
GRAPH.add_weighted_edges_from(zip("abcdeff", "bcaefdh", [1, 2, 0.5, 1, 1, 1, 3], strict=True))
W = nx.to_numpy_array(GRAPH)
I, D, LONE = np.eye(8), np.diag(W.sum(axis=1)), np.diag(~W.any(axis=1))


@pytest.mark.parametrize("rho", [0, 0.3, 0.999])
def test_precisions_follow_their_formulas(rho):
    B = I + rho * np.linalg.solve(D + LONE, W)
    for field, P in [
        (priors.car(GRAPH, rho, var=2), D + LONE - rho * W),
        (priors.car(GRAPH, -rho, var=2), D + LONE + rho * W),
        (priors.leroux(GRAPH, rho, var=2), (1 - rho) * I + rho * (D - W)),
        (priors.sar(GRAPH, -rho, var=2), B.T @ B),
    ]:
        assert_allclose(field.P.toarray(), P / 2, atol=1e-15)
        assert (field.P != field.P.T).nnz == 0
        assert list(field.labels) == list(GRAPH)


@pytest.mark.parametrize("prior", [priors.car, priors.leroux, priors.sar])
def test_the_pattern_does_not_depend_on_rho(prior):
    assert_array_equal(prior(GRAPH, 0).P.indices, prior(GRAPH, 0.5).P.indices)


def test_icar_is_constrained_in_each_component():
    assert_allclose(
        priors.icar(GRAPH, var=2).constrain().cov(), 2 * np.linalg.pinv(D + LONE - W), atol=1e-12
    )


def test_icar_is_scaled_in_each_component():
    field = priors.icar(GRAPH, var=2, scale=True).constrain()
    for component in nx.connected_components(GRAPH):
        assert_allclose(np.log(field.var(at=list(component))).mean(), np.log(2))


@pytest.mark.parametrize("scale", [False, True])
def test_icar_logdet_survives_pickling(scale):
    field = pickle.loads(pickle.dumps(priors.icar(GRAPH, var=3, scale=scale)))
    assert_allclose(field.logdet(), np.log(np.linalg.eigvalsh(field.P.toarray())[2:]).sum())


def test_islands_alone():
    assert_allclose(priors.icar(np.zeros((3, 3)), var=2, scale=True).var(), 2)
    assert_allclose(priors.sar([[0]], 0.5, var=2).var(), 2)


def test_assembly_is_shared_but_never_stale():
    graph, matrix = GRAPH.copy(), sp.csr_array(W)
    assert neighbourhood(graph)[0] is neighbourhood(matrix)[0]
    graph["a"]["b"]["weight"] = 7
    matrix.data *= 2
    assert priors.icar(graph).P[0, 2] == -7
    assert priors.icar(matrix).P[0, 2] == -2


def test_a_sar_around_a_hub_is_refused_before_it_is_built():
    leaves = np.arange(1, 10**6)
    star = sp.coo_array((np.ones(len(leaves)), (0 * leaves, leaves)), shape=(10**6, 10**6))
    with pytest.raises(MemoryError, match="SAR"):
        priors.sar(star + star.T, 0.5)


@pytest.mark.parametrize("prior", [priors.car, priors.leroux, priors.sar])
def test_bad_input_is_refused(prior):
    with pytest.raises(ValueError, match="use icar"):
        prior(GRAPH, 1)
    with pytest.raises(ValueError, match="rho must lie"):
        prior(GRAPH, -1)
    with pytest.raises(ValueError, match="no nodes"):
        prior(nx.Graph(), 0.5)


@pytest.mark.skipif("GMRF_REFERENCE_DATA" not in os.environ, reason="needs the reference data")
@pytest.mark.parametrize("name", ["germany", "scotland", "uscounties"])
def test_icar_on_real_maps(name):
    folder = Path(os.environ["GMRF_REFERENCE_DATA"], name)
    table = pd.read_csv(folder / "expected.csv")
    facts = json.loads((folder / "expected.json").read_text())
    if name == "uscounties":
        graph, factors = scipy.io.mmread(folder / "W.mtx"), facts["icar_scaling_factor"]
        assert_allclose(priors.car(graph, 0.99).var(), table.diag_inverse, rtol=1e-10)
    else:
        lines = (folder / f"{name}.graph").read_text().splitlines()[1:]
        rows = sorted([*map(int, line.split())] for line in lines if line.strip())
        graph, factors = nx.Graph({r[0]: r[2:] for r in rows}), facts["graph"]["scaling_factor"]
        assert_allclose(priors.icar(graph).logdet(), facts["graph"]["log_pseudo_det"], rtol=1e-8)
    joined = table.icar_var > 0
    plain, scaled = (priors.icar(graph, scale=scale).constrain().var() for scale in (False, True))
    assert_allclose(plain, table.icar_var.where(joined, 1), rtol=1e-8)
    ratios = (table.icar_var / scaled)[joined]
    assert_allclose(ratios, np.take(factors, pd.factorize(table.component[joined])[0]), rtol=1e-8)


def test_scaling_works_under_the_iterative_engine():
    W = np.eye(6, k=1) + np.eye(6, k=-1)
    gmrf.clear_cache()
    with gmrf.config(engine="iterative"):
        P = priors.icar(W, scale=True).P.toarray()
    assert abs(np.log(np.diag(np.linalg.pinv(P, 1e-10))).mean()) < 1e-10
