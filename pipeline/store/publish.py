"""Brings a run's Parquet up to date with its ledger.

A shard stays stale in the ledger until all its files are in place, so a crash only repeats work.
"""

import logging
from functools import cached_property

import msgspec

from pipeline.core.records import Reply
from pipeline.core.text import counted
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger, State
from pipeline.store.parquet import write_part
from pipeline.store.parts import staging, unsound
from pipeline.store.readings import stories
from pipeline.store.regrading import save_losses
from pipeline.store.shard import Shard
from pipeline.store.summary import Summary, save_published, summarize
from pipeline.store.tables import SHARD_SIZE

log = logging.getLogger("citewell")

# Parsed replies that wait in memory for their shard. Beyond this, the publisher parses them again.
_KEPT_BYTES = 24 * 2**20


class Publisher:
    """Reads through a connection of its own, so that it can work on a thread while responses are committed."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self._kept: dict[int, Shard] = {}
        self._kept_bytes = 0
        self._damaged: set[int] = set()
        self._losses: list[State] = []

    @cached_property
    def _is_news(self) -> bool:
        with Ledger(self._store, self._run_id) as ledger:
            return ledger.info().window_end is not None

    def keep(self, position: int, attempt: int, with_search: bool, reply: Reply) -> None:
        """Holds a parsed answer until its shard is published, so that it is not parsed twice.

        A news run holds none: placing its claims needs the whole reply, and only the rows are held.
        """
        if self._kept_bytes < _KEPT_BYTES and not self._is_news:
            number = position // SHARD_SIZE
            shard = self._kept.get(number) or self._kept.setdefault(number, Shard(self._run_id, number))
            self._kept_bytes -= shard.size
            shard.add_answer(position, attempt, with_search, reply)
            self._kept_bytes += shard.size

    def take(self, number: int) -> Shard | None:
        """Hands over what was kept of a shard. Call it only once those answers have all been committed."""
        if shard := self._kept.pop(number, None):
            self._kept_bytes -= shard.size
        return shard

    def publish_shard(self, number: int, kept: Shard | None = None) -> int:
        """Returns the count of changes that the files include, for `Ledger.mark_published`."""
        with (
            staging(self._store, self._run_id, number) as folder,
            Ledger(self._store, self._run_id) as ledger,
            ledger.transaction("DEFERRED"),
        ):
            changes = int(ledger.one("SELECT changes FROM stale WHERE shard = ?", number) or 0)
            shard = kept or Shard(self._run_id, number)
            shard.write(ledger, folder)
        self._losses += shard.losses
        self._name_damage(ledger.damaged - self._damaged)
        return changes

    def _name_damage(self, positions: set[int]) -> None:
        if positions:
            self._damaged |= positions
            where = f"position IN ({', '.join(map(str, sorted(positions)))})"
            log.warning(
                "Run %s has damaged responses for %s. Whatever the tables still have of them is kept, and the "
                "rest count as failed. Restore %s from a backup, or pay to ask them again with %s.",
                self._run_id,
                counted(len(positions), "item"),
                self._store.ledger(self._run_id),
                self._store.command("rerun", self._run_id, "--where", where),
            )

    def publish_summary(self) -> Summary:
        with Ledger(self._store, self._run_id) as ledger:
            summary, told = summarize(ledger), stories(ledger.db)
        run = summary.as_dict() | {"settings": msgspec.json.encode(summary.info.settings).decode()}
        with staging(self._store, self._run_id, None) as folder:
            write_part("stories", self._run_id, folder / "stories", map(msgspec.structs.asdict, told))
            write_part("runs", self._run_id, folder / "runs", [run])
        save_published(self._store, summary)
        return summary

    def publish_all(self, ledger: Ledger) -> Summary:
        """Publishes the shards that have changed, and those with a file that is missing or damaged."""
        firsts = range(0, ledger.one("SELECT max(position) + 1 FROM states"), SHARD_SIZE)
        lacking = [str(first) for first in firsts if unsound(self._store, self._run_id, first // SHARD_SIZE)]
        ledger.mark_stale(f"SELECT position FROM states WHERE position IN ({','.join(lacking)})")
        for shard in ledger.stale_shards():
            ledger.mark_published(shard, self.publish_shard(shard, self.take(shard)))
        save_losses(ledger, self._losses)
        return self.publish_summary()
