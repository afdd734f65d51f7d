"""How the values of an index's items become scores, and the refusal of codes that are plainly no answers."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Floats
from groupscore.common.errors import InputError, listing
from groupscore.common.names import folded, plain_number
from groupscore.data.student_columns import column_of
from groupscore.engine.tables import values_of
from groupscore.files.values import code_text
from groupscore.lake.ingested import level_codes
from groupscore.lake.variables import Variable
from groupscore.pipeline.indices.plan import IndexPlan

log = logging.getLogger(__name__)

SEPARATOR = "|"
_MOST_CATEGORIES = 21
_NO_ANSWER = re.compile(
    r"(i )?(do not|don.?t) know.*|.*not applicable|n/a|does not apply|no (response|answer)|not (reached|administered"
    r"|stated|answered)|(valid |random )?skip(ped)?|omitted.*|invalid|missing|refused|multiple( responses?)?"
)


@dataclass(frozen=True)
class Likert:
    """`codes` are the item's categories from its lowest score to its highest, and `scores` what each counts as."""

    variable: Variable
    codes: list[Any]
    scores: list[int]

    def __call__(self, table: pa.Table) -> Floats:
        levels, by_code = self.variable.levels or [], dict(zip(map(code_text, self.codes), self.scores, strict=True))
        scores = np.array([*(by_code.get(code_text(level), np.nan) for level in levels), np.nan], float)
        return scores[level_codes(column_of(table, self.variable), levels)]

    @property
    def cells(self) -> dict[str, Any]:
        return {"codes": SEPARATOR.join(map(str, self.codes)), "scores": SEPARATOR.join(map(str, self.scores))}


@dataclass(frozen=True)
class Quantity:
    """A component, which counts as the number that it is."""

    variable: Variable
    missing: list[float]

    def __call__(self, table: pa.Table) -> Floats:
        values = values_of(column_of(table, self.variable))
        return np.where(np.isin(values, self.missing), np.nan, values)


def quantities(plan: IndexPlan, variables: list[Variable]) -> list[Quantity]:
    for variable in variables:
        if variable.is_text:
            raise InputError(
                f"{variable.name} holds text, and a component of {plan.key} must be a number. Declare its missing "
                "codes under `variables`, or recode it with `derive`."
            )
        _refuse_no_answer(plan, variable, _answers(plan, variable))
    return [Quantity(each, [code for code in _missing(plan, each) if not isinstance(code, str)]) for each in variables]


def likert_items(plan: IndexPlan, variables: list[Variable]) -> list[Likert]:
    """The items that can be scaled. Those on which everyone agrees, or that nobody answered, are left out."""
    if too_fine := [
        each.name for each in variables if len(each.levels or []) > _MOST_CATEGORIES or each.levels is None
    ]:
        raise InputError(
            f"{plan.key}: {listing(too_fine)} must have at most {_MOST_CATEGORIES} categories. Check `items`, or for "
            "quantities use `model: PCA`."
        )
    new = [each for each in variables if each.name not in plan.given]
    if not plan.settings.categories:
        _refuse_stray_codes(plan, new)
    items = [_given(plan, each) if each.name in plan.given else _observed(plan, each) for each in variables]
    if constant := [each.variable.name for each in items if not any(each.scores)]:
        log.warning("%s leaves out %s: nobody answered, or everyone alike.", plan.key, listing(constant))
    return [each for each in items if any(each.scores)]


def _observed(plan: IndexPlan, variable: Variable) -> Likert:
    """A category that nobody chose has no step to estimate. It is scored as the one below, or as the lowest."""
    chosen = _answers(plan, variable)
    if plan.settings.categories:
        codes = [_code(variable, each) for each in plan.settings.categories]
        _refuse_unlisted(plan, variable, codes, f"{plan.key}.categories")
    else:
        known = [*chosen, *(_labelled(plan, variable) if len(_labelled(plan, variable)) > 1 else [])]
        codes = list(range(min(known), max(known) + 1)) if known else []
        codes = [code for code in codes if code not in _missing(plan, variable) and variable.is_valid(code)]
    codes = codes[::-1] if variable.name in plan.reversed else codes
    taken = np.cumsum([code_text(code) in map(code_text, chosen) for code in codes], dtype=int)
    return Likert(variable, codes, np.maximum(taken - 1, 0).tolist())


