"""What the priors share: their last step, and checks of their arguments."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gmrf._checks import as_floats
from gmrf._config import resolve_engine
from gmrf._labels import as_labels
from gmrf._types import Floats, Sparse
from gmrf.field import GMRF, Natural
from gmrf.linalg import Symmetric

# Extreme parameters overflow on the way to a matrix. `prior` refuses the result, and says why.
quiet_overflow = partial(np.errstate, over="ignore", divide="ignore", invalid="ignore")


def prior(
    P: Symmetric,
    *,
    labels: Sequence[Hashable] | None = None,
    null: Sparse | None = None,
    logdet: float | Callable[[], float] | None = None,
) -> GMRF:
    """The zero-mean field of a trusted, semidefinite P.

    The CSR rows of ``null`` span its null space, and ``logdet`` is its log pseudo-determinant.
    """
    require_in_range(P.diagonal())
    if logdet is not None and not callable(logdet):
        logdet = partial(float, logdet)
    names = as_labels(labels, P.n)
    return GMRF._of(Natural.of_prior(P, names, resolve_engine(None), null, logdet))


def require_in_range(diagonal: Floats) -> None:
    """For precisions that should be positive. They bound every other entry."""
    if not np.finfo(float).tiny < diagonal.min(initial=1) <= diagonal.max(initial=1) < np.inf:
        raise ValueError(
            "These parameters give a precision beyond the range of floating point. "
            "Change the units, so that variances and distances are nearer to 1."
        )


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
