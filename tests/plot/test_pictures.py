import io

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm

import gmrf
from gmrf import GMRF, Mesh, chains, plot, priors
from tests.shapes import GRAPHS, close, lattice, precision

OF_A_FIELD = ["sparsity", "fill", "precision_and_covariance", "graph", "band", "coefficients"]


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def svg(axes):
    with plt.rc_context({"svg.fonttype": "none"}):
        np.ravel(axes)[0].figure.savefig(file := io.StringIO(), format="svg")
    return file.getvalue()


def pixels(ax):
    return ax.images[0].get_array().filled(0)


def nodes(ax):
    return np.array(ax.collections[1].get_offsets())


@pytest.mark.parametrize("name", OF_A_FIELD)
def test_labels_stay_text(name):
    text = svg(getattr(plot, name)(priors.ar(3, 0.5).relabel(["a<b", "R&D", r"$\bad$"])))
    assert all(f">{label}</text>" in text for label in ["a&lt;b", "R&amp;D", r"$\bad$"])


@pytest.mark.parametrize("name", OF_A_FIELD)
def test_one_variable_is_drawn_and_none_is_refused(name):
    with pytest.raises(ValueError, match="nothing to draw"):
        getattr(plot, name)(priors.iid(1).condition([0], [0]))
    assert not plt.get_fignums()
    assert svg(getattr(plot, name)(priors.iid(1)))


def test_small_matrices_show_their_values_on_the_users_axes():
    g, axes = GMRF(precision(GRAPHS["grid"])), Figure().subplots(1, 2)
    left, right = plot.precision_and_covariance(g, axes)
    assert left is axes[0] and not plt.get_fignums()
    close(pixels(left), g.P.toarray())
    close(pixels(right), np.linalg.inv(g.P.toarray()))


