"""What the classifier and the GLM share: how rows reach a `GlmFit`."""

from typing import Any, Self

from gmrf.field import GMRF
from gmrf.regression._settings import settings_of
from gmrf.regression.data import Chunks, Coding, Layout, gather, is_lazy
from gmrf.regression.estimators._estimator import LinearEstimator
from gmrf.regression.glm import GlmFit, Outcome


class LaplaceEstimator(LinearEstimator):
    _posterior: GlmFit

    def __init__(
        self,
        prior_var: Any = None,
        prior: GMRF | None = None,
        groups: Any = None,
        fit_intercept: bool = True,
        method: str = "auto",
    ) -> None:
        self.prior_var = prior_var
        self.prior = prior
        self.groups = groups
        self.fit_intercept = fit_intercept
        self.method = method

    def merge(self, other: Self) -> Self:
        """Add the rows of another model, as they were at its mode. This model's prior holds."""
        theirs, coding = self._to_merge(other)
        ours = self._continued(coding, theirs.outcomes)
        return self._adopt_merged(ours.merged(theirs.under(coding)), other)

    def _add(self, afresh: bool, outcomes: Any, X: Any, *columns: Any, **attributes: Any) -> Self:
        """``columns`` are y, the weights, and those that the outcomes name."""

        def read(coding: Coding | None) -> Any:
            layout = Layout(coding, columns=outcomes[0].columns)
            return (Chunks if is_lazy(X) else gather)(X, *columns, layout=layout)

        if self.__sklearn_is_fitted__() and not afresh:
            coding, rows = self._later_rows(X, self._posterior, read)
            self._posterior = self._continued(coding, outcomes).plus(rows)
            return self
        coding, rows = self._first_rows(X, settings := settings_of(self), read)
        found = GlmFit.empty(settings, coding, outcomes).plus(rows)
        if afresh and found.lacking:
            raise ValueError(found.lacking)
        return self._adopt(found, X, **attributes)

    def _continued(self, coding: Coding, outcomes: tuple[Outcome, ...]) -> GlmFit:
        """The fit so far, ready for rows with these levels and outcomes."""
        if not self.__sklearn_is_fitted__():
            return GlmFit.empty(settings_of(self), coding, outcomes)
        if outcomes != self._posterior.outcomes:
            raise ValueError(
                "All rows must have the same family and classes, and an offset or trials only if "
                "the first rows had them. Call fit to start again."
            )
        return self._posterior.under(coding, self._changed(settings_of(self)))

    def _answering(self) -> GlmFit:
        return self._posterior.provisional if self._posterior.lacking else self._posterior
