"""``cholesky`` and ``Factor``, on a square grid."""

import pickle

import numpy as np
import scipy.sparse as sp

import gmrf
from benchmarks.sweep._table import Job, table


def grid(n):
    side = round(n**0.5)
    chain = sp.diags_array([-1.0, 2.05, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csc_array(sp.kronsum(chain, chain))


def jobs(size, named):
    P, rng = grid(size), np.random.default_rng(0)
    n, B = P.shape[0], rng.normal(size=(P.shape[0], 20))
    unit = sp.eye_array(n, format="csr")
    near, far = (
        unit[:-1] - unit[1:],
        unit[rng.integers(n, size=30)] - unit[rng.integers(n, size=30)],
    )

    def cold():
        gmrf.clear_cache()
        return ()

    def factor():
        return (gmrf.cholesky(P),)

    yield Job("cholesky", lambda: gmrf.cholesky(P), cold, 1.5)
    yield Job("cholesky, from COO", gmrf.cholesky, lambda: (P.tocoo(), *cold()), 1.5)
    yield Job("refactor", lambda f: f.refactor(2 * P), factor, 1.5)
    yield Job("solve", lambda f: f.solve(B[:, 0]), factor)
    yield Job("solve, 20 columns", lambda f: f.solve(B), factor)
    yield Job("sample(20)", lambda f: f.sample(20, 0), factor)
    yield Job("logdet", lambda f: f.logdet(), factor)
    yield Job("inverse_diagonal", lambda f: f.inverse_diagonal(), factor, 1.5)
    yield Job("selected_inverse", lambda f: f.selected_inverse(), factor, 1.5)
    yield Job("selected_inverse, P's square", lambda f: f.selected_inverse(P @ P), factor, 1.5)
    yield Job("inverse_forms, n near pairs", lambda f: f.inverse_forms(near), factor, 1.5)
    yield Job("inverse_forms, 30 far pairs", lambda f: f.inverse_forms(far), factor, 1.5)
    yield Job("update, a sparse column", lambda f: f.update(far[:1].T), factor)
    yield Job("update, a dense column", lambda f: f.update(B[:, 0]), factor)
    yield Job("update, n columns", lambda f: f.update(near.T), factor, 1.5)
    yield Job("pickle and back", lambda f: pickle.loads(pickle.dumps(f)), factor, 1.5)
    yield Job("iterative: solve", lambda: gmrf.cholesky(P, "iterative").solve(B[:, 0]))
    yield Job("iterative: sample(4)", lambda: gmrf.cholesky(P, "iterative").sample(4, 0))


def main():
    table("Factor, by variables", jobs, 100, 20_000, labelled=False)


if __name__ == "__main__":
    main()
