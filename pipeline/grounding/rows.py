"""Joins claims to sources. No support row points at a chunk that does not exist."""

from collections.abc import Sequence
from datetime import date
from itertools import chain

from pipeline.core.records import Candidate, Citation
from pipeline.grounding.sources import locate

Source = tuple[str, str | None, str | None, str | None, date | None]
"""kind, uri, title, domain (as the provider gave it), published_on"""


def link(candidate: Candidate, sources: Sequence[Source | None], citations: list[Citation]) -> Candidate:
    """Fills in the candidate's chunks and citations. A source that is None keeps its index and gets no row.

    A citation keeps each valid index once. If it has none, it gets one None.
    """
    backing = [citation[4] for citation in citations]
    named = list(chain.from_iterable(backing))
    cited, known = set(named), set()
    for index, source in enumerate(sources):
        if source:
            kind, uri, title, domain, published_on = source
            url, domain = locate(uri, title, domain)
            candidate.chunks.append((index, kind, uri, url, title, domain, index in cited, published_on))
            known.add(index)
    if not (cited <= known and all(backing) and sum(map(len, map(set, backing))) == len(named)):
        candidate.invalid_indices = sum(index not in known for index in named)
        citations = [
            (start, end, text, placement, [index for index in dict.fromkeys(indices) if index in known] or [None])
            for start, end, text, placement, indices in citations
        ]
    candidate.citations = citations
    return candidate
