"""Solve for one or two vectors, with threads on separate subtrees and within large fronts.

Each front works on a short copy W of its rows. Going up, W adds its children's rows past their
own, as the factorization adds their updates. Going down, it reads the rows already solved.
A shared front takes two stages for each block of columns: its triangle, and the rows under it.
A front of one column going down, or a leaf of one going up, needs no W.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gmrf._checks import read_only
from gmrf._kernels import LANES, Block, bare_kernel, block, corner, inlined, linked
from gmrf._types import Bools, Floats, Ints
from gmrf.linalg.direct._symbolic import Assembly, FactorLayout, dimensions
from gmrf.linalg.direct.solves._strips import STRIP, backward_strip, forward_strip
from gmrf.linalg.direct.tasks import Job, Schedule, Slots, Tasks, next_step, run, share, slot

MOST_VECTORS = 2  # beyond which the dense kernels are quicker

_BLOCK = 128  # columns in a stage


class _Operands(NamedTuple):
    """B and X have variable i of vector v at ``i * down + v * across``."""

    B: Floats
    X: Floats
    Y: Floats  # a row for each column of the factor
    reached: Bools  # for each front, whether anything but zeros arrives there on the way up
    down: int
    across: int
    forward: bool
    backward: bool


def forward_schedule(tasks: Tasks, k: Ints, r: Ints) -> Schedule:
    sizes, stages = MOST_VECTORS * (k + r + LANES), lambda s: 2 * -(-int(k[s]) // _BLOCK)
    return Schedule(tasks, sizes, stages, downwards=False, multiplies=False)


def backward_schedule(tasks: Tasks, k: Ints, r: Ints) -> Schedule:
    sizes, stages = MOST_VECTORS * (k + r + LANES), lambda s: 1 + 2 * -(-int(k[s]) // _BLOCK)
    return Schedule(tasks, sizes, stages, downwards=True, multiplies=False)


def solve_vectors(
    layout: FactorLayout,
    assembly: Assembly,
    L: Floats,
    B: Floats,
    plan: Callable[[Any], Schedule],
    forward: bool,
    backward: bool,
) -> Floats:
    """L⁻¹B if ``forward``, and then L⁻ᵀ of that if ``backward``. ``plan`` gives a schedule."""
    n, count = B.shape
    by_rows = B.flags.c_contiguous
    row, column = (count, 1) if by_rows else (1, n)
    X, Y = np.empty(B.size), np.empty((n, count))
    flat = read_only((B if by_rows else B.T).ravel())
    operands = (
        flat,
        X,
        Y,
        np.empty(len(layout.first), bool),
        row,
        column,
        bool(forward),
        bool(backward),
    )
    fields = layout[:], assembly[:], operands

    def sweep(schedule: Schedule, up: bool, down: bool) -> None:
        run(schedule, lambda slots, job: _sweep(fields, slots[:], L, job, up, down))

    if forward:  # a lone task goes on in the same call, which is most of a small solve's time
        upwards = plan(forward_schedule)
        sweep(upwards, True, upwards.is_whole and bool(backward))
    if backward and not (forward and upwards.is_whole):
        sweep(plan(backward_schedule), False, True)
    return X.reshape(n, count) if by_rows else X.reshape(count, n).T


@bare_kernel
def _sweep(fields: Any, memory: Any, L: Floats, job: Job, up: bool, down: bool) -> None:
    """It takes plain tuples: numba reads the names in a named one on every call, which is slow."""
    layout, assembly = FactorLayout(*fields[0]), Assembly(*fields[1])
    vectors, slots = _Operands(*fields[2]), Slots(*memory)
    if up:
        _forward(layout, assembly, slots, L, vectors, job)
    if down:
        _backward(layout, slots, L, vectors, job)


@linked
def _forward(
    layout: FactorLayout, assembly: Assembly, slots: Slots, L: Floats, vectors: _Operands, job: Job
) -> None:
    first, last, stages, parts, _, most = job
    Y = vectors.Y
    for steps in range(last - first + most + 1):
        front, only, part = next_step(slots, job, steps)
        if front < 0:
            break
        s = first + front
        k, r = dimensions(layout, s)
        m, own = k + r, layout.first[s]
        F, W = block(L, layout.panel_start[s], m), slot(slots, s, m + LANES)

        j, end, low, high, used = 0, k, 0, m, stages > 0
        if stages:
            j = low = only // 2 * _BLOCK
            end = high = min(j + _BLOCK, k)
            if only % 2:  # whole vectors of rows, since a strip writes past its last row
                low, high = share(-((end - m) // LANES), part, parts)
                low, high = end + low * LANES, min(end + high * LANES, m)
            if high <= low or (part and not only % 2):
                continue
        if only <= 0 and s == first:
            _permute(layout, vectors, first, last, np.False_)
        if only <= 0:  # a sparse right-hand side reaches few fronts
            used = used or _is_reached(layout, assembly, vectors, s)
            vectors.reached[s] = used
        if not used:
            k = 0
        elif k == 1 and assembly.child[s] < 0:
            for v in range(Y.shape[1]):
                Y[own, v] /= F[0, 0] if only <= 0 else 1.0
            k, used = 0, False
        elif only <= 0:
            for v in range(Y.shape[1]):
                for i in range(m + LANES):
                    W[i, v] = Y[own + i, v] if i < k else 0.0
                _add_children(layout, assembly, slots, L, vectors, s, v)
            used = stages > 0 or _any(W, 0, k, Y.shape[1])  # along a band, the values die away
            vectors.reached[s] = used or _any(W, k, m, Y.shape[1])
        for c in range(j, end * used, STRIP):
            for v in range(Y.shape[1]):
                forward_strip(F, corner(W, 0, v), c, min(STRIP, end - c), max(low, c), high)
        if only < 0 or only == stages - 2:
            for v in range(Y.shape[1]):
                for i in range(k):
                    Y[own + i, v] = W[i, v]
            if s == last - 1 and not vectors.backward:
                _permute(layout, vectors, first, last, np.True_)


@linked
def _is_reached(layout: FactorLayout, assembly: Assembly, vectors: _Operands, s: int) -> bool:
    c = np.int64(assembly.child[s])
    while c >= 0 and not vectors.reached[c]:
        c = assembly.sibling[c]
    if c >= 0:
        return True
    for i in range(layout.first[s], layout.first[s + 1]):
        for v in range(vectors.Y.shape[1]):
            if vectors.Y[i, v] != 0:
                return True
    return False


@inlined
def _any(W: Block, low: int, high: int, count: int) -> bool:
    found = False
    for v in range(count):
        for i in range(low, high):
            found |= W[i, v] != 0
    return found


@linked
def _add_children(
    layout: FactorLayout,
    assembly: Assembly,
    slots: Slots,
    L: Floats,
    vectors: _Operands,
    s: int,
    v: int,
) -> None:
    (k, r), Y = dimensions(layout, s), vectors.Y
    W, c = slot(slots, s, k + r + LANES), np.int64(assembly.child[s])
    while c >= 0:
        (k, r), start = dimensions(layout, c), layout.row_start[c]
        U, weight = corner(slot(slots, c, k + r + LANES), 0, v), 1.0
        if k == 1 and assembly.child[c] < 0:
            U, weight = block(L, layout.panel_start[c], 0), -Y[layout.first[c], v]
        for i in range(r * vectors.reached[c]):
            W[assembly.relative[start + i], v] += weight * U[k + i, 0]
        c = assembly.sibling[c]


@linked
def _backward(layout: FactorLayout, slots: Slots, L: Floats, vectors: _Operands, job: Job) -> None:
    first, last, stages, parts, _, most = job
    Y = vectors.Y
    for steps in range(last - first + most + 1):
        front, only, part = next_step(slots, job, steps)
        if front < 0:
            break
        if part and not only % 2:
            continue
        s = last - 1 - front
        k, r = dimensions(layout, s)
        m, own, start = k + r, layout.first[s], layout.row_start[s]
        F, W = block(L, layout.panel_start[s], m), slot(slots, s, m + LANES)

        if only <= 0 and s == last - 1 and not vectors.forward:
            _permute(layout, vectors, first, last, np.False_)
        if only < 0 and k == 1:
            for v in range(Y.shape[1]):
                total = Y[own, v]
                for i in range(r):
                    total -= F[1 + i, 0] * Y[layout.rows[start + i], v]
                Y[own, v] = total / F[0, 0]
            k = 0
        elif only <= 0:
            for v in range(Y.shape[1]):
                for i in range(m):
                    W[i, v] = Y[own + i if i < k else layout.rows[start + i - k], v]
        j, end, low, high = 0, k * (only != 0), 0, m
        if only > 0:
            j = (stages - 1 - only) // 2 * _BLOCK
            end = high = min(j + _BLOCK, k)
            if only % 2:
                left, right = share(end - j, part, parts)
                j, end, low, high = j + left, j + right, end, m
        for c in range(j + (end - j - 1) // STRIP * STRIP, j - 1, -STRIP):
            for v in range(Y.shape[1]):
                backward_strip(F, corner(W, 0, v), c, min(STRIP, end - c), max(low, c), high)
        if only == stages - 1:
            for v in range(Y.shape[1]):
                for i in range(k):
                    Y[own + i, v] = W[i, v]
            if s == first:
                _permute(layout, vectors, first, last, np.True_)


@linked
def _permute(layout: FactorLayout, vectors: _Operands, first: int, last: int, out: bool) -> None:
    """Copy the columns of fronts first:last from B to Y, or else ``out`` from Y to X."""
    B, X, Y, _, down, across, _, _ = vectors
    for v in range(Y.shape[1]):
        for j in range(layout.first[first], layout.first[last]):
            place = layout.order[j] * down + v * across
            if out:
                X[place] = Y[j, v]
            else:
                Y[j, v] = B[place]
