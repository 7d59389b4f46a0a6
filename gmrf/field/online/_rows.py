"""The user's measurements and combinations, as rows on the factor's variables."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._checks import require_finite
from gmrf._labels import Labels, packed
from gmrf._tables import is_pandas
from gmrf._types import At, Floats, Ints, MatrixLike
from gmrf.field._block_noise import decorrelated, whiten
from gmrf.field._observation import as_observation, linear_map
from gmrf.field.online._names import Names
from gmrf.linalg import Compressed, Factor, scale_rows, square_blocks

# A measurement on more variables than this goes row by row, unless it has no zeros. As one term
# it would join them all in a clique.
_MOST_JOINED, _MOST_DIRECT = 24, 6
_PLAIN = {np.ndarray, list, tuple, float, int, np.float64}


def _plain(values: Any) -> np.ndarray | None:
    """As an array, if they are numbers with no labels or masks."""
    kind = type(values)
    if kind not in _PLAIN or (kind in (list, tuple) and not set(map(type, values)) <= _PLAIN):
        return None
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    return array if array.dtype.kind in "fi" else None


def dense_measurement(y: Any, A: Any, noise_var: Any, variables: Ints) -> Floats | None:
    """R^(−½)[A, y] for plain, sound input: a step's usual case, in a few microseconds.

    None for anything else, which ``sparse_measurement`` then reads or refuses.
    """
    w = len(variables)
    A = np.eye(w) if A is None and w <= _MOST_DIRECT else A
    y, A, R = _plain(y), _plain(A), _plain(noise_var)
    if y is None or A is None or R is None or len(set(variables.tolist())) < w:
        return None
    m = y.size
    if A.shape != (m, w) or y.ndim > 1 or not m or (w > _MOST_JOINED and m > 1 and not A.all()):
        return None
    b = R.shape[-1] if R.ndim > 1 else 1
    if R.shape not in ((), (m,), (m, m)) and not (b and m % b == 0 and R.shape == (m // b, b, b)):
        return None
    X = np.empty((m, w + 1))
    X[:, :w], X[:, w] = A, y
    return X if whiten(R.astype(float, "C").reshape(-1, b, b), np.empty((b, b)), X) else None


def sparse_measurement(
    y: Any, A: MatrixLike | None, at: At, noise_var: Any, names: Names
) -> tuple[Compressed, Floats]:
    """R^(−½)A and R^(−½)y, for any input that ``GMRF.observe`` takes."""
    labels, at, variables = _narrowed(names, at)
    A, y, noise = as_observation(y, A, at, noise_var, labels, "auto")
    if isinstance(noise, Factor):
        pieces = [
            decorrelated(A[rows.ravel()], y[rows.ravel()], R, np.arange(rows.size))
            for rows, R in square_blocks(noise.matrix.to_scipy())
        ]
        matrices, ys, variances = zip((A[:0], y[:0], y[:0]), *pieces, strict=True)
        A, y, noise = sp.vstack(matrices, "csr"), np.concatenate(ys), np.concatenate(variances)
    with np.errstate(over="ignore"):
        A, y = scale_rows(A, noise**-0.5), y * noise**-0.5
        require_finite(np.square(A.data).sum(), "A / noise_var")
        require_finite(abs(A).T @ np.abs(y), "y / noise_var")
    # A column of stored zeros would tie the measurement to a variable that it does not measure.
    used = np.flatnonzero(np.bincount(A.indices, A.data != 0))
    return on_variables(A[:, used], variables[used]), y


def combinations(A: MatrixLike | None, at: At, names: Names) -> tuple[Any, Ints]:
    """A as a dense or CSR array, or None; and the variable of each of its columns."""
    variables, matrix = names.find(at)[1], _plain(A)
    if A is None:
        return None, variables
    if matrix is not None and matrix.shape[1:] == variables.shape and np.isfinite(matrix).all():
        return np.asarray(matrix, float), variables
    labels, at, variables = _narrowed(names, at)
    return linear_map(A, at, labels), variables


def _narrowed(names: Names, at: At) -> tuple[Labels, At, Ints]:
    """Labels among which to read ``at``, with no others if it is given, and their variables."""
    wanted, variables = names.find(at)
    if at is None:
        return names.labels(), None, variables
    variables, first = np.unique(variables, return_index=True)
    has_index = is_pandas(at) and at.dtype.kind != "b"  # which other columns may share
    return Labels(len(first), packed(wanted)[first]), at if has_index else wanted, variables


def on_variables(A: Any, variables: Ints) -> Compressed:
    """The rows of a dense or CSR array, or of the identity for None, on those variables."""
    if A is None:
        return np.arange(len(variables) + 1), variables, np.ones(len(variables))
    if isinstance(A, np.ndarray):
        rows, columns = A.nonzero()
        return rows.searchsorted(np.arange(len(A) + 1)), variables[columns], A[rows, columns]
    return A.indptr.astype(np.int64), variables[A.indices], A.data
