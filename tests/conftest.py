import os
from pathlib import Path

import pytest

import gmrf


def pytest_addoption(parser):
    parser.addoption("--require-cholmod", action="store_true", help="fail where CHOLMOD is missing")


@pytest.fixture
def cholmod(request):
    """Skips the test without scikit-sparse, or fails it under --require-cholmod."""
    try:
        gmrf.cholesky([[1.0]], engine="cholmod")
    except ImportError as error:
        (pytest.fail if request.config.getoption("--require-cholmod") else pytest.skip)(str(error))


@pytest.fixture(params=["native", "cholmod"])
def engine(request):
    """Runs the test with each engine as the default."""
    if request.param == "cholmod":
        request.getfixturevalue("cholmod")
    with gmrf.config(engine=request.param):
        yield request.param


@pytest.fixture(scope="session")
def reference():
    """The folder of reference data."""
    if "GMRF_REFERENCE_DATA" not in os.environ:
        pytest.skip("GMRF_REFERENCE_DATA is not set")
    return Path(os.environ["GMRF_REFERENCE_DATA"])
