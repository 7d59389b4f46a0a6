"""Turn the user's series into independent scalar observations."""

import math

import numpy as np

from gmrf._kernels import inlined, kernel
from gmrf._memory import require_memory
from gmrf._types import Floats
from gmrf.chains._covariance import is_diagonal
from gmrf.chains._model import StateSpace
from gmrf.chains.kalman.algebra import CANCELLED, Observations

_SINGULAR = 1e-14  # of a variance for each series: with less left, others determine its noise


def rows_of(model: StateSpace, y: np.ndarray, origin: int = 0) -> Observations:
    """The rows y, of which the first is step ``origin``."""
    H, R, offset = model.observing(origin, origin + len(y))
    values = np.subtract(y, offset, dtype=float, order="C")
    if np.count_nonzero(np.isinf(values)):
        n, i = np.argwhere(np.isinf(values))[0]
        where = f"{origin + n}, {i}" if model.p > 1 else origin + n
        raise ValueError(f"y must be finite, or NaN if missing, but y[{where}] is {y[n, i]}.")
    if y.shape[1] == 1:
        return Observations(values, H, R[:, 0])
    if is_diagonal(R):
        return Observations(values, H, R.diagonal(0, 1, 2).copy())
    missing = np.isnan(values)
    steps = 1 if len(H) == len(R) == 1 and (missing == missing[0]).all() else len(y)
    require_memory(8 * steps * H[0].size, "Decorrelating the observations")
    rows = Observations(values, np.zeros((steps, *H.shape[1:])), np.ones((steps, model.p)))
    _decorrelate(H, R, rows)
    return rows


@inlined
def _difference(a: float, b: float, share: float) -> float:
    return 0.0 if abs(a - b) <= share * abs(a) else a - b


@kernel
def _decorrelate(H: Floats, R: Floats, out: Observations) -> None:
    """With R = LDLᵀ on the entries observed in a row: y ← L⁻¹y, out.H ← L⁻¹H and out.R ← D."""
    y, (p, k) = out.y, H.shape[1:]
    L, D, LH, seen = np.zeros((p, p)), np.ones(p), np.zeros((p, k)), np.zeros(p, np.bool_)
    for n in range(len(y)):
        changed = n == 0 or len(R) > 1
        for i in range(p):
            changed |= seen[i] == math.isnan(y[n, i])
            seen[i] = not math.isnan(y[n, i])
        for i in range(p):
            if not seen[i]:
                continue
            for j in range(i + 1 if changed else 0):
                rest = R[min(n, len(R) - 1), i, j] if seen[j] else 0.0
                for l in range(j if seen[j] else 0):
                    rest -= L[i, l] * L[j, l] * D[l]
                if j < i:
                    L[i, j] = rest / D[j] if D[j] else 0.0
                else:
                    D[i] = rest if rest > _SINGULAR * p * R[min(n, len(R) - 1), i, i] else 0.0
            renew = changed or len(H) > 1
            for l in range(k if renew else 0):
                LH[i, l] = H[min(n, len(H) - 1), i, l]
            share = 0.0 if D[i] else CANCELLED  # rounding must not pass for an exact equation
            for j in range(i):
                if seen[j]:
                    y[n, i] = _difference(y[n, i], L[i, j] * y[n, j], share)
                    for l in range(k if renew else 0):
                        LH[i, l] = _difference(LH[i, l], L[i, j] * LH[j, l], share)
            if n < len(out.H):
                out.R[n, i] = D[i]
                for l in range(k):
                    out.H[n, i, l] = LH[i, l]