def _given(plan: IndexPlan, variable: Variable) -> Likert:
    record = plan.given[variable.name]
    codes = [_code(variable, each.strip()) for each in record.required("codes").split(SEPARATOR)]
    stated = record.text("scores")
    texts = [each.strip() for each in stated.split(SEPARATOR)] if stated else list(map(str, range(len(codes))))
    scores = [int(each) for each in texts if each.isdecimal()]
    if not len(texts) == len(scores) == len(codes) or scores[0] or not {1} <= {*np.diff(scores)} <= {0, 1}:
        raise record.error("scores" if stated else "codes", "write the codes from the lowest score up, as in 4|3|2|1.")
    rises = all(isinstance(code, int) for code in codes) and codes[0] < codes[-1]
    if rises and variable.name in plan.reversed and not plan.settings.categories:
        raise record.error("codes", f"they rise, but {plan.key}.reverse has {variable.name}. Make them agree.")
    _refuse_unlisted(plan, variable, codes, f"its codes in {record.file}")
    return Likert(variable, codes, scores)


def _code(variable: Variable, given: Any) -> Any:
    """The code that a user means by a code or a label, whether or not anyone chose it."""
    for level in [*(variable.levels or []), *variable.labels]:
        if code_text(level) == code_text(given):
            return level
    labelled = (code for code, label in variable.labels.items() if folded(label) == folded(str(given)))
    text = code_text(given)
    return next(labelled, int(text) if re.fullmatch(r"-?\d+", text) else plain_number(given))


def _missing(plan: IndexPlan, variable: Variable) -> list[Any]:
    return [_code(variable, each) for each in plan.settings.missing]


def _answers(plan: IndexPlan, variable: Variable) -> list[Any]:
    missing = _missing(plan, variable)
    return [level for level in variable.levels or [] if level not in missing]


def _labelled(plan: IndexPlan, variable: Variable) -> list[int]:
    """The codes that are labelled as answers, up to the first gap after those that were chosen."""
    chosen, missing = _answers(plan, variable), _missing(plan, variable)
    codes = {
        code
        for code, label in variable.labels.items()
        if isinstance(code, int) and variable.is_valid(code) and not _NO_ANSWER.fullmatch(folded(label))
    }.difference(missing)
    run = codes & set(chosen)
    while beside := {code for code in codes - run if run and min(run) - 1 <= code <= max(run) + 1}:
        run |= beside
    return sorted(run)


def _remedy(plan: IndexPlan) -> str:
    return f"If that is no answer, list it in {plan.key}.missing."


def _refuse_unlisted(plan: IndexPlan, variable: Variable, codes: list[Any], where: str) -> None:
    if len(set(map(code_text, codes))) < len(codes):
        raise InputError(f"{variable.name} has a code twice in {where}. Remove one.")
    if others := [each for each in _answers(plan, variable) if code_text(each) not in map(code_text, codes)]:
        raise InputError(f"{variable.name} holds {listing(others)}, which is not among {where}. {_remedy(plan)}")


def _refuse_no_answer(plan: IndexPlan, variable: Variable, codes: list[Any]) -> None:
    for code in codes:
        if _NO_ANSWER.fullmatch(folded(label := variable.labels.get(code, ""))):
            raise InputError(f"{variable.name} holds {code} ({label}), which {plan.key} would score. {_remedy(plan)}")


def _refuse_stray_codes(plan: IndexPlan, variables: list[Variable]) -> None:
    """Without `categories`, the answers must be whole numbers that follow one another."""
    otherwise = f"Otherwise list the answers, lowest first, in {plan.key}.categories."
    for variable in variables:
        chosen = _answers(plan, variable)
        if chosen and not variable.is_whole:
            raise InputError(
                f"{variable.name} has values that are not whole numbers, so their order is not known. Declare any "
                f"missing codes under `variables`. {otherwise}"
            )
        _refuse_no_answer(plan, variable, chosen)
        labelled = _labelled(plan, variable)
        if len(labelled) > 1 and (outside := [code for code in chosen if not labelled[0] <= code <= labelled[-1]]):
            raise InputError(
                f"{variable.name} holds {listing(outside)}, beyond its labelled answers. {_remedy(plan)} {otherwise}"
            )
    codes = {code for each in variables for code in [*_answers(plan, each), *_labelled(plan, each)]}
    skipped = {code for each in variables for code in _missing(plan, each)}
    # The answers run from the first code that is not negative. Negative ones belong only if they join on.
    run = set(sorted(code for code in codes if code >= 0)[:1] or codes)
    while beside := (codes | skipped) & {min(run, default=0) - 1, max(run, default=0) + 1}:
        if not (beside := {code for code in beside if code in codes or {code - 1, code + 1} <= codes}):
            break
        run |= beside
    for variable in variables:
        if strays := [code for code in _answers(plan, variable) if code not in run]:
            raise InputError(
                f"{variable.name} holds {listing(strays)}, apart from the answers {min(run)} to {max(run)}. "
                f"{_remedy(plan)} {otherwise}"
            )
