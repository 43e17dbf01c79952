"""The SQL that turns a job's questions into a run's items.

Questions are first staged in temporary tables, so bad input changes nothing and memory does not grow with the list.
Items are never deleted and keep their positions: one that leaves the job is only unlisted.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from pipeline.core.settings import Engine
from pipeline.core.text import tidy
from pipeline.store.ledger import Ledger

_STAGING = """
CREATE TEMP TABLE rows (
    n INTEGER PRIMARY KEY, list_row, source, line, own_id, question_id, section, question, fields, cells);
CREATE TEMP TABLE models (n INTEGER PRIMARY KEY, identity TEXT, label TEXT);
CREATE TEMP TABLE repeats (n INTEGER PRIMARY KEY);
-- The job's items. `position` is NULL until the ledger has the item.
CREATE TEMP TABLE wanted (seq INTEGER PRIMARY KEY, row INTEGER, model INTEGER, repeat, item_id TEXT, position INTEGER);
"""
_WANTED = "(SELECT position FROM wanted WHERE position IS NOT NULL)"


class StagedRow(NamedTuple):
    """One question of the job."""

    n: int
    """Its place among all the job's questions, from 0."""
    list_row: int
    source: int
    """Which of the job's lists it comes from."""
    line: int
    own_id: bool
    """Whether `question_id` is from the list's id column."""
    question_id: str
    section: str | None
    question: str
    fields: str
    cells: str


class Clash(NamedTuple):
    """An id that several rows have, with each row's source and line."""

    question_id: str
    places: list[tuple[int, int]]


class Unanswered(NamedTuple):
    engine: Engine
    items: int
    questions: list[str]
    """The first few."""


def text_id(question: str) -> str:
    """The `question_id` of a row that has no id of its own."""
    return hashlib.sha256(question.encode()).hexdigest()[:12]


def item_id(question_id: str, question: str, engine: str, repeat: int) -> str:
    """Changing this would make every store pay for its answers again."""
    return hashlib.sha256(f"{question_id}\0{question}\0{engine}\0{repeat}".encode()).hexdigest()[:20]


