"""The ledger's tables for readings, and for what was decided from them. `book.py` is how a task uses them."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pipeline.core.readings import Finding, Mark, ReadingState, Story

SCHEMA = """
-- A reading of the answer that an item's attempt brought, or with attempt 0, of the whole run. `key` stands for all
-- else that it depends on. One that is no longer `current` is kept, so that it is never paid for again.
-- `used` says that the ledger's marks, stories or findings take account of it.
CREATE TABLE readings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, task TEXT, position INTEGER, attempt INTEGER, key TEXT,
    current INTEGER DEFAULT 1, used INTEGER DEFAULT 0, status TEXT DEFAULT 'pending', error_kind TEXT, error TEXT,
    UNIQUE (task, position, attempt, key));
-- Apart from `readings`, so that counting and choosing read narrow rows. `notes` are the task's own, and are not sent.
CREATE TABLE reading_texts (id INTEGER PRIMARY KEY, prompt TEXT, notes BLOB, reply BLOB);
-- The marks or findings of the answer that an item's attempt brought, as a JSON array.
CREATE TABLE marks (position INTEGER PRIMARY KEY, attempt INTEGER, rows BLOB);
CREATE TABLE findings (position INTEGER PRIMARY KEY, attempt INTEGER, rows BLOB);
"""

decode_marks = msgspec.json.Decoder(list[Mark]).decode
decode_findings = msgspec.json.Decoder(list[Finding]).decode


class Decided(NamedTuple):
    """By position, for the items whose present answer has any."""

    marks: dict[int, list[Mark]]
    findings: dict[int, list[Finding]]


def save_states(db: sqlite3.Connection, states: Sequence[ReadingState]) -> None:
    db.executemany(
        "UPDATE readings SET status = ?, error_kind = ?, error = ?, used = 0 WHERE id = ?",
        [(state.status, state.error_kind, state.error, state.id) for state in states],
    )
    db.executemany("UPDATE reading_texts SET reply = ? WHERE id = ?", [(state.reply, state.id) for state in states])


def decided(db: sqlite3.Connection, first: int, last: int) -> Decided:
    """What was decided for a range of positions. Whatever belongs to a replaced answer is left out."""
    query = (
        "SELECT position, rows FROM {} JOIN states USING (position) WHERE position BETWEEN ? AND ? AND attempt = best"
    )
    return Decided(
        {position: decode_marks(rows) for position, rows in db.execute(query.format("marks"), (first, last))},
        {position: decode_findings(rows) for position, rows in db.execute(query.format("findings"), (first, last))},
    )


def stories(db: sqlite3.Connection) -> list[Story]:
    return msgspec.json.decode(_meta(db, "stories") or b"[]", type=list[Story])


def finding_counts(db: sqlite3.Connection) -> dict[str, dict[str, int]]:
    """For each wanted name, how many answers are `sourced`, `doubtful` and `missing`."""
    return msgspec.json.decode(_meta(db, "finding_counts") or b"{}", type=dict[str, dict[str, int]])


def reading_counts(db: sqlite3.Connection) -> dict[str, dict[str, int]]:
    """The current readings by task and status."""
    counts: dict[str, dict[str, int]] = {}
    for task, status, number in db.execute("SELECT task, status, count(*) FROM readings WHERE current GROUP BY 1, 2"):
        counts.setdefault(task, {})[status] = number
    return counts


def _meta(db: sqlite3.Connection, key: str) -> bytes | None:
    return next((value for (value,) in db.execute("SELECT value FROM meta WHERE key = ?", (key,))), None)
