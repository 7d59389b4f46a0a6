"""The coordinates of a field's sites: columns of numbers, or one column of points."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from gmrf._tables import shapes_of
from gmrf._types import Floats
from gmrf.latent.data import column, finite, numbers, rows_of
from gmrf.mesh import LONLAT, Mesh, coordinate_system, coordinates_of

# Sites are outlying if they are at most this share, and this many times further out than the rest.
_OUTLYING_SHARE = 0.05
_OUTLYING_RATIO = 5


class Sites:
    """Reads any table in the coordinate system of the mesh, or else of the first table."""

    def __init__(
        self, columns: tuple[Hashable, ...], lonlat: bool, frame: pd.DataFrame, mesh: Mesh | None
    ) -> None:
        first = column(frame, columns[0]) if len(columns) == 1 else None
        self.columns, self._has_shapes = columns, shapes_of(first) is not None
        given = None if lonlat or mesh is None else mesh._system
        self.system = given or coordinate_system(first, lonlat)
        self.lonlat = self.system == LONLAT
        if self.lonlat and len(columns) != 2 and not self._has_shapes:
            raise ValueError(f"lonlat needs a longitude and a latitude, not {list(columns)}.")

    def read(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self._has_shapes:
            return pd.DataFrame(self._of_points(frame), frame.index)
        points = np.column_stack([numbers(frame, name) for name in self.columns])
        if self.lonlat and (wrong := (np.abs(points) > [360, 90]).sum(axis=1) > 0).any():
            raise ValueError(
                f"{list(self.columns)} must be longitude and then latitude, in degrees, but are "
                f"{points[wrong][0].tolist()} at {rows_of(frame, wrong)}."
            )
        return pd.DataFrame(points, frame.index, pd.Index(self.columns, tupleize_cols=False))

    def mesh_call(self, size: int) -> str:
        """How a user would build a mesh around the sites."""
        columns = self.columns[0] if self._has_shapes else list(self.columns)
        return f"gmrf.Mesh.around(data[{columns!r}], size={size}{', lonlat=True' * self.lonlat})"

    def _of_points(self, frame: pd.DataFrame) -> Floats:
        values, name = column(frame, self.columns[0]), f"Column {self.columns[0]!r}"
        if shapes_of(values) is None:
            raise TypeError(f"{name} must hold points, as it did in the fit, not {values.dtype}.")
        points = coordinates_of(values, self.system, name, ", or for regions terms.bym2")
        return np.column_stack([finite(x, frame, name) for x in points.to_numpy().T])


def outliers(points: Floats, sites: Floats, given: pd.DataFrame) -> tuple[str, float]:
    """What to say of a few sites far from the others, and the extent of those others.

    ``sites`` are the distinct points, and ``given`` holds the points as the user wrote them.
    """
    middle = np.median(sites, axis=0)
    most = max(1, int(_OUTLYING_SHARE * len(sites)))
    outermost = np.sort(np.abs(sites - middle).max(axis=1))[-most - 1 :]
    gaps = np.flatnonzero(outermost[1:] > _OUTLYING_RATIO * outermost[:-1])
    if len(sites) < 5 or not len(gaps):  # among fewer, no spread is typical
        return "", np.inf
    far = np.abs(points - middle).max(axis=1) > outermost[gaps[0]]
    width = float(np.ptp(points[~far], axis=0).max())
    place = ", ".join(f"{x:g}" for x in given.to_numpy()[far][0])
    return (
        f"the site ({place}) lies far from the others, which span {width:.3g}, and stretches the "
        f"mesh. Correct or drop {rows_of(given, far)}, or give a mesh= that is fine where the "
        "other sites are."
    ), width
