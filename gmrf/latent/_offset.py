"""A fit's offset at any rows, and the check for an exposure passed without its logarithm."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gmrf._errors import ConvergenceError
from gmrf._types import Bools, Floats
from gmrf.inference import EXP, Likelihood
from gmrf.latent._observations import RowValues, everywhere
from gmrf.latent.data import FixedEffects

# Differences on the scale of the link.
_WIDE = 10.0  # exposures that differ by a factor of 20,000
_LOST = 36.0  # −log ε: beside the largest exposure, the smallest is rounded to nothing


class TotalOffset:
    """The sum of ``offset=`` and each ``offset(…)`` in the formula.

    Attributes
    ----------
    fitted : array
        At the rows that are ``seen``.
    name : str
        What the user calls it.
    """

    def __init__(
        self, fixed: FixedEffects, offset: Any, data: Any, frame: pd.DataFrame, seen: Bools
    ) -> None:
        given = fixed.offsets | ({} if offset is None else {"offset": offset})
        self._column = offset if isinstance(offset, str) else None
        self.name = " + ".join(given) + ("" if self._column is None else f"={offset!r}")
        self._formula = fixed.offset_expressions
        self._parts = {name: RowValues(x, data, frame, name, seen) for name, x in given.items()}
        self.fitted = sum((part.fitted for part in self._parts.values()), np.zeros(seen.sum()))

    def at(self, new_data: Any, frame: pd.DataFrame, given: Any, needed: bool) -> Floats:
        """The ``given`` offset, or else the fit's if it is ``needed``, or else zero.

        If ``new_data`` is None, ``frame`` has only the index of the fitted table.
        """
        if isinstance(given, str) and new_data is None:
            name = "offset" if given == self._column else f"offset({given})"
            if (name := given if given in self._formula else name) not in self._parts:
                raise ValueError(
                    f"An offset by name needs new_data, unless it is the fit's own, and {given!r} "
                    "is not. Pass the table, or the values."
                )
            return self._part(name, None, frame)
        if given is not None:
            return everywhere(given, new_data, frame, "offset")
        parts = (self._part(name, new_data, frame) for name in self._parts if needed)
        return sum(parts, np.zeros(len(frame)))

    def _part(self, name: str, new_data: Any, frame: pd.DataFrame) -> Floats:
        if new_data is not None and name in self._formula:
            return everywhere(np.ravel(self._formula[name].evaluate(frame)), None, frame, name)
        return self._parts[name].at(new_data, frame, "This needs the fit's", "Pass offset=.")


@contextmanager
def checking_offset(family: Likelihood, offset: Floats, name: str) -> Iterator[list[str]]:
    """Gives any note on the offset, and names it in a failure that it may have caused."""
    if family.has_units or not offset.any():
        yield []
        return
    low, high = offset.min(), offset.max()
    fact = (
        f"{name} runs from {low:.4g} to {high:.4g}, and is added on the scale of the link. "
        "For an exposure, pass its logarithm."
    )
    notes = []
    is_count = family.mean is EXP and low >= 1 and (offset == np.rint(offset)).all()
    if low >= 0 and high - low > (1 if is_count else _WIDE):  # a logarithm is seldom either
        logarithm = np.log(np.maximum(offset, offset[offset > 0].min()))
        if _log_likelihood(family.y, logarithm) > _log_likelihood(family.y, offset):
            notes.append(f"{fact} That would fit the data better.")
            if high - low > _LOST:
                raise ValueError(notes[0])
    try:
        yield notes
    except ValueError as error:
        if notes or max(high, -low) > _LOST:
            raise ConvergenceError(f"{fact} With this offset, the fit failed: {error}") from error
        raise


def _log_likelihood(y: Floats, offset: Floats) -> float:
    """Of a Poisson with the best intercept, up to a constant."""
    return float(y @ (offset - logsumexp(offset)))
