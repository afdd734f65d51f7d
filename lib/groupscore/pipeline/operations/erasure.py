"""Erases students from a study's runs. The steps are so ordered that repeating a killed erasure finishes it."""

from __future__ import annotations

import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common import limits
from groupscore.common.batches import Sums, total_of
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded, plain_number
from groupscore.data.cells import READ_TOGETHER
from groupscore.engine.protocol import Survey
from groupscore.files.values import code_text
from groupscore.lake.erased import EXACTLY, NO_CYCLE, Erased, loosely, note_marks
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.runs import Run
from groupscore.lake.schemas import KEY
from groupscore.lake.variables import ROLE, Variables
from groupscore.pipeline.operations.pruning import swept
from groupscore.pipeline.operations.traces import Traces, remove_traces
from groupscore.results.result import Result

log = logging.getLogger(__name__)

_UNNAMED = "unnamed-0.1.0"
_IDS_AT_ONCE = 10_000
_TABLES_WITH_IDS = ("students", "excluded")
Where = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class _Student:
    """A student's row, with the variables by folded name. A link weight gives one student several rows."""

    key: int
    id: str
    values: dict[str, Any]


@dataclass(frozen=True)
class _Delivery:
    """The students of one ingest, assessed and excluded."""

    ingested: Ingested
    cycle: str
    study: str

    @property
    def id_column(self) -> str:
        return folded(self.ingested.details["design"]["id"] or "")

    @cached_property
    def variables(self) -> Variables:
        lake, record = self.ingested.lake, self.ingested.record
        if "population_variables" not in record.tables:
            return self.ingested.variables
        return Variables.from_table(lake.small("population_variables", record), None)

    @cached_property
    def scope(self) -> list[str]:
        """The variables within whose cells ids are unique."""
        names = [folded(name) for name in self.ingested.samples[0].values]
        return [*names, ROLE.name] if ROLE.name in self.variables else names

    def student(self, row: dict[str, Any]) -> _Student:
        values = {folded(each.name): plain_number(row[each.column]) for each in self.variables}
        return _Student(row[KEY], row["id"], values)

    def passes(self, student: _Student, where: Where) -> bool:
        """By code or by label. A variable that the delivery lacks rules nobody out."""
        for name, given in where.items():
            if name in self.variables:
                value, labels = student.values[folded(name)], self.variables.find(name, "in `where`").labels
                if {code_text(value), code_text(labels.get(value, value))}.isdisjoint(map(code_text, given)):
                    return False
        return True

    def place(self, student: _Student) -> dict[str, Any]:
        return {name: student.values[name] for name in self.scope}

    def sum(self, function: Callable[[pa.Table], Sums]) -> Sums:
        ingested, columns = self.ingested, ["id", *(each.column for each in self.variables)]
        return total_of(
            ingested.lake.students([(table, ingested.record, columns)], ingested.groups(READ_TOGETHER)).sum(function)
            for table in self._tables
        )

    @cached_property
    def _tables(self) -> list[str]:
        """Those with ids, but for any that earlier erasures have emptied."""
        lake, made = self.ingested.lake, self.ingested.record.tables

        def is_emptied(name: str) -> bool:
            table = lake.reading(name) if lake.has_erasures() else None
            return table is not None and table.survey(made[name], thorough=False) == Survey()

        return [name for name in _TABLES_WITH_IDS if name in made and not is_emptied(name)]


Found = list[tuple[_Delivery, list[_Student]]]
Places = list[tuple[str, str, dict[str, Any]]]
"""Each student's cycle, id and place."""


