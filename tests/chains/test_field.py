"""A chain's prior and posterior as ordinary fields."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gmrf
from gmrf import chains
from tests.chains.dense import gappy_series, joint, random_chain


@pytest.mark.parametrize("start", ["proper", "flat", "mixed"])
@pytest.mark.parametrize("varying", [False, True])
def test_the_posterior_field_is_the_joint_gaussian(engine, start, varying):
    rng = np.random.default_rng(0)
    chain = random_chain(rng, 3, 2, 12, start=start, varying=varying, correlated=True)
    y = gappy_series(rng, chain, 12)
    with gmrf.config(engine=engine):
        field = chain.posterior(y)
    assert_allclose(field.mean(), chain.smooth(y).mean.ravel(), atol=1e-9)
    assert_allclose(field.cov(), joint(chain, y).cov.reshape(36, 36), atol=1e-9)
    entries = field.P.tocoo()
    assert np.abs(entries.row // 3 - entries.col // 3).max() == 1


@pytest.mark.parametrize("steps", [1, 6])
def test_the_prior_field_is_the_joint_gaussian_without_data(steps):
    chain = random_chain(np.random.default_rng(0), 2, 1, steps)
    exact, field = joint(chain, np.full(steps, np.nan)), chain.prior(steps)
    assert_allclose(field.mean(), exact.mean.ravel())
    assert_allclose(field.cov(), exact.cov.reshape(2 * steps, -1))


def test_a_flat_prior_knows_its_null_space():
    y = np.array([1.0, 3, 2, 5, 4])
    chain = chains.level(2, noise_var=3)
    evidence = chain.prior(5).log_evidence(y, noise_var=3)
    assert_allclose(evidence, chain.loglik(y) + np.log(5) / 2)
    field = chains.trend().prior(5)
    assert_allclose(field.constrain().cov(), np.linalg.pinv(field.P.toarray(), 1e-10), atol=1e-10)


def test_named_variables_follow_the_index():
    y = pd.Series([1.0, 3, 2], [1990, 1991, 1992])
    field = chains.trend().posterior(y, named=True)
    assert_allclose(field.mean(at=[(1991, "slope")]), chains.trend().smooth(y).mean[1, 1])


def test_a_chain_without_a_precision_says_why():
    with pytest.raises(gmrf.NotPositiveDefiniteError, match=r"transition_var.*'level'.*smooth"):
        chains.trend(level_var=0).posterior([1.0, 2, 4])
    with pytest.raises(gmrf.NotPositiveDefiniteError, match="initial_var"):
        chains.level(initial_var=0).prior(3)


def test_a_posterior_remembers_the_flat_directions():
    chain, y = chains.trend(), np.array([1.0, np.nan, np.nan])
    field = chain.posterior(y)  # the slope is still flat
    values = np.linalg.eigvalsh(field.P.toarray())
    assert_allclose(field.logdet(), np.log(values[1:]).sum())
    expected = chain.prior(3).constrain().observe([1.0], at=[0], noise_var=1)
    assert_allclose(field.constrain().cov(), expected.cov(), atol=1e-12)


@pytest.mark.parametrize("steps", [30, 300, 3000])
@pytest.mark.parametrize("F", [[[1.5, 1], [0, 0.3]], [[1.2, 0.5], [0.4, 0.1]], [[1, 1], [0, 1]]])
def test_the_posterior_of_a_flat_start_exists_however_its_paths_grow(F, steps):
    chain = gmrf.MarkovChain(F, [1, 1], [1, 0], 1)
    y = np.random.default_rng(0).normal(size=steps)
    assert_allclose(chain.posterior(y).var(), chain.smooth(y).var.ravel(), rtol=1e-8)
