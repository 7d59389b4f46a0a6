"""What every parametric prior promises, against differences and dense algebra."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space

from gmrf import Mesh, priors
from gmrf.inference import EXP, Parameter, ParametricPrior, bounded
from gmrf.priors import _walk_basis
from gmrf.priors._combinators import on_whole

GRAPH = nx.disjoint_union_all([nx.path_graph(4), nx.empty_graph(1), nx.cycle_graph(3)])
TIMES = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 40))
STEP = 1e-5


def in_hats(cyclic):
    with pytest.MonkeyPatch.context() as patch:  # a walk stiff enough would defeat dense algebra
        patch.setattr(_walk_basis, "_FEWEST_HATS", 0)
        patch.setattr(_walk_basis, "_MOST_PLAIN_STIFFNESS", 0)
        prior = priors.WalkPrior(np.arange(40.0) if cyclic else TIMES, 2, cyclic)
    assert prior.hats is not None
    return prior


def function(build):
    return priors.FunctionPrior(build, [bounded("var", 2, 0, np.inf)])


def walk():
    return priors.ScaledPrior(priors.WalkPrior(TIMES[:5], 2))


def stacked():
    return priors.StackedPrior([walk(), priors.FlatPrior(2), priors.ArPrior(3, 1)])


PRIORS = {
    "car": lambda: priors.CarPrior(GRAPH),
    "leroux": lambda: priors.LerouxPrior(GRAPH),
    "sar": lambda: priors.SarPrior(GRAPH),
    "bym2": lambda: priors.Bym2Prior(GRAPH),
    "icar": lambda: priors.FixedPrior(priors.icar(GRAPH, scale=True)),
    "seasonal": lambda: priors.FixedPrior(priors.seasonal(9, 4)),
    "ar": lambda: priors.ArPrior(7, 3),
    "ar of order 1": lambda: priors.ArPrior(6, 1),
    "ar of order 1, on two steps": lambda: priors.ArPrior(2, 1),
    "ar, shorter than its order": lambda: priors.ArPrior(2, 3),
    "ornstein_uhlenbeck": lambda: priors.OrnsteinUhlenbeckPrior(TIMES[:6]),
    "matern on a line": lambda: priors.MaternPrior(Mesh.grid(6), 1),
    "matern on a grid": lambda: priors.MaternPrior(Mesh.grid((4, 3)), 2),
    "matern, smoother": lambda: priors.MaternPrior(Mesh.grid((4, 3)), 3),
    "walk": lambda: priors.WalkPrior(TIMES, 1),
    "walk in hats": lambda: in_hats(cyclic=False),
    "cycle in hats": lambda: in_hats(cyclic=True),
    "adaptive walk": lambda: priors.AdaptiveWalkPrior(TIMES, 0.0, Parameter("shift", EXP, 2.0)),
    "function": lambda: function(lambda var: priors.icar(GRAPH, var)),
    "function, constrained": lambda: function(
        lambda var: priors.ar(4, 0.5, var).constrain([[1, 2, 0, 1]])
    ),
    "thinned ar": lambda: priors.ThinnedArPrior(np.array([0, 1, 3, 8, 9])),
    "restricted bym2": lambda: priors.RestrictedPrior(priors.Bym2Prior(GRAPH)),
    "restricted walk": lambda: priors.RestrictedPrior(PRIORS["adaptive walk"]()),
    "correlated": lambda: priors.CorrelatedPrior(4, 3, [Parameter("", EXP, 0.0)] * 6),
    "flat": lambda: priors.FlatPrior(3),
    "scaled": lambda: priors.ScaledPrior(priors.CarPrior(GRAPH)),
    "stack": stacked,
    "stack of stacks": lambda: priors.ScaledPrior(priors.StackedPrior([walk(), stacked()])),
    "kron": lambda: priors.KroneckerPrior(priors.Bym2Prior(GRAPH), walk()),
    "kron with a stack": lambda: priors.KroneckerPrior(priors.ArPrior(3, 1), stacked()),
}


@pytest.fixture(scope="module", params=PRIORS)
def prior(request):
    return PRIORS[request.param]()


@pytest.fixture
def theta(prior):
    return prior.start + np.random.default_rng(1).uniform(-0.5, 0.5, len(prior.parameters))


def dense(prior, values):
    return prior.pattern.matrix(values).toarray()


def support(prior, Q):
    """Orthonormal columns that meet the constraints, without the flat directions."""
    free = null_space(np.vstack([prior.constraints.toarray(), np.zeros(len(Q))]))
    return free @ np.linalg.eigh(free.T @ Q @ free)[1][:, prior.flat :]


def test_every_prior_is_covered():
    kinds = (x for x in vars(priors).values() if isinstance(x, type))
    offered = {kind for kind in kinds if issubclass(kind, ParametricPrior)}
    assert offered == {type(make()) for make in PRIORS.values()}


def test_the_null_space_is_that_of_the_precision(prior, theta):
    Q, V = dense(prior, prior.precision(theta).values), prior.null.toarray()
    assert_allclose(Q, Q.T, rtol=1e-14)
    assert_allclose(V @ Q, 0, atol=1e-12 * np.abs(Q).max() * np.abs(V).max(initial=0))
    assert len(V) == len(Q) - np.linalg.matrix_rank(Q)


def test_the_log_determinant_is_that_on_the_support(prior, theta):
    values, logdet, _ = prior.precision(theta)
    U = support(prior, Q := dense(prior, values))
    assert U.shape[1] == prior.rank
    assert_allclose(np.linalg.slogdet(U.T @ Q @ U), (1, logdet), atol=1e-8)


def test_derivatives_agree_with_differences(prior, theta):
    values, _, derivatives = prior.precision(theta)
    U = support(prior, Q := dense(prior, values))
    assert len(prior.natural(theta)) == len(theta)
    for derivative, step in zip(derivatives, STEP * np.eye(len(theta)), strict=True):
        d = on_whole(derivative, prior.pattern)
        above, below = prior.precision(theta + step), prior.precision(theta - step)
        slope = (above.values - below.values) / (2 * STEP)
        assert_allclose(d.values, slope, atol=1e-7 * np.abs(values).max())
        assert_allclose(d.logdet, (above.logdet - below.logdet) / (2 * STEP), atol=1e-6)
        relative = U @ np.linalg.solve(U.T @ Q @ U, U.T @ dense(prior, d.values) @ U)
        assert_allclose(d.relative(U), relative, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("car", lambda rho: priors.car(GRAPH, rho, 2)),
        ("leroux", lambda rho: priors.leroux(GRAPH, rho, 2)),
        ("sar", lambda rho: priors.sar(GRAPH, rho, 2)),
        ("ar", lambda *coef: priors.ar(7, coef, 2)),
        ("ornstein_uhlenbeck", lambda scale: priors.ornstein_uhlenbeck(TIMES[:6], scale, 2)),
        ("matern on a grid", lambda range: priors.matern(Mesh.grid((4, 3)), range, 2)),
    ],
)
def test_a_public_function_evaluates_its_prior(name, public):
    prior = priors.ScaledPrior(PRIORS[name]())
    theta = np.r_[np.log(2), prior.start[1:] + 0.2]
    field, precision = public(*prior.natural(theta)[1:]), prior.precision(theta)
    assert_allclose(field.P.toarray(), dense(prior, precision.values), atol=1e-12)
    assert_allclose(field.logdet(), precision.logdet)
