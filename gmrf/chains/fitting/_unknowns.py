"""The kinds of thing that a fit can move, each on a scale where a step of one is large.

Each writes its coordinates θ into a dict of the model's arrays, replacing and never changing them,
and turns the gradient in those arrays into one in θ. θ = 0 is the guess from the data: the search's
steps grow with its distance from zero, which must not depend on units.

The chain's own values are the other start. But those of exactly 0 or 1 are placeholders, with no
units, and the guess takes their place.
"""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from gmrf._types import Bools, Floats
from gmrf.chains._covariance import require_definite, standardized
from gmrf.chains._parameters import NamedValue
from gmrf.inference import EXP, IDENTITY, TANH, Parameter, autoregression, partial_correlations

Arrays: TypeAlias = dict[str, Floats]

OFFSETS = {"transition": "transition_offset", "observation": "observation_offset"}

_STEP = 1e-30  # an imaginary step gives a derivative without a difference, so exact to rounding
_MOST_CORRELATION = 0.999  # at a start, so that tanh has a slope
NEARLY_ONE = 9.0  # tanh of it is 1 − 3e-8


class Unknown(ABC):
    fields: tuple[str, ...]  # of the gradient that it reads
    parameters: list[Parameter]
    exact = True  # whether it has a `slope`; otherwise the likelihood is differenced

    def values(self, theta: Floats) -> dict[str, Any]:
        """Those of `MarkovChain.parameters` that it sets."""
        return {}

    @abstractmethod
    def write(self, theta: Floats, arrays: Arrays) -> None: ...

    def slope(self, theta: Floats, arrays: Arrays, slopes: Arrays) -> Floats:
        raise NotImplementedError


def correlations(names: list[str], origin: Floats) -> list[Parameter]:
    return [
        Parameter(name, TANH._replace(origin=x), 0.0, -NEARLY_ONE - x, NEARLY_ONE - x, others=(0,))
        for name, x in zip(names, origin.tolist(), strict=True)
    ]


class FreeVariances(Unknown):
    """Each is a factor on the variances of its members, which keeps their correlations.

    ``members`` is 1 where a parameter, by row, has a state or a series, by column.
    """

    def __init__(
        self,
        names: list[str],
        fields: tuple[str, ...],
        members: Floats,
        values: Floats,
        guess: Floats,
        span: float,
    ) -> None:
        self.fields, self.members, self.origin, self.given = fields, members, guess, values
        self.parameters = [
            Parameter(name, EXP._replace(origin=x), 0.0, -span, 30, others=(-x * (value != 1),))
            for name, x, value in zip(names, guess.tolist(), values.tolist(), strict=True)
        ]

    def values(self, theta: Floats) -> dict[str, Any]:
        found = (np.exp(self.origin + theta) * self.given).tolist()
        return {one.name: value for one, value in zip(self.parameters, found, strict=True)}

    def write(self, theta: Floats, arrays: Arrays) -> None:
        scale = np.exp((self.origin + theta).dot(self.members) / 2)
        for field in self.fields:
            arrays[field] = arrays[field] * (scale[:, None] * scale)

    def slope(self, theta: Floats, arrays: Arrays, slopes: Arrays) -> Floats:
        k = self.members.shape[1]
        terms = [(slopes[f] * arrays[f][: len(slopes[f])]).reshape(-1, k) for f in self.fields]
        return self.members.dot(np.concatenate(terms).sum(axis=0))


class FreeCoefficients(Unknown):
    """An autoregression's partial correlations, through tanh, so that it stays stationary."""

    fields = ("transition", "transition_var", "stationary_var")

    def __init__(self, parameter: NamedValue) -> None:
        self.first, self.states = parameter.first, slice(parameter.first, parameter.last)
        partial = partial_correlations(np.atleast_1d(parameter.value).tolist())
        assert partial is not None
        self.name, self.origin = parameter.name, np.arctanh(partial)
        # Without memory it would be one more white noise, and the fit would start on a ridge.
        self.origin[0] += 0.0 if partial.any() else 0.5
        self.parameters = correlations([self.name] * len(partial), self.origin)

    def values(self, theta: Floats) -> dict[str, Any]:
        return {self.name: tuple(autoregression(np.tanh(self.origin + theta))[0].tolist())}

    def write(self, theta: Floats, arrays: Arrays) -> None:
        steps = 1j * _STEP * np.eye(len(theta))
        self._moved = coef, var, cov = autoregression(np.tanh(self.origin + theta + steps))
        F, Q, P = (arrays[field].copy() for field in self.fields)
        i, states = self.first, self.states
        F[:, i, states] = coef[0].real
        scale = np.sqrt(P[i, i] / Q[0, i, i] * var[0].real)  # keeps the innovation's correlations
        Q[:, i] *= scale
        Q[:, :, i] *= scale
        P[states, states] = P[i, i] * cov[0].real
        arrays.update(zip(self.fields, (F, Q, P), strict=True))

    def slope(self, theta: Floats, arrays: Arrays, slopes: Arrays) -> Floats:
        (coef, var, cov), i, states = self._moved, self.first, self.states
        F, Q, P = (slopes[field] for field in self.fields)
        by_log_var = (Q[:, i] * arrays["transition_var"][:, i]).sum()
        by_cov = arrays["stationary_var"][i, i] * P[states, states]
        total = coef @ F[i, states] + by_log_var * np.log(var) + (cov * by_cov).sum(axis=(1, 2))
        return total.imag / _STEP


