import os
import pickle
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import gmrf
from gmrf import GMRF, BayesianRegression, chains, priors
from tests.shapes import lattice, precision
from tests.storage.examples import EXAMPLES, LABEL_SETS, SERIES, X, Y, assert_same_answers


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(value, **options):
        value.save(tmp_path / "saved")
        return gmrf.load(str(tmp_path / "saved"), **options)

    return save_and_load


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_loaded_object_gives_the_same_answers(name, reloaded):
    assert_same_answers(reloaded(reloaded(EXAMPLES[name]())), EXAMPLES[name]())


@pytest.mark.parametrize("name", EXAMPLES)
def test_files_of_version_1_still_load(name):
    loaded = gmrf.load(Path(__file__).parent / "version_1" / f"{name}.npz")
    assert_same_answers(loaded, EXAMPLES[name](), 1e-5)
    assert getattr(loaded, "labels", None) == getattr(EXAMPLES[name](), "labels", None)


@pytest.mark.parametrize(
    "build",
    [
        lambda: GMRF(np.zeros((0, 0))),
        lambda: GMRF(precision(lattice(4, 5)), mean=np.arange(20.0), engine="native"),
        lambda: priors.ar(5, [0.0]),
        lambda: priors.icar(sp.block_diag([lattice(3, 3), [[0]], lattice(2, 2)])),
        lambda: priors.icar(lattice(9, 9)).marginal([0, 40, 80]),
        lambda: priors.random_walk(300, order=2).marginal([0, 100, 200, 299]),
        lambda: priors.kron(priors.random_walk(4), priors.seasonal(7, 3)).constrain(),
        lambda: (
            priors.stack(u=priors.iid(2), v=priors.random_walk(3)).extend(["new"])
            * GMRF([[2.0]], labels=["new"])
        ),
        lambda: priors.matern(gmrf.Mesh.grid((4, 4)), 2.0),
    ],
)
def test_a_field_comes_back_bit_for_bit(build, reloaded):
    g = build()
    h = reloaded(g)
    assert (h.labels, h.engine) == (g.labels, g.engine)
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(h.P, part), getattr(g.P, part))
    assert_array_equal(h.J, g.J)
    assert h.logdet() == pytest.approx(g.logdet())
    assert (h.null_space is None) == (g.null_space is None)
    assert_same_answers(h.constrain(), g.constrain())


def test_an_observed_field_remembers_its_priors_null_space(reloaded):
    g = priors.random_walk(6).observe([1.0], at=[2], noise_var=1.0)
    assert abs(reloaded(g).constrain().mean().sum()) < 1e-12


def test_flat_variables_and_far_data_come_back_as_they_were(reloaded):
    g = priors.random_walk(200, 2, var=1e-8).observe(1e9 + np.arange(200) % 3, noise_var=1.0)
    h = reloaded(g.extend(["new"]))
    assert_array_equal(h.null_space.toarray().ravel(), np.arange(201) == 200)
    assert_array_equal(reloaded(g).mean(), g.mean())


def test_a_walk_too_long_to_factorize_keeps_its_determinant(reloaded):
    g = priors.stack(u=priors.random_walk(50_000, order=2))
    assert reloaded(g).logdet() == g.logdet()


def test_the_engine_is_kept_unless_replaced(reloaded):
    g = GMRF([[2.0]], engine="iterative")
    assert reloaded(g).engine == "iterative"
    assert reloaded(g, engine="native").var() == pytest.approx([0.5])
    with pytest.raises(ValueError, match=r"^engine must be"):
        reloaded(g, engine="fast")


@pytest.mark.parametrize("labels", LABEL_SETS)
def test_labels_keep_their_values_and_types(labels, reloaded):
    g = priors.iid(len(labels)).relabel(labels)
    loaded = reloaded(g).labels
    assert list(map(str, loaded)) == list(map(str, g.labels)) or isinstance(labels[0], frozenset)
    assert list(map(type, loaded)) == list(map(type, g.labels))
    assert loaded.positions(g.labels).tolist() == list(range(len(g)))


def test_dates_of_a_loaded_field_can_be_pickled_and_must_be_distinct(tmp_path):
    days = pd.date_range("2020-03-28", periods=3, tz="Europe/Oslo")
    priors.iid(3).relabel(days).save(path := tmp_path / "field.npz")
    assert pickle.loads(pickle.dumps(gmrf.load(path))).labels == days
    with np.load(path) as file:
        arrays = dict(file)
    for ticks, cause in (([5, 7, 5], "distinct"), ([5, 7, -(2**63)], "missing")):
        np.savez(path, **arrays | {"labels.parts.0.values": ticks})
        with pytest.raises(ValueError, match=cause):
            gmrf.load(path)


