import pickle

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from gmrf import GMRF, NotPositiveDefiniteError, priors

FIELDS = {
    "ar": lambda: priors.ar(3, 0.6, var=2),
    "walk": lambda: priors.random_walk([0, 1, 3, 4, 7], order=2, var=0.5),
    "season": lambda: priors.seasonal(5, 3),
    "map": lambda: priors.icar(nx.Graph({"a": "b", "c": "de", "f": ""}), var=3),
}
pairs = pytest.mark.parametrize(("a", "b"), [(a, b) for a in FIELDS for b in FIELDS])


def check(field, P):
    spectrum = np.linalg.eigvalsh(P)
    field = pickle.loads(pickle.dumps(field))
    assert_allclose(field.P.toarray(), P)
    assert_allclose(field.logdet(), np.log(spectrum[spectrum > 1e-10]).sum())
    assert_allclose(field.constrain().cov(), np.linalg.pinv(P, rtol=1e-10), atol=1e-8)


@pairs
def test_kron_and_stack_derive_their_null_spaces(a, b):
    a, b = FIELDS[a](), FIELDS[b]()
    check(priors.kron(a, b), np.kron(a.P.toarray(), b.P.toarray()))
    check(priors.stack(u=a, v=b), block_diag(a.P.toarray(), b.P.toarray()))


@pairs
def test_kron_carries_constraints(a, b):
    a, b = FIELDS[a]().constrain(), FIELDS[b]().constrain()
    assert_allclose(priors.kron(a, b).cov(), np.kron(a.cov(), b.cov()), atol=1e-8)


def test_stack_carries_means_and_constraints():
    u = priors.ar(4, 0.5).shift([1, 2, 3, 4]).constrain([[1, 1, 0, 0]], [5])
    v = priors.random_walk(3).observe([2.0], at=[1], noise_var=1)
    field = priors.stack(u=u, v=v)
    assert_allclose(field.mean(), np.r_[u.mean(), v.mean()])
    assert_allclose(field.cov(), block_diag(u.cov(), v.cov()), atol=1e-12)
    assert_allclose(field.logdet(), u.logdet() + v.logdet())


def test_labels():
    a, b = priors.iid(2), priors.icar(nx.path_graph("xy"))
    assert list(priors.kron(a, b).labels) == [(0, "x"), (0, "y"), (1, "x"), (1, "y")]
    assert list(priors.stack(v=a, u=b).labels) == [("v", 0), ("v", 1), ("u", "x"), ("u", "y")]


def test_thousands_of_sum_to_zero_walks():
    walk = priors.random_walk(20)
    variances = priors.kron(priors.iid(2000), walk).constrain().var()
    assert_allclose(variances, np.tile(np.diag(np.linalg.pinv(walk.P.toarray())), 2000))


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="b does not have mean zero"):
        priors.kron(priors.iid(2), priors.iid(2).shift([1, 1]))
    with pytest.raises(TypeError, match="u must be a GMRF"):
        priors.stack(u=np.eye(2))
    with pytest.raises(ValueError, match="at least one"):
        priors.stack()
    with pytest.raises(MemoryError):
        priors.kron(priors.iid(10**6), priors.iid(10**6))


def test_combining_does_not_mistake_rounding_for_precision():
    gaps = np.random.default_rng(0).uniform(0.5, 2, 20_000)
    flat = GMRF(priors.random_walk(np.cumsum(gaps)).P).marginal([0, 19_999])
    for field in (priors.stack(u=flat, v=priors.iid(1)), priors.kron(flat, priors.iid(2))):
        with pytest.raises(NotPositiveDefiniteError):
            field.var()


def test_a_stack_keeps_the_digits_of_a_mean_far_from_zero():
    y = np.round(np.sin(np.arange(1000)) * 1024) / 1024  # so that adding the level is exact
    walk = priors.random_walk(1000, 2, var=1e-8)
    mean = priors.stack(u=walk.observe(y + 1e9, noise_var=1), v=priors.iid(1)).mean()
    assert_allclose(mean[:-1] - 1e9, walk.observe(y, noise_var=1).mean(), atol=1e-6)
