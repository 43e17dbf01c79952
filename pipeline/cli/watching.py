"""Running a coroutine for the command line: progress, messages and signals."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from pipeline.cli.output import tell, unfailing
from pipeline.core.text import printable
from pipeline.outputs.progress import progress_count, progress_line, progress_words
from pipeline.sending.runner import Progress

T = TypeVar("T")

_LINE_SECONDS = 30
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Watcher(logging.Handler):
    """A live display on a terminal, and an occasional line anywhere else."""

    def __init__(self, quiet: bool = False, estimates: bool = True) -> None:
        super().__init__()
        self.run_id: str | None = None
        self.signal: int | None = None
        self._quiet = quiet
        self._estimates = estimates
        self._next_line: float = _LINE_SECONDS
        self._live: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "citewell.estimate" and not self._estimates:
            return
        if self._live:
            with unfailing(sys.stderr):
                self._live.console.out(printable(record.getMessage()), highlight=False)
        else:
            tell(record.getMessage())

    def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T | None:
        """Returns None if a signal ended the work; `signal` then says which."""
        log = logging.getLogger("citewell")
        log.addHandler(self)
        log.setLevel(logging.WARNING if self._quiet else logging.INFO)
        for number in _SIGNALS:
            # Under nohup a hang-up is ignored, and must stay so.
            if number in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._interrupt)
        # What has been imported lasts as long as the process, so the garbage collector need not look at it again.
        gc.freeze()
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            self._task = runner.get_loop().create_task(work())
            try:
                return runner.get_loop().run_until_complete(self._task)
            except asyncio.CancelledError:
                return None
            finally:
                if self._live:
                    with unfailing(sys.stderr):
                        self._live.stop()

    def _interrupt(self, number: int, _: object) -> None:
        if self.run_id is None:
            # Nothing has been sent, and an unfinished plan is rolled back.
            with suppress(OSError):
                os.write(2, b"Interrupted before any request. Give the same command to continue.\n")
            os._exit(128 + number)
        self.signal = self.signal or number
        if not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def show(self, progress: Progress) -> None:
        self.run_id = progress.run_id
        if self._quiet or not any(progress_count(progress)):
            return
        if sys.stderr.isatty():
            with unfailing(sys.stderr):
                self._draw(progress)
        elif progress.elapsed >= self._next_line:
            # Further and further apart, so that a run of days does not fill a mailbox.
            self._next_line = progress.elapsed + min(max(progress.elapsed / 4, _LINE_SECONDS), 3600)
            tell(progress_line(progress))

    def _draw(self, progress: Progress) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if self._live is None:
            console = Console(stderr=True)
            self._live = Live(
                console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start()
        done, total = progress_count(progress)
        counts, pace = progress_words(progress)
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(total, done, 30), Text(counts))
        self._live.update(Group(row, Text(pace, style="dim")), refresh=True)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
