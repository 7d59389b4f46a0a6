"""Free entries of F and H beside flat states, where the diffuse likelihood is unbounded."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from gmrf import MarkovChain, chains
from tests.chains.dense import joint

LOADINGS = np.array([[1.0], [-0.5], [2.0], [0.7]])
FACTOR = MarkovChain(0.8, 1, LOADINGS, [0.5, 1, 1, 0.3])
VAR = MarkovChain([[0.7, 0.2], [-0.3, 0.5]], [1, 1], np.eye(2), [0.3, 0.3])


@pytest.mark.parametrize("absent", [0, 400])
@pytest.mark.parametrize("coef", [[0.25, 0.16], [0.6, 0.0], [0.5, -0.3, 0.05]], ids=str)
def test_an_observed_autoregression_gives_least_squares(coef, absent):
    k, y = len(coef), chains.ar(coef, noise_var=1e-12).simulate(200, 0).observations[:, 0]
    blank = MarkovChain(np.eye(k, k=-1), np.eye(k)[0], np.eye(k)[0], 1e-12)
    free = {"transition": np.outer(np.eye(k)[0], np.ones(k)), "transition_var": True}
    fitted = blank.fit(np.r_[np.full(absent, np.nan), y], free)
    lagged = np.column_stack([y[k - lag : -lag] for lag in range(1, k + 1)])
    expected, (squares,), *_ = np.linalg.lstsq(lagged, y[k:])
    var = squares / len(lagged)
    assert fitted.converged
    assert_allclose(fitted.transition[0], expected, atol=1e-5)
    assert_allclose(fitted.transition_var[0, 0], var, rtol=1e-5)
    assert_allclose(fitted.fit_report.loglik, -len(lagged) / 2 * np.log(2 * np.pi * np.e * var))


@pytest.mark.filterwarnings("ignore")
def test_loadings_are_near_the_stationary_maximum_of_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    y = FACTOR.simulate(300, 0).observations
    blank = MarkovChain(0.5, 1, np.ones((4, 1)), np.ones(4))
    fitted = blank.fit(y, ["observation", "transition", "noise_var"])
    peer = sm.tsa.DynamicFactor(y, k_factors=1, factor_order=1)
    found = np.r_[fitted.observation[:, 0], fitted.noise_var.diagonal(), fitted.transition[0]]
    truth = np.r_[LOADINGS[:, 0], FACTOR.noise_var.diagonal(), 0.8]
    assert fitted.converged
    assert_allclose(found, peer.fit(truth, disp=False, return_params=True), rtol=0.02)


@pytest.mark.parametrize(("coef", "first"), [(0.8, 0), (-0.6, 0), (0.9, 500), (1, 0), (1.02, 20)])
def test_a_coefficient_is_recovered_from_any_first_state(coef, first):
    y = (
        MarkovChain(coef, 1, 1, 0.3, initial_mean=first)
        .simulate(400 if coef > 1 else 3000, 1)
        .observations
    )
    fitted = chains.level().fit(y, ["transition", "level.var", "noise.var"])
    assert fitted.converged
    assert_allclose(fitted.transition, coef, atol=0.003 + 0.1 * abs(1 - coef**2))


def test_rows_before_a_state_is_first_seen_still_count():
    H = np.ones((60, 1, 2))
    H[:40, 0, 1] = 0  # an intervention

    def chain(coef):
        return MarkovChain(np.diag([coef, 1]), [1, 0], H, 0.5)

    y = chain(0.7).simulate(60, 0).observations
    first = np.where(np.isin(np.arange(60), [0, 40, 41, 42])[:, None], y, np.nan)
    best = minimize_scalar(
        lambda coef: joint(chain(coef), first).loglik - joint(chain(coef), y).loglik, (0.5, 0.9)
    )
    fitted = chain(1.0).fit(y, {"transition": [[True, False], [False, False]]})
    assert_allclose([fitted.transition[0, 0], fitted.fit_report.loglik], [best.x, -best.fun], 1e-5)


def test_entries_that_no_flat_state_reaches_keep_the_diffuse_likelihood():
    chain = MarkovChain(np.diag([1, 0.5]), [0.1, 1], [1, 1], 0.5, initial_var=[np.inf, 1])
    y = chain.simulate(100, 0).observations
    fitted = chain.fit(y, {"transition": [[False, False], [False, True]]})
    assert_allclose(fitted.fit_report.loglik, joint(fitted, y).loglik)


@pytest.mark.parametrize(
    ("truth", "blank", "free"),
    [
        (FACTOR, (0.8, 1, np.ones((4, 1)), np.ones(4)), ["observation", "observation_offset"]),
        (VAR, (np.eye(2), [1, 1], np.eye(2), [1, 1]), ["transition", "transition_offset"]),
    ],
)
def test_each_series_may_have_its_own_unit_and_origin(truth, blank, free):
    y = truth.simulate(300, 0).observations
    free = [*free, "noise_var"] + ["transition_var"] * (truth is VAR)
    unit, origin = np.array([[1e6, 1e-4, 1, 30], [1e4, -1e5, 0, 7]])[:, : y.shape[1]]
    plain, moved = (MarkovChain(*blank).fit(one, free) for one in (y, (y + origin) * unit))
    assert moved.converged
    expected, found = plain.forecast(y, 3), moved.forecast((y + origin) * unit, 3)
    assert_allclose(found.observation.mean / unit - origin, expected.observation.mean, atol=1e-4)
    assert_allclose(found.observation.std / unit, expected.observation.std, rtol=1e-4)
    assert plain.fit_report.loglik >= truth.loglik(y) - truth.loglik(y[:1])


def test_a_series_that_the_start_uses_up_is_refused():
    with pytest.raises(ValueError, match="flat states use up 4"):
        FACTOR.fit(np.ones((1, 4)), "observation")


@pytest.mark.parametrize("free", [["observation"], ["observation", "observation_offset"]])
def test_a_first_row_that_just_fixes_the_states_is_given(free):
    H = np.array([[1.0, 0.4], [-0.5, 1.5]])
    truth = MarkovChain(np.diag([0.9, 0.2]), np.ones(2), H, np.full(2, 0.3))
    y = truth.simulate(60, 0).observations + 3.0 * (len(free) > 1)
    fitted = truth.fit(y, free)

    def given_the_first_row(H):
        matrices = truth.transition, truth.transition_var, H, truth.noise_var
        chain = MarkovChain(*matrices, observation_offset=fitted.observation_offset)
        return chain.loglik(y) - chain.loglik(y[:1])

    top = given_the_first_row(fitted.observation)
    assert_allclose(fitted.fit_report.loglik, top, rtol=1e-10)
    for step in 1e-3 * np.eye(H.size).reshape(-1, *H.shape):
        assert max(given_the_first_row(fitted.observation + s * step) for s in (1, -1)) < top


@pytest.mark.parametrize("seed", range(3))
def test_loadings_reach_their_maximum_while_the_noise_vanishes(seed):
    """Steps with a drift leave little room for noise. Without any, HHᵀ is their mean square."""
    steps = np.random.default_rng(seed).normal(0.8, 0.7, (200, 2)) @ [[1.0, 0.6], [0.0, 0.7]]
    y = 800 + np.r_[np.zeros((1, 2)), steps.cumsum(axis=0)]
    chain = MarkovChain(np.eye(2), np.eye(2), np.eye(2), [0.1, 0.1])
    fitted = chain.fit(y, {"observation": np.tri(2, dtype=bool), "noise_var": True})
    logdet = np.linalg.slogdet(2 * np.pi * np.e * steps.T @ steps / len(steps))[1]
    assert fitted.converged and fitted.fit_report.at_bound
    assert fitted.fit_report.loglik > -len(steps) / 2 * logdet - 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_a_common_trend_far_from_zero_ends_above_the_truth(seed):
    rng = np.random.default_rng(seed)
    truth = MarkovChain(1, 1, rng.normal(size=(5, 1)), rng.uniform(0.2, 1, 5), [300.0])
    y = truth.simulate(150, rng).observations
    fitted = MarkovChain(1, 1, np.ones((5, 1)), np.ones(5)).fit(y, ["observation", "noise_var"])
    assert fitted.converged
    assert fitted.fit_report.loglik > truth.loglik(y) - truth.loglik(y[:1])


@pytest.mark.parametrize("seed", range(6))
def test_a_noise_that_vanished_on_the_way_comes_back(seed):
    rng, mask = np.random.default_rng(seed), np.tri(4, 2, dtype=bool)
    H = mask * (rng.normal(size=(4, 2)) + np.eye(4, 2))
    truth = MarkovChain(np.eye(2), np.ones(2), H, rng.uniform(0.2, 1, 4), [30.0, 30.0])
    y, free = truth.simulate(150, rng).observations, {"observation": mask, "noise_var": True}
    fitted = MarkovChain(np.eye(2), np.ones(2), 1.0 * mask, np.ones(4)).fit(y, free)
    assert fitted.fit_report.loglik > truth.fit(y, free).fit_report.loglik - 1e-3


def test_a_long_track_far_from_its_origin_keeps_the_exact_slopes():
    dt = np.random.default_rng(0).uniform(0.5, 2, 50_000)
    chain = chains.constant_velocity(dt, dims=2, noise_var=[[1, 0.5], [0.5, 1]])
    report = chain.fit(chain.simulate(len(dt), 0).observations).fit_report
    assert report.converged and report.evaluations < 40
