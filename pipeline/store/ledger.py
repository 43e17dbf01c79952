"""A run's SQLite file: its plan, its attempts and their raw responses. It is the record of truth.

What `record` has returned from survives a kill or a power cut. Attempts are never changed or deleted.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.records import Reply
from pipeline.core.settings import Engine, RunInfo
from pipeline.store.layout import Store
from pipeline.store.summary import Spending, Summary, count_statuses
from pipeline.store.tables import SHARD_SIZE

if TYPE_CHECKING:
    from filelock import BaseFileLock

_BUNDLE_BYTES_KEPT = 8 * 2**20
_BILLED = "a.with_search AND a.purpose != 'probe' AND a.input_tokens IS NOT NULL"
_TALLY = f"""
    SELECT k.shard, s.engine, s.listed, s.status, s.error_kind,
        count(*) FILTER (WHERE coalesce(a.attempt, 1) = 1) AS items,
        count(a.attempt) AS attempts,
        count(*) FILTER (WHERE {_BILLED}) AS billed,
        total(a.charge) FILTER (WHERE {_BILLED}) AS searching,
        total(a.cost) AS cost,
        count(*) FILTER (WHERE a.cost IS NULL AND a.input_tokens IS NOT NULL) AS unpriced,
        total(a.charge) AS charged
    FROM stale k
    CROSS JOIN states s ON s.position BETWEEN k.shard * {SHARD_SIZE} AND (k.shard + 1) * {SHARD_SIZE} - 1
    LEFT JOIN attempts a ON a.position = s.position
    WHERE {{}} GROUP BY 1, 2, 3, 4, 5"""

_SCHEMA = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value);
CREATE TABLE engines (id INTEGER PRIMARY KEY, identity TEXT UNIQUE, settings TEXT);
CREATE TABLE items (
    position INTEGER PRIMARY KEY, item_id TEXT, question_id TEXT, repeat INTEGER, list_row INTEGER,
    section TEXT, question TEXT, fields TEXT, cells TEXT);
-- Apart from `items`, so that an answer rewrites a narrow row. `best` is the attempt that holds the answer.
CREATE TABLE states (
    position INTEGER PRIMARY KEY, engine INTEGER, listed INTEGER, status TEXT DEFAULT 'pending',
    rank INTEGER DEFAULT 0, best INTEGER, error_kind TEXT, error TEXT);
-- A request is its template, with the attempt's prompt (or else the question) in place of the mark.
CREATE TABLE requests (id INTEGER PRIMARY KEY, url TEXT, template BLOB, UNIQUE (url, template));
CREATE TABLE attempts (
    position INTEGER, attempt INTEGER, purpose TEXT, with_search INTEGER, http_status INTEGER, error_kind TEXT,
    error TEXT, cost REAL, charge REAL, input_tokens INTEGER, output_tokens INTEGER, thought_tokens INTEGER,
    searched INTEGER, started_at REAL, latency_ms INTEGER, follows INTEGER, request INTEGER, prompt TEXT,
    bundle INTEGER, body_start INTEGER, body_end INTEGER);
-- The responses of one commit, joined and compressed with zstd: they share much, so this is smaller and quicker.
CREATE TABLE bundles (id INTEGER PRIMARY KEY, bodies BLOB);
CREATE UNIQUE INDEX attempts_of_item ON attempts (position, attempt);
-- Shards whose Parquet is behind. `changes` counts the commits since the shard was last tallied.
CREATE TABLE stale (shard INTEGER PRIMARY KEY, changes INTEGER);
-- Counts by shard, so that a summary never scans a long run.
CREATE TABLE tallies (
    shard, engine, listed, status, error_kind, items, attempts, billed, searching, cost, unpriced, charged);
CREATE INDEX tallies_of_shard ON tallies (shard);
"""


class Attempt(NamedTuple):
    position: int
    attempt: int
    purpose: str
    """`answer`; `turn`, which a later request continues; or `probe`."""
    with_search: bool
    http_status: int | None
    error_kind: str | None
    error: str | None
    cost: float | None
    charge: float
    input_tokens: int | None
    output_tokens: int | None
    thought_tokens: int | None
    searched: bool
    started_at: float
    latency_ms: int
    follows: int | None
    """The attempt whose paused turn this one continues."""
    request: int
    prompt: str | None
    bundle: int | None = None
    """Where the response's body is, if one came. `record` fills these in, and `body` reads them."""
    body_start: int | None = None
    body_end: int | None = None


class State(NamedTuple):
    position: int
    status: str
    rank: int
    best: int | None
    error_kind: str | None
    error: str | None


Record = tuple[State | None, Attempt | None, bytes | None]
"""The item's new state, if it has one; the attempt; and its response's body."""


