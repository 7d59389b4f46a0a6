"""The response, the offsets and the fixed effects. formulaic codes the levels and crosses them."""

import copy
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.materializers.types import FactorValues

from gmrf._checks import require_type
from gmrf._errors import listing
from gmrf._types import Floats, Sparse
from gmrf.latent.data._arithmetic import as_array
from gmrf.latent.data._centring import centring, far_centres
from gmrf.latent.data._columns import LARGEST, are_missing, column, distinct, finite, ranks, rows_of
from gmrf.latent.data._expression import Expression, is_levels
from gmrf.latent.data._groups import Grouped, split_groups
from gmrf.latent.data._journal import note_variable
from gmrf.latent.data._syntax import Spelling, parse


class Covariates:
    """The terms of a formula's right side, which have met their data and their ``caller``.

    Attributes
    ----------
    X, names, coefficients
        The matrix, the formula's columns, and the map from X's coefficients to theirs, or None.
    """

    _skipped = 0  # leading columns that only decide how levels are coded

    def __init__(
        self, terms: list[Any], spelling: Spelling, frame: pd.DataFrame, caller: Mapping[str, Any]
    ) -> None:
        factors = [f for term in terms for f in term.factors if f.eval_method.value != "literal"]
        self._factors = {factor.expr: _expression(factor, spelling) for factor in factors}
        values = {code: factor.fit(frame, caller) for code, factor in self._factors.items()}
        for factor in factors:
            factor.eval_method = "lookup"
        matrix = _model_matrix(Formula(terms), values, len(frame))
        self._spec = matrix.model_spec
        self.names = self._names()
        X = self._checked(matrix, frame)
        self.coefficients = self._centring(X, values, frame)
        self.X = self._centred(X)

    @staticmethod
    def of(formula: str, frame: pd.DataFrame, caller: Mapping[str, Any]) -> "Covariates":
        """From text such as "~ x + C(g)"."""
        spelling, text = Spelling(frame.columns), formula.strip().removeprefix("~")
        return Covariates(list(parse(f"_ ~ {text}", spelling).rhs), spelling, frame, caller)

    def _centring(self, X: Sparse, values: dict[str, Any], frame: pd.DataFrame) -> Sparse | None:
        return None

    def _names(self) -> list[str]:
        names = list(self._spec.column_names)[self._skipped :]
        if texts := {code: f.text for code, f in self._factors.items() if code != f.text}:
            codes = re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))
            names = [codes.sub(lambda code: texts[code[0]], name) for name in names]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"Two fixed effects are called {listing(twice)}. Rename the column.")
        return names

    def _centred(self, X: Sparse) -> Sparse:
        return X if self.coefficients is None else X @ self.coefficients

    def matrix(self, frame: pd.DataFrame) -> Sparse:
        """X for other rows."""
        if not len(frame):
            return sp.csr_array((0, len(self.names)))
        values = {code: self._evaluate(code, frame) for code in self._factors}
        return self._centred(self._checked(_model_matrix(self._spec, values, len(frame)), frame))

    def _evaluate(self, code: str, frame: pd.DataFrame) -> Any:
        """Levels stay levels, and match as Python's values do: 1, 1.0 and True are one."""
        value = self._factors[code].evaluate(frame)
        levels = self._spec.encoder_state.get(code, (None, {}))[1].get("categories")
        if levels is None:
            return value
        codes, present = pd.factorize(getattr(value, "__wrapped__", value))
        places = {level: k for k, level in enumerate(levels)}
        found = np.array([places.get(level, -1) for level in present])
        if found.min() < 0:
            raise ValueError(
                f"{self._factors[code].text!r} meets a level that was not fitted: "
                f"{listing(present[found < 0])}, at {rows_of(frame, found[codes] < 0)}. "
                "Only terms.iid predicts those."
            )
        matched = pd.Series(levels).astype("category").take(found[codes]).reset_index(drop=True)
        if isinstance(value, FactorValues):
            return FactorValues(matched, metadata=value.__formulaic_metadata__)
        return matched

    def _checked(self, matrix: Any, frame: pd.DataFrame) -> Sparse:
        if not self.names:
            return sp.csr_array((len(frame), 0))
        X = sp.csr_array(matrix.__wrapped__, dtype=float)
        X = X[:, self._skipped :] if self._skipped else X
        if len(bad := np.flatnonzero(~(np.abs(X.data) < LARGEST))):
            j = X.indices[bad[0]]
            finite(X[:, [j]].toarray()[:, 0], frame, repr(self.names[j]))
        return X


class Slope(NamedTuple):
    """One column of some covariates, which multiplies a term."""

    covariates: Covariates
    column: int


