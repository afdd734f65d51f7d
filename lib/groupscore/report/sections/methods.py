"""How the results were made, in words that a technical report can start from.

A sentence rests on what the run recorded, or on settings that have not changed since.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from groupscore.charts.wording import method_in_words, number
from groupscore.common.errors import listing
from groupscore.lake.runs import Run
from groupscore.pipeline.cycles.links import TREND
from groupscore.report.parts import Heading, Listing, Section, bounded, counted
from groupscore.report.populations import conditions
from groupscore.report.sections.results import ROUNDED
from groupscore.report.sections.settings import Used
from groupscore.report.subject import Subject
from groupscore.report.tables import Tables
from groupscore.study.cycles import Cycles
from groupscore.study.scale_table import ScaleTable
from groupscore.study.sections.measurement import Match
from groupscore.tabulation.asked import title_of
from groupscore.tabulation.withholding import minimums

_TREATMENTS = {"fractional": "as fractionally correct", "wrong": "as wrong", "missing": "as missing"}
_SHAPES = {
    "learnt": "The residuals' spread may differ between groups, and their shape is learnt from the responses.",
    "skewed": "The residuals' spread may differ between groups, and they may be skewed.",
    "normal": "The residuals are normal, with one covariance.",
}
_SELECTIONS = {
    "across": "Further terms became main effects where score tests showed a need",
    "within": "Further terms became main effects where score tests within a model showed a need",
}


def methods(tables: Tables, whole: Run, cycles: Cycles | None) -> Section:
    section, used = Section("methods", "Methods and settings"), Used.of(tables.subject, whole, cycles)
    if used.changed:
        section.add(f"The run had other settings for {listing(used.changed)}, so what rests on those is not told here.")
    passages = {
        "Students and weights": _students(used),
        "Items and calibration": _calibration(used),
        "Population model and plausible values": _conditioning(used),
        "Linking": _linking(used, whole),
        "Differential item functioning": _dif(tables.subject),
        "Questionnaire indices": _indices(tables.subject),
        "Estimates, errors and tests": _estimates(tables),
        "Protection of small groups": _protection(tables.subject),
    }
    for title, sentences in passages.items():
        if text := " ".join(sentences):
            section.add(Heading(title), text)
    if "condition" in tables.subject.run.stages:
        section.add(bounded(_scales(tables.subject)))
    section.add(used.listing(), "The formulas are in groupscore's manual, under “Methods”.")
    return section


def _students(used: Used) -> Iterator[str]:
    subject, settings = used.subject, used.subject.settings
    ingested, design = subject.published.ingested, subject.published.stated_design
    places = f" in {len(ingested.samples):,} {subject.plural}" if len(ingested.samples) > 1 else ""
    yield f"The results rest on {counted(ingested.students, 'student')}{places}."
    if used.holds("students.where") and (chosen := conditions(subject, settings.students.where)):
        yield f"The study keeps the students with {chosen}."
    if subject.apart:
        yield f"The samples of each {listing(subject.apart)} are independent, and have no overall result."
    if settings.waves and used.holds("waves"):
        yield f"The same students were matched by id over the waves {listing(settings.waves)}."
    steps = [row["kind"] for row in subject.rows("ingest", "weighting") if row["jurisdiction"] is None]
    if steps := [kind for kind in steps if kind != "input"]:
        yield f"The weights were built in these steps: {', '.join(steps)}."
    elif design["weight"]:
        yield f"The weights came with the data, in the column `{design['weight']}`."
    elif not subject.published.weighted:
        yield "Every student has the same weight."
    if subject.published.design.count:
        yield "The replicate weights came with the data." if design["replicates"] else _built_replicates(design)


def _built_replicates(design: dict[str, object]) -> str:
    parts = {"strata": design["stratum"], "sampling units": design["unit"] or design["school"]}
    columns = " and ".join(f"the {what} in the column `{column}`" for what, column in parts.items() if column)
    return f"The replicate weights were built from {columns}."


def _calibration(used: Used) -> Iterator[str]:
    subject, settings = used.subject, used.subject.settings
    if not subject.items:
        return
    rows, details = subject.items.table.to_pylist(), subject.run.stages["calibrate"].details
    models = listing(f"{count:,} {model}" for model, count in Counter(row["model"] for row in rows).most_common())
    metrics = listing(sorted({f"{row['metric']:g}" for row in rows}))
    subscales = counted(len(subject.items.subscales), "subscale")
    yield f"There are {counted(len(rows), 'item')} ({models}) on {subscales}, with D = {metrics}."
    yield from _scoring(used)
    if not (estimated := sum(row["estimated"] for row in rows)):
        yield "Every item's parameters were given, and held."
    else:
        which = "The items' parameters" if estimated == len(rows) else f"The parameters of {counted(estimated, 'item')}"
        held = "" if estimated == len(rows) else ", with the others held"
        yield f"{which} were estimated by weighted marginal maximum likelihood, a subscale at a time{held}."
        priors, kinds = settings.calibration.priors, {row["model"] for row in rows if row["estimated"]}
        has_priors = priors.log_slope or priors.difficulty or priors.guessing
        if has_priors and used.holds("calibration.priors") and (own := kinds & set(priors.models or kinds)):
            yield f"The {listing(sorted(own))} items have the priors of `calibration.priors` below."
    if details["groups"]:
        yield f"Each group of {listing(details['groups'])} has its own mean and SD."
    if details.get("weights") == "senate":
        yield "The samples count equally (senate weights)."
    if subject.published.unique_items:
        pairs, unique = subject.rows("calibrate", "unique_items"), settings.calibration.unique
        rule = f" A search freed an item where its RMSD was above {unique.rmsd:g}." if unique and unique.rmsd else ""
        count = counted(len({row["item"] for row in pairs}), "item has", "items have")
        rule = rule if used.holds("calibration.unique") else ""
        yield f"{count} unique parameters in some group, or no part in its scores.{rule}"
    if settings.ratings and used.holds("ratings"):
        adjusted = "adjusted for the raters' severity" if settings.ratings.adjust else "averaged"
        yield f"The ratings of {listing(settings.ratings.items)} were {adjusted}."


def _scoring(used: Used) -> Iterator[str]:
    scoring = used.subject.settings.scoring
    for key, words in (("omitted", "Omitted items"), ("not_reached", "Items not reached")):
        rule = getattr(scoring, key) or getattr(scoring.defaults, key)
        if not rule or not used.holds("scoring"):
            continue
        unless = "" if getattr(scoring, key) else ", unless the item table says otherwise"
        if isinstance(rule, str):
            yield f"{words} count {_TREATMENTS[rule]}{unless}."
        else:
            first, second = _TREATMENTS[rule.calibration], _TREATMENTS[rule.conditioning]
            yield f"{words} count {first} in calibration and {second} in conditioning{unless}."


def _conditioning(used: Used) -> Iterator[str]:
    subject, settings = used.subject, used.subject.settings
    if supplied := subject.run.stages["ingest"].details["scores"]:
        values = listing(f"{name} ({counted(count, 'value')})" for name, count in supplied.items())
        yield f"These scores came with the data: {values}."
    if "condition" not in subject.run.stages:
        return
    details, models = subject.run.stages["condition"].details, subject.rows("condition", "population_models")
    each = f", fitted apart for each {details['by']}" if details["by"] else ""
    yield f"The population model is a latent regression of all the subscales together, with the items held{each}."
    if settings.conditioning.main and used.holds("conditioning.main"):
        terms = (_in_words(subject, term) for term in settings.conditioning.main)
        yield f"Its stated main effects are {listing(terms, 40)}."
    if any(row["components"] for row in models):
        yield "Other variables enter as principal components."
    if schools := {row["school_effects"] for row in models} - {None, "", "none"}:
        ways = (
            "their schoolmates' mean score" if way == "schoolmates" else "an effect of each" for way in sorted(schools)
        )
        yield f"Students' schools enter through {' or '.join(ways)}."
    if any(row.get("promoted") not in (None, "[]") for row in models) and details.get("selection") in _SELECTIONS:
        yield f"{_SELECTIONS[details['selection']]}; the section on conditioning names them."
    if shape := _SHAPES.get(details.get("shape", "")):
        yield shape
    draws = max(details["scores"].values())
    yield f"Each student has {counted(draws, 'plausible value')} of each score, drawn with the seed {subject.run.seed}."
    if details.get("refitted"):
        yield "The models were fitted again in each replicate."
    if used.holds("calibration.origin") and not subject.cycle:
        if isinstance(origin := settings.calibration.origin, Match):
            yield "The reporting scale was set to match the mean and SD of the supplied scores."
        elif origin == "sample":
            yield "These students set the origin and unit of the reporting scale."


def _in_words(subject: Subject, term: str) -> str:
    variable = subject.published.known(term)
    return f"{title_of(variable)} (`{term}`)" if variable and title_of(variable) != variable.name else term


def _dif(subject: Subject) -> Iterator[str]:
    if rows := subject.rows("quality", "item_dif"):
        variables = listing(_in_words(subject, name) for name in dict.fromkeys(row["variable"] for row in rows))
        yield (
            f"Items were tested for DIF by {variables}, with students matched on their total in the item's subscale. "
            "The statistic is the Mantel-Haenszel D-DIF, or with partial credit the standardised mean difference, "
            "corrected for the total's unreliability."
        )


def _linking(used: Used, whole: Run) -> Iterator[str]:
    subject, cycles = used.subject, used.cycles
    if "wave_links" in getattr(subject.run.stages.get("calibrate"), "details", {}):
        yield (
            "The waves were calibrated together, and their common items carry the scale. The error of that link is in "
            "the plausible values, and so in every standard error."
        )
    if not cycles or TREND not in whole.stages:
        return
    if len(linked := whole.stages[TREND].details["linked"]) > 1:
        yield f"The cycles {listing(linked)} were linked by concurrent calibration on their common items."
        if used.holds("trend"):
            rule = cycles.trend.drift
            yield (
                f"A common item got parameters of its own if its expected score drifted by {rule.size:g} of its top "
                "score or more, significantly and by more than the others did."
            )
    if used.holds("trend"):
        for new, old in cycles.trend.bridges.items():
            yield f"A bridge of equivalent samples puts {new} on the scale of {old}."
        if cycles.trend.published and (eras := cycles.eras()):
            yield f"The scale gives {eras[0].base} its published mean and SD."
    yield "The cycles' samples are independent, so a change's variance is the sum of theirs and of any link's."


def _indices(subject: Subject) -> Iterator[str]:
    models = {row["index"]: row["model"] for row in subject.rows("ingest", "index_items")}
    for name, model in models.items():
        if model == "PCA":
            yield f"The index {name} is its items' first principal component."
        elif model == "equal":
            yield f"The index {name} weighs its standardised items equally."
        else:
            yield f"The index {name} is Warm's weighted likelihood estimate under the {model}."


def _estimates(tables: Tables) -> Iterator[str]:
    subject = tables.subject
    if not (own := [*tables.overall, *tables.usual, *tables.stated]):
        return
    if any(each.draws > 1 for each in subject.published.scores.values()):
        yield (
            "A statistic is worked out from each plausible value and averaged. Its variance is the sampling variance "
            "plus that between the values, by Rubin's rules."
        )
    yield f"Variance: {method_in_words(tables[own[0]].variance)}."
    confidence = subject.settings.reporting.confidence
    yield (
        f"Intervals are at {100 * confidence:g}%, and tests are two-sided at {1 - confidence:.3g}. Several gaps of one "
        "variable, or gaps or changes in several jurisdictions, are adjusted together by Benjamini and Hochberg's "
        "method."
    )
    if len(tables.groupings):
        yield (
            "The summary ranks gaps by the lower end of their intervals, widened by Bonferroni's rule to hold for all "
            "pairs of groups at once."
        )
    if cuts := subject.settings.cuts_of(subject.score or ""):
        yield f"The levels of {subject.score} begin at {listing(f'{cut:g} ({name})' for name, cut in cuts.items())}."


def _protection(subject: Subject) -> Iterator[str]:
    yield f"A reported group has at least {' and '.join(minimums(subject.settings.reporting))}."
    yield "A result that would give a smaller group away by subtraction is withheld too."
    yield ROUNDED


def _scales(subject: Subject) -> Listing:
    scales = ScaleTable.stored(subject.run.stages["condition"].details["scales"])
    columns = [scales.location, scales.scale, *scales.composites.values()]
    rows = [
        [name, *(number(each, 3) for each in own)]
        for name, own in zip(scales.subscales, np.array(columns).T, strict=True)
    ]
    heads = ["Subscale", "Location", "Scale", *(f"Weight in {name}" for name in scales.composites)]
    return Listing("Reporting scales", heads, rows, "A score is the location plus the scale times theta.")
