"""Cuts from a panel's Angoff ratings or bookmarks, and their impact: the percentage of students who reach them."""

from __future__ import annotations

import json
import logging
import re
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import model_validator

from groupscore.analyses.standards.item_map import Booklet, Probability
from groupscore.analyses.standards.ratings import UNSTATED, PanelRatings, angoff_ratings, bookmarks
from groupscore.analyses.standards.scaled_items import ScaledItems, ScaleOptions
from groupscore.common.arrays import Floats, Ints
from groupscore.common.errors import InputError
from groupscore.data.plain_files import PlainTable, small_table
from groupscore.data.published import Published
from groupscore.data.study import OpenedStudy
from groupscore.linking.standards import panels
from groupscore.results.result import Result
from groupscore.study.options import By, Option, Pool, SmallFileOptions, Where
from groupscore.study.section import Data
from groupscore.study.sections.results import Reporting, Table
from groupscore.survey.intervals import t_interval
from groupscore.survey.statistics import Levels
from groupscore.tabulation.measures import Measure
from groupscore.tabulation.reported import report, with_conditioning_note
from groupscore.tabulation.tabulation import Tabulation, tabulate

log = logging.getLogger(__name__)


class CutsRequest(ScaleOptions, SmallFileOptions):
    """A panel's cuts with their errors, and with a study the percentage of students who reach them.

    The cuts are on the study's scale, on theta with `items`, and otherwise raw scores.

    Returns
    -------
    term, estimate, se, df, ci_low, ci_high, panelists
        Each level's cut, with its error from the spread of so many panelists.
    raw, raw_se
        An Angoff cut as a total on the rated items.
    <by>, <by>_label, percent, percent_se, percent_low, percent_high
        With a study: each group's students at or above the cut, and at or above the two ends of its interval.
    panelist, difference
        With `show` panelists, where `estimate` is each one's own cut: its distance from the panel's.
    flag
        Why a number is withheld, or needs care.

    Examples
    --------
    >>> import pandas as pd
    >>> pages = pd.DataFrame({"panelist": ["Ann", "Bo", "Cy"], "page": [12, 15, 19]})
    >>> study.cuts(pages, "bookmark", probability=0.67, by="sex")
    """

    in_order, manual = ("ratings", "method"), "standards.md#cuts-from-a-panel"

    ratings: Annotated[Data, Option("The panel's ratings or bookmarks.", argument=True)]
    method: Annotated[Literal["angoff", "bookmark"], Option("How the panel worked.")]
    items: Annotated[Data, Option("Item parameters, in place of a study.", metavar="FILE", for_file=True)] = None
    round: Annotated[str | None, Option("The round of ratings. Default: the last.", accepts="int | str")] = None
    unit: Annotated[Literal["points", "proportion", "percent"] | None, Option("Of Angoff ratings.")] = None
    probability: Probability = None
    average: Annotated[Literal["median", "mean"] | None, Option("Of bookmarks: median (the default) or mean.")] = None
    bookmark: Annotated[
        Literal["last", "first"] | None, Option("last (page mastered; the default) or first (not mastered).")
    ] = None
    show: Annotated[Literal["cuts", "panelists"], Option("cuts, or panelists: each one's own cut.")] = "cuts"
    by: By = []
    where: Where = {}
    pool: Pool = None

    @model_validator(mode="after")
    def _options_fit_the_method(self) -> Self:
        if self.method == "angoff" and (self.probability or self.average or self.bookmark):
            raise ValueError("`probability`, `average` and `bookmark` are for the bookmark method. Leave them out.")
        if self.method == "bookmark" and self.unit:
            raise ValueError("`unit` is for the Angoff method. Leave it out.")
        if self.method == "bookmark" and not self.probability:
            raise ValueError("bookmarks need the `probability` by which the booklet was ordered, such as 0.67 or naep.")
        return self

    def run(self, study: OpenedStudy | None) -> Result:
        if study is None and (self.by or self.where or self.pool):
            raise InputError("--by, --where and --pool choose the students of the impact data, which need a STUDY.")
        items = study or self.items
        scaled = None if items is None else ScaledItems.of(items, self.score, self.D)
        levels = self._levels(scaled)
        if self.show == "panelists":
            return Result.stacked(map(_panelists, levels))
        if study is None or scaled is None:
            return _cuts(levels, Reporting().confidence)
        points = {level.name: float(f"{level.cut.estimate:.6g}") for level in levels}
        log.info("To report by these cuts, put this in the study file: levels: %s", json.dumps({scaled.score: points}))
        cuts, published = _cuts(levels, study.settings.reporting.confidence), Published.of(study, scores=[scaled.score])
        if scaled.score not in published.scores:
            log.warning("There are no plausible values for impact data yet. `groupscore run` draws them.")
            return cuts
        return with_impact(published, Table(score=scaled.score, by=self.by, where=self.where, pool=self.pool), cuts)

    def _levels(self, scaled: ScaledItems | None) -> list[LevelCut]:
        """From the lowest cut up."""
        table = small_table(self.ratings, "ratings", sheet=self.sheet, encoding=self.encoding)
        if self.method == "angoff":
            found = _angoff(table, angoff_ratings(table, self.round), self.unit, scaled)
        elif scaled is None:
            raise InputError("Bookmarks need the items' parameters. Give a study, or a table of them with --items.")
        else:
            found = _bookmark(bookmarks(table, self.round), self, scaled)
        return sorted(found, key=lambda level: level.cut.estimate)


