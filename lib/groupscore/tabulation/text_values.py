"""The values of text variables that may be named to a reader, which a search of the codebook therefore finds."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import compress

from groupscore.data.published import Published
from groupscore.lake.variables import Variable
from groupscore.study.sections.results import Table
from groupscore.tabulation.release import Release, may_be_shown
from groupscore.tabulation.tabulation import Tabulation, tabulate
from groupscore.tabulation.withholding import Counts, counting, suppressing


def nameable_values(published: Published, names: Iterable[str]) -> dict[str, list[str]]:
    """By variable, those that have a row in the explorer's table of its percentages. They take one pass together."""
    release = Release(published.lake, published.stages, suppressing(published.settings))
    of_samples = release.ingested.samples[0].values
    variables = [
        each
        for each in map(release.known, names)
        if each and each.is_text and each.levels and (each.name in of_samples or may_be_shown(each, release.settings))
    ]
    counted = tabulate(release, [_counter(release, each) for each in variables]) if variables else []
    return {
        each.name: list(compress(each.levels or [], Counts.of(found, [each]).nameable(0, each)))
        for each, found in zip(variables, counted, strict=True)
    }


def _counter(release: Release, variable: Variable) -> Tabulation:
    return counting(Tabulation.plan(release, Table(statistic="percent", by=[variable.name], pool="total")), [variable])
