"""Fit a folder of Parquet files through Dask, without ever holding all of its rows.

    python examples/out_of_core.py [FOLDER TARGET]

Every numeric column but TARGET is a feature. With no folder it makes one of four million rows.
"""

import argparse
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from tqdm import trange
from tqdm.dask import TqdmCallback

import gmrf


def write_trips(folder):
    """Trips whose fare is 3 + 1.8 a km + 0.4 a minute + 2.5 in the rain, and slowly rising."""
    rng, rows = np.random.default_rng(0), 100_000
    for day in trange(40, desc="Writing", unit="file"):
        elapsed, km = 86_400 * (day + rng.random(rows)), rng.gamma(2, 2, rows)
        minutes, rain = km * rng.uniform(2, 4, rows), rng.random(rows) < 0.2
        fare = 3 + 1.8 * km + 0.4 * minutes + 2.5 * rain + 1e-7 * elapsed + rng.normal(0, 2, rows)
        trips = {"time": 1.7e9 + elapsed, "km": km, "minutes": minutes, "rain": rain, "fare": fare}
        pd.DataFrame(trips).to_parquet(Path(folder) / f"day{day:02}.parquet")


def fit(folder, target):
    frame = dd.read_parquet(folder).select_dtypes(["number", "bool"])
    if target not in frame.columns:
        parser.error(f"the target must be one of the numeric columns {list(frame.columns)}")
    # Inside `with distributed.Client(...)`, the same call runs on a cluster.
    with TqdmCallback(desc="Fitting", unit="task"):
        model = gmrf.BayesianRegression().fit(frame.drop(columns=target), frame[target])
    table = pd.DataFrame({"estimate": model.coef_, "sd": model.coef_std_}, model.feature_names_in_)
    print(table.to_string(float_format="{:.4g}".format))
    print(f"Intercept {model.intercept_:.4g}, noise variance {model.noise_var_:.4g}")


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", nargs="?", type=Path)
parser.add_argument("target", nargs="?", default="fare")
arguments = parser.parse_args()
if arguments.folder is None:
    with tempfile.TemporaryDirectory() as made:
        write_trips(made)
        fit(made, "fare")
elif arguments.folder.exists():
    try:
        fit(arguments.folder, arguments.target)
    except ValueError as error:  # such as no Parquet files, or a missing value
        parser.exit(1, f"Cannot fit {arguments.folder}: {error}\n")
else:
    parser.error(f"there is no folder {arguments.folder}")
