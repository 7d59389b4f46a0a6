"""Evidence with several maxima, or with none."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gmrf
from gmrf import priors, terms

DATA = pd.DataFrame({"g": np.arange(24) % 4, "one": "a", "zero": 0, "y": np.arange(24) % 4})
DATA["y"] += np.sin(np.arange(24))


def test_a_walk_finds_a_fast_signal_behind_its_trend():
    t = np.arange(300)
    truth = np.sin(t / 60) + np.sin(t / 2)
    data = {"t": t, "y": np.random.default_rng(0).normal(truth, 0.2)}
    fit = gmrf.fit("y ~ 1", data, terms.random_walk("t", 2))
    assert fit.hyper["noise.var"] == pytest.approx(0.04, rel=0.5)  # and 0.56 on the trend alone


@pytest.mark.parametrize("seed", [22, 23])  # a climb from a positive correlation ends lower
def test_a_weak_term_is_tried_at_other_correlations(seed):
    rng = np.random.default_rng(seed)
    signal = priors.ar(60, -0.9, 0.15).sample(rng=rng)
    data = {"t": range(60), "y": rng.normal(signal)}
    fit = gmrf.fit("y ~ 1", data, terms.ar("t"), noise_var=1)
    held = gmrf.fit("y ~ 1", data, terms.ar("t", coef=-0.9), noise_var=1)
    assert fit.log_evidence >= held.log_evidence and not fit.on_boundary


def test_well_determined_variances_take_one_short_climb():
    rng = np.random.default_rng(0)
    data = {"t": range(2000), "y": rng.normal(priors.ar(2000, 0.8).sample(rng=rng), 0.5)}
    assert gmrf.fit("y ~ 1", data, terms.ar("t")).evaluations <= 10


@pytest.mark.parametrize(
    ("formula", "term"),
    [
        ("y ~ 1", terms.iid("one")),
        ("y ~ C(g)", terms.iid("g")),
        ("y ~ C(g)", terms.random_walk("g")),
        ("y ~ 1", terms.iid("g", slope="zero")),
    ],
)
def test_a_term_that_repeats_the_fixed_effects_is_refused(formula, term):
    with pytest.raises(ValueError, match=f"'{term.name}' is not identifiable"):
        gmrf.fit(formula, DATA, term)


def test_such_a_term_may_be_given_its_variance():
    fit = gmrf.fit("y ~ 1", DATA, terms.iid("one", var=2))
    assert fit.fixed["sd"]["Intercept"] ** 2 == pytest.approx(2 + DATA.y.var() / 24)


def test_a_hyperparameter_that_changes_nothing_is_not_on_a_boundary():
    with pytest.warns(UserWarning, match="say nothing about 'g.phi'"):
        fit = gmrf.fit("y ~ 1", DATA, terms.bym2("g", nx.empty_graph(4)))
    assert not fit.on_boundary and fit.hyper_sd["g.phi"] == np.inf


def test_the_iterative_engine_is_refused():
    with gmrf.config(engine="iterative"), pytest.raises(ValueError, match="needs determinants"):
        gmrf.fit("y ~ 1", DATA, terms.iid("g"))


def test_a_search_that_ends_against_a_wall_says_so():
    def log_prior(hyper):
        return 0 if hyper["g.var"] < 1.2 else -np.inf

    with pytest.warns(UserWarning, match="did not converge"):
        fit = gmrf.fit("y ~ 1", DATA, terms.iid("g"), log_prior=log_prior)
    assert fit.hyper["g.var"] == pytest.approx(1.2, rel=1e-3) and "converge" in fit.summary()
