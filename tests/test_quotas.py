"""Finishing under any quota or fault, in virtual time, over real HTTP."""

import bisect
import math
from functools import partial

import pytest
from aiohttp import web

from pipeline.simulator.server import FAULTS
from tests.nights import counts
from tests.support import number_of

PLENTY = 1000
# Unlike the simulator's own 503, it comes at once.
OVERLOADED = partial(web.Response, status=503)


def most_in_a_minute(requests):
    times = sorted(seen.at for seen in requests)
    return max(bisect.bisect_right(times, at + 60) - index for index, at in enumerate(times))


@pytest.mark.parametrize("sliding", [False, True])
@pytest.mark.parametrize(("items", "rpm", "latency"), [(250, 100, 3), (50, 15, 5), (20, 5, 0.2)])
def test_an_untold_quota_is_learned(world, sliding, items, rpm, latency):
    world.scenario.rpm, world.scenario.sliding, world.scenario.latency = rpm, sliding, latency
    result = world.run(items, budget=PLENTY)
    assert counts(result) == {"grounded": items}
    assert world.elapsed <= 1.2 * (60 * (math.ceil(items / rpm) - 1) + latency)
    assert world.outcomes("rate_limit") <= items / 5


@pytest.mark.parametrize("sliding", [False, True])
def test_a_quota_that_is_not_even_explained_never_turns_into_fallbacks(world, sliding):
    scenario = world.scenario
    scenario.rpm, scenario.sliding, scenario.latency, scenario.explained = 150, sliding, 1, False
    result = world.run(350, budget=PLENTY)
    assert counts(result) == {"grounded": 350}
    assert world.elapsed <= 1.2 * 121
    assert world.outcomes("throttled") <= 350 / 4


def test_a_told_rpm_is_never_exceeded_even_across_invocations(world):
    world.scenario.latency = 1
    world.run(250, rpm=100, budget=PLENTY)
    assert world.elapsed <= 1.2 * 121
    assert most_in_a_minute(world.requests) == 100
    world.run(400, rpm=100, budget=PLENTY)
    assert most_in_a_minute(world.requests) == 100


def test_a_told_concurrency_holds_for_all_models_together(world):
    world.scenario.latency, world.scenario.capacity = 1, 5
    result = world.run(30, concurrency=5, model=["gemini-3.5-flash-lite", "gemini-3.8-flash"])
    assert counts(result) == {"grounded": 60}
    assert world.outcomes("throttled") == 0


@pytest.mark.parametrize("capacity", [4, 12])
def test_a_gateway_that_serves_a_few_at_a_time(world, capacity):
    world.scenario.capacity, world.scenario.latency = capacity, 1
    items = capacity * 40
    result = world.run(items, budget=PLENTY)
    assert counts(result) == {"grounded": items}
    assert world.elapsed <= 1.25 * items / capacity
    assert world.outcomes("throttled") <= items / 5


def test_a_gateway_that_serves_one_at_a_time(world):
    world.scenario.capacity, world.scenario.latency = 1, 1
    assert counts(world.run(60)) == {"grounded": 60}
    assert world.outcomes("throttled") <= 60 / 5


def test_a_stray_refusal_does_not_slow_the_run(world):
    world.scenario.latency = 30
    world.scenario.script = lambda seen: "throttled" if len(world.requests) % 20 == 1 else None
    assert counts(world.run(200)) == {"grounded": 200}
    assert world.elapsed < 240


def test_two_in_five_requests_failing_lose_nothing_and_hold_up_nobody(world):
    world.scenario.fault_rate, world.scenario.latency = 0.4, 0.5
    result = world.run(150, timeout=5, budget=PLENTY)
    assert counts(result) == {"grounded": 150}
    assert {seen.outcome for seen in world.requests} == {"answered", *FAULTS}
    assert world.sql("SELECT count(*) FROM attempts") == [(len(world.requests),)]
    assert max(seen.at for seen in world.requests if seen.number == 0) < 15


def test_an_item_that_backs_off_frees_its_slot(world):
    world.scenario.latency = 0.1
    world.scenario.script = lambda seen: "503" if number_of(seen) == 0 and seen.number < 2 else None
    world.run(6, concurrency=1)
    assert [number_of(seen) for seen in world.requests] == [0, 1, 2, 3, 4, 5, 0, 0]


def refusing_search(world, how):
    world.scenario.latency = 0.5
    world.scenario.script = lambda seen: how if seen.search else None


@pytest.mark.parametrize("how", ["throttled", "search_refused"])
def test_search_down_for_a_short_list_gives_labelled_fallbacks(world, how, caplog):
    refusing_search(world, how)
    result = world.run(100)
    assert (counts(result), result.exit_code) == ({"fallback": 100}, 3)
    assert world.outcomes(how) <= 20
    assert min(seen.at for seen in world.requests if not seen.search and number_of(seen) >= 0) < 30
    assert "SEARCH IS UNAVAILABLE" in caplog.text


