"""How far back each question of a news run must look, so that a bad night loses none of its news.

A question is covered until the end of the window of its last answer that searched. One that has no such answer is
covered until the start of the first window in which it was asked. Each model is counted apart.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.text import tidy
from pipeline.store.ledger import Ledger

log = logging.getLogger("citewell")

_COVERED = """CREATE TEMP TABLE covered (
    question TEXT, model TEXT, until REAL, searched INTEGER, age INTEGER, PRIMARY KEY (question, model))"""
_TONIGHT = """CREATE TEMP TABLE tonight AS SELECT position, tidy(question) AS question, label AS model
    FROM wanted w CROSS JOIN rows r ON r.n = w.row CROSS JOIN models m ON m.n = w.model"""


class _Cover(NamedTuple):
    question: str
    model: str
    until: float
    searched: bool
    age: int
    """How many runs lie between this one and the run that is being planned."""


def widen_windows(ledger: Ledger, first: int, earlier: Iterable[str], start: datetime, earliest: datetime) -> None:
    """Gives each staged item from position `first` on its own window, if it is covered only until before `start`.

    `earlier` are the ids of the job's recent runs, newest first. No window starts before `earliest`.
    """
    db = ledger.db
    db.execute(_COVERED)
    db.execute(_TONIGHT)
    for age, run_id in enumerate(earlier):
        try:
            with Ledger(ledger.store, run_id) as night:
                db.executemany(
                    """INSERT INTO covered VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                    SET until = iif(excluded.searched, excluded.until, min(until, excluded.until)),
                        searched = excluded.searched
                    WHERE NOT searched""",
                    _covers(night, age),
                )
        except (InputError, sqlite3.Error) as error:
            log.warning("Run %s cannot be read, so its hours are asked about again. %s", run_id, error)
        if not ledger.one(
            """SELECT 1 FROM covered WHERE NOT searched
            UNION ALL SELECT 1 FROM tonight LEFT JOIN covered USING (question, model) WHERE until IS NULL"""
        ):
            break
    # A question with no past may be an old one reworded, or put to another model. So it looks as far back as any
    # question that has just left the job would have.
    inherited = ledger.one(
        """SELECT min(until) FROM covered WHERE age = (SELECT min(age) FROM covered)
        AND rowid NOT IN (SELECT c.rowid FROM tonight JOIN covered c USING (question, model))"""
    )
    db.execute(
        """UPDATE items SET window_start = owed.since
        FROM (SELECT position, max(coalesce(until, :inherited), :earliest) AS since
            FROM tonight LEFT JOIN covered USING (question, model) WHERE position >= :first) owed
        WHERE items.position = owed.position AND since < :start""",
        {"inherited": inherited, "earliest": earliest.timestamp(), "first": first, "start": start.timestamp()},
    )


def _covers(night: Ledger, age: int) -> Iterator[_Cover]:
    run = night.info() if night.has_run() else None
    if not (run and run.window_start and run.window_end):
        return
    labels = {number: engine.label for number, engine in night.engines().items()}
    # A dry run does not upgrade the store, and in format 1 no item has a window of its own.
    own = "window_start" if night.format > 1 else "NULL"
    for question, engine, start, searched in night.db.execute(
        f"""SELECT question, engine, coalesce({own}, ?),
            status = 'grounded' OR (status = 'ungrounded' AND a.searched IS 1)
        FROM states s JOIN items USING (position) LEFT JOIN attempts a ON a.position = s.position AND a.attempt = s.best
        WHERE listed""",
        (run.window_start.timestamp(),),
    ):
        yield _Cover(tidy(question), labels[engine], run.window_end.timestamp() if searched else start, searched, age)
