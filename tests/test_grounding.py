"""Every citation is checked against the answer's text."""

import json

import pyarrow as pa
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.records import Candidate
from pipeline.grounding.placement import unplaced
from pipeline.grounding.rows import link
from pipeline.grounding.sources import locate
from pipeline.providers.gemini_reply import read_reply
from pipeline.store.unnest import NESTED, unnest
from tests.support import number_of, support_rows

REDIRECT = "https://vertexaisearch.cloud.google.com/grounding-api-redirect/abc"


def body(parts, segments, indices=(0,), chunks=({"web": {"uri": REDIRECT, "title": "uefa.com"}},)):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    supports = [{"segment": segment, "groundingChunkIndices": indices} for segment in segments]
    grounding = {"groundingChunks": chunks, "groundingSupports": supports}
    return json.dumps({"candidates": [{"content": {"parts": parts}, "groundingMetadata": grounding}]}).encode()


def read(*arguments, **options):
    return read_reply(body(*arguments, **options)).candidates[0]


def segment(text, start, end, **more):
    return {"text": text, "startIndex": start, "endIndex": end, **more}


THOUGHT = {"text": "Let me think.", "thought": True}


@pytest.mark.parametrize(
    ("parts", "given_segment", "expected"),
    [
        (["東京は晴れ。大阪は雨。"], segment("東京は晴れ。", 0, 18), (0, 6, "exact")),
        (["Spain won it all."], {"endIndex": 12, "text": "Spain won it"}, (0, 12, "exact")),
        (["I will look. ", "Spain won."], segment("Spain won.", 0, 10, partIndex=1), (13, 23, "exact")),
        (["I will look. ", "Spain won."], segment("Spain won.", 0, 10), (13, 23, "exact")),
        ([THOUGHT, "I will look. ", "Spain won."], segment("Spain won.", 0, 10), (13, 23, "exact")),
        ([THOUGHT, {"toolCall": {}}, "Yes. ", "Yes."], segment("Yes.", 0, 4, partIndex=3), (5, 9, "exact")),
        (["雨。晴れ。雨。"], segment("雨。", 5, 7), (5, 7, "exact")),
        (["🙂🙂 Up. Up."], segment("Up.", 5, 8), (3, 6, "exact")),
        (["Café is open. It is busy."], segment("It is busy.", 90, 101), (14, 25, "searched")),
        (["Prices rose. Prices rose."], segment("Prices rose.", 14, 26), (13, 25, "searched")),
        (["Prices rose. Prices rose."], segment("Prices rose.", 6, 18), (None, None, "unplaced")),
        (["Prices rose."], segment("Prices fell.", 0, 12), (None, None, "unplaced")),
        (["Prices rose."], segment("rose.", -5, 12), (7, 12, "searched")),
        (["Prices rose."], {"startIndex": 0, "endIndex": 6}, (None, None, "unplaced")),
    ],
)
def test_placement(parts, given_segment, expected):
    candidate = read(parts, [given_segment])
    [(_, _, start, end, _, placement)] = support_rows(candidate)
    assert (start, end, placement) == expected
    assert "think" not in candidate.text


TEXT = st.text(st.sampled_from("ab .é東京🙂👩\u200d\u0301ש\n") | st.characters(codec="utf-8"), max_size=30)


@given(st.lists(TEXT, min_size=1, max_size=4), st.data())
def test_true_offsets_are_placed_exactly_in_any_script_and_any_split(parts, data):
    answer = "".join(parts)
    ends = st.integers(0, len(answer))
    spans = [sorted(pair) for pair in data.draw(st.lists(st.tuples(ends, ends), max_size=6)) if pair[0] != pair[1]]
    segments = [segment(answer[a:b], len(answer[:a].encode()), len(answer[:b].encode())) for a, b in spans]
    candidate = read([THOUGHT, *parts], segments)
    assert candidate.text == answer
    assert [(row[2], row[3], row[5]) for row in support_rows(candidate)] == [(a, b, "exact") for a, b in spans]


@given(st.lists(TEXT, min_size=1, max_size=4), st.data())
def test_whatever_the_offsets_a_placed_span_holds_its_text(parts, data):
    answer, offset = "".join(parts), st.integers(-3, 130)
    text = st.builds(lambda a, n: answer[a : a + n], st.integers(0, len(answer)), st.integers(0, 8)) | TEXT
    shape = st.builds(segment, text, offset, offset, partIndex=st.none() | st.integers(-1, 4))
    for _, _, start, end, claim, placement in support_rows(read(parts, data.draw(st.lists(shape, max_size=8)))):
        if placement == "unplaced":
            assert start is end is None
            assert not claim or claim not in answer or answer.find(claim) != answer.rfind(claim)
        else:
            assert answer[start:end] == claim


@given(st.lists(st.lists(st.lists(st.none() | st.integers(-1, 3), max_size=4), max_size=4), min_size=1, max_size=4))
def test_each_claim_gets_a_row_for_each_valid_source_under_its_own_answer(answers):
    sources = [("web", None, None, None, None), None, ("web", None, None, None, None)]
    nested, expected = [], []
    for key, claims in zip("abcd", answers, strict=False):
        linked = link(Candidate(), sources, [unplaced(indices, f"{key}{n}") for n, indices in enumerate(claims)])
        nested.append((key, [], linked.chunks, linked.citations))
        for n, indices in enumerate(claims):
            valid = sorted({0, 2}.intersection(indices), key=indices.index)
            expected += [(key, n, index, None, None, f"{key}{n}", "unplaced") for index in valid or [None]]
        assert linked.invalid_indices == sum(index not in (0, 2) for indices in claims for index in indices)
    columns = unnest(pa.array(nested, NESTED))["supports"]
    assert list(zip(*(column.to_pylist() for column in columns), strict=True)) == expected


