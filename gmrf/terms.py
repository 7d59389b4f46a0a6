"""The random effects of `gmrf.fit`.

Each term takes these keywords:

name : str, optional
    Its key in the results. By default, its column.
slope : str, optional
    A numeric column that multiplies it.
var, and any other hyperparameter : float, optional
    A value to hold it at. By default it is estimated.
"""

from gmrf.latent._areal import bym2, car, icar, iid
from gmrf.latent._custom import custom
from gmrf.latent._interaction import interaction
from gmrf.latent._matern import matern
from gmrf.latent._series import ar, seasonal
from gmrf.latent._term import Term
from gmrf.latent._walk import random_walk

__all__ = [
    "Term",
    "ar",
    "bym2",
    "car",
    "custom",
    "icar",
    "iid",
    "interaction",
    "matern",
    "random_walk",
    "seasonal",
]
