"""Anthropic's Messages API: searches and their results are blocks, and each cited claim is a block of its own."""

import math
from typing import Any

from aiohttp import web

from pipeline.simulator.corpus import UNSEARCHED, Findings, Page
from pipeline.simulator.wire import Asked, Refusal, check_closed, subschemas

_ERRORS = {
    "bad_key": ("authentication_error", "invalid x-api-key"),
    "unknown_model": ("not_found_error", "model: not found"),
    "bad_request": ("invalid_request_error", "The request could not be read."),
    "search_refused": ("invalid_request_error", "Web search is not enabled for this organization."),
    "throttled": ("rate_limit_error", "Rate limited"),
    "rate_limit": ("rate_limit_error", "This request would exceed your rate limit of {:,} requests per minute."),
    "daily_quota": ("rate_limit_error", "This request would exceed your rate limit of {:,} requests per day."),
    "server_error": ("api_error", "The simulated model had an error."),
}
# The stated limit is 16, but a schema with exactly 16 has been recorded to fail too.
_MOST_UNIONS = 15
_BOUNDS = frozenset({"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems"})


class AnthropicWire:
    def matches(self, path: str) -> bool:
        return path.endswith("/v1/messages") and "/v1/v1/" not in path

    def parse(self, path: str, body: dict[str, Any]) -> Asked:
        if body["max_tokens"] < 1 or any(message["role"] == "system" for message in body["messages"]):
            raise ValueError("invalid request")
        search = any(tool["type"].startswith("web_search_") for tool in body.get("tools") or ())
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        if schema:
            _check_schema(schema)
        return Asked(body["model"], body["messages"][0]["content"].strip(), body.get("system") or "", search, schema)

    def answer(self, asked: Asked, findings: Findings) -> web.Response:
        content: list[dict[str, Any]] = []
        for number, query in enumerate(findings.queries):
            call, results = f"srvtoolu_{number}", [_result(page) for page in findings.pages]
            content.append({"type": "text", "text": "Now continuing:" if number else "I'll search for that."})
            content.append({"type": "server_tool_use", "id": call, "name": "web_search", "input": {"query": query}})
            content.append({"type": "web_search_tool_result", "tool_use_id": call, "content": results})
        for number, story in enumerate(findings.stories):
            citations = [
                {"type": "web_search_result_location", "url": page.url, "title": page.title, "cited_text": page.title}
                for page in (findings.pages[index] for index in story.pages)
            ]
            content.append({"type": "text", "text": "\n* " if number else "* "})
            content.append({"type": "text", "text": story.text, "citations": citations})
        if not findings.stories:
            content.append({"type": "text", "text": UNSEARCHED})
        return _message(asked, content, len(findings.queries))

    def say(self, asked: Asked, text: str) -> web.Response:
        return _message(asked, [{"type": "text", "text": text}], 0)

    def refuse(self, refusal: Refusal) -> web.Response:
        kind, message = _ERRORS[refusal.kind]
        status = refusal.status
        if status == 503:
            status, kind, message = 529, "overloaded_error", "Overloaded"
        return web.json_response(
            {"type": "error", "error": {"type": kind, "message": message.format(refusal.limit)}},
            status=status,
            headers={"retry-after": str(math.ceil(refusal.true_delay))} if refusal.delay else None,
        )


def _check_schema(schema: dict[str, Any]) -> None:
    check_closed(schema)
    parts = list(subschemas(schema))
    if sum("anyOf" in each or isinstance(each.get("type"), list) for each in parts) > _MOST_UNIONS:
        raise ValueError("too many parameters with union types")
    if any(_BOUNDS & each.keys() for each in parts):
        raise ValueError("bounds are not supported")


def _message(asked: Asked, content: list[dict[str, Any]], searches: int) -> web.Response:
    usage = {
        "input_tokens": asked.tokens(),
        "output_tokens": sum(len(block.get("text", "")) for block in content) // 4,
        "server_tool_use": {"web_search_requests": searches},
    }
    message = {"type": "message", "role": "assistant", "model": asked.model, "stop_reason": "end_turn"}
    return web.json_response(message | {"content": content, "usage": usage})


def _result(page: Page) -> dict[str, str]:
    day = page.published_on
    return {
        "type": "web_search_result",
        "url": page.url,
        "title": page.title,
        "page_age": f"{day:%B} {day.day}, {day:%Y}",
    }
