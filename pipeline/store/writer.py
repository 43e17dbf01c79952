"""The ledger's one writer during a run. Commits happen at once, off the event loop, batching only what is waiting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, Self, TypeVar

from pipeline.store.ledger import Ledger, Record

T = TypeVar("T")

# It takes the loop this many turns to send a request, or to hand over a response that has reached its socket.
_QUIET_TURNS = 4


async def off_loop(work: Callable[..., T], *arguments: Any, thread: Executor | None = None) -> T:
    """Runs on a thread. If cancelled it lets the work finish first, so that no lock is released under it."""
    future = asyncio.get_running_loop().run_in_executor(thread, work, *arguments)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        future.exception()
        raise


class Entry(Protocol):
    def read(self) -> None:
        """Parses the response."""

    def record(self) -> Record: ...


class Writer:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "citewell-ledger")
        self._waiting: list[tuple[Entry, asyncio.Future[None]]] = []
        self._flushing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._flushing:
            with suppress(asyncio.CancelledError):
                await asyncio.wait([self._flushing])
        self._thread.shutdown()

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Uses the ledger's connection between commits."""
        return await off_loop(work, *arguments, thread=self._thread)

    def commit(self, entry: Entry) -> asyncio.Future[None]:
        """Resolves when the entry is on disk. It is written even if nobody waits."""
        waiter = self._loop.create_future()
        self._waiting.append((entry, waiter))
        self._flushing = self._flushing or self._loop.create_task(self._flush())
        return waiter

    async def _flush(self) -> None:
        try:
            while self._waiting:
                batch, records, failure = [], [], None
                try:
                    # More may have come while those were parsed. Each holds its slot, so this ends.
                    while arrived := await self._arrivals():
                        batch += arrived
                        # Step by step: the same code run back to back takes a quarter less time.
                        for entry, _ in arrived:
                            entry.read()
                        records += [entry.record() for entry, _ in arrived]
                    await self._loop.run_in_executor(self._thread, self._ledger.record, records)
                except Exception as error:
                    failure = error
                for _, waiter in batch:
                    if waiter.done():
                        continue
                    if failure:
                        waiter.set_exception(failure)
                        # Marks it as seen: nobody waits for the entry of a cancelled request.
                        waiter.exception()
                    else:
                        waiter.set_result(None)
        finally:
            self._flushing = None

    async def _arrivals(self) -> list[tuple[Entry, asyncio.Future[None]]]:
        """What is waiting, with the responses that the loop is still handing over. It never waits for the network."""
        quiet = 0
        while quiet < _QUIET_TURNS:
            before = len(self._waiting)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == before else 0
        arrived, self._waiting = self._waiting, []
        return arrived
