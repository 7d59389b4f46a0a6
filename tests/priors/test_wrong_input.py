"""Every prior answers or refuses in its own words."""

import numpy as np
import pytest

from gmrf import Mesh, priors
from tests.wrong_input import assert_answers_or_refuses

W = np.ones((3, 3)) - np.eye(3)
CALLS = {
    "iid": {"n": 3, "var": 1},
    "ar": {"n": 3, "coef": 0.5, "var": 1},
    "ornstein_uhlenbeck": {"times": [1, 2, 4], "timescale": 1, "var": 1},
    "random_walk": {"n": 5, "order": 1, "var": 1, "cyclic": False, "scale": True},
    "seasonal": {"n": 6, "period": 3, "var": 1},
    "car": {"graph": W, "rho": 0.5, "var": 1},
    "icar": {"graph": W, "var": 1, "scale": True},
    "leroux": {"graph": W, "rho": 0.5, "var": 1},
    "sar": {"graph": W, "rho": 0.5, "var": 1},
    "matern": {"mesh": Mesh.grid((3, 3)), "range": 2, "var": 1, "alpha": 2},
    "kron": {"a": priors.iid(2), "b": priors.iid(2)},
    "stack": {"u": priors.iid(2)},
}


@pytest.mark.parametrize("name", priors.__all__)
def test_priors(name):
    assert_answers_or_refuses(getattr(priors, name), CALLS[name])
