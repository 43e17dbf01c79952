"""The health of one service, as a state machine that is told of outcomes and returns verdicts.

It tells a few bad items from an outage, and search being down from ordinary throttling. While it cannot tell, it asks
for probes: small requests that are never an answer. Nothing else should be sent meanwhile, so that an outage uses up
no item's tries and no budget.

    well -> in doubt -> well          a probe with search works, so the items were at fault
                     -> down          nothing works; after `outage_wait` the verdict is an outage
                     -> overloaded    only search fails, in a way that passes; that is waited out too
                     -> search down   only search fails, and waiting is used up or useless
"""

import math
from collections.abc import Callable
from enum import Enum
from typing import Literal, NamedTuple

from msgspec import Struct

from pipeline.core.faults import Action, Fault

# An unexplained 429 on search alone is believed after this many probes without search have succeeded meanwhile,
_PROOFS = 3
# after this many seconds,
_SHORTEST_DOUBT = 10
# and, if search has worked, after a per-minute quota on search alone has had time to reset.
_SINCE_SEARCH_WORKED = 65
_TRUST_SECONDS = 15
_SILENCE_SECONDS = 30
_SEARCH_TRIAL_SECONDS = 30
_LONGEST_GAP, _LONGEST_THROTTLED_GAP = 15, 5
_FEW, _MANY, _MANY_REFUSED = 3, 32, 8
# With these the service did its work, though the reply is of no use.
_SERVED = ("empty", "invalid_reply")
# These say something about one question or one reply, and nothing against the service.
_OWN_FAULTS = ("too_long", "too_large", "blocked", *_SERVED)


class Condition(Enum):
    WELL = "well"
    IN_DOUBT = "in doubt"
    OVERLOADED = "overloaded"
    SEARCH_DOWN = "search down"
    DOWN = "down"


class Outcome(Struct):
    fault: Fault | None
    search: bool
    started_at: float
    position: int | None
    """The item that was asked. None for a probe."""
    in_flight: int = 0
    """The other requests that are still in flight."""


class Probe(NamedTuple):
    search: bool
    after: float = 0
    """Seconds to wait first."""


class Verdict(NamedTuple):
    kind: Literal["search_down", "outage", "rejected"]
    cause: Fault
    seconds: float = 0


