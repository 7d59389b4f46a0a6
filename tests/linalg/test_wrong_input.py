from functools import partial

import numpy as np
import pytest

import gmrf
from tests.wrong_input import assert_answers_or_refuses, method

P, x = np.eye(3) + 0.25, np.array([1.0, 2.0, 4.0])


def test_cholesky_answers_or_refuses():
    assert_answers_or_refuses(gmrf.cholesky, {"P": P, "engine": "native"})


@pytest.mark.parametrize("engine", ["native", "iterative"])
@pytest.mark.parametrize(
    ("name", "good"),
    [
        ("solve", {"b": x}),
        ("update", {"C": x}),
        ("refactor", {"P": P}),
        ("inverse_forms", {"A": P}),
        ("sample", {"size": 2, "rng": 0}),
        ("selected_inverse", {"pattern": P}),
    ],
)
def test_factor_answers_or_refuses(name, good, engine):
    assert_answers_or_refuses(method(partial(gmrf.cholesky, P, engine), name), good)
