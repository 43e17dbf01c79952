"""Finds what a reply's text holds besides the answer: reasoning, leaked search calls, narration and second copies.

Each function gives spans for `cutting` to remove. An answer that only talks about such things gives none, so a tag
counts only where a model's own would stand: outside code, and not as a word of a sentence.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import msgspec

from pipeline.grounding.cutting import Cited, Span, sentences_in
from pipeline.grounding.markup import CODE, without_marks
from pipeline.grounding.sentences import CLOSERS, STOPS

_TAG = r"(?i:think|thinking|thought|reasoning)>"
_SEARCH_CALL = r"(?:print\()?(?:google_search|concise_search|browse|browsing|default_api)[.(]"
_SIGNS = re.compile(
    rf"(?P<call>(?:```|<)(?i:tool_code)>?\s+{_SEARCH_CALL}(?s:.*?)(?:```|</tool_code>|\Z)"
    # A call runs to the bracket that ends a line, or to the double bracket of `print(search(...))`.
    rf"|(?:(?i:tool_code)\s+|\A\s*(?=print\())(?:{_SEARCH_CALL}(?s:.*?)(?:\)\)|\)(?=\n)|\Z)\s*)+)"
    rf"|{CODE}|(?P<open><{_TAG})|(?P<close></{_TAG})"
)
_CLOSE = re.compile(rf"(?:(?<![ `\"'(])|(?<=[{STOPS}] ))</{_TAG}|</{_TAG}(?=[ \t]*(?:\r?\n|\Z))")
_ANY_TAG = re.compile(rf"</?{_TAG}")
_CALL_WORD = re.compile("_(?i:(?<=tool_)code)")
_ANY_CLOSE = re.compile(rf"</{_TAG}")
_WORD_OF_SENTENCE = re.compile(r" [a-z(]|[,.;:)\"'`，。、]| ?(?:\.\.\.|…)| ?(?:标签|標籤|タグ|是|和|は|と)")
_AFTER_SENTENCE = re.compile(rf"(?:[{STOPS}]{CLOSERS}\s*|[^:：\s][ \t\r]*\n\s*)\Z")
# No sentence about the tag has it joined to a word and followed by a new sentence.
_JOINED_CLOSE = re.compile(rf"(?<=[a-zA-Z0-9\])*])</{_TAG}(?=\s*\n\s*\S|[A-Z*#])")
_THOUGHT = re.compile(r"\s*(?:thought|THOUGHT:?)\s")
_PLANNING = re.compile(
    r"\bI(?: should| need| will| must| can now|'ll| am going| have (?:enough|all|found|gathered))\b|\bLet me (?!know)"
    r"|\b[Tt]he user(?:'s (?:question|request|query)|,| is ask| is look| want| ask| has ask)|\bThe search results\b"
)
_READY = re.compile(
    r"(?:^|(?<=[.,] ))(?:Now )?I(?:(?: will|'ll| can) (?:now )?(?:write|answer|summari[sz]e|formulate|structure"
    r"|construct|synthesi[sz]e|compile)\b| (?:now )?have (?:enough|sufficient|all the) (?:\w+ )?information)",
    re.MULTILINE,
)
# Gemini joins the answer to its last thought with no space: "... and then answer.Acme opened a plant."
_JOINT = re.compile(r"(?<=[a-z)\]\"'][.!?])(?=[A-Z][a-z]*[ ,]|[^\W\x00-\u024f]|\*\*\w|#+ |\* )")
_PARAGRAPH = re.compile(r"\S.*(?:\n[ \t]*\S.*)*")
_LINE = re.compile(r"\S.*")
_SPACE = re.compile(r"\s*")
_NARRATION = re.compile(
    r"(?:Perfect|Great|Excellent|Good)[!.]|(?:Now |Next, |First, )?"
    r"(?:(?:[Ll]et me|I'll|I will|I need to) (?:now |also |first )?(?:search|look|check|verify|find|gather|research"
    r"|fetch|try|begin|start|continue|compile|summari[sz]e|put|provide|write)\b"
    r"|I (?:now )?have (?:enough|all the|sufficient|comprehensive) |continuing\b)(?:(?! that |: \S).)*"
)
# A part this short can repeat by chance, as when a gateway keeps the pieces of a stream apart.
_SHORTEST_COPY = 24
# How far the marks in one copy can move the joint from the middle, in characters.
_MOST_MARKS = 300
_LONGEST_NARRATION = 400
# Each tag or call may cost a pass over the text. A real reply has a few dozen at most.
_MOST_SIGNS = 200


def may_hold_reasoning(text: str) -> bool:
    """A check that is cheap enough for every answer. Few pass it."""
    return bool(
        ("<" in text and _ANY_TAG.search(text))
        or ("_" in text and _CALL_WORD.search(text))
        or text.lstrip().startswith(("thought", "THOUGHT", "print("))
    )


def reasoning(text: str, cited: Cited) -> list[Span]:
    """Reasoning in tags, and Gemini's search calls with the thoughts that follow them. `cited` text ends a thought."""
    if not may_hold_reasoning(text) or _is_json(text):
        return []
    cuts: list[Span] = []
    floor = at = signs = 0
    mentioned = False
    if (thought := _THOUGHT.match(text)) and _PLANNING.search(text, thought.end(), thought.end() + 300):
        floor = at = _thought_end(text, thought.end(), cited)
        cuts += [thought.span(), (thought.end(), floor)]
    while signs < _MOST_SIGNS and (sign := _SIGNS.search(text, at)):
        start, at = sign.span()
        if not sign.lastgroup:
            continue
        signs += 1
        if _skip_space(text, floor) >= start:
            start = floor
        found: list[Span] = []
        apart = start == floor or _AFTER_SENTENCE.search(text, max(floor, start - 20), start)
        if apart or _JOINED_CLOSE.match(text, start):
            if sign["call"]:
                found = _call(text, start, at, cited)
            elif sign["open"]:
                found = _block(text, start, at, first=start == floor)
            elif not (cuts or mentioned or _WORD_OF_SENTENCE.match(text, at)):
                # Some servers put the opening tag in the prompt, so that the reply has only the closing one.
                found = [(0, start), (start, _skip_space(text, at))]
        if found:
            cuts += found
            floor = at = found[-1][1]
        elif sign["open"]:
            mentioned = True
    return cuts


