"""The providers by name. Each is imported when first used."""

from functools import cache
from pkgutil import resolve_name

from pipeline.providers.base import Provider

PROVIDERS = {
    "gemini": "pipeline.providers.gemini:Gemini",
    "vertex": "pipeline.providers.vertex:Vertex",
    "chat": "pipeline.providers.chat:Chat",
    "openai": "pipeline.providers.openai:OpenAI",
    "anthropic": "pipeline.providers.anthropic:Anthropic",
}


@cache
def provider(name: str) -> Provider:
    found: Provider = resolve_name(PROVIDERS[name])()
    return found
