"""Checks and roots of small covariance matrices, one at a time or as a stack."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg.lapack import dsyevd

from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import Floats

_ROUNDING = 1e-10  # allowed in a correlation
_LEAST_EIGENVALUE = 1e-14  # of a definite correlation matrix: some tens of roundings
_INVOLVED = 1e-6  # a variable with less of the eigenvector is not named in an error
_LEAST_PIVOT = 1e-3  # a Cholesky factor with a smaller one may have turned rounding into variance
_ZERO_EIGENVALUE = 4e-16  # the rounding of eigh, for each variable


def standardized(cov: Floats) -> tuple[Floats, Floats]:
    """Standard deviations and correlations, so that no judgement depends on units."""
    std = np.sqrt(np.abs(cov.diagonal(axis1=-2, axis2=-1)))
    scale = np.where(std > 0, std, 1.0)
    return std, cov / scale[..., :, None] / scale[..., None, :]


def mean_variances(stack: Floats) -> Floats:
    return stack.diagonal(0, 1, 2).sum(axis=0) / len(stack)


def is_diagonal(stack: Floats) -> bool:
    if stack.shape[-1] == 1:
        return True
    return np.count_nonzero(stack) == np.count_nonzero(stack.diagonal(axis1=-2, axis2=-1))


def symmetrized(stack: Floats, name: str) -> Floats:
    """Without the asymmetry of rounding. Any more is refused."""
    if is_diagonal(stack):
        return stack
    corr = standardized(stack)[1]
    asymmetric = np.abs(corr - corr.mT) > _ROUNDING
    if asymmetric.any():
        t, i, j = np.argwhere(asymmetric)[0]
        step = f"{t}, " * (len(stack) > 1)
        raise ValueError(
            f"{name} must be symmetric, but {name}[{step}{i}, {j}] is {stack[t, i, j]} "
            f"and {name}[{step}{j}, {i}] is {stack[t, j, i]}."
        )
    return (stack + stack.mT) / 2


def require_definite(
    stack: Floats, name: str, labels: Sequence[Any], *, strictly: bool, advice: str = ""
) -> None:
    """Raise unless each matrix is positive semi-definite, or definite if ``strictly``."""
    var = stack.diagonal(axis1=1, axis2=2)
    bad = var <= 0 if strictly else var < 0
    if not strictly and not var.all():
        bad |= (var == 0) & stack.any(axis=2)
    if not bad.any() and not is_diagonal(stack):
        corr, least = standardized(stack)[1], _LEAST_EIGENVALUE if strictly else -_ROUNDING
        if _cholesky(corr - least * np.eye(var.shape[1])) is None:
            values, vectors = np.linalg.eigh(corr)
            bad = (values[:, :1] <= least) & (np.abs(vectors[:, :, 0]) > _INVOLVED)
    if bad.any():
        t = bad.any(axis=1).argmax()
        step = f" at step {t}" * (len(stack) > 1)
        raise NotPositiveDefiniteError(
            f"{name} must be positive {'' if strictly else 'semi-'}definite, but is not{step} in "
            f"{{variables}}. {advice or 'It holds variances and covariances.'}",
            [labels[i] for i in np.flatnonzero(bad[t]).tolist()],
        )


def root(cov: Floats) -> Floats:
    """L with LLᵀ = cov, for a matrix or a stack, singular or not. No column is zero throughout."""
    std, corr = standardized(cov)
    if not is_diagonal(cov):
        k = cov.shape[-1]
        corr[..., range(k), range(k)] = 1.0
        L = _cholesky(corr)
        if L is None or L.diagonal(axis1=-2, axis2=-1).min() < _LEAST_PIVOT:
            values, vectors = np.linalg.eigh(corr)  # which tells rounding from a small variance
            values[values < _ZERO_EIGENVALUE * k] = 0.0
            L = vectors * np.sqrt(values)[..., None, :]
        corr = L
    L = std[..., None] * corr
    used = L.any(axis=tuple(range(L.ndim - 1)))
    return L if used.all() else L[..., used]


def eigen(symmetric: Floats) -> tuple[Floats, Floats]:
    """As NumPy's ``eigh``, whose own checks outweigh a small matrix."""
    values, vectors, failed = dsyevd(symmetric, lower=1)
    if failed:
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return values, vectors


def _cholesky(stack: Floats) -> np.ndarray | None:
    """None unless all are positive definite. It takes a tenth of the time of eigenvalues."""
    try:
        return np.linalg.cholesky(stack)
    except np.linalg.LinAlgError:
        return None
