"""What the simulator needs of each protocol."""

from typing import Any, NamedTuple, Protocol

from aiohttp import web

from pipeline.simulator.corpus import Findings


class Asked(NamedTuple):
    model: str
    prompt: str
    instruction: str
    search: bool


class Refusal(NamedTuple):
    """An error, before it has a wire format.

    `kind` is `bad_key`, `unknown_model`, `bad_request`, `search_refused`, `throttled` (an unexplained 429),
    `rate_limit`, `daily_quota` or `server_error`.
    """

    kind: str
    status: int
    delay: float = 0
    limit: int = 0


class Wire(Protocol):
    def matches(self, path: str) -> bool: ...

    def parse(self, path: str, body: dict[str, Any]) -> Asked:
        """Raises LookupError, TypeError or ValueError for a request that the real service would refuse."""

    def answer(self, asked: Asked, findings: Findings) -> web.Response: ...

    def refuse(self, refusal: Refusal) -> web.Response: ...
