"""Bayesian linear regression, as sparse information updates."""

from gmrf.regression._estimator import BayesianRegression

__all__ = ["BayesianRegression"]
