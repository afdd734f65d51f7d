"""Late students' records into rows like the lake's, under the codes, labels and scoring rules of a run."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupscore.common.errors import InputError, fit_for_a_log, listing
from groupscore.common.names import bare, folded
from groupscore.data.field_items import FIELD_OUTCOMES, with_field_apart
from groupscore.data.published import Published
from groupscore.data.scorer import Scorer
from groupscore.data.selection import Filter
from groupscore.data.student_columns import passing, plain_values, refuse_rows
from groupscore.engine.protocol import ROW
from groupscore.engine.tables import values_of, whole, with_columns
from groupscore.files.source import Declared, Source
from groupscore.files.values import code_text
from groupscore.lake.variables import DESIGN, Variable, Variables
from groupscore.pipeline.indices.fitting import Indices
from groupscore.pipeline.indices.plan import IndexPlan, index_plans
from groupscore.pipeline.ingest.cleaning import Cleaner, sample_columns
from groupscore.pipeline.ingest.columns import FileColumns, VariableRule
from groupscore.pipeline.ingest.derived import with_derived
from groupscore.pipeline.ingest.joins import JoinedFile
from groupscore.study.item_status import forms_of, refuse_misspelt
from groupscore.study.item_table import ItemTable
from groupscore.study.scoring import ANSWERED, Outcome, Rule
from groupscore.study.settings import Settings

_UNWEIGHTED = {"method": "srs", **dict.fromkeys(("weight", "replicates", "stratum", "unit"))}


class Intake:
    """Called on records with their `ROW`, it gives the rows of those in the study's population. Any worker can run it.

    `variables` are those that the models use. `declared` is what the records' own file says of its columns.
    """

    def __init__(
        self, published: Published, variables: list[Variable], file: str, declared: Mapping[str, Declared]
    ) -> None:
        settings, ingested, known = published.settings, published.ingested, published.ingested.variables
        self._file, self._items = file, _item_table(published)
        outcomes = published.lake.small("outcomes", ingested.record)
        self._met = set(outcomes.filter(pc.field("students") > 0)["item"].to_pylist())
        plans = _index_plans(settings, known) if {*map(folded, settings.indices)} & _names(variables) else []
        self._indices = _indices(published, plans) if plans else None
        of_indices = [known.find(name, "in an index") for plan in plans for name in plan.items]
        self._excluded = _excluded(published)
        self._samples = {tuple(each.values.values()): place for place, each in enumerate(ingested.samples)}
        self._scope = [known.find(name, "in the design") for name in sample_columns(settings.design)]
        used = [*variables, *of_indices]
        self._categories = [each for each in used if each.is_category and folded(each.name) not in _names(self._scope)]

        names = [each.name for each in (*self._scope, *used) if folded(each.name) not in map(folded, settings.indices)]
        names += [*settings.design.excluded, *(name for plan in plans for name in plan.settings.reference)]
        names += filter(None, [settings.design.school])
        read = {folded(name): known.find(name, "in the run") for name in names}
        self._source, self.columns = _source(published, self._items, read.values(), file, declared)
        self._cleaner = _cleaner(published, self._items, self._source, read)

    def __call__(self, records: pa.Table) -> pa.Table | None:
        given = {folded(name): records[name] for name in records.column_names}
        cleaner = self._cleaner_for(given.keys(), records.column_names)
        own = {name: given[folded(name)] for name in self._source.columns if folded(name) in given}
        table = pa.table({name: own[name] for name in (*self.columns, *cleaner.columns.items.values())})
        table = table.append_column(ROW, records[ROW])
        for step in self._source.steps:
            # As in a run, the students' own column is kept in place of a joined one.
            table = step(table)
            table = with_columns(table, {name: own[name] for name in table.column_names if name in own})
        if (rows := next(cleaner(table), None)) is None:
            return None
        rows = with_columns(rows, {each.column: _as_in_run(rows, each) for each in self._categories if each.is_text})
        if not len(rows := rows.filter(~passing(rows, self._excluded))):
            return None
        rows = with_field_apart(len(self._items.names), rows).append_column("sample", [self._sample_of(rows)])
        for variable in self._categories:
            self._refuse_unknown(rows, variable)
        return self._indices(rows) if self._indices else rows

    def _cleaner_for(self, given: Collection[str], spelt: list[str]) -> Cleaner:
        """For records with these folded columns. Field-test items, and those that nobody took, may be absent."""
        if lacking := [name for name in self.columns if folded(name) not in given]:
            raise InputError(f"{self._file} has no column {listing(lacking)}, which the run's model needs. Add it.")
        items, columns = self._items, copy.copy(self._cleaner.columns)
        if absent := [name for name in items.names if folded(name) not in given]:
            used = set(map(folded, [*self._source.columns, *items.dropped]))
            present = [name for name in items.names if folded(name) in given]
            refuse_misspelt(self._file, absent, present, [name for name in spelt if folded(name) not in used])
            if lost := listing(name for name in absent if name in self._met):
                raise InputError(
                    f"{self._file} has no column for the item {lost}, which the run's students took. Add it, under "
                    "that name. If none of these students was given it, leave its cells empty."
                )
        columns.items = {place: name for place, name in columns.items.items() if folded(name) in given}
        return replace(self._cleaner, columns=columns)

    def _sample_of(self, rows: pa.Table) -> np.ndarray:
        cells = zip(*(plain_values(rows, each) for each in self._scope), strict=True)
        samples = np.array([self._samples.get(cell, -1) for cell in cells] or [0] * len(rows))
        known = listing(", ".join(map(str, cell)) for cell in self._samples)
        problem = f"the run has no such jurisdiction, and so no model for it. It has {known}. Add its file, and run."
        refuse_rows([self._file], rows, samples < 0, [each.name for each in self._scope], problem)
        return samples

    def _refuse_unknown(self, rows: pa.Table, variable: Variable) -> None:
        """A code that the run never met is more often a slip, such as a label for a code, than a new category."""
        if variable.levels is None or variable.column not in rows.column_names:
            return
        known = {None, *variable.levels, *variable.labels}
        if unknown := [each for each in pc.unique(rows[variable.column]).to_pylist() if each not in known]:
            wrong = values_of(pc.equal(rows[variable.column], unknown[0]).fill_null(False))
            value = fit_for_a_log(code_text(unknown[0]))
            problem = f"no student of the run has {value}. Correct it, or empty the cell."
            refuse_rows([self._file], rows, wrong, [variable.name], problem)


def _names(variables: Collection[Variable]) -> set[str]:
    return {folded(each.name) for each in variables}


def _item_table(published: Published) -> ItemTable:
    items, outcomes = ItemTable.read(published.settings), published.lake.small("outcomes", published.ingested.record)
    if list(dict.fromkeys(outcomes["item"].to_pylist())) != list(items.names):
        raise InputError("The item table no longer lists the items of the run. Restore it, or run the study again.")
    return items


def _excluded(published: Published) -> Filter | None:
    ingested, excluded = published.ingested, published.settings.design.excluded
    if not excluded or "population_variables" not in ingested.record.tables:
        return Filter.of(excluded, ingested.variables) if excluded else None
    return Filter.of(excluded, Variables.from_table(ingested.lake.small("population_variables", ingested.record), None))


def _index_plans(settings: Settings, known: Variables) -> list[IndexPlan]:
    of_files = [each.name for each in known if folded(each.name) not in map(folded, settings.indices)]
    return list(index_plans(settings, of_files, ()).values())


def _indices(published: Published, plans: list[IndexPlan]) -> Indices:
    """The same students give the same fit, which the lake's tables describe but do not hold whole."""
    known, own = published.ingested.variables, {folded(plan.name) for plan in plans}
    names = {folded(name) for plan in plans for name in (*plan.items, *plan.settings.reference)} - own
    rows = published.stored([], [known.find(name, "in an index").column for name in sorted(names)], replicates=False)
    of_files = Variables(each for each in known if folded(each.name) not in own)
    return Indices.fit(plans, rows, of_files, published.ingested.samples, published.settings.design)


