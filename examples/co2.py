"""Split the Mauna Loa CO₂ record into trend and season, fill its gaps, and forecast it.

python examples/co2.py [picture.png]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from gmrf import chains, plot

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


signal = weighted_sum(chain.observation[0])
season = weighted_sum(chain.observation[0] * np.char.startswith(chain.states, "seasonal"))

figure, ((top, gap), (growth, cycle)) = plt.subplots(2, 2, figsize=(10, 6), layout="constrained")
top.plot(co2["1990":], ".", color="0.3", markersize=1.5)
plot.band(states["level"]["1990":], ax=top, label="trend")
plot.band(forecast, ax=top, label="forecast").set(title="Five years ahead", ylabel="CO₂ (ppm)")
gap.plot(co2["1963-07":"1964-12"], ".", color="0.3", markersize=4)
plot.band(signal["1963-07":"1964-12"], ax=gap).set(title="The gap of 1964", ylabel="CO₂ (ppm)")
plot.band(states["slope"] * WEEKS_A_YEAR, ax=growth).set(title="Growth", ylabel="ppm a year")
plot.band(season["1997":], ax=cycle, legend=False).set(title="Season", ylabel="ppm")

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=80)
else:
    plt.show()
