import numpy as np
import pandas as pd
import pytest

from gmrf._checks import as_floats

DAYS = pd.date_range("2020", periods=2)


@pytest.mark.parametrize(
    "values",
    [
        pd.DataFrame({"a": DAYS, "b": [1.0, 2.0]}),
        pd.Series(DAYS.tz_localize("UTC")),
        [1.0, np.timedelta64(1, "D")],
        DAYS.date,
    ],
)
def test_times_are_never_read_as_numbers(values):
    with pytest.raises(TypeError, match="got times"):
        as_floats(values, "y")


@pytest.mark.parametrize(
    "values",
    [
        [1, pd.NA],
        pd.Series([True, None], dtype="boolean"),
        pd.DataFrame({"a": [1], "b": pd.array([None], dtype="Int64")}),
        pd.DataFrame([[1, pd.NA]], dtype=object),
    ],
)
def test_any_missing_value_is_nan(values):
    np.testing.assert_array_equal(as_floats(values, "y", missing=True).ravel(), [1, np.nan])
    with pytest.raises(ValueError, match="must be finite"):
        as_floats(values, "y")
