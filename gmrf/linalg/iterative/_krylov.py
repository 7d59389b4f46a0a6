"""Conjugate gradients on a panel of right-hand sides, and Lanczos samples from the same steps."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from gmrf._errors import ConvergenceError, NotPositiveDefiniteError
from gmrf._kernels import PerColumn, bare_kernel, kernel, lanes, load, store
from gmrf._types import Floats
from gmrf.linalg.direct import indefinite, singular
from gmrf.linalg.iterative._operator import PreconditionedOperator, new_panel, over_blocks

TOLERANCE = 1e-8
# The preconditioned matrix has eigenvalues up to about 1. Under this, no digits would survive.
_LEAST_CURVATURE = 1e-13
_INVOLVED = 1e-4  # of the largest entry of a null direction; the iteration leaves errors below it
_MOST_STEPS = 50_000
_MOST_RESTARTS = 8
_QUADRATURE_RESIDUAL = 1e-2  # its error falls as the square of this

_ADVICE = (
    'P is too ill-conditioned to iterate on. Factorize it instead (engine="auto" for a field, '
    'method="direct" for a regression), rescale its variables, or strengthen the prior.'
)


class KrylovSteps(NamedTuple):
    """One row a step and one column a right-hand side. A column that has converged has zeros."""

    alpha: Floats  # r ← r − αq
    beta: Floats  # d ← r + βd

    def of(self, column: int) -> tuple[Floats, Floats]:
        """α and β, for the steps that this column took."""
        count = np.count_nonzero(self.alpha[:, column])
        return self.alpha[:count, column].copy(), self.beta[:count, column].copy()


def solve(
    system: PreconditionedOperator, B: Floats, threads: int, tolerance: float, most: float
) -> Floats:
    """X with ‖b − Px‖ ≤ tolerance ‖b‖ in each column, checked against P itself. Overwrites B.

    Where variables differ so much in scale that rounding x alone leaves more than that, the same
    bound holds with P scaled to a unit diagonal.
    """
    unit = np.maximum(B.max(axis=0), -B.min(axis=0))
    unit[unit == 0] = 1
    B /= unit  # so that no square overflows
    size, X, R = np.maximum(_norms(B), 1), None, B
    error, scaled = _norms(B) / size, np.full(len(size), np.inf)
    for restart in range(_MOST_RESTARTS):
        # Rounding, and the preconditioner's own norm, can leave the true residual behind.
        goal = np.maximum(0.4 * tolerance / error * 0.01**restart, 0.4 * tolerance)
        goal[error <= tolerance] = np.inf
        step = _unchecked_solve(system, R, threads, goal, most)
        X = step if X is None else np.add(X, step, out=X)
        R = system.product(X, threads)
        error = _norms(np.subtract(B, R, out=R)) / size
        if (error <= tolerance).all():
            break
        root = np.sqrt(system.diagonal)[:, None]
        before, scaled = scaled, _norms(R / root) / _norms(B / root)
        if not (scaled < before / 2)[~(error <= tolerance)].any():
            break
    if not ((error <= tolerance) | (scaled <= tolerance)).all():
        raise ConvergenceError(
            f"Conjugate gradients stalled at a relative residual of {error.max():.1e}, "
            f"short of {tolerance:.0e}. {_ADVICE}"
        )
    assert X is not None
    X *= unit
    if not np.isfinite(X).all():
        raise ValueError("The solution is too large for float64. Rescale the model.")
    return X


def truncated_solve(
    system: PreconditionedOperator, B: Floats, goal: float, most: float = np.inf
) -> Floats:
    """X, once the preconditioned residual has shrunk by ``goal``, in ``most`` steps or not at all.

    For a caller that corrects its own errors, as Newton's method does.
    """
    return system.by_panels(partial(_unchecked_solve, system, goal=goal, most=most), B)


def _unchecked_solve(
    system: PreconditionedOperator, B: Floats, threads: int, goal: Floats | float, most: float
) -> Floats:
    Y = descend(system, system.whiten(B, threads), goal, threads, most_steps=most)[0]
    return system.colour(Y, threads)


def draw(system: PreconditionedOperator, Z: Floats, threads: int) -> Floats:
    """C⁻ᵀ(C⁻¹PC⁻ᵀ)^(−½)Z, whose columns are N(0, P⁻¹) if Z's are N(0, I). Overwrites Z.

    The residuals of conjugate gradients are Lanczos vectors. Rather than keep them, it takes the
    same steps twice: first to learn how to combine them, and then to do so.
    """
    steps = descend(system, Z.copy(), TOLERANCE, threads)[1]
    weights = np.zeros_like(steps.alpha)
    for column in range(Z.shape[1]):
        alpha, beta = steps.of(column)
        weights[: len(alpha), column] = _inverse_root_weights(alpha, beta)
    return system.colour(descend(system, Z, TOLERANCE, threads, weights)[0], threads)


def log_forms(system: PreconditionedOperator, Z: Floats, threads: int) -> Floats:
    """zᵀ log(C⁻¹PC⁻ᵀ) z for each column, by Lanczos quadrature. Overwrites Z."""
    forms = np.square(_norms(Z))
    steps = descend(system, Z, _QUADRATURE_RESIDUAL, threads)[1]
    for column in np.flatnonzero(forms).tolist():
        alpha, beta = steps.of(column)
        diagonal = 1 / alpha + np.r_[0, (beta / alpha)[:-1]]
        values, vectors = eigh_tridiagonal(diagonal, (np.sqrt(beta) / alpha)[:-1])
        forms[column] *= np.square(vectors[0]) @ np.log(np.maximum(values, _LEAST_CURVATURE))
    return forms


def descend(
    system: PreconditionedOperator,
    R: Floats,
    goal: Floats | float,
    threads: int,
    weights: Floats | None = None,
    most_steps: float = np.inf,
) -> tuple[Floats, KrylovSteps]:
    """Solve C⁻¹PC⁻ᵀY = R, until each column of R has shrunk by its ``goal``. Overwrites R.

    Y is the sum of the directions, each times its α or else its row of ``weights``.
    """
    n, width = R.shape
    apply, Y, D = system.iteration(width, threads), new_panel(n, width), new_panel(n, width)
    Y[:], D[:] = 0, R
    length = squares = np.einsum("ij,ij->j", R, R)  # ‖d‖² and ‖r‖²
    enough = goal**2 * squares
    alphas: list[Floats] = []
    betas: list[Floats] = []
    active = squares > enough
    while active.any():
        if len(alphas) >= min(most_steps, _MOST_STEPS, 1000 + 20 * n):
            reached = (goal * np.sqrt(squares / enough))[active].max()
            raise ConvergenceError(
                f"Conjugate gradients reached a relative residual of only {reached:.1e} in "
                f"{len(alphas):,} steps. {_ADVICE}"
            )
        Q, curvature = apply(D)
        if (flat := active & ~(curvature > _LEAST_CURVATURE * length)).any():
            column = int(flat.argmax())
            direction = system.colour(D, threads)[:, column]
            raise refusal(system, direction, curvature[column] / length[column])
        alpha = np.where(active, squares / curvature, 0)
        left = over_blocks(_reduce, n, width, threads, tuple(alpha.tolist()), Q, R)
        beta = np.where(active, left / squares, 0)
        weight = alpha if weights is None else weights[len(alphas)]
        over_blocks(_turn, n, width, threads, tuple(weight.tolist()), tuple(beta.tolist()), R, D, Y)
        alphas.append(alpha)
        betas.append(beta)
        squares, length, active = left, left + beta**2 * length, active & ~(left <= enough)
    return Y, KrylovSteps(np.reshape(alphas, (-1, width)), np.reshape(betas, (-1, width)))


def refusal(
    system: PreconditionedOperator, direction: Floats, curvature: float
) -> NotPositiveDefiniteError:
    """For a direction in which P does not curve upwards."""
    size = np.nan_to_num(np.abs(direction) * np.sqrt(system.diagonal), nan=np.inf)
    if curvature > -100 * _LEAST_CURVATURE:
        return singular(np.flatnonzero(size >= _INVOLVED * size.max()))
    return indefinite(np.flatnonzero(size >= 0.1 * size.max()))


def _norms(X: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", X, X))


@bare_kernel
def _reduce(
    start: int, stop: int, zeros: PerColumn, sums: Floats, alpha: PerColumn, Q: Floats, R: Floats
) -> None:
    """r ← r − αq, summing ‖r‖²."""
    total = lanes(zeros)
    for i in range(start, stop):
        r = load(R, i, total) - lanes(alpha) * load(Q, i, total)
        store(R, i, r)
        total = total + r * r
    store(sums, 0, total)


@bare_kernel
def _turn(
    start: int,
    stop: int,
    zeros: PerColumn,
    sums: Floats,
    weight: PerColumn,
    beta: PerColumn,
    R: Floats,
    D: Floats,
    Y: Floats,
) -> None:
    """y ← y + weight · d, and then d ← r + βd."""
    for i in range(start, stop):
        d = load(D, i, lanes(zeros))
        store(Y, i, load(Y, i, d) + lanes(weight) * d)
        store(D, i, load(R, i, d) + lanes(beta) * d)


@kernel
def _inverse_root_weights(alpha: Floats, beta: Floats) -> Floats:
    """The weights of the directions dⱼ in the Lanczos approximation of S^(−½)r₀.

    In the basis of residuals S is the tridiagonal T, with 1/αⱼ + βⱼ₋₁/αⱼ₋₁ on the diagonal, −1/αⱼ
    below it and −βⱼ/αⱼ beside it. T^(−½) = (2/π) ∫ eˢ(T + e²ˢ)⁻¹ ds, which the trapezoid rule
    gives to within e^(−π²/h).
    """
    m, h = len(alpha), 0.4
    total, pivot, forward = np.zeros(m + 1), np.empty(m), np.empty(m)
    for s in np.arange(-40.0, 30.0, h):
        shift = excess = np.exp(2 * s)
        carried = 1.0
        for j in range(m):  # each pivot is 1/α plus a sum of positive terms, so none cancels
            pivot[j], forward[j] = 1 / alpha[j] + excess, carried
            carried /= alpha[j] * pivot[j]
            excess = shift + beta[j] * excess / (alpha[j] * pivot[j])
        c = 0.0
        for j in range(m - 1, -1, -1):
            c = (forward[j] + beta[j] / alpha[j] * c) / pivot[j]
            total[j] += 2 / np.pi * h * np.exp(s) * c
    return total[:-1] - beta * total[1:]  # rⱼ₊₁ = dⱼ₊₁ − βⱼdⱼ
