import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import pinv, svdvals, toeplitz
from scipy.signal import lfilter

from gmrf import priors
from gmrf.priors._stationary import ar_bands


def check_proper(field, cov):
    assert_allclose(field.P @ cov, np.eye(len(cov)), atol=1e-10)
    assert_allclose(field.logdet(), -np.linalg.slogdet(cov)[1], atol=1e-10)


def check_intrinsic(field, root):
    """Against P = rootᵀ root."""
    singular = svdvals(root)
    inverse = pinv(root, rtol=1e-12)
    assert_allclose(field.P.toarray(), root.T @ root, atol=1e-13 * singular[0] ** 2)
    assert_allclose(field.logdet(), 2 * np.log(singular[singular > 1e-12]).sum(), atol=1e-9)
    assert_allclose(field.constrain().cov(), inverse @ inverse.T, atol=1e-7 * (inverse**2).sum())


def test_iid():
    check_proper(priors.iid(3, var=2.5), 2.5 * np.eye(3))


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 7, 20])
@pytest.mark.parametrize("coef", [0, -0.9, [1.2, -0.5], [0.3, 0, -0.2, 0.4]])
def test_ar_has_the_covariance_of_its_impulse_response(n, coef):
    response = lfilter([1], np.r_[1, -np.array(coef)], np.eye(1, 2000)[0])
    lags = np.array([response[k:] @ response[: 2000 - k] for k in range(n)])
    check_proper(priors.ar(n, coef, var=3), 3 * toeplitz(lags / lags[0]))


def test_ar_keeps_its_pattern_at_zero():
    assert_array_equal(priors.ar(9, [0, 0]).P.indices, priors.ar(9, [0.5, 0.2]).P.indices)


def test_a_complex_step_differentiates_ar():
    coef, step = np.array([0.5, -0.3]), np.array([0, 1e-6])
    results = (ar_bands(8, coef + change, 2) for change in (1j * step, step, -step))
    for exact, above, below in zip(*results, strict=True):
        assert_allclose(exact.imag, (above - below) / 2, atol=1e-14)


@pytest.mark.parametrize("times", [[3.0], [0, 0.01, 1, 1.5, 9, 1e5], 1.7e9 + np.arange(5)])
def test_ornstein_uhlenbeck(times):
    cov = 2 * np.exp(-np.abs(np.subtract.outer(times, times)) / 1.5)
    check_proper(priors.ornstein_uhlenbeck(times, 1.5, var=2), cov)


def walk_root(locations, order):
    gaps = np.diff(locations)[:, None]
    steps = np.diff(np.eye(len(locations)), axis=0)
    if order == 1:
        return steps / np.sqrt(gaps)
    return np.diff(steps / gaps, axis=0) / np.sqrt((gaps[1:] + gaps[:-1]) / 2)


def scaled(root):
    return root * np.exp(np.log((pinv(root, rtol=1e-12) ** 2).sum(axis=1)).mean() / 2)


UNEVEN = np.cumsum(np.random.default_rng(0).uniform(0.2, 3, 25))


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("n", [3, 4, 30, UNEVEN, 1.7e9 + 86400 * UNEVEN])
def test_random_walk(n, order, scale):
    root = walk_root(n if np.ndim(n) else np.arange(n), order)
    root = (scaled(root) if scale else root) / np.sqrt(0.3)
    check_intrinsic(priors.random_walk(n, order, var=0.3, scale=scale), root)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(("n", "order"), [(2, 1), (9, 1), (3, 2), (4, 2), (12, 2)])
def test_cyclic_walk(n, order, scale):
    root = np.linalg.matrix_power(np.roll(np.eye(n), 1, axis=0) - np.eye(n), order)
    root = (scaled(root) if scale else root) / 2
    check_intrinsic(priors.random_walk(n, order, var=4, cyclic=True, scale=scale), root)


def test_scaling_factor_of_a_second_order_walk():
    assert_allclose(priors.random_walk(500, 2, scale=True).P[0, 0], 214_030, atol=0.5)
    variances = priors.random_walk(500, 2).constrain().var()
    assert_allclose(np.exp(np.log(variances).mean()), 214_030, atol=1)


def test_scaling_factor_of_a_long_walk_reaches_its_limit():
    short, long = (priors.random_walk(n, 2, scale=True).P[0, 0] / n**3 for n in (500, 300_000))
    assert_allclose(long, short, rtol=1e-4)


def test_a_long_walk_works_once_observed():
    line = np.linspace(3, 5, 30_000)
    posterior = priors.random_walk(30_000, 2).observe(line, noise_var=1)
    assert_allclose(posterior.mean(), line)


@pytest.mark.parametrize(("n", "period"), [(2, 2), (4, 4), (5, 4), (9, 2), (30, 7), (36, 12)])
def test_seasonal(n, period):
    windows = toeplitz(np.eye(1, n - period + 1)[0], 1.0 * (np.arange(n) < period))
    check_intrinsic(priors.seasonal(n, period, var=4), windows / 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: priors.iid(0), ValueError, "at least 1"),
        (lambda: priors.iid(2.0), TypeError, "integer"),
        (lambda: priors.iid(2, var=0), ValueError, "positive"),
        (lambda: priors.iid(2, var=1e-320), ValueError, "floating point"),
        (lambda: priors.iid(10**13), MemoryError, "GB"),
        (lambda: priors.ar(5, 1), ValueError, "not stationary.*random_walk"),
        (lambda: priors.ar(5, [0.7, 0.3]), ValueError, "not stationary"),
        (lambda: priors.ar(1, [0.9, 0.9]), ValueError, "not stationary"),
        (lambda: priors.ar(5, [[0.1]]), ValueError, "1-D"),
        (lambda: priors.ar(5, np.nan), ValueError, "finite"),
        (lambda: priors.ornstein_uhlenbeck([0, 1, 1], 1), ValueError, r"times\[2\] is 1"),
        (lambda: priors.ornstein_uhlenbeck([], 1), ValueError, "empty"),
        (lambda: priors.ornstein_uhlenbeck([0, 1e-200], 1e200), ValueError, "floating point"),
        (lambda: priors.random_walk(2, order=2), ValueError, "over 2"),
        (lambda: priors.random_walk(9, order=3), ValueError, "1 or 2"),
        (lambda: priors.random_walk([2, 1, 3]), ValueError, "must increase"),
        (lambda: priors.random_walk([1, 2, 4], cyclic=True), ValueError, "takes a count"),
        (lambda: priors.random_walk(9, scale=2.0), TypeError, "True or False"),
        (lambda: priors.seasonal(3, 4), ValueError, "one period"),
        (lambda: priors.seasonal(3, 1), ValueError, "at least 2"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
