"""Turns an answer's stored marks and findings into rows of `claims` and `findings`.

A newer parser may have changed the answer's text since they were decided. A published span is always its text.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

from msgspec.structs import asdict

from pipeline.core.readings import Finding, Mark
from pipeline.core.records import Reply
from pipeline.grounding.claims import claims_of, says_nothing_new


def unmarked(reply: Reply, today: date) -> list[Mark]:
    """An answer's claims before anything has been decided about them: all count as new."""
    return [
        Mark(index, claim.start, claim.end, claim.text, claim.context, "new", today)
        for index, candidate in enumerate(reply.candidates)
        for claim in claims_of(candidate)
    ]


def is_quiet(answer: Mapping[str, Any]) -> bool:
    """Whether a news run's row of `answers` searched and found nothing new."""
    searched = answer["status"] == "grounded" or (answer["status"] == "ungrounded" and answer["query_count"] > 0)
    return searched and says_nothing_new(answer["answer"] or "")


def claim_rows(answer: str, marks: Iterable[Mark]) -> Iterator[dict[str, Any]]:
    """A mark whose text is gone is dropped. So is the second of two that now stand in the same place."""
    placed: dict[int, Mark] = {}
    for mark in marks:
        if (start := _place(answer, mark.text, mark.start)) is not None:
            placed.setdefault(start, mark)
    for index, (start, mark) in enumerate(sorted(placed.items())):
        yield asdict(mark) | {"claim_index": index, "start_char": start, "end_char": start + len(mark.text)}


def finding_rows(answer: str, findings: Iterable[Finding]) -> Iterator[dict[str, Any]]:
    """A finding whose quote is gone keeps its value, and becomes `unsourced`."""
    for index, finding in enumerate(findings):
        row = asdict(finding) | {"finding_index": index, "start_char": None, "end_char": None}
        if finding.quote and finding.start is not None:
            if (start := _place(answer, finding.quote, finding.start)) is None:
                row.update(evidence="unsourced", review="unsourced", quote=None, chunk_indices=[], domains=[])
            else:
                row.update(start_char=start, end_char=start + len(finding.quote))
        yield row


def _place(answer: str, text: str, start: int) -> int | None:
    """Where the text that began at `start` begins now. It looks backwards first, since parsers mostly remove text."""
    found = answer.rfind(text, 0, start + len(text))
    if found < 0:
        found = answer.find(text, start)
    return found if found >= 0 else None
