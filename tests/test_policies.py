"""The health, the pace and the budget, each alone, as tables of numbers."""

import math

import pytest

from pipeline.providers.faults import classify, fault
from pipeline.sending.budget import Budget, Meter
from pipeline.sending.health import Condition, Health, Outcome
from pipeline.sending.pace import Pace

WELL, IN_DOUBT, OVERLOADED, SEARCH_DOWN, DOWN = Condition
FAULTS = {
    "ok": None,
    "400": classify(400, {}, b'{"error": "That is not supported."}'),
    "429": fault("throttled", ""),
    "500": fault("server_error", ""),
    "503": classify(503, {}, b""),
    "cut": fault("network", "", maybe_billed=True),
    "long": fault("too_long", ""),
    "refused": fault("search_refused", ""),
}


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def told(outcomes, clock, in_flight=0):
    """A Health that has been told how these items ended, each in a request with search."""
    health = Health(clock, outage_wait=900, max_wait=600)
    for position, name in enumerate(outcomes.split()):
        health.observe(Outcome(FAULTS[name], True, clock.now, position, in_flight))
    return health


@pytest.mark.parametrize(
    ("outcomes", "in_flight", "condition"),
    [
        ("500 " * 31, 0, WELL),
        ("500 " * 32, 0, IN_DOUBT),
        ("500 " * 61, 10, WELL),
        ("500 " * 62, 10, IN_DOUBT),
        ("500 " * 31 + "ok " + "500 " * 31, 0, WELL),
        ("long " * 100, 0, WELL),
        ("cut " * 2, 0, WELL),
        ("cut " * 3, 0, IN_DOUBT),
        ("429 " * 3, 0, IN_DOUBT),
        ("429 " * 100, 1, WELL),
        ("refused " * 7, 0, WELL),
        ("refused " * 8, 0, IN_DOUBT),
        ("400", 5, IN_DOUBT),
        ("400 ok", 5, WELL),
        ("ok 400", 5, WELL),
    ],
)
def test_when_the_service_is_doubted(outcomes, in_flight, condition):
    assert told(outcomes, Clock(), in_flight).condition is condition


@pytest.mark.parametrize(
    ("items", "with_search", "without", "verdict", "seconds", "paid", "passing"),
    [
        ("500 " * 32, "ok", "ok", None, 0, 1, WELL),
        ("500 " * 32, "500", "500", "outage", 900, 0, DOWN),
        ("503 " * 32, "503", "503", "outage", 900, 0, DOWN),
        ("503 " * 32, "503", "ok", "search_down", 600, 0, OVERLOADED),
        ("500 " * 32, "500", "ok", "search_down", 900, 0, OVERLOADED),
        ("cut " * 3, "cut", "cut", "outage", 900, 1, DOWN),
        ("429 " * 3, "429", "ok", "search_down", 10, 0, IN_DOUBT),
        ("429 " * 3, "429", "429", None, 0, 0, WELL),
        ("refused " * 8, "refused", "ok", "search_down", 0, 0, IN_DOUBT),
        ("400", "400", "400", "rejected", 0, 0, IN_DOUBT),
        ("400", "ok", "ok", None, 0, 1, WELL),
    ],
)
def test_what_probes_decide_and_when(items, with_search, without, verdict, seconds, paid, passing):
    clock = Clock()
    health, found, searches, conditions = told(items, clock), None, 0, set()
    while (probe := health.probe) and not found:
        clock.now += probe.after
        searches += probe.search and with_search in ("ok", "cut")
        found = health.observe(Outcome(FAULTS[with_search if probe.search else without], probe.search, clock.now, None))
        conditions.add(health.condition)
    assert (found and found.kind, clock.now, searches) == (verdict, seconds, paid)
    assert passing in conditions


def test_while_search_is_down_it_is_tried_every_half_minute_until_it_works():
    clock = Clock()
    health, tried = told("", clock), []
    health.go_without_search(FAULTS["429"])
    for clock.now in range(100):
        tried += [clock.now] * health.may_search()
    assert (health.condition, tried) == (SEARCH_DOWN, [30, 60, 90])
    health.observe(Outcome(None, True, 90, 0))
    assert (health.condition, health.may_search()) == (WELL, True)


def paced(events, load):
    """A Pace with `load` in flight. One more starts for each `s` that succeeds and each `r` that is refused."""
    pace = Pace(Clock())
    for _ in range(load):
        pace.start()
    for event in events:
        start = pace.start()
        pace.succeeded(start) if event == "s" else pace.refused(start, FAULTS["429"])
        pace.finish()
    return pace


@pytest.mark.parametrize(
    ("events", "load", "limit"),
    [
        ("", 0, 16),
        ("ssss", 15, 18),
        ("ssss", 2, 16),
        ("sr", 15, 16.5),
        ("srssrssr", 15, 18.5),
        ("srr", 15, 12),
        ("srrr", 15, 8),
        ("rrr", 15, 16),
        ("rrrr", 15, 12),
        ("srr", 0, 1),
    ],
)
def test_the_limit_grows_while_it_is_used_and_is_cut_by_refusals_that_come_together(events, load, limit):
    assert paced(events, load).limit == limit


def test_a_cut_is_undone_when_refusals_go_on_at_a_lighter_load():
    pace = paced("srr", 15)
    for _ in range(6):
        pace.finish()
    pace.start()
    pace.refused(pace.start(), FAULTS["429"])
    assert pace.limit == 16.5


@pytest.mark.parametrize(
    ("delay", "quota", "started", "wait"),
    [(20, None, 0, 20), (None, 5, 0, 15), (30, 5, 4, 0), (30, 5, 5, 50), (2, None, 16, math.inf)],
)
def test_a_stated_delay_and_quota_are_obeyed(delay, quota, started, wait):
    clock = Clock()
    pace = Pace(clock)
    pace.refused(pace.start(), fault("rate_limit", "", delay, quota))
    pace.finish()
    if started:
        clock.now = delay + 9
        for _ in range(started):
            pace.start()
        clock.now += 1
    assert pace.delay() == wait


@pytest.mark.parametrize(
    ("limit", "spent", "each", "seen", "in_flight"),
    [
        (25, 0, 0.03, 100, 64),
        (25, 20, 0.03, 100, 17),
        (25, 24.96, 0.03, 100, 1),
        (25, 24.98, 0.03, 100, 0),
        (25, 0, 0.03, 0, 35),
        (3, 0, 0.03, 100, 8),
        (0.1, 0, 0.03, 100, 1),
        (10, 0, 1, 100, 10 - 1),
    ],
)
def test_how_many_requests_a_budget_allows_in_flight(limit, spent, each, seen, in_flight):
    budget, meter, holds = Budget(limit, spent), Meter(each, dear=0.42, surprise=0.7, seen=seen), []
    while budget.affords(meter) and budget.bears_a_jump(meter):
        holds.append(budget.hold(meter))
    assert len(holds) == in_flight
    for held in holds:
        budget.release(held, meter.dear)
    assert budget.spent <= limit + max(limit / 10, meter.dear)


@pytest.mark.parametrize(
    ("seen", "charges", "expected"), [(0, [0.2], 0.2), (0, [0.2, 0.4], 0.3), (3, [0.5], 0.2), (999, [2.1], 0.11)]
)
def test_an_estimate_gives_way_to_real_charges(seen, charges, expected):
    meter = Meter(0.1, dear=0.42, surprise=0.7, seen=seen)
    for charge in charges:
        meter.observe(charge, 0.42)
    assert meter.expected == pytest.approx(expected)
