"""Constraints on one variable each, alone and beside others."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import multivariate_normal

from gmrf import GMRF, BayesianRegression, NotPositiveDefiniteError, priors
from tests.field.dense import assert_moments, on_support
from tests.shapes import close, laplacian, lattice, precision

N = 72
FIELDS = {
    "proper": lambda: GMRF(precision(lattice(8, 9)), np.sin(np.arange(N))),
    "intrinsic": lambda: priors.icar(lattice(8, 9)).shift(np.cos(np.arange(N))),
    "undeclared": lambda: GMRF(priors.random_walk(N, 2).P),
}


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize(("count", "others"), [(3, 0), (3, 2), (50, 0), (50, 2)])
def test_pins_equal_dense_algebra(name, count, others, engine):
    g, rng = FIELDS[name](), np.random.default_rng(count)
    at = rng.permutation(N)[:count]
    A = np.r_[rng.normal(size=(others, N)), np.eye(N)[at] * rng.uniform(1, 9, (count, 1))]
    e = rng.normal(size=len(A))
    field, (mean, cov, logdet) = g.constrain(A, e), on_support(g.P.toarray(), g.J, A, e)
    assert_moments(field, mean, cov)
    close(field.logdet(), logdet)
    assert not field.var(at=at).any()
    B = rng.normal(size=(4, N))
    for rows in (B, sp.csr_array(B)):
        close(field.var(rows), np.diag(B @ cov @ B.T), 1e-8)
    for pattern in (None, np.ones((N, N))):
        S = field.selected_cov(pattern).tocoo()
        assert S.nnz == (g.P.nnz if pattern is None else N * N)
        close(S.data, cov[S.row, S.col], 1e-8)
    draws = field.sample(2000, rng=0)
    assert np.isfinite(field.logpdf(draws)).all()
    close(draws.var(axis=0), np.diag(cov), 0.15)
    estimate, error = field.estimate_var(200, rng=0)
    assert (np.abs(estimate - np.diag(cov)) <= 6 * error + 1e-12).all()
    expected = multivariate_normal(B @ mean, B @ cov @ B.T + np.eye(4)).logpdf(np.ones(4))
    close(field.log_evidence(np.ones(4), B, noise_var=1), expected, 1e-8)
    kept = rng.permutation(N)[:30]
    assert_moments(field.marginal(kept), mean[kept], cov[np.ix_(kept, kept)], 1e-7)
    assert field.kl(g.constrain(A[::-1], e[::-1])) < 1e-8


def test_thousands_of_pins_cost_no_dense_block():
    n, at = 20_000, np.arange(0, 20_000, 5)
    walk, values = priors.random_walk(n), np.sin(at)

    def answers():
        field = walk.constrain().constrain(e=values, at=at)
        return field.mean(), field.var(), field.marginal(np.arange(1, n)).P.nnz

    answers()  # compiling allocates too
    tracemalloc.start()
    (mean, var, entries), peak = answers(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    given = walk.condition(at, values).constrain(np.ones((1, n - len(at))), -values.sum())
    close(np.delete(mean, at), given.mean())
    close(np.delete(var, at), given.var())
    assert (mean[at] == values).all()
    assert entries < 3 * n
    assert peak < 8 * n * len(at) / 20


def test_repeated_pins_must_agree():
    g, at = priors.ar(100, 0.5), np.r_[:60, :60]
    assert len(g.constrain(e=at, at=at).constraints.e) == 60
    with pytest.raises(ValueError, match="on 7 contradict"):
        g.constrain(e=np.r_[:60, :7, -1, 8:60], at=at)
    with pytest.raises(ValueError, match="on 0, 1 contradict"):
        g.constrain([[1, 1]], 5, at=[0, 1]).constrain(e=at, at=at)


def test_pinning_everything_leaves_one_point():
    field = priors.random_walk(4, 2).constrain(e=[1, 2, 4, 8], at=range(4))
    assert_moments(field, np.array([1.0, 2, 4, 8]), np.zeros((4, 4)))
    assert abs(field.logpdf([1, 2, 4, 8])) < 1e-12


def test_a_direction_that_the_pins_miss_stays_flat():
    walk = priors.random_walk(9, 2)
    close(walk.constrain(at=[4]).logdet(), walk.condition([4], 0).logdet())
    with pytest.raises(NotPositiveDefiniteError, match="a flat direction"):
        walk.constrain(at=[4]).var()


def test_values_far_along_a_flat_direction_lose_no_digits():
    walk, ends, line = priors.random_walk(1000, 2), [1e9, 1e9 + 999], np.arange(1000.0)
    close(walk.constrain(e=ends, at=[0, 999]).mean() - 1e9, line, 1e-6)
    close(walk.condition([0, 999], ends).mean() - 1e9, line[1:-1], 1e-6)


def test_a_pinned_prior_serves_a_regression():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9, 12)), rng.normal(size=9)
    prior = GMRF(laplacian(lattice(3, 4))).constrain(at=[0, 5])
    model = BayesianRegression(1.0, 0.5, prior, fit_intercept=False).fit(X, y)
    posterior = prior.observe(y, X, noise_var=0.5)
    close(model.coef_, posterior.mean())
    close(model.predict(X, return_std=True, include_noise=False)[1], posterior.std(X))


def test_large_pinned_values_that_differ_contradict_each_other():
    g, time = priors.ar(5, 0.5), 1.7e9
    pinned = g.constrain(e=time, at=[0])
    for contradiction in (
        lambda: g.constrain(e=[time, time + 1], at=[0, 0]),
        lambda: pinned * g.constrain(e=time + 1, at=[0]),
        lambda: pinned.condition([0], [time + 1]),
    ):
        with pytest.raises(ValueError, match="contradict"):
            contradiction()
    assert np.isfinite(pinned.logpdf(pinned.sample(rng=0)))


def test_a_far_mean_survives_products_and_constrained_marginals():
    far = 5e6
    g = priors.ar(2000, [1.98, -0.9801]).shift(far)
    near = g * priors.iid(1).shift(far), priors.iid(1).shift(far) * g, g * g
    held = g.constrain(e=far, at=[0]), g.constrain([[1, 1]], 2 * far, at=[0, 7])
    for field in (*near, *(one.marginal(range(0, 2000, 50)) for one in held)):
        assert np.abs(field.mean() - far).max() < 1e-6
    vague = priors.iid(1, var=1e20).shift(1e9) * priors.iid(1, var=1e-10)
    assert abs(vague.mean()[0]) < 1e-15
