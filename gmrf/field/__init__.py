"""Gaussians in natural parameters and in moments."""

from gmrf.field._constraints import Constraints
from gmrf.field._covariance import Covariance
from gmrf.field._density import Density
from gmrf.field._gmrf import GMRF
from gmrf.field._moments import Moments
from gmrf.field._natural import Natural

__all__ = ["GMRF", "Constraints", "Covariance", "Density", "Moments", "Natural"]
