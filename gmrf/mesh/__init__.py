"""Meshes of segments, triangles or tetrahedra, on which a continuous field is piecewise linear."""

from gmrf.mesh._around import default_size
from gmrf.mesh._domains import diameter, nearest_distance
from gmrf.mesh._globe import on_globe, unwrapped
from gmrf.mesh._grid import Grid, product_vertices
from gmrf.mesh._mesh import Mesh
from gmrf.mesh._points import LONLAT, coordinate_system, coordinates_of

__all__ = ["Mesh"]
