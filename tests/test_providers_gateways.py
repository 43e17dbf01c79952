"""Replies as gateways really send them, followed from the request to everything that people read."""

import json
import shutil
from datetime import date

import pytest
from aiohttp import web

import pipeline
from tests.manual import ROOT, page
from tests.manual import blocks as code_blocks
from tests.replies import (
    REDIRECT,
    A,
    blocks,
    call,
    cited,
    completion,
    encoded,
    events,
    found,
    generated,
    grounding,
    message,
    read,
    response,
    said,
    sse,
    use,
)
from tests.support import support_rows

LITE = "gemini-3.5-flash-lite"
FIRST, SECOND = "Borealis opened a mine in Tromsø.", "Nordvik cut 40 jobs at its yard."
TEXT = f"{FIRST} {SECOND}"
QUERIES = [f"query {n}" for n in range(5)]
USAGE = {"prompt_tokens": 100, "completion_tokens": 50}
SUPPORTED = "answers JOIN chunks USING (answer_id) JOIN supports USING (answer_id, chunk_index)"


def serve(world, body, content_type="application/json"):
    """Answers every request with search so. The simulator's own reader does the readings."""
    world.scenario.script = lambda seen: (
        (seen.search and web.Response(body=encoded(body), content_type=content_type)) or None
    )


def rows(world, run):
    columns = "status, answer, cost_usd, query, uri, domain, cited, start_char, end_char, text, placement"
    tables = f"{SUPPORTED} JOIN queries USING (answer_id)"
    return world.sql(f"SELECT {columns} FROM {tables} WHERE answers.run_id = '{run}' ORDER BY ALL")


def in_snake_case(metadata):
    text = json.dumps(metadata)
    for name in (
        "webSearchQueries",
        "groundingChunks",
        "groundingSupports",
        "groundingChunkIndices",
        "startIndex",
        "endIndex",
    ):
        text = text.replace(name, "".join(f"_{char.lower()}" if char.isupper() else char for char in name))
    return json.loads(text)


METADATA = grounding(TEXT, FIRST, SECOND, queries=QUERIES)
# As LiteLLM does, the annotations leave out the claim at offset 0, and count bytes.
NOTES = [cited(f"{REDIRECT}1", len(FIRST) + 2, len(TEXT) + 1)]


def carrying(on_choice=None, on_message=None, **top):
    document = completion(TEXT, NOTES, usage=USAGE, **top)
    document["choices"][0] |= on_choice or {}
    document["choices"][0]["message"] |= on_message or {}
    return document


@pytest.mark.parametrize(
    "body",
    [
        carrying(vertex_ai_grounding_metadata=[METADATA]),
        sse(events("chat", carrying(vertex_ai_grounding_metadata=[METADATA]))),
        carrying({"groundingMetadata": METADATA}),
        carrying(on_message={"provider_specific_fields": {"grounding_metadata": in_snake_case(METADATA)}}),
        carrying(on_message={"extra_content": {"google": {"grounding_metadata": METADATA}}}),
    ],
    ids=["litellm", "streamed", "on the choice", "snake case", "extra content"],
)
def test_grounding_that_a_gateway_carries_gives_the_rows_and_the_cost_of_a_direct_request(world, body):
    serve(world, generated(TEXT, FIRST, SECOND, queries=QUERIES))
    world.run(1, model=LITE, run="direct")
    serve(world, body)
    world.run(1, model=f"chat:{LITE}", run="chat")
    assert rows(world, "chat") == rows(world, "direct") and len(rows(world, "chat")) == 10


def test_each_choice_gets_its_own_grounding_or_none():
    choices = [{"message": {"content": text}} for text in (FIRST, SECOND)]
    listed = [grounding(FIRST, FIRST), grounding(SECOND, SECOND)]
    both = read("chat", {"choices": choices, "vertex_ai_grounding_metadata": listed})
    assert [support_rows(each)[0][4:] for each in both.candidates] == [(FIRST, "exact"), (SECOND, "exact")]
    one = read("chat", {"choices": choices, "vertex_ai_grounding_metadata": listed[1:]})
    assert [each.chunks for each in one.candidates] == [[], []]


