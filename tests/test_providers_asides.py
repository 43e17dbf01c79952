"""Reasoning, leaked search calls, narration and second copies are not the answer. Nothing else is removed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.replies import (
    A,
    B,
    blocks,
    call,
    cited,
    claims,
    completion,
    found,
    generated,
    message,
    read,
    response,
    said,
    saying,
    use,
)

PROTOCOLS = ("gemini", "chat", "openai", "anthropic")
ANSWER = "Borealis opened a mine."
CALL = "tool_code\nprint(google_search.search(queries=['borealis (mine)']))\n"


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize(
    "before",
    [
        "<think>It may have failed.</think>",
        "<think> okay, maybe. </think> ",
        "<think></think>",
        "\n <thinking>One.</thinking>\n<THINK>Two.</THINK>",
        "<think>I must close with </think> later.\nOk.\n</think>\n",
        "<think>Try ```python\nx</think>",
        "It may have failed. I will check.\n</think>\n\n",
        "用户想知道新闻。\n</think>\n\n",
        "okay so the user wants news</think>",
        "Hmm, check [1]</think>\n\n",
        CALL,
        f"```{CALL}```\n",
        f"{CALL}thought\nThe user wants news. It may have failed.\n\n",
        f"{CALL}thought\nI need more.\n{CALL}thought\nThe results show a mine. I will answer.",
        f"{CALL}thought\nThe user wants news.\n\nPlan:\n1. Check.\n2. Write.\n\nI will now write.\n\n",
        "thought\nThe user is asking for news. I should search.\n\n",
        "[THINK]It may have failed.[/THINK]",
        "◁think▷It may have failed.◁/think▷",
        "<seed:think>It may have failed.</seed:think>",
        "<|begin_of_thought|>It may have failed.<|end_of_thought|>",
        "\ufeff<think>It may have failed.</think>",
        "I will answer now:</think>\n\n",
        "The user asks about the tag. Plan:\n</think>\n\n",
        "Hmm, пользователь хочет новости</think>\n\n",
        f"```{CALL}```\n```tool_outputs\nIt may have failed.\n```\n",
        "```python\nprint(google_search.search(queries=['a']))\n```\n",
        "tool_code\nprint(google_search.search(queries=['a (b (c))', 'd']))\n",
    ],
)
def test_what_comes_before_the_answer_is_removed_and_alone_is_no_answer(name, before):
    assert read(name, saying(name, before + ANSWER)).candidates[0].text == ANSWER
    if not before.startswith(("okay", "Hmm")):
        assert read(name, saying(name, before)).grade(True)[1] == "failed"


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize(
    "text",
    [
        "The model wraps its reasoning in <think> and </think> tags.",
        "Use `<think>` and `</think>`.",
        "<think> tags hold the reasoning.",
        "The output looks like this:\n```\n<think>x</think>\nAnswer\n```",
        "Some servers drop the first tag. </think> is all that remains.",
        "The closing tag is </think>",
        "The closing tag is:\n</think>\nand it ends the block.",
        "Two tags matter.\n<think> opens the block.\n</think> closes it.",
        "它使用<think>标签和</think>标签。",
        f"Gemini may leak this:\n\n```{CALL}```\n\nIt is a bug.",
        "thought leaders say that it grew.",
        "thought experiments are what I will describe.\n\nThe first is the train.",
        "Replies ended with a stray tag.\n</think>\nUsers reported it.",
        "Die Modelle nutzen Tags. <think> Öffnet den Block und </think> Schließt ihn.",
        "<think> — это тег, в котором модель рассуждает.",
        "<think> 태그는 추론을 담습니다.",
        "<think>と</think>の間に推論が入ります。",
        "<think> Tags Explained\n\nThey hold reasoning.",
        "Reasoning ends at **</think>**\n\nMore follows.",
        "print(browse('x')) is what Gemini leaks.",
        "Gemini leaks calls. tool_code google_search.search is the usual sign. It was fixed in May.",
        '{"claims": [{"text": "Done. </think> Next."}]}',
        "Row, row, row your boat along. Row, row, row your boat along. And then stop.",
    ],
)
def test_an_answer_that_only_looks_like_one_of_them_is_left_alone(name, text):
    assert read(name, saying(name, text)).candidates[0].text == text


@pytest.mark.parametrize(
    "answer",
    [f"{ANSWER}\n\nIf you want, I can now summarize the rest.", f'Its chief said "I will resign".\n\n{ANSWER}'],
)
def test_an_uncited_answer_in_the_first_person_is_no_part_of_a_leaked_thought(answer):
    text = f"{CALL}thought\nThe user wants news.\n\n{answer}"
    assert read("gemini", generated(text)).candidates[0].text == answer


@pytest.mark.parametrize(
    "answer",
    [
        "Good. Revenue rose.",
        "continuing claims rose last week.",
        "Let me summarize the findings, which are a loss and 40 job cuts.",
        "I'll provide the figure—$3bn.",
        "I have enough evidence to call the firm insolvent.",
    ],
)
def test_a_sentence_that_states_something_is_no_narration(answer):
    assert read("anthropic", saying("anthropic", answer)).candidates[0].text == answer


def test_markers_in_reasoning_cite_nothing():
    [candidate] = read("chat", completion(f"<think>Is it shut?[2]</think>{ANSWER}[1]", citations=[A, B])).candidates
    assert (claims(candidate), [chunk[6] for chunk in candidate.chunks]) == ([(ANSWER, A, "inferred")], [True, False])


def test_an_annotations_offsets_count_the_reasoning_too():
    text = f"<think>Hm.</think>\n{ANSWER} It is deep."
    [candidate] = read("chat", completion(text, [cited(A, 19, 19 + len(ANSWER))])).candidates
    assert candidate.citations == [(0, len(ANSWER), ANSWER, "inferred", [0])]


@pytest.mark.parametrize("leak", [f"{CALL}thought\nI should check. SAID\n\n", "<think>I wonder. SAID Hm.</think>"])
def test_a_cited_sentence_within_reasoning_stays(leak):
    text = leak.replace("SAID", "Nordvik cut 40 jobs.") + ANSWER
    [candidate] = read("gemini", generated(text, "Nordvik cut 40 jobs.", ANSWER)).candidates
    assert " ".join(candidate.text.split()) == f"Nordvik cut 40 jobs. {ANSWER}"
    assert claims(candidate) == [("Nordvik cut 40 jobs.", None, "exact"), (ANSWER, None, "exact")]


@pytest.mark.parametrize(
    "parts",
    [
        [f"{ANSWER} It is deep."] * 2,
        [f"{ANSWER} It is deep." * 2],
        [f"{ANSWER} It is", f"{ANSWER} It is deep."],
        [f"{ANSWER} It is deep.", f"{ANSWER} It is deep. [cite: 1]"],
    ],
)
def test_a_doubled_part_shows_once_and_keeps_its_citation(parts):
    [candidate] = read("gemini", generated(parts, ANSWER)).candidates
    assert (candidate.text, candidate.citations[0][:3]) == (f"{ANSWER} It is deep.", (0, len(ANSWER), ANSWER))
    assert read("chat", completion([{"text": part} for part in parts])).candidates[0].text == candidate.text


def test_a_message_that_is_sent_twice_shows_once():
    twice = [message(f"Up. ([a]({A}))", A)] * 2
    assert claims(read("openai", response(*twice)).candidates[0]) == [("Up.", A, "inferred")]


SEARCH = (use(), found((A, None)))


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ([said("I'll look. Let me begin:"), *SEARCH, said("Now continuing"), *SEARCH, said(ANSWER, A)], ANSWER),
        ([said("Je vais chercher."), *SEARCH, said(ANSWER, A)], ANSWER),
        ([*SEARCH, said("Perfect! I now have enough information.\n\n"), said(ANSWER, A)], ANSWER),
        (
            [*SEARCH, said(ANSWER, A), said(" Let me search for more."), *SEARCH, said("It is deep.", A)],
            f"{ANSWER}\n\nIt is deep.",
        ),
        ([*SEARCH, said("I found nothing about it.")], "I found nothing about it."),
        ([said("Let me check that with you: it is a mine.")], "Let me check that with you: it is a mine."),
        ([said("Let me search for it."), *SEARCH], ""),
        ([*SEARCH, said("Based on my searches, I now have a clear picture. "), said(ANSWER, A)], ANSWER),
        ([*SEARCH, said("## Nordvik\n\nNo news."), *SEARCH, said(ANSWER, A)], f"## Nordvik\n\nNo news.\n\n{ANSWER}"),
    ],
)
def test_narration_around_searches_is_removed(content, answer):
    [candidate] = read("anthropic", blocks(*content)).candidates
    assert candidate.text == answer
    assert [text for text, *_ in claims(candidate)] == [block["text"] for block in content if block.get("citations")]


def test_narration_in_the_responses_protocol_is_removed_without_a_phase_too():
    output = [message("Ich suche danach."), call(query="q"), message(f"Up. ([a]({A}))", A)]
    assert read("openai", response(*output)).candidates[0].text == f"Up. ([a]({A}))"


PIECES = st.sampled_from(["<think>", "</think>", CALL, "thought\n", "I should look. ", "\n\n", "Üp 東京. ", "```", " "])


@given(st.lists(st.lists(PIECES, max_size=6).map("".join), min_size=3, max_size=3), st.booleans())
def test_cited_text_is_never_dropped(around, in_parts):
    parts = [around[0], "Nordvik cut 40 jobs.", around[1], ANSWER, around[2]]
    document = generated(parts if in_parts else "".join(parts), parts[1], ANSWER)
    content = [said(parts[0]), *SEARCH, said(parts[1], A), said(parts[2]), *SEARCH, said(ANSWER, A), said(parts[4])]
    for reply in (read("gemini", document), read("anthropic", blocks(*content))):
        assert [(text, how) for text, _, how in claims(reply.candidates[0])] == [(parts[1], "exact"), (ANSWER, "exact")]
