"""The simulator's server: quotas, latency and faults, the same for every protocol. Time is the event loop's."""

import asyncio
import json
import math
import random
import re
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from statistics import NormalDist
from typing import Any, NamedTuple, Self

from aiohttp import web

from pipeline.core.hosts import SIMULATED_HEADER
from pipeline.simulator import corpus, facts, reader
from pipeline.simulator.anthropic import AnthropicWire
from pipeline.simulator.gemini import GeminiWire
from pipeline.simulator.openai import ChatWire, ResponsesWire
from pipeline.simulator.wire import Asked, Refusal, Wire

PROTOCOLS: list[Wire] = [GeminiWire(), ChatWire(), ResponsesWire(), AnthropicWire()]

FAULTS = ("500", "503", "504", "html", "reset", "cut", "hang")
# With the other faults the model does its work, and only the reply is lost.
_UNBILLED = ("500", "503", "html", "hang")
_REFUSALS = {
    refusal.kind: refusal
    for refusal in (
        Refusal("bad_key", 401),
        Refusal("unknown_model", 404),
        Refusal("bad_request", 400),
        Refusal("search_refused", 400),
        Refusal("throttled", 429),
        Refusal("daily_quota", 429, 36, 20),
    )
} | {"overloaded": Refusal("server_error", 503)}
# The real service answers half of its requests within 12 s, and 95% within 32 s. A log-normal tail fits that.
_TAIL = math.log(32 / 12) / NormalDist().inv_cdf(0.95)
_SLOW_SECONDS = 125
_DEAR_QUERIES = 30
# A reading's task, by a key that only its user turn has.
_TASKS = {"wanted": "extract", "today": "judge", "news": "rank"}


@dataclass
class Seen:
    """A request that the simulator received."""

    at: float
    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    model: str
    question: str
    search: bool
    number: int
    """How many requests for this question and model came before it."""
    prompt: str
    """The whole user turn."""
    task: str | None
    """`judge`, `rank` or `extract` if it is a reading."""
    outcome: str = "answered"
    billed: bytes | None = None
    """The reply that the service worked on and would charge for, whether or not the client ever got it."""


class Say(NamedTuple):
    """For a script: reply with just this text."""

    text: str


@dataclass
class Scenario:
    """How the service behaves. It may be changed while the simulator runs."""

    latency: float = 0
    """The mean, in seconds; each answer takes from half to one and a half times as long."""
    heavy_tail: bool = False
    """`latency` is the median instead, and one answer in twenty takes over 2.7 times as long."""
    slow_rate: float = 0
    """The share of questions that take 125 s and make 30 searches, each time that they are asked with search."""
    rpm: int | None = None
    sliding: bool = False
    """Whether the `rpm` window slides, or restarts every minute."""
    explained: bool = True
    """Whether a refusal for `rpm` names the quota and the delay."""
    capacity: int | None = None
    """Requests served at a time; the rest get an unexplained 429."""
    daily_quota: int | None = None
    search_quota: int | None = None
    """Requests with search that are served; later ones get an unexplained 429."""
    fault_rate: float = 0
    """The chance that a question's first or second request meets one of `FAULTS`."""
    overload_rate: float = 0
    """The chance of a 503 at once."""
    throttle_rate: float = 0
    """The chance of an unexplained 429 at once, whatever the load."""
    cut_rate: float = 0
    """The chance that the connection breaks when the work is done."""
    gateway_timeout_rate: float = 0
    """The chance of a 504 when the work is done."""
    outage: tuple[float, float] | None = None
    """From and until how many seconds after the first request every request gets a 503."""
    search_outage: tuple[float, float] | None = None
    """The same, for requests with search alone."""
    queries: int = 2
    dear_after: int | None = None
    """After this many requests with search, each answer makes 30 searches."""
    days_ahead: int = 0
    """News and facts are as they will be this many days after the request's date."""
    seed: int = 0
    script: Callable[[Seen], str | Say | web.Response | None] | None = None
    """Decides first: a response, a `Say`, one of `FAULTS`, a refusal's kind, `ungrounded`, or None for the usual."""


