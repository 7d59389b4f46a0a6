"""What follows from the rows and the settings, each part worked out when it is first read."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from gmrf._cached import cached_property
from gmrf._checks import as_count, as_generator
from gmrf._errors import ConvergenceError, listing
from gmrf._labels import Labels
from gmrf._memory import require_memory
from gmrf._types import Floats, Seed
from gmrf.field import GMRF
from gmrf.linalg import IterativeSolver, SampledForms, Symmetric
from gmrf.regression._choice import CHEAP_FLOPS, factor_cost, may_factorize, system_for
from gmrf.regression._formed import FormedSystem
from gmrf.regression._prior import Prior
from gmrf.regression._settings import Settings
from gmrf.regression._solution import MOST_NEW_ROWS, Linear, Solution, UnavailableError
from gmrf.regression._system import System
from gmrf.regression.data import Batch, Coding, Statistics, Store, Unseen, row_blocks, stacked
from gmrf.regression.variances import LESS_OF_Y, Variances, evidence_at, learn

_UPDATES_PAY = 3e6  # flops; a smaller factor is made again sooner than it is updated
# Of one less a leverage: where dividing by it would magnify a solve's error, and its own rounding.
_REFINE_BELOW, _LEAST_REST = {"direct": 1e-5, "iterative": 1e-2}, 1e-11
_FAR = 100  # standard deviations from zero, at which a column costs P four digits
_FEW_SOLVES = 4  # by iteration, which no factor is worth making for
FIXED_DRAWS: Any = object()  # in place of a seed
_FIXED_SAMPLES, _FIXED_SEED = 32, 0x5EED
_DERIVED = {"system", "field", "_is_costly", "solution", "exact", "sampled", "_earlier", "leader"}


class Posterior:
    """Its inputs never change: more rows give another one."""

    _earlier: tuple[Solution, tuple[Batch, ...]] | None = None  # and the rows that it lacks
    leader: "Posterior | None" = None  # another target's, with the same precision
    targets: Labels | None = None  # if there are several
    _streams = False  # whether it is read after every few rows

    def __init__(
        self, settings: Settings, store: Store, coding: Coding, prior: Prior | None = None
    ) -> None:
        self.settings, self.store, self.coding = settings, store, coding
        self.prior = prior or Prior(settings, coding)

    def __getstate__(self) -> dict[str, Any]:
        """Factors are left behind. The variances are learned first, so that no copy has to."""
        found, state = self.learned_if_possible(), vars(self).copy()
        state = {name: value for name, value in state.items() if name not in _DERIVED}
        if found is not None:
            state["learned"] = found[0], None
        return state | {"store": replace(self.store)}

    @property
    def parts(self) -> list["Posterior"]:
        """One for each target."""
        return [self]

    def like(self, *arguments: Any) -> Self:
        """Another of this kind, with the same targets."""
        other = type(self)(*arguments)
        other.targets = self.targets
        return other

    def on(self, store: Store) -> Self:
        """The same model of other rows."""
        return self.like(self.settings, store, self.coding, self.prior)

    def under(self, coding: Coding) -> "Posterior":
        """With more levels, which no row has had yet."""
        if coding is self.coding:
            return self
        return self.like(self.settings, self.store_under(coding), coding)

    def store_under(self, coding: Coding) -> Store:
        if coding is self.coding or not coding.levels:
            return self.store
        return self.store.placed(self.coding.places_in(coding), coding.width)

    def sums_by_target(self) -> list[Statistics]:
        return [self.store.statistics]

    def plus(self, rows: Batch) -> "Posterior":
        after = self.on(self.store.plus(rows))
        return after if self.prior.learns else self.continued(after, rows)

    def continued(self, after: "Posterior", rows: Batch) -> "Posterior":
        """``after`` has these rows more, and the same variances. It may update this factor."""
        solution = vars(self).get("exact") or vars(self).get("solution")
        earlier = (solution, ()) if solution else self._earlier
        after._streams = earlier is not None and len(rows.y) <= MOST_NEW_ROWS
        if earlier is not None and earlier[0].solver.work > _UPDATES_PAY:
            waiting: tuple[Batch, ...] = earlier[1]
            if sum(len(batch.y) for batch in (*waiting, rows)) <= MOST_NEW_ROWS:
                after._earlier = earlier[0], (*waiting, rows.copied())
        return after

    def can_update(self, count: int) -> bool:
        """Whether so many more rows are best added by updating a factor."""
        return (
            count <= MOST_NEW_ROWS and not self._is_costly and self.exact.solver.work > _UPDATES_PAY
        )

    @property
    def searches(self) -> bool:
        """Whether the variances are yet to be learned from the system."""
        return self.prior.learns

    @cached_property
    def system(self) -> System:
        if self._earlier is not None:  # a model that has a factor goes on with one
            return self._direct_system()
        return system_for(
            self.settings, self.store, self.prior, reused=self.searches or self._streams
        )

    @property
    def method(self) -> str:
        return "direct" if self._earlier is not None else self.system.method

    @property
    def count(self) -> float:
        """The n of the evidence."""
        return self.system.sums.weight

    @cached_property
    def learned(self) -> tuple[Variances, Solution | None]:
        """The variances without their warning, and the solution if a search left one."""
        if not self.prior.learns:
            given = self.settings.prior_var if self.prior.groups is None else self.prior.given
            return Variances(given, self.settings.noise_var or 1.0), None
        return learn(self.system, self.settings, self.count)

    def learned_if_possible(self) -> tuple[Variances, Solution | None] | None:
        """None for a model that would raise when read, as it may until more rows arrive."""
        try:
            return self.learned
        except (ValueError, np.linalg.LinAlgError, MemoryError):
            return None

    @cached_property
    def variances(self) -> Variances:
        variances = self.learned[0]
        variances.warn()
        return variances

    @property
    def noise(self) -> float:
        """``noise_var``, for results that scale with it. The mean needs only λ."""
        if not self.variances.resolved:
            raise UnavailableError(
                "The noise is lost in the rounding of y, so noise_var is unknown, and so are the "
                f"results that scale with it. {LESS_OF_Y} Or give noise_var."
            )
        return self.variances.noise

    @property
    def ratio(self) -> Any:
        """λ."""
        return self.prior.ratio(self.variances.prior, self.variances.noise)

    @cached_property
    def solution(self) -> Solution:
        ratio, forgetting = self.ratio, self.settings.forgetting
        if (found := self.learned[1]) is not None:
            return found
        if self._earlier is not None:
            solution, rows = self._earlier[0], stacked(self._earlier[1])
            found = (
                solution.plus(rows)
                if forgetting == 1
                else solution.aged(rows, forgetting, self.prior)
            )
        return found or self._solve(ratio)

    @cached_property
    def exact(self) -> Solution:
        """``solution``, with a factor if the options and the memory allow one."""
        solution, settings = self.solution, self.settings
        if solution.solver.factored or (self.method == "iterative" and not may_factorize(settings)):
            return solution
        if self.leader is not None:
            first = self.leader.exact
            mean = solution.mean_at(first.x_offset, solution.y_offset)
            return Solution(first.ratio, first.solver, mean, first.x_offset, solution.y_offset)
        try:
            if self.method == "direct" or factor_cost(self.store, self.prior) < np.inf:
                return self._direct_system().solve(solution.ratio)
        except MemoryError:
            pass
        return solution

    def predict(self, X: Any) -> Floats:
        return self.point.predict(X) if X.shape[0] else np.empty(0)  # as in an empty partition

    def var(self, X: Any, unseen: Unseen | None) -> Floats:
        """Of the linear predictor at each row, exactly."""
        forms = self._able(X.shape[0]).forms(X) if X.shape[0] else np.empty(0)
        return self.noise * forms + self._unseen_var(unseen)

    def _unseen_var(self, unseen: Unseen | None) -> Any:
        return 0.0 if unseen is None else unseen.X @ self.unseen_variances(unseen)

    def _able(self, solves: int) -> Solution:
        """The cheapest solution that can take so many."""
        solution, few = self.solution, solves <= _FEW_SOLVES
        if "exact" in vars(self) or not (
            few or (solution.solver.affords(solves) and self._is_costly)
        ):
            solution = self.exact
        if not solution.solver.affords(solves):
            raise UnavailableError(
                f"By conjugate gradients, these {solves:,} variances would take a solve each. Ask "
                "for 1,000 or fewer at a time, or use estimate_predict_std() for any number."
            )
        return solution

    @cached_property
    def _is_costly(self) -> bool:
        """Whether a factor is ruled out, or would take more than a moment."""
        if self.method == "direct":
            return False
        allowed = may_factorize(self.settings)
        return not allowed or factor_cost(self.store, self.prior, CHEAP_FLOPS) > CHEAP_FLOPS

    def estimate_var(
        self, X: Any, unseen: Unseen | None, samples: int, rng: Seed
    ) -> tuple[Floats, Floats]:
        """``var`` and its standard error: from draws, unless a factor is at hand or quick."""
        if (
            not X.shape[0]
            or not self._is_costly
            or (rng is not FIXED_DRAWS and "exact" in vars(self) and self.exact.solver.factored)
        ):
            return self.var(X, unseen), np.zeros(X.shape[0])
        sampled = self.sampled if rng is FIXED_DRAWS else self._sample_forms(samples, rng)
        parts = [sampled(self.solution.design(B)) for B in row_blocks(X)]
        var, error = self.noise * np.concatenate(parts, axis=1)
        return var + self._unseen_var(unseen), error

    @cached_property
    def sampled(self) -> SampledForms:
        """From fixed draws, so that a row is predicted alike at every call."""
        if (n := self.system.n) > 2 * _FIXED_SAMPLES:
            return self._sample_forms(_FIXED_SAMPLES, _FIXED_SEED)
        values, axes = np.linalg.eigh(self.solution.solver.solve(np.eye(n)))  # exact, for as little
        return SampledForms(axes * np.sqrt(n * values.clip(0)), np.zeros((n, n)), np.ones(n))

    def _sample_forms(self, samples: int, rng: Seed) -> SampledForms:
        solution, system = self.solution, self.system
        require_memory(32 * system.n * samples, f"Drawing {samples:,} samples")
        if isinstance(solution.solver, IterativeSolver):
            return solution.solver.sampled_forms(samples, as_generator(rng))
        draws = np.ascontiguousarray(solution.solver.draw(samples, as_generator(rng)))
        return SampledForms(draws, np.zeros(draws.shape), np.ones(system.n))

    def _solve(self, ratio: float) -> Solution:
        try:
            return self.system.solve(ratio)
        except ConvergenceError as error:
            if not may_factorize(self.settings):
                raise
            try:  # iterating was only a guess at the cheaper way
                direct = self._direct_system()
                self.system, solution = direct, direct.solve(ratio)
            except MemoryError:
                raise error from None
            return solution

    def _direct_system(self) -> System:
        return system_for(self.settings._replace(method="direct"), self.store, self.prior)

    @property
    def point(self) -> Linear:
        """The mean."""
        return self.solution

    @property
    def coef(self) -> Floats:
        return self.point.mean[: self.prior.d].copy()

    @property
    def intercept(self) -> float:
        if not self.settings.fit_intercept:
            return 0.0
        return float(self.point.mean_at(np.zeros(self.prior.d), 0.0)[-1])

    def unseen_variances(self, unseen: Unseen) -> Floats:
        """The prior's, for each level."""
        assert self.prior.groups is not None
        return self.variances.prior[self.prior.groups.of[unseen.source]]

    def leave_one_out(self, rows: Batch) -> tuple[Floats, Floats]:
        """Each row's prediction and zᵀA⁻¹z without it, by dividing by one less its leverage."""
        (X, y, weights), solution = rows, self._able(len(rows.y))
        forms, fitted = solution.forms(X), solution.predict(X)
        method = "direct" if solution.solver.factored else "iterative"
        rest = 1 - weights * forms
        if len(high := (np.abs(rest) < _REFINE_BELOW[method]).nonzero()[0]):
            # An updated or later solution is measured from other offsets than the system.
            fresh = self.solution if self._earlier is None else self.system.solve(solution.ratio)
            forms[high], fitted[high] = self.system.refined(fresh, X[high])
            rest = 1 - weights * forms
        if len(lost := (rest < _LEAST_REST).nonzero()[0]):
            raise ValueError(
                f"Row {listing(lost)} cannot be left out: it was never fitted with this weight, "
                "or nothing else determines its prediction."
            )
        return y - (y - fitted) / rest, forms / rest

    def coef_std(self) -> Floats:
        solver = self.solution.solver.factored or self.exact.factored
        unscaled = solver.inverse_diagonal()[: self.prior.d]
        return np.sqrt(self.noise * np.maximum(unscaled, 0.0))

    def estimate_coef_std(self, samples: int, rng: Seed) -> tuple[Floats, Floats]:
        samples, generator = as_count(samples, "samples", 1), as_generator(rng)
        both = (self.exact if self.method == "direct" else self.solution).solver.estimate_diagonal(
            samples, generator
        )
        var, error = self.noise * np.maximum(both, 0)[:, : self.prior.d]
        std = np.sqrt(var)
        return std, error / np.where(std > 0, 2 * std, 1)

    def log_evidence(self) -> float:
        solution = self.exact  # first, because solving may settle on another system
        given = self.settings.noise_var is not None
        return evidence_at(self.system, solution, self.noise, self.count, given)

    @cached_property
    def x_offset(self) -> Floats:
        """For ``field``: zero, unless a column lies so far from zero that P would lose digits."""
        sums, prior = self.system.sums, self.prior
        if not np.count_nonzero(sums.x_offset):  # the sums would have shifted such a column
            return sums.x_offset
        mean, spread = sums.x_offset + sums.x_sum / (sums.weight or 1.0), sums.spreads[:-2]
        far = sums.weight * np.square(mean) > _FAR**2 * (spread + self.ratio * prior.diagonal)
        return np.where(far & sums.centred, mean, 0.0)

    @cached_property
    def field(self) -> GMRF:
        return self.field_at(self.x_offset)

    def field_at(self, x_offset: Floats) -> GMRF:
        """With the level at these offsets, under a name that says whether it is the intercept."""
        solution, system, noise = self.solution, self.system, self.noise
        sums = system.sums if isinstance(system, FormedSystem) else self.store.statistics
        if not isinstance(system, FormedSystem) or x_offset is not sums.x_offset:
            system = FormedSystem(sums.rebased(x_offset, sums.y_offset), self.prior, system.engine)
        natural, J = system.natural(solution.ratio), system.information(solution.ratio)
        P = Symmetric(natural.matrix.pattern, natural.matrix.values / noise)
        # Solving again from J would lose the digits that shifting y has saved.
        natural = natural.with_values(
            P, J / noise, system.engine, natural.null, solution.mean_at(x_offset, 0.0)
        )
        return GMRF._of(
            natural.relabelled(self.prior.labels_with("level")) if x_offset.any() else natural
        )

    def sample(self, size: int | None, generator: np.random.Generator) -> Floats:
        count = 1 if size is None else as_count(size, "size")
        n, d = len(self.prior.labels), self.prior.d
        solution = self.solution if count <= _FEW_SOLVES or self._is_costly else self.exact
        require_memory(24 * n * count, f"Drawing {count:,} samples")
        noise = solution.solver.draw(count, generator).T if count else np.empty((0, n))
        draws = np.sqrt(self.noise) * noise + solution.mean
        if self.settings.fit_intercept:
            draws[:, d] += solution.y_offset - np.einsum("ij,j->i", draws[:, :d], solution.x_offset)
        return draws[0] if size is None else draws
