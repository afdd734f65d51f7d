"""A formula's levels: the variables that form their clusters, which level lies within which, and their weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.analyses.regression.fitting.model_students import ModelStudents
from groupscore.analyses.regression.formula.parser import Formula, Term
from groupscore.common import limits
from groupscore.common.arrays import Floats
from groupscore.common.batches import Batches, Distinct, Sums
from groupscore.common.errors import InputError, listing
from groupscore.common.keyed_random import Keys, scoped
from groupscore.common.names import folded
from groupscore.data.published import Published
from groupscore.data.student_columns import class_keys
from groupscore.engine.tables import values_of
from groupscore.lake.variables import Variable
from groupscore.study.sections.design import LevelWeights

LEVELS, CLUSTERS = 2, 1_000_000
_CLUSTERS_IN_A_UNIT = 1.5
"""On average. Below this, what the clusters of a unit share adds little to an error."""
_ROLES = ("school", "unit", "stratum", "jurisdiction")
_KEY = "design.level_weights"
_SCALINGS = {"size": "scaled to its size", "effective": "scaled to its effective size", "none": "not scaled"}


@dataclass(frozen=True)
class Grouping:
    """A level. Each of its `blocks` lists terms whose effects are correlated.

    `roles` says which of the `variables` is the design's school or unit, whose keys the lake has. Codes start afresh
    in each cell of `scope`, unless the level is `of_samples`: each sample lies within one of its clusters.
    """

    name: str
    variables: list[Variable]
    roles: list[str]
    scope: list[Variable]
    blocks: list[list[Term]]
    of_samples: bool = False

    def keys(self, batch: ModelStudents) -> Keys:
        keys = class_keys(batch.table, [] if self.of_samples else self.scope)
        for variable, role in zip(self.variables, self.roles, strict=True):
            if role and not self.of_samples:
                keys = scoped(getattr(batch, role).view(np.uint64), keys)
            else:
                keys = class_keys(batch.table, [variable], keys)
        return keys


def level_variable(published: Published, name: str, purpose: str) -> Variable | None:
    """The variable of that name, or else the design's column with that role. None stands for the student."""
    variables, design = published.ingested.variables, published.stated_design
    if name not in variables and folded(name) in ("student", folded(design["id"] or "")):
        return None
    if name not in variables and folded(name) in _ROLES:
        if not design[folded(name)]:
            raise InputError(
                f"'{name}' is used {purpose}, but the study has no design.{folded(name)}. Name a variable."
            )
        name = design[folded(name)]
    return variables.find(name, purpose)


def sample_variables(published: Published) -> list[Variable]:
    return [published.ingested.variables.find(name, "in the design") for name in published.ingested.samples[0].values]


def groupings(published: Published, formula: Formula) -> list[Grouping]:
    """The levels above the student, as written."""
    design, found = published.stated_design, dict[frozenset[str], Grouping]()
    role_of = {folded(design[role]): role for role in ("unit", "school") if design[role]}
    for random in formula.random:
        named = [level_variable(published, name, "as a level") for name in random.clusters]
        if None in named:
            if random.terms != [()]:
                raise InputError("A student has one score, so no slope can vary between students. Use (1 | student).")
            continue
        variables = list({each.name: each for each in named if each}.values())
        roles = [role_of.get(folded(each.name), "") for each in variables]
        names = frozenset(each.name for each in variables)
        above = {name for other in found if other < names for name in other}
        name = ":".join(
            role or each.name for each, role in zip(variables, roles, strict=True) if each.name not in above
        )
        level = found.setdefault(names, Grouping(name, variables, roles, sample_variables(published), []))
        _add_block(level, random.terms, formula)
    remedy = "Keep the two that matter most, and make another a predictor or a `by`."
    limits.require_within(len(found), LEVELS, "levels above the student", remedy)
    return list(found.values())


def _add_block(level: Grouping, terms: list[Term], formula: Formula) -> None:
    for term in terms:
        name = ":".join(factor.name for factor in term) or "intercept"
        if any(set(term) == set(other) for block in level.blocks for other in block):
            raise InputError(
                f"The effect of {name} varies twice at the level {level.name}. Write it once; a term without an "
                f"intercept is (0 + x | {level.name})."
            )
        if term and not any(set(term) == set(other) for other in formula.terms):
            raise InputError(
                f"{name} has a random slope but no mean slope. Add it to the formula outside the brackets too."
            )
    level.blocks.append(terms)


def cluster_sums(levels: Sequence[Grouping], batch: ModelStudents) -> Sums:
    """The combinations of sample and clusters that occur, with each level's keys both within and across samples."""
    keys = [replace(level, of_samples=across).keys(batch) for level in levels for across in (False, True)]
    first = np.unique(scoped(keys[0], keys[-2]), return_index=True)[1]
    rows = np.column_stack([class_keys(batch.table, levels[0].scope), *keys])[first]
    return {"clusters": Distinct.of(map(tuple, rows.tolist()), CLUSTERS)}


def share_units(top: Grouping, batches: Batches[ModelStudents]) -> bool:
    """Whether the top level's clusters lie whole in sampling units that hold several, as in an area sample."""
    found = batches.sum(partial(_clusters_and_units, top))
    if not found or found["pairs"].members is None:
        return False
    targets, clusters, units = np.array(list(found["pairs"].members), np.uint64).T
    count = _count(scoped(clusters, targets))
    return count == len(clusters) and count >= _CLUSTERS_IN_A_UNIT * _count(scoped(units, targets))


