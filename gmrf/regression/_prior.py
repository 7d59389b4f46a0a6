"""A model's prior, laid out like the columns."""

import math
import re
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from gmrf import priors
from gmrf._cached import cached_property
from gmrf._errors import listing
from gmrf._labels import Labels
from gmrf._tables import by_label
from gmrf._types import Floats, Ints, Sparse
from gmrf.field import GMRF, Density, Natural
from gmrf.linalg import Symmetric, intern, sums
from gmrf.regression._groups import groups_of
from gmrf.regression._settings import Settings
from gmrf.regression.data import Coding


class Prior:
    """exp(Jᵀθ − ½ θᵀQθ) on the coefficients, in the design's order, with every variance at 1.

    A variance divides its group's block of Q. A ``ratio`` multiplies Q: it is one number, or with
    groups one for each coefficient.
    """

    def __init__(self, settings: Settings, coding: Coding) -> None:
        self._given, self.d, self._engine = settings.prior, coding.width, settings.engine
        self.is_iid = settings.prior is None
        self.features, self.columns = coding.columns, coding.labels
        if settings.prior is not None:
            self._lay_out(settings.prior, coding)
        self.groups, self._coding = groups_of(settings, self.features, list(coding.levels)), coding
        self.given = (
            np.array([settings.prior_var], float) if self.groups is None else self.groups.given
        )
        given = self.given.tolist()
        self.learns = settings.noise_var is None or any(map(math.isnan, given))
        self.is_flat = all(map(math.isinf, given))
        if self.groups is not None and not self.is_iid:
            _ = self.ranks  # refuses groups that the field links
        self.labels = self.labels_with("intercept") if settings.fit_intercept else self.columns

    def labels_with(self, name: str) -> Labels:
        """Those of the coefficients, and one more."""
        while not self.features.is_default and name in self.features:
            name += "_"
        return Labels(self.d + 1, partial(chain, self.columns, [name]))

    def _lay_out(self, field: GMRF, coding: Coding) -> None:
        """The field covers the numeric columns, and the levels of ids are independent."""
        if coding.levels:
            numeric = coding.starts[coding.numeric]
            places = _places(field.labels, coding.columns.take(coding.numeric), "numeric columns")
            self._places = np.append(numeric[places], np.delete(np.arange(self.d), numeric))
            self._given = field = priors.stack(a=field, b=priors.iid(self.d - len(numeric)))
        else:
            self._places = _places(field.labels, self.columns, "columns")
            self.features = self.columns = field.labels if self.columns.is_default else self.columns
        given = field._natural
        if (self._places != np.arange(self.d)).any():
            given = given.embedded(self.columns, self._places)
        self.natural = given.relabelled(self.columns)

    @cached_property
    def member(self) -> Ints:
        """The group of each coefficient."""
        groups = self.groups
        return np.zeros(self.d, int) if groups is None else groups.of[self._coding.source]

    def totals(self, values: Floats) -> Floats:
        """Of one value for each coefficient, by group."""
        return sums(self.member, values, len(self.given))

    def ratio(self, variances: Any, noise: float) -> Any:
        return noise / variances if self.groups is None else (noise / variances)[self.member]

    def scaled(self, ratio: Any) -> Symmetric:
        """λQ."""
        Q = self.natural.matrix
        factors = ratio[Q.pattern.indices] if np.ndim(ratio) else ratio
        return Symmetric(Q.pattern, Q.values * factors)

    def penalty(self, theta: Floats, ratio: Any) -> float:
        """(θ − μ)ᵀλQ(θ − μ)."""
        deviation = theta[: self.d] - self.mode
        return max(float(np.einsum("i,i->", deviation, ratio * self.times(deviation))), 0.0)

    @cached_property
    def natural(self) -> Natural:
        steps = np.arange(self.d + 1, dtype=np.int32)
        identity = Symmetric(intern(steps, steps[:-1]), np.ones(self.d))
        return Natural(identity, np.zeros(self.d), self.columns, self._engine)

    @cached_property
    def Q(self) -> Sparse:
        return self.natural.matrix.to_scipy()

    @cached_property
    def diagonal(self) -> Floats:
        return np.ones(self.d) if self.is_iid else self.natural.matrix.diagonal()

    @property
    def is_diagonal(self) -> bool:
        return self.is_iid or self.Q.nnz == self.d

    @property
    def J(self) -> Floats:
        return np.zeros(self.d) if self.is_iid else self.natural.J

    @property
    def is_constrained(self) -> bool:
        return not self.is_iid and self.natural.constraints is not None

    @cached_property
    def mode(self) -> Floats:
        mode = np.zeros(self.d)
        if self._given is not None:
            mode[self._places] = self._given._density.mode
        return mode

    @cached_property
    def rank(self) -> int:
        """The number of directions that are neither flat nor constrained."""
        return int(self.ranks.sum())

    @cached_property
    def ranks(self) -> Floats:
        """The same by group."""
        if self._given is None:
            return np.where(np.isinf(self.given), 0.0, self.totals(np.ones(self.d)))
        if self.groups is None:
            return np.array([self._given._density.dimension], float)
        member, pattern = self.member, self.natural.matrix.pattern
        ranks = self.totals(np.ones(self.d))
        linked = (member[pattern.indices] != member[pattern.columns()]) & (self.Q.data != 0)
        constraints = self.natural.constraints
        for rows in (constraints and constraints.A, Density(self.natural).flat):
            if rows is not None:
                own = member[(rows := rows.tocsr()).indices[rows.indptr[:-1]]]
                linked = np.append(
                    linked, member[rows.indices] != np.repeat(own, np.diff(rows.indptr))
                )
                ranks -= np.bincount(own, minlength=len(ranks))
        if linked.any() or np.isinf(self.given).any():
            raise ValueError(
                "With prior=, each group needs a finite variance, and no edge or constraint may "
                "link two groups. Build the prior with priors.stack, or give one prior_var."
            )
        return ranks

    @property
    def flat_count(self) -> int:
        """The number of flat directions, the intercept included."""
        constraints = None if self.is_iid else self.natural.constraints
        return len(self.labels) - self.rank - (0 if constraints is None else len(constraints.e))

    def logdet(self, ratio: Any) -> float:
        """Of λQ on its support."""
        ratios = np.zeros(len(self.given))
        ratios[self.member] = ratio
        scaling = self.ranks @ np.log(np.where(self.ranks > 0, ratios, 1.0))
        return float(scaling) + (0.0 if self._given is None else self._given.logdet())

    def times(self, theta: Floats) -> Floats:
        return theta if self.is_iid else self.Q @ theta

    @cached_property
    def extended(self) -> Natural:
        """With the intercept, which is flat."""
        return self.natural.embedded(self.labels, np.arange(self.d))


