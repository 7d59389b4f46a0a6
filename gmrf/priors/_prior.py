"""What the priors share: their last step, and checks of their arguments."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._checks import as_floats
from gmrf._config import resolve_engine
from gmrf._labels import Labels, as_labels
from gmrf._types import Floats, Sparse
from gmrf.field import GMRF, Natural
from gmrf.linalg._symmetric import Symmetric

# Extreme parameters overflow on the way to a matrix. `prior` refuses the result, and says why.
quiet_overflow = partial(np.errstate, over="ignore", divide="ignore", invalid="ignore")


def prior(
    P: Symmetric,
    *,
    J: Floats | None = None,
    labels: Sequence[Hashable] | Callable[[], Sequence[Hashable]] | None = None,
    null_space: Sparse | None = None,
    logdet: float | Callable[[], float] | None = None,
    engine: str | None = None,
) -> GMRF:
    """The field of a trusted, semidefinite P. ``logdet`` is its log pseudo-determinant."""
    diagonal = P.diagonal()  # it bounds every other entry
    if not diagonal.max(initial=1) < np.inf or (J is None and diagonal.min(initial=1) <= 0):
        raise ValueError(
            "These parameters give a precision beyond the range of floating point. "
            "Change the units, so that variances and distances are nearer to 1."
        )
    if logdet is not None and not callable(logdet):
        logdet = partial(float, logdet)
    if null_space is not None and not null_space.shape[1]:
        null_space = None
    null = None if null_space is None else sp.csr_array(null_space.T)
    names = Labels(P.n, labels) if callable(labels) else as_labels(labels, P.n)
    J = np.zeros(P.n) if J is None else J
    engine = resolve_engine(engine)
    return GMRF._of(Natural(P, J, names, engine, null=null, prior_null=null, logdet=logdet))


class Parts(NamedTuple):
    """A field taken apart. Without a null space or constraints, their arrays are empty."""

    P: Symmetric
    J: Floats
    null_space: Sparse
    prior_null_space: Sparse
    logdet: Callable[[], float]  # of P, without the constraints
    A: Sparse
    e: Floats

    @property
    def rank(self) -> int:
        return int(self.P.n - self.null_space.shape[1])


def parts(field: GMRF, name: str) -> Parts:
    if not isinstance(field, GMRF):
        raise TypeError(f"{name} must be a GMRF, not {type(field).__name__}.")
    n, natural = len(field), field._natural
    free = field if natural.constraints is None else GMRF._of(replace(natural, constraints=None))
    A, e = natural.constraints or (sp.csr_array((0, n)), np.zeros(0))
    null, prior_null = (
        sp.csc_array((n, 0)) if V is None else V.T for V in (natural.null, natural.prior_null)
    )
    return Parts(natural.matrix, natural.J, null, prior_null, free.logdet, A, e)


def as_increasing(values: Any, name: str) -> Floats:
    """One or more numbers, each greater than the last."""
    array = as_floats(values, name)
    if array.ndim != 1 or not len(array):
        raise ValueError(f"{name} must be 1-D and not empty, but has shape {array.shape}.")
    if (wrong := np.flatnonzero(array[1:] <= array[:-1])).size:
        i = wrong[0]
        raise ValueError(
            f"{name} must increase, but {name}[{i}] is {array[i]} and {name}[{i + 1}] is "
            f"{array[i + 1]}. np.unique({name}, return_inverse=True) sorts them, merges repeats "
            "and gives the `at` of each observation."
        )
    return array
