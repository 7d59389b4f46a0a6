"""``Fit``: what a latent Gaussian model found."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gmrf._cached import cached_property
from gmrf._checks import as_choice, as_count, as_generator, as_level
from gmrf._errors import listing
from gmrf._types import FilePath, Floats, Seed, Sparse
from gmrf.latent._statement import BoundModel
from gmrf.latent.data import as_frame, rows_of
from gmrf.latent.posterior import (
    MixturePosterior,
    Prediction,
    leave_one_out,
    marginal_priors,
    summary,
    without_intercept,
)
from gmrf.latent.terms import Matern, Product, Structure
from gmrf.mesh import Mesh

_LEVEL = 0.95
_SCALES = ("link", "response")


class _SummaryText(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class Fit:
    """A fitted model, from `gmrf.fit`.

    Under ``method="bayes"``, an ``estimate`` and ``sd`` are the posterior's mean and standard
    deviation, over the hyperparameters too, and ``lower`` and ``upper`` are its quantiles.
    Otherwise an estimate is at the maximum, and under "reml" an sd holds the hyperparameters fixed.

    Attributes
    ----------
    method : str
    hyper : Series
        The hyperparameters, by ``"term.parameter"``: posterior medians, or the maximum.
    on_boundary : list of str
        Those whose maximum is at the edge of what is possible, such as a variance of zero.
    log_evidence : float
        Under "bayes", log p(y). Otherwise log p(y | hyper) without ``log_prior``, which for
        Gaussian data under "reml" is the REML log-likelihood.
    loglik, aic : float
        Under "ml": the maximum of the likelihood, and Akaike's criterion.
    posterior : GMRF
        Over the terms' variables and the fixed effects, given ``hyper``. `design` maps it to the
        linear predictor.
    converged : bool
    evaluations : int
        Of the evidence.
    notes : list of str
        What the fit warned about.
    """

    def __init__(self, posterior: MixturePosterior, parts: BoundModel) -> None:
        self._statement, self._observations, self._offsets, model, self._priors = parts
        self._posterior, self._model, self._index = posterior, model, self._statement.table.index
        self._design, self._theta = model.design, (record := posterior.record).theta
        self.formula, self.family = self._statement.formula, model.family.name
        self.method = record.method
        self.hyper, self.posterior = posterior.hyper(), posterior.field
        self.on_boundary = model.names[record.on_boundary].tolist()
        self.log_evidence, self.notes = record.log_evidence, list(record.notes)
        self.converged, self.evaluations = record.converged, record.evaluations
        if self.method == "ml":
            self.loglik, self.aic = self.log_evidence, 2 * (record.estimated - self.log_evidence)

    @cached_property
    def fixed(self) -> pd.DataFrame:
        """``estimate``, ``sd`` and a 95% interval from ``lower`` to ``upper``, by column."""
        return self._posterior.tables(_LEVEL, fixed=True)[0].iloc[
            int(self._model.family.uses_intercept) :
        ]

    @cached_property
    def effects(self) -> dict[str, pd.DataFrame]:
        """For each term, a table like ``fixed`` by level."""
        tables = self._posterior.tables(_LEVEL, fixed=False)
        return {e.name: table for e, table in zip(self._design.effects, tables, strict=True)}

    @cached_property
    def hyper_sd(self) -> pd.Series:
        """Posterior standard deviations of ``hyper``, or standard errors of a maximum.

        They are 0 if held fixed. A standard error is NaN on a boundary, and inf where the data
        cannot tell hyperparameters apart.
        """
        return pd.Series(self._posterior.hyper_sd, index=self._model.names, name="sd")

    def hyper_interval(self, level: float = _LEVEL) -> pd.DataFrame:
        """``lower`` and ``upper`` for each hyperparameter, with equal tails.

        About a maximum it is Wald's interval, on the scale of a logarithm or a logit.
        """
        ends = self._posterior.hyper_interval(as_level(level))
        return pd.DataFrame(ends, index=self._model.names, columns=["lower", "upper"])

    @cached_property
    def priors(self) -> dict[str, Any]:
        """The frozen SciPy distribution of each hyperparameter and fixed effect that has one.

        Where a default is stated for another quantity, such as the gap between two thresholds,
        this is a table of the marginal that it implies. `summary` shows the statement.
        """
        return {} if self._priors is None else marginal_priors(self._priors)

    @property
    def meshes(self) -> dict[str, Mesh]:
        """The mesh of each term that has one."""
        return {e.name: mesh for e in self._design.effects for mesh in _meshes(e.structure)}

    def design(self, new_data: Any = None) -> Sparse:
        """The sparse A for which ``A @ x`` is the linear predictor, without the offset.

        With ``x`` from ``posterior`` it answers joint questions given ``hyper``, such as
        ``posterior.std(W @ A)`` for averages.
        """
        frame = None if new_data is None else as_frame(new_data, "new_data")
        A, fresh = self._design.rows(frame, self._theta)
        if fresh.any():  # a mesh has variables everywhere, though its coarse cells add variance
            fields = [e.name for e in self._design.effects if isinstance(e.structure, Matern)]
            fresh = self._design.rows(frame, self._theta, fields).fresh
        if fresh.any():
            raise ValueError(
                f"The posterior has no variable for the new time or level at "
                f"{rows_of(frame, fresh > 0)}. predict() and sample() handle those. Or add the "
                "rows to the data with a missing response, and fit again."
            )
        return without_intercept(self._model, A).copy()

    def predict(
        self,
        new_data: Any = None,
        *,
        scale: str | None = None,
        level: float = _LEVEL,
        offset: Any = None,
        exclude: Iterable[str] | str = (),
        interval: str = "mean",
        trials: Any = None,
    ) -> pd.DataFrame:
        """``estimate``, ``sd`` and an interval from ``lower`` to ``upper``, for each row.

        Parameters
        ----------
        new_data : DataFrame of pandas or Polars, Arrow table or dict, optional
            By default the fitted table, rows without a response included. It may have future
            times, new levels of an ``iid`` term, and regions that had no data.
        scale : {"link", "response"}, optional
            The linear predictor, which is the default, or the mean that it gives, such as a rate
            or a probability. About a maximum, that is the transformed estimate, with ``sd`` by the
            delta method.
        level : float
            The probability of the interval.
        offset : float, array, Series or column name, optional
            Added to the linear predictor. The fit's own, also one in the formula, is left out of a
            mean, and is the default for an observation.
        exclude : list of str
            Terms to leave out. ``new_data`` then needs no columns for them.
        interval : {"mean", "observation"}
            With "observation", all four columns describe a new response, in its own units.
        trials : int, array, Series or column name, optional
            Of a new binomial response. By default, the fit's column.
        """
        kind = "link" if scale is None else as_choice(scale, "scale", _SCALES)
        level = as_level(level)
        if as_choice(interval, "interval", ("mean", "observation")) == "observation":
            if scale == "link" and not self._model.family.has_units:
                raise ValueError('An observation is on the scale of the response, not "link".')
            kind = "observation"
        elif trials is not None:
            raise ValueError('trials= belongs to interval="observation". A mean is of one trial.')
        return self._prediction(new_data, kind, offset, exclude, trials).table(level)

    def sample(
        self,
        size: int,
        new_data: Any = None,
        scale: str = "link",
        offset: Any = None,
        rng: Seed = None,
        *,
        exclude: Iterable[str] | str = (),
    ) -> Floats:
        """Joint draws of the rows' means, of shape (size, rows). Arguments are as in `predict`.

        Rows at one new level share its effect, and future times follow their process. It costs a
        factorization for each point of the hyperparameters that is drawn.
        """
        size, scale = as_count(size, "size"), as_choice(scale, "scale", _SCALES)
        prediction = self._prediction(new_data, scale, offset, exclude, None)
        return prediction.draws(size, as_generator(rng))

    def simulate(
        self,
        size: int,
        new_data: Any = None,
        offset: Any = None,
        trials: Any = None,
        rng: Seed = None,
        *,
        exclude: Iterable[str] | str = (),
    ) -> Floats:
        """New responses from the draws of `sample`, of shape (size, rows).

        ``offset`` and ``trials`` are the fit's by default, taken from the columns of ``new_data``.
        """
        size = as_count(size, "size")
        prediction = self._prediction(new_data, "observation", offset, exclude, trials)
        return prediction.draws(size, as_generator(rng))

    def _prediction(
        self, new_data: Any, kind: str, offset: Any, exclude: Any, trials: Any
    ) -> Prediction:
        new = None if new_data is None else as_frame(new_data, "new_data")
        frame = pd.DataFrame(index=self._index) if new is None else new
        shift = self._offsets.at(new_data, frame, offset, kind == "observation")
        family = self._observations.at(new_data, frame, trials, kind)
        exclude = () if exclude is None else exclude
        names = [exclude] if isinstance(exclude, str) or not np.iterable(exclude) else list(exclude)
        return Prediction(self._posterior, new, frame.index, names, shift, family, kind)

    def loo(self, rng: Seed = 0) -> pd.DataFrame:
        """Each fitted row as the others predict it, without refitting.

        ``log_density`` is log p(yᵢ | the other rows), whose sum scores the model. ``pit`` is
        P(Y ≤ yᵢ) under that prediction, and is uniform if the model is right. For a count or a
        censored time it is drawn from the step that yᵢ covers, by ``rng``. About a maximum, the
        hyperparameters keep their values.
        """
        log_density, (below, above) = self._left_out
        pit = below + as_generator(rng).random(len(below)) * (above - below)
        rows = self._observations.rows
        if len(alone := np.flatnonzero(np.isnan(log_density))):
            warnings.warn(
                f"The other rows cannot predict rows {listing(rows[alone])}, which alone determine "
                "an effect with a flat prior. They are NaN.",
                stacklevel=2,
            )
        return pd.DataFrame({"log_density": log_density, "pit": pit.clip(0, 1)}, index=rows)

    @cached_property
    def _left_out(self) -> tuple[Floats, Floats]:
        return leave_one_out(self._posterior, pit=True)

    @cached_property
    def _left_out_density(self) -> Floats:
        return (vars(self).get("_left_out") or leave_one_out(self._posterior, pit=False))[0]

    def summary(self) -> _SummaryText:
        """The model, its estimates, its priors and its notes, as text."""
        return _SummaryText(summary(self, self._posterior, self._priors, len(self._index)))

    def save(self, path: FilePath) -> None:
        """Write to exactly this path, for ``gmrf.load``. A failure leaves an old file whole.

        The file holds the columns that the model uses, and no code: a custom term or family is
        refused, and so is a formula with a function that is not on a fixed list.
        """
        from gmrf.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return f"<Fit of {self.formula!r}, {self.family}, log evidence {self.log_evidence:.3f}>"


def _meshes(structure: Structure) -> list[Mesh]:
    if isinstance(structure, Product):
        return [mesh for part in structure.parts for mesh in _meshes(part)]
    return [structure.mesh] if isinstance(structure, Matern) else []
