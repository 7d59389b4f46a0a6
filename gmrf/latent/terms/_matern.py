"""The Matérn term: a smooth field over coordinates."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gmrf._checks import as_flag, as_number, require_type
from gmrf._errors import listing
from gmrf._types import Floats, Sparse
from gmrf.inference import EXP, Hyperprior, Parameter
from gmrf.latent.data import remembered_mesh, require_name
from gmrf.latent.terms._noise import Noise, picking
from gmrf.latent.terms._sites import Sites, outliers
from gmrf.latent.terms._term import EffectRows, Structure, Term, storable, term
from gmrf.mesh import Mesh, default_size, diameter, nearest_distance, on_globe
from gmrf.priors import MaternPrior

_FEWEST_EDGES = 4  # along a range, for the mesh to resolve it
_FINE_EDGES = 6  # along a range, for the variance to be right to a twentieth
_LEAST_LOG_SD = 1.25  # of the range's prior
_SAFE_CONDITION = 1e10  # of the first precision, which is about (range / spacing)^(2·alpha)
_SMOOTH_LINE_EDGES = 200  # more would cost alpha = 3 its digits at a long range
_ROUNDING = 1e-6  # of a cell's size
_MOST_EDGES = 1e5  # along a range, past which the precision has no digits left
# Over all the copies of a field in an interaction, and in each by dimension.
_MOST_VERTICES, _FEWEST_VERTICES = 60_000, {1: 60, 2: 300, 3: 1000}
_JOINED_VERTICES = 42_000, 3000  # in all and in each, which cost about twice one field alone
_REFINEMENT, _MOST_REFINED = 4, 120_000  # times the vertices, which halves the edges, and in all


@storable
def matern(
    columns: Hashable | Sequence[Hashable],
    mesh: Mesh | None = None,
    *,
    range: float | None = None,
    var: float | None = None,
    alpha: int = 2,
    spacing: float | None = None,
    padding: float | None = None,
    lonlat: bool = False,
    name: str | None = None,
    slope: Hashable | None = None,
    by: Hashable | None = None,
) -> Term:
    """`priors.matern` at the coordinates in one to three columns, or at a column of points.

    If ``range`` comes out too short for the default mesh of a field in the plane or on the globe,
    the fit is repeated once on a finer one. It warns if the range is still too short, or too long
    for the padding. The effect has a row for each vertex of ``fit.meshes[name]``.

    Parameters
    ----------
    columns : str or list of str
        In one unit of length. Joined by commas, they are the default name. One column may hold
        the points of a GeoDataFrame, whose coordinate system then gives the units. If ``mesh`` has
        a system of its own, they are converted to it first, and take its units.
    mesh : Mesh, optional
        By default, `Mesh.around` the data with any ``spacing`` and ``padding``. In an interaction
        it has fewer vertices, the more levels the other term has.
    lonlat : bool
        The columns are longitude and latitude in degrees, as points in a geographic coordinate
        system always are. The field then lies on the globe, and lengths are in kilometres.
    range, var, alpha
        As in `priors.matern`.
    """
    names = tuple(columns) if isinstance(columns, list | tuple) else (columns,)
    if not 1 <= len(names) <= 3:
        raise ValueError(f"matern needs one to three columns of coordinates, not {len(names)}.")
    for name_of_column in names:
        require_name(name_of_column, "Each of columns")
    require_type(mesh, Mesh | None, "mesh must be a Mesh", "List the columns in [ ].")
    if mesh is not None and (spacing is not None or padding is not None):
        raise ValueError(
            "spacing and padding are for building a mesh. Give them or mesh, not both."
        )
    range = None if range is None else as_number(range, "range", positive=True)
    build = partial(Matern, names, mesh, range, alpha, spacing, padding, as_flag(lonlat, "lonlat"))
    return term("matern", build, name, slope, var, by, ",".join(map(str, names)))


class Matern(Structure):
    """A default mesh is smaller if it has ``copies``, and if ``joined`` to another field.

    It is larger if ``finer``, which only a field alone can afford.
    """

    prior: MaternPrior

    def __init__(
        self,
        columns: tuple[Hashable, ...],
        mesh: Mesh | None,
        fixed: float | None,
        alpha: int,
        spacing: float | None,
        padding: float | None,
        lonlat: bool,
        frame: pd.DataFrame,
        copies: float = 1,
        joined: bool = False,
        finer: bool = False,
    ) -> None:
        self._sites = sites = Sites(columns, lonlat, frame, mesh)
        given = sites.read(frame)
        points = on_globe(given.to_numpy()) if sites.lonlat else given.to_numpy()
        distinct = np.unique(points, axis=0)
        extent, d = diameter(distinct), given.shape[1]
        self._outliers, self._width = "", np.inf
        if mesh is None:
            self._outliers, self._width = outliers(points, distinct, given)
        if mesh is None and spacing is None and (d, alpha) == (1, 3) and extent:
            spacing = extent / _SMOOTH_LINE_EDGES
        self._is_default = mesh is None and spacing is None
        self._can_refine = self._is_default and d == 2 and copies == 1 and not joined
        if mesh is None:
            if not extent:
                raise ValueError(f"Every row has the same {list(columns)}, so there is no field.")
            if spacing is not None and padding is None:
                padding = extent / 2
            total, most = _JOINED_VERTICES if joined else (_MOST_VERTICES, _MOST_VERTICES)
            each = max(total / copies, _FEWEST_VERTICES[d])
            size = round(min(each, most, default_size(d, len(distinct))))
            size = min(_REFINEMENT * size, _MOST_REFINED) if finer else size
            mesh = self._around(given, spacing, padding, size if self._is_default else None)
            mesh._system = sites.system
        self.mesh, vertices = mesh, mesh.vertices
        if sites.lonlat and not mesh._lonlat:
            raise ValueError("For longitude and latitude, use Mesh.around(…, lonlat=True).")
        if vertices.shape[1] != points.shape[1]:
            raise ValueError(f"The mesh has {vertices.shape[1]} coordinates, not {d}.")
        A = mesh.projector(given)
        if copies == 1:  # any other is a part of a product, which asks for `rows`
            self._fitted = A
        self._spacing, self._largest_cell = self._spacing_near(A), np.inf
        if self._is_default and copies == 1:  # on any other mesh, the model is the mesh's own field
            self._largest_cell = (1 + _ROUNDING) * (A @ mesh.mass.diagonal()).max()
        if self._is_default and self._width < self._spacing:
            raise ValueError(
                f"On {listing(columns)}, the default mesh would hold nearly all sites in one "
                f"cell: {self._outliers}"
            )
        self._padding = _margin(mesh, distinct)
        self._nearest = nearest_distance(distinct) if extent else 0.0
        prior = MaternPrior(mesh, alpha)
        prior.parameters = [self._range(fixed, extent, alpha)]
        prior.field(np.exp(prior.start[0]))  # refuses units in which the precision overflows
        super().__init__(pd.RangeIndex(len(mesh), name="vertex"), prior)

    def _around(
        self, given: pd.DataFrame, spacing: float | None, padding: float | None, size: int | None
    ) -> Mesh:
        try:
            return remembered_mesh(
                lambda: Mesh.around(given, spacing, padding, size=size, lonlat=self._sites.lonlat)
            )
        except MemoryError as error:
            if self._outliers:
                raise MemoryError(f"{error} Note that {self._outliers}") from None
            raise

    def _range(self, fixed: float | None, extent: float, alpha: int) -> Parameter:
        """Its prior spans all that the sites can show, from their neighbours to their extent.

        One that holds the range near the extent would overrule clustered data.
        """
        safe = _SAFE_CONDITION ** (0.5 / alpha) * self._spacing
        usual = np.clip(extent / 5, 3 * self._spacing, safe)
        longest = min(20 * diameter(self.mesh.vertices), _MOST_EDGES * self._spacing)
        # Under half an edge the vertices are independent, and only var · range^dim shows.
        shortest = self._spacing / (2 if self._is_default else 10)
        low, start, high = np.log([shortest, fixed or usual, longest])
        others = (np.log(2 * self._spacing), high - np.log(20))
        near, far = (self._nearest, extent) if extent else (usual, usual)
        spread = max(np.log(far / near) / 3, _LEAST_LOG_SD)
        prior = Hyperprior.lognormal(np.sqrt(near * far), spread)
        return Parameter("range", EXP, start, low, high, fixed, others, prior=prior)

    def _spacing_near(self, A: Sparse) -> float:
        """The usual length of an edge in the cells that hold data."""
        near = np.zeros(len(self.mesh), bool)
        near[A.indices] = True
        cells, vertices = self.mesh.cells, self.mesh.vertices
        corners = vertices[cells[near[cells].any(axis=1)]]
        return float(np.median(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)))

    def rows(self, frame: pd.DataFrame, theta: Floats) -> EffectRows:
        """Far from the data, a cell may outgrow the range. The variance that it lacks is fresh."""
        A, fresh = self.mesh.projector(self._sites.read(frame)), np.zeros(len(frame))
        length = float(np.exp(theta[0]))
        limit = max(self._largest_cell, (length / _FINE_EDGES) ** self.mesh.dim)
        if (coarse := A @ self.mesh.mass.diagonal() > limit).any():
            fresh[coarse] = (1 - self.prior.field(length).var(A[coarse])).clip(0)
        return EffectRows(A, fresh)

    def noise(self, frame: pd.DataFrame, theta: Floats) -> list[Noise]:
        places, which = np.unique(self._sites.read(frame), axis=0, return_inverse=True)
        return [Noise(picking(which.ravel(), np.sqrt(self.rows(frame, theta).fresh), len(places)))]

    def needs_refining(self, theta: Floats) -> bool:
        """A range that does not reach the next site looks like noise on any mesh."""
        length = float(np.exp(theta[0]))
        return self._can_refine and self._nearest < length < _FEWEST_EDGES * self._spacing

    def doubts(self, theta: Floats) -> list[str]:
        length, found = float(np.exp(theta[0])), []
        if np.isnan(length):  # the term has vanished
            found.append(
                f"the mesh's spacing of {self._spacing:.3g} could hide a field whose range is "
                f"under {_FEWEST_EDGES * self._spacing:.3g}. A smaller spacing would show one."
            )
        if length < _FEWEST_EDGES * self._spacing:
            finer = f"spacing={length / 8:.2g}"
            if self._is_default:  # an even mesh that fine could be far too large
                finer = f"mesh={self._sites.mesh_call(3 * round(len(self.mesh), -2))}"
            found.append(
                f"the range, {length:.3g}, is too short for the mesh's spacing of "
                f"{self._spacing:.3g}. Refit with {finer} or a finer mesh."
            )
        if self._outliers and (found or self._width < 2 * _FEWEST_EDGES * self._spacing):
            found.append(self._outliers)
        if length > 2 * self._padding:  # the boundary then adds over a seventh to the variance
            found.append(
                f"the range, {length:.3g}, is too long for the mesh's padding of "
                f"{self._padding:.3g}. Refit with padding={length:.2g} or a wider mesh."
            )
        return found


def _margin(mesh: Mesh, points: Floats) -> float:
    """From the points to the nearest vertex on the boundary, where a face has only one cell."""
    n, cells = len(mesh), np.sort(mesh.cells, axis=1)
    faces = np.concatenate([np.delete(cells, k, axis=1) for k in range(mesh.dim + 1)])
    keys = faces.astype(np.int64) @ n ** np.arange(mesh.dim)
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    boundary = np.unique(faces[first[counts == 1]])
    return float(KDTree(mesh.vertices[boundary]).query(points)[0].min(initial=np.inf))
