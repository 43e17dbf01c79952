"""OpenAI's two protocols: annotations mark inline links in characters. Perplexity and OpenRouter vary them."""

from collections.abc import Sequence
from typing import Any

from aiohttp import web

from pipeline.simulator.corpus import UNSEARCHED, Findings, Page
from pipeline.simulator.wire import Asked, Refusal, check_closed, subschemas

Json = dict[str, Any]

_ERRORS = {
    "bad_key": ("invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    "unknown_model": ("invalid_request_error", "model_not_found", "The model does not exist."),
    "bad_request": ("invalid_request_error", None, "The request could not be read."),
    "search_refused": ("invalid_request_error", None, "Web search options not supported with this model."),
    "throttled": ("rate_limit_error", "slow_down", "Too many requests."),
    "rate_limit": ("requests", "rate_limit_exceeded", "Rate limit reached on requests per min (RPM): Limit {}."),
    "daily_quota": ("requests", "rate_limit_exceeded", "Rate limit reached on requests per day (RPD): Limit {}."),
    "server_error": ("server_error", None, "The simulated model had an error."),
}


class _OpenAIErrors:
    def refuse(self, refusal: Refusal) -> web.Response:
        kind, code, message = _ERRORS[refusal.kind]
        message = message.format(refusal.limit)
        if refusal.delay:
            message += f" Please try again in {refusal.true_delay + 0.001:.3f}s."
        error = {"message": message, "type": kind, "param": None, "code": code}
        return web.json_response({"error": error}, status=refusal.status)


class ResponsesWire(_OpenAIErrors):
    """A model whose name starts with `perplexity/` speaks Perplexity's dialect."""

    def matches(self, path: str) -> bool:
        return path.endswith("/v1/responses") and "/v1/v1/" not in path

    def parse(self, path: str, body: dict[str, Any]) -> Asked:
        prompt = body["input"] if isinstance(body["input"], str) else body["input"][-1]["content"].strip()
        search = any(tool["type"] == "web_search" for tool in body.get("tools") or ())
        shape = body.get("text", {}).get("format", {})
        schema = _strict(shape) if shape.get("type") == "json_schema" else None
        if _is_perplexitys(body["model"]):
            schema = _response_format(body)
        return Asked(body["model"], prompt, body.get("instructions") or "", search, schema)

    def answer(self, asked: Asked, findings: Findings) -> web.Response:
        if _is_perplexitys(asked.model) and findings.stories:
            results = [{"id": number, **_result(page)} for number, page in enumerate(findings.pages, 1)]
            found = {"type": "search_results", "queries": findings.queries, "results": results}
            billed: Json = {"cost": {"total_cost": 0.006}, "tool_calls_details": {"search_web": {"invocation": 1}}}
            return self.say(asked, _numbered(findings), [found], **billed)
        text, links = _linked(findings)
        output: list[dict[str, Any]] = [
            {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": query}}
            for query in findings.queries
        ]
        return self.say(asked, text, output, links)

    def say(
        self, asked: Asked, text: str, searches: Sequence[Json] = (), links: Sequence[Json] = (), **billed: Any
    ) -> web.Response:
        part = {"type": "output_text", "text": text, "annotations": [{"type": "url_citation"} | each for each in links]}
        output = [*searches, {"type": "message", "role": "assistant", "status": "completed", "content": [part]}]
        usage = {"input_tokens": asked.tokens(), "output_tokens": len(text) // 4, **billed}
        response = {"object": "response", "status": "completed", "error": None, "model": asked.model}
        return web.json_response(response | {"output": output, "usage": usage})


class ChatWire(_OpenAIErrors):
    """The model's name picks the dialect: `sonar` is Perplexity's, and `vendor/model` is OpenRouter's."""

    def matches(self, path: str) -> bool:
        return path.endswith("/chat/completions") and "/v1/v1/" not in path

    def parse(self, path: str, body: dict[str, Any]) -> Asked:
        model, said = body["model"], {message["role"]: message["content"].strip() for message in body["messages"]}
        search = (
            "web_search_options" in body
            or any(tool["type"] == "openrouter:web_search" for tool in body.get("tools") or ())
            or any(plugin["id"] == "web" and plugin.get("enabled", True) for plugin in body.get("plugins") or ())
            or any(sign in model for sign in (":online", "-search-", "perplexity/"))
            or (model.startswith("sonar") and not body.get("disable_search"))
        )
        return Asked(model, said["user"], said.get("system", ""), search, _response_format(body))

    def answer(self, asked: Asked, findings: Findings) -> web.Response:
        response: Json = {}
        text, links = _linked(findings)
        if "sonar" in asked.model and findings.stories:
            text, links = _numbered(findings), []
            response["citations"] = [page.url for page in findings.pages]
            response["search_results"] = [_result(page) for page in findings.pages]
        elif "/" in asked.model:
            links = [each | {"start_index": 0, "end_index": 0} for each in links]
        return self.say(asked, text, links, **response)

    def say(self, asked: Asked, text: str, links: Sequence[Json] = (), **more: Any) -> web.Response:
        response = {"object": "chat.completion", "model": asked.model, **more}
        annotations = [{"type": "url_citation", "url_citation": each} for each in links]
        message = {"role": "assistant", "content": text, "refusal": None, "annotations": annotations}
        usage = {"prompt_tokens": asked.tokens(), "completion_tokens": len(text) // 4}
        reported = {"cost": 0.007 if asked.search else 0.0001} if "/" in asked.model else {}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response(response | {"choices": [choice], "usage": usage | reported})


def _is_perplexitys(model: str) -> bool:
    return model.startswith("perplexity/")


def _result(page: Page) -> Json:
    return {"url": page.url, "title": page.title, "date": str(page.published_on)}


def _numbered(findings: Findings) -> str:
    return "\n".join(f"* {story.text}{''.join(f'[{page + 1}]' for page in story.pages)}" for story in findings.stories)


def _response_format(body: Json) -> Json | None:
    shape = body.get("response_format", {})
    return _strict(shape["json_schema"]) if shape.get("type") == "json_schema" else None


def _strict(shape: Json) -> Json:
    """The schema, if strict mode takes it: it needs a name, and every property must be required."""
    schema: Json = shape["schema"]
    check_closed(schema)
    for each in subschemas(schema):
        if not shape["name"] or set(each.get("properties", ())) != set(each.get("required", ())):
            raise ValueError("every property must be required")
    return schema


def _linked(findings: Findings) -> tuple[str, list[dict[str, Any]]]:
    text, links = "", []
    for story in findings.stories:
        text += f"\n* {story.text}" if text else f"* {story.text}"
        for page in (findings.pages[index] for index in story.pages):
            url, start = f"{page.url}?utm_source=openai", len(text) + 1
            text += f" ([{page.domain}]({url}))"
            links.append({"url": url, "title": page.title, "start_index": start, "end_index": len(text)})
    return text or UNSEARCHED, links
