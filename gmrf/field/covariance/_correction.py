"""Factorize a precision that may be singular and constrained, with no ridge.

Weights C at one anchor variable for each null direction V make P̃ = P + ECEᵀ sparse and positive
definite. A correction of low rank takes them out again and imposes the constraints Ax = e:

    Σ = P̃⁻¹ − Z M⁻¹ Zᵀ,    Z = [P̃⁻¹Aᵀ, V],    M = [[AP̃⁻¹Aᵀ, AV], [(AV)ᵀ, 0]].

Throughout, A is a CSR array whose rows are independent and have norm 1. Where they are nearly
dependent under P̃⁻¹, as when all see one vague direction, Z and M are those of orthonormal rows TA.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._cached import cached_property
from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import EPS, Floats, Ints, Sparse
from gmrf.field._natural import Natural
from gmrf.field.constraints import anchors, span
from gmrf.linalg import (
    Factor,
    Pattern,
    Symmetric,
    blockwise,
    compact,
    factorize,
    inverse_and_logdet,
    row_peaks,
    row_products,
    scale_both,
    solve_rows,
    square_blocks,
)

SINGULAR_ON_SUPPORT = "P is singular on the support, or so nearly that no digits would survive."

# Floats in one block of rows.
_CHUNK = 2**22
# Past this condition number of M, the constraints are made orthonormal at the price of new solves.
_MOST_CONDITION = 1e6
# Constraints whose correlation matrix has no eigenvalue under this gain nothing from that.
_CLEAR = 1e-3
# Each pass removes a factor of about 1e15 from the condition number.
_MOST_PASSES = 3


class Correction:
    """ZM⁻¹Zᵀ. Z and M⁻¹ are each dense or CSR, and their first columns belong to the constraints.

    ``factor`` is that of P̃. On the support, log det P = log det P̃ + ``logdet`` − log det AAᵀ.
    ``rows`` is G: the ``count`` rows of A, then those of any anchors that are released. Z starts
    with P̃⁻¹(TG)ᵀ, where T is ``mixing``, or the identity if that is None.
    """

    factor: Factor
    rows: Sparse
    count: int
    Z: Any
    inverse: Any
    logdet: float
    mixing: Sparse | None = None
    condition = 1.0  # of M, in the best scaling

    def variances(self, A: Any = None) -> tuple[Floats, Floats]:
        """The diagonal of Σ or of AΣAᵀ, and its error in units of the solver's own."""
        free = self.factor.inverse_diagonal() if A is None else self.factor.inverse_forms(A)
        forms = self.forms(A)
        return np.subtract(free, forms, out=forms), np.multiply(free, self.condition, out=free)

    def forms(self, A: Any = None) -> Floats:
        """The diagonal of ZM⁻¹Zᵀ, or of it between A and Aᵀ."""
        rows = self.Z if A is None else A
        forms, step = np.empty(rows.shape[0]), self._rows_at_once()
        for top in range(0, len(forms), step):
            W = rows[top : top + step] if step < len(forms) else rows
            W = W if A is None else W @ self.Z
            forms[top : top + step] = row_products(W @ self.inverse, W)
        return forms

    def entries(self, rows: Ints, columns: Ints, own: Pattern | None) -> Floats:
        """Of Σ. ``own`` is the pattern of P̃, if these are its entries."""
        free, step = self.factor.solver, self._rows_at_once()
        S = free.entries(rows, columns) if own is None else free.require_factor().entries_on(own)
        left = compact(self.Z @ self.inverse)
        for top in range(0, len(S), step):
            some = slice(top, top + step)
            S[some] -= row_products(left[rows[some]], self.Z[columns[some]])
        return S

    def mixed(self, gaps: Floats) -> Floats:
        """From values for the first rows of G to values for all the columns of Z."""
        padded = np.zeros((self.Z.shape[1], *gaps.shape[1:]))
        padded[: len(gaps)] = gaps
        return padded if self.mixing is None else self.mixing @ padded

    def gain(self) -> Any:
        """The n × k matrix R with AR = I, along which the mean follows e."""
        inverse = self.inverse if self.mixing is None else self.inverse @ self.mixing
        return self.Z @ inverse[:, : self.count]

    def reaction(self, multipliers: Floats) -> Floats:
        """(TG)ᵀ times values for the columns of Z."""
        unmixed = multipliers if self.mixing is None else self.mixing.T @ multipliers
        return self._columns @ unmixed[: self.rows.shape[0]]

    @cached_property
    def _columns(self) -> Sparse:
        return self.rows.T

    def root_times(self, B: Floats) -> Floats:
        """ΓB, for the symmetric Γ with which I − ZΓTG turns draws under P̃ into draws under Σ.

        Γ = M⁻¹ + F (K + √K)⁻¹ Fᵀ, where F is M⁻¹'s columns for released anchors and −K their block.
        """
        X, k = self.inverse @ B, self.count
        if self.rows.shape[0] == k:
            return X
        return X + self.inverse[:, k:] @ (self._release @ X[k:])

    @cached_property
    def _release(self) -> Any:
        def function(K: Floats) -> Floats:
            growth, Q = np.linalg.eigh(K)
            return Q / (growth + np.sqrt(growth))[:, None] @ Q.transpose(0, 2, 1)

        return blockwise(-self.inverse[self.count :, self.count :], function)

    def _rows_at_once(self) -> int:
        width = max(M.size // max(M.shape[0], 1) + 1 for M in (self.Z, self.inverse))
        return max(_CHUNK // width, 1)


class _General(Correction):
    """For any k constraints, with either null directions V or anchors to release.

    With the latter, G has the further rows C^½Eᵀ, Z = P̃⁻¹Gᵀ and M = GZ − diag(0, I).
    """

    def __init__(
        self, factor: Factor, G: Sparse, k: int, V: Sparse | None, most_condition: float
    ) -> None:
        self.factor, self.rows, self.count, mixing_logdet = factor, G, k, 0.0
        for passes in range(_MOST_PASSES + 1):
            self.Z, M = self._bordered(G, V)
            self._invert(M, refine=V is not None)
            if self.condition <= most_condition or passes == _MOST_PASSES:
                break
            if (whitening := _whitening(M[:k, :k])) is None:
                break
            T = sp.block_diag([whitening.T, sp.eye_array(M.shape[0] - k)], "csr")
            self.mixing = T if self.mixing is None else T @ self.mixing
            G, mixing_logdet = T[: G.shape[0], : G.shape[0]] @ G, mixing_logdet + whitening.logdet
        if self.condition == np.inf:
            raise NotPositiveDefiniteError(SINGULAR_ON_SUPPORT)
        self.logdet -= 2 * mixing_logdet

    def _bordered(self, G: Sparse, V: Sparse | None) -> tuple[Any, Any]:
        """Z and M."""
        Z = solve_rows(self.factor, G)
        M = _product(G, Z)
        if G.shape[0] > self.count:
            M = _less_diagonal(M, 1.0 * (np.arange(G.shape[0]) >= self.count))
        if V is None:
            return Z, M
        Vt = V.T.tocsr() if sp.issparse(Z) else V.T.toarray()
        AV = _product(G, Vt)
        if sp.issparse(Z):
            M = sp.block_array([[sp.csr_array(M), AV], [AV.T, None]], format="csr")
            return sp.hstack([Z, Vt], format="csr"), M
        return np.hstack([Z, Vt]), np.block([[M, AV], [AV.T, np.zeros((V.shape[0],) * 2)]])

    def _invert(self, M: Any, refine: bool) -> None:
        """With the constraints at unit variance, so that their units do not choose the pivots."""
        scale = np.ones(M.shape[0])
        scale[: self.count] = np.abs(M.diagonal()[: self.count]) ** -0.5
        M = scale_both(M, scale)
        try:
            inverse, logdet = inverse_and_logdet(M)
        except np.linalg.LinAlgError:
            self.condition = np.inf
            return
        if refine:  # a Newton step, after which the block of zeros in M counts as exact
            inverse = inverse - inverse @ _less_diagonal(M @ inverse, np.ones(M.shape[0]))
        self.condition = float(row_products(abs(M), abs(inverse)).max())
        self.inverse, self.logdet = scale_both(inverse, scale), logdet - 2 * np.log(scale).sum()


class _Whitening(NamedTuple):
    T: Sparse
    logdet: float  # log |det T|


def _whitening(S: Any) -> _Whitening | None:
    """A T with TSTᵀ near I, as far as rounding in S allows. None if scaling S would do."""
    scale, logdets = np.abs(S.diagonal()) ** -0.5, []

    def inverse_root(blocks: Floats) -> Floats:
        values, vectors = np.linalg.eigh(blocks)
        clear = values[:, 0] > _CLEAR
        values[clear], vectors[clear] = 1, np.eye(values.shape[1])
        values = np.maximum(values, EPS * values[:, -1:])
        logdets.extend(-np.log(values[~clear]).sum(axis=1) / 2)
        return vectors.transpose(0, 2, 1) / np.sqrt(values)[:, :, None]

    T = sp.csr_array(blockwise(scale_both(S, scale), inverse_root)) @ sp.diags_array(scale)
    return _Whitening(T, sum(logdets) + np.log(scale).sum()) if logdets else None


class _Levels(Correction):
    """For V = Aᵀ, with a connected component to each row a. One solve serves them all.

    With v = Σa and z = P̃⁻¹v, a row's columns of Z are z and v on its component, and its block of
    M⁻¹ is [[0, 1], [1, −aᵀz]]. ``row`` is that of each variable, or any row if it has none.
    """

    def __init__(self, natural: Natural, A: Sparse, row: Ints) -> None:
        anchored = row_peaks(A, weights := anchor_weights(natural))
        weights = weights[anchored]
        self.factor = _factorized(natural, anchored, weights)
        self.rows, self.count = A, A.shape[0]
        self._row, self._v = row, A.T @ np.ones(self.count)
        self.logdet = -float(np.log(weights).sum() + 2 * np.log(np.abs(self._v[anchored])).sum())

    @cached_property
    def _z(self) -> Floats:
        return self.factor.solver.solve(self._v[:, None])[:, 0]

    @cached_property
    def Z(self) -> Any:  # type: ignore[override]
        values, k = np.c_[self._z, self._v], self.count
        if k == 1:
            return values
        columns, starts = np.c_[self._row, self._row + k], np.arange(0, values.size + 1, 2)
        return sp.csr_array((values.ravel(), columns.ravel(), starts), (len(values), 2 * k))

    @cached_property
    def inverse(self) -> Any:  # type: ignore[override]
        k = self.count
        bands = [np.ones(k), np.r_[np.zeros(k), -(self.rows @ self._z)], np.ones(k)]
        return compact(sp.diags_array(bands, offsets=[-k, 0, k]))

    def forms(self, A: Any = None) -> Floats:
        if A is not None:
            return super().forms(A)
        v, z = self._v, self._z
        return v * (2 * z - (self.rows @ z)[self._row] * v)


def anchor_weights(natural: Natural) -> Floats:
    """C, for any variable. A flat one gets the most, so that no large variance must cancel."""
    weights = natural.scales()
    weights[weights <= 0] = weights.max() if weights.max() > 0 else 1.0
    return weights


def of_levels(natural: Natural, A: Sparse) -> Correction | None:
    """For an A that is the null space itself. None unless each row has a component of its own."""
    component, rows = natural.matrix.pattern.components, np.arange(A.shape[0], dtype=np.int32)
    own, row_of = component[A.indices[A.indptr[:-1]]], np.zeros(component.max() + 1, np.int32)
    row_of[own] = rows
    if (row_of[own] != rows).any() or (component[A.indices] != own.repeat(np.diff(A.indptr))).any():
        return None
    return _Levels(natural, A, row_of[component])


def of_null_space(natural: Natural, A: Sparse) -> Correction:
    """Anchor the null directions that the field knows of."""
    V, weights = natural.null, anchor_weights(natural)
    anchored = np.empty(0, int) if V is None else anchors(V, weights)
    factor = _factorized(natural, anchored, weights[anchored])
    correction = _General(factor, A, A.shape[0], V, _MOST_CONDITION)
    if V is not None:
        correction.logdet -= np.log(weights[anchored]).sum() + 2 * _log_abs_det(V[:, anchored])
    return correction


def of_constraints(natural: Natural, A: Sparse, most_growth: float) -> Correction | None:
    """Anchor the constraints themselves, which may fix a null space that nobody declared.

    None if the field is not proper, which shows as a variance that grows by more than
    ``most_growth`` when its anchor is released.
    """
    V, weights = natural.null, anchor_weights(natural)
    anchored = anchors(A if V is None else span(sp.vstack([A, V], "csr")), weights)
    return _released(natural, A, anchored, weights, most_growth, _MOST_CONDITION)


def of_variances(
    natural: Natural, first: Correction, var: Floats, error: Floats
) -> Correction | None:
    """Anchor where the constraints remove most variance, as a ``first`` correction measured it.

    Each anchor gets the precision that it has under them. Then P̃⁻¹ is of the size of Σ.
    """
    weights = 1 / np.maximum(var, EPS * error)
    anchored = anchors(sp.csr_array(first.gain().T), weights)
    return _released(natural, first.rows[: first.count], anchored, weights, np.inf, 0)


def _released(
    natural: Natural,
    A: Sparse,
    anchored: Ints,
    weights: Floats,
    most_growth: float,
    most_condition: float,
) -> Correction | None:
    k, index = A.shape[0], A.indptr.dtype
    ends = np.concatenate([A.indptr, A.nnz + 1 + np.arange(len(anchored))], dtype=index)
    columns = np.concatenate([A.indices, anchored], dtype=index)
    values = np.concatenate([A.data, np.sqrt(weights[anchored])])
    G = sp.csr_array((values, columns, ends), (len(ends) - 1, natural.n))  # quicker than vstack
    try:
        factor = _factorized(natural, anchored, weights[anchored])
        correction = _General(factor, G, k, None, most_condition)
    except np.linalg.LinAlgError:
        return None
    # −M⁻¹ at the anchors is the factor by which releasing them grows the variance.
    growths = [np.linalg.eigvalsh(block) for _, block in square_blocks(-correction.inverse[k:, k:])]
    proper = all(growth.min() > 0.5 and growth.max() < most_growth for growth in growths)
    return correction if proper else None


def _factorized(natural: Natural, anchored: Ints, weights: Floats) -> Factor:
    """P + ECEᵀ."""
    matrix = natural.matrix
    if len(anchored):
        values = matrix.values.copy()
        values[matrix.pattern.diagonal[anchored]] += weights
        matrix = Symmetric(matrix.pattern, values)
    return factorize(matrix, natural.engine, natural.facts.sizes)


def _less_diagonal(M: Any, values: np.ndarray) -> Any:
    return M - (sp.diags_array if sp.issparse(M) else np.diag)(values)


def _product(A: Sparse, B: Any) -> Any:
    return A @ B if sp.issparse(B) or B.shape[1] < 8 else compact(A) @ B


def _log_abs_det(M: Sparse) -> float:
    if M.nnz == M.shape[0]:
        return float(np.log(np.abs(M.data)).sum())
    blocks = square_blocks(sp.block_array([[None, M], [M.T, None]]))
    return sum(float(np.linalg.slogdet(values)[1].sum()) for _, values in blocks) / 2