@dataclass(frozen=True)
class LevelCut:
    """`raw` is the cut as a total on the rated items, where an Angoff `cut` is on a scale and all rated all items."""

    name: str
    panelists: list[str]
    cut: panels.Cut
    raw: panels.Cut | None = None


def _cuts(levels: list[LevelCut], confidence: float) -> Result:
    estimate, se, count = np.array([(each.cut.estimate, each.cut.se, len(each.panelists)) for each in levels]).T
    low, high = t_interval(estimate, se, count - 1, confidence)
    columns = {"term": [each.name for each in levels], "estimate": estimate, "se": se, "df": count - 1}
    columns |= {"ci_low": low, "ci_high": high, "panelists": count.astype(int)}
    if any(each.raw for each in levels):
        raw = np.array([(each.raw.estimate, each.raw.se) if each.raw else (np.nan, np.nan) for each in levels])
        columns |= {"raw": raw[:, 0], "raw_se": raw[:, 1]}
    table = Result.of(columns, counts=["panelists"], errors=["raw_se"])
    table = table.without_errors(count < 2, "no standard error: one panelist")
    # Panelists who agree exactly show that they conferred, not that another panel would agree.
    return table.without_errors(se <= 1e-9 * np.abs(estimate), "no standard error: all panelists agree")


def _panelists(level: LevelCut) -> Result:
    """Each panelist's own cut and its distance from the panel's, as feedback between rounds."""
    own, difference = level.cut.own, level.cut.own - level.cut.estimate
    table = Result.of({"term": level.name, "panelist": level.panelists, "estimate": own, "difference": difference})
    table = table.with_columns({"raw": level.raw.own}) if level.raw else table
    # With their numbers padded, P2 comes before P10.
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), name) for name in level.panelists]
    return table.take(np.argsort(padded))


def _angoff(table: PlainTable, ratings: PanelRatings, unit: str | None, scaled: ScaledItems | None) -> list[LevelCut]:
    if scaled:
        top = scaled.curves.items.max_score[_items_of(ratings, scaled)]
    elif column := table.find("max_score"):
        top = np.nan_to_num(ratings.rows.numbers(column), nan=1)[ratings.place]
    else:
        top = np.ones(len(ratings.value))
    ratings = replace(ratings, value=_expected_scores(ratings, top, unit))
    return [_angoff_level(name, own, scaled) for name, own in ratings.by_level()]


def _expected_scores(ratings: PanelRatings, top: Floats, unit: str | None) -> Floats:
    value, stated = ratings.value, unit is not None
    unit = unit or _likely_unit(ratings, top)
    whole = {"points": top, "proportion": 1, "percent": 100}[unit]
    wrong = (value < 0) | (value > whole) | ((unit == "percent" and not stated) & (value > 0) & (value < 1))
    expected = {"points": "from 0 to the item's max_score", "proportion": "from 0 to 1", "percent": "a percentage"}
    ratings.refuse(wrong, f"the rating {{value}} of {{item}} is not {expected[unit]}. Correct it, or give the --unit.")
    log.info("The unit of the ratings: %s.", unit)
    return value / whole * top


def _likely_unit(ratings: PanelRatings, top: Floats) -> str:
    """By most of the ratings, so that one slip cannot change how all are read."""
    if np.mean(ratings.value > top) > 0.5:
        return "percent"
    if (top > 1).any() and ratings.value.max() <= 1:
        raise InputError(
            f"{ratings.rows.file}: some items are worth several points, and no rating is above 1. Say what the ratings "
            "are: --unit points or --unit proportion."
        )
    return "points"


