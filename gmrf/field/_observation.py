"""The user's ``A``, ``at``, ``y`` and ``noise_var``, checked and put in the field's terms."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._checks import as_floats, as_sparse, as_vector
from gmrf._errors import NotPositiveDefiniteError, listing
from gmrf._labels import Labels
from gmrf._types import At, Floats, MatrixLike, Sparse
from gmrf.field._blocks import selection, spread, sums
from gmrf.field._packing import inverse_form
from gmrf.linalg import Factor, Symmetric, as_symmetric, factorize, from_triangles, gram_entries


def linear_map(A: MatrixLike | None, at: At, labels: Labels, *, keep_dense: bool = False) -> Any:
    """The CSR array that takes x to ``A @ x[at]``, or with ``keep_dense`` perhaps A itself."""
    n = len(labels)
    positions = None if at is None else labels.positions(at)
    if A is None:
        return selection(np.arange(n) if positions is None else positions, n)
    width = n if positions is None else len(positions)
    if not sp.issparse(A):
        A = as_floats(A, "A")
    if A.ndim != 2 or A.shape[1] != width:
        hint = " To pick variables by label, pass at=." if A.ndim < 2 else ""
        raise ValueError(
            f"A must have shape (m, {width}), one column a variable, not {A.shape}.{hint}"
        )
    if keep_dense and positions is None and not sp.issparse(A):
        return A
    A = as_sparse(A, "A")
    return A if positions is None else spread(A, positions, n)


class Observation(NamedTuple):
    """y = Ax + N(0, R), without the missing rows."""

    A: Sparse
    y: Floats
    noise: Floats | Factor  # the diagonal of R, or its factor

    def weighted(self, residual: Floats) -> Floats:
        """R⁻¹r."""
        return (
            self.noise.solve(residual) if isinstance(self.noise, Factor) else residual / self.noise
        )

    def information(self) -> Floats:
        """AᵀR⁻¹y."""
        return self.A.T @ self.weighted(self.y)

    def added_to(self, matrix: Symmetric) -> Symmetric:
        """P + AᵀR⁻¹A."""
        A = self.A
        if isinstance(self.noise, Factor):
            form = inverse_form(self.noise, A.T.tocsr(), "The precision of the data")[0]
            return matrix.plus(from_triangles(form).to_scipy())
        if A.nnz == len(self.y) and (np.diff(A.indptr) == 1).all():
            return matrix.plus_diagonal(sums(A.indices, A.data**2 / self.noise, matrix.n))
        return matrix.plus_entries(*gram_entries(A, 1 / self.noise))

    def log_likelihood(self, x: Floats) -> float:
        residual, noise = self.y - self.A @ x, self.noise
        logdet = noise.logdet() if isinstance(noise, Factor) else np.log(noise).sum()
        distance = residual @ self.weighted(residual)
        return -0.5 * float(len(self.y) * np.log(2 * np.pi) + logdet + distance)


def as_observation(
    y: Any, A: MatrixLike | None, at: At, noise_var: Any, labels: Labels, engine: str
) -> Observation:
    rows = linear_map(A, at, labels)
    m = rows.shape[0]
    if A is None and at is None:
        y, noise_var = labels.ordered(y), labels.ordered(noise_var)
    values = np.atleast_1d(as_floats(y, "y", missing=True))
    if values.shape != (m,):
        raise ValueError(
            f"y must have shape ({m},), one value a row of A or label, not {values.shape}."
        )
    seen = np.flatnonzero(~np.isnan(values))
    if len(seen) < m:
        rows = rows[seen]
    if not sp.issparse(noise_var):
        noise_var = as_floats(noise_var, "noise_var", missing=True)
    if noise_var.ndim == 2:
        return Observation(rows, values[seen], _correlated(noise_var, m, seen, engine))
    variances = as_vector(noise_var, m, "noise_var", missing=True)[seen]
    if len(bad := np.flatnonzero(~(variances > 1e-300))):
        raise ValueError(
            f"noise_var must be positive, but is {variances[bad[0]]} at row {seen[bad[0]]}. "
            "For exact values, use .condition() or .constrain()."
        )
    return Observation(rows, values[seen], variances)


def _correlated(noise_var: MatrixLike, m: int, seen: np.ndarray, engine: str) -> Factor:
    if noise_var.shape != (m, m):
        raise ValueError(
            f"noise_var must be a number or have shape ({m},) or {(m, m)}, not {noise_var.shape}."
        )
    try:
        exact = engine if engine in ("cholmod", "native") else "auto"
        return factorize(as_symmetric(noise_var, "noise_var").take(seen), exact)
    except NotPositiveDefiniteError as error:
        rows = listing(seen[np.array(error.variables, dtype=int)])
        raise ValueError(
            f"noise_var must be positive definite, but is not at rows {rows}."
        ) from None
