"""A long second-order walk in a basis of nested hat functions, which keeps it well conditioned.

The precision of the walk's n values has a condition number near n⁴, so float64 loses a smooth curve
at a few thousand steps. With x = Tz, where each column of T is a hat on one of a few ever coarser
grids, a smooth curve lies mostly in the coarse hats, and the number grows only like n. The model is
the same. A hat bends at three knots only, so TᵀPT is formed with nothing cancelling.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._types import Floats, Ints, Sparse
from gmrf.field import GMRF
from gmrf.field._blocks import gram, inverse_and_logdet
from gmrf.linalg import Symmetric, as_symmetric, selection

_COARSEST = 16  # knots
_MOST_REFINEMENT = 160  # from one grid to the next


class Hats(NamedTuple):
    """The walk as a prior on z, with ``held``, ``signal`` and ``logdet`` as in a `Structure`."""

    T: Sparse
    precision: Symmetric
    logdet: float
    held: Sparse
    signal: Sparse


def in_hats(walk: GMRF, times: Floats, cyclic: bool) -> Hats:
    """``walk`` is `priors.random_walk` of order 2 at these ``times``, at any scale."""
    n, V = len(times), sp.csr_array(walk._natural.null)
    times = np.arange(n + 1.0) if cyclic else times  # the last then stands for the first
    grids = _grids(len(times))
    T, bends = _hats(times, grids)
    if cyclic:
        fold = selection(np.arange(n + 1) % n, n)
        T, bends = T[:n] @ fold, fold.T @ bends @ fold
    else:
        bends = sp.diags_array(((times[2:] - times[:-2]) / 2) ** -0.5) @ bends[1:-1]
    Q = bends.T @ bends
    Q *= walk.P[1, 1] / Q[1, 1]  # the hat at the second time is on the finest grid

    held, heights = V @ T, T.diagonal()
    volumes = [inverse_and_logdet(gram(rows))[1] for rows in (V, held)]
    logdet = walk.logdet() + 2 * np.log(heights).sum() + volumes[0] - volumes[1]
    signal = V[1:] @ sp.diags_array(np.isin(np.arange(n), grids[-1]) / heights)
    return Hats(sp.csr_array(T), as_symmetric(Q), float(logdet), held, sp.csr_array(signal))


def _grids(n: int) -> list[Ints]:
    """Nested positions, from all n to a few. Each grid has both ends."""
    count = int(np.ceil(np.log(n / _COARSEST) / np.log(_MOST_REFINEMENT)))
    grids: list[Ints] = [np.arange(n)]
    for size in np.geomspace(n, _COARSEST, count + 1)[1:]:
        grids.append(grids[-1][np.linspace(0, len(grids[-1]) - 1, round(size), dtype=int)])
    return grids


def _hats(times: Floats, grids: list[Ints]) -> tuple[Sparse, Sparse]:
    """Each hat's values, and its changes of slope, at all times.

    A position has a hat on the coarsest grid that it is in. The hat is as high as it is wide, so
    that the constraints are anchored on the coarsest, where the null space lies.
    """
    n = len(times)
    values = bends = sp.csr_array((n, n))
    for grid, coarser in zip(grids, [*grids[1:], np.arange(0)], strict=True):
        knots, heights = times[grid], ~np.isin(grid, coarser) * (n / len(grid))
        place = selection(grid, n)
        own, rise = sp.diags_array(heights) @ place, place[1:] - place[:-1]
        slopes = sp.diags_array(1 / np.diff(knots)) @ (own[1:] - own[:-1])
        cell = (np.searchsorted(knots, times, "right") - 1).clip(0, len(grid) - 2)
        share = (times - knots[cell]) / np.diff(knots)[cell]
        values += sp.diags_array(1 - share) @ own[cell] + sp.diags_array(share) @ own[cell + 1]
        bends -= rise.T @ slopes
    return values, bends
