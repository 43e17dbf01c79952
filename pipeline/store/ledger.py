"""A run's SQLite file: its plan, its attempts and their raw responses. It is the record of truth.

What `record` has returned from survives a kill or a power cut. No attempt or response is ever deleted.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.readings import ReadingState
from pipeline.core.settings import Engine, RunInfo
from pipeline.core.text import one_line
from pipeline.store import readings, schema
from pipeline.store.layout import FORMAT, Store
from pipeline.store.places import kept_in, seen_from
from pipeline.store.tables import SHARD_SIZE

if TYPE_CHECKING:
    from filelock import BaseFileLock

Row = TypeVar("Row", bound=msgspec.Struct)

_BUNDLE_BYTES_KEPT = 8 * 2**20
_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, sqlite3.OperationalError)


class Attempt(NamedTuple):
    position: int
    attempt: int
    purpose: str
    """`answer`; `turn`, which a later request continues; `probe`; or the name of a reading's task."""
    with_search: bool
    http_status: int | None
    error_kind: str | None
    error: str | None
    cost: float | None
    """None if it is unknown: the model has no price, or the request may have been billed without a reply."""
    charge: float
    """What counts against the budget."""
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
    reading: int | None = None
    """The id of the reading that it asked for."""

    def with_body(self, bundle: int | None, start: int, end: int) -> "Attempt":
        return Attempt(*self[:-4], bundle, start, end, self.reading)

    @property
    def seeks_answer(self) -> bool:
        """Whether it asked the item's question, as probes and readings do not."""
        return self.purpose in ("answer", "turn")


class State(NamedTuple):
    position: int
    status: str
    rank: int
    best: int | None
    error_kind: str | None
    error: str | None


class Record(NamedTuple):
    """What one request leaves in the ledger."""

    state: State | ReadingState | None = None
    """The new state of its item or reading, if that has changed."""
    attempt: Attempt | None = None
    body: bytes | None = None


class DamagedBody(InputError):
    """A response no longer matches its checksum."""


def _address(path: Path) -> str:
    """SQLite makes files beside a ledger even to read it. Where it cannot, it is told that the ledger is at rest."""
    writable = not path.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
    if writable:
        return path.as_uri()
    return f"{path.as_uri()}?{'mode=ro' if Path(f'{path}-wal').exists() else 'immutable=1'}"


