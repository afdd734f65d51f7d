"""What a reader asks for, as an address holds it. Each word is looked up in the catalogue, and none is evaluated."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from groupscore.common.errors import suggestion
from groupscore.common.names import folded
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.levels import EACH, Level, within_sentence
from groupscore.explorer.populations import EVERYONE, Population
from groupscore.explorer.refusals import Refused, Unsuitable
from groupscore.study.sections.results import Table
from groupscore.tabulation.measures import Measure, measure_class

STATISTICS = {
    "mean": "Mean score",
    "sd": "Standard deviation",
    "percentile": "Percentiles",
    "levels": "Achievement levels",
    "percent": "Percentage of students",
}
TABS = {"chart": "Chart", "table": "Table", "gap": "Gaps", "map": "Map", "trend": "Trend", "matrix": "Significance"}
VARIABLES = 3
_LISTED_AT_FIRST = 100
_KEYS = ("view", "score", "statistic", "population", "by", "in", "cycle", "run")
_CHOICES = ("term", "only", "across", "against", "of", "a", "b", "at")


@dataclass(frozen=True)
class View:
    """`choices` are those that a tab adds, such as the two groups of a gap.

    They stay in the address on other tabs. One that is of a variable or a statistic is named for it, as in `a.sex`.
    """

    tab: str
    score: str
    statistic: str
    population: str
    by: tuple[str, ...]
    jurisdictions: tuple[str, ...]
    cycles: tuple[str, ...]
    choices: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, query: Iterable[tuple[str, str]], catalogue: Catalogue) -> View:
        """With defaults for what is left out, and names as the catalogue spells them. It is not yet checked."""
        given: dict[str, list[str]] = {}
        for name, value in query:
            if value:
                given.setdefault(name, []).append(value)

        def several(name: str, known: Iterable[str], default: Iterable[str] = ()) -> tuple[str, ...]:
            exact = set(known)
            spelt = {folded(each): each for each in exact}
            words = given.get(name) or default
            return tuple(dict.fromkeys(word if word in exact else spelt.get(folded(word), word) for word in words))

        populations, places = catalogue.populations, [catalogue.summaries[0].in_address]
        if len(catalogue.jurisdictions) <= _LISTED_AT_FIRST:
            places.append(EACH)
        view = cls(
            several("view", TABS, ["chart"])[0],
            several("score", catalogue.scores, catalogue.scores or [""])[0],
            several("statistic", STATISTICS, ["mean" if catalogue.scores else "percent"])[0],
            several("population", populations.offered, [populations.usual.key if len(populations.offered) > 1 else ""])[
                0
            ],
            tuple(dict.fromkeys([*catalogue.apart, *several("by", catalogue.variables)])),
            several("in", _places(catalogue), places if catalogue.jurisdiction else []),
            several("cycle", catalogue.published, [catalogue.usual_cycle]),
        )
        choices = {name: each[0] for name, each in given.items() if name.partition(".")[0] in _CHOICES}
        if "term" in choices:
            choices[f"term.{view.measured}"] = choices.pop("term")
        return replace(view, choices=tuple(choices.items()))

    def choosing(self, name: str, value: str) -> View:
        return replace(self, choices=tuple((dict(self.choices) | {name: value}).items()))

    def query(self, **changes: object) -> str:
        view = replace(self, **changes)  # type: ignore[arg-type]
        pairs = [
            ("view", view.tab),
            ("score", view.score),
            ("statistic", view.statistic),
            ("population", view.population),
        ]
        for name, values in (("by", view.by), ("in", view.jurisdictions), ("cycle", view.cycles)):
            pairs += [(name, value) for value in values]
        return urlencode([pair for pair in [*pairs, *view.choices] if pair[1]])

    @property
    def measure(self) -> type[Measure]:
        """A page is also made for a view whose statistic is unknown."""
        return measure_class(self.statistic) if self.statistic in STATISTICS else Measure

    @property
    def shares(self) -> bool:
        """Whether it shows the percentage of students in each group of its last variable."""
        return self.measure.is_of_categories

    @property
    def groups(self) -> tuple[str, ...]:
        """The variables that cut the students into groups. The last variable of percentages gives their terms."""
        return self.by[:-1] if self.shares else self.by

    @property
    def measured(self) -> str:
        """What its terms are of: the statistic, or the variable whose shares are shown."""
        return self.by[-1] if self.shares and self.by else self.statistic

    def students(self, catalogue: Catalogue) -> Population:
        return catalogue.populations.offered.get(self.population, EVERYONE)

    def has_jurisdictions(self, catalogue: Catalogue) -> bool:
        return bool(catalogue.jurisdiction) and catalogue.populations.has_jurisdictions(self.students(catalogue))

    def request(self, catalogue: Catalogue, by: Iterable[str], pooled: bool) -> Table:
        """As the stages take it. Independent samples are `pooled` by population, so that totals are plain sums."""
        keys = {"score": self.score or None, "statistic": self.statistic, "by": list(by)}
        return Table.model_validate(
            keys | {"where": self.students(catalogue).where, "pool": "total" if pooled else None}
        )

    def places(self, catalogue: Catalogue) -> list[Level]:
        """The chosen jurisdictions, after their average and their total if those are chosen."""
        if not self.has_jurisdictions(catalogue):
            return [catalogue.all_jurisdictions]
        chosen = set(self.jurisdictions)
        own = [each for each in catalogue.jurisdictions if EACH in chosen or each.key in chosen]
        return [*(each for each in catalogue.summaries if each.in_address in chosen), *own]

    def check(self, catalogue: Catalogue) -> None:
        _require_known([self.tab], TABS, "view")
        _require_known([self.statistic], STATISTICS, "statistic")
        _require_known([self.score], catalogue.scores or [""], "score")
        _require_known(filter(None, [self.population]), catalogue.populations.offered, "population")
        _require_known(self.cycles, catalogue.published, "cycle")
        _require_known(self.jurisdictions, _places(catalogue), catalogue.noun)
        if len(self.by) > VARIABLES:
            raise Refused(f"A table can have at most {VARIABLES} variables. Remove one.")
        _require_known(self.by, catalogue.variables, "variable")
        for name, levels in self.students(catalogue).levels.items():
            if name in self.by and len(levels) == 1:
                raise Unsuitable(
                    f"Everyone in this population has the same {within_sentence(catalogue.title(name))}. To compare "
                    f"its groups, choose {EVERYONE.label} under Population."
                )
        if self.shares and len(self.by) == len(catalogue.apart):
            raise Unsuitable("Add a variable to see the percentage of students in each of its groups.")
        if not self.shares and not self.score:
            raise Unsuitable("This study has no scores. Choose the percentage of students.")


def unknown_keys(names: Iterable[str]) -> str:
    """What to say of the parts of an address that mean nothing here, if any."""
    for name in names:
        if name not in (*_KEYS, "token") and name.partition(".")[0] not in _CHOICES:
            return f"The address has '{name[:80]}', which the explorer does not know. {suggestion(name[:80], _KEYS)}"
    return ""


def _places(catalogue: Catalogue) -> list[str]:
    return [EACH, *(each.in_address for each in (*catalogue.summaries, *catalogue.jurisdictions))]


def _require_known(words: Iterable[str], known: Collection[str], kind: str) -> None:
    for word in (word for word in words if word not in known):
        raise Refused(f"The explorer offers no {kind} '{word[:80]}'. {suggestion(word[:80], filter(None, known))}")
