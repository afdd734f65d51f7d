"""Charts of estimates, gaps, comparisons, trends and regressions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from groupscore.charts.panels import COLOURS, Bands, Intervals, Matrix, Panel, Rows, Series, Stacks
from groupscore.charts.sheet import Sheet
from groupscore.charts.wording import LESS, sentence, sides_of, unit_of

_AT_OR_ABOVE = "At or above "
_MOST_PAIRS_IN_A_LIST = 15
_NOT_A_SLOPE = re.compile(r"intercept|.*_(co)?variance(:.*)?")


def estimates(sheet: Sheet, value: str = "estimate", error: str = "se") -> Rows:
    """A row for each group, and a panel for each term."""
    if sheet.has("statistic") and not sheet.has("term"):
        renamed = {"term" if name == "statistic" else name: each for name, each in sheet.columns.items()}
        sheet = replace(sheet, columns=renamed)
        counts = [term in ("n", "items") for term in sheet.texts("term")]
        sheet = sheet if all(counts) else sheet.only([not each for each in counts])
    if not sheet.has("term") or sheet.has("table", "statistic"):
        return listed(sheet, value, error)
    terms, cells = sheet.split(["term"]), [key for key in sheet.keys(value) if key != "term"]
    if not sheet.has("p") and any(term.startswith((_AT_OR_ABOVE, "Below ")) for term in terms):
        return _levels(sheet, cells)
    reference, label = 0 if sheet.has("p") else None, unit_of(sheet.asked, sheet.has("p"))
    if len(terms) == 1:
        title = "" if "statistic" in sheet.asked else next(iter(terms))
        return [[_intervals(sheet, cells, [], title, label, reference)]]
    if all(re.fullmatch(r"p\d+(\.\d+)?", term) for term in terms):
        return _percentiles(sheet, cells, label, reference)
    if len(terms) == len(sheet) or not sheet.varying(cells):
        parts = [own for own in map(sheet.only, _alike(sheet)) if len(own)]
        scales = {True: (label, 0), False: (unit_of(sheet.asked), None)}
        return [[_intervals(own, ["term", *cells], [], "", *scales[own.tests()])] for own in parts]
    return in_pairs([_intervals(own, cells, [], term, label, reference) for term, own in terms.items()])


def listed(sheet: Sheet, value: str, error: str) -> Rows:
    """Any column of numbers. A row is named by the columns that tell it from the others, and one more."""
    keys = sheet.varying(every := sheet.keys(value)) or every[-1:]
    if not keys and len(sheet) > 1:
        return []
    enough = next((count for count in range(len(keys)) if len(sheet.split(keys[:count])) == len(sheet)), len(keys))
    series = sheet.series("", sheet.names(keys[: enough + 1]), value, error)
    return [[Intervals("", sentence(value.replace("_", " ")), [series], 0 if sheet.tests() else None)]]


def gaps(sheet: Sheet) -> Rows:
    """A single gap is shown under the groups that make it."""
    if len(sheet) > 1:
        return estimates(sheet)
    asked, cell = sheet.asked, sheet.names(sheet.variables)[0]
    sides = [side for side in "abcd" if sheet.has(f"estimate_{side}")]
    own = {name: [sheet.numbers(f"{name}_{side}")[0] for side in sides] for name in ("estimate", "se")}
    columns = {name: np.array(values) for name, values in own.items()} | {"flag": sheet.texts("flag") * len(sides)}
    groups = Sheet.of(columns, asked).sides("", [asked.get(side, side) for side in sides])
    term = sheet.texts("term")[0] if asked.get("statistic") in ("levels", "percentile", "decomposition") else ""
    where = ", ".join(filter(None, [cell, term]))
    return [
        [
            Intervals(
                f"Gap: {where}" if where else "Gap", unit_of(asked, True), [sheet.series("", [sides_of(asked)])], 0
            )
        ],
        [Intervals("Each group", unit_of(asked), [groups])],
    ]


def comparisons(sheet: Sheet) -> Rows:
    """Many pairs make a matrix, with the groups from highest to lowest."""
    *others, compared = sheet.variables[: sheet.variables.index("against")]
    others += sheet.variables[sheet.variables.index("against") + 1 :]
    families, label = sheet.split(sheet.varying([*others, "term"])), unit_of(sheet.asked, True)
    panels: list[Panel] = []
    for title, own in families.items():
        against, *more = set(own.texts("against"))
        if not more and (base := {"nation": "whole", "average": "average"}.get(against)):
            panels.append(Intervals(title, f"{label} from the {base}", [own.series("", own.names([compared]))], 0))
        elif len(own) <= _MOST_PAIRS_IN_A_LIST or not own.has("estimate_a", "estimate_b", "p"):
            pairs = [a + LESS + b for a, b in zip(*_both_sides(own, compared), strict=True)]
            panels.append(Intervals(title, label, [own.series("", pairs)], 0))
        else:
            panels.append(_matrix(own, title, *_both_sides(own, compared)))
    return in_pairs(panels)


def trends(sheet: Sheet) -> Rows:
    """Each group's line through the cycles, if they are few, beside the changes."""
    pairs = list(zip(sheet.texts("cycle"), sheet.texts("against"), strict=True))
    cells, rows = [name for name in sheet.variables if name != "against"], []
    order = TopologicalSorter[str]()
    for later, earlier in sorted(pairs):
        order.add(later, earlier)
    cycles = list(order.static_order())
    sheet = replace(sheet, columns=sheet.columns | {"change": [f"{earlier} to {later}" for later, earlier in pairs]})
    for term, own in sheet.split(sheet.varying(["term"])).items():
        groups, label = own.split(cells), unit_of(sheet.asked, "a" in sheet.asked)
        lines = [_through_cycles(name, each, cycles) for name, each in groups.items()]
        levels = [Bands(term or "Each cycle", label, lines, stops=cycles)] if len(lines) <= len(COLOURS) else []
        by, series = (["change"], cells) if levels else (cells, ["change"])
        rows.append([*levels, _intervals(own, by, series, f"Change: {term}" if term else "Change", "Change", 0)])
    return rows


