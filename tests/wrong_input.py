"""Call a function with each argument in turn replaced by something wrong.

It must give a finite answer, or a refusal in this library's words: never a crash, a NaN, or
whatever NumPy or a kernel happens to say.
"""

import dis
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp

from gmrf import GMRF

WRONG = {
    "None": None,
    "text": "text",
    "object": object(),
    "negative": -1,
    "zero": 0,
    "NaN": np.nan,
    "inf": np.inf,
    "complex": 1j,
    "empty": [],
    "empty matrix": np.zeros((0, 0)),
    "single": [1.0],
    "ragged": [[1.0], [1.0, 2.0]],
    "misshapen": np.ones((2, 5)),
    "3-D": np.ones((3, 3, 3)),
    "infs": np.full(3, np.inf),
    "NaN matrix": np.full((3, 3), np.nan),
    "sparse": sp.eye_array(2, 7, format="csr"),
}


def method(make, name):
    """Calls the method ``name`` on a new ``make()``."""
    return lambda **arguments: getattr(make(), name)(**arguments)


def assert_answers_or_refuses(call, good, *, refusers=("gmrf",)):
    """``good`` holds valid keyword arguments; ``refusers`` the packages whose messages will do."""
    call(**good)
    faults = []
    for argument in good:
        for kind, value in WRONG.items():
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    if not np.isfinite(_numbers(call(**good | {argument: value}))).all():
                        faults.append(f"{argument}={kind}: not finite")
            except Exception as error:
                if not isinstance(error, ValueError | TypeError) or _raiser(error) not in refusers:
                    faults.append(f"{argument}={kind}: {error!r:.100}")
    assert not faults, "\n".join(faults)


def _raiser(error):
    """The package whose ``raise`` statement made the error; None if an operation failed."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    if dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS":
        return last.tb_frame.f_globals["__name__"].partition(".")[0]
    return None


def _numbers(result):
    if isinstance(result, GMRF):
        return np.r_[result.P.data, result.J]
    if isinstance(result, tuple):
        return np.concatenate([[0.0], *(np.ravel(_numbers(part)) for part in result)])
    if sp.issparse(result):
        return result.data
    numeric = isinstance(result, np.ndarray | float | pd.DataFrame | pd.Series)
    return np.asarray(result) if numeric and np.asarray(result).dtype.kind == "f" else 0.0
