"""One attempt, from its ticket to its commit. A slot is free again only when the response is on disk."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import zstandard

from pipeline import prompts
from pipeline.prices import Prices
from pipeline.providers import provider
from pipeline.providers.faults import fault
from pipeline.records import Action, Fault, Reply
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Gate, Line, Ticket
from pipeline.sending.transport import Exchange, Transport
from pipeline.settings import Engine, RunInfo
from pipeline.store.ledger import Attempt, Ledger
from pipeline.store.publish import Publisher
from pipeline.store.todo import Item
from pipeline.store.writer import Writer
from pipeline.wire import fill, template

_MOST_TURNS = 5
_INTERRUPTED = Fault("interrupted", Action.STOP, "The run was interrupted before the answer came")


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
    def __init__(self, shared: Shared, engine: Engine, endpoint: Endpoint, transport: Transport, line: Line) -> None:
        self._shared = shared
        self._engine = engine
        self._url = endpoint.url
        self._transport = transport
        self._line = line
        self._prices = Prices(engine.model, shared.run.settings.prices, engine.service_tier)
        self._clock = asyncio.get_running_loop().time
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._templates: dict[tuple[bool, bool], tuple[int, bytes]] = {}

    async def prepare(self) -> None:
        """Saves the usual requests before the first ticket, so that a ticket is used at once."""
        for search in (True, False):
            for probe in (True, False):
                body = template(self._engine, self._shared.run, search, probe)
                self._templates[search, probe] = await self._save(body), body

    async def _save(self, body: bytes) -> int:
        return await self._shared.writer.call(self._shared.ledger.save_request, self._url, body)

    async def send(
        self, item: Item, ticket: Ticket, search: bool, probe: bool, cause: Fault | None, react: Callable[..., None]
    ) -> Exchange:
        """`cause` is why search was given up. `react` hears of the exchange at once, before the commit."""
        shared, charge = self._shared, 0.0
        try:
            number, body = self._templates[search, probe]
            prompt = (prompts.SEARCH_PROBE if search else prompts.PLAIN_PROBE) if probe else item.prompt
            body = fill(body, prompt or item.question)
            earlier = item.turns if search and not probe else []
            if earlier:
                body = msgspec.json.encode(
                    provider(self._engine.provider).follow_up(msgspec.json.decode(body), earlier)
                )
                number = await self._save(body)
            started_at, follows, cancelled = time.time(), item.follows if earlier else None, None
            try:
                exchange = await self._transport.send(body, earlier)
            except asyncio.CancelledError as error:
                exchange, cancelled = Exchange(fault=_INTERRUPTED, maybe_billed=True), error
            latency = round(1000 * (self._clock() - ticket.started_at))
            if wrong_kind := shared.check_kind(exchange):
                exchange = Exchange(fault=wrong_kind)
                react(exchange, ticket, search, probe)
                return exchange

            item.attempts += 1
            reply, purpose, changed = exchange.reply, "probe" if probe else "answer", False
            cost, charge = self._cost(exchange)
            if reply and not exchange.fault and not probe:
                if reply.paused and search and len(earlier) + 1 < _MOST_TURNS:
                    purpose, item.follows, item.turns = "turn", item.attempts, [*earlier, exchange.body or b""]
                else:
                    item.follows, item.turns = None, []
                    changed = self._judge(item, exchange, reply, search, cause)
            if reply and search and not probe:
                self._line.meter.observe(charge)
            react(exchange, ticket, search, probe)

            error_kind, message = (exchange.fault.kind, exchange.fault.message) if exchange.fault else (None, None)
            attempt = Attempt(
                item.position, item.attempts, purpose, search, exchange.status, error_kind, message, cost, charge,
                reply and reply.input_tokens, reply and reply.output_tokens, reply and reply.thought_tokens,
                bool(reply and reply.searched()), started_at, latency, follows, number, prompt,
                None if exchange.body is None else self._compress(exchange.body),
            )  # fmt: skip
            committed = shared.writer.commit(attempt, item.state() if changed else None)
            if cancelled:
                committed.cancel()
                raise cancelled
            await committed
            return exchange
        finally:
            shared.gate.leave(self._line, ticket, charge)

    def _cost(self, exchange: Exchange) -> tuple[float | None, float]:
        if exchange.reply:
            return self._prices.cost(exchange.reply)
        return (None, self._line.meter.expected) if exchange.maybe_billed else (0, 0)

    def _judge(self, item: Item, exchange: Exchange, reply: Reply, search: bool, cause: Fault | None) -> bool:
        """Makes the reply the item's answer, unless it is empty or the item has a better one."""
        rank, status = reply.grade(search)
        reason = next((each.finish_reason for each in reply.candidates if each.finish_reason), None)
        if status == "failed":
            exchange.fault = fault("empty", f"The response has no answer (finish reason: {reason or 'none'})")
            return False
        if rank < item.rank:
            return False
        item.status, item.rank, item.best = status, rank, item.attempts
        if status == "blocked":
            item.error_kind, item.error = "blocked", f"Refused by the model's filters ({reason})"
        else:
            item.error_kind, item.error = (cause.kind, cause.message) if cause else (None, None)
        self._shared.publisher.keep(item.position, item.attempts, reply)
        return True
