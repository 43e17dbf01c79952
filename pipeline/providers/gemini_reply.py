"""Reads a generateContent response, in which any field may be missing or null."""

import re
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

from msgspec import Struct

from pipeline.core.faults import Fault
from pipeline.core.records import Candidate, Citation, Reply
from pipeline.grounding.asides import copies, may_hold_reasoning, reasoning
from pipeline.grounding.cutting import Cited, Span, remove, spans_of, spared
from pipeline.grounding.placement import Placer
from pipeline.grounding.rows import Source, link
from pipeline.providers import streams
from pipeline.providers.common import Count, Pages, error_in, real_queries
from pipeline.providers.decode import Decoder
from pipeline.providers.faults import fault

_FILTERS = frozenset(
    {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "LANGUAGE", "ESCALATION"}
    | {"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"}
)
_COMPLETE = (None, "STOP", "FINISH_REASON_UNSPECIFIED")

_UNDERSCORED = re.compile(r"_([a-z])")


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


class _Fetched(_Wire):
    url_metadata: list[Any] | None = None


class _Candidate(_Wire):
    content: _Content | None = None
    finish_reason: str | None = None
    grounding_metadata: _Grounding | None = None
    url_context_metadata: _Fetched | None = None


class _Usage(_Wire):
    prompt_token_count: Count | None = None
    tool_use_prompt_token_count: Count | None = None
    candidates_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    cached_content_token_count: Count | None = None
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


_decode = Decoder(_Response, streams.gemini)
_decode_grounding = Decoder(_Grounding)
_UNGROUNDED = _Grounding()


def read_reply(body: bytes) -> Reply:
    response = _decode(body)
    candidates = [_candidate(each) for each in response.candidates or () if each]
    if response.prompt_feedback and response.prompt_feedback.block_reason and not candidates:
        candidates = [Candidate(finish_reason=response.prompt_feedback.block_reason, blocked=True)]
    usage = response.usage_metadata or _Usage()
    retrieved = usage.tool_use_prompt_token_count or 0
    reply = Reply(
        candidates,
        model_version=response.model_version,
        input_tokens=(usage.prompt_token_count or 0) + retrieved,
        output_tokens=usage.candidates_token_count or 0,
        thought_tokens=usage.thoughts_token_count or 0,
        cached_tokens=usage.cached_content_token_count or 0,
        searches=len({query for candidate in candidates for query in candidate.queries}),
        service_tier=usage.service_tier or usage.traffic_type,
    )
    if retrieved or not reply.searches:
        _settle_tools(reply, response, retrieved)
    if not (candidates and candidates[0].text):
        reply.fault = (
            error_in(response.error) if response.error else restriction(each.finish_reason for each in candidates)
        )
    return reply


def restriction(finish_reasons: Iterable[str | None]) -> Fault | None:
    """Google reports a disabled account in a 200, as the reason why each answer is empty."""
    if "PUP_LIMITED_DISABLED" in finish_reasons:
        return fault("permission", "Google has disabled this account for Gemini (PUP_LIMITED_DISABLED).")
    return None


def carried(text_parts: list[str], metadata: dict[str, Any]) -> Candidate:
    """The answer of another protocol, to which a gateway has attached Gemini's grounding metadata."""
    if any("_" in name for name in metadata):
        metadata = _in_camel_case(metadata)
    return _grounded(dict(enumerate(text_parts)), _decode_grounding.convert(metadata))


def _in_camel_case(value: Any, depth: int = 4) -> Any:
    """Gateways that are built on Google's Python SDK write its names in snake case."""
    if isinstance(value, list) and depth:
        return [_in_camel_case(each, depth - 1) for each in value]
    if isinstance(value, dict) and depth:
        names = (_UNDERSCORED.sub(lambda found: found[1].upper(), name) for name in value)
        return {name: _in_camel_case(each, depth - 1) for name, each in zip(names, value.values(), strict=True)}
    return value


def _settle_tools(reply: Reply, response: _Response, retrieved: int) -> None:
    """What search retrieves is free. Fetched pages and files are billed, and the count does not tell them apart."""
    for each in response.candidates or ():
        if each and each.url_context_metadata and each.url_context_metadata.url_metadata:
            return
    kinds = {chunk[1] for candidate in reply.candidates for chunk in candidate.chunks}
    if not reply.searches and "web" in kinds:
        reply.searches, reply.uncounted = 1, True
    if reply.searches and "retrieved_context" not in kinds:
        reply.free_tokens = retrieved


def _candidate(wire: _Candidate) -> Candidate:
    parts = enumerate((wire.content and wire.content.parts) or ())
    texts = {index: part.text for index, part in parts if part and part.text and not part.thought}
    candidate = _grounded(texts, wire.grounding_metadata or _UNGROUNDED)
    reason = candidate.finish_reason = wire.finish_reason
    if reason not in _COMPLETE:
        candidate.truncated, candidate.blocked = bool(candidate.text), reason in _FILTERS
    return candidate


def _grounded(parts: Mapping[int, str], grounding: _Grounding) -> Candidate:
    placer = Placer(parts)
    text, citations = placer.answer, placer.place(grounding.grounding_supports or ())
    if (doubled := copies(list(parts.values()))) or may_hold_reasoning(text):
        text, citations = _answer_alone(text, doubled, citations, grounding.grounding_supports or [])
    queries = (grounding.web_search_queries or []) + (grounding.image_search_queries or [])
    candidate = Candidate(text, queries=real_queries(queries))
    if grounding.search_entry_point:
        candidate.search_suggestions = grounding.search_entry_point.rendered_content
    if not (grounding.grounding_chunks or citations):
        # Without a search, a redirect link in the text is one that the model made up.
        return Pages().link(candidate, citations) if candidate.queries else candidate
    return link(candidate, list(map(_source, grounding.grounding_chunks or ())), citations)


def _answer_alone(
    text: str, doubled: list[Span], citations: list[Citation], supports: list[_Support | None]
) -> tuple[str, list[Citation]]:
    """Removes reasoning and copies. A citation in them goes to its text in the answer, or else keeps its sentence."""
    cuts = sorted([*doubled, *reasoning(text, Cited(text, spans_of(citations)))])
    if not cuts:
        return text, citations
    dropped = Cited(text, cuts)
    elsewhere = Placer({0: remove(text, cuts)[0]}).place(supports)
    stays = [
        start is not None and end is not None and (other[0] is None or not dropped.within(start, end))
        for (start, end, *_), other in zip(citations, elsewhere, strict=True)
    ]
    staying = Cited(text, spans_of(compress(citations, stays)))
    text, moved = remove(text, spared(text, cuts, staying), citations)
    again = Placer({0: text}).place(supports)
    return text, [old if stay else new for old, new, stay in zip(moved, again, stays, strict=True)]


def _source(chunk: _Chunk | None) -> Source | None:
    if chunk is None:
        return None
    if (page := chunk.web) and (page.uri or page.title or page.domain):
        return "web", page.uri, page.title, page.domain, None
    for kind, page in (("maps", chunk.maps), ("image", chunk.image), ("retrieved_context", chunk.retrieved_context)):
        if page:
            return kind, page.uri or page.source_uri, page.title, page.domain, None
    return None
