"""Null spaces and constraints, against dense algebra in coordinates on the support."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import eigvalsh, inv, slogdet
from scipy.linalg import null_space
from scipy.stats import multivariate_normal

from gmrf import GMRF, NotPositiveDefiniteError
from tests.field.dense import assert_moments, on_support, pinv
from tests.shapes import close, laplacian, lattice, path, precision, shuffled, star

pytestmark = pytest.mark.usefixtures("engine")


def second_differences(n):
    D = sp.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(n - 2, n), format="csr")
    return D.T @ D


SINGULAR = {
    "walk": laplacian(path(14)),
    "smooth walk": second_differences(14),
    "grid": laplacian(lattice(5, 6)),
    "components": shuffled(laplacian(sp.block_diag([star(6), lattice(3, 4), path(5)]))),
    "product": sp.kron(laplacian(path(4)), second_differences(5), format="csr"),
}


@pytest.fixture(params=SINGULAR)
def prior(request, engine):
    P = SINGULAR[request.param]
    mean = np.random.default_rng(1).normal(size=P.shape[0])
    return GMRF(P, mean=mean, null_space=null_space(P.toarray()))


def with_random_constraints(field, extra=2):
    rng = np.random.default_rng(2)
    k = extra + (0 if field.null_space is None else field.null_space.shape[1])
    A, e = rng.normal(size=(k, len(field))), rng.normal(size=k)
    return field.constrain(A, e), on_support(field.P.toarray(), field.J, A, e)


def test_constrained_covariance_is_the_pseudo_inverse(prior):
    P = prior.P.toarray()
    assert_moments(prior.constrain(), pinv(P) @ prior.J, pinv(P))


def test_logdet_is_the_pseudo_determinant(prior):
    expected = np.log(eigvalsh(prior.P.toarray())[prior.null_space.shape[1] :]).sum()
    close([prior.logdet(), prior.constrain().logdet()], [expected] * 2)


def test_flat_directions_have_density_one(prior):
    x = prior.constrain().sample(rng=0)
    moved = x + prior.null_space @ np.arange(1.0, 1 + prior.null_space.shape[1])
    P = prior.P.toarray()
    expected = multivariate_normal(pinv(P) @ prior.J, pinv(P), allow_singular=True).logpdf(x)
    close([prior.logpdf(x), prior.logpdf(moved), prior.constrain().logpdf(x)], [expected] * 3)
    assert prior.constrain().logpdf(moved) == -np.inf


@pytest.mark.parametrize("question", ["mean", "var", "cov", "sample", "entropy", "selected_cov"])
def test_an_improper_field_has_no_moments(prior, question):
    with pytest.raises(NotPositiveDefiniteError, match=r"observe.*constrain") as caught:
        getattr(prior, question)()
    assert caught.value.variables == list(prior.labels)


def test_any_constraints_match_dense_algebra(prior):
    field, (mean, cov, logdet) = with_random_constraints(prior)
    assert_moments(field, mean, cov)
    close(field.logdet(), logdet)
    B = sp.random_array((20, len(field)), density=0.15, random_state=0).toarray()
    close(field.var(sp.csr_array(B)), np.diag(B @ cov @ B.T), 1e-8)
    selected = field.selected_cov().tocoo()
    close(selected.data, cov[selected.row, selected.col], 1e-8)
    dimension = len(field) - len(field.constraints.e)
    close(field.entropy(), (dimension * np.log(2 * np.pi * np.e) - logdet) / 2)


def test_samples_have_the_constrained_covariance(prior):
    field, (mean, cov, _) = with_random_constraints(prior)
    draws = field.sample(20_000, rng=0)
    close(draws @ field.constraints.A.T, np.tile(field.constraints.e, (20_000, 1)), 1e-12)
    close((draws - mean).T @ (draws - mean) / len(draws), cov, 0.05)


def test_constraints_make_an_undeclared_singular_matrix_proper(prior):
    bare, A = GMRF(prior.P, prior.J), prior.null_space.T.toarray()
    mean, cov, logdet = on_support(prior.P.toarray(), prior.J, A, np.ones(len(A)))
    assert_moments(bare.constrain(A, 1.0), mean, cov)
    close(bare.constrain(A, 1.0).logdet(), logdet)


def test_a_constraint_that_misses_the_null_space_leaves_it_improper():
    for declared in (None, np.ones(6)):
        field = GMRF(laplacian(path(6)), null_space=declared).constrain([[1, -1]], at=[0, 3])
        with pytest.raises(NotPositiveDefiniteError):
            field.var()


@pytest.mark.parametrize("count", [1, 3, 40])
def test_observing_commutes_with_constraining(prior, count):
    rng = np.random.default_rng(3)
    B, y = rng.normal(size=(count, len(prior))), rng.normal(size=count)
    V = prior.null_space.T.toarray()
    P, J = prior.P.toarray() + B.T @ B / 0.3, prior.J + B.T @ y / 0.3
    mean, cov, _ = on_support(P, J, V, np.zeros(len(V)))
    assert_moments(prior.observe(y, B, noise_var=0.3).constrain(), mean, cov)
    assert_moments(prior.constrain().observe(y, B, noise_var=0.3), mean, cov)


def test_very_weak_data_on_a_constrained_field_change_nothing(prior):
    weak = prior.constrain().observe(np.zeros(len(prior)), noise_var=1e18)
    close(weak.var(), prior.constrain().var(), 1e-8)


def test_evidence_of_a_constrained_field_is_the_density_of_the_data(prior):
    field, (mean, cov, _) = with_random_constraints(prior)
    rng = np.random.default_rng(4)
    B, y = rng.normal(size=(5, len(prior))), rng.normal(size=5)
    expected = multivariate_normal(B @ mean, B @ cov @ B.T + 0.5 * np.eye(5)).logpdf(y)
    close(field.log_evidence(y, B, noise_var=0.5), expected)


def test_evidence_of_an_intrinsic_prior_is_the_limit_of_vague_ones(prior):
    P, V = prior.P.toarray(), null_space(prior.P.toarray())
    y, vague = np.random.default_rng(5).normal(size=len(P)), 1e8
    cov = pinv(P) + vague * V @ V.T + np.eye(len(P))
    residual = y - pinv(P) @ prior.J
    expected = -(slogdet(2 * np.pi * cov)[1] + residual @ np.linalg.solve(cov, residual)) / 2
    expected += V.shape[1] * np.log(2 * np.pi * vague) / 2
    close(prior.log_evidence(y, noise_var=1.0), expected, 1e-6)


def test_evidence_obeys_the_chain_rule_while_directions_stay_flat(prior):
    y = np.random.default_rng(6).normal(size=len(prior))
    first, rest = [3], [i for i in range(len(prior)) if i != 3]
    later = prior.observe(y[first], at=first, noise_var=2).log_evidence(
        y[rest], at=rest, noise_var=2
    )
    close(
        prior.log_evidence(y[first], at=first, noise_var=2) + later,
        prior.log_evidence(y, noise_var=2),
    )


@pytest.mark.parametrize("kept", [2, 7, 13])
def test_marginal_of_a_constrained_field_has_its_moments(prior, kept):
    field, (mean, cov, _) = with_random_constraints(prior)
    at = np.random.default_rng(kept).permutation(len(field))[:kept]
    assert_moments(field.marginal(at), mean[at], cov[np.ix_(at, at)], 1e-7)


def test_marginal_of_an_intrinsic_field_is_the_generalised_schur_complement(prior):
    at, rest, P = np.arange(0, 12), np.arange(12, len(prior)), prior.P.toarray()
    expected = (
        P[np.ix_(at, at)] - P[np.ix_(at, rest)] @ pinv(P[np.ix_(rest, rest)]) @ P[np.ix_(rest, at)]
    )
    part = prior.marginal(at)
    close(part.P.toarray(), expected)
    close(part.constrain().cov(), pinv(expected), 1e-8)


def test_marginal_may_drop_flat_variables_and_whole_components():
    P = laplacian(sp.block_diag([path(3), path(4)]))
    field = GMRF(P, null_space=null_space(P.toarray())).extend(["flat"])
    close(field.marginal([0, 1, 2]).constrain().cov(), pinv(P[:3, :3].toarray()))


def test_marginal_of_an_undeclared_singular_field_stays_improper():
    n = 100_000
    weights = np.random.default_rng(0).uniform(0.5, 2, n - 1)
    field = GMRF(laplacian(sp.diags_array([weights] * 2, offsets=[-1, 1])))
    for at in ([5], [0, n - 1], [0, 500, n - 1]):
        with pytest.raises(NotPositiveDefiniteError):
            field.marginal(at).var()


def test_conditioning_a_constrained_field_matches_its_moments(prior):
    field, (mean, cov, _) = with_random_constraints(prior)
    at, rest, x = [0, 1], np.arange(2, len(field)), np.array([0.3, -1.0])
    gain = cov[2:, :2] @ inv(cov[:2, :2])
    given = field.condition(at, x)
    assert_moments(given, mean[rest] + gain @ (x - mean[at]), cov[2:, 2:] - gain @ cov[:2, 2:])


def test_conditioning_removes_the_null_directions_that_it_fixes():
    field = GMRF(second_differences(9), null_space=np.vander(np.arange(9), 2))
    assert field.condition([4], [0]).null_space.shape == (8, 1)
    close(field.condition([0, 8], [0, 8]).mean(), np.arange(1.0, 8))


def test_product_keeps_the_null_directions_that_both_share():
    a = GMRF(laplacian(path(4)), labels=list("abcd"), null_space=np.ones(4))
    b = GMRF(second_differences(4), labels=list("dcef"), null_space=np.vander(np.arange(4), 2))
    product = a * b
    assert product.null_space.shape == (6, 1)
    close(product.constrain().cov(), pinv(product.P.toarray()))
    assert (a * GMRF(np.eye(1), labels=["b"])).null_space is None


def test_product_joins_the_constraints():
    a = GMRF(np.eye(3), labels=list("abc")).constrain([[1, 1, 1]], 3)
    b = GMRF(np.eye(2), labels=list("dc")).constrain([[1, -2]], 1)
    A = np.array([[1, 1, 1, 0], [0, 0, -2, 1]])
    assert_moments(a * b, *on_support(np.diag([1.0, 1, 2, 1]), np.zeros(4), A, [3, 1])[:2])


def test_shift_moves_the_constraints(prior):
    field, (mean, cov, _) = with_random_constraints(prior)
    assert_moments(field.shift(np.arange(len(field))), mean + np.arange(len(field)), cov)


def test_kl_is_that_of_the_coordinates_on_the_support(prior):
    p, (mean, cov, _) = with_random_constraints(prior)
    A, e = p.constraints
    q = GMRF(precision(path(len(p)))).constrain(-3 * A.toarray()[::-1], -3 * e[::-1])
    N = null_space(A.toarray())
    Sp, Sq, gap = N.T @ cov @ N, N.T @ q.cov() @ N, N.T @ (mean - q.mean())
    expected = (
        np.trace(inv(Sq) @ Sp) - len(Sp) + gap @ inv(Sq) @ gap + slogdet(Sq)[1] - slogdet(Sp)[1]
    )
    close(p.kl(q), expected / 2, 1e-8)
    assert p.kl(q.shift(A.toarray()[0])) == p.kl(GMRF(q.P)) == GMRF(q.P).kl(p) == np.inf


def test_redundant_constraints_are_accepted_and_contradictory_ones_refused():
    field = GMRF(np.eye(3), labels=list("abc"))
    A = np.array([[1.0, 1, 0], [0, 1, 1], [1, 2, 1], [0, 0, 0]])
    assert_moments(field.constrain(A, [1, 2, 3, 0]), *on_support(np.eye(3), 0, A[:2], [1, 2])[:2])
    with pytest.raises(ValueError, match="'a', 'b', 'c' contradict"):
        field.constrain(A, [1, 2, 4, 0])
    with pytest.raises(ValueError, match="contradict"):
        field.constrain([[1, 1, 0]]).condition(["a", "b"], [1, 1])
    close(field.constrain([[1, 1, 0]]).condition(["a", "b"], [1, -1]).var(), [1.0])


def test_nearly_parallel_constraints_keep_their_digits():
    t = np.arange(12.0)
    field = GMRF(precision(path(12)))
    expected = field.constrain([np.ones(12), t]).var()
    close(field.constrain([np.ones(12), t + 1e8]).var(), expected, 1e-6)


def test_a_wrong_null_space_is_refused():
    with pytest.raises(ValueError, match="not a null vector"):
        GMRF(laplacian(path(4)), null_space=[1, 1, 1, 2])


def test_a_tilt_along_a_flat_direction_has_no_density():
    field = GMRF(laplacian(path(3)), [1.0, 0, 0], null_space=np.ones(3))
    with pytest.raises(NotPositiveDefiniteError, match="without bound"):
        field.logpdf(np.zeros(3))
    close(field.constrain().mean(), pinv(field.P.toarray())[0])


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_own_samples_lie_on_the_support_at_any_scale(scale):
    field = GMRF(laplacian(lattice(30, 30)) / scale**2, null_space=np.ones(900)).constrain()
    field = field.constrain(at=[7])
    assert np.isfinite(field.logpdf(field.sample(50, rng=0))).all()


def test_thousands_of_separate_constraints_stay_sparse():
    count, walk = 2000, laplacian(path(20))
    copies = sp.eye_array(count)
    field = GMRF(sp.kron(copies, walk, "csr"), null_space=sp.kron(copies, np.ones((20, 1)), "csr"))

    def variances():
        return field.observe([0.0], at=[0], noise_var=1).constrain().var()

    variances()  # compiling allocates too
    tracemalloc.start()
    var, peak = variances(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    close(var[20:], np.tile(np.diag(pinv(walk.toarray())), count - 1))
    assert peak < 8 * len(field) * count / 10


@pytest.mark.parametrize("level", [1e4, 1e6, 1e9])
def test_data_far_along_a_flat_direction_lose_no_digits(level):
    t = np.arange(1000)
    walk = GMRF(1e8 * second_differences(1000), null_space=np.vander(t, 2))
    y = np.round(np.sin(t) * 1024) / 1024  # so that adding the level is exact
    far = y + level
    close(walk.log_evidence(far, noise_var=1), walk.log_evidence(y, noise_var=1), 1e-7)
    mean = walk.observe(far, noise_var=2).observe(far, noise_var=2).mean()
    np.testing.assert_allclose(mean - level, walk.observe(y, noise_var=1).mean(), atol=1e-6)
    close(walk.logpdf(np.full(1000, level / 1e3)), walk.logpdf(np.zeros(1000)), 1e-8)


@pytest.mark.parametrize(
    "posterior",
    [
        lambda walk, y: walk * GMRF(sp.eye_array(1000), y),
        lambda walk, y: GMRF(sp.eye_array(1000), mean=y) * walk,
        lambda walk, y: GMRF([[1.0]], labels=["a"]) * walk.observe(y, noise_var=1),
        lambda walk, y: walk.observe(y, noise_var=1).marginal(range(900)),
    ],
    ids=["times data", "data times", "beside another", "marginal"],
)
def test_products_and_marginals_keep_those_digits(posterior):
    walk = GMRF(1e8 * second_differences(1000), null_space=np.vander(np.arange(1000), 2))
    y = np.round(np.sin(np.arange(1000)) * 1024) / 1024
    mean = posterior(walk, y + 1e9).mean(at=range(900)) - 1e9
    np.testing.assert_allclose(mean, walk.observe(y, noise_var=1).mean()[:900], atol=1e-6)


def test_constraining_leaves_extended_variables_free():
    walk = GMRF(laplacian(path(5)), null_space=np.ones(5))
    longer = walk.extend(5).observe([1.0], [[-1, 1]], at=[4, 5], noise_var=1).constrain()
    var = walk.constrain().var()
    close(longer.var(), np.r_[var, var[-1] + 1])
    joint = GMRF([[1.0]], labels=["a"]).extend(range(5)) * walk
    close(joint.constrain().var(), np.r_[1, var])


@pytest.mark.parametrize("vague", [1e-6, 1e-12, 1e-16])
def test_a_constraint_on_a_vague_variable_keeps_its_digits(vague):
    field = GMRF(np.diag([vague, 1, 1])).constrain([[1, 1, 1]])
    assert_moments(field, *on_support(field.P.toarray(), 0, np.ones((1, 3)), [0])[:2])


def test_a_marginal_that_is_all_flat_has_density_one():
    part = GMRF(laplacian(path(5)) / 3, mean=np.sqrt(np.arange(5)), null_space=np.ones(5)).marginal(
        [2]
    )
    assert part.P[0, 0] == 0
    assert abs(part.logpdf([7.0])) < 1e-12


def test_a_shift_along_the_support_contradicts_nothing():
    walk = GMRF(laplacian(path(50)), null_space=np.ones(50)).constrain()
    x = walk.sample(rng=0)
    close((walk.shift(x).constrain() * walk).mean(), x / 2)


def test_a_far_but_vague_value_costs_the_others_no_digits():
    walk, y, noise = (
        GMRF(laplacian(path(4)), null_space=np.ones(4)),
        [1, 2, 3, 1e14],
        [1, 1, 1, 1e14],
    )
    data = GMRF(np.diag(1 / np.array(noise)), np.divide(y, noise))
    expected = np.linalg.solve((walk.P + data.P).toarray(), data.J)
    close(walk.observe(y, noise_var=noise).mean(), expected)
    close((walk * data).mean(), expected)
