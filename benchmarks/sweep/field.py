"""Every public method of ``GMRF`` and ``Moments``. Fields lie on a strip, so work is linear."""

import pickle

import numpy as np
import scipy.sparse as sp

from benchmarks.sweep._table import Job, strings, table
from gmrf import GMRF, Moments

WIDTH = 10


def strip(n):
    """The Laplacian of a lattice that is ten variables wide."""
    W = sp.kronsum(*(sp.eye_array(m, k=1) + sp.eye_array(m, k=-1) for m in (WIDTH, n // WIDTH)))
    return sp.csc_array(sp.diags_array(W.sum(axis=1)) - W)


def fields(n, named):
    rng, names = np.random.default_rng(0), strings(n) if named else list(range(n))
    L, x, labels = strip(n), rng.normal(size=n), names if named else None
    P, tenth, y, few = L + sp.eye_array(n, format="csc"), names[::7], x[::7], names[:: n // 5]
    steps = sp.eye_array(n - 1, n, k=1, format="csr") - sp.eye_array(n - 1, n, format="csr")
    noise = sp.kron(sp.eye_array(n // 2), [[2, 1], [1, 2]], format="csr")
    other, flat = GMRF(2 * P, labels=labels), GMRF(L, labels=labels, null_space=np.ones(n))
    part = GMRF(sp.eye_array(len(y)), y, labels=tenth)

    def fresh():
        return (GMRF(P, x, labels=labels),)

    yield Job("GMRF", fresh)
    yield Job("GMRF, null_space", lambda: GMRF(L, labels=labels, null_space=np.ones(n)))
    yield Job("GMRF, undeclared Laplacian", lambda: GMRF(L, labels=labels))
    for name, run in {
        "mean": GMRF.mean,
        "var": GMRF.var,
        "std(at)": lambda g: g.std(at=tenth),
        "var(A)": lambda g: g.var(steps),
        "cov of five": lambda g: g.cov(at=few),
        "selected_cov": GMRF.selected_cov,
        "logdet": GMRF.logdet,
        "entropy": GMRF.entropy,
        "logpdf": lambda g: g.logpdf(x),
        "kl": lambda g: g.kl(other),
        "sample(10)": lambda g: g.sample(10, rng=0),
        "estimate_var(10)": lambda g: g.estimate_var(10, rng=0),
        "log_evidence": lambda g: g.log_evidence(y, at=tenth, noise_var=1),
        "observe(at)": lambda g: g.observe(y, at=tenth, noise_var=1),
        "observe(A)": lambda g: g.observe(x[1:], steps, noise_var=1),
        "observe, correlated noise": lambda g: g.observe(x, noise_var=noise),
        "condition": lambda g: g.condition(tenth, y),
        "  then mean": lambda g: g.condition(tenth, y).mean(),
        "constrain(at), then mean": lambda g: g.constrain(e=y, at=tenth).mean(),
        "constrain(A), then var": lambda g: g.constrain(x[None]).var(),
        "marginal of a half": lambda g: g.marginal(names[: n // 2]),
        "marginal of five": lambda g: g.marginal(few),
        "product, same labels": lambda g: g * other,
        "product, some labels": lambda g: g * part,
        "extend": lambda g: g.extend(["new"]),
        "shift": lambda g: g.shift(x),
        "relabel": lambda g: g.relabel({names[0]: "first"}),
        "to_frame": GMRF.to_frame,
        "pickle": lambda g: pickle.loads(pickle.dumps(g)),
    }.items():
        yield Job(name, run, fresh)
    for name, run in {
        "constrain(), then var": lambda: flat.constrain().var(),
        "constrain(), then selected_cov": lambda: flat.constrain().selected_cov(),
        "constrain(), then sample(10)": lambda: flat.constrain().sample(10, rng=0),
        "observe": lambda: flat.observe(y, at=tenth, noise_var=1),
        "condition": lambda: flat.condition(tenth, y),
        "product": lambda: flat * part,
    }.items():
        yield Job(f"intrinsic: {name}", run)


def moments(n, named):
    names = strings(n) if named else list(range(n))
    x, cov = np.sin(np.arange(n)), 0.9 ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    labels, half = names if named else None, names[::2]
    m = Moments(x, cov, labels)
    g = m.to_natural()
    yield Job("Moments", lambda: Moments(x, cov, labels), power=3)
    yield Job("var", m.var)
    yield Job("cov", m.cov, power=2)
    yield Job("marginal", lambda: m.marginal(half), power=2)
    yield Job("condition", lambda: m.condition(half, x[::2]), power=3)
    yield Job("logpdf", lambda: m.logpdf(x), power=2)
    yield Job("sample(10)", lambda: m.sample(10, rng=0), power=2)
    yield Job("to_natural", m.to_natural, power=3)
    yield Job("GMRF.to_moments", g.to_moments, power=3)


def main():
    table("GMRF", fields, 50, 10_000)
    table("Moments", moments, 10, 100)


if __name__ == "__main__":
    main()