def coefficients(sheet: Sheet) -> Rows:
    """The intercept and the variances are in other units than the slopes, and get a panel of their own."""
    apart = [bool(_NOT_A_SLOPE.fullmatch(term)) for term in sheet.texts("term")]
    slopes = sheet if all(apart) else sheet.only([not each for each in apart])
    cells = sheet.varying(sheet.variables)
    if len(slopes.split(cells)) > len(COLOURS):
        return in_pairs(
            [_intervals(own, cells, [], term, "Estimate", 0) for term, own in slopes.split(["term"]).items()]
        )
    rows = [[_intervals(slopes, ["term"], cells, "", "Coefficient", 0)]]
    if len(slopes) < len(sheet):
        rows.append([_intervals(sheet.only(apart), ["term"], cells, "", "Estimate", None)])
    return rows


def in_pairs(panels: Sequence[Panel]) -> Rows:
    return [panels[start : start + 2] for start in range(0, len(panels), 2)]


def _intervals(
    sheet: Sheet, groups: Sequence[str], series: Sequence[str], title: str, label: str, reference: float | None
) -> Intervals:
    # What all of several rows share is said once.
    if (varying := sheet.varying(groups)) and len(varying) < len(groups):
        shared = sheet.names([key for key in groups if key not in varying])[0]
        title, groups = ": ".join(filter(None, [title, shared])), varying
    found = [
        own.series(name, [each or sheet.everyone for each in own.names(groups)])
        for name, own in sheet.split(series).items()
    ]
    return Intervals(title, label, found, reference)


def _alike(sheet: Sheet) -> tuple[list[bool], list[bool]]:
    """Terms that can share an axis: differences apart from levels, or coefficients apart from counts and variances."""
    estimate = sheet.numbers("estimate")
    apart = np.isnan(sheet.numbers("p")) & np.isfinite(sheet.numbers("se")) if sheet.tests() else np.abs(estimate) > 1
    return (~apart).tolist(), apart.tolist()


