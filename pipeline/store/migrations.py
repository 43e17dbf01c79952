"""Brings a store that an older Citewell wrote up to the present format. It sends nothing and parses no response.

store.json gets the new format first, so that the older Citewell keeps out, and says `upgrading` until all is done.
Each ledger changes in one transaction and each Parquet file by one rename, so after a kill the next command goes on.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from pipeline.core.errors import InputError
from pipeline.core.readings import Mark
from pipeline.store import schema as ledger_schema
from pipeline.store.decided import is_quiet
from pipeline.store.layout import FORMAT, Store
from pipeline.store.ledger import Ledger, is_running, store_has_run
from pipeline.store.parquet import Part, Unreadable, read_batches, read_columns, schema, write_part
from pipeline.store.parts import Group, groups, staging, tables_of, unsound
from pipeline.store.summary import Summary, published, save_published, summarize
from pipeline.store.tables import NEWER_TABLES, AnswerId

log = logging.getLogger("citewell")

_Values = dict[str, list[Any]]


def upgrade_store(store: Store) -> None:
    """Raises InputError while an older Citewell is running in the store, and StoreError if it cannot be written."""
    with store.writing(), store.lock("upgrade"):
        if store.upgraded:
            return
        if busy := [run_id for run_id in store.open_run_ids() if is_running(store, run_id)]:
            raise InputError(
                f"An older Citewell is running {busy[0]}. Let it finish, so that the store can be upgraded."
            )
        log.warning("Upgrading %s to store format %d. Older versions of Citewell cannot open it.", store.path, FORMAT)
        with store.lock("store"):
            store.note(format=FORMAT, upgrading=True)
        for run_id in store.known_run_ids():
            with store.lock(f"{run_id}.write"):
                _upgrade_run(store, run_id)
        with store.lock("store"):
            store.note(upgrading=False)


def _upgrade_run(store: Store, run_id: str) -> None:
    """A run whose ledger is lost or damaged still has its tables upgraded, so that each table keeps one schema."""
    summary, sound = published(store, run_id), False
    try:
        if store_has_run(store, run_id):
            with Ledger(store, run_id) as ledger:
                upgrade_ledger(ledger)
                summary, sound = summarize(ledger), True
    except InputError as error:
        log.warning("%s", error)
    if summary:
        save_published(store, summary)
    shards = {int(Path(part).stem.removeprefix("part-")) for part in store.parts("answers", run_id)}
    for group in {*shards, *groups(store, run_id), None}:
        _upgrade_parts(store, run_id, group, summary)
        if sound and unsound(store, run_id, group):
            store.mark_open(run_id)


def upgrade_ledger(ledger: Ledger) -> None:
    ledger.prepare_to_write()
    for number in range(ledger.format + 1, FORMAT + 1):
        with ledger.db:
            ledger.db.executescript(f"BEGIN IMMEDIATE; {ledger_schema.STEPS[number - 1]}")
            _FILL_LEDGER[number](ledger)
            ledger.db.execute(f"PRAGMA user_version = {number}")


def _fill_format_2(ledger: Ledger) -> None:
    ledger.db.execute(f"INSERT INTO tallies {ledger_schema.tally_of(ledger_schema.ALL_SHARDS)}")
    if not ledger.has_run():
        return
    run = ledger.info()
    ledger.save_info(run)
    if run.window_end:
        ledger.db.executemany("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", _published_marks(ledger))
        # A night that is already finished gets no readings, so that its page stays as it was sent.
        if not ledger.one("SELECT 1 FROM states WHERE listed AND status = 'pending'"):
            ledger.put("unread", 1)


_FILL_LEDGER: dict[int, Callable[[Ledger], None]] = {2: _fill_format_2}


def _published_marks(ledger: Ledger) -> Iterator[tuple[int, int, bytes]]:
    """Format 1 kept what was new only in the `claims` table. An answer whose claims are gone is marked afresh later."""
    for part in ledger.store.parts("claims", ledger.run_id):
        marks: dict[tuple[int, int], list[Mark]] = defaultdict(list)
        with suppress(Unreadable):
            for claim in (row for batch in read_batches(part) for row in batch.to_pylist()):
                if key := AnswerId.parse(claim["answer_id"]):
                    place = {"candidate": key.candidate, "start": claim["start_char"], "end": claim["end_char"]}
                    marks[key.position, key.attempt].append(msgspec.convert(claim | place, Mark))
            for (position, attempt), found in marks.items():
                yield position, attempt, msgspec.json.encode(found)


def _upgrade_parts(store: Store, run_id: str, group: Group, summary: Summary | None) -> None:
    """Gives a group's files the present columns. One that cannot be read is deleted, and published again."""
    unknown = set() if group is None else _items_of_unknown_cost(store.part("attempts", run_id, group))
    with staging(store, run_id, group) as folder:
        for table in tables_of(group):
            part = Path(store.part(table, run_id, group or 0))
            if table in NEWER_TABLES and not part.exists():
                write_part(table, run_id, folder / table, [])
                continue
            try:
                _widen(table, run_id, part, folder / table, partial(_format_2_values, table, summary, unknown))
            except Unreadable:
                (folder / table).unlink(missing_ok=True)
                part.unlink(missing_ok=True)


def _items_of_unknown_cost(attempts: str) -> set[str]:
    with suppress(Unreadable):
        rows = (row for batch in read_batches(attempts) for row in batch.select(["item_id", "cost_usd"]).to_pylist())
        return {row["item_id"] for row in rows if row["cost_usd"] is None}
    return set()


def _widen(table: str, run_id: str, old: Path, new: Path, values_for: Callable[[pa.RecordBatch], _Values]) -> None:
    if read_columns(old) == schema(table).names:
        return
    with closing(Part(table, run_id, new)) as part:
        for batch in read_batches(old):
            columns = {field.name: pa.nulls(len(batch), field.type) for field in schema(table)}
            columns.update(zip(batch.schema.names, batch.columns, strict=True))
            columns.update({name: pa.array(values, columns[name].type) for name, values in values_for(batch).items()})
            part.write([[columns[name] for name in schema(table).names[1:]]])
        part.finish()


def _format_2_values(table: str, summary: Summary | None, unknown: set[str], batch: pa.RecordBatch) -> _Values:
    """The new columns that are not NULL, and `cost_usd`, which format 1 gave as 0 where it was unknown."""
    if table == "runs" and summary:
        return {"cost_usd": [summary.cost_usd], "maybe_billed_usd": [summary.maybe_billed_usd]}
    if table != "answers":
        return {}
    start = summary.info.window_start if summary else None
    rows = batch.select(["item_id", "cost_usd", "status", "answer", "query_count"]).to_pylist()
    return {
        "cost_usd": [row["cost_usd"] or None if row["item_id"] in unknown else row["cost_usd"] for row in rows],
        "window_start": [start] * len(rows),
        "quiet": [start is not None and is_quiet(row) for row in rows],
    }
