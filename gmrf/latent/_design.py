"""How a table maps to the latent field: each term's variables, and then the flat ones."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cache
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from gmrf._config import factorizing
from gmrf._errors import listing
from gmrf._types import Bools, Floats, Sparse
from gmrf.inference import Parameter
from gmrf.latent.data import (
    Covariates,
    FixedEffects,
    FlatColumns,
    Slope,
    first_covariance_root,
    numbers,
    rows_of,
)
from gmrf.latent.terms import (
    EffectRows,
    Structure,
    Term,
    formula_terms,
    sharing_vertices,
    structure_of,
)
from gmrf.linalg import gram, inverse_and_logdet, scale_rows, spread, without_columns
from gmrf.priors import covariance_root, lkj_correlations

_FAR = 3.0  # standard deviations from zero, past which a random slope's covariate may be centred

# Covariates at the rows of one table, each evaluated once however many θ ask for them.
Evaluator = Callable[[Covariates], Sparse]


class Effect(NamedTuple):
    """A term in its place."""

    name: str
    slope: Hashable | None
    var: float | None  # the user's value, if it is not estimated
    size: float  # the slope's mean square, less what the slopes that it is correlated with explain
    centre: float  # taken from the slope, so the field holds its batch's intercept there
    structure: Structure
    variables: slice
    signal: slice  # among the flat columns
    theta: slice  # among the hyperparameters: its log variance if it has one, then the others
    correlations: Sequence[Parameter]  # with the effects just before it, under their full names

    def split(self, theta: Floats) -> tuple[float, Floats]:
        own = theta[self.theta]
        return (own[0], own[1:]) if self.structure.has_variance else (0.0, own)


class Design:
    """The layout of the field, and ``A``, its map to the linear predictor of each row of data.

    ``batches`` groups the effects that are correlated. They share one structure.

    The default priors of a batch are stated at the centre of any covariate that lies far from zero,
    since a line's height and slope are then far from independent at zero. That needs the names of
    the user's ``priors``: a batch that has one is left as it is, and so is every one if it is None.
    """

    @factorizing()
    def __init__(
        self,
        fixed: FixedEffects,
        terms: Sequence[Term],
        frame: pd.DataFrame,
        seen: Bools,
        priors: Collection[str] | None,
    ) -> None:
        terms = [*(term for group in fixed.groups for term in formula_terms(*group)), *terms]
        if twice := [name for name, count in Counter(t.name for t in terms).items() if count > 1]:
            raise ValueError(f"Two terms are called {twice[0]!r}. Give one of them a name=.")
        self.fixed, self.effects, self.batches, blocks = fixed, [], [], []
        n, flat, count, fitted = 0, len(fixed.names), 0, evaluator(None)
        for batch in _batches(sharing_vertices(terms)):
            structure, slopes = structure_of(batch[0], frame), _slopes(batch, frame, fitted)
            slopes -= (centres := _centres(batch, slopes, seen, priors))
            root = first_covariance_root(slopes[seen], [term.name for term in batch])
            for term, row, centre in zip(batch, root, centres.tolist(), strict=True):
                correlations = lkj_correlations(term.correlations, row, len(batch))
                sizes = (
                    structure.prior.pattern.n,
                    structure.signal.shape[0],
                    structure.has_variance + len(structure.prior.parameters) + len(correlations),
                )
                own, signal, theta = (
                    slice(a, a + k) for a, k in zip((n, flat, count), sizes, strict=True)
                )
                described = term.name, term.slope, term.var, float(1 / (row @ row)), centre
                self.effects.append(Effect(*described, structure, own, signal, theta, correlations))
                n, flat, count = own.stop, signal.stop, theta.stop
            self.batches.append(self.effects[-len(batch) :])
            blocks += _scaled(structure.fitted_rows(frame), batch, slopes)
        self.first_flat = n
        F = self._flat_columns(fixed.X, blocks)
        self.flat = FlatColumns(F if seen.all() else F[seen], fixed.names)
        self.n = n + int(self.flat.kept.sum())
        if not self.n:
            raise ValueError("The model is empty. Give it a fixed effect or a term.")
        self.A = self._joined(blocks, F, frame, np.ones(F.shape[1], bool))

    def _flat_columns(self, X: Sparse, blocks: list[Sparse]) -> Sparse:
        signals = (effect.structure.signal for effect in self.effects)
        extra = [A @ V.T for A, V in zip(blocks, signals, strict=True) if V.shape[0]]
        return sp.hstack([X, *extra], format="csr") if extra else X

    def _joined(
        self, blocks: list[Sparse], F: Sparse, frame: pd.DataFrame, wanted: Bools
    ) -> Sparse:
        if (unknown := self.flat.undetermined(F, wanted)).any():
            names = [e.name for e in self.effects if not self.flat.kept[e.signal].all()]
            raise ValueError(
                f"Nothing predicts {rows_of(frame, unknown)}: a slope or season of {names} has a "
                "flat prior, and the rows with a response do not determine it. Drop those rows, "
                "or use a term without flat directions, such as ar or a walk of order 1."
            )
        blocks = [e.structure.restricted(A) for e, A in zip(self.effects, blocks, strict=True)]
        A = sp.hstack([*blocks, self.flat.columns(F)], format="csr")
        A.eliminate_zeros()
        return A

    @factorizing()
    def rows(
        self,
        frame: pd.DataFrame | None,
        theta: Floats,
        exclude: Collection[str] = (),
        matrix: Evaluator | None = None,
    ) -> EffectRows:
        """The linear predictor at other rows, or at the fitted ones, less some of the effects."""
        kept, flat = np.ones(self.n, bool), np.ones(len(self.flat.kept), bool)
        if unknown := [name for name in exclude if name not in [e.name for e in self.effects]]:
            names = listing([effect.name for effect in self.effects]) or "none"
            raise ValueError(f"exclude has {listing(unknown)}, but the terms are {names}.")
        for effect in self.effects:
            kept[effect.variables] = flat[effect.signal] = effect.name not in exclude
        kept[self.first_flat :] = flat[self.flat.kept]
        if frame is None:
            A = self.A
            if exclude:
                A = self._recentred(without_columns(self._recentred(A, 1), kept), -1)
            return EffectRows(A, np.zeros(A.shape[0]))

        blocks: dict[str, Sparse] = {}
        fresh, matrix = np.zeros(len(frame)), matrix or evaluator(frame)
        for batch, slopes, loadings in self._included(frame, theta, exclude, matrix):
            A, unit = batch[0].structure.rows(frame, batch[0].split(theta)[1])
            blocks |= dict(zip((e.name for e in batch), _scaled(A, batch, slopes), strict=True))
            fresh += unit * np.square(loadings).sum(axis=1)
        parts = [
            blocks[e.name]
            if e.name in blocks
            else sp.csr_array((len(frame), e.structure.signal.shape[1]))
            for e in self.effects
        ]
        F = self._flat_columns(matrix(self.fixed), parts)
        return EffectRows(self._joined(parts, F, frame, flat), fresh)

    @factorizing()
    def fresh_draws(
        self,
        frame: pd.DataFrame,
        theta: Floats,
        count: int,
        rng: np.random.Generator,
        exclude: Collection[str] = (),
        matrix: Evaluator | None = None,
    ) -> Floats:
        """Joint draws of what new levels and times add to the linear predictor, one a row."""
        draws = np.zeros((len(frame), count))
        for batch, _, loadings in self._included(frame, theta, exclude, matrix or evaluator(frame)):
            for noise in batch[0].structure.noise(frame, batch[0].split(theta)[1]):
                for loading in loadings.T if noise.A.nnz else ():
                    draws += loading[:, None] * noise.draw(count, rng)
        return draws.T

    def _included(
        self, frame: pd.DataFrame, theta: Floats, exclude: Collection[str], matrix: Evaluator
    ) -> Iterator[tuple[list[Effect], Floats, Floats]]:
        """Each batch that is left, its slopes, and their loadings on copies of its structure."""
        for batch in self.batches:
            if any(wanted := [effect.name not in exclude for effect in batch]):
                slopes = np.zeros((len(frame), len(batch)))
                slopes[:, wanted] = _slopes(list(compress(batch, wanted)), frame, matrix)
                slopes -= slopes[:, :1] * [effect.centre for effect in batch]
                own = theta[batch[0].theta.start : batch[-1].theta.stop]
                root = covariance_root(own if batch[1:] else np.array([batch[0].split(theta)[0]]))
                yield batch, slopes, slopes @ root

    def _recentred(self, A: Sparse, sign: int) -> Sparse:
        """With each centred slope's columns moved back to its own zero (1), or from there (−1)."""
        for first, *others in self.batches:
            for effect in (effect for effect in others if effect.centre):
                moved = spread(A[:, first.variables], np.arange(self.n)[effect.variables], self.n)
                A = A + sign * effect.centre * moved
        return A

    def coefficients(self, columns: slice) -> Sparse:
        """From the field to the coefficients of some flat columns."""
        return spread(self.flat.coefficients[columns], np.arange(self.first_flat, self.n), self.n)

    def fixed_effects(self) -> Sparse:
        """From the field to the coefficients of the formula's columns."""
        own = self.coefficients(slice(len(self.fixed.names)))
        return own if self.fixed.coefficients is None else self.fixed.coefficients @ own

    def values(self, effect: Effect) -> Sparse:
        """From the field to an effect at each of its levels."""
        basis = effect.structure.basis()
        own = spread(
            effect.structure.restricted(basis), np.arange(self.n)[effect.variables], self.n
        )
        if not effect.structure.signal.shape[0]:
            return self._recentred(own, -1)
        return own + basis @ effect.structure.signal.T @ self.coefficients(effect.signal)

    def log_volume(self) -> float:
        """What gives the terms' flat directions density 1 in orthonormal coordinates."""
        total = 0.0
        for effect in self.effects:
            if (kept := self.flat.kept[effect.signal]).any():
                directions = effect.structure.signal[kept] @ effect.structure.basis().T
                total += inverse_and_logdet(gram(directions))[1] / 2
        return total

    def labels(self) -> list[Hashable]:
        labels: list[Hashable] = [(e.name, x) for e in self.effects for x in e.structure.labels()]
        labels += self.fixed.names
        for effect in self.effects:
            kept = np.flatnonzero(self.flat.kept[effect.signal]).tolist()
            labels += [(effect.name, "flat", k) for k in kept]
        return labels


