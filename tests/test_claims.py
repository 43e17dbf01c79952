import json
from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from pipeline.grounding.claims import chunks_of, says_nothing_new, split_claims


def texts(answer, spans=()):
    claims = split_claims(answer, spans)
    assert all(claim.text and answer[claim.start : claim.end] == claim.text for claim in claims)
    assert all(one.end <= other.start for one, other in pairwise(claims))
    return [claim.text for claim in claims]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee met J. Smith of Acme Inc. on Jan. 5.", "Version 4.0.5 is out!", "Is it?"],
        ["The U.S. Senate sat in the U.S.", "The vote is at 5 p.m. on Friday."],
        ["Acme rose.[1][2]", "Zenith fell. ([a.example](https://a.example/x.Y))", "iPhone sales held."],
        ['Lee said "We won. They lost."', "**Acme fell.**", "See `a. B` and [Mr. X. Y](https://a.example)."],
        ["Am 5. März stieg der Umsatz um 3 Mio. Euro.", "Er fiel danach."],
        ["腾讯上涨3.5%。", "他说：“很好。继续。”", "😀 小米下跌。"],
        ["La inflación en EE. UU. subió un 3%.[1]", "Comercia con EE. UU. y China.", "El paro bajó."],
        ["Acme Inc. **rose** at 5 p.m. a day later.", "It held."],
        ["भारत जीता।", "बारिश हुई।"],
    ],
)
def test_a_paragraph_is_split_into_its_sentences(sentences):
    assert texts(" ".join(sentences)) == sentences


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_sentences_and_rows_are_claims(newline):
    answer = (
        "# Title\n\nAcme rose. Details follow:\n\n**Bold title**\n*   **High:** 20°C\n    1. Nested one.\n\n"
        "```\nCode. More.\n```\n\n> Quoted.\n\n---\n\n| a | b |\n|---|---|\n| 1. X | 2 |\n\nA wrapped\nsentence."
    )
    expected = [
        "Acme rose.",
        "**High:** 20°C",
        "Nested one.",
        "Quoted.",
        "| 1. X | 2 |",
        f"A wrapped{newline}sentence.",
    ]
    assert texts(answer.replace("\n", newline)) == expected


@pytest.mark.parametrize(
    "sentence", ["La inflación en EE. UU. subió un 3%.", "Die Preise stiegen z. B. in Köln um ca. 3 Mrd. Euro."]
)
def test_an_abbreviation_cuts_neither_a_citation_nor_a_claim(world, sentence):
    choice = {"message": {"role": "assistant", "content": f"Acme rose.[1] {sentence}[1]"}, "finish_reason": "stop"}
    body = {"choices": [choice], "citations": ["https://wire.example/a"]}
    world.scenario.script = lambda _: web.json_response(body)
    world.run(1, model="chat:sonar", daily=True, timezone="UTC", reader=False)
    for table in ("supports", "claims"):
        found = world.sql(f"SELECT replace(text, '[1]', '') FROM {table} ORDER BY start_char")
        assert found == [("Acme rose.",), (sentence,)]


def test_a_span_settles_a_doubtful_end_and_cuts_no_sentence():
    answer = "Acme sells in the U.S. Zenith sells 4.5 tons."
    assert texts(answer, [(0, 22), (38, 45), (0, 10)]) == ["Acme sells in the U.S.", "Zenith sells 4.5 tons."]


def test_a_footer_of_sources_is_no_claim():
    footer = "Sources: [1] [a.example](https://a.example/x), [2] [b.example](https://b.example/y)"
    assert texts(f"Acme rose.\n\n{footer}") == ["Acme rose."]


def test_a_bare_name_above_other_lines_is_a_heading():
    assert texts("Acme\n\nShares rose.\n\n- **Zenith**\n  - Shares fell.\n- No news") == [
        "Shares rose.",
        "Shares fell.",
        "No news",
    ]


def test_context_is_only_what_a_claim_depends_on():
    claims = split_claims("## Top stories\n### Acme\nAcme Motors opened a plant. It cost $5m.", [])
    assert [claim.context for claim in claims] == ["", "Acme\nAcme Motors opened a plant."]


def test_context_stays_small_in_a_long_answer():
    claims = split_claims("It rose.\n\nNote:\n\n" * 300, [])
    assert len(claims) == 300
    assert max(len(claim.context) for claim in claims) < 200


def test_a_claim_has_the_sources_of_every_citation_that_overlaps_it():
    claims = split_claims("Acme rose. Zenith fell. Nova held.", [])
    spans = [(0, 11, [2]), (5, 23, [0, None]), (None, None, [1])]
    assert chunks_of(claims, [(start, end, None, "exact", chunks) for start, end, chunks in spans]) == [[0, 2], [0], []]


def test_only_the_bare_phrase_says_that_nothing_is_new():
    assert all(map(says_nothing_new, ["**Nothing new.**", "nothing new [1]", "没有新消息。"]))
    assert not says_nothing_new("Nothing new was found in the wreck.")


PIECES = [
    "\n",
    "\n\n",
    "\r",
    "- ",
    "1. ",
    "# ",
    "> ",
    "  ",
    "\t",
    "|",
    "|-|",
    "**",
    ". ",
    "。",
    ":",
    "[1]",
    '"',
    "It",
    "a",
    "\0",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join))
def test_claims_are_ordered_slices_of_any_text(answer):
    assert all(text.strip() for text in texts(answer))


def test_recorded_answers_are_split(samples):
    count = 0
    for path in (samples / "recordings" / "gemini").glob("*.json"):
        for candidate in json.loads(path.read_bytes()).get("candidates", []):
            count += len(texts("".join(part.get("text", "") for part in candidate.get("content", {}).get("parts", []))))
    assert count > 500
