"""Choose the penalty by the extended BIC of each graph along a path.

A graph is scored after refitting it without the penalty. The shrunken fit would keep gaining from
a smaller penalty on its true edges, and so would choose too many false ones.
"""

from typing import Any, NamedTuple

import numpy as np

from gmrf._config import resolve_engine
from gmrf.field import GMRF
from gmrf.graph.fitting import SampleCorrelations, named_samples, select
from gmrf.graph.lasso._criterion import Criterion, edges_of
from gmrf.graph.lasso._problem import LassoProblem
from gmrf.graph.lasso._screening import Pairs, progress_bar
from gmrf.graph.lasso._stepwise import corrected, strong_edges
from gmrf.linalg import Symmetric

GAMMA, TOLERANCE = 0.5, 1e-4
# A step multiplies alpha by no less than the first, and the pairs above it by at most the second.
_LEAST_RATIO, _GROWTH = 0.8, 1.5
_PATIENCE = 3  # graphs in a row that are worse than the best, after which the path may end
_MANY = 100  # or one with so many more edges, which together are noise
_BISECTIONS = 3
_FLOOR = 0.1  # the least alpha, as a share of the least correlation that is worth an edge
_HOPELESS = 3  # edges for each strong one, past which a correction may end the path
_NEARLY_ONE = 1 - 1e-9  # a screened correlation may round to 1


class PathPoint(NamedTuple):
    alpha: float
    edges: int
    ebic: float
    P: Symmetric


def learned_field(samples: Any, engine: str | None) -> GMRF:
    """See ``GMRF.from_samples``."""
    engine, S = resolve_engine(engine), SampleCorrelations(*named_samples(samples, "samples"))
    best, _, better = best_on_path(LassoProblem(S, None, TOLERANCE, progress=True), GAMMA)
    P = better or best.P
    return S.field(select(S.on(P.pattern), engine, P), engine)


def best_on_path(
    problem: LassoProblem, gamma: float
) -> tuple[PathPoint, list[PathPoint], Symmetric | None]:
    """The best point, all from the largest alpha down, and a correction of the best if needed."""
    with progress_bar(problem.progress, "path") as bar:
        path = _Path(problem, Criterion(problem.S, gamma), bar)
        if (better := path.descend()) is None:
            for _ in range(_BISECTIONS):
                path.bisect()
            better = path.corrected()
    if better:
        better = select(problem.S.on(better.pattern), "auto", better, problem.tol)
    return path.points[path.best], path.points, better


class _Path:
    def __init__(self, problem: LassoProblem, ebic: Criterion, bar: Any) -> None:
        self.problem, self.ebic, self.bar, self.points = problem, ebic, bar, list[PathPoint]()
        self.units = problem.unit_penalty.least(), problem.unit_penalty.largest()

    def links(self) -> Pairs:
        """The pairs whose correlation is worth an edge, unless their penalty is the larger."""
        pairs = self.problem.pairs_above(self.ebic.worthwhile / self.units[0])
        return pairs.take(pairs.values >= self.ebic.worthwhile)

    @property
    def best(self) -> int:
        """Of points with the same graph, the one that shrinks least."""
        return len(self.points) - 1 - int(np.argmin([point.ebic for point in self.points[::-1]]))

    def entries(self, alpha: float) -> np.ndarray:
        """The alphas above this one at which a pair's |Sᵢⱼ| passes its penalty, descending."""
        i, j, sizes = self.problem.pairs_above(alpha)
        return -np.sort(-sizes / self.problem.unit_penalty.at(i, j))

    def corrected(self) -> Symmetric | None:
        P = self.points[self.best].P
        return corrected(self.ebic, P, self.links(), self.problem.progress)

    def descend(self) -> Symmetric | None:
        """Returns a correction, if it stopped because nearly all the edges were false."""
        problem, p, tested = self.problem, len(self.problem.S), _MANY
        least = self.ebic.worthwhile
        floor, alpha = _FLOOR * least / self.units[1], least / self.units[0]
        while not len(entries := self.entries(alpha)) and alpha > floor:
            alpha *= _LEAST_RATIO
        alpha = float(entries[0] if len(entries) else alpha)
        alpha += 2 * problem.S.rounding / self.units[0]
        while True:
            point = self.add(alpha, len(self.points))
            if alpha <= floor or 2 * point.edges == p * (p - 1) or self.is_past_the_best():
                return None
            if point.edges > 2 * tested and point is self.points[self.best]:
                strong = len(strong_edges(self.ebic, self.ebic.refit(point.P)[0]).i)
                if point.edges > _HOPELESS * strong and (better := self.corrected()):
                    return better
                tested = point.edges
            entries = self.entries(_LEAST_RATIO * alpha)
            allowed = int(_GROWTH * np.count_nonzero(entries >= alpha)) + max(p // 8, 2)
            alpha = float(entries[allowed]) if allowed < len(entries) else _LEAST_RATIO * alpha

    def is_past_the_best(self) -> bool:
        best, *later = self.points[self.best :]
        if not later:
            return False
        loss, extra = later[-1].ebic - best.ebic, later[-1].edges - best.edges
        gain = self.ebic.price * extra - loss
        is_noise = loss == np.inf or (extra >= _MANY and self.ebic.is_noise(gain, extra))
        is_rising = len({point.ebic for point in later}) >= _PATIENCE
        return (is_noise or is_rising) and loss > self.still_to_gain(later[-1].P)

    def still_to_gain(self, P: Symmetric) -> float:
        """From joining each component to another. Weakly correlated variables are linked last."""
        i, j, sizes = self.links()
        component, strongest = P.pattern.components, np.zeros(P.n)
        for end in (i, j):
            np.maximum.at(strongest, component[end], sizes * (component[i] != component[j]))
        gains = -self.ebic.count * np.log1p(-(strongest.clip(max=_NEARLY_ONE) ** 2))
        return float((gains - self.ebic.price).clip(min=0).sum())

    def bisect(self) -> None:
        """Try halfway to each neighbour of the best point, unless no other graph lies between."""
        best = self.best
        for k in (best + 1, best):
            if 0 < k < len(self.points):
                above, below = self.points[k - 1 : k + 1]
                if abs(above.edges - below.edges) > 1:
                    self.add(float(np.sqrt(above.alpha) * np.sqrt(below.alpha)), k)

    def add(self, alpha: float, place: int) -> PathPoint:
        P = self.problem.solve(alpha, self.points[place - 1].P if place else None)
        self.points.insert(place, point := PathPoint(float(alpha), edges_of(P), self.ebic(P), P))
        self.bar.set_postfix_str(f"alpha {alpha:.3g}, {point.edges:,} edges", refresh=False)
        self.bar.update()
        return point
