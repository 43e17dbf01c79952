"""Bad nights with default settings and the real service's latencies: complete, bounded, and within the budget."""

from collections import Counter
from itertools import pairwise
from statistics import median, quantiles

import pytest

from pipeline.simulator import Scenario
from tests.nights import BAD_NIGHTS, REAL, billed, counts, night
from tests.support import number_of

FOR_EVER = (0, 10**9)


def times_asked(requests):
    return Counter(number_of(seen) for seen in requests if number_of(seen) >= 0)


def test_the_simulators_latencies_are_those_of_the_real_service(world):
    world.scenario.latency, world.scenario.heavy_tail = REAL["latency"], True
    world.run(400, budget=1000)
    seconds = [each / 1000 for (each,) in world.sql("SELECT latency_ms FROM attempts")]
    assert (median(seconds), quantiles(seconds, n=20)[-1]) == pytest.approx((12, 32), rel=0.15)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", BAD_NIGHTS)
def test_a_bad_night_ends_complete_and_pays_for_one_probe_at_most(kind, seed):
    bad = night(20, BAD_NIGHTS[kind], seed)
    assert (bad.counts, bad.result.exit_code) == ({"grounded": 20}, 0)
    assert any(seen.outcome != "answered" for seen in bad.requests)
    assert sum(seen.search and bool(seen.billed) for seen in bad.requests) <= 21


def test_overload_uses_no_try_and_holds_up_nobody(world):
    world.scenario.latency = 12
    world.scenario.script = lambda seen: "overloaded" if number_of(seen) == 0 and seen.at < 600 else None
    assert counts(world.run(12, max_attempts=1)) == {"grounded": 12}
    assert max(seen.at for seen in world.requests if number_of(seen) > 0) < 1
    times = [seen.at for seen in world.requests if number_of(seen) == 0]
    gaps = [later - at for at, later in pairwise(times)]
    assert 1 <= min(gaps) <= gaps[0] <= 2.1 and max(gaps) <= 30.1


def test_overload_of_search_leads_to_fallbacks_only_when_the_waiting_is_used_up():
    bad = night(20, {"search_outage": FOR_EVER})
    assert (bad.counts, bad.result.exit_code) == ({"fallback": 20}, 3)
    assert 900 <= min(seen.at for seen in bad.requests if not seen.search and number_of(seen) >= 0) < 1000


@pytest.mark.parametrize("items", [1, 300])
@pytest.mark.parametrize("fault", ["overloaded", "500", "html", "throttled", "reset", "hang"])
def test_a_service_that_never_returns_ends_in_exit_4_with_the_rest_pending(fault, items):
    bad = night(items, {"script": lambda seen: fault}, budget=3)
    assert (bad.counts, bad.result.exit_code) == ({"pending": items}, 4)
    assert bad.result.stopped == ["rate_limit" if fault == "throttled" else "outage"]
    assert 900 <= bad.seconds < 1400
    assert bad.result.summary.charged_usd < 1.5


def test_ten_minutes_in_which_everything_hangs_leave_a_small_budget_enough():
    bad = night(20, {"script": lambda seen: "hang" if seen.at < 600 else None}, budget=3)
    assert (bad.counts, bad.result.exit_code) == ({"grounded": 20}, 0)
    assert bad.result.summary.charged_usd < 1.5


def test_a_second_run_repairs_fallbacks_with_search_only(world):
    world.scenario.search_quota = 5
    assert counts(world.run(20)) == {"grounded": 5, "fallback": 15}
    world.scenario.search_quota, sent = None, len(world.requests)
    assert (counts(result := world.run(20)), result.exit_code) == ({"grounded": 20}, 0)
    assert [seen.search for seen in world.requests[sent:]] == [True] * 15


@pytest.mark.parametrize("refusal", ["throttled", "search_refused"])
@pytest.mark.parametrize("items", [20, 200])
def test_with_a_key_that_never_has_search_a_second_run_costs_a_few_probes(world, refusal, items):
    world.scenario.latency, world.scenario.script = 2, lambda seen: refusal if seen.search else None
    world.run(items)
    sent = len(world.requests)
    assert (counts(result := world.run(items)), result.exit_code) == ({"fallback": items}, 3)
    again = world.requests[sent:]
    assert len(again) <= 24
    assert [number_of(seen) for seen in again if seen.billed] in ([-1] * probes for probes in range(6))


