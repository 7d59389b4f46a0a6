"""The function that a fit maximises.

With y = X δ + N(0, Σ) for flat first states δ, the diffuse likelihood has the factor |XᵀΣ⁻¹X|^−½.
Where free entries of F or H shape X, that grows without bound as X loses rank. The likelihood of
the other rows given the first ones, p(y) / p(first rows), does not: the factor cancels, and every
predictive variance is at least R. For an autoregression its maximum is conditional least squares.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetri

from gmrf._types import Bools, Floats
from gmrf.chains._model import StateSpace
from gmrf.chains.fitting._likelihood import ChainLikelihood
from gmrf.chains.fitting._shapes import FreeShape
from gmrf.chains.fitting._unknowns import FreeEntries, FreeVariances, Unknown
from gmrf.chains.forms import TimedChain
from gmrf.chains.kalman import Filter, Start

# With just as many values as flat states, the first rows can lose rank where the series does not.
_SPARE_VALUES = 2


class Objective:
    """The log-likelihood in the coordinates θ, given the first rows where that is needed.

    It is that of y / √scale, which is higher by ``log_jacobian``: the search judges rounding by the
    size of the value.
    """

    def __init__(
        self, chain: TimedChain, y: Floats, parts: Sequence[Unknown], scale: Floats
    ) -> None:
        model = chain.model
        conditional = _shapes_flat_paths(model, parts) or _damps_flat_state(model, parts, y)
        if conditional and model.flat.all() and not model.varying:
            # The state is as flat after empty rows, and their powers of F would lose its rank.
            y = y[np.isnan(y).all(axis=1).argmin() :]
        self.whole = ChainLikelihood(chain, y, parts)
        self.parameters = self.whole.parameters
        self.log_jacobian = float((len(y) - np.isnan(y).sum(axis=0)) @ np.log(scale)) / 2
        self.head: ChainLikelihood | _SquareRow | None = None  # the likelihood of the first rows
        if conditional:
            generic = self.whole.chain(self.generic(np.zeros(len(self.parameters))))
            rows = _first_rows(*generic.on_steps(), y)
            if len(rows) == 1 and np.isfinite(rows).sum() == model.flat.sum():
                self.head = _SquareRow(self.whole, rows)
            else:
                self.head = ChainLikelihood(chain, rows, parts)

    def variances(self, *fields: str) -> Bools:
        """The coordinates that are variances: all, or those in these fields."""
        chosen = np.zeros(len(self.parameters), bool)
        for part, span in self.whole.parts:
            if isinstance(part, FreeVariances):
                chosen[span] = not fields or part.fields[0] in fields
        return chosen

    def generic(self, theta: Floats) -> Floats:
        """A point nearby at which no free entry is zero, or equal to another."""
        moved = theta.copy()
        for part, span in self.whole.parts:
            if isinstance(part, FreeEntries):
                moved[span] += 0.1 * np.sin(np.arange(1, len(theta) + 1) ** 2)[span]
        return moved

    def value(self, theta: Floats) -> float:
        """−inf where the likelihood does not exist."""
        value = self.whole.value(theta) - (self.head.value(theta) if self.head else 0.0)
        return value + self.log_jacobian if np.isfinite(value) else -np.inf

    def __call__(self, theta: Floats, near: object) -> tuple[float, Floats, None, float]:
        value, gradient, _, rounding = self.whole(theta)
        if self.head is not None:
            of_head = self.head(theta)
            value, gradient = value - of_head[0], gradient - of_head[1]
        return value + self.log_jacobian, gradient, None, rounding


class _SquareRow:
    """A first row with one value for each flat state has the density 1 / |det H|, on those."""

    def __init__(self, whole: ChainLikelihood, y: Floats) -> None:
        self.y, self._H = y, whole.model.observation[:1]
        self._block = np.ix_(np.isfinite(y[0]), whole.model.flat)
        self._parts = [(part, span) for part, span in whole.parts if "observation" in part.fields]

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        (_, p, k), gradient = self._H.shape, np.zeros(len(theta))
        arrays = {"observation": self._H, "observation_offset": np.zeros(p)}
        slopes = {"observation": np.zeros((p, k)), "observation_offset": np.zeros(p)}
        for part, span in self._parts:
            part.write(theta[span], arrays)
        LU, pivots, singular = dgetrf(arrays["observation"][0][self._block])
        if singular:
            return math.inf, gradient
        slopes["observation"][self._block] = -dgetri(LU, pivots)[0].T
        for part, span in self._parts:
            gradient[span] = part.slope(theta[span], arrays, slopes)
        return -sum(math.log(abs(x)) for x in LU.diagonal().tolist()), gradient

    def value(self, theta: Floats) -> float:
        return self(theta)[0]


def _shapes_flat_paths(model: StateSpace, parts: Sequence[Unknown]) -> bool:
    """Whether a free entry of F or H multiplies a state that a flat one reaches."""
    matrices = [part for part in parts if isinstance(part, FreeEntries) and part.mask.ndim == 2]
    if not matrices:
        return False
    reached, links = model.flat, np.logical_or.reduce(model.transition)
    for _ in range(model.k - np.count_nonzero(reached)):
        reached = reached | links[:, reached].any(axis=1)
    return any(part.mask[:, reached].any() for part in matrices)


def _damps_flat_state(model: StateSpace, parts: Sequence[Unknown], y: Floats) -> bool:
    """Whether a free damping shrinks a flat state before the first value."""
    shapes = [one for part in parts if isinstance(part, FreeShape) for one in part.named]
    damped = any(one.kind == "damping" and model.flat[one.first] for one in shapes)
    return damped and bool(np.isnan(y[0]).all())


def _first_rows(model: StateSpace, start: Start, y: Floats) -> Floats:
    """y as far as it determines the flat states, with NaN for the rows that add nothing to that."""
    run, seen, rows = Filter(model, start), np.count_nonzero(~np.isnan(y), axis=1), []
    run.consume(y[: model.k])
    if run.undetermined:  # before the rows are taken one at a time
        run.consume(y[model.k :])
        run.require_determined()
    run = Filter(model, start)
    while before := run.undetermined:
        run.consume(y[run.steps : run.steps + 1])
        rows += [run.steps - 1] * (run.undetermined < before)
    # By Cayley and Hamilton, complete rows of a constant chain lose rank only with the series.
    varying = {"transition", "observation"}.intersection(model.varying)
    if varying or not model.flat.all() or seen[rows].sum() < model.p * (rows[-1] + 1 - rows[0]):
        later = iter(run.steps + np.flatnonzero(seen[run.steps :])[:_SPARE_VALUES])
        while seen[rows].sum() < model.flat.sum() + _SPARE_VALUES and (row := next(later, None)):
            rows.append(row)
    head = np.full((rows[-1] + 1, model.p), np.nan)
    head[rows] = y[rows]
    return head
