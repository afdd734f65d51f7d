"""Which column of a student file plays which part."""

from __future__ import annotations

import copy
import logging
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from groupscore.common import limits
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.names import folded, matches, numbered_like, plain_number
from groupscore.data.missing import Statements
from groupscore.files.source import Declared, Source, find_column, unlike_the_last
from groupscore.files.values import code_text
from groupscore.lake.variables import BACKGROUND, DESIGN, ITEM, PLAUSIBLE, Variable, lone_value_error
from groupscore.pipeline.ingest.disputed_labels import refuse_moved_labels
from groupscore.pipeline.ingest.matches import MATCH_LABELS, Match
from groupscore.study.families import imputation_families, members_of, plausible_families
from groupscore.study.item_status import refuse_misspelt, require_columns
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)


class FileColumns:
    """One file's columns, as that file spells them. `variables` and `missing` are keyed by folded name."""

    def __init__(self, source: Source, index: int, settings: Settings, items: ItemTable | None) -> None:
        def find(name: str | None, key: str) -> str | None:
            return name and find_column(name, source.columns, source.name, f"named by {key}")

        design = settings.design
        for key in ("stratum", "unit", "school", "jurisdiction"):
            find(getattr(design, key), f"design.{key}")
        for name in design.independent:
            find(name, "design.independent")
        self.file, self.index, self.untyped = source.name, index, source.untyped_columns
        self.id, self.weight = find(settings.students.id, "students.id"), find(design.weight, "design.weight")
        self.markers, self.whole_id = frozenset(source.joined), self.id in source.whole_numbers
        self.replicates: list[str] = []
        if design.replicates and design.replicated:
            self.replicates = numbered_columns(design.replicates, source, "design.replicates", besides=self.weight)
        limits.require_within(len(self.replicates), limits.REPLICATES, "replicate weights", "Check design.replicates.")
        self.scores = {name: numbered_columns(each, source, f"scores.{name}") for name, each in settings.scores.items()}
        spelling = {folded(column): column for column in source.columns}
        item_names, dropped = (items.presented, items.dropped) if items else ([], ())
        self.items = {at: spelling[name] for at, name in enumerate(map(folded, item_names)) if name in spelling}
        used = {self.id, *self.replicates, *self.items.values(), *members_of(self.scores)}
        used |= {spelling.get(folded(name)) for name in dropped}
        in_design, stated = design_columns(settings), Statements(settings)
        self.where: dict[str, list[str]] = {}
        for name, values in settings.students.where.items():
            column = find_column(name, source.columns, source.name, "named by students.where")
            self.where[column] = [code for value in values for code in stated.codes(source, column, value)]
        self.variables = {name: column for name, column in spelling.items() if column not in used or name in in_design}
        self.missing = {name: stated.missing(source, column) for name, column in spelling.items()}

    def only(self, variables: Collection[str], scores: Collection[str], with_replicates: bool) -> FileColumns:
        part = copy.copy(self)
        part.variables = {name: column for name, column in self.variables.items() if name in variables}
        part.scores = {name: columns for name, columns in self.scores.items() if name in scores}
        part.replicates = self.replicates if with_replicates else []
        return part

    @property
    def needed(self) -> list[str]:
        """The columns that cleaning reads."""
        named = (self.id, self.weight, *self.replicates, *self.where, *self.variables.values(), *self.items.values())
        return [*filter(None, named), *members_of(self.scores)]


def design_columns(settings: Settings) -> set[str]:
    design = settings.design
    names = (design.weight, design.stratum, design.unit, design.school, design.jurisdiction, *design.independent)
    return {folded(name) for name in names if name}


def numbered_columns(pattern: str | list[str], source: Source, key: str, besides: str | None = None) -> list[str]:
    """The columns of a list, or of a pattern in which * stands for the numbers from 1, in their numeric order."""
    if isinstance(pattern, list) or "*" not in pattern:
        names = pattern if isinstance(pattern, list) else [pattern]
        columns = [find_column(name, source.columns, source.name, f"named by {key}") for name in names]
        if len(set(columns)) < len(columns) or not columns:
            raise InputError(f"{key} must name one or more columns, and none twice.")
        return columns
    found = [(number, column) for number, column in numbered_like(pattern, source.columns) if column != besides]
    if not found:
        raise InputError(
            f"{source.name} has no column like '{pattern}' ({key}); * stands for digits. "
            f"{suggestion(pattern, source.columns)}"
        )
    for expected, (number, column) in enumerate(found, 1):
        if number != expected:
            raise InputError(
                f"{source.name}: the columns '{pattern}' ({key}) must be numbered from 1 without a gap or a repeat, "
                f"but '{column}' stands where number {expected} should. Add the missing column, or list the columns by "
                "name."
            )
    return [column for _, column in found]


def check_agreement(files: list[FileColumns]) -> None:
    """Files must agree on their counts of replicates and values."""
    first = files[0]
    for other in files[1:]:
        counts = [("replicate weights", first.replicates, other.replicates)]
        counts += [
            (f"plausible values of '{name}'", columns, other.scores[name]) for name, columns in first.scores.items()
        ]
        for what, expected, found in counts:
            if len(expected) != len(found):
                raise InputError(
                    f"{other.file} has {len(found)} {what} and {first.file} has {len(expected)}. Give each its own "
                    "study."
                )


