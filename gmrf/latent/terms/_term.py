"""What every term is: a description, which becomes a `Structure` once it meets the data."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, NamedTuple, ParamSpec

import pandas as pd
import scipy.sparse as sp

from gmrf._checks import as_number, require_type
from gmrf._types import Floats, Sparse
from gmrf.inference import ParametricPrior
from gmrf.latent.data import require_name
from gmrf.latent.terms._noise import Noise

Arguments = ParamSpec("Arguments")


class EffectRows(NamedTuple):
    """An effect at some rows: Ax, plus noise of variance ``fresh`` where x does not reach."""

    A: Sparse
    fresh: Floats


class Structure(ABC):
    """A parametric prior, bound to the columns of a table.

    Attributes
    ----------
    levels : Index
        Where the effect is reported.
    prior : ParametricPrior
        At variance 1, if ``has_variance``. Its constraints include its whole null space.
    signal : CSR array
        Constrained directions that come back as variables of their own, with a flat prior. Kept
        apart from x, they stay well determined however small the variance gets.
    """

    has_variance = True
    correlated = True
    smooth = False  # a second-order walk, whose variance is a bandwidth
    _fitted: Sparse | None = None  # the A of `fitted_rows`, if building it gave that already
    _expansion: Sparse | None = None  # from x to the effect's values, if x is in another basis

    def __init__(
        self, levels: pd.Index, prior: ParametricPrior, signal: Sparse | None = None
    ) -> None:
        self.levels, self.prior = levels, prior
        self.signal = sp.csr_array((0, prior.pattern.n)) if signal is None else signal

    @abstractmethod
    def rows(self, frame: pd.DataFrame, theta: Floats) -> EffectRows:
        """For the data that it was built on, this does not depend on ``theta``."""

    def fitted_rows(self, frame: pd.DataFrame) -> Sparse:
        """The A of `rows`, for the data that it was built on. It keeps no copy."""
        A, self._fitted = self._fitted, None
        return self.rows(frame, self.prior.start).A if A is None else A

    def noise(self, frame: pd.DataFrame, theta: Floats) -> list[Noise]:
        """Independent parts whose variances add up to the ``fresh`` of `rows`, for joint draws."""
        return []

    def basis(self) -> Sparse:
        """The map from x to the effect at each level."""
        n = self.prior.pattern.n
        return sp.eye_array(n, format="csr") if self._expansion is None else self._expansion

    def restricted(self, A: Sparse) -> Sparse:
        """Rows on x as rows on the prior's variables, which may span only x's constrained part."""
        return A

    def labels(self) -> list[Hashable]:
        return self.levels.tolist()

    def doubts(self, theta: Floats) -> list[str]:
        """Reasons to distrust a fit that ended at ``theta``."""
        return []

    def needs_refining(self, theta: Floats) -> bool:
        """Whether its default mesh proved too coarse, and a finer one is affordable."""
        return False

    def _on_variables(self, rows: EffectRows) -> EffectRows:
        return rows if self._expansion is None else rows._replace(A=rows.A @ self._expansion)


@dataclass(frozen=True)
class Term:
    """A random effect for `gmrf.fit`, from one of the functions in `gmrf.terms`."""

    kind: str
    name: str
    slope: Hashable | None
    var: float | None
    build: Callable[..., Structure] = field(repr=False)
    by: Hashable | None = field(default=None, repr=False)
    subject: str = field(default="", repr=False)  # its name without ``by`` and ``name``
    # The names of its correlations with that many terms just before it, on the same levels.
    correlations: tuple[str, ...] = field(default=(), repr=False)
    # Those that the user passed to the function named by ``kind``, which a file stores.
    arguments: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)


def storable(function: Callable[Arguments, Term]) -> Callable[Arguments, Term]:
    """Makes a term remember its arguments."""
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def remembering(*values: Arguments.args, **keywords: Arguments.kwargs) -> Term:
        made = function(*values, **keywords)
        return replace(made, arguments=dict(zip(names, values, strict=False)) | keywords)

    return remembering


def term(
    kind: str,
    build: partial[Any],
    name: str | None,
    slope: Hashable | None,
    var: float | None,
    by: Hashable | None,
    subject: str | None = None,
) -> Term:
    """A checked term, which will call ``build(frame)``. The first argument of that is its column.

    Its default name is its ``subject``, or else its column, and then any ``by``.
    """
    require_name(column := build.args[0], "column")
    require_name(by, "by")
    require_name(slope, "slope")
    require_type(name, str | None, "name must be a string")
    var = None if var is None else as_number(var, "var", positive=True)
    subject = subject or str(column)
    if by is not None and str(by) == subject:
        raise ValueError(f"by must be another column than the term's own, {subject!r}.")
    return Term(kind, name or subject + f":{by}" * (by is not None), slope, var, build, by, subject)
