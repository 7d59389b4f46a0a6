"""c(P + E), by a few solves with a factor of P, where E is small beside P."""

from collections.abc import Callable

import numpy as np

from gmrf._types import Floats
from gmrf.linalg._solver import FactoredSolver, Solver
from gmrf.linalg.matrix import inner

_FEW_SOLVES = 16  # more cost as much as another factor
_TOLERANCE = 1e-10
_MOST_TERMS = 20  # which reach that tolerance at ε = ¼


class ShiftedSolver(Solver):
    """``shift(X)`` is EX, for 0 ≤ E ≤ εP with ε = 1/c − 1 ≤ ¼."""

    def __init__(self, base: FactoredSolver, shift: Callable[[Floats], Floats], c: float) -> None:
        self._base, self._shift, self._c = base, shift, c
        self.n, self.work = base.n, base.work

    def solve(self, B: Floats) -> Floats:
        return np.column_stack([self.improved(np.zeros(self.n), b / self._c) for b in B.T])

    def improved(self, x: Floats, r: Floats) -> Floats:
        """x + (P + E)⁻¹r, by conjugate gradients that need no product with P.

        The last solve is added as it is, and the rate so far tells what error that leaves.
        """
        p = Pp = np.zeros(self.n)
        rate, size, squares = 1 / self._c - 1, 0.0, np.inf
        for _ in range(_MOST_TERMS):
            s = self._base.solve(r[:, None])[:, 0]
            before, size = size, self._size(s)
            error = size * min(rate, size / before if before else rate)
            if error <= _TOLERANCE * self._size(x + s):
                break
            beta = (new := inner(r, s)) / squares
            p, Pp, squares = s + beta * p, r + beta * Pp, new
            alpha = squares / inner(p, q := Pp + self._shift(p))
            x, r = x + alpha * p, r - alpha * q
        return x + s

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Hᵀ(I + HEHᵀ)^(−½) times noise, for P⁻¹ = HᵀH, by the binomial series."""
        total = term = self._base.draw(count, rng)
        for k in range(1, _MOST_TERMS):
            if self._size(term) <= _TOLERANCE * self._size(total):
                break
            term = (0.5 / k - 1) * self._base.solve(self._shift(term))
            total = total + term
        return total / np.sqrt(self._c)

    def affords(self, solves: int) -> bool:
        return solves <= _FEW_SOLVES

    def estimate_diagonal(self, samples: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        squares = np.square(self.draw(samples, rng)).mean(axis=1)
        return squares, squares * np.sqrt(2 / samples)

    def rough_logdet(self) -> float:
        return self._base.logdet() + self.n * float(np.log(self._c))

    def _size(self, X: Floats) -> float:
        """√(xᵀEx), which is the same in any units."""
        return abs(inner(X, self._shift(X))) ** 0.5
