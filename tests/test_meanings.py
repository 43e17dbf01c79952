"""Errors are read for their meaning, whatever status and code a gateway gives them."""

import json

import pytest
from aiohttp import web

from tests.nights import counts
from tests.support import number_of

CHAT = {"model": "chat:gemini-3.5-flash-lite"}


def error(status, message, headers=None, **more):
    return lambda: web.json_response({"error": {"message": message, **more}}, status=status, headers=headers)


def page(status, text):
    return lambda: web.Response(status=status, text=text, content_type="text/html")


def recorded(samples, name):
    case = json.loads((samples / f"cases/{name}.json").read_bytes())
    text = case.get("raw") or json.dumps(case["body"])
    return lambda: web.Response(status=case["status"], headers=case["headers"], body=text.encode())


@pytest.fixture
def refusal(request):
    """A response of our own, or by name one of the third parties' samples."""
    named = isinstance(request.param, str)
    return recorded(request.getfixturevalue("samples"), request.param) if named else request.param


def each(*refusals):
    return pytest.mark.parametrize("refusal", refusals, indirect=True)


@each(
    "busy-as-insufficient-quota",
    "openrouter-in-flight-402",
    error(429, "上游负载已饱和", code="insufficient_quota"),
    error(403, "The upstream group is saturated; come back soon.", type="insufficient_quota"),
    error(
        402, "Wait for some to finish.", {"Retry-After": "1"}, metadata={"limit_source": "openrouter_in_flight_budget"}
    ),
    error(402, "Too many concurrent requests for your balance."),
)
def test_a_busy_gateway_is_waited_for_at_a_slower_pace(world, refusal):
    def script(seen):
        return refusal() if world.simulator.busy >= 4 else None

    world.scenario.latency, world.scenario.script = 1, script
    result = world.run(40, **CHAT)
    assert (counts(result), result.exit_code) == ({"grounded": 40}, 0)
    assert 0 < world.outcomes("scripted") < 20


@each(
    "openai-per-day-429",
    error(429, "Rate limit reached on tokens per day (TPD). Please try again in 9s.", code="rate_limit_exceeded"),
    error(429, "Limit of requests per day exceeded.", {"Retry-After": "9"}),
)
@pytest.mark.parametrize("wait_for_quota", [False, True])
def test_a_daily_limit_with_a_short_delay_of_its_own_is_obeyed(world, refusal, wait_for_quota):
    world.scenario.script = lambda seen: refusal() if len(world.requests) == 1 else None
    assert counts(world.run(3, model="openai:gpt-6-luna", wait_for_quota=wait_for_quota)) == {"grounded": 3}
    assert 8 < world.elapsed < 12


def test_a_daily_limit_with_a_long_delay_of_its_own_is_not_taken_for_googles(world):
    refusal = error(429, "Rate limit reached on requests per day (RPD). Please try again in 2h0m5s.")
    world.scenario.script = lambda seen: refusal() if seen.at < 7200 else None
    assert "in 2.0 h" in world.run(3, **CHAT).summary.info.stopped
    assert counts(world.run(3, wait_for_quota=True, **CHAT)) == {"grounded": 3}
    assert 7200 < world.elapsed < 7300


@pytest.mark.parametrize(
    ("refusal", "kind", "cure"),
    [
        ("litellm-budget-429", "spending_cap", "spending cap"),
        (error(429, "No more for this team.", type="budget_exceeded"), "spending_cap", "spending cap"),
        (error(400, "ExceededBudget: User=7 over budget. Spend=5.1"), "spending_cap", "spending cap"),
        (error(500, "Budget has been exceeded! Team=a"), "spending_cap", "spending cap"),
        (error(429, "Quota exceeded.", details=[{"reason": "PUP_LIMITED_DISABLED"}]), "permission", "another key"),
        (error(400, "This organization has been disabled."), "permission", "another key"),
        (error(403, "Gone.", type="chat_completions_not_available"), "retired_endpoint", '"openai:sonar"'),
        (error(410, "Chat completions are no longer served. Use /v1/responses."), "retired_endpoint", '"openai:sonar"'),
    ],
    indirect=["refusal"],
)
def test_what_no_waiting_cures_stops_at_once_and_names_the_cure(world, refusal, kind, cure):
    world.scenario.script = lambda seen: refusal() if len(world.requests) > 3 else None
    result = world.run(50, concurrency=1, **CHAT)
    assert (counts(result), result.stopped, len(world.requests)) == ({"grounded": 3, "pending": 47}, [kind], 4)
    assert cure in result.summary.info.stopped


@each(
    "blocked-prompt-429",
    error(429, "blocked: prompt: BlockedReasonSafety", code="do_request_failed"),
    error(500, "Upstream said no.", code="content_policy_violation"),
    error(400, "The prompt was flagged by our moderation."),
)
@pytest.mark.parametrize("position", [0, 5])
def test_a_prompt_that_a_filter_refuses_is_blocked_after_one_request(world, refusal, position):
    world.scenario.script = lambda seen: refusal() if number_of(seen) == position else None
    assert (counts(world.run(10, **CHAT)), len(world.requests)) == ({"grounded": 9, "blocked": 1}, 10)


@each(
    "one-bad-url-400", error(400, "Videos at this address are not supported."), error(422, "Invalid value for part 2")
)
@pytest.mark.parametrize(("items", "position"), [(1, 0), (40, 0), (40, 30)])
def test_an_items_400_fails_it_alone_if_the_settings_work_for_any_other_request(world, refusal, items, position):
    world.scenario.latency = 12
    world.scenario.script = lambda seen: refusal() if number_of(seen) == position else None
    for _ in range(2):
        result = world.run(items)
        assert (result.gaps, result.exit_code) == ({"failed": 1}, 3)
    assert len(world.requests) <= items + 3


@pytest.mark.parametrize("items", [1, 500])
def test_a_400_for_every_request_stops_the_run_within_a_few(world, items):
    world.scenario.script = lambda seen: error(400, "Thinking level is not supported for this model.")()
    result = world.run(items)
    assert (counts(result), result.stopped) == ({"pending": items}, ["bad_settings"])
    assert len(world.requests) <= 4


@each("html-200", page(200, "<html><title>Sign in</title></html>"), page(200, "\ufeff\n <!DOCTYPE html><p>Welcome"))
def test_a_web_page_in_place_of_the_api_is_a_bad_url_within_a_few_requests(world, refusal):
    world.scenario.script = lambda seen: refusal()
    result = world.run(100, **CHAT)
    assert (counts(result), result.stopped, result.summary.charged_usd) == ({"pending": 100}, ["bad_url"], 0)
    assert len(world.requests) <= 4


def test_a_web_page_is_no_bad_url_if_a_request_in_flight_succeeds(world):
    world.scenario.latency = 12
    world.scenario.script = lambda seen: page(200, "<html>")() if 1 < len(world.requests) < 4 else None
    assert counts(world.run(20, **CHAT)) == {"grounded": 20}


@pytest.mark.parametrize("status", [500, 502, 503, 520])
def test_a_web_page_with_a_5xx_is_never_a_bad_url(world, status):
    world.scenario.script = lambda seen: page(status, "<html><h1>Down</h1>")() if seen.at < 200 else None
    assert counts(world.run(5, **CHAT)) == {"grounded": 5}
