"""Whether the rows that a run names are still in the lake."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from groupscore.engine.protocol import Survey, Upkeep
from groupscore.lake.row_counts import miscount
from groupscore.lake.runs import StageRecord

if TYPE_CHECKING:
    from groupscore.lake.lake import Lake

_NEVER_EMPTY = ("outcomes", "items", "population_models")
_EMPTY_ONLY_BY_ERASURE = ("estimates", "excluded")
_ROW_FOR_EACH = ("students", "weights", "responses", "plausible_values", "posteriors")


class Soundness:
    """A survey of some stages' tables. Unless it is `thorough`, it reads no values."""

    def __init__(
        self, open_table: Callable[[str], Upkeep | None], records: Iterable[StageRecord], thorough: bool
    ) -> None:
        named: dict[str, set[str]] = defaultdict(set)
        for record in records:
            for name, fingerprints in record.tables.items():
                named[name].update(fingerprints)
        self._surveys: dict[str, Survey] = {
            name: table.survey(sorted(fingerprints), thorough)
            for name, fingerprints in named.items()
            if fingerprints and (table := open_table(name))
        }

    def rows(self, table: str, record: StageRecord) -> int:
        found = self._surveys.get(table, Survey())
        return sum(found.rows.get(each, 0) for each in record.tables[table])

    def miscounts(self, lake: Lake, record: StageRecord) -> list[str]:
        """The student tables whose counts are not those written, in a stage that has no `faults`."""
        names = (name for name in record.tables if name in (*_ROW_FOR_EACH, "excluded"))
        return [fault for name in names if (fault := miscount(lake, name, record, self.rows(name, record)))]

    def faults(self, record: StageRecord, has_erasures: Callable[[], bool]) -> Iterator[str]:
        """What is wrong with one of the stages. An erasure takes a student from all its tables alike."""
        counts = {}
        for name, fingerprints in record.tables.items():
            if name in record.lost_tables:
                yield f"{name} had lost or damaged files when the lake was migrated"
            elif (found := self._surveys.get(name)) is None:
                yield from [f"the table {name} is lost"] if fingerprints else []
            elif faults := [found.faults[each] for each in fingerprints if each in found.faults]:
                yield f"in {name}, {faults[0]}"
            elif name in _ROW_FOR_EACH:
                counts[name] = self.rows(name, record)
            elif self.rows(name, record):
                continue
            elif name in _NEVER_EMPTY or (name in _EMPTY_ONLY_BY_ERASURE and not has_erasures()):
                yield f"{name} has lost its rows"
        if len(set(counts.values())) > 1:
            yield "tables differ in their counts of students: " + ", ".join(
                f"{n:,} in {name}" for name, n in counts.items()
            )
