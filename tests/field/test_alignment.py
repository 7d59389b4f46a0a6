"""pandas objects meet the variables by label."""

import numpy as np
import pandas as pd
import pytest

from gmrf import GMRF, priors
from tests.shapes import close


@pytest.mark.parametrize("labels", [[2020, 2021, 2022, 2023], None])
def test_a_series_with_integer_labels_follows_at(labels):
    g = priors.iid(4).relabel(labels)
    at = g.labels[1:]
    y = pd.Series([9.0, 5.0, 1.0], at[::-1])
    close(g.observe(y, at=at, noise_var=1).mean(at=at), [0.5, 2.5, 4.5])
    close(g.constrain(e=y, at=at).mean(at=at), [1, 5, 9])
    linked = priors.ar(4, 0.5).relabel(labels)
    close(linked.condition(at, y).mean(), [0.5])


def test_columns_of_one_shuffled_table_go_row_by_row():
    table = pd.DataFrame({"node": [1, 2, 0], "y": [5.0, 9.0, 1.0]}, index=[2, 0, 1])
    close(priors.iid(3).observe(table.y, at=table.node, noise_var=1).mean(), [0.5, 2.5, 4.5])
    with pytest.raises(ValueError, match="in another order"):
        priors.iid(3).observe(table.y, at=[1, 2, 0], noise_var=1)


def test_a_noise_covariance_and_a_null_space_follow_their_labels():
    g, y = priors.iid(2).relabel(["a", "c"]), pd.Series({"c": 9.0, "a": 5.0})
    R = pd.DataFrame([[2.0, 0.5], [0.5, 4.0]], list("ca"), list("ca"))
    expected = np.linalg.solve([[5.0, 0.5], [0.5, 3.0]], [5.0, 9.0])
    close(g.observe(y, noise_var=R).mean(), expected)
    P, null = [[4.0, -2.0], [-2.0, 1.0]], pd.DataFrame({"v": {"c": 2.0, "a": 1.0}})
    close(GMRF(P, labels=["a", "c"], null_space=null).constrain().cov(), np.linalg.pinv(P))
