"""Joins claims to sources. No support row points at a chunk that does not exist."""

from collections.abc import Iterable, Sequence
from datetime import date

from pipeline.grounding.placement import Span
from pipeline.grounding.sources import locate
from pipeline.records import Candidate

Source = tuple[str, str | None, str | None, str | None, date | None]
"""kind, uri, title, domain (as the provider gave it), published_on"""
Citation = tuple[Span, str | None, Sequence[int | None]]
"""where the claim is, its text, and the indices of the sources that back it"""


def link(candidate: Candidate, sources: Sequence[Source | None], citations: Iterable[Citation]) -> Candidate:
    """Fills in the candidate's chunks and supports. A source that is None keeps its index and gets no row."""
    # The last claim that each source backs, or -1.
    backs: dict[int | None, int] = {index: -1 for index, source in enumerate(sources) if source}
    supports, chunks = candidate.supports, candidate.chunks
    for number, ((start, end, placement), text, indices) in enumerate(citations):
        sourced = False
        for index in indices:
            if index not in backs:
                candidate.invalid_indices += 1
            elif backs[index] != number:
                backs[index], sourced = number, True
                supports.append((number, index, start, end, text, placement))
        if not sourced:
            supports.append((number, None, start, end, text, placement))
    for index, source in enumerate(sources):
        if source:
            kind, uri, title, domain, published_on = source
            url, domain = locate(uri, title, domain)
            chunks.append((index, kind, uri, url, title, domain, backs[index] >= 0, published_on))
    return candidate
