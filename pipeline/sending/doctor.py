"""Tells a few bad items from an outage, and search being down from ordinary throttling, by sending probes.

Search is declared down only when requests with search fail both before and after one without it succeeds.
A probe is never an answer, so no item gets a fallback while this is in doubt.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Protocol

from pipeline.core.faults import Action, Fault

Probe = Callable[[bool], Awaitable[Fault | None]]
"""Sends a small request, with or without search."""

_PROOFS = 3
_SHORTEST_DOUBT = 10
# If search has just worked, a per-minute quota on search alone must have had time to reset.
_SINCE_SEARCH_WORKED = 65
_TRUST_SECONDS = 15
_FEW, _MANY, _MANY_REFUSED = 3, 32, 8


class Patient(Protocol):
    def search_is_down(self, cause: Fault) -> Awaitable[None]: ...
    def service_is_down(self, cause: Fault, seconds: float) -> None: ...
    def rejects_everything(self, cause: Fault) -> None: ...
    def in_flight(self) -> int: ...
    def sleep(self, seconds: float) -> Awaitable[None]: ...


class Doctor:
    def __init__(self, patient: Patient, outage_wait: float) -> None:
        self._patient = patient
        self._outage_wait = outage_wait
        self._clock = asyncio.get_running_loop().time
        self._search_worked_at = self._trusted_until = self._throttled_until = self._refused_at = -math.inf
        self._well_at = -math.inf
        """When the newest request that succeeded was started. A slow answer says nothing of the time since."""
        self.examining = asyncio.Lock()
        """Held while in doubt. Fresh items and retries wait for it, so that an outage burns through nothing."""
        self._failing: set[int] = set()
        self._reset()

    def _reset(self) -> None:
        self._failing.clear()
        self._since = math.inf
        self._proofs = 0

    def worked(self, started_at: float) -> None:
        """A request with search succeeded, or one without it while search is down."""
        self._search_worked_at = self._clock()
        self._well_at = max(self._well_at, started_at)
        if started_at > self._since or not self.examining.locked():
            self._reset()

    async def verdict(self) -> None:
        """Waits for the examination under way."""
        async with self.examining:
            pass

    def _long_enough(self) -> bool:
        now = self._clock()
        return now - self._since >= _SHORTEST_DOUBT and now - self._search_worked_at >= _SINCE_SEARCH_WORKED

    async def _conclude(self, cause: Fault) -> None:
        self._reset()
        await self._patient.search_is_down(cause)

    async def refused(self, fault: Fault, lone_refusals: int, probe: Probe) -> None:
        """A request with search got an unexplained 429. Under throttling, one without search at once fails too."""
        now = self._refused_at = self._clock()
        self._since = min(self._since, now)
        needed = 1 if self._search_worked_at == -math.inf else _FEW
        if lone_refusals < needed or now < self._throttled_until or self.examining.locked():
            return
        async with self.examining:
            if self._proofs >= _PROOFS:
                if self._long_enough():
                    await self._conclude(fault)
            elif (plain := await probe(False)) is None:
                self._proofs += 1
            elif plain.kind == "throttled":
                self._proofs, self._throttled_until = 0, self._clock() + _TRUST_SECONDS

    async def failed(self, position: int, fault: Fault, tries_left: int, probe: Probe) -> None:
        """A request with search, or any while search is down, failed. Returns when the item may try again.

        `tries_left` includes the try that failed.
        """
        failed_at, last_chance = self._clock(), tries_left <= 2
        self._note(position, failed_at)
        if last_chance and fault.action is Action.RETRY:
            # The requests in flight will show whether the service is well, at no cost.
            while self._well_at < failed_at and self._patient.in_flight() and not self.examining.locked():
                await self._patient.sleep(1)
            if self._well_at > failed_at:
                return
            self._note(position, failed_at)
        at_stake = tries_left == 2 and fault.kind in ("server_error", "network")
        if not (self.examining.locked() or at_stake or self._in_doubt(fault, last_chance)):
            return
        async with self.examining:
            if self._in_doubt(fault, last_chance) or (at_stake and await self._fails_too(failed_at, probe)):
                await self._examine(probe)

    async def _fails_too(self, failed_at: float, probe: Probe) -> bool:
        """One or two items are too few to show an outage, so a request that costs next to nothing is the witness."""
        if self._well_at > failed_at or not self._failing:
            return False
        plain = await probe(False)
        return plain is not None and plain.action is Action.RETRY

    def _note(self, position: int, failed_at: float) -> None:
        self._failing.add(position)
        self._since = min(self._since, failed_at)

    def _in_doubt(self, fault: Fault, last_chance: bool) -> bool:
        now, failing = self._clock(), len(self._failing)
        trusted = now < self._trusted_until
        if fault.action is not Action.RETRY:
            return not trusted and failing >= _MANY_REFUSED
        # A service that has just come back may go down again, so trust never costs an item its last try.
        if trusted and not last_chance:
            return False
        return failing >= _MANY or (failing >= _FEW and now - self._since >= (1 if last_chance else 30))

    async def _examine(self, probe: Probe) -> None:
        # A service that refuses requests is alive.
        alive_at, gap = max(self._since, self._refused_at), 1
        while self._failing:
            searching = await probe(True)
            if searching is None:
                # The service is well, so the items are at fault, and may use up their tries.
                self._well_at = self._clock()
                self._trusted_until = self._well_at + _TRUST_SECONDS
                self._reset()
                return
            if searching.kind == "rate_limit":
                alive_at = math.inf
                continue
            outright = searching.action in (Action.FALL_BACK, Action.FAIL)
            if self._proofs and (outright or (self._proofs >= _PROOFS and self._long_enough())):
                return await self._conclude(searching)
            plain = await probe(False)
            now = self._clock()
            if plain is None:
                self._proofs, alive_at = self._proofs + 1, now
            elif plain.action is Action.FAIL:
                return self._patient.rejects_everything(plain)
            elif plain.action is Action.WAIT:
                alive_at = math.inf
            else:
                self._proofs, alive_at = 0, max(min(alive_at, now), self._search_worked_at)
                if self._failing and now - alive_at >= self._outage_wait:
                    return self._patient.service_is_down(plain, now - alive_at)
            if plain or not outright:
                await self._patient.sleep(gap)
                gap = min(2 * gap, 5)
