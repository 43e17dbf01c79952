"""From a job's lists to a run's items.

The lists are read to their end into temporary tables before the ledger changes, so bad input changes nothing,
and memory does not grow with the list. Positions are append-only: an item that leaves the plan is only unlisted.
"""

import hashlib
import logging
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.settings import MOST_DIGEST_ITEMS, Engine, Job, Questions, RunInfo
from pipeline.core.text import counted
from pipeline.jobs.engines import identity
from pipeline.jobs.lists import QuestionList, Row, Template, read_list
from pipeline.jobs.lists.limits import MAX_QUESTION
from pipeline.store.ledger import Ledger

log = logging.getLogger("citewell")

MOST_ITEMS = 20_000_000
_FEW_UNLISTED = 20

_STAGING = """
CREATE TEMP TABLE rows (n INTEGER PRIMARY KEY, source, line, own_id, question_id, section, question, fields, cells);
CREATE TEMP TABLE models (n INTEGER PRIMARY KEY, identity TEXT, settings);
CREATE TEMP TABLE repeats (n INTEGER PRIMARY KEY);
CREATE TEMP TABLE wanted (seq INTEGER PRIMARY KEY, row INTEGER, model INTEGER, repeat, item_id TEXT, position INTEGER);
"""


def item_id(question_id: str, question: str, engine: str, repeat: int) -> str:
    """Changing this would make every store pay for its answers again."""
    return hashlib.sha256(f"{question_id}\0{question}\0{engine}\0{repeat}".encode()).hexdigest()[:20]


def _sources(job: Job) -> list[Questions]:
    reading = {name: getattr(job, name) for name in ("column", "template", "encoding")}
    top = Questions(questions=job.questions, list=job.list, sheet=job.sheet, **reading)
    sources = [top] if job.list or job.questions else []
    for section in job.sections:
        if not (section.list or section.questions):
            raise InputError(f"Section {section.title!r} has no questions. Give it `questions` or `list`.")
        own = {name: getattr(section, name) or value for name, value in reading.items()}
        sources.append(msgspec.structs.replace(section, **own))
    return sources


