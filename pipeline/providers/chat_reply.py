"""Reads a chat completion. `[n]` is a marker only where the response comes with a numbered list of sources."""

from typing import Any

import msgspec

from pipeline.core.records import Candidate, Reply
from pipeline.grounding.markers import Note, infer
from pipeline.grounding.rows import link
from pipeline.providers.common import Pages, Wire
from pipeline.providers.decode import Decoder
from pipeline.providers.faults import classify
from pipeline.providers.usage import Usage, counted_reply


class _Page(Wire):
    url: str | None = None
    title: str | None = None
    date: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class _Annotation(_Page):
    """Some gateways flatten it, as the Responses API does."""

    url_citation: _Page | None = None


class _Part(Wire):
    type: str | None = None
    text: str | None = None


class _Message(Wire):
    content: str | list[_Part | None] | None = None
    refusal: str | None = None
    annotations: list[_Annotation | None] | None = None


class _Choice(Wire):
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Response(Wire):
    choices: list[_Choice | None] | None = None
    citations: list[str | _Page | None] | None = None
    search_results: list[_Page | None] | None = None
    model: str | None = None
    service_tier: str | None = None
    usage: Usage | None = None
    error: Any = None


_decode = Decoder(_Response)


def read_reply(body: bytes) -> Reply:
    response = _decode(body)
    choices = [choice for choice in response.choices or () if choice]
    candidates = [_candidate(choice, response) for choice in choices]
    reply = counted_reply(candidates, response.usage, int(any(each.chunks for each in candidates)))
    reply.model_version, reply.service_tier = response.model, response.service_tier
    error = response.error or next((choice.error for choice in choices if choice.error), None)
    if error and not any(each.text or each.blocked for each in candidates):
        reply.fault = classify(200, {}, msgspec.json.encode({"error": error}))
    return reply


def _candidate(choice: _Choice, response: _Response) -> Candidate:
    message = choice.message or _Message()
    content = message.content or ""
    if not isinstance(content, str):
        content = "".join(part.text for part in content if part and part.text and part.type in (None, "text"))
    reason = choice.finish_reason
    truncated = bool(content) and (reason in ("length", "error", "tool_calls") or bool(choice.error))
    blocked = reason == "content_filter" or bool(message.refusal and not content)
    candidate = Candidate(content or message.refusal or "", reason, truncated, blocked)

    annotated = [each.url_citation or each for each in message.annotations or () if each]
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
    if not pages.sources:
        return candidate
    return link(candidate, pages.sources, infer(content, pages.indices, notes, bool(numbered)))
