"""Multifrontal Cholesky factorization.

A front gathers its columns of P and its children's updates, and then

    L₁₁L₁₁ᵀ = F₁₁,    L₂₁ = F₂₁L₁₁⁻ᵀ,    U = F₂₂ − L₂₁L₂₁ᵀ,

of which U goes to its parent. Stages: assemble; for each block of columns, update it, factorize
its diagonal block and divide the rest; update U. A leaf of a few columns keeps no U: its parent
subtracts L₂₁L₂₁ᵀ for itself, which spares crossed factors most of their traffic with memory.
"""

import numpy as np

from gmrf._kernels import (
    ADD,
    LANES,
    OVERWRITE,
    TRANSPOSED,
    Block,
    bare_kernel,
    block,
    corner,
    divide,
    factor_panel,
    helper,
    inlined,
    multiply,
    prefetch,
)
from gmrf._types import Bools, Floats, Ints
from gmrf.linalg.direct._engine import PivotError
from gmrf.linalg.direct._symbolic import Assembly, FactorLayout, dimensions
from gmrf.linalg.direct.tasks import (
    Job,
    Schedule,
    Slots,
    Tasks,
    next_step,
    run,
    share,
    share_lower,
    slot,
)

_BLOCK = 96  # columns factorized at a time
_STRIP = 24  # rows of a diagonal block that are updated at a time
_CACHED_PANEL = 30_000  # entries that fit in the second-level cache
_THIN = 3  # columns, up to which a leaf keeps no U
_AHEAD = 48  # entries of P, which may lie anywhere, that are fetched before they are needed


def thin_leaves(assembly: Assembly, k: Ints) -> Bools:
    return (k <= _THIN) & (assembly.child[:-1] < 0)


def factorization_schedule(tasks: Tasks, k: Ints, r: Ints) -> Schedule:
    sizes = r * r * ~thin_leaves(tasks.assembly, k)
    return Schedule(tasks, sizes, lambda s: 2 + 3 * -(-k[s] // _BLOCK), downwards=False)


def factorize(
    layout: FactorLayout, assembly: Assembly, schedule: Schedule, values: Floats
) -> tuple[Floats, Floats]:
    """The panels of L, and its diagonal."""
    L, diagonal = np.empty(layout.panel_start[-1]), np.empty(len(layout.order))

    def runner(slots: Slots, job: Job) -> None:
        failed = _factor_fronts(layout, assembly, slots, values, L, diagonal, job)
        if failed >= 0:
            raise PivotError(layout.order[failed])

    run(schedule, runner)
    return L, diagonal


@bare_kernel
def _factor_fronts(
    layout: FactorLayout,
    assembly: Assembly,
    slots: Slots,
    values: Floats,
    L: Floats,
    diagonal: Floats,
    job: Job,
) -> int:
    """Returns a column that failed, or −1."""
    first, last, _, parts, _, most = job
    for steps in range(last - first + most + 1):
        front, only, part = next_step(slots, job, steps)
        if front < 0:
            break
        s = first + front
        k, r = dimensions(layout, s)
        m, start = k + r, layout.panel_start[s]
        F, U = block(L, start, m), slot(slots, s, r)

        if only <= 0:
            low, high = share_lower(m, k, part, parts)
            begin, end = start + low * m, start + high * m
            for p in range(begin, end):
                L[p] = 0.0
            for e in range(assembly.entry_start[s], assembly.entry_start[s + 1]):
                prefetch(values, assembly.source[min(e + _AHEAD, len(assembly.source) - 1)])
                if begin <= assembly.target[e] < end:
                    L[assembly.target[e]] = values[assembly.source[e]]
            _add_children(layout, assembly, slots, L, s, low, high, F)

        stage = 1
        for j in range(0, k, _BLOCK):
            width = min(_BLOCK, k - j)
            D = corner(F, j, j)
            # A panel that fits in the cache is factorized in one sweep, rows below and all.
            head = m - j if parts == 1 and (m - j) * width <= _CACHED_PANEL else width
            if j and (only < 0 or only == stage):
                low, high = share(m - j, part, parts)
                _update(low, high, width, j, corner(F, j, 0), ADD, D)
            if only < 0 or (only == stage + 1 and part == 0):
                failed = factor_panel(head, width, D)
                if failed >= 0:
                    return layout.first[s] + j + failed
                for c in range(width):
                    diagonal[layout.first[s] + j + c] = D[c, c]
            if (only < 0 or only == stage + 2) and head < m - j:
                low, high = share(m - j - head, part, parts)
                divide(high - low, width, D, TRANSPOSED, corner(D, head + low, 0))
            stage += 3

        if (only < 0 or only == stage) and (k > _THIN or assembly.child[s] >= 0):
            low, high = share_lower(r, r, part, parts)
            step = LANES if r * k <= _CACHED_PANEL else 96 if r < 1500 else 192
            for j in range(low, high, step):
                width, below = min(step, high - j), corner(F, k + j, 0)
                _update(np.int64(0), r - j, width, k, below, OVERWRITE, corner(U, j, j))
            _add_children(layout, assembly, slots, L, s, k + low, k + high, corner(U, -k, -k))
    return -1


@inlined
def _update(low: int, high: int, n: int, k: int, A: Block, add: bool, C: Block) -> None:
    """C ← −AAᵀ, plus C if ``add``, in rows low:high of n columns and little above the diagonal."""
    while low < high:
        end = min(low + _STRIP, high) if low + _STRIP < n else high
        rows, target = corner(A, low, 0), corner(C, low, 0)
        multiply(end - low, min(n, end), k, -1.0, rows, A, TRANSPOSED, add, target)
        low = end


@helper
def _add_children(
    layout: FactorLayout,
    assembly: Assembly,
    slots: Slots,
    L: Floats,
    s: int,
    low: int,
    high: int,
    F: Block,
) -> None:
    """Add the children's updates to the lower triangle of columns low:high of the front F."""
    c = np.int64(assembly.child[s])
    while c >= 0:
        (k, r), start = dimensions(layout, c), layout.row_start[c]
        U, below = slot(slots, c, r), block(L, layout.panel_start[c] + k, k + r)
        is_thin = k <= _THIN and assembly.child[c] < 0
        for t in range(k if is_thin else 1):
            for j in range(r):
                column = assembly.relative[start + j]
                if column >= high:
                    break
                if column >= low:
                    weight = -below[j, t] if is_thin else 1.0
                    x = corner(below, 0, t) if is_thin else corner(U, 0, j)
                    for i in range(j, r):
                        F[assembly.relative[start + i], column] += weight * x[i, 0]
        c = assembly.sibling[c]
