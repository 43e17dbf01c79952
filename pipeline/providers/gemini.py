"""Gemini's generateContent, at Google or at a gateway."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar
from urllib.parse import quote

from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.providers.base import Ask, Provider
from pipeline.providers.gemini_reply import read_reply

# Google refuses a range of 24 hours or less.
_SHORTEST_RANGE = timedelta(hours=25)


class Gemini(Provider):
    key_env = "GEMINI_API_KEY"
    vendor_domain = "googleapis.com"
    options: ClassVar[frozenset[str]] = frozenset({"auth", "service_tier", "thinking_level", "url_context"})

    def url(self, engine: Engine) -> str:
        base = (engine.base_url or "https://generativelanguage.googleapis.com").rstrip("/")
        # Always v1beta: v1 refuses the search tool.
        origin = re.sub(r"(?<!/)(/v1(beta)?)+(/models)?$", "", base)
        return f"{origin}/v1beta/models/{quote(engine.model.removeprefix('models/'), safe='/')}:generateContent"

    def headers(self, engine: Engine, key: str, at_vendor: bool) -> dict[str, str]:
        if engine.auth == "google" or (engine.auth == "auto" and at_vendor):
            return {"x-goog-api-key": key}
        return {"Authorization": f"Bearer {key}"}

    def body(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        body: dict[str, Any] = {
            "contents": [{"role": "user", "parts": [{"text": ask.prompt}]}],
            "systemInstruction": {"parts": [{"text": ask.instruction}]},
        }
        if ask.search:
            body["tools"] = [{"google_search": self.search_tool(engine, ask)}]
            if engine.url_context:
                body["tools"].append({"url_context": {}})
        generation = dict(engine.generation)
        if engine.thinking_level:
            given = generation.pop("thinking_config", None) or generation.get("thinkingConfig")
            thinking = given if isinstance(given, dict) else {}
            generation["thinkingConfig"] = {**thinking, "thinkingLevel": engine.thinking_level}
        if ask.schema:
            generation |= {"responseMimeType": "application/json", "responseJsonSchema": ask.schema}
        if generation:
            body["generationConfig"] = generation
        if engine.service_tier:
            body["serviceTier"] = engine.service_tier
        return body

    def search_tool(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        if ask.window is None:
            return {}
        start, end = (moment.astimezone(UTC) for moment in ask.window)
        return {"timeRangeFilter": {"startTime": _stamp(min(start, end - _SHORTEST_RANGE)), "endTime": _stamp(end)}}

    def read(self, body: bytes, earlier: Sequence[bytes] = ()) -> Reply:
        return read_reply(body)


def _stamp(moment: datetime) -> str:
    """Whole seconds: Google refuses fractions."""
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
