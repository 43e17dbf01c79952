"""How fast one model at one endpoint may be asked, learned from its refusals.

Only refusals that depend on load cut the pace. Each cut is an experiment: if refusals go on among accepted requests
at the lower load, they come by chance, so the cut is undone and the next one needs stronger evidence.
"""

import heapq
import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from pipeline.core.faults import Fault

OPENING = 16
WINDOW = 60
# Our clock sees a request start a little before the service does.
WINDOW_MARGIN = 1
_CUT = 0.75
# Until a request has succeeded, starts are this far apart, so that a refusal can stop those behind it.
_OPENING_GAP = 0.02
_SHORT_DELAY = 5
_LONGEST_BACKOFF = 4
_LONGEST_LOG = 50_000
# After this many requests with no refusal, the service is taken to have stopped refusing by chance.
_CLEAN_RUN = 200


class _Tolerance(NamedTuple):
    """A refusal adds one to a score, an accepted request takes `drain` off it, and at `score` the pace is cut."""

    score: float
    drain: float


# The first cuts at two refusals close together. The others ignore chance refusals of about 30%, 55% and 75%.
_TOLERANCES = (_Tolerance(1.5, 0.5), _Tolerance(8, 1), _Tolerance(16, 2.5), _Tolerance(32, 6))
# A wrong cut is dearest at the very start, when few requests are in flight to disprove it.
_OPENING_TOLERANCE = _Tolerance(4, 2)


class Start(Struct):
    serial: int
    at: float
    load: int
    """The requests in flight, this one included."""