def _clusters_and_units(top: Grouping, batch: ModelStudents) -> Sums:
    clusters, units = top.keys(batch), batch.unit.view(np.uint64)
    first = np.unique(scoped(clusters, units), return_index=True)[1]
    pairs = zip(clusters[first].tolist(), units[first].tolist(), strict=True)
    return {"pairs": Distinct.of(((batch.target, *pair) for pair in pairs), CLUSTERS)}


def nested(levels: list[Grouping], sums: Sums) -> list[Grouping]:
    """The levels from the lowest up, given their `cluster_sums`."""
    if "clusters" not in sums:
        return levels
    if sums["clusters"].members is None:
        raise InputError(f"The levels have more than {CLUSTERS:,} clusters. Check that they name groups of students.")
    samples, *keys = np.array(list(sums["clusters"].members), np.uint64).T
    counted = []
    for level, within, across in zip(levels, keys[::2], keys[1::2], strict=True):
        of_samples = _count(within) == _count(samples) > 1 and not any(level.roles)
        counted.append((replace(level, of_samples=of_samples), across if of_samples else within))
    counted.sort(key=lambda each: -_count(each[1]))
    (lower, lower_keys), (upper, upper_keys) = counted[0], counted[-1]
    if _count(scoped(lower_keys, upper_keys)) > _count(lower_keys):
        raise InputError(
            f"The levels {lower.name} and {upper.name} are not nested: each has clusters that lie in several of the "
            "other's. If the codes of one start afresh within the other, write (1 | outer/inner). Crossed levels are "
            "not supported."
        )
    return [level for level, _ in counted]


def _count(keys: Keys) -> int:
    return len(np.unique(keys))


@dataclass(frozen=True)
class LevelWeighting:
    """`columns` are by the name of a level, with "" for the student. `totals` are the samples' under senate pooling."""

    columns: Mapping[str, Variable]
    scaling: str
    conditional: bool
    pooled: bool
    totals: Floats | None
    in_use: bool

    @classmethod
    def of(cls, published: Published, levels: list[Grouping], pool: str | None) -> LevelWeighting:
        settings, columns = published.settings, {}
        declared = (levels and settings.design.level_weights) or LevelWeights(scaling="size")
        for name, column in declared.columns.items():
            owner = level_variable(published, name, f"as a level in {_KEY}.columns")
            holders = sorted((each for each in levels if owner in each.variables), key=lambda each: len(each.variables))
            if holders or owner is None:
                columns[holders[0].name if holders else ""] = _numeric(published, column)
            elif declared.conditional:
                raise InputError(
                    f"{_KEY} has conditional weights for {name}, so the model needs that level too. Add it, or declare "
                    "overall weights."
                )
        if pool == "senate" and columns and not published.design.independent:
            raise InputError(f"Senate pooling with {_KEY}.columns needs design.independent. Use --pool total.")
        totals = np.array([sample.weight or 1.0 for sample in published.ingested.samples]) if pool == "senate" else None
        in_use = bool(
            columns or published.stated_design["weight"] or settings.weighting or settings.samples or pool == "senate"
        )
        return cls(columns, declared.scaling, declared.conditional, pool is not None, totals, in_use)

    def declared(self, batch: ModelStudents) -> dict[str, Floats]:
        values = {level: values_of(batch.table[variable.column]) for level, variable in self.columns.items()}
        for level, each in values.items():
            if not (each >= 0).all():
                raise InputError(
                    f"{self.columns[level].name} ({_KEY}) is missing or negative for some students. Fill it in, or "
                    "leave them out with `where`."
                )
        return values

    def overall(self, levels: list[Grouping], batch: ModelStudents) -> Floats:
        """Axes (student, level), for the student, the school and the unit; NaN asks for the members' mean.

        Countries and states are all taken, not drawn, so unless they are pooled each has a weight of 1.
        """
        if not self.in_use:
            return np.ones((len(batch), 3))
        given, share = self.declared(batch), 1.0 if self.totals is None else 1 / self.totals[batch.sample]
        above, found = np.full(len(batch), share), []
        for level in reversed(levels):
            if self.conditional:
                above = above * given.get(level.name, 1.0)
                found.append(above)
            else:
                default = 1.0 if level.of_samples and not self.pooled else np.nan
                found.append(above * given.get(level.name, default))
        student = above * given[""] if "" in given else batch.weight
        found = found or [np.full(len(batch), np.nan)]
        return np.column_stack([student, found[-1], found[0]])

    def describe(self, levels: list[Grouping]) -> str:
        if not self.in_use or not levels:
            return "weighted" if self.in_use else "unweighted"

        def source(level: Grouping) -> str:
            if level.name in self.columns:
                return self.columns[level.name].name
            return "1" if self.conditional or (level.of_samples and not self.pooled) else "its members' mean"

        sources = listing(f"{level.name} weight {source(level)}" for level in levels)
        return f"{sources}, weights within a cluster {_SCALINGS[self.scaling]}"


def _numeric(published: Published, name: str) -> Variable:
    variable = published.ingested.variables.find(name, f"in {_KEY}.columns")
    if variable.is_text:
        raise InputError(
            f"{variable.name} ({_KEY}) must hold numbers, but has text. Declare it with type: number to see where."
        )
    return variable
