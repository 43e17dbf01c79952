"""The Chat, OpenAI and Anthropic wire formats: requests, replies and errors."""

import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict

from pipeline.core.errors import InputError
from pipeline.core.settings import Engine
from pipeline.providers import PROVIDERS, provider
from pipeline.providers.base import Ask
from tests.support import support_rows

A, B = "https://a.example/x", "https://b.example/y"


def request(name, search=True, model="m", **settings):
    return provider(name).request(Engine(provider=name, model=model, **settings), Ask("QUESTION", "Be brief.", search))


def read(name, document, *earlier):
    return provider(name).read(json.dumps(document).encode(), [json.dumps(turn).encode() for turn in earlier])


def claims(candidate):
    """Each support's text and page, once its span is checked."""
    urls = {chunk[0]: chunk[3] for chunk in candidate.chunks}
    for _, _, start, end, text, _ in support_rows(candidate):
        assert start is None or candidate.text[start:end] == text
    return [(text, urls.get(chunk), placement) for _, chunk, _, _, text, placement in support_rows(candidate)]


@pytest.mark.parametrize(
    ("name", "path"), [("chat", "chat/completions"), ("openai", "responses"), ("anthropic", "messages")]
)
@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/", "/v1/PATH"])
def test_a_base_url_may_come_with_or_without_its_version(name, path, tail):
    engine = Engine(provider=name, model="m", base_url="https://gate.example/llm" + tail.replace("PATH", path))
    assert provider(name).url(engine) == f"https://gate.example/llm/v1/{path}"


@pytest.mark.parametrize(
    ("preset", "base", "url"),
    [
        ("perplexity", "https://api.perplexity.ai/v1", "https://api.perplexity.ai/chat/completions"),
        ("openrouter", "https://openrouter.ai", "https://openrouter.ai/api/v1/chat/completions"),
    ],
)
def test_a_preset_and_its_base_url_imply_each_other(preset, base, url):
    for settings in ({"preset": preset}, {"base_url": base}):
        assert provider("chat").url(Engine(provider="chat", model="m", **settings)) == url
    assert request("chat", preset=preset) == request("chat", base_url=base) != request("chat")


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("search", [True, False])
def test_a_request_holds_its_prompt_once_and_offers_search_only_if_asked(name, search):
    body = json.dumps(request(name, search))
    assert (body.count('"QUESTION"'), body.count('"Be brief."'), "_search" in body) == (1, 1, search)


def test_requests_hold_only_what_is_needed_and_ask_not_to_be_stored():
    assert request("openai") == {
        "model": "m",
        "instructions": "Be brief.",
        "input": "QUESTION",
        "tools": [{"type": "web_search"}],
        "include": ["web_search_call.action.sources"],
        "store": False,
        "stream": False,
    }
    assert set(request("anthropic")) == {"model", "max_tokens", "system", "messages", "tools", "stream"}
    assert request("chat")["store"] is False
    assert set(request("chat", base_url="https://gate.example")) == {
        "model",
        "messages",
        "web_search_options",
        "stream",
    }


def test_settings_reach_their_place_in_each_protocol():
    body = request("anthropic", max_uses=3, exclude_domains=["x.example"], generation={"max_tokens": 9})
    assert body["tools"][0]["max_uses"] == 3 and body["tools"][0]["blocked_domains"] == ["x.example"]
    assert (body["max_tokens"], body["model"]) == (9, "m")
    body = request("openai", thinking_level="low", service_tier="standard", generation={"reasoning": {"mode": "pro"}})
    assert (body["reasoning"], body["service_tier"]) == ({"mode": "pro", "effort": "low"}, "default")
    assert request("chat", preset="perplexity", exclude_domains=["x.example"])["search_domain_filter"] == ["-x.example"]
    assert request("chat", preset="openrouter", max_uses=2)["tools"][0]["parameters"] == {"max_uses": 2}


