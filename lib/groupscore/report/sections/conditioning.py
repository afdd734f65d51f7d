"""The population models, from which the plausible values were drawn."""

from __future__ import annotations

import json
from dataclasses import replace

import numpy as np

from groupscore.charts.wording import number
from groupscore.common.errors import listing
from groupscore.data.model_choices import of_set
from groupscore.report.parts import Facts, Listing, Section, Urgency, bounded, counted
from groupscore.report.populations import population
from groupscore.report.sections.model_choice import add_model_choice
from groupscore.report.subject import Row, Subject
from groupscore.report.withholding import withheld_counts

_MOST_NAMED = 80
_OF_A_MODEL = ("contrasts", "components", "passes", "school_effects")


def conditioning(subject: Subject) -> Section:
    section, details = (
        Section("conditioning", "Conditioning", population(subject)),
        subject.run.stages["condition"].details,
    )
    every_set, by = subject.rows("condition", "population_models"), details["by"]
    models = of_set(every_set)
    fitted = [row for row in models if not row["flag"]]
    variables = [name for name in dict.fromkeys(details["variables"]) if name]
    facts = [
        ("Models", f"{len(models):,}", f"one for each {by}" if by else "for all students"),
        ("Plausible values", str(max(details["scores"].values())), "of each score"),
        ("Contrasts", _range(fitted, "contrasts"), f"from {counted(len(variables), 'variable')}"),
    ]
    if any(row["components"] for row in fitted):
        retained = min(row["variance_retained"] for row in fitted)
        bound = "at least " if len(fitted) > 1 and retained < 0.995 else ""
        facts.append(("Principal components", _range(fitted, "components"), f"{bound}{retained:.0%} of their variance"))
    section.add(Facts(facts))
    section.add(
        "Differences by a variable that the model lacks come out too small. It has: "
        f"{listing(variables, _MOST_NAMED) or 'none'}."
    )
    if by:
        heads = [by, "Students", "Contrasts", "Components", "Passes", "School effects"]
        hidden = withheld_counts(np.array([row["students"] or 0 for row in models]), subject.least)
        rows = []
        for row, secret in zip(models, hidden, strict=True):
            cells = ["‡" if secret else number(row["students"], 0), *(row[name] for name in _OF_A_MODEL)]
            rows.append([subject.label(by, row["model"]), *(["", "", "", "", "no model"] if row["flag"] else cells)])
        section.add(bounded(Listing("Models", heads, rows, words=(0, 5))))
    section.add(_residuals(fitted, details["scales"]["subscales"], details["scales"]["scale"]))
    add_model_choice(subject, section, fitted, by)
    for column, found in details.get("reporting_scales", {}).items():
        _add_set(subject, section, column, found["scales"], of_set(every_set, column), by)
    _judge(subject, section, models, by)
    return section


def _add_set(subject: Subject, section: Section, column: str, scales: Row, models: list[Row], by: str | None) -> None:
    """One of `reporting_scales`."""
    section.add(
        f"The scales of {column} were drawn together, apart from the other scores, with the same predictors and item "
        f"parameters: {listing(scales['subscales'], _MOST_NAMED)}."
    )
    residuals = _residuals([row for row in models if not row["flag"]], scales["subscales"], scales["scale"])
    section.add(replace(residuals, title=f"What the model of {column} leaves unexplained"))
    if failed := [row for row in models if row["flag"]]:
        detail = f"These students have none: {listing(subject.label(by, row['model']) for row in failed)}."
        section.find(Urgency.ACT, f"The scales of {column} lack plausible values", f"{detail} {failed[0]['flag']}")


def _range(rows: list[Row], name: str) -> str:
    values = [row[name] for row in rows]
    return " to ".join(f"{each:,}" for each in sorted({min(values), max(values)}))


def _residuals(fitted: list[Row], subscales: list[str], scale: list[float]) -> Listing:
    covariances = np.array([row["covariance"] for row in fitted]).reshape(-1, len(subscales), len(subscales))
    sds = np.sqrt(np.einsum("mii->mi", covariances))
    correlations = np.nanmedian(covariances / np.maximum(sds[:, :, None] * sds[:, None], 1e-300), axis=0)
    rows = [
        [
            name,
            number(sd * abs(unit), 2),
            *(number(each, 2) if column < row else "" for column, each in enumerate(correlations[row, :-1])),
        ]
        for row, (name, sd, unit) in enumerate(zip(subscales, np.nanmedian(sds, axis=0), scale, strict=True))
    ]
    note = "The SD is in score points."
    if len(subscales) > 1:
        note += " The other columns are correlations."
    if len(fitted) > 1:
        note += f" Each is the median of {len(fitted):,} models."
    return Listing("What the model leaves unexplained", ["Subscale", "Residual SD", *subscales[:-1]], rows, note)


def _judge(subject: Subject, section: Section, models: list[Row], by: str | None) -> None:
    section.checked.append("that every student has plausible values")
    if failed := [row for row in models if row["flag"]]:
        names = listing(subject.label(by, row["model"]) for row in failed)
        detail = f"These students are in no result: {names}. {failed[0]['flag']}"
        section.find(Urgency.ACT, f"{counted(len(failed), 'model has', 'models have')} no plausible values", detail)
    if skipped := [row for row in models if row.get("skipped")]:
        names = listing(f"{subject.label(by, row['model'])} ({listing(json.loads(row['skipped']))})" for row in skipped)
        detail = f"They have no result on it, nor on a composite that needs it: {names}."
        section.find(Urgency.REVIEW, f"{counted(len(skipped), 'jurisdiction')} skipped a subscale", detail)
    if lacking := subject.run.stages["condition"].details.get("unmeasured_groups"):
        names = listing(dict.fromkeys(f"{each['variable']} ({each['subscale']})" for each in lacking))
        detail = f"Results that hold it assume that it does there as on its other subscales, and are flagged: {names}."
        section.find(Urgency.REVIEW, "A whole group answered no item of a subscale", detail)
    if aliased := dict.fromkeys(name for row in models for name in row["aliased"] or ()):
        detail = "They repeat other predictors, so nothing is lost. `groupscore export STUDY models` names them."
        section.find(Urgency.NOTE, f"{counted(len(aliased), 'contrast was', 'contrasts were')} dropped", detail)
    if singular := sum(bool(row["singular"]) for row in models):
        detail = "Some blend of the subscales is explained in full. That is usual with closely related subscales."
        section.find(Urgency.NOTE, f"The residual covariance is singular in {counted(singular, 'model')}", detail)
