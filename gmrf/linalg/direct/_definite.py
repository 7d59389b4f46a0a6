"""Decide whether a matrix is positive definite, the same way for both engines.

A finished factorization does not prove it: rounding leaves half of all singular matrices with
positive pivots. What counts is the least eigenvalue of S = D^(−½) P D^(−½), with D the diagonal,
so that rescaling a variable changes nothing.
"""

from functools import lru_cache

import numpy as np

from gmrf._errors import NotPositiveDefiniteError
from gmrf._kernels import bare_kernel
from gmrf._types import EPS, Floats, Ints
from gmrf.linalg.direct._engine import Analysis, PivotError, Triangle
from gmrf.linalg.matrix import Symmetric, cache_clearers

# An eigenvalue of S under 1e-13 leaves too few digits. A long row's own rounding can be larger.
_ROUNDING_TERMS = 450
# Two probes fall short of 1/λ by a factor f about once in 2f tries. With this margin, that is
# once in a million for a singular matrix, whose λ is hundreds of times under the limit.
_PROBE_MARGIN = 2e3

# A variable is named if its entry in the null direction is above the noise of inverse iteration.
_INVOLVED_SHARE = 1e-7

_REMEDY = "Observe one of them, or declare null_space= and call .constrain()."


def checked_triangle(matrix: Symmetric, analysis: Analysis, sizes: Floats | None) -> Triangle:
    """Factorize, or raise ``NotPositiveDefiniteError`` with the positions involved.

    ``sizes`` replaces D where P is what remained after larger numbers cancelled.
    """
    tolerance = EPS * max(_ROUNDING_TERMS, matrix.pattern.most_entries)
    proven = sizes is None and _is_dominant(matrix, 10 * tolerance)
    if not proven:
        diagonal = matrix.diagonal()
        if matrix.dominance == -np.inf:
            check_diagonal(matrix.values, diagonal)
        sizes = diagonal if sizes is None else np.maximum(sizes, diagonal)
    try:
        triangle = analysis.factorize(matrix.values)
    except PivotError as error:
        raise _diagnose(matrix, analysis, error.variable) from None
    if sizes is not None:
        # ‖L⁻¹D^½z‖² estimates trace(S⁻¹), which exceeds 1/λ.
        root = np.sqrt(sizes)[:, None]
        probe = triangle.solve(root * _noise(matrix.n), True, False, overwrite=True)
        if not float(np.einsum("ij,ij->", probe, probe)) * tolerance * _PROBE_MARGIN < 1:
            _check_weakest_direction(matrix, triangle, root, probe)
    return triangle


def _is_dominant(matrix: Symmetric, least: float) -> bool:
    """Whether diagonal dominance proves that no eigenvalue of S is under ``least``."""
    if abs(matrix.dominance) > least:
        return matrix.dominance > 0
    pattern, component = matrix.pattern, matrix.pattern.components
    tallies = np.zeros((4, component.max() + 1))
    _tally(pattern.indptr, pattern.indices, matrix.values, component, tallies)
    # xᵀPx is a sum of squares on edges and margins, so by Cauchy-Schwarz along a path to the
    # component's largest margin, xᵢ² ≤ (1/margin + size/weakest edge) xᵀPx.
    size, trace, margin, weakest = tallies
    with np.errstate(all="ignore"):
        bound = 1 / (trace / margin + size * (trace / weakest)).max()
    return bool(bound + min(matrix.dominance, 0) > least)


@bare_kernel
def _tally(indptr: Ints, indices: Ints, values: Floats, component: Ints, out: Floats) -> None:
    size, trace, margin, weakest = out[0], out[1], out[2], out[3]
    for j in range(len(component)):
        c = component[j]
        diagonal, total, least = 0.0, 0.0, weakest[c] if size[c] else np.inf
        for p in range(indptr[j], indptr[j + 1]):
            value = abs(values[p])
            diagonal, total = value if indices[p] == j else diagonal, total + value
            least = value if value < least else least
        size[c], trace[c], weakest[c] = size[c] + 1, trace[c] + diagonal, least
        margin[c] = 2 * diagonal - total if 2 * diagonal - total > margin[c] else margin[c]


