"""The populations that a study publishes: all students, and those whom the `where` of each of its tables selects."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from groupscore.common.names import folded
from groupscore.explorer.levels import TOGETHER, TOTAL, Level, levels_of, title_of
from groupscore.lake.variables import Variable
from groupscore.tabulation.release import Release

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Population:
    """The students who have one of the `levels` of each variable named there."""

    key: str
    label: str
    levels: Mapping[str, Sequence[Level]]

    @classmethod
    def of(cls, conditions: Sequence[tuple[Variable, Sequence[Any]]]) -> Population:
        """From variables and their codes."""
        levels, keys, labels = {}, [], []
        for variable, codes in sorted(conditions, key=lambda each: each[0].name):
            levels[variable.name] = own = [each for each in levels_of(variable) if each.code in codes]
            keys.append(f"{variable.name}:{','.join(each.in_address for each in own)}")
            labels.append(f"{title_of(variable)}: {' or '.join(each.label for each in own)}")
        return cls(";".join(keys) or TOGETHER, "; ".join(labels) or TOTAL.label, levels)

    @property
    def where(self) -> dict[str, list[str]]:
        return {name: [f"code:{each.key}" for each in levels] for name, levels in self.levels.items()}

    @property
    def total(self) -> Level:
        """All the groups of a variable together."""
        return Level(None, "All in this population") if self.levels else TOTAL

    def holds(self, name: str, level: Level) -> bool:
        """Whether it can have students at that level of a variable."""
        return level in self.levels.get(name, [level])


EVERYONE = Population.of([])


@dataclass(frozen=True)
class Populations:
    """Those `offered`, by key. Where the study gives its jurisdictions for one alone, that is `of_jurisdictions`."""

    offered: dict[str, Population]
    of_jurisdictions: Population | None

    @classmethod
    def of(cls, cycles: Iterable[Release], of_samples: Collection[str]) -> Populations:
        """Conditions on the variables `of_samples` are dropped, since jurisdictions are chosen apart from these."""
        offered, of_jurisdictions = {EVERYONE.key: EVERYONE}, set[str]()
        for cycle in cycles:
            for table in cycle.settings.tables:
                where = {name: values for name, values in table.where.items() if folded(name) not in of_samples}
                if (conditions := cycle.shown_conditions(where)) is None:
                    log.warning(
                        "The explorer does not offer the students of the table with `where` %s. A population needs "
                        "values of variables with few groups, as in {sector: Public}; `derive` can make one.",
                        ", ".join(where),
                    )
                else:
                    population = Population.of(conditions)
                    offered.setdefault(population.key, population)
            if own := cycle.where_of_jurisdictions:
                of_jurisdictions.add(Population.of(cycle.shown_conditions(own) or []).key)
        return cls(offered, offered[of_jurisdictions.pop()] if len(of_jurisdictions) == 1 else None)

    @property
    def usual(self) -> Population:
        return self.of_jurisdictions or EVERYONE

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.offered.values() for name in each.levels))

    def has_jurisdictions(self, population: Population) -> bool:
        return self.of_jurisdictions in (None, population)
