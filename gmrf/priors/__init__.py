"""Standard models, each as a zero-mean ``GMRF``. Intrinsic ones know their null space."""

from gmrf.priors._areal import car, icar, leroux, sar
from gmrf.priors._combine import kron, stack
from gmrf.priors._matern import matern
from gmrf.priors._stationary import ar, iid, ornstein_uhlenbeck
from gmrf.priors._walks import random_walk, seasonal

__all__ = [
    "ar",
    "car",
    "icar",
    "iid",
    "kron",
    "leroux",
    "matern",
    "ornstein_uhlenbeck",
    "random_walk",
    "sar",
    "seasonal",
    "stack",
]
