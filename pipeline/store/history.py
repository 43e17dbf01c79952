"""The claims that a job's runs of the week before made, by question. They are kept on disk, so memory stays flat."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from threading import Lock

from pipeline.core.records import Candidate
from pipeline.core.settings import RunInfo
from pipeline.grounding.novelty import History, split_claims
from pipeline.store.layout import Store

log = logging.getLogger("citewell")

DAYS = 7


def earlier_run_ids(job: str, day: date) -> Iterator[tuple[date, str]]:
    """The job's possible runs of the week before, newest first."""
    for age in range(1, DAYS + 1):
        earlier = day - timedelta(age)
        yield earlier, f"{job}-{earlier}"


def _claims(store: Store, part: str) -> Iterable[tuple[str, str, str, int]]:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(part) as file:
            table = file.read(["question", "text", "context", "first_seen"], use_threads=False)
    except (OSError, ValueError):
        log.warning("%s cannot be read, so its news may show again. %s mends it.", part, store.command("rebuild"))
        return ()
    *texts, first_seen = (column.to_pylist() for column in table.columns)
    return zip(*texts, map(date.toordinal, first_seen), strict=True)


class RecentClaims:
    def __init__(self, store: Store, run: RunInfo) -> None:
        self._today = run.run_date
        self._lock = Lock()
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE claims (question, text, context, first_seen, seen)")
        for day, run_id in earlier_run_ids(run.job, run.run_date):
            for part in store.parts("claims", run_id):
                self._db.executemany(f"INSERT INTO claims VALUES (?, ?, ?, ?, {day.toordinal()})", _claims(store, part))
        self._db.execute("CREATE INDEX of_question ON claims (question)")

    def close(self) -> None:
        self._db.close()

    def _of(self, question: str) -> list[tuple[str, str, int, int]]:
        with self._lock:
            query = "SELECT text, context, first_seen, seen FROM claims WHERE question = ? ORDER BY rowid"
            return self._db.execute(query, (question,)).fetchall()

    def texts(self, question: str) -> Iterable[str]:
        """Newest first."""
        return dict.fromkeys(row[0] for row in self._of(question))

    def mark(self, question: str, candidate: Candidate) -> list[tuple[int, str, int, int, str, str, str, date]]:
        """The candidate's rows of the `claims` table, from `claim_index` on."""
        history = History()
        for text, context, first_seen, seen in self._of(question):
            history.add(text, context, date.fromordinal(seen), date.fromordinal(first_seen))
        spans = {(start, end) for start, end, *_ in candidate.citations if start is not None and end is not None}
        rows = []
        for index, claim in enumerate(split_claims(candidate.text, sorted(spans))):
            first = history.first_seen(claim.text, claim.context, self._today)
            rows.append((index, question, *claim, "repeat" if first else "new", first or self._today))
        return rows
