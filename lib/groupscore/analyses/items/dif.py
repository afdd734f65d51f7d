"""The `dif` command: each level of a variable against its reference level."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from scipy.special import chdtrc

from groupscore.analyses.items.matching import Comparison, Contrasts, Matching
from groupscore.analyses.items.options import ItemAnalysis, Per
from groupscore.analyses.items.purification import Columns, purified
from groupscore.analyses.items.response_data import ResponseData
from groupscore.common.arrays import Bools, Floats
from groupscore.common.batches import Sums
from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.quality.items.dif_categories import delta_categories, smd_categories
from groupscore.quality.items.influence import standard_errors
from groupscore.quality.items.irt_dif import Shifts
from groupscore.quality.items.matched_dif import Contrast
from groupscore.quality.items.moments import ratio
from groupscore.results.result import Result
from groupscore.study.item_status import FIELD
from groupscore.study.options import By, Option
from groupscore.study.unused_options import refuse_unused
from groupscore.survey.intervals import benjamini_hochberg, two_sided_p

FEWEST_STUDENTS = 30
Pair = tuple[int, int]
"""A grouping and its focal group."""
_UNMATCHED = "no test: both groups must take the item, with others of its subscale"


def _references(texts: list[str], flag: str) -> dict[str, str]:
    references = {folded(name): value for name, _, value in (text.rpartition("=") for text in texts)}
    if len(references) < len(texts):
        raise InputError(f"{flag} is given twice for one variable. Give one value, or COL=VALUE for each variable.")
    return references


class DifRequest(ItemAnalysis):
    """Differential item functioning: each group against a reference group.

    Returns
    -------
    variable, focal, focal_label, reference, reference_label, item, subscale
        The two groups, and the item.
    term, estimate, se, df
        mh_d_dif, smd or shift. It is negative where the item is harder for the focal group.
    p, p_unadjusted
        With Benjamini and Hochberg's adjustment over a focal group's items, and without.
    category
        ETS's or NAEP's, which rests on `p_unadjusted`.
    smd, smd_in_sd
        The standardised mean difference, in points and in the item's SD.
    plain_estimate, plain_se, plain_p, odds_ratio, chi_square, chi_square_uncorrected
        The textbook's statistics, which keep the bias of matching on an unreliable total.
    delta
        For irt: the shift on the ETS delta scale.
    anchor
        With `purify`: whether the item stayed in the total, or in the anchor.
    status
        Where a study has field-test items, which mh and smd test too.
    n_focal, n_reference, flag
        The matched students, and the finding in words.

    Examples
    --------
    >>> study.dif("group", reference="Town")

    References
    ----------
    Robins, Breslow and Greenland (1986) for the error; Shealy and Stout (1993) for the bias; Glas (1998) for irt;
    Holland and Thayer (1988) for purification.
    """

    in_order, manual = ("by", "method"), "fit-and-dif.md#dif"

    by: Annotated[By, Option("The variables whose groups are compared.")] = []
    method: Annotated[Literal["mh", "smd", "irt"], Option("mh (with the SMD for polytomous items), smd or irt.")] = "mh"
    reference: Annotated[
        Any,
        Option(
            "The reference group, or one for each variable. Default: the lowest code.",
            metavar="[COL=]VALUE",
            parse=_references,
        ),
    ] = None
    per: Per = None
    purify: Annotated[
        bool, Option("Repeat without the items of category B or C in the anchor, until they stay the same.")
    ] = False

    def run(self, subject: Any) -> Result:
        if not self.by:
            raise InputError("DIF compares groups. Name their variable with --by.")
        refuse_unused({"per": self.per} if self.method == "irt" else {"model": self.model}, f"--method {self.method}")
        with self.opened(subject, contrasts=self.by, with_field=self.method != "irt", with_errors=True) as data:
            comparisons = self._comparisons(data)
            if self.method == "irt":
                return data.result(_irt_rows(data, comparisons, self.purify))
            matching = Matching.of(data, comparisons, self.per)
            return matched_table(data, matching, _matched(data, matching, self.method), self.method, self.purify)

    def _comparisons(self, data: ResponseData) -> list[Comparison]:
        """A reference that names no variable serves for any."""
        stated = self.reference if isinstance(self.reference, Mapping) else {"": self.reference}
        references = {folded(name): value for name, value in stated.items()}
        names = [cells.variables[0].name for cells in data.groupings[1 : len(self.by) + 1]]
        if strays := references.keys() - {"", *map(folded, names)}:
            raise InputError(f"There is a reference for '{min(strays)}', which is not in `by`.")
        comparisons = []
        for grouping, name in enumerate(names, 1):
            comparisons.append(Comparison.of(data, grouping, references.get(folded(name), references.get(""))))
            if not comparisons[-1].focal:
                raise InputError(
                    f"{name} has fewer than two values among these students, so there is nothing to compare."
                )
        return comparisons


def matched_columns(
    data: ResponseData, contrasts: Contrasts, influence: Sums, max_score: Floats
) -> dict[Pair, Columns]:
    return {
        pair: _matched_columns(data, found, influence.get(pair, {}), max_score) for pair, found in contrasts.items()
    }


def _matched(data: ResponseData, matching: Matching, method: str) -> dict[Pair, Columns]:
    contrasts, influence = matching.contrasts(data, data.sum(matching.sums, matching.sections), method)
    return matched_columns(data, contrasts, data.sum(influence, matching.sections), matching.max_score)


def _of_anchor(data: ResponseData, alone: Matching, method: str, anchor: Bools) -> Columns:
    [columns] = _matched(data, replace(alone, anchor=anchor), method).values()
    return columns


def matched_table(
    data: ResponseData, matching: Matching, found: dict[Pair, Columns], method: str, purify: bool = False
) -> Result:
    """From the operational items' columns. Purification and any field-test items take further passes."""
    pairs = [replace(each, focal=[focal]) for each in matching.comparisons for focal in each.focal]
    pieces, of_field = [], {}
    if data.field and not purify:
        of_field = _matched(data, matching.of_field_test(data), method)
    for each in pairs:
        pair, alone = (each.grouping, each.focal[0]), replace(matching, comparisons=[each])
        columns = found[pair]
        if purify:
            columns = purified(
                columns, partial(_of_anchor, data, alone, method), data.subscale_of_item, FEWEST_STUDENTS
            )
            if data.field:
                of_field = _matched(data, replace(alone, anchor=columns["anchor"]).of_field_test(data), method)
                of_field[pair]["anchor"] = np.zeros(len(of_field[pair]["term"]), bool)
        pieces.append(_focal_rows(data, each, pair[1], columns))
        if data.field:
            own = {name: values[len(data.names) :] for name, values in of_field[pair].items()}
            pieces.append(_focal_rows(data.field_view, each, pair[1], own))
    return data.result(pieces)