def narration(text: str, searches: Sequence[int], cited: Cited, finished: bool) -> Iterator[Span]:
    """What a model says around its searches, which it made at the offsets `searches`. The answer follows the last."""
    for start, end in pairwise(sorted({0, *searches, len(text)}) if searches else ()):
        last = end == len(text) and (finished or searches[-1] < end)
        # A long passage that outweighs all that follows is the answer, which the model then went on to check.
        if not (last or cited.within(start, end) or end - start > max(_LONGEST_NARRATION, len(text) - end)):
            yield start, end
            continue
        said = [span for span in sentences_in(text, start, end) if not _NARRATION.fullmatch(text, *span)]
        if not said:
            yield start, end
            continue
        yield start, said[0][0] if text[start : said[0][0]].strip() else start
        if text[said[-1][1] : end].strip():
            yield said[-1][1], end


def copies(parts: Sequence[str]) -> list[Span]:
    """Of two parts in a row, the one that the other repeats or starts again. The copies may differ in their marks."""
    if len(parts) == 1 and len(parts := _halves(parts[0])) == 1:
        return []
    edges = [0, *accumulate(map(len, parts))]
    words = [without_marks(part).strip() for part in parts]
    cuts = []
    for index, (first, second) in enumerate(pairwise(words)):
        whole = len(parts) == 2 and first == second and " " in first
        if " " not in first.strip("|-: ") and first.isascii():
            continue
        if whole or min(len(first), len(second)) >= _SHORTEST_COPY:
            if first.startswith(second):
                cuts.append((edges[index + 1], edges[index + 2]))
            elif second.startswith(first):
                cuts.append((edges[index], edges[index + 1]))
    return cuts


def _halves(text: str) -> list[str]:
    """The two halves of a text in which a gateway has joined a part to its copy; otherwise the text alone."""
    middle = len(text) // 2
    again = text.find(text[:_SHORTEST_COPY], max(middle - _MOST_MARKS, _SHORTEST_COPY), middle + _MOST_MARKS)
    if again > 0 and without_marks(text[:again]).strip() == without_marks(text[again:]).strip():
        return [text[:again], text[again:]]
    return [text]


def _block(text: str, start: int, inside: int, first: bool) -> list[Span]:
    """The tags get spans of their own, so that a cited sentence between them is spared without them."""
    talk = _WORD_OF_SENTENCE.match(text, inside)
    close = _CLOSE.search(text, inside) or (None if talk else _ANY_CLOSE.search(text, inside))
    if close is None:
        return [(start, inside), (inside, len(text))] if first and not talk else []
    if talk and (_WORD_OF_SENTENCE.match(text, close.end()) or close.end() == len(text)):
        return []
    return [(start, inside), (inside, close.start()), (close.start(), _skip_space(text, close.end()))]


def _call(text: str, start: int, end: int, cited: Cited) -> list[Span]:
    if thought := _THOUGHT.match(text, end):
        return [(start, thought.end()), (thought.end(), _thought_end(text, thought.end(), cited))]
    return [(start, _skip_space(text, end))]


def _thought_end(text: str, start: int, cited: Cited) -> int:
    """Nothing marks the end of a thought. It takes its first paragraph, and those after it that go on planning.

    If the model later says that it is ready to write, all before that is thought too.
    """
    call = _CALL_WORD.search(text, start)
    limit = next_call = call.start() - len("tool") if call else len(text)
    if (citation := cited.first(start, limit)) is not None:
        limit = citation
    # Where no blank line sets the answer apart, a line is all that can be taken for a paragraph.
    unit = _PARAGRAPH if text.find("\n\n", _skip_space(text, start), next_call) >= 0 else _LINE
    ready = max((found.start() for found in _READY.finditer(text, start, limit)), default=start)
    end, announced = start, True
    for paragraph in unit.finditer(text, start, limit):
        if paragraph.end() <= ready:
            continue
        planning = _PLANNING.search(text, max(ready, paragraph.start()), paragraph.end())
        if not (planning or announced):
            break
        if joint := _JOINT.search(text, planning.end() if planning else paragraph.start(), paragraph.end() + 12):
            return joint.start()
        end, announced = paragraph.end(), paragraph[0].rstrip().endswith(":")
    return _skip_space(text, end)


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    assert space is not None
    return space.end()


def _is_json(text: str) -> bool:
    """A reading's JSON may quote anything."""
    try:
        return text.lstrip().startswith("{") and bool(msgspec.json.decode(text))
    except (msgspec.DecodeError, RecursionError):
        return False
