"""Priors on a graph, with weights W and their row sums on the diagonal of D."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from gmrf._cached import cached_property
from gmrf._checks import as_flag, as_number
from gmrf._config import factorizing
from gmrf._types import Floats, Ints, Sparse
from gmrf.field import GMRF, indicators, same_rows
from gmrf.graph import read_weights, undirected
from gmrf.inference import Derivative, Parameter, ParametricPrior, Precision, correlation, fraction
from gmrf.linalg import MatrixBasis, Symmetric, cache_clearers, diagonal_matrix, sparse_gram
from gmrf.priors._combinators import ScaledPrior, StackedPrior
from gmrf.priors._from_field import COMPLEX_STEP, FixedPrior, derivative_of
from gmrf.priors._prior import prior, quiet_overflow
from gmrf.priors._stationary import iid


class Neighbourhood:
    """What the priors on one graph share. Each part is worked out when it is first needed."""

    def __init__(self, W: Sparse) -> None:
        self.W, self.n = W, W.shape[0]
        self.degrees = W @ np.ones(self.n)
        self.islands = self.degrees == 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Neighbourhood, (self.W,)

    @cached_property
    def conditional(self) -> MatrixBasis:
        """The basis I, the islands' part of I, D, and D − W with a 1 for each island."""
        diagonals = np.ones(self.n), self.islands.astype(float), self.degrees
        identity, islands, D = map(diagonal_matrix, diagonals)
        return MatrixBasis(identity, islands, D, D + islands - self.W)

    @cached_property
    def simultaneous(self) -> MatrixBasis:
        """The basis I, A + Aᵀ and AᵀA, where A = D⁻¹W takes the mean of the neighbours."""
        A = self.W.copy()
        A.data /= np.repeat(self.degrees, np.diff(A.indptr))
        square = sparse_gram(A, what="A SAR, which joins all neighbours of each node")
        return MatrixBasis(diagonal_matrix(np.ones(self.n)), A + A.T, square)

    @cached_property
    def components(self) -> Ints:
        return self.conditional.pattern.components

    @cached_property
    def levels(self) -> Sparse | None:
        """The null space of the intrinsic prior: a row for each component but the islands."""
        return indicators(self.components, ~self.islands)

    @factorizing()
    def _unit_icar(self) -> GMRF:
        # Scaling and log-determinants need a factor, whatever engine the prior itself gets.
        return prior(self.conditional.combine([0, 0, 0, 1]), null=self.levels)

    @cached_property
    def scaling(self) -> Floats:
        """For each component, the geometric mean of its constrained variances."""
        logs = np.log(self._unit_icar().constrain().var())
        return np.exp(np.bincount(self.components, logs) / np.bincount(self.components))

    @cached_property
    def _logdet(self) -> float:
        return self._unit_icar().logdet()

    def icar_logdet(self, factors: Floats) -> float:
        """The log pseudo-determinant, with each component's block multiplied by its factor."""
        ranks = np.maximum(np.bincount(self.components) - 1, 1)
        return self._logdet + float((ranks * np.log(factors)).sum())


class _Weights:
    """A private copy of a graph's weights. Compared by value, it is a key that cannot go stale."""

    def __init__(self, graph: Any) -> None:
        self.W, self.labels = read_weights(graph)

    def __hash__(self) -> int:
        return hash((self.W.shape, self.W.nnz))

    def __eq__(self, other: Any) -> bool:
        return same_rows(self.W, other.W)


@lru_cache(maxsize=4)
def _analysed(weights: _Weights) -> Neighbourhood:
    return Neighbourhood(undirected(weights.W, weights.labels))


cache_clearers.append(_analysed.cache_clear)


def neighbourhood(graph: Any) -> tuple[Neighbourhood, Sequence[Hashable]]:
    """The shared structure of a graph, which is remembered for the last few, and its labels."""
    weights = _Weights(graph)
    if not len(weights.labels):
        raise ValueError("The graph has no nodes.")
    return _analysed(weights), weights.labels


class _GraphPrior(ParametricPrior):
    """Q = Σ cₖ(ρ)Bₖ, for a basis that depends on the graph alone."""

    parameters: Sequence[Parameter] = (correlation("rho", 0.8, None),)

    def __init__(self, graph: Any) -> None:
        shared, self.labels = neighbourhood(graph)
        self._basis = self._basis_of(shared)
        self.pattern = self._basis.pattern

    def _basis_of(self, shared: Neighbourhood) -> MatrixBasis:
        return shared.conditional

    @abstractmethod
    def _weights(self, rho: complex) -> np.ndarray: ...

    def field(self, rho: float, var: float = 1) -> GMRF:
        return prior(self._basis.combine(self._weights(rho) / var), labels=self.labels)

    def precision(self, theta: Floats) -> Precision:
        transform = self.parameters[0].transform
        rho, rate = transform(theta[0]), transform.slope(theta[0])
        field = prior(matrix := self._basis.combine(self._weights(rho)))
        slopes = self._weights(rho + 1j * COMPLEX_STEP).imag / COMPLEX_STEP
        derivative = derivative_of(field, self._basis.combine(rate * slopes))
        return Precision(matrix.values, field.logdet(), [derivative])


class CarPrior(_GraphPrior):
    def _weights(self, rho: complex) -> np.ndarray:
        return np.array([0, 1 - rho, 1 - rho, rho])


class LerouxPrior(_GraphPrior):
    parameters: Sequence[Parameter] = (fraction("rho", None),)

    def _weights(self, rho: complex) -> np.ndarray:
        return np.array([1 - rho, -rho, 0, rho])