class FixedEffects(Covariates):
    """A whole formula. With an ``ordinal`` response, ``intercept`` says whether it has one.

    Attributes
    ----------
    y : array
        NaN where it is missing.
    labels : dict or None
        For ordered categories, the one that each value of y stands for.
    offsets : dict of arrays
        By the text of each ``offset(…)``.
    offset_expressions : dict
        Likewise, those that other rows can be given by their own columns.
    groups : list of pairs
        Each random effect with its covariates, or with None if only an intercept varies.
    """

    def __init__(
        self,
        formula: str,
        frame: pd.DataFrame,
        caller: Mapping[str, Any],
        ordinal: bool,
        intercept: bool,
    ) -> None:
        spelling = Spelling(frame.columns)
        require_type(formula, str, "formula must be a string such as 'y ~ x'")
        formula, groups = split_groups(formula, spelling)
        parsed = parse(formula, spelling)
        response = _expression(parsed.lhs[0].factors[0], spelling)
        self.response = response.text
        self.y, self.labels = _response(response, frame, caller, ordinal)
        used = [*response.columns, *(name for group in groups for name in group.columns)]
        if "." in formula and used != [response.text]:  # formulaic's dot keeps the y of scale(y)
            parsed = parse(formula, spelling, used)
        terms, self.offsets, self.offset_expressions = [], {}, {}
        for term in parsed.rhs:
            if _is_offset(term):
                code = "I" + term.factors[0].expr.removeprefix("offset")
                offset = Expression(code, spelling, is_name=False)
                offset.text = text = spelling.restored(term.factors[0].expr)
                if not offset.columns and (name := code[2:-1]) in caller:
                    self.offsets[text] = caller[name]  # matched to the rows as offset= is
                    note_variable(name, copy.deepcopy(caller[name]))
                else:
                    values = offset.fit(frame, caller, predicts=False, missing=True)
                    self.offsets[text] = _one_column(values, repr(text))
                    if offset.is_rowwise:
                        self.offset_expressions[text] = offset
            else:
                terms.append(term)
        if any(factor.expr == parsed.lhs[0].factors[0].expr for t in terms for factor in t.factors):
            raise ValueError(f"The response {response.text!r} is also on the right of ~. Drop it.")
        if ordinal:
            terms = [*Formula("1"), *(term for term in terms if term.degree)]
            self._skipped = int(not intercept)
        super().__init__(terms, spelling, frame, caller)
        self.groups = [(group, _varying(group, frame, caller)) for group in groups]

    def _centring(self, X: Sparse, values: dict[str, Any], frame: pd.DataFrame) -> Sparse | None:
        """Beside an intercept, a covariate in no interaction is left to `FlatColumns`."""
        terms = [({f.expr for f in s.term.factors}, len(s.columns)) for s in self._spec.structure]
        crossed = set().union(*(t for t, _ in terms if len(t) > 1 or "Intercept" not in self.names))
        seen = ~np.isnan(self.y)
        columns = {code: x[seen] for code, x in values.items() if code in crossed and _is_column(x)}
        if self._skipped or not (centres := far_centres(columns, [term for term, _ in terms])):
            return None
        numeric = {code for code, value in values.items() if not is_levels(value)}
        covariates = [frozenset(term & numeric) for term, width in terms for _ in range(width)]

        def at_one(code: str) -> Sparse:
            ones = values | {code: np.ones(len(frame))}
            return self._checked(_model_matrix(self._spec, ones, len(frame)), frame)

        return centring(X, covariates, centres, at_one)


def _varying(group: Grouped, frame: pd.DataFrame, caller: Mapping[str, Any]) -> Covariates | None:
    if group.slopes.strip() == "1":
        return None
    covariates = Covariates.of(group.slopes, frame, caller)
    if not covariates.names:
        raise ValueError(f"In the random effect ({group.slopes}| …), nothing varies.")
    return covariates


def _expression(factor: Any, spelling: Spelling) -> Expression:
    return Expression(factor.expr, spelling, is_name=factor.eval_method.value == "lookup")


def _is_offset(term: Any) -> bool:
    return len(term.factors) == 1 and term.factors[0].expr.startswith("offset(")


def _is_column(value: Any) -> bool:
    return type(value) is np.ndarray and value.ndim == 1


def _one_column(value: Any, what: str, advice: str = "") -> Floats:
    if is_levels(value) or (array := as_array(value)).size != len(array):
        raise ValueError(f"{what} must be one column of numbers.{advice}")
    return array.ravel()


def _response(
    response: Expression, frame: pd.DataFrame, caller: Mapping[str, Any], ordinal: bool
) -> tuple[Floats, dict[int, Any] | None]:
    seen, what = np.ones(len(frame), bool), f"The response {response.text!r}"
    for name in response.columns:
        seen &= ~are_missing(column(frame, name, missing=True))
    if not seen.any():
        raise ValueError(f"{what} is missing in every row.")
    rows = frame if seen.all() else frame.loc[seen, response.columns]
    y = np.full(len(frame), np.nan)
    advice = " For a binomial, give the successes as numbers, and the totals as trials=."
    values, labels = response.fit(rows, caller, predicts=False), None
    if ordinal and is_levels(values):
        values, labels = ranks(getattr(values, "__wrapped__", values), what)
    elif isinstance(values, pd.Series):
        levels = distinct(values).tolist()
        advice = (
            f" It holds {listing(levels)}. For one level against the rest, write I({response.text}"
            f" == {levels[-1]!r}). For ordered levels, use family='ordinal'."
        )
    y[seen] = finite(_one_column(values, what, advice), rows, what)
    if 0 < np.abs(y[seen]).max() < 1 / LARGEST:
        raise ValueError(f"{what} is too small for float64 to hold its variance. Rescale it.")
    return y, labels


def _model_matrix(formula: Any, values: dict[str, Any], n: int) -> Any:
    table = pd.DataFrame(index=range(n))
    output = "numpy" if all(map(_is_column, values.values())) else "sparse"
    try:
        with np.errstate(all="ignore"):
            return formula.get_model_matrix(
                table, context=values, na_action="ignore", output=output
            )
    except (FormulaicError, ValueError, TypeError) as error:
        raise ValueError(f"The formula cannot be evaluated: {error}") from None
