"""What every provider must do as a reader, over HTTP."""

import json

import pytest
from aiohttp import web

from pipeline.simulator import Say
from pipeline.simulator.wire import subschemas
from tests.test_conformance import CLAUDE, ENGINES
from tests.test_research import EXTRACT, UNSOUND

CEO = {"ceo": "The chief executive"}
# Valid JSON, so only the response's own sign shows that it must not be used.
WRONG = json.dumps({"ceo": [{"value": "Nobody", "claims": [1]}]})


def gemini(reason):
    return {"candidates": [{"content": {"parts": [{"text": WRONG}]}, "finishReason": reason}]}


def chat(reason, **message):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": reason}]}


def responses(status, part, **more):
    return {"status": status, "output": [{"type": "message", "role": "assistant", "content": [part]}], **more}


def anthropic(reason):
    return {"type": "message", "content": [{"type": "text", "text": WRONG}], "stop_reason": reason}


# For each protocol: a reply that was cut off, and a refusal.
UNUSABLE = {
    "gemini": [gemini("MAX_TOKENS"), {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}],
    "vertex": [gemini("MAX_TOKENS"), gemini("SAFETY")],
    "chat": [chat("length", content=WRONG), chat("stop", content=None, refusal="I cannot help with that.")],
    "openai": [
        responses(
            "incomplete", {"type": "output_text", "text": WRONG}, incomplete_details={"reason": "max_output_tokens"}
        ),
        responses("completed", {"type": "refusal", "refusal": "I cannot help with that."}),
    ],
    "anthropic": [anthropic("max_tokens"), anthropic("refusal")],
}


@pytest.fixture(params=ENGINES.values(), ids=ENGINES)
def engine(request):
    return request.param


def unusable(engine):
    return UNUSABLE[engine["model"].partition(":")[0]]


def test_a_reading_does_not_search_and_its_findings_have_the_search_providers_sources(world, engine):
    result = world.run(3, extract=EXTRACT, **engine)
    assert (result.exit_code, [seen.search for seen in world.requests]) == (0, [True] * 3 + [False] * 3)
    assert world.sql("SELECT evidence, len(domains) FROM findings WHERE name = 'ceo'") == [("quoted", 1)] * 3
    assert world.sql(UNSOUND) == []


def test_fenced_json_is_read_at_the_first_try(world, engine):
    world.scenario.script = lambda seen: seen.task and Say(f"```json\n{WRONG}\n```")
    world.run(1, extract=CEO, **engine)
    assert (len(world.requests), world.sql("SELECT value, review FROM findings")) == (2, [("Nobody", "not_quoted")])


def test_a_reply_that_is_cut_off_or_refused_is_asked_for_again(world, engine):
    replies = [web.json_response(body) for body in unusable(engine)]
    world.scenario.script = lambda seen: replies.pop() if seen.task and replies else None
    result = world.run(1, extract=CEO, **engine)
    assert (result.exit_code, len(world.requests), world.sql("SELECT evidence FROM findings")) == (0, 4, [("quoted",)])
    assert len({seen.prompt for seen in world.requests if seen.task}) == 1


@pytest.mark.parametrize("kind", [0, 1], ids=["cut off", "refused"])
def test_a_reading_that_never_works_is_a_gap_and_costs_no_answer(world, engine, kind):
    world.scenario.script = lambda seen: seen.task and web.json_response(unusable(engine)[kind])
    result = world.run(1, extract=CEO, **engine)
    assert (result.exit_code, result.gaps, result.summary.counts["grounded"]) == (3, {"unread": 1}, 1)
    assert (len(world.requests), world.sql("FROM findings")) == (4, [])
    world.scenario.script = None
    assert (world.rerun().exit_code, len(world.requests)) == (0, 5)


def test_thirty_names_keep_within_anthropics_limits_on_schemas(world):
    """Anthropic counts a schema's unions and optional keys. The second month's schema is the larger one."""
    names = {f"{name}_{n}": each for n in range(4) for name, each in EXTRACT.items()}
    for day in ("2026-05-01", "2026-06-01"):
        result = world.run(1, extract=names, every="month", date=day, **CLAUDE)
        assert (result.exit_code, world.sql("SELECT count(DISTINCT name) FROM findings")) == (0, [(32,)])
    for part in subschemas(world.requests[-1].body["output_config"]["format"]["schema"]):
        assert isinstance(part["type"], str)
        assert list(part.get("properties", ())) == part.get("required", [])