class Simulator:
    """`async with Simulator() as simulator:` serves at `simulator.url`."""

    def __init__(self, scenario: Scenario | None = None, port: int = 0, keep_requests: bool = True) -> None:
        self.scenario = scenario or Scenario()
        self.requests: list[Seen] = []
        self.url = ""
        self._port = port
        self._keep_requests = keep_requests
        self._random = random.Random(self.scenario.seed)
        self._asked: Counter[tuple[str, str]] = Counter()
        self._window: deque[float] = deque()
        self.busy = self._served = self._searched = 0
        self._first_at = math.inf

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._epoch = self._loop.time()
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        response = await self._respond(request)
        response.headers[SIMULATED_HEADER] = "true"
        return response

    async def _respond(self, request: web.BaseRequest) -> web.Response:
        wire = next((wire for wire in PROTOCOLS if wire.matches(request.path)), None)
        if wire is None or request.method != "POST":
            return web.Response(status=404, text="This is Citewell's simulator. Nothing is served at this path.")
        try:
            body = await request.json()
            asked = wire.parse(request.path, body)
        except (LookupError, TypeError, ValueError, AttributeError):
            return wire.refuse(Refusal("bad_request", 400))
        seen = self._see(request, body, asked)
        keys = sum(name in request.headers for name in ("Authorization", "x-goog-api-key", "x-api-key"))
        event = self._event(seen) if keys == 1 else "bad_key"
        if isinstance(event, web.Response):
            seen.outcome = "scripted"
            return event
        said, event = (event.text, None) if isinstance(event, Say) else (None, event)
        refusal = _REFUSALS[event] if event in _REFUSALS else self._admit(seen)
        if refusal:
            seen.outcome = event if event in _REFUSALS else refusal.kind
            return wire.refuse(refusal)
        seen.outcome = event or "answered"
        reply = self._reply(wire, asked, seen, event, said)
        if event not in _UNBILLED and isinstance(reply.body, bytes):
            seen.billed = reply.body
        self.busy += 1
        try:
            if seconds := self._seconds(seen):
                await asyncio.sleep(seconds)
        finally:
            self.busy -= 1
        return await _fail(event, wire, request) if event in FAULTS else reply

    def _reply(self, wire: Wire, asked: Asked, seen: Seen, event: str | None, said: str | None) -> web.Response:
        if said is not None or asked.schema:
            return wire.say(asked, _read(seen) if said is None else said)
        if event == "ungrounded" or not asked.search:
            return wire.answer(asked, corpus.NOTHING)
        scenario = self.scenario
        dear = self._is_slow(seen) or (scenario.dear_after is not None and self._searched > scenario.dear_after)
        day, queries = _day(asked) + timedelta(scenario.days_ahead), _DEAR_QUERIES if dear else scenario.queries
        found = facts.search(seen.question, asked.instruction, day, queries)
        return wire.answer(asked, found or corpus.search(seen.question, day, queries))

    def _is_slow(self, seen: Seen) -> bool:
        rate = self.scenario.slow_rate
        return bool(rate) and seen.search and random.Random(seen.question).random() < rate

    def _seconds(self, seen: Seen) -> float:
        scenario = self.scenario
        if self._is_slow(seen):
            return _SLOW_SECONDS
        if scenario.heavy_tail:
            return scenario.latency * self._random.lognormvariate(0, _TAIL)
        return scenario.latency and scenario.latency * self._random.uniform(0.5, 1.5)

    def _see(self, request: web.BaseRequest, body: dict[str, Any], asked: Asked) -> Seen:
        # What follows a blank line is context, such as the claims of earlier nights.
        question = asked.prompt.partition("\n\n")[0]
        at, number = self._loop.time() - self._epoch, self._asked[asked.model, question]
        task = next((task for key, task in _TASKS.items() if asked.schema and f'"{key}":' in asked.prompt), None)
        headers = dict(request.headers)
        seen = Seen(at, request.path, headers, body, asked.model, question, asked.search, number, asked.prompt, task)
        if self._keep_requests:
            self.requests.append(seen)
        if self._keep_requests or self.scenario.fault_rate:
            self._asked[asked.model, question] += 1
        return seen

    def _event(self, seen: Seen) -> str | Say | web.Response | None:
        scenario = self.scenario
        if scenario.script and (event := scenario.script(seen)) is not None:
            return event
        self._first_at = min(self._first_at, seen.at)
        for outage in (scenario.outage, scenario.search_outage if seen.search else None):
            if outage and outage[0] <= seen.at - self._first_at < outage[1]:
                return "overloaded"
        chances = {
            "overloaded": scenario.overload_rate,
            "throttled": scenario.throttle_rate,
            "reset": scenario.cut_rate,
            "504": scenario.gateway_timeout_rate,
        }
        for name, chance in chances.items():
            if chance and self._random.random() < chance:
                return name
        if seen.number < 2 and self._random.random() < scenario.fault_rate:
            return self._random.choice(FAULTS)
        return None

    def _admit(self, seen: Seen) -> Refusal | None:
        scenario = self.scenario
        if scenario.daily_quota is not None and self._served >= scenario.daily_quota:
            return Refusal("daily_quota", 429, 36, scenario.daily_quota)
        out_of_search = seen.search and scenario.search_quota is not None and self._searched >= scenario.search_quota
        if out_of_search or (scenario.capacity is not None and self.busy >= scenario.capacity):
            return Refusal("throttled", 429)
        if scenario.rpm is not None:
            start = seen.at - 60 if scenario.sliding else seen.at // 60 * 60
            while self._window and self._window[0] < start:
                self._window.popleft()
            if len(self._window) >= scenario.rpm:
                delay = (self._window[0] if scenario.sliding else start) + 60 - seen.at
                return Refusal("rate_limit" if scenario.explained else "throttled", 429, delay, scenario.rpm)
            self._window.append(seen.at)
        self._served += 1
        self._searched += seen.search
        return None


def _read(seen: Seen) -> str:
    if seen.task == "extract":
        return json.dumps(facts.reply(json.loads(seen.prompt)), ensure_ascii=False)
    return reader.reply(seen.prompt) if seen.task else "{}"


def _day(asked: Asked) -> date:
    """The run's date is the first in the instruction."""
    found = re.search(r"\d{4}-(0[1-9]|1[0-2])-\d\d", asked.instruction)
    return date.fromisoformat(found[0]) if found else datetime.now(UTC).date()


async def _fail(fault: str, wire: Wire, request: web.BaseRequest) -> web.Response:
    if fault == "html":
        return web.Response(status=502, content_type="text/html", text="<html><title>502 Bad Gateway</title></html>")
    if fault == "cut":
        return web.Response(content_type="application/json", text='{"candidates": [{"content": {"par')
    if fault == "hang":
        await asyncio.Future()
    if fault == "reset" and request.transport:
        request.transport.abort()
    if fault == "503":
        return wire.refuse(_REFUSALS["overloaded"])
    status, message = (504, "The upstream request timed out.") if fault == "504" else (500, "Internal error.")
    return web.json_response({"error": {"code": status, "message": message}}, status=status)