def test_invalid_indices_are_dropped_and_counted():
    chunks = [{"web": {"uri": REDIRECT, "title": "a.com"}}, {}, {"web": {"uri": REDIRECT, "title": "b.com"}}]
    candidate = read(["Yes."], [segment("Yes.", 0, 4)], [2, 7, -1, 1, 2, None], chunks)
    assert [row[1] for row in support_rows(candidate)] == [2]
    assert [(row[0], row[6]) for row in candidate.chunks] == [(0, False), (2, True)]
    assert candidate.invalid_indices == 4


def test_a_claim_with_no_valid_source_has_one_row_without_a_chunk():
    candidate = read(["Yes."], [segment("Yes.", 0, 4)], [0, 1], chunks=None)
    assert support_rows(candidate) == [(0, None, 0, 4, "Yes.", "exact")]
    assert candidate.status(with_search=True) == "ungrounded"


def test_a_lone_surrogate_keeps_later_offsets_right():
    candidate = read(["\ud83d ok. ok."], [segment("ok.", 8, 11)])
    assert (candidate.text, support_rows(candidate)[0][2:4]) == ("\ufffd ok. ok.", (6, 9))


@given(st.data())
def test_any_field_may_be_null_or_of_another_type(data):
    document = json.loads(body(["Yes."], [segment("Yes.", 0, 4)]))
    node = document["candidates"][0]["groundingMetadata"]
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or data.draw(st.booleans()):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from([None, "x", 3, 2.5, [], {}, [None], True]))
    assert read_reply(json.dumps(document).encode()).candidates[0].text == "Yes."


@pytest.mark.parametrize(
    ("uri", "title", "domain", "expected"),
    [
        (REDIRECT, "uefa.com", None, (None, "uefa.com")),
        (REDIRECT, "News.BBC.co.uk", None, (None, "bbc.co.uk")),
        (REDIRECT, "www.gov.uk", None, (None, "gov.uk")),
        (REDIRECT, "Match report", "www.uefa.com", (None, "uefa.com")),
        (REDIRECT, "Match report", None, (None, None)),
        (REDIRECT, "Node.js", None, (None, None)),
        (REDIRECT, "vertexaisearch.cloud.google.com", None, (None, None)),
        ("https://www.a.org/p?utm_source=x&id=1#top", "b.com", None, ("https://www.a.org/p?id=1#top", "a.org")),
        ("javascript:alert(1)", "b.com", None, (None, None)),
    ],
)
def test_url_and_domain(uri, title, domain, expected):
    assert locate(uri, title, domain) == expected


def test_every_recording_goes_through_and_is_placed_right(world, samples):
    bodies = [path.read_bytes() for path in sorted((samples / "recordings/gemini").glob("*.json"))]
    world.scenario.script = lambda seen: web.Response(body=bodies[number_of(seen)])
    world.run(len(bodies), max_attempts=1, no_fallback=True, allow_ungrounded=True, budget=1000)
    rows = world.sql(
        """SELECT DISTINCT position, candidate_index, support_index, answer, start_char, end_char, text
        FROM answers JOIN supports USING (answer_id)"""
    )
    candidates = [json.loads(each).get("candidates", []) for each in bodies]
    given_supports = [
        [(c.get("groundingMetadata") or {}).get("groundingSupports", []) for c in cs] for cs in candidates
    ]
    assert len(rows) == sum(len(supports) for each in given_supports for supports in each) > 400
    for position, candidate, index, answer, start, end, text in rows:
        said = given_supports[position][candidate][index]["segment"]
        first, utf8 = said.get("startIndex", 0), answer.encode()
        if utf8[first : said["endIndex"]] == text.encode():
            assert start == len(utf8[:first].decode())
        assert start is not None
        assert answer[start:end] == text == said["text"]
    empty = "status IN ('grounded', 'ungrounded', 'fallback') AND coalesce(trim(answer), '') = ''"
    assert world.sql(f"SELECT count(*) FROM answers WHERE status = 'pending' OR {empty}") == [(0,)]


def test_claims_with_many_sources_are_written_in_row_groups_of_bounded_size(world):
    claims = [f"Claim {n} {'x' * 500}." for n in range(40)]
    text, chunks = " ".join(claims), [{"web": {"uri": REDIRECT, "title": "uefa.com"}}] * 20
    segments = [segment(claim, text.index(claim), text.index(claim) + len(claim)) for claim in claims]
    response = body([text], segments, list(range(20)), chunks)
    world.scenario.script = lambda _: web.Response(body=response, content_type="application/json")
    world.run(100)
    [(largest, rows)] = world.sql(
        f"""SELECT max(row_group_num_rows), sum(row_group_num_rows)
        FROM parquet_metadata('{world.store}/supports/*/*') WHERE column_id = 0"""
    )
    assert (rows, largest * 500 < 24 * 2**20) == (80_000, True)
