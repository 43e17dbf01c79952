"""How fast one model at one endpoint may be asked, learned from its refusals. Pure: the caller passes the time.

Only a success ever raises the pace, so a quick error cannot speed a run up.
"""

import heapq
import math

from pipeline.core.faults import Fault

OPENING = 16
WINDOW = 60
# Our clock sees a request start a little before the service does.
WINDOW_MARGIN = 1
_CUT = 0.75
# Until a request has succeeded, starts are this far apart, so that a refusal can stop those behind it.
_OPENING_GAP = 0.02
_NEIGHBOURS = 2
_SHORT_DELAY = 5
_LONGEST_BACKOFF = 4
_LONGEST_LOG = 50_000


class Governor:
    def __init__(self) -> None:
        self.in_flight = 0
        self.lone_refusals = 0
        """Unexplained refusals in a row that met a request with no other in flight."""
        self.paused_until = -math.inf
        self._backoff_until = self._next_start = self._last_refused = -math.inf
        self._started = self._burst = self._full_at = 0
        self._quota: int | None = None
        self._quota_gap = 0.0
        self._sliding = False
        self._window_end = 0.0
        self._window_used = 0
        self._accepted: list[float] = []
        self.restart()

    def restart(self) -> None:
        self.limit: float = OPENING
        self._opening = self._growing_fast = self._served_since_cut = True
        self.lone_refusals, self._backoff_until = 0, -math.inf

    def delay(self, now: float, probe: bool = False) -> float:
        """Seconds until a request may start; infinity if one must finish first."""
        if self.in_flight + 1 > self.limit:
            return math.inf
        at = max(self.paused_until, self._next_start, -math.inf if probe else self._backoff_until)
        if self._quota is not None:
            at = max(at, self._quota_frees_at(now, self._quota))
        return max(at - now, 0)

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

    def start(self, now: float) -> int:
        """Returns the request's serial number."""
        self.in_flight += 1
        self._window_used += 1
        self._started += 1
        if gap := _OPENING_GAP if self._opening else self._quota_gap:
            self._next_start = now + gap
        return self._started

    def finish(self, sent: bool = True) -> None:
        self.in_flight -= 1
        if not sent:
            self._window_used = max(self._window_used - 1, 0)

    def accepted(self, started_at: float, now: float) -> None:
        """The request was not refused, so it used quota, even if it failed."""
        self._forget(now)
        if len(self._accepted) < _LONGEST_LOG:
            heapq.heappush(self._accepted, started_at)

    def _forget(self, now: float) -> None:
        while self._accepted and self._accepted[0] + WINDOW + WINDOW_MARGIN <= now:
            heapq.heappop(self._accepted)

    def succeeded(self, serial: int) -> None:
        if serial > self._burst:
            if self.lone_refusals >= 4:
                self.restart()
            self.lone_refusals, self._backoff_until = 0, -math.inf
        self._opening, self._served_since_cut = False, True
        # A limit that is not being used has not been tested.
        if self.in_flight >= self.limit / 2:
            self.limit += 0.5 if self._growing_fast else 0.5 / max(self.limit, 8)

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)

    def refused(self, serial: int, started_at: float, now: float, fault: Fault) -> None:
        """Requests that were already in flight at the last refusal are the same burst, and cut nothing again."""
        # A service that is full refuses the next request too, or at the same load as before. Anything else is chance.
        isolated = abs(serial - self._last_refused) > _NEIGHBOURS and self.in_flight != self._full_at
        self._last_refused = serial
        if isolated and fault.kind == "throttled":
            return
        new_burst = serial > self._burst
        if new_burst:
            self._burst = self._started
        delay = fault.delay if fault.delay is not None or not fault.requests_per_minute else WINDOW / 4
        if delay is not None:
            self.pause(now + max(delay, 0.1))
        if fault.requests_per_minute:
            # The first time, assume that the window resets after the delay. Refused again, it must be sliding.
            self._sliding |= new_burst and self._quota is not None
            self._quota = fault.requests_per_minute
            self._window_end, self._window_used = self.paused_until + WINDOW, 0
            # If that is wrong, about eight requests find out; twice the quota's pace is always allowed.
            self._quota_gap = min(max((now - started_at) / 8, 0.002), WINDOW / 2 / self._quota)
        elif new_burst and delay is not None and delay > _SHORT_DELAY:
            self.restart()
        elif new_burst:
            self._cut(now, explained=delay is not None)

    def _cut(self, now: float, explained: bool) -> None:
        self.limit = max(self.in_flight * (_CUT if self._served_since_cut else 0.5), 1)
        self._growing_fast = self._served_since_cut = False
        self._full_at = self.in_flight
        if self.in_flight == 1 and not explained:
            self._backoff_until = now + min(0.5 * 2 ** min(self.lone_refusals, 8), _LONGEST_BACKOFF)
            self.lone_refusals += 1
