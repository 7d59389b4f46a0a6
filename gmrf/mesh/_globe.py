"""Longitude and latitude, as points on a sphere of the Earth's mean radius in kilometres."""

import numpy as np

from gmrf._checks import require_shape
from gmrf._types import Floats

RADIUS = 6371.0088
_GOLDEN_ANGLE = 137.50776405003785


def on_globe(lonlat: Floats) -> Floats:
    """The point in space at each longitude and latitude, in degrees."""
    require_shape(lonlat, "points", ("m", 2), advice="Give longitude and then latitude.")
    if (wrong := np.flatnonzero((np.abs(lonlat) > [360, 90]).any(axis=1))).size:
        raise ValueError(
            "points must be longitude and then latitude, in degrees, but one is "
            "({:.10g}, {:.10g}).".format(*lonlat[wrong[0]])
        )
    a, b = np.radians([lonlat[:, 0] % 360, lonlat[:, 1]])
    return RADIUS * np.column_stack([np.cos(a) * np.cos(b), np.sin(a) * np.cos(b), np.sin(b)])


def even_on_globe(count: int) -> Floats:
    """Fibonacci's lattice."""
    k = np.arange(count)
    latitudes = np.degrees(np.arcsin((2 * k + 1) / count - 1))
    return on_globe(np.column_stack([_GOLDEN_ANGLE * k % 360, latitudes]))


def unwrapped(lonlat: Floats) -> Floats:
    """With the longitudes in one run, which leaves out their widest gap: 179, −179 is 179, 181."""
    ordered = np.sort(lonlat[:, 0] % 360)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - 360).argmax()]
    run = (lonlat[:, 0] % 360 - first) % 360
    if np.ptp(lonlat[:, 0]) <= run.max() + 1e-9 or run.max() > 330:  # as given, if that will do
        return lonlat
    return np.column_stack([(first + 180) % 360 - 180 + run, lonlat[:, 1]])


class Chart:
    """The azimuthal equidistant projection about the centre of some points on the globe."""

    def __init__(self, points: Floats) -> None:
        mean = points.mean(axis=0)
        self._basis = np.linalg.svd(mean[None])[2]  # the centre, and two tangents
        self._basis[0] *= -1 if self._basis[0] @ mean < 0 else 1

    def flat(self, points: Floats) -> Floats:
        height, x, y = self._basis @ points.T
        distance, bearing = RADIUS * np.arctan2(np.hypot(x, y), height), np.arctan2(y, x)
        return np.column_stack([distance * np.cos(bearing), distance * np.sin(bearing)])

    def lifted(self, flat: Floats) -> Floats:
        angle = np.hypot(*flat.T)[:, None] / RADIUS
        return np.hstack([RADIUS * np.cos(angle), flat * np.sinc(angle / np.pi)]) @ self._basis

    def directions(self, axes: Floats) -> Floats:
        """Three rows in space: the centre's direction, and those of two ``axes`` on the chart."""
        return np.vstack([self._basis[0], axes @ self._basis[1:]])
