"""Writes the pages."""

from __future__ import annotations

from collections.abc import Sequence

from groupscore.charts.markup import templates
from groupscore.explorer import figures
from groupscore.explorer.answers import Answer
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.levels import EACH, name_in_words, within_sentence
from groupscore.explorer.tiles import tiles
from groupscore.explorer.view import STATISTICS, TABS, VARIABLES, View
from groupscore.explorer.wording import SIGNS, VERDICTS, Wording
from groupscore.tabulation.rounding import DIFFERENCES


def explorer_page(
    catalogue: Catalogue,
    view: View,
    answer: Answer | None = None,
    notes: Sequence[str] = (),
    message: str = "",
    refused: bool = False,
) -> str:
    """With an answer, or else a `message` that says why there is none. The `notes` are about the address."""
    absent = {"map": not catalogue.jurisdiction, "trend": len(catalogue.published) < 2}
    layout = tiles(catalogue.jurisdiction, catalogue.jurisdictions)
    tabs = TABS if layout.grid else TABS | {"map": "Ranking"}
    has_levels = any(each.settings.levels for each in catalogue.published.values())
    places = {each.in_address: each.label for each in catalogue.summaries} | {EACH: f"Each {catalogue.noun}"}
    return _render(
        "explorer",
        catalogue=catalogue,
        view=view,
        answer=answer,
        words=answer and Wording(answer),
        notes=notes,
        layout=layout,
        message=message,
        refused=refused,
        tabs={tab: label for tab, label in tabs.items() if not absent.get(tab)},
        statistics={name: label for name, label in STATISTICS.items() if name != "levels" or has_levels},
        places=places | {each.in_address: each.label for each in catalogue.jurisdictions},
        starts=_starts(catalogue, view),
    )


def token_page(view: list[tuple[str, str]], wrong: bool) -> str:
    return _render("gate", view=view, wrong=wrong, message="")


def unavailable_page(message: str) -> str:
    return _render("gate", message=message)


def _starts(catalogue: Catalogue, view: View) -> dict[str, str]:
    """Views to begin with, for a reader who has chosen no variable yet."""
    if len(view.by) > len(catalogue.apart) or view.tab not in ("chart", "table", "gap"):
        return {}
    starts, has_places = {}, view.has_jurisdictions(catalogue)
    if has_places and catalogue.average and not view.shares:
        starts[f"Rank the {catalogue.plural}"] = view.query(tab="map")
    if name := catalogue.usual_variable(without=view.students(catalogue).levels):
        title, by = within_sentence(catalogue.title(name)), (*view.by, name)
        within = f" in each {catalogue.noun}" if has_places and EACH in view.jurisdictions else ""
        if not view.shares:
            choices = tuple(each for each in view.choices if each[0] != "across")
            starts[f"The gap by {title}{within}"] = view.query(tab="gap", by=by, choices=choices)
        starts[f"Results by {title}"] = view.query(tab="chart", by=by)
    return starts


def _render(template: str, **values: object) -> str:
    helpers = {"figures": figures, "name_in_words": name_in_words}
    constants = {"SIGNS": SIGNS, "VERDICTS": VERDICTS, "VARIABLES": VARIABLES, "DIFFERENCES": DIFFERENCES}
    return templates("groupscore.explorer").get_template(f"{template}.html").render(values | helpers | constants)
