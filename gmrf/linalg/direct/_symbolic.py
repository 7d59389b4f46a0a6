"""Symbolic analysis: group columns into dense fronts, and work out where every entry goes.

Front s eliminates k consecutive columns and passes an update to r later rows. Its part of L is
a column-major (k + r) × k panel. Fronts are numbered so that each subtree is one range.
"""

from typing import NamedTuple

import numpy as np

from gmrf._kernels import bare_kernel, helper
from gmrf._types import Floats, Ints
from gmrf.linalg.ordering import EliminationTree

# A front of its own costs as much time as this many flops, plus so many for each of r²:
# the fewer while its update stays in the cache, and the more from so many rows.
_FRONT_COST = 1500.0
_UPDATE_COSTS, _UNCACHED_ROWS = (10.0, 50.0), 500


class FactorLayout(NamedTuple):
    """Where L keeps its entries. Rows and columns are places in ``order``."""

    order: Ints  # the variable at each place
    first: Ints  # front s has columns first[s]:first[s + 1]
    row_start: Ints  # and, under them, rows[row_start[s]:row_start[s + 1]], ascending
    rows: Ints
    panel_start: Ints  # and values[panel_start[s]:panel_start[s + 1]]


class Assembly(NamedTuple):
    """How fronts are put together, so that the numeric phase never searches."""

    parent: Ints  # the number of fronts, for a root
    child: Ints  # the last child, or −1
    sibling: Ints  # the previous child of the same parent, or −1
    relative: Ints  # for each of Layout.rows, its row in the parent's front
    entry_start: Ints  # front s takes entries entry_start[s]:entry_start[s + 1] of the next two
    source: Ints  # where P keeps the entry
    target: Ints  # where L does


@helper
def dimensions(layout: FactorLayout, s: int) -> tuple[int, int]:
    """The columns k of front s, and its further rows r."""
    return layout.first[s + 1] - layout.first[s], layout.row_start[s + 1] - layout.row_start[s]


def analyse(tree: EliminationTree) -> tuple[FactorLayout, Assembly]:
    """The fronts of an order. Columns move only in ways that leave L's entries as they are."""
    n = len(tree.order)
    width, top, front, column, place = (np.empty(n + 1, np.int32) for _ in range(5))
    count = _amalgamate(tree.parent, tree.counts, width, top, np.zeros(n + 1))

    first, parent, child, sibling = np.empty((4, count + 1), np.int32)
    row_start, panel_start, entry_start = np.zeros((3, count + 1), np.int64)
    sizes = (first, row_start, panel_start, entry_start)
    _number(tree, width, top, front, column, place, parent, child, sibling, *sizes)

    rows, relative = np.empty((2, row_start[-1]), np.int32)
    source, target = np.empty(entry_start[-1], np.int32), np.empty(entry_start[-1], np.int64)
    layout = FactorLayout(tree.order[column[:n]], first, row_start, rows, panel_start)
    assembly = Assembly(parent, child, sibling, relative, entry_start, source, target)
    width[:count] = -1  # from here on, the last row that each front took
    cursors = (row_start.copy(), entry_start.copy(), width, top)
    _fill(tree, layout, assembly, front, column, place, *cursors)
    return layout, assembly


@bare_kernel
def _amalgamate(parent: Ints, counts: Ints, width: Ints, top: Ints, waste: Floats) -> int:
    """Join a column's front to its parent's if the flops on added zeros cost less than a front.

    ``top[j]`` becomes the last column of j's front, and ``width`` of that column its k.
    """
    n, count = len(parent), 0
    for j in range(n):
        width[j] = 1
    for j in range(n):
        p, k, r = parent[j], float(width[j]), counts[j] - 1.0
        top[j] = j
        if p < n:
            grown = width[p] + counts[p] - 1.0
            extra = k * (grown - r) * (grown + r + k + 1)  # the growth of Σ (r + i)², i = 1…k
            update = r * r * (_UPDATE_COSTS[1] if r > _UNCACHED_ROWS else _UPDATE_COSTS[0])
            if 8 * extra <= update or waste[j] + extra < _FRONT_COST + update:
                top[j] = p
                width[p] += width[j]
                waste[p] += waste[j] + extra
        count += top[j] == j
    for j in range(n - 1, -1, -1):
        top[j] = top[top[j]]
    return count


@bare_kernel
def _number(
    tree: EliminationTree,
    width: Ints,
    top: Ints,
    front: Ints,
    column: Ints,
    place: Ints,
    parent: Ints,
    child: Ints,
    sibling: Ints,
    first: Ints,
    row_start: Ints,
    panel_start: Ints,
    entry_start: Ints,
) -> None:
    """Number fronts in postorder, and size them. The tree's column j moves to ``place[j]``."""
    n, count = len(tree.parent), len(first) - 1
    size, free = column, place
    top[n] = n
    for j in range(n + 1):
        size[j] = 1
    for j in range(n):
        if top[j] == j:
            size[top[tree.parent[j]]] += size[j]
    free[n] = front[n] = count
    for j in range(n - 1, -1, -1):  # each subtree takes the last free numbers under its parent
        if top[j] == j:
            above = top[tree.parent[j]]
            s = free[above] - 1
            free[j], free[above] = s, s + 1 - size[j]
            front[j], parent[s] = s, front[above]
            first[s + 1], row_start[s + 1] = width[j], tree.counts[j] - 1
        front[j] = front[top[j]]
        entry_start[front[j] + 1] += tree.start[j + 1] - tree.split[j]

    first[0] = 0
    for s in range(count + 1):
        child[s] = -1
    for s in range(count):
        k, r = first[s + 1], row_start[s + 1]
        first[s + 1], row_start[s + 1] = first[s] + k, row_start[s] + r
        panel_start[s + 1] = panel_start[s] + (k + r) * k
        entry_start[s + 1] += entry_start[s]
        sibling[s], child[parent[s]] = child[parent[s]], s
        width[s] = first[s]
    for j in range(n):
        place[j] = width[front[j]]
        column[place[j]] = j
        width[front[j]] += 1


@bare_kernel
def _fill(
    tree: EliminationTree,
    layout: FactorLayout,
    assembly: Assembly,
    front: Ints,
    column: Ints,
    place: Ints,
    next_row: Ints,
    next_entry: Ints,
    last_row: Ints,
    position: Ints,
) -> None:
    """Row i belongs to each front on the way up from an entry (i, j) to i's own front.

    Taking rows in order keeps each front's rows sorted. ``position[s]`` is where s keeps row i.
    """
    first, row_start = layout.first, layout.row_start
    for i in range(len(layout.order)):
        old = column[i]
        last_row[front[old]], position[front[old]] = i, i - first[front[old]]
        for p in range(tree.start[old], tree.split[old] + 1):
            j = tree.neighbours[p]
            s = t = front[j]
            while last_row[t] != i:
                slot, above = next_row[t], assembly.parent[t]
                layout.rows[slot], next_row[t], last_row[t] = i, slot + 1, i
                position[t] = first[t + 1] - first[t] + slot - row_start[t]
                new = first[above + 1] - first[above] + next_row[above] - row_start[above]
                assembly.relative[slot] = position[above] if last_row[above] == i else new
                t = above
            k, r = dimensions(layout, s)
            e = next_entry[s]
            assembly.source[e], next_entry[s] = tree.sources[p], e + 1
            assembly.target[e] = (
                layout.panel_start[s] + (place[j] - first[s]) * (k + r) + position[s]
            )