def test_queries_come_from_a_gateways_list_of_calls_where_it_has_no_metadata():
    calls = [call(queries=["q", " "]), call(query="r")]
    reply = read("chat", carrying(on_message={"provider_specific_fields": {"web_search_calls": calls}}))
    assert (reply.candidates[0].queries, reply.searches, reply.uncounted) == (["q", "r"], 2, False)


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("gemini", {"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]}),
        ("chat", {"choices": [{"provider_specific_fields": {"native_finish_reason": "PUP_LIMITED_DISABLED"}}]}),
    ],
)
def test_a_disabled_account_inside_a_200_stops_the_run(world, name, document):
    serve(world, document)
    assert world.run(20, model=f"{name}:{LITE}").stopped == ["permission"]


WHOLE = {
    "gemini": generated(TEXT, FIRST),
    "chat": completion(TEXT, [cited(A, 0, len(FIRST))], usage=USAGE),
    "openai": response(call(query="q"), message(TEXT, A, 0, len(FIRST))),
    "anthropic": blocks(use(), found((A, None)), said(FIRST, A), said(f" {SECOND}")),
}


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json", "text/html"])
@pytest.mark.parametrize("in_pieces", [True, False])
def test_events_that_come_unasked_are_read_and_paid_for_once(world, name, content_type, in_pieces):
    body = sse(events(name, WHOLE[name])) if in_pieces else encoded(WHOLE[name]) + b"\n\ndata: [DONE]\n\n"
    serve(world, body, content_type)
    world.run(1, model=f"{name}:{LITE}")
    assert [seen.body.get("stream") for seen in world.requests] == [None if name == "gemini" else False]
    assert world.sql("SELECT status, truncated, answer, text FROM answers JOIN supports USING (answer_id)") == [
        ("grounded", False, TEXT, FIRST)
    ]


RUMOUR = "The user wants news. I should check whether Borealis went bankrupt."
CALL = "tool_code\nprint(google_search.search(queries=['borealis']))\n"
TOKEN = "\ue200cite\ue202turn0search3\ue201"
UNWANTED = ("bankrupt", "think>", "tool_code", "google_search.", "[cite", "turn0", "\ue200", "[web:", "continuing")
SOILED = {
    "think block": ("chat", completion(f"<think>\n{RUMOUR}[1]\n</think>\n\n{FIRST}[1] {SECOND}", citations=[A])),
    "no opening tag": ("chat", completion(f"{RUMOUR}\n</think>\n{FIRST}[1] {SECOND}", citations=[A])),
    "leaked call": ("gemini", generated(f"{CALL}thought\n{RUMOUR}\n\n{TEXT}", FIRST)),
    "fenced call": ("gemini", generated([f"```{CALL}```\n", TEXT], FIRST)),
    "leak through a gateway": (
        "chat",
        completion(f"{CALL}thought\n{RUMOUR}{TEXT}", vertex_ai_grounding_metadata=[grounding(TEXT, FIRST)]),
    ),
    "cite marks": ("gemini", generated(f"{FIRST[:-1]} [cite: 2]. {SECOND[:-1]} [cite: 1, 7].", FIRST[:-1])),
    "cite_start": ("gemini", generated(f"[cite_start]{FIRST} {SECOND} [cite: ", FIRST)),
    "private-use tokens": (
        "openai",
        response(message(f"{FIRST} {TOKEN} {SECOND} {TOKEN}", A, len(FIRST) + 1, len(FIRST) + 1 + len(TOKEN))),
    ),
    "tokens without their signs": ("chat", completion(f"{FIRST}[web:1] {SECOND} citeturn0news1", citations=[A])),
    "doubled parts": ("gemini", generated([TEXT, TEXT], FIRST)),
    "doubled by a gateway": ("chat", completion(f"{FIRST}[1] {SECOND}" * 2, citations=[A])),
    "narration": (
        "anthropic",
        blocks(
            said(RUMOUR), use(), found(), said("Now continuing"), use(), found(), said(FIRST, A), said(f" {SECOND}")
        ),
    ),
}


