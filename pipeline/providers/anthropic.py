"""Anthropic's Messages API with its web search tool. A citation covers exactly the text block that carries it."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pipeline.core.records import Candidate, Citation, Reply
from pipeline.core.settings import Engine
from pipeline.grounding.asides import narration, reasoning
from pipeline.grounding.cutting import Cited, remove, spans_of, spared
from pipeline.grounding.placement import unplaced
from pipeline.grounding.rows import link
from pipeline.providers import streams
from pipeline.providers.base import Ask
from pipeline.providers.common import BearerProvider, Count, Pages, Wire, endpoint, error_in, present, with_generation
from pipeline.providers.decode import Decoder
from pipeline.providers.faults import fault

# The API requires a limit, and thinking counts against it.
_MAX_TOKENS = 16_000
# Later versions of the tool filter results by running code, which not every model can.
_TOOL = {"type": "web_search_20250305", "name": "web_search"}
_COMPLETE = (None, "", "end_turn", "stop_sequence", "refusal")


class _Page(Wire):
    url: str | None = None
    title: str | None = None
    page_age: str | None = None


class _Failure(Wire):
    error_code: str | None = None


class _Input(Wire):
    query: str | None = None


class _Block(Wire):
    type: str | None = None
    text: str | None = None
    citations: list[_Page | None] | None = None
    name: str | None = None
    input: _Input | None = None
    content: list[_Page | None] | _Failure | None = None


class _Details(Wire):
    web_search_requests: Count | None = None
    thinking_tokens: Count | None = None


class _Usage(Wire):
    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count | None = None
    output_tokens_details: _Details | None = None
    server_tool_use: _Details | None = None


class _Response(Wire):
    content: list[_Block | None] | None = None
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    error: Any = None


_decode = Decoder(_Response, streams.anthropic)


class Anthropic(BearerProvider):
    key_env = "ANTHROPIC_API_KEY"
    vendor_domain = "anthropic.com"
    options: ClassVar[frozenset[str]] = frozenset({"auth", "thinking_level", "exclude_domains", "max_uses"})

    def url(self, engine: Engine) -> str:
        return endpoint(engine.base_url or "https://api.anthropic.com", "/messages")

    def headers(self, engine: Engine, key: str, at_vendor: bool) -> dict[str, str]:
        auth = super().headers(engine, key, at_vendor) if engine.auth == "bearer" else {"x-api-key": key}
        # The fields used here are the same in both versions, and a gateway may know only the older.
        return {**auth, "anthropic-version": "2026-10-21" if at_vendor else "2023-06-01"}

    def body(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        shape = ask.schema and {"type": "json_schema", "schema": ask.schema}
        body = {
            "model": engine.model,
            "messages": [{"role": "user", "content": ask.prompt}],
            **present(system=ask.instruction, output_config=present(effort=engine.thinking_level, format=shape)),
        }
        if ask.search:
            body["tools"] = [_TOOL | present(max_uses=engine.max_uses, blocked_domains=engine.exclude_domains)]
        return with_generation(engine, {"max_tokens": _MAX_TOKENS}, body)

    def follow_up(self, request: dict[str, Any], turns: Sequence[bytes]) -> dict[str, Any]:
        """The blocks go back untouched: the service checks their signatures and encrypted parts."""
        blocks = [block for turn in turns for block in _decode.document(turn).get("content") or ()]
        return {**request, "messages": [request["messages"][0], {"role": "assistant", "content": blocks}]}

    def read(self, body: bytes, earlier: Sequence[bytes] = ()) -> Reply:
        response = _decode(body)
        last = [block for block in response.content or () if block]
        blocks = [block for turn in earlier for block in _decode(turn).content or () if block] + last
        candidate = _candidate(blocks, response.stop_reason)
        usage = response.usage or _Usage()
        output, cached = usage.output_tokens or 0, usage.cache_read_input_tokens or 0
        thought = min((usage.output_tokens_details or _Details()).thinking_tokens or 0, output)
        searches = (usage.server_tool_use or _Details()).web_search_requests
        reply = Reply(
            [candidate],
            model_version=response.model,
            input_tokens=(usage.input_tokens or 0) + (usage.cache_creation_input_tokens or 0) + cached,
            output_tokens=output - thought,
            thought_tokens=thought,
            cached_tokens=cached,
            searches=sum(isinstance(each, list) for each in _results(last)) if searches is None else searches,
            paused=response.stop_reason == "pause_turn",
        )
        failures = {each.error_code or "unknown" for each in _results(blocks) if isinstance(each, _Failure)}
        failures.discard("max_uses_exceeded")
        if response.error and not candidate.text:
            reply.fault = error_in(response.error)
        elif response.stop_reason == "schema_enforcement_failed":
            reply.fault = fault("bad_response", "The model could not follow the schema.")
        elif failures and not (candidate.chunks or candidate.blocked):
            # Even when paused: every retry would otherwise go on from the failed search.
            reply.fault = fault("search_error", f"The web search failed: {', '.join(sorted(failures))}.")
        return reply


def _results(blocks: list[_Block]) -> list[list[_Page | None] | _Failure | None]:
    return [block.content for block in blocks if block.type == "web_search_tool_result"]


def _candidate(blocks: list[_Block], reason: str | None) -> Candidate:
    pages = Pages()
    for result in _results(blocks):
        for page in result if isinstance(result, list) else ():
            if page and page.url:
                pages.add(page.url, page.title, page.page_age)
    citations: list[Citation] = []
    queries, pieces, searches, size = [], [], [], 0
    for block in blocks:
        if block.name == "web_search" and block.input and block.input.query and not block.input.query.isspace():
            queries.append(block.input.query)
        if (block.type or "").endswith(("tool_use", "tool_result")):
            searches.append(size)
        if block.type != "text" or not block.text:
            continue
        if indices := [pages.add(page.url, page.title) for page in block.citations or () if page and page.url]:
            placed = (size, size + len(block.text), block.text, "exact", indices)
            citations.append(unplaced(indices) if block.text.isspace() else placed)
        pieces.append(block.text)
        size += len(block.text)
    text = "".join(pieces)
    cited = Cited(text, spans_of(citations))
    cuts = [*narration(text, searches, cited, reason in _COMPLETE), *reasoning(text, cited)]
    text, citations = remove(text, spared(text, cuts, cited), citations)
    truncated = reason == "pause_turn" or (bool(text) and reason not in _COMPLETE)
    return link(Candidate(text, reason, truncated, reason == "refusal", queries), pages.sources, citations)
