"""Fitted models as the `population_models` table."""

import json
import logging
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.errors import listing
from groupscore.data.model_choices import NET_SPREAD, aliased_in
from groupscore.lake.schemas import NUMBERS
from groupscore.pipeline.condition.skipped import skipped_in
from groupscore.population.model import PopulationModel
from groupscore.population.net_spreads import net_spreads

log = logging.getLogger(__name__)

_NAMES = pa.list_(pa.field("element", pa.string()))
_SCHEMA = pa.schema(
    [
        ("model", pa.string()),
        ("flag", pa.string()),
        *((name, pa.int64()) for name in ("students", "no_responses", "contrasts", "components", "passes")),
        *((name, pa.float64()) for name in ("variance_retained", "log_likelihood")),
        ("school_effects", pa.string()),
        ("unmeasured", pa.string()),
        ("skipped", pa.string()),
        ("reach", pa.string()),
        ("singular", pa.bool_()),
        *((name, _NAMES) for name in ("aliased", "predictors")),
        *((name, NUMBERS) for name in ("coefficients", "covariance", "skewness", "kurtosis", "movements")),
        ("shape_passes", pa.int64()),
        ("against_normal", NUMBERS),
        *((name, pa.float64()) for name in ("low_class", "high_class", "wide_class")),
        *((name, pa.string()) for name in ("added", "rivals", "effects", "promoted", "screening", "reporting_scales")),
        ("terms", pa.string()),
        ("arrays", pa.binary()),
    ]
)


def model_row(name: str, model: PopulationModel, subscales: list[str]) -> dict[str, Any]:
    """Coefficients (predictor, subscale) and the residual covariance are flattened by rows, on the theta scale.

    A numeric predictor's origin is put back into the intercept; within an interaction it stays centred.
    """
    coefficients = model.coefficients.copy()
    for predictor, centre in model.centres.items():
        coefficients[0] -= centre * coefficients[model.predictors.index(predictor)]
    return {
        "model": name,
        "flag": None,
        "students": model.students,
        "no_responses": model.no_responses,
        "contrasts": len(model.predictors) - 1,
        "components": model.basis.components,
        "passes": model.fit.passes,
        "variance_retained": model.basis.variance_retained,
        "log_likelihood": model.fit.log_likelihood,
        "school_effects": model.school_effects,
        "unmeasured": json.dumps(model.unmeasured) if model.unmeasured else None,
        "singular": model.singular,
        "aliased": model.aliased,
        "predictors": model.predictors,
        "coefficients": coefficients.ravel().tolist(),
        "covariance": model.covariance.ravel().tolist(),
        "movements": list(model.fit.movements),
        "promoted": json.dumps([vars(each) | {"z": round(each.z, 2)} for each in model.promotions]),
    } | _shape_columns(model, subscales)


def _shape_columns(model: PopulationModel, subscales: list[str]) -> dict[str, Any]:
    """`added` has the log Bayes factor of what the model grew by, and `effects` each coefficient with its error.

    They are the likeliest shape's. `rivals` has the others from which some values are drawn.
    """
    if (fit := model.shape) is None:
        return dict.fromkeys(("skewness", "kurtosis"), [0.0] * len(subscales))
    effects, variables = fit.shape.effects.labels(subscales), fit.shape.reporting.names(model.predictors)
    values, errors = fit.shape.effects.values, fit.errors.values
    listed = [
        (effects[row], variables[column], values[row, column], errors[row, column])
        for row, column in np.argwhere(fit.sds)
    ]
    nets = [NET_SPREAD, *(f"{NET_SPREAD}({name})" for name in subscales)]
    for column, (ratios, se) in net_spreads(fit).items():
        listed += zip(nets, [variables[column]] * len(nets), ratios, se, strict=True)
    skewness, kurtosis = fit.shape.skewness_and_kurtosis
    shares = {name.replace(" ", "_"): share for name, share in fit.class_shares.items()}
    return shares | {
        "shape_passes": fit.passes,
        "skewness": skewness.tolist(),
        "kurtosis": kurtosis.tolist(),
        "added": json.dumps(fit.added),
        "rivals": json.dumps([{"added": list(each.added), "probability": each.probability} for each in fit.rivals]),
        "effects": json.dumps(listed),
    }


def model_table(rows: list[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, _SCHEMA)


def promoted_everywhere(rows: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    """The terms that every fitted model promoted."""
    found = [{tuple(each["term"]) for each in json.loads(row["promoted"])} for row in rows if not row["flag"]]
    return sorted(set.intersection(*found))


def unmeasured_in(rows: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """Each subscale and variable of which, in any model, a whole group answered no item."""
    found = (json.loads(row.get("unmeasured") or "{}") for row in rows)
    return sorted({(subscale, name) for each in found for subscale, names in each.items() for name in names})


def report(rows: list[dict[str, Any]], variables: list[str]) -> None:
    """Say what was used, and what the user should know of."""
    fitted = [row for row in rows if not row["flag"]]
    log.info("condition: %d variables: %s", len(variables), listing(variables, most=20) or "none")
    log.info(
        "condition: up to %d components of %d contrasts",
        *(max(row[name] for row in fitted) for name in ("components", "contrasts")),
    )
    if silent := sum(row["no_responses"] for row in fitted):
        log.warning("%d students have no scored response. Their values are drawn from their background alone.", silent)
    for row in rows:
        if row["flag"]:
            log.warning("%s has no plausible values. %s", row["model"], row["flag"])
    for model, names in skipped_in(rows).items():
        log.warning("%s has no plausible values on %s, which almost nobody there took.", model, listing(names))
    if aliased := dict.fromkeys(name for row in fitted for name in aliased_in(row)):
        log.warning("Aliased predictors were dropped: %s. `export models` lists them all.", listing(aliased))
    _report_unmeasured(fitted)
    if singular := [row["model"] for row in fitted if row["singular"]]:
        log.info(
            "condition: the residual covariance is singular (%s): given the background, a subscale follows almost "
            "wholly from the others. That is no fault.",
            listing(singular),
        )


def report_set(rows: list[dict[str, Any]], column: str) -> None:
    """What the models of one of `reporting_scales` add to the `report` on the subscales."""
    for row in rows:
        if row["flag"]:
            log.warning("%s has no plausible values on the scales of %s. %s", row["model"], column, row["flag"])
    _report_unmeasured(rows)


def _report_unmeasured(rows: list[dict[str, Any]]) -> None:
    if lacking := [f"{name} on {subscale}" for subscale, name in unmeasured_in(rows)]:
        log.warning(
            "A whole group answered no item of a subscale (%s). Tables withhold or flag its results there, "
            "and the variable enters among the components.",
            listing(lacking),
        )
