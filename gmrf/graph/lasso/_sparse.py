"""The graphical lasso on a sparse factor, for a group of variables too large to hold densely.

It is solved on a working set of pairs, which grows until no other pair breaks its condition.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from tqdm import tqdm

from gmrf._errors import ConvergenceError
from gmrf._kernels import serial_blas
from gmrf._types import Floats
from gmrf.graph.fitting import Descent, Iterate, Parameters, blocks_in_factor, quasi_newton_step
from gmrf.graph.lasso._conditions import LinkedGroup, violators
from gmrf.graph.lasso._screening import progress_bar
from gmrf.linalg import Symmetric, factorize

_NEW_PAIRS = 6  # for each variable: the most that join the working set at once
_ROUGH = 0.05  # while more are waiting, a solve need only cut the violation to this share
_PATIENCE = 500  # steps in which the violation must halve
_EASY = 4  # if the violation halves within these steps, a preconditioner costs more than it saves


def solve_sparse(group: LinkedGroup, start: Symmetric) -> Symmetric:
    """The minimum, from a definite ``start`` whose inverse has a unit diagonal."""
    factor, most, error, tol = factorize(start, "auto"), _NEW_PAIRS * start.n, np.inf, group.tol
    with progress_bar(group.progress, f"{start.n:,} linked variables") as bar:
        while len((new := violators(group, factor, most)).i) or error > tol:
            P = factor.matrix.plus(0 * new.matrix(start.n).to_scipy())
            goal = max(tol, _ROUGH * new.values.max()) if len(new.i) == most else tol
            with serial_blas():
                found = _OrthantSearch(group, P).run(goal, bar)
            factor, error = found.factor, found.error
    return factor.matrix


class _OrthantSearch(Descent):
    """L-BFGS on the entries that are not held at zero, with steps that stop at a change of sign."""

    def __init__(self, group: LinkedGroup, start: Symmetric) -> None:
        pattern, self.start = start.pattern, start
        parameters = Parameters(pattern)
        i, j = pattern.indices[parameters.entries], pattern.columns()[parameters.entries]
        penalty = group.penalty.at(i, j) * (i != j)
        super().__init__(parameters, group.correlations(i, j), "auto", penalty)
        self.blocks: Any = None

    def run(self, tolerance: float, bar: tqdm) -> Iterate:
        here = self.evaluate(self.parameters.of(self.start))
        mark, waited = here.error, 0
        while here.error > tolerance:
            if waited > _EASY and self.blocks is None:
                self.blocks = blocks_in_factor(self.parameters, "auto")
            there = self.backtrack(here, self.direction(here))
            if waited > _PATIENCE or (there is None and not self.history):
                raise ConvergenceError(
                    f"The graphical lasso stopped {here.error:.1e} from its optimality "
                    "conditions. Raise tol or alpha."
                )
            if there is None:
                self.history.clear()
                continue
            here, waited = there, waited + 1
            if here.error < mark / 2:
                mark, waited = here.error, 0
            bar.set_postfix_str(f"violation {here.error:.1e}", refresh=False)
            bar.update()
        return here

    def direction(self, here: Iterate) -> Floats:
        """Entries that a gradient step would take past zero go there (Bertsekas, 1982)."""
        theta, slope = here.theta, here.slope
        falling = (theta * slope > 0) & (np.abs(theta) < np.abs(slope))
        free = (self.penalty == 0) | ~(falling | ((theta == 0) & (slope == 0)))
        if self.blocks is None:
            R = sp.eye_array(len(theta), format="csr")
        else:
            self.blocks.restrict(free)
            R = self.blocks.whitener(here.factor, "auto")
        pairs = [(move * free, change * free) for move, change in self.history]
        return np.where(free, quasi_newton_step(slope * free, pairs, R), -theta)
