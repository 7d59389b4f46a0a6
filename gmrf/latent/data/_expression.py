"""One factor of a formula, which gives each row the same value in any table."""

import ast
import copy
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers.types import FactorValues

from gmrf._errors import listing
from gmrf.latent.data._arithmetic import alike, as_array
from gmrf.latent.data._columns import are_missing, column, plain, rows_of, uncategorized
from gmrf.latent.data._journal import note_code
from gmrf.latent.data._operations import (
    Inputs,
    Operation,
    Tracer,
    free_names,
    has_rows,
    syntax_tree,
)
from gmrf.latent.data._syntax import Spelling, advice_on


class Expression:
    """A column's name, or Python code. ``fit`` must come before ``evaluate``."""

    _step: Operation

    def __init__(self, code: str, spelling: Spelling, *, is_name: bool) -> None:
        self.text = spelling.restored(code, quoted=not is_name)
        self._tree = ast.Name(code, ast.Load()) if is_name else syntax_tree(code)
        known = {code: self.text} | spelling.columns if is_name else spelling.columns
        read = [name for name, called in free_names(self._tree).items() if not called]
        self._names = {name: known[name] for name in read if name in known}
        self.columns: list[Hashable] = list(dict.fromkeys(self._names.values()))
        self._examples: tuple[Inputs, np.ndarray] | None = None

    def fit(
        self,
        frame: pd.DataFrame,
        caller: Mapping[str, Any],
        *,
        predicts: bool = True,
        missing: bool = False,
    ) -> Any:
        """Its value: floats, levels, or the columns of a transform such as ``bs``.

        Only if it ``predicts`` must a row's value be the same without the other rows.
        """
        note_code(self.text, self._tree, self._names, caller)
        inputs = {name: _input(column(frame, name, missing=missing)) for name in self.columns}
        # The length in np.ones(len(x)) is an aggregate that has to follow the rows.
        for freezes in (True, False) if predicts else (False,):
            tracer = Tracer(self._names, inputs, len(frame), caller, freezes)
            with self._naming_errors(frame):
                self._step, value = tracer.trace(copy.deepcopy(self._tree))
            if self._step.columns and self._suits(inputs, value, predicts):
                self._types = {name: inputs[name].dtype for name in self._step.columns}
                return self._checked(value, frame, missing)
        if predicts and self._step.columns:
            raise self._dependence()
        raise ValueError(
            f"{self.text!r} must take what varies by row from the columns, which are "
            f"{listing(list(frame), 12)}. Add it as a column of the data."
        )

    @property
    def is_rowwise(self) -> bool:
        """Whether each row's value is known to come from that row alone."""
        return self._step.rowwise

    def _suits(self, inputs: Inputs, value: Any, predicts: bool) -> bool:
        if self._step.rowwise:
            return True
        if predicts:
            self._examples = self._try_apart(inputs, value)
            return self._examples is not None
        # A variable of the caller's with a value for each row would be matched by position.
        n = len(inputs[self._step.columns[0]])
        return not any(has_rows(x, n) for x in self._step.constants()) or bool(
            self._try_apart(inputs, value)
        )

    def evaluate(self, frame: pd.DataFrame) -> Any:
        """Its value at other rows."""
        inputs = {name: _as_fitted(column(frame, name), to) for name, to in self._types.items()}
        with self._naming_errors(frame):
            value = self._step.run(inputs)
        if self._examples is not None:
            if not self._gives(*self._examples):
                raise ValueError(
                    f"{self.text!r} no longer gives the fitted rows their values: something that "
                    "its function uses has changed. Restore that, or fit again."
                )
            if self._try_apart(inputs, value) is None:
                raise self._dependence()
        return self._checked(value, frame, False)

    @contextmanager
    def _naming_errors(self, frame: pd.DataFrame) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except MemoryError:
            raise
        except Exception as error:
            advice = ""
            if isinstance(error, NameError):
                advice = advice_on(self.text) or f" The columns are {listing(list(frame), 12)}."
            raise ValueError(
                f"The formula cannot evaluate {self.text!r}: {str(error).rstrip('.')}.{advice}"
            ) from error

    def _try_apart(self, inputs: Inputs, value: Any) -> tuple[Inputs, np.ndarray] | None:
        """The extreme rows and their values, if each gives it alone and all do in reverse."""
        whole, n = as_array(value), len(inputs[self._step.columns[0]])
        if whole.ndim and len(whole) == n:
            sides = [whole.reshape(n, -1)[:, 0], *(x.to_numpy() for x in inputs.values())]
            ranks = [x if x.dtype.kind in "biufmM" else pd.factorize(x)[0] for x in sides]
            picks = np.unique([(0, n - 1), *((x.argmin(), x.argmax()) for x in ranks)])
            trials = [*picks[:, None], np.arange(n)[::-1]]
            if all(self._gives(_at(inputs, rows), whole[rows]) for rows in trials):
                return _at(inputs, picks), whole[picks]
        return None

    def _dependence(self) -> ValueError:
        return ValueError(
            f"{self.text!r} gives a row a value that depends on the other rows or on its place, so "
            "it cannot predict. center(x) and scale(x) keep what they learn from the fitted rows, "
            "and so does an aggregate written in the formula, as in I(x - x.min()) or "
            "pd.cut(x, [-np.inf, x.median(), np.inf]). Or compute it as a column of the data."
        )

    def _gives(self, inputs: Inputs, expected: np.ndarray) -> bool:
        with suppress(Exception), np.errstate(all="ignore"):
            return alike(expected, self._step.run(inputs))
        return False

    def _checked(self, value: Any, frame: pd.DataFrame, missing: bool) -> Any:
        if type(value) is pd.Series and value.dtype == float and len(value) == len(frame):
            return value.to_numpy()
        shape = as_array(value).shape
        if shape[:1] != (len(frame),) or len(shape) > 2:
            raise ValueError(f"{self.text!r} must have one value a row, but has shape {shape}.")
        if len(shape) == 2:
            with self._naming_errors(frame):
                return value if isinstance(value, FactorValues | dict) else _as_numbers(value)
        values = pd.Series(getattr(value, "__wrapped__", value)).reset_index(drop=True)
        if pd.api.types.infer_dtype(values) == "string":
            values = values.astype("category")
        elif not isinstance(value, FactorValues) or not is_levels(value):
            values = plain(values)
            if values.dtype.kind in "mM":
                raise TypeError(
                    f"{self.text!r} holds times. For the formula, make it a number, or levels "
                    "with C(). For a curve, use a term such as random_walk."
                )
            if values.dtype.kind in "biuf" or pd.api.types.infer_dtype(values) == "integer":
                return values.to_numpy(dtype=float)
            values = _input(values.rename(self.text))
        if not missing and (gaps := are_missing(values)).any():
            raise ValueError(
                f"{self.text!r} is missing at {rows_of(frame, gaps)}. Give those rows a level, or "
                "drop them."
            )
        return value if isinstance(value, FactorValues) else values


