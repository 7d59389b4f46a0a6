"""Split the Mauna Loa CO₂ record into trend and season, fill its gaps, and forecast it.

python examples/co2.py [picture.png]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gmrf import chains

WEEKS_A_YEAR = 365.25 / 7

co2 = pd.read_csv(Path(__file__).parent / "data" / "co2.csv", index_col=0, parse_dates=True)["co2"]

# A smooth trend, a season whose shape drifts, and short-lived weather.
chain = chains.trend(level_var=0) + chains.seasonal(WEEKS_A_YEAR, harmonics=3) + chains.ar(1)
chain = chain.fit(co2)
print(pd.Series(chain.parameters).to_string(), chain.fit_report, sep="\n")

smoothed = chain.smooth(co2)
states = smoothed.to_frame()
forecast = chain.forecast(co2, steps=round(5 * WEEKS_A_YEAR)).observation.to_frame()["co2"]


def weighted_sum(weights):
    """The smoothed mean and sd of ``weights @ state``."""
    sd = np.sqrt(weights @ smoothed.cov @ weights)
    return pd.DataFrame({"mean": smoothed.mean @ weights, "sd": sd}, co2.index)


def band(axes, frame, title, color="C0"):
    mean, reach = frame["mean"], 1.96 * frame["sd"]
    axes.fill_between(frame.index, mean - reach, mean + reach, color=color, alpha=0.3, linewidth=0)
    axes.plot(mean, color=color, linewidth=0.9)
    axes.set_title(title, loc="left", fontsize=10)


signal = weighted_sum(chain.observation[0])
season = weighted_sum(chain.observation[0] * np.char.startswith(chain.states, "seasonal"))

figure, ((top, gap), (growth, cycle)) = plt.subplots(2, 2, figsize=(10, 6), layout="constrained")
top.plot(co2["1990":], ".", color="0.3", markersize=1.5)
band(top, states["level"]["1990":], "")
band(top, forecast, "Trend and five-year forecast (ppm), with 95% bands", color="C1")
gap.plot(co2["1963-07":"1964-12"], ".", color="0.3", markersize=4)
band(gap, signal["1963-07":"1964-12"], "The gap of 1964 (ppm)")
gap.set_xticks(pd.date_range("1963-07", "1965-01", freq="6MS"))
band(growth, states["slope"] * WEEKS_A_YEAR, "Growth (ppm a year)")
band(cycle, season["1997":], "Season (ppm)")

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=80)
else:
    plt.show()
