"""The ledger's one writer during a run. It commits plain records at once, off the event loop, and calls nothing back.

Records that are waiting together share a commit, but one that cannot be written costs no other.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

from pipeline.store.ledger import Ledger, Record

T = TypeVar("T")

# The event loop needs several turns to hand over a response that has already reached its socket.
_QUIET_TURNS = 8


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
        self._waiting: dict[asyncio.Future[None], Record] = {}
        self._flushing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._flushing:
            with suppress(asyncio.CancelledError):
                await asyncio.wait([self._flushing])
        self._thread.shutdown()

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Runs work that uses the ledger's connection, between commits."""
        return await off_loop(work, *arguments, thread=self._thread)

    def commit(self, record: Record) -> asyncio.Future[None]:
        """Resolves when the record is on disk. It is written even if nobody waits."""
        waiter = self._loop.create_future()
        self._waiting[waiter] = record
        self._flushing = self._flushing or self._loop.create_task(self._flush())
        return waiter

    async def _flush(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                batch, self._waiting = self._waiting, {}
                errors = await self._loop.run_in_executor(self._thread, self._write, list(batch.values()))
                for waiter, error in zip(batch, errors, strict=True):
                    if waiter.done():
                        continue
                    if error:
                        waiter.set_exception(error)
                        # Nobody waits for the record of a cancelled request, and asyncio would log its error as lost.
                        waiter.exception()
                    else:
                        waiter.set_result(None)
        finally:
            self._flushing = None

    async def _gather(self) -> None:
        """Lets responses that have already arrived join the commit. It never waits for the network."""
        quiet = 0
        while quiet < _QUIET_TURNS:
            before = len(self._waiting)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == before else 0

    def _write(self, records: list[Record]) -> list[Exception | None]:
        """Returns each record's error, if it has one."""
        try:
            self._ledger.record(records)
        except Exception as error:
            # A full or locked disk would fail each record again. Anything else may be the fault of just one.
            if len(records) == 1 or isinstance(error, sqlite3.OperationalError):
                return [error] * len(records)
            return [self._write([record])[0] for record in records]
        return [None] * len(records)
