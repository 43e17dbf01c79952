"""One attempt, from its ticket to its commit. A slot is free again only when the response is on disk."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from pipeline.core.faults import Action, Fault
from pipeline.core.records import Reply
from pipeline.core.settings import Engine, RunInfo
from pipeline.providers import prompts, provider
from pipeline.providers.faults import fault
from pipeline.providers.prices import Prices
from pipeline.providers.templates import fill, template
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Gate, Line, Stopped, Ticket
from pipeline.sending.transport import Exchange, Transport
from pipeline.store.ledger import Attempt, Ledger, Record
from pipeline.store.publish import Publisher
from pipeline.store.todo import Item
from pipeline.store.writer import Writer

_MOST_TURNS = 5
_INTERRUPTED = Exchange(
    fault=Fault("interrupted", Action.STOP, "The run was interrupted before the answer came"), maybe_billed=True
)

React = Callable[[Exchange, Ticket, bool, bool], None]


@dataclass
class Shared:
    """What all the lanes of one invocation have in common."""

    run: RunInfo
    ledger: Ledger
    writer: Writer
    publisher: Publisher
    gate: Gate
    check_kind: Callable[[Exchange], Fault | None]
    """A fault if the exchange is simulated and the store real, or the other way round."""


class Sender:
    def __init__(
        self, shared: Shared, engine: Engine, endpoint: Endpoint, transport: Transport, line: Line, react: React
    ) -> None:
        """`react` hears of each exchange before its commit."""
        self._shared = shared
        self._engine = engine
        self._url = endpoint.url
        self.transport = transport
        self._line = line
        self._react = react
        self._prices = Prices(engine.model, shared.run.settings.prices, engine.service_tier)
        self._clock = asyncio.get_running_loop().time
        self._templates: dict[tuple[bool, bool], tuple[int, bytes]] = {}

    async def prepare(self) -> None:
        """Saves the usual requests before the first ticket, so that a ticket is used at once."""
        for search in (True, False):
            for probe in (True, False):
                body = template(self._engine, self._shared.run, search, probe)
                self._templates[search, probe] = await self._save(body), body

    async def _save(self, body: bytes) -> int:
        return await self._shared.writer.call(self._shared.ledger.save_request, self._url, body)

    async def send(self, item: Item, ticket: Ticket, search: bool, probe: bool, cause: Fault | None) -> Fault | None:
        """`cause` is why search was given up."""
        if self._line.closed:
            self._shared.gate.leave(self._line, ticket, sent=False)
            raise Stopped
        request, body = self._templates[search, probe]
        prompt = (prompts.SEARCH_PROBE if search else prompts.PLAIN_PROBE) if probe else item.prompt
        body = fill(body, prompt or item.question)
        earlier = item.turns if search and not probe else ()
        sent = Sent(self, item, ticket, search, probe, cause, earlier, request, prompt, time.time())
        try:
            if earlier:
                follow_up = provider(self._engine.provider).follow_up(msgspec.json.decode(body), earlier)
                sent.request = await self._save(body := msgspec.json.encode(follow_up))
            try:
                sent.exchange = await self.transport.send(body)
            finally:
                # A request that is cancelled may still be billed, so it is recorded too.
                sent.latency_ms = round(1000 * (self._clock() - ticket.started_at))
                committed = self._shared.writer.commit(sent)
            await committed
            return sent.exchange.fault
        finally:
            self._shared.gate.leave(self._line, ticket, sent.charge)

    def record(self, sent: "Sent") -> Record:
        exchange, item, search, probe = sent.exchange, sent.item, sent.search, sent.probe
        if wrong_kind := self._shared.check_kind(exchange):
            sent.exchange = Exchange(fault=wrong_kind)
            self._react(sent.exchange, sent.ticket, search, probe)
            return None, None, None
        item.attempts += 1
        reply, purpose, changed = exchange.reply, "probe" if probe else "answer", False
        follows = item.follows if sent.earlier else None
        cost, sent.charge = self._cost(exchange)
        if reply and not probe:
            if search:
                self._line.meter.observe(sent.charge)
            if exchange.fault is None:
                if reply.paused and search and len(sent.earlier) + 1 < _MOST_TURNS:
                    purpose, item.follows, item.turns = "turn", item.attempts, [*sent.earlier, exchange.body or b""]
                else:
                    item.follows, item.turns = None, ()
                    changed = self._judge(item, exchange, reply, search, sent.cause)
        self._react(exchange, sent.ticket, search, probe)
        error_kind, message = (exchange.fault.kind, exchange.fault.message) if exchange.fault else (None, None)
        attempt = Attempt(
            item.position, item.attempts, purpose, search, exchange.status, error_kind, message, cost, sent.charge,
            reply.input_tokens if reply else None, reply.output_tokens if reply else None,
            reply.thought_tokens if reply else None,
            bool(reply and reply.searched()), sent.started_at, sent.latency_ms, follows, sent.request, sent.prompt,
        )  # fmt: skip
        # Freed now, while it is still in the processor's cache.
        exchange.reply = None
        return item.state() if changed else None, attempt, exchange.body

    def _cost(self, exchange: Exchange) -> tuple[float | None, float]:
        if exchange.reply:
            return self._prices.cost(exchange.reply)
        return (None, self._line.meter.expected) if exchange.maybe_billed else (0, 0)

    def _judge(self, item: Item, exchange: Exchange, reply: Reply, search: bool, cause: Fault | None) -> bool:
        """Makes the reply the item's answer, unless it is empty or the item has a better one."""
        rank, status = reply.grade(search)
        if status == "failed":
            exchange.fault = fault("empty", f"The response has no answer (finish reason: {_finish_reason(reply)})")
            return False
        if rank < item.rank:
            return False
        item.status, item.rank, item.best = status, rank, item.attempts
        if status == "blocked":
            item.error_kind, item.error = "blocked", f"Refused by the model's filters ({_finish_reason(reply)})"
        else:
            item.error_kind, item.error = (cause.kind, cause.message) if cause else (None, None)
        self._shared.publisher.keep(item.position, item.attempts, search, reply)
        return True


class Sent(msgspec.Struct):
    """A request and what came of it, on its way to the ledger."""

    sender: Sender
    item: Item
    ticket: Ticket
    search: bool
    probe: bool
    cause: Fault | None
    earlier: Sequence[bytes]
    request: int
    prompt: str | None
    started_at: float
    exchange: Exchange = msgspec.field(default_factory=lambda: _INTERRUPTED)
    latency_ms: int = 0
    charge: float = 0

    def read(self) -> None:
        self.sender.transport.read(self.exchange, self.earlier)

    def record(self) -> Record:
        return self.sender.record(self)


class GivenUp(msgspec.Struct):
    """An item that has failed for good, on its way to the ledger."""

    item: Item

    def read(self) -> None:
        """It has no response."""

    def record(self) -> Record:
        return self.item.state(), None, None


def _finish_reason(reply: Reply) -> str:
    return next((each.finish_reason for each in reply.candidates if each.finish_reason), "none")