@pytest.mark.parametrize(("name", "document"), SOILED.values(), ids=SOILED)
def test_only_the_answer_reaches_claims_the_digest_the_export_and_the_next_night(world, name, document):
    serve(world, document)
    site, export = world.folder / "digest", world.folder / "answers.csv"
    for day in (1, 2):
        world.run(["News?"], model=f"{name}:{LITE}", date=date(2026, 3, day), run="news", digest=site)
    pipeline.export_run("news-2026-03-01", out=export, store=world.store)
    claims = [
        text for (text,) in world.sql("SELECT text FROM claims WHERE run_id = 'news-2026-03-01' ORDER BY start_char")
    ]
    assert [text.removesuffix("[1]") for text in claims] == [FIRST, SECOND]
    shown = [path.read_text("utf-8") for path in (export, *site.rglob("*.*")) if path.suffix != ".png"]
    sent = [json.dumps(seen.body, ensure_ascii=False) for seen in world.requests]
    assert (
        shown[0].count(SECOND) == 2 and any(FIRST in text for text in shown[1:]) and any(FIRST in text for text in sent)
    )
    assert [word for word in UNWANTED for text in shown + sent if word in text] == []


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("chat", completion(f"<think>{RUMOUR}", reason="length", citations=[A])),
        ("gemini", generated(f"{CALL}thought\n{RUMOUR}")),
        ("anthropic", blocks(said("Let me look."), use(), found((A, None)))),
    ],
)
def test_a_reply_with_nothing_else_is_empty(world, name, document):
    serve(world, document)
    world.run(1, model=f"{name}:{LITE}", no_fallback=True, max_attempts=2)
    assert world.sql("SELECT status, error_kind, answer FROM answers") == [("failed", "empty", None)]


def test_rebuild_mends_a_run_that_published_reasoning(world, monkeypatch):
    serve(world, SOILED["leaked call"][1])
    with monkeypatch.context() as older:
        older.setattr("pipeline.providers.gemini_reply.may_hold_reasoning", lambda text: False)
        world.run(["News?"], date=date(2026, 3, 1))
    [(answer_id, answer)] = world.sql("SELECT answer_id, answer FROM answers")
    assert RUMOUR in answer
    sent = len(world.requests)
    pipeline.rebuild(store=world.store)
    assert world.sql("SELECT answer_id, answer FROM answers") == [(answer_id, TEXT)]
    assert world.sql("SELECT text, start_char FROM claims ORDER BY 2") == [(FIRST, 0), (SECOND, len(FIRST) + 1)]
    assert len(world.requests) == sent


FOOTERS = [
    f"\n\n---\n**【来源】**\n\n- [one.example]({REDIRECT}1)\n- [two.example]({REDIRECT}2)",
    f"\n\nSources: [1] [one.example]({REDIRECT}1), [2] [two.example]({REDIRECT}2), [3] [one.example]({REDIRECT}1)",
]


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize("name", ["chat", "openai", "gemini"])
def test_googles_redirect_links_in_the_text_are_sources_of_no_sentence(world, name, footer):
    text = FIRST + footer
    serve(world, {"chat": completion(text), "openai": response(message(text)), "gemini": generated(text)}[name])
    world.run(["News?"], model=f"{name}:{LITE}", date=date(2026, 3, 1))
    assert world.sql(f"SELECT status, domain, url, placement FROM {SUPPORTED} ORDER BY 2") == [
        ("grounded", domain, None, "unplaced") for domain in ("one.example", "two.example")
    ]
    assert world.sql("SELECT text FROM claims") == [(FIRST,)]


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("gemini", generated(FIRST + FOOTERS[0], queries=())),
        ("chat", completion(f"<think>{FOOTERS[0]}\n</think>{FIRST}")),
        ("chat", completion(f"Its links look like `{REDIRECT}1`. See [this]({A}).")),
    ],
)
def test_a_link_that_no_search_gave_is_no_source(name, document):
    assert read(name, document).candidates[0].status(True) == "ungrounded"


