"""The ledger's one writer during a run. Commits happen at once, off the event loop, batching only what is waiting."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

from pipeline.store.ledger import Attempt, Ledger, State

T = TypeVar("T")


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


class Writer:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "citewell-ledger")
        self._attempts: list[Attempt] = []
        self._states: list[State] = []
        self._waiters: list[asyncio.Future[None]] = []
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

    def commit(self, attempt: Attempt | None, state: State | None) -> asyncio.Future[None]:
        """Resolves when both are on disk. They are written even if nobody waits."""
        if attempt:
            self._attempts.append(attempt)
        if state:
            self._states.append(state)
        waiter = self._loop.create_future()
        self._waiters.append(waiter)
        self._flushing = self._flushing or self._loop.create_task(self._flush())
        return waiter

    async def _flush(self) -> None:
        try:
            while self._waiters:
                attempts, states, waiters = self._attempts, self._states, self._waiters
                self._attempts, self._states, self._waiters = [], [], []
                failure = None
                try:
                    await self._loop.run_in_executor(self._thread, self._ledger.record, attempts, states)
                except Exception as error:
                    failure = error
                for waiter in waiters:
                    if not waiter.done():
                        waiter.set_exception(failure) if failure else waiter.set_result(None)
        finally:
            self._flushing = None
