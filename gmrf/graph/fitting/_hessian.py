"""A sparse inverse of the Hessian of −½ log det P, over the P with a given pattern.

The Hessian's entry for the pairs ij and kl is ΣᵢₖΣⱼₗ + ΣᵢₗΣⱼₖ, the covariance of xᵢxⱼ and xₖxₗ.
It is dense, with about the condition of P squared. But as for any smooth field, regressing each
product on a few earlier ones nearby whitens them well, which gives H⁻¹ ≈ RᵀR (Vecchia, 1988).
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from gmrf._kernels import bare_kernel
from gmrf._memory import require_memory
from gmrf._types import Bools, Floats, Ints, Sparse
from gmrf.linalg import Factor, Pattern, Symmetric, analysis_of, counting, factorize, from_entries

# The neighbours in a block: no more than the first number, and in a sweep up to the second.
_MOST, _WANTED = 16, 10
_HUB = 32  # paths through a variable with more neighbours are too many to follow
_LEAST_PIVOT = 1e-14  # of its entry, which is about its rounding error
# A sweep may cost this many factorizations of P, or this many flops.
_MOST_COST, _CHEAP = 200, 1e9
_JOB = "The search for the maximum"


class Parameters:
    """One parameter for each stored pair i ≤ j. It is Pᵢⱼ, but half of Pᵢᵢ."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.entries = np.flatnonzero(pattern.indices <= pattern.columns())
        self.of_entry = np.empty(pattern.nnz, np.int32)
        for entries in (self.entries, pattern.mirror[self.entries]):
            self.of_entry[entries] = np.arange(len(entries))
        self.diagonal = self.of_entry[pattern.diagonal]

    def matrix(self, theta: Floats) -> Symmetric:
        values = theta[self.of_entry]
        values[self.pattern.diagonal] *= 2
        return Symmetric(self.pattern, values)

    def of(self, P: Symmetric) -> Floats:
        theta = P.on(self.pattern).values[self.entries]
        theta[self.diagonal] /= 2
        return theta


