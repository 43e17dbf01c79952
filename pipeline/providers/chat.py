"""Chat Completions with search: at OpenAI, OpenRouter, Perplexity or a gateway."""

from collections.abc import Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

from pipeline.core.errors import InputError
from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.providers.base import Ask
from pipeline.providers.chat_reply import read_reply
from pipeline.providers.common import BearerProvider, endpoint, present, with_generation
from pipeline.providers.openai import OPENAI, PERPLEXITY, domain_filter, response_format, service_tier

_PRESETS = {
    "openrouter": "https://openrouter.ai/api/v1/chat/completions",
    "perplexity": f"{PERPLEXITY}/chat/completions",
}
_HOSTS = {urlsplit(url).hostname: name for name, url in _PRESETS.items()}


class Chat(BearerProvider):
    key_env = "OPENAI_API_KEY"
    vendor_domain = "openai.com"
    options: ClassVar[frozenset[str]] = frozenset(
        {"preset", "service_tier", "thinking_level", "exclude_domains", "max_uses"}
    )

    def url(self, engine: Engine) -> str:
        # Each preset's host has one right path, whatever was typed: Perplexity's has no /v1.
        preset = _HOSTS.get(urlsplit(engine.base_url).hostname) if engine.base_url else engine.preset
        return _PRESETS[preset] if preset else endpoint(engine.base_url or OPENAI, "/chat/completions")

    def body(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        host = urlsplit(self.url(engine)).hostname
        preset = engine.preset or _HOSTS.get(host)
        if engine.max_uses and preset != "openrouter":
            raise InputError(f'{engine.label}: with `chat`, only preset = "openrouter" has `max_uses`. Remove it.')
        if engine.exclude_domains and not preset:
            raise InputError(f"{engine.label}: with `chat`, `exclude_domains` needs a preset. Set one, or remove it.")
        body = {
            "model": engine.model if ask.search else engine.model.replace(":online", ""),
            "messages": [{"role": "system", "content": ask.instruction}, {"role": "user", "content": ask.prompt}],
            **present(reasoning_effort=engine.thinking_level, service_tier=service_tier(engine)),
        }
        if ask.schema:
            body |= response_format(ask.schema)
        if preset == "openrouter":
            body |= _openrouter(engine, ask.search)
        elif preset == "perplexity":
            body |= domain_filter(engine) if ask.search else {"disable_search": True}
        elif ask.search:
            body["web_search_options"] = {}
        # An OpenAI project may log by default. Other services refuse the field.
        return with_generation(engine, {"store": False} if host == urlsplit(OPENAI).hostname else {}, body)

    def always_searches(self, engine: Engine) -> bool:
        return "-search-" in f"{engine.model}-" or engine.model.startswith("perplexity/")

    def read(self, body: bytes, earlier: Sequence[bytes] = ()) -> Reply:
        return read_reply(body)


def _openrouter(engine: Engine, search: bool) -> dict[str, Any]:
    if not search:
        # An account can turn the plugin on for all its requests.
        return {"plugins": [{"id": "web", "enabled": False}]}
    if ":online" in engine.model or engine.model.startswith("perplexity/"):
        # These search by themselves, and may take no tools.
        plugin = present(exclude_domains=engine.exclude_domains, max_uses=engine.max_uses)
        return {"plugins": [{"id": "web", **plugin}]} if plugin else {}
    parameters = present(excluded_domains=engine.exclude_domains, max_uses=engine.max_uses)
    return {"tools": [{"type": "openrouter:web_search", **present(parameters=parameters)}]}