def erase(lake: Lake, cycle: str, ids: list[str], where: Where, studies: Sequence[str] = ()) -> Result:
    """`cycle` is that of runs that do not record their own. No message repeats an id."""
    limits.require_within(len(ids), _IDS_AT_ONCE, "ids to erase", "Erase them in several goes.")
    if not ids:
        raise InputError("Give the id of at least one student to erase.")
    with lake.writing():
        runs = _under_their_studies(lake)
        if not (deliveries := _deliveries(lake, runs, cycle)):
            raise InputError(f"The lake {lake.address} has no run in which to find a student. Check `lake`.")
        lake.claim()
        chosen = _chosen_studies(deliveries, studies) or [lake.study]
        _refuse_unsearchable([delivery for delivery in deliveries if delivery.study in chosen])
        cycles, named, where = _chosen_cycles(deliveries, chosen, where)
        erased = [Erased.in_any_study(lake, each) for each in cycles]
        names, everywhere = _find(deliveries, ids, where, erased)
        found = [(delivery, students) for delivery, students in everywhere if delivery.cycle in cycles]
        holding = list(dict.fromkeys(delivery.study for delivery, _ in found if delivery.study not in chosen))
        _refuse_unasked(runs, chosen, holding, bool(studies))
        found = [(delivery, students) for delivery, students in found if delivery.study in chosen]
        places = [(delivery.cycle, each.id, delivery.place(each)) for delivery, students in found for each in students]
        _refuse_doubt(places, ids, names, where, named, erased)
        _mark(lake, places, chosen, {(each.study, each.cycle) for each in deliveries if each.study not in chosen})
        unnamed = (delivery.cycle or NO_CYCLE for delivery, _ in everywhere if delivery.cycle not in cycles)
        if others := listing(dict.fromkeys(unnamed)):
            log.warning("Students with these ids stay in the cycles that were not named: %s.", others)
        for delivery, students in found:
            remove_traces(lake, delivery.ingested.record, _theirs_alone(delivery, students))
        _remove_rows(lake, runs, chosen, sorted({student.key for _, students in found for student in students}))
    if places:
        log.info("Erased. The next `groupscore run` publishes results without them.", extra={"event": "erased"})
    else:
        log.info("No run holds such a student: these ids were erased before.")
    count = len({(cycle, name, *place.items()) for cycle, name, place in places})
    return Result(
        {"students": [count], "deliveries": [len({delivery.ingested.record.fingerprint for delivery, _ in found})]}
    )


def _under_their_studies(lake: Lake) -> list[Run]:
    """Release 0.1.0 gave nameless studies one name. Its deliveries from other files count as a study apart."""

    def deliveries(run: Run) -> set[str]:
        return {record.fingerprint for record in run.in_each_cycle("ingest").values()}

    runs = lake.runs()
    own = lake.own_among(runs)
    listed = [run for run in own if run.notes.get("inputs")]
    doubtful = {each for run in listed if lake.may_be_anothers(run) for each in deliveries(run)}
    doubtful -= {each for run in listed if not lake.may_be_anothers(run) for each in deliveries(run)}
    return [
        replace(run, study=_UNNAMED if deliveries(run) & doubtful else lake.study) if run in own else run
        for run in runs
    ]


def _deliveries(lake: Lake, runs: list[Run], cycle: str) -> list[_Delivery]:
    records = {(run.study, each.fingerprint): each for run in runs for each in run.in_each_cycle("ingest").values()}
    return [
        _Delivery(Ingested(lake, record), record.details.get("cycle", cycle), study)
        for (study, _), record in records.items()
    ]


def _remove_rows(lake: Lake, runs: list[Run], chosen: list[str], keys: list[int]) -> None:
    tables = swept(lake, runs, with_strays=True)
    # The students are found by their ids, so the tables that have those lose them last.
    for name, table in sorted(tables.items(), key=lambda pair: pair[0] in _TABLES_WITH_IDS):
        log.info("erase: %s", name)
        lake.claim()
        if keys and (schema := table.schema()) and KEY in schema.names:
            spared = _fingerprints(runs, [run.study for run in runs], name) - _fingerprints(runs, chosen, name)
            table.remove(KEY, keys, sorted(spared))
        table.vacuum(True)


def _fingerprints(runs: list[Run], studies: list[str], table: str) -> set[str]:
    records = (record for run in runs if run.study in studies for record in run.stages.values())
    return {fingerprint for record in records for fingerprint in record.tables.get(table, [])}


