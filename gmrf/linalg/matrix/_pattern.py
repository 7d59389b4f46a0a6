"""Sparsity patterns. Equal patterns are one object, which is how they share an analysis."""

import copy
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._checks import read_only
from gmrf._kernels import bare_kernel, parallel, threads_for
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg.matrix._rows import frozen

# Patterns that no field holds any more are remembered up to these limits. The newest always is.
MOST_PATTERNS = 32
MOST_ENTRIES = 2**24


class Pattern:
    """Where a symmetric matrix stores entries: both triangles and the whole diagonal, sorted.

    Get one from ``intern``. ``analyses`` holds what each engine has worked out about it.
    """

    def __init__(self, indptr: Ints, indices: Ints) -> None:
        self.indptr, self.indices = indptr, indices
        self.n, self.nnz = len(indptr) - 1, len(indices)
        self.analyses: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return intern, (self.indptr, self.indices)

    def matrix(self, values: Floats) -> Sparse:
        """A SciPy view of ``values`` on this pattern, which cannot be written through."""
        matrix = copy.copy(self._template)  # SciPy's own checks outweigh a small product
        matrix.data = read_only(values)
        return matrix

    def compressed(self, values: Floats) -> tuple[Ints, Ints, Floats]:
        """The arrays of that view, which are its rows too where it is symmetric."""
        return self.indptr, self.indices, values

    @cached_property
    def _template(self) -> Sparse:
        parts = map(read_only, (np.broadcast_to(0.0, self.nnz), self.indices, self.indptr))
        matrix = sp.csc_array(tuple(parts), shape=(self.n, self.n))
        matrix.has_canonical_format = True
        return matrix

    def columns(self) -> Ints:
        """The column of each entry."""
        return np.repeat(np.arange(self.n, dtype=np.int32), self.degrees)

    @property
    def degrees(self) -> Ints:
        """Entries in each column, the diagonal included."""
        return self.indptr[1:] - self.indptr[:-1]

    @cached_property
    def most_entries(self) -> int:
        """Entries in the fullest column."""
        return int(self.degrees.max(initial=0))

    @cached_property
    def bandwidth(self) -> int:
        """The largest |i − j| of any entry."""
        return _bandwidth(self.indptr, self.indices)

    @cached_property
    def diagonal(self) -> Ints:
        """The position of each diagonal entry."""
        every = np.arange(self.n, dtype=np.int32)
        return self.locate(every, every)

    @cached_property
    def mirror(self) -> Ints:
        """The position of entry (j, i), for each entry (i, j)."""
        parts = (np.arange(self.nnz, dtype=np.int32), self.indices, self.indptr)
        return sp.csc_array(parts, shape=(self.n, self.n)).tocsr().data

    @cached_property
    def components(self) -> Ints:
        """The connected component of each variable, numbered in order of first appearance."""
        component = np.empty(self.n, np.int32)
        _components(self.indptr, self.indices, component)
        return component

    def locate(self, rows: Ints, columns: Ints) -> Ints:
        """The position of each entry, or −1 where it is not stored."""
        found = np.empty(len(rows), np.int64)
        _locate(self.indptr, self.indices, frozen(rows, np.int32), frozen(columns, np.int32), found)
        return found

    def positions(self, part: "Pattern | Sparse") -> Ints:
        """The position of each entry of a sorted, compressed matrix, or −1 where there is none."""
        found = np.empty(part.nnz, np.int32)
        _positions(self.indptr, self.indices, *structure(part), found)
        return found


def structure(matrix: Pattern | Sparse) -> tuple[Ints, Ints]:
    """Its indptr and indices, always of one type, so that a kernel compiles once."""
    return frozen(matrix.indptr, np.int32), frozen(matrix.indices, np.int32)


@bare_kernel
def _positions(indptr: Ints, indices: Ints, starts: Ints, rows: Ints, found: Ints) -> None:
    for j in range(len(starts) - 1):
        p, last = np.int64(indptr[j]), indptr[j + 1] - 1
        for q in range(starts[j], starts[j + 1]):
            while p < last and indices[p] < rows[q]:
                p += 1
            found[q] = p if indices[p] == rows[q] else -1


@bare_kernel
def _bandwidth(indptr: Ints, indices: Ints) -> int:
    widest = 0
    for j in range(len(indptr) - 1):
        width = j - indices[indptr[j]]
        widest = width if width > widest else widest
    return widest


@bare_kernel
def _components(indptr: Ints, indices: Ints, root: Ints) -> None:
    """Union-find in one pass. A set's root is its first variable, so links point backwards."""
    for j in range(len(root)):
        root[j] = own = j
        for p in range(indptr[j], indptr[j + 1]):
            i = indices[p] + 0
            if i >= j:
                break
            while root[i] != i:
                root[i] = root[root[i]]
                i = root[i]
            first, second = (i, own) if i < own else (own, i)
            root[second] = own = first
    count = 0
    for j in range(len(root)):
        if root[j] == j:
            root[j] = count
            count += 1
        else:
            root[j] = root[root[j]]


@bare_kernel
def _locate(indptr: Ints, indices: Ints, rows: Ints, columns: Ints, found: Ints) -> None:
    for e in range(len(rows)):
        low, high = indptr[columns[e]], indptr[columns[e] + 1] - 1
        while low < high:
            middle = (low + high) >> 1
            if indices[middle] < rows[e]:
                low = middle + 1
            else:
                high = middle
        found[e] = low if indices[low] == rows[e] else -1


_recent: OrderedDict[tuple[Any, ...], Pattern] = OrderedDict()
_lock = threading.RLock()  # so that a thread which an interrupt left holding it can go on
# Caches in higher layers add what empties them.
cache_clearers: list[Callable[[], None]] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _key(indptr: Ints, indices: Ints) -> tuple[Any, ...]:
    return len(indptr), len(indices), indices[:: len(indices) // 257 + 1].tobytes()


def recent(indptr: Ints, indices: Ints) -> Pattern | None:
    """The remembered pattern with these int32 arrays, if any."""
    pattern = _recent.get(_key(indptr, indices))
    same = pattern and _same(pattern.indptr, indptr) and _same(pattern.indices, indices)
    return pattern if same else None


def intern(indptr: Ints, indices: Ints) -> Pattern:
    """The one pattern with these int32 arrays, which must be valid. New ones are copied."""
    return remember(recent(indptr, indices) or Pattern(indptr.copy(), indices.copy()))


def remember(pattern: Pattern) -> Pattern:
    """As the newest."""
    key = _key(pattern.indptr, pattern.indices)
    with _lock:
        _recent[key] = pattern
        _recent.move_to_end(key)
        while len(_recent) > MOST_PATTERNS or (
            len(_recent) > 1 and sum(size for _, size, _ in _recent) > MOST_ENTRIES
        ):
            _recent.popitem(last=False)
    return pattern


def _same(a: Ints, b: Ints) -> bool:
    if (threads := threads_for(8 * len(a))) == 1:
        return not np.count_nonzero(a != b)  # all() takes microseconds to start
    pairs = zip(np.array_split(a, threads), np.array_split(b, threads), strict=True)
    return all(parallel(lambda pair: np.array_equal(*pair), pairs, threads))


def clear_cache() -> None:
    """Forget the analyses of recent patterns, to free their memory. Live fields keep theirs."""
    with _lock:
        _recent.clear()
    for clear in cache_clearers:
        clear()
