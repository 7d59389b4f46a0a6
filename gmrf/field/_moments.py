"""``Moments``: a Gaussian as a dense mean and covariance."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gmrf._cached import cached_property
from gmrf._checks import as_count, as_generator, as_vector, require_finite
from gmrf._config import resolve_engine
from gmrf._errors import NotPositiveDefiniteError
from gmrf._labels import Labels, as_labels
from gmrf._memory import require_memory
from gmrf._tables import by_label
from gmrf._types import At, Floats, Ints, MatrixLike, Seed, Sparse
from gmrf.field._compensated import LEAST_SHARE, cross_covariance
from gmrf.field._facts import Facts, Origin
from gmrf.field._gaussian import MultivariateNormal, matrix_and_labels
from gmrf.field._gmrf import GMRF
from gmrf.field._inversion import precision
from gmrf.field._natural import Natural
from gmrf.field._observation import as_observation
from gmrf.linalg import ENTRY_ROUNDING, as_symmetric, compact, row_products

# An eigenvalue of the correlation matrix this far below zero, or this near it, is rounding.
_NEGATIVE = 1e-8
_SINGULAR = 1e-13
# An entry of an eigenvector under this share of the largest is too doubtful to name in an error.
_INVOLVED = 1e-6


class Moments(MultivariateNormal):
    """A Gaussian in moment form, N(mean, cov). Marginals are free here, and conditionals O(n³).

    Parameters
    ----------
    mean : array of shape (n,)
    cov : array of shape (n, n)
        Symmetric and positive semidefinite. A singular one has no density or natural form.
    labels : sequence, optional

    Examples
    --------
    >>> Moments([0.0, 0.0], [[1.0, 0.5], [0.5, 1.0]]).condition([1], [2.0]).mean()
    array([1.])
    """

    # Where cov is what remained of a cancellation: the deviations of the terms of each variable.
    _sizes: Floats | None = None

    def __init__(self, mean: ArrayLike, cov: MatrixLike, labels: Any = None) -> None:
        cov, names = matrix_and_labels(cov, labels, "cov")
        matrix = as_symmetric(cov, "cov", names)
        require_memory(32 * matrix.n**2, f"A dense covariance of {matrix.n:,} variables")
        self._labels = as_labels(names, matrix.n)
        self._centre = as_vector(by_label(mean, self._labels, "mean"), matrix.n, "mean")
        self._matrix = matrix.to_scipy().T.toarray()  # by rows
        self._root  # noqa: B018  (refuses an indefinite covariance now)

    @classmethod
    def _of(cls, mean: Floats, cov: Floats, labels: Labels, sizes: Floats | None = None) -> Moments:
        moments = cls.__new__(cls)
        moments._centre, moments._matrix, moments._labels = mean, cov, labels
        moments._sizes = sizes
        return moments

    @property
    def labels(self) -> Labels:
        """The variables' labels, in order: a read-only sequence."""
        return self._labels

    def __repr__(self) -> str:
        return f"<Moments of {len(self):,} variables>"

    def _mean(self) -> Floats:
        return self._centre

    def _var(self, A: Any) -> Floats:
        cov = self._matrix
        var = cov.diagonal() if A is None else row_products(A, cross_covariance(A, cov))
        return np.maximum(var, 0)

    def _cov(self, A: Any) -> Floats:
        return A @ cross_covariance(A, self._matrix).T

    def _cov_at(self, selected: Sparse) -> Floats:
        return self._block(selected.indices, selected.indices)

    def _block(self, rows: Ints, columns: Ints) -> Floats:
        if len(self) > 4 * len(columns) + 32:  # `take` copies whole rows
            return self._matrix[rows[:, None], columns]
        return self._matrix.take(rows, axis=0).take(columns, axis=1)

    @cached_property
    def _triangle(self) -> Floats | None:
        """The Cholesky factor of the covariance, unless it is singular to rounding."""
        scale, correlation = self._scaled()
        L, failed = scipy.linalg.lapack.dpotrf(correlation.T, lower=True, overwrite_a=True)
        if failed or (len(L) and scipy.linalg.lapack.dpocon(L, 1.0, "L")[0] < _SINGULAR):
            return None
        return np.multiply(L, scale[:, None], out=L)

    def _scaled(self) -> tuple[Floats, Floats]:
        scale = np.sqrt(np.abs(self._matrix.diagonal()))
        scale[scale == 0] = 1
        return scale, np.divide(self._matrix, units := np.outer(scale, scale), out=units)

    def _involved(self, direction: Floats) -> list[Any]:
        return self._labels[np.flatnonzero(np.abs(direction) > _INVOLVED * np.abs(direction).max())]

    @cached_property
    def _root(self) -> Floats:
        """Some R with RRᵀ = cov."""
        if self._triangle is not None:
            return self._triangle
        scale, correlation = self._scaled()
        values, vectors = np.linalg.eigh(correlation)
        if values[0] < -_NEGATIVE * max(values[-1], 1):
            message = "cov is indefinite: a combination of {variables} has a negative variance."
            raise NotPositiveDefiniteError(message, self._involved(vectors[:, 0]))
        return scale[:, None] * vectors * np.sqrt(np.where(values > _SINGULAR, values, 0))

    def _definite(self) -> Floats:
        if self._triangle is None:
            raise NotPositiveDefiniteError(
                "cov is singular: a combination of {variables} has no variance. "
                "Leave one of them out with .marginal().",
                self._involved(np.linalg.eigh(self._scaled()[1])[1][:, 0]),
            )
        return self._triangle

    def _whitened(self, X: Floats) -> Floats:
        return scipy.linalg.solve_triangular(self._definite(), X, lower=True, check_finite=False)

    def _logpdf(self, X: Floats) -> Floats:
        distances = np.square(self._whitened(X - self._centre[:, None])).sum(axis=0)
        logdet = 2 * np.log(self._definite().diagonal()).sum()
        return -0.5 * (len(self) * np.log(2 * np.pi) + logdet + distances)

    def sample(self, size: int | None = None, rng: Seed = None) -> Floats:
        """Exact draws, of shape (n,) or (size, n). ``rng`` is a seed or a NumPy generator."""
        shape = (len(self),) if size is None else (as_count(size, "size"), len(self))
        require_memory(16.0 * shape[0] * len(self), "Drawing so many samples")
        return self._centre + as_generator(rng).standard_normal(shape) @ self._root.T

    def marginal(self, at: At) -> Moments:
        """The variables ``at``, in that order: μ₂ and Σ₂₂."""
        return self._part(self._labels.positions(at, distinct=True))

    def _part(self, keep: Ints) -> Moments:
        cov, labels = self._block(keep, keep), self._labels.take(keep)
        sizes = None if self._sizes is None else self._sizes[keep]
        return self._of(self._centre[keep], cov, labels, sizes)

    def _terms(self) -> Floats:
        return np.sqrt(np.abs(self._matrix.diagonal())) if self._sizes is None else self._sizes

    def condition(self, at: At, values: ArrayLike | None = None) -> Moments:
        """The others, given ``x[at] = values``: μ₁ + Σ₁₂Σ₂₂⁻¹(x₂ − μ₂) and Σ₁₁ − Σ₁₂Σ₂₂⁻¹Σ₂₁."""
        fixed, x = self._fixed(at, values)
        rest = np.delete(np.arange(len(self)), fixed)
        if not len(fixed):
            return self._part(rest)
        given, terms = self._part(fixed), self._terms()
        L = given._definite()
        inverse = scipy.linalg.lapack.dtrtri(L, lower=True)[0]
        W = scipy.linalg.blas.dtrmm(1, inverse, self._block(rest, fixed).T, lower=1, overwrite_b=1)
        sizes = terms[rest] + (np.abs(inverse, out=inverse) @ terms[fixed]) @ np.abs(W)  # at most
        cov = self._block(rest, rest)
        cov -= W.T @ W
        if (cov.diagonal() < LEAST_SHARE * sizes**2).any():
            W = given._whitened(self._block(fixed, rest))
            gain = scipy.linalg.solve_triangular(L, W, lower=True, trans="T").T
            cov, sizes = self._residuals(rest, fixed, gain)
        mean = self._centre[rest] + W.T @ given._whitened(x - given._centre)
        return self._of(mean, cov, self._labels.take(rest), sizes)

    def _residuals(self, rest: Ints, fixed: Ints, gain: Floats) -> tuple[Floats, Floats]:
        """The covariance of x₁ − Kx₂, in which K's error is only squared, and its terms' sizes."""
        A = np.zeros((len(rest), len(self)))
        A[np.arange(len(rest)), rest] = 1
        A[:, fixed] = -gain
        cross = cross_covariance(compact(sp.csr_array(A)), self._matrix)
        cov, sizes = cross[:, rest] - cross[:, fixed] @ gain.T, np.abs(A) @ self._terms()
        # A variable that the given ones determine is left with nothing but rounding.
        settled = cov.diagonal() <= ENTRY_ROUNDING * sizes**2
        cov[settled] = cov[:, settled] = 0
        return (cov + cov.T) / 2, sizes

    def observe(
        self, y: ArrayLike, A: MatrixLike | None = None, *, at: At = None, noise_var: Any
    ) -> Moments:
        """The posterior given ``y = A @ x[at] + N(0, R)``, for the arguments of ``GMRF.observe``.

        It is μ + K(y − Aμ) and Σ − KAΣ, with K = ΣAᵀ(AΣAᵀ + R)⁻¹. Costs O(n³ + mn²) for m rows.

        >>> Moments([0.0], [[1.0]]).observe([2.0], noise_var=3.0).mean()
        array([0.5])
        """
        data = as_observation(y, A, at, noise_var, self._labels, "auto").seen_from(self._centre)
        if not len(data.y):
            return self
        # With x = μ + Cz, the data are a regression on z ~ N(0, I). Nothing cancels in its QR.
        n, C = len(self), self._root
        require_memory(32.0 * (n + len(data.y)) * n, f"Observing {len(data.y):,} rows densely")
        rows = np.c_[data.A @ C, data.y]
        if isinstance(data.noise, np.ndarray):
            rows /= np.sqrt(data.noise)[:, None]
        else:
            noise = np.linalg.cholesky(data.noise.matrix.to_scipy().toarray())
            rows = scipy.linalg.solve_triangular(noise, rows, lower=True)
        rows = np.r_[rows, np.eye(n, n + 1)]
        U: Any = np.linalg.qr(rows[np.argsort(-np.abs(rows[:, :n]).max(axis=1))], mode="r")[:n]
        root = scipy.linalg.solve_triangular(U[:, :n], C.T, trans="T").T
        return self._of(self._centre + root @ U[:, n], root @ root.T, self._labels)

    def to_natural(self) -> GMRF:
        """The same Gaussian as a field, with P = cov⁻¹. What is within rounding of zero is zero.

        >>> Moments([0, 0, 0], [[9, 3, 1], [3, 9, 3], [1, 3, 9]]).to_natural().P.nnz
        7
        """
        L = self._definite()
        P = precision(self._matrix, L, self._terms()) if len(L) else L
        matrix = as_symmetric(P)
        with np.errstate(over="ignore", invalid="ignore"):
            require_finite(J := P @ self._centre, "P @ mean")
        facts = Facts(origin=Origin(self._centre, np.zeros(len(J))), bounded=True)
        return GMRF._of(Natural(matrix, J, self._labels, resolve_engine(None), None, facts))
