"""The one place where a request gets leave to start: its governor, the user's ceilings and the budget all agree."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct

from pipeline.sending.budget import Meter
from pipeline.sending.governor import WINDOW, WINDOW_MARGIN, Governor

# Below the 256 open files that some systems allow a process.
DEFAULT_CONCURRENCY = 200
# How far past the budget a jump in the price of everything in flight may go.
_WORST_OVERSHOOT = 1.2


class Stopped(Exception):
    """The lane sends nothing more. Its unfinished items stay as they were."""


class Turn(IntEnum):
    """Who goes first. Finishing items before starting others bounds the work that is open."""

    PROBE = 0
    RETRY = 1
    FRESH = 2


class Ticket(Struct, gc=False):
    serial: int
    started_at: float
    reserved: float


class Line:
    """One lane's queue at the gate."""

    def __init__(self, meter: Meter, out_of_budget: Callable[[], None]) -> None:
        self.governor = Governor()
        self.meter = meter
        self.out_of_budget = out_of_budget
        self.waiting: list[deque[asyncio.Future[Ticket]]] = [deque() for _ in Turn]
        self.closed = False


class Gate:
    def __init__(
        self, rpm: int | None, concurrency: int | None, budget: float, spent: float, recent_ages: Iterable[float] = ()
    ) -> None:
        """`recent_ages` says how many seconds ago the run's previous requests started, oldest first."""
        self._loop = asyncio.get_running_loop()
        self._starts = deque((self._loop.time() - age for age in recent_ages), maxlen=rpm or 0)
        self._concurrency = concurrency or DEFAULT_CONCURRENCY
        self.budget = budget
        self.spent = spent
        self.in_flight = 0
        self._reserved = 0.0
        self._waiting = 0
        self._lines: deque[Line] = deque()
        self._timer: asyncio.TimerHandle | None = None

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
        now = self._loop.time()
        if not self._waiting and self._delay(line, turn, now) == 0:
            return self._grant(line, now)
        waiter = self._loop.create_future()
        line.waiting[turn].append(waiter)
        self._waiting += 1
        self.wake()
        ticket: Ticket = await waiter
        return ticket

    def leave(self, line: Line, ticket: Ticket, charge: float = 0, sent: bool = True) -> None:
        line.governor.finish(sent)
        if not sent and ticket.started_at in self._starts:
            self._starts.remove(ticket.started_at)
        self.in_flight -= 1
        self.spent += charge
        self._reserved = self._reserved - ticket.reserved if self.in_flight else 0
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
        if not self.in_flight and not self._affords(line):
            line.out_of_budget()
            return math.inf
        now = self._loop.time()
        delay = self._delay(line, turn, now)
        if delay == 0:
            self._waiting -= 1
            if not (waiter := line.waiting[turn].popleft()).done():
                waiter.set_result(self._grant(line, now))
        return delay

    def _affords(self, line: Line) -> bool:
        return self.spent + self._reserved + line.meter.expected <= self.budget

    def _delay(self, line: Line, turn: Turn, now: float) -> float:
        if self.in_flight >= self._concurrency or not self._affords(line):
            return math.inf
        if self.spent + self.in_flight * line.meter.jump() > _WORST_OVERSHOOT * self.budget:
            return math.inf
        delay = line.governor.delay(now, turn is Turn.PROBE)
        if self._starts and len(self._starts) == self._starts.maxlen:
            return max(delay, self._starts[0] + WINDOW + WINDOW_MARGIN - now)
        return delay

    def _grant(self, line: Line, now: float) -> Ticket:
        self.in_flight += 1
        self._starts.append(now)
        ticket = Ticket(line.governor.start(now), now, line.meter.reserve())
        self._reserved += ticket.reserved
        return ticket
