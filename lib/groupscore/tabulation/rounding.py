"""How finely the explorer and the report give their numbers: as the programmes publish them."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from groupscore.data.published import Published
from groupscore.study.sections.results import Table
from groupscore.survey.variance import Replication
from groupscore.tabulation.measures import measure_class
from groupscore.tabulation.tabulation import Tabulation, tabulate

_STEPS_IN_AN_SD = 20
"""At least. Scales with an SD of 20 to 200, as NAEP's, PISA's and TIMSS's are, get whole numbers."""
DIFFERENCES = (
    "A gap or a change is the difference of its rounded sides, so it can differ in the last place from the "
    "unrounded one, which the tests use."
)
"""What readers are told of `Rounding.difference`."""


@dataclass(frozen=True)
class Rounding:
    """`sd` is that of all students' scores, and `places` the decimals of an estimate. Its error has one more."""

    sd: float
    places: int

    @classmethod
    def of_percentages(cls) -> Rounding:
        return cls(50, 0)

    @classmethod
    def of_scores(cls, published: Published, scores: Collection[str]) -> dict[str, Rounding]:
        """That of each score's means, from one pass. The empty name is for percentages of students with no score."""
        found, names = {"": cls.of_percentages()}, list(filter(None, scores))
        plans = [Tabulation.plan(published, Table(score=name, statistic="sd", pool="total")) for name in names]
        plans = [replace(plan, design=Replication("census", np.zeros((1, 0)))) for plan in plans]
        for name, results in zip(names, tabulate(published, plans) if plans else [], strict=True):
            sd = float(results.replicated.values.mean()) or 1.0
            found[name] = cls(sd, -math.floor(math.log10(sd / _STEPS_IN_AN_SD)))
        return found

    def for_statistic(self, statistic: str) -> Rounding:
        places = measure_class(statistic).places
        return self if places is None else replace(self, places=places)

    @property
    def blur(self) -> float:
        """The typical error that rounding leaves in a mean, in SDs."""
        return 10.0**-self.places / math.sqrt(12) / self.sd

    def difference(self, a: float, b: float) -> float:
        """A gap or a change is that of its rounded sides. Rounded on its own, it would tell how they were rounded."""
        return self("estimate", self("estimate", a) - self("estimate", b))

    def __call__(self, column: str, value: float) -> float:
        """A number of a result, by the name of its column."""
        kind = column.removesuffix("_a").removesuffix("_b")
        if not math.isfinite(value):
            return value
        if kind == "n":
            return int(round(value, -1))
        if kind in ("weighted_n", "p", "p_unadjusted"):
            return significant(value, 3)
        places = {"df": 0, "se": self.places + 1, "link_error": self.places + 1}.get(kind, self.places)
        return round(float(value), places) + 0.0


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
