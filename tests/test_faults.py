"""One classification of every error, and what requests cost."""

import json
from datetime import UTC, datetime

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.faults import Action
from pipeline.core.records import Reply
from pipeline.core.settings import Price
from pipeline.providers.faults import CURES, classify, fault
from pipeline.providers.prices import Prices
from pipeline.sending.stops import daily_reset
from tests.support import number_of

RECORDED = {
    "bad_key": "400-api-key-expired 400-api-key-invalid 401-vertex-bad-token 403-key-leaked 403-no-key",
    "unknown_model": "400-bad-model-name 404-model-retired 404-model-unknown 404-model-vertex",
    "bad_request": "400-contents-missing 400-generic",
    "too_long": "400-input-too-long 400-input-too-long-vertex",
    "location": "400-location-unsupported",
    "bad_settings": "400-multiple-candidates 400-temperature-vertex 400-thinking-level 400-tool-combination "
    "400-tools-with-json-mime 400-unknown-field",
    "no_credit": "402-prepay-depleted 429-prepay-depleted",
    "permission": "403-api-disabled 403-project-denied 403-vertex-iam",
    "throttled": "429-bare-developer-api 429-bare-vertex",
    "no_quota": "429-limit-zero 429-minute-and-day-together 429-rate-limit-errorinfo",
    "spending_cap": "429-monthly-spending-cap",
    "daily_quota": "429-per-day-free",
    "rate_limit": "429-per-minute-free-tokens 429-per-minute-paid-tokens",
    "server_error": "500-internal 503-high-demand 503-overloaded 504-deadline",
}


def test_every_recorded_error(samples):
    found = {}
    for path in (samples / "recordings/errors").glob("*.json"):
        recorded = json.loads(path.read_bytes())
        found[path.stem] = classify(recorded["status"], {}, json.dumps(recorded["body"]).encode())
    expected = {name: kind for kind, names in RECORDED.items() for name in names.split()}
    assert {name: each.kind for name, each in found.items()} == expected
    tokens = found["429-per-minute-paid-tokens"]
    assert (tokens.delay, tokens.requests_per_minute) == (49, None)


def error(message="", **more):
    return json.dumps({"error": {"message": message, **more}}).encode()


def quota(name, value, delay):
    details = [{"violations": [{"quotaId": name, "quotaValue": value}]}, {"retryDelay": delay}]
    return error("You exceeded your current quota, please check your plan and billing details.", details=details)


@pytest.mark.parametrize(
    ("status", "body", "kind", "action"),
    [
        (429, quota("GenerateRequestsPerMinutePerProjectPerModel", "15", "2s"), "rate_limit", Action.WAIT),
        (429, quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "20", "36s"), "daily_quota", Action.STOP),
        (429, b"[" + quota("RequestsPerDay", "20", "36s") + b"]", "daily_quota", Action.STOP),
        (429, error("Quota exceeded for metric: x, limit: 0, model: y"), "no_quota", Action.STOP),
        (429, error("当前分组上游负载已饱和，请稍后再试"), "throttled", Action.WAIT),
        (500, error("Resource has been exhausted (e.g. check quota).", code=""), "throttled", Action.WAIT),
        (403, error("用户额度不足", code="insufficient_user_quota"), "no_credit", Action.STOP),
        (503, error("No available channel for model M", code="model_not_found"), "unknown_model", Action.STOP),
        (400, error("Search as tool is not enabled for this model"), "search_refused", Action.FALL_BACK),
        (400, error("Search as tool is not enabled for api version v1."), "bad_url", Action.STOP),
        (400, error("The input token count exceeds the maximum"), "too_long", Action.FAIL),
        (499, error("The operation was cancelled."), "server_error", Action.RETRY),
        (502, b"<html><title>Bad Gateway</title></html>", "server_error", Action.RETRY),
        (404, b"<html>nginx</html>", "bad_url", Action.STOP),
        (302, b"", "bad_url", Action.STOP),
    ],
)
def test_classification(status, body, kind, action):
    found = classify(status, {}, body)
    assert (found.kind, found.action) == (kind, action)


def test_a_request_quota_is_learned_and_a_token_quota_is_not():
    assert classify(429, {}, quota("RequestsPerMinute", "15", "2s")).requests_per_minute == 15
    assert classify(429, {}, quota("InputTokensPerModelPerMinute", "250000", "2s")).requests_per_minute is None


KEYS = st.sampled_from(["error", "message", "details", "violations", "quotaId", "quotaValue", "metadata", "code"])
JSON = st.recursive(st.none() | st.integers() | st.text(max_size=5), lambda c: st.lists(c) | st.dictionaries(KEYS, c))