def _source(
    published: Published, items: ItemTable, wanted: Collection[Variable], file: str, declared: Mapping[str, Declared]
) -> tuple[Source, list[str]]:
    """A source with no records whose steps join and derive as the run did, and the columns that it must be given."""
    settings, known = published.settings, published.ingested.variables
    needed = {folded(name): name for name in (*(each.name for each in wanted), *settings.students.where)}
    derived = {}
    for name, rule in reversed(settings.derive.items()):
        if needed.pop(folded(name), None):
            derived[name] = rule
            needed |= {folded(each): each for each in rule.sources}
    joins = [JoinedFile(join, number, settings) for number, join in enumerate(settings.joins, 1)]
    keys, joined = {folded(str(settings.students.id)): str(settings.students.id)}, set[str]()
    for join in joins:
        keys |= {folded(name): name for name in join.keys if folded(name) not in joined}
        joined |= set(map(folded, join.offered)) - keys.keys()
    required = keys | {key: name for key, name in needed.items() if key not in joined}
    columns = required | {folded(name): name for name in items.presented}
    own = {folded(name): each for name, each in declared.items()}
    stated = {
        name: _declared(known.find(name, "in the run"), own.get(key, Declared()))
        for key, name in required.items()
        if name in known and key != folded(str(settings.students.id))
    }
    source = Source(file, list(columns.values()), [], stated)
    for join in joins:
        source = join.attach(source)
    for name, rule in reversed(derived.items()):
        source = with_derived(source, name, rule, settings)
    return source, [columns[key] for key in required]


