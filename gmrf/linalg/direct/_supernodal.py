"""The native engine for general patterns: the supernodal kernels, put together."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise

import numpy as np

from gmrf._cached import cached_property
from gmrf._kernels import BLAS_SIZE, aligned, parallel, serial_blas, threads_for
from gmrf._memory import require_memory, threads_that_fit
from gmrf._types import Floats, Ints
from gmrf.linalg.direct._engine import TOO_LARGE, Analysis, Triangle, workspace
from gmrf.linalg.direct._inverse import inversion_schedule, invert
from gmrf.linalg.direct._numeric import factorization_schedule, factorize, thin_leaves
from gmrf.linalg.direct._symbolic import Assembly, analyse
from gmrf.linalg.direct.solves import (
    MOST_VECTORS,
    backward_schedule,
    forward_schedule,
    solve_vectors,
    sweep_columns,
)
from gmrf.linalg.direct.tasks import Schedule, Tasks
from gmrf.linalg.matrix import Pattern
from gmrf.linalg.ordering import EliminationTree

Planner = Callable[[Tasks, Ints, Ints], Schedule]

_MOST_COLUMNS = 96
_MOST_JOB = 4 * 10**9  # flops that Ctrl-C may have to wait for
_SCHEDULING = 6  # times the cost of waking threads, to share a solve's fronts among them
_FEW_ENTRIES = 64  # of a right-hand side, whose paths up the tree are too few to share
_TINY = 2**12  # entries, under which every pass is one task, and no product goes to BLAS


class SupernodalAnalysis(Analysis):
    engine = "native"

    def __init__(self, pattern: Pattern, tree: EliminationTree) -> None:
        super().__init__(pattern)
        self.entries, self.flops = int(tree.counts.sum()), tree.flops
        require_memory(8 * self.entries, f"A factor with {self.entries:,} entries", TOO_LARGE)
        self.layout, self.assembly = analyse(tree)
        self.order, self.stored = self.layout.order, int(self.layout.panel_start[-1])
        self._tasks: dict[tuple[int, bool], Tasks] = {}
        self._schedules: dict[tuple[Planner, int], Schedule] = {}

    @cached_property
    def _dimensions(self) -> tuple[Ints, Ints]:
        """The columns k of every front, and its further rows r."""
        first, start = self.layout.first.astype(np.int64), self.layout.row_start
        return first[1:] - first[:-1], start[1:] - start[:-1]

    @cached_property
    def tallest(self) -> int:
        """Rows in the largest front."""
        return int(np.add(*self._dimensions).max())

    def schedule(self, planner: Planner, threads: int) -> Schedule:
        if (schedule := self._schedules.get((planner, threads))) is None:
            k, r = self._dimensions
            is_tiny = self.stored < _TINY
            solves = not is_tiny and planner in (forward_schedule, backward_schedule)
            if (threads, solves) not in self._tasks:
                work = np.ones(len(k)) if is_tiny else _work(self.assembly, k, r, solves)
                self._tasks[threads, solves] = Tasks(self.assembly, work, threads)
            schedule = planner(self._tasks[threads, solves], k, r)
            self._schedules[planner, threads] = schedule
        return schedule

    def _fitting(self, planner: Planner, output: int, what: str) -> Schedule:
        """For as many of today's threads as fit in memory beside ``output`` more floats."""
        threads = threads_for(self.flops + 1000 * self.n)
        if self.stored > 2**21:

            def size(threads: int) -> int:
                return 8 * output + self.schedule(planner, threads).peak_bytes

            threads = threads_that_fit(threads, size)
            require_memory(size(threads), f"{what} with {self.entries:,} entries", TOO_LARGE)
        return self.schedule(planner, threads)

    def factorize(self, values: Floats) -> Triangle:
        schedule = self._fitting(factorization_schedule, self.stored, "A factor")
        return SupernodalTriangle(self, *factorize(self.layout, self.assembly, schedule, values))

    def invert(self, L: Floats, keep: bool) -> tuple[Floats, Floats]:
        schedule = self._fitting(inversion_schedule, keep * self.stored, "Inverting a factor")
        return invert(self.layout, self.assembly, schedule, L, keep)


def _work(assembly: Assembly, k: Ints, r: Ints, solves: bool) -> Floats:
    """The time that each front takes, in flops at full speed. A solve waits for memory."""
    m = (k + r).astype(float)
    if solves:
        return 40 * (k + 4) * (m - k / 2) + 2000
    updates = np.bincount(assembly.parent[:-1], k * m * m * thin_leaves(assembly, k), len(k) + 1)
    return k * (k * k / 3 + m * r) + 20 * (m * m + updates[:-1]) + 3000


class SupernodalTriangle(Triangle):
    def __init__(self, analysis: SupernodalAnalysis, L: Floats, diagonal: Floats) -> None:
        self._analysis, self._L, self._diagonal = analysis, L, diagonal

    def logdet(self) -> float:
        return 2 * float(np.log(self._diagonal).sum())

    def invert(self, keep: bool) -> tuple[Floats, Floats]:
        return self._analysis.invert(self._L, keep)

    def solve(self, B: Floats, forward: bool, backward: bool, overwrite: bool = False) -> Floats:
        analysis, layout, columns = self._analysis, self._analysis.layout, B.shape[1]
        if columns <= MOST_VECTORS:
            work = (1 + columns) * (3 * analysis.stored + 240 * analysis.n)
            threads = threads_for(work / _SCHEDULING)
            if threads > 1 and not backward and np.count_nonzero(B != 0) <= _FEW_ENTRIES:
                threads = 1
            plan = partial(analysis.schedule, threads=threads)
            return solve_vectors(layout, analysis.assembly, self._L, B, plan, forward, backward)

        threads = threads_for((4 * analysis.stored + 200 * analysis.n) * columns)
        # Threads take separate columns, a whole number of cache lines each.
        X = workspace(B, overwrite)
        width = min(_MOST_COLUMNS, -(-columns // (8 * threads)) * 8)
        cuts = range(0, analysis.stored, _MOST_JOB // (2 * width))
        starts = [int(layout.panel_start.searchsorted(cut)) for cut in cuts]
        spans = list(pairwise([*starts, len(layout.first) - 1]))
        sweeps = [(*span, True) for span in spans * forward]
        sweeps += [(*span, False) for span in spans[::-1] * backward]

        def sweep(job: tuple[int, tuple[int, int, bool]]) -> None:
            low, work = job[0], aligned(width * analysis.tallest)
            sweep_columns(layout, self._L, X, low, min(low + width, columns), work, *job[1])

        with serial_blas() if width * analysis.tallest**2 > BLAS_SIZE else nullcontext():
            for span in sweeps:
                parallel(sweep, [(low, span) for low in range(0, columns, width)], threads)
        return X