def _matched_columns(data: ResponseData, found: Contrast, influence: Sums, max_score: Floats) -> dict[str, Any]:
    se, df = standard_errors(data.design, influence, len(max_score))
    estimate, by_odds = found.estimate, found.by_odds
    # No replicate moves a count of zero, so linearising would find such an estimate nearly certain.
    plain_se = np.where(found.one_sided if data.source.weighted else by_odds, found.unweighted_se(), se)
    plain_se, df = np.where(np.isnan(estimate), np.nan, plain_se), np.where(found.one_sided, np.inf, df)
    se = np.hypot(plain_se, found.correction_se)
    if data.source.weighted:
        corrected = uncorrected = np.full(len(se), np.nan)
        p, plain_p = two_sided_p(estimate, se, df), two_sided_p(found.plain_estimate, plain_se, df)
    else:
        corrected, uncorrected = found.chi_square(0.5 * by_odds), found.chi_square(0)
        p, plain_p = chdtrc(1, found.centred_chi_square(0.5 * by_odds)), chdtrc(1, corrected)
    categories = (
        delta_categories(estimate, se, df, p),
        smd_categories(estimate, found.item_sd, p, max_score == 1),
    )
    return {
        "term": np.where(by_odds, "mh_d_dif", "smd"),
        "estimate": estimate,
        "se": se,
        "df": df,
        "p": p,
        "category": np.where(by_odds, *categories),
        "smd": found.smd,
        "smd_in_sd": ratio(found.smd, found.item_sd),
        "plain_estimate": found.plain_estimate,
        "plain_se": plain_se,
        "plain_p": plain_p,
        "odds_ratio": found.odds_ratio,
        "chi_square": corrected,
        "chi_square_uncorrected": uncorrected,
        "n_focal": found.sums["n_f"].astype(int),
        "n_reference": found.sums["n_r"].astype(int),
    }


def _irt_rows(data: ResponseData, comparisons: list[Comparison], purify: bool) -> Iterator[Result]:
    from groupscore.analyses.items.item_models import grid_for, item_model
    from groupscore.analyses.items.shifts import shift_columns, shifts_on_anchor

    model = item_model(data)
    for each in comparisons:
        shifts = Shifts.of(grid_for(data, model, each.grouping))
        for focal, columns in shift_columns(data, shifts, each).items():
            if purify:
                repeat = partial(shifts_on_anchor, data, shifts, replace(each, focal=[focal]))
                columns = purified(columns, repeat, data.subscale_of_item, FEWEST_STUDENTS)
            yield _focal_rows(data, each, focal, columns)


def _focal_rows(data: ResponseData, comparison: Comparison, focal: int, columns: dict[str, Any]) -> Result:
    """The items on which both groups have enough students are the family within which p is adjusted."""
    variable = data.groupings[comparison.grouping].variables[0]
    head = {"variable": variable.name}
    for role, place in (("focal", focal), ("reference", comparison.reference)):
        code = (variable.levels or [])[place]
        head |= {role: str(code), f"{role}_label": variable.labels.get(code, str(code))}
    students = np.minimum(columns["n_focal"], columns["n_reference"])
    few = students < FEWEST_STUDENTS
    rows = Result.of(
        head | data.item_columns() | columns | {"category": np.where(few, "", columns["category"])},
        keys=head,
        errors=["plain_se", "plain_p", "category"],
        counts=["n_focal", "n_reference"],
    )
    # The pair is reported as the more restricted of its two groups may be.
    verdicts = {cell: data.verdict(cell, comparison.grouping) for cell in (focal, comparison.reference)}
    stricter = max(verdicts, key=lambda cell: (verdicts[cell].suppressed[0], verdicts[cell].without_error[0]))
    rows = data.judged(data.suppress_few(rows, students), stricter, comparison.grouping)
    p = rows.columns["p"]
    rows = rows.with_columns({"p": benjamini_hochberg(np.where(few, np.nan, p)), "p_unadjusted": p}, after="p")
    findings = np.select(
        [students == 0, few],
        [_UNMATCHED, f"no category: fewer than {FEWEST_STUDENTS} students in a group"],
        list(map(_in_words, columns["category"])),
    )
    rows = rows.flagged(rows.columns["flag"] == "", findings)
    return rows if data.status == FIELD else rows.take(data.items.used)


def _in_words(category: str) -> str:
    if not category:
        return "no test: the scores hardly vary among matched students"
    size = {"B": "moderate", "C": "large"}.get(category[0])
    return f"{size} DIF, {'harder' if category[-1] == '-' else 'easier'} for the focal group" if size else ""
