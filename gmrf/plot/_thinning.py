"""Long curves, cut down to what a page can show."""

import numpy as np

from gmrf._types import Floats

MOST_POINTS = 4000  # along a curve: more than a printed page resolves


def outline(x: np.ndarray, y: Floats) -> tuple[np.ndarray, Floats]:
    """A curve over sorted x with few enough points to draw, and every peak kept."""
    if len(x) <= MOST_POINTS:
        return x, y
    x, low, high = envelope(x, y, y)
    return np.repeat(x, 2), np.c_[low, high].ravel()


def envelope(x: np.ndarray, low: Floats, high: Floats) -> tuple[np.ndarray, Floats, Floats]:
    """The least of ``low`` and greatest of ``high`` over each short stretch of sorted x."""
    if len(x) <= MOST_POINTS:
        return x, low, high
    along = (x - x[0]).astype(float)
    starts = np.searchsorted(along, np.linspace(0, along[-1], MOST_POINTS // 2))
    starts = np.unique(np.r_[starts, starts[1:] - 1].clip(min=0))  # both ends of any long gap
    return x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