def test_a_fallback_turns_off_the_search_that_is_on_by_default():
    assert request("chat", False, preset="perplexity")["disable_search"] is True
    body = request("chat", False, "acme/m:online", preset="openrouter")
    assert (body["model"], body["plugins"]) == ("acme/m", [{"id": "web", "enabled": False}])
    assert "tools" not in request("chat", True, "acme/m:online", preset="openrouter")


@pytest.mark.parametrize("settings", [{"max_uses": 2}, {"exclude_domains": ["x"]}, {"extra_body": {"stream": True}}])
def test_a_setting_that_cannot_work_is_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        request("chat", **settings)


def completion(content, annotations=None, reason="stop", **fields):
    message = {"content": content, "annotations": annotations}
    return {"choices": [{"message": message, "finish_reason": reason}], **fields}


def cited(url, start=0, end=0):
    return {"type": "url_citation", "url_citation": {"url": url, "title": "T", "start_index": start, "end_index": end}}


def test_numbered_sources_keep_their_numbers_through_repeats_and_gaps():
    results = [{"url": B, "title": "Bee", "date": "2026-05-11"}, {"url": A, "last_updated": "2026-06-01"}]
    usage = {"prompt_tokens": 5, "cost": {"total_cost": 0.005}}
    document = completion("Up.[4] Down.[7]", citations=[A, A, None, B], search_results=results, usage=usage)
    reply = read("chat", document)
    [candidate] = reply.candidates
    assert claims(candidate) == [("Up.", B, "inferred"), ("Down.", None, "inferred")]
    assert [(chunk[0], chunk[4], chunk[7]) for chunk in candidate.chunks] == [
        (0, None, None),
        (1, None, None),
        (3, "Bee", date(2026, 5, 11)),
    ]
    assert (candidate.invalid_indices, reply.reported_cost) == (1, 0.005)


def test_sources_that_mark_nothing_are_kept_without_a_span():
    usage = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}
    reply = read("chat", completion("Up.[1]", [cited(A), cited(B)], usage=usage))
    assert (len(reply.candidates[0].chunks), support_rows(reply.candidates[0]), reply.reported_cost) == (2, [], 0.75)


def test_a_link_is_found_whatever_unit_its_offsets_count():
    [candidate] = read("chat", completion(f"😀😀 Up. ([a]({A}?utm_source=openai))", [cited(A, 9, 60)])).candidates
    assert claims(candidate) == [("😀😀 Up.", A, "inferred")]


def message(text, url=None, **fields):
    annotations = [{"type": "url_citation", "url": url, "start_index": 4, "end_index": len(text)}] if url else []
    return {"type": "message", "content": [{"type": "output_text", "text": text, "annotations": annotations}], **fields}


def call(status="completed", **action):
    return {"type": "web_search_call", "status": status, "action": {"type": "search", **action}}


def test_a_response_in_several_messages_is_one_answer():
    output = [
        message("Let me look.", phase="commentary"),
        call(query="q", queries=["q", "r"], sources=[{"url": "https://c.example"}, {"type": "api"}]),
        call(type="open_page"),
        call("failed"),
        message(f"Üp. ([a]({A}))", A),
        message(f"Low ([b]({B}))", B),
    ]
    usage = {"input_tokens": 9, "output_tokens": 7, "output_tokens_details": {"reasoning_tokens": 5}}
    reply = read("openai", {"status": "completed", "output": output, "usage": usage})
    [candidate] = reply.candidates
    assert claims(candidate) == [("Üp.", A, "inferred"), ("Low", B, "inferred")]
    assert (candidate.text[:3], candidate.queries) == ("Üp.", ["q", "r"])
    assert [chunk[6] for chunk in candidate.chunks] == [True, True, False]
    assert (reply.searches, reply.output_tokens, reply.thought_tokens, reply.fault) == (1, 2, 5, None)


def found(*pages):
    return {"type": "web_search_tool_result", "content": [{"url": url, "page_age": age} for url, age in pages]}


def failed(code):
    return {"type": "web_search_tool_result", "content": {"type": "web_search_tool_result_error", "error_code": code}}


def said(text, *urls):
    return {"type": "text", "text": text, "citations": [{"url": url, "cited_text": "theirs"} for url in urls]}


