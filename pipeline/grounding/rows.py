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
    known = {index for index, source in enumerate(sources) if source}
    cited: set[int | None] = set()
    supports = candidate.supports
    for number, ((start, end, placement), text, indices) in enumerate(citations):
        if len(indices) != 1 or indices[0] not in known:
            valid = [index for index in indices if index in known]
            candidate.invalid_indices += len(indices) - len(valid)
            indices = list(dict.fromkeys(valid)) or [None]
        cited.update(indices)
        for index in indices:
            supports.append((number, index, start, end, text, placement))
    for index, source in enumerate(sources):
        if source:
            kind, uri, title, domain, published_on = source
            url, domain = locate(uri, title, domain)
            candidate.chunks.append((index, kind, uri, url, title, domain, index in cited, published_on))
    return candidate