@pytest.mark.parametrize("how", ["throttled", "search_refused"])
def test_search_down_for_a_long_list_stops(world, how):
    refusing_search(world, how)
    result = world.run(2000)
    assert result.exit_code == 4
    assert result.summary.counts["fallback"] <= 50
    assert result.summary.counts["fallback"] + result.summary.counts["pending"] == 2000
    assert "billing" in result.summary.info.stopped
    assert world.elapsed < 30


def test_search_that_comes_back_is_used_again(world):
    world.scenario.latency = 2
    world.scenario.script = lambda seen: "throttled" if seen.search and seen.at < 30 else None
    result = world.run(200, concurrency=2)
    assert 0 < result.summary.counts["fallback"] < 60
    assert result.summary.counts["grounded"] + result.summary.counts["fallback"] == 200


def test_a_minute_quota_on_search_alone_is_waited_out(world):
    world.scenario.latency = 0.5
    world.scenario.script = lambda seen: "throttled" if seen.search and 2 < seen.at < 60 else None
    assert counts(world.run(300)) == {"grounded": 300}


@pytest.mark.parametrize("items", [1, 60])
def test_waiting_for_the_daily_search_cap_however_few_items_are_left(world, items):
    world.scenario.script = lambda seen: "throttled" if seen.search and seen.at < 3 * 3600 else None
    assert counts(world.run(items, wait_for_quota=True)) == {"grounded": items}


def test_an_outage_stops_the_run_and_burns_through_nothing(world):
    world.scenario.latency = 0.2
    world.scenario.script = lambda seen: "503" if seen.at > 0.5 else None
    result = world.run(2000, outage_wait=60)
    assert result.stopped == ["outage"]
    assert set(counts(result)) == {"grounded", "pending"}
    assert 60 <= world.elapsed < 75
    assert len({seen.question for seen in world.requests}) < 400


@pytest.mark.parametrize("items", [1, 2, 5, 60])
def test_a_short_outage_costs_no_answer(world, items):
    world.scenario.script = lambda seen: "503" if seen.at < 45 else None
    assert counts(world.run(items)) == {"grounded": items}


@pytest.mark.parametrize("last", [1, 2])
def test_an_outage_that_meets_only_the_last_items_costs_no_answer(world, last):
    world.scenario.script = lambda seen: "503" if len(world.requests) > 20 - last and seen.at < 45 else None
    assert counts(world.run(20)) == {"grounded": 20}
    assert world.outcomes("503")


@pytest.mark.parametrize("items", [1, 3, 40])
@pytest.mark.parametrize(("options", "sent"), [({}, 4 + 2), ({"max_attempts": 1, "no_fallback": True}, 1)])
def test_a_lone_bad_item_uses_its_tries_quickly_and_costs_one_probe_at_most(world, items, options, sent):
    world.scenario.script = lambda seen: "500" if number_of(seen) == 0 else None
    assert world.run(items, **options).gaps == {"failed": 1}
    assert len(world.requests) - (items - 1) - sent in (0, 1)
    assert world.elapsed < 30


@pytest.mark.parametrize("ceiling", [{}, {"concurrency": 8}, {"rpm": 20}])
def test_slow_answers_from_before_an_outage_do_not_hide_it(world, ceiling):
    world.scenario.latency = 30
    world.scenario.script = lambda seen: OVERLOADED() if 50 < seen.at < 90 else None
    assert counts(world.run(150, **ceiling)) == {"grounded": 150}


def test_an_outage_that_comes_back_costs_no_answer(world):
    world.scenario.latency = 1
    world.scenario.script = lambda seen: OVERLOADED() if 2 < seen.at < 20 or 26 < seen.at < 50 else None
    assert counts(world.run(200, concurrency=10)) == {"grounded": 200}


@pytest.mark.parametrize(("seconds", "rest"), [(20, set()), (math.inf, {"pending"})])
def test_an_outage_while_search_is_down_fails_no_item(world, seconds, rest):
    world.scenario.latency = 3
    world.scenario.script = lambda seen: (
        OVERLOADED() if 25 < seen.at < 25 + seconds else "throttled" if seen.search else None
    )
    assert set(counts(world.run(200, concurrency=10))) == {"fallback", *rest}


@pytest.mark.parametrize(("start", "headers"), [(0, {}), (5, {"Retry-After": "30"})])
def test_an_outage_may_last_longer_than_max_wait(world, start, headers):
    world.scenario.latency, world.scenario.capacity = 20, 10
    world.scenario.script = lambda seen: OVERLOADED(headers=headers) if start <= seen.at < 400 else None
    assert counts(world.run(40, max_wait=300, outage_wait=600)) == {"grounded": 40}


def test_a_gateway_that_restarts_is_not_a_wrong_url(world):
    world.scenario.latency = 10
    world.scenario.script = lambda seen: web.Response(status=404, text="404 page") if 15 < seen.at < 25 else None
    assert counts(world.run(100)) == {"grounded": 100}


