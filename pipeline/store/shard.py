"""Derives one shard's rows from the ledger. A response that cannot be read affects only its own item."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import asdict

from pipeline.core.readings import Mark
from pipeline.core.records import Candidate, Reply, rank
from pipeline.grounding.markup import without_marks
from pipeline.store.decided import finding_rows, is_quiet, marks_in
from pipeline.store.ledger import Ledger, State
from pipeline.store.parquet import Part, Rows, table_rows
from pipeline.store.readings import Decided, decided
from pipeline.store.replies import read_answer
from pipeline.store.tables import SHARD_SIZE, SHARD_TABLES, answer_id
from pipeline.store.unnest import NESTED, unnest

_FLAT = ("claims", "findings", "attempts", "answers")
_PACK_SIZE = 500_000
# Rows are written out at about this many bytes, so that long answers need no more memory than short ones.
_ROW_GROUP_SIZE = 8_000_000
_PAGE = 125
_NO_COST = dict.fromkeys(("input_tokens", "output_tokens", "thought_tokens", "cost_usd"))


class _Item(Struct, array_like=True, gc=False):
    position: int
    engine: int
    listed: bool
    status: str
    best: int | None
    error_kind: str | None
    error: str | None
    item_id: str
    repeat: int
    question: str
    list_row: int
    question_id: str
    fields: str
    cells: str
    section: str | None
    window_start_us: int | None


class _Attempt(Struct, array_like=True, gc=False):
    position: int
    attempt: int
    purpose: str
    with_search: bool
    http_status: int | None
    error_kind: str | None
    error: str | None
    cost_usd: float | None
    started_at_us: int
    latency_ms: int
    input_tokens: int | None
    output_tokens: int | None
    thought_tokens: int | None


_ITEMS = """SELECT *, CAST(window_start * 1e6 AS INTEGER) AS window_start_us
    FROM states JOIN items USING (position) WHERE position BETWEEN ? AND ? ORDER BY position"""
_ATTEMPTS = """SELECT *, cost AS cost_usd, CAST(started_at * 1e6 AS INTEGER) AS started_at_us
    FROM attempts WHERE position BETWEEN ? AND ? ORDER BY position, attempt"""


class Shard:
    """Answers may be added as they arrive, so that they are parsed once. `write` reads the rest from the ledger."""

    def __init__(self, run_id: str, number: int) -> None:
        self.size = 0
        """About how many bytes it holds."""
        self.losses: list[State] = []
        """The new states of the items whose answer or sources `write` found in neither the ledger nor the tables."""
        self._run_id = run_id
        self._number = number
        self._packed = 0
        self._nested = Rows(NESTED)
        self._flat = {name: table_rows(name) for name in _FLAT}
        self._answers: dict[int, list[dict[str, Any]]] = {}
        """By position, the columns of `answers` that come from each candidate of the reply."""

    def add_answer(self, position: int, attempt: int, with_search: bool, reply: Reply) -> None:
        """Call it at most once for an item, with the answer that the ledger will have when `write` is called."""
        self._answers[position] = []
        for index, each in enumerate(reply.candidates):
            key = answer_id(self._run_id, position, attempt, index)
            self._nested.add(
                {"answer_id": key, "queries": each.queries, "chunks": each.chunks, "citations": each.citations}
            )
            self._answers[position].append(_answer_columns(key, each.status(with_search), each, reply.model_version))
            self.size += each.size()
        if self.size - self._packed > _PACK_SIZE:
            self._packed = self.size
            self._nested.pack()

    def write(self, ledger: Ledger, folder: Path) -> None:
        """Writes a file for each table into `folder`. The caller holds a read transaction on the ledger."""
        self._ledger, self._run, self._engines = ledger, ledger.info(), ledger.engines()
        written = self.size
        with ExitStack() as stack:
            parts = {
                name: stack.enter_context(closing(Part(name, self._run_id, folder / name))) for name in SHARD_TABLES
            }
            for first in range(self._number * SHARD_SIZE, (self._number + 1) * SHARD_SIZE, _PAGE):
                page = (first, first + _PAGE - 1)
                rows, decisions = ledger.named(_Attempt, _ATTEMPTS, *page), decided(ledger.db, *page)
                attempts = {position: list(some) for position, some in groupby(rows, attrgetter("position"))}
                for item in ledger.named(_Item, _ITEMS, *page):
                    self._add_item(item, attempts.get(item.position, []), decisions)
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
        # `unnest` makes two copies of the text, so it is given only a row group's worth of answers at a time.
        while packed := self._nested.take(_ROW_GROUP_SIZE // _PACK_SIZE):
            for name, columns in unnest(pa.concat_arrays(packed)).items():
                parts[name].write([columns])

    def _add_item(self, item: _Item, attempts: Sequence[_Attempt], decisions: Decided) -> None:
        best = None
        for each in attempts:
            row = asdict(each)
            row["item_id"], row["started_at"] = item.item_id, each.started_at_us
            self._flat["attempts"].add(row)
            if each.attempt == item.best:
                best = each
        marks: list[Mark] = []
        engine = self._engines[item.engine]
        if best and item.position not in self._answers:
            if reply := read_answer(self._ledger, engine, item.position, best.attempt):
                self.add_answer(item.position, best.attempt, best.with_search, reply)
                if self._run.window_end:
                    marks = marks_in(reply, decisions.marks.get(item.position), self._run.run_date)
            if reply is None or item.position in self._ledger.damaged:
                self._note_loss(item, *(reply or Reply([])).grade(best.with_search))

        columns = asdict(item)
        columns.update(
            _spent(attempts),
            run_date=self._run.run_date,
            window_start=item.window_start_us or self._run.window_start,
            provider=engine.provider,
            model=engine.model,
            attempt_count=len(attempts),
            latency_ms=best and best.latency_ms,
            answered_at=best and best.started_at_us + 1000 * best.latency_ms,
        )
        self.size += 2 * len(item.cells)
        findings = decisions.findings.get(item.position)
        for index, own in enumerate(self._answers.pop(item.position, []) or [self._no_answer(item)]):
            columns.update(own, candidate_index=index, quiet=bool(self._run.window_end) and is_quiet(own))
            # The item's cost stands on its first candidate alone, so that the column can be summed.
            self._flat["answers"].add(columns | _NO_COST if index else columns)
            # Only a grounded answer has claims. Otherwise an unsourced report would hide tomorrow's sourced one.
            if marks and item.listed and own["status"] == "grounded":
                self._add_claims(item, own, [mark for mark in marks if mark.candidate == index])
            if findings and item.listed:
                for row in finding_rows(own["answer"] or "", (each for each in findings if each.candidate == index)):
                    self._flat["findings"].add(dict(row, answer_id=own["answer_id"], question_id=item.question_id))
                    self.size += 100 + len(row["quote"] or "")

    def _note_loss(self, item: _Item, grade: int, status: str) -> None:
        """Lowers an item's status to that of what is left of its answer, and gives the cause."""
        if grade < rank(item.status):
            lost = "answer is" if status == "failed" else "sources are"
            item.status, item.error_kind = status, "bad_response"
            item.error = f"The stored response cannot be read, and its {lost} no longer in the tables"
            self.losses.append(State(item.position, status, grade, item.best, item.error_kind, item.error))

    def _add_claims(self, item: _Item, own: dict[str, Any], marks: list[Mark]) -> None:
        for index, mark in enumerate(marks):
            row = dict(asdict(mark), claim_index=index, start_char=mark.start, end_char=mark.end)
            row["text"] = without_marks(mark.text)
            self._flat["claims"].add(dict(row, answer_id=own["answer_id"], question=item.question))
            self.size += 100 + len(mark.text) + len(mark.context)

    def _no_answer(self, item: _Item) -> dict[str, Any]:
        key = answer_id(self._run_id, item.position, item.best or 0, 0)
        return _answer_columns(key, item.status, Candidate(), None)