@pytest.mark.parametrize("shape", ["grid", "lattice"])
def test_fill_shows_the_pattern_of_a_dense_factor(shape, engine):
    P = precision(GRAPHS[shape]).toarray()
    g, side = GMRF(P), -(-len(P) // 200)
    order = gmrf.linalg.analysis_of(g._natural.matrix.pattern, engine).order
    reordered = P[np.ix_(order, order)]
    for ax, M in zip(plot.fill(g), (P, reordered, np.linalg.cholesky(reordered)), strict=True):
        shares = (M != 0).reshape(len(P) // side, side, -1, side).mean(axis=(1, 3))
        close(pixels(ax).clip(max=1), shares)


def test_a_large_field_makes_a_small_file_or_names_another_picture():
    g = priors.ar(200_000, 0.5)
    spike = g.shift(np.arange(len(g)) == 123_457)
    assert plot.band(spike).lines[0].get_ydata().max() == 1
    for picture in (plot.sparsity, plot.band, plot.coefficients):
        assert len(svg(picture(spike))) < 500_000
    for picture in (plot.graph, plot.precision_and_covariance):
        with pytest.raises(ValueError, match=r"Use gmrf\.plot\.sparsity"):
            picture(g)


def test_a_chain_is_drawn_in_a_row_with_its_partial_correlations():
    G = nx.empty_graph(5)
    nx.add_path(G, [2, 0, 4, 1, 3])
    g = priors.car(G, 0.8)
    ax = plot.graph(g, observed=[3], blanket=[0])
    assert np.ptp(nodes(ax)[:, 1]) == 0 and np.argsort(nodes(ax)[:, 0]).tolist() == [2, 0, 4, 1, 3]
    close(np.sort(ax.collections[0].get_array()), [0.4, 0.4, 0.8 / 2**0.5, 0.8 / 2**0.5])
    assert np.flatnonzero(ax.collections[1].get_linewidths() > np.float64(1)).tolist() == [0, 2, 4]


@pytest.mark.parametrize("shape", ["independent", "band", "grid", "star", "forest"])
def test_no_two_nodes_share_a_place(shape):
    places = nodes(plot.graph(precision(GRAPHS[shape])))
    assert len(np.unique(places.round(2), axis=0)) == len(places)


def test_a_chain_of_several_states_has_a_row_for_each():
    g = chains.trend(level_var=1, slope_var=1, noise_var=1).posterior(np.arange(5.0))
    assert nodes(plot.graph(g)).tolist() == [[t, -k] for t in range(5) for k in range(2)]


def test_constraints_are_shown():
    g = priors.icar(lattice(3, 3)).constrain()
    assert "constraint" in svg(plot.graph(g)) and "1 constraint" in svg(plot.sparsity(g))


def test_a_band_spans_the_interval_of_a_chains_state():
    y = pd.Series([1.0, 3, np.nan, 4, 6], pd.period_range("2020-01", periods=5, freq="M"))
    chain = chains.trend(level_var=1, slope_var=1, noise_var=1)
    s = chain.smooth(y)
    ax = plot.band(s, state="slope", level=0.8)
    close(ax.lines[0].get_ydata(), s.mean[:, 1])
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    close(np.unique(heights), np.unique(norm.interval(0.8, s.mean[:, 1], s.std[:, 1])))
    assert ax.get_ylabel() == "slope" and "2020" in svg(plot.band(chain.filter(y), ax=ax, state=1))
    with pytest.raises(ValueError, match="'level', 'slope'"):
        plot.band(s, state="season")


def test_of_many_coefficients_the_clearest_are_drawn():
    table = pd.DataFrame({"estimate": [1, -5, 9, 3], "sd": [1, 1, 30, 1]}, list("abcd"))
    ax = plot.coefficients(table, most=2)
    assert [name.get_text() for name in ax.get_yticklabels()] == ["d", "b"]
    close(ax.collections[0].get_segments()[0][:, 0], norm.interval(0.95, 3))


@pytest.mark.parametrize(
    "mesh",
    [
        Mesh.grid((4, 7), spacing=[2, 1], origin=[10, -3]),
        Mesh.grid((4, 5, 3)),
        Mesh([[0, 0], [3, 0], [0, 1]], [[0, 1, 2]]),
    ],
)
def test_each_pixel_of_a_field_lies_at_its_coordinates(mesh):
    image = plot.field(mesh, mesh.vertices @ [1, 10, 100][: mesh.dim]).images[0]
    (left, right, bottom, top), values = image.get_extent(), image.get_array()
    x = np.linspace(left, right, 2 * values.shape[1] + 1)[1::2]
    y = np.linspace(bottom, top, 2 * values.shape[0] + 1)[1::2, None]
    assert image.origin == "lower" and values.count() > 0.49 * values.size
    assert np.abs(values - (x + 10 * y + 100 * (mesh.dim == 3))).max() < 1e-9


def test_curves_and_surfaces():
    close(plot.field(Mesh.grid(3), [4, 6, 5]).lines[0].get_xydata(), [[0, 4], [1, 6], [2, 5]])
    for space, cells in [(2, [[0, 1], [1, 2]]), (3, [[0, 1], [1, 2]]), (3, [[0, 1, 2]])]:
        values = np.array([1.0, 2, 6])
        ax = plot.field(Mesh(np.eye(3)[:, :space], cells), values, vmin=0)
        close(ax.collections[0].get_array(), values[cells].mean(axis=1))
        assert svg(ax)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda g: plot.field(Mesh.grid((2, 3)), np.ones((3, 2))), "each vertex"),
        (lambda g: plot.field(Mesh.grid((2, 2, 2)), np.ones(8), z=5), "within the mesh"),
        (lambda g: plot.band(g, level=95), "between 0 and 1"),
        (lambda g: plot.band(g, x=[1, 2]), "shape"),
        (lambda g: plot.graph(g, observed=["x"]), "No variable"),
        (lambda g: plot.graph(g, pos={0: (0, 0)}), "no place for 1, 2"),
        (lambda g: plot.fill(g, ax=Figure().subplots()), "3 axes"),
        (lambda g: plot.coefficients(g, names=["a"]), "3 coefficients"),
    ],
)
def test_bad_input_leaves_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(priors.iid(3))
    assert not plt.get_fignums()


def test_coefficients_of_a_regression_take_its_feature_names():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["dose", "age"])
    model = gmrf.BayesianRegression(prior_var=1.0, noise_var=1.0)
    with pytest.raises(ValueError, match="not fitted"):
        plot.coefficients(model)
    ax = plot.coefficients(model.fit(X, X["dose"]))
    assert [name.get_text() for name in ax.get_yticklabels()] == ["dose", "age"]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    close(ends.T, norm.interval(0.95, model.coef_, model.coef_std_))


def test_a_band_shows_lone_values_and_spaces_durations_truly():
    times = pd.to_timedelta([0, 1, 2, 10], "h")
    ax = plot.band(pd.DataFrame({"mean": [5, np.nan, 1, 2], "sd": [1, 1, 1, np.inf]}, times))
    assert ax.lines[0].get_xdata().tolist() == [0, 1, 2, 10] and ax.get_xlabel() == "time (hours)"
    close(ax.collections[0].get_segments()[0][:, 1], norm.interval(0.95, 5))


def test_of_exact_coefficients_the_largest_are_drawn():
    ax = plot.coefficients(pd.DataFrame({"mean": [1, 2, -9, 0, 7], "sd": 0}), most=2)
    assert [name.get_text() for name in ax.get_yticklabels()] == ["4", "2"]


def test_a_curve_follows_labels_and_leaves_gaps_between_cells():
    mesh = Mesh([4, 0, 3, 1], [[1, 3], [0, 2]])
    ax = plot.field(mesh, GMRF(np.eye(4), [6, 8, 9, 5], labels=[3, 0, 2, 1]), vmin=0, cmap="gray")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [5, 6, np.nan, 9, 8])
    assert ax.get_ylim()[0] == 0
