"""Brings a run's Parquet up to date with its ledger.

Files are written and synced outside the table folders, then renamed in under the publish lock, so a table never
holds a partial file. A shard stays stale in the ledger until all its files are in place, so a crash only repeats work.
"""

import logging
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from pipeline.errors import CitewellError, InputError
from pipeline.records import Reply
from pipeline.store.layout import Store, sync, write_whole
from pipeline.store.ledger import Ledger, try_lock
from pipeline.store.summary import Summary
from pipeline.store.tables import SHARD_SIZE, TABLES

if TYPE_CHECKING:
    from pipeline.store.history import RecentClaims

log = logging.getLogger("citewell")

# Parsed replies that wait in memory for their shard. Beyond this, the publisher parses them again.
_KEPT_BYTES = 28 * 2**20


class Publisher:
    """Reads through a connection of its own, so that it can work on a thread while responses are committed."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._parsed: dict[int, tuple[int, Reply, int]] = {}
        self._kept = 0

    @cached_property
    def recent(self) -> "RecentClaims | None":
        """The week's claims, for a run that reports only what is new."""
        with Ledger(self._store, self._run_id) as ledger:
            run = ledger.info()
        if run.window_end is None:
            return None
        from pipeline.store.history import RecentClaims

        return RecentClaims(self._store, run)

    def close(self) -> None:
        if recent := self.__dict__.pop("recent", None):
            recent.close()

    def keep(self, position: int, attempt: int, reply: Reply) -> None:
        if self._kept < _KEPT_BYTES and position not in self._parsed:
            size = sum(candidate.size() for candidate in reply.candidates)
            self._parsed[position] = (attempt, reply, size)
            self._kept += size

    def forget(self, shard: int) -> None:
        for position in range(shard * SHARD_SIZE, (shard + 1) * SHARD_SIZE):
            if kept := self._parsed.pop(position, None):
                self._kept -= kept[2]

    def publish_shard(self, shard: int) -> int:
        """Returns the count of changes that the files include, for `Ledger.mark_published`."""
        from pipeline.store.shard import SHARD_TABLES, ShardWriter

        with Ledger(self._store, self._run_id) as ledger, ledger.transaction("DEFERRED"):
            changes = int(ledger.one("SELECT changes FROM stale WHERE shard = ?", shard) or 0)
            folder = self._store.work("staging", self._run_id)
            ShardWriter(ledger, ledger.info(), folder, self.recent).write(shard, self._parsed)
        self._move_in(SHARD_TABLES, shard)
        return changes

    def publish_summary(self) -> Summary:
        from pipeline.store.parquet import PartWriter

        with Ledger(self._store, self._run_id) as ledger:
            summary = ledger.summary()
        facts = summary.as_dict() | {"settings": msgspec.json.encode(summary.info.settings).decode()}
        part = PartWriter("runs", self._run_id, self._store.work("staging", self._run_id) / "runs")
        part.rows.append(tuple(facts[column] for column in list(TABLES["runs"])[1:]))
        part.close()
        self._move_in(["runs"], 0)
        write_whole(self._store.summary(self._run_id), msgspec.json.encode(summary))
        return summary

    def publish_all(self, ledger: Ledger) -> Summary:
        for shard in ledger.stale_shards():
            ledger.mark_published(shard, self.publish_shard(shard))
            self.forget(shard)
        return self.publish_summary()

    def _move_in(self, tables: Iterable[str], shard: int) -> None:
        staged = self._store.work("staging", self._run_id)
        folders = {table: self._store.table(table, self._run_id) for table in tables}
        with self._store.lock("publish"):
            for table, folder in folders.items():
                folder.mkdir(parents=True, exist_ok=True)
                (staged / table).replace(folder / f"part-{shard:05}.parquet")
        for folder in folders.values():
            sync(folder)


@contextmanager
def locked(store: Store, run_id: str) -> Iterator[None]:
    """Refuses at once if the run is running, but waits for a command that is only repairing its tables."""
    with ExitStack() as held:
        with store.writing():
            # `status` holds this lock for an instant to see whether the run is running.
            lock = try_lock(store, f"{run_id}.run", 0.2)
            if lock is None:
                raise InputError(f"Run {run_id} is already running. `citewell status` shows how far it is.")
            held.callback(lock.release)
            held.enter_context(store.lock(f"{run_id}.write"))
        yield


@contextmanager
def writable(store: Store, run_id: str) -> Iterator[Ledger]:
    """The ledger, for the holder of the run's write lock. The run is marked open until its tables have caught up."""
    with store.writing():
        marker = store.work("open") / run_id
        was_open = marker.exists()
        marker.touch()
        sync(marker.parent)
        with Ledger(store, run_id) as ledger:
            ledger.prepare_to_write()
            try:
                yield ledger
            except InputError:
                # Refused before anything was changed.
                if not was_open:
                    _settle(ledger)
                raise
            _settle(ledger)


def _settle(ledger: Ledger) -> None:
    store, run_id = ledger.store, ledger.run_id
    if not ledger.has_run():
        ledger.db.close()
        store.ledger(run_id).unlink()
    elif ledger.stale_shards():
        return
    shutil.rmtree(store.work("staging", run_id))
    (store.work("open") / run_id).unlink()


def republish(store: Store, run_id: str) -> None:
    """The caller holds the run's write lock."""
    with writable(store, run_id) as ledger:
        if ledger.has_run():
            publisher = Publisher(store, run_id)
            publisher.publish_all(ledger)
            publisher.close()


def recover(store: Store, skip: str | None = None) -> None:
    """Publishes what dead processes committed. A failure is reported, and does not stop the command that called."""
    for run_id in store.open_run_ids():
        try:
            if run_id != skip and (lock := try_lock(store, f"{run_id}.write")):
                try:
                    republish(store, run_id)
                finally:
                    lock.release()
        except (CitewellError, OSError, sqlite3.Error) as error:
            log.warning("The tables of %s are behind its ledger. %s", run_id, error)
