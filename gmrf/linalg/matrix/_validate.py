"""Check the user's matrix, and copy it into a ``Symmetric``."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._checks import as_floats, as_sparse, read_only
from gmrf._kernels import bare_kernel, helper, parallel, prefetch, threads_for
from gmrf._tables import square
from gmrf._types import Floats, Ints, MatrixLike, Sparse
from gmrf.linalg.matrix._pattern import Pattern, intern, recent, remember
from gmrf.linalg.matrix._rows import indptr_of, spans
from gmrf.linalg.matrix._symmetric import MOST_ENTRIES, Symmetric, check_size, from_triangles

# How far P[i, j] and P[j, i] may differ, relative to √(PᵢᵢPⱼⱼ), and still count as rounding.
_ASYMMETRY = {8: 1e-10, 4: 1e-5, 2: 1e-2}
_MANY_ENTRIES = 2**17  # from which a pattern that comes again keeps its entries' mirrors
_AHEAD = 64  # mirrors that are fetched before they are needed


def as_symmetric(
    P: MatrixLike, name: str = "P", labels: Sequence[Hashable] | None = None
) -> Symmetric:
    """Check and copy the user's matrix. Asymmetry by rounding is averaged away."""
    if isinstance(P, Symmetric):
        return P
    dtype = getattr(P, "dtype", None)
    width = dtype.itemsize if isinstance(dtype, np.dtype) and dtype.kind == "f" else 8
    tolerance = _ASYMMETRY[min(width, 8)]
    if not sp.issparse(P):
        P = as_floats(square(P, name)[0], name)
    if P.ndim != 2 or P.shape[0] != P.shape[1]:
        raise ValueError(f"{name} must be a square matrix, but has shape {P.shape}.")
    if (clean := _if_clean(P, tolerance)) is not None:
        return clean
    check_size(P.shape[0])
    P = as_sparse(P, name)
    if (clean := _if_clean(P, tolerance)) is not None:
        return clean
    names = labels if labels is not None and len(labels) == P.shape[0] else range(P.shape[0])
    _check_symmetry(P, name, tolerance, names)
    return from_triangles(P)


def _if_clean(P: Any, tolerance: float) -> Symmetric | None:
    """One pass for the usual case: compressed, sorted, finite, symmetric, with a full diagonal."""
    n = P.shape[0]
    if isinstance(P, np.ndarray):
        stored = P != 0
        stored.flat[:: n + 1] = True
        indptr = indptr_of(stored.sum(axis=1))
        indices, data = np.broadcast_to(np.arange(n, dtype=np.int32), (n, n))[stored], P[stored]
    elif P.format in ("csr", "csc") and P.dtype.kind in "biuf":
        indptr, indices, data = P.indptr, P.indices, P.data
    else:
        return None
    check_size(len(data))
    for array in (indptr, indices):  # narrowing must not wrap an index back into range
        if array.dtype != np.int32 and len(array) and array.astype(np.uint64).max() > MOST_ENTRIES:
            return None
    if len(indptr) != n + 1 or len(indices) != len(data):
        return None
    indptr, indices = (np.ascontiguousarray(a, np.int32) for a in (indptr, indices))
    data, values = np.ascontiguousarray(data, np.float64), np.empty(len(data))
    pattern = recent(indptr, indices) if len(data) > _MANY_ENTRIES else None
    if pattern:
        dominance = _copy_onto(pattern, read_only(data), tolerance, values)
    else:
        given = map(read_only, (indptr, indices, data))
        dominance = _copy_if_clean(*given, tolerance, values, np.empty(n, np.int32))
    if np.isnan(dominance):
        return None
    matrix = Symmetric(remember(pattern) if pattern else intern(indptr, indices), values)
    matrix.dominance = dominance
    return matrix


