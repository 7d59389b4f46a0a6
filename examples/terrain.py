"""Rebuild a real landscape from 5% of its cells, with the exact uncertainty of every cell."""

import time

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from scipy.optimize import minimize

import gmrf

truth = get_sample_data("jacksboro_fault_dem.npz")["elevation"][::-1].T  # metres, north up
kept = np.random.default_rng(0).random(truth.size) < 0.05
y = truth.ravel()[kept]
mesh, data = gmrf.Mesh.grid(truth.shape), {"y": y, "at": kept, "noise_var": 1.0}


def prior(log_parameters):
    reach, std = np.exp(log_parameters)
    return gmrf.priors.matern(mesh, range=reach, var=std**2).shift(y.mean())


start = time.perf_counter()
best = minimize(
    lambda p: -prior(p).log_evidence(**data), np.log([30, y.std()]), method="COBYQA", tol=0.01
)
chosen = time.perf_counter()
posterior = prior(best.x).observe(**data)
mean, std = posterior.mean(), posterior.std()
done = time.perf_counter()

error = (mean - truth.ravel())[~kept]
print("Range {:.0f} cells, standard deviation {:.0f} m".format(*np.exp(best.x)))
print(f"{best.nfev} evaluations of the evidence: {chosen - start:.1f} s")
print(f"Mean and standard deviation of {truth.size:,} cells: {done - chosen:.2f} s")
print(f"Hidden cells: root mean square error {np.sqrt(np.mean(error**2)):.1f} m")
print(f"Inside their 95% intervals: {np.mean(abs(error) < 1.96 * std[~kept]):.1%}")

figure, axes = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
heights = {"label": "elevation (m)", "vmin": truth.min(), "vmax": truth.max(), "cmap": "cividis"}
gmrf.plot.field(mesh, truth, axes[0, 0], **heights).set_title("Truth")
gmrf.plot.field(mesh, mean, axes[0, 1], **heights).set_title("Mean, from 5% of the cells")
gmrf.plot.field(mesh, std, axes[1, 0], label="metres").set_title("Standard deviation")
gmrf.plot.sparsity(posterior, axes[1, 1])
figure.savefig("terrain.png", dpi=100)
print("Wrote terrain.png")
