"""Reads a chat completion. `[n]` is a marker only where the response comes with a numbered list of sources.

Gateways in front of Gemini often attach its grounding metadata. That is the complete record, so it wins over the
annotations that they derive from it.
"""

from typing import Any

from pipeline.core.records import Candidate, Reply
from pipeline.grounding.markers import Note, answer_in
from pipeline.providers import streams
from pipeline.providers.common import Pages, Wire, error_in, real_queries
from pipeline.providers.decode import Decoder
from pipeline.providers.gemini_reply import carried, restriction
from pipeline.providers.streams import INTERRUPTED, Json
from pipeline.providers.usage import Usage, counted_reply

_CUT_SHORT = ("length", "max_tokens", "MAX_TOKENS", "error", "tool_calls", INTERRUPTED)
_FILTERED = ("content_filter", "sensitive")
# The API's own limit. Each choice gets a copy of the response's list of sources.
_MOST_CHOICES = 128


class _Page(Wire):
    url: str | None = None
    title: str | None = None
    date: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class _Annotation(_Page):
    """Some gateways flatten it, as the Responses API does. The second type is OpenRouter's."""

    url_citation: _Page | None = None
    web_search_citation: _Page | None = None


class _Part(Wire):
    type: str | None = None
    text: str | None = None


class _Action(Wire):
    query: str | None = None
    queries: list[str | None] | None = None


class _Call(Wire):
    action: _Action | None = None


class _Carrier(Wire):
    """An object to which a gateway may have added Gemini's own fields. Each gateway has a place and a name for them."""

    vertex_ai_grounding_metadata: Json | list[Json | None] | None = None
    grounding_metadata: Json | list[Json | None] | None = None
    groundingMetadata: Json | list[Json | None] | None = None
    native_finish_reason: str | None = None
    web_search_calls: list[_Call | None] | None = None
    provider_specific_fields: "_Carrier | None" = None
    extra_content: "_Carrier | None" = None
    google: "_Carrier | None" = None


class _Message(_Carrier):
    content: str | list[_Part | None] | None = None
    refusal: str | None = None
    annotations: list[_Annotation | None] | None = None


class _Choice(_Carrier):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Response(_Carrier):
    choices: list[_Choice | None] | None = None
    citations: list[str | _Page | None] | None = None
    search_results: list[_Page | None] | None = None
    model: str | None = None
    service_tier: str | None = None
    usage: Usage | None = None
    error: Any = None


_decode = Decoder(_Response, streams.chat)


def read_reply(body: bytes) -> Reply:
    response = _decode(body)
    choices = [choice for choice in response.choices or () if choice][:_MOST_CHOICES]
    listed = _groundings(_carriers(response))
    # A gateway leaves out the entry of a choice that did not search, so a shorter list does not say whose each is.
    groundings = listed if len(listed) == len(choices) or len(choices) == 1 else []
    candidates = [_candidate(choice, response, groundings[n : n + 1]) for n, choice in enumerate(choices)]
    reply = counted_reply(candidates, response.usage, len({query for each in candidates for query in each.queries}))
    reply.model_version, reply.service_tier = response.model, response.service_tier
    if not any(each.text or each.blocked for each in candidates):
        error = response.error or next((choice.error for choice in choices if choice.error), None)
        reasons = (each.native_finish_reason for each in _carriers(*choices))
        reply.fault = error_in(error) if error else restriction([*reasons, *(each.finish_reason for each in choices)])
    return reply


def _carriers(*objects: _Carrier) -> list[_Carrier]:
    found = list(objects)
    for each in found:
        found += filter(None, (each.provider_specific_fields, each.extra_content, each.google))
    return found


def _groundings(carriers: list[_Carrier]) -> list[Json | None]:
    for each in carriers:
        if found := each.vertex_ai_grounding_metadata or each.grounding_metadata or each.groundingMetadata:
            return found if isinstance(found, list) else [found]
    return []


def _candidate(choice: _Choice, response: _Response, listed: list[Json | None]) -> Candidate:
    message = choice.message or _Message()
    content = message.content or ""
    if isinstance(content, str):
        parts = [content]
    else:
        parts = [part.text for part in content if part and part.text and part.type in (None, "text")]
    carriers = _carriers(choice, message)
    grounding = next(filter(None, [*listed, *_groundings(carriers)]), None)
    gemini = carried(parts, grounding) if grounding else None
    candidate = gemini if gemini and gemini.chunks else _annotated(parts, message, response)
    if gemini and not candidate.chunks:
        candidate = gemini
    elif gemini:
        candidate.queries, candidate.search_suggestions = gemini.queries, gemini.search_suggestions
    if not candidate.queries:
        actions = [call.action for each in carriers for call in each.web_search_calls or () if call and call.action]
        candidate.queries = real_queries(query for each in actions for query in each.queries or [each.query])
    reason = candidate.finish_reason = choice.finish_reason
    candidate.truncated = bool(candidate.text) and (reason in _CUT_SHORT or bool(choice.error or response.error))
    candidate.blocked = reason in _FILTERED or bool(message.refusal and not candidate.text)
    candidate.text = candidate.text or message.refusal or ""
    return candidate


def _annotated(parts: list[str], message: _Message, response: _Response) -> Candidate:
    annotated = [each.url_citation or each.web_search_citation or each for each in message.annotations or () if each]
    numbered: list[Any] = response.citations or response.search_results or []
    if not numbered and (response.model or "").startswith("perplexity/"):
        numbered = annotated
    pages = Pages()
    for page in numbered:
        if isinstance(page, _Page):
            pages.append(page.url, page.title, page.date)
        else:
            pages.append(page)
    for result in response.search_results or ():
        if result and result.url:
            pages.add(result.url, result.title, result.date)
    notes = [
        Note(pages.add(page.url, page.title), page.start_index or 0, page.end_index or 0)
        for page in annotated
        if page.url
    ]
    text, citations = answer_in(parts, pages.indices, notes, len(numbered))
    return pages.link(Candidate(text), citations)
