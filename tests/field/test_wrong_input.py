"""Every public function of the field layer answers or refuses in its own words."""

import numpy as np
import pytest

import gmrf
from gmrf import GMRF, Moments
from tests.wrong_input import assert_answers_or_refuses, method

P, x, A = np.eye(3) + 0.25, np.array([1.0, 2.0, 4.0]), np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, 2]])
ROWS, DATA = {"A": A, "at": [0, 1, 2]}, {"y": x, "A": A, "at": [0, 1, 2], "noise_var": 1.0}


def configured(**settings):
    with gmrf.config(**settings):
        return GMRF(P).var()


FUNCTIONS = {
    "GMRF": (GMRF, {"P": P, "J": x, "labels": [1, 2, 3], "null_space": None, "engine": "auto"}),
    "GMRF by mean": (GMRF, {"P": P, "mean": x}),
    "Moments": (lambda **given: Moments(**given).to_frame(), {"mean": x, "cov": P, "labels": None}),
    "config": (configured, {"engine": "native", "threads": 1}),
    "labels.index": (GMRF(P).labels.index, {"label": 1}),
}
QUESTIONS = {
    "mean": ROWS,
    "var": ROWS,
    "std": {"at": [0]},
    "cov": ROWS,
    "logpdf": {"x": x},
    "sample": {"size": 2, "rng": 0},
    "condition": {"at": [0], "values": [1.0]},
    "marginal": {"at": [0]},
}
OPERATIONS = {
    "observe": DATA,
    "log_evidence": DATA,
    "constrain": {"A": A[:1], "e": [1.0], "at": [0, 1, 2]},
    "estimate_var": {"samples": 10, "rng": 0},
    "selected_cov": {"pattern": P},
    "kl": {"other": GMRF(P)},
    "shift": {"delta": x},
    "extend": {"labels": ["new"]},
    "relabel": {"labels": [1, 2, 3]},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    assert_answers_or_refuses(*FUNCTIONS[name])


@pytest.mark.parametrize("name", QUESTIONS | OPERATIONS)
def test_methods_of_a_field(name):
    assert_answers_or_refuses(method(lambda: GMRF(P, x), name), (QUESTIONS | OPERATIONS)[name])


@pytest.mark.parametrize("name", QUESTIONS)
def test_methods_of_moments(name):
    assert_answers_or_refuses(method(lambda: Moments(x, P), name), QUESTIONS[name])
