"""generateContent as Google speaks it: byte offsets, zero values left out, redirect links, structured errors."""

import hashlib
import html
import re
from datetime import datetime, timedelta
from typing import Any

from aiohttp import web

from pipeline.simulator.corpus import UNSEARCHED, Findings
from pipeline.simulator.wire import Asked, Refusal

_PATH = re.compile(r"(?:/v1beta|/publishers/google)/models/(.+):generateContent$")
_ERRORS = {
    "bad_key": ("INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    "unknown_model": ("NOT_FOUND", "This model is no longer available to new users."),
    "bad_request": ("INVALID_ARGUMENT", "Request contains an invalid argument."),
    "search_refused": ("INVALID_ARGUMENT", "Search as tool is not enabled for this model"),
    "throttled": ("RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
    "rate_limit": ("RESOURCE_EXHAUSTED", "You exceeded your current quota."),
    "daily_quota": ("RESOURCE_EXHAUSTED", "You exceeded your current quota."),
    "server_error": ("UNAVAILABLE", "The simulated model is overloaded."),
}
_QUOTAS = {
    "rate_limit": "GenerateRequestsPerMinutePerProjectPerModel",
    "daily_quota": "GenerateRequestsPerDayPerProjectPerModel",
}
_CHIP_STYLE = (
    "<style>body{margin:0}.chip{display:inline-block;margin:4px 6px 4px 0;padding:5px 14px;border:1px solid #8886;"
    "border-radius:16px;color:#777;font:14px sans-serif;text-decoration:none}.carousel{white-space:nowrap}</style>"
)


class GeminiWire:
    def matches(self, path: str) -> bool:
        return bool(_PATH.search(path)) and "/v1/v1beta/" not in path

    def parse(self, path: str, body: dict[str, Any]) -> Asked:
        tools = [tool.get("google_search", tool.get("googleSearch")) for tool in body.get("tools") or ()]
        for tool in tools:
            if tool and (window := tool.get("timeRangeFilter")):
                start, end = (datetime.fromisoformat(window[end]) for end in ("startTime", "endTime"))
                if start.microsecond or end.microsecond or end - start <= timedelta(hours=24):
                    raise ValueError("invalid time range")
        instruction = body.get("systemInstruction") or {"parts": []}
        generation = body.get("generationConfig") or {}
        schema = generation.get("responseJsonSchema")
        if schema and (generation["responseMimeType"] != "application/json" or "responseSchema" in generation):
            raise ValueError("a schema needs the JSON type, and excludes the older kind of schema")
        return Asked(
            _PATH.findall(path)[0],
            "".join(part["text"] for part in body["contents"][-1]["parts"]),
            "".join(part["text"] for part in instruction["parts"]),
            any(tool is not None for tool in tools),
            schema,
        )

    def answer(self, asked: Asked, findings: Findings) -> web.Response:
        text, supports = "", []
        for story in findings.stories:
            text += "\n* " if text else "* "
            start = len(text.encode())
            text += story.text
            segment = {"startIndex": start, "endIndex": len(text.encode()), "text": story.text}
            supports.append({"segment": segment, "groundingChunkIndices": story.pages})
        if not findings.stories:
            return self.say(asked, UNSEARCHED)
        chips = "".join(
            f'<a class="chip" href="https://search.example/">{html.escape(query)}</a>' for query in findings.queries
        )
        grounding = {
            "webSearchQueries": findings.queries,
            "searchEntryPoint": {"renderedContent": f'{_CHIP_STYLE}<div class="carousel">{chips}</div>'},
            "groundingChunks": [
                {"web": {"uri": _redirect(page.url + asked.instruction), "title": page.domain}}
                for page in findings.pages
            ],
            "groundingSupports": supports,
        }
        return self.say(asked, text, groundingMetadata=grounding)

    def say(self, asked: Asked, text: str, **more: Any) -> web.Response:
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP", **more}
        usage = {"promptTokenCount": asked.tokens(), "candidatesTokenCount": len(text) // 4}
        usage["totalTokenCount"] = sum(usage.values())
        return web.json_response({"candidates": [candidate], "usageMetadata": usage, "modelVersion": asked.model})

    def refuse(self, refusal: Refusal) -> web.Response:
        status, message = _ERRORS[refusal.kind]
        error: dict[str, Any] = {"code": refusal.status, "message": message, "status": status}
        if refusal.kind in _QUOTAS:
            violation = {"quotaId": _QUOTAS[refusal.kind], "quotaValue": str(refusal.limit)}
            error["details"] = [
                {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
                {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{int(refusal.delay)}s"},
            ]
        return web.json_response({"error": error}, status=refusal.status)


def _redirect(page: str) -> str:
    """Like Google's, the link hides the page and differs from day to day."""
    return f"https://search.example/grounding-api-redirect/{hashlib.sha256(page.encode()).hexdigest()}"
