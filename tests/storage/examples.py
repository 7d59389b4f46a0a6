"""Small objects of every kind. ``version_1`` holds each, as that version of the format wrote it."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import scipy.sparse as sp

import gmrf
from gmrf import BayesianRegression, chains, priors

SERIES = np.sin(np.arange(30.0) ** 2) + np.arange(30) / 5
X = np.cos(np.arange(60.0) ** 2).reshape(20, 3) + np.array([0, 0, 100])
Y = X @ [1.0, -2.0, 0.5] + SERIES[:20] / 4
LABELS = ["Ås", 7, ("t", 2.5), pd.Timestamp("2020-01-02 03:04", tz="UTC"), None]
LABEL_SETS = [
    [5, -3, 2**62],
    [2**80, -1],
    ["", "a\0", "01001", "東京🗼", "\ud800", "x" * 300],
    [1, "1", (1,), ((1,),), (), 1.5, -np.inf, b"\xff", None, (True, None), 2j],
    [frozenset({1, "a"}), frozenset(), Decimal("1.10"), Fraction(1, 3), UUID(int=5)],
    [dt.date(2020, 1, 2), dt.time(3, 4), dt.timedelta(-1, 2, 3), dt.datetime(2020, 1, 2, 3)],
    [dt.datetime(2020, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Oslo"))],
    [(np.datetime64("2020-01"), np.timedelta64(3, "D"))],
    pd.date_range("2020-10-25", periods=5, freq="h", tz="Europe/Oslo"),
    pd.date_range("2020", periods=3, freq="ns"),
    pd.date_range("1066-10-14", periods=3, unit="s", tz=dt.timezone(dt.timedelta(hours=2))),
    pd.period_range("2020", periods=3, freq="Q"),
    pd.period_range("2020", periods=3, freq="M"),
    pd.timedelta_range(0, periods=3, freq="ns"),
    pd.interval_range(0.0, 1.0, 4),
    pd.MultiIndex.from_product([["a", "b"], pd.date_range("2020", periods=2)]),
]
EVERY_LABEL = [label for labels in LABEL_SETS for label in labels]


def streamed():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = BayesianRegression(prior=priors.ar(3, [0.5]), forgetting=0.95).fit(frame[:15], Y[:15])
    assert model.coef_.shape == (3,)  # a read reduces the rows so far to sums
    return model.partial_fit(frame[15:], Y[15:])


EXAMPLES = {
    "intrinsic": lambda: priors.random_walk(5, order=2).relabel(LABELS).constrain(),
    "marginal": lambda: (
        priors.random_walk(6)
        .observe([1.0, 2.0], at=[0, 4], noise_var=0.5)
        .constrain([[1, 1]], [3.0], at=[1, 2])
        .marginal([4, 2, 1])
        .shift(1.0)
    ),
    "labels": lambda: priors.iid(len(EVERY_LABEL)).relabel(EVERY_LABEL),
    "moments": lambda: gmrf.Moments([1.0, 2.0], [[2.0, 1.0], [1.0, 3.0]], labels=["a", "b"]),
    "chain": lambda: chains.constant_velocity(1 + np.arange(40) % 3) + chains.ar([0.5, -0.2]),
    "streamed": streamed,
    "robust": lambda: BayesianRegression(np.inf, noise_df=4).fit(sp.csr_array(X), Y),
}


def answers(value):
    """Numbers that depend on all that it holds."""
    if isinstance(value, gmrf.MarkovChain):
        smoothed = value.smooth(SERIES)
        return [smoothed.mean, smoothed.var, smoothed.loglik]
    if isinstance(value, BayesianRegression):
        return [value.coef_, value.intercept_, value.coef_std_, value.log_evidence_]
    return [value.mean(), value.cov(), value.logpdf(value.mean())]


def assert_same_answers(a, b, tolerance=1e-10):
    assert type(a) is type(b)
    for ours, theirs in zip(answers(a), answers(b), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
