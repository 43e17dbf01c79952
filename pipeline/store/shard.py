"""Derives one shard's rows from the ledger. One odd body never blocks the others."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.records import Candidate, Reply
from pipeline.settings import Engine, RunInfo
from pipeline.store.ledger import Ledger, read_answer
from pipeline.store.parquet import PartWriter
from pipeline.store.tables import SHARD_SIZE, answer_id

if TYPE_CHECKING:
    from pipeline.store.history import RecentClaims

_CHILDREN = ("queries", "chunks", "supports", "claims")
SHARD_TABLES = (*_CHILDREN, "attempts", "answers")
# Rows are written out at about this much text, so that long answers need no more memory than short ones.
_ROW_GROUP_SIZE = 8_000_000

_PAGE = 125
_ITEM = """position, engine, listed, status, best, error_kind, error, item_id, repeat, question,
    list_row, question_id, fields, cells, section"""
_ITEMS = "states JOIN items USING (position) WHERE position BETWEEN ? AND ? ORDER BY position"
_ATTEMPT = """position, attempt, purpose, with_search, http_status, error_kind, error, cost,
    CAST(started_at * 1e6 AS INTEGER), latency_ms, input_tokens, output_tokens, thought_tokens"""
_ATTEMPTS = "attempts WHERE position BETWEEN ? AND ? ORDER BY position, attempt"


class ShardWriter:
    """Writes a file for each table into `folder`. The caller holds a read transaction on the ledger."""

    def __init__(self, ledger: Ledger, run: RunInfo, folder: Path, recent: "RecentClaims | None") -> None:
        self._ledger = ledger
        self._run = run
        self._recent = recent
        self._engines = ledger.engines()
        self._parts = {name: PartWriter(name, run.run_id, folder / name, name in _CHILDREN) for name in SHARD_TABLES}

    def write(self, shard: int, parsed: Mapping[int, tuple[int, Reply, int]]) -> None:
        """`parsed` holds replies that are still in memory, as attempt, reply and size, by position."""
        size = 0
        for first in range(shard * SHARD_SIZE, (shard + 1) * SHARD_SIZE, _PAGE):
            page = (first, first + _PAGE - 1)
            rows = self._ledger.rows(_ATTEMPT, _ATTEMPTS, *page)
            attempts = {position: list(some) for position, some in groupby(rows, itemgetter(0))}
            for item in self._ledger.rows(_ITEM, _ITEMS, *page):
                position, engine, best = item[0], self._engines[item[1]], item[4]
                reply = None
                if best is not None:
                    kept = parsed.get(position)
                    reply = kept[1] if kept and kept[0] == best else read_answer(self._ledger, engine, position, best)
                size += self._add_item(item, engine, reply, attempts.get(position, []))
                if size > _ROW_GROUP_SIZE:
                    size = 0
                    for part in self._parts.values():
                        part.flush()
        for part in self._parts.values():
            part.close()

    def _add_item(self, item: list[Any], engine: Engine, reply: Reply | None, attempts: list[Any]) -> int:
        position, _, listed, status, best, error_kind, error, item_id, repeat, question, *row = item
        list_row, question_id, fields, cells, section = row
        with_search, latency, answered_at = True, None, None
        cost, tokens_in, tokens_out, thoughts, unpriced = 0.0, 0, 0, 0, False
        for _, number, purpose, search, http, kind, why, paid, started_at, took, read, wrote, thought in attempts:
            self._parts["attempts"].rows.append(
                (item_id, number, purpose, bool(search), http, kind, why, paid, started_at, took)
            )
            if read is not None:
                tokens_in, tokens_out, thoughts = tokens_in + read, tokens_out + wrote, thoughts + thought
                cost, unpriced = cost + (paid or 0), unpriced or paid is None
            if number == best:
                with_search, latency, answered_at = search, took, started_at + 1000 * took
        spent: tuple[Any, ...] = (tokens_in, tokens_out, thoughts, None if unpriced else cost)
        if best is not None and not (reply and reply.candidates):
            status, error_kind, error = "failed", "bad_response", "The stored response cannot be read"
        size = len(cells)
        for index, candidate in enumerate(reply.candidates if reply and reply.candidates else [Candidate()]):
            key = answer_id(self._run.run_id, position, best or 0, index)
            if reply and reply.candidates:
                status = candidate.status(with_search)
                size += candidate.size()
                self._add_children(key, candidate, question if listed and status == "grounded" else None)
            self._parts["answers"].rows.append(
                (
                    key, item_id, self._run.run_date, position, list_row, question_id, question, fields, cells,
                    section, engine.provider, engine.model, reply and reply.model_version, repeat, index,
                    bool(listed), status, candidate.text or None, candidate.truncated, candidate.finish_reason,
                    error_kind, error, len(attempts), len(candidate.queries), len(candidate.chunks),
                    candidate.invalid_indices, *spent, latency, answered_at, candidate.search_suggestions,
                )
            )  # fmt: skip
            spent = (None, None, None, None)
        return size

    def _add_children(self, key: str, candidate: Candidate, claims_of: str | None) -> None:
        parts = self._parts
        parts["queries"].add(key, list(enumerate(candidate.queries)))
        parts["chunks"].add(key, candidate.chunks)
        parts["supports"].add(key, candidate.supports)
        if self._recent and claims_of:
            parts["claims"].add(key, self._recent.mark(claims_of, candidate))
