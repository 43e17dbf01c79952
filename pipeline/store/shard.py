"""Derives one shard's rows from the ledger. One odd body never blocks the others."""

from contextlib import ExitStack, closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.store.ledger import Ledger, read_answer
from pipeline.store.parquet import Part, Rows, table_rows
from pipeline.store.tables import SHARD_SIZE, answer_id
from pipeline.store.unnest import NESTED, unnest

if TYPE_CHECKING:
    from pipeline.store.history import RecentClaims

_FLAT = ("claims", "attempts", "answers")
SHARD_TABLES = ("queries", "chunks", "supports", *_FLAT)
_PACK_SIZE = 500_000
# Rows are written out at about this many bytes, so that long answers need no more memory than short ones.
_ROW_GROUP_SIZE = 8_000_000

_PAGE = 125
_ITEM = """position, engine, listed, status, best, error_kind, error, item_id, repeat, question,
    list_row, question_id, fields, cells, section"""
_ITEMS = "states JOIN items USING (position) WHERE position BETWEEN ? AND ? ORDER BY position"
_ATTEMPT = """position, attempt, purpose, with_search, http_status, error_kind, error, cost,
    CAST(started_at * 1e6 AS INTEGER), latency_ms, input_tokens, output_tokens, thought_tokens"""
_ATTEMPTS = "attempts WHERE position BETWEEN ? AND ? ORDER BY position, attempt"


class Shard:
    """Answers may be added as they arrive, so that they are parsed once. `write` reads the rest from the ledger."""

    def __init__(self, run_id: str, number: int) -> None:
        self.size = 0
        """About how many bytes it holds."""
        self._run_id = run_id
        self._number = number
        self._packed = 0
        self._nested = Rows(NESTED)
        self._flat = {name: table_rows(name) for name in _FLAT}
        self._answers: dict[int, list[tuple[Any, ...]]] = {}

    def add_answer(self, position: int, attempt: int, with_search: bool, reply: Reply) -> None:
        """Each item's answer once at most, and it must be the one that the ledger has when `write` is called."""
        self._answers[position] = []
        for index, each in enumerate(reply.candidates):
            key = answer_id(self._run_id, position, attempt, index)
            self._nested.rows.append((key, each.queries, each.chunks, each.citations))
            text = (each.status(with_search), each.text or None, each.truncated, each.finish_reason)
            counts = (len(each.queries), len(each.chunks), each.invalid_indices)
            self._answers[position].append((key, reply.model_version, text, counts, each.search_suggestions))
            self.size += each.size()
        if self.size - self._packed > _PACK_SIZE:
            self._packed = self.size
            self._nested.pack()

    def write(self, ledger: Ledger, folder: Path, recent: "RecentClaims | None") -> None:
        """Writes a file for each table into `folder`. The caller holds a read transaction on the ledger."""
        self._ledger, self._recent, self._run_date = ledger, recent, ledger.info().run_date
        engines, written = ledger.engines(), self.size
        with ExitStack() as stack:
            parts = {
                name: stack.enter_context(closing(Part(name, self._run_id, folder / name))) for name in SHARD_TABLES
            }
            for first in range(self._number * SHARD_SIZE, (self._number + 1) * SHARD_SIZE, _PAGE):
                page = (first, first + _PAGE - 1)
                rows = ledger.rows(_ATTEMPT, _ATTEMPTS, *page)
                attempts = {position: list(some) for position, some in groupby(rows, itemgetter(0))}
                for item in ledger.rows(_ITEM, _ITEMS, *page):
                    self._add_item(item, engines[item[1]], attempts.get(item[0], []))
                    if self.size - written > _ROW_GROUP_SIZE:
                        written = self.size
                        self._write_group(parts)
                for flat in self._flat.values():
                    flat.pack()
            self._write_group(parts)
            for part in parts.values():
                part.finish()

    def _write_group(self, parts: dict[str, Part]) -> None:
        for name, rows in self._flat.items():
            parts[name].write_rows(rows)
        # Spreading copies the text twice, so the answers that were kept are taken a row group at a time.
        while packed := self._nested.take(_ROW_GROUP_SIZE // _PACK_SIZE):
            for name, columns in unnest(pa.concat_arrays(packed)).items():
                parts[name].write([columns])

    def _add_item(self, item: list[Any], engine: Engine, attempts: list[Any]) -> None:
        position, _, listed, status, best, error_kind, error, item_id, repeat, question, *row = item
        list_row, question_id, fields, cells, section = row
        with_search, latency, answered_at = True, None, None
        cost, tokens_in, tokens_out, thoughts, unpriced = 0.0, 0, 0, 0, False
        for _, number, purpose, search, http, kind, why, paid, started_at, took, read, wrote, thought in attempts:
            self._flat["attempts"].rows.append(
                (item_id, number, purpose, bool(search), http, kind, why, paid, started_at, took)
            )
            if read is not None:
                tokens_in, tokens_out, thoughts = tokens_in + read, tokens_out + wrote, thoughts + thought
                cost, unpriced = cost + (paid or 0), unpriced or paid is None
            if number == best:
                with_search, latency, answered_at = search, took, started_at + 1000 * took
        spent: tuple[Any, ...] = (tokens_in, tokens_out, thoughts, None if unpriced else cost)
        self.size += 2 * len(cells)

        unread = best is not None and position not in self._answers
        if unread and (reply := read_answer(self._ledger, engine, position, best)):
            self.add_answer(position, best, with_search, reply)
            if self._recent and listed:
                self._add_claims(self._recent, question, reply, self._answers[position])
        candidates = self._answers.pop(position, None)
        if not candidates:
            if best is not None:
                status, error_kind, error = "failed", "bad_response", "The stored response cannot be read"
            key = answer_id(self._run_id, position, best or 0, 0)
            candidates = [(key, None, (status, None, False, None), (0, 0, 0), None)]
        for index, (key, version, text, counts, suggestions) in enumerate(candidates):
            self._flat["answers"].rows.append(
                (
                    key, item_id, self._run_date, position, list_row, question_id, question, fields, cells, section,
                    engine.provider, engine.model, version, repeat, index, bool(listed), *text, error_kind, error,
                    len(attempts), *counts, *spent, latency, answered_at, suggestions,
                )
            )  # fmt: skip
            spent = (None, None, None, None)

    def _add_claims(self, recent: "RecentClaims", question: str, reply: Reply, rows: list[tuple[Any, ...]]) -> None:
        """Only a grounded answer has claims: one without sources must not fold the sourced report that follows it."""
        for candidate, (key, _, (status, *_), *_) in zip(reply.candidates, rows, strict=True):
            if status == "grounded":
                self._flat["claims"].rows += [(key, *row) for row in recent.mark(question, candidate)]
