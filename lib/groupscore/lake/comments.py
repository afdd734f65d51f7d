"""The comments on the lake's tables and columns. They go into Delta's log, so none may hold a student's value."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa

from groupscore.engine.protocol import COMMENT
from groupscore.lake.variables import Variable

_OF_EVERY_RUN = " It holds the rows of every run: keep to the fingerprints in the published run's runs.contents."
TABLES = {
    "students": "A row for each assessed student, with the background variables.",
    "excluded": "A row for each excluded student, with the background variables and weights.",
    "responses": "A row for each student, with lists of the items presented, the codes given and the scores earned.",
    "weights": "A row for each student, with the final weight and the replicate weights.",
    "plausible_values": "A row for each student, with a list of plausible values for each score. Scores that came "
    "with the files and scores that were drawn have a row each.",
    "posteriors": "A row for each student, with posterior means and SDs. For groups, use plausible_values.",
    "variables": "A row for each variable of students, with its labels.",
    "population_variables": "As variables, with the excluded students counted in.",
    "outcomes": "A row for each response code of each item.",
    "field_outcomes": "A row for each response code of each field-test item.",
    "items": "A row for each item, with its parameters.",
    "field_items": "A row for each field-test item, with its parameters.",
    "unique_items": "A row for each item and group that does not use the common parameters.",
    "groups": "A row for each subscale and group of the calibration, with its distribution.",
    "population_models": "A row for each conditioning model.",
    "estimates": "A row for each cell and term of the study's tables.",
    "item_statistics": "Classical statistics of each item.",
    "item_fit": "The fit of each item, overall and in groups.",
    "item_dif": "Differential item functioning, for each item and pair of groups.",
    "drift": "The drift of each common item between cycles.",
    "weighting": "What each weighting step did.",
    "file_profiles": "The counts and levels of each input file, which spare a refresh from reading it again.",
    "indices": "A row for each questionnaire index.",
    "index_items": "The parameters of the questions of each index.",
    "index_fit": "The fit of the questions of each index.",
    "raters": "The severity of each rater.",
}
_RUNS = "A row for each finished stage and each run. A study's current run is its published row of highest sequence."

_COMMON = {
    "fingerprint": "A hash of the inputs and settings that made the row. runs.contents lists those of each run.",
    "part": "Whole schools of one jurisdiction. A student has the same part in every table of a run.",
    "key": "A hash of the student's cycle, jurisdiction and id. It joins the tables of one run.",
    "position": "The row's place in the table as its stage wrote it, from 0.",
    "item": "The item's name.",
    "subscale": "The subscale's name.",
    "flag": "Any reason for care, or why numbers are withheld.",
}
_STUDENTS = {
    "id": "The student's id, as text.",
    "file": "The place of the student's file in the delivery, from 0.",
    "row": "The student's record in that file, from 1.",
    "school": "A hash of the jurisdiction and the school.",
    "stratum": "A hash of the variance stratum, or the number of a pair of units.",
    "unit": "A hash of the jurisdiction, the stratum and the sampling unit.",
}
_WEIGHTS = {
    "sample": "The place of the student's jurisdiction or independent sample among all, from 0.",
    "weight": "The final weight.",
    "replicates": "The replicate weights in order, or null where changed_replicates stands for them. "
    "runs.multipliers has their multipliers.",
}
CHANGES_COMMENT = "Where replicates is null: the replicate weights that differ from weight, by their numbers from 1."
_RESPONSES = {
    "items": "The names of the items that were presented.",
    "codes": "The code given to each of those items, as outcomes lists it. A fraction has the code of the score below.",
    "scores": "The score of each response in conditioning. Null where the response is left out.",
}
_VARIABLES = {
    "name": "The variable's name in the files.",
    "column": "Its column in the lake.",
    "label": "What it is.",
    "role": "background, design, item or plausible value.",
    "value_labels": "Each code that has a label: as text, as a number if it is one, and the label.",
    **{name: f"Its {name.replace('_', ' ')}, as JSON." for name in ("labels", "missing_ranges", "reference", "levels")},
    "missing": "Its missing codes, as JSON. They are null in students.",
    "is_text": "Whether it holds text.",
    "is_category": "Whether its values are categories.",
    "is_whole": "Whether all its values are whole numbers.",
    "declared": "Whether the study file describes it.",
    "valid": "How many students have a value.",
    "declared_missing": "How many students had a missing code.",
    "mean": "Its mean, if it is a number.",
}
_OUTCOMES = {
    "index": "The item's place in the item table, from 0.",
    "max_score": "The item's top score.",
    "options": "The item's number of options, or 0.",
    "place": "The code's place among the item's, from 0.",
    "code": "The response code.",
    "kind": "answered, or the kind of missing response.",
    "calibration": "Its score in calibration. NaN if it is left out.",
    "conditioning": "Its score in conditioning. NaN if it is left out.",
    "students": "How many students with a weight gave it.",
}
_PARAMETERS = {
    "a": "The discrimination.",
    "b": "The difficulty.",
    "c": "The guessing parameter.",
    "d": "The category parameters, which are offsets from b.",
    "step": "The step difficulties.",
    "slope": "The slope, in the slope and intercept form.",
    "intercept": "The intercepts, in the slope and intercept form.",
}
_ITEMS = {
    **_PARAMETERS,
    **{f"{name}_se": f"The standard error of {name}." for name in _PARAMETERS},
    "model": "The item response model.",
    "metric": "The scaling constant D.",
    "max_score": "The highest category.",
    "estimated": "Whether the parameters were estimated, and not given.",
    "n": "How many students' responses the calibration used.",
    "guessing_logit": "The logit of c.",
    "given": "The item's row of the item table, as JSON.",
    "version": "0 or null for the common parameters. unique_items says which groups use any other version.",
}
_COLUMNS = {
    "students": _STUDENTS,
    "excluded": _STUDENTS | _WEIGHTS,
    "weights": _WEIGHTS,
    "responses": _RESPONSES
    | {f"field_{name}": f"As {name}, for the field-test items." for name in _RESPONSES}
    | {"fair_scores": "As scores, before the score of a rated answer is made whole."},
    **dict.fromkeys(("variables", "population_variables"), _VARIABLES),
    **dict.fromkeys(("outcomes", "field_outcomes"), _OUTCOMES),
    **dict.fromkeys(("items", "field_items"), _ITEMS),
    "population_models": {
        "terms": "The model's predictors and their codings, as JSON.",
        "arrays": "Its parameters, as a NumPy .npz, with which further students are scored.",
    },
    "estimates": {
        "table": "The table's place among the study's tables, from 1.",
        "score": "The score.",
        "statistic": "The statistic.",
        "selection": "The table's `where`, as JSON.",
        "cell": "The group, as JSON. Each grouping variable also has a column of codes and one of labels.",
        "grouped_by": "The grouping variables, with commas between them. Empty for a table of everyone.",
        "term": "What is estimated, such as mean or p90.",
        "estimate": "The estimate. Null if it is withheld.",
        "se": "Its standard error, of sampling and measurement together.",
        "df": "The degrees of freedom of that error.",
        "ci_low": "The lower end of the confidence interval.",
        "ci_high": "The upper end of the confidence interval.",
        "n": "The number of students.",
        "weighted_n": "The sum of their weights.",
    },
    "runs": {
        "sequence": "The run's number.",
        "run": "The run's id.",
        "time": "When the row was written.",
        "status": "published, refused, pruned, or unpublished for a finished stage.",
        "study": "The study's name.",
        "seed": "The seed of the random draws.",
        "engine": "local or spark.",
        "package_version": "The release of groupscore that made the run.",
        "format_version": "The format of the lake.",
        "stages": "What each stage made and found, as JSON.",
        "notes": "Digests of the inputs, the gates that failed, and what a rollback withdrew, as JSON.",
        "contents": "The fingerprints of the run's rows in the other tables, each with its cycle.",
        "multipliers": "For each cycle, the multiplier of each replicate's squared deviation. sample is null unless "
        "independent samples differ in them.",
    },
}
_KINDS = {
    "score": "The plausible values of {}, on the reporting scale. Analyse each in turn: never average them first.",
    "mean": "The posterior mean of {}.",
    "sd": "The posterior SD of {}.",
    "evidence": "What a table needs to check its cells of {}: the prior mean, residual, slope, bend and excess.",
    "refit": "Values of {} from models refitted in each replicate, for groupscore's own use.",
    "number": "The variable {}.",
    "text": "The variable {}.",
}


def commented(field: pa.Field, comment: str) -> pa.Field:
    return field.with_metadata({COMMENT: comment})


def described(table: str, schema: pa.Schema, variables: Iterable[Variable] = ()) -> pa.Schema:
    """A table's schema, whose columns have their names in memory, with its comments."""
    known = _COMMON | _COLUMNS.get(table, {})
    known |= {each.column: f"{each.name}: {each.label}" if each.label else f"{each.name}." for each in variables}

    def with_comment(field: pa.Field) -> pa.Field:
        kind, _, name = field.name.partition("_")
        of_kind = _KINDS.get(kind, "").format(name) if name and "key" in schema.names else ""
        comment = known.get(field.name, of_kind)
        return commented(field, comment) if comment else field

    comment = _RUNS if table == "runs" else (TABLES.get(table, "") + _OF_EVERY_RUN).strip()
    return pa.schema(map(with_comment, schema), {COMMENT: comment})
