"""The response and the fixed effects, through formulaic."""

import ast
import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from formulaic import Formula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.utils.code import sanitize_variable_names

from gmrf._errors import listing
from gmrf._types import Floats, Sparse
from gmrf.latent._columns import LARGEST, column, finite, uncategorized


class FixedEffects:
    """A formula that has met its data: the response ``y``, and the matrix ``X`` with its names."""

    def __init__(self, formula: str, frame: pd.DataFrame) -> None:
        parsed = _parse(formula, frame)
        self.response = str(parsed.lhs)
        self.y = self._read_response(parsed.lhs, frame)
        inputs = {name: column(frame, name) for name in _inputs(parsed.rhs, frame)}
        self._is_number = {name: _is_number(values) for name, values in inputs.items()}
        for factor in _factors(parsed.rhs):
            if factor.expr in inputs and inputs[factor.expr].dtype.kind in "mM":
                raise TypeError(
                    f"Column {factor.expr!r} holds times. For the formula, make it a number, or "
                    "levels with C(). For a curve, use a term such as random_walk."
                )
        matrix = _evaluate(parsed.rhs, inputs, frame)
        self._spec = matrix.model_spec
        self.names = list(self._spec.column_names)
        self.X = self._checked(matrix, frame)

    def _read_response(self, side: Any, frame: pd.DataFrame) -> Floats:
        names = _inputs(side, frame)
        seen = frame[names].notna().all(axis=1).to_numpy()
        if not seen.any():
            raise ValueError(f"The response {self.response!r} is missing in every row.")
        rows, what = frame.loc[seen, names], f"The response {self.response!r}"
        matrix = _evaluate(side, {name: column(rows, name) for name in names}, frame, len(rows))
        dated = any(rows[name].dtype.kind in "mM" for name in names)
        if matrix.shape[1] != 1 or matrix.model_spec.factor_contrasts or dated:
            raise ValueError(
                f"{what} must be one column of numbers. "
                "For a binomial, give the successes as numbers, and the totals as trials=."
            )
        y = np.full(len(frame), np.nan)
        y[seen] = finite(matrix.toarray()[:, 0], rows, what)
        if 0 < np.abs(y[seen]).max() < 1 / LARGEST:
            raise ValueError(f"{what} is too small for float64 to hold its variance. Rescale it.")
        return y

    def matrix(self, frame: pd.DataFrame) -> Sparse:
        """X for other rows."""
        if not len(frame):
            return sp.csr_array((0, len(self.names)))
        inputs = {name: self._as_fitted(column(frame, name)) for name in self._is_number}
        return self._checked(_evaluate(self._spec, inputs, frame), frame)

    def _as_fitted(self, values: pd.Series) -> pd.Series:
        """Numbers stay numbers and levels stay levels, whatever type the new rows give them."""
        if not self._is_number[values.name]:
            return values.astype("category") if _is_number(values) else values
        if not _is_number(values := uncategorized(values)):
            raise TypeError(f"Column {values.name!r} was fitted as numbers, not {values.dtype}.")
        return values

    def _checked(self, matrix: Any, frame: pd.DataFrame) -> Sparse:
        if not self.names:
            return sp.csr_array((len(frame), 0))
        X = sp.csr_array(matrix.tocsr(), dtype=float)
        if len(bad := np.flatnonzero(~(np.abs(X.data) < LARGEST))):
            j = X.indices[bad[0]]
            finite(X[:, [j]].toarray()[:, 0], frame, repr(self.names[j]))
        return X


def _parse(formula: str, frame: pd.DataFrame) -> Any:
    if not isinstance(formula, str):
        raise TypeError(f"formula must be a string such as 'y ~ x', not {formula!r}.")
    hint = " Random effects go in effects=[terms.iid('group')]." * ("|" in formula)
    names = [name for name in frame.columns if isinstance(name, str)]
    try:
        parsed: Any = Formula(formula, _context={"__formulaic_variables_available__": names})
    except (FormulaicError, SyntaxError) as error:
        odd = [name for name in names if not name.isidentifier() and name in formula]
        hint += f" Put a name such as {odd[0]!r} in backticks." if odd else ""
        reason = str(error).partition("\n")[0]  # the rest marks the place, in a terminal's colours
        raise ValueError(f"The formula {formula!r} cannot be read. {reason}{hint}") from None
    if not hasattr(parsed, "lhs") or isinstance(parsed.rhs, tuple) or isinstance(parsed.lhs, tuple):
        raise ValueError(f"The formula must look like 'y ~ x' or 'y ~ 1', not {formula!r}.{hint}")
    return parsed


def _is_number(values: pd.Series) -> bool:
    return values.dtype.kind in "biuf"


def _factors(formula: Any) -> list[Any]:
    return [factor for term in formula for factor in term.factors]


def _inputs(formula: Any, frame: pd.DataFrame) -> list[str]:
    """The columns that it reads. formulaic's own list leaves out the x of ``center(x)``."""
    names = set(formula.required_variables)
    for factor in _factors(formula):
        if factor.eval_method.value == "lookup":
            names.add(factor.expr)  # formulaic would cut "a.b" at the dot
        elif factor.eval_method.value == "python":
            aliases: dict[str, str] = {}
            code = sanitize_variable_names(factor.expr, {}, aliases)
            nodes = list(ast.walk(ast.parse(code.strip())))
            called = [node.func for node in nodes if isinstance(node, ast.Call)]
            read = (node.id for node in nodes if isinstance(node, ast.Name) and node not in called)
            names.update(aliases.get(name, name) for name in read)
    return [name for name in frame.columns.unique() if name in names]


def _evaluate(
    formula: Any, inputs: dict[str, pd.Series], frame: pd.DataFrame, rows: int | None = None
) -> Any:
    """The sparse matrix of these columns of the ``frame``, or of some of its ``rows``."""
    table = pd.DataFrame(index=range(len(frame) if rows is None else rows))
    for name, values in inputs.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.cat.remove_unused_categories()
        elif values.dtype.kind == "c":
            raise TypeError(f"Column {name!r} must hold real numbers, not {values.dtype}.")
        elif values.dtype.kind in "iuf":  # a narrow type would wrap or round in a product
            values = values.astype(float if values.dtype.kind == "f" else np.int64)
        elif values.dtype.kind not in "bmM":  # formulaic takes pandas' "string" type for numbers
            values = values.astype(object)
        table[name] = values.reset_index(drop=True)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return formula.get_model_matrix(table, na_action="ignore", output="sparse")
        except DataMismatchWarning as error:
            levels = [name for name, values in inputs.items() if values.dtype.kind != "f"]
            raise ValueError(
                f"A fixed effect on {listing(levels or list(inputs))} meets a level that was not "
                f"fitted; only terms.iid predicts those. {str(error).split(' They are being')[0]}"
            ) from None
        except (FormulaicError, ValueError, TypeError) as error:
            raise ValueError(
                f"The formula cannot be evaluated: {error} The columns are "
                f"{listing(list(frame), 12)}."
            ) from None
