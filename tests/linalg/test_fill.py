import numpy as np
import pytest
import scipy.sparse as sp

from gmrf.linalg import analysis_of, as_symmetric, estimate_fill, estimate_gram_fill
from tests.shapes import GRAPHS, lattice, path, precision, shuffled


def pattern_of(W):
    return as_symmetric(precision(W)).pattern


def words(rows, columns, length):
    picks = (columns ** np.random.default_rng(0).random((rows, length))).astype(int) - 1
    where = np.repeat(np.arange(rows), length), picks.ravel()
    return sp.csr_array((np.ones(picks.size), where), shape=(rows, columns))


@pytest.mark.parametrize("W", [*GRAPHS.values(), shuffled(lattice(18, 18, 18))])
def test_the_estimate_is_near_the_real_analysis(W):
    pattern = pattern_of(W)
    flops = analysis_of(pattern, "native").flops
    assert flops / 3 <= estimate_fill(pattern).flops <= 3 * flops


def test_a_chain_has_no_fill_and_dense_columns_have_all():
    assert estimate_fill(pattern_of(path(1000))).entries == 1999
    differences = sp.csr_array(sp.eye_array(999, 1000) - sp.eye_array(999, 1000, k=1))
    assert estimate_gram_fill(differences).entries == 1999
    assert estimate_gram_fill(sp.eye_array(1000).tocsr(), pattern_of(path(1000))).entries == 1999
    assert estimate_gram_fill(np.ones((2, 10))).entries == 55
    assert estimate_gram_fill(sp.csr_array((0, 4))).entries == 4


def test_words_fill_in_as_estimated():
    X = words(3000, 1500, 12)
    flops = analysis_of(as_symmetric(X.T @ X).pattern, "native").flops
    assert flops <= estimate_gram_fill(X).flops <= 4 * flops


def test_short_rows_in_any_order_are_seen_to_be_cheap():
    edges = sp.triu(shuffled(lattice(150, 150))).tocoo()
    where = np.tile(np.arange(edges.nnz), 2), np.r_[edges.row, edges.col]
    assert estimate_gram_fill(sp.csr_array((np.ones(2 * edges.nnz), where))).flops < 2e8
