"""The `cited_answer` column: each answer with the numbers of its sources, as `citing.cited` writes them.

That function is too slow for 100,000 answers. Most answers hold no marker that must be hidden, and for those
`_with_numbers` puts the numbers in the same places far more quickly.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from pipeline.core.records import Candidate
from pipeline.grounding.markup import MARK_SIGN, without_marks
from pipeline.outputs.citing import TAIL, cited, plain_numbers
from pipeline.outputs.export.texts import rewritten

# The sources of the claims that end at one place are the bits of one number. An answer is `intricate` if they do not
# fit, or if its text holds markers that its supports were read from.
_SUPPORTS = """
SELECT answer_id, list(end_char), list(bits), bool_or(intricate) FROM (
    SELECT answer_id, end_char, bit_or(1::BIGINT << least(chunk_index, 61)) AS bits,
        bool_or(placement = 'inferred' OR chunk_index > 61) AS intricate
    FROM supports WHERE end_char > 0 AND chunk_index IS NOT NULL GROUP BY ALL
) GROUP BY ALL"""
_CHUNKS = "SELECT answer_id, chunk_index, kind, uri, url, title, domain, cited, NULL FROM chunks"
_CITATIONS = "SELECT answer_id, start_char, end_char, '', placement, [chunk_index] FROM supports"


def cited_answers(cursor: DuckDBPyConnection, answer_ids: Any, answers: Any, marked: Any) -> Any:
    """Takes and returns Arrow columns. `cursor` sees their shard's tables, and `marked` is from `may_hold_marks`."""
    texts = dict(zip(answer_ids.to_pylist(), answers.to_pylist(), strict=True))
    intricate = set(answer_ids.filter(marked).to_pylist())
    columns = (column.to_pylist() for column in cursor.sql(_SUPPORTS).to_arrow_table().columns)
    for key, ends, bits, is_intricate in zip(*columns, strict=True):
        if not texts.get(key):
            continue
        if is_intricate:
            intricate.add(key)
        elif key not in intricate:
            texts[key] = _with_numbers(texts[key], zip(ends, bits, strict=True))
    chunks, citations = (_by_answer(cursor, query, intricate) for query in (_CHUNKS, _CITATIONS))
    for key in intricate:
        texts[key] = cited(Candidate(texts[key], chunks=chunks[key], citations=citations[key])).text
    return rewritten(answers, texts.values())


def unmarked(texts: Any, marked: Any) -> Any:
    """An Arrow column without providers' own marks, whose numbers would be taken for ours."""
    if not pc.any(marked).as_py():
        return texts
    return rewritten(texts, (text and without_marks(text) for text in texts.to_pylist()))


def may_hold_marks(texts: Any) -> Any:
    return pc.match_substring_regex(texts, rf"{MARK_SIGN}|\[\^?\d")


def _by_answer(cursor: DuckDBPyConnection, query: str, keys: set[str]) -> dict[str, list[Any]]:
    rows: dict[str, list[Any]] = {key: [] for key in keys}
    if keys:
        for row in cursor.execute(f"{query} WHERE answer_id IN (SELECT unnest(?))", [list(keys)]).fetchall():
            rows[row[0]].append(row[1:])
    return rows


def _with_numbers(text: str, claims: Iterable[tuple[int, int]]) -> str:
    """`claims` are pairs of a claim's end and the bits of its sources."""
    placed: dict[int, int] = {}
    for end, bits in claims:
        if text[end - 1 : end].isspace():
            end = len(text[:end].rstrip())
        if text[end : end + 1] not in " \n" and (tail := TAIL.match(text, end)):
            end = tail.end()
        placed[end] = placed[end] | bits if end in placed else bits
    parts: list[str] = []
    start = 0
    for end in sorted(placed):
        parts += (text[start:end], _numbers(placed[end]))
        start = end
    return "".join([*parts, text[start:]])


@lru_cache(4096)
def _numbers(bits: int) -> str:
    return plain_numbers(index + 1 for index in range(bits.bit_length()) if bits >> index & 1)
