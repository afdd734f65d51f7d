"""Differential item functioning."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from groupscore.charts.panels import Chart, Intervals
from groupscore.charts.sheet import Sheet
from groupscore.common.errors import listing
from groupscore.report.parts import Folded, Listing, Section, Urgency, bounded, counted
from groupscore.report.populations import population
from groupscore.report.subject import Row, Subject
from groupscore.results.result import Result
from groupscore.tabulation.asked import title_of

_MOST_DRAWN, _SIGNIFICANCE = 30, 0.05
_CATEGORIES = {
    "all": "Items",
    "A": "Negligible (A)",
    "B": "Moderate (B)",
    "C-": "Large, harder (C)",
    "C+": "Large, easier (C)",
}
_TERMS = {"mh_d_dif": ("Items scored right or wrong", "MH D-DIF"), "smd": ("Items with partial credit", "SMD")}


def dif(subject: Subject) -> Section:
    section = Section("dif", "Differential item functioning", population(subject))
    rows = [
        row for row in subject.rows("quality", "item_dif") if min(row["n_focal"], row["n_reference"]) >= subject.least
    ]
    tested = [row for row in rows if row["category"]]
    if not tested:
        section.add(f"No groups were compared. {_why_none(subject)}")
        section.unchecked.append("DIF")
        return section
    section.checked.append("DIF")
    section.add(
        "An item shows DIF when it is harder for one group than for equally able students of the reference group. "
        "That calls for a look at its content, and is not by itself bias.",
        bounded(_counts(subject, tested)),
    )
    large = [row for row in tested if row["category"].startswith("C")]
    if clear := dict.fromkeys(row["item"] for row in large if row["p"] < _SIGNIFICANCE):
        summary = f"{counted(len(clear), 'item shows', 'items show')} large and significant DIF"
        section.find(Urgency.REVIEW, summary, "Have the content reviewed.", subject.named(clear))
    shown = large or [row for row in tested if row["category"].startswith("B")]
    panels = [
        [_panel(subject, own, *words)]
        for term, words in _TERMS.items()
        if (own := [row for row in shown if row["term"] == term])
    ]
    if panels:
        note = (
            "Below zero, the item is harder for the group that is named. Lines are confidence intervals. * Significant "
            "after adjusting for the number of items."
        )
        if max(Counter(row["term"] for row in shown).values()) > _MOST_DRAWN:
            note += f" Each panel has its {_MOST_DRAWN} largest."
        chart = Chart(f"Items with {'large' if large else 'moderate'} DIF", panels, note)
        section.add(chart if large else Folded(chart.title, [replace(chart, title="")]))
    return section


def _why_none(subject: Subject) -> str:
    if tried := subject.run.stages["quality"].details.get("dif"):
        return f"Too few students of two groups of {listing(tried)} met the same items."
    return "`quality.dif` names the variables to compare by."


def _counts(subject: Subject, tested: list[Row]) -> Listing:
    counts: dict[tuple[str, ...], Counter[str]] = {}
    for row in tested:
        name, category = row["variable"], row["category"]
        variable = subject.published.known(name)
        groups = (subject.label(name, row[role]) for role in ("focal", "reference"))
        own = counts.setdefault((title_of(variable) if variable else name, *groups), Counter())
        own.update(["all", f"C{category[-1]}" if category[0] == "C" else category[0]])
    rows, above = [], None
    for (title, *pair), own in counts.items():
        rows.append(["" if title == above else title, *pair, *(f"{own[key]:,}" for key in _CATEGORIES)])
        above = title
    heads = ["Variable", "Group", "Reference", *_CATEGORIES.values()]
    return Listing("Comparisons", heads, rows, "The categories are those of ETS and NAEP.", (0, 1, 2))


def _panel(subject: Subject, rows: list[Row], title: str, label: str) -> Intervals:
    largest = sorted(sorted(rows, key=lambda row: -abs(row["estimate"]))[:_MOST_DRAWN], key=lambda row: row["estimate"])
    names = [f"{row['item']} · {row['variable']}: {row['focal_label']}" for row in largest]
    sheet = Sheet.of(Result.of_rows(largest).columns, {"confidence": subject.settings.reporting.confidence})
    return Intervals(title, label, [sheet.series("", names)], 0)