class SarPrior(_GraphPrior):
    def _basis_of(self, shared: Neighbourhood) -> MatrixBasis:
        return shared.simultaneous

    def _weights(self, rho: complex) -> np.ndarray:
        return np.array([1, -rho, rho**2])


class Bym2Prior(ParametricPrior):
    """The scaled `icar` of variance φ, and then as many independent variables of variance 1 − φ.

    The effect is the sum of the two halves. Kept apart, they are well conditioned at either end.
    """

    parameters: Sequence[Parameter] = (fraction("phi", None),)

    def __init__(self, graph: Any) -> None:
        spatial = icar(graph, scale=True)
        self._halves = StackedPrior(
            [ScaledPrior(FixedPrior(g)) for g in (spatial, iid(len(spatial)))]
        )
        self.labels = spatial.labels
        self.pattern, self.null = self._halves.pattern, self._halves.null

    def precision(self, theta: Floats) -> Precision:
        signs = np.array([1, -1])
        values, logdet, (first, second) = self._halves.precision(log_expit(signs * theta[0]))
        rates = signs * expit(-signs * theta[0])  # of the two log variances
        by_variable = np.repeat(-rates, len(self.labels))[:, None]
        slope = Derivative(
            np.concatenate([rates[0] * first.values, rates[1] * second.values]),
            float(rates @ [first.logdet, second.logdet]),
            partial(np.multiply, by_variable),
        )
        return Precision(values, logdet, [slope])


def as_rho(rho: float, *, signed: bool) -> float:
    rho = as_number(rho, "rho")
    if not abs(rho) < 1 or (rho < 0 and not signed):
        allowed = "(-1, 1)" if signed else "[0, 1)"
        advice = " For the intrinsic limit rho = 1, use icar." if rho >= 1 else ""
        raise ValueError(f"rho must lie in {allowed}, but is {rho:g}.{advice}")
    return rho


@quiet_overflow()
def car(graph: Any, rho: float, var: float = 1) -> GMRF:
    """The conditional autoregression, P = (D − ρW) / var.

    Given the rest, a variable has ρ times its neighbours' mean, and variance var / degree. An
    island is N(0, var). Costs O(edges).

    Parameters
    ----------
    graph : networkx graph, adjacency matrix, libpysal weights or GeoDataFrame of polygons
        Symmetric, with weights that are not negative. Its nodes become the labels.
    rho : float
        Strictly between −1 and 1.
    var : float

    Examples
    --------
    >>> car([[0, 1], [1, 0]], rho=0.5).P.toarray()
    array([[ 1. , -0.5],
           [-0.5,  1. ]])
    """
    rho, var = as_rho(rho, signed=True), as_number(var, "var", positive=True)
    return CarPrior(graph).field(rho, var)


@quiet_overflow()
def icar(graph: Any, var: float = 1, scale: bool = False) -> GMRF:
    """The intrinsic conditional autoregression, P = (D − W) / var.

    The level of each connected component is flat, and ``constrain()`` makes each sum to zero. An
    island is N(0, var). Costs O(edges); scaling costs one selected inversion for each new graph.

    Parameters
    ----------
    graph : networkx graph, adjacency matrix, libpysal weights or GeoDataFrame of polygons
        As in `car`.
    var : float
    scale : bool
        Make ``var`` the geometric mean of the constrained variances in each component.

    Examples
    --------
    >>> icar([[0, 1], [1, 0]]).constrain().var()
    array([0.25, 0.25])
    """
    var, scale = as_number(var, "var", positive=True), as_flag(scale, "scale")
    shared, labels = neighbourhood(graph)
    P, factors = shared.conditional.combine([0, 0, 0, 1 / var]), np.array(1 / var)
    if scale:
        by_entry = np.repeat(shared.scaling[shared.components], P.pattern.degrees)
        P, factors = Symmetric(P.pattern, P.values * by_entry), shared.scaling / var
    logdet = partial(shared.icar_logdet, factors)
    return prior(P, labels=labels, null=shared.levels, logdet=logdet)


@quiet_overflow()
def leroux(graph: Any, rho: float, var: float = 1) -> GMRF:
    """A blend of independence and the intrinsic prior, P = ((1 − ρ)I + ρ(D − W)) / var.

    An island has variance var / (1 − ρ). Costs O(edges).

    Parameters
    ----------
    graph : networkx graph, adjacency matrix, libpysal weights or GeoDataFrame of polygons
        As in `car`.
    rho : float
        From 0, which is `iid`, up to but not including 1.
    var : float

    Examples
    --------
    >>> leroux([[0, 1], [1, 0]], rho=0).var()
    array([1., 1.])
    """
    rho, var = as_rho(rho, signed=False), as_number(var, "var", positive=True)
    return LerouxPrior(graph).field(rho, var)


@quiet_overflow()
def sar(graph: Any, rho: float, var: float = 1) -> GMRF:
    """The simultaneous autoregression x = ρAx + N(0, var·I), so P = (I − ρA)ᵀ(I − ρA) / var.

    A = D⁻¹W takes the mean of the neighbours. An island is N(0, var). P joins nodes up to two
    edges apart, and costs O(Σ degree²).

    Parameters
    ----------
    graph : networkx graph, adjacency matrix, libpysal weights or GeoDataFrame of polygons
        As in `car`: pass symmetric weights, whose rows are standardised here.
    rho : float
        Strictly between −1 and 1.
    var : float
        The variance of the noise.

    Examples
    --------
    >>> sar([[0, 1], [1, 0]], rho=0.5).P.toarray()
    array([[ 1.25, -1.  ],
           [-1.  ,  1.25]])
    """
    rho, var = as_rho(rho, signed=True), as_number(var, "var", positive=True)
    return SarPrior(graph).field(rho, var)
