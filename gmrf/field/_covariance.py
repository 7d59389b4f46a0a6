"""The covariance of a field that may be singular and constrained, with no ridge.

Weights C at one anchor variable for each null direction V make P̃ = P + ECEᵀ sparse and positive
definite. A correction of low rank takes them out again and imposes the constraints Ax = e:

    Σ = P̃⁻¹ − Z M⁻¹ Zᵀ,    Z = [P̃⁻¹Aᵀ, V],    M = [[AP̃⁻¹Aᵀ, AV], [(AV)ᵀ, 0]].

Directions that stay flat get constraints of their own, which gives the pseudo-determinant and a
mode. Moments of such a field are refused.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gmrf._errors import NotPositiveDefiniteError
from gmrf._types import Floats, Ints, MatrixLike, Seed, Sparse
from gmrf.field._blocks import (
    compact,
    gram,
    inverse_and_logdet,
    row_forms,
    row_norms,
    row_products,
    scale_rows,
    selection,
    square_blocks,
    sums,
)
from gmrf.field._constraints import Constraints, joined
from gmrf.field._natural import Natural
from gmrf.field._packing import solve_rows
from gmrf.field._subspace import anchors, span, unseen
from gmrf.linalg import Factor, dense_blocks, factorize

_CHUNK = 2**22


def flat_directions(natural: Natural) -> Sparse | None:
    """The null directions that no constraint fixes."""
    if natural.constraints is None:
        return natural.null
    if natural.constraints.A is natural.null:
        return None
    return unseen(natural.null, natural.constraints.A)


class Split(NamedTuple):
    """Σ = S − UZᵀ. The part of low rank is cheaper to apply than to spread on a pattern.

    U and Z are both n × k, each dense or CSR. Without a correction, k is 0.
    """

    S: Floats  # its values on the pattern of P
    U: Any
    Z: Any


class Covariance:
    """Σ, through the factor of P̃ and a correction. Arguments are trusted.

    Other layers use the methods without an underscore, ``factor`` and ``constraints``.

    Parameters
    ----------
    natural : Natural
    flat : CSR array, optional
        Flat directions to hold at zero. ``constraints`` includes them.
    nearly_null : bool
        Anchor every constraint, not only the exact null directions: for a P in which constrained
        directions may be null to rounding.
    """

    Z: Any = None

    def __init__(
        self, natural: Natural, flat: Sparse | None = None, *, nearly_null: bool = False
    ) -> None:
        self._natural, self._extra_logdet = natural, 0.0
        gauge = None if flat is None else Constraints(flat, np.zeros(flat.shape[0]))
        self.constraints = joined(natural.constraints, gauge)
        try:
            if self.constraints is None:
                self.factor = self._factorize(np.empty(0, int))
                return
            self.row_scale = 1 / row_norms(self.constraints.A)
            self._A = scale_rows(self.constraints.A, self.row_scale)
            if nearly_null:
                if not self._correct_unknown():
                    raise NotPositiveDefiniteError(
                        "P is singular on the support, or so nearly that no digits would survive."
                    )
                return
            try:
                self._correct_known(natural.null)
            except NotPositiveDefiniteError:
                if natural.constraints is None or not self._correct_unknown():
                    raise
        except NotPositiveDefiniteError as error:
            raise error.renamed(natural.labels) from None

    @cached_property
    def _gram(self) -> tuple[Any, float]:
        """(AAᵀ)⁻¹ and log det AAᵀ."""
        return inverse_and_logdet(gram(self._A))

    @cached_property
    def _weights(self) -> Floats:
        """C, for any variable. A flat one gets the most, so that no large variance must cancel."""
        natural = self._natural
        diagonal = natural.matrix.diagonal()
        diagonal = diagonal if natural.sizes is None else np.maximum(diagonal, natural.sizes)
        return np.where(diagonal > 0, diagonal, diagonal.max() if diagonal.max() > 0 else 1.0)

    def _factorize(self, pinned: Ints) -> Factor:
        natural, matrix = self._natural, self._natural.matrix
        if len(pinned):
            matrix = matrix.plus_diagonal(sums(pinned, self._weights[pinned], matrix.n))
        return factorize(matrix, natural.engine, natural.sizes)

    def _correct_known(self, V: Sparse | None) -> None:
        A = self._A
        pinned = np.empty(0, int) if V is None else anchors(V, np.sqrt(self._weights))
        self.factor = self._factorize(pinned)
        Z = solve_rows(self.factor, A)
        M = _product(A, Z)
        if V is not None:
            Vt = V.T.tocsr() if sp.issparse(Z) else V.T.toarray()
            AV = _product(A, Vt)
            if sp.issparse(Z):
                M = sp.block_array([[sp.csr_array(M), AV], [AV.T, None]], format="csr")
                Z = sp.hstack([Z, Vt], format="csr")
            else:
                M = np.block([[M, AV], [AV.T, np.zeros((V.shape[0],) * 2)]])
                Z = np.hstack([Z, Vt])
            self._extra_logdet -= np.log(self._weights[pinned]).sum()
            self._extra_logdet -= 2 * _log_abs_det(V[:, pinned])
        self.Z = Z
        self.inner, logdet = inverse_and_logdet(M)
        self._extra_logdet += logdet

    def _correct_unknown(self) -> bool:
        """Anchor the constraints themselves, which may fix a null space that nobody declared.

        Then Z = P̃⁻¹[Aᵀ, E] and M = [Aᵀ, E]ᵀZ − diag(0, C⁻¹). False if the field is not proper.
        """
        A, V, k = self._A, self._natural.null, self._A.shape[0]
        pinned = anchors(A if V is None else span(sp.vstack([A, V], "csr")), np.sqrt(self._weights))
        try:
            self.factor = self._factorize(pinned)
            E = scale_rows(selection(pinned, A.shape[1]), np.sqrt(self._weights[pinned]))
            G = sp.vstack([A, E], format="csr")
            self.Z = solve_rows(self.factor, G)
            shift = sp.diags_array(np.r_[np.zeros(k), np.ones(len(pinned))])
            self.inner, logdet = inverse_and_logdet(_product(G, self.Z) - shift)
        except np.linalg.LinAlgError:
            return False
        self._extra_logdet += logdet
        # −M⁻¹ at the anchors is the factor by which releasing them grows the variance.
        growths = [np.linalg.eigvalsh(G) for _, G in square_blocks(-self.inner[k:, k:])]
        return all(growth.min() > 0.5 and growth.max() < 1e9 for growth in growths)

    def logdet(self) -> float:
        """Of P in orthonormal coordinates on the support, flat directions left out."""
        extra = 0.0 if self.Z is None else self._extra_logdet - self._gram[1]
        return self.factor.logdet() + float(extra)

    def _padded(self, values: Floats) -> Floats:
        """One value a constraint, followed by a zero for each anchor."""
        return np.concatenate(
            [values, np.zeros((self.Z.shape[1] - len(values), *values.shape[1:]))]
        )

    def _onto_support(self, X: Floats, e: Any) -> Floats:
        """Σ's own projection on Ax = e, and then the nearest point, to shed the rounding."""
        X = X - self.Z @ (self.inner @ self._padded(self._A @ X - e))
        return X - self._A.T @ (self._gram[0] @ (self._A @ X - e))

    def project(self, X: Floats, transposed: bool = False) -> Floats:
        """ΠX or ΠᵀX, for the projection Π on Ax = 0 with Σ = ΠP̃⁻¹Πᵀ."""
        if self.Z is None:
            return X
        if transposed:
            return X - self._A.T @ (self.inner @ (self.Z.T @ X))[: self._A.shape[0]]
        return self._onto_support(X, 0)

    def split(self) -> Split:
        """Σ on the pattern of P, for one selected inversion."""
        S, none = (
            self.factor.solver.entries_on(self.factor.matrix.pattern),
            np.empty((self._natural.n, 0)),
        )
        return Split(S, none, none) if self.Z is None else Split(S, self.Z @ self.inner, self.Z)

    def amplification(self) -> float:
        """Σᵢ Pᵢᵢ (P̃⁻¹)ᵢᵢ, which bounds how much the factor magnifies rounding."""
        diagonal = self._natural.matrix.diagonal()
        return float(np.einsum("i,i->", diagonal, self.factor.inverse_diagonal()))

    def times(self, B: Floats) -> Floats:
        """ΣB."""
        X = self.factor.solver.solve(B) if B.size else np.zeros(B.shape)
        if self.Z is None:
            return X
        return self._onto_support(X - self.Z @ (self.inner @ (self.Z.T @ B)), 0)

    def mode(self) -> Floats:
        """The most likely point of the support."""
        natural = self._natural
        x, rest = natural.about() or (np.zeros(natural.n), natural.J)
        if rest.any():
            x = x + self.times(rest[:, None])[:, 0]
        if self.constraints is None:
            return x
        return self._onto_support(x, self.constraints.e * self.row_scale)

    def deviations(self, size: int | None, rng: Seed) -> Floats:
        """Draws from N(0, Σ)."""
        return self.project(self.factor.sample(size, rng).T).T

    def variances(self, A: Any = None) -> Floats:
        """The diagonal of Σ, or of AΣAᵀ."""
        var = self.factor.inverse_diagonal() if A is None else self.factor.inverse_forms(A)
        if self.Z is None:
            return var
        rounding = 1e-8 * var
        step = max(len(var), 1) if sp.issparse(self.Z) else max(_CHUNK // self.Z.shape[1], 1)
        for top in range(0, len(var), step):
            rows = slice(top, top + step)
            W = self.Z if A is None else A
            W = W[rows] if step < len(var) else W
            W = W if A is None else W @ self.Z
            var[rows] -= row_forms(W, self.inner)
        # Where a constraint cancels nearly all of a vague variance, only a solve keeps the rest.
        if len(lost := np.flatnonzero(var < rounding)):
            B = selection(lost, self._natural.n) if A is None else sp.csr_array(A[lost])
            vague = rounding[lost] * self._weights.max() > np.square(row_norms(B))
            for some, block in dense_blocks(B[vague]):
                var[lost[vague][some]] = np.einsum("ij,ij->j", block, self.times(block))
        return np.maximum(var, 0)  # a combination that is fixed may round to either side of zero

    def gradient_moments(self) -> tuple[Floats, Floats]:
        """The diagonals of ΣP and PΣP. ΣP is the projection I − GA on the support."""
        matrix = self._natural.matrix
        if self.Z is None:
            return np.ones(matrix.n), matrix.diagonal()
        G, At = self.Z @ self.inner[:, : self._A.shape[0]], self._A.T.tocsr()
        pulled = row_products(At, matrix.to_scipy() @ G)
        return 1 - row_products(At, G), matrix.diagonal() - pulled

    def selected(self, pattern: MatrixLike | None) -> Sparse:
        """Σ on the pattern of P, or on the stored entries of another matrix."""
        S = self.factor.selected_inverse(pattern)
        if self.Z is not None:
            left, columns = compact(self.Z @ self.inner), S.tocoo().col
            step = _CHUNK if sp.issparse(self.Z) else max(_CHUNK // self.Z.shape[1], 1)
            for top in range(0, S.nnz, step):
                some = slice(top, top + step)
                S.data[some] -= row_products(left[S.indices[some]], self.Z[columns[some]])
        return S


def _product(A: Sparse, B: Any) -> Any:
    return A @ B if sp.issparse(B) or B.shape[1] < 8 else compact(A) @ B


def _log_abs_det(M: Sparse) -> float:
    if M.nnz == M.shape[0]:
        return float(np.log(np.abs(M.data)).sum())
    blocks = square_blocks(sp.block_array([[None, M], [M.T, None]]))
    return sum(float(np.linalg.slogdet(values)[1].sum()) for _, values in blocks) / 2
