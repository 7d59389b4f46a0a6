"""Singular and constrained Gaussians by dense algebra."""

import numpy as np
from numpy.linalg import inv, lstsq, slogdet
from scipy.linalg import null_space

from tests.shapes import close


def pinv(P):
    return np.linalg.pinv(P, 1e-10)


def on_support(P, J, A, e):
    """Mean, covariance and log-determinant of (P, J) restricted to Ax = e."""
    N, x = null_space(A), lstsq(A, e)[0]
    cov = N @ inv(N.T @ P @ N) @ N.T
    return x + cov @ (J - P @ x), cov, slogdet(N.T @ P @ N)[1]


def assert_moments(field, mean, cov, tolerance=1e-8):
    np.testing.assert_allclose(field.mean(), mean, atol=tolerance * (1 + np.abs(mean).max()))
    close(field.cov(), cov, tolerance)
    close(field.var(), np.diag(cov), tolerance)