class Health:
    def __init__(self, clock: Callable[[], float], outage_wait: float, max_wait: float, searches: bool = True) -> None:
        """`searches` is false for a service that is only ever asked without search."""
        self._clock = clock
        self._outage_wait = outage_wait
        self._max_wait = max_wait
        self._searches = searches
        self.search_down: Fault | None = None
        """Why items are asked without search, while they are."""
        self.proven = False
        """Whether these settings have ever worked."""
        self.well_at = -math.inf
        """When the newest request that succeeded was started. A slow answer says nothing of the time since."""
        self.lapses = 0
        """How often a probe has failed. An item's failure is the service's fault if this rose meanwhile."""
        self._cleared = 0
        """How often a probe with search has worked just after items were refused, since an item last succeeded."""
        self._worked_at = self._trusted_until = self._throttled_until = self._next_trial = -math.inf
        self._silence: float = _SILENCE_SECONDS
        self._failing: dict[int, float] = {}
        """The items that have failed since `well_at`, with the time at which each first did."""
        self._recover()

    def _recover(self) -> None:
        self.condition = Condition.SEARCH_DOWN if self.search_down else Condition.WELL
        self.probe: Probe | None = None
        """The probe to send next. While there is one, no item should be sent."""
        self._failing.clear()
        self._cause: Fault | None = None
        self._proofs = self._lone_refusals = self._unseen = 0
        self._gap = 1.0
        self._failing_since = self._silent_since = math.inf
        """Since when the usual requests have failed, and since when nothing at all has shown the service alive."""

    @property
    def _searching(self) -> bool:
        """Whether the usual request is one with search."""
        return self._searches and not self.search_down

    @property
    def widespread(self) -> bool:
        return len(self._failing) >= _FEW

    @property
    def refuses_items(self) -> bool:
        """Whether the unexplained 429s are about the items, because probes keep working and no item does."""
        return self._cleared >= _PROOFS

    @property
    def complaint(self) -> str:
        """The message of the fault that is being looked into."""
        return self._cause.message if self._cause else ""

    def concerns(self, fault: Fault) -> bool:
        """Whether the fault could be the service's."""
        return fault.action is Action.RETRY and fault.kind not in _OWN_FAULTS

    def suspects(self, fault: Fault) -> bool:
        """Whether the fault would mean that the settings are wrong, unless they turn out to work for other requests."""
        refuses_schema = not self._searches and (fault.kind == "bad_request" or fault.action is Action.FALL_BACK)
        return not self.proven and (bool(fault.otherwise) or refuses_schema)

    def may_search(self) -> bool:
        """While search is down, one item every half minute may try it, to notice when it is back."""
        if self.search_down:
            if self._clock() < self._next_trial:
                return False
            self._next_trial = self._clock() + _SEARCH_TRIAL_SECONDS
        return True

    def go_without_search(self, cause: Fault) -> None:
        self.search_down, self._next_trial = cause, self._clock() + _SEARCH_TRIAL_SECONDS
        self._recover()

    def doubt(self, cause: Fault) -> None:
        """Begins probing, unless that is under way."""
        if self.probe is None:
            self.condition, self._cause = Condition.IN_DOUBT, cause
            self.probe = Probe(self._searching and cause.kind != "throttled")

    def observe(self, outcome: Outcome) -> Verdict | None:
        fault = outcome.fault
        if fault is None or fault.kind in _SERVED:
            self._succeeded(outcome)
            return None
        if outcome.search and self.search_down:
            return None
        self._time(outcome, fault)
        if outcome.position is None:
            return self._probe_failed(outcome.search, fault) if self.probe else None
        if self._is_doubtful(outcome, outcome.position, fault):
            self.doubt(fault)
        return None

    def _succeeded(self, outcome: Outcome) -> None:
        now, is_probe = self._clock(), outcome.position is None
        self._silent_since = math.inf
        if self._searching and not outcome.search:
            if is_probe and self.probe and self._cause:
                self._only_search_fails(self._cause)
            return
        first, self.proven = not self.proven, True
        self._worked_at, self.well_at = now, max(self.well_at, outcome.started_at)
        self._failing_since, self._lone_refusals, self._unseen = math.inf, 0, 0
        # A failure that came after this request started is not answered by its success.
        while self._failing and self._failing[oldest := next(iter(self._failing))] <= outcome.started_at:
            del self._failing[oldest]
        self._cleared = self._cleared + bool(self._cause and self._cause.kind == "throttled") if is_probe else 0
        if is_probe:
            self._trusted_until = now + _TRUST_SECONDS
            # Items that always fail would otherwise cost a paid probe every half minute.
            self._silence = 2 * self._silence if self.condition is Condition.IN_DOUBT else _SILENCE_SECONDS
        if outcome.search and self.search_down:
            self.search_down = None
            self._recover()
        elif self.probe and (is_probe or first or not self._failing):
            self._recover()

    def _time(self, outcome: Outcome, fault: Fault) -> None:
        """Keeps the two clocks. A service that refuses a request is alive, so waiting for quota is no outage."""
        if fault.action is Action.RETRY:
            began = max(outcome.started_at, self._worked_at)
            self._failing_since, self._silent_since = min(self._failing_since, began), min(self._silent_since, began)
        elif fault.kind == "throttled":
            self._failing_since, self._silent_since = min(self._failing_since, self._clock()), math.inf
        else:
            self._failing_since = self._silent_since = math.inf

    def _is_doubtful(self, outcome: Outcome, position: int, fault: Fault) -> bool:
        now = self._clock()
        if fault.kind == "throttled":
            # A request that is refused with no other in flight was not refused for load.
            self._lone_refusals += outcome.search and not outcome.in_flight
            return outcome.search and self._lone_refusals >= _FEW and now >= self._throttled_until
        if fault.kind in _OWN_FAULTS or (fault.action in (Action.WAIT, Action.STOP) and not fault.otherwise):
            return False
        self._failing.setdefault(position, now)
        self._unseen += fault.maybe_billed
        if self.suspects(fault):
            return True
        if now < self._trusted_until:
            return False
        if fault.action is not Action.RETRY:
            return len(self._failing) >= _MANY_REFUSED
        # Failures come sooner than answers do, so the more requests are in flight, the more failures it takes.
        many = len(self._failing) >= _MANY + 3 * outcome.in_flight
        lasting = self.widespread and not outcome.in_flight and now - self._failing_since >= self._silence
        used_up = now - self._silent_since >= self._outage_wait or now - self._failing_since >= self._max_wait
        # Failures that may be billed are doubted sooner, so that an outage cannot use up the budget.
        hung = self.well_at < outcome.started_at <= now - _SILENCE_SECONDS
        costly = fault.maybe_billed and (hung or self._unseen >= _FEW + outcome.in_flight / 2)
        return many or lasting or used_up or costly

    def _only_search_fails(self, cause: Fault) -> None:
        self._proofs += 1
        if cause.action is Action.RETRY:
            self.condition = Condition.OVERLOADED
        self._next(True, cause, self._waited_out_at(cause))

    def _waited_out_at(self, cause: Fault) -> float:
        """When a fault on search alone has lasted too long to be a passing one."""
        if cause.action is Action.WAIT:
            return max(self._failing_since + _SHORTEST_DOUBT, self._worked_at + _SINCE_SEARCH_WORKED)
        return self._failing_since + (self._max_wait if cause.overload else self._outage_wait)

    def _probe_failed(self, search: bool, fault: Fault) -> Verdict | None:
        now, cause = self._clock(), self._cause or fault
        if fault.kind == "rate_limit" or (fault.action is Action.STOP and not fault.otherwise):
            self.probe = Probe(search)
        elif fault.otherwise or (not search and fault.action in (Action.FAIL, Action.FALL_BACK)):
            return Verdict("rejected", fault)
        elif search:
            self._cause = fault
            self.lapses += fault.action is Action.RETRY
            if self._search_is_down(fault):
                self._recover()
                return Verdict("search_down", fault)
            self.probe = Probe(False)
        elif fault.action is not Action.RETRY:
            self._proofs = 0
            if cause.kind == "throttled" or not self._searching:
                # Requests without search are refused too, so this is ordinary throttling, for the pace to deal with.
                self._throttled_until = now + _TRUST_SECONDS
                self._recover()
            else:
                self._next(True, fault, math.inf)
        else:
            self.condition, self._proofs = Condition.DOWN, 0
            self.lapses += 1
            if now - self._silent_since >= self._outage_wait:
                return Verdict("outage", fault, now - self._silent_since)
            # A probe with search that may be billed is not sent again until one without it has worked.
            free = not (cause.maybe_billed or fault.maybe_billed)
            self._next(self._searching and free, fault, self._silent_since + self._outage_wait)
        return None

    def _search_is_down(self, fault: Fault) -> bool:
        """Search is down only if requests with it fail both before and after one without it succeeds."""
        if fault.action not in (Action.RETRY, Action.WAIT):
            return bool(self._proofs)
        enough = _PROOFS if fault.action is Action.WAIT else 1
        return self._proofs >= enough and self._clock() >= self._waited_out_at(fault)

    def _next(self, search: bool, after: Fault, until: float) -> None:
        """Spaces probes further and further apart, but leaves one for the moment at which the waiting is used up."""
        gap = max(self._gap, after.delay or 0) if after.action in (Action.RETRY, Action.WAIT) else 0
        self.probe = Probe(search, min(gap, max(until - self._clock(), 1)))
        self._gap = min(2 * self._gap, _LONGEST_THROTTLED_GAP if after.kind == "throttled" else _LONGEST_GAP)
