"""An answer as text, with our citation numbers in place of the provider's."""

import re

import pytest
from aiohttp import web

from pipeline.core.records import Candidate
from pipeline.grounding.markers import infer, page_key
from pipeline.grounding.markup import plain
from pipeline.grounding.rows import link
from pipeline.outputs.citing import cited
from pipeline.providers import provider

URLS = [f"https://{name}.example/story" for name in "abc"]
PAGES = [("web", url, None, None, None) for url in URLS]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"It rose. ([a.example]({URLS[0]}?utm_source=openai)) It fell.", "It rose.[1] It fell."),
        ("It **rose**.[3][1] It fell [2].", "It **rose**.[1][3] It fell.[2]"),
        ("It rose[1, 2], and `x[1]` fell[3].", "It rose,[1][2] and `x[1]` fell.[3]"),
        (f"It rose citeturn0search1. ([b.example]({URLS[1]})) It fell.", "It rose.[2] It fell."),
        ("It rose [cite: 3].[1] It fell.\ue200cite\ue202turn0search1\ue201", "It rose.[1] It fell."),
    ],
)
def test_a_providers_marker_gives_way_to_our_number(text, expected):
    citations = infer(text, {page_key(url): index for index, url in enumerate(URLS)}, numbered=len(URLS))
    assert cited(link(Candidate(text), PAGES, citations)).text == expected


def test_a_mark_is_hidden_and_its_number_names_no_source():
    text = "Rates rose [cite: 2]. Then they fell [cite: 1, 3]."
    citations = [(0, 10, "Rates rose", "exact", [0]), (None, None, "Lost", "unplaced", [2])]
    found = cited(link(Candidate(text), PAGES, citations))
    assert found.text == "Rates rose.[1] Then they fell."
    assert [[source.number for source in group] for group in found[1:]] == [[1], [3]]


def test_a_number_that_the_model_wrote_is_not_taken_for_a_source(world):
    text = "Rates rose [2]. Pay fell [1, 7], as `x[1]` shows."
    metadata = {
        "groundingChunks": [{"web": {"uri": url}} for url in URLS],
        "groundingSupports": [{"segment": {"endIndex": 15, "text": text[:15]}, "groundingChunkIndices": [0]}],
    }
    body = {"candidates": [{"content": {"parts": [{"text": text}]}, "groundingMetadata": metadata}]}
    world.scenario.script = lambda seen: web.json_response(body)
    (row,) = world.run(1).to_arrow().to_pylist()
    assert (row["answer"], row["cited_answer"]) == (text, "Rates rose (2).[1] Pay fell (1, 7), as `x[1]` shows.")


def test_every_recording_keeps_its_words_and_lists_each_number(samples):
    paths = sorted((samples / "recordings" / "gemini").glob("*.json"))
    for path in paths:
        for candidate in provider("gemini").read(path.read_bytes()).candidates:
            found = cited(candidate)
            assert "".join(plain(found.text).split()) == "".join(plain(candidate.text).split()), path.name
            numbers = {int(number) for number in re.findall(r"\[(\d+)\]", found.text)}
            assert {source.number for source in found.sources} <= numbers, path.name
    assert paths
