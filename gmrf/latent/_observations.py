"""A family on the rows of a table: those that are fitted, and others without a response."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gmrf._checks import require_type
from gmrf._types import EPS, Bools, Floats, Sparse
from gmrf.inference import (
    ROW_OPTIONS,
    Family,
    Hyperprior,
    Likelihood,
    Response,
    as_family,
    as_likelihood,
)
from gmrf.latent.data import Covariates, FixedEffects, FlatColumns, for_each_row

_OF_A_NEW_RESPONSE = ("trials", "noise_var")  # the row options that its distribution depends on
# For ordinal models: the first threshold's prior sd over `_reach`, and the most that θ can follow.
_THRESHOLD_SD, _FARTHEST = 10.0, 10.0


class RowValues:
    """An offset or an option, as the user gave it. ``fitted`` has it where rows are ``seen``."""

    def __init__(self, given: Any, data: Any, frame: pd.DataFrame, name: str, seen: Bools) -> None:
        self.fitted, self._name = for_each_row(given, data, frame, name, seen), name
        self._rule = given if isinstance(given, str | Real) else None  # which serves any table
        self._whole = self.fitted if seen.all() else None
        if self._whole is None:
            with suppress(ValueError):
                self._whole = everywhere(given, data, frame, name)

    def at(self, new_data: Any, frame: pd.DataFrame, need: str, advice: str) -> Floats:
        """At every row of ``new_data``, or else of the fitted table. ``need`` starts a refusal."""
        if new_data is None and self._whole is not None:
            return self._whole
        if new_data is not None and self._rule is not None:
            return everywhere(self._rule, new_data, frame, self._name)
        cause = "some rows lack" if new_data is None else "was not given by the name of a column"
        raise ValueError(f"{need} {self._name}, which {cause}. {advice}")


def everywhere(given: Any, data: Any, frame: pd.DataFrame, name: str) -> Floats:
    values = for_each_row(given, data, frame, name, np.ones(len(frame), bool))
    return ROW_OPTIONS[name](Response(values, name, frame.index)) if name in ROW_OPTIONS else values


class ObservedRows:
    """``frame`` is the user's ``data``, as pandas holds it.

    An ordinal family leaves the level of its thresholds to the intercept, unless the user's
    ``priors`` or log prior need it among θ.

    Attributes
    ----------
    fixed : FixedEffects
        The formula, evaluated with the variables of its ``caller``.
    family : Family
    seen : boolean array
        The rows that say something: they have a response, a trial and a weight.
    rows : Index
        Their labels.
    likelihood : Likelihood
        On those rows.
    """

    def __init__(
        self,
        formula: str,
        family: Family,
        data: Any,
        frame: pd.DataFrame,
        caller: Mapping[str, Any],
        priors: Collection[str],
        has_log_prior: bool,
    ) -> None:
        on_level = any(str(name).startswith(("threshold.", "Intercept")) for name in priors)
        if (is_ordinal := family.name == "ordinal") and (on_level or has_log_prior):
            family = family.given(intercept=False)
        self.family = family
        intercept = family.options.get("intercept", "thresholds" not in family.options)
        self.fixed = fixed = FixedEffects(formula, frame, caller, is_ordinal, intercept)
        seen, given = ~np.isnan(fixed.y), family.by_row()
        for name in filter(given.__contains__, ("weights", "trials")):
            values = for_each_row(given[name], data, frame, name, seen)
            # Successes without a trial stay, to be refused.
            seen[seen.copy()] = (values != 0) | ((fixed.y[seen] != 0) & (name == "trials"))
            if not seen.any():
                raise ValueError(f"{name} is zero in every row with a response.")
        self._options = {name: RowValues(x, data, frame, name, seen) for name, x in given.items()}
        columns: dict[str, Any] = {name: option.fitted for name, option in self._options.items()}
        self.seen, self.rows = seen, frame.index[seen]
        self._zero = None
        if "zero" in family.options:
            self._zero = zero = _zero_model(family.options["zero"], frame, caller, seen)
            columns["zero"] = _by_name(zero, zero.X[seen])
        if family.options.get("intercept") is False and _reach(fixed.X[seen]) > _FARTHEST:
            raise ValueError(
                "With a prior of your own on the thresholds, or log_prior=, the covariates of an "
                "ordinal model must lie near zero. Write center(x) for those that do not."
            )
        response = Response(fixed.y[seen], repr(fixed.response), self.rows, fixed.labels)
        self.likelihood = as_likelihood(family.given(**columns), response)

    def normals(self) -> dict[str, Any]:
        """The default priors of fixed effects: only an intercept that stands for thresholds."""
        if not self.likelihood.uses_intercept:
            return {}
        X = self.fixed.X[self.seen][:, 1:]
        return {"Intercept": Hyperprior.normal(0, _THRESHOLD_SD * _reach(X)).frozen()}

    def at(self, new_data: Any, frame: pd.DataFrame, trials: Any, kind: str) -> Likelihood:
        """The family at the rows of ``frame``: the fitted table's, if ``new_data`` is None.

        It has the columns that this ``kind`` needs: the "link", the "response" or an "observation".
        """
        columns: dict[str, Any] = {}
        if zero := self._zero:
            columns["zero"] = _by_name(zero, zero.X if new_data is None else zero.matrix(frame))
        if trials is not None:
            as_family(self.family.given(trials=None), trials=trials)  # that it has trials
            columns["trials"] = everywhere(trials, new_data, frame, "trials")
        # A hurdle's mean depends on the trials, through the base's chance of a zero.
        observing = kind == "observation" or (kind == "response" and self.family.name == "hurdle")
        for name in filter(self._options.__contains__, _OF_A_NEW_RESPONSE if observing else ()):
            if name not in columns:
                columns[name] = self._column(name, new_data, frame)
        return self.likelihood.at(len(frame), **columns)

    def _column(self, name: str, new_data: Any, frame: pd.DataFrame) -> Floats:
        advice = f"Fit with {name}= as the name of a column, and pass new_data with that column"
        advice += ", or pass trials=." if name == "trials" else "."
        return self._options[name].at(new_data, frame, "A new response depends on", advice)


def _zero_model(
    text: Any, frame: pd.DataFrame, caller: Mapping[str, Any], seen: Bools
) -> Covariates:
    require_type(text, str, "A zero model is text such as '~ x'")
    if re.search(r"\(\s*[^()]*\||\boffset\(|\S\s*~", re.sub(r"`.*?`|I\([^()]*", "x", text)):
        raise ValueError(f"A zero model has only fixed effects, as in '~ x', unlike {text!r}.")
    zero = Covariates.of(text, frame, caller)
    FlatColumns(zero.X[seen], [f"zero.{name}" for name in zero.names])  # refuses collinear ones
    return zero


def _by_name(covariates: Covariates, X: Sparse) -> dict[str, Floats]:
    return dict(zip(covariates.names, X.T.toarray(), strict=True))


def _reach(X: Sparse) -> float:
    """The sd of η at the covariates' centre, if each of them moves η by about one."""
    squares = np.square(X.sum(axis=0) / X.shape[0])
    spreads = np.maximum((X * X).sum(axis=0) / X.shape[0] - squares, EPS * squares)
    return float(np.sqrt(1 + (squares[spreads > 0] / spreads[spreads > 0]).sum()))
