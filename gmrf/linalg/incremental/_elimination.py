"""The arithmetic of one front: sum its children, and eliminate its columns.

The field may be improper, so a pivot may be zero but for rounding. That rounding is about
ε Σ vᵢ²Dᵢ, where v is the direction that the pivot measures and D the diagonal of P. Probes, which
are right-hand sides of random values with variances D, have that sum as their mean square.

The diagonal of L tells each column's case: positive as usual; infinite for a pinned variable;
minus the root of the rounding for a flat direction; and NaN where no digits are left.
"""

import math

import numpy as np

from gmrf._kernels import (
    ADD,
    TRANSPOSED,
    Block,
    corner,
    factor_panel,
    inlined,
    linked,
    multiply,
)
from gmrf._types import EPS
from gmrf.linalg.incremental._nodes import (
    ENTRY,
    EXTRA_ROWS,
    MULTIPLIER,
    PINNED,
    PROBES,
    REAL_TIE,
    ROWS,
    Forest,
    member,
    mixed_bits,
    values,
)

# The probes fall short of their variance by this factor about once in a million tries.
_ROUNDING = 64 * EPS
TINY = 1e-300
_BYTE_SD = math.sqrt((256**2 - 1) / 12)
_BLOCK = 96  # columns factorized at a time
_CACHED_PANEL = 30_000  # entries that fit in the second-level cache


@linked
def eliminate(forest: Forest, s: int) -> None:
    """Fill front s from its children. Each of its variables has its place in ``slot``."""
    F, m, k = values(forest, s), np.int64(forest.node[s].width), np.int64(forest.node[s].columns)
    usual = 0  # the columns before the first that needs care
    while usual < k and not forest.variable[member(forest, s, usual)].role:
        usual += 1
    while True:
        assemble(forest, s, np.bool_(True))
        sound = _factorize(F, m, usual)
        if sound == usual:
            break
        usual = sound
    for j in range(usual, k):
        role = np.int64(forest.variable[member(forest, s, j)].role)
        eliminate_one(corner(F, j, j), m - j, role)


@inlined
def _factorize(F: Block, m: int, k: int) -> int:
    """The first k columns. Returns the first without a sound pivot, or k."""
    for j in range(0, k, _BLOCK):
        width, D = min(_BLOCK, k - j), corner(F, j, j)
        failed = factor_panel(m + EXTRA_ROWS - j, width, D)
        # Within a tile of four, the columns before a failed one are left unfinished.
        for c in range(width if failed < 0 else failed - failed % 4):
            if not rounding_of(F, m, j + c) < 1:
                return j + c
        if failed >= 0:
            return j + failed
        _update(D, m - j, width, -1.0)
    return k


@linked
def _update(F: Block, m: int, k: int, sign: float) -> None:
    """F₂₂ += sign · L₂₁L₂₁ᵀ."""
    step = 4 if (m - k) * k <= _CACHED_PANEL else _BLOCK
    for j in range(k, m, step):
        below, rows = corner(F, j, 0), m + EXTRA_ROWS - j
        multiply(rows, min(step, m - j), k, sign, below, below, TRANSPOSED, ADD, corner(F, j, j))


@inlined
def rounding_of(F: Block, m: int, j: int) -> float:
    total = 0.0
    for p in range(m + 1, m + EXTRA_ROWS):
        total += F[p, j] * F[p, j]
    return total * (_ROUNDING / PROBES)


@linked
def eliminate_one(F: Block, m: int, role: int) -> None:
    """The first column of LSLᵀ, where S is −1 at a multiplier and else 1."""
    sign = -1.0 if role == MULTIPLIER else 1.0
    pivot, rounding = sign * F[0, 0], rounding_of(F, m, 0)
    if role == PINNED:
        F[0, 0] = np.inf
    elif pivot > rounding:
        scale = sign / math.sqrt(pivot)
        for i in range(m + EXTRA_ROWS):
            F[i, 0] *= scale
        _update(F, m, np.int64(1), -sign)
        return
    else:
        if role == MULTIPLIER or pivot < -rounding:
            rounding = np.nan
        # A flat direction has a column of zeros. Any later variable that it touches is lost.
        for i in range(1, m):
            own, tie = rounding_of(F, m, i), abs(F[i, 0])
            is_rounding = tie <= math.sqrt(rounding) * math.sqrt(own)
            if tie != 0 and not (is_rounding and tie * _ROUNDING <= REAL_TIE * own):
                F[m + 1, i] = np.nan
        F[0, 0] = -math.sqrt(rounding + TINY)
    for i in range(1, m + EXTRA_ROWS):
        F[i, 0] = 0.0