def _places(labels: Labels, columns: Labels, kind: str) -> Ints:
    """The column of each of a prior's variables."""
    d = len(columns)
    if len(labels) != d:
        raise ValueError(
            f"The prior has {len(labels):,} variables, but X has {d:,} {kind}. It needs one for "
            "each, and none for the intercept. To give it the levels of an id, use pd.get_dummies."
        )
    if columns.is_default:
        return np.arange(d)
    union, where = columns.joined(labels)
    if len(union) == d:
        return where
    import pandas as pd

    try:
        places = by_label(pd.DataFrame([np.arange(d)], columns=columns.to_index()), labels, "X")
    except ValueError:
        if _are_unrelated(labels, columns):
            return np.arange(d)
        raise ValueError(
            f"The prior's labels do not match the columns: it has {listing(union[d:])}, "
            f"and the columns are {listing(columns)}. To match by position, pass "
            "prior.relabel(X.columns)."
        ) from None
    return places.to_numpy()[0]


def _are_unrelated(labels: Labels, columns: Labels) -> bool:
    """Whether numbers or tuples of them meet words whose digits suggest no other order."""
    parts = (label if isinstance(label, tuple) else (label,) for label in labels)
    if any(not isinstance(part, Real) for part in chain.from_iterable(parts)):
        return False
    places = {_numbers_in(label): j for j, label in enumerate(labels)}
    return all(
        isinstance(name, str)
        and any(map(str.isalpha, name))
        and places.get(_numbers_in(name), j) == j
        for j, name in enumerate(columns)
    )


def _numbers_in(label: object) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(label))))
