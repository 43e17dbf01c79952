"""What the simulator needs of each protocol."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from aiohttp import web

from pipeline.simulator.corpus import Findings


class Asked(NamedTuple):
    model: str
    prompt: str
    instruction: str
    search: bool
    schema: dict[str, Any] | None = None
    """None unless JSON is asked for."""

    def tokens(self) -> int:
        return len(self.prompt + self.instruction) // 4


class Refusal(NamedTuple):
    """An error, before it has a wire format.

    `kind` is `bad_key`, `unknown_model`, `bad_request`, `search_refused`, `throttled` (an unexplained 429),
    `rate_limit`, `daily_quota` or `server_error`.
    """

    kind: str
    status: int
    delay: float = 0
    limit: int = 0

    @property
    def true_delay(self) -> float:
        """Google states seconds even for a daily quota that is spent for hours. Other services state the hours."""
        return 7 * 3600 if self.kind == "daily_quota" else self.delay


class Wire(Protocol):
    def matches(self, path: str) -> bool: ...

    def parse(self, path: str, body: dict[str, Any]) -> Asked:
        """Raises LookupError, TypeError or ValueError for a request that the real service would refuse."""

    def answer(self, asked: Asked, findings: Findings) -> web.Response: ...

    def say(self, asked: Asked, text: str) -> web.Response:
        """An answer that is just this text, with no search."""

    def refuse(self, refusal: Refusal) -> web.Response: ...


def subschemas(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The schema and every schema within it."""
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for inner in [*named, *schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())]:
        yield from subschemas(inner)


def check_closed(schema: dict[str, Any]) -> None:
    """OpenAI and Anthropic take only a schema that is an object, in which no object allows further properties."""
    objects = [each for each in subschemas(schema) if "properties" in each or each.get("type") == "object"]
    if schema.get("type") != "object" or any(each.get("additionalProperties") is not False for each in objects):
        raise ValueError("every object must set additionalProperties to false")
