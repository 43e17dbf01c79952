"""OpenAI's Responses API with the web_search tool. Its annotations mark inline links, never claims."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pipeline.core.records import Candidate, Citation, Reply
from pipeline.core.settings import Engine
from pipeline.grounding.markers import Note, infer
from pipeline.grounding.rows import link
from pipeline.providers.base import Ask
from pipeline.providers.common import BearerProvider, Count, Pages, Wire, endpoint, present, with_generation
from pipeline.providers.decode import Decoder
from pipeline.providers.faults import classify, fault
from pipeline.providers.usage import Usage, counted_reply

OPENAI = "https://api.openai.com"


class _Page(Wire):
    url: str | None = None
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class _Part(Wire):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    annotations: list[_Page | None] | None = None


class _Action(Wire):
    type: str | None = None
    query: str | None = None
    queries: list[str | None] | None = None
    sources: list[_Page | None] | None = None


class _Item(Wire):
    type: str | None = None
    status: str | None = None
    phase: str | None = None
    content: list[_Part | None] | None = None
    action: _Action | None = None


class _Incomplete(Wire):
    reason: str | None = None


class _Requests(Wire):
    num_requests: Count | None = None


class _ToolUsage(Wire):
    web_search: _Requests | None = None


class _Response(Wire):
    output: list[_Item | None] | None = None
    status: str | None = None
    incomplete_details: _Incomplete | None = None
    model: str | None = None
    service_tier: str | None = None
    usage: Usage | None = None
    tool_usage: _ToolUsage | None = None
    error: Any = None


_decode = Decoder(_Response)


class OpenAI(BearerProvider):
    key_env = "OPENAI_API_KEY"
    vendor_domain = "openai.com"
    options: ClassVar[frozenset[str]] = frozenset({"service_tier", "thinking_level", "max_uses"})

    def url(self, engine: Engine) -> str:
        return endpoint(engine.base_url or OPENAI, "/responses")

    def body(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        body: dict[str, Any] = {"model": engine.model, "instructions": ask.instruction, "input": ask.prompt}
        body |= present(reasoning=present(effort=engine.thinking_level), service_tier=service_tier(engine))
        if ask.schema:
            body["text"] = {"format": {"type": "json_schema", **strict(ask.schema)}}
        if ask.search:
            body |= present(tools=[{"type": "web_search"}], max_tool_calls=engine.max_uses)
        return with_generation(engine, {"store": False}, body)

    def read(self, body: bytes, earlier: Sequence[bytes] = ()) -> Reply:
        response = _decode(body)
        items = [item for item in response.output or () if item]
        calls = [item for item in items if item.type == "web_search_call"]
        worked = [call for call in calls if call.status != "failed"]
        candidate = _candidate(response, items, [call.action for call in calls if call.action])
        billed = response.tool_usage and response.tool_usage.web_search and response.tool_usage.web_search.num_requests
        # Opening a page, or finding text in one, carries no fee.
        searches = billed or sum(not call.action or call.action.type in (None, "search") for call in worked)
        reply = counted_reply([candidate], response.usage, searches)
        reply.model_version, reply.service_tier = response.model, response.service_tier
        if response.error and not candidate.text:
            reply.fault = classify(200, {}, body)
        elif calls and not (worked or candidate.chunks or candidate.blocked):
            reply.fault = fault("search_error", "The web search failed.")
        return reply


def strict(schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": "reply", "strict": True, "schema": schema}


def service_tier(engine: Engine) -> str | None:
    return "default" if engine.service_tier == "standard" else engine.service_tier


def _candidate(response: _Response, items: list[_Item], actions: list[_Action]) -> Candidate:
    messages = [item for item in items if item.type == "message" and item.phase != "commentary"]
    parts = [part for message in messages for part in message.content or () if part]
    pages = Pages()
    citations: list[Citation] = []
    text = ""
    for part in parts:
        if not part.text:
            continue
        notes = [
            Note(pages.add(page.url, page.title), page.start_index or 0, page.end_index or 0)
            for page in part.annotations or ()
            if page and page.url
        ]
        for start, end, claim, placement, indices in infer(part.text, pages.indices, notes):
            if start is not None and end is not None:
                start, end = start + len(text), end + len(text)
            citations.append((start, end, claim, placement, indices))
        text += part.text

    refusal = "".join(part.refusal or "" for part in parts)
    reason = (response.incomplete_details and response.incomplete_details.reason) or response.status
    blocked = reason == "content_filter" or bool(refusal and not text)
    candidate = Candidate(text or refusal, reason, bool(text) and reason not in (None, "completed"), blocked)
    for action in actions:
        candidate.queries += [query for query in action.queries or [action.query] if query and not query.isspace()]
        for page in action.sources or ():
            if page and page.url:
                pages.add(page.url, page.title)
    return link(candidate, pages.sources, citations)
