"""One request, one way: transport, `settle`, commit. Its lane reacts only after that, when the response is on disk."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
import msgspec

from pipeline.core.faults import Action, Fault
from pipeline.core.settings import Engine, RunInfo
from pipeline.providers.templates import fill
from pipeline.sending.call import Call, Exchange, ForAnswer, Template
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Gate
from pipeline.sending.settle import Settled, settle
from pipeline.sending.transport import Transport
from pipeline.store.ledger import Ledger, Record
from pipeline.store.writer import Writer

_INTERRUPTED = Fault("interrupted", Action.STOP, "The run was interrupted before the answer came", maybe_billed=True)


@dataclass
class Shared:
    """What all the lanes of one invocation have in common."""

    run: RunInfo
    ledger: Ledger
    writer: Writer
    session: aiohttp.ClientSession
    gate: Gate
    check_kind: Callable[[Exchange], Fault | None]
    """A fault if the exchange is simulated and the store real, or the other way round."""
    on_error: Callable[[Exception], None]
    """Ends the invocation with this error, once the requests in flight have been committed."""


class Sender:
    def __init__(self, shared: Shared, engine: Engine, endpoint: Endpoint, timeout: float | None) -> None:
        self._shared = shared
        self._url = endpoint.url
        self._transport = Transport(shared.session, engine, endpoint, timeout)
        self._clock = asyncio.get_running_loop().time

    def save(self, body: bytes, search: bool) -> Template:
        """Gives a request its id in the ledger. It must run on the writer's thread."""
        return Template(self._shared.ledger.save_request(self._url, body), body, search)

    async def send(
        self, call: Call, prompt: str, deadline: float, unseen_usd: Callable[[Exchange], float]
    ) -> tuple[Settled, Exchange]:
        """`unseen_usd` says what a request counts against the budget if it may have been billed without a reply."""
        body = fill(call.template.body, prompt)
        if isinstance(call.goal, ForAnswer) and call.goal.earlier:
            body = msgspec.json.encode(call.model.provider.follow_up(msgspec.json.decode(body), call.goal.earlier))
            call = msgspec.structs.replace(call, template=await self._shared.writer.call(self.save, body, True))
        started_at, started = time.time(), self._clock()
        exchange = Exchange(fault=_INTERRUPTED)
        try:
            exchange = await self._transport.send(body, deadline)
            # After this, responses that arrived together are settled back to back, which saves about 3% of the CPU.
            await asyncio.sleep(0)
        finally:
            # A request that is cancelled may still be billed, so it is recorded too.
            exchange.started_at, exchange.seconds = started_at, self._clock() - started
            if wrong_kind := self._shared.check_kind(exchange):
                settled, written = settle(call, Exchange(fault=wrong_kind)), None
            else:
                settled = settle(call, exchange, unseen_usd(exchange))
                written = self._shared.writer.commit(Record(settled.state, settled.attempt, exchange.body))
        if written:
            await written
        return settled, exchange
