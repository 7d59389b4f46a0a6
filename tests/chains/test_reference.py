"""The Nile and Mauna Loa series, against answers checked in 50 digits."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gmrf import chains


@pytest.mark.parametrize(("case", "column"), [("full", "volume"), ("gap", "volume_gap")])
def test_nile(reference, case, column):
    folder = reference / "nile"
    y, rows = pd.read_csv(folder / "data.csv")[column], pd.read_csv(folder / "expected.csv")
    expected = json.loads((folder / "expected.json").read_text())[case]
    chain = chains.level(1469.1, noise_var=15099)
    for kind, result in (("filtered", chain.filter(y)), ("smoothed", chain.smooth(y))):
        assert_allclose(result.mean[:, 0], rows[f"{case}_{kind}_mean"], rtol=1e-9)
        assert_allclose(result.var[:, 0], rows[f"{case}_{kind}_var"], rtol=1e-9)
        assert_allclose(result.loglik, expected["fixed"]["loglike_flat_prior"], rtol=1e-12)
    fitted, best = chains.level().fit(y), expected["mle"]
    assert_allclose([*fitted.parameters.values()], [best["level_var"], best["obs_var"]], rtol=1e-5)


@pytest.mark.parametrize(("case", "level_var"), [("llt", 0.02), ("smooth_trend", 0)])
def test_co2(reference, case, level_var):
    folder = reference / "co2"
    y, rows = pd.read_csv(folder / "data.csv")["co2"], pd.read_csv(folder / f"expected_{case}.csv")
    loglik = json.loads((folder / "expected.json").read_text())[case]["loglike"]
    start = {"initial_mean": [316, 0], "initial_var": [100, 1]}
    chain = chains.trend(level_var, 0.014, noise_var=0.07, **start)
    for kind, result in (("filtered", chain.filter(y)), ("smoothed", chain.smooth(y))):
        assert_allclose(result.mean, rows[[f"{kind}_level", f"{kind}_slope"]], rtol=0, atol=1e-8)
        assert_allclose(result.var, rows[[f"{kind}_level_var", f"{kind}_slope_var"]], rtol=1e-8)
        assert_allclose(result.cov[:, 0, 1], rows[f"{kind}_cov"], rtol=1e-8, atol=1e-14)
        assert_allclose(result.loglik, loglik, rtol=0, atol=1e-6)
