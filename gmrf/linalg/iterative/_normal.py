"""The normal equations of a regression, applied without forming XᵀWX."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._kernels import PerColumn, bare_kernel, lanes, load, parallel, store
from gmrf._types import Floats
from gmrf.linalg.direct import check_diagonal
from gmrf.linalg.iterative._operator import PreconditionedOperator, new_panel
from gmrf.linalg.matrix import SLAB, Compressed, Symmetric, frozen, parts

_DRAWS_AT_ONCE = 16
# Of a diagonal entry: centring a constant column leaves only rounding, which would not do as D.
_LEAST_CENTRED_SHARE = 1e-8


class NormalEquations(PreconditionedOperator):
    """P = AᵀWA + prior. A is X, followed by a column of ones with a flat prior if ``intercept``.

    X is a trusted float64 array or CSR array without duplicates. It is read in place, once a
    product. The preconditioner is what P would be if X's columns were uncorrelated and the prior
    diagonal: D + sμμᵀ, with μ the columns' means, D the centred diagonal and s = Σw.
    ``moments`` holds Σwx and Σwx² for each column. A prior that covers the intercept too stands for
    earlier rows.
    """

    def __init__(
        self,
        X: Any,
        weights: Floats,
        moments: Sequence[Floats],
        prior: Symmetric,
        intercept: bool,
    ) -> None:
        self._X, self._weights = X, frozen(weights)
        self._matrix, self._prior = prior, prior.to_scipy().T
        self._p = p = X.shape[1]
        self.n, self.work = p + intercept, 4.0 * X.size + 2.0 * prior.pattern.nnz + 20 * p
        if sp.issparse(X):
            self._rows = parts(X)
        sums, squares = moments
        total, diagonal = float(weights.sum()), squares + prior.diagonal()[:p]
        if prior.n > p:
            last = self._prior[[p]].toarray()[0]
            sums, total = sums + last[:p], total + last[p]
        self.diagonal = np.append(diagonal, total) if intercept else diagonal
        check_diagonal(self.diagonal, self.diagonal)

        mean = sums / total if total else sums
        scale = 1 / np.sqrt(np.maximum(diagonal - sums * mean, _LEAST_CENTRED_SHARE * diagonal))
        # C⁻ᵀ = diag(scale)(I − uvᵀ).
        if intercept:
            self._scale = np.append(scale, 1 / np.sqrt(total))
            self._u, self._v = np.zeros(p + 1), np.append(np.sqrt(total) * mean * scale, 0)
            self._u[p] = 1
        else:
            self._scale, self._v = scale, np.sqrt(total) * mean * scale
            root = np.sqrt(1 + np.square(self._v).sum())
            self._u = self._v / (root * (root + 1))

    @property
    def definite(self) -> bool:  # type: ignore[override]
        return self._matrix.is_plainly_definite

    def preconditioner_logdet(self) -> float:
        return -2 * float(np.log(self._scale).sum() + np.log1p(-self._v @ self._u))

    def transposed(self, Y: Floats) -> Floats:
        """AᵀY, for Y of shape (m,) or (m, k)."""
        return np.concatenate([self._X.T @ Y, Y.sum(axis=0, keepdims=True)])[: self.n]

    def perturbations(self, count: int, rng: np.random.Generator) -> Floats | None:
        """Of the rows and of the prior, whose root is at hand only if it is diagonal."""
        if self._prior.nnz > self._p:
            return None
        B, roots = np.empty((self.n, count)), np.sqrt(self._weights)[:, None]
        for low in range(0, count, _DRAWS_AT_ONCE):
            noise = rng.standard_normal((len(roots), min(_DRAWS_AT_ONCE, count - low)))
            B[:, low : low + _DRAWS_AT_ONCE] = self.transposed(roots * noise)
        B[: self._p] += np.sqrt(self._prior.data)[:, None] * rng.standard_normal((self._p, count))
        return B

    def product(self, X: Floats, threads: int) -> Floats:
        V = new_panel(self._p + 1, X.shape[1])
        V[-1], V[: self.n] = 0, X
        result = self._threaded_gram(V, threads)[: self.n]
        result[: self._matrix.n] += self._prior @ V[: self._matrix.n]
        return result

    def whiten(self, B: Floats, threads: int) -> Floats:
        Y = self._scale[:, None] * B
        return Y - self._v[:, None] * (self._u @ Y)

    def colour(self, Y: Floats, threads: int) -> Floats:
        return self._scale[:, None] * (Y - self._u[:, None] * (self._v @ Y))

    def iteration(self, width: int, threads: int) -> Callable[[Floats], tuple[Floats, Floats]]:
        def apply(D: Floats) -> tuple[Floats, Floats]:
            Q = self.whiten(self.product(self.colour(D, threads), threads), threads)
            return Q, np.einsum("ij,ij->j", D, Q)

        return apply

    def _threaded_gram(self, V: Floats, threads: int) -> Floats:
        """[X, 1]ᵀW[X, 1]V, as a sum over each thread's rows."""
        X = self._X
        cuts = np.linspace(0, X.shape[0], threads + 1).astype(int)
        if sp.issparse(X):
            shares = np.linspace(0, X.nnz, threads + 1)[1:-1].astype(X.indptr.dtype)
            cuts[1:-1] = np.searchsorted(X.indptr, shares)

        def run(span: tuple[int, int]) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                return self._gram(*span, V)

        first, *others = parallel(run, pairwise(cuts.tolist()), threads)
        return np.ascontiguousarray(sum(others, first))

    def _gram(self, start: int, stop: int, V: Floats) -> Floats:
        if sp.issparse(self._X):
            pairs = new_panel(2 * len(V), V.shape[1])
            pairs[::2], pairs[1::2] = V, 0
            _add_gram(start, stop, (0.0,) * V.shape[1], self._rows, self._weights, pairs)
            return pairs[1::2]
        if V.shape[1] == 1 and self._X.flags.c_contiguous:
            sums = np.zeros(len(V))
            _add_dense_gram(start, stop, frozen(self._X).ravel(), self._weights, V.ravel(), sums)
            return sums[:, None]
        out, step = np.zeros(V.shape), max(SLAB // max(self._p, 1), 16)
        for top in range(start, stop, step):
            rows = slice(top, min(top + step, stop))
            fitted = self._weights[rows, None] * (self._X[rows] @ V[:-1] + V[-1])
            out[:-1] += self._X[rows].T @ fitted
            out[-1] += fitted.sum(axis=0)
        return out


@bare_kernel
def _add_dense_gram(start: int, stop: int, X: Floats, w: Floats, v: Floats, out: Floats) -> None:
    """[X, 1]ᵀW[X, 1]v. Two rows at a time halve the traffic of v and of the result."""
    d = len(v) - 1
    for i in range(start, stop, 2):
        k = min(i + 1, stop - 1)
        a = b = v[d]
        for j in range(d):
            a += X[i * d + j] * v[j]
            b += X[k * d + j] * v[j]
        a, b = a * w[i], b * w[k] * (k - i)
        for j in range(d):
            out[j] += a * X[i * d + j] + b * X[k * d + j]
        out[d] += a + b


@bare_kernel
def _add_gram(
    start: int, stop: int, zeros: PerColumn, X: Compressed, w: Floats, pairs: Floats
) -> None:
    """[X, 1]ᵀW[X, 1]V, from the even rows of ``pairs`` into the odd ones.

    Each row of X is gathered and scattered in turn, so the scatter finds its pairs in the cache.
    """
    indptr, indices, data = X
    total = lanes(zeros)
    level = load(pairs, len(pairs) - 2, total)
    for i in range(start, stop):
        y, p, end = level, np.int64(indptr[i]), np.int64(indptr[i + 1])
        while p < end:  # on short rows, a tenth faster than a loop over a range
            y = y + data[p] * load(pairs, 2 * np.int64(indices[p]), y)
            p += 1
        y, p = w[i] * y, np.int64(indptr[i])
        while p < end:
            j = 2 * np.int64(indices[p]) + 1
            store(pairs, j, load(pairs, j, y) + data[p] * y)
            p += 1
        total = total + y
    store(pairs, len(pairs) - 1, total)
