"""Latent Gaussian models: a field seen through counts or measurements, with unknown variances."""

from gmrf.latent._fit import fit
from gmrf.latent._laplace import laplace
from gmrf.latent._result import Fit

__all__ = ["Fit", "fit", "laplace"]
