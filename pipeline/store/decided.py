"""Turns an answer's stored marks and findings into rows of `claims` and `findings`.

A newer parser may have changed the answer's text since they were decided. A published span is always its text.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

from msgspec.structs import asdict, replace

from pipeline.core.readings import Finding, Mark
from pipeline.core.records import Reply
from pipeline.grounding.claims import claims_of, says_nothing_new
from pipeline.grounding.markup import without_marks


def marks_in(reply: Reply, saved: list[Mark] | None, today: date) -> list[Mark]:
    """An answer's marks, placed in the text that it has now. With none saved, all its claims count as new.

    If the text has changed, it is split again, and each claim takes over the mark that had its words.
    """
    texts = dict(enumerate(candidate.text for candidate in reply.candidates))
    if saved is not None and all(_holds(mark, texts.get(mark.candidate, "")) for mark in saved):
        return saved
    same = {(mark.candidate, mark.text): mark for mark in saved or ()}
    marks = []
    for index, candidate in enumerate(reply.candidates):
        for claim in claims_of(candidate):
            # A claim may have been joined to text that is now removed, as in `</think>Prices rose.`
            words = without_marks(claim.text).strip()
            own = (mark for mark in reversed(saved or ()) if mark.candidate == index)
            around = (mark for mark in own if words in without_marks(mark.text))
            old = same.get((index, claim.text)) or next(around, None) or Mark(index, *claim, "new", today)
            marks.append(replace(old, start=claim.start, end=claim.end, text=claim.text, context=claim.context))
    return marks


def _holds(mark: Mark, text: str) -> bool:
    """Format 1 took providers' own marks for words, so its claims may start with one, or be nothing else."""
    words = without_marks(mark.text)
    return text[mark.start : mark.end] == mark.text and bool(words) and words == words.strip()


def is_quiet(answer: Mapping[str, Any]) -> bool:
    """Whether a news run's row of `answers` searched and found nothing new."""
    searched = answer["status"] == "grounded" or (answer["status"] == "ungrounded" and answer["query_count"] > 0)
    return searched and says_nothing_new(answer["answer"] or "")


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
