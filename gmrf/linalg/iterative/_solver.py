"""The iterative engine: a solver that holds no factor."""

from functools import partial
from typing import Any

import numpy as np

from gmrf._errors import ConvergenceError, NotPositiveDefiniteError
from gmrf._types import Floats, Ints
from gmrf.linalg._random import standard_normal
from gmrf.linalg._solver import USE_ESTIMATE, Solver
from gmrf.linalg.iterative import _krylov
from gmrf.linalg.iterative._estimate import SampledForms, rao_blackwell
from gmrf.linalg.iterative._operator import PreconditionedOperator
from gmrf.linalg.iterative._relaxation import Relaxation
from gmrf.linalg.matrix import Symmetric

# About the chance that a matrix which is not positive definite passes the probe.
_PROBE_RESIDUAL = 1e-5
# More solves than this are refused, once one step of them all takes this many flops.
_MANY_SOLVES, _MUCH_WORK = 1000, 1e10
_ROUGH_TOLERANCE = 1e-5  # a quadratic form is left with about its square
_DRAW_RESIDUAL = 1e-4  # far below the error of an estimate from draws


class IterativeSolver(Solver):
    """Solves by preconditioned conjugate gradients, to a relative residual of 1e-8.

    ``sizes`` replaces the diagonal where P is what remained after larger numbers cancelled.
    """

    def __init__(self, P: Symmetric | PreconditionedOperator, sizes: Floats | None = None) -> None:
        P = Relaxation(P) if isinstance(P, Symmetric) else P
        self.system, self.n = P, P.n
        if self.n and (sizes is not None or not P.definite):
            P.by_panels(partial(self._probe, sizes), standard_normal(_fixed_noise(), self.n, 1))

    def _probe(self, sizes: Floats | None, Z: Floats, threads: int) -> Floats:
        """Refuse a P that is not positive definite, which a solve need not notice.

        While every step curves upwards, the residual cannot shrink along an eigenvector with
        λ ≤ 0. Noise has a part of about 1 along each, so its residual vanishes only without any.
        """
        system, goal = self.system, _PROBE_RESIDUAL / np.linalg.norm(Z, axis=0)
        X = system.colour(_krylov.descend(system, Z, goal, threads)[0], threads)
        if sizes is not None:  # the solves behind P left errors of the tolerance times these
            curvature = np.vdot(X, system.product(X, threads)) / (sizes @ X[:, 0] ** 2)
            if curvature < _krylov.TOLERANCE:
                raise _krylov.refusal(system, X[:, 0], 0.0)
        return X

    def rough_logdet(self) -> float:
        """From fixed probes, so that its error changes little between similar matrices."""
        count = 4 if self.system.work > 1e6 else 32
        return self.estimate_logdet(_fixed_noise().choice([-1.0, 1.0], (self.n, count)))

    def estimate_logdet(self, Z: Floats) -> float:
        """From probes z with mean zzᵀ = I."""

        def forms(panel: Floats, threads: int) -> Floats:
            return np.broadcast_to(_krylov.log_forms(self.system, panel, threads), panel.shape)

        return self.system.preconditioner_logdet() + float(
            self.system.by_panels(forms, Z)[:1].mean()
        )

    def estimate_diagonal(self, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        P = self.system
        return rao_blackwell(partial(self.draw, rng=rng), P.times, P.diagonal, samples)

    def sampled_forms(self, samples: int, rng: np.random.Generator) -> SampledForms:
        """From draws that are solved only as far as an estimate needs."""
        P = self.system
        if (B := P.perturbations(samples, rng)) is None:
            B = P.times(draws := self.draw(samples, rng))
        else:
            draws = _krylov.truncated_solve(P, B, _DRAW_RESIDUAL)
        return SampledForms(draws, B / P.diagonal[:, None], P.diagonal)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        self._afford(len(np.unique(columns)))
        return super().entries(rows, columns)

    def forms(self, A: Any) -> Floats:
        self._afford(A.shape[0])
        return super().forms(A)

    def affords(self, solves: int) -> bool:
        return solves <= _MANY_SOLVES or solves * self.system.work <= _MUCH_WORK

    def _afford(self, solves: int) -> None:
        if not self.affords(solves):
            raise ValueError(
                f'engine="iterative" would take {solves:,} solves of {self.n:,} variables for '
                f"this. {USE_ESTIMATE}"
            )

    def solve(
        self, B: Floats, tolerance: float = _krylov.TOLERANCE, most: float = np.inf
    ) -> Floats:
        """It raises if that takes the ``most`` steps."""
        return self.system.by_panels(
            partial(_krylov.solve, self.system, tolerance=tolerance, most=most), B
        )

    def rough_solve(self, B: Floats) -> Floats:
        return self.solve(B, _ROUGH_TOLERANCE)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        if (B := self.system.perturbations(count, rng)) is not None:
            return self.solve(B)
        noise = standard_normal(rng, self.n, count)
        return self.system.by_panels(partial(_krylov.draw, self.system), noise)


def converges_within(P: Symmetric, steps: int) -> bool:
    """Whether a rough solve takes no more steps than these."""
    system, goal = Relaxation(P), _ROUGH_TOLERANCE
    try:
        system.by_panels(
            lambda Z, threads: _krylov.descend(system, Z, goal, threads, most_steps=steps)[0],
            standard_normal(_fixed_noise(), P.n, 1),
        )
    except (ConvergenceError, NotPositiveDefiniteError):
        return False
    return True


def _fixed_noise() -> np.random.Generator:
    """A stream that has no relation to any model, nor to a seed that a user would pick."""
    return np.random.default_rng(0x9E3779B97F4A7C15)
