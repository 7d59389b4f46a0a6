"""Matérn fields as the solution of (κ² − Δ)^(α/2) τx = white noise, by finite elements.

With K = κ²C + G, the precision is τ²K(C⁻¹K)^(α−1) (Lindgren, Rue and Lindström, 2011). Its binomial
expansion has the basis C, G, GC⁻¹G, …, which depends on the mesh alone.
"""

import math
from collections.abc import Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from gmrf._checks import as_count, as_number, require_type
from gmrf._config import resolve_engine
from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.field import GMRF
from gmrf.inference import EXP, Derivative, Parameter, ParametricPrior, Precision
from gmrf.linalg import (
    FactoredSolver,
    MatrixBasis,
    Symmetric,
    diagonal_matrix,
    factorize,
    sparse_gram,
)
from gmrf.mesh import Grid, Mesh
from gmrf.priors._prior import prior, quiet_overflow, require_in_range

_families: WeakKeyDictionary[Mesh, dict[int, MatrixBasis]] = WeakKeyDictionary()


def matern(mesh: Mesh, range: float, var: float = 1, alpha: int = 2) -> GMRF:
    """A Matérn field on the vertices of a mesh, with smoothness ν = alpha − mesh.dim / 2.

    Its covariance approaches var · 2¹⁻ᵛ/Γ(ν) · (κh)ᵛ Kᵥ(κh), with κ = √(8ν) / range, as the mesh
    gets finer. Within a range of the boundary the variance is larger: twice ``var`` on an edge.
    Costs O(n). The mesh keeps what was assembled, so new parameters cost one pass over P.

    Parameters
    ----------
    mesh : Mesh
    range : float
        The distance at which the correlation has fallen to about 0.14, in the units of the mesh.
    var : float
        The variance at each point.
    alpha : {1, 2, 3}
        Larger is smoother. 1 is possible only in one dimension.

    Examples
    --------
    >>> field = matern(Mesh.grid((61, 61)), range=20, var=4)
    >>> field.std().reshape(61, 61)[30, 30].round(1)
    np.float64(2.0)
    """
    advice = "Build one with Mesh.grid(shape) or Mesh.around(points, spacing)."
    require_type(mesh, Mesh, "mesh must be a Mesh", advice)
    range, var = as_number(range, "range", positive=True), as_number(var, "var", positive=True)
    return MaternPrior(mesh, alpha).field(range, var)


class MaternPrior(ParametricPrior):
    parameters: Sequence[Parameter] = (Parameter("range", EXP, 0.0),)

    def __init__(self, mesh: Mesh, alpha: int) -> None:
        if not mesh.dim / 2 < (alpha := as_count(alpha, "alpha")) <= 3:
            raise ValueError(
                f"alpha must be {'1, ' * (mesh.dim == 1)}2 or 3 on a {mesh.dim}-D mesh, not "
                f"{alpha}: the variance is finite only if alpha exceeds half the dimension."
            )
        self.mesh, self._alpha, self._basis = mesh, alpha, matern_family(mesh, alpha)
        self.pattern = self._basis.pattern

    def _weights(self, range: float, var: float) -> Floats:
        """τ² (α choose k) κ^(2α − 2k). Weight k varies as range^(2k − dim) / var."""
        alpha, dim = self._alpha, self.mesh.dim
        nu, k = alpha - dim / 2, np.arange(alpha + 1)
        constant = math.gamma(nu) / (math.gamma(alpha) * (4 * math.pi) ** (dim / 2))
        binomials = np.array([math.comb(alpha, j) for j in k.tolist()])
        return constant * binomials * (math.sqrt(8 * nu) / range) ** (dim - 2.0 * k) / var

    @quiet_overflow()
    def field(self, range: float, var: float = 1) -> GMRF:
        weights = self._weights(range, var)
        return prior(self._basis.combine(weights), logdet=partial(_logdet, self.mesh, weights))

    def precision(self, theta: Floats) -> Precision:
        """Q⁻¹ ∂Q/∂log range = 2ν − 2ακ²K⁻¹C, which needs a factor of K alone."""
        alpha, dim, mass = self._alpha, self.mesh.dim, self.mesh._geometry.mass
        weights = self._weights(np.exp(theta[0]), 1.0)
        K = _operator(self.mesh, weights)
        require_in_range(K.diagonal())
        inverse = factorize(K, resolve_engine(None)).solver.require_factor()
        growth, decay = 2 * alpha - dim, 2 * alpha * _kappa2(weights)
        slope = Derivative(
            self._basis.combine(weights * (2 * np.arange(alpha + 1) - dim)).values,
            growth * len(mass) - decay * float((inverse.inverse_diagonal() * mass).sum()),
            lambda X: growth * X - decay * inverse.solve(mass[:, None] * X),
        )
        logdet = _logdet(self.mesh, weights, inverse)
        return Precision(self._basis.combine(weights).values, logdet, [slope])


def matern_family(mesh: Mesh, alpha: int) -> MatrixBasis:
    """The basis C, G, GC⁻¹G, … up to the power ``alpha``. It lasts as long as the mesh."""
    known = _families.setdefault(mesh, {})
    if alpha not in known:
        mass, G = mesh._geometry.mass, mesh._geometry.stiffness
        basis = [diagonal_matrix(mass), G]
        if alpha >= 2:
            basis.append(sparse_gram(G, 1 / mass, "The Matérn prior"))
        if alpha == 3:
            terms = np.diff(G.indptr).take(basis[2].indices).sum(dtype=float)
            require_memory(16 * min(terms, len(mass) ** 2), "The Matérn prior")
            cube = (basis[2] @ diagonal_matrix(0.5 / mass) @ G).T.tocsr()  # .T sorts quickest
            basis.append(cube + cube.T)
        known[alpha] = MatrixBasis(*basis)
    return known[alpha]


def _kappa2(weights: Floats) -> float:
    return weights[-2] / ((len(weights) - 1) * weights[-1])


def _operator(mesh: Mesh, weights: Floats) -> Symmetric:
    """K."""
    return matern_family(mesh, 1).combine([_kappa2(weights), 1])


def _logdet(mesh: Mesh, weights: Floats, K: FactoredSolver | None = None) -> float:
    """n log τ² + log det C + α log det(C⁻¹K). K is sparser than P, and far better conditioned."""
    tau2, alpha, geometry = weights[-1], len(weights) - 1, mesh._geometry
    log_mass = np.log(geometry.mass).sum()
    if K is None and isinstance(geometry, Grid):
        log_operator = np.log(_kappa2(weights) + geometry.spectrum).sum()
    else:
        log_operator = (prior(_operator(mesh, weights)) if K is None else K).logdet() - log_mass
    return float(len(mesh) * np.log(tau2) + log_mass + alpha * log_operator)
