"""Kernels that have a twin in SciPy or NumPy. One stays while the twin would slow a job by 10%."""

import sys
from contextlib import ExitStack
from functools import cached_property
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

import gmrf
from benchmarks._harness import agree, best_time, target
from benchmarks.priors import regions
from benchmarks.regression import band, with_target
from gmrf import linalg, priors
from gmrf.priors import _combinators
from gmrf.regression.data import _canonical


def sparse_gram(A, weights=None, what="", advice=""):
    B = A if weights is None else linalg.scale_rows(A, np.sqrt(weights))
    return (B.T.tocsr() @ B).T.tocsr()


def canonical(X):
    return None  # which sends X through check_format and sum_duplicates


def column_sums(X, weights, pulls):
    squares = sp.csr_array((X.data**2, X.indices, X.indptr), X.shape)
    return np.array([weights @ X, weights @ squares, pulls @ X])


def row_norms(A):
    """SciPy's own norm overflows."""
    norms, used = np.zeros(A.shape[0]), np.diff(A.indptr) > 0
    norms[used] = np.hypot.reduceat(np.abs(A.data), A.indptr[:-1][used])
    return norms


def row_peaks(A, weights):
    sizes = np.abs(A.data) * np.sqrt(weights[A.indices])
    return sp.csr_array((sizes, A.indices, A.indptr), A.shape).argmax(axis=1)


def kron_arrays(a, b):
    product = sp.kron(a.to_scipy(), b.to_scipy(), "csc")
    return product.indptr, product.indices, product.data


def components(pattern):
    """Strong components need no transpose, which makes them the quicker."""
    return connected_components(pattern.matrix(np.ones(pattern.nnz)).T, connection="strong")[1]


def bandwidth(pattern):
    return int((np.arange(pattern.n) - pattern.indices[pattern.indptr[:-1]]).max(initial=0))


def in_place_of(ours, twin):
    """A context in which the whole package calls the twin."""
    stack, name = ExitStack(), twin.__name__
    if ours is linalg.Pattern:
        attribute = cached_property(twin)
        attribute.__set_name__(ours, name)
        return patch.object(ours, name, attribute)
    for path, module in list(sys.modules.items()):
        if path.startswith("gmrf.") and vars(module).get(name) is ours:
            stack.enter_context(patch.object(module, name, twin))
    return stack


def compare(ours, twin, what, job):
    def timed():
        return best_time(job, gmrf.clear_cache, budget=0.1, rest=0)

    first, expected = timed()
    with in_place_of(ours, twin):
        theirs, answer = timed()
    agree(answer, expected, 1e-6)
    target(f"{twin.__name__}, {what}", theirs / min(first, timed()[0]), at_least=1.1)


def regression():
    def fit(X, y):
        return lambda: gmrf.BayesianRegression(1.0, 1.0).fit(X, y).coef_

    rng, n, d = np.random.default_rng(0), 100_000, 300
    words = ((d + 1) ** rng.random(20 * n)).astype(np.int32) - 1
    counts = sp.csr_array((np.ones(20 * n), words, 20 * np.arange(n + 1, dtype=np.int32)), (n, d))
    banded = fit(*band(200_000, 2_000))
    compare(linalg.sparse_gram, sparse_gram, "fitting banded rows", banded)
    compare(linalg.column_sums, column_sums, "fitting banded rows", banded)
    compare(_canonical.canonical, canonical, "fitting sorted rows", banded)
    compare(
        _canonical.canonical, canonical, "fitting unsorted words", fit(*with_target(counts, rng))
    )


def fields():
    rng, W = np.random.default_rng(0), regions(20_000)
    compare(linalg.sparse_gram, sparse_gram, "building a SAR", lambda: priors.sar(W, 0.5).P.sum())
    short, (A, y) = priors.ar(200, 0.5), with_target(rng.normal(size=(500, 200)), rng)
    compare(
        linalg.sparse_gram,
        sparse_gram,
        "observing dense rows",
        lambda: short.observe(y, A, noise_var=1).mean(),
    )
    long, C = priors.ar(20_000, 0.5), rng.normal(size=(10, 20_000))
    compare(linalg.row_norms, row_norms, "10 constraints", lambda: long.constrain(C).logdet())
    compare(
        _combinators.kron_arrays,
        kron_arrays,
        "two chains",
        lambda: priors.kron(short, short).P.sum(),
    )
    maps = sp.block_diag([regions(10)] * 1000, format="csr")
    compare(linalg.row_peaks, row_peaks, "1,000 maps", lambda: priors.icar(maps).constrain().var())
    P = priors.icar(regions(30)).observe([0.0], at=[0], noise_var=1).P
    compare(linalg.Pattern, components, "a small Laplacian", lambda: gmrf.cholesky(P).logdet())
    Q = priors.ar(10, 0.5).P
    compare(linalg.Pattern, bandwidth, "a short chain", lambda: gmrf.cholesky(Q).logdet())


def main():
    print("The time of a whole job with the twin, over its time with our kernel.")
    regression()
    fields()