def test_a_firewall_that_dislikes_one_question_fails_it_alone(world):
    world.scenario.latency = 10
    world.scenario.script = lambda seen: web.Response(status=403, text="<html>") if number_of(seen) == 40 else None
    assert counts(world.run(100)) == {"grounded": 99, "failed": 1}


def test_throttling_does_not_count_towards_an_outage(world):
    world.scenario.latency = 1
    world.scenario.script = lambda seen: "throttled" if 2 < seen.at < 55 else "503" if 55 <= seen.at < 85 else None
    assert counts(world.run(100)) == {"grounded": 100}


def test_many_bad_items_at_the_head_are_not_an_outage(world):
    world.scenario.script = lambda seen: "500" if 0 <= number_of(seen) < 60 else None
    assert counts(world.run(100)) == {"grounded": 40, "failed": 60}
    assert max(seen.number for seen in world.requests if number_of(seen) >= 0) == 4 + 2 - 1


def test_endless_throttling_ends_after_max_wait(world):
    world.scenario.script = lambda seen: "throttled"
    result = world.run(50, max_wait=300)
    assert (counts(result), result.exit_code) == ({"pending": 50}, 4)
    assert 300 <= world.elapsed < 320


def test_retry_after_makes_everyone_wait_and_uses_no_tries(world):
    refusal = {"status": 429, "headers": {"Retry-After": "20"}, "text": "slow down"}
    world.scenario.script = lambda seen: web.Response(**refusal) if seen.at < 100 else None
    assert counts(world.run(30, max_attempts=1)) == {"grounded": 30}
    assert world.outcomes("scripted") <= 6


@pytest.mark.parametrize("cause", ["bad_key", "unknown_model", "daily_quota", "bad_request"])
def test_what_waiting_cannot_cure_stops_the_run(world, cause):
    world.scenario.script = lambda seen: cause
    result = world.run(1000)
    assert result.exit_code == 4
    assert len(world.requests) <= 32
    assert result.summary.counts["pending"] >= 1000 - 16


def test_a_daily_quota_keeps_the_answers_and_says_when_it_resets(world):
    world.scenario.daily_quota = 20
    result = world.run(100)
    assert (counts(result), result.exit_code) == ({"grounded": 20, "pending": 80}, 4)
    assert "resets at" in result.summary.info.stopped
    assert "--wait-for-quota" in result.summary.info.stopped


def test_wait_for_quota_sleeps_until_the_reset(world):
    world.scenario.script = lambda seen: "daily_quota" if number_of(seen) >= 20 and seen.at < 30 else None
    assert counts(world.run(40, wait_for_quota=True)) == {"grounded": 40}
    assert 60 <= world.elapsed <= 25 * 3600 + 120


def test_one_bad_item_fails_alone(world):
    world.scenario.script = lambda seen: "bad_request" if number_of(seen) == 3 else None
    assert counts(world.run(10)) == {"grounded": 9, "failed": 1}
    assert len(world.requests) == 10


def test_a_request_that_hangs_meets_its_deadline_and_can_be_rerun(world):
    world.scenario.script = lambda seen: "hang" if number_of(seen) == 0 else None
    result = world.run(5, timeout=10)
    assert counts(result) == {"grounded": 4, "failed": 1}
    assert "--timeout" in repr(result)
    assert sum(number_of(seen) == 0 for seen in world.requests) == 4 + 2
    world.scenario.script = None
    assert counts(world.rerun()) == {"grounded": 5}


def test_a_model_that_drops_the_tool_stops_the_run(world):
    world.scenario.latency, world.scenario.script = 1, lambda seen: "ungrounded"
    result = world.run(200)
    assert (counts(result), result.exit_code) == ({"ungrounded": 50, "pending": 150}, 4)
    assert "--allow-ungrounded" in result.summary.info.stopped
    assert counts(world.run(200))["ungrounded"] == 55
    assert world.run(200, allow_ungrounded=True).exit_code == 0


def test_the_budget_holds_over_invocations(world):
    world.scenario.queries, world.scenario.latency = 20, 1
    result = world.run(300, budget=20)
    assert result.stopped == ["budget"]
    assert 18 <= result.summary.cost_usd <= 20
    for table in ("answers", "attempts", "runs"):
        assert world.sql(f"SELECT sum(cost_usd) FROM {table}")[0][0] == pytest.approx(result.summary.cost_usd)
    sent = len(world.requests)
    assert world.run(300, budget=20).exit_code == 4
    assert len(world.requests) == sent


def test_a_small_budget_is_not_overrun_by_the_first_requests(world):
    world.scenario.queries, world.scenario.latency = 20, 1
    result = world.run(100, budget=1)
    assert counts(result) == {"grounded": 3, "pending": 97}
    assert result.summary.cost_usd == pytest.approx(0.84, abs=0.01)
