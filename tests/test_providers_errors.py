"""An error is read for its meaning, in the words of many services, and other words are not mistaken for it."""

import pytest

from pipeline.providers.faults import classify, is_no_reply
from tests.replies import encoded, events, saying, sse


def classified(status, message, code=None):
    return classify(status, {}, encoded({"error": {"message": message, "code": code}}))


@pytest.mark.parametrize(
    ("status", "message", "code", "kind"),
    [
        (429, "Upstream is busy, please try again later", "insufficient_quota", "throttled"),
        (402, "The server is overloaded", "insufficient_quota", "throttled"),
        (429, "Rate limit exceeded, please retry in 3s", "insufficient_quota", "rate_limit"),
        (429, "服务繁忙，请稍后重试", "insufficient_quota", "throttled"),
        (429, "You exceeded your current quota, please check your plan.", "insufficient_quota", "no_credit"),
        (429, "Insufficient balance. Please recharge.", "1113", "no_credit"),
        (429, "Your team has used all available credits.", None, "no_credit"),
        (401, "该令牌额度已用尽", None, "no_credit"),
        (400, "Budget exceeded for team a: 10.2 > 10", None, "spending_cap"),
        (429, "Monthly budget exhausted", None, "spending_cap"),
        (429, "Spend limit reached for this key", None, "spending_cap"),
        (500, "Exceeded budget for provider gemini", None, "spending_cap"),
        (400, "thinking budget exceeded the maximum", None, "bad_settings"),
        (503, "retry budget has been exceeded", None, "server_error"),
        (500, "request blocked by Gemini API: SAFETY", None, "blocked"),
        (429, "blockReason: OTHER", None, "blocked"),
        (403, "Content violates usage guidelines.", None, "blocked"),
        (429, "The prompt violates our content policy", None, "blocked"),
        (400, "Rejected by our safety system.", "moderation_blocked", "blocked"),
        (500, "KeyError: 'blockReason'", None, "server_error"),
        (429, "Your access was terminated.", "access_terminated", "permission"),
        (400, "Your API key has been disabled", None, "permission"),
        (400, "The page at this URL is no longer available.", None, "bad_request"),
        (404, "This model models/m is no longer available.", None, "unknown_model"),
        (400, "Research papers in this format are not supported", None, "bad_settings"),
    ],
)
def test_the_words_decide_the_kind(status, message, code, kind):
    assert classified(status, message, code).kind == kind


@pytest.mark.parametrize(
    ("message", "kind", "delay"),
    [
        ("Too many requests per day. Please try again in 20 seconds.", "rate_limit", 20),
        ("Requests per day exceeded. Please retry after 8 seconds.", "rate_limit", 8),
        ("Try again in 2 minutes 5 seconds.", "rate_limit", 125),
        ("Try again in 20 milliseconds", "rate_limit", 0.02),
        ("Daily limit reached. Try again in 3 hours.", "daily_quota", 10_800),
        ("Exceeded for UserByModelByDay. Please wait 5000 seconds.", "daily_quota", 5000),
    ],
)
def test_a_delay_in_words_is_obeyed(message, kind, delay):
    fault = classified(429, message)
    assert (fault.kind, fault.delay) == (kind, pytest.approx(delay))


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b"Welcome to the gateway", "bad_url"),
        ({"code": 401, "msg": "Log in first", "success": False}, "bad_key"),
        ({"code": 1113, "msg": "Insufficient balance", "data": None}, "no_credit"),
        ({"detail": "Something broke"}, "bad_response"),
    ],
)
def test_a_gateways_notice_in_a_200_is_an_error_and_no_empty_answer(body, kind):
    assert (is_no_reply(encoded(body)), classify(200, {}, encoded(body)).kind) == (True, kind)


@pytest.mark.parametrize("name", ["gemini", "chat", "openai", "anthropic"])
def test_a_reply_is_no_notice(name):
    reply = saying(name, "Up.")
    stream = sse(events(name, reply))
    assert not any(map(is_no_reply, [encoded(reply | {"msg": "ok"}), stream, stream[stream.index(b"event") :]]))
