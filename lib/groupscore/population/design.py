"""The predictors of a conditioning model, from its specification and its students."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from groupscore.common.arrays import Floats, run_starts
from groupscore.common.batches import Batches, Distinct, Sums
from groupscore.common.errors import InputError
from groupscore.population.blocks import Block, ConditioningBatch, ScoredBatch, blocks_of
from groupscore.population.components import Basis, choose_basis, cross_products
from groupscore.population.contrasts import Categories, Contrasts, describe
from groupscore.population.likelihood import ItemSplines
from groupscore.population.model import Measurement, Specification
from groupscore.population.unmeasured import unmeasured_within_waves

SCHOOL = "(school)"
_FEW_SCHOOLS = 24
LEAST_STUDENTS = 10


class NoUsableDataError(InputError):
    """The students of one model gave too few responses to fit it."""


@dataclass(frozen=True)
class Design:
    """The predictors of a model, with the students' blocks and their `cross_products`.

    `centre` is each subscale's mean provisional score. The last labels are those of the promoted `products`.
    """

    contrasts: Contrasts
    labels: list[str]
    blocks: Batches[Block]
    moments: Sums
    basis: Basis
    school_effects: str
    unmeasured: dict[str, list[str]]
    splines: ItemSplines
    centre: Floats
    students: int
    no_responses: int
    schools: int
    products: tuple[tuple[int, int], ...] = ()


def design_of(batches: Batches[ConditioningBatch], measurement: Measurement, specification: Specification) -> Design:
    """The design that the specification gives, before any term is promoted."""
    scored = batches.map(partial(ScoredBatch.of, measurement.splines)).keep()
    outline = scored.sum(_outline)
    _require_responses(outline, specification.subscales)
    centre = outline["score"] / np.maximum(outline["reliability"], 1e-9)
    main, components, description = specification.main, specification.components, outline["variables"]
    school_effects, schoolmates = "none", []
    if specification.school_effects and 1 < outline["schools"] < outline["students"]:
        if few_schools := outline["school_keys"].members:
            # So few schools would be identified by their schoolmates' means; each gets its own effect instead.
            school_effects, scored, main = "fixed", scored.map(with_school_variable), [*main, (SCHOOL,)]
            description = description | {SCHOOL: {"levels": dict.fromkeys(few_schools, 1)}}
        else:
            schoolmates = [f"schoolmates({name})" for name in specification.subscales]
    while True:
        contrasts = Contrasts.of(main, components, description, specification.references)
        main_labels = ["intercept", *contrasts.labels(contrasts.main)]
        labels = [*main_labels, *schoolmates, *contrasts.labels(contrasts.components)]
        blocks = scored.expand(partial(blocks_of, contrasts, centre if schoolmates else None)).keep()
        moments = blocks.sum(cross_products)
        lacking = unmeasured_within_waves(contrasts, labels, moments["responders"], specification)
        # Nothing would fix such a main effect, whereas a component borrows from its effects on the other subscales.
        main = [term for term in contrasts.main if not any(set(term) & set(names) for names in lacking.values())]
        if main == contrasts.main:
            break
        components = [*contrasts.main, *components]
    basis = choose_basis(
        moments, len(main_labels), len(schoolmates), outline["schools"], specification.variance_retained
    )
    if basis.unshrunk > moments["students"] / 2:
        raise NoUsableDataError(
            f"{basis.unshrunk} main effects are too many for {moments['students']} students with responses. "
            "Move variables from conditioning.main to conditioning.components."
        )
    if basis.uses_schoolmates:
        school_effects = "schoolmates"
    counts = outline["students"], outline["no_responses"], outline["schools"]
    return Design(
        contrasts, labels, blocks, moments, basis, school_effects, lacking, measurement.splines, centre, *counts
    )


def _outline(scored: ScoredBatch) -> Sums:
    batch = scored.batch
    schools = batch.school[run_starts(batch.school)]
    answered = np.hstack([np.diff(each.indptr).reshape(len(scored.score), -1) > 0 for _, each in scored.slices])
    return {
        "variables": describe(batch.variables),
        "students": len(batch.keys),
        "no_responses": int((~answered.any(axis=0)).sum()),
        "responders": (answered & (batch.weight > 0)).sum(axis=1),
        "schools": len(schools),
        "school_keys": Distinct.of(schools[: _FEW_SCHOOLS + 1].tolist(), _FEW_SCHOOLS),
        "score": scored.score @ batch.weight,
        "reliability": scored.reliability @ batch.weight,
    }


def _require_responses(outline: Sums, subscales: list[str]) -> None:
    for name, count in zip(subscales, outline["responders"], strict=True):
        if count < LEAST_STUDENTS:
            raise NoUsableDataError(
                f"Only {count} students with a positive weight answered an item of subscale '{name}', and a "
                f"conditioning model needs {LEAST_STUDENTS}. Check that their responses are there and their "
                "jurisdiction is spelt rightly. If they are so few, pool them with others by conditioning.by "
                "(docs/scaling.md#conditioning)."
            )


def with_school_variable(scored: ScoredBatch) -> ScoredBatch:
    levels, codes = np.unique(scored.batch.school, return_inverse=True)
    variables = scored.batch.variables | {SCHOOL: Categories(codes, levels.tolist())}
    return replace(scored, batch=replace(scored.batch, variables=variables))
