"""The commands on published runs. A run is named by its id, or by the number that the id starts with."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from groupscore.common.errors import InputError
from groupscore.common.names import plain_number
from groupscore.data.study import OpenedStudy
from groupscore.pipeline.operations.erasure import erase
from groupscore.pipeline.operations.history import diff, list_runs, rollback
from groupscore.pipeline.operations.pruning import prune
from groupscore.pipeline.operations.verification import verify
from groupscore.results.result import Result
from groupscore.study.options import Conditions, Names, Option, Request, repeated
from groupscore.study.section import OneOrMore

RunId = Annotated[str | None, Option(metavar="RUN", accepts="str | int")]


class RunsRequest(Request):
    """List the runs, oldest first.

    Any reading command reads one of them with `--set run=ID`.

    Returns
    -------
    run, time
        The run's id, and when it ended.
    status
        current, published, withdrawn, refused or pruned.
    stage, students
        The last stage that it reached, and how many students it has.
    engine, package_version
        What made it.
    note
        The run that it restores, the gates that it failed, and whether an erasure came after it.

    Examples
    --------
    >>> study.runs()
    """

    manual = "operations.md"

    def run(self, study: OpenedStudy) -> Result:
        return list_runs(study.whole_lake)


class VerifyRequest(Request):
    """Check that the lake is whole, and that the published run is up to date.

    It reads every file of the study's runs, and writes nothing. Any finding is a `GateError`, which lists them all.

    Returns
    -------
    run, stage, table, rows
        The tables of the published run, if all is well.

    Examples
    --------
    >>> study.verify()
    """

    manual = "operations.md#recovery"

    def run(self, study: OpenedStudy) -> Result:
        from groupscore.analyses.main_job import pipeline_of

        lake = study.whole_lake
        for settings in study.each_cycle.values():
            settings.origin.frame_digests.clear()  # a DataFrame may have been changed in place
        return verify(lake, lambda: pipeline_of(lake, study.cycles or study.settings).outdated())


class DiffRequest(Request):
    """Show how the estimates moved between two runs.

    Returns
    -------
    cycle, score, statistic, where, cell, term
        What is estimated. The largest move comes first.
    before, after, change
        The two estimates, or the hashes of an input, and the change.
    se, change_in_se
        The earlier standard error, and the change in units of it. The runs share students, so this is no test.
    input
        With `show="inputs"`: the file or setting that differs.

    Examples
    --------
    >>> groupscore.Study.load("demo/study.yaml", {"reporting.confidence": 0.9}).run()
    >>> study.diff(show="inputs")
    """

    in_order, manual = ("before", "after"), "operations.md"

    before: Annotated[RunId, Option("The earlier run. Default: the one published before the later.")] = None
    after: Annotated[RunId, Option("The later run. Default: the current one.")] = None
    show: Annotated[
        Literal["estimates", "inputs"], Option("estimates, or inputs: the files and settings that differ.")
    ] = "estimates"

    def run(self, study: OpenedStudy) -> Result:
        return diff(study.whole_lake, self.before, self.after, self.show == "inputs")


class RollbackRequest(Request):
    """Publish an earlier run again.

    Returns
    -------
    run, time, status, stage, students, engine, package_version, note
        The runs afterwards, as `runs` lists them.

    Examples
    --------
    >>> groupscore.Study.load("demo/study.yaml", {"reporting.confidence": 0.9}).run()
    >>> study.rollback()
    """

    in_order, manual = ("to",), "operations.md"

    to: Annotated[RunId, Option("The run to publish. Default: the one before the current.")] = None

    def run(self, study: OpenedStudy) -> Result:
        return rollback(study.whole_lake, self.to)


class PruneRequest(Request):
    """Remove old runs, and what killed runs left behind.

    Returns
    -------
    run, time, status, stage, students, engine, package_version, note
        The runs afterwards, as `runs` lists them.

    Examples
    --------
    >>> study.prune(keep=3)
    """

    in_order, manual = ("keep",), "operations.md"

    keep: Annotated[int, Option("How many published runs to keep.")]
    now: Annotated[bool, Option("Delete the files at once, and not after the tables' retention of a week.")] = False

    def run(self, study: OpenedStudy) -> Result:
        return prune(study.whole_lake, self.keep, self.now)


class EraseRequest(Request):
    """Erase students from every run of the study for good, and keep them out of later ones.

    An id is found however a spreadsheet spelt it. Every cycle is searched.

    Returns
    -------
    students, deliveries
        How many students were erased, and how many deliveries held them.

    Examples
    --------
    >>> study.erase(study.export("students", columns="id").id[:2])
    """

    in_order, manual = ("ids",), "operations.md"

    ids: Annotated[OneOrMore[Any], Option("A student's id.", "--id", "ID", repeated, accepts="Any")] = []
    ids_from: Annotated[Path | None, Option("A file with one id a line, which keeps ids out of job logs.")] = None
    where: Annotated[Conditions, Option("The jurisdiction or `cycle`, where several share ids.")] = {}
    studies: Annotated[
        Names, Option("A study to erase from, where several in the lake hold an id.", "--study", "NAME", repeated)
    ] = []

    def run(self, study: OpenedStudy) -> Result:
        ids = [str(plain_number(each)).strip() for each in (*self.ids, *self._listed_ids())]
        chosen = {"cycle": [study.cycles.chosen]} if study.cycles and study.cycles.chosen else {}
        cycle = "" if study.cycles else study.settings.cycle
        return erase(study.whole_lake, cycle, ids, chosen | self.where, self.studies)

    def _listed_ids(self) -> list[str]:
        if self.ids_from is None:
            return []
        if not self.ids_from.is_file():
            raise InputError(f"--ids-from: there is no file {self.ids_from}.")
        lines = self.ids_from.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        return [line for line in lines if line.strip()]
