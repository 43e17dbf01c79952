"""What is billed beyond plain tokens and counted searches."""

import pytest
from aiohttp import web

from pipeline.core.records import Reply
from pipeline.providers.prices import Prices
from tests.replies import A, cited, completion, generated, read

LITE = "gemini-3.5-flash-lite"


def test_what_geminis_search_retrieves_is_free_and_a_fetched_page_is_not():
    document = generated("Up.", "Up.", toolUsePromptTokenCount=10**6)
    searched = read("gemini", document)
    document["candidates"][0]["urlContextMetadata"] = {"urlMetadata": [{"retrievedUrl": A}]}
    fetched = read("gemini", document)
    prices, rest = Prices(LITE, {}), 0.014 + (100 * 0.3 + 50 * 2.5) / 1e6
    assert searched.input_tokens == fetched.input_tokens == 10**6 + 100
    assert (prices.cost(searched)[0], prices.cost(fetched)[0]) == pytest.approx((rest, rest + 0.3))


@pytest.mark.parametrize(
    ("model", "asked", "served", "dollars"),
    [
        (LITE, None, "ON_DEMAND_PRIORITY", 0.54),
        (LITE, "priority", "standard", 0.3),
        ("gpt-6-sol", "priority", None, 4),
        ("openai/gpt-5.5", None, "priority", 12.5),
        ("gpt-6-sol", None, "fast", 4),
        ("gpt-6-sol", "flex", None, 1),
        ("claude-sonnet-5-6", None, None, 2),
        ("claude-opus-5-6", None, None, 4),
    ],
)
def test_a_million_input_tokens_by_model_and_tier(model, asked, served, dollars):
    reply = Reply([], input_tokens=10**6, service_tier=served)
    assert Prices(model, {}, asked).cost(reply) == pytest.approx((dollars, dollars))


@pytest.mark.parametrize(
    ("usage", "searches"),
    [
        ({"prompt_tokens_details": {"web_search_requests": 5}}, 5),
        ({"server_tool_use": {"web_search_requests": 3}}, 3),
        ({"server_tool_use_details": {"web_search_requests": 2}}, 2),
        ({"num_search_queries": 7}, 7),
    ],
)
def test_searches_are_counted_from_whatever_the_reply_offers(usage, searches):
    reply = read("chat", completion("Up.", [cited(A)], usage=usage))
    assert Prices(LITE, {}).cost(reply) == pytest.approx((0.014 * searches, 0.014 * searches))


def test_a_budget_holds_where_a_gateway_gives_no_count_of_searches(world):
    world.scenario.script = lambda seen: web.json_response(completion("Up.", [cited(A)], usage={"prompt_tokens": 9}))
    result = world.run(100, model=f"chat:{LITE}", budget=2)
    assert result.stopped == ["budget"] and 10 < len(world.requests) <= 15
    assert result.summary.cost_usd == pytest.approx(0.014 * len(world.requests), rel=0.01)
    assert result.summary.maybe_billed_usd == pytest.approx(9 * 0.014 * len(world.requests))