def check_item_columns(files: list[FileColumns], items: ItemTable, settings: Settings) -> None:
    """Between them wide files must hold every operational item, but for the rest of a bank."""
    names, found = items.presented, {place for file in files for place in file.items}
    rated = set(map(folded, settings.ratings.items if settings.ratings else ()))
    found |= {place for place, name in enumerate(names) if folded(name) in rated}
    absent = [name for place, name in enumerate(names) if place not in found]
    stated = {*map(folded, settings.variables), *design_columns(settings)}
    for file in files:
        others = [column for name, column in file.variables.items() if name not in stated]
        refuse_misspelt(file.file, absent, [names[place] for place in found], others)
    banked = {name for name, held in zip(items.names, items.held, strict=True) if held}
    require_columns(files[0].file, items.records, [name for name in items.names if name in absent], banked)


@dataclass(frozen=True)
class VariableRule:
    """A variable before its values are seen. `type` and the `selected` codes come from the study file."""

    variable: Variable
    type: str | None
    match: Match | None = None
    selected: tuple[str, ...] = ()
    keeps_na: bool = False
    """Whether NA among two-letter codes is surely a code: the file has its own nulls, or the study names the column."""
    countries: dict[str, str] | None = None
    """For a column of a programme's country codes, the names that it has beside those of ISO 3166."""


def variable_rules(sources: list[Source], files: list[FileColumns], settings: Settings) -> dict[str, VariableRule]:
    """Each variable's labels and missing codes, from the files, the preset and the study file; by folded name."""
    columns = {folded(column): column for source in sources for column in source.columns}
    imputed = imputation_families(settings.imputed, list(columns.values()))
    for name in (name for name in settings.variables if folded(name) not in {*columns, *map(folded, imputed)}):
        if not (name in settings.variable_globs and matches(name, columns.values())):
            find_column(name, columns.values(), sources[0].name, "named in variables")
    in_design = design_columns(settings)
    lone = _lone_values(sources, [*files[0].scores.values(), *imputed.values()], settings)
    rules, disputed, statements = {}, [], Statements(settings)
    for name in dict.fromkeys(name for file in files for name in file.variables):
        holders = [(source, file) for source, file in zip(sources, files, strict=True) if name in file.variables]
        own = [source.declared.get(file.variables[name], Declared()) for source, file in holders]
        missing = [file.missing[name] for _, file in holders]
        spelling, given = holders[0][1].variables[name], statements.variable(name)
        match = holders[0][0].joined.get(spelling)
        refuse_moved_labels(
            spelling,
            {file.file: each.labels for (_, file), each in zip(holders, own, strict=True)},
            settled={*map(code_text, given.labels)} | set.intersection(*({*map(code_text, m.codes)} for m in missing)),
        )
        labels: dict[Any, str] = dict(MATCH_LABELS) if match else {}
        for code, label in (entry for each in own for entry in each.labels.items()):
            if folded(labels.setdefault(plain_number(code), label)) != folded(label) and code not in given.labels:
                disputed.append(spelling)
        role = ITEM if own[0].key else BACKGROUND
        if name in lone:
            role = PLAUSIBLE
        variable = Variable(
            # Composed as the folded name is, so that both give one column of the lake.
            name=unicodedata.normalize("NFC", spelling).strip(),
            label=given.label or own[0].label,
            role=DESIGN if name in in_design or match else role,
            declared=lone.get(name, statements.names(name)),
            labels=labels | {plain_number(code): label for code, label in given.labels.items()},
            missing=list(dict.fromkeys(code for each in missing for code in each.codes)),
            missing_ranges=list(map(list, dict.fromkeys(span for each in missing for span in each.ranges))),
            reference=given.reference,
            levels=list(max(own, key=lambda each: len(each.order)).order) or None,
        )
        selected = {code for _, file in holders for code in file.where.get(file.variables[name], [])}
        typed = all(file.variables[name] not in file.untyped for _, file in holders)
        keeps_na = typed or statements.names(name) or name == folded(settings.design.jurisdiction or "")
        programme = settings.programme
        countries = programme.countries if programme and name in map(folded, programme.country) else None
        rules[name] = VariableRule(variable, given.type, match, tuple(sorted(selected)), keeps_na, countries)
    if disputed:
        log.warning(
            "The files label one code of %s differently, and the first file's label is used. Check that the codes mean "
            "the same.",
            listing(dict.fromkeys(disputed)),
        )
    return rules


def _lone_values(sources: list[Source], scores: Iterable[list[str]], settings: Settings) -> dict[str, bool]:
    """The plausible values and what is derived from them, by folded name, and whether the study asks for each.

    One plausible value of several has no imputation error, so a study must ask before it is used as a variable.
    """
    columns = {column for source in unlike_the_last(sources) for column in members_of(plausible_families(source))}
    columns |= {column for values in scores if len(values) > 1 for column in values}
    stated = set(map(folded, settings.variables))
    asked = {name: name in stated for name in map(folded, columns)}
    for name, rule in settings.derive.items():
        for column in (each for each in rule.sources if folded(each) in asked):
            if not asked[folded(column)]:
                raise lone_value_error(column, f"in derive.{name}")
            asked[folded(name)] = True
    for name in settings.students.where:
        if not asked.get(folded(name), True):
            raise lone_value_error(name, "in students.where")
    return asked
