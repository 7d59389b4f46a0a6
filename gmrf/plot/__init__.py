"""Pictures of fields. Each draws on ``ax``, or on a new figure, and returns the axes."""

from gmrf.plot._band import band
from gmrf.plot._coefficients import coefficients
from gmrf.plot._field import field
from gmrf.plot._graph import graph
from gmrf.plot._matrices import fill, precision_and_covariance, sparsity

__all__ = ["band", "coefficients", "field", "fill", "graph", "precision_and_covariance", "sparsity"]
