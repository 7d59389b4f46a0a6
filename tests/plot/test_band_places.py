"""A band lies on the line that the user drew from the same series."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gmrf import chains, plot, priors

INDEXES = {
    "month starts": pd.date_range("2015-01-01", periods=30, freq="MS"),
    "month ends": pd.date_range("2015-01-01", periods=30, freq="ME"),
    "quarters": pd.period_range("2015", periods=30, freq="Q"),
    "weeks": pd.date_range("2015-01-01", periods=30, freq="W-WED"),
    "business days": pd.bdate_range("2015-01-01", periods=30),
    "quarter hours": pd.date_range("2015-01-01", periods=30, freq="15min"),
    "zoned hours": pd.date_range("2015-01-01", periods=30, freq="h", tz="America/Los_Angeles"),
    "zoned uneven": pd.to_datetime(np.arange(30) ** 2 * 3600, unit="s", utc=True).tz_convert(
        "Asia/Tokyo"
    ),
    "durations": pd.timedelta_range(0, periods=30, freq="h"),
    "text": pd.Index([f"shop {k}" for k in range(30)]),
}


@pytest.fixture(autouse=True)
def no_figure_is_left():
    yield
    plt.close("all")


def table_of(index):
    return pd.DataFrame({"mean": np.arange(len(index), dtype=float), "sd": 1.0}, index)


@pytest.mark.filterwarnings("ignore:This axis already has a converter")  # pandas on any date axis
@pytest.mark.parametrize("drawer", ["pandas", "pandas later", "matplotlib", "a band"])
@pytest.mark.parametrize("kind", INDEXES)
def test_a_band_lies_on_the_users_line(kind, drawer):
    table, ax = table_of(INDEXES[kind]), plt.figure().add_subplot()
    if drawer == "pandas later":
        band = plot.band(table, ax=ax).lines[0]
        line = table["mean"].plot(ax=ax).lines[1]
        assert_allclose(band.get_xydata(), line.get_xydata(), rtol=1e-12)
        return
    if drawer == "pandas":
        table["mean"].plot(ax=ax)
    elif drawer == "a band":
        plot.band(table, ax=ax)
    else:
        ax.plot((table.to_timestamp() if kind == "quarters" else table)["mean"])
    rows = slice(20, 22)
    line, band = plot.band(table.iloc[rows], ax=ax).lines
    assert_allclose(band.get_xydata(), line.get_xydata()[rows], rtol=1e-12)


def test_days_spread_over_the_months_of_a_shared_axis():
    top, bottom = plt.figure().subplots(2, sharex=True)
    table_of(INDEXES["month starts"])["mean"].plot(ax=top)
    x = plot.band(table_of(pd.date_range("2015-04-01", periods=31)), ax=bottom).lines[0].get_xdata()
    assert_allclose(x, top.lines[0].get_xydata()[3, 0] + np.arange(31) / 30)


def test_ticks_show_the_wall_clock_of_the_zone():
    ax = plot.band(table_of(INDEXES["zoned hours"]))
    assert "00:00" in ax.format_xdata(ax.lines[0].get_xydata()[0, 0])


def test_a_forecast_is_drawn_as_that_of_y():
    chain = chains.level(0.1) + chains.seasonal(4, 0.01)
    y = pd.Series(np.tile([0.0, 5.0, 1.0, -6.0], 10), name="sales")
    forecast = chain.forecast(y, 8)
    for state in (None, "sales"):
        ax = plot.band(forecast, state=state)
        assert_allclose(ax.lines[0].get_ydata(), [0, 5, 1, -6] * 2, atol=1e-6)
        assert ax.get_ylabel() == "sales"
    assert_allclose(plot.band(forecast, state="level").lines[0].get_ydata(), 0, atol=1e-6)


def test_series_follow_the_labels_of_what_is_drawn():
    g = priors.ar(3, 0.5).relabel(list("abc")).shift([1.0, 2.0, 3.0])
    x = pd.Series({"c": 30.0, "a": 10.0, "b": 20.0})
    assert_allclose(plot.band(g, x).lines[0].get_xydata(), [[10, 1], [20, 2], [30, 3]])
    names = plot.coefficients(g, names=x.astype(int)).get_yticklabels()
    assert [name.get_text() for name in names] == ["10", "20", "30"]
    ax = plot.graph(g, pos=pd.DataFrame({"x": x, "y": 0.0}))
    assert [text.xy[0] for text in ax.texts] == [10, 20, 30]


def test_a_polars_table_is_drawn():
    table = pl.DataFrame({"sd": [1.0, 1.0], "mean": [3.0, 4.0], "t": [10, 20]})
    assert_allclose(plot.band(table, table["t"]).lines[0].get_xydata(), [[10, 3], [20, 4]])


@pytest.mark.parametrize("kind", ["month starts", "quarters", "business days", "zoned hours"])
def test_a_band_beyond_the_line_of_pandas_is_in_view(kind):
    table = table_of(INDEXES[kind])
    ax = table["mean"].iloc[:20].plot()
    start = ax.get_xlim()[0]
    x = plot.band(table.iloc[20:], ax=ax).lines[1].get_xydata()[:, 0]
    assert ax.get_xlim() == (start, x[-1])


def test_a_band_leaves_the_users_zoom():
    table = table_of(pd.RangeIndex(30))
    ax = table["mean"].iloc[:20].plot(xlim=(5, 10))
    assert plot.band(table, ax=ax).get_xlim() == (5, 10)


@pytest.mark.parametrize("index", [pd.Index(range(2000, 2030)), INDEXES["text"]])
def test_a_band_lies_on_the_bars_of_pandas(index):
    table = table_of(index)
    ax = plot.band(table.iloc[[3, 7, 20]], ax=table["mean"].plot.bar())
    assert_allclose(ax.lines[-1].get_xydata(), [[3, 3], [7, 7], [20, 20]])


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y %b"])
def test_a_forecast_follows_a_series_whose_dates_are_text(form):
    months = pd.date_range("2015", periods=15, freq="MS")
    y, chain = pd.Series(np.arange(12.0), months[:12].strftime(form)), chains.level()
    ax = plot.band(chain.forecast(y, 3), ax=plot.band(chain.smooth(y)))
    assert np.array_equal(np.concatenate([line.get_xdata() for line in ax.lines]), months)


def test_a_table_with_several_levels_has_a_place_for_each_row():
    index = pd.MultiIndex.from_product([["north", "south"], [1, 2]])
    ax = plot.band(pd.DataFrame({"mean": [3.0, 1, 4, 2], "sd": 1.0}, index=index))
    assert_allclose(ax.lines[0].get_xydata(), [[0, 3], [1, 1], [2, 4], [3, 2]])
    names = [name.get_text() for name in ax.get_xticklabels()]
    assert names == ["north, 1", "north, 2", "south, 1", "south, 2"]
