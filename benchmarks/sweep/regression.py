"""``BayesianRegression``, on dense rows and on a sparse band."""

import copy

import numpy as np
import pandas as pd

from benchmarks.regression import band, with_target
from benchmarks.sweep._table import Job, strings, table
from gmrf import BayesianRegression, priors


def jobs_on(X, y, named):
    d, few = X.shape[1], slice(0, 10)
    walk = priors.random_walk(d).constrain()
    if named:
        dense = isinstance(X, np.ndarray)
        X = pd.DataFrame(X, columns=strings(d)) if dense else X
        walk = walk.relabel(strings(d))

    def fit(*variances, **options):
        return BayesianRegression(*variances, **options).fit(X, y)

    def solved():
        model = fit(1.0, 1.0)
        model.coef_  # noqa: B018
        return (model,)

    shared = solved()
    yield Job("fit, coef_", lambda: fit(1.0, 1.0).coef_)
    yield Job("fit, learning the variances", lambda: fit().coef_)
    yield Job("fit under a constrained walk", lambda: fit(prior=walk).coef_)
    yield Job("fit with forgetting", lambda: fit(1.0, 1.0, forgetting=0.9999).coef_)
    yield Job("fit with noise_df", lambda: fit(1.0, 1.0, noise_df=8).row_weights_)
    yield Job("fit by iterating", lambda: fit(1.0, 1.0, method="iterative").coef_)
    yield Job("fit by iterating, and learning", lambda: fit(method="iterative").coef_)
    yield Job(
        "estimate_coef_std(16), by iterating",
        lambda: fit(1.0, 1.0, method="iterative").estimate_coef_std(16, 0),
    )
    yield Job("coef_std_", lambda m: m.coef_std_, solved)
    yield Job("posterior_", lambda m: m.posterior_.labels[0], solved)
    for name, run in {
        "partial_fit of 10 rows, coef_": lambda m: m.partial_fit(X[few], y[few]).coef_,
        "remove 10 rows, coef_": lambda m: m.remove(X[few], y[few]).coef_,
        "merge, coef_": lambda m: m.merge(*shared).coef_,
        "predict 10 rows": lambda m: m.predict(X[few]),
        "predict": lambda m: m.predict(X),
        "predict with std": lambda m: m.predict(X, return_std=True),
        "predict_loo": lambda m: m.predict_loo(X, y),
        "sample_coef(20)": lambda m: m.sample_coef(20, 0),
        "log_evidence_, intercept_, x_offset_": lambda m: (
            m.log_evidence_,
            m.intercept_,
            m.x_offset_,
        ),
    }.items():
        yield Job(name, run, lambda: (copy.copy(*shared),))


def dense(n, named):
    rng = np.random.default_rng(0)
    return jobs_on(*with_target(rng.normal(size=(n, 30)), rng), named)


def sparse(n, named):
    return jobs_on(*band(n, max(n // 10, 30)), named)


def main():
    table("Dense regression on 30 features, by rows", dense, 100, 20_000)
    table("A band with a feature for ten rows, by rows", sparse, 300, 20_000)


if __name__ == "__main__":
    main()
