"""Smooth functions of the rows of results, formed in every replicate and plausible value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints
from groupscore.common.errors import InputError, listing
from groupscore.common.expressions import Call, Node, evaluate, parse
from groupscore.results.inference import t_test
from groupscore.results.joint import gathered, numbers
from groupscore.results.operands import Operand, paired
from groupscore.results.replicates import Replicates, no_links
from groupscore.results.result import Result
from groupscore.survey.joint import recomputed, side_by_side, variances_alone
from groupscore.survey.taylor import summarise_by_design
from groupscore.survey.variance import Summary, welch

ROWS = 50_000
"""That a contrast reads, over all its cells."""
_SMOOTH = ("+", "-", "*", "/", "^", "log", "log10", "exp", "sqrt")
_CANCELLED = 1e-12
_STILL_ASKED = ("score", "by", "where", "pool", "members", "imputed", "confidence", "cycle")


def parsed(expressions: str | Sequence[str] | Mapping[str, str]) -> dict[str, Node]:
    """By the name that its rows will have: its own text, unless a mapping names it."""
    listed = [expressions] if isinstance(expressions, str) else expressions
    if not (isinstance(listed, Mapping | list | tuple) and listed):
        raise InputError('Give a contrast as text, such as "p90 - p10"; or several, in a list or by their names.')
    texts = listed if isinstance(listed, Mapping) else {str(text).strip(): text for text in listed}
    trees = {str(name): parse(str(text)) for name, text in texts.items()}
    for tree in trees.values():
        for part in tree.walk():
            if isinstance(part, Call) and part.function not in (*_SMOOTH, "negative"):
                raise InputError(
                    f"{part.text} is not smooth, so replicates cannot give its error. A contrast takes "
                    f"{listing(_SMOOTH)}. A name with spaces or signs goes in `backticks`."
                )
        if not tree.names:
            raise InputError(f"The contrast {tree.text} names no row. A code goes in backticks, as in `sex=1`.")
    return trees


def contrasts(
    result: Result, trees: Mapping[str, Node], given: Mapping[str, Result | Mapping[str, Any]] | None = None
) -> Result:
    """Each of the `parsed` contrasts in each cell. A name that is not `given` picks rows of the result."""
    given = given or {}
    if unused := given.keys() - {name for tree in trees.values() for name in tree.names}:
        raise InputError(f"The contrast does not use {listing(sorted(unused))}. Check the spelling.")
    others = [each for each in given.values() if isinstance(each, Result)]
    if any(each.origin != result.origin for each in others):
        raise InputError(
            "These results are not from one run of one study, so their replicates do not pair up. For a change "
            "between cycles, use `trend`."
        )
    tables, confidence = [], result.asked.get("confidence", 0.95)
    for name, tree in trees.items():
        operands = [
            Operand.given(each, given[each], result) if each in given else Operand.named(each, result)
            for each in tree.names
        ]
        tables.append(_contrast(name, tree, operands, confidence))
    if not all("n" in table.columns for table in tables):
        tables = [replace(each, columns={k: v for k, v in each.columns.items() if k != "n"}) for each in tables]
    if len({tuple(table.columns) for table in tables}) > 1:
        raise InputError("These contrasts have different cells, so they make no one table. Ask for them one by one.")
    table = Result.stacked(tables) if tables[1:] else tables[0]
    asked = {key: value for key, value in result.asked.items() if key in _STILL_ASKED} | {"call": "contrast"}
    # A table shows only the keys that vary, so its title names a lone contrast.
    asked |= {"table": next(iter(trees))} if len(trees) == 1 else {}
    variance = " / ".join(dict.fromkeys(each.variance for each in (result, *others)))
    return replace(result, columns=table.columns, roles=table.roles, links=table.links, asked=asked, variance=variance)


def _contrast(name: str, tree: Node, operands: list[Operand], confidence: float) -> Result:
    keys, picks = paired(operands)
    limits.require_within(picks.size, ROWS, "rows in a contrast", "Filter the result first.")
    # A last row stands for every one that an operand lacks.
    lacking = Result.of({"flag": "no estimate: no such row"})
    rows = Result.stacked([*(each.rows for each in operands), lacking])
    picks = np.where(picks < 0, -1, picks + np.cumsum([0, *(each.rows.length for each in operands[:-1])]))
    withheld, no_error = (np.isnan(numbers(rows, column)[picks]).any(axis=1) for column in ("estimate", "se"))

    found, links = np.full((3, len(picks)), np.nan), no_links(len(picks))
    # Cells of different scores or statistics are kept apart, so that none depends on what else is in the table.
    alike = defaultdict(list)
    for cell in np.flatnonzero(~withheld):
        alike[tuple(rows.row_links["source"][picks[cell]])].append(cell)
    for cells in alike.values():
        summary, replicates = _worked_out(tree, rows.take(picks[cells].ravel()))
        found[:, cells] = np.array([summary.estimate, summary.se, summary.df])[..., 0]
        links[cells] = replicates.links()
    estimate, se, df = found

    flags = [_flag(rows, own, operands) for own in picks]
    table = Result.of(t_test(estimate, se, df, confidence) | _students(rows, picks) | {"flag": flags})
    undefined = np.isnan(estimate) & ~withheld
    table = replace(table, links=links).flagged(undefined, "no estimate: the contrast is not defined here")
    unmeasured = np.isnan(se) & ~np.isnan(estimate) & ~no_error
    table = table.flagged(unmeasured, "no standard error: the contrast does not vary, or a replicate lacks it")
    table = table.without_errors(no_error | np.isnan(se), "")
    if "term" not in keys:
        return table.with_keys(keys | {"term": [name] * len(picks)})
    earlier = keys.pop("contrast", [None] * len(picks))
    return table.with_keys({"contrast": [f"{each}, {name}" if each else name for each in earlier]} | keys)


def _worked_out(tree: Node, rows: Result) -> tuple[Summary, Replicates]:
    """The rows are those of each name in the first cell, then in the second, and so on."""
    names = tree.names

    def function(terms: Floats) -> Floats:
        return evaluate(tree, lambda name: terms[:, names.index(name)])[:, None]

    each, design = gathered(rows)
    together = side_by_side(each, len(names))
    found = recomputed(together, function, design)
    assert each.most_df is not None and found.most_df is not None
    # Terms of one group share their clusters, and so its bound. Different groups add theirs up, as in a gap.
    groups = [(source, place // source.terms) for source, place in rows.row_links.tolist()]
    cells = [groups[start : start + len(names)] for start in range(0, len(groups), len(names))]
    apart = np.array([len(set(own)) == len(own) and len(dict(own)) == 1 for own in cells])
    alone = variances_alone(together, function)
    bound = welch(np.arange(alone.size) // len(names), alone.reshape(-1, 1), each.most_df)
    found = replace(found, most_df=np.where(apart[:, None], bound, found.most_df))
    summary = summarise_by_design(found, design, np.full(len(cells), np.inf))
    if design.method != "census":
        # Where the rows' moves cancel, as in percentages that add up to 100, only rounding is left.
        summary.sampling_variance[summary.sampling_variance <= _CANCELLED * alone.sum(axis=1, keepdims=True)] = np.nan
    return summary, Replicates(found, design)


def _flag(rows: Result, own: Ints, operands: list[Operand]) -> str:
    """The flags of a contrast's rows. One that not all of them have says whose it is."""
    reasons = [list(filter(None, (rows.columns["flag"][row] or "").split("; "))) for row in own]
    said = [
        reason if all(reason in other for other in reasons) else f"{reason} ({operand.name})"
        for operand, listed in zip(operands, reasons, strict=True)
        for reason in listed
    ]
    return "; ".join(dict.fromkeys(said))


def _students(rows: Result, picks: Ints) -> dict[str, Ints]:
    """`n`, if in every cell the rows agree on it."""
    if "n" not in rows.columns:
        return {}
    counts = numbers(rows, "n")[picks]
    return {"n": counts[:, 0].astype(int)} if (counts == counts[:, :1]).all() else {}