class Ledger:
    """One connection. Any thread may use it, one at a time."""

    def __init__(self, store: Store, run_id: str, scratch: bool = False) -> None:
        """A `scratch` ledger is a temporary file outside the store, for a dry run."""
        self.store = store
        self.run_id = run_id
        self.damaged: set[int] = set()
        """The positions of the items whose stored responses this connection has found damaged."""
        self._bundles: dict[int | None, bytes | None] = {}
        address = "" if scratch else _address(store.ledger(run_id))
        try:
            self.db = sqlite3.connect(address, timeout=60, isolation_level=None, check_same_thread=False, uri=True)
        except sqlite3.OperationalError as error:
            raise self._unreadable(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Gives the errors that a damaged or unreadable file causes a message that names the file."""
        self.db.close()
        path, cure = self.store.ledger(self.run_id), "Restore it from a backup, or move it away."
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if error and code == sqlite3.SQLITE_CANTOPEN:
            raise self._unreadable(error) from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise InputError(f"{path} is damaged ({error}). {cure}") from error
        # SQLite has no checksums, so damage inside a value shows only when the value is decoded.
        if code == sqlite3.SQLITE_ERROR and isinstance(error, _UNDECODABLE):
            raise InputError(f"{path} seems to be damaged ({one_line(str(error), 100)}). {cure}") from error

    def _unreadable(self, error: BaseException) -> InputError:
        return InputError(f"Cannot open {self.store.ledger(self.run_id)}: {error}. Check its permissions.")

    @property
    def format(self) -> int:
        """The store format of this ledger. Format 1 left SQLite's version number at 0."""
        return int(self.one("PRAGMA user_version")) or 1

    def prepare_to_write(self) -> None:
        # With large pages, a response takes few writes. WAL lets other processes read during a run. FULL syncs every
        # commit, and fullfsync makes that sync reach the disk itself on macOS, where it would stop at the cache.
        self.db.executescript(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"
        )
        if not self.one("SELECT count(*) FROM sqlite_master"):
            self.db.executescript(f"BEGIN; {''.join(schema.STEPS)} PRAGMA user_version = {FORMAT}; COMMIT")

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

    def forget_run(self) -> None:
        """Takes back a run that was refused at its first request. Its file is deleted when the writer lets go of it."""
        self.db.execute("DELETE FROM meta")

    def info(self) -> RunInfo:
        return seen_from(self.store, msgspec.json.decode(self.get("run"), type=RunInfo))

    def save_info(self, info: RunInfo) -> None:
        self.put("run", msgspec.json.encode(kept_in(self.store, info)))

    def engines(self) -> dict[int, Engine]:
        rows = self.db.execute("SELECT id, settings FROM engines")
        return {number: msgspec.json.decode(settings, type=Engine) for number, settings in rows}

    def save_engine(self, number: int, engine: Engine) -> None:
        self.db.execute("UPDATE engines SET settings = ? WHERE id = ?", (msgspec.json.encode(engine), number))

    def save_request(self, url: str, template: bytes) -> int:
        known = self.one("SELECT id FROM requests WHERE url = ? AND template = ?", url, template)
        return int(known or self.db.execute("INSERT INTO requests VALUES (NULL, ?, ?)", (url, template)).lastrowid or 0)

    def request(self, number: int) -> tuple[str, bytes]:
        """A saved request's URL and template."""
        url, template = self.db.execute("SELECT url, template FROM requests WHERE id = ?", (number,)).fetchone()
        return url, template

    def record(self, records: Sequence[Record]) -> None:
        """Commits attempts and their bodies together with what they made of their items."""
        bodies = self._compress(b"".join([body for _, _, body in records if body]))
        with self.transaction():
            bundle = self.db.execute("INSERT INTO bundles VALUES (NULL, ?)", (bodies,)).lastrowid
            attempts, end = [], 0
            for _, attempt, body in records:
                start, end = end, end + len(body or b"")
                if attempt and body is not None:
                    attempts.append(attempt.with_body(bundle, start, end))
                elif attempt:
                    attempts.append(attempt)
            self._insert("attempts", attempts)
            states = [state for state, _, _ in records if isinstance(state, State)]
            self.save_states(states)
            if ended := [state for state, _, _ in records if isinstance(state, ReadingState)]:
                readings.save_states(self.db, ended)
            changed: list[State | Attempt] = [*states, *attempts]
            shards = {(row.position // SHARD_SIZE, 1) for row in changed}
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
        """Inserts 64 rows a statement. After each statement this thread must win the GIL back, which is slow."""
        for start in range(0, len(rows), 64):
            some = rows[start : start + 64]
            values = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self.db.execute(f"INSERT INTO {target} VALUES {values} {conflict}", list(chain.from_iterable(some)))

    def stale_shards(self) -> dict[int, int]:
        return dict(self.db.execute("SELECT shard, changes FROM stale ORDER BY shard"))

    def mark_stale(self, positions: str) -> None:
        """Marks shards to be counted and published again. `positions` is a query with a `position` column."""
        self.db.execute(
            f"""INSERT INTO stale SELECT DISTINCT position / {SHARD_SIZE}, 1 FROM ({positions}) WHERE true
            ON CONFLICT DO UPDATE SET changes = changes + 1"""
        )

    def mark_all_stale(self) -> None:
        self.mark_stale("SELECT position FROM states")

    def tally(self, shards: str = schema.CHANGED_SHARDS) -> None:
        """Counts again the shards that a query names."""
        self.db.execute(f"DELETE FROM tallies WHERE shard IN ({shards})")
        self.db.execute(f"INSERT INTO tallies {schema.tally_of(shards)}")
        self.db.execute(f"UPDATE stale SET changes = 0 WHERE shard IN ({shards})")

    def mark_published(self, shard: int, changes: int) -> None:
        """`changes` is the count that the publisher saw. If the shard has changed since, it stays stale."""
        with self.transaction():
            if self.one("SELECT changes FROM stale WHERE shard = ?", shard) == changes:
                if changes:
                    self.tally(f"SELECT {shard:d} AS shard")
                self.db.execute("DELETE FROM stale WHERE shard = ?", (shard,))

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
        """Raises DamagedBody. The last few bundles are kept, since neighbouring items mostly share one."""
        if attempt.bundle not in self._bundles:
            while sum(len(each or b"") for each in self._bundles.values()) > _BUNDLE_BYTES_KEPT:
                del self._bundles[next(iter(self._bundles))]
            self._bundles[attempt.bundle] = self._bundle(attempt.bundle)
        if (bodies := self._bundles[attempt.bundle]) is None:
            self.damaged.add(attempt.position)
            raise DamagedBody(f"The stored response is damaged in {self.store.ledger(self.run_id)}.")
        return bodies[attempt.body_start : attempt.body_end]

    def _bundle(self, number: int | None) -> bytes | None:
        """None if it is damaged. It is read as a stream, because a damaged header may claim any size."""
        import zstandard

        stream = zstandard.ZstdDecompressor().decompressobj()
        try:
            bodies = stream.decompress(self.one("SELECT CAST(bodies AS BLOB) FROM bundles WHERE id = ?", number) or b"")
        except (zstandard.ZstdError, sqlite3.DatabaseError) as error:
            if isinstance(error, sqlite3.OperationalError):
                raise
            return None
        return bodies if stream.eof else None

    def rows(self, columns: str, source: str, *values: object) -> list[list[Any]]:
        """Fetches a query's rows as one JSON value. Row by row, this thread would wait for the GIL after each."""
        query = f"SELECT CAST(json_group_array(json_array({columns})) AS BLOB) FROM (SELECT * FROM {source})"
        rows: list[list[Any]] = msgspec.json.decode(self.one(query, *values))
        return rows

    def named(self, shape: type[Row], query: str, *values: object) -> list[Row]:
        """A query's rows as array-like Structs. The query must have a column for each of the Struct's fields."""
        rows = self.rows(", ".join(shape.__struct_fields__), f"({query})", *values)
        return msgspec.convert(rows, list[shape], strict=False)  # type: ignore[valid-type]


def store_has_run(store: Store, run_id: str) -> bool:
    if not store.ledger(run_id).exists():
        return False
    with Ledger(store, run_id) as ledger:
        return ledger.has_run()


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
