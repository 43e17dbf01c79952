"""Brings a run's Parquet up to date with its ledger.

Files are written and synced outside the table folders, then renamed in under the publish lock, so a table never
holds a partial file. A shard stays stale in the ledger until all its files are in place, so a crash only repeats work.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pipeline.core.records import Reply
from pipeline.store.layout import Store, sync, write_whole
from pipeline.store.ledger import Ledger
from pipeline.store.parquet import write_part
from pipeline.store.readings import stories
from pipeline.store.shard import Shard
from pipeline.store.summary import Summary, summarize
from pipeline.store.tables import RUN_TABLES, SHARD_SIZE, SHARD_TABLES

if TYPE_CHECKING:
    from pipeline.store.history import RecentClaims

# Parsed replies that wait in memory for their shard. Beyond this, the publisher parses them again.
_KEPT_BYTES = 24 * 2**20


class Publisher:
    """Reads through a connection of its own, so that it can work on a thread while responses are committed."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._kept: dict[int, Shard] = {}
        self._kept_bytes = 0

    @cached_property
    def recent(self) -> "RecentClaims | None":
        """The week's claims, for a run that reports only what is new."""
        with Ledger(self._store, self._run_id) as ledger:
            run = ledger.info()
        if run.window_end is None:
            return None
        from pipeline.store.history import RecentClaims

        return RecentClaims(self._store, run)

    @cached_property
    def _is_news(self) -> bool:
        with Ledger(self._store, self._run_id) as ledger:
            return ledger.info().window_end is not None

    def close(self) -> None:
        if recent := self.__dict__.pop("recent", None):
            recent.close()

    def keep(self, position: int, attempt: int, with_search: bool, reply: Reply) -> None:
        """Spares parsing an item's new answer again. A news run keeps none, as its claims need the whole reply."""
        if self._kept_bytes < _KEPT_BYTES and not self._is_news:
            number = position // SHARD_SIZE
            shard = self._kept.get(number) or self._kept.setdefault(number, Shard(self._run_id, number))
            self._kept_bytes -= shard.size
            shard.add_answer(position, attempt, with_search, reply)
            self._kept_bytes += shard.size

    def take(self, number: int) -> Shard | None:
        """What was kept of a shard. Only for when all of that has been committed."""
        if shard := self._kept.pop(number, None):
            self._kept_bytes -= shard.size
        return shard

    def publish_shard(self, number: int, kept: Shard | None = None) -> int:
        """Returns the count of changes that the files include, for `Ledger.mark_published`."""
        with Ledger(self._store, self._run_id) as ledger, ledger.transaction("DEFERRED"):
            changes = int(ledger.one("SELECT changes FROM stale WHERE shard = ?", number) or 0)
            shard = kept or Shard(self._run_id, number)
            with self._staging() as folder:
                shard.write(ledger, folder)
        self._move_in(SHARD_TABLES, number)
        return changes

    def publish_summary(self) -> Summary:
        with Ledger(self._store, self._run_id) as ledger:
            summary, told = summarize(ledger), stories(ledger.db)
        tables = {
            "stories": [msgspec.structs.asdict(story) for story in told],
            "runs": [summary.as_dict() | {"settings": msgspec.json.encode(summary.info.settings).decode()}],
        }
        with self._staging() as folder:
            for table, rows in tables.items():
                write_part(table, self._run_id, folder / table, rows)
        self._move_in(RUN_TABLES, 0)
        write_whole(self._store.summary(self._run_id), msgspec.json.encode(summary))
        return summary

    def publish_all(self, ledger: Ledger) -> Summary:
        # A shard is also stale if someone has deleted one of its files.
        firsts = range(0, ledger.one("SELECT max(position) + 1 FROM states"), SHARD_SIZE)
        lacking = [n for n in firsts if not all(self._part(table, n // SHARD_SIZE).exists() for table in SHARD_TABLES)]
        ledger.mark_stale(f"SELECT position FROM states WHERE position IN ({','.join(map(str, lacking))})")
        for shard in ledger.stale_shards():
            ledger.mark_published(shard, self.publish_shard(shard, self.take(shard)))
        return self.publish_summary()

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        folder = self._store.work("staging", self._run_id)
        try:
            yield folder
        except OSError:
            # On a full disk, the room is better spent on the responses in flight.
            shutil.rmtree(folder, ignore_errors=True)
            raise

    def _part(self, table: str, shard: int) -> Path:
        return self._store.table(table, self._run_id) / f"part-{shard:05}.parquet"

    def _move_in(self, tables: Iterable[str], shard: int) -> None:
        staged = self._store.work("staging", self._run_id)
        parts = {table: self._part(table, shard) for table in tables}
        with self._store.lock("publish"):
            for table, part in parts.items():
                part.parent.mkdir(parents=True, exist_ok=True)
                (staged / table).replace(part)
        for part in parts.values():
            sync(part.parent)
