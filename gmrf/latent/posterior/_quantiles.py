"""Quantiles of many distributions at once, and mixtures of skewed normals."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gmrf._types import Floats, Ints
from gmrf.inference import bent

_TOLERANCE = 1e-3  # in Φ⁻¹ of the probability, before a last step of the secant
_MOST_STEPS = 200
_TINY = 1e-300
_COLUMNS = "estimate", "sd", "lower", "upper"


def quantile(
    cdf: Callable[[Floats, Ints], Floats],
    p: float,
    guess: Floats,
    scale: Floats,
    support: tuple[float, float] = (-np.inf, np.inf),
    discrete: bool = False,
) -> Floats:
    """The least x with ``cdf(x, rows) ≥ p`` in each row, by secants on Φ⁻¹ within a bracket."""
    rows, found = np.arange(len(guess)), np.empty(len(guess))
    low, high = np.full(len(rows), support[0] - discrete), np.full(len(rows), float(support[1]))
    x, slope = np.clip(np.rint(guess) if discrete else guess, *support), 1 / scale
    if not discrete and np.isfinite(support[0]):  # where there may be an atom
        x = np.where(cdf(low, rows) >= p, low, x)
    last_x = last_gap = np.full(len(rows), np.nan)
    for count in range(_MOST_STEPS):
        with np.errstate(all="ignore"):
            gap = ndtri(np.clip(cdf(x, rows), 0, 1)) - ndtri(p)
            low, high = np.where(gap < 0, x, low), np.where(gap < 0, high, x)
            secant = (gap - last_gap) / (x - last_x)
            slope = np.where((secant > 0) & (secant < np.inf), secant, slope)
            last_x, last_gap, x = x, gap, x - gap / slope
            outward = last_x - np.sign(gap) * scale[rows] * 2.0**count
            safe = np.where(np.isfinite(high - low), (low + high) / 2, outward)
            # Secants that creep along a flat stretch give way to bisection.
            trusted = (x >= low) & (x <= high) & np.isfinite(x) & (count < 6 or count % 2 == 0)
        if discrete:
            x = np.clip(np.ceil(np.where(trusted, x, safe)), low + 1, high - 1)
            done, found[rows] = ~(high - low > 1), high
        else:
            done = ~(np.abs(gap) > _TOLERANCE) | (safe == low) | (safe == high)
            found[rows] = np.where(trusted, x, np.where(np.isnan(gap), np.nan, last_x))
            x = np.where(trusted, x, safe)
        if done.all():
            break
        state = rows, x, low, high, slope, last_x, last_gap
        rows, x, low, high, slope, last_x, last_gap = (values[~done] for values in state)
    return found


class Mixtures(NamedTuple):
    """In each row, a mixture of normals that are bent to one skewness. Rows are the last axis."""

    weights: Floats
    mean: Floats
    sd: Floats
    skewness: Floats

    def at(self, j: int | Ints, z: Floats) -> Floats:
        """For each z, the value in every row under component j, or under a component each."""
        return self.mean[j] + self.sd[j] * bent(z[:, None], self.skewness)

    def average(self, values: Floats) -> Floats:
        return np.einsum("j,jr->r", self.weights, values)

    def pooled(self, mean: Floats, var: Floats) -> tuple[Floats, Floats]:
        """The mean and sd of anything, from its moments under each component."""
        with np.errstate(invalid="ignore", over="ignore"):
            total = self.average(mean)
            sd = np.sqrt(self.average(var + np.square(mean - total)))
        return total, np.where(np.isinf(total), np.inf, sd)

    def quantile(self, p: float) -> Floats:
        """That of the normals, moved as the bend moves a normal's."""

        def cdf(x: Floats, rows: Ints) -> Floats:
            return self.average(ndtr((x - self.mean[:, rows]) / (self.sd[:, rows] + _TINY)))

        (mean, sd), z = self.pooled(self.mean, self.sd**2), ndtri(p)
        end = mean + z * sd
        if len(self.weights) > 1 and len(end):
            end = np.where(sd > 0, quantile(cdf, p, end, sd + _TINY), end)
        return end + self.bend_at(z)

    def bend_at(self, z: float) -> Floats:
        return self.average(self.sd) * (bent(z, self.skewness) - z)

    def columns(self, level: float) -> list[Floats]:
        return [*self.pooled(self.mean, self.sd**2), *map(self.quantile, tails(level))]


def tails(level: float) -> tuple[float, float]:
    return (1 - level) / 2, (1 + level) / 2


def as_table(columns: Iterable[Floats], index: Any) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), index=index)
