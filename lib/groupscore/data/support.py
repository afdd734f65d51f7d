"""How many students, schools and strata stand behind an estimate, and what the reporting rules make of that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from groupscore.common.arrays import Bools, Floats, Ints, stable_order
from groupscore.common.batches import Sums
from groupscore.engine.tables import values_of
from groupscore.results.result import Result
from groupscore.study.sections.results import Reporting
from groupscore.survey.distinct import FewDistinct

# Every replicate of these methods moves every stratum, so the deviations cannot show that a group lies in few of them.
_HIDING = {"brr": ("school", "unit", "stratum"), "fay": ("school", "unit", "stratum"), "bootstrap": ("school", "unit")}
_MANY_CLUSTERS = 30


@dataclass(frozen=True)
class Verdicts:
    """For each target: whether its numbers are withheld, whether it has no standard error, and why.

    `most_df` (target, 1) is the most degrees of freedom that its clusters can give, where the design needs that bound.
    """

    suppressed: Bools
    without_error: Bools
    flags: list[list[str]]
    most_df: Floats | None = None

    def applied(self, result: Result, target: Ints) -> Result:
        """The table, whose rows are of these targets, without what may not be shown."""
        reasons = np.array(["; ".join(each) for each in self.flags], object)[target]
        result = result.flagged(True, reasons).without_errors(self.without_error[target], "")
        return result.suppress(self.suppressed[target], reasons)


@dataclass(frozen=True)
class SupportRules:
    """`counted` says how far each kind of cluster must be counted for the rules to be applied.

    `apart` are the columns of independent samples. With `covers`, a suppressed cell takes others with it.
    """

    reporting: Reporting
    counted: dict[str, int]
    clustered: bool
    bounding: tuple[str, ...]
    apart: tuple[str, ...] = ()
    covers: bool = True

    @classmethod
    def of(cls, reporting: Reporting, design: dict[str, Any]) -> SupportRules:
        clustered = design["method"] not in ("srs", "census")
        for_an_error = 2 if clustered else 0
        needed = {"school": for_an_error, "unit": for_an_error, "stratum": 0}
        if reporting.suppress:
            needed |= {"school": max(for_an_error, reporting.min_schools), "stratum": reporting.min_strata}
        bounding = tuple(kind for kind in _HIDING.get(design["method"], ()) if design[kind])
        needed |= {kind: max(needed[kind], _MANY_CLUSTERS) for kind in bounding}
        counted = {kind: most for kind, most in needed.items() if most and design[kind]}
        apart = filter(None, [design["jurisdiction"], *design["independent"]] if design["independent"] else [])
        return cls(reporting, counted, clustered, bounding, tuple(apart))

    def sums(self, table: pa.Table, atom: Ints) -> Sums:
        order = stable_order(atom)
        return {
            kind: FewDistinct.of(atom[order], values_of(table[kind])[order], most)
            for kind, most in self.counted.items()
        }

    def judge(self, sums: Sums, target: Ints, atom_keys: Ints, students: Floats) -> Verdicts:
        """Verdicts on the targets, where the atom with key `atom_keys[i]` belongs to `target[i]`."""
        counts = {kind: sums[kind].counts(target, atom_keys) for kind in self.counted} | {"student": students}
        rules = self.reporting
        minimums = {
            "student": (rules.min_students, "students"),
            "school": (rules.min_schools, "schools"),
            "stratum": (rules.min_strata, "strata"),
        }
        suppressed, without_error = np.zeros((2, len(students)), bool)
        flags: list[list[str]] = [[] for _ in students]

        def mark(marks: Bools, applies: Bools, reason: str) -> None:
            for index in np.flatnonzero(applies & ~suppressed & ~without_error):
                flags[index].append(reason)
            marks |= applies

        for kind, (least, plural) in minimums.items():
            if rules.suppress and kind in counts:
                mark(suppressed, counts[kind] < least, f"suppressed: fewer than {least} {plural}")
        for kind, words in (("school", "school"), ("unit", "sampling unit")):
            if self.clustered and kind in counts:
                mark(without_error, counts[kind] < 2, f"no standard error: all students are in one {words}")
        bounds = []
        for kind in self.bounding:
            # A stratum gives one degree of freedom. Schools or units give one fewer than their number.
            df = counts[kind] if kind == "stratum" else counts[kind] - 1
            bounds.append(np.where(counts[kind] < _MANY_CLUSTERS, np.maximum(df, 1), np.inf))
        return Verdicts(suppressed, without_error, flags, np.min(bounds, axis=0)[:, None] if bounds else None)

    def judge_averaged(
        self, verdicts: Verdicts, average: Ints, sums: Sums, target: Ints, atom_keys: Ints, students: Floats
    ) -> None:
        """Add to the verdicts on averages what holds for the targets in them; target t is in `average[t]`."""
        lenient = replace(self, reporting=self.reporting.model_copy(update={"suppress": False}))
        small = self.judge(sums, target, atom_keys, students).suppressed
        without_error = lenient.judge(sums, target, atom_keys, students).without_error
        for index in np.unique(average[small & ~verdicts.suppressed[average]]):
            verdicts.flags[index].append("averages a sample that is too small to report")
        for index in np.unique(average[without_error & ~(verdicts.suppressed | verdicts.without_error)[average]]):
            verdicts.flags[index].append("no standard error: one sample's students are all in one school or unit")
            verdicts.without_error[index] = True