@lru_cache(maxsize=1)
def _noise(n: int) -> Floats:
    """Two fixed vectors of unit variance, with no relation to any model."""
    if n <= len(_NOISE):
        return _NOISE[:n]
    return np.random.default_rng(0).uniform(-np.sqrt(3), np.sqrt(3), (2, n)).T


_NOISE = np.random.default_rng(0).standard_normal((2, 4096)).T
cache_clearers.append(_noise.cache_clear)


def check_diagonal(values: Floats, diagonal: Floats) -> None:
    if not np.isfinite(values).all():
        raise ValueError("P overflowed: its entries are too large for float64. Rescale the model.")
    if diagonal.min(initial=1) > 0:
        return
    if diagonal.min() < 0:
        message = "P is not positive definite: its diagonal is negative at {variables}."
        raise NotPositiveDefiniteError(message, np.flatnonzero(diagonal < 0).tolist())
    message = "P is not positive definite: it gives no precision to {variables}. "
    raise NotPositiveDefiniteError(
        message + "Observe them, or fix them with .condition() or .constrain().",
        np.flatnonzero(diagonal == 0).tolist(),
    )


def _weakest_direction(triangle: Triangle, root: Floats, V: Floats, steps: int) -> Floats:
    """Inverse iteration on S, in the variables' own units, with unit norm in S's."""
    with np.errstate(all="ignore"):
        for _ in range(steps):
            V = triangle.solve(root * root * V / np.abs(root * V).max(axis=0), True, True)
        V = V / np.abs(root * V).max(axis=0)
        return V / np.sqrt(np.square(root * V).sum(axis=0))


def _check_weakest_direction(
    matrix: Symmetric, triangle: Triangle, root: Floats, probe: Floats
) -> None:
    V = _weakest_direction(triangle, root, triangle.solve(probe, False, True), 1)
    # The Rayleigh quotient uses P itself, so rounding in the factor cannot hide a null direction.
    curvature = (V * (matrix.to_scipy() @ V)).sum(axis=0)
    terms = np.maximum(matrix.pattern.degrees, _ROUNDING_TERMS)[:, None]
    if not (curvature > EPS * (terms * np.square(root * V)).sum(axis=0)).all():
        raise _singular(root * _weakest_direction(triangle, root, V, 2))


def _singular(directions: Floats) -> NotPositiveDefiniteError:
    size = np.nan_to_num(np.abs(directions), nan=1.0).max(axis=1)
    return singular(np.flatnonzero(size >= _INVOLVED_SHARE * size.max()))


def singular(involved: Ints) -> NotPositiveDefiniteError:
    return NotPositiveDefiniteError(
        "P is singular, or so nearly that no digits would survive: nothing fixes a combination of "
        f"{{variables}}. {_REMEDY} For a long smooth series, use MarkovChain.",
        involved.tolist(),
        has_null_direction=True,
    )


def indefinite(involved: Ints) -> NotPositiveDefiniteError:
    return NotPositiveDefiniteError(
        "P is indefinite: it has a negative eigenvalue, which showed at {variables}. "
        "Check the signs and sizes of the entries off the diagonal.",
        involved.tolist(),
    )


def _diagnose(matrix: Symmetric, analysis: Analysis, variable: int) -> NotPositiveDefiniteError:
    """After a failed pivot. A matrix that a tiny shift fixes was singular, not indefinite."""
    diagonal = matrix.diagonal()
    shift = 10 * EPS * np.maximum(matrix.pattern.degrees, _ROUNDING_TERMS) * diagonal
    try:
        triangle = analysis.factorize(matrix.plus_diagonal(shift).values)
    except PivotError:
        column = slice(*matrix.pattern.indptr[variable : variable + 2])
        return indefinite(matrix.pattern.indices[column][matrix.values[column] != 0])
    root = np.sqrt(diagonal)[:, None]
    return _singular(root * _weakest_direction(triangle, root, _noise(matrix.n) / root, 4))