def _declared(variable: Variable, own: Declared) -> Declared:
    """What the run's files said of a column, and what the records' own file adds."""
    missing = [code for code in variable.missing if not variable.is_valid(code)]
    ranges = [(low, high) for low, high in variable.missing_ranges]
    return Declared("", variable.labels | own.labels, (*missing, *own.missing), (*ranges, *own.missing_ranges))


def _cleaner(published: Published, items: ItemTable, source: Source, variables: dict[str, Variable]) -> Cleaner:
    """Each variable keeps the type that the run found for it. Weights play no part in a posterior."""
    design = published.settings.design.model_copy(update=_UNWEIGHTED)
    settings = published.settings.model_copy(update={"design": design, "scores": {}})
    columns = FileColumns(source, 0, settings, items).only(variables, (), with_replicates=False)
    rules = {name: VariableRule(each, "category" if each.is_text else "number") for name, each in variables.items()}
    text: dict[str, dict[str, str]] = {name: {} for name, each in variables.items() if each.is_text}
    return Cleaner(columns, rules, text, design, settings.cycle, [source.name], _scorer(published, items), False)


def _scorer(published: Published, items: ItemTable) -> Scorer:
    """From the run's `outcomes`, which hold what the labels and keys of its files said of each code."""
    record, outcomes = published.ingested.record, defaultdict(list)
    for table in filter(record.tables.__contains__, ("outcomes", FIELD_OUTCOMES)):
        for row in published.lake.small(table, record).to_pylist():
            outcomes[row["item"]].append(Outcome(*(row[name] for name in Outcome.__dataclass_fields__)))

    def are_scores(own: list[Outcome]) -> bool:
        return all(each.code == code_text(each.conditioning) for each in own if each.kind == ANSWERED)

    rules = [Rule(outcomes[name], are_scores(outcomes[name]), None) for name in items.presented]
    return Scorer(items.presented, rules, items.dropped, list(map(forms_of, items.presented_records)))


def _as_in_run(rows: pa.Table, variable: Variable) -> pa.Array:
    """Categories in the spelling that the run kept."""
    encoded = whole(rows[variable.column]).dictionary_encode()
    levels = [] if variable.role == DESIGN else variable.levels or []
    usual, exact = {bare(level): level for level in levels}, set(levels)
    found = [each if each in exact else usual.get(bare(each), each) for each in encoded.dictionary.to_pylist()]
    return pa.array(found, pa.string()).take(encoded.indices)
