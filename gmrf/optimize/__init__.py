"""The evidence maximiser of chains, regression and latent models.

It is Newton's method within a box, made for a few parameters on a logarithmic or logit scale, where
a step of one is large. The curvature is the objective's own, or else is learned by BFGS. Unlike
SciPy's, it steps back from points where the model does not exist, converges below the rounding
noise of the value, and does not crawl after a variance on its way to zero.
"""

from gmrf.optimize._maximize import Maximum, maximize

__all__ = ["Maximum", "maximize"]