def _angoff_level(name: str, ratings: PanelRatings, scaled: ScaledItems | None) -> LevelCut:
    names, panelist = np.unique(ratings.panelist, return_inverse=True)
    items, rated = set(ratings.item), np.bincount(panelist)
    raw = panels.averaged(np.bincount(panelist, ratings.value)) if rated.min() == len(items) else None
    if scaled is None:
        if raw is None:
            absent = min(items - set(ratings.item[panelist == rated.argmin()]))
            raise InputError(
                f"{ratings.rows.file}: panelist {names[rated.argmin()]} has no rating of item {absent} for '{name}', "
                "so the totals cannot be compared. Fill it in, or give a study or --items."
            )
        return LevelCut(name, names.tolist(), raw)
    cut = panels.angoff(scaled.curves.take(_items_of(ratings, scaled)), panelist, ratings.value)
    if np.isnan(cut.estimate):
        raise InputError(
            f"{ratings.rows.file}: no score gives the ratings for '{name}'. They add up to less than guessing would "
            "earn, or to full marks. Check them."
        )
    return LevelCut(name, names.tolist(), cut, raw)


def _bookmark(ratings: PanelRatings, panel: CutsRequest, scaled: ScaledItems) -> list[LevelCut]:
    booklet = Booklet.of(scaled, str(panel.probability))
    # The first page that is not mastered is one past the last that is.
    back = 1 if panel.bookmark == "first" else 0
    page = ratings.value if ratings.item[0] == "" else _pages_of_items(ratings, scaled, booklet)
    wrong = (page % 1 > 0) | (page < 1 + back) | (page > booklet.pages + back)
    ratings.refuse(
        wrong, f"a bookmark must be on a page from {1 + back} to {booklet.pages + back} of `item-map`. Correct it."
    )
    located = replace(ratings, value=booklet.location[page.astype(int) - 1 - back])
    return [
        LevelCut(name, own.panelist.tolist(), panels.averaged(own.value, panel.average or "median"))
        for name, own in located.by_level()
    ]


def _pages_of_items(ratings: PanelRatings, scaled: ScaledItems, booklet: Booklet) -> Floats:
    item = _items_of(ratings, scaled)
    has_steps = scaled.curves.items.max_score[item] > 1
    ratings.refuse(
        (ratings.value == UNSTATED) & has_steps, "{item} has several pages. Give the score in a column `points`."
    )
    page_of = {
        pair: page for page, pair in enumerate(zip(booklet.item.tolist(), booklet.points.tolist(), strict=True), 1)
    }
    points = np.where(ratings.value == UNSTATED, 1, ratings.value)
    pages = np.array([page_of.get(pair, 0) for pair in zip(item.tolist(), points.tolist(), strict=True)])
    ratings.refuse(pages == 0, "{item} has no page for {value} points. Correct it.")
    return pages


def _items_of(ratings: PanelRatings, scaled: ScaledItems) -> Ints:
    places = scaled.places(ratings.item.tolist())
    ratings.refuse(places < 0, "{item} is not an item of this score. Correct its name, or choose another --score.")
    return places


def with_impact(published: Published, request: Table, cuts: Result) -> Result:
    """The cuts' rows for each cell, with the percentage at or above the cut, and above the ends of its interval."""
    tried = np.array([cuts.columns[name] for name in ("estimate", "ci_high", "ci_low")])
    statistic = Levels({str(place): cut for place, cut in enumerate(np.nan_to_num(tried, nan=np.inf).ravel())})
    plan = Tabulation.plan(published, request, measure=Measure(statistic, (published.outcome(str(request.score)),)))
    (results,) = tabulate(published, [plan])
    found = report(plan, results)
    flags = np.broadcast_to(with_conditioning_note(found.flags, published, plan), found.estimate.shape)
    percent, se, flags = (
        each[:, -tried.size :].reshape(-1, *tried.shape) for each in (found.estimate, found.se, flags)
    )
    cell, level = np.indices((len(results.cells), tried.shape[1])).reshape(2, -1)
    at_ends = np.where(np.isnan(tried), np.nan, percent)[cell, :, level]
    impact = {"percent": at_ends[:, 0], "percent_se": se[cell, 0, level]}
    impact |= {"percent_low": at_ends[:, 1], "percent_high": at_ends[:, 2]}
    table = cuts.take(level).with_columns(impact, after=list(cuts.columns)[-2]).flagged(True, flags[cell, 0, level])
    table = table.grouped(plan.cells.codes_and_labels(results.cells[cell]))
    variance = f"cuts by the spread of the panelists; percentages by {results.variance}"
    return replace(table, variance=variance, left_out=results.left_out)
