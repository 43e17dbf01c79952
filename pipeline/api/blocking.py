"""Waiting for a coroutine from ordinary code. It gets a thread of its own, because a notebook already runs a loop."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_TICK_SECONDS = 0.25


def block(work: Coroutine[Any, Any, T], tick: Callable[[], None]) -> T:
    """Calls `tick` on this thread while it waits.

    Each interrupt cancels the work, as Ctrl-C does on the command line. It is raised once the work has ended in order.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    interrupt: BaseException | None = None

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.get_loop().run_until_complete(task)

    with ThreadPoolExecutor(1, "citewell") as thread:
        ended = thread.submit(run)
        while not ended.done():
            try:
                if not interrupt:
                    tick()
                wait([ended], _TICK_SECONDS)
            except BaseException as error:
                interrupt = error
                # The loop is closed if the work has just ended.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(task.cancel)
    if interrupt:
        raise interrupt
    return ended.result()


class NotebookLine:
    """One line under a notebook's cell, which is rewritten in place. Anywhere else it shows nothing."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, text: str) -> None:
        if self._handle:
            self._handle.update({"text/plain": text}, raw=True)
        elif text and "ipykernel" in sys.modules:
            self._handle = sys.modules["IPython.display"].display({"text/plain": text}, raw=True, display_id=True)
