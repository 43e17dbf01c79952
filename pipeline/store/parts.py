"""Putting a run's Parquet files in place, and telling later whether they are still whole.

A file is written and synced outside the table folders, then renamed in under the publish lock, so a table never holds
a partial file. Its checksum is noted at the same time.
"""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pipeline.store.layout import Store, sync
from pipeline.store.summary import published
from pipeline.store.tables import RUN_TABLES, SHARD_SIZE, SHARD_TABLES

Group = int | None
"""Files that are published together: a shard's by its number, or with None those that a run has one of."""


class _Noted(Struct, array_like=True):
    size: int
    modified: int
    checksum: int


_decode = msgspec.json.Decoder(dict[str, _Noted]).decode


def tables_of(group: Group) -> tuple[str, ...]:
    return RUN_TABLES if group is None else SHARD_TABLES


@contextmanager
def staging(store: Store, run_id: str, group: Group) -> Iterator[Path]:
    """A folder in which to write files, each named after its table. They are published when the block ends."""
    folder = store.work("staging", run_id, _name(group))
    try:
        yield folder
        _move_in(store, run_id, group, folder)
    finally:
        # Also after a failure: on a full disk, the room is better spent on the responses in flight.
        shutil.rmtree(folder, ignore_errors=True)


def _move_in(store: Store, run_id: str, group: Group, folder: Path) -> None:
    parts = {table: Path(store.part(table, run_id, group or 0)) for table in tables_of(group)}
    with store.lock("publish"):
        for table, part in parts.items():
            if (folder / table).exists():
                part.parent.mkdir(parents=True, exist_ok=True)
                (folder / table).replace(part)
        parts = {table: part for table, part in parts.items() if part.exists()}
        noted = {table: _note(part) for table, part in parts.items()}
        # This is not synced. If a power cut leaves it out of date, the files are only published again.
        (store.work("checksums", run_id) / _name(group)).write_bytes(msgspec.json.encode(noted))
    for part in parts.values():
        sync(part.parent)


def _name(group: Group) -> str:
    return "run" if group is None else str(group)


def _note(part: Path) -> _Noted:
    facts = part.stat()
    return _Noted(facts.st_size, facts.st_mtime_ns, _checksum(part))


def _checksum(part: str | Path) -> int:
    checksum = 0
    with Path(part).open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def unsound(store: Store, run_id: str, group: Group) -> list[str]:
    """The paths of the group's files that are missing or damaged."""
    noted = {}
    with suppress(OSError, ValueError), open(f"{store.path}/.work/checksums/{run_id}/{_name(group)}", "rb") as file:  # noqa: PTH123
        noted = _decode(file.read())
    parts = {table: store.part(table, run_id, group or 0) for table in tables_of(group)}
    return [part for table, part in parts.items() if not _is_whole(part, noted.get(table))]


def _is_whole(part: str, noted: _Noted | None) -> bool:
    """Only a file whose time has changed is read through, so that checking a year of runs stays quick."""
    try:
        if noted is None:
            with Path(part).open("rb") as file:
                file.seek(-4, os.SEEK_END)
                return file.read() == b"PAR1"
        facts = os.stat(part)  # noqa: PTH116
        return facts.st_size == noted.size and (
            facts.st_mtime_ns == noted.modified or _checksum(part) == noted.checksum
        )
    except OSError:
        return False


def groups(store: Store, run_id: str) -> list[Group]:
    """The groups of files that a run should have by now."""
    if store.is_open(run_id):
        # A run that is being written has only some of its shards. Those are the ones with checksums.
        names = [path.name for path in (store.path / ".work" / "checksums" / run_id).glob("*")]
        return [int(name) for name in names if name.isdecimal()]
    summary = published(store, run_id)
    if summary and summary.shards:
        return [*range(summary.shards), None]
    present = max(len(store.parts(table, run_id)) for table in SHARD_TABLES)
    if not (present or summary or store.ledger(run_id).exists()):
        return []
    listed = -(-summary.items // SHARD_SIZE) if summary else 0
    return [*range(max(present, listed, 1)), None]
