"""Why a lane stopped early, in words that give the cause and the cure."""

import math
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from pipeline.core.faults import Fault
from pipeline.core.text import dollars, duration
from pipeline.providers.faults import CURES

_PACIFIC = "America/Los_Angeles"


class Stop(Struct, frozen=True):
    kind: str
    message: str
    needs: tuple[str, ...] = ()
    """Options without which the run would stop again."""


INTERRUPTED = Stop("interrupted", "Interrupted.")


def daily_reset(fault: Fault, now: datetime) -> datetime:
    """A long stated delay is believed. Otherwise it is Google's midnight Pacific, whatever short delay Google gives."""
    if fault.delay and fault.delay > 600:
        return now + timedelta(seconds=min(fault.delay, 25 * 3600))
    zone = ZoneInfo(_PACIFIC)
    return datetime.combine(now.astimezone(zone).date() + timedelta(1), time(), zone).astimezone(UTC)


def fatal(fault: Fault, timezone: str) -> Stop:
    reset = ""
    if fault.kind == "daily_quota":
        now = datetime.now(UTC)
        at = daily_reset(fault, now)
        local = f"{at.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M} {timezone}"
        reset = f"The daily quota resets at {local}, in {duration((at - now).total_seconds())}. "
    return Stop(fault.kind, f"{_sentence(fault)} {reset}{CURES.get(fault.kind, '')}".strip())


def budget(spent: float, limit: float, expected: float, request: str) -> Stop:
    """`request` is what cannot be paid for, such as "an answer"."""
    higher = math.ceil(2 * max(limit, spent, expected, 1))
    return Stop(
        "budget",
        f"The budget of {dollars(limit)} is used up: {dollars(spent)} is spent, and {request} costs about "
        f"{dollars(expected)}. Raise it, as in --budget {higher}.",
        ("--budget", str(higher)),
    )


def outage(cause: Fault, seconds: float) -> Stop:
    return Stop(
        "outage",
        f"The service seems to be down: nothing succeeded for {duration(seconds)}. {_sentence(cause)} "
        "Try again later, or wait longer with --outage-wait.",
    )


def stalled(cause: Fault, seconds: float) -> Stop:
    return Stop(
        "rate_limit",
        f"The service would allow no progress for {duration(seconds)}. {_sentence(cause)} "
        "Check the account's quota, or wait longer with --max-wait or --wait-for-quota.",
    )


def out_of_patience(cause: Fault, seconds: float) -> Stop:
    return Stop("patience", f"The reader's faults were waited out for {duration(seconds)}. {_sentence(cause)}")


def bad_reader(cause: Fault, readings: int) -> Stop:
    return Stop("bad_reader", f"None of the first {readings} readings worked. {_sentence(cause)} Set another `reader`.")


def rejected(cause: Fault) -> Stop:
    return Stop("bad_settings", f"Every request is refused. {_sentence(cause)} Check the model and its settings.")


def search_down(cause: Fault, consequence: str) -> Stop:
    return Stop(
        "search_unavailable",
        f"SEARCH IS UNAVAILABLE: requests with search fail, and those without it succeed. {_sentence(cause)} "
        f"Search may need billing, its daily cap may be reached, or the model may not offer it. {consequence}",
    )


def unsearched(answers: int) -> Stop:
    return Stop(
        "search_ignored",
        f"The first {answers} answers show no query and no source, so the model or the gateway seems to drop the "
        "search tool. Choose another --model or endpoint, or go on with --allow-ungrounded.",
        ("--allow-ungrounded",),
    )


def _sentence(fault: Fault) -> str:
    return fault.message if fault.message.endswith((".", "…", "。")) else f"{fault.message}."
