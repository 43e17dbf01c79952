"""Readings share the answers' ledger, retries and budget, and their faults cost no answer."""

import pytest
from aiohttp import web

from pipeline.simulator import Say
from tests.nights import counts

QUESTIONS = ["Battery news?", "Shipping news?", "Chip news?", "Farming news?"]
CEO = {"extract": {"ceo": "The chief executive"}}


def gemini(text, finish):
    candidate = {"content": {"parts": [{"text": text}]}, "finishReason": finish}
    return web.json_response({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1000}})


USELESS = {
    "prose": lambda: Say("Sure! Here is what I found."),
    "another shape": lambda: Say("[1, 2]"),
    "cut short": lambda: gemini('{"ceo": []}', "MAX_TOKENS"),
    "refused": lambda: gemini("", "SAFETY"),
}


def is_reading(seen):
    return "responseMimeType" in seen.body.get("generationConfig", {})


def readings_meet(world, event):
    world.scenario.latency = 2
    world.scenario.script = lambda seen: event(seen) if is_reading(seen) else None


def seconds_of_readings(world):
    return world.elapsed - min(seen.at for seen in world.requests if is_reading(seen))


@pytest.mark.parametrize("reply", USELESS)
def test_a_useless_reply_is_asked_again_in_the_same_words(world, reply):
    readings_meet(world, lambda seen: USELESS[reply]() if seen.number == 0 else None)
    result = world.run(QUESTIONS[:1], **CEO)
    assert (result.exit_code, result.summary.readings) == (0, {"extract": {"done": 1}})
    first, second = (seen.body for seen in world.requests if seen.task)
    assert first == second
    found = world.sql("SELECT error_kind, cost_usd > 0 FROM attempts WHERE purpose = 'extract' ORDER BY attempt")
    assert found == [("invalid_reply", True), (None, True)]


@pytest.mark.parametrize("reply", USELESS)
def test_a_reading_that_fails_for_good_is_a_gap_that_the_next_run_fills(world, reply):
    readings_meet(world, lambda seen: USELESS[reply]() if "Chip" in seen.prompt[:40] else None)
    result = world.run(QUESTIONS, **CEO)
    assert (counts(result), result.gaps, result.exit_code) == ({"grounded": 4}, {"unread": 1}, 3)
    assert sum(bool(seen.task) for seen in world.requests) == 3 + 3
    world.scenario.script, sent = None, len(world.requests)
    assert world.run(QUESTIONS, **CEO).exit_code == 0
    assert [seen.task for seen in world.requests[sent:]] == ["extract"]


def test_a_reader_that_never_returns_json_is_not_paid_for_the_whole_list(world):
    readings_meet(world, lambda seen: Say("I am sorry."))
    result = world.run(150, **CEO)
    assert (counts(result), result.stopped) == ({"grounded": 150}, ["bad_reader"])
    assert sum(map(is_reading, world.requests)) <= 3 * 30


@pytest.mark.parametrize("fault", ["overloaded", "500", "reset", "throttled"])
def test_a_news_run_waits_out_its_readings_faults_for_a_minute_in_all(world, fault):
    readings_meet(world, lambda seen: fault)
    result = world.run(QUESTIONS, daily=True, digest=str(world.folder / "page.html"))
    assert (counts(result), result.exit_code, result.stopped) == ({"grounded": 4}, 3, [])
    assert 59 <= seconds_of_readings(world) < 70
    assert result.reading_error and result.digest.exists()
    assert world.sql("SELECT count(*) > 0, count(verdict) FROM claims") == [(True, 0)]


def test_a_shorter_fault_costs_a_news_run_no_reading(world):
    readings_meet(world, lambda seen: "overloaded" if seen.at < 30 else None)
    assert world.run(QUESTIONS, daily=True).exit_code == 0


def test_a_reading_that_hangs_is_given_up_after_two_minutes(world):
    readings_meet(world, lambda seen: "hang")
    assert world.run(QUESTIONS, daily=True).exit_code == 3
    assert 120 <= seconds_of_readings(world) < 125


def test_a_research_run_rides_out_an_outage_of_its_reader(world):
    readings_meet(world, lambda seen: "overloaded" if seen.at < 600 else None)
    assert world.run(QUESTIONS, **CEO).exit_code == 0


def refusal(message):
    return lambda seen: web.json_response({"error": {"message": message}}, status=400)


@pytest.mark.parametrize("message", ["Unknown name responseJsonSchema", "JSON mode is not supported", "Bad request"])
@pytest.mark.parametrize("items", [1, 4])
def test_a_default_reader_that_refuses_schemas_is_done_without_and_not_asked_again(world, caplog, message, items):
    readings_meet(world, refusal(message))
    result = world.run(QUESTIONS[:items], daily=True)
    assert (counts(result), result.exit_code) == ({"grounded": items}, 0)
    assert "does not return JSON to a schema" in caplog.text
    sent = len(world.requests)
    assert (world.run(QUESTIONS[:items], daily=True).exit_code, len(world.requests)) == (0, sent)


@pytest.mark.parametrize(("options", "exit_code"), [({"daily": True, "reader": "gemini-3.8-flash"}, 3), (CEO, 4)])
def test_a_reader_that_was_named_or_is_needed_may_not_refuse_schemas(world, options, exit_code):
    readings_meet(world, refusal("JSON mode is not supported"))
    result = world.run(QUESTIONS, **options)
    assert (counts(result), result.exit_code) == ({"grounded": 4}, exit_code)
    assert "JSON mode is not supported" in repr(result)


def test_the_budget_keeps_enough_back_to_read_every_answer_that_it_paid_for(world):
    world.scenario.latency = 2
    result = world.run(100, budget=1, **CEO)
    assert result.stopped == ["budget"] and result.summary.charged_usd <= 1
    assert result.summary.readings == {"extract": {"done": result.summary.counts["grounded"]}}
    assert world.sql("SELECT sum(cost_usd) FROM attempts") == [(pytest.approx(result.summary.cost_usd),)]


def test_readings_stop_at_the_budget(world):
    spent = world.run(QUESTIONS).summary.charged_usd
    result = world.run(QUESTIONS, budget=spent, **CEO)
    assert (result.stopped, len(world.requests)) == (["budget"], 4)
    assert "a reading costs" in result.summary.info.stopped