def _chosen_studies(deliveries: list[_Delivery], studies: Sequence[str]) -> list[str]:
    known = dict.fromkeys(delivery.study for delivery in deliveries)
    if unknown := set(studies) - known.keys():
        raise InputError(
            f"The lake has no study '{min(unknown)}', so nobody was erased. Choose from: {listing(known)}."
        )
    return list(studies)


def _refuse_unasked(runs: list[Run], chosen: list[str], holding: list[str], studies_named: bool) -> None:
    """`holding` are the other studies that have one of the ids. There it may be another child's."""

    def options(studies: list[str]) -> str:
        return shlex.join(word for name in studies for word in ("--study", name))

    def shares_rows(study: str) -> bool:
        tables = (*_TABLES_WITH_IDS, "plausible_values")
        return any(_fingerprints(runs, [study], name) & _fingerprints(runs, chosen, name) for name in tables)

    if twins := list(filter(shares_rows, holding)):
        raise InputError(
            f"The lake holds these students once, for {listing([*chosen, *twins])}, so nobody was erased. Erase them "
            f"from all with {options([*chosen, *twins])} (in Python, `studies`)."
        )
    if holding and not studies_named:
        raise InputError(
            f"Other studies in the lake hold these ids: {listing(holding)}. Nobody was erased. Erase them from this "
            f"study alone with {options(chosen)}, or if they are the same students with {options(chosen + holding)}. "
            "In Python, list them as `studies`."
        )


def _refuse_unsearchable(deliveries: list[_Delivery]) -> None:
    columns = {((delivery.study, delivery.cycle), delivery.id_column) for delivery in deliveries}
    if not all(column for _, column in columns) or len(columns) > len(dict(columns)):
        raise InputError(
            "Erasing needs a students.id, the same in every run of a cycle: a record number would be someone "
            "else's in the next delivery. Take the student out of the files, run, and `prune --keep 1 --now`."
        )


def _chosen_cycles(deliveries: list[_Delivery], studies: list[str], where: Where) -> tuple[list[str], bool, Where]:
    """The cycles to erase from, whether `where` named them, and the rest of it."""
    known = {code_text(delivery.cycle or NO_CYCLE): delivery.cycle for delivery in deliveries}
    is_variable = len(known) == 1 and any("cycle" in delivery.variables for delivery in deliveries)
    rest = {name: given for name, given in where.items() if is_variable or folded(name) != "cycle"}
    named = [code_text(each) for name, given in where.items() if name not in rest for each in given]
    if unknown := set(named) - known.keys():
        names = listing(cycle or NO_CYCLE for cycle in known.values())
        raise InputError(f"The lake has no cycle '{min(unknown)}', so nobody was erased. Choose from: {names}.")
    cycles = [known[name] for name in named or known]
    for name in rest:
        # A cycle that lacks the variable could not tell the student from others with the id.
        for cycle in cycles:
            own = [delivery for delivery in deliveries if delivery.cycle == cycle and delivery.study in studies]
            if own and not any(name in delivery.variables for delivery in own):
                own[-1].variables.find(
                    name, f"to choose the student in cycle {cycle}" if cycle else "to choose the student"
                )
    return cycles, bool(named), rest


def _mark(lake: Lake, places: Places, studies: list[str], spared: set[tuple[str, str]]) -> None:
    in_a_cycle = {name for cycle, name, _ in places if cycle}
    students = defaultdict(list)
    for cycle, name, place in places:
        students[NO_CYCLE if not cycle and name in in_a_cycle else cycle].append((name, place))
    for cycle, of_cycle in students.items():
        Erased.in_any_study(lake, cycle).add(lake, of_cycle, studies, spared)
    note_marks(lake)


