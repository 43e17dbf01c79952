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
from tests.replies import A, B, call, cited, claims, completion, failed, found, message, read, response, said, use
from tests.support import support_rows


def request(name, search=True, model="m", **settings):
    return provider(name).request(Engine(provider=name, model=model, **settings), Ask("QUESTION", "Be brief.", search))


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


def test_perplexitys_markers_name_results_by_id_across_searches():
    first = {"type": "search_results", "queries": ["q"], "results": [{"id": 1, "url": A, "date": "2026-05-11"}]}
    second = {"type": "search_results", "queries": ["r"], "results": [{"id": 4, "url": B, "title": "Bee"}]}
    usage = {"cost": {"total_cost": 0.002}, "tool_calls_details": {"search_web": {"invocation": 2}}}
    reply = read("openai", response(first, second, message("Up.[4] Down.[web:1] Flat.[2]"), usage=usage))
    [candidate] = reply.candidates
    assert [claim[:2] for claim in claims(candidate)] == [("Up.", B), ("Down.", A), ("Flat.", None)]
    assert (candidate.queries, candidate.chunks[0][7]) == (["q", "r"], date(2026, 5, 11))
    assert (reply.searches, reply.reported_cost) == (2, 0.002)


def test_xais_numbers_are_no_titles_and_deepseeks_call_ids_no_queries():
    answer = message(f"Up. [[1]]({A})", A)
    answer["content"][0]["annotations"][0]["title"] = "1"
    calls = call(queries=["q", "ws_call_id=c0"]), call(type="open_page", url=f"{B}#ws_call_id=c1")
    reply = read("openai", response(*calls, answer, usage={"cost_in_usd_ticks": 25_000_000}))
    [candidate] = reply.candidates
    assert [(chunk[3], chunk[4], chunk[6]) for chunk in candidate.chunks] == [(A, None, True), (B, None, False)]
    assert (candidate.queries, reply.searches, reply.reported_cost) == (["q"], 1, 0.0025)


def test_openrouters_second_type_of_annotation_is_a_source():
    note = {"type": "web_search_citation", "web_search_citation": {"url": A, "title": "T", "cited_text": "theirs"}}
    [candidate] = read("chat", completion(f"Up. ([a]({A}))", [note, cited(B)])).candidates
    assert ([chunk[3] for chunk in candidate.chunks], claims(candidate)) == ([A, B], [("Up.", A, "inferred")])


def test_paused_turns_make_one_answer_and_are_counted_apart():
    first = {
        "content": [said("Hé. ", A), use(), found((A, "May 11, 2026"), (B, "4 days ago"))],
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
        (403, {"message": 'acme/m requires moderation. Your input was flagged for "violence".'}, "blocked"),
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
    paths = sorted([*samples.glob("recordings/other/*.json"), *samples.glob("recordings/engines/*.json")])
    assert len(paths) > 10
    for path in paths:
        document = json.loads(path.read_bytes())
        name = "chat" if "choices" in document else "openai" if "output" in document else "anthropic"
        [candidate] = provider(name).read(path.read_bytes()).candidates
        assert (candidate.status(True), candidate.truncated, candidate.invalid_indices) == ("grounded", False, 0), path
        assert cited_urls(document) <= {chunk[2] for chunk in candidate.chunks}, path
        # The recorded search on X marks nothing in its text.
        assert claims(candidate) or "x-search" in path.name, path


@pytest.mark.parametrize(
    ("name", "opening", "sources", "supports", "queries", "searches", "cost"),
    [
        ("deepseek-web-search", "Based on the official", 3, 3, 2, 1, None),
        ("perplexity-agent-search", "The official TypeScript", 10, 1, 1, 1, 0.00119),
        ("xai-web-search", "**The latest stable", 12, 3, 2, 2, 0.01607085),
        ("xai-x-search", "### What People", 20, 0, 1, 1, None),
    ],
)
def test_each_engines_recording(samples, name, opening, sources, supports, queries, searches, cost):
    reply = read("openai", (samples / f"recordings/engines/{name}.json").read_bytes())
    [candidate] = reply.candidates
    assert (len(candidate.chunks), len(claims(candidate)), len(candidate.queries)) == (sources, supports, queries)
    assert (candidate.text[: len(opening)], reply.searches, reply.reported_cost) == (opening, searches, cost)
    assert not any((chunk[4] or "").isdecimal() or "ws_call_id" in chunk[2] for chunk in candidate.chunks)
