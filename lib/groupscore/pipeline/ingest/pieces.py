"""Ingests a delivery a few columns at a time, as they are asked for, and shows the pieces as one run.

The first piece has the weights. Each later one has the same students in the same parts, with other variables and
scores, so readers join the pieces as they join any tables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.data.identity import StudyLake
from groupscore.engine.protocol import Dataset, Engine
from groupscore.lake.lake import Lake, Wanted
from groupscore.lake.runs import PUBLISHED, UNPUBLISHED, Run, StageRecord, fingerprint_of
from groupscore.lake.schemas import column_for
from groupscore.lake.variables import Variables
from groupscore.pipeline.ingest.stage import Ingest
from groupscore.study.sections.operations import Gates
from groupscore.study.settings import Settings


def can_be_pieced(settings: Settings) -> bool:
    """Whether ingest is the only stage, and takes every student and weight as the files have them."""
    reweighted = settings.weighting or settings.samples or settings.design.excluded
    return not (reweighted or settings.items is not None or settings.tables or settings.gates != Gates())


def add_piece(lake: Lake, ingest: Ingest, variables: Collection[str], scores: Collection[str]) -> bool:
    """Ingest what the lake lacks of these, and say whether there was any. The lake is for this delivery alone."""
    with lake.writing():
        pieces = [run.stages["ingest"] for run in lake.runs()]
        variables = sorted(set(variables).difference(*(each.details["read"]["variables"] for each in pieces)))
        scores = sorted(set(scores).difference(*(each.details["read"]["scores"] for each in pieces)))
        if pieces and not (variables or scores):
            return False
        fingerprint = fingerprint_of(ingest.fingerprint, variables, scores) if pieces else ingest.fingerprint
        piece = ingest.piece(fingerprint, variables, scores, with_weights=not pieces)
        record = piece.write(lake, piece.check())
        read = {"variables": list(piece.delivery.variables), "scores": scores}
        record = replace(record, details=record.details | {"read": read})
        lake.record(UNPUBLISHED, 1, 1, {"ingest": record})
    return True


class PiecedLake(StudyLake):
    """The pieces as one published ingest. What is unread is listed too, so that a slip gets the right suggestion."""

    shows_one_run = True

    def __init__(self, settings: Settings, engine: Engine, ingest: Ingest) -> None:
        super().__init__({"": settings}, engine)
        stored, delivery = self._stored_runs(), ingest.delivery
        pieces = [run.stages["ingest"] for run in stored]
        variables = delivery.variables
        scores = {name: len(columns) for name, columns in delivery.files[0].scores.items()}
        self._unread = {each.column: each.name for each in variables.values()}
        self._unread |= {column_for("score", name): name for name in scores}
        self._piece_of: dict[str, StageRecord] = {}
        tables: dict[str, list[str]] = {}
        for piece in reversed(pieces):
            read = Variables.from_table(super().small("variables", piece), None)
            variables |= {folded(each.name): each for each in read}
            columns = [
                *(each.column for each in read),
                *(column_for("score", each) for each in piece.details["scores"]),
            ]
            self._piece_of |= dict.fromkeys(columns, piece)
            for empty in set(piece.details["read"]["scores"]) - piece.details["scores"].keys():
                del scores[empty]
            tables |= piece.tables
        self._first, self._variables = pieces[0], Variables(variables.values())
        whole = StageRecord(ingest.fingerprint, tables, self._first.details | {"scores": scores})
        notes = {"inputs": delivery.inputs(), "origin": self.origin()}
        self._run = replace(
            stored[0], status=PUBLISHED, study=self.study, seed=settings.seed, stages={"ingest": whole}, notes=notes
        )

    def runs(self) -> list[Run]:
        return [self._run]

    def small(self, table: str, record: StageRecord) -> pa.Table:
        return self._variables.as_table() if table == "variables" else super().small(table, record)

    def students(self, wanted: Sequence[Wanted], groups: Sequence[Sequence[int]]) -> Dataset[pa.Table]:
        from_pieces: list[Wanted] = []
        for table, _, columns in wanted:
            by_piece = defaultdict(list)
            for column in columns:
                by_piece[self._piece_with(column).fingerprint].append(column)
            from_pieces += [(table, self._piece_with(each[0]), each) for each in by_piece.values()]
            if not columns:
                from_pieces.append(("students", self._first, []))
        return super().students(from_pieces, groups)

    def _piece_with(self, column: str) -> StageRecord:
        if column in self._unread and column not in self._piece_of:
            name = self._unread[column]
            raise InputError(f"{name} was not read from the file. Name it in the call, or in `variables`.")
        return self._piece_of.get(column, self._first)
