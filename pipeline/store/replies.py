"""Reads stored responses again. Where one is damaged, its answer is taken from the rows that were published of it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import count, groupby
from operator import itemgetter
from typing import Any

from pipeline.core.records import Candidate, Citation, Reply
from pipeline.core.settings import Engine
from pipeline.providers import provider
from pipeline.store.ledger import Ledger
from pipeline.store.tables import SHARD_SIZE, TABLES, answer_id

_chunk_row = itemgetter(*list(TABLES["chunks"])[2:])
_citation = itemgetter("support_index", "start_char", "end_char", "text", "placement")


def read_answer(ledger: Ledger, engine: Engine, position: int, attempt: int) -> Reply | None:
    """None if neither the stored response nor its published rows can be read."""
    with suppress(Exception):
        *earlier, body = ledger.turns(ledger.attempts(position), attempt)
        return provider(engine.provider).read(body, earlier)
    return _published(ledger, position, attempt)


def _published(ledger: Ledger, position: int, attempt: int) -> Reply | None:
    reply = Reply([])
    for index in count():
        rows = partial(_rows, ledger, position // SHARD_SIZE, answer_id(ledger.run_id, position, attempt, index))
        answer = next(iter(rows("answers")), None)
        if answer is None:
            break
        # A citation needs its source, so the citations go if the sources are lost too.
        chunks = [_chunk_row(row) for row in rows("chunks")]
        reply.model_version = answer["model_version"]
        reply.candidates.append(
            Candidate(
                text=answer["answer"] or "",
                finish_reason=answer["finish_reason"],
                truncated=answer["truncated"],
                blocked=answer["status"] == "blocked",
                queries=[row["query"] for row in rows("queries")],
                chunks=chunks,
                citations=_citations(rows("supports")) if len(chunks) == answer["chunk_count"] else [],
                invalid_indices=answer["invalid_index_count"],
                search_suggestions=answer["search_suggestions"],
            )
        )
    return reply if any(each.text or each.blocked for each in reply.candidates) else None


def _rows(ledger: Ledger, shard: int, key: str, table: str) -> list[dict[str, Any]]:
    import pyarrow.compute as pc

    from pipeline.store.parquet import Unreadable, read_batches

    try:
        batches = read_batches(ledger.store.part(table, ledger.run_id, shard))
        return [row for batch in batches for row in batch.filter(pc.equal(batch["answer_id"], key)).to_pylist()]
    except Unreadable:
        return []


def _citations(supports: Sequence[dict[str, Any]]) -> list[Citation]:
    return [
        (start, end, text, placement, [row["chunk_index"] for row in rows])
        for (_, start, end, text, placement), rows in groupby(supports, _citation)
    ]
