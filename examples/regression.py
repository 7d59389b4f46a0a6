"""Recover a signal of 100,000 points from two million noisy, blurred readings, a chunk at a time.

Each reading mixes seven nearby points. A second-order random walk says that the signal is smooth,
and the evidence decides how smooth. No reading touches one stretch, where the interval widens.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp
from tqdm import tqdm

import gmrf

POINTS, CHUNKS, ROWS = 100_000, 20, 100_000
rng = np.random.default_rng(0)
place = np.arange(POINTS)
truth = np.sin(place / 40 + 3 * np.sin(place / 170)) * (1 + 0.5 * np.cos(place / 310))
starts = np.r_[:470, 560 : POINTS - 24]


def readings():
    columns = rng.choice(starts, (ROWS, 1)) + rng.integers(0, 25, (ROWS, 7))
    X = sp.csr_array(
        (rng.random(7 * ROWS), columns.ravel(), 7 * np.arange(ROWS + 1)), (ROWS, POINTS)
    )
    return X, 10 + X @ truth + rng.normal(scale=5, size=ROWS)


model = gmrf.BayesianRegression(prior=gmrf.priors.random_walk(POINTS, order=2))
for _ in tqdm(range(CHUNKS), unit="chunk"):
    model.partial_fit(*readings())

start = time.perf_counter()
mean, std = model.coef_, model.coef_std_
print(f"Variances, means and standard deviations: {time.perf_counter() - start:.1f} s")
print(f"Noise variance {model.noise_var_:.2f} (truly 25), intercept {model.intercept_:.2f} (10)")
print(f"Inside their 95% intervals: {np.mean(abs(mean - truth) < 1.96 * std):.1%}")

figure, ax = plt.subplots(figsize=(9, 3.5), layout="constrained")
shown = slice(1000)
gmrf.plot.band(pd.DataFrame({"mean": mean, "sd": std})[shown], ax=ax, legend=False)
ax.plot(truth[shown], "k--", linewidth=1, label="truth")
ax.set(xlabel=f"the first 1,000 of {POINTS:,} coefficients", ylabel="value", xlim=(0, 1000))
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig("regression.png", dpi=100)
print("Wrote regression.png")