@pytest.mark.parametrize(("items", "bad"), [(1, 1), (20, 1), (20, 5)])
def test_items_that_alone_always_get_a_429_fall_back_for_a_few_probes(items, bad):
    got = night(items, {"script": lambda seen: "throttled" if seen.search and 0 <= number_of(seen) < bad else None})
    assert (got.result.gaps, got.result.exit_code) == ({"fallback": bad}, 3)
    assert sum(seen.search and number_of(seen) < 0 for seen in got.requests) <= 5


def test_random_refusals_do_not_slow_a_run():
    none, some = (night(300, {"throttle_rate": rate}, budget=1000) for rate in (0, 0.2))
    assert some.counts == {"grounded": 300}
    assert some.seconds <= 1.5 * none.seconds


@pytest.mark.parametrize("dear_after", [0, 60, 250])
def test_a_jump_to_thirty_searches_overshoots_by_a_tenth_at_most(dear_after):
    dear = night(600, {"queries": 1, "dear_after": dear_after}, budget=5)
    assert dear.result.stopped == ["budget"]
    assert 4.5 < dear.billed <= 5.5


def test_a_small_budget_is_overshot_by_one_answer_at_most():
    assert 0.5 < night(100, {"queries": 1, "dear_after": 20}, budget=0.5).billed <= 0.5 + 0.43


@pytest.mark.parametrize("fault", ["cut_rate", "gateway_timeout_rate"])
def test_lost_replies_count_against_the_budget_and_are_shown_beside_the_known_cost(fault):
    dear = night(300, {fault: 0.3}, budget=3)
    summary = dear.result.summary
    assert dear.billed == pytest.approx(3, rel=0.1)
    assert summary.cost_usd == pytest.approx(billed(seen for seen in dear.requests if seen.outcome == "answered"))
    assert summary.cost_usd + summary.maybe_billed_usd == pytest.approx(dear.billed, rel=0.1)
    assert "more may have been billed" in repr(dear.result)


def test_slow_questions_end_grounded_and_are_billed_once():
    slow = night(60, {"slow_rate": 0.1})
    assert slow.counts == {"grounded": 60}
    assert slow.seconds > 125 and set(times_asked(slow.requests).values()) == {1}


def test_a_request_that_timed_out_among_answers_counts_as_a_dear_one():
    slow = night(400, {"slow_rate": 0.05}, budget=8, timeout=120)
    assert any(times > 1 for times in times_asked(slow.requests).values())
    assert slow.billed == pytest.approx(8, rel=0.1)


def test_a_first_try_gets_five_minutes_and_later_ones_ten(world):
    world.scenario.script = lambda seen: "hang" if number_of(seen) == 0 and seen.number < 2 else None
    assert counts(world.run(3)) == {"grounded": 3}
    late = world.sql("SELECT latency_ms // 1000 FROM attempts WHERE error_kind = 'timeout' ORDER BY attempt")
    assert late == [(pytest.approx(300, abs=1),), (pytest.approx(600, abs=1),)]


def test_the_flex_tier_keeps_its_longer_deadline(world):
    world.scenario.latency = 500
    assert counts(world.run(10, service_tier="flex")) == {"grounded": 10}
    assert len(world.requests) == 10


def test_the_cost_of_an_item_whose_attempts_all_timed_out_is_unknown(world):
    world.scenario.script = lambda seen: "hang" if number_of(seen) == 0 else None
    world.run(3, timeout=10)
    assert world.sql("SELECT cost_usd FROM answers WHERE status = 'failed'") == [(None,)]
    assert world.sql("SELECT DISTINCT cost_usd FROM attempts WHERE error_kind = 'timeout'") == [(None,)]


@pytest.mark.parametrize(("budget", "times"), [(3, 1), (1000, 0)])
def test_it_is_said_once_when_the_budget_limits_the_pace(caplog, budget, times):
    caplog.set_level("INFO")
    night(80, {}, budget=budget)
    assert caplog.text.count("limits the pace") == times


def test_every_fault_of_a_bad_night_can_be_rehearsed_from_the_command_line():
    from pipeline.cli.simulate import simulate

    options = {option.name for option in simulate.params}
    assert options - {"port"} <= set(Scenario.__dataclass_fields__)
    assert {*REAL, *(name for service in BAD_NIGHTS.values() for name in service)} <= options