class Ledger:
    """One connection. Any thread may use it, one at a time."""

    def __init__(self, store: Store, run_id: str, scratch: bool = False) -> None:
        """A `scratch` ledger is a temporary file outside the store, for a dry run."""
        self.store = store
        self.run_id = run_id
        self._bundles: dict[int | None, bytes] = {}
        path = "" if scratch else store.ledger(run_id)
        self.db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.db.close()
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            path = self.store.ledger(self.run_id)
            raise InputError(f"{path} is damaged ({error}). Restore it from a backup, or move it away.") from error

    def prepare_to_write(self) -> None:
        # Large pages mean few writes for each response; WAL lets readers in; FULL syncs every commit.
        self.db.executescript("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        if not self.one("SELECT count(*) FROM sqlite_master"):
            self.db.executescript(f"BEGIN; {_SCHEMA} COMMIT")

    @contextmanager
    def transaction(self, kind: str = "IMMEDIATE") -> Iterator[None]:
        self.db.execute(f"BEGIN {kind}")
        with self.db:
            yield

    def one(self, query: str, *values: object) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row[0] if row else None

    def get(self, key: str) -> Any:
        return self.one("SELECT value FROM meta WHERE key = ?", key)

    def put(self, key: str, value: object) -> None:
        self.db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))

    def has_run(self) -> bool:
        """False for the file that a process left when it died before it had planned anything."""
        return bool(self.one("SELECT count(*) FROM sqlite_master") and self.get("run"))

    def info(self) -> RunInfo:
        return msgspec.json.decode(self.get("run"), type=RunInfo)

    def save_info(self, info: RunInfo) -> None:
        self.put("run", msgspec.json.encode(info))

    def engines(self) -> dict[int, Engine]:
        rows = self.db.execute("SELECT id, settings FROM engines")
        return {number: msgspec.json.decode(settings, type=Engine) for number, settings in rows}

    def save_engine(self, number: int, engine: Engine) -> None:
        self.db.execute("UPDATE engines SET settings = ? WHERE id = ?", (msgspec.json.encode(engine), number))

    def save_request(self, url: str, template: bytes) -> int:
        known = self.one("SELECT id FROM requests WHERE url = ? AND template = ?", url, template)
        return int(known or self.db.execute("INSERT INTO requests VALUES (NULL, ?, ?)", (url, template)).lastrowid or 0)

    def record(self, records: Sequence[Record]) -> None:
        """Commits attempts and their bodies together with what they made of their items."""
        bodies = self._compress(b"".join([body for _, _, body in records if body]))
        with self.transaction():
            bundle = self.db.execute("INSERT INTO bundles VALUES (NULL, ?)", (bodies,)).lastrowid
            attempts, end = [], 0
            for _, attempt, body in records:
                start, end = end, end + len(body or b"")
                if attempt:
                    attempts.append(attempt if body is None else (*attempt[:-3], bundle, start, end))
            self._insert("attempts", attempts)
            self.save_states([state for state, _, _ in records if state])
            shards = {(row.position // SHARD_SIZE, 1) for state, attempt, _ in records if (row := state or attempt)}
            self._insert("stale", list(shards), "ON CONFLICT DO UPDATE SET changes = changes + 1")

    def save_states(self, states: Sequence[State]) -> None:
        self._insert(
            "states (position, status, rank, best, error_kind, error)",
            states,
            """ON CONFLICT DO UPDATE SET status = excluded.status, rank = excluded.rank, best = excluded.best,
            error_kind = excluded.error_kind, error = excluded.error""",
        )

    @cached_property
    def _compress(self) -> Callable[[bytes], bytes]:
        import zstandard

        return zstandard.ZstdCompressor(level=-3, write_checksum=True).compress

    def _insert(self, target: str, rows: Sequence[tuple[Any, ...]], conflict: str = "") -> None:
        """Many rows a statement: sqlite3 gives up the interpreter lock at each one, and waits to get it back."""
        for start in range(0, len(rows), 64):
            some = rows[start : start + 64]
            values = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self.db.execute(f"INSERT INTO {target} VALUES {values} {conflict}", list(chain.from_iterable(some)))

    def stale_shards(self) -> dict[int, int]:
        return dict(self.db.execute("SELECT shard, changes FROM stale ORDER BY shard"))

    def mark_stale(self, positions: str) -> None:
        """`positions` is a query. Call `tally` before the transaction ends."""
        self.db.execute(
            f"""INSERT INTO stale SELECT DISTINCT position / {SHARD_SIZE}, 1 FROM ({positions}) WHERE true
            ON CONFLICT DO UPDATE SET changes = changes + 1"""
        )

    def tally(self, which: str = "k.changes > 0") -> None:
        self.db.execute(f"DELETE FROM tallies WHERE shard IN (SELECT shard FROM stale k WHERE {which})")
        self.db.execute(f"INSERT INTO tallies {_TALLY.format(which)}")
        self.db.execute(f"UPDATE stale AS k SET changes = 0 WHERE {which}")

    def mark_published(self, shard: int, changes: int) -> None:
        """The shard stays stale if it has changed since the publisher read it."""
        with self.transaction():
            if self.one("SELECT changes FROM stale WHERE shard = ?", shard) == changes:
                if changes:
                    self.tally(f"k.shard = {shard}")
                self.db.execute("DELETE FROM stale WHERE shard = ?", (shard,))

    def summary(self) -> Summary:
        rows = self.db.execute(
            f"""SELECT engine, listed, status, error_kind, sum(items), sum(attempts), sum(billed), sum(searching),
                sum(cost), sum(unpriced), sum(charged)
            FROM (SELECT * FROM tallies WHERE shard NOT IN (SELECT shard FROM stale WHERE changes > 0)
                UNION ALL {_TALLY.format("k.changes > 0")})
            GROUP BY 1, 2, 3, 4"""
        ).fetchall()
        engines = self.engines()
        amounts: dict[str, list[Any]] = {}
        for row in rows:
            amounts.setdefault(engines[row[0]].label, []).append(row[5:])
        spending = {label: Spending(*map(sum, zip(*each, strict=True))) for label, each in amounts.items()}
        counts, causes = count_statuses(row[2:5] for row in rows if row[1])
        return Summary(self.info(), bool(self.store.simulated), counts, causes, spending)

    def attempts(self, position: int) -> list[Attempt]:
        rows = self.db.execute("SELECT * FROM attempts WHERE position = ? ORDER BY attempt", (position,))
        return [Attempt(*row) for row in rows]

    def recent_ages(self, most: int) -> list[float]:
        """How many seconds ago the latest requests started, oldest first."""
        rows = self.db.execute("SELECT started_at FROM attempts ORDER BY rowid DESC LIMIT ?", (most,))
        now = time.time()
        return sorted((max(now - started_at, 0) for (started_at,) in rows), reverse=True)

    def turns(self, attempts: Iterable[Attempt], last: int) -> list[bytes]:
        """The raw body of an attempt, after those of the paused turns that it continues."""
        by_number = {attempt.attempt: attempt for attempt in attempts}
        bodies: list[bytes] = []
        number: int | None = last
        while number is not None:
            bodies.insert(0, self.body(by_number[number]))
            number = by_number[number].follows
        return bodies

    def body(self, attempt: Attempt) -> bytes:
        """Neighbouring items were mostly committed together, so the last few bundles are kept."""
        import zstandard

        if attempt.bundle not in self._bundles:
            while sum(map(len, self._bundles.values())) > _BUNDLE_BYTES_KEPT:
                del self._bundles[next(iter(self._bundles))]
            stored = self.one("SELECT bodies FROM bundles WHERE id = ?", attempt.bundle)
            self._bundles[attempt.bundle] = zstandard.decompress(stored)
        return self._bundles[attempt.bundle][attempt.body_start : attempt.body_end]

    def rows(self, columns: str, source: str, *values: object) -> list[list[Any]]:
        """A query's rows in one step. Row by row, a thread would hand over the interpreter lock for each."""
        query = f"SELECT CAST(json_group_array(json_array({columns})) AS BLOB) FROM (SELECT * FROM {source})"
        rows: list[list[Any]] = msgspec.json.decode(self.one(query, *values))
        return rows


def store_has_run(store: Store, run_id: str) -> bool:
    if not store.ledger(run_id).exists():
        return False
    with Ledger(store, run_id) as ledger:
        return ledger.has_run()


def read_answer(ledger: Ledger, engine: Engine, position: int, attempt: int) -> Reply | None:
    """None if the stored response cannot be read."""
    from pipeline.providers import provider

    *earlier, body = ledger.turns(ledger.attempts(position), attempt)
    try:
        return provider(engine.provider).read(body, earlier)
    except Exception:
        return None


def try_lock(store: Store, name: str, seconds: float = 0) -> "BaseFileLock | None":
    from filelock import Timeout

    lock = store.lock(name)
    try:
        lock.acquire(timeout=seconds, poll_interval=0.01)
    except Timeout:
        return None
    return lock


def is_running(store: Store, run_id: str) -> bool:
    try:
        lock = try_lock(store, f"{run_id}.run")
    except OSError:
        return False
    if lock:
        lock.release()
    return lock is None