def _levels(sheet: Sheet, cells: list[str]) -> Rows:
    """Bars need every level of every group, which a filter may have taken away."""
    label, above = "Percent of students", [term.startswith(_AT_OR_ABOVE) for term in sheet.texts("term")]
    within, cumulative = sheet.only([not each for each in above]), sheet.only(above)
    groups, cuts = within.split(cells), list(sheet.asked.get("cuts", ()))
    levels = [f"Below {cuts[0]}", *cuts] if cuts else list(within.split(["term"]))
    slack = len(levels) / 2 if "places" in sheet.asked else 1e-6
    whole = groups and all(
        sorted(own.texts("term")) == sorted(levels) and not abs(own.numbers("estimate").sum() - 100) > slack
        for own in groups.values()
    )
    errors = cumulative if whole and len(cumulative) else sheet
    by, series = (cells, ["term"]) if cells else (["term"], [])
    title = "Percent at or above each level" if errors is cumulative else ""
    panel = _intervals(errors, by, series, title, label, None)
    if not whole:
        return [[panel]]
    names, bars = [name or sheet.everyone for name in groups], []
    for level in levels:
        own = within.only([term == level for term in within.texts("term")])
        rows = {name: row for row, name in enumerate(own.names(cells))}
        bars.append(own.take([rows[name] for name in groups]).series(level, names))
    return [[Stacks("Percent at each level", label, bars), panel]]


def _percentiles(sheet: Sheet, cells: list[str], label: str, reference: float | None) -> Rows:
    groups = sheet.split(cells)
    if not 1 < len(groups) <= len(COLOURS) or np.isnan(sheet.numbers("estimate")).any() or len(sheet) < 3 * len(groups):
        by, series = (cells, ["term"]) if len(groups) > 1 else (["term"], [])
        return [[_intervals(sheet, by, series, sheet.names(cells)[0] if len(groups) == 1 else "", label, reference)]]
    lines = [own.series(name, [float(term[1:]) for term in own.texts("term")]) for name, own in groups.items()]
    return [[Bands("", label, lines, reference, along="Percentile")]]


def _both_sides(sheet: Sheet, compared: str) -> tuple[list[str], list[str]]:
    """The two groups of each pair, named alike."""
    codes = sheet.texts(compared) + sheet.texts("against")
    labels = sheet.texts(f"{compared}_label") + sheet.texts("against_label")
    names = Sheet({compared: codes, f"{compared}_label": labels}, {}).names([compared])
    return names[: len(sheet)], names[len(sheet) :]


def _matrix(sheet: Sheet, title: str, a: list[str], b: list[str]) -> Matrix:
    own = dict(zip(a + b, np.r_[sheet.numbers("estimate_a"), sheet.numbers("estimate_b")], strict=True))
    ranked = sorted(own, key=lambda name: np.nan_to_num(-own[name], nan=np.inf))
    place, verdicts = {name: place for place, name in enumerate(ranked)}, np.full((len(own), len(own)), np.nan)
    found = np.where(np.isnan(sheet.numbers("p")), np.nan, np.sign(sheet.numbers("estimate")) * sheet.significant())
    rows, columns = ([place[name] for name in side] for side in (a, b))
    verdicts[rows, columns], verdicts[columns, rows] = found, -found
    names = [f"{name} (no estimate)" if np.isnan(own[name]) else name for name in ranked]
    return Matrix(title, "", [Series(name, ranked, row) for name, row in zip(names, verdicts, strict=True)])


def in_each_cycle(sheet: Sheet) -> dict[str, list[float]]:
    """The estimate and its error, from one group's rows of a trend."""
    return {
        cycle: pair
        for side, column in (("a", "cycle"), ("b", "against"))
        for cycle, *pair in zip(
            sheet.texts(column), sheet.numbers(f"estimate_{side}"), sheet.numbers(f"se_{side}"), strict=True
        )
    }


def _through_cycles(name: str, sheet: Sheet, cycles: list[str]) -> Series:
    found = in_each_cycle(sheet)
    columns = dict(zip(("estimate", "se"), np.array(list(found.values())).T, strict=True))
    return Sheet.of(columns, sheet.asked).sides(name, [cycles.index(cycle) for cycle in found])
