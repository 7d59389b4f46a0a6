"""Precision matrices of many shapes, with random weights."""

from functools import reduce

import numpy as np
import scipy.sparse as sp

EPS = np.finfo(float).eps


def laplacian(W):
    W = sp.csr_array(W)
    return sp.csr_array(sp.diags_array(W.sum(axis=1).astype(float)) - W)


def path(n):
    return sp.eye_array(n, k=1) + sp.eye_array(n, k=-1)


def lattice(*shape):
    return sp.csr_array(reduce(lambda a, b: sp.kronsum(b, a), map(path, shape)))


def edges(n, i, j):
    W = sp.coo_array((np.ones(len(i)), (i, j)), shape=(n, n))
    return sp.csr_array(W + W.T)


def star(n):
    return edges(n, np.zeros(n - 1, int), np.arange(1, n))


def random_graph(n, count, seed=0):
    i, j = np.random.default_rng(seed).integers(n, size=(2, count))
    return edges(n, i[i != j], j[i != j])


def shuffled(W, seed=0):
    order = np.random.default_rng(seed).permutation(W.shape[0])
    return W[order][:, order]


def precision(W, seed=0):
    """Positive definite on the graph W, with mixed signs and unequal scales."""
    rng = np.random.default_rng(seed)
    upper = sp.triu(W, 1, format="csr").astype(float)
    upper.data = rng.uniform(-1, 0.5, upper.nnz)
    off = upper + upper.T
    P = off + sp.diags_array(abs(off).sum(axis=1) + rng.uniform(0.05, 0.5, W.shape[0]))
    scale = sp.diags_array(rng.uniform(0.5, 2, W.shape[0]))
    return sp.csc_array(scale @ P @ scale)


GRAPHS = {
    "node": sp.csr_array((1, 1)),
    "independent": sp.csr_array((5, 5)),
    "chain": path(40),
    "band": path(40) @ path(40) @ path(40) + path(40) @ path(40),
    "wide band": sp.csr_array(np.triu(np.tril(np.ones((70, 70)), 14), -14)),
    "grid": lattice(9, 11),
    "lattice": lattice(21, 24),
    "cube": lattice(8, 7, 9),
    "star": star(150),
    "forest": shuffled(sp.block_diag([star(9), path(12), lattice(4, 5), [[0]]], format="csr")),
    "random": random_graph(300, 900),
    "dense": sp.csr_array(np.ones((110, 110))),
}


def close(actual, expected, tolerance=1e-10):
    """Equal to a share of the largest expected value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    atol = tolerance * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)
