"""Values on a mesh."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from gmrf._checks import as_flag, as_floats, as_number, require_shape, require_type
from gmrf._labels import Labels
from gmrf._tables import by_label, is_pandas
from gmrf._types import Floats
from gmrf.field import GMRF, Moments
from gmrf.mesh import Mesh, on_globe, product_vertices
from gmrf.plot import _style as style
from gmrf.plot._thinning import outline

_MOST_DRAWN_CELLS = 200_000
_PIXELS = 800  # along the longer side of a resampled image
_MARGIN = 0.04  # of the longer side, around the points of a cropped mesh
_LEAST_COSINE = 0.2  # of a latitude, so that a polar map is not a sliver


def field(
    mesh: Mesh,
    values: Any,
    ax: Axes | None = None,
    *,
    label: str = "value",
    z: float | None = None,
    crop: bool = True,
    image: bool = False,
    colorbar: bool = True,
    **options: Any,
) -> Axes:
    """Values at the vertices of a mesh: a curve, a map, a surface, or a section of a volume.

    Parameters
    ----------
    mesh : Mesh
        Its first coordinate runs to the right, and its second upwards. One made with ``lonlat``
        is drawn in degrees.
    values : array of shape (n,) or ``mesh.shape``, a table of estimates, or a GMRF for its mean
        NaN is left blank.
    ax : Axes, optional
        With ``projection="3d"`` for a surface or curve in space.
    label : str
        What the values are, for the colour bar.
    z : float, optional
        Where to cut a volume, by default halfway up.
    crop : bool
        Leave out the padding of a mesh that was built around points.
    image : bool
        Draw a 2-D grid as a picture is stored: its first axis downwards, its second to the right.
    colorbar : bool
    **options
        For matplotlib, such as ``cmap``, ``vmin`` and ``vmax``.

    Examples
    --------
    >>> mesh = Mesh.grid((30, 20))
    >>> field(mesh, mesh.vertices[:, 0], label="easting").get_xlim()
    (np.float64(-0.5), np.float64(29.5))
    """
    values, colorbar = _as_values(mesh, values), as_flag(colorbar, "colorbar")
    space, box = mesh.vertices.shape[1] - mesh._lonlat, _view(mesh, as_flag(crop, "crop"))
    names = mesh._axes or (("longitude", "latitude") if mesh._lonlat else ("x", "y"))
    if z is not None and mesh.dim < 3:
        raise ValueError(f"z cuts a volume, but this mesh is {mesh.dim}-D.")
    if (image := as_flag(image, "image")) and len(mesh.shape or ()) != 2:
        raise ValueError(f"image needs a Mesh.grid of rows and columns, not {mesh!r}.")
    if space == 1:
        ax = _draw_curve(mesh, values, ax, options)
        ax.set(xlabel=style.plain(names[0]), ylabel=style.plain(label))
        if crop and mesh._focus is not None:
            ax.set_xlim(*box[:, 0])
        return ax

    options, bar = {"cmap": "viridis", **options}, {}
    if space == 3 and mesh.dim < 3:
        ax, colours = _draw_in_space(mesh, values, ax, options)
        bar = {"pad": 0.12, "shrink": 0.7}
    elif image:
        ax, aspect = map_axes(ax, box := box[:, ::-1], False)
        colours = _draw_image(ax, values.reshape(mesh.shape or ()).T, box, aspect, options)
        ax.yaxis.set_inverted(True)
        names = (mesh._axes or ("row", "column"))[::-1]
    else:
        cut = [_height(mesh, z)] if space == 3 else []
        ax, colours = _draw_in_plane(ax, mesh, values, box[:, :2], cut, options)
    ax.set(xlabel=style.plain(names[0]), ylabel=style.plain(names[1]))
    if colorbar:
        style.colour_bar(ax, colours, style.plain(label), **bar)
    return ax


def estimate_column(values: Any) -> Any:
    """Of a table such as ``fit.effects[name]``. Anything else stays as it is."""
    found = [name for name in ("estimate", "mean") if name in getattr(values, "columns", ())]
    return values[found[0]] if found and is_pandas(values) else values


def map_axes(ax: Axes | None, box: Floats, lonlat: bool) -> tuple[Axes, float]:
    """Axes for a map with these two corners, and the aspect that keeps its shapes."""
    aspect = 1 / max(np.cos(np.radians(box[:, 1].mean())), _LEAST_COSINE) if lonlat else 1.0
    width, height = (box[1] - box[0]) * [1, aspect]
    return style.axes_for(ax, (5.6, 0.7 + np.clip(4 * height / (width or height), 1.6, 5))), aspect


def _view(mesh: Mesh, crop: bool) -> Floats:
    """The lowest and the highest corner of what to show."""
    whole = np.array([mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)])
    if mesh._focus is None:
        return whole
    if mesh._lonlat:
        x, y, z = mesh.vertices.T
        centre = mesh._focus[:, 0].mean()
        east = (np.degrees(np.arctan2(y, x)) - centre + 180) % 360 - 180 + centre
        north = np.degrees(np.arctan2(z, np.hypot(x, y)))
        whole = np.array([[east.min(), north.min()], [east.max(), north.max()]])
    if not crop or not (longest := np.ptp(mesh._focus, axis=0).max()):
        return whole
    return (mesh._focus + _MARGIN * longest * np.array([[-1], [1]])).clip(*whole)


def _as_values(mesh: Mesh, values: Any) -> Floats:
    advice = "For an array, pass gmrf.Mesh.grid(values.shape). Polygons go to plot.regions."
    require_type(mesh, Mesh, "mesh must be a gmrf.Mesh", advice)
    vertices = Labels(len(mesh))
    if isinstance(values, GMRF | Moments):
        numbered = len(values) == len(mesh) and values.labels.find(np.asarray(vertices)).min() >= 0
        values = values.mean(at=vertices if numbered and not values.labels.is_default else None)
    array = as_floats(by_label(estimate_column(values), vertices, "values"), "values", missing=True)
    shapes = {(len(mesh),), mesh.shape or (len(mesh),)}
    require_shape(array, "values", *sorted(shapes), advice="Give one number for each vertex.")
    return array.ravel()


def _draw_curve(mesh: Mesh, values: Floats, ax: Any, options: dict[str, Any]) -> Axes:
    order = np.argsort(mesh.vertices[:, 0], kind="stable")
    x, y = mesh.vertices[order, 0], values[order]
    gaps = np.delete(np.arange(1, len(x)), np.argsort(order)[mesh.cells].min(axis=1))
    limits = options.pop("vmin", None), options.pop("vmax", None)
    options.pop("cmap", None)
    ax = style.axes_for(ax, (6.4, 3.2))
    ax.plot(*outline(np.insert(x, gaps, x[gaps]), np.insert(y, gaps, np.nan)), **options)
    if limits != (None, None):
        ax.set_ylim(limits)
    return ax


def _height(mesh: Mesh, z: Any) -> float:
    low, high = mesh.vertices[:, 2].min(), mesh.vertices[:, 2].max()
    z = (low + high) / 2 if z is None else as_number(z, "z")
    if not low <= z <= high:
        raise ValueError(f"z must lie within the mesh, from {low:g} to {high:g}, not at {z:g}.")
    return z


def _draw_in_plane(
    ax: Axes | None, mesh: Mesh, values: Floats, box: Floats, z: list[float], options: Any
) -> tuple[Axes, Any]:
    """``z`` holds the height of a section, or nothing for a plane mesh."""
    ax, aspect = map_axes(ax, box, mesh._lonlat)
    if z:
        ax.set_title(f"z = {z[0]:g}")
    elif mesh.shape:
        return ax, _draw_image(ax, values.reshape(mesh.shape), box, aspect, options)
    if mesh.dim > 1:
        return ax, _draw_image(ax, *_resampled(mesh, values, box, z), aspect, options)
    lines = _coloured_cells(LineCollection, mesh, values, {"linewidth": 3, **options})
    ax.add_collection(lines)
    ax.update_datalim(style.thickened(*box))
    ax.set_aspect("equal")
    ax.autoscale_view()
    return ax, lines


def _resampled(mesh: Mesh, values: Floats, box: Floats, z: list[float]) -> tuple[Floats, Floats]:
    """The field at the centre of each pixel, and the first and last of those centres."""
    low, high = box
    shape = np.ceil(_PIXELS * (high - low) / (high - low).max()).clip(min=2).astype(int)
    half = (high - low) / shape / 2
    ticks = map(np.linspace, low + half, high - half, shape)
    pixels = product_vertices([*ticks, *z])
    weights = np.zeros((len(pixels), mesh.dim + 1))
    corners = np.zeros(weights.shape, np.int32)
    places = on_globe(np.fmod(pixels, 360)) if mesh._lonlat else pixels
    mesh._geometry.locate(places, corners, weights)
    inside, image = corners[:, 0] >= 0, np.full(len(pixels), np.nan)
    image[inside] = np.einsum("ij,ij->i", values[corners[inside]], weights[inside])
    return image.reshape(shape), np.array([low + half, high - half])


def _draw_image(ax: Axes, image: Floats, centres: Floats, aspect: float, options: Any) -> Any:
    """``image[i, j]`` at the i-th x and j-th y, between the first and last of ``centres``."""
    first, last = centres
    half = (last - first) / np.subtract(image.shape, 1) / 2
    extent = np.c_[first - half, last + half]
    sides = np.ptp(extent, axis=1) * [1, aspect]
    shape = aspect if max(sides) <= 10 * min(sides) else "auto"
    ax.grid(False)
    layout = {"origin": "lower", "extent": extent.ravel(), "aspect": shape}
    return ax.imshow(image.T, **layout | options)


def _draw_in_space(mesh: Mesh, values: Floats, ax: Any, options: Any) -> tuple[Axes, Any]:
    if len(mesh.cells) > _MOST_DRAWN_CELLS:
        raise ValueError(
            f"{len(mesh.cells):,} cells are too many to draw in space; the limit is "
            f"{_MOST_DRAWN_CELLS:,}. Draw mesh.projector(coarse.vertices) @ values on a coarser "
            "mesh, or on a flat Mesh.grid of longitudes and latitudes."
        )
    ax = style.axes_for(ax, (5.8, 4.6), projection="3d")
    if ax.name != "3d":
        raise ValueError("A mesh in space needs axes made with projection='3d'.")
    kind = Poly3DCollection if mesh.dim == 2 else Line3DCollection
    cells = _coloured_cells(kind, mesh, values, {"antialiased": mesh.dim == 1, **options})
    ax.add_collection3d(cells)
    ax.auto_scale_xyz(*style.thickened(mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)).T)
    ax.set(aspect="equal", zlabel="z")
    ax.locator_params(nbins=4)
    return ax, cells


def _coloured_cells(kind: Any, mesh: Mesh, values: Floats, options: dict[str, Any]) -> Any:
    limits = options.pop("vmin", None), options.pop("vmax", None)
    cells = kind(mesh.vertices[mesh.cells], rasterized=True, **options)
    cells.set(array=values[mesh.cells].mean(axis=1), clim=limits)
    return cells
