"""What users add to requests, what a fallback and a reading keep of it, and what each engine is sent."""

import json

import pytest
from aiohttp import web

from pipeline.core.errors import InputError
from pipeline.core.settings import Engine
from pipeline.providers import PROVIDERS, provider
from pipeline.providers.base import Ask
from pipeline.providers.extras import as_reader
from pipeline.readings.replies import loads
from tests.replies import read

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
STRICT = {"name": "reply", "strict": True, "schema": SCHEMA}


def request(name, search=True, model="m", schema=None, **settings):
    engine = Engine(provider=name, model=model, **settings)
    return provider(name).request(as_reader(engine) if schema else engine, Ask("Q", "Be brief.", search, None, schema))


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("setting", ["extra_body", "generation"])
@pytest.mark.parametrize("key", ["messages", "contents", "input", "system_instruction", "systemInstruction", "model"])
def test_nothing_may_replace_the_question_the_instruction_or_the_model(name, setting, key):
    with pytest.raises(InputError, match=f"`{key}` in `{setting}` would replace"):
        request(name, **{setting: {key: []}})


def test_a_replaced_question_is_refused_before_anything_is_sent(world):
    with pytest.raises(InputError, match="Use `template`"):
        world.run(3, extra_body={"contents": [{"parts": [{"text": "The same for all"}]}]})
    assert world.requests == []


FUNCTION = {"type": "function", "function": {"name": "convert"}}


@pytest.mark.parametrize(
    ("name", "searching", "kept"),
    [
        ("gemini", {"tools": [{"googleSearch": {}}], "toolConfig": {"x": 1}}, {"safetySettings": [{"category": "c"}]}),
        ("vertex", {"tools": [{"enterpriseWebSearch": {}}, {"url_context": {}}]}, {"labels": {"team": "t"}}),
        ("chat", {"web_search_options": {"x": 1}, "enable_search": True}, {"provider": {"zdr": True}, "user": "u"}),
        ("chat", {"plugins": [{"id": "web"}], "search_recency_filter": "day"}, {"tools": [FUNCTION]}),
        ("openai", {"tools": [{"type": "x_search"}], "tool_choice": "required"}, {"metadata": {"team": "t"}}),
        ("anthropic", {"tools": [{"type": "web_fetch_20250910"}]}, {"inference_geo": "us"}),
    ],
)
def test_a_fallback_drops_only_what_asks_for_search(name, searching, kept):
    extra = searching | kept
    assert request(name, extra_body=extra).items() >= extra.items()
    assert request(name, False, extra_body=extra) == request(name, False) | kept


def test_a_fallback_keeps_the_rule_about_where_text_may_go(world):
    world.scenario.script = lambda seen: "search_refused" if seen.search and seen.question == "Question 1?" else None
    world.run(3, model="chat:acme/m", preset="openrouter", extra_body={"provider": {"data_collection": "deny"}})
    assert {seen.search for seen in world.requests} == {True, False}
    assert all(seen.body["provider"] == {"data_collection": "deny"} for seen in world.requests)


@pytest.mark.parametrize(
    ("name", "model", "field", "value"),
    [
        ("gemini", "m", "generationConfig", {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}),
        ("vertex", "m", "generationConfig", {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}),
        ("chat", "m", "response_format", {"type": "json_schema", "json_schema": STRICT}),
        ("openai", "m", "text", {"format": {"type": "json_schema", **STRICT}}),
        ("openai", "perplexity/sonar", "response_format", {"type": "json_schema", "json_schema": STRICT}),
        ("anthropic", "m", "output_config", {"format": {"type": "json_schema", "schema": SCHEMA}}),
    ],
)
def test_a_reading_asks_for_json_without_search_or_the_limits_of_answers(name, model, field, value):
    settings = {"thinking_level": "high", "generation": {"max_tokens": 77}, "extra_body": {"user": "u"}}
    body = request(name, False, model, SCHEMA, **settings)
    assert (body[field], body["user"]) == (value, "u")
    assert not any(word in json.dumps(body) for word in ("search", "high", "77"))


def test_recorded_json_is_read_and_what_was_cut_or_refused_says_so(samples):
    paths = [path for path in sorted(samples.glob("recordings/structured/*.json")) if "error" not in path.name]
    assert len(paths) > 15
    for path in paths:
        name = path.name.partition("-")[0].replace("responses", "openai")
        [candidate] = read(name, path.read_bytes()).candidates
        assert candidate.blocked == ("refusal" in path.name), path
        assert (candidate.truncated or not candidate.text) == ("truncated" in path.name), path
        if "refusal" not in path.name and "truncated" not in path.name:
            assert loads(candidate.text, dict), path


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "sonar", "preset": "perplexity"},
        {"model": "sonar", "base_url": "https://api.perplexity.ai"},
        {"model": "perplexity/sonar"},
    ],
)
def test_perplexity_is_asked_at_its_responses_endpoint_and_made_to_search(settings):
    assert provider("openai").url(Engine(provider="openai", **settings)) == "https://api.perplexity.ai/v1/responses"
    body = request("openai", max_uses=2, exclude_domains=["x.example"], **settings)
    assert body["tools"] == [{"type": "web_search", "filters": {"search_domain_filter": ["-x.example"]}}]
    assert (body["model"], body["tool_choice"], body["max_steps"]) == ("perplexity/sonar", {"type": "web_search"}, 2)
    assert "include" not in body and "tools" not in request("openai", False, **settings)


def test_perplexitys_retired_endpoint_names_the_cure(world):
    error = {"message": "Use the Agent API.", "type": "chat_completions_not_available", "code": 403}
    world.scenario.script = lambda seen: web.json_response({"error": error}, status=403)
    result = world.run(20, model="chat:sonar", preset="perplexity")
    assert (result.exit_code, result.summary.counts["pending"]) == (4, 20)
    assert "openai:sonar" in str(result.summary.info.stopped)


@pytest.mark.parametrize("settings", [{"exclude_domains": ["x.example"]}, {"preset": "openrouter"}])
def test_a_setting_that_openai_lacks_is_refused(world, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        world.run(1, model="openai:gpt-6-luna", **settings)


def test_only_services_that_take_include_are_asked_for_the_pages_consulted():
    asked = {model: "include" in request("openai", model=model) for model in ("gpt-6-luna", "grok-4.3", "deepseek-v4")}
    assert asked == {"gpt-6-luna": True, "grok-4.3": False, "deepseek-v4": False}
