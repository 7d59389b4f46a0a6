"""The maximum-likelihood P with a given pattern.

The search is L-BFGS, started from a sparse inverse of the Hessian that is renewed as P moves.
"""

import itertools
from contextlib import suppress
from math import isqrt

import numpy as np

from gmrf._errors import NotPositiveDefiniteError
from gmrf._kernels import serial_blas
from gmrf._types import Sparse
from gmrf.graph._summary import elimination
from gmrf.graph.fitting._cliques import GraphCorrelations
from gmrf.graph.fitting._descent import Descent, Iterate, quasi_newton_step
from gmrf.graph.fitting._hessian import Parameters, blocks_in_factor, blocks_in_sweep
from gmrf.linalg import Symmetric, from_entries

# The largest error left in a correlation; and what is accepted where rounding allows no better.
_TOLERANCE, _ROUNDING_TOLERANCE = 1e-10, 1e-7
# tr(SP) − n is zero at a maximum, but stays near −1 while P runs off to infinity.
_TRACE_TOLERANCE = 0.005
# Steps in which the error must halve: at first, and with and without the blocks of a sweep.
_EASY, _PATIENCE, _LONG_PATIENCE = 12, 300, 2500
# The Hessian is renewed when a diagonal entry of P has changed by this factor, or after this many
# steps that were not all tiny.
_DRIFT, _AGE = 2.0, 20


def select(
    S: GraphCorrelations,
    engine: str,
    start: Symmetric | None = None,
    tolerance: float = _TOLERANCE,
) -> Symmetric:
    """The P whose inverse equals S on the pattern. ``start`` is a definite matrix on it."""
    pattern, engine = S.pattern, "auto" if engine == "iterative" else engine
    tree = elimination(pattern, engine)
    if 2 * tree.counts.sum() == pattern.nnz + pattern.n:
        return Symmetric(pattern, S.chordal_precision(tree))
    with serial_blas():  # its vector products are too short to share out
        return _CovarianceSelection(S, engine).run(start or identity(pattern.n), tolerance)


def identity(n: int) -> Symmetric:
    return from_entries(n, np.arange(n), np.arange(n), np.ones(n))


def _is_within(here: Iterate, tolerance: float) -> bool:
    return here.error <= tolerance and abs(float(here.theta @ here.gradient)) < _TRACE_TOLERANCE


class _CovarianceSelection(Descent):
    def __init__(self, S: GraphCorrelations, engine: str) -> None:
        super().__init__(parameters := Parameters(S.pattern), S.values[parameters.entries], engine)
        self.S, self.blocks, self.patience = S, blocks_in_factor(parameters, engine), _EASY

    def run(self, start: Symmetric, tolerance: float) -> Symmetric:
        here = best = self.evaluate(self.parameters.of(start))
        self.renew(here)
        mark, marked_at = here.error, 0
        for count in itertools.count(1):
            if _is_within(here, tolerance):
                return here.P
            there = self.backtrack(here, quasi_newton_step(here.gradient, self.history, self.R))
            if there is None or count > marked_at + self.patience:
                if self.patience != _EASY:
                    break
                self.widen_blocks(here)
                continue
            here, best = there, there if there.error < best.error else best
            if here.error < mark / 2:
                mark, marked_at = here.error, count
            move, change = self.history[-1]
            self.age += 1
            self.travelled += max(float(move @ change), 0) ** 0.5  # about Σ's relative change
            if self.is_stale(here):
                self.renew(here)
            if count.bit_count() == 1 and count >= 16:
                self.S.refuse_collinear_clique(here.P)
        if _is_within(best, _ROUNDING_TOLERANCE):
            return best.P
        self.S.refuse_collinear_clique(here.P)
        raise self.failure(here, count)

    def widen_blocks(self, here: Iterate) -> None:
        better = blocks_in_sweep(self.parameters, self.engine)
        self.blocks = better or self.blocks
        # The worst spot limits each step, so a larger field takes more.
        self.patience = max(_PATIENCE if better else _LONG_PATIENCE, 5 * isqrt(here.P.n))
        self.history.clear()
        self.renew(here)

    def renew(self, here: Iterate) -> None:
        with suppress(np.linalg.LinAlgError):  # another order may judge P singular: keep the last
            self.R: Sparse = self.blocks.whitener(here.factor, self.engine)
        self.base, self.age, self.travelled = here.P.diagonal(), 0, 0.0

    def is_stale(self, here: Iterate) -> bool:
        drift = np.abs(np.log(here.P.diagonal() / self.base)).max()
        return drift > np.log(_DRIFT) or (self.age >= _AGE and self.travelled > 0.1)

    def failure(self, here: Iterate, steps: int) -> NotPositiveDefiniteError:
        unexplained = 1 / here.P.diagonal()
        worst = np.flatnonzero(unexplained < 100 * unexplained.min())
        return NotPositiveDefiniteError(
            f"No maximum of the likelihood was found in {steps:,} steps, and there may be none: "
            f"in these {self.S.count:,} samples, neighbours explain all but "
            f"{unexplained[worst].max():.0e} of the variance of {{variables}}. "
            "Use more samples, or a graph with fewer edges.",
            self.S.labels[worst],
        )