class FreeEntries(Unknown):
    """Entries of a matrix or an offset, each changed by the same amount at all steps.

    A matrix moves about the states ``pivot[i]`` in its row i: the row's offset
    takes up the change there. Far from zero, the two could otherwise hardly be told apart.
    """

    def __init__(
        self,
        field: str,
        mask: Bools,
        values: Floats,
        move: Floats,
        unit: Floats,
        pivot: Floats | None,
    ) -> None:
        self.pivot = pivot if pivot is not None and pivot.any() else None
        self.fields = (field,) if self.pivot is None else (field, OFFSETS[field])
        self.mask, self.unit = mask, (unit * mask)[mask]
        self.origin, own = (move * mask)[mask] / self.unit, values[..., mask]
        given = bool(((own != 0) & (own != 1)).any())
        self.parameters = [
            Parameter(
                f"{field}{at}", IDENTITY._replace(scale=u, origin=x), 0.0, others=(-x * given,)
            )
            for at, u, x in zip(np.argwhere(mask).tolist(), self.unit, self.origin, strict=True)
        ]

    def write(self, theta: Floats, arrays: Arrays) -> None:
        change = np.zeros(self.mask.shape)
        change[self.mask] = (self.origin + theta) * self.unit
        arrays[self.fields[0]] = arrays[self.fields[0]] + change
        if self.pivot is not None:
            arrays[self.fields[1]] = arrays[self.fields[1]] - (change * self.pivot).sum(axis=1)

    def slope(self, theta: Floats, arrays: Arrays, slopes: Arrays) -> Floats:
        slope = slopes[self.fields[0]]
        if self.pivot is not None:
            slope = slope - slopes[self.fields[1]][:, None] * self.pivot
        return slope[self.mask] * self.unit


class FreeCorrelations(Unknown):
    """Correlations within a covariance, through tanh, and the same at all steps.

    Where whole blocks are free, tanh θ[i, j] is the partial correlation of i and j given the
    variables before i. Every θ is then valid, and a singular maximum lies on a bound.
    """

    def __init__(self, name: str, field: str, stack: Floats, mask: Bools) -> None:
        self.fields = (field, name)
        std, corr = standardized(stack)
        noisy, self.eye = std.max(axis=0) > 0, np.eye(len(mask))
        free = np.triu(mask | mask.T, 1) & noisy & noisy[:, None]
        self.i, self.j = np.nonzero(free)
        names = [f"{name}[{i}, {j}]" for i, j in zip(self.i, self.j, strict=True)]
        block = free | free.T | (self.eye > 0)
        outside = ~block & (block.sum(axis=1) > 1)
        self.partial = bool((block @ block == block).all() and not corr[:, outside].any())
        given = np.clip(corr[0], -_MOST_CORRELATION, _MOST_CORRELATION)
        if self.partial:
            within = np.where(free | free.T, corr[0], self.eye)
            least = np.linalg.eigvalsh(within)[0]
            shrink = 1.0 if least > 1 - _MOST_CORRELATION else _MOST_CORRELATION
            L = np.linalg.cholesky(shrink * within + (1 - shrink) * self.eye)
            rest = np.sqrt(np.cumsum(L[:, ::-1] ** 2, axis=1)[:, ::-1])
            given = (L / np.where(rest > 0, rest, 1.0)).T
        self.origin = np.arctanh(given[self.i, self.j])
        self.parameters = correlations(names, self.origin)

    def _scales(self, stack: Floats) -> Floats:
        return np.sqrt(stack[:, self.i, self.i]) * np.sqrt(stack[:, self.j, self.j])

    def _factor(self, theta: Floats) -> tuple[Floats, Floats]:
        """The Cholesky factor L = z c of the correlations, and c[j, i] = Π sech θ[m, j], m < i."""
        z, sech = self.eye.copy(), np.ones_like(self.eye)
        z[self.j, self.i] = np.tanh(self.origin + theta)
        sech[self.j, self.i] = 1 / np.cosh(self.origin + theta)
        c = np.cumprod(sech, axis=1) / sech
        return z * c, c

    def write(self, theta: Floats, arrays: Arrays) -> None:
        field, i, j = self.fields[0], self.i, self.j
        corr = np.tanh(self.origin + theta)
        if self.partial:
            L = self._factor(theta)[0]
            corr = (L @ L.T)[i, j]
        arrays[field] = cov = arrays[field].copy()
        cov[:, i, j] = cov[:, j, i] = corr * self._scales(cov)
        strictly = field == "noise_var" and bool(cov.diagonal(0, 1, 2).all())
        require_definite(cov, field, range(cov.shape[1]), strictly=strictly)

    def slope(self, theta: Floats, arrays: Arrays, slopes: Arrays) -> Floats:
        i, j, x = self.i, self.j, self.origin + theta
        slope = slopes[self.fields[0]][:, i, j]
        total = 2 * (slope * self._scales(arrays[self.fields[0]])[: len(slope)]).sum(axis=0)
        if not self.partial:
            return total / np.cosh(x) ** 2
        (L, c), by_corr = self._factor(theta), np.zeros_like(self.eye)
        by_corr[i, j] = by_corr[j, i] = total
        by_L = by_corr @ L
        onwards = np.cumsum((by_L * L)[:, ::-1], axis=1)[:, ::-1]  # which sech θ[i, j] multiplies
        return (by_L * c)[j, i] / np.cosh(x) ** 2 - np.tanh(x) * onwards[j, i + 1]
