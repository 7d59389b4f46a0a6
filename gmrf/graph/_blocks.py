"""Count non-zeros in square blocks: how a matrix of any size becomes a small picture."""

import numpy as np

from gmrf._kernels import bare_kernel
from gmrf._types import Floats, Ints, Sparse
from gmrf.linalg import Compressed, EliminationTree, Symmetric, parts


def block_side(n: int, most_blocks: int) -> int:
    """Variables along a block. Blocks are equal but for the last, since unequal ones shimmer."""
    return max(-(-n // most_blocks), 1)


def matrix_counts(matrix: Symmetric, side: int, order: Ints | None = None) -> Ints:
    """The non-zeros in each block of the matrix, with its variables taken in ``order``."""
    block, counts = _empty_blocks(matrix.n, side)
    if order is not None:
        block[order] = block.copy()
    _count_matrix(parts(matrix.to_scipy(), np.int32), 0, block, block, counts, np.zeros((0, 0)))
    return counts


def window_counts(
    matrix: Sparse, rows: range, columns: range, height: int, width: int, with_peaks: bool
) -> tuple[Ints, Floats]:
    """For each block of a window on a CSR array: its non-zeros, and any peak that is asked for.

    A peak is the value of greatest size.
    """
    down = np.arange(len(rows), dtype=np.int32) // height
    across = np.full(matrix.shape[1], -1, np.int32)
    across[columns.start : columns.stop] = np.arange(len(columns), dtype=np.int32) // width
    counts = np.zeros((down[-1] + 1, across[columns[-1]] + 1), np.int64)
    peaks = np.zeros(counts.shape if with_peaks else (0, 0))
    _count_matrix(parts(matrix, np.int32), rows.start, down, across, counts, peaks)
    return counts, peaks


def factor_counts(tree: EliminationTree, side: int) -> Ints:
    """The entries in each block of the Cholesky factor, which is never stored."""
    block, counts = _empty_blocks(len(tree.order), side)
    _count_factor(tree, block, np.empty_like(block), counts)
    return counts


def _empty_blocks(n: int, side: int) -> tuple[Ints, Ints]:
    blocks = -(-n // side)
    return np.arange(n, dtype=np.int32) // side, np.zeros((blocks, blocks), np.int64)


@bare_kernel
def _count_matrix(
    matrix: Compressed, first: int, down: Ints, across: Ints, counts: Ints, peaks: Floats
) -> None:
    """Row first + k lies in the block down[k], and column j in across[j], or in none if −1."""
    indptr, indices, values = matrix
    for k in range(len(down)):
        for p in range(indptr[first + k], indptr[first + k + 1]):
            a, b = down[k], across[indices[p]]
            if b >= 0:
                counts[a, b] += values[p] != 0
                if len(peaks) and abs(values[p]) > abs(peaks[a, b]):
                    peaks[a, b] = values[p]


@bare_kernel
def _count_factor(tree: EliminationTree, block: Ints, last_row: Ints, counts: Ints) -> None:
    """Row i of L holds the columns on the tree's paths from i's earlier neighbours up to i."""
    for i in range(len(block)):
        last_row[i] = i
        counts[block[i], block[i]] += 1
        for p in range(tree.start[i], tree.split[i]):
            j = tree.neighbours[p]
            while last_row[j] != i:
                last_row[j] = i
                counts[block[i], block[j]] += 1
                j = tree.parent[j]
