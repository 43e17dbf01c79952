"""The Responses API with its web search tool: at OpenAI, Perplexity, xAI, DeepSeek or a gateway."""

from collections.abc import Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

from pipeline.core.errors import InputError
from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.providers.base import Ask
from pipeline.providers.common import BearerProvider, endpoint, present, with_generation
from pipeline.providers.openai_reply import read_reply

OPENAI = "https://api.openai.com"
PERPLEXITY = "https://api.perplexity.ai"
# Perplexity adds no annotations, so its answers are tied to their sources only if the model writes markers.
_CITE_BY_ID = "After each sentence that rests on a search result, put that result's id in brackets, like [1]."
# These list their sources unasked or not at all, and are not known to take `include`.
_NO_INCLUDE = ("grok", "deepseek", "qwen")


class OpenAI(BearerProvider):
    key_env = "OPENAI_API_KEY"
    vendor_domain = "openai.com"
    options: ClassVar[frozenset[str]] = frozenset(
        {"preset", "service_tier", "thinking_level", "exclude_domains", "max_uses"}
    )

    def url(self, engine: Engine) -> str:
        if engine.preset == "openrouter":
            raise InputError(f'{engine.label}: preset = "openrouter" is for `chat`. Write "chat:{engine.model}".')
        return endpoint(engine.base_url or (PERPLEXITY if _at_perplexity(engine) else OPENAI), "/responses")

    def body(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        body: dict[str, Any] = {"model": engine.model, "instructions": ask.instruction, "input": ask.prompt}
        body |= present(reasoning=present(effort=engine.thinking_level), service_tier=service_tier(engine))
        defaults: dict[str, Any] = {"store": False}
        if _at_perplexity(engine):
            return with_generation(engine, defaults, body | _perplexity(engine, ask))
        if engine.exclude_domains:
            raise InputError(f"{engine.label}: with `openai`, only Perplexity has `exclude_domains`. Remove it.")
        if ask.schema:
            body["text"] = {"format": {"type": "json_schema", **_strict(ask.schema)}}
        if ask.search:
            body |= present(tools=[{"type": "web_search"}], max_tool_calls=engine.max_uses)
            if not engine.model.lower().rpartition("/")[2].startswith(_NO_INCLUDE):
                # Other engines list every page that they consulted. OpenAI lists only the cited ones unless asked.
                defaults["include"] = ["web_search_call.action.sources"]
        return with_generation(engine, defaults, body)

    def read(self, body: bytes, earlier: Sequence[bytes] = ()) -> Reply:
        return read_reply(body)


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    return {"response_format": {"type": "json_schema", "json_schema": _strict(schema)}}


def service_tier(engine: Engine) -> str | None:
    return "default" if engine.service_tier == "standard" else engine.service_tier


def domain_filter(engine: Engine) -> dict[str, Any]:
    """Perplexity's way to say `exclude_domains`."""
    return present(search_domain_filter=[f"-{domain}" for domain in engine.exclude_domains])


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": "reply", "strict": True, "schema": schema}


def _at_perplexity(engine: Engine) -> bool:
    """Perplexity's own models imply its dialect at any gateway but OpenRouter, which translates."""
    host = urlsplit(engine.base_url or "").hostname
    own_model = engine.model.startswith("perplexity/") and host != "openrouter.ai"
    return engine.preset == "perplexity" or f"https://{host}" == PERPLEXITY or own_model


def _perplexity(engine: Engine, ask: Ask) -> dict[str, Any]:
    # Its models are named with their maker, and its own are often written without.
    body: dict[str, Any] = {"model": f"perplexity/{engine.model}" if engine.model.startswith("sonar") else engine.model}
    if ask.schema:
        body |= response_format(ask.schema)
    if ask.search:
        body |= {
            "instructions": f"{ask.instruction}\n\n{_CITE_BY_ID}",
            "tools": [{"type": "web_search", **present(filters=domain_filter(engine))}],
            # Left to choose, the model may answer without a search.
            "tool_choice": {"type": "web_search"},
            **present(max_steps=engine.max_uses),
        }
    return body
