"""Parametric priors that take their precision from a `GMRF`."""

from collections.abc import Callable, Sequence

import numpy as np

from gmrf._types import Floats
from gmrf.field import GMRF
from gmrf.inference import Derivative, FieldBuilder, Parameter, ParametricPrior, Precision
from gmrf.linalg import Symmetric

# For an analytic f, Im f(x + ih) / h is f′(x) with nothing cancelling, so h can be negligible.
COMPLEX_STEP = 1e-30
_STEP = 1e-5  # of a central difference, near the cube root of the rounding error


def derivative_of(field: GMRF, slope: Symmetric, logdet: float | None = None) -> Derivative:
    """From ∂Q alone, by ∂ log det Q = tr(Q⁻¹∂Q)."""
    covariance, matrix = field._density.covariance, slope.to_scipy()
    if logdet is None:
        logdet = float((covariance.entries_on(slope.pattern) * slope.values).sum())
    return Derivative(slope.values, logdet, lambda X: covariance.solve(matrix @ X))


class FixedPrior(ParametricPrior):
    """An unconstrained field of mean zero, as a prior with no parameter."""

    def __init__(self, field: GMRF) -> None:
        natural = field._natural
        self.pattern = natural.matrix.pattern
        self._precision = Precision(natural.matrix.values, field.logdet())
        if natural.null is not None:
            self.null = natural.null.tocsr()

    def precision(self, theta: Floats) -> Precision:
        return self._precision


class FunctionPrior(ParametricPrior):
    """The field ``build(**hyper)``, with derivatives by differences. ``first`` is at the start."""

    def __init__(self, build: Callable[..., GMRF], parameters: Sequence[Parameter]) -> None:
        self._build, self.parameters = FieldBuilder(build, parameters), parameters
        self._free = np.array([p.fixed is None for p in parameters], bool)
        self.first = self._build.first
        natural = self.first._natural
        # A start such as rho = 0 may hide entries that any other value fills.
        self.pattern = natural.matrix.plus(self._field(self.start + _STEP * self._free).P).pattern
        if natural.null is not None:
            self.null = natural.null.tocsr()
        if (constraints := self.first._density.covariance.constraints) is not None:
            self.constraints = constraints.A.tocsr()

    def _field(self, theta: Floats) -> GMRF:
        field = self._build(theta)
        if not field._natural.has_zero_mean:
            raise ValueError("build must return a field with mean zero. Pass a mean as offset=.")
        return field

    def _placed(self, theta: Floats) -> tuple[GMRF, Floats]:
        matrix = (field := self._field(theta))._natural.matrix.on(self.pattern)
        if matrix.pattern is not self.pattern:
            raise ValueError("build must keep the same labels and neighbours at every call.")
        return field, matrix.values

    def precision(self, theta: Floats) -> Precision:
        (field, values), derivatives = self._placed(theta), []
        for step, free in zip(_STEP * np.eye(len(theta)), self._free, strict=True):
            slope = np.zeros(len(values))
            if free:
                above, below = (self._placed(theta + side)[1] for side in (step, -step))
                slope = (above - below) / (2 * _STEP)
            change = Symmetric(self.pattern, slope)
            derivatives.append(derivative_of(field, change, None if free else 0))
        return Precision(values, field.logdet(), derivatives)