def test_subclasses_come_back_as_the_plain_values_that_they_equal(reloaded):
    labels = [namedtuple("Cell", "row column")(np.int8(1), np.float32(0.1)), np.str_("a")]
    assert reloaded(priors.iid(2).relabel(labels)).labels == labels


def test_other_labels_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(TypeError, match=r"type object cannot be saved.*relabel"):
        priors.iid(1).relabel([("a", object())]).save(tmp_path / "saved")
    assert not list(tmp_path.iterdir())


def test_a_chain_keeps_its_parameters_and_its_fit(reloaded):
    chain = chains.level() + chains.ar(0.3) + chains.seasonal(3)
    fitted = chain.fit(SERIES)
    assert reloaded(chain).fit(SERIES).parameters == fitted.parameters
    assert reloaded(fitted).fit_report == fitted.fit_report
    assert_same_answers(reloaded(fitted), fitted)
    assert_same_answers(reloaded(chain) + chains.ar(0.1), chain + chains.ar(0.1))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("read", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior_var": 2, "noise_var": 0.5, "fit_intercept": False},
        {"prior_var": np.inf, "forgetting": 0.9},
        {"prior": priors.random_walk(3).constrain(), "noise_var": 1.0},
    ],
)
def test_a_model_goes_on_streaming(options, read, form, reloaded):
    model = reloaded(BayesianRegression(**options))
    for rows in np.split(np.arange(20), [9, 10, 16]):
        model.partial_fit(form(X[rows]), Y[rows])
        if read:
            model.predict(X)
        model = reloaded(model)
    assert_same_answers(model, BayesianRegression(**options).fit(X, Y), 1e-5)


def test_loaded_models_merge_remove_and_check_their_columns(reloaded):
    frame = pd.DataFrame(X, columns=list("abc"))
    a, b, c = (
        reloaded(BayesianRegression(1.0, 1.0).fit(frame[rows], Y[rows]))
        for rows in (slice(10), slice(10, 20), slice(5, 20))
    )
    assert_same_answers(reloaded(a.merge(b).remove(frame[:5], Y[:5])), c, 1e-8)
    assert (a.n_features_in_, a.feature_names_in_.tolist()) == (3, ["a", "b", "c"])
    with pytest.raises(ValueError, match="feature names"):
        a.predict(frame[["c", "b", "a"]])


def test_options_set_after_fitting_apply_from_the_next_rows(reloaded):
    model = BayesianRegression(1.0, 1.0).fit(X[:10], Y[:10]).set_params(prior_var=1e-3)
    loaded = reloaded(model)
    assert loaded.get_params() == model.get_params()
    assert_same_answers(loaded, model)
    assert_same_answers(loaded.partial_fit(X[10:], Y[10:]), model.partial_fit(X[10:], Y[10:]))


def test_a_robust_model_keeps_its_weights(reloaded):
    model = EXAMPLES["robust"]().set_params(forgetting=0.9).fit(X, Y)
    assert_allclose(reloaded(model).row_weights_, model.row_weights_)
    assert_same_answers(reloaded(model), model)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_the_old_file_whole(failure, tmp_path, monkeypatch):
    def half_written(file, **arrays):
        file.write(b"PK")
        raise failure

    priors.iid(2).save(path := tmp_path / "field.npz")
    monkeypatch.setattr(np, "savez", half_written)
    with pytest.raises(failure):
        priors.iid(3).save(path)
    assert len(gmrf.load(path)) == 2
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="modes and links")
def test_saving_again_keeps_the_mode_and_follows_a_link(tmp_path):
    priors.iid(2).save(path := tmp_path / "field.npz")
    path.chmod(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    priors.iid(3).save(link)
    assert len(gmrf.load(path)) == 3 and path.stat().st_mode & 0o777 == 0o600


def test_paths_that_cannot_be_used(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        priors.iid(1).save(tmp_path / "no" / "field.npz")
    with pytest.raises(ValueError, match="not a regular file"):
        priors.iid(1).save(tmp_path)
    with pytest.raises(FileNotFoundError):
        gmrf.load(tmp_path / "absent.npz")
    with pytest.raises(TypeError):
        gmrf.load(None)


def test_loading_a_field_imports_no_heavy_library(tmp_path):
    priors.iid(2).relabel(["a", "b"]).save(path := tmp_path / "field.npz")
    code = "import sys, gmrf; gmrf.load(sys.argv[1]); print({'pandas', 'sklearn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "set()"


def test_a_marginal_that_is_flat_up_to_rounding_loads(tmp_path):
    g = priors.seasonal(20, 4).marginal([0, 2, 9, 10])
    g.save(tmp_path / "field.npz")
    assert np.array_equal(gmrf.load(tmp_path / "field.npz").P.toarray(), g.P.toarray().T)
