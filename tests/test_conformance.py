"""What every provider must do, over HTTP, with the same runner and tables."""

import json

import pytest
from aiohttp import web

import pipeline
from pipeline.providers import PROVIDERS
from pipeline.simulator import Scenario, Simulator
from tests.replies import failed, found, said
from tests.support import KEY, number_of

ENGINES = {
    "gemini": {"model": "gemini:gemini-3.5-flash-lite"},
    "vertex": {"model": "vertex:gemini-3.5-flash-lite"},
    "chat": {"model": "chat:gpt-6-luna"},
    "openrouter": {"model": "chat:openai/gpt-6-luna:online", "preset": "openrouter"},
    "sonar": {"model": "chat:sonar", "preset": "perplexity"},
    "perplexity": {"model": "openai:sonar", "preset": "perplexity"},
    "openai": {"model": "openai:gpt-6-luna"},
    "anthropic": {"model": "anthropic:claude-haiku-4-5"},
}
CLAUDE = ENGINES["anthropic"]


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def engine(request):
    return request.param


def counts(result):
    return {status: number for status, number in result.summary.counts.items() if number}


def test_every_provider_is_in_the_suite():
    assert {engine["model"].partition(":")[0] for engine in ENGINES.values()} == set(PROVIDERS)


def test_success_and_no_sources(world, engine):
    world.scenario.script = lambda seen: "ungrounded" if seen.question == "Nothing?" else None
    result = world.run(["What is new in batteries?", "人工智能有什么新闻？", "Nothing?"], **engine)
    assert (counts(result), result.exit_code, len(world.requests)) == ({"grounded": 2, "ungrounded": 1}, 0, 3)
    supports = world.sql(
        """SELECT answer, start_char, end_char, text, domain, cited, cost_usd, support_index
        FROM answers JOIN chunks USING (answer_id) LEFT JOIN supports USING (answer_id, chunk_index)"""
    )
    assert len({(answer, number) for answer, *_, number in supports}) == 6
    for answer, start, end, text, domain, cited, cost, _ in supports:
        assert answer[start:end] == text and answer[:start].endswith("* ") and "[" not in text
        assert cited and domain.endswith(".example") and cost >= 0.005


def test_throttling(world, engine):
    world.scenario.rpm, world.scenario.latency = 10, 1
    assert counts(world.run(25, **engine)) == {"grounded": 25}
    assert 0 < world.outcomes("rate_limit") <= 10
    assert world.elapsed < 150


@pytest.mark.parametrize("kind", ["bad_key", "unknown_model", "daily_quota"])
def test_a_fatal_error_stops_and_the_same_command_resumes(world, engine, kind):
    if kind == "daily_quota":
        world.scenario.daily_quota = 3
    else:
        world.scenario.script = lambda seen: kind if len(world.requests) > 3 else None
    result = world.run(12, concurrency=1, **engine)
    assert (counts(result), result.stopped, result.exit_code) == ({"grounded": 3, "pending": 9}, [kind], 4)
    world.scenario.script = world.scenario.daily_quota = None
    assert counts(world.run(12, **engine)) == {"grounded": 12}
    assert sorted(number_of(seen) for seen in world.requests if seen.outcome == "answered") == list(range(12))


@pytest.mark.parametrize("cause", ["search_refused", "500"])
def test_a_fallback_does_not_search_and_a_rerun_replaces_it(world, engine, cause):
    world.scenario.script = lambda seen: cause if seen.search and number_of(seen) == 1 else None
    result = world.run(3, **engine)
    assert (counts(result), result.exit_code) == ({"grounded": 2, "fallback": 1}, 3)
    assert [number_of(seen) for seen in world.requests if not seen.search and number_of(seen) >= 0] == [1]
    world.scenario.script = None
    assert counts(world.rerun()) == {"grounded": 3}


