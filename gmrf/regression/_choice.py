"""Choose how to solve the normal equations. Costs are in the flops of a factorization."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._types import Ints, Sparse
from gmrf.linalg import PRODUCT_COST, Fill, counting, estimate_fill, estimate_gram_fill, widest_row
from gmrf.regression._formed import FormedSystem
from gmrf.regression._prior import Prior
from gmrf.regression._rows import RowSystem, WideSystem
from gmrf.regression._settings import Settings
from gmrf.regression._system import System
from gmrf.regression.data import Store, first_rows

# A factor that takes about ten milliseconds is never passed over, nor one of half a second where
# it serves more than the mean.
_TRIVIAL_FLOPS, CHEAP_FLOPS = 4e8, 2e10
_FEW_PRODUCTS = 2**18
_NEIGHBOURS, _EXPANSION = 200, 12  # that are followed; and the growth, which in 3-D is under 8
_SHORT_ROW = 8  # entries, up to which XᵀX is cheap to form
_SOLVE_IN_PRODUCTS = 100
_WORTH_A_TRY = 0.3  # of those products, which is enough for text; a factor takes over if it is not
_LEARNING_IN_SOLVES = 4  # for estimated traces, against one exact trace


def may_factorize(settings: Settings) -> bool:
    return settings.method == "direct" or (
        settings.method == "auto" and settings.engine != "iterative"
    )


def system_for(
    settings: Settings,
    store: Store,
    prior: Prior,
    solves: float = 1,
    reused: bool = False,
    cheap: float = CHEAP_FLOPS,
) -> System:
    """The cheaper way to so many ``solves``.

    A factor may be ``reused`` by a search or by updates. It is then taken if it is ``cheap``.
    """
    centred, iterate = settings.fit_intercept, not may_factorize(settings)
    engine = "auto" if settings.engine == "iterative" else settings.engine
    least = cheap if reused else _TRIVIAL_FLOPS
    undecided = settings.method == "auto" and not iterate and prior.d**3 / 3 > least
    once = not reused and solves == 1 and prior.is_iid

    def limit(product: float) -> float:
        steps = _SOLVE_IN_PRODUCTS * solves * (_LEARNING_IN_SOLVES if reused else 1)
        return max(least, PRODUCT_COST * product * steps)

    if store.holds_every_row and not prior.is_constrained:
        rows, cost = store.aged[1], math.inf
        if not iterate and WideSystem.suits(rows.X, prior):
            return WideSystem(rows, centred, prior, engine)
        is_short = undecided and sp.issparse(rows.X) and rows.X.nnz <= _SHORT_ROW * len(rows.y)
        expands = is_short and _expands(rows.X, False)
        if expands and once:
            by_rows = RowSystem(rows, centred, prior, "iterative")
            by_rows.estimate_cost = partial(rows_cost, rows.X, prior, closely=False)
            return by_rows
        if undecided and (expands or not is_short):  # other rows are best judged by their XᵀX
            cost = rows_cost(rows.X, prior, most := limit(4 * rows.X.size), reused)
            iterate, undecided = cost > (most if reused else max(least, _WORTH_A_TRY * most)), False
        if iterate:
            by_rows = RowSystem(rows, centred, prior, "iterative")
            if not reused:
                by_rows.patience = by_rows.steps_for(cost / solves)
            return by_rows

    held, sums = store.held[1:] if store.holds_every_row else (None, store.statistics)
    system = FormedSystem(sums, prior, engine, held)
    if undecided:
        iterate = once and sp.issparse(sums.gram) and _expands(sums.gram, True)
        iterate = iterate or _formed_cost(system, most := limit(2 * sums.gram.size)) > most
    return FormedSystem(sums, prior, "iterative", held) if iterate else system


def factor_cost(store: Store, prior: Prior, most: float = math.inf) -> float:
    """Infinite if it cannot fit. Only which side of ``most`` it lies on is certain."""
    if prior.d**3 / 3 <= _TRIVIAL_FLOPS:
        return prior.d**3 / 3
    if store.holds_every_row:
        return rows_cost(store.aged[1].X, prior, most)
    return _formed_cost(FormedSystem(store.statistics, prior, "auto"), min(most, CHEAP_FLOPS))


def rows_cost(X: Any, prior: Prior, most: float = math.inf, closely: bool = True) -> float:
    """To look ``closely`` can take as long as a solve."""
    options = {} if closely else {"few": _FEW_PRODUCTS}
    pattern = None if prior.is_diagonal else prior.natural.matrix.pattern
    for part in first_rows(X):
        if (
            cost := estimate_gram_fill(part, pattern, min(most, CHEAP_FLOPS), **options).cost
        ) > most:
            break
    return cost


def _expands(M: Sparse, is_gram: bool) -> bool:
    """Whether a typical column reaches many in two steps, as among crossed factors.

    Such a graph is slow to order and quick to iterate on. A band or a lattice is the opposite.
    M is the rows or their Gram matrix. Hubs take no time to order, and are left out.
    """
    d = M.shape[1]
    if d * widest_row(M) ** 2 <= _TRIVIAL_FLOPS:
        return False
    uses = np.diff(M.indptr) if is_gram else np.bincount(M.indices, minlength=d)
    is_small = uses <= min(d / 2, 10 * np.sqrt(d))

    def step(columns: Ints) -> Ints:
        rows = columns if is_gram else np.flatnonzero(M @ np.bincount(columns, minlength=d))
        starts, lengths = M.indptr[rows], M.indptr[rows + 1] - M.indptr[rows]
        reached = M.indices[starts.repeat(lengths) + counting(lengths)]  # M[rows] is slow to start
        return np.flatnonzero(is_small & (np.bincount(reached, minlength=d) > 0))

    nears = (step(start)[:_NEIGHBOURS] for start in np.arange(1, 4)[:, None] * d // 4)
    return sorted(len(step(near)) / max(len(near), 1) for near in nears)[1] > _EXPANSION


def _formed_cost(system: FormedSystem, enough: float) -> float:
    gram, prior, d = system.sums.gram, system.prior, system.d
    if not sp.issparse(gram):
        return Fill(d**3 / 3, d**2 / 2).cost
    band = max(widest_row(gram), 0 if prior.is_diagonal else widest_row(prior.Q))
    if d * band**2 <= enough:
        return d * band**2
    return estimate_fill(system.matrix(1.0).pattern).cost
