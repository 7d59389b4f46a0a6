"""Proper fields against dense algebra, and the laws between their operations."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.linalg import inv, slogdet
from numpy.testing import assert_array_equal
from scipy.stats import multivariate_normal

import gmrf
from gmrf import GMRF, Moments, NotPositiveDefiniteError
from tests.shapes import GRAPHS, close, laplacian, lattice, path, precision, star

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[name for name in GRAPHS if name not in ("lattice", "cube")])
def field(request, engine, rng):
    P = precision(GRAPHS[request.param])
    return GMRF(P, rng.normal(size=P.shape[0]), labels=[("x", i) for i in range(P.shape[0])])


def dense(field):
    cov = inv(field.P.toarray())
    return cov @ field.J, cov


def some(field, rng, share=0.4):
    positions = rng.permutation(len(field))[: int(share * len(field)) + 1]
    return positions, field.labels[positions]


def assert_same(a, b):
    assert a.labels == b.labels
    close(a.mean(), b.mean())
    close(a.cov(), b.cov())


@pytest.mark.parametrize("form", [lambda g: g, GMRF.to_moments], ids=["natural", "moments"])
def test_moments_of_any_combination_equal_the_dense_ones(field, form, rng):
    (mean, cov), (positions, at), gaussian = dense(field), some(field, rng), form(field)
    A = rng.normal(size=(7, len(at)))
    B = A @ np.eye(len(field))[positions]
    for arguments, rows in [
        ({}, np.eye(len(field))),
        ({"at": at}, np.eye(len(field))[positions]),
        ({"A": A, "at": at}, B),
        ({"A": B}, B),
        ({"A": sp.coo_matrix(B)}, B),
    ]:
        close(gaussian.mean(**arguments), rows @ mean)
        close(gaussian.cov(**arguments), rows @ cov @ rows.T)
        close(gaussian.std(**arguments), np.sqrt(np.diag(rows @ cov @ rows.T)))
    x = rng.normal(size=(3, len(field)))
    close(gaussian.logpdf(x), multivariate_normal(mean, cov).logpdf(x))
    white = (gaussian.sample(2000, rng) - mean) @ np.linalg.cholesky(inv(cov))
    assert np.abs(white.T @ white / 2000 - np.eye(len(field))).max() < 0.14


def test_entropy_and_kl_equal_the_dense_ones(field, rng):
    (mean, cov), n = dense(field), len(field)
    close(field.entropy(), multivariate_normal(mean, cov).entropy())
    other = GMRF(precision(path(n), seed=3), rng.normal(size=n), labels=field.labels[::-1])
    Q, gap = other.P.toarray()[::-1, ::-1], other.mean()[::-1] - mean
    close(field.kl(other), (np.trace(Q @ cov) - n + gap @ Q @ gap - slogdet(Q @ cov)[1]) / 2)
    assert field.kl(field) < 1e-10


def test_marginalising_commutes_with_the_change_of_parameters(field, rng):
    for share in (0, 0.4, 1):
        positions, at = some(field, rng, share)
        close(field.marginal(at).cov(), dense(field)[1][np.ix_(positions, positions)])
        assert_same(field.marginal(at), field.to_moments().marginal(at).to_natural())


def test_conditioning_commutes_with_the_change_of_parameters(field, rng):
    at = some(field, rng)[1]
    values = rng.normal(size=len(at))
    given = field.condition(at, values)
    assert_same(given, field.to_moments().condition(at, values))
    x = dict(zip([*at, *given.labels], [*values, *given.mean()], strict=True))
    joint = field.logpdf([x[label] for label in field.labels])
    close(given.logpdf(given.mean()) + field.marginal(at).logpdf(values), joint)


@pytest.mark.parametrize("noise", ["scalar", "vector", "matrix", "sparse matrix"])
def test_observing_equals_the_kalman_update(field, noise, rng):
    (mean, cov), A, y = dense(field), rng.normal(size=(6, len(field))), rng.normal(size=6)
    A *= rng.random(A.shape) < 0.3
    blocks = precision(sp.block_diag([path(3)] * 2))
    given = {"scalar": 0.3, "vector": np.arange(1.0, 7), "matrix": blocks.toarray()}.get(
        noise, blocks
    )
    R = blocks.toarray() if "matrix" in noise else given * np.eye(6)
    y[1], seen = np.nan, [0, 2, 3, 4, 5]
    S = (A @ cov @ A.T + R)[np.ix_(seen, seen)]
    gain, posterior = cov @ A[seen].T @ inv(S), field.observe(y, A, noise_var=given)
    close(posterior.mean(), mean + gain @ (y - A @ mean)[seen])
    close(posterior.cov(), cov - gain @ A[seen] @ cov)
    expected = multivariate_normal(A[seen] @ mean, S).logpdf(y[seen])
    close(field.log_evidence(y, A, noise_var=given), expected)


def test_observing_in_any_order_equals_observing_at_once(field, rng):
    at, y = field.labels[rng.integers(len(field), size=(10,))], rng.normal(size=5)
    A = np.kron(np.eye(5), [1.0, -2.0])
    stepwise, evidence = field, 0
    for row in rng.permutation(5):
        data = {"y": y[[row]], "A": [[1, -2]], "at": at[2 * row : 2 * row + 2], "noise_var": 0.5}
        stepwise, evidence = stepwise.observe(**data), evidence + stepwise.log_evidence(**data)
    assert_same(stepwise, field.observe(y, A, at=at, noise_var=0.5))
    close(evidence, field.log_evidence(y, A, at=at, noise_var=0.5))


def test_a_product_adds_natural_parameters_by_label(field):
    other = GMRF([[2.0, -1], [-1, 3]], [1, 2], labels=["new", ("x", 0)])
    product, n = field * other, len(field)
    P, J = np.pad(field.P.toarray(), (0, 1)), np.r_[field.J, 0]
    P[np.ix_([n, 0], [n, 0])] += other.P.toarray()
    J[[n, 0]] += other.J
    assert product.labels == [*field.labels, "new"]
    close(product.P.toarray(), P)
    close(product.J, J)


def test_shift_relabel_and_copies_keep_the_field(field, rng):
    delta = rng.normal(size=len(field))
    close(field.shift(delta).mean(), field.mean() + delta)
    assert_same(GMRF(field.P, mean=field.mean(), labels=field.labels), field)
    close(field.relabel({("x", 0): "first"}).var(at=["first"]), field.var()[:1])
    for twin in (pickle.loads(pickle.dumps(field)), copy.deepcopy(field)):
        assert_same(twin, field)


def test_odometry_steps_add_their_variances():
    g = GMRF([[1.0]], labels=["x0"])
    for t in range(1, 6):
        flat = g.extend([f"x{t}"])
        with pytest.raises(NotPositiveDefiniteError, match=f"variable 'x{t}'"):
            flat.mean()
        g = flat.observe([2.0], [[-1, 1]], at=[f"x{t - 1}", f"x{t}"], noise_var=0.5)
    close(g.to_frame().to_numpy(), np.c_[2.0 * np.arange(6), np.sqrt(1 + np.arange(6) / 2)])
    assert list(g.to_frame().index) == g.labels


def test_dropping_every_other_state_of_a_long_chain_leaves_a_chain():
    n, rho = 10**6 + 1, 0.8

    def ar(n, rho):
        return (sp.diags_array(np.r_[1, np.full(n - 2, 1 + rho**2), 1]) - rho * path(n)) / (
            1 - rho**2
        )

    P = GMRF(ar(n, rho)).marginal(np.arange(0, n, 2)).P
    assert P.nnz == 3 * (n // 2 + 1) - 2
    assert abs(P - ar(n // 2 + 1, rho**2)).max() < 1e-12


def test_a_busy_component_among_many_quiet_ones_is_marginalised_exactly():
    g = GMRF(precision(sp.block_diag([star(101), path(30_001)])))
    at = np.r_[1:101, 101:30_102:2]
    close(g.marginal(at).var(), g.var(at=at))


def test_far_pairs_are_never_taken_as_independent():
    g = GMRF(laplacian(path(300)) + 0.01 * sp.eye_array(300)).observe(
        [1], [[1, 1]], at=[0, 9], noise_var=1
    )
    A = np.eye(300)[:150] - np.eye(300)[:149:-1]
    close(g.var(sp.csr_array(A)), np.diag(A @ inv(g.P.toarray()) @ A.T))


def test_a_field_never_changes():
    P, J, labels = precision(lattice(4, 4)), np.ones(16), np.arange(16) + 5
    g = GMRF(P, J, labels=labels)
    before = g.logpdf(np.zeros(16)), g.mean()
    g.observe(np.ones(16), noise_var=0.1).var()
    P.data[:] = J[:] = labels[:] = g.mean()[:] = g.var()[:] = 0
    g.P.data = np.zeros(g.P.nnz)
    for view in (g.P.data, g.P.indices, g.J):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
    assert (g.logpdf(np.zeros(16)), g.labels[0]) == (before[0], 5)
    assert_array_equal(g.mean(), before[1])


def test_conditioning_on_nothing_everything_and_the_wrong_labels():
    g = GMRF(precision(path(4)))
    assert g.condition([], []) is g
    assert g.condition([0], [1.0]).labels == [1, 2, 3]
    assert g.condition(np.array([True, False, True, False]), 0).labels == [1, 3]
    for empty in (g.condition(range(4), np.ones(4)), g.marginal([])):
        assert (len(empty), empty.var().shape, empty.logdet(), empty.entropy()) == (0, (0,), 0, 0)
    for at, message in [
        ([1, 1], "1 repeats"),
        ([0, -1], "labelled -1"),
        (["a", 0], "labelled 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            g.condition(at, [0, 0])


def test_pandas_inputs_are_matched_by_label():
    P = pd.DataFrame([[0.0, 2], [1, 0]], index=["a", "b"], columns=["b", "a"])
    g = GMRF(P, pd.Series({"b": 3.0, "a": 8.0}))
    assert g.to_frame()["mean"].round(9).to_dict() == {"a": 4, "b": 3}


def test_a_field_keeps_its_engine(engine):
    g = GMRF(precision(path(5)))
    with gmrf.config(engine="auto"):
        derived = (g.observe([1], at=[0], noise_var=1).marginal([0, 1]) * GMRF([[1]])).shift(1)
        assert derived.engine == derived._density.covariance.factor.engine == engine


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: GMRF(g.P, [1, 2]), r"J must have shape \(3,\)"),
        (lambda g: GMRF(g.P, g.J, mean=g.J), "not both"),
        (lambda g: GMRF(g.P, [1, np.nan, 0]), r"J\[1\] is nan"),
        (lambda g: GMRF(g.P, labels="abc"), "list"),
        (lambda g: GMRF(g.P, labels=["a", "b", "a"]), "'a' repeats"),
        (lambda g: GMRF(g.P, labels=[[1], [2], [3]]), "hashable"),
        (lambda g: GMRF(g.P, engine="fast"), "engine must be"),
        (lambda g: g.var([0, 1]), "pass at="),
        (lambda g: g.mean(at=(0, 1)), "A tuple is one label"),
        (lambda g: g.mean(at=slice(2)), "not a slice"),
        (lambda g: g.mean(at=np.where([True, False, True])), "np.where"),
        (lambda g: g.mean(at=np.ma.array([0, 1], mask=[0, 1])), "labelled None"),
        (lambda g: g.shift({0: 1.0}), "delta must be .* got dict"),
        (lambda g: g.shift(np.arange(3).astype("M8[D]")), "Choose a unit"),
        (lambda g: GMRF(1e9 * g.P, mean=[1e308, 0, 0]), "overflows"),
        (lambda g: g.constrain([[1e-300, 0, 0]], 1e300), "overflows"),
        (lambda g: g.mean(at=[True, False]), "mask needs 3"),
        (lambda g: g.observe([1, 2], noise_var=1), r"y must have shape \(3,\)"),
        (lambda g: g.observe([1, 2, np.inf], noise_var=1), "finite"),
        (lambda g: g.observe([1, 2, 3], noise_var=[1, 0, 1]), "row 1.*condition"),
        (lambda g: g.observe([1, 2, 3], noise_var=np.ones((3, 3))), "positive definite"),
        (lambda g: g.extend([2]), "already has"),
        (lambda g: g.sample(-1), "at least 0"),
        (lambda g: g.logpdf(np.zeros((3, 2))), "shape"),
        (lambda g: g.kl(g.relabel([0, 1, "z"])), "only one field has 2, 'z'"),
        (lambda g: Moments([0, 0], [[1, 2], [2, 1]]), "indefinite"),
        (lambda g: Moments([0, 0], [[1, 1], [1, 1]]).to_natural(), "singular"),
    ],
)
def test_bad_input_is_refused_with_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(GMRF(precision(path(3))))


def test_dense_work_that_cannot_fit_is_refused():
    g = GMRF(sp.diags_array(np.r_[3e6, np.ones(10**6)]) + star(10**6 + 1))
    for call in (g.cov, lambda: g.marginal(np.arange(1, len(g))), lambda: g.sample(10**7)):
        with pytest.raises(MemoryError, match="GB"):
            call()


def test_a_pandas_index_is_never_silently_ignored():
    plain, y = GMRF(np.eye(3)), pd.Series({"c": 3.0, "a": 1.0})
    g = plain.relabel(list("abc"))
    close(g.observe(y, at=["a", "c"], noise_var=1).mean(), [0.5, 0, 1.5])
    close(g.constrain(e=y, at=["a", "c"]).mean(), [1.0, 0, 3])
    close(g.shift([1, 2, 3]).mean(pd.DataFrame([[1, 0, 0]], columns=list("cab"))), [3.0])
    with pytest.raises(ValueError, match="lacks 'b' and has 'B'"):
        g.observe(pd.Series({"c": 3.0, "a": 1, "B": 2}), noise_var=1)
    rows = pd.DataFrame({"y": [2.0, 4, 6], "at": [0, 1, 2]}, index=[2, 0, 1])
    close(plain.observe(rows.y, at=rows["at"], noise_var=1).mean(), [1.0, 2, 3])
    with pytest.raises(ValueError, match="sort_index"):
        plain.observe(rows.y, noise_var=1)


def test_relabelling_by_a_series_goes_by_its_index():
    g = GMRF(np.eye(3), labels=list("abc"))
    assert g.relabel(pd.Series({"c": 3, "a": 1, "b": 2})).labels == [1, 2, 3]
    assert g.relabel({"b": ("x", 1), "a": ("x", 0)}).labels == [("x", 0), ("x", 1), "c"]


def test_a_table_as_the_pattern_of_selected_cov_goes_by_label():
    field = GMRF([[2.0, -1, 0], [-1, 2, -1], [0, -1, 2]], labels=list("abc"))
    pattern = pd.DataFrame(0, index=list("cab"), columns=list("bca"))
    pattern.loc["a", "c"] = 1
    close(field.selected_cov(pattern).toarray(), [[0, 0, 0.25], [0, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("is_derived", [False, True])
def test_a_few_of_many_moments_take_memory_only_for_themselves(is_derived):
    n, at = 600, np.arange(590, 0, -30)
    cov = 0.5 ** np.abs(np.subtract.outer(range(n), range(n)))
    moments = Moments(np.zeros(n), cov)
    moments = moments.marginal(range(n)) if is_derived else moments

    def blocks():
        return moments.marginal(at).cov(), moments.cov(at=at)

    blocks()  # compiling allocates too
    tracemalloc.start()
    found, peak = blocks(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, [cov[np.ix_(at, at)]] * 2)
    assert peak < 8 * len(at) * n / 2
