"""Delta tables for the local engine: `deltalake` keeps the log, and pyarrow reads and writes the files.

At reader protocol 1 a table is just its Parquet files, so workers can read and write them side by side.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction
from pyarrow import fs

from groupscore.common.errors import InputError
from groupscore.engine.conflicts import SHUT_OUT, commit_numbers, retried, taken_over
from groupscore.engine.filesystems import delta_address, flush, locate
from groupscore.engine.parquet_files import as_coded, is_damage, read_parquet, write_parquet
from groupscore.engine.protocol import (
    FINGERPRINT,
    PART,
    TABLE_PROPERTIES,
    CountCheck,
    DamagedLogError,
    Location,
    LostFileError,
    Selection,
    Survey,
    Upkeep,
    comment_of,
    partition_columns,
)
from groupscore.engine.tables import conform, joined, split_by, values_of, whole

FilesByPart = dict[int, list[dict[str, Any]]]
Reader = Callable[[], pa.Table | None]

_CONFLICT = re.compile("concurrent|already exists|Metadata changed|Protocol changed", re.IGNORECASE)
_DAMAGED_LOG = re.compile(r"Json error|not contiguous|version \d+ is missing|No table metadata or protocol")


class DeltaFiles(Upkeep):
    """One Delta table."""

    def __init__(self, location: Location) -> None:
        if location.in_catalog:
            raise InputError(
                f"'{location.address}' is a table in a catalog, which only Spark can reach. Use --engine spark, or "
                "if the lake is a folder, write it with a slash, as in ./name."
            )
        self._address, self._writer = location.address, location.writer
        self._filesystem, self._root = locate(self._address)
        self._url, self._options = delta_address(self._address)
        self._on_disk = self._filesystem.type_name == "local"

    def exists(self) -> bool:
        return self._open() is not None

    def is_plain(self) -> bool:
        """Whether the table is absent, or has no feature that this class does not know."""
        try:
            table = self._open()
        except DamagedLogError:
            raise
        except (InputError, DeltaError):
            return False
        return table is None or table.protocol().min_writer_version <= 2

    def readers(self, selection: Selection, groups: Sequence[Sequence[int]]) -> tuple[list[Reader], int]:
        """For each group of parts, a function that reads the selection's rows in it; and the rows' count in all.

        Both are of the table as it stands now. A function knows only its own files, since Spark sends it to a task.
        """
        if not (by_part := self._by_part(selection)):
            raise InputError(f"{self._address} has lost the rows of the published run. `groupscore run` mends it.")
        present = _fingerprints(by_part)
        readers: list[Reader] = [
            partial(self._rows, selection, present, {part: by_part[part] for part in parts}) for parts in groups
        ]
        return readers, sum(self._count(file) for files in by_part.values() for file in files)

    def _by_part(self, selection: Selection) -> FilesByPart:
        by_part = defaultdict(list)
        for file in self._files(self._open(), selection.fingerprints):
            by_part[file[f"partition.{PART}"]].append(file)
        return by_part

    def _rows(self, selection: Selection, present: set[str], own: FilesByPart) -> pa.Table | None:
        """Those in the `own` files. `present` are the fingerprints that had any files when these were listed."""

        def rows_of(part: int, file: dict[str, Any]) -> pa.Table:
            table = self._read(file, selection.columns, coded=True)
            if FINGERPRINT in selection.columns:
                table = table.append_column(FINGERPRINT, pa.repeat(file[f"partition.{FINGERPRINT}"], len(table)))
            return table.append_column(PART, pa.repeat(part, len(table)))

        try:
            tables = [rows_of(part, file) for part, files in own.items() for file in files]
        except LostFileError:
            # An erasure deletes the files that it replaces at once. If a fingerprint has none, the run was pruned.
            by_part = self._by_part(selection)
            if (now := {part: by_part[part] for part in own}) == own or _fingerprints(by_part) != present:
                raise
            return self._rows(selection, present, now)
        return joined(tables) if tables else None

    def fetch(self, fingerprints: Sequence[str] | None) -> pa.Table | None:
        table = self._open()
        if table is None:
            return None
        schema = pa.schema(table.schema().to_arrow())
        schema = pa.schema([field.remove_metadata() for field in schema if field.name != FINGERPRINT])
        try:
            found = [conform(self._read(file, None), schema) for file in self._files(table, fingerprints)]
        except LostFileError:
            if (now := self._open()) and now.version() != table.version():
                return self.fetch(fingerprints)
            raise
        return joined(found or [schema.empty_table()])

    def stage(self, batches: Iterable[pa.Table], schema: pa.Schema) -> list[AddAction]:
        """Write data files, which are no part of the table until `commit` names them."""
        keys = partition_columns(schema)
        file_schema = pa.schema([field.remove_metadata() for field in schema if field.name not in keys])
        pieces = defaultdict(list)
        for batch in batches:
            for piece in _by_partition(batch, keys):
                if len(piece):
                    pieces[tuple(str(piece[key][0]) for key in keys)].append(
                        conform(piece, as_coded(file_schema, piece))
                    )
        return [self._write(dict(zip(keys, values, strict=True)), joined(tables)) for values, tables in pieces.items()]

    def commit(self, actions: list[AddAction], schema: pa.Schema, replace: Sequence[str] | None) -> None:
        replaced = None if replace is None else [(FINGERPRINT, "in", list(replace))]
        mode = "overwrite" if replaced else "append"
        retried(lambda: self._commit(self._ready_for(schema), actions, mode, replaced), _is_conflict)

    def commit_anew(self, actions: list[AddAction], schema: pa.Schema) -> None:
        """In place of all the table's files and columns."""
        table = self._open() or self._ready_for(schema)
        if (comment := comment_of(schema)) != table.metadata().description and comment:
            table.alter.set_table_description(comment)
        self._commit(table, actions, "overwrite", schema=Schema.from_arrow(schema))

    def schema(self) -> pa.Schema | None:
        table = self._open()
        return pa.schema(table.schema().to_arrow()) if table else None

    def survey(self, fingerprints: Sequence[str], thorough: bool) -> Survey:
        files, found = self._files(self._open(), fingerprints), Survey()
        for file in files:
            fingerprint = file[f"partition.{FINGERPRINT}"]
            found.rows[fingerprint] = found.rows.get(fingerprint, 0) + self._count(file)
        found.faults.update((file[f"partition.{FINGERPRINT}"], fault) for file, fault in self._faults(files, thorough))
        return found

    def _count(self, file: dict[str, Any]) -> int:
        """Another writer may have left the count out of the log."""
        with contextlib.suppress(LostFileError):
            return len(self._read(file, [])) if file.get("num_records") is None else int(file["num_records"])
        return 0

    def drop_damaged(self) -> None:
        table = self._open()
        if table and (damaged := [file for file, _ in self._faults(self._files(table, None), True)]):
            self._commit(table, list(map(_removal, damaged)), "append")

    def overwrite(self, rows: pa.Table) -> None:
        self._commit(self._ready_for(rows.schema), self.stage([rows], rows.schema), "overwrite")

    def retain(self, fingerprints: Sequence[str]) -> None:
        table, kept = self._open(), set(fingerprints)
        files = [file for file in self._files(table, None) if file[f"partition.{FINGERPRINT}"] not in kept]
        if table and files:
            self._commit(table, list(map(_removal, files)), "append")

    def remove(self, column: str, values: Sequence[int], spared: Sequence[str] = ()) -> None:
        table, unwanted = self._open(), pa.array(values, pa.int64())
        actions: list[AddAction | RemoveAction] = []
        for file in self._files(table, None):
            if spared and file[f"partition.{FINGERPRINT}"] in spared:
                continue
            kept = pc.invert(pc.is_in(self._read(file, [column])[column], unwanted))
            if not pc.all(kept, min_count=0).as_py():
                rows = self._read(file, None).filter(kept)
                actions += [_removal(file), *([self._write(_partition(file), rows)] if len(rows) else [])]
        if table and actions:
            self._commit(table, actions, "append")

    def shut_out(self, writer: str) -> None:
        def commit() -> None:
            if table := self._open():
                last = CommitProperties(app_transactions=[Transaction(writer, SHUT_OUT)])
                partitions = table.metadata().partition_columns
                table.create_write_transaction([], "append", table.schema(), partitions, commit_properties=last)

        retried(commit, _is_conflict)

    def vacuum(self, now: bool) -> None:
        if table := self._open():
            self._refuse_if_shut_out(table)
            table.vacuum(0 if now else None, dry_run=False, enforce_retention_duration=not now, full=True)

    def _ready_for(self, schema: pa.Schema) -> DeltaTable:
        """The table, created or widened as the schema needs."""
        # Naming a table feature, even to turn it off, would raise the protocol here.
        properties = {name: value for name, value in TABLE_PROPERTIES.items() if value != "false"}
        table = self._open() or DeltaTable.create(
            self._url,
            schema,
            partition_by=partition_columns(schema),
            description=comment_of(schema) or None,
            configuration=properties,
            storage_options=self._options,
        )
        known = {field.name for field in table.schema().fields}
        if added := [field for field in Schema.from_arrow(schema).fields if field.name not in known]:
            table.alter.add_columns(added)
        return table

    def _commit(
        self, table: DeltaTable, actions: Sequence[Any], mode: str, replaced: Any = None, schema: Schema | None = None
    ) -> None:
        """On a disk, the files are durable before the log names them, and the log before anything builds on it."""
        root, log = Path(self._root), Path(self._root, "_delta_log")
        if self._on_disk:
            added = [Path(action.path) for action in actions if isinstance(action, AddAction)]
            flush({root / folder for path in added for folder in path.parents})
        # The commit before this one may be the table's creation or widening, which is as fresh.
        first = max(0, table.version() - 1)
        self._refuse_if_shut_out(table)
        numbered = [Transaction(self._writer, next(commit_numbers))] if self._writer else None
        table.create_write_transaction(
            list(actions),
            mode,
            schema or table.schema(),
            table.metadata().partition_columns,
            replaced,
            commit_properties=CommitProperties(app_transactions=numbered),
        )
        if self._on_disk:
            fresh = [log / name for name in os.listdir(log) if name >= f"{first:020}" and "#" not in name]
            flush([*fresh, log, root, root.parent])

    def _refuse_if_shut_out(self, table: DeltaTable) -> None:
        if self._writer and table.transaction_version(self._writer) == SHUT_OUT:
            raise taken_over(self._address)

    def _open(self) -> DeltaTable | None:
        if self._filesystem.get_file_info(f"{self._root}/_delta_log").type == fs.FileType.NotFound:
            return None
        try:
            table = DeltaTable(self._url, storage_options=self._options)
        except TableNotFoundError:
            return None
        except DeltaError as error:
            if _DAMAGED_LOG.search(str(error)):
                raise DamagedLogError(self._address) from error
            raise
        if table.protocol().min_reader_version > 1:
            raise InputError(f"{self._address} was upgraded past Delta reader protocol 1. Read it with --engine spark.")
        return table

    def _files(self, table: DeltaTable | None, fingerprints: Sequence[str] | None) -> list[dict[str, Any]]:
        files = pa.table(table.get_add_actions(flatten=True)).to_pylist() if table else []
        wanted = None if fingerprints is None else set(fingerprints)
        return [file for file in files if wanted is None or file[f"partition.{FINGERPRINT}"] in wanted]

    def _read(self, file: dict[str, Any], columns: Sequence[str] | None, coded: bool = False) -> pa.Table:
        try:
            with self._filesystem.open_input_file(self._path_of(file)) as source:
                return read_parquet(source, columns, coded)
        except (OSError, pa.ArrowInvalid) as error:
            if is_damage(error):
                raise LostFileError(self._address) from error
            raise

    def _path_of(self, file: dict[str, Any]) -> str:
        return f"{self._root}/{unquote(file['path'])}"

    def _faults(self, files: list[dict[str, Any]], thorough: bool) -> Iterator[tuple[dict[str, Any], str]]:
        """A file of the right size is read only if `thorough`, or if it was touched after its commit."""
        listed = list(map(self._path_of, files)) if self._on_disk else fs.FileSelector(self._root, recursive=True)
        found = self._filesystem.get_file_info(listed)
        by_path = dict(zip(listed if self._on_disk else (each.path for each in found), found, strict=True))
        for file in files:
            info = by_path.get(self._path_of(file))
            if info is None or info.type != fs.FileType.File:
                yield file, f"{file['path']} is lost"
            elif info.size != file["size_bytes"]:
                yield file, f"{file['path']} has {info.size:,} bytes, and had {file['size_bytes']:,}"
            elif thorough or (self._on_disk and info.mtime_ns // 10**6 != file["modification_time"]):
                try:
                    self._read(file, None)
                except LostFileError:
                    yield file, f"{file['path']} is damaged"

    def _write(self, partition: dict[str, str], table: pa.Table) -> AddAction:
        folder = "".join(f"{key}={value}/" for key, value in partition.items())
        path = f"{folder}part-{uuid.uuid4()}.parquet"
        if self._on_disk:
            self._filesystem.create_dir(f"{self._root}/{folder}")
        with self._filesystem.open_output_stream(f"{self._root}/{path}") as sink:
            write_parquet(table, sink)
            size = sink.tell()
        if self._on_disk:
            flush([Path(self._root, path)])
        written = Path(self._root, path).stat().st_mtime_ns if self._on_disk else time.time_ns()
        return AddAction(path, size, partition, written // 10**6, True, json.dumps({"numRecords": len(table)}))


def _by_partition(rows: pa.Table, keys: Sequence[str]) -> list[pa.Table]:
    if not keys:
        return [rows]
    labels = values_of(whole(rows[keys[0]]).dictionary_encode().indices)
    return [each for _, piece in split_by(rows, labels) for each in _by_partition(piece, keys[1:])]


def splits_of(
    selections: Sequence[Selection], groups: Sequence[Sequence[int]], check: CountCheck | None
) -> list[Callable[[], list[list[pa.Table | None]]]]:
    """For each group of parts, a function by which any worker reads its rows of every selection."""
    by_selection, counts = zip(*(DeltaFiles(each.location).readers(each, groups) for each in selections), strict=True)
    if check:
        check(list(counts))
    return [partial(_read_together, readers) for readers in zip(*by_selection, strict=True)]


def _read_together(readers: Sequence[Reader]) -> list[list[pa.Table | None]]:
    return [[read() for read in readers]]


def _fingerprints(by_part: FilesByPart) -> set[str]:
    return {file[f"partition.{FINGERPRINT}"] for files in by_part.values() for file in files}


def _is_conflict(error: Exception) -> bool:
    return isinstance(error, DeltaError) and bool(_CONFLICT.search(str(error)))


def _partition(file: dict[str, Any]) -> dict[str, str]:
    return {key: str(file[f"partition.{key}"]) for key in (FINGERPRINT, PART) if f"partition.{key}" in file}


def _removal(file: dict[str, Any]) -> RemoveAction:
    return RemoveAction(
        unquote(file["path"]), True, int(time.time() * 1000), file["size_bytes"], dict(_partition(file))
    )
