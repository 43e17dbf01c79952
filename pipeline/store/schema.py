"""The ledger's tables, as a step for each store format. A new ledger takes every step, an old one those it lacks.

A step that has been released never changes.
"""

from pipeline.store import readings
from pipeline.store.tables import SHARD_SIZE

_FORMAT_1 = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value);
CREATE TABLE engines (id INTEGER PRIMARY KEY, identity TEXT UNIQUE, settings TEXT);
CREATE TABLE items (
    position INTEGER PRIMARY KEY, item_id TEXT, question_id TEXT, repeat INTEGER, list_row INTEGER,
    section TEXT, question TEXT, fields TEXT, cells TEXT);
-- Apart from `items`, so that an answer rewrites only a small row. `best` is the attempt that holds the answer.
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
CREATE TABLE tallies (
    shard, engine, listed, status, error_kind, items, attempts, billed, searching, cost, unpriced, charged);
"""

_FORMAT_2 = f"""
-- Where the item's news window starts, in seconds since the epoch. NULL stands for the run's own start.
ALTER TABLE items ADD COLUMN window_start REAL;
ALTER TABLE attempts ADD COLUMN reading INTEGER;
DROP TABLE tallies;
-- Counts by shard, so that a summary never scans a long run. Rows with a `task` count that task's readings.
CREATE TABLE tallies (
    shard, engine, listed, status, error_kind, task, items, attempts, billed, searching_usd, cost_usd, unpriced,
    charged_usd, unknown, answered_from, answered_until);
CREATE INDEX tallies_of_shard ON tallies (shard);
{readings.SCHEMA}"""

STEPS = (_FORMAT_1, _FORMAT_2)

_TASK = "CASE WHEN a.purpose NOT IN ('answer', 'turn', 'probe') THEN a.purpose END"
_BILLED = f"a.input_tokens IS NOT NULL AND (a.with_search AND a.purpose != 'probe' OR {_TASK} IS NOT NULL)"
ALL_SHARDS = f"SELECT DISTINCT position / {SHARD_SIZE} AS shard FROM states"
CHANGED_SHARDS = "SELECT shard FROM stale WHERE changes > 0"


def tally_of(shards: str) -> str:
    """A query for the rows of `tallies`, given a query for shards. It also works on a ledger of format 1."""
    return f"""
    SELECT k.shard, s.engine, s.listed, s.status, s.error_kind, {_TASK} AS task,
        count(*) FILTER (WHERE coalesce(a.attempt, 1) = 1) AS items,
        count(a.attempt) AS attempts,
        count(*) FILTER (WHERE {_BILLED}) AS billed,
        total(a.charge) FILTER (WHERE {_BILLED}) AS searching_usd,
        total(a.cost) AS cost_usd,
        count(*) FILTER (WHERE a.cost IS NULL AND a.input_tokens IS NOT NULL) AS unpriced,
        total(a.charge) AS charged_usd,
        count(a.attempt) - count(a.cost) AS unknown,
        min(a.started_at) FILTER (WHERE a.attempt = s.best) AS answered_from,
        max(a.started_at) FILTER (WHERE a.attempt = s.best) AS answered_until
    FROM ({shards}) k
    CROSS JOIN states s ON s.position BETWEEN k.shard * {SHARD_SIZE} AND (k.shard + 1) * {SHARD_SIZE} - 1
    LEFT JOIN attempts a ON a.position = s.position
    GROUP BY 1, 2, 3, 4, 5, 6"""