def is_levels(value: Any) -> bool:
    """For the value of an `Expression`, whose numbers are never a Series."""
    if isinstance(value, FactorValues):
        return bool(value.__formulaic_metadata__.kind.value == "categorical")
    return isinstance(value, pd.Series)


def _as_numbers(matrix: Any) -> Any:
    return matrix.astype(float) if isinstance(matrix, pd.DataFrame) else np.asarray(matrix, float)


def _at(inputs: Inputs, rows: np.ndarray) -> Inputs:
    return {name: pd.Series(x.array[rows], name=name, dtype=x.dtype) for name, x in inputs.items()}


def _input(values: pd.Series) -> pd.Series:
    """A column in the widest type of its kind, by position."""
    if values.dtype == np.float64 or values.dtype == np.int64:
        return values.reset_index(drop=True)
    kind = values.dtype.kind
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
    elif kind == "c":
        raise TypeError(f"Column {values.name!r} must hold real numbers, not {values.dtype}.")
    elif kind == "f":
        values = values.astype(float)
    elif kind == "i" or (kind == "u" and values.max() < 2**63):
        values = values.astype(np.int64)
    elif kind not in "bumM":
        values = values.astype(object)
    return values.reset_index(drop=True)


def _as_fitted(values: pd.Series, dtype: Any) -> pd.Series:
    """New rows in the type that was fitted, if that loses nothing."""
    values = _input(uncategorized(values))
    if isinstance(dtype, pd.CategoricalDtype):
        codes = dtype.categories.get_indexer(values)
        if codes.min() >= 0:
            return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype), name=values.name)
    if dtype.kind in "mM" and values.dtype.kind == dtype.kind:  # in the same zone and unit
        if hasattr(dtype, "tz") != hasattr(values.dtype, "tz"):
            raise TypeError(f"Column {values.name!r} must hold {dtype}, not {values.dtype}.")
        return values.astype(dtype)
    if dtype.kind not in "biuf":
        return values.astype("category") if values.dtype.kind in "biuf" else values
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Column {values.name!r} was fitted as numbers, not {values.dtype}.")
    with np.errstate(invalid="ignore"):
        cast = values.to_numpy().astype(dtype)
    return pd.Series(cast, name=values.name) if (cast == values.to_numpy()).all() else values
