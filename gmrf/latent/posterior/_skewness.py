"""The skewness that expectation propagation's Gaussian leaves out, to first order.

If row i's tilted distribution has skewness γᵢ, any linear function f of the field has Σᵢ γᵢρᵢ³,
where ρᵢ is the correlation of f with the row's η. To second order, rows that skew together also
raise its variance, by the share ½ Σ γᵢγⱼρᵢρⱼρᵢⱼ² over i ≠ j.
"""

from typing import NamedTuple

import numpy as np

from gmrf._types import EPS, Floats, Sparse
from gmrf.field import Covariance
from gmrf.inference import bent
from gmrf.linalg import Gram, selection

_AFFORDABLE = 1e8  # flops, for all the correlations
_BLOCK = 2**20  # correlations at a time
_KEY_SEED = 5_310_927
_MOST_PAIR_FLOPS = 2e9
_LEAST_GAIN, _MOST_GAIN = 0.03, 1.5  # shares of a variance: worth adding, and past the expansion


class Skewness(NamedTuple):
    """``sd`` and ``skewness`` are those of the fitted rows."""

    gram: Gram
    first_flat: int
    covariance: Covariance
    sd: Floats
    skewness: Floats

    def of(self, A: Sparse, var: Floats, few: bool) -> Floats:
        """Of each row of Ax, whose variance is ``var``.

        Unless the rows are always ``few``, the method depends on the model alone, so that a row's
        answer does not depend on the others.
        """
        m = len(self.sd)
        if (A.shape[0] if few else m) * (m + 4 * self.gram.pattern.nnz) > _AFFORDABLE:
            return self._of_same_levels(A)
        fitted, weights, total = self.gram.A, self.skewness / self.sd**3, np.zeros(A.shape[0])
        solved, other = (A, fitted) if A.shape[0] <= m else (fitted, A)
        step = max(_BLOCK // max(other.shape), 1)
        for span in (slice(top, top + step) for top in range(0, solved.shape[0], step)):
            C = other @ self.covariance.solve(solved[span].T.toarray(order="C"))
            C *= C * C
            if solved is A:
                total[span] = np.einsum("i,if->f", weights, C)
            else:
                total += np.einsum("i,fi->f", weights[span], C)
        return np.divide(total, var**1.5, out=np.zeros(len(var)), where=var**1.5 > 0)

    def _of_same_levels(self, A: Sparse) -> Floats:
        """With ρ = 1 for the rows that differ from f only in the fixed effects, and otherwise 0."""
        probe = np.random.default_rng(_KEY_SEED).uniform(1, 2, A.shape[1])
        probe[self.first_flat :] = 0
        keys, which = np.unique(self.gram.A @ probe, return_inverse=True)
        wanted = A.sorted_indices() @ probe
        place = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        found = (keys[place] == wanted) & (wanted != 0)
        return np.where(found, np.bincount(which, self.skewness)[place], 0)

    def spread(self) -> Floats | None:
        """Var x gains spread @ spread.T, where few events inform the fixed effects.

        Each ρᵢⱼ is taken as the part that passes through those. It costs a solve for each.
        """
        m, n = self.gram.A.shape
        if not 0 < (p := n - self.first_flat) * m * min(m, p * p) < _MOST_PAIR_FLOPS:
            return None
        columns = self.covariance.solve(selection(np.arange(self.first_flat, n), n).T.toarray())
        sds = np.sqrt(columns[self.first_flat :].diagonal())
        values, axes = np.linalg.eigh(columns[self.first_flat :] / np.outer(sds, sds))
        kept = values > p * EPS
        loadings = columns / sds @ (axes[:, kept] / np.sqrt(values[kept]))  # on white variables
        gains, axes = np.linalg.eigh(
            _pair_sum(self.gram.A @ loadings / self.sd[:, None], self.skewness) / 2
        )
        if not (kept := gains > _LEAST_GAIN).any():
            return None
        return loadings @ (axes[:, kept] * np.sqrt(np.minimum(gains[kept], _MOST_GAIN)))

    def bend(self, draws: Floats) -> Floats:
        """Gaussian deviations, one a column, moved so that each row's η is bent. Costs a solve."""
        sd = self.sd[:, None]
        z = self.gram.A @ draws / sd
        return draws + self.covariance.solve(
            self.gram.At @ ((bent(z, self.skewness[:, None]) - z) / sd)
        )


def _pair_sum(b: Floats, skewness: Floats) -> Floats:
    """Σ γᵢγⱼ (bᵢᵀbⱼ)² bᵢbⱼᵀ over i ≠ j, by pairs of rows or of columns, whichever are fewer."""
    (m, p), weighted = b.shape, skewness[:, None] * b
    if m < p * p:
        spans = (slice(top, top + p) for top in range(0, m, p))
        total = sum(weighted[span].T @ (np.square(b[span] @ b.T) @ weighted) for span in spans)
    else:
        slices = (weighted.T @ (column[:, None] * b) for column in b.T)
        total = sum(part @ part.T for part in slices)
    own = weighted * np.square(b).sum(axis=1, keepdims=True)
    return total - own.T @ own