@given(st.integers(200, 599), JSON.map(lambda value: json.dumps(value).encode()) | st.binary(), st.text(max_size=8))
def test_any_body_is_classified_and_every_stop_has_a_cure(status, body, retry_after):
    found = classify(status, {"Retry-After": retry_after}, body)
    assert (found.action is Action.STOP) == (found.kind in CURES)


def test_a_daily_quota_resets_at_midnight_pacific_unless_a_long_delay_is_stated():
    now = datetime(2027, 1, 2, 19, tzinfo=UTC)
    assert daily_reset(fault("daily_quota", "", 37), now) == datetime(2027, 1, 3, 8, tzinfo=UTC)
    assert daily_reset(fault("daily_quota", "", 5 * 3600), now) == datetime(2027, 1, 3, tzinfo=UTC)


def reply(**more):
    return Reply([], **{"input_tokens": 10**6, "output_tokens": 10**6, "thought_tokens": 10**6, "searches": 20, **more})


@pytest.mark.parametrize(
    ("model", "overrides", "more", "expected"),
    [
        ("gemini-3.5-flash-lite", {}, {}, 0.30 + 5 + 0.28),
        ("gemini-3.5-flash-lite", {}, {"service_tier": "flex"}, 2.65 + 0.28),
        ("gemini-3.5-flash-lite", {}, {"model_version": "models/gemini-3.8-flash-001"}, 1.5 + 15 + 0.28),
        ("gemini-2.5-flash-lite", {}, {}, 0.10 + 0.80 + 0.035),
        ("gemini-3.5-flash-lite", {"gemini-3.5-flash-lite": Price(1, 1)}, {}, 3.28),
        ("mine", {"mine": Price(1, 2, search=5)}, {}, 5.1),
        ("mine", {}, {"reported_cost": 0.5}, 0.5),
    ],
)
def test_cost(model, overrides, more, expected):
    assert Prices(model, overrides).cost(reply(**more)) == (pytest.approx(expected), pytest.approx(expected))


def test_an_unknown_price_is_null_and_still_counts_against_the_budget(world, caplog):
    caplog.set_level("INFO")
    result = world.run(100, model="gemini-unheard-of", budget=1)
    assert result.stopped == ["budget"]
    assert result.summary.cost_usd is None
    assert world.sql("SELECT DISTINCT cost_usd FROM answers WHERE status = 'grounded'") == [(None,)]
    assert "highest known price" in caplog.text
    assert "will cut the run short" in caplog.text


def test_billed_responses_with_no_answer(world):
    usage = {"usageMetadata": {"promptTokenCount": 1_000_000}}
    bodies = [
        usage,
        {"candidates": [{"finishReason": "STOP"}], **usage},
        {"candidates": [{"content": {"parts": [{"text": "Half a wo"}]}, "finishReason": "MAX_TOKENS"}], **usage},
        {"promptFeedback": {"blockReason": "SAFETY"}, **usage},
    ]
    world.scenario.script = lambda seen: web.json_response(bodies[number_of(seen)])
    assert world.run(4).exit_code == 3
    assert world.sql("SELECT status, truncated, attempt_count, round(cost_usd, 2) FROM answers ORDER BY position") == [
        ("failed", False, 6, 1.8),
        ("failed", False, 6, 1.8),
        ("ungrounded", True, 1, 0.3),
        ("blocked", False, 1, 0.3),
    ]


def test_the_estimate_comes_from_the_stores_history(world):
    import pipeline

    world.scenario.queries = 20
    world.run(5, run="first")
    preview = pipeline.preview(world.list(200), store=world.store)
    assert preview.estimates[0].each_usd == pytest.approx(0.28, abs=0.001)
    assert "after about 89 items" in preview.notes[-1]


@pytest.mark.parametrize(
    ("script", "ok", "words"),
    [
        (lambda seen: None, True, "so does search"),
        (lambda seen: "bad_key", False, "Check the key"),
        (lambda seen: "unknown_model", False, "--model"),
        (lambda seen: "ungrounded", False, "no query and no source"),
        (lambda seen: "throttled" if seen.search else None, False, "billing"),
    ],
)
def test_check(world, script, ok, words):
    import pipeline

    world.scenario.script = script
    [finding] = world.wait(pipeline.check(base_url=world.url))
    assert (finding.ok, words in finding.message) == (ok, True)
    assert sum(seen.search for seen in world.requests) == 1


def test_an_answer_that_reports_no_usage_is_not_free(world):
    world.scenario.script = lambda seen: web.json_response({"candidates": [{"content": {"parts": [{"text": "Yes."}]}}]})
    summary = world.run(2).summary
    assert (summary.cost_usd, world.sql("SELECT DISTINCT cost_usd FROM answers")) == (None, [(None,)])
    assert summary.charged_usd > 0