@inlined
def has_rows(forest: Forest, c: int) -> bool:
    return forest.node[c].kind == ROWS or forest.node[c].is_root_form != 0


@linked
def assemble(forest: Forest, s: int, with_rows: bool) -> None:
    F, m = values(forest, s), forest.node[s].width
    for j in range(m):
        for i in range(j, m + EXTRA_ROWS):
            F[i, j] = 0.0
    c = forest.node[s].child
    while c:
        if with_rows or not has_rows(forest, c):
            add_term(forest, c, s)
        c = forest.node[c].next


@inlined
def find_slots(forest: Forest, c: int) -> None:
    """Put in ``members`` the place in its parent of each variable that node c passes on."""
    for i in range(forest.node[c].columns, forest.node[c].width):
        forest.members[i] = forest.variable[member(forest, c, i)].slot


@inlined
def residual_of(forest: Forest, c: int, r: int) -> float:
    """Of a leaf's row, at the variables' points."""
    X, w = values(forest, c), forest.node[c].width
    residual = X[r, w]
    for j in range(w):
        residual -= X[r, j] * forest.variable[member(forest, c, j)].point
    return residual


@linked
def add_term(forest: Forest, c: int, s: int) -> None:
    """Add a leaf or a front's update to node s."""
    F, m, node, X = values(forest, s), forest.node[s].width, forest.node[c], values(forest, c)
    k, w, at = node.columns, node.width, forest.members
    find_slots(forest, c)
    if node.kind == ROWS:
        for r in range(node.rows):
            residual = residual_of(forest, c, r)
            for j in range(w):
                F[m, at[j]] += X[r, j] * residual
        for j in range(w):
            for i in range(j + 1):
                total = 0.0
                for r in range(node.rows):
                    total += X[r, i] * X[r, j]
                F[max(at[i], at[j]), min(at[i], at[j])] += total
                if i == j:
                    probe(forest, corner(F, m + 1, at[j]), total)
    elif node.kind == ENTRY:
        F[max(at[0], at[w - 1]), min(at[0], at[w - 1])] += X[0, 0]
        if w == 1:
            F[m, at[0]] += X[1, 0]
            probe(forest, corner(F, m + 1, at[0]), X[2, 0])
    elif node.is_root_form:
        for j in range(k, w):
            for r in range(k, j + 1):
                F[m, at[j]] += X[j, r] * X[w, r]
                for i in range(j, w):
                    F[max(at[i], at[j]), min(at[i], at[j])] += X[i, r] * X[j, r]
            for p in range(1, EXTRA_ROWS):
                F[m + p, at[j]] += X[w + p, j]
    else:
        sorted_from = w - 1  # most updates are in their parent's order, at least towards the end
        while sorted_from > k and at[sorted_from - 1] < at[sorted_from]:
            sorted_from -= 1
        for j in range(k, w):
            column = at[j]
            if j < sorted_from:
                for i in range(j, w):
                    F[max(at[i], column), min(at[i], column)] += X[i, j]
            elif at[w - 1] - column == w - 1 - j:
                for i in range(w - j):
                    F[column + i, column] += X[j + i, j]
            else:
                for i in range(j, w):
                    F[at[i], column] += X[i, j]
            for p in range(EXTRA_ROWS):
                F[m + p, column] += X[w + p, j]


@inlined
def probe(forest: Forest, probes: Block, variance: float) -> None:
    forest.state[0].draws += 1
    bits, scale = mixed_bits(forest.state[0].draws), math.sqrt(variance) / _BYTE_SD
    for p in range(PROBES):
        probes[p, 0] += (((bits >> 8 * p) & 255) - 127.5) * scale
