"""The published tables. Their columns and DuckDB types are stated here and nowhere else."""

import re
from typing import NamedTuple

SHARD_SIZE = 1000


def _columns(text: str) -> dict[str, str]:
    return dict(column.split() for column in f"run_id VARCHAR, {text}".split(","))


# In the order in which a shard's files are renamed into place: `answers` after its children.
TABLES = {
    "queries": _columns("answer_id VARCHAR, query_index INTEGER, query VARCHAR"),
    "chunks": _columns(
        """answer_id VARCHAR, chunk_index INTEGER, kind VARCHAR, uri VARCHAR, url VARCHAR, title VARCHAR,
        domain VARCHAR, cited BOOLEAN, published_on DATE"""
    ),
    "supports": _columns(
        """answer_id VARCHAR, support_index INTEGER, chunk_index INTEGER, start_char INTEGER, end_char INTEGER,
        text VARCHAR, placement VARCHAR"""
    ),
    "claims": _columns(
        """answer_id VARCHAR, claim_index INTEGER, question VARCHAR, start_char INTEGER, end_char INTEGER,
        text VARCHAR, context VARCHAR, novelty VARCHAR, first_seen DATE, verdict VARCHAR, story_id VARCHAR"""
    ),
    "findings": _columns(
        """answer_id VARCHAR, finding_index INTEGER, question_id VARCHAR, name VARCHAR, value VARCHAR,
        evidence VARCHAR, review VARCHAR, quote VARCHAR, start_char INTEGER, end_char INTEGER,
        chunk_indices INTEGER[], domains VARCHAR[], same_as VARCHAR"""
    ),
    "attempts": _columns(
        """item_id VARCHAR, attempt INTEGER, purpose VARCHAR, with_search BOOLEAN, http_status INTEGER,
        error_kind VARCHAR, error VARCHAR, cost_usd DOUBLE, started_at TIMESTAMPTZ, latency_ms INTEGER"""
    ),
    "answers": _columns(
        """answer_id VARCHAR, item_id VARCHAR, run_date DATE, position BIGINT, list_row BIGINT, question_id VARCHAR,
        question VARCHAR, fields VARCHAR, cells VARCHAR, section VARCHAR, provider VARCHAR, model VARCHAR,
        model_version VARCHAR, repeat INTEGER, candidate_index INTEGER, listed BOOLEAN, status VARCHAR,
        answer VARCHAR, truncated BOOLEAN, finish_reason VARCHAR, error_kind VARCHAR, error VARCHAR,
        attempt_count INTEGER, query_count INTEGER, chunk_count INTEGER, invalid_index_count INTEGER,
        input_tokens BIGINT, output_tokens BIGINT, thought_tokens BIGINT, cost_usd DOUBLE, latency_ms INTEGER,
        answered_at TIMESTAMPTZ, search_suggestions VARCHAR, window_start TIMESTAMPTZ, quiet BOOLEAN"""
    ),
    "stories": _columns(
        """story_id VARCHAR, rank INTEGER, headline VARCHAR, first_seen DATE, claim_count INTEGER,
        domain_count INTEGER"""
    ),
    "runs": _columns(
        """job VARCHAR, run_date DATE, timezone VARCHAR, window_start TIMESTAMPTZ, window_end TIMESTAMPTZ,
        simulated BOOLEAN, created_at TIMESTAMPTZ, settings VARCHAR, stopped VARCHAR, items BIGINT, grounded BIGINT,
        ungrounded BIGINT, fallback BIGINT, blocked BIGINT, failed BIGINT, pending BIGINT, attempts BIGINT,
        cost_usd DOUBLE, maybe_billed_usd DOUBLE"""
    ),
}
# These have one file for a run. The others have one for each shard.
RUN_TABLES = ("stories", "runs")
SHARD_TABLES = tuple(table for table in TABLES if table not in RUN_TABLES)
# A store of format 1 lacks these.
NEWER_TABLES = ("findings", "stories")


def answer_id(run_id: str, position: int, attempt: int, candidate: int) -> str:
    """The attempt is part of it, so a rerun that replaces an answer changes its id."""
    return f"{run_id}:{position}:{attempt}:{candidate}" if candidate else f"{run_id}:{position}:{attempt}"


class AnswerId(NamedTuple):
    run_id: str
    position: int
    attempt: int
    """0 for an item with no answer."""
    candidate: int

    @classmethod
    def parse(cls, text: str) -> "AnswerId | None":
        """None if the text is not what `answer_id` makes."""
        found = re.fullmatch(r"([^:]+):(\d{1,12}):(\d{1,9})(?::(\d{1,4}))?", text)
        if not found:
            return None
        return cls(found[1], int(found[2]), int(found[3]), int(found[4] or 0))