def _find(deliveries: list[_Delivery], ids: list[str], where: Where, erased: list[Erased]) -> tuple[list[str], Found]:
    """Each id as it will be marked, and the students, under those ids.

    Any spelling of an id finds its student, unless spelling is all that tells two students apart, as with 7 and 007.
    """
    loose = loosely(pa.array(ids)).to_pylist()
    rows = [
        (delivery, delivery.sum(partial(_with_ids, loose)).get("rows", []))
        for delivery in deliveries
        if delivery.id_column
    ]
    spellings = defaultdict(set)
    for number, (delivery, own) in enumerate(rows):
        for row in own:
            spellings[row["loose"], number, *delivery.place(delivery.student(row)).values()].add(row["id"])
    alike = {name for (name, *_), found in spellings.items() if len(found) > 1}
    for each, spelt in product(erased, (ids, loose)):
        alike.update(compress(loose, each.has_spelling(pa.array([EXACTLY + name for name in spelt]))))

    def marked(name: str, loose_name: str) -> str:
        return EXACTLY + name if loose_name in alike else loose_name

    names, found = list(map(marked, ids, loose)), []
    wanted = set(names)
    for delivery, own in rows:
        students = (delivery.student(row | {"id": marked(row["id"], row["loose"])}) for row in own)
        found.append((delivery, [each for each in students if each.id in wanted and delivery.passes(each, where)]))
    return names, [(delivery, students) for delivery, students in found if students]


def _with_ids(ids: list[str], table: pa.Table) -> Sums:
    table = table.append_column("loose", loosely(table["id"]))
    return {"rows": table.filter(pc.is_in(table["loose"], pa.array(ids))).to_pylist()}


def _refuse_doubt(
    places: Places, given: list[str], ids: list[str], where: Where, cycles_named: bool, erased: list[Erased]
) -> None:
    """Erasure cannot be undone, so each id must be known and, unless `where` says whom it means, one student's."""
    cycles_of: dict[str, set[str]] = {name: set() for name in ids}
    for cycle, name, _ in places:
        cycles_of[name].add(cycle or NO_CYCLE)
    for each in erased:
        for name in compress(ids, each.has_ids(pa.array(given))):
            cycles_of[name].add(each.cycle or NO_CYCLE)
    if unknown := [number + 1 for number, name in enumerate(ids) if not cycles_of[name]]:
        raise InputError(
            f"No run has a student with the id in place {listing(unknown)} of those given, so nobody was erased. "
            "Give it as the student file has it."
        )
    # A cycle that it was erased from counts too: repeating an erasure must not go on to a namesake.
    for name in [] if cycles_named else (name for _, name, _ in places if len(cycles_of[name]) > 1):
        cycles = sorted(cycles_of[name])
        raise InputError(
            f"The id in place {ids.index(name) + 1} is in the cycles {listing(cycles)}, so nobody was erased. Say "
            f"whose it is with --where cycle={cycles[0]}, or if it is one student's with --where "
            f"cycle={','.join(cycles)}."
        )
    distinct = {(cycle, name, tuple(place), tuple(place.values())) for cycle, name, place in places}
    for (_, name, scope), count in Counter(each[:3] for each in distinct).items():
        if count > 1 and not set(scope) <= set(map(folded, where)):
            raise InputError(
                f"The id in place {ids.index(name) + 1} belongs to {count} students, so nobody was erased. "
                f"Say which, with --where for {listing(scope)}."
            )


def _theirs_alone(delivery: _Delivery, students: list[_Student]) -> Traces:
    """The values that no other student has, such as a name or a birth date. Jurisdictions are public."""
    columns = {folded(each.name): each.column for each in delivery.variables if folded(each.name) not in delivery.scope}
    theirs = {name: {student.values[name] for student in students} - {None} for name in columns}
    wanted = {columns[name]: values for name, values in theirs.items()}
    shared = delivery.sum(partial(_held_by_others, [student.key for student in students], wanted))
    return {name: {each for each in values if (columns[name], each) not in shared} for name, values in theirs.items()}


def _held_by_others(keys: list[int], wanted: dict[str, set[Any]], table: pa.Table) -> Sums:
    others = table.filter(pc.invert(pc.is_in(table[KEY], pa.array(keys))))
    return {
        (column, value): 1
        for column, values in wanted.items()
        for value in values.intersection(pc.unique(others[column]).to_pylist())
    }
