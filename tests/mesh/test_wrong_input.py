import numpy as np
import pytest

from gmrf import Mesh
from tests.wrong_input import assert_answers_or_refuses

SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Mesh(SQUARE, [[1, 2, 3], [2, 3, 4]]), ValueError, "Cell 1 .* subtract 1"),
        (lambda: Mesh(SQUARE, [[0, 1, 2]]), ValueError, "no cell: 3"),
        (lambda: Mesh(SQUARE, [[0, 1, 2], [1, 3, 3]]), ValueError, "no area: 1"),
        (lambda: Mesh([[0, 0], [0.1, 0.3], [0.3, 0.9]], [[0, 1, 2]]), ValueError, "no area"),
        (lambda: Mesh(SQUARE, [[0, 1, 2], [1, 2, 3], [2, 0, 1]]), ValueError, "Cells 0 and 2"),
        (lambda: Mesh(SQUARE, [[0, 1, 2, 3]]), ValueError, "at most 3"),
        (lambda: Mesh(SQUARE, [[0.0, 1, 2]]), TypeError, "integers"),
        (lambda: Mesh(SQUARE, []), ValueError, "cells must"),
        (lambda: Mesh([0, np.nan], [[0, 1]]), ValueError, "finite"),
        (lambda: Mesh(np.multiply(SQUARE, 1e200), [[0, 1, 2]]), ValueError, "larger units"),
        (lambda: Mesh.grid((2, 2), 1e-200), ValueError, "spacing of 1e-200"),
        (lambda: Mesh.grid(3, 1, origin=1e20), ValueError, "nearer origin"),
        (lambda: Mesh.grid((10**200, 10**200)), ValueError, "too large"),
        (lambda: Mesh.around(SQUARE, 1e300), ValueError, "other units"),
        (lambda: Mesh.grid((3, 1)), ValueError, "at least 2"),
        (lambda: Mesh.grid((2, 2, 2, 2)), ValueError, "three"),
        (lambda: Mesh.grid(2.5), TypeError, "integer"),
        (lambda: Mesh.grid(3, 0), ValueError, "positive"),
        (lambda: Mesh.grid((10**6, 10**6)), MemoryError, "GB"),
        (lambda: Mesh.grid((3, 3)).projector([[1, 1, 1]]), ValueError, r"\(m, 2\)"),
        (lambda: Mesh.grid((3, 3)).projector([[1, np.nan]]), ValueError, "finite"),
        (lambda: Mesh.around([], 1), ValueError, "a row for each point"),
        (lambda: Mesh.around(np.zeros((2, 9)), 1), ValueError, "a row for each point"),
        (lambda: Mesh.around(SQUARE, 1, -1), ValueError, "padding"),
        (lambda: Mesh.around(SQUARE, 1e-6), MemoryError, "larger spacing"),
        (lambda: Mesh.around(np.eye(3), 1e-6), MemoryError, "larger spacing"),
        (lambda: Mesh.around(SQUARE, 1e-300), ValueError, "larger spacing"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("build", "good"),
    [
        (Mesh, {"vertices": SQUARE[:3], "cells": [[0, 1, 2]]}),
        (Mesh.grid, {"shape": (3, 3), "spacing": 1, "origin": 0}),
        (Mesh.around, {"points": SQUARE, "spacing": 0.5, "padding": 1}),
    ],
)
def test_a_mesh_is_finite_or_refused(build, good):
    def matrices(**arguments):
        mesh = build(**arguments)
        return mesh.vertices, mesh.mass, mesh.stiffness

    assert_answers_or_refuses(matrices, good)


def test_projector_answers_or_refuses():
    for mesh in (Mesh.grid(3), Mesh.grid((3, 3)), Mesh.around(SQUARE, 1)):
        assert_answers_or_refuses(mesh.projector, {"points": np.ones((1, mesh.dim))})
