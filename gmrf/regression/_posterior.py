"""What follows from the rows and the settings, each part worked out when it is first read."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._errors import NotPositiveDefiniteError
from gmrf._labels import Labels
from gmrf._types import Floats, Seed
from gmrf.field import GMRF
from gmrf.linalg import Symmetric
from gmrf.regression._evidence import Variances, learn, log_evidence
from gmrf.regression._rows import Rows, shifted, stacked
from gmrf.regression._settings import Prior, Settings
from gmrf.regression._store import Store
from gmrf.regression._system import DirectSystem, Solution, System

_BLOCK = 2**23  # entries of X shifted at a time
_MOST_AT_ONCE = 32  # new rows that an update takes; each costs a solve


class Posterior:
    """Its inputs never change: more rows give another one."""

    # A solution without the newest rows, those rows, and how many more its factor will take.
    _earlier: tuple[Solution, tuple[Rows, ...], int] | None = None

    def __init__(
        self, settings: Settings, store: Store, columns: Labels, prior: Prior | None = None
    ) -> None:
        self.settings, self.store, self.columns = settings, store, columns
        self.prior = prior or Prior(settings, columns)

    def __getstate__(self) -> dict[str, Any]:
        """Factors are left behind. Variances are kept, so they are not learned twice."""
        derived = ("system", "field", "_solved", "_earlier")
        state = {name: value for name, value in vars(self).items() if name not in derived}
        return state | {"store": replace(self.store)}

    def on(self, store: Store) -> "Posterior":
        """The same model of other rows."""
        return Posterior(self.settings, store, self.columns, self.prior)

    def plus(self, rows: Rows) -> "Posterior":
        settings, after = self.settings, self.on(self.store.plus(rows))
        if settings.learns or settings.forgetting < 1:
            return after
        earlier = self._earlier
        if "_solved" in vars(self):
            earlier = self._solved[0], (), self._solved[1]
        if earlier is not None:
            solution, waiting, room = earlier
            new = len(rows.y) + sum(len(batch.y) for batch in waiting)
            if new <= min(room, _MOST_AT_ONCE):
                after._earlier = solution, (*waiting, rows.copied()), room
        return after

    @cached_property
    def system(self) -> System:
        return DirectSystem(self.store.statistics, self.prior, self.settings.engine)

    @property
    def method(self) -> str:
        updates = self._earlier is not None or "_solved" in vars(self)
        return "direct" if updates and "system" not in vars(self) else self.system.method

    @property
    def count(self) -> float:
        """The n of the evidence."""
        return self.system.sums.weight

    @cached_property
    def variances(self) -> Variances:
        settings = self.settings
        if settings.prior_var is not None and settings.noise_var is not None:
            return Variances(settings.prior_var, settings.noise_var)
        variances, solution = learn(self.system, settings, self.count)
        variances.warn()
        self._solved = solution, 0
        return variances

    @cached_property
    def _solved(self) -> tuple[Solution, int]:
        """The solution, and how many more rows its factor will take as an update."""
        variances, earlier = self.variances, self._earlier
        if "_solved" in vars(self):  # learning the variances left it
            return self._solved
        if earlier is not None:
            solution, waiting, room = earlier
            rows = stacked(waiting)
            try:
                return _updated(solution, rows), room - len(rows.y)
            except NotPositiveDefiniteError:
                pass  # the rows swamp the old offsets, and the statistics choose new ones
        solution = self.system.solve(variances.noise / variances.prior)
        return solution, solution.factor._most_rank

    @property
    def solution(self) -> Solution:
        return self._solved[0]

    @property
    def coef(self) -> Floats:
        return self.solution.mean[: self.prior.d].copy()

    @property
    def intercept(self) -> float:
        if not self.settings.fit_intercept:
            return 0.0
        return float(self.solution.mean_at(np.zeros(self.prior.d), 0.0)[-1])

    def coef_var(self) -> Floats:
        unscaled = self.solution.factor.inverse_diagonal()[: self.prior.d]
        return self.variances.noise * np.maximum(unscaled, 0)

    def log_evidence(self) -> float:
        return log_evidence(self.system, self.solution, self.variances.noise, self.count)

    @cached_property
    def field(self) -> GMRF:
        system, solution, noise = self.system, self.solution, self.variances.noise
        natural, sums = system.natural(solution.ratio), system.sums
        level = np.zeros(system.n)
        level[system.d :] = sums.y_offset
        J = system.b + system.times(level) + solution.ratio * system.padded(self.prior.J)
        P = Symmetric(natural.matrix.pattern, natural.matrix.values / noise)
        # Solving again from J would lose the digits that shifting y has saved.
        mean = solution.mean_at(sums.x_offset, 0.0)
        centre = None if self.prior.is_constrained else mean
        return GMRF._of(replace(natural, matrix=P, J=J / noise, centre=centre))

    def predict(self, X: Any) -> Floats:
        return predict(self.solution, X)

    def predictive_var(self, X: Any) -> Floats:
        """zᵀP⁻¹z for each row."""
        solution, ones = self.solution, self.settings.fit_intercept
        blocks = [X] if sp.issparse(X) else _blocks(X)
        forms = [solution.factor._forms(shifted(B, solution.x_offset, ones)) for B in blocks]
        return self.variances.noise * np.maximum(np.concatenate(forms), 0)

    def sample(self, size: int | None, rng: Seed) -> Floats:
        solution, d = self.solution, self.prior.d
        draws = solution.factor.sample(size, rng) * np.sqrt(self.variances.noise) + solution.mean
        if self.settings.fit_intercept:
            draws[..., d] += solution.y_offset - draws[..., :d] @ solution.x_offset
        return draws


def predict(solution: Solution, X: Any) -> Floats:
    d, offset = X.shape[1], solution.x_offset
    coef, level = solution.mean[:d], solution.mean[d:].sum()
    if sp.issparse(X):
        return shifted(X, offset) @ coef + level + solution.y_offset
    products = [(B - offset if offset.any() else B) @ coef for B in _blocks(X)]
    return np.concatenate(products) + level + solution.y_offset


def _blocks(X: Floats) -> list[Floats]:
    step = max(_BLOCK // X.shape[1], 1)
    return [X[top : top + step] for top in range(0, len(X), step)]


def _updated(solution: Solution, rows: Rows) -> Solution:
    """A ← A + ZᵀWZ, and then θ ← θ + A⁻¹ZᵀW(y − Zθ)."""
    Z = sp.csr_array(shifted(rows.X, solution.x_offset, len(solution.mean) > rows.X.shape[1]))
    pull = Z.T @ (rows.weights * (rows.y - solution.y_offset - Z @ solution.mean))
    root = Z.data * np.repeat(np.sqrt(rows.weights), np.diff(Z.indptr))
    factor = solution.factor.update(sp.csc_array((root, Z.indices, Z.indptr), Z.shape[::-1]))
    return solution._replace(factor=factor, mean=solution.mean + factor._solve(pull[:, None])[:, 0])