def test_paused_turns_make_one_answer_and_are_counted_apart():
    use = {"type": "server_tool_use", "name": "web_search", "input": {"query": "q"}, "id": "s1"}
    first = {
        "content": [said("Hé. ", A), use, found((A, "May 11, 2026"), (B, "4 days ago"))],
        "stop_reason": "pause_turn",
    }
    usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "server_tool_use": {"web_search_requests": 0}}
    last = {"content": [said("Up.", B, B)], "stop_reason": "end_turn", "usage": usage}
    paused = read("anthropic", first)
    assert (paused.paused, paused.candidates[0].truncated, paused.searches) == (True, True, 1)
    reply = read("anthropic", last, first)
    [candidate] = reply.candidates
    assert (candidate.text, candidate.queries, claims(candidate)) == (
        "Hé. Up.",
        ["q"],
        [("Hé. ", A, "exact"), ("Up.", B, "exact")],
    )
    assert [chunk[7] for chunk in candidate.chunks] == [date(2026, 5, 11), None]
    assert (reply.paused, reply.searches, reply.input_tokens, reply.cached_tokens) == (False, 0, 7, 4)
    follow_up = provider("anthropic").follow_up(request("anthropic"), [json.dumps(first).encode()] * 2)
    assert follow_up["messages"][1:] == [{"role": "assistant", "content": first["content"] * 2}]


@pytest.mark.parametrize(
    ("name", "document", "kind"),
    [
        ("anthropic", {"content": [failed("unavailable"), said("Sorry.")]}, "search_error"),
        ("anthropic", {"content": [failed("unavailable"), found((A, None)), said("Up.", A)]}, None),
        ("anthropic", {"content": [found(), failed("max_uses_exceeded"), said("Nothing.")]}, None),
        ("anthropic", {"type": "error", "error": {"type": "billing_error", "message": "Pay."}}, "no_credit"),
        ("openai", {"output": [call("failed"), message("Sorry.")]}, "search_error"),
        ("openai", {"error": {"code": "rate_limit_exceeded", "message": "Rate limit reached"}}, "throttled"),
        ("chat", {"error": {"code": 402, "message": "Add more."}}, "no_credit"),
        ("chat", {"choices": [{"error": {"code": 502, "message": "Upstream left."}}]}, "server_error"),
    ],
)
def test_errors_inside_a_200(name, document, kind):
    fault = read(name, document).fault
    assert (fault and fault.kind) == kind


@pytest.mark.parametrize(
    ("name", "document", "status", "truncated"),
    [
        ("chat", completion("Up", reason="length"), "ungrounded", True),
        ("chat", completion([{"type": "text", "text": "Up"}], 7), "ungrounded", False),
        ("chat", completion(None, reason="content_filter"), "blocked", False),
        ("chat", {"choices": [{"message": {"refusal": "No."}}]}, "blocked", False),
        ("openai", {"output": [message("Up")], "status": "incomplete"}, "ungrounded", True),
        ("openai", {"output": [{"type": "message", "content": [{"refusal": "No."}]}]}, "blocked", False),
        ("openai", {"output": [{"type": "reasoning", "content": [{"text": "Hm"}]}]}, "failed", False),
        ("anthropic", {"content": [said("Up")], "stop_reason": "max_tokens"}, "ungrounded", True),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "blocked", False),
    ],
)
def test_cut_off_refused_and_empty_answers(name, document, status, truncated):
    [candidate] = read(name, document).candidates
    assert (candidate.status(True), candidate.truncated) == (status, truncated)


