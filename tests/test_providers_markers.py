"""A marker backs the sentence before it, and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.grounding.markers import Note, answer_in, page_key

A, B = "https://a.example/x?utm_source=openai", "https://b.example/Ruby_(language)"
PAGES = {page_key(A): 0, page_key(B): 1}


def backed(answer, notes=(), numbered=2):
    found = []
    answer, citations = answer_in([answer], PAGES, notes, numbered)
    for start, end, text, placement, sources in citations:
        assert (start, end, placement) == (None, None, "unplaced") if text is None else answer[start:end] == text
        found.append((text, *sources))
    return found


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It rained. Prices rose.[1][2] Wages fell.[2]", [("Prices rose.", 0, 1), ("Wages fell.", 1)]),
        ("Prices rose[1], and wages fell [2].", [("Prices rose", 0), ("and wages fell", 1)]),
        ("Prices rose [1, 2]. Wages fell.[^1]", [("Prices rose", 0, 1), ("Wages fell.", 0)]),
        (
            "Hi. The U.S. Senate met Dr. Lee about 4.0.6 today.[1]",
            [("The U.S. Senate met Dr. Lee about 4.0.6 today.", 0)],
        ),
        ("It sells in the U.S. The price rose.[1]", [("The price rose.", 0)]),
        ("Use 4.0.6. It is stable.[1]", [("It is stable.", 0)]),
        ("It rained. iPhone sales rose.[1]", [("iPhone sales rose.", 0)]),
        ("It rained. **Acme** grew.[1]", [("**Acme** grew.", 0)]),
        ("天气很好。物价上涨了。[1]工资下降[2]。", [("物价上涨了。", 0), ("工资下降", 1)]),
        ("मौसम अच्छा है। दाम बढ़े।[1]", [("दाम बढ़े।", 0)]),
        ("## News\r\n- **Acme** grew[1]\r\n2. 😀 Bolt shrank.[2]", [("**Acme** grew", 0), ("😀 Bolt shrank.", 1)]),
        ("-5% was the change.[1]", [("-5% was the change.", 0)]),
        ("| Firm | Change |\n|---|---|\n| Acme | 5% | [1] |", [("Acme | 5%", 0)]),
        ("Prices rose.[9]", [("Prices rose.", -1)]),
        (f"Prices rose. ([a.example]({A})) Wages fell. ([b]({B}))", [("Prices rose.", 0), ("Wages fell.", 1)]),
        (f"Prices rose ([a]({A}), [b]({B})).", [("Prices rose", 0, 1)]),
        (f"Prices rose. [a.example]({A}) Wages fell [[2]]({B}).", [("Prices rose.", 0), ("Wages fell", 1)]),
        (f"Prices rose. Source: [The Daily]({A})", [("Prices rose.", 0)]),
        (f"Prices rose.\n([a.example]({A}))", [("Prices rose.", 0)]),
        ("Prices rose (https://a.example/x).", [("Prices rose", 0)]),
        (f"Prices rose. ([c](https://c.example)) Wages fell. ([a]({A}))", [("Wages fell.", 0)]),
    ],
)
def test_a_marker_backs_the_sentence_before_it(answer, expected):
    assert backed(answer) == expected


@pytest.mark.parametrize(
    "answer",
    [
        A,
        f"It rained. [a.example]({A}) reports that prices rose.",
        f"It rained. According to [a.example]({A}), prices rose.",
        f"It rained. Read more at [The Daily]({A}).",
        f"It rained. Read more: {A}",
        f"It rained.\n- [Prices rise]({A})",
        f"It rained.\n\nSources: [a.example]({A})",
        f"It rained.\n\n**Sources:**\n\n1. Prices rise again ([a.example]({A}))",
        f"It rained.\n[1] Prices rise again - {A}",
        f"It rained.\n[1] {A}",
        "It rained.\n\n[1]",
    ],
)
def test_where_no_claim_stands_before_it_the_source_is_cited_without_a_span(answer):
    assert {(text, source) for text, source, *_ in backed(answer)} == {(None, 0)}


@pytest.mark.parametrize(
    "answer",
    [
        "Write `array[1]` there.",
        "Write:\n```python\nx = array[1]\n```",
        "Write:\n\n    x = array[1]\n",
        "Cut off:\n```\narray[1]",
        "<think>Maybe so.[1]</think>No.",
        "In [2026] the index was a[0].",
    ],
)
def test_code_reasoning_and_years_hold_no_markers(answer):
    assert backed(answer) == []


def test_numbers_mean_nothing_without_a_numbered_list_or_an_annotation():
    assert backed("Prices rose.[1]", numbered=0) == []
    assert backed("Prices rose.[1]", [Note(1, 12, 15)], numbered=0) == [("Prices rose.", 1)]


def test_an_annotation_without_a_link_is_believed_only_if_it_covers_whole_sentences():
    answer = "Prices rose. Wages fell."
    assert backed(answer, [Note(0, 0, 0)]) == []
    assert backed(answer, [Note(0, 13, 24), Note(1, 13, 24)]) == [("Wages fell.", 0, 1)]
    assert backed(answer, [Note(0, 3, 9), Note(1, 13, 99)]) == [(None, 0), (None, 1)]


PIECES = [
    "[1]",
    "[2][1]",
    f" ([a]({A}))",
    f"[b.example]({B})",
    A,
    ". ",
    "。",
    "\n",
    "- ",
    "**",
    "|",
    "Source: ",
    "U.S. ",
]
WORDS = st.text(st.characters(exclude_characters="[]`~<\t ", exclude_categories=["Cs"]), max_size=6)


@given(st.lists(WORDS | st.sampled_from(PIECES), max_size=25), st.integers(-5, 60), st.integers(-5, 60))
def test_spans_are_slices_in_any_script_and_hold_no_marker(pieces, start, end):
    answer = "".join(pieces)
    backed(answer, [Note(0, start, end)])
    for text, *_ in backed(answer):
        assert text is None or not any(marker in text for marker in ("[1]", "[2]", f"]({A})", f"]({B})"))
