"""The linear predictor at some rows, and what follows from it: tables and joint draws."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.inference import Likelihood
from gmrf.latent._design import evaluator
from gmrf.latent.posterior._mixture import MixturePosterior
from gmrf.latent.posterior._quantiles import as_table
from gmrf.latent.posterior._response import observation_columns, response_columns
from gmrf.latent.posterior._thresholds import without_intercept
from gmrf.latent.terms import EffectRows

_BLOCK = 2**22  # floats in an array over components and rows, or over rows and draws
_LEAST_WIDTH = 32  # the most that a row takes at a time, in components or quadrature nodes


class Prediction:
    """Of the ``kind`` "link", "response" or "observation", at the rows with this ``index``.

    They are those of ``frame``, or else of the fitted table. ``family`` is at the same rows.
    """

    def __init__(
        self,
        posterior: MixturePosterior,
        frame: pd.DataFrame | None,
        index: pd.Index,
        exclude: Collection[str],
        offset: Floats,
        family: Likelihood,
        kind: str,
    ) -> None:
        self._posterior, self._model, self._record = posterior, posterior.model, posterior.record
        self._frame, self._exclude, self._offset, self._family = frame, exclude, offset, family
        self._index, self._kind, self._matrix = index, kind, evaluator(frame)
        self._central = self._design_rows(self._record.theta)
        self._is_new = bool(self._central.fresh.any())

    def _rows(self, theta: Floats) -> EffectRows:
        """Only those at new levels or times depend on θ."""
        if not self._is_new or theta is self._record.theta:
            return self._central
        return self._design_rows(theta)

    def _design_rows(self, theta: Floats) -> EffectRows:
        rows = self._model.design.rows(self._frame, theta, self._exclude, self._matrix)
        on_link = self._kind == "link"
        return rows._replace(A=without_intercept(self._model, rows.A)) if on_link else rows

    def table(self, level: float) -> pd.DataFrame:
        step = _BLOCK // max(len(self._record.points), _LEAST_WIDTH)
        if len(self._record.points) < _LEAST_WIDTH and self._kind == "link":
            step *= _LEAST_WIDTH  # few components mean costly factors
        tops = range(0, max(len(self._offset), 1), step)
        parts = [self._columns(slice(top, top + step), level) for top in tops]
        return as_table(np.hstack(parts), self._index)

    def _columns(self, span: slice, level: float) -> list[Floats]:
        posterior, moments, central = self._posterior, [], self._central.A[span]
        for component in posterior.components():
            A, fresh = self._rows(component.theta)
            mean, var = posterior.moments(component, A[span] if self._is_new else central)
            moments.append((mean + self._offset[span], var + fresh[span]))
        eta = posterior.mixtures(central, *np.swapaxes(moments, 0, 1))
        if self._kind == "link" or not central.shape[0]:
            return eta.columns(level)
        family, own = self._family.take(span), self._model.split(self._record.points)[1]
        at_mode = self._record.method != "bayes"
        if self._kind == "observation":
            return observation_columns(eta, family, own, level)
        return response_columns(eta, family, own, level, at_mode)

    def draws(self, size: int, rng: np.random.Generator) -> Floats:
        """Independent and joint, one a row."""
        require_memory(8.0 * size * len(self._offset), f"Drawing {size:,} samples")
        draws, order, top = np.empty((size, len(self._offset))), rng.permutation(size), 0
        for theta, eta in self._predictors(size, rng) if draws.size else ():
            own = self._model.split(theta)[1]
            with np.errstate(over="ignore"):
                if self._kind == "response":
                    eta = self._family.expectation(eta, own)
                elif self._kind == "observation":
                    eta = self._family.draw(eta, own, rng)
            draws[order[top : (top := top + len(eta))]] = eta
        return draws

    def _predictors(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """Blocks of draws, each with its θ."""
        posterior, design, spread = self._posterior, self._model.design, self._record.spread
        step = max(_BLOCK // max(design.n, *design.A.shape, len(self._offset)), 8)
        counts = rng.multinomial(size, self._record.weights)
        for j in np.flatnonzero(counts):
            theta, mean, covariance, _ = component = posterior.component(int(j))
            A, skew = self._rows(theta).A, posterior.skew(component)
            for count in np.diff([*range(0, counts[j], step), counts[j]]).tolist():
                x = covariance.draw(count, rng)
                x = x if skew is None else skew.bend(x)
                if spread is not None:
                    x += spread @ rng.standard_normal((spread.shape[1], count))
                eta = (A @ x).T + (A @ mean + self._offset)
                if self._is_new:
                    assert self._frame is not None
                    eta += design.fresh_draws(
                        self._frame, theta, count, rng, self._exclude, self._matrix
                    )
                yield theta, eta
