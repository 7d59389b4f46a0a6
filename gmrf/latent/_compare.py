"""``compare``: fits of one response, ranked by how well they predict each row from the others."""

import warnings

import numpy as np
import pandas as pd

from gmrf._checks import require_type
from gmrf._errors import listing
from gmrf._types import Ints
from gmrf.latent._result import Fit


def compare(**fits: Fit) -> pd.DataFrame:
    """A table by name, best first.

    ``elpd`` is the sum of a fit's ``loo().log_density``. ``difference`` is that less the best, and
    ``se`` is the standard error of the difference, from the rows. A model within about two
    standard errors predicts as well as the best. The fits must share their rows and responses, but
    not their family or method.

    Examples
    --------
    >>> import gmrf
    >>> data = {"y": [1.1, 0.9, 1.0, 3.1, 2.8, 3.0, 5.2, 4.9, 5.0], "g": list("aaabbbccc")}
    >>> pooled, grouped = gmrf.fit("y ~ 1", data), gmrf.fit("y ~ 1 + (1 | g)", data)
    >>> compare(pooled=pooled, grouped=grouped).index.tolist()
    ['grouped', 'pooled']
    """
    if not fits:
        raise TypeError("compare takes fits by name, as in compare(simple=a, spatial=b).")
    for name, fit in fits.items():
        require_type(fit, Fit, f"{name} must be a result of gmrf.fit")
    first, *_ = fits
    orders = [_matched(fits, first, name) for name in fits]
    table = np.array(
        [f._left_out_density[order] for f, order in zip(fits.values(), orders, strict=True)]
    )
    if (alone := np.isnan(table).any(axis=0)).any():
        rows = listing(fits[first]._observations.rows[alone])
        cause = f"Rows {rows} alone determine an effect with a flat prior, so nothing predicts them"
        if alone.all():
            raise ValueError(f"{cause}.")
        warnings.warn(f"{cause}. They are left out for every model.", stacklevel=2)
    table = table[:, ~alone]
    elpd, count = table.sum(axis=1), table.shape[1]
    gaps = table - table[np.argmax(elpd)]
    se = np.sqrt(count * gaps.var(axis=1, ddof=min(count - 1, 1)))
    result = pd.DataFrame({"elpd": elpd, "difference": elpd - elpd.max(), "se": se}, list(fits))
    return result.sort_values("elpd", ascending=False, kind="stable")


def _matched(fits: dict[str, Fit], first: str, name: str) -> Ints:
    """Where the fit of that ``name`` has each of the ``first`` one's rows."""
    a, b = fits[first]._observations, fits[name]._observations
    order = np.arange(len(a.rows))
    if not a.rows.equals(b.rows):
        order = b.rows.get_indexer(a.rows) if a.rows.is_unique and b.rows.is_unique else order - 1
        if len(a.rows) != len(b.rows) or order.min() < 0:
            raise ValueError(
                f"{first} and {name} were fitted to different rows, {len(a.rows):,} and "
                f"{len(b.rows):,} of them. Fit both to the same table."
            )
    if len(other := np.flatnonzero(a.likelihood.y != b.likelihood.y[order])):
        raise ValueError(
            f"{first} and {name} have different responses at rows {listing(a.rows[other])}, so "
            "their densities are in different units. Fit both to the same response."
        )
    if a.likelihood.discrete != b.likelihood.discrete:
        counted, measured = (first, name) if a.likelihood.discrete else (name, first)
        warnings.warn(
            f"{counted} gives probabilities of whole numbers, and {measured} gives densities. They "
            "compare only if those densities change little over a step of 1.",
            stacklevel=3,
        )
    return order
