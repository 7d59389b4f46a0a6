"""``OnlineField``: the mutable field."""

from __future__ import annotations

import copy
import threading
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmrf._checks import require_type
from gmrf._errors import NotPositiveDefiniteError, counted, listing
from gmrf._labels import Labels
from gmrf._types import At, Floats, Ints, MatrixLike
from gmrf.field._gmrf import GMRF
from gmrf.field.online._names import Names
from gmrf.field.online._prior import StartingField
from gmrf.field.online._rows import (
    combinations,
    dense_measurement,
    on_variables,
    sparse_measurement,
)
from gmrf.linalg import Compressed, IncrementalFactor, TermKey

# Past about this many flops for each variable, and this many in all, one selected inversion of
# the whole field is quicker than a solve for each variance.
_INVERSION_COST, _INVERSION_OVERHEAD = 20_000, 5e6
_SCREENED = 256  # rows that may be flat, which are tested at a time

_FLAT = (
    "Nothing fixes {variables}, or so little that no digits would survive. "
    "Use .observe() to tie it to a value, or to variables that are fixed."
)
_LOST = (
    "The precision is indefinite, or so ill-conditioned that no digits would survive, for "
    "{variables}. Look for a noise_var that is far smaller than the others."
)


class OnlineField:
    """A field that changes in place, made by `GMRF.online`.

    A change costs only the part of the Cholesky factor between its variables and the root, and so
    does a question. Answers equal those of the same field built at once, and are given for any
    variable that the data fix, even while others are flat. A call that fails changes nothing.

    Examples
    --------
    >>> live = GMRF([[1.0]]).online()
    >>> for t in range(1, 100):
    ...     live.extend([t])
    ...     key = live.observe([2.0], [[-1, 1]], at=[t - 1, t], noise_var=1.0)
    ...     live.marginalize([t - 1])
    >>> live.labels, live.mean().round(6), live.var().round(6)
    ([99], array([198.]), array([100.]))
    """

    def __init__(self, field: GMRF) -> None:
        self._factor, self._lock = IncrementalFactor(), threading.RLock()
        self._start = StartingField(field._natural, self._factor)
        self._names = Names(field.labels)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __copy__(self) -> OnlineField:
        with self._lock:
            return copy.deepcopy(self)

    @property
    def labels(self) -> Labels:
        """The variables' labels, oldest first: a read-only sequence."""
        with self._lock:
            return self._names.labels()

    def __len__(self) -> int:
        return len(self._names.numbers)

    def __contains__(self, label: Any) -> bool:
        return label in self._names.numbers

    def __repr__(self) -> str:
        return f"<OnlineField of {counted(len(self), 'variable')}: {listing(self.labels)}>"

    # Changes

    def extend(self, labels: Any) -> None:
        """Add new variables, which are flat until they are observed."""
        with self._lock:
            new = self._names.checked(labels)
            self._names.add(new, self._factor.new_variables(len(new)))

    def observe(
        self, y: ArrayLike, A: MatrixLike | None = None, *, at: At = None, noise_var: Any
    ) -> TermKey:
        """Add ``y = A @ x[at] + N(0, R)``, as `GMRF.observe` does. Returns a key for ``remove``."""
        with self._lock:
            variables = self._names.find(at)[1]
            if (X := dense_measurement(y, A, noise_var, variables)) is not None:
                return self._factor.add_dense(variables, X)
            return self._factor.add_sparse(*sparse_measurement(y, A, at, noise_var, self._names))

    def remove(self, key: TermKey) -> None:
        """Take back all that one ``observe`` added. It leaves no trace, however large it was."""
        require_type(key, TermKey, "remove needs a key that observe returned")
        with self._lock:
            if not self._factor.remove(key):
                raise ValueError(
                    "That measurement cannot be removed: one of its variables was marginalized, "
                    "it was removed already, or the key is another field's."
                )

    def marginalize(self, at: At) -> None:
        """Integrate out the variables ``at``, exactly. What they told of the others stays.

        Each connected group of them joins its neighbours into a clique. Their memory is used
        again, unless they are in a constraint.
        """
        if at is None:
            raise TypeError("marginalize needs the labels of the variables to drop, not None.")
        with self._lock:
            labels, variables = self._names.find(at)
            if len(set(variables.tolist())) < len(variables):
                self.labels.positions(at, distinct=True)
            start, factor = self._start, self._factor
            first = variables[variables < len(start.remains)]
            hidden = first[start.is_constrained[first]]
            leaving = np.setdiff1d(variables, hidden) if len(hidden) else variables
            if len(leaving) and (lost := factor.put_first(leaving)) is not None:
                raise self._refusal(_LOST, leaving[lost], labels)
            try:
                factor.integrate_out(leaving)
            finally:  # a Ctrl-C during the kernel is raised when it has finished
                self._names.drop(labels)
                start.is_whole &= not len(leaving)
                start.remains[first] = start.is_constrained[first]
                if len(hidden):
                    factor.variables["frozen"][hidden] = True

    # Questions

    def mean(self, A: MatrixLike | None = None, *, at: At = None) -> Floats:
        """The mean of ``A @ x[at]``."""
        with self._lock:
            matrix, variables = combinations(A, at, self._names)
            mean, drift = self._factor.mode(variables)
            if drift is not None:
                suspects = np.flatnonzero(drift if matrix is None else matrix @ drift)
                for top in range(0, len(suspects), _SCREENED):
                    some = suspects[top : top + _SCREENED]
                    pair = (None, variables[some]) if matrix is None else (matrix[some], variables)
                    self._variances(on_variables(*pair), at)
            return mean if matrix is None else matrix @ mean

    def var(self, A: MatrixLike | None = None, *, at: At = None) -> Floats:
        """The variance of each element of ``A @ x[at]``."""
        with self._lock:
            rows = on_variables(*combinations(A, at, self._names))
            budget = _INVERSION_COST * len(self) + _INVERSION_OVERHEAD
            if (var := self._factor.variances(rows, budget)) is not None:
                return self._checked(var, rows, at)
            with suppress(NotPositiveDefiniteError):  # the flat variables may be others
                return self.field().var(A, at=at)
            return self._variances(rows, at)

    def std(self, A: MatrixLike | None = None, *, at: At = None) -> Floats:
        """The standard deviation of each element of ``A @ x[at]``."""
        return np.sqrt(self.var(A, at=at))

    def cov(self, A: MatrixLike | None = None, *, at: At = None) -> Floats:
        """The dense covariance matrix of ``A @ x[at]``."""
        with self._lock:
            rows = on_variables(*combinations(A, at, self._names))
            var, covariance = self._factor.covariance(rows)
            self._checked(var, rows, at)
            return covariance

    def field(self) -> GMRF:
        """The field as it is now, which later changes leave alone. Costs a pass over the terms."""
        with self._lock:
            hidden = np.flatnonzero(self._factor.variables["frozen"])
            field = GMRF._of(self._start.updated(np.r_[self._names.find(None)[1], hidden]))
            field = field.marginal(range(len(self))) if len(hidden) else field
            return field.relabel(self.labels)

    def _variances(self, rows: Compressed, at: At) -> Floats:
        var = self._factor.variances(rows)
        assert var is not None
        return self._checked(var, rows, at)

    def _checked(self, var: Floats, rows: Compressed, at: At) -> Floats:
        if np.count_nonzero(fixed := np.isfinite(var)) == len(var):
            return var
        indptr, variables, _ = rows
        lost = np.isnan(var)
        bad, message = (lost, _LOST) if lost.any() else (~fixed, _FLAT)
        if len(variables) > len(var):
            message = message.replace("{variables}", "a combination of {variables}")
        raise self._refusal(message, variables[bad.repeat(np.diff(indptr))], at)

    def _refusal(self, message: str, variables: Ints, at: At) -> NotPositiveDefiniteError:
        labels, asked = self._names.find(at)
        named = dict.fromkeys(labels[i] for i in np.flatnonzero(np.isin(asked, variables)))
        return NotPositiveDefiniteError(message, list(named))
