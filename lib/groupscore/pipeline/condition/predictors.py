"""Which variables a study's conditioning model uses."""

from __future__ import annotations

import fnmatch
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from groupscore.common import limits
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded, plain_number
from groupscore.engine.tables import values_of, whole
from groupscore.lake.variables import BACKGROUND, Variable, Variables
from groupscore.pipeline.condition.own_results import own_results
from groupscore.population import contrasts
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)

_ID_LIKE_SHARE, _ID_LIKE_LEVELS = 0.5, 20
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Predictors:
    """Terms over `variables`, and the variable with a model for each of its values.

    `components: all` passed over those that are `too_fine`, the students' own `results`, and `undeclared` numbers.
    """

    main: list[contrasts.Term]
    components: list[contrasts.Term]
    variables: dict[str, Variable]
    by: Variable | None
    too_fine: list[str]
    results: list[str]
    undeclared: list[str]

    @classmethod
    def of(cls, settings: Settings, known: Variables, students: int, items: Sequence[str] = ()) -> Predictors:
        conditioning, jurisdiction = settings.conditioning, settings.design.jurisdiction
        # Populations with SDs of their own would be pulled towards each other by one residual variance.
        groups = settings.calibration.groups
        by_name = conditioning.by or jurisdiction or (groups[0] if len(groups) == 1 else None)
        by = known.find(by_name, "in conditioning.by") if by_name and folded(by_name) != "none" else None
        if by and (by.valid < students or by.levels is None):
            raise InputError(
                f"conditioning.by needs a {by.name} for every student, and not too many values. Fill it in, or set it "
                "to none."
            )
        used: dict[str, Variable] = {}

        def term(text: str, key: str) -> contrasts.Term:
            names = []
            for factor in text.split(":") if text not in known else [text]:
                as_category = re.fullmatch(r"C\((.*)\)", factor.strip())
                variable = known.find(as_category[1] if as_category else factor, f"in conditioning.{key}")
                variable = replace(variable, is_category=True) if as_category else used.get(variable.name, variable)
                if _too_fine(variable):
                    raise InputError(
                        f"{variable.name} has too many categories to be a predictor (conditioning.{key}); it looks "
                        "like an id. Leave it out, or declare it with type: number. Schools enter through "
                        "design.school."
                    )
                used[variable.name] = variable
                names.append(variable.name)
            return tuple(dict.fromkeys(names))

        # Groups that calibration or the design tell apart must be told apart here too, or their gaps shrink.
        implied = [
            f"C({name})"
            for name in (*groups, jurisdiction, *settings.design.independent)
            if name and not (by and folded(name) == folded(by.name))
        ]
        main = [term(text, "main") for text in [*conditioning.main, *implied]]
        excluded = {each.name for pattern in conditioning.exclude for each in _matching(pattern, known, "exclude")}
        components, too_fine, results, undeclared = [], [], [], []
        for text in conditioning.components:
            if folded(text) == "all":
                background = [each for each in known if each.role == BACKGROUND]
                own = own_results(known, items, settings)
                # Nothing tells a column of answers from one of ids, weights or scores, which must never enter.
                chosen = [each for each in background if each.is_category or each.declared]
                varying = [each.name for each in background if each.levels is None or len(each.levels) > 1]
                passed = {*own, *(each.name for each in chosen), by and by.name}
                undeclared = [name for name in varying if name not in passed]
                results = [each.name for each in chosen if each.name in own]
                chosen = [each for each in chosen if each.name not in own]
                too_fine += [each.name for each in chosen if _too_fine(each) and each.name not in excluded]
                chosen = [each for each in chosen if not _too_fine(each)]
            elif text not in known and _WILDCARD.search(text):
                chosen = [each for each in _matching(text, known, "components") if each.role == BACKGROUND]
            else:
                if folded(text) != "none":
                    components.append(term(text, "components"))
                continue
            components += [term(each.name, "components") for each in chosen if each.name not in excluded]
        # The order of the file's columns must not decide which of two aliased predictors stays.
        components = sorted(set(components), key=lambda names: tuple(map(folded, names)))
        settled = {*used, *excluded}
        results, undeclared = ([name for name in names if name not in settled] for names in (results, undeclared))
        return cls(main, components, used, by, too_fine, results, undeclared)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(each.column for each in [*self.variables.values(), *filter(None, [self.by])]))

    def values(self, table: pa.Table) -> contrasts.Variables:
        return kernel_values(self.variables, table)

    def warn(self) -> None:
        if self.too_fine:
            log.warning(
                "Left out of the conditioning model, for having too many categories: %s.", listing(self.too_fine)
            )
        if self.results:
            log.warning(
                "Left out of the conditioning model, as responses or scores: %s. To use one, name it in "
                "conditioning.components.",
                listing(self.results),
            )
        if self.undeclared:
            log.warning(
                "Left out of the conditioning model, as numbers that the study does not declare: %s. Gaps by them will "
                "be too small. Name background variables under `variables`, with `type: category` for codes, and list "
                "ids, weights and scores in conditioning.exclude.",
                listing(self.undeclared, most=30),
            )


def kernel_values(variables: dict[str, Variable], table: pa.Table) -> contrasts.Variables:
    """A batch's variables, as the kernel takes them."""
    return {
        name: _categories(table[each.column]) if each.is_category else values_of(table[each.column])
        for name, each in variables.items()
    }


def _too_fine(variable: Variable) -> bool:
    levels = np.inf if variable.levels is None else len(variable.levels)
    return variable.is_category and (
        levels > limits.PREDICTOR_LEVELS or levels > max(_ID_LIKE_SHARE * variable.valid, _ID_LIKE_LEVELS)
    )


def _matching(pattern: str, known: Variables, key: str) -> list[Variable]:
    found = [each for each in known if fnmatch.fnmatchcase(folded(each.name), folded(pattern))]
    # A pattern may exclude nothing, but a name that is not there is a mistake.
    if found or (key == "exclude" and _WILDCARD.search(pattern)):
        return found
    return [known.find(pattern, f"in conditioning.{key}")]


def _categories(column: pa.ChunkedArray) -> contrasts.Categories:
    encoded = whole(column).dictionary_encode()
    codes = values_of(encoded.indices.fill_null(-1)).astype(np.int16)
    return contrasts.Categories(codes, [plain_number(level) for level in encoded.dictionary.to_pylist()])