class Plan:
    def __init__(self, ledger: Ledger, job: Job, engines: list[Engine]) -> None:
        self._ledger = ledger
        self._db = ledger.db
        self._job = job
        self._engines = engines
        self._sources = _sources(job)
        self._lists: dict[int, QuestionList] = {}

    def save(self, run: RunInfo) -> None:
        """Makes the ledger's listed items those of the job. Lists that have not changed are not read again."""
        fingerprint = self._fingerprint()
        changed = fingerprint is None or fingerprint != self._ledger.get("fingerprint")
        if changed:
            self.stage()
        with self._ledger.transaction():
            self._db.executemany(
                """INSERT INTO engines (identity, settings) VALUES (?, ?)
                ON CONFLICT DO UPDATE SET settings = excluded.settings""",
                [(identity(engine), msgspec.json.encode(engine)) for engine in self._engines],
            )
            if changed:
                self._apply()
            self._ledger.put("fingerprint", fingerprint)
            self._ledger.save_info(run)

    def _fingerprint(self) -> str | None:
        if self._job.limit:
            return None
        facts = [self._sources, [identity(engine) for engine in self._engines], self._job.repeats]
        digest = hashlib.sha256(msgspec.json.encode(facts))
        for path in (Path(source.list) for source in self._sources if source.list):
            try:
                if path == Path("-") or not path.is_file():
                    return None
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError:
                return None
        return digest.hexdigest()

    def stage(self) -> None:
        """Fills the temporary table `wanted` with the job's items, and the positions of those that exist."""
        db = self._db
        db.executescript(_STAGING)
        db.create_function("item_id", 4, item_id, deterministic=True)
        with self._ledger.transaction("DEFERRED"):
            rows = islice(self._rows(), self._job.limit)
            count = db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows).rowcount
            if not count:
                raise InputError("The job has no questions: they are all empty.")
            if (items := count * len(self._engines) * self._job.repeats) > MOST_ITEMS:
                raise InputError(f"The job has {items:,} items, and the limit is {MOST_ITEMS:,}. Split the list.")
            if items > MOST_DIGEST_ITEMS and (self._job.digest or self._job.notify_env):
                raise InputError(
                    f"The job has {items:,} items, and a digest holds at most {MOST_DIGEST_ITEMS:,}. "
                    "Split the list, or leave out `digest` and `notify_env`."
                )
            self._tell_rows_apart()
            db.executemany("INSERT INTO models (identity) VALUES (?)", [(identity(each),) for each in self._engines])
            db.executemany("INSERT INTO repeats VALUES (?)", [(n,) for n in range(self._job.repeats)])
            db.execute(
                """INSERT INTO wanted (row, model, repeat, item_id)
                SELECT r.n, m.n, k.n, item_id(r.question_id, r.question, m.identity, k.n)
                FROM rows r CROSS JOIN models m CROSS JOIN repeats k ORDER BY r.n, m.n, k.n"""
            )
            if self._ledger.one("SELECT 1 FROM items"):
                db.execute("CREATE INDEX wanted_ids ON wanted (item_id)")
                # In two steps: as a subquery, SQLite would scan `items` for each wanted item.
                db.execute(
                    "CREATE TEMP TABLE found AS SELECT seq, i.position FROM items i CROSS JOIN wanted USING (item_id)"
                )
                db.execute("UPDATE wanted SET position = found.position FROM found WHERE wanted.seq = found.seq")
        self._report_lists()
        if not self._job.limit:
            self._check_unlisting()

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        encode, number = msgspec.json.encode, 0
        for index, source in enumerate(self._sources):
            for place, rows in ((2 * index, _inline(source)), (2 * index + 1, self._listed(2 * index + 1, source))):
                for line, own_id, question, cells in rows:
                    found = self._lists.get(place)
                    own = (found.question_column, found.id_column) if found else ("question",)
                    others = {name: value for name, value in cells.items() if name not in own}
                    question_id = own_id or hashlib.sha256(question.encode()).hexdigest()[:12]
                    fields, row = encode(others).decode(), encode(cells).decode()
                    yield number, place, line, own_id is not None, question_id, source.title, question, fields, row
                    number += 1

    def _listed(self, place: int, source: Questions) -> Iterator[Row]:
        if source.list:
            options = {name: getattr(source, name) for name in ("column", "template", "encoding", "sheet")}
            self._lists[place] = read_list(Path(source.list), **options)
            yield from self._lists[place]

    def _tell_rows_apart(self) -> None:
        """A repeated question gets its occurrence into its id. A repeated id of the user's own is an error."""
        db = self._db
        db.execute("CREATE TEMP TABLE twice AS SELECT question_id FROM rows GROUP BY 1 HAVING count(*) > 1")
        if not self._ledger.one("SELECT 1 FROM twice"):
            return
        # Two lists of one job may both number their rows from 1.
        for same in ("source", "question"):
            clash = db.execute(
                f"""SELECT question_id, group_concat(source || ':' || line) FROM rows
                WHERE own_id AND question_id IN twice GROUP BY question_id, {same}
                HAVING count(*) > 1 ORDER BY min(n)"""
            ).fetchone()
            if clash:
                places = sorted(tuple(map(int, place.split(":"))) for place in clash[1].split(","))[:5]
                named = [f"{self._lists[n].name}, {self._lists[n].unit} {line}" for n, line in places]
                raise InputError(f"The id {clash[0]!r} is used more than once: {'; '.join(named)}. Make ids unique.")
        db.execute(
            """UPDATE rows SET question_id = question_id || '-' || occurrence
            FROM (SELECT n, row_number() OVER (PARTITION BY question_id ORDER BY n) AS occurrence
                FROM rows WHERE NOT own_id AND question_id IN twice) found
            WHERE rows.n = found.n AND occurrence > 1"""
        )

    def _report_lists(self) -> None:
        for found in self._lists.values():
            if found.skipped:
                where = f"the first is {found.unit} {found.first_skipped}"
                log.warning("%s: left out %s with no question (%s).", found.name, counted(found.skipped, "row"), where)
            if found.encoding and not found.encoding.startswith("utf-") and not self._job.encoding:
                log.warning("%s was read as %s. If that is wrong, use --encoding.", found.name, found.encoding)

    def _check_unlisting(self) -> None:
        answers, leaving = self._db.execute(
            """SELECT count(*), total(position NOT IN (SELECT position FROM wanted WHERE position IS NOT NULL))
            FROM states WHERE listed AND status IN ('grounded', 'ungrounded', 'fallback')"""
        ).fetchone()
        what = (
            f"{leaving:,.0f} of the {counted(answers, 'answer')} in run {self._ledger.run_id}, "
            "because the questions, the model or its settings changed"
        )
        if leaving > max(_FEW_UNLISTED, answers / 2) and not self._job.replace:
            raise InputError(f"This would unlist {what}. Use --run NEW to keep both runs, or --replace.")
        if leaving:
            log.info("This unlists %s. They stay in the tables, and come back free.", what)

    def _apply(self) -> None:
        db, ledger = self._db, self._ledger
        end = ledger.one("SELECT coalesce(max(position) + 1, 0) FROM items")
        if end:
            self._update_existing()
        db.execute(
            """UPDATE wanted SET position = fresh.position
            FROM (SELECT seq, ? + row_number() OVER (ORDER BY seq) - 1 AS position FROM wanted WHERE position IS NULL)
                AS fresh WHERE wanted.seq = fresh.seq"""
            if end
            else "UPDATE wanted SET position = ? + seq - 1",
            (end,),
        )
        db.execute(
            """INSERT INTO items SELECT position, item_id, question_id, repeat, r.n, section, question, fields, cells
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

    def _update_existing(self) -> None:
        db, ledger = self._db, self._ledger
        db.execute(
            """CREATE TEMP TABLE moved AS SELECT position, r.n, r.section, r.fields, r.cells
            FROM wanted w CROSS JOIN rows r ON r.n = w.row CROSS JOIN items i USING (position)
            WHERE (i.list_row, i.section, i.fields, i.cells) IS NOT (r.n, r.section, r.fields, r.cells)"""
        )
        db.execute(
            """UPDATE items SET (list_row, section, fields, cells) = (m.n, m.section, m.fields, m.cells)
            FROM moved m WHERE items.position = m.position"""
        )
        # A pilot unlists nothing.
        db.execute(
            """CREATE TEMP TABLE toggled AS SELECT position FROM states WHERE (NOT listed OR ?)
            AND listed != (position IN (SELECT position FROM wanted WHERE position IS NOT NULL))""",
            (not self._job.limit,),
        )
        db.execute("UPDATE states SET listed = NOT listed WHERE position IN toggled")
        ledger.mark_stale("SELECT position FROM moved UNION ALL SELECT position FROM toggled")

    def unanswered(self, shown: int) -> list[tuple[Engine, int, list[str]]]:
        """After `stage`: for each model, how many items a run would ask, and the first of their questions."""
        found = []
        for number, engine in enumerate(self._engines, 1):
            query = """SELECT {} FROM wanted w LEFT JOIN states USING (position) JOIN rows r ON r.n = w.row
                WHERE model = ? AND coalesce(status, 'pending') IN ('pending', 'failed')"""
            first = self._db.execute(f"{query.format('question')} AND repeat = 0 LIMIT {shown}", (number,))
            found.append((engine, self._ledger.one(query.format("count(*)"), number), [row[0] for row in first]))
        return found


def _inline(source: Questions) -> Iterator[Row]:
    template = Template(source.template) if source.template and source.questions else None
    for number, typed in enumerate(source.questions, 1):
        cells = {"question": typed}
        if typed.strip():
            text = template.render(cells) if template else typed
            question = unicodedata.normalize("NFC", text.replace("\0", "")).strip()
            if len(question) > MAX_QUESTION:
                raise InputError(f"Question {number} has over {MAX_QUESTION:,} characters. Shorten it.")
            yield Row(number, None, question, cells)
