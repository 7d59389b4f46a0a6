"""A batch of rows, and the checks that let one in."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, column_or_1d

from gmrf._checks import as_floats, as_sparse, as_vector, read_only
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg._jit import bare_kernel
from gmrf.linalg._threads import parallel, threads_for

_LARGEST = 1e100  # sums of weighted squares stay finite


class Rows(NamedTuple):
    """Checked rows. ``X`` is a canonical float64 CSR array, or dense in any real type."""

    X: Any
    y: Floats
    weights: Floats

    def copied(self) -> "Rows":
        """Rows that share nothing with the caller's."""
        X = self.X
        if sp.issparse(X):
            X = sp.csr_array((_copy(X.data), _copy(X.indices), X.indptr.copy()), X.shape)
        else:
            X = X.astype(float)
        return Rows(X, self.y.copy(), self.weights)


def _copy(array: np.ndarray) -> np.ndarray:
    """Threads share the page faults, which are most of the cost."""
    result, threads = np.empty_like(array), threads_for(4 * array.size)
    pieces = (slice(top, top + 2**20) for top in range(0, len(array), 2**20))
    parallel(lambda some: np.copyto(result[some], array[some]), pieces, threads)
    return result


def first_rows(X: Any) -> Iterator[Any]:
    """An eighth of a large sparse X, and then all of it. The first often settles a question."""
    if sp.issparse(X) and X.nnz > 2**22:
        indptr = X.indptr[: X.shape[0] // 8 + 2]
        head = (X.data[: indptr[-1]], X.indices[: indptr[-1]], indptr)
        yield sp.csr_array(head, (len(indptr) - 1, X.shape[1]))
    yield X


def stacked(batches: Sequence[Rows]) -> Rows:
    if len(batches) == 1:
        return batches[0]
    X, y, weights = zip(*batches, strict=True)
    if any(map(sp.issparse, X)):
        whole = sp.vstack([x if sp.issparse(x) else sp.csr_array(x) for x in X], format="csr")
    else:
        whole = np.concatenate(X)
    return Rows(whole, np.concatenate(y), np.concatenate(weights))


def shifted(X: Any, offset: Floats, ones: bool = False) -> Any:
    """X − offset, and then a column of ones. Sparse X fills in only the shifted columns."""
    n, d = X.shape
    if not sp.issparse(X):
        Z = np.ones((n, d + ones))
        np.subtract(X, offset, out=Z[:, :d])
        return Z
    columns = np.flatnonzero(offset)
    values = -offset[columns]
    if ones:
        columns, values = np.append(columns, d), np.append(values, 1.0)
    if not len(columns):
        return X
    kind = X.indices.dtype if n * len(columns) < 2**31 else np.int64
    starts = np.arange(n + 1, dtype=kind) * len(columns)
    extra = (np.tile(values, n), np.tile(columns.astype(kind), n), starts)
    shape = (n, d + ones)
    return sp.csr_array((X.data, X.indices, X.indptr), shape) + sp.csr_array(extra, shape)


def is_lazy(X: Any) -> bool:
    """Whether it is a Dask collection, found without importing Dask."""
    return hasattr(X, "__dask_graph__")


def width_of(X: Any) -> int:
    if len(X.shape) != 2 or not X.shape[1] > 0:
        raise ValueError(f"X must be 2-D, with a known number of columns, not of shape {X.shape}.")
    return X.shape[1]


def as_rows(X: Any, y: Any, sample_weight: Any) -> Rows:
    """Check a batch. The result may share memory with the caller's X and y."""
    if y is None:
        raise ValueError("BayesianRegression requires y to be passed, but the target y is None.")
    X = as_design(X)
    if getattr(y, "ndim", 0) != 1:
        y = column_or_1d(y, warn=True)
    if getattr(getattr(y, "dtype", None), "kind", "") == "c":
        raise ValueError("Complex data not supported: y must hold real numbers.")
    y = _moderate(as_floats(y, "y", missing=True), "y")
    if len(y) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]:,} rows, but y has {len(y):,}.")
    if sample_weight is None:
        return Rows(X, y, np.ones(len(y)))
    weights = _moderate(as_vector(sample_weight, len(y), "sample_weight"), "sample_weight")
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(
            f"sample_weight must not be negative, but sample_weight[{row}] is {weights[row]}. "
            "To take rows out, call remove()."
        )
    return Rows(X, y, weights)


def as_design(X: Any) -> Any:
    """A finite matrix with at least one row and one column."""
    X = X.compute() if is_lazy(X) else X
    names = getattr(X, "columns", None)
    plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" and X.size
    if not plain and not sp.issparse(X):
        X = as_floats(X, "X") if isinstance(X, np.ma.MaskedArray) else X
        X = check_array(X, accept_sparse=True, dtype=float, ensure_all_finite=False, input_name="X")
    if not sp.issparse(X):
        return _moderate(X, "X", names)
    if 0 in X.shape:
        raise ValueError(f"X needs at least one row and one column, but has shape {X.shape}.")
    if _is_canonical(X):
        return X if isinstance(X, sp.sparray) else sp.csr_array(X)
    X = as_sparse(X, "X")
    _moderate(X.data, "X.data")
    return X


def _moderate(values: np.ndarray, name: str, columns: Any = None) -> np.ndarray:
    if values.dtype.kind != "f" or not values.size:
        return values
    if float(values.min()) > -_LARGEST and float(values.max()) < _LARGEST:
        return values
    where = np.argwhere(~(np.abs(values) < np.float64(_LARGEST)))[0].tolist()
    value = values[tuple(where)]
    if columns is not None:
        where[1] = list(columns)[where[1]]
    advice = "Rescale it." if np.isfinite(value) else "Drop or impute NaN and inf first."
    raise ValueError(f"{name}{where} is {value}, but must be finite and below 1e100. {advice}")


def _is_canonical(X: Sparse) -> bool:
    if X.format != "csr" or X.ndim != 2 or X.dtype != np.float64:
        return False
    if len(X.indptr) != X.shape[0] + 1 or not len(X.data) == len(X.indices) == X.indptr[-1]:
        return False
    return _sorted_and_moderate(*parts(X), X.shape[1])


def parts(X: Sparse) -> tuple[Ints, Ints, Floats]:
    """The arrays of a compressed matrix, typed alike whoever owns them, to compile once."""
    indptr, indices, data = (
        read_only(np.ascontiguousarray(array)) for array in (X.indptr, X.indices, X.data)
    )
    return indptr, indices, data


@bare_kernel
def _sorted_and_moderate(indptr: Ints, indices: Ints, data: Floats, d: int) -> bool:
    """Trusts nothing but the arrays' lengths."""
    good = indptr[0] == 0
    for i in range(len(indptr) - 1):
        if not (good and indptr[i] <= indptr[i + 1] <= len(indices)):
            return False
        previous = -1
        for p in range(indptr[i], indptr[i + 1]):
            good &= (indices[p] > previous) & (abs(data[p]) < _LARGEST)
            previous = indices[p]
        good &= previous < d
    return good
