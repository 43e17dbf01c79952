"""Reads a generateContent response, in which any field may be missing or null."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from pipeline.core.records import Candidate, Reply
from pipeline.grounding.placement import Placer
from pipeline.grounding.rows import Source, link
from pipeline.providers.decode import Decoder
from pipeline.providers.faults import classify

_FILTERS = frozenset(
    {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "LANGUAGE", "ESCALATION"}
    | {"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"}
)
_COMPLETE = (None, "STOP", "FINISH_REASON_UNSPECIFIED")

Tokens = Annotated[int, Meta(ge=0, le=2**40)]


class _Wire(Struct, rename="camel", gc=False):
    pass


class _Part(_Wire):
    text: str | None = None
    thought: bool | None = None


class _Content(_Wire):
    parts: list[_Part | None] | None = None


class _Page(_Wire):
    uri: str | None = None
    title: str | None = None
    domain: str | None = None
    source_uri: str | None = None


class _Chunk(_Wire):
    web: _Page | None = None
    maps: _Page | None = None
    image: _Page | None = None
    retrieved_context: _Page | None = None


class _Segment(_Wire):
    text: str | None = None
    start_index: int | None = None
    end_index: int | None = None
    part_index: int | None = None


class _Support(_Wire):
    segment: _Segment | None = None
    grounding_chunk_indices: list[int | None] | None = None


class _EntryPoint(_Wire):
    rendered_content: str | None = None


class _Grounding(_Wire):
    web_search_queries: list[str | None] | None = None
    image_search_queries: list[str | None] | None = None
    grounding_chunks: list[_Chunk | None] | None = None
    grounding_supports: list[_Support | None] | None = None
    search_entry_point: _EntryPoint | None = None


class _Candidate(_Wire):
    content: _Content | None = None
    finish_reason: str | None = None
    grounding_metadata: _Grounding | None = None


class _Usage(_Wire):
    prompt_token_count: Tokens | None = None
    tool_use_prompt_token_count: Tokens | None = None
    candidates_token_count: Tokens | None = None
    thoughts_token_count: Tokens | None = None
    cached_content_token_count: Tokens | None = None
    service_tier: str | None = None
    traffic_type: str | None = None


class _Feedback(_Wire):
    block_reason: str | None = None


class _Response(_Wire):
    candidates: list[_Candidate | None] | None = None
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Usage | None = None
    model_version: str | None = None
    error: Any = None


_decode = Decoder(_Response)


def read_reply(body: bytes) -> Reply:
    response = _decode(body)
    candidates = [_candidate(each) for each in response.candidates or () if each]
    if response.prompt_feedback and response.prompt_feedback.block_reason and not candidates:
        candidates = [Candidate(finish_reason=response.prompt_feedback.block_reason, blocked=True)]
    usage = response.usage_metadata or _Usage()
    return Reply(
        candidates,
        model_version=response.model_version,
        input_tokens=(usage.prompt_token_count or 0) + (usage.tool_use_prompt_token_count or 0),
        output_tokens=usage.candidates_token_count or 0,
        thought_tokens=usage.thoughts_token_count or 0,
        cached_tokens=usage.cached_content_token_count or 0,
        searches=len({query for candidate in candidates for query in candidate.queries}),
        service_tier=usage.service_tier or usage.traffic_type,
        fault=classify(200, {}, body) if response.error and not candidates else None,
    )


def _candidate(wire: _Candidate) -> Candidate:
    parts = enumerate((wire.content and wire.content.parts) or ())
    placer = Placer({index: part.text for index, part in parts if part and part.text and not part.thought})
    reason = wire.finish_reason
    candidate = Candidate(placer.answer, reason, bool(placer.answer) and reason not in _COMPLETE, reason in _FILTERS)
    grounding = wire.grounding_metadata
    if grounding is None:
        return candidate
    queries = (grounding.web_search_queries or []) + (grounding.image_search_queries or [])
    candidate.queries = [query for query in queries if query and not query.isspace()]
    if grounding.search_entry_point:
        candidate.search_suggestions = grounding.search_entry_point.rendered_content
    sources = list(map(_source, grounding.grounding_chunks or ()))
    return link(candidate, sources, placer.place(grounding.grounding_supports or ()))


def _source(chunk: _Chunk | None) -> Source | None:
    if chunk is None:
        return None
    if (page := chunk.web) and (page.uri or page.title or page.domain):
        return "web", page.uri, page.title, page.domain, None
    for kind, page in (("maps", chunk.maps), ("image", chunk.image), ("retrieved_context", chunk.retrieved_context)):
        if page:
            return kind, page.uri or page.source_uri, page.title, page.domain, None
    return None