def _batches(terms: Sequence[Term]) -> list[Sequence[Term]]:
    starts = [k for k, term in enumerate(terms) if not term.correlations]
    return [terms[start:stop] for start, stop in pairwise([*starts, len(terms)])]


def evaluator(frame: pd.DataFrame | None) -> Evaluator:
    """At the rows of ``frame``, or at the fitted ones."""
    return cache(lambda covariates: covariates.X if frame is None else covariates.matrix(frame))


def _slopes(batch: Sequence[Term | Effect], frame: pd.DataFrame, matrix: Evaluator) -> Floats:
    """What multiplies each, as a column."""
    slopes = np.ones((len(frame), len(batch)))
    for j, slope in enumerate(part.slope for part in batch):
        if isinstance(slope, Slope):
            slopes[:, j] = matrix(slope.covariates).toarray()[:, slope.column]
        elif slope is not None:
            slopes[:, j] = numbers(frame, slope)
    return slopes


def _centres(
    batch: Sequence[Term], slopes: Floats, seen: Bools, priors: Collection[str] | None
) -> Floats:
    names = {f"{term.name}.{scale}" for term in batch for scale in ("var", "sd")}
    names.update(*(term.correlations for term in batch))
    if priors is None or not batch[1:] or batch[0].slope is not None or names & set(priors):
        return np.zeros(len(batch))
    mean, sd = slopes[seen].mean(axis=0), slopes[seen].std(axis=0)
    return np.where((np.abs(mean) > _FAR * sd) & (np.ptp(slopes[seen], axis=0) > 0), mean, 0)


def _scaled(A: Sparse, batch: Sequence[Term | Effect], slopes: Floats) -> list[Sparse]:
    pairs = zip(batch, slopes.T, strict=True)
    return [A if part.slope is None and x.all() else scale_rows(A, x) for part, x in pairs]
