"""A fitted latent model: its statement, to be bound to its table again, and its results."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gmrf._config import ENGINES, config
from gmrf._types import Floats
from gmrf.field import GMRF, MOST_PROBES
from gmrf.inference import SCORES, Groups, as_family
from gmrf.latent import (
    Fit,
    FitRecord,
    Journal,
    MixturePosterior,
    MonteCarloError,
    Statement,
    bound,
    plain,
)
from gmrf.linalg import as_symmetric
from gmrf.storage._record import Description, Record, reread
from gmrf.storage._terms import describe_mesh, describe_term, restore_mesh, restore_term
from gmrf.storage._values import (
    describe_index,
    describe_value,
    describe_vector,
    refusing,
    restore_index,
    restore_value,
    restore_vector,
)

_SAME = 1e-6  # relative: another machine rounds otherwise, and another model differs by far more
_METHODS = "bayes", "ml", "reml"
_AS_COLUMN = "Compute it as a column of the data, and fit again."


def describe(fit: Fit) -> Description:
    statement, posterior = fit._statement, fit._posterior
    journal, evidence = statement.journal, posterior.model.evidence
    if journal.foreign:
        raise ValueError(f"This fit cannot be saved. {journal.foreign[0]} {_AS_COLUMN}")
    description = {
        "formula": statement.formula,
        "variables": _named(journal.variables, "The formula's {}", _AS_COLUMN),
        "table": _describe_table(statement.table),
        "terms": list(map(describe_term, statement.terms)),
        "meshes": list(map(describe_mesh, journal.meshes)),
        "family": statement.family.name,
        "options": _named(statement.family.options, "The family's {}", "Use a built-in family."),
        "offset": _named({"offset": statement.offset}, "{}", "Pass an array."),
        "priors": [_describe_prior(*item) for item in statement.priors.items()],
        "log_prior": statement.log_prior is not None,
        "engine": evidence.engine,
        "probes": evidence.probes,
        "error": evidence.error and evidence.error._asdict(),
        "P": fit.posterior.P.T,
        "mean": fit.posterior.mean(),
        **posterior.record._replace(hyper_sd=posterior.hyper_sd)._asdict(),
        "on_boundary": posterior.record.on_boundary.astype(np.uint8),
        "check": _fingerprint(posterior),
    }
    try:
        restore(reread(description), None)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"This fit would not load again: {error} If a graph or an array has changed since the "
            "fit, fit again."
        ) from None
    return description


def _named(values: Any, what: str, advice: str) -> list[Description]:
    parts = []
    for name, value in values.items():
        with refusing(what.format(repr(name)), advice):
            parts.append({"name": name, **describe_value(value)})
    return parts


def _by_name(record: Record, key: str) -> dict[str, Any]:
    return {part.text("name"): restore_value(part) for part in record.records(key)}


def _describe_table(table: pd.DataFrame) -> Description:
    columns = []
    for name, values in table.items():
        with refusing(f"The column {name!r}", "Convert it to text or numbers."):
            columns.append({"name": describe_value(name), **describe_vector(plain(values))})
    with refusing("The table's index", "Call .reset_index(drop=True) before the fit."):
        return {"index": describe_index(table.index), "columns": columns}


def _restore_table(record: Record) -> pd.DataFrame:
    index, columns = restore_index(record.record("index")), record.records("columns")
    table = pd.DataFrame({k: restore_vector(part, len(index)) for k, part in enumerate(columns)})
    names = pd.Index([restore_value(part.record("name")) for part in columns], tupleize_cols=False)
    return table.set_axis(index).set_axis(names, axis=1)


def _describe_prior(name: str, frozen: Any) -> Description:
    family = getattr(frozen, "dist", None)
    own = getattr(stats, kind := str(getattr(family, "name", "")), None)
    if not isinstance(own, stats.rv_continuous) or type(own) is not type(family):
        raise ValueError(f"priors[{name!r}] cannot be saved: it is not one of scipy.stats' own.")
    return {"name": name, "family": kind, **describe_value((frozen.args, frozen.kwds))}


def _restore_prior(record: Record) -> Any:
    family = vars(stats).get(record.text("family"))
    record.require(isinstance(family, stats.rv_continuous), "family", "be in scipy.stats")
    arguments, keywords = restore_value(record)
    return family.freeze(*arguments, **keywords)  # type: ignore[union-attr]


def _fingerprint(posterior: MixturePosterior) -> Floats:
    """Numbers that change with any part of the model: its design, prior, data and family."""
    model, x = posterior.model, posterior.field.mean()
    evidence, (first, own) = model.evidence, model.split(posterior.record.theta)
    eta = evidence.gram.A @ (x - model.origin) + evidence.newton.offset
    misfit = np.abs(model.family.log_density(eta, own)).sum()
    precision = np.abs(evidence.prior.precision(first).values)
    weighted = [v @ (2 + np.sin(np.arange(len(v)))) for v in (np.abs(eta), precision)]
    return np.array([*weighted, misfit, *model.values(posterior.record.theta)])


def restore(record: Record, engine: str | None) -> Fit:
    meshes = list(map(restore_mesh, record.records("meshes")))
    table, method = _restore_table(record.record("table")), record.choice("method", _METHODS)
    statement = Statement(
        record.text("formula"),
        table,
        list(map(restore_term, record.records("terms"))),
        as_family(record.text("family"), **_by_name(record, "options")),
        _by_name(record, "offset").get("offset"),
        {part.text("name"): _restore_prior(part) for part in record.records("priors")},
        _unknown_log_prior if record.flag("log_prior") else None,
        Journal(True, _by_name(record, "variables"), meshes),
    )
    engine = engine or record.choice("engine", ENGINES)
    with config(engine=engine):
        parts = bound(statement, table, dict(statement.journal.variables), method)
    model, evidence = parts.model, parts.model.evidence
    evidence.probes = record.integer("probes", 1, MOST_PROBES)
    if error := record.optional(record.record, "error"):
        sizes = error.number("estimates"), error.number("value")
        evidence.error = MonteCarloError(error.integer("probes"), *sizes)

    found, n = _restore_record(record, method, parts.model), model.design.n
    prior = evidence.prior_at(found.theta)
    matrix, x = as_symmetric(record.unchecked_sparse("P", n, n)), record.floats("mean", (n,))
    natural = prior.updated(matrix.on(evidence.gram.pattern), matrix.to_scipy() @ x)
    posterior = MixturePosterior(
        model, found, GMRF._solved(natural, evidence.covariance(natural), x)
    )
    expected = _fingerprint(posterior)
    if not np.allclose(record.array("check", expected.shape), expected, _SAME, 0, equal_nan=True):
        raise ValueError("its formula, terms and table do not give the model that was fitted.")
    return Fit(posterior, parts)


def _unknown_log_prior(hyper: pd.Series) -> float:
    """Stands for the user's function. Its effect is in the stored results, and nothing calls it."""
    return 0.0