@pytest.mark.parametrize(
    "sentence",
    ["El paro en EE. UU. bajó al 4%.", "Der Umsatz stieg am 5. März auf 3 Mrd. Euro.", "Dr. Ek of Nordvik Ltd. left."],
)
def test_an_abbreviation_does_not_shorten_a_claim(sentence):
    [candidate] = read("chat", completion(f"{FIRST} {sentence}[1]", citations=[A])).candidates
    assert candidate.citations[0][2] == sentence


@pytest.mark.parametrize(
    ("case", "name", "sources", "supported"),
    [
        ("litellm-first-claim", "chat", 3, 1),
        ("chat-json-then-done", "chat", 1, 1),
        ("chat-sse", "chat", 1, 1),
        ("chat-think-block", "chat", 2, 1),
        ("gemini-leaked-tool-code", "gemini", 1, 1),
        ("gemini-cite-markers", "gemini", 2, 2),
        ("responses-citeturn", "openai", 1, 1),
        ("gemini-doubled-parts", "gemini", 0, 0),
        ("chat-sources-in-footer", "chat", 2, 0),
        ("abbreviation", "chat", 1, 1),
    ],
)
def test_reported_cases(world, samples, case, name, sources, supported):
    reported = json.loads((samples / f"cases/{case}.json").read_bytes())
    serve(world, reported.get("body") or reported["raw"].encode())
    world.run(["News?"], model=f"{name}:{LITE}", date=date(2026, 3, 1), reader=False)
    assert world.sql("SELECT attempt_count, chunk_count FROM answers") == [(1, sources)]
    assert world.sql("SELECT count(DISTINCT start_char) FROM supports") == [(supported,)]
    claims = [text for (text,) in world.sql("SELECT text FROM claims")]
    [(answer,)] = world.sql("SELECT answer FROM answers")
    assert bool(claims) == bool(sources) and answer.count("Acme") <= 1
    assert [word for word in (*UNWANTED, "http") for text in claims if word in text] == []


@pytest.mark.parametrize("example", sorted(path.name for path in (ROOT / "configs").glob("*.toml")))
def test_every_example_job_runs(world, monkeypatch, example):
    shutil.copytree(ROOT / "configs", world.folder / "configs")
    (world.folder / "data").mkdir()
    for path in (ROOT / "data").glob("*.*"):
        shutil.copy(path, world.folder / "data")
    monkeypatch.setenv("PERPLEXITY_API_KEY", "simulated")
    result = world.run(world.folder / "configs" / example)
    assert result.exit_code == 0 and result.summary.cost_usd > 0
    assert world.sql("SELECT DISTINCT status FROM answers") == [("grounded",)]
    assert world.sql("FROM answers ANTI JOIN supports USING (answer_id)") == []


@pytest.mark.parametrize("number", [0, 1])
def test_the_jobs_in_the_manual_run(world, monkeypatch, number):
    # A project would need a cloud login, and the simulator stands in for every host.
    lines = code_blocks(page("providers.md"), "toml")[number].splitlines()
    lines = [line for line in lines if not line.startswith(("project", "base_url", "list"))]
    for name in ("PERPLEXITY_API_KEY", "XAI_API_KEY"):
        monkeypatch.setenv(name, "simulated")
    result = world.run(world.list(['questions = ["News?"]', *lines], "job.toml"))
    assert result.summary.counts["grounded"] == len(world.requests) == (5, 1)[number]
