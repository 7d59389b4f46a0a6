"""The variables with a flat prior: fixed effects, then the slopes and seasons of the terms."""

import math

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from gmrf._errors import listing
from gmrf._memory import require_memory
from gmrf._types import Bools, Floats, Sparse
from gmrf.linalg import dense, gram, sums

# A column is dependent if the earlier ones leave less than this share of its sum of squares.
_LEFT_OVER = 1e-12
_SLOPE_LEFT_OVER = 1e-8  # the same for random slopes, whose covariance must resolve that share
_FAR = 0.9999  # the mean's share of a mean square, past which a column is centred to keep digits
_CONSTANT = 1e-26  # the share of a constant column's sum of squares that centring leaves
_RELATED = math.sqrt(_LEFT_OVER)  # the same limit, for the entries of a relation between columns
_ROUNDING = 1e-9  # of a relation at one row, whose columns have length 1
_LARGE = 1e4  # a root mean square that suggests timestamps


class FlatColumns:
    """Decides, from the fitted rows F, which columns to keep. Those ``names`` has must all stay.

    Attributes
    ----------
    kept : boolean array
    coefficients : sparse array
        From the variables to the coefficients of all columns. A column far from zero, such as a
        timestamp, is centred, so the intercept's variable is the level at that centre.
    """

    def __init__(self, F: Sparse, names: list[str]) -> None:
        m, k = F.shape
        require_memory(
            40 * k * k, f"Checking {k:,} fixed effects", "Use terms.iid for many levels."
        )
        self._centres, self._intercept = np.zeros(k), 0
        if "Intercept" in names:
            self._intercept = names.index("Intercept")
            mean, square = (sums(F.indices, x, k) / m for x in (F.data, F.data**2))
            far = (mean**2 > _FAR * square) & (np.arange(k) < len(names))
            far[self._intercept] = False
            self._centres[far] = mean[far]
        centred = self._centred(F)
        products = dense(gram(centred.T.tocsr())) if k else np.zeros((0, 0))
        constant = products.diagonal() <= _CONSTANT * m * self._centres**2
        self._sizes = np.sqrt(np.where(constant, np.inf, products.diagonal()))
        self.kept, self._root, self._relations = _independent(
            products / np.outer(self._sizes, self._sizes)
        )
        self._sizes[constant] = 1
        if not self.kept[: len(names)].all():
            j = int(np.argmin(self.kept))
            others = [names[i] for i in np.flatnonzero(np.abs(self._relations[:j, 0]) > _RELATED)]
            if constant[j] and self._centres[j]:
                others = ["Intercept"]
            cause = f"a combination of {listing(others)}" if others else "zero"
            large = not constant[j] and others and self._sizes.max() > _LARGE * np.sqrt(m)
            advice = ", or if a column lies far from zero, as timestamps do, write center(…)"
            raise ValueError(
                f"The fixed effects are collinear: in the rows with a response, {names[j]!r} is "
                f"{cause}. Drop it from the formula{advice * bool(large)}."
            )
        self.coefficients = self.columns(sp.eye_array(k, format="csr"))

    def _centred(self, F: Sparse) -> Sparse:
        if not self._centres.any():
            return F
        return F - F[:, [self._intercept]] @ sp.csr_array(self._centres[None])

    def columns(self, F: Sparse) -> Sparse:
        """The design of the variables."""
        return self._centred(F) if self.kept.all() else self._centred(F)[:, self.kept]

    def undetermined(self, F: Sparse, wanted: Bools) -> Bools:
        """The rows in which a dropped, ``wanted`` column is not what it was a combination of."""
        if self.kept[wanted].all():
            return np.zeros(F.shape[0], bool)
        relations = sp.csr_array(self._relations[:, wanted[~self.kept]] / self._sizes[:, None])
        centred = self._centred(F)
        gaps = abs(centred @ relations) - _RELATED * (abs(centred) @ abs(relations))
        return gaps.max(axis=1).toarray().ravel() > _ROUNDING

    def residuals(self, columns: Sparse, y: Floats) -> Floats:
        """What least squares leaves of y."""
        sizes, transposed = self._sizes[self.kept], columns.T
        for _ in range(2 if len(sizes) else 0):  # the second pass sheds the rounding of the first
            fitted = scipy.linalg.cho_solve((self._root, True), transposed @ y / sizes)
            y = y - columns @ (fitted / sizes)
        return y


def first_covariance_root(X: Floats, names: list[str]) -> Floats:
    """The Cholesky factor of (XᵀX / m)⁻¹, for the slopes X of the random effects ``names``.

    As their covariance, it gives the same model wherever a covariate has its zero.
    """
    products = np.einsum("mi,mj->ij", X, X) / len(X)
    sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    if len(names) == 1:
        return 1 / sizes[:, None]
    scaled = products / np.outer(sizes, sizes)
    kept, root, _ = _independent(scaled[::-1, ::-1])
    if not kept.all() or root.diagonal().min() ** 2 < _SLOPE_LEFT_OVER:
        raise ValueError(
            f"The random effects {listing(names)} are collinear in the rows with a response. Drop "
            "one, or if a covariate lies far from zero, as timestamps do, write center(…)."
        )
    return np.linalg.inv(root).T[::-1, ::-1] / sizes[:, None]


def _independent(G: Floats) -> tuple[Bools, Floats, Floats]:
    """Cholesky in the given order, passing over dependent columns.

    Gives those kept, their factor, and for each other column a combination that vanishes.
    """
    L, failed = scipy.linalg.lapack.dpotrf(G, lower=True) if len(G) else (G, 0)
    if not failed and (L.diagonal() ** 2 > _LEFT_OVER).all():
        return np.ones(len(G), bool), L, np.empty((len(G), 0))
    kept, L = np.zeros(len(G), bool), np.zeros(G.shape)
    for j in range(len(G)):
        rest = G[j:, j] - L[j:, :j] @ L[j, :j]
        kept[j] = rest[0] > _LEFT_OVER
        if kept[j]:
            L[j:, j] = rest / np.sqrt(rest[0])
    root, relations = L[np.ix_(kept, kept)], np.eye(len(G))[:, ~kept]
    if kept.any() and not kept.all():
        relations[kept] = -scipy.linalg.solve_triangular(root.T, L[np.ix_(~kept, kept)].T)
    relations[np.abs(relations) < _LEFT_OVER] = 0
    return kept, root, relations
