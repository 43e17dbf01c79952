"""A stream that comes unasked gives the answer. A damaged body gives a reply or a fault, and never a false span."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.providers import provider
from tests.replies import (
    A,
    B,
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
    repeating,
    response,
    said,
    saying,
    sse,
    use,
)

TEXT = "Üp 😀 it went. 東京は晴れ。"
LINKED = f"<think>Hm.</think>Üp 😀 it went. ([a]({A}))"
USAGE = {"input_tokens": 100, "output_tokens": 50}
DOCUMENTS = {
    "gemini": ("gemini", generated(f"<think>Hm.</think>{TEXT}", "Üp 😀 it went.", "東京は晴れ。")),
    "chat": ("chat", completion(f"{LINKED} Down.[2]", [cited(A, 32, 60)], citations=[A, B], usage=USAGE)),
    "carried": ("chat", completion(TEXT, vertex_ai_grounding_metadata=[grounding(TEXT, "東京は晴れ。")], usage=USAGE)),
    "openai": ("openai", response(message("Looking."), call(query="q"), message(LINKED, A, 32), usage=USAGE)),
    "anthropic": ("anthropic", blocks(said("Looking."), use(), found((A, None)), said(TEXT, A), said(" So."))),
}
FRAMINGS = {
    "events": sse,
    "crlf": lambda stream: b"\xef\xbb\xbf" + sse(stream, "\r\n", end=""),
    "lines": lambda stream: "\n".join(map(json.dumps, stream)).encode(),
    "array": lambda stream: json.dumps(list(stream), indent=1).encode(),
}
each_document = pytest.mark.parametrize(("name", "document"), DOCUMENTS.values(), ids=DOCUMENTS)


@each_document
@pytest.mark.parametrize("frame", FRAMINGS.values(), ids=FRAMINGS)
@pytest.mark.parametrize("size", [1, 7])
def test_a_stream_gives_what_the_whole_response_gives(name, document, frame, size):
    whole = read(name, document)
    assert whole.candidates[0].citations and whole.input_tokens
    assert read(name, frame(events(name, document, size))) == whole


@each_document
def test_a_whole_response_may_be_framed_as_an_event(name, document):
    assert (
        read(name, sse([document])) == read(name, encoded(document) + b"\n\ndata: [DONE]\n\n") == read(name, document)
    )


@each_document
def test_a_stream_that_breaks_off_is_a_truncated_answer(name, document):
    body = sse(events(name, document, 1)).replace(b'"w"', b'"went"')
    [candidate] = read(name, body[: body.index(b"went")]).candidates
    assert "Üp" in candidate.text and candidate.truncated


@pytest.mark.parametrize("name", ["gemini", "chat", "openai", "anthropic"])
def test_an_error_in_a_stream_is_a_fault(name):
    error = {"type": "error", "error": {"code": 503, "message": "Overloaded"}}
    assert read(name, sse([error])).fault.kind == "server_error"


def test_a_streamed_turn_that_paused_goes_back_whole():
    content = [use("mines"), found((A, None)), said("Up.", A)]
    turn = sse(events("anthropic", blocks(*content, reason="pause_turn")))
    assert read("anthropic", turn).paused
    assert provider("anthropic").follow_up({"messages": ["Q"]}, [turn])["messages"][1]["content"] == content


def check(name, body):
    try:
        reply = read(name, body)
    except ValueError as error:
        assert "the body" in str(error)
        return
    for candidate in reply.candidates:
        candidate.text.encode()
        known = {chunk[0] for chunk in candidate.chunks} | {None}
        for start, end, text, placement, indices in candidate.citations:
            assert (placement == "unplaced") if start is None else start >= 0 and candidate.text[start:end] == text
            assert set(indices) <= known


@each_document
def test_a_body_or_a_stream_may_be_cut_anywhere(name, document):
    for body in (json.dumps(document, ensure_ascii=False).encode(), sse(events(name, document, 20))):
        for size in range(len(body)):
            check(name, body[:size])


JUNK = st.sampled_from([b"", b'"', b"}", b"[", b"\n", b"9", b"-", b"\xff", b"\\ud83d", b"data: ", b"</think>", b"null"])


@each_document
@settings(max_examples=150)
@given(st.booleans(), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), JUNK), min_size=1, max_size=3))
def test_bytes_may_be_mangled_anywhere(name, document, streamed, edits):
    body = sse(events(name, document)) if streamed else encoded(document)
    for share, length, junk in edits:
        at = int(share * len(body))
        body = body[:at] + junk + body[at + length :]
    check(name, body)


ODD = st.sampled_from([None, "", "x", "\ud83d", -3, 2, 10**30, 2.5, True, [], {}, [None], [[]], {"text": 1}])


@each_document
@settings(max_examples=150)
@given(st.booleans(), st.data())
def test_any_value_may_be_odd_and_events_may_be_lost_or_reordered(name, document, streamed, data):
    stream = list(events(name, document, 20))
    chosen = data.draw(st.lists(st.sampled_from(stream), min_size=1)) if streamed else [document]
    node = chosen = json.loads(json.dumps(chosen))
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and (node is chosen or data.draw(st.integers(0, 4)))):
            break
        node = node[key]
    node[key] = data.draw(ODD)
    check(name, sse(chosen) if streamed else encoded(chosen[0]))


def test_large_repetitive_bodies_are_read():
    """`python -m benchmarks parsing` shows that the time for these grows with their size and no faster."""
    for _, name, document in repeating(3000):
        assert read(name, document).candidates


@pytest.mark.parametrize("name", ["gemini", "chat", "openai", "anthropic"])
@pytest.mark.parametrize(
    "framing", [b"data: ping\n\ndata: {", b"data: keep-alive\r\n\r\ndata: {", b"data: data: {", b" data: {"]
)
def test_a_gateways_own_framing_does_not_end_a_stream(name, framing):
    document = saying(name, "Borealis opened a mine.")
    assert read(name, sse(events(name, document)).replace(b"data: {", framing)) == read(name, document)
