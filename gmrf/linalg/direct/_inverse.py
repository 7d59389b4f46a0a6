"""Supernodal selected inversion: Σ = P⁻¹ on the pattern of L, for either engine.

ΣL = L⁻ᵀ is upper triangular. So for a block of columns J, with the rows B under it,

    Σ[B, J] = −Σ[B, B] L[B, J] L[J, J]⁻¹,    Σ[J, J] = (L[J, J]⁻ᵀ − Σ[J, B] L[B, J]) L[J, J]⁻¹.

Each front takes Σ[B, B] from its parent's, so the tree is walked from the root down.
Stages: three for each block of columns, from the last; then hand out the results.
"""

import numpy as np

from gmrf._kernels import (
    ADD,
    OVERWRITE,
    PLAIN,
    TRANSPOSED,
    Block,
    bare_kernel,
    block,
    corner,
    divide,
    helper,
    inlined,
    multiply,
)
from gmrf._types import Floats, Ints
from gmrf.linalg.direct._symbolic import Assembly, FactorLayout, dimensions
from gmrf.linalg.direct.tasks import (
    Job,
    Schedule,
    Slots,
    Tasks,
    is_boxed,
    next_step,
    run,
    share,
    slot,
)

# Narrow blocks waste fewer flops, while the front stays in the cache: their columns, by its rows.
_ROWS, _WIDTHS = np.array([96, 256, 1200]), np.array([4, 8, 48, 96])


def inversion_schedule(tasks: Tasks, k: Ints, r: Ints) -> Schedule:
    def stages(s: int) -> int:
        return 1 + 3 * -(-k[s] // _WIDTHS[np.searchsorted(_ROWS, k[s] + r[s])])

    return Schedule(tasks, (k + r) ** 2, stages, downwards=True)


def invert(
    layout: FactorLayout, assembly: Assembly, schedule: Schedule, L: Floats, keep: bool
) -> tuple[Floats, Floats]:
    """The diagonal of Σ by variable and, if ``keep``, its panels laid out like L's."""
    diagonal, panels = np.empty(len(layout.order)), np.empty(len(L) if keep else 0)

    def runner(slots: Slots, job: Job) -> None:
        _invert_fronts(layout, assembly, slots, L, diagonal, panels, job)

    run(schedule, runner)
    return diagonal, panels


@bare_kernel
def _invert_fronts(
    layout: FactorLayout,
    assembly: Assembly,
    slots: Slots,
    L: Floats,
    diagonal: Floats,
    panels: Floats,
    job: Job,
) -> None:
    first, last, _, parts, _, most = job
    for steps in range(last - first + most + 1):
        front, only, part = next_step(slots, job, steps)
        if front < 0:
            break
        s = last - 1 - front
        k, r = dimensions(layout, s)
        m = k + r
        F, S = block(L, layout.panel_start[s], m), slot(slots, s, m)
        left = k  # the columns still to invert
        if r and not is_boxed(slots, s):
            above, start = assembly.parent[s], layout.row_start[s]
            columns, rows = dimensions(layout, above)
            whole = slot(slots, above, columns + rows)
            if k == 1 and assembly.child[s] < 0:
                _invert_column(whole, assembly.relative, start, r, F, S)
                diagonal[layout.order[layout.first[s]]], left = S[0, 0], 0
            else:
                _gather(whole, assembly.relative, start, r, np.int64(0), r, corner(S, k, k))

        stage, step = 0, _WIDTHS[(m > _ROWS[0]) + (m > _ROWS[1]) + (m > _ROWS[2])]
        for j in range((left - 1) // step * step, -1, -step):
            width = min(step, k - j)
            end = j + width
            D, below = corner(F, j, j), corner(F, end, j)
            if only < 0 or only == stage:
                low, high = share(m - end, part, parts)
                top, rows = end + low, high - low
                X = corner(S, top, j)
                multiply(
                    rows, width, m - end, -1.0, corner(S, top, end), below, PLAIN, OVERWRITE, X
                )
                divide(rows, width, D, PLAIN, X)
                for i in range(rows):
                    for c in range(width):
                        S[j + c, top + i] = X[i, c]
            if only < 0 or only == stage + 1:
                low, high = share(width, part, parts)
                X, rows = corner(S, j + low, j), high - low
                for c in range(width):
                    for i in range(rows):
                        X[i, c] = low + i == c
                divide(rows, width, D, TRANSPOSED, X)
                multiply(rows, width, m - end, -1.0, corner(X, 0, width), below, PLAIN, ADD, X)
                divide(rows, width, D, PLAIN, X)
            if only < 0 or (only == stage + 2 and part == 0):
                X = corner(S, j, j)
                for c in range(width):
                    diagonal[layout.order[layout.first[s] + j + c]] = X[c, c]
                    for i in range(c):  # rounding must not make it asymmetric, or errors grow
                        X[i, c] = X[c, i]
            stage += 3

        if only < 0 or only == stage:
            if len(panels):
                kept = block(panels, layout.panel_start[s], m)
                low, high = share(k, part, parts)
                for c in range(low, high):
                    for i in range(c, m):
                        kept[i, c] = S[i, c]
            c = assembly.child[s]
            while c >= 0:  # children in other tasks start after this front has gone
                if is_boxed(slots, c):
                    columns, rows = dimensions(layout, c)
                    target = corner(slot(slots, c, columns + rows), columns, columns)
                    low, high = share(rows, part, parts)
                    _gather(S, assembly.relative, layout.row_start[c], rows, low, high, target)
                c = assembly.sibling[c]


@inlined
def _invert_column(whole: Block, relative: Ints, start: int, r: int, F: Block, S: Block) -> None:
    """A leaf of one column, such as a level of a factor, reads half of Σ[B, B] where it lies."""
    form = 0.0
    for i in range(r):
        S[1 + i, 0] = 0.0
    for j in range(r):
        column, weight = relative[start + j], F[1 + j, 0]
        total = S[1 + j, 0] + whole[column, column] * weight
        for i in range(j + 1, r):
            entry = whole[relative[start + i], column]
            total += entry * F[1 + i, 0]
            S[1 + i, 0] += entry * weight
        S[1 + j, 0], form = -total / F[0, 0], form + total * weight
    S[0, 0] = (1 + form) / F[0, 0] / F[0, 0]


@helper
def _gather(S: Block, relative: Ints, start: int, r: int, low: int, high: int, out: Block) -> None:
    """Columns low:high of S[R, R], where R is ``relative[start:start + r]``."""
    for j in range(low, high):
        column = relative[start + j]
        for i in range(r):
            out[i, j] = S[relative[start + i], column]