KEYS = "choices message content annotations url text type citations search_results output action usage cost error date"
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["text", "message", "Up.[1]", A, "web_search_tool_result", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), JSON), st.sampled_from(["chat", "openai", "anthropic"]))
def test_any_json_object_is_read(document, name):
    for candidate in read(name, document).candidates:
        assert len(claims(candidate)) == len(support_rows(candidate))


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (401, {"type": "authentication_error", "message": "invalid x-api-key"}, "bad_key"),
        (404, {"type": "not_found_error", "message": "model: m"}, "unknown_model"),
        (400, {"message": "You have reached your specified workspace API usage limits."}, "spending_cap"),
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, "spending_cap"),
        (529, {"type": "overloaded_error", "message": "Overloaded"}, "server_error"),
        (400, {"message": "top_z: Extra inputs are not permitted"}, "bad_settings"),
        (429, {"type": "insufficient_quota", "code": "project_spend_limit_exceeded"}, "spending_cap"),
        (429, {"code": "credit_balance_exhausted"}, "no_credit"),
        (429, {"message": "Request too large for m on tokens per min (TPM): Limit 10, Requested 11."}, "too_long"),
        (429, {"message": "Rate limit exceeded: free-models-per-day"}, "daily_quota"),
        (400, {"message": "Web search options not supported with this model."}, "search_refused"),
        (400, {"message": "Unknown parameter: 'web_search_options'."}, "search_refused"),
        (400, {"message": "Unknown parameter: 'top_z'."}, "bad_settings"),
        (404, {"message": "No endpoints found that support tool use."}, "search_refused"),
        (400, {"message": "acme/m is not a valid model ID"}, "unknown_model"),
        (403, {"message": 'acme/m requires moderation. Your input was flagged for "violence".'}, "bad_request"),
        (400, {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}, "too_long"),
    ],
)
def test_each_vendors_errors_are_classified(status, error, kind):
    assert provider("chat").classify(status, {}, json.dumps({"error": error}).encode()).kind == kind


@pytest.mark.parametrize(
    ("said", "headers", "delay", "rpm"),
    [
        ("on requests per min (RPM): Limit 500, Used 500. Please try again in 120ms.", {}, 0.12, 500),
        ("would exceed the limit of 4,000 requests per minute", {"retry-after": "7"}, 7, 4000),
        ("of 30,000 input tokens per minute", {"Retry-After-Ms": "1500", "Retry-After": "2"}, 1.5, None),
        ("Slow down", {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "12s"}, 12, None),
    ],
)
def test_a_429_says_how_long_to_wait(said, headers, delay, rpm):
    fault = provider("openai").classify(429, CIMultiDict(headers), json.dumps({"error": {"message": said}}).encode())
    assert (fault.kind, fault.delay, fault.requests_per_minute) == ("rate_limit", pytest.approx(delay), rpm)


def test_a_200_that_used_up_the_quota_asks_for_a_pause():
    def pause(left, reset):
        prefix = "anthropic-ratelimit-requests"
        headers = {"date": "Sat, 02 Jan 2027 10:00:00 GMT", f"{prefix}-remaining": left, f"{prefix}-reset": reset}
        return provider("anthropic").pause(CIMultiDict(headers))

    assert pause("0", "2027-01-02T10:00:09Z") == 9
    assert pause("0", "2027-01-03T10:00:00Z") == 60
    assert pause("1", "2027-01-02T10:00:09Z") == pause("0", "soon") == 0


def cited_urls(node, inside=False):
    if isinstance(node, list):
        return {url for each in node for url in cited_urls(each, inside)}
    if isinstance(node, dict):
        return {
            url for key, each in node.items() for url in cited_urls(each, inside or key in CITING) if key != "title"
        }
    return {node} if inside and isinstance(node, str) and node.startswith("http") else set()


CITING = ("annotations", "citations")


def test_every_recording_gives_its_answer_and_all_its_cited_sources(samples):
    paths = sorted((samples / "recordings/other").glob("*.json"))
    assert paths
    for path in paths:
        document = json.loads(path.read_bytes())
        name = "chat" if "choices" in document else "openai" if "output" in document else "anthropic"
        [candidate] = provider(name).read(path.read_bytes()).candidates
        assert (candidate.status(True), candidate.truncated, candidate.invalid_indices) == ("grounded", False, 0), path
        assert set() < cited_urls(document) <= {chunk[2] for chunk in candidate.chunks}, path
        assert claims(candidate), path