def _answer_columns(key: str, status: str, candidate: Candidate, model_version: str | None) -> dict[str, Any]:
    return {
        "answer_id": key,
        "model_version": model_version,
        "status": status,
        "answer": candidate.text or None,
        "truncated": candidate.truncated,
        "finish_reason": candidate.finish_reason,
        "query_count": len(candidate.queries),
        "chunk_count": len(candidate.chunks),
        "invalid_index_count": candidate.invalid_indices,
        "search_suggestions": candidate.search_suggestions,
    }


def _spent(attempts: Sequence[_Attempt]) -> dict[str, Any]:
    """An item's tokens and known cost. What is unknown is NULL, never 0."""
    cost, read, wrote, thought = 0.0, 0, 0, 0
    replied = unpriced = unknown = False
    for each in attempts:
        cost += each.cost_usd or 0
        read += each.input_tokens or 0
        wrote += each.output_tokens or 0
        thought += each.thought_tokens or 0
        has_reply = each.input_tokens is not None
        # A probe's small price must not pass for the cost of an item whose own requests all went unanswered.
        replied |= has_reply and each.purpose in ("answer", "turn")
        unknown |= each.cost_usd is None
        unpriced |= each.cost_usd is None and has_reply
    if unknown and not replied:
        return _NO_COST
    known = None if unpriced or (unknown and not cost) else cost
    return {"input_tokens": read, "output_tokens": wrote, "thought_tokens": thought, "cost_usd": known}
