"""Reads the Responses API of OpenAI, Perplexity, xAI or DeepSeek. Its annotations mark links, never claims."""

from contextlib import suppress
from typing import Any

from pipeline.core.records import Candidate, Citation, Reply
from pipeline.grounding.asides import narration
from pipeline.grounding.cutting import Cited, Span, remove, spans_of, spared
from pipeline.grounding.markers import Note, answer_in
from pipeline.providers import streams
from pipeline.providers.common import Count, Pages, Wire, error_in, real_queries
from pipeline.providers.decode import Decoder
from pipeline.providers.faults import fault
from pipeline.providers.usage import Usage, counted_reply

# DeepSeek adds this, with the id of the call, to its queries and to the addresses that it opens.
_CALL_ID = "ws_call_id="
_HIGHEST_MARKER = 999


class _Page(Wire):
    id: int | None = None
    url: str | None = None
    title: str | None = None
    date: str | None = None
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
    url: str | None = None
    sources: list[_Page | None] | None = None


class _Item(Wire):
    type: str | None = None
    status: str | None = None
    phase: str | None = None
    content: list[_Part | None] | None = None
    action: _Action | None = None
    # Perplexity's searches and fetched pages.
    queries: list[str | None] | None = None
    results: list[_Page | None] | None = None
    contents: list[_Page | None] | None = None
    # xAI's searches on X, whose query is in one of the last two, as JSON text.
    name: str | None = None
    arguments: str | None = None
    input: str | None = None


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


_decode = Decoder(_Response, streams.responses)
_decode_action = Decoder(_Action)


def read_reply(body: bytes) -> Reply:
    response = _decode(body)
    items = [item for item in response.output or () if item]
    calls = [item for item in items if _is_call(item)]
    worked = [call for call in calls if call.status != "failed"]
    candidate = _candidate(response, items)
    billed = response.tool_usage and response.tool_usage.web_search and response.tool_usage.web_search.num_requests
    # Opening a page, or finding text in one, carries no fee.
    searches = billed or sum(not call.action or call.action.type in (None, "search") for call in worked)
    reply = counted_reply([candidate], response.usage, searches)
    reply.model_version, reply.service_tier = response.model, response.service_tier
    if response.error and not candidate.text:
        reply.fault = error_in(response.error)
    elif calls and not (worked or candidate.chunks or candidate.blocked):
        reply.fault = fault("search_error", "The web search failed.")
    return reply


def _is_call(item: _Item) -> bool:
    on_x = item.type == "custom_tool_call" and (item.name or "").startswith("x_")
    return on_x or item.type in ("web_search_call", "x_search_call", "search_results")


def _candidate(response: _Response, items: list[_Item]) -> Candidate:
    reason = (response.incomplete_details and response.incomplete_details.reason) or response.status
    complete = reason in (None, "", "completed")
    parts = [part for item in items if item.type == "message" for part in item.content or () if part]
    pages = _numbered(items)
    numbered = len(pages.sources)
    for part in parts:
        _notes(part, pages)
    queries = [query for item in items for query in _consult(item, pages)]
    text, citations = _answer(items, pages, numbered, complete)
    refusal = "".join(part.refusal or "" for part in parts)
    blocked = reason == "content_filter" or bool(refusal and not text)
    candidate = Candidate(text or refusal, reason, bool(text) and not complete, blocked, queries)
    return pages.link(candidate, citations)


def _numbered(items: list[_Item]) -> Pages:
    """Perplexity's marker `[7]` names the result whose id is 7. An id that two pages share names neither."""
    by_id: dict[int, _Page | None] = {}
    for page in (page for item in items for page in item.results or () if item.type == "search_results"):
        if page and page.id and 0 < page.id <= _HIGHEST_MARKER:
            known = by_id.get(page.id, page)
            by_id[page.id] = known if known and known.url == page.url else None
    pages = Pages()
    for number in range(1, max(by_id, default=0) + 1):
        page = by_id.get(number) or _Page()
        pages.append(page.url, page.title, page.date)
    return pages


def _notes(part: _Part, pages: Pages) -> list[Note]:
    return [
        Note(pages.add(page.url, page.title), page.start_index or 0, page.end_index or 0)
        for page in part.annotations or ()
        if page and page.url
    ]


def _consult(item: _Item, pages: Pages) -> list[str]:
    """Adds the pages that a tool found or opened, and gives its queries."""
    if not _is_call(item) and item.type != "fetch_url_results":
        return []
    action = item.action or _Action()
    if not item.action and (arguments := item.arguments or item.input):
        with suppress(ValueError):
            action = _decode_action(arguments.encode())
    for page in [*(action.sources or ()), *(item.results or ()), *(item.contents or ())]:
        if page and page.url:
            pages.add(page.url, page.title, page.date)
    if action.url and item.status != "failed":
        pages.add(action.url.partition(f"#{_CALL_ID}")[0])
    queries = item.queries or action.queries or [action.query]
    return [query for query in real_queries(queries) if not query.startswith(_CALL_ID)]


def _answer(items: list[_Item], pages: Pages, numbered: int, complete: bool) -> tuple[str, list[Citation]]:
    pieces: list[str] = []
    citations: list[Citation] = []
    backed: list[Span] = []
    cuts: list[Span] = []
    searches: list[int] = []
    found_before: list[Citation] = []
    size = 0
    for item in items:
        if _is_call(item):
            searches.append(size)
        if item.type != "message":
            continue
        cuts.append((size, size))
        for part in item.content or ():
            if not part or not part.text or (item.phase == "commentary" and not part.annotations):
                continue
            notes = _notes(part, pages)
            text, found = answer_in([part.text], pages.indices, notes, numbered)
            # A message is sometimes sent twice, annotations and all.
            if not text or (pieces and text == pieces[-1] and (not found or found == found_before)):
                continue
            found_before = found
            citations += [_shifted(citation, size) for citation in found]
            if notes or found or item.phase == "final_answer":
                backed.append((size, size + len(text)))
            pieces.append(text)
            size += len(text)
    text = "".join(pieces)
    cuts += narration(text, searches, Cited(text, backed), complete)
    return remove(text, spared(text, cuts, Cited(text, spans_of(citations))), citations)


def _shifted(citation: Citation, by: int) -> Citation:
    start, end, claim, placement, indices = citation
    return citation if start is None or end is None else (start + by, end + by, claim, placement, indices)
