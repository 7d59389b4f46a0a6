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
from gmrf.latent._columns import column, finite, rows_of


class FixedEffects:
    """A formula that has met its data: the response ``y``, and the matrix ``X`` with its names."""

    def __init__(self, formula: str, frame: pd.DataFrame) -> None:
        if not isinstance(formula, str):
            raise TypeError(f"formula must be a string such as 'y ~ x', not {formula!r}.")
        hint = " Random effects go in effects=[terms.iid('group')]." * ("|" in formula)
        try:
            parsed: Any = Formula(formula)
        except (FormulaicError, SyntaxError) as error:
            raise ValueError(f"The formula cannot be read.{hint} {error}") from None
        if not hasattr(parsed, "lhs") or isinstance(parsed.rhs, tuple):
            raise ValueError(
                f"The formula must look like 'y ~ x' or 'y ~ 1', not {formula!r}.{hint}"
            )
        self.response = str(parsed.lhs)
        self.y = self._read_response(parsed.lhs, frame)
        self._inputs = _inputs(parsed.rhs, frame)
        matrix = _evaluate(parsed.rhs, frame, self._inputs)
        self._spec = matrix.model_spec
        self.names = list(self._spec.column_names)
        self.X = self._checked(matrix, frame)

    def _read_response(self, side: Any, frame: pd.DataFrame) -> Floats:
        inputs = _inputs(side, frame)
        seen = frame[inputs].notna().all(axis=1).to_numpy()
        if not seen.any():
            raise ValueError(f"The response {self.response!r} is missing in every row.")
        rows = frame.loc[seen, inputs].infer_objects()
        matrix = _evaluate(side, rows, inputs)
        if matrix.shape[1] != 1 or matrix.model_spec.factor_contrasts:
            raise ValueError(
                f"The response {self.response!r} must be one column of numbers. "
                "For a binomial, give the successes as numbers, and the totals as trials=."
            )
        y = np.full(len(frame), np.nan)
        y[seen] = finite(matrix.toarray()[:, 0], rows, f"The response {self.response!r}")
        return y

    def matrix(self, frame: pd.DataFrame) -> Sparse:
        """X for other rows."""
        if not len(frame):
            return sp.csr_array((0, len(self.names)))
        # A column fitted as levels stays levels, though new rows may hold it as plain numbers.
        for name, (kind, _) in self._spec.encoder_state.items():
            if kind.value == "categorical" and name in frame.columns:
                frame = frame.astype({name: "category"})
        return self._checked(_evaluate(self._spec, frame, self._inputs), frame)

    def _checked(self, matrix: Any, frame: pd.DataFrame) -> Sparse:
        if not self.names:
            return sp.csr_array((len(frame), 0))
        X = sp.csr_array(matrix.tocsr(), dtype=float)
        if len(bad := np.flatnonzero(~np.isfinite(X.data))):
            j = X.indices[bad[0]]
            where = ~np.isfinite(X[:, [j]].toarray()[:, 0])
            raise ValueError(f"{self.names[j]!r} is not finite at {rows_of(frame, where)}.")
        return X


def _inputs(formula: Any, frame: pd.DataFrame) -> list[str]:
    """The columns that it reads. formulaic's own list leaves out the x of ``center(x)``."""
    names = set(formula.required_variables)
    for factor in (factor for term in formula for factor in term.factors):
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


def _evaluate(formula: Any, frame: pd.DataFrame, inputs: list[str]) -> Any:
    frame = frame.copy(deep=False)
    for name in inputs:
        values = column(frame, name)
        if isinstance(values.dtype, pd.CategoricalDtype):
            frame[name] = values.cat.remove_unused_categories()
        elif values.dtype.kind in "mM":
            raise TypeError(
                f"Column {name!r} holds times. Make it a number to use it in a formula."
            )
        elif values.dtype.kind in "iu" and values.dtype != np.int64:
            frame[name] = values.astype(np.int64)  # a narrow type would wrap in a product
    options = {"na_action": "ignore", "output": "sparse"}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return formula.get_model_matrix(frame.reset_index(drop=True), **options)
        except DataMismatchWarning as error:
            raise ValueError(
                f"A fixed effect on {listing(inputs)} meets a level that was not fitted; only "
                f"terms.iid predicts those. {str(error).split(' They are being')[0]}"
            ) from None
        except FormulaicError as error:
            raise ValueError(f"{error} The columns are {listing(list(frame), 12)}.") from None
