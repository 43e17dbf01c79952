"""A ledger as the reading tasks see it: answers to read, readings to ask, and decisions to keep.

Rows come a page at a time, so memory stays flat, and the caller may write between them. Wrap writes in
`ledger.transaction()`: each commit waits for the disk.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from pipeline.core.readings import Finding, Mark, Reading, Story
from pipeline.core.records import Candidate
from pipeline.store import readings
from pipeline.store.ledger import Ledger
from pipeline.store.replies import read_answer

M = TypeVar("M", bound=Mark)

_PAGE = 200
_STORED = """SELECT id, position, attempt, status, prompt, notes, reply
    FROM readings CROSS JOIN reading_texts USING (id)"""
_PRESENT = "SELECT 1 FROM states s WHERE s.position = readings.position AND s.listed AND s.best = readings.attempt"


class Answer(Struct, gc=False):
    """A listed item's present answer."""

    position: int
    attempt: int
    item_id: str
    question_id: str
    question: str
    list_row: int
    status: str
    engine: int


class Stored(Struct, gc=False):
    """A current reading. `reply` is None unless its status is `done`."""

    id: int
    position: int
    attempt: int
    status: str
    prompt: str
    notes: bytes
    reply: bytes | None


class Book:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.run = ledger.info()
        self._db = ledger.db
        self._engines = ledger.engines()

    def answers(self, statuses: Collection[str], lacking: str | None = None) -> Iterator[Answer]:
        """The listed answers with these statuses, by position. `lacking` keeps those with no current such reading."""
        rows = self._pages(
            f"""SELECT position, best, item_id, question_id, question, list_row, status, engine
            FROM states s CROSS JOIN items USING (position)
            WHERE position > ? AND listed AND best AND status IN ({", ".join("?" * len(statuses))})
            AND NOT EXISTS (SELECT 1 FROM readings r WHERE task = ? AND r.position = s.position AND current)
            ORDER BY position""",
            *statuses,
            lacking,
        )
        return (Answer(*row) for row in rows)

    def candidates(self, answer: Answer) -> list[Candidate]:
        """The answer's text and citations, parsed from its stored response. Empty if that cannot be read."""
        reply = read_answer(self.ledger, self._engines[answer.engine], answer.position, answer.attempt)
        return reply.candidates if reply else []

    def choose(self, task: str, key: str | None) -> bool:
        """Makes current the task's readings that have this key and read a present answer, or the whole run.

        With no key, none is current. Returns whether anything changed.
        """
        wanted = f"(key IS :key AND (attempt = 0 OR EXISTS ({_PRESENT})))"
        query = f"UPDATE readings SET current = NOT current, used = 0 WHERE task = :task AND current != {wanted}"
        return self._db.execute(query, {"task": task, "key": key}).rowcount > 0

    def keep_present(self, task: str) -> bool:
        """Retires the readings of replaced and unlisted answers, whatever their key. Returns whether there were any."""
        query = f"UPDATE readings SET current = 0 WHERE task = ? AND current AND attempt AND NOT EXISTS ({_PRESENT})"
        return self._db.execute(query, (task,)).rowcount > 0

    def open(self, task: str, key: str, answer: Answer | None, prompt: str, notes: bytes = b"") -> None:
        """Freezes a new reading of an answer, or with None of the whole run. One that exists keeps its input."""
        position, attempt = (answer.position, answer.attempt) if answer else (0, 0)
        query = "INSERT OR IGNORE INTO readings (task, position, attempt, key) VALUES (?, ?, ?, ?)"
        if (added := self._db.execute(query, (task, position, attempt, key))).rowcount:
            self._db.execute("INSERT INTO reading_texts VALUES (?, ?, ?, NULL)", (added.lastrowid, prompt, notes))

    def reopen_failed(self, task: str) -> None:
        self._db.execute(
            "UPDATE readings SET status = 'pending' WHERE task = ? AND current AND status = 'failed'", (task,)
        )

    def retire_unfinished(self, task: str) -> None:
        """Deletes the readings that brought no reply, so that a run with no reader has none missing."""
        unfinished = "SELECT id FROM readings WHERE task = ? AND status != 'done'"
        self._db.execute(f"DELETE FROM reading_texts WHERE id IN ({unfinished})", (task,))
        self._db.execute(f"DELETE FROM readings WHERE id IN ({unfinished})", (task,))

    def count(self, task: str, status: str | None = None) -> int:
        query = "SELECT count(*) FROM readings WHERE task = ? AND current AND status = coalesce(?, status)"
        return int(self.ledger.one(query, task, status))

    def pending(self, task: str, after: int) -> list[Reading]:
        """The next page of readings to ask, with ids above `after`."""
        rows = self._db.execute(
            f"""SELECT id, position, (SELECT count(*) FROM attempts a WHERE a.position = r.position), prompt
            FROM readings r CROSS JOIN reading_texts USING (id)
            WHERE id > ? AND +task = ? AND current AND status = 'pending' ORDER BY id LIMIT {_PAGE}""",
            (after, task),
        )
        return [Reading(*row) for row in rows]

    def stored(self, task: str, only_unused: bool = False) -> Iterator[Stored]:
        """The task's current readings, oldest first. `only_unused` keeps the ended ones that `use` has not had."""
        rows = self._pages(
            f"""{_STORED}
            WHERE id > ? AND +task = ? AND current AND NOT (? AND (used OR status = 'pending')) ORDER BY id""",
            task,
            only_unused,
        )
        return (Stored(*row) for row in rows)

    def use(self, reading: Stored) -> None:
        self._db.execute("UPDATE readings SET used = 1 WHERE id = ?", (reading.id,))

    def forget_use(self) -> None:
        """Has every reading decided again, as `rebuild` needs."""
        self._db.execute("UPDATE readings SET used = 0")

    def reading(self, task: str, answer: Answer) -> Stored | None:
        """The answer's current reading."""
        query = f"{_STORED} WHERE task = ? AND position = ? AND attempt = ? AND current"
        row = self._db.execute(query, (task, answer.position, answer.attempt)).fetchone()
        return Stored(*row) if row else None

    def questions(self) -> set[str]:
        """Those of all listed items, answered or not."""
        query = "SELECT DISTINCT question FROM states CROSS JOIN items USING (position) WHERE listed"
        return {question for (question,) in self._db.execute(query)}

    def marks(self, answer: Answer, kind: type[M]) -> list[M] | None:
        """None if the answer has not been marked. `kind` may add fields of the task's own, which are not published."""
        rows = self._kept("marks", answer.position, answer.attempt)
        return None if rows is None else msgspec.json.decode(rows, type=list[kind])  # type: ignore[valid-type]

    def findings(self, answer: Answer) -> list[Finding] | None:
        rows = self._kept("findings", answer.position, answer.attempt)
        return None if rows is None else readings.decode_findings(rows)

    def save_marks(self, position: int, attempt: int, marks: Sequence[Mark]) -> None:
        self._keep("marks", position, attempt, msgspec.json.encode(marks))

    def save_findings(self, position: int, attempt: int, findings: Sequence[Finding]) -> None:
        self._keep("findings", position, attempt, msgspec.json.encode(findings))

    def drop_unread_findings(self) -> bool:
        """Deletes the findings that no current, finished reading stands behind. Returns whether there were any."""
        unread = """SELECT position FROM findings f WHERE NOT EXISTS (
            SELECT 1 FROM readings r WHERE task = 'extract' AND r.position = f.position AND r.attempt = f.attempt
            AND current AND status = 'done')"""
        self.ledger.mark_stale(unread)
        return self._db.execute(f"DELETE FROM findings WHERE position IN ({unread})").rowcount > 0

    def all_findings(self) -> Iterator[list[Finding]]:
        """Those of each listed item's present answer."""
        query = """SELECT position, rows FROM findings JOIN states USING (position)
            WHERE position > ? AND listed AND attempt = best ORDER BY position"""
        return (readings.decode_findings(rows) for _, rows in self._pages(query))

    def save_stories(self, stories: Sequence[Story]) -> None:
        self.ledger.put("stories", msgspec.json.encode(stories))

    def save_finding_counts(self, counts: dict[str, dict[str, int]]) -> None:
        self.ledger.put("finding_counts", msgspec.json.encode(counts))

    def _kept(self, table: str, position: int, attempt: int) -> bytes | None:
        query = f"SELECT rows FROM {table} WHERE position = ? AND attempt = ?"
        rows: bytes | None = self.ledger.one(query, position, attempt)
        return rows

    def _keep(self, table: str, position: int, attempt: int, rows: bytes) -> None:
        """The item is published again only if its rows have changed."""
        if self._kept(table, position, attempt) != rows:
            self._db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", (position, attempt, rows))
            self.ledger.mark_stale(f"SELECT position FROM states WHERE position = {position:d}")

    def _pages(self, query: str, *values: object) -> Iterator[Any]:
        """The query's first parameter is the value of its first column after which a page starts."""
        after = -1
        while page := self._db.execute(f"{query} LIMIT {_PAGE}", (after, *values)).fetchall():
            yield from page
            after = page[-1][0]
