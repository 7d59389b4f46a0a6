"""A batch of rows that has been checked."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._kernels import parallel, threads_for
from gmrf._types import Floats, Ints
from gmrf.linalg import spread

# Entries of a dense X shifted at a time: a block that stays in the cache, or a larger one if
# that would leave BLAS too few rows.
_CACHED, _MOST_BLOCK = 2**17, 2**23
FEW_VALUES = 2**13  # BLAS wakes no thread for a product with so few


class Batch(NamedTuple):
    """Checked rows. ``X`` is a canonical float64 CSR array, or dense in any real type.

    ``y`` has a column for each target, if there are several.
    """

    X: Any
    y: Floats
    weights: Floats

    def flattened(self) -> "Batch":
        """With several targets as X's last columns, so that one Gram matrix has their sums."""
        X, y, weights = self
        if y.ndim == 1:
            return self
        both = sp.hstack([X, sp.csr_array(y)], "csr") if sp.issparse(X) else np.hstack([X, y])
        return Batch(both, np.zeros(len(y)), weights)

    def placed(self, places: Ints, d: int) -> "Batch":
        """Among d columns, of which the others are zero."""
        return self._replace(X=spread(sp.csr_array(self.X), places, d))

    def without(self, other: "Batch") -> "Batch | None":
        """The rest, if each of the other's rows is one of these, with its weight."""
        probe = np.random.default_rng(0).normal(size=self.X.shape[1])
        ours, theirs = ((sp.csr_array(X), y.reshape(len(w), -1), w) for X, y, w in (self, other))
        keys, wanted = (X @ probe + y[:, 0] * np.pi + w for X, y, w in (ours, theirs))
        order, their_order = np.argsort(keys), np.argsort(wanted)
        wanted = wanted[their_order]
        copies = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)  # of each, before it
        if (places := np.searchsorted(keys[order], wanted) + copies).max() >= len(keys):
            return None
        found = order[places]
        if any((a[found] != b[their_order]).sum() for a, b in zip(ours, theirs, strict=True)):
            return None
        return self.take(np.delete(np.arange(len(keys)), found))

    def take(self, positions: Ints) -> "Batch":
        return Batch(*(part[positions] for part in self))

    def copied(self) -> "Batch":
        """Rows that share nothing with the caller's."""
        X = self.X
        if sp.issparse(X):
            X = copy(X)  # SciPy's own checks outweigh copying a few rows
            X.data, X.indices, X.indptr = _copy(X.data), _copy(X.indices), X.indptr.copy()
        else:
            X = X.astype(float)
        return Batch(X, self.y.copy(), self.weights)


def _copy(array: np.ndarray) -> np.ndarray:
    """Threads share the page faults, which are most of the cost."""
    if (threads := threads_for(4 * array.size)) == 1:
        return array.copy()
    result = np.empty_like(array)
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


def stacked(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    X, y, weights = zip(*batches, strict=True)
    if any(map(sp.issparse, X)):
        whole = sp.vstack([x if sp.issparse(x) else sp.csr_array(x) for x in X], format="csr")
    else:
        whole = np.concatenate(X)
    return Batch(whole, np.concatenate(y), np.concatenate(weights))


def shifted(X: Any, offset: Floats, ones: bool = False) -> Any:
    """X − offset, and then a column of ones. Sparse X fills in only the shifted columns."""
    n, d = X.shape
    if not sp.issparse(X):
        Z = np.ones((n, d + ones))
        np.subtract(X, offset, out=Z[:, :d])
        return Z
    columns = offset.nonzero()[0]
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


def linear(X: Any, offset: Floats, theta: Floats) -> Floats:
    """(X − offset)θ, plus the level if θ ends with one."""
    d, moves = X.shape[1], np.count_nonzero(offset)
    parts = [(shifted(B, offset) if moves else B) @ theta[:d] for B in row_blocks(X)]
    return np.concatenate(parts) + (theta[d] if len(theta) > d else 0.0)


def row_blocks(X: Any) -> list[Any]:
    step = max(_CACHED // X.shape[1], min(_MOST_BLOCK // X.shape[1], 2048), 1)
    return [X] if sp.issparse(X) else [X[top : top + step] for top in range(0, len(X), step)]