class Staging:
    """A job's items beside a ledger's. `engines` maps the identity of each of the job's models to the model."""

    def __init__(self, ledger: Ledger, engines: dict[str, Engine]) -> None:
        self._ledger, self._db, self._engines = ledger, ledger.db, engines
        self._db.create_function("item_id", 4, item_id, deterministic=True)
        self._db.create_function("tidy", 1, tidy, deterministic=True)

    def open(self) -> None:
        self._db.executescript(_STAGING)

    def add_rows(self, rows: Iterable[StagedRow]) -> int:
        return self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows).rowcount

    def untidy_spellings(self) -> dict[str, list[str]]:
        """The stored spellings of each question that is stored untidied, in the order of the job's rows.

        Release 0.1.0 kept no-break spaces in a job file's questions, and an item's id depends on its spelling.
        """
        self._db.execute(
            """CREATE TEMP TABLE untidy AS SELECT question FROM items
            WHERE question GLOB '*[^ -~]*' AND question != tidy(question)"""
        )
        spellings: dict[str, list[str]] = {}
        if self._ledger.one("SELECT 1 FROM untidy"):
            for question_id, question in self._db.execute(
                """SELECT question_id, question FROM items JOIN states USING (position)
                WHERE question IN untidy OR question IN (SELECT tidy(question) FROM untidy)
                GROUP BY 1, 2 ORDER BY max(listed) DESC, min(list_row)"""
            ):
                if question_id.startswith(text_id(question)):
                    spellings.setdefault(tidy(question), []).append(question)
        return spellings

    def tell_rows_apart(self) -> Clash | None:
        """Numbers the copies of a repeated question in their ids, or returns an id that the user gave twice."""
        db = self._db
        db.execute("CREATE TEMP TABLE twice AS SELECT question_id FROM rows GROUP BY 1 HAVING count(*) > 1")
        if not self._ledger.one("SELECT 1 FROM twice"):
            return None
        # Two lists of one job may both number their rows from 1, so across lists only equal questions clash.
        for same in ("source", "question"):
            if found := db.execute(
                f"""SELECT question_id, json_group_array(json_array(source, line)) FROM rows
                WHERE own_id AND question_id IN twice GROUP BY question_id, {same}
                HAVING count(*) > 1 ORDER BY min(n)"""
            ).fetchone():
                return Clash(found[0], sorted(msgspec.json.decode(found[1], type=list[tuple[int, int]])))
        db.execute(
            """UPDATE rows SET question_id = question_id || '-' || occurrence
            FROM (SELECT n, row_number() OVER (PARTITION BY question_id ORDER BY n) AS occurrence
                FROM rows WHERE NOT own_id AND question_id IN twice) found
            WHERE rows.n = found.n AND occurrence > 1"""
        )
        return None

    def adopt_ids(self) -> None:
        """An added question with no id is the listed one with the same words, whatever id its list gave that."""
        self._db.execute(
            """UPDATE rows AS r SET question_id = k.question_id
            FROM (SELECT question, question_id, min(list_row) FROM items JOIN states USING (position)
                WHERE listed AND question IN (SELECT question FROM rows) GROUP BY question) k
            WHERE k.question = r.question AND NOT own_id AND r.question_id NOT LIKE '%-%'
                AND k.question_id NOT IN (SELECT question_id FROM rows)"""
        )

    def match(self, repeats: int) -> None:
        """Fills `wanted` with an item for each row, model and repeat, and finds those that the ledger has."""
        db = self._db
        models = [(identity, engine.label) for identity, engine in self._engines.items()]
        db.executemany("INSERT INTO models (identity, label) VALUES (?, ?)", models)
        db.executemany("INSERT INTO repeats VALUES (?)", [(n,) for n in range(repeats)])
        db.execute(
            """INSERT INTO wanted (row, model, repeat, item_id)
            SELECT r.n, m.n, k.n, item_id(r.question_id, r.question, m.identity, k.n)
            FROM rows r CROSS JOIN models m CROSS JOIN repeats k ORDER BY r.n, m.n, k.n"""
        )
        if self._ledger.one("SELECT 1 FROM items"):
            db.execute("CREATE INDEX wanted_ids ON wanted (item_id)")
            # This takes two steps because, as a subquery, SQLite would scan `items` for each wanted item.
            db.execute(
                "CREATE TEMP TABLE found AS SELECT seq, i.position FROM items i CROSS JOIN wanted USING (item_id)"
            )
            db.execute("UPDATE wanted SET position = found.position FROM found WHERE wanted.seq = found.seq")

    def shares_a_question(self) -> bool:
        return bool(self._ledger.one("SELECT 1 FROM items WHERE question IN (SELECT question FROM rows)"))

    def answers_unlisted(self) -> tuple[int, int]:
        """How many listed answers the job no longer has, and how many there are."""
        leaving, answers = self._db.execute(
            f"""SELECT count(*) FILTER (WHERE position NOT IN {_WANTED}), count(*)
            FROM states WHERE listed AND status IN ('grounded', 'ungrounded', 'fallback')"""
        ).fetchone()
        return leaving, answers

    def unanswered(self, statuses: Sequence[str], shown: int) -> Iterator[Unanswered]:
        items = f"""FROM wanted w LEFT JOIN states USING (position) JOIN rows r ON r.n = w.row
            WHERE model = ? AND coalesce(status, 'pending') IN ({", ".join("?" * len(statuses))})"""
        for number, engine in enumerate(self._engines.values(), 1):
            count = self._ledger.one(f"SELECT count(*) {items}", number, *statuses)
            first = self._db.execute(f"SELECT question {items} AND repeat = 0 LIMIT ?", (number, *statuses, shown))
            yield Unanswered(engine, count, [question for (question,) in first])

    def size(self) -> int:
        return int(self._ledger.one("SELECT count(*) FROM wanted"))

    def positions(self) -> list[int]:
        return [position for (position,) in self._db.execute("SELECT position FROM wanted ORDER BY seq")]

    def save_engines(self) -> None:
        self._db.executemany(
            """INSERT INTO engines (identity, settings) VALUES (?, ?)
            ON CONFLICT DO UPDATE SET settings = excluded.settings""",
            [(identity, msgspec.json.encode(engine)) for identity, engine in self._engines.items()],
        )

    def place_after_existing(self) -> None:
        """Makes the staged rows an addition: a listed question keeps its row and cells, and new ones come last."""
        db = self._db
        db.execute(
            """CREATE TEMP TABLE known AS SELECT question_id, question, list_row, section, fields, cells
            FROM items JOIN states USING (position)
            WHERE listed AND question IN (SELECT question FROM rows) GROUP BY 1, 2"""
        )
        after = self._ledger.one("SELECT coalesce(max(list_row) + 1, 0) FROM items")
        db.execute("UPDATE rows SET list_row = n + ?", (after,))
        # A `question` cell that a list lacks would take that name from the export's column of all the questions.
        first = self._ledger.one("SELECT cells FROM items JOIN states USING (position) WHERE listed LIMIT 1")
        if first and "question" not in map(str.lower, msgspec.json.decode(first)):
            db.execute("UPDATE rows SET cells = '{}' WHERE cells = json_object('question', question)")
        db.execute(
            """UPDATE rows AS r SET list_row = k.list_row, section = k.section, fields = json_patch(k.fields, r.fields),
                cells = iif(r.fields = '{}', k.cells, json_patch(k.cells, r.cells))
            FROM known k WHERE (k.question_id, k.question) = (r.question_id, r.question)"""
        )

    def apply(self, unlist: bool) -> int:
        """Lists the staged items, unlists all others if told to, and returns the position of the first new item."""
        db, ledger = self._db, self._ledger
        end: int = ledger.one("SELECT coalesce(max(position) + 1, 0) FROM items")
        if end:
            self._update_existing(unlist)
            db.execute(
                """UPDATE wanted SET position = fresh.position
                FROM (SELECT seq, ? + row_number() OVER (ORDER BY seq) - 1 AS position
                    FROM wanted WHERE position IS NULL) AS fresh
                WHERE wanted.seq = fresh.seq""",
                (end,),
            )
        else:
            db.execute("UPDATE wanted SET position = seq - 1")
        db.execute(
            """INSERT INTO items (position, item_id, question_id, repeat, list_row, section, question, fields, cells)
            SELECT position, item_id, question_id, repeat, list_row, section, question, fields, cells
            FROM wanted w CROSS JOIN rows r ON r.n = w.row WHERE position >= ?""",
            (end,),
        )
        db.execute(
            """INSERT INTO states (position, engine, listed) SELECT position, e.id, 1
            FROM wanted w CROSS JOIN models m ON m.n = w.model CROSS JOIN engines e USING (identity)
            WHERE position >= ?""",
            (end,),
        )
        ledger.mark_stale(f"SELECT position FROM states WHERE position >= {end}")
        ledger.tally()
        return end

    def _update_existing(self, unlist: bool) -> None:
        db = self._db
        db.execute(
            """CREATE TEMP TABLE moved AS SELECT position, r.list_row, r.section, r.fields, r.cells
            FROM wanted w CROSS JOIN rows r ON r.n = w.row CROSS JOIN items i USING (position)
            WHERE (i.list_row, i.section, i.fields, i.cells) IS NOT (r.list_row, r.section, r.fields, r.cells)"""
        )
        db.execute(
            """UPDATE items SET (list_row, section, fields, cells) = (m.list_row, m.section, m.fields, m.cells)
            FROM moved m WHERE items.position = m.position"""
        )
        db.execute(
            f"""CREATE TEMP TABLE toggled AS SELECT position FROM states
            WHERE (NOT listed OR ?) AND listed != (position IN {_WANTED})""",
            (unlist,),
        )
        db.execute("UPDATE states SET listed = NOT listed WHERE position IN toggled")
        self._ledger.mark_stale("SELECT position FROM moved UNION ALL SELECT position FROM toggled")
