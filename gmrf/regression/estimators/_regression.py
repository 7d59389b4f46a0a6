"""``BayesianRegression``."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from gmrf._checks import as_count, as_flag
from gmrf._types import Floats, MatrixLike, Seed
from gmrf.field import GMRF
from gmrf.regression._posterior import Posterior
from gmrf.regression._prior import Prior
from gmrf.regression._removal import check_removal
from gmrf.regression._robust import RobustPosterior, fit_robustly
from gmrf.regression._settings import Settings, settings_of
from gmrf.regression._targets import MultiPosterior, check_targets, targets_of
from gmrf.regression.data import (
    Batch,
    Chunks,
    Coding,
    Layout,
    Statistics,
    Store,
    gather,
    is_lazy,
    summarize,
)
from gmrf.regression.estimators._estimator import LinearEstimator


class BayesianRegression(RegressorMixin, LinearEstimator):
    """Linear regression with a Gaussian prior: y = Xθ + N(0, noise_var).

    Each row adds xxᵀ/σ² to the posterior's P and xy/σ² to its J, so rows may come in any batches.
    X may be dense, sparse, or a table of pandas, Polars or Arrow, whose categorical and text
    columns are one-hot coded. y may have a column for each of several targets. Results are computed
    when they are first read.

    Parameters
    ----------
    prior_var : float, array or mapping, optional
        The variance of each coefficient, or what multiplies the covariance of ``prior``: one in
        all, one a column, or some by group. ``inf`` is a flat prior. What is not given is learned,
        by maximising the evidence.
    noise_var : float, optional
        By default it is learned too.
    prior : GMRF, optional
        Any field with one variable for each numeric column, matched by label to a DataFrame's.
    fit_intercept : bool
        The intercept has a flat prior.
    forgetting : float in (0, 1]
        Each new row multiplies the weights of all earlier ones by this. The prior keeps its own.
    noise_df : float, optional
        Student-t noise with these degrees of freedom and squared scale ``noise_var``; ``fit`` only.
    method : {"auto", "direct", "iterative"}
        A Cholesky factor, or conjugate gradients. "auto" takes the cheaper one, and factorizes
        later if a result needs it.
    groups : "each", sequence or mapping, optional
        A label for each column. Each group has its own prior variance, and "each" makes every
        column a group. By default each column of ids is one, and the rest are one more.

    Examples
    --------
    >>> model = BayesianRegression(prior_var=1.0, noise_var=1.0, fit_intercept=False)
    >>> model.fit([[1.0], [1.0]], [2.0, 4.0]).coef_
    array([2.])
    >>> model.partial_fit([[1.0]], [6.0]).predict([[2.0]], return_std=True, include_noise=False)
    (array([6.]), array([1.]))
    """

    _posterior: Posterior

    def __init__(
        self,
        prior_var: Any = None,
        noise_var: float | None = None,
        prior: GMRF | None = None,
        fit_intercept: bool = True,
        forgetting: float = 1.0,
        noise_df: float | None = None,
        method: str = "auto",
        groups: Any = None,
    ) -> None:
        self.prior_var = prior_var
        self.noise_var = noise_var
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.forgetting = forgetting
        self.noise_df = noise_df
        self.method = method
        self.groups = groups

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.noise_df is None
        return tags

    # Rows in and out

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start again from these rows. A weight counts as that many copies of its row.

        Dask arrays and DataFrames are reduced a chunk at a time, on Dask's current scheduler.
        """
        posterior = self._first(X, y, sample_weight)
        if not (posterior.store.reduced.weight or posterior.store.holds_every_row):
            raise ValueError("There are no rows to fit, or every sample_weight is zero.")
        return self._adopt(posterior, X)

    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows. Any batches give the result of one ``fit``.

        With the variances given, the next read pays half a solve for each of a few new rows, or
        a few solves under forgetting. Otherwise, or with a new id, it factorizes again.
        """
        settings = self._settings_for("partial_fit")
        if not self.__sklearn_is_fitted__():
            return self._adopt(self._first(X, y, sample_weight), X)
        ours = self._current(settings)
        coding, rows = self._more_rows(X, y, ours, lambda c: _read(X, y, sample_weight, c))
        self._posterior = _plus(ours.under(coding), rows)
        return self

    def merge(self, other: "BayesianRegression") -> Self:
        """Add the rows of another model, which is left as it was. This model's prior holds."""
        theirs, coding = self._to_merge(other)
        settings, _ = (model._settings_for("merge", ordered=True) for model in (self, other))
        if not self.__sklearn_is_fitted__():
            return self._adopt_merged(theirs.like(settings, theirs.store, coding), other)
        check_targets(ours := self._current(settings).under(coding), theirs.targets)
        return self._adopt_merged(ours.on(ours.store.merged(theirs.store_under(coding))), other)

    def remove(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take back rows that were added, with the weights that they had.

        Rows so large that they rounded the others away are refused, and the model keeps them.
        """
        ours = self._current(self._settings_for("remove", ordered=True))
        after = ours.on(ours.store.minus(self._fitted_rows(X, y, sample_weight)))
        check_removal(ours, after)
        self._posterior = after
        return self

    # Questions

    def predict(self, X: MatrixLike, return_std: bool = False, include_noise: bool = True) -> Any:
        """The mean at each row, or ``(mean, std)`` with variance noise_var + xᵀP⁻¹x.

        ``include_noise=False`` leaves noise_var out, for the uncertainty of the mean itself.
        """
        return_std = as_flag(return_std, "return_std")
        noise = as_flag(include_noise, "include_noise")
        posterior, X, unseen = self._design(X)
        mean = self._each(lambda part: part.predict(X), posterior, axis=1)
        if not return_std:
            return mean
        var = self._each(lambda part: part.var(X, unseen) + noise * part.noise, posterior, axis=1)
        return mean, np.sqrt(var)

    def estimate_predict_std(
        self, X: MatrixLike, samples: int = 100, rng: Seed = None, include_noise: bool = True
    ) -> tuple[Floats, Floats]:
        """The ``std`` of `predict` for any number of rows, as ``(estimate, standard_error)``.

        Each sample costs a solve, and serves all the rows. If a factor is at hand or quick to
        make, the estimate is exact and the error zero.
        """
        samples, noise = as_count(samples, "samples", 2), as_flag(include_noise, "include_noise")
        posterior, X, unseen = self._design(X)

        def estimate(part: Posterior) -> Floats:
            var, error = part.estimate_var(X, unseen, samples, rng)
            std = np.sqrt(var + noise * part.noise)
            return np.array([std, error / np.where(std > 0, 2 * std, 1)])

        std, error = self._each(estimate, posterior, axis=2)
        return std, error

    def predict_loo(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        return_std: bool = False,
        include_noise: bool = True,
    ) -> Any:
        """For rows that were fitted: what ``predict`` would give at each, had it been left out.

        Exact at the fitted variances: y − (y − ŷ) / (1 − h), with leverage h = w xᵀP⁻¹x / σ².
        """
        return_std = as_flag(return_std, "return_std")
        noise = as_flag(include_noise, "include_noise")
        self._settings_for("predict_loo", ordered=True)
        rows = self._fitted_rows(X, y, sample_weight)
        columns = iter(rows.y.reshape(len(rows.y), -1).T)

        def leave_out(part: Posterior) -> Floats:
            mean, forms = part.leave_one_out(Batch(rows.X, next(columns), rows.weights))
            return np.array([mean, np.sqrt(part.noise * (forms + noise))] if return_std else [mean])

        found = self._each(leave_out, axis=2)
        return tuple(found) if return_std else found[0]

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions, averaged over any targets. Rows are paired as in ``fit``."""
        ours, given = self._with_rows, (X, y, sample_weight)
        _, rows = self._more_rows(X, y, ours, lambda _: _read(*given, ours.coding, False))
        mean = self._each(lambda part: part.predict(rows.X), axis=1)
        return float(r2_score(rows.y, mean, sample_weight=rows.weights))

    @property
    def noise_var_(self) -> Any:
        """As given, or learned."""
        return self._each(lambda part: part.noise)

    @property
    def noise_var_error_(self) -> Any:
        """The standard error that trace estimates leave in it; zero without them."""
        return self._each(lambda part: part.variances.noise_error)

    @property
    def row_weights_(self) -> Floats:
        """With ``noise_df``: what multiplied each row's weight. Outliers have small values."""
        posterior = self._fitted
        if not isinstance(posterior, RobustPosterior):
            raise AttributeError("row_weights_ exists only after a fit with noise_df.")
        return posterior.row_weights.copy()

    # State and checks

    @property
    def _with_rows(self) -> Posterior:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This model has no rows yet. Call fit or partial_fit first.")
        return self._posterior

    def _before_rows(self, settings: Settings, coding: Coding, prior: Prior) -> Posterior:
        return Posterior(settings, Store(Statistics.empty(prior.d, False)), coding, prior)

    def _first(self, X: Any, y: Any, sample_weight: Any) -> Posterior:
        settings = settings_of(self)
        coding, rows = self._first_rows(X, settings, lambda c: _read(X, y, sample_weight, c))
        targets = targets_of(y, rows)
        if settings.noise_df is not None:
            if not isinstance(rows, Batch) or targets is not None:
                raise ValueError(
                    "noise_df reweights the rows many times, so they must be in memory, and y "
                    "must be one target."
                )
            return fit_robustly(settings, rows, coding)
        sums = Statistics.empty(coding.width + len(targets or ()), settings.fit_intercept)
        start = (MultiPosterior if targets else Posterior)(
            settings, Store(sums, settings.forgetting), coding
        )
        start.targets = targets
        return _plus(start, rows)

    def _current(self, settings: Settings) -> Posterior:
        """The posterior, under any parameters that were set since."""
        old = self._with_rows
        if self._changed(settings) is None:
            return old
        store = old.store
        if settings.forgetting != store.forgetting:
            store = Store.of(store.statistics, settings.forgetting)
        return old.like(settings, store, old.coding)

    def _more_rows(self, X: Any, y: Any, ours: Posterior, read: Any) -> tuple[Coding, Any]:
        coding, rows = self._later_rows(X, ours, read)
        check_targets(ours, targets_of(y, rows))
        return coding, rows

    def _fitted_rows(self, X: Any, y: Any, sample_weight: Any) -> Batch:
        """Rows in memory that the model is said to have."""
        ours = self._with_rows
        coding, rows = self._more_rows(X, y, ours, lambda c: _read(X, y, sample_weight, c, False))
        if coding is ours.coding:
            return rows
        X = rows.X[:, ours.coding.places_in(coding)].sorted_indices()
        if X.nnz < rows.X.nnz:
            raise ValueError("These rows cannot all have been added: some have an id that is new.")
        return rows._replace(X=X)

    def _settings_for(self, action: str, ordered: bool = False) -> Settings:
        """The present ones. Refuses what has no exact meaning under them, or under the fitted."""
        settings = settings_of(self)
        fitted = self._posterior.settings if self.__sklearn_is_fitted__() else settings
        if settings.noise_df is not None or fitted.noise_df is not None:
            raise ValueError(
                f"{action} has no exact meaning with noise_df, because each row's weight depends "
                "on all the other rows. Call fit on the rows that you want."
            )
        if ordered and min(settings.forgetting, fitted.forgetting) < 1:
            raise ValueError(
                f"{action} has no exact meaning with forgetting, because a row's weight depends on "
                "its place in the stream. Use forgetting=1 and sample_weight."
            )
        return settings


def _read(X: Any, y: Any, weights: Any, coding: Coding | None, lazily: bool = True) -> Any:
    return (Chunks if lazily and is_lazy(X) else gather)(X, y, weights, layout=Layout(coding, True))


def _plus(posterior: Posterior, rows: Batch | Chunks) -> Posterior:
    if isinstance(rows, Batch):
        return posterior.plus(rows)
    return posterior.on(summarize(rows, posterior.store))