@bare_kernel
def _copy_if_clean(
    indptr: Ints, indices: Ints, data: Floats, tolerance: float, values: Floats, below: Ints
) -> float:
    """Fill ``values`` and return the dominance, or NaN if anything is amiss. Trusts nothing.

    ``below[i]`` steps down column i under its diagonal, meeting each entry's mirror in turn.
    """
    n, nnz, dominance = len(below), len(indices), 1.0
    if indptr[0] != 0 or indptr[n] != nnz:
        return np.nan
    for j in range(n):
        start, stop = indptr[j], indptr[j + 1]
        if not start < stop <= nnz:
            return np.nan
        total, previous, p = 0.0, -1, np.int64(start)
        while p < stop - 1 and indices[p] < j:
            i = indices[p]
            if i <= previous:
                return np.nan
            q = below[i]
            if q >= indptr[i + 1] or indices[q] != j:
                return np.nan
            below[i], previous = q + 1, i
            values[p] = values[q] = value = _averaged(data[p], data[q], tolerance)
            total += abs(value)
            p += 1
        if indices[p] != j:
            return np.nan
        below[j] = p + 1
        values[p] = diagonal = data[p]
        for q in range(p + 1, stop):
            total += abs(data[q])
        margin = _margin(diagonal, total)
        if np.isnan(margin):
            return np.nan
        dominance = margin if margin < dominance else dominance
    for j in range(n):
        if below[j] != indptr[j + 1]:
            return np.nan
    return dominance


def _copy_onto(pattern: Pattern, data: Floats, tolerance: float, values: Floats) -> float:
    """The same for a pattern known to be valid, on all threads."""
    given, threads = (pattern.indptr, pattern.mirror, data), threads_for(30.0 * pattern.nnz)

    def copy(span: range) -> float:
        return _copy_columns(*given, tolerance, span.start, span.stop, values)

    return float(np.min(parallel(copy, spans(pattern.n, 2 * threads), threads)))


@bare_kernel
def _copy_columns(
    indptr: Ints, mirror: Ints, data: Floats, tolerance: float, low: int, high: int, values: Floats
) -> float:
    dominance = 1.0
    for j in range(low, high):
        total = diagonal = 0.0
        for p in range(indptr[j], indptr[j + 1]):
            prefetch(data, mirror[min(p + _AHEAD, len(mirror) - 1)])
            q = mirror[p]
            values[p] = value = _averaged(data[max(p, q)], data[min(p, q)], tolerance)
            total, diagonal = (total, value) if p == q else (total + abs(value), diagonal)
        margin = _margin(diagonal, total)
        if np.isnan(margin):
            return np.nan
        dominance = margin if margin < dominance else dominance
    return dominance


@helper
def _averaged(value: float, twin: float, tolerance: float) -> float:
    """NaN if they differ by more than rounding."""
    if value == twin:
        return value
    return 0.5 * value + 0.5 * twin if abs(value - twin) <= tolerance * abs(value) else np.nan


@helper
def _margin(diagonal: float, others: float) -> float:
    """By which a diagonal entry dominates its column. NaN unless all are finite."""
    if not others + abs(diagonal) < np.inf:
        return np.nan
    return 1.0 - others / diagonal if diagonal > 0 else -np.inf


def _check_symmetry(P: Sparse, name: str, tolerance: float, labels: Sequence[Hashable]) -> None:
    gap, size = (P - P.T).tocoo(), np.sqrt(np.abs(P.diagonal()))
    wrong = np.flatnonzero(np.abs(gap.data) > tolerance * size[gap.row] * size[gap.col])
    if not len(wrong):
        return
    i, j = int(gap.row[wrong[0]]), int(gap.col[wrong[0]])
    if sp.tril(P, -1).count_nonzero() and sp.triu(P, 1).count_nonzero():
        advice = f"If the difference is noise, pass ({name} + {name}.T) / 2."
    else:
        whole = f"{name} + {name}.T - diags({name}.diagonal())"
        advice = f"Only one triangle seems to be stored; pass {whole}."
    a, b = labels[i], labels[j]
    raise ValueError(
        f"{name} is not symmetric: {name}[{a!r}, {b!r}] is {P[i, j]} "
        f"but {name}[{b!r}, {a!r}] is {P[j, i]}. {advice}"
    )
