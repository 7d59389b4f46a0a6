"""What the three estimators share: their features, and the questions about coefficients."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from gmrf._checks import as_count, as_generator, require_type
from gmrf._types import FilePath, Floats, MatrixLike, Seed
from gmrf.field import GMRF
from gmrf.regression._posterior import Posterior
from gmrf.regression._prior import Prior
from gmrf.regression._settings import Settings, settings_of
from gmrf.regression.data import (
    Coding,
    Unseen,
    as_design,
    check_columns,
    check_features,
    coding_of,
    columns_of,
    header_of,
    record_features,
    shifted,
    width_of,
)


class LinearEstimator(BaseEstimator):
    """``_posterior`` has settings, a coding, a prior, and a part for each target or class."""

    _posterior: Any
    prior: GMRF | None
    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_posterior" in self.__dict__

    # Questions

    def sample_coef(self, size: int | None = None, rng: Seed = None) -> Floats:
        """Joint posterior draws of ``coef_``, followed by ``intercept_`` if there is one.

        The shape is (k,) or (size, k), with k the number of coefficients plus one for the
        intercept. Several targets, or three or more classes, add an axis before the last.
        """
        generator, posterior = as_generator(rng), self._fitted
        draws = self._each(lambda part: part.sample(size, generator), posterior, axis=-2)
        if self._holds_intercept(posterior):
            return np.concatenate([draws, np.zeros((*draws.shape[:-1], 1))], axis=-1)
        return draws

    def sample_predict(self, X: MatrixLike, size: int | None = None, rng: Seed = None) -> Floats:
        """Joint draws of the expected response at each row, as Thompson sampling needs them.

        The shape is (rows,) or (size, rows), and then any targets or classes. An id that was never
        seen is drawn from its prior, once for all of its rows.
        """
        count, generator = 1 if size is None else as_count(size, "size"), as_generator(rng)
        posterior, X, unseen = self._design(X)

        def draw(part: Posterior) -> Floats:
            coef, d = part.sample(count, generator).T, X.shape[1]
            eta = X @ coef[:d] + coef[d:].sum(axis=0)
            if unseen is not None:
                std = np.sqrt(part.unseen_variances(unseen))[:, None]
                eta += unseen.X @ (std * generator.standard_normal((len(std), count)))
            return eta.T

        draws = self._response(self._each(draw, posterior, axis=-1), posterior)
        return draws[0] if size is None else draws

    def estimate_coef_std(self, samples: int = 100, rng: Seed = None) -> tuple[Floats, Floats]:
        """``coef_std_`` without a factor, as ``(estimate, standard_error)``.

        Each Rao-Blackwellised sample costs a solve. With a factor it is exact, and the error zero.
        """
        std, error = self._each(lambda part: np.array(part.estimate_coef_std(samples, rng)), axis=1)
        return self._shaped(std), self._shaped(error)

    def design_matrix(self, X: MatrixLike) -> Any:
        """The rows A for which ``posterior_.mean(A)`` is the linear predictor at X.

        Ids are coded, ``x_offset_`` is subtracted, and a column of ones comes last. An id that
        was never seen has no column.
        """
        posterior, X, _ = self._design(X)
        return shifted(X, posterior.parts[0].x_offset, posterior.settings.fit_intercept).copy()

    @property
    def coef_(self) -> Floats:
        """The posterior mode of the coefficients, in the order of ``coef_names_``."""
        return self._shaped(self._each(lambda part: part.coef))

    @property
    def coef_std_(self) -> Floats:
        """Their posterior standard deviations. Reading them factorizes, if the fit did not."""
        return self._shaped(self._each(lambda part: part.coef_std()))

    @property
    def coef_names_(self) -> list[Any]:
        """A numeric column's name or position, and ``(column, level)`` for each level of an id."""
        return self._fitted.prior.columns.tolist()

    @property
    def intercept_(self) -> Any:
        """The linear predictor at x = 0."""
        return self._shaped(self._each(lambda part: part.intercept))

    @property
    def prior_var_(self) -> Any:
        """As given, or learned. With groups it is a Series, or a DataFrame with a row a target."""
        return self._by_group(self._each(lambda part: part.variances.prior))

    @property
    def prior_var_error_(self) -> Any:
        """The standard error that trace estimates leave in ``prior_var_``; zero without them."""
        zeros = np.zeros_like
        return self._by_group(
            self._each(lambda p: p.variances.prior_error + zeros(p.variances.prior))
        )

    @property
    def log_evidence_(self) -> Any:
        """log p(y), with density 1 in flat directions.

        For Student-t noise it is a lower bound, and for a GLM Laplace's approximation.
        """
        return self._each(lambda part: part.log_evidence())

    @property
    def posterior_(self) -> Any:
        """The coefficients by name and then "intercept", as a GMRF or a list of one a target.

        If ``x_offset_`` is not zero, the last is instead "level", the linear predictor there.
        """
        first, *others = self._fitted.parts
        fields = [first.field, *(part.field_at(first.x_offset) for part in others)]
        return fields if others else first.field

    @property
    def x_offset_(self) -> Floats:
        """Zero, but for the mean of any column that ``posterior_`` shifts to keep its digits."""
        return self._fitted.parts[0].x_offset.copy()

    @property
    def method_(self) -> str:
        """The method that ran: "direct" or "iterative"."""
        return self._fitted.parts[0].method

    def save(self, path: FilePath) -> None:
        """Write to exactly this path. What ``gmrf.load`` reads back goes on taking rows."""
        from gmrf.storage import save

        save(self, path)

    # For each estimator to fill in

    def _before_rows(self, settings: Settings, coding: Coding, prior: Prior) -> Any:
        """What stands for ``_posterior`` when there is only the prior."""
        raise NotImplementedError

    def _response(self, eta: Floats, posterior: Any) -> Floats:
        return eta

    def _shaped(self, values: Any) -> Any:
        return values

    # State and checks

    @property
    def _fitted(self) -> Any:
        return self._answering() if self.__sklearn_is_fitted__() else self._prior_alone(None)

    def _answering(self) -> Any:
        """What answers for a model that has rows."""
        return self._posterior

    def _holds_intercept(self, answering: Any) -> bool:
        """Whether there is one, but it is held at zero until some rows determine it."""
        options = self._posterior.settings if self.__sklearn_is_fitted__() else self
        return options.fit_intercept and not answering.settings.fit_intercept

    def _prior_alone(self, header: Any) -> Any:
        """Before any rows, a prior that is known in full answers, with an intercept of zero."""
        advice = "This model has no rows yet. Call fit or partial_fit first."
        if not isinstance(self.prior, GMRF):
            raise NotFittedError(advice)
        try:
            settings = settings_of(self)._replace(fit_intercept=False)
        except (TypeError, ValueError) as error:
            raise NotFittedError(f"{advice} {error}") from None
        coding = Coding(
            columns_of(
                header, len(self.prior) if header is None else width_of(header), settings.prior
            )
        )
        if (prior := Prior(settings, coding)).learns:
            raise NotFittedError(f"{advice} To predict from the prior alone, give every variance.")
        return self._before_rows(settings, coding, prior)

    def _each(self, read: Callable[[Any], Any], posterior: Any = None, axis: int = 0) -> Any:
        """``read`` of the only part, or of each, stacked."""
        parts = (posterior or self._fitted).parts
        return read(parts[0]) if len(parts) == 1 else np.stack([*map(read, parts)], axis)

    def _by_group(self, values: Any) -> Any:
        if (groups := self._fitted.prior.groups) is None:
            return values if np.ndim(values) else float(values)
        import pandas as pd

        if values.ndim == 1:
            return pd.Series(values, groups.names.to_index(), copy=True)
        rows = self.classes_ if hasattr(self, "classes_") else self._fitted.targets.to_index()
        return pd.DataFrame(values, rows, groups.names.to_index())

    def _first_rows(self, X: Any, settings: Settings, read: Callable[[Coding | None], Any]) -> Any:
        """The coding of the first rows, and ``read`` of it."""
        if (header := header_of(X)) is not None:
            coding = coding_of(X, columns_of(header, width_of(header), settings.prior))
            return coding, read(coding)
        rows = read(None)
        return Coding(columns_of(None, width_of(getattr(rows, "X", X)))), rows

    def _later_rows(self, X: Any, ours: Any, read: Callable[[Coding], Any]) -> Any:
        """The coding with any new levels, and ``read`` of it, if X has the model's features."""
        names, header = ours.prior.features, header_of(X)
        if header is not None:  # first, because a wrong name explains more than what it led to
            check_features(self, names, header)
        rows = read(coding := coding_of(X, names, ours.coding))
        if header is None:
            check_features(self, names, getattr(rows, "X", X))
        return coding, rows

    def _design(self, X: Any) -> tuple[Any, Any, Unseen | None]:
        """The posterior, the numbers of X, and its ids that the posterior has not seen."""
        header, fitted = header_of(X), self.__sklearn_is_fitted__()
        posterior = self._answering() if fitted else self._prior_alone(header)
        names = posterior.prior.features
        if header is not None and fitted:
            check_features(self, names, header)
        X, unseen = as_design(X, 0, posterior.coding)
        if header is None:
            check_features(self, names, X)
        if X.shape[1] != posterior.prior.d:
            raise ValueError(
                f"The prior has {len(names):,} variables, but X has {X.shape[1]:,} columns."
            )
        return posterior, X, unseen if unseen and len(unseen.source) else None

    def _adopt(self, posterior: Any, X: Any, **attributes: Any) -> Self:
        """In one assignment, so that an interrupt cannot leave new names beside old rows."""
        after = object.__new__(type(self))
        after.__dict__ = self.__dict__ | {"_posterior": posterior} | attributes
        record_features(after, header_of(X), len(posterior.coding.columns))
        self.__dict__ = after.__dict__
        return self

    def _changed(self, settings: Settings) -> Settings | None:
        """The present ``settings``, if any was set since the last rows."""
        old = self._posterior.settings
        if settings.fit_intercept != old.fit_intercept:
            raise ValueError("fit_intercept has changed since the first rows. Call fit again.")
        return None if settings.same_model(old) else settings

    def _to_merge(self, other: Any) -> tuple[Any, Coding]:
        """The other model's posterior, and a coding for the rows of both."""
        require_type(other, type(self), f"merge needs another {type(self).__name__}")
        if not other.__sklearn_is_fitted__():
            raise NotFittedError("The other model has no rows yet. Call fit or partial_fit first.")
        theirs = other._posterior
        if theirs.settings.fit_intercept != self.fit_intercept:
            raise ValueError("merge needs both models to have the same fit_intercept.")
        if not self.__sklearn_is_fitted__():
            return theirs, theirs.coding
        ours = self._posterior
        names = ours.prior.features, theirs.prior.features
        unnamed = any(labels.is_default for labels in names)
        check_columns(*((ours.coding.columns, theirs.coding.columns) if unnamed else names))
        return theirs, ours.coding.joined(theirs.coding)

    def _adopt_merged(self, posterior: Any, other: "LinearEstimator") -> Self:
        names = {"n_features_in_", "feature_names_in_", "classes_"} & vars(other).keys()
        theirs = {} if self.__sklearn_is_fitted__() else {name: vars(other)[name] for name in names}
        self.__dict__ |= theirs | {"_posterior": posterior}
        return self