class Pace:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.in_flight = 0
        self.paused_until = -math.inf
        self._next_start = -math.inf
        self._started = 0
        self._burst = 0
        """Requests up to this serial number were already in flight at the last cut, so they cut nothing again."""
        self._last_refused = -_CLEAN_RUN
        self._tolerance = 0
        self._score = 0.0
        self._lowest_refused = 0
        """The lowest load among the refusals that make up the score."""
        self._quota: int | None = None
        self._quota_gap = 0.0
        self._sliding = False
        self._window_end = 0.0
        self._window_used = 0
        self._accepted: list[float] = []
        self.restart()

    def restart(self) -> None:
        """Forgets what was learned about load, because whatever caused it is over."""
        self.limit: float = OPENING
        self._limit_before_cuts: float = OPENING
        self._opening = self._growing_fast = self._served_since_cut = True
        self._cutting = False
        self._full_at = 0
        """The load at which the service was found full. Zero if no cut stands."""
        self._lone_refusals, self._backoff_until = 0, -math.inf

    def delay(self, probe: bool = False) -> float:
        """Seconds until a request may start; infinity if one must finish first."""
        if self.in_flight + 1 > self.limit:
            return math.inf
        now = self._clock()
        at = max(self.paused_until, self._next_start, -math.inf if probe else self._backoff_until)
        if self._quota is not None:
            at = max(at, self._quota_frees_at(now, self._quota))
        return max(at - now, 0)

    def start(self) -> Start:
        now = self._clock()
        self.in_flight += 1
        self._window_used += 1
        self._started += 1
        if gap := _OPENING_GAP if self._opening else self._quota_gap:
            self._next_start = now + gap
        return Start(self._started, now, self.in_flight)

    def finish(self, sent: bool = True) -> None:
        self.in_flight -= 1
        if not sent:
            self._window_used = max(self._window_used - 1, 0)

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, self._clock() + seconds)

    def accepted(self, start: Start) -> None:
        """The request was not refused, so it used quota, even if it failed."""
        self._forget(self._clock())
        if len(self._accepted) < _LONGEST_LOG:
            heapq.heappush(self._accepted, start.at)

    def succeeded(self, start: Start) -> None:
        """Raises the limit. Errors never do, so a quick error cannot speed a run up."""
        if start.serial > self._burst:
            # Even single requests were refused for a while, so that was a quota that has now reset.
            if self._lone_refusals >= 4:
                self.restart()
            self._lone_refusals, self._backoff_until = 0, -math.inf
        self._opening, self._served_since_cut = False, True
        # The limit grows only while it is in use, since otherwise successes say nothing about it.
        if self.in_flight < self.limit / 2:
            return
        step = 0.5 if self._growing_fast else 0.5 / max(self.limit, 8)
        # One short of the load that was refused is the best pace known, so the limit lingers there.
        self.limit += step / 4 if int(self.limit) + 1 == self._full_at else step

    def refused(self, start: Start, fault: Fault) -> None:
        new_burst = start.serial > self._burst
        delay = fault.delay if fault.delay is not None or not fault.requests_per_minute else WINDOW / 4
        if delay is not None:
            self.pause(max(delay, 0.1))
        if fault.requests_per_minute:
            self._learn_quota(start, fault.requests_per_minute, new_burst)
        elif delay is not None and delay > _SHORT_DELAY:
            if new_burst:
                self.restart()
        elif self._depends_on_load(start, new_burst):
            self._cut(start, explained=delay is not None)
        else:
            return
        if new_burst:
            self._burst = self._started

    def _depends_on_load(self, start: Start, new_burst: bool) -> bool:
        # Refusals come back at once, so the requests that started between two of them were accepted.
        accepted = abs(start.serial - self._last_refused) - 1
        self._last_refused = start.serial
        if not new_burst:
            self._full_at = min(self._full_at, start.load)
            return False
        if accepted >= _CLEAN_RUN:
            self._tolerance = 0
        tolerance = _TOLERANCES[self._tolerance]
        if self._opening:
            tolerance = max(tolerance, _OPENING_TOLERANCE)
        before = max(self._score - accepted * tolerance.drain, 0)
        self._score = before + 1
        self._lowest_refused = min(self._lowest_refused, start.load) if before else start.load
        self._cutting &= not accepted
        lighter = self._full_at and start.load <= max(0.9 * self._full_at, 1)
        if accepted and lighter and self._score >= _TOLERANCES[self._tolerance].score / 2:
            self._undo_cuts()
            return False
        full_again = start.load == self._full_at and not self._tolerance
        return self._cutting or full_again or self._score >= tolerance.score

    def _cut(self, start: Start, explained: bool) -> None:
        if self._growing_fast:
            self._limit_before_cuts = self.limit
        # After a stated delay many start at once, and most of those in flight are about to be refused too.
        load = min(self.in_flight, start.load) if explained else self.in_flight
        self.limit = max(load * (_CUT if self._served_since_cut else 0.5), 1)
        self._growing_fast = self._served_since_cut = False
        self._cutting, self._full_at, self._score = True, self._lowest_refused, 0
        if self.in_flight == 1 and not explained:
            self._backoff_until = self._clock() + min(0.5 * 2 ** min(self._lone_refusals, 8), _LONGEST_BACKOFF)
            self._lone_refusals += 1

    def _undo_cuts(self) -> None:
        self._tolerance = min(self._tolerance + 1, len(_TOLERANCES) - 1)
        self.limit = max(self.limit, self._limit_before_cuts)
        self._growing_fast, self._full_at, self._score = True, 0, 0

    def _learn_quota(self, start: Start, quota: int, new_burst: bool) -> None:
        # The first time, assume that the window resets after the delay. Refused again, it must be sliding.
        self._sliding |= new_burst and self._quota is not None
        self._quota = quota
        self._window_end, self._window_used = self.paused_until + WINDOW, 0
        # Starts are spaced so that only about eight are refused if that guess is wrong, but never so widely that
        # they would fall below twice the quota's own pace.
        self._quota_gap = min(max((self._clock() - start.at) / 8, 0.002), WINDOW / 2 / quota)

    def _quota_frees_at(self, now: float, quota: int) -> float:
        if self._sliding:
            self._forget(now)
            if len(self._accepted) + self.in_flight < quota:
                return now
            return self._accepted[0] + WINDOW + WINDOW_MARGIN if self._accepted else math.inf
        if now >= self._window_end:
            self._window_end += WINDOW * ((now - self._window_end) // WINDOW + 1)
            self._window_used = 0
        return now if self._window_used < quota else self._window_end

    def _forget(self, now: float) -> None:
        while self._accepted and self._accepted[0] + WINDOW + WINDOW_MARGIN <= now:
            heapq.heappop(self._accepted)
