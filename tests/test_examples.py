"""The main example, on its real data."""

import runpy
from pathlib import Path

import matplotlib
import numpy as np


def test_terrain_is_rebuilt_with_honest_intervals(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    run = runpy.run_path(str(Path(__file__).parents[1] / "examples/terrain.py"))
    assert run["error"].std() < run["truth"].std() / 5
    assert 0.93 < np.mean(np.abs(run["error"]) < 1.96 * run["std"][~run["kept"]]) < 0.97
    assert (tmp_path / "terrain.png").exists()
