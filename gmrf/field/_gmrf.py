"""``GMRF``: the one field type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmrf._cached import cached_property
from gmrf._checks import (
    as_count,
    as_generator,
    as_vector,
    is_zero,
    read_only,
    require_finite,
    require_type,
)
from gmrf._config import resolve_engine
from gmrf._labels import Labels, as_labels, as_list
from gmrf._tables import by_label, by_row
from gmrf._types import At, Floats, Ints, MatrixLike, Seed, Sparse
from gmrf.field._density import Density, kl_divergence
from gmrf.field._facts import Facts
from gmrf.field._gaussian import MultivariateNormal, matrix_and_labels
from gmrf.field._marginal import marginal
from gmrf.field._natural import Natural
from gmrf.field._observation import Observation, as_observation, linear_map
from gmrf.field._product import product
from gmrf.field.constraints import Constraints, is_level, null_spaces
from gmrf.field.covariance import Covariance
from gmrf.linalg import as_symmetric, dense_blocks, row_norms, sample, selected_inverse, selection

if TYPE_CHECKING:
    import networkx as nx

    from gmrf.field._moments import Moments
    from gmrf.field.online import OnlineField


class GMRF(MultivariateNormal):
    """A Gaussian in natural parameters: p(x) ∝ exp(Jᵀx − ½ xᵀPx), with a sparse P.

    It never changes, and factorizes when first asked. Every operation returns another field.

    Parameters
    ----------
    P : sparse or dense, shape (n, n)
        The precision: symmetric, with both triangles. It may be singular.
    J, mean : array of shape (n,), optional
        One of the two, as J = P @ mean. Zero by default.
    labels : sequence, optional
        Distinct hashable names, 0…n−1 by default. A tuple is one label.
    null_space : sparse or dense, shape (n, k), optional
        Columns that span the null space of a singular P. They are checked.
    engine : {"auto", "cholmod", "native", "iterative"}, optional
        By default, that of ``gmrf.config``. Fields made from this one keep it.

    Examples
    --------
    >>> g = GMRF([[2.0, -1.0], [-1.0, 2.0]], labels=["a", "b"])
    >>> g.observe([3.0], at=["a"], noise_var=2.0).mean()
    array([0.75 , 0.375])
    """

    def __init__(
        self,
        P: MatrixLike,
        J: ArrayLike | None = None,
        *,
        mean: ArrayLike | None = None,
        labels: Any = None,
        null_space: MatrixLike | None = None,
        engine: str | None = None,
    ) -> None:
        if J is not None and mean is not None:
            raise ValueError("Give J or mean, not both: J is P @ mean.")
        engine = resolve_engine(engine)
        P, names = matrix_and_labels(P, labels, "P")
        matrix = as_symmetric(P, labels=names)
        names = as_labels(names, matrix.n)
        if null_space is not None:
            null_space = by_label(null_space, names, "null_space", axis=0)
        null, prior_null = null_spaces(null_space, matrix, names)
        J = np.zeros(matrix.n) if J is None else as_vector(by_label(J, names, "J"), matrix.n, "J")
        facts = Facts(
            null,
            prior_null,
            bounded=is_zero(J) or (null_space is not None and is_level(J, null)),
            is_undeclared=prior_null is None and not matrix.is_plainly_definite,
        )
        natural = Natural(matrix, J, names, engine, None, facts)
        if mean is not None:
            natural = natural.shifted(as_vector(by_label(mean, names, "mean"), matrix.n, "mean"))
        self._natural = natural

    @classmethod
    def _of(cls, natural: Natural) -> GMRF:
        """A field from trusted parts."""
        field = cls.__new__(cls)
        field._natural = natural
        return field

    @classmethod
    def _solved(cls, natural: Natural, covariance: Covariance | None, mode: Floats) -> GMRF:
        """A field whose mode is at hand, and either its covariance or the proof that it has one."""
        field = cls._of(natural)
        field._density.mode, field._density.is_proper = mode, covariance is None
        if covariance is not None:
            field._density.covariance = covariance
        return field

    def __reduce__(self) -> tuple[Any, ...]:
        return GMRF._of, (self._natural,)

    @cached_property
    def _density(self) -> Density:
        return Density(self._natural)

    @property
    def P(self) -> Sparse:
        """The precision, as a read-only CSC array. It leaves the constraints out."""
        return self._natural.matrix.to_scipy()

    @property
    def J(self) -> Floats:
        """The information vector, read-only."""
        return read_only(self._natural.J)

    @property
    def labels(self) -> Labels:
        """The variables' labels, in order: a read-only sequence."""
        return self._natural.labels

    @property
    def constraints(self) -> Constraints | None:
        """A copy of ``(A, e)`` with ``A @ x == e`` and no redundant row, or None."""
        held = self._natural.constraints
        return held and Constraints(held.A.copy(), held.e.copy())

    @property
    def null_space(self) -> Sparse | None:
        """A sparse n × k basis of the null space of P as far as it is known, or None."""
        null = self._natural.null
        return None if null is None else null.T.copy()

    @property
    def engine(self) -> str:
        """The engine that the field was built with."""
        return self._natural.engine

    def __repr__(self) -> str:
        from gmrf.graph import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from gmrf.graph import as_html

        return as_html(self)

    # Questions

    def _mean(self) -> Floats:
        if not self._density.is_proper:
            self._density.proper()
        return self._density.mode

    def _var(self, A: Any) -> Floats:
        covariance = self._density.proper()
        return covariance.inverse_diagonal() if A is None else covariance.forms(A)

    def _var_at(self, positions: Ints) -> Floats:
        if self.engine == "iterative":
            return self._var(selection(positions, len(self)))
        return super()._var_at(positions)

    def _cov(self, A: Any) -> Floats:
        covariance, result = self._density.proper(), np.empty((A.shape[0], A.shape[0]))
        for columns, block in dense_blocks(A):
            result[:, columns] = A @ covariance.solve(block)
        return result

    def _logpdf(self, X: Floats) -> Floats:
        return self._density.logpdf(X)

    def selected_cov(self, pattern: MatrixLike | None = None) -> Sparse:
        """The covariance on the pattern of P, or on the stored entries of any n × n matrix."""
        for axis in range(2):
            pattern = by_label(pattern, self.labels, "pattern", axis=axis)
        own = self._natural.matrix.pattern
        return selected_inverse(self._density.proper(), own if pattern is None else pattern)

    def estimate_var(self, samples: int = 100, rng: Seed = None) -> tuple[Floats, Floats]:
        """Every variance and its standard error, for a field too large to factorize.

        Var xᵢ = 1/Pᵢᵢ + Var E[xᵢ | the rest], and only the second term is sampled. The estimate is
        unbiased, and its relative standard error is under √(2 / samples). Costs that many draws.

        >>> GMRF([[4.0]], engine="iterative").estimate_var(rng=0)
        (array([0.25]), array([0.]))
        """
        count, rng = as_count(samples, "samples", least=2), as_generator(rng)
        return self._density.proper().sample_diagonal(count, rng)

    def logdet(self) -> float:
        """log det P: on the support if constrained, and the pseudo-determinant if intrinsic."""
        return self._density.logdet

    def entropy(self) -> float:
        """½ (d log 2πe − log det P), with d the dimension of the support."""
        self._density.proper()
        return 0.5 * (self._density.dimension * float(np.log(2 * np.pi) + 1) - self.logdet())

    def kl(self, other: GMRF) -> float:
        """KL(self ‖ other), matched by label. It is inf if their supports differ."""
        require_type(other, GMRF, "kl needs another GMRF")
        return kl_divergence(self._density, other._density)

    def sample(self, size: int | None = None, rng: Seed = None) -> Floats:
        """Exact draws, of shape (n,) or (size, n), for half a solve each.

        ``rng`` is a seed or a NumPy generator.
        """
        draws = sample(self._density.proper(), size, rng)
        if self._density.mode.any():
            draws += self._density.mode
        return draws

    def log_evidence(
        self, y: ArrayLike, A: MatrixLike | None = None, *, at: At = None, noise_var: Any
    ) -> float:
        """log p(y) for the data of ``observe``. Flat directions have density 1.

        Costs one factorization, and one of this field the first time.
        """
        from gmrf.inference import observed  # a later layer

        return observed(self._density, self._observation(y, A, at, noise_var)).log_evidence

    # New fields

    def condition(self, at: At, values: ArrayLike | None = None) -> GMRF:
        """The other variables, given ``x[at] = values``: precision P₁₁, information J₁ − P₁₂x₂.

        A dict or a Series gives both arguments. Costs one pass over P; nothing is factorized.

        >>> GMRF([[2.0, -1.0], [-1.0, 2.0]]).condition([1], [4.0]).mean()
        array([2.])
        """
        fixed, x = self._fixed(at, values)
        return self._of(self._natural.conditioned(fixed, x)) if len(fixed) else self

    def marginal(self, at: At) -> GMRF:
        """The variables ``at``, in that order: P₂₂ − P₂₁P₁₁⁻¹P₁₂ and J₂ − P₂₁P₁₁⁻¹J₁.

        Each connected group of dropped variables joins its kept neighbours into a clique, and
        costs a solve for each. Dropping a variable that shares a constraint makes the result dense.

        >>> GMRF([[2.0, -1.0], [-1.0, 2.0]]).marginal([1]).P.toarray()
        array([[1.5]])
        """
        return self._of(marginal(self._natural, self.labels.positions(at, distinct=True)))

    def observe(
        self, y: ArrayLike, A: MatrixLike | None = None, *, at: At = None, noise_var: Any
    ) -> GMRF:
        """The posterior given ``y = A @ x[at] + N(0, R)``: P + AᵀR⁻¹A and J + AᵀR⁻¹y.

        ``noise_var`` is R: a number, one value a row, a matrix, or an array of shape (m, b, b)
        with the covariance of each of m blocks of b rows. NaN in y is missing, and a dict
        gives both y and ``at``. Costs one pass over P and AᵀA; P is not factorized.

        >>> GMRF([[1.0]]).observe([2.0], noise_var=3.0).mean()
        array([0.5])
        """
        return self._of(self._natural.observed(self._observation(y, A, at, noise_var)))

    def _observation(self, y: Any, A: Any, at: At, noise_var: Any) -> Observation:
        return as_observation(y, A, at, noise_var, self.labels, self.engine)

    def constrain(
        self, A: MatrixLike | None = None, e: ArrayLike | None = None, *, at: At = None
    ) -> GMRF:
        """The field given ``A @ x[at] = e`` exactly, with e zero by default.

        With no arguments, the part of x in the prior's null space is zero: an intrinsic prior
        or a graph Laplacian gets the covariance pinv(P), and a proper field stays as it is. Any
        other singular P is refused unless it declares its ``null_space``, after ``observe`` too.

        Questions then cost one more solve for each constraint that shares a connected component.
        Constraints on one variable each cost none.

        >>> GMRF([[1.0, -1.0], [-1.0, 1.0]]).constrain().var()
        array([0.25, 0.25])
        """
        if A is None and at is None:
            if e is not None:
                raise ValueError("e needs A or at, to say what must equal it.")
            if self._natural.facts.prior_null is not None:
                return self._of(self._natural.centred())
            self._density.refuse_unknown_null_space()
            return self
        rows = linear_map(A, at, self.labels)
        if A is None:
            e = by_label(e, self.labels, "e", picked=rows.indices, at=at)
        else:
            e = by_row(e, A, "e", "A")
        rows.eliminate_zeros()
        target = as_vector(0.0 if e is None else e, rows.shape[0], "e")
        if not len(target):
            return self
        with np.errstate(over="ignore"):
            require_finite(target / np.where(norms := row_norms(rows), norms, 1), "e / A")
        return self._of(self._natural.constrained(Constraints(rows, target)))

    def __mul__(self, other: GMRF) -> GMRF:
        """The product of the densities, over this field's labels and then the other's new ones.

        Beside an intrinsic prior, a proper field acts as data: ``constrain()`` still applies.
        """
        if not isinstance(other, GMRF):
            return NotImplemented
        return self._of(product(self._natural, other._natural))

    def extend(self, labels: Any) -> GMRF:
        """The field with new, flat variables at the end. ``constrain()`` leaves them free.

        >>> g = GMRF([[1.0]], labels=["x0"]).extend(["x1"])
        >>> g.observe([5.0], [[-1, 1]], at=["x0", "x1"], noise_var=1.0).mean().round(9) + 0
        array([0., 5.])
        """
        new = as_labels(as_list(labels))
        joined, where = self.labels.joined(new)
        if where.min(initial=len(self)) < len(self):
            raise ValueError(f"The field already has a variable {new[int(where.argmin())]!r}.")
        return self._of(self._natural.embedded(joined, np.arange(len(self))))

    def shift(self, delta: ArrayLike) -> GMRF:
        """The field of x + delta."""
        step = as_vector(by_label(delta, self.labels, "delta"), len(self), "delta")
        return self._of(self._natural.shifted(step))

    def relabel(self, labels: Any) -> GMRF:
        """The same field under other names: one for each variable, or a dict from old to new."""
        if isinstance(labels, Mapping):
            labels = self.labels.replaced(labels)
        elif getattr(labels, "ndim", None) == 1:
            labels = by_label(labels, self.labels, "labels")
        return self._of(self._natural.relabelled(as_labels(labels, len(self))))

    def prune(self, threshold: float) -> GMRF:
        """The field without the edges whose partial correlation is smaller in size.

        The other entries of P, the mean and the constraints stay. If that would leave P
        indefinite, they are refitted to keep every variance and the covariance of each edge.

        >>> GMRF([[1.0, 0.01], [0.01, 1.0]]).prune(0.05)
        <GMRF: 2 variables, 0 edges>
        """
        from gmrf.graph import prune

        return prune(self, threshold)

    # Other forms

    def online(self) -> OnlineField:
        """A mutable copy, in which a change or a question costs only its part of the factor.

        >>> live = GMRF([[1.0]], labels=["x0"]).online()
        >>> live.extend(["x1"])
        >>> key = live.observe([5.0], [[-1, 1]], at=["x0", "x1"], noise_var=1.0)
        >>> live.mean(at="x1").round(9), live.var(at="x1").round(9)
        (array([5.]), array([2.]))
        """
        from gmrf.field.online import OnlineField

        return OnlineField(self)

    def to_moments(self) -> Moments:
        """The dense mean and covariance."""
        from gmrf.field._moments import Moments

        return Moments._of(self.mean(), self.cov(), self.labels)

    def to_networkx(self) -> nx.Graph:
        """The graph. Nodes hold ``"J"`` and ``"precision"``; an edge's ``"precision"`` is P[i, j].

        A stored zero is no edge. Constraints and null directions become attributes too.

        >>> GMRF([[2.0, -1.0], [-1.0, 2.0]], labels=["a", "b"]).to_networkx().edges["a", "b"]
        {'precision': -1.0}
        """
        from gmrf.graph import to_networkx

        return to_networkx(self)

    @staticmethod
    def from_networkx(G: nx.Graph, *, engine: str | None = None) -> GMRF:
        """The field of a graph with the attributes of ``to_networkx``, or of a Bayesian network.

        In a ``DiGraph``, each node is Σ weight · parent + N(mean, var), with ``"weight"`` on the
        edges, and ``"var"`` and ``"mean"`` (0 by default) on the nodes. Its field joins co-parents.
        """
        from gmrf.graph import from_networkx

        return from_networkx(G, engine)

    @staticmethod
    def from_samples(samples: ArrayLike, graph: Any = None, *, engine: str | None = None) -> GMRF:
        """The maximum-likelihood field on a graph, from an (m, n) array or a DataFrame.

        It has the sample mean, and the sample covariance (over m) at every node and edge. ``graph``
        is a networkx graph, an adjacency matrix or a field. Each step of the search costs a
        selected inversion; chains, bands and trees need none. Without a graph, it takes the one
        that ``GraphicalLasso()`` learns.

        >>> GMRF.from_samples([[0, 0], [2, 2], [4, 1]], [[0, 1], [1, 0]]).cov().round(2)
        array([[2.67, 0.67],
               [0.67, 0.67]])
        """
        from gmrf.graph import from_samples, learned_field

        if graph is None:
            return learned_field(samples, engine)
        return from_samples(samples, graph, engine)