@pytest.fixture
def rivals(world, monkeypatch):
    """A job in which each engine has a simulator and a key of its own."""
    simulators, lines = {}, ['questions = ["Question 0?", "Question 1?"]']
    for name, engine in ENGINES.items():
        simulators[name] = world.wait(Simulator(Scenario()).__aenter__())
        monkeypatch.setenv(f"KEY_OF_{name}", f"secret-of-{name}")
        table = engine | {"base_url": simulators[name].url, "key_env": f"KEY_OF_{name}"}
        table["name"] = table.pop("model")
        lines += ["[[model]]", *(f'{key} = "{value}"' for key, value in table.items())]
    yield world.list(lines, "rivals.toml"), simulators
    for simulator in simulators.values():
        world.wait(simulator.__aexit__())


def test_each_key_goes_only_to_its_own_endpoint(world, rivals):
    job, simulators = rivals
    assert counts(world.wait(pipeline.run(job, store=world.store))) == {"grounded": 2 * len(ENGINES)}
    assert not world.requests
    for name, simulator in simulators.items():
        assert len(simulator.requests) == 2
        for seen in simulator.requests:
            sent = json.dumps([seen.path, seen.headers, seen.body])
            assert f"secret-of-{name}" in sent and sent.count("secret-of-") == 1 and KEY not in sent
    assert not any(b"secret-of-" in path.read_bytes() for path in world.store.rglob("*") if path.is_file())


def test_one_provider_stopping_does_not_stop_the_others(world, rivals):
    job, simulators = rivals
    for simulator in simulators.values():
        simulator.scenario.latency = 5
    simulators["openai"].scenario.script = lambda seen: "bad_key"
    result = world.wait(pipeline.run(job, store=world.store))
    assert (result.exit_code, result.stopped) == (4, ["bad_key"])
    assert world.sql("SELECT DISTINCT provider, status FROM answers WHERE status <> 'grounded'") == [
        ("openai", "pending")
    ]


def turn(reason, *content, searches=1):
    usage = {"input_tokens": 1000, "output_tokens": 100, "server_tool_use": {"web_search_requests": searches}}
    return web.json_response({"content": content, "stop_reason": reason, "usage": usage})


PAGE = "https://a.example/x"
FIRST_TURN = [said("Looking. "), found((PAGE, "May 11, 2026"))]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_paused_turn_is_continued_and_costed_once(world, interrupted):
    replies = [turn("pause_turn", *FIRST_TURN), *["bad_key"] * interrupted, turn("end_turn", said("Up.", PAGE))]
    world.scenario.script = lambda seen: replies.pop(0)
    for _ in range(1 + interrupted):
        world.run(1, **CLAUDE)
    assert world.requests[-1].body["messages"][1:] == [{"role": "assistant", "content": FIRST_TURN}]
    assert world.sql("SELECT status, answer, truncated, input_tokens, cost_usd FROM answers") == [
        ("grounded", "Up.", False, 2000, pytest.approx(2 * (0.001 + 0.0005 + 0.01)))
    ]
    assert world.sql("SELECT start_char, text, url FROM supports JOIN chunks USING (chunk_index)") == [(0, "Up.", PAGE)]


def test_a_turn_that_never_ends_is_kept_as_truncated(world):
    world.scenario.script = lambda seen: turn("pause_turn", *FIRST_TURN, said("Up.", PAGE))
    world.run(1, **CLAUDE)
    assert world.sql("SELECT status, truncated, attempt_count FROM answers") == [("grounded", True, 5)]


@pytest.mark.parametrize("reason", ["end_turn", "pause_turn"])
def test_a_failed_search_inside_a_200_is_paid_for_and_asked_afresh(world, reason):
    replies = [turn(reason, failed("unavailable"), said("Sorry."), searches=0), None]
    world.scenario.script = lambda seen: replies.pop(0)
    assert counts(world.run(1, **CLAUDE)) == {"grounded": 1}
    assert world.requests[0].body == world.requests[1].body
    assert world.sql("SELECT error_kind, cost_usd FROM attempts WHERE attempt = 1") == [
        ("search_error", pytest.approx(0.0015))
    ]


def test_a_cost_in_the_response_wins(world):
    body = {"choices": [{"message": {"content": "Up.[1]"}}], "citations": [PAGE], "usage": {"cost": {"total_cost": 2}}}
    world.scenario.script = lambda seen: web.json_response(body)
    assert world.run(1, **ENGINES["sonar"]).summary.cost_usd == 2