class Blocks:
    """A block is a variable after some earlier ones. ``rows`` and ``columns`` list the lower
    triangle of each, whose last row holds the products that are regressed on the others."""

    def __init__(self, parameters: Parameters, earlier: Ints, counts: Ints) -> None:
        """``earlier`` lists ``counts[i]`` variables for each i in turn. Long lists are split."""
        blocks = np.maximum(-(-counts // _MOST), 1)
        owners = np.repeat(np.arange(len(counts)), blocks)
        self._sizes = sizes = np.minimum(counts[owners] - _MOST * counting(blocks), _MOST) + 1
        require_memory(50 * np.square(sizes).sum(), _JOB)
        members = np.insert(earlier, np.cumsum(sizes - 1), owners)
        lengths = counting(sizes) + 1
        firsts = np.arange(len(members)) + 1 - lengths
        self.rows = np.repeat(members, lengths)
        self.columns = members[np.repeat(firsts, lengths) + counting(lengths)]
        self.wider: Pattern | None = None  # holds all these pairs, if the factor of P does not

        entries = parameters.pattern.locate(self.rows, self.columns)
        self._of_pair = np.where(entries < 0, -1, parameters.of_entry[entries])
        self.restrict(np.ones(len(parameters.entries), bool))

    def restrict(self, free: Bools) -> None:
        """From now on, whiten the Hessian of these parameters alone."""
        sizes, kept = self._sizes, np.r_[free, False][self._of_pair]
        self._parameter = np.where(kept, self._of_pair, -1)
        before, ends = np.r_[0, np.cumsum(kept)], np.cumsum(sizes * (sizes + 1) // 2)
        held, own = np.diff(before[ends], prepend=0), before[ends] - before[ends - sizes]
        self._indptr, self._widest = np.r_[0, np.cumsum(np.repeat(held, own))], held.max()
        require_memory(24 * self._indptr[-1], _JOB)  # R, and the one that replaces it
        self._shape = len(self._indptr) - 1, len(free)

    def whitener(self, factor: Factor, engine: str) -> Sparse:
        """R at the P of this factor."""
        if self.wider is not None:
            factor = factorize(factor.matrix.on(self.wider), engine)
        cov, m = factor.solver.entries(self.rows, self.columns), self._widest
        data, indices = np.zeros(self._indptr[-1]), np.empty(self._indptr[-1], np.int32)
        work = np.empty((_MOST + 1, _MOST + 1)), np.empty((m, m)), np.empty((m, 3), np.int32)
        _regress(self._sizes, self._parameter, cov, *work, data, indices)
        return sp.csr_array((data, indices, self._indptr), shape=self._shape)


def blocks_in_factor(parameters: Parameters, engine: str) -> Blocks:
    """Each variable after the neighbours that outlast it in elimination. Σ is known on those."""
    pattern = parameters.pattern
    place = np.argsort(analysis_of(pattern, engine).order)
    rows, columns = pattern.indices, pattern.columns()
    kept = place[rows] > place[columns]
    return Blocks(parameters, rows[kept], np.bincount(columns[kept], minlength=pattern.n))


def blocks_in_sweep(parameters: Parameters, engine: str) -> Blocks | None:
    """Each variable after its closest in a breadth-first sweep, unless that costs too much.

    These whiten far better, but need Σ on a wider pattern.
    """
    pattern, n = parameters.pattern, parameters.pattern.n
    W = pattern.matrix(np.ones(pattern.nnz)).tocsr()
    place = np.argsort(reverse_cuthill_mckee(W, symmetric_mode=True))
    passable = np.flatnonzero(pattern.degrees <= _HUB)
    # Neighbours come first, and then the variables that most paths of two edges reach.
    closeness = (n * W + W[:, passable] @ W[passable]).tocoo()
    kept = place[closeness.col] > place[closeness.row]
    owners, others, paths = closeness.row[kept], closeness.col[kept], closeness.data[kept]
    order = np.lexsort((-paths, owners))
    order = order[(paths[order] >= n) | (counting(np.bincount(owners)) < _WANTED)]
    budget = max(_MOST_COST * analysis_of(pattern, engine).flops, _CHEAP)
    try:
        blocks = Blocks(parameters, others[order], np.bincount(owners[order], minlength=n))
        i, j = np.r_[blocks.rows, blocks.columns], np.r_[blocks.columns, blocks.rows]
        blocks.wider = from_entries(n, i, j, np.zeros(len(i))).pattern
        return blocks if analysis_of(blocks.wider, engine).flops <= budget else None
    except MemoryError:
        return None


@bare_kernel
def _regress(
    sizes: Ints,
    parameter: Ints,
    cov: Floats,
    C: Floats,
    L: Floats,
    pairs: Ints,
    data: Floats,
    indices: Ints,
) -> None:
    """For each block, factorize its own Hessian as LLᵀ and append the last rows of L⁻¹ to R."""
    p = q = 0
    for size in sizes:
        m = first = 0
        for a in range(size):
            first = m
            for b in range(a + 1):
                C[a, b] = C[b, a] = cov[p]
                if parameter[p] >= 0:
                    pairs[m, 0], pairs[m, 1], pairs[m, 2] = a, b, parameter[p]
                    m += 1
                p += 1
        for e in range(m):
            i, j = pairs[e, 0], pairs[e, 1]
            for f in range(e + 1):
                k, l = pairs[f, 0], pairs[f, 1]
                rest = entry = C[i, k] * C[j, l] + C[i, l] * C[j, k]
                for c in range(f):
                    rest -= L[e, c] * L[f, c]
                # A pivot that rounding has spoilt alters the path of the search, never its end.
                L[e, f] = rest / L[f, f] if f < e else np.sqrt(abs(rest) + _LEAST_PIVOT * entry)
        for e in range(first, m):
            data[q + e] = 1.0
            for f in range(e, -1, -1):
                weight = data[q + f] = data[q + f] / L[f, f]
                for c in range(f):
                    data[q + c] -= weight * L[f, c]
            for f in range(m):
                indices[q + f] = pairs[f, 2]
            q += m
