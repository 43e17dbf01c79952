"""The one place where a request gets leave to start: its pace, the user's ceilings and the budget all agree."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct

from pipeline.core.text import counted, dollars
from pipeline.sending.budget import Budget, Hold, Meter
from pipeline.sending.pace import WINDOW, WINDOW_MARGIN, Pace, Start

log = logging.getLogger("citewell")

# This stays below the 256 open files that some systems allow a process.
DEFAULT_CONCURRENCY = 200
# The budget is said to limit the pace once it has held requests back for this many seconds.
_NOTICEABLE = 30


class Stopped(Exception):
    """The lane sends nothing more. Its unfinished items stay as they were."""


class Turn(IntEnum):
    """Who goes first. Finishing items before starting others bounds the work that is open."""

    PROBE = 0
    RETRY = 1
    FRESH = 2


class Ticket(Struct):
    start: Start
    hold: Hold


class Line:
    """One lane's queue at the gate."""

    def __init__(self, pace: Pace, meter: Meter, out_of_budget: Callable[[], None]) -> None:
        self.pace = pace
        self.meter = meter
        self.out_of_budget = out_of_budget
        self.waiting: list[deque[asyncio.Future[Ticket]]] = [deque() for _ in Turn]
        self.probes_only = False
        self.closed = False


class Gate:
    def __init__(
        self, rpm: int | None, concurrency: int | None, budget: Budget, recent_ages: Iterable[float] = ()
    ) -> None:
        """`recent_ages` says how many seconds ago the run's previous requests started, oldest first."""
        self._loop = asyncio.get_running_loop()
        self._starts = deque((self._loop.time() - age for age in recent_ages), maxlen=rpm or 0)
        self._concurrency = concurrency or DEFAULT_CONCURRENCY
        self.budget = budget
        self.in_flight = 0
        self._waiting = 0
        self._lines: deque[Line] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._notice_at: float | None = None

    def open(self, line: Line) -> None:
        self._lines.append(line)

    def close(self, line: Line) -> None:
        line.closed = True
        for queue in line.waiting:
            self._waiting -= len(queue)
            while queue:
                if not (waiter := queue.popleft()).done():
                    waiter.set_exception(Stopped())

    async def enter(self, line: Line, turn: Turn) -> Ticket:
        if line.closed:
            raise Stopped
        if not self._waiting and self._delay(line, turn) == 0:
            return self._grant(line)
        waiter = self._loop.create_future()
        line.waiting[turn].append(waiter)
        self._waiting += 1
        self.wake()
        ticket: Ticket = await waiter
        return ticket

    def leave(self, line: Line, ticket: Ticket, charge: float = 0, sent: bool = True) -> None:
        line.pace.finish(sent)
        self.budget.release(ticket.hold, charge)
        if not sent and ticket.start.at in self._starts:
            self._starts.remove(ticket.start.at)
        self.in_flight -= 1
        if self._waiting:
            self.wake()

    def wake(self) -> None:
        """Lets in everyone who may start, taking the lines in turn, and sets a timer for the next."""
        soonest, idle = math.inf, 0
        while idle < len(self._lines):
            line = self._lines[0]
            self._lines.rotate(-1)
            delay = self._admit(line) if any(line.waiting) else math.inf
            if delay:
                soonest, idle = min(soonest, delay), idle + 1
            else:
                idle = 0
        if soonest < math.inf:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(max(soonest, 0.001), self.wake)

    def _admit(self, line: Line) -> float:
        turn = next(turn for turn in Turn if line.waiting[turn])
        if not self.in_flight and not self.budget.affords(line.meter):
            line.out_of_budget()
            return math.inf
        delay = self._delay(line, turn)
        if delay == 0:
            self._waiting -= 1
            if not (waiter := line.waiting[turn].popleft()).done():
                waiter.set_result(self._grant(line))
        return delay

    def _delay(self, line: Line, turn: Turn) -> float:
        if self.in_flight >= self._concurrency or (line.probes_only and turn is not Turn.PROBE):
            return math.inf
        delay = line.pace.delay(turn is Turn.PROBE)
        if self._starts and len(self._starts) == self._starts.maxlen:
            delay = max(delay, self._starts[0] + WINDOW + WINDOW_MARGIN - self._loop.time())
        if delay or (self.budget.affords(line.meter) and self.budget.bears_a_jump(line.meter)):
            return delay
        self._notice_budget()
        return math.inf

    def _notice_budget(self) -> None:
        now = self._loop.time()
        self._notice_at = now + _NOTICEABLE if self._notice_at is None else self._notice_at
        if now >= self._notice_at and self.in_flight:
            self._notice_at = math.inf
            log.info(
                "The budget of %s limits the pace, now to %s at a time, in case answers turn dearer. "
                "A higher --budget would be faster.",
                *(dollars(self.budget.limit), counted(self.in_flight, "request")),
            )

    def _grant(self, line: Line) -> Ticket:
        self.in_flight += 1
        ticket = Ticket(line.pace.start(), self.budget.hold(line.meter))
        self._starts.append(ticket.start.at)
        return ticket
