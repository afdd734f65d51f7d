"""Every command. Each names the module of its request, which is imported only when the command is used."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Any


@dataclass(frozen=True)
class Subject:
    """What a command works on, which its request's `run` is given: a study, or perhaps a plain file instead.

    A Python function calls it `name`, and takes none if that is empty. An `optional` one is None when left out.
    """

    metavar: str
    help: str
    name: str = ""
    optional: bool = False


STUDY = Subject("STUDY", "The study file.")
STUDY_OR_NONE = Subject("STUDY", "The study file.", optional=True)
STUDY_OR_FILE = Subject("STUDY|FILE", "A study, or a plain file.", "data")
STUDY_FILE_OR_NONE = Subject("STUDY|FILE", "A study, or a plain file.", "data", optional=True)
STUDY_OR_ITEMS = Subject("STUDY|ITEMS", "A study, or a table of item parameters.", "items")
NEED_A_STUDY_FILE = (
    *("run", "ingest", "calibrate", "condition", "drift"),
    *("runs", "verify", "diff", "rollback", "prune", "erase"),
)
"""They write to a lake, or read its history or its cycles."""


@dataclass(frozen=True)
class Command:
    """`full_population` is the class FullPopulationRequest in its `module`, and is typed as full-population."""

    name: str
    module: str
    subject: Subject | None = None
    is_typed: bool = True
    """Whether the command line has it. One that takes a function, or gives lists, is only a call."""

    @property
    def word(self) -> str:
        return self.name.replace("_", "-")

    @property
    def is_method(self) -> bool:
        return self.subject is not None

    @property
    def is_function(self) -> bool:
        return self.subject is not STUDY

    @property
    def opens_data(self) -> bool:
        """Whether a data file may stand in place of its study file."""
        return self.subject in (STUDY, STUDY_OR_NONE) and self.name not in NEED_A_STUDY_FILE

    @property
    def request(self) -> Any:
        return getattr(importlib.import_module(f"groupscore.{self.module}"), self._class_name)

    @property
    def summary(self) -> str:
        """The first line of the request's docstring. Importing every request would keep --help waiting for seconds."""
        file = files("groupscore") / f"{self.module.replace('.', '/')}.py"
        found = re.search(rf'class {self._class_name}\(.*\s+"""(.*)', file.read_text(encoding="utf-8"))
        return found[1].removesuffix('"""') if found else ""

    @property
    def _class_name(self) -> str:
        return f"{self.name.title().replace('_', '')}Request"


HEADINGS = {
    "Run a study": [
        Command("demo", "api.demo"),
        Command("run", "api.stages", STUDY),
        Command("ingest", "api.stages", STUDY),
        Command("calibrate", "api.stages", STUDY),
        Command("condition", "api.stages", STUDY),
        Command("show", "api.show", STUDY),
        Command("init", "api.init"),
        Command("variables", "analyses.export.codebook", STUDY),
        Command("export", "analyses.export.export", STUDY),
        Command("table", "analyses.export.table", STUDY, is_typed=False),
        Command("cache", "api.cache"),
    ],
    "Results": [
        Command("estimate", "analyses.estimates.estimate", STUDY),
        Command("gap", "analyses.estimates.gaps", STUDY),
        Command("compare", "analyses.estimates.gaps", STUDY),
        Command("crosstab", "analyses.estimates.crosstab", STUDY),
        Command("apply", "analyses.estimates.apply", STUDY, is_typed=False),
        Command("partition", "analyses.estimates.partition", STUDY),
        Command("trend", "analyses.trend.changes", STUDY),
        Command("drift", "analyses.trend.drift", STUDY),
        Command("report", "report.request", STUDY),
        Command("explore", "explorer.request", STUDY),
        Command("weighting", "analyses.export.weighting", STUDY),
        Command("full_population", "analyses.estimates.full_population", STUDY),
    ],
    "Models": [
        Command("regress", "analyses.regression.regress", STUDY),
        Command("areas", "analyses.regression.areas.request", STUDY),
        Command("impute", "analyses.regression.impute", STUDY),
        Command("wald", "analyses.regression.wald", STUDY),
        Command("margins", "analyses.regression.margins.request", STUDY),
        Command("oaxaca", "analyses.regression.oaxaca", STUDY),
        Command("commonality", "analyses.regression.variance_shares", STUDY),
        Command("criterion_scaling", "analyses.regression.variance_shares", STUDY),
        Command("average_response", "analyses.regression.average_response", STUDY),
        Command("perturbation", "analyses.regression.sensitivity", STUDY),
        Command("signed_permutation", "analyses.regression.sensitivity", STUDY),
        Command("guessing", "analyses.regression.guessing", STUDY),
        Command("factors", "analyses.regression.factor_analysis", STUDY_OR_FILE),
        Command("diagnose", "analyses.regression.diagnosis.request", STUDY_OR_FILE),
    ],
    "Growth and prediction": [
        Command("growth", "analyses.growth.request", STUDY_OR_FILE),
        Command("validity", "analyses.growth.validity", STUDY_OR_FILE),
    ],
    "Items and scores": [
        Command("reliability", "analyses.items.reliability", STUDY_OR_FILE),
        Command("fit", "analyses.items.fit", STUDY_OR_FILE),
        Command("dif", "analyses.items.dif", STUDY_OR_FILE),
        Command("score", "analyses.items.scores", STUDY_OR_FILE),
        Command("information", "analyses.items.precision", STUDY_OR_ITEMS),
        Command("gstudy", "analyses.dependability.gstudy", STUDY_OR_FILE),
        Command("dstudy", "analyses.dependability.dstudy", STUDY_OR_FILE),
        Command("composite", "analyses.dependability.composites", STUDY_OR_FILE),
        Command("decisions", "analyses.dependability.decisions", STUDY_FILE_OR_NONE),
        Command("raters", "analyses.dependability.raters", STUDY_OR_FILE),
        Command("similarity", "analyses.similarity.request", STUDY_OR_FILE),
    ],
    "Linking and standards": [
        Command("link", "analyses.linking.item_links"),
        Command("link_bank", "analyses.linking.anchored", STUDY),
        Command("link_scores", "analyses.linking.assessments", STUDY),
        Command("vertical", "analyses.linking.vertical", STUDY),
        Command("equate", "analyses.equating.request"),
        Command("map_standards", "analyses.standards.mapping", STUDY),
        Command("item_map", "analyses.standards.item_map", STUDY_OR_ITEMS),
        Command("anchor", "analyses.standards.anchors", STUDY),
        Command("cuts", "analyses.standards.cuts", STUDY_OR_NONE),
    ],
    "Design and simulation": [
        Command("booklets", "planning.booklets"),
        Command("sample", "planning.frames"),
        Command("sample_size", "planning.sample_size"),
        Command("assemble", "planning.banks"),
        Command("rehearse", "planning.rehearsal"),
        Command("simulate", "planning.laboratory.request"),
    ],
    "Published runs": [
        Command("runs", "api.runs", STUDY),
        Command("verify", "api.runs", STUDY),
        Command("diff", "api.runs", STUDY),
        Command("rollback", "api.runs", STUDY),
        Command("prune", "api.runs", STUDY),
        Command("erase", "api.runs", STUDY),
    ],
}
COMMANDS = {command.name: command for commands in HEADINGS.values() for command in commands}
MOST_USED = ("demo", "variables", "estimate", "gap", "compare", "regress", "init", "run", "report", "explore")
"""What --help lists first, in the order in which a new user meets them."""
