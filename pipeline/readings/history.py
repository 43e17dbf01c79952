"""A job's claims of the week before, from the tables that those runs published. They wait on disk, not in memory."""

import logging
import sqlite3
from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from pipeline.core.errors import InputError
from pipeline.core.settings import RunInfo
from pipeline.grounding.claims import says_nothing_new
from pipeline.grounding.context import statement_of
from pipeline.readings.told import Origin, new_story
from pipeline.store.layout import Store
from pipeline.store.writing import mend

log = logging.getLogger("citewell")

DAYS = 7
_COLUMNS = ("question", "text", "context", "novelty", "first_seen", "verdict", "story_id")
_INSERT = "INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?)"
_TWINS = 20


class Past(NamedTuple):
    """A claim that has been told. Days are ordinals, which SQLite takes as they are."""

    night: int
    question: str
    text: str
    context: str
    is_new: bool
    first_seen: int
    story_id: str
    """For a claim of tonight, whose story is not decided yet, its `Told.words`."""

    @property
    def day(self) -> date:
        return date.fromordinal(self.night)


class History:
    """Any thread may use it, one at a time."""

    def __init__(self, store: Store, run: RunInfo) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute(f"CREATE TABLE claims ({', '.join(Past._fields)})")
        for age in range(DAYS, 0, -1):
            day = run.run_date - timedelta(age)
            try:
                mend(store, [f"{run.job}-{day}"])
            except InputError as error:
                log.warning("%s Its news may show again.", error)
            for part in store.parts("claims", f"{run.job}-{day}"):
                self._db.executemany(_INSERT, _read(store, run, day, part))
        self._db.execute("CREATE INDEX of_question ON claims (question)")

    def close(self) -> None:
        self._db.close()

    def questions(self) -> list[str]:
        return [question for (question,) in self._db.execute("SELECT DISTINCT question FROM claims")]

    def of_question(self, question: str) -> list[Past]:
        """Oldest first."""
        return self._select("question = ? ORDER BY rowid", question)

    def _select(self, where: str, *values: object) -> list[Past]:
        return list(map(Past._make, self._db.execute(f"SELECT * FROM claims WHERE {where}", values)))


class Searchable(History):
    """A history whose claims can also be found by their words and by their story."""

    def __init__(self, store: Store, run: RunInfo) -> None:
        super().__init__(store, run)
        self._db.create_function("statement_of", 1, statement_of)
        self._db.executescript(
            """CREATE TABLE stated AS SELECT rowid AS number, statement_of(text) AS statement, question FROM claims;
            CREATE INDEX of_statement ON stated (statement, question, number);
            CREATE INDEX of_story ON claims (story_id, first_seen)"""
        )

    def add(self, claim: Past) -> int:
        """Adds a claim of tonight, and returns its number."""
        return self._db.execute(_INSERT, claim).lastrowid or 0

    def claim(self, number: int) -> Past:
        return self._select("rowid = ?", number)[0]

    def distinct(self) -> Iterator[tuple[int, str]]:
        """The number and text of the week's claims, oldest first. Of those with the same words, only the latest."""
        return self._db.execute(
            """SELECT max(number), text FROM stated JOIN claims ON claims.rowid = number
            GROUP BY statement, context ORDER BY 1"""
        )

    def stating(self, statement: str, question: str) -> Iterator[Past]:
        """The week's claims with this statement, the question's own first. Of thousands, only a few are given."""
        own = f"SELECT number FROM stated WHERE statement = ? AND question = ? ORDER BY number DESC LIMIT {_TWINS}"
        yield from self._select(f"rowid IN ({own}) ORDER BY rowid DESC", statement, question)
        yield from self._select(f"rowid IN (SELECT number FROM stated WHERE statement = ? LIMIT {_TWINS})", statement)

    def origin(self, claim: Past) -> Origin:
        """The claim's story, with the earliest day that any of its claims gives."""
        query = "SELECT min(first_seen) FROM claims WHERE story_id = ?"
        return Origin(claim.story_id, date.fromordinal(self._db.execute(query, (claim.story_id,)).fetchone()[0]))


def _read(store: Store, run: RunInfo, day: date, part: str) -> Iterator[Past]:
    """Filler is left out, because the page did not show it as news."""
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(part) as file:
            table = file.read([name for name in _COLUMNS if name in file.schema_arrow.names], use_threads=False)
    except (OSError, ValueError):
        log.warning("%s cannot be read, so its news may show again. %s mends it.", part, store.command("rebuild"))
        return
    # The tables of 0.1.0 have no verdicts and no stories.
    columns = [table[name].to_pylist() if name in table.column_names else [None] * len(table) for name in _COLUMNS]
    for question, text, context, novelty, first_seen, verdict, story_id in zip(*columns, strict=True):
        if verdict == "filler" or (not story_id and says_nothing_new(text)):
            continue
        story = story_id or new_story(run.job, first_seen, statement_of(text)).story_id
        yield Past(day.toordinal(), question, text, context, novelty == "new", first_seen.toordinal(), story)