def _restore_record(record: Record, method: str, model: Any) -> FitRecord:
    k, weights, design = len(model.parameters), record.floats("weights", (None,)), model.design
    record.require(
        weights.min(initial=1) >= 0 and np.isclose(weights.sum(), 1), "weights", "sum to 1"
    )
    sites = record.optional(record.floats, "sites", (len(weights) + 1, None, None))
    fits = sites is None or not sites.size or sites.shape[1:] == (2, len(model.family.y))
    record.require(fits, "sites", "have two values for each fitted row")
    grouped = record.optional(record.integer, "grouped", 0, len(design.effects) - 1)
    if grouped is not None:
        suits = Groups.suits(model.evidence.gram.A, design.effects[grouped].variables)
        record.require(suits, "grouped", "be a term with one level a row")
    return FitRecord(
        method=method,
        theta=record.floats("theta", (k,)),
        log_evidence=record.number("log_evidence"),
        converged=record.flag("converged"),
        evaluations=record.integer("evaluations"),
        on_boundary=record.integers("on_boundary", k) != 0,
        notes=list(record.texts("notes")),
        hyper_sd=record.array("hyper_sd", (k,)).astype(float),
        points=record.floats("points", (len(weights), k)),
        weights=weights,
        sites=sites,
        quantiles=record.optional(record.array, "quantiles", (k, len(SCORES))),
        grouped=grouped,
        spread=record.optional(record.floats, "spread", (design.n, None)),
        estimated=record.integer("estimated"),
    )
