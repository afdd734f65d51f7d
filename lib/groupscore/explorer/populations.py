"""The populations that a study publishes: all students, and those whom the `where` of each of its tables selects."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from groupscore.common.names import folded
from groupscore.data.selection import codes_of
from groupscore.explorer.levels import TOGETHER, TOTAL, Level, levels_of, title_of
from groupscore.lake.variables import Variable
from groupscore.study.sections.results import Table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Population:
    """The students who have one of the `levels` of each variable named there."""

    key: str
    label: str
    levels: Mapping[str, Sequence[Level]]

    @classmethod
    def of(cls, conditions: Sequence[tuple[Variable, Sequence[Any]]]) -> Population:
        """From variables and the values that a `where` gives them."""
        levels, keys, labels = {}, [], []
        for variable, values in sorted(conditions, key=lambda each: each[0].name):
            codes = codes_of(variable, values)
            levels[variable.name] = own = [each for each in levels_of(variable) if each.code in codes]
            keys.append(f"{variable.name}:{','.join(each.in_address for each in own)}")
            labels.append(f"{title_of(variable)}: {' or '.join(each.label for each in own)}")
        return cls(";".join(keys) or TOGETHER, "; ".join(labels) or TOTAL.label, levels)

    @property
    def where(self) -> dict[str, list[str]]:
        return {name: [f"code:{each.key}" for each in levels] for name, levels in self.levels.items()}

    def holds(self, name: str, level: Level) -> bool:
        """Whether it can have students at that level of a variable."""
        return level in self.levels.get(name, [level])


EVERYONE = Population.of([])


@dataclass(frozen=True)
class Populations:
    """Those `offered`, by key. Where the study gives its jurisdictions for one alone, that is `of_jurisdictions`.

    A jurisdiction's result for all students, less that for its public schools, is the result of its few private ones.
    Only one of the two can be shown, so the study's choice holds.
    """

    offered: dict[str, Population]
    of_jurisdictions: Population | None

    @classmethod
    def of(
        cls,
        tables: Sequence[tuple[Table, Callable[[str], Variable | None]]],
        of_samples: Collection[str],
        jurisdiction: str,
    ) -> Populations:
        """Each table comes with the variables that its cycle may show. Jurisdictions are chosen apart from these."""
        offered, of_jurisdictions = {EVERYONE.key: EVERYONE}, set[str]()
        for table, variable_named in tables:
            where = {name: values for name, values in table.where.items() if folded(name) not in of_samples}
            conditions = [(variable, values) for name, values in where.items() if (variable := variable_named(name))]
            if len(conditions) < len(where):
                log.warning(
                    "The explorer does not offer the students of the table with `where` %s. A population needs values "
                    "of variables with few groups, as in {sector: Public}; `derive` can make one.",
                    ", ".join(where),
                )
                continue
            population = Population.of(conditions)
            offered.setdefault(population.key, population)
            if folded(jurisdiction) in map(folded, table.by):
                of_jurisdictions.add(population.key)
        is_one_part = len(of_jurisdictions) == 1 and EVERYONE.key not in of_jurisdictions
        return cls(offered, offered[of_jurisdictions.pop()] if is_one_part else None)

    @property
    def usual(self) -> Population:
        return self.of_jurisdictions or EVERYONE

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.offered.values() for name in each.levels))

    def has_jurisdictions(self, population: Population) -> bool:
        return self.of_jurisdictions in (None, population)
