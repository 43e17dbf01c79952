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

_NAME = r"(?:seed:)?(?i:think|thinking|thought|reasoning)"
_OPENING = rf"(?:<{_NAME}>|◁think▷|\[THINK\]|<\|begin_of_thought\|>)"
_CLOSING = rf"(?:</{_NAME}>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>)"
_SEARCH_CALL = r"(?:print\()?(?:google_search|concise_search|browse|browsing|default_api)[.\w]{0,40}(?:\(|\Z)"
_SIGNS = re.compile(
    rf"(?P<call>(?:(?:```|<)(?i:tool_code)>?|\A\s*```python(?=\s+print\())\s+{_SEARCH_CALL}"
    r"(?s:.*?)(?:```|</tool_code>|\Z)(?:\s*```tool_outputs?(?s:.*?)(?:```|\Z))?"
    # A call runs to the bracket that ends a line, or to the double bracket of `print(search(...))`.
    rf"|(?:(?i:tool_code)\s+|\A\s*(?=print\())(?:{_SEARCH_CALL}(?s:.*?)(?:\)\)(?![\"'],|[\"']\])|\)(?=\n)|\Z)\s*)+)"
    rf"|{CODE}|(?P<open>{_OPENING})|(?P<close>{_CLOSING})"
)
# A closing tag that is neither quoted nor a word in the middle of a sentence.
_CLOSE = re.compile(rf"(?:(?<![ `\"'(])|(?<=[{STOPS}] )){_CLOSING}|{_CLOSING}(?=[ \t]*(?:\r?\n|\Z))")
_ANY_TAG = re.compile(f"{_OPENING}|{_CLOSING}")
# This is `tool_code`. A search is much quicker when the pattern starts with a rare character.
_CALL_WORD = re.compile("_(?i:(?<=tool_)code)")
_ANY_CLOSE = re.compile(_CLOSING)
# What follows a tag that is a word of a sentence: a small letter, punctuation, or a Chinese or Japanese particle.
_WORD_OF_SENTENCE = re.compile(
    r" [a-zß-ÿα-ωа-яё(–—]|[,.;:)\"'`，。、]| ?(?:\.\.\.|…)| ?(?:标签|標籤|タグ|태그|是|和|は|と|の|を|が)"
)
_TAG_WORD = re.compile(r"(?<!price )\b(?:tags?|etiquetas?|balises?|тег\w*)\b|标签|標籤|タグ|태그", re.IGNORECASE)
_AFTER_SENTENCE = re.compile(rf"(?:[{STOPS}]{CLOSERS}\s*|[^:：\s][ \t\r]*\n\s*)\Z")
# No sentence about the tag has it joined to a word and followed by a new sentence.
_JOINED_CLOSE = re.compile(rf"(?:(?<=[\w\])…])|(?<=[^\s*]\*)|(?<=[^\s*]\*\*)){_CLOSING}(?=\s*\n\s*\S|[A-Z*#])")
_LINE_END = re.compile(r"[ \t]*(?:\r?\n|\Z)")
_THOUGHT = re.compile(r"\s*(?:thought|THOUGHT:?)\s")
# An "I" that opens a quotation is somebody else's.
_PLANNING = re.compile(
    r"(?<![\"“‘])\bI(?: should| need| will| must| can now|'ll| am going| have (?:enough|all|found|gathered))\b"
    r"|\bLet me (?!know)|\bThe search results\b"
    r"|\b[Tt]he user(?:'s (?:question|request|query)|,| is ask| is look| want| ask| has ask)"
)
_READY = re.compile(
    r"(?:^|(?<=[.,] ))(?:Now )?I(?:(?: will|'ll| can) (?:now )?(?:write|answer|summari[sz]e|formulate|structure"
    r"|construct|synthesi[sz]e|compile)\b| (?:now )?have (?:enough|sufficient|all the) (?:\w+ )?information)",
    re.MULTILINE,
)
# A thought speaks of "the user". An offer to the reader belongs to the answer.
_OFFER = re.compile(r"\b(?:[Ii]f you|[Ww]ould you|[Ss]hould you|for you|[Ll]et me know)\b")
# Gemini joins the answer to its last thought with no space: "... and then answer.Acme opened a plant."
_JOINT = re.compile(r"(?<=[a-z)\]\"'][.!?])(?=[A-Z][a-z]*[ ,]|[^\W\x00-\u024f]|\*\*\w|#+ |\* )")
_PARAGRAPH = re.compile(r"\S.*(?:\n[ \t]*\S.*)*")
_LINE = re.compile(r"\S.*")
_SPACE = re.compile(r"[\s\ufeff]*")
_NARRATION = re.compile(
    r"(?:Great|Excellent|Good)!|Perfect[!.]|(?:Now |Next, |First, |Based on (?:my|the) search\w*(?: results)?, )?"
    r"(?:(?:[Ll]et me|I'll|I will|I need to) (?:now |also |first )?(?:search|look|check|verify|find|gather|research"
    r"|fetch|try|begin|start|continue|compile|summari[sz]e|put|provide|write)\b"
    r"|I (?:now )?have (?:enough|all the|sufficient|comprehensive|a clear) (?:\w+ )?"
    r"(?:information|details|data|picture)|(?<= )continuing\b)"
    # A sentence that goes on to state something is more than narration.
    r"(?:(?! that |: \S|, which |[—$€£%]).)*"
)
_HEADING_OR_TABLE = re.compile(r"^(?:#+ |\|)", re.MULTILINE)
# A part this short can repeat by chance, as when a gateway keeps the pieces of a stream apart.
_SHORTEST_COPY = 24
# How far the marks in one copy can move the joint from the middle, in characters.
_MOST_MARKS = 300
_LONGEST_NARRATION = 400
# Each tag or call may cost a pass over the text. A real reply has a few dozen at most.
_MOST_SIGNS = 200
# How many characters around a tag are read to see whether the text is about such tags.
_NEARBY = 80


def may_hold_reasoning(text: str) -> bool:
    """A check that is cheap enough for every answer. Few pass it."""
    return bool(
        (("<" in text or "◁" in text or "THINK]" in text) and _ANY_TAG.search(text))
        or ("_" in text and _CALL_WORD.search(text))
        or text.lstrip().startswith(("thought", "THOUGHT", "print(", "```python"))
    )


def reasoning(text: str, cited: Cited) -> list[Span]:
    """Reasoning in tags, and Gemini's search calls with the thoughts that follow them. `cited` text ends a thought."""
    if not may_hold_reasoning(text) or _is_json(text):
        return []
    cuts: list[Span] = []
    floor = at = signs = 0
    mentioned = False
    thought = _THOUGHT.match(text)
    if thought and not text[thought.end() : thought.end() + 1].islower() and _plans(text, thought.end()):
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
        if apart and sign["call"]:
            found = _call(text, start, at, cited)
        elif apart and sign["open"]:
            found = _block(text, start, at, first=start == floor)
        elif sign["close"] and not (cuts or mentioned) and _ends_reasoning(text, start, at, bool(apart)):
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
        long = end - start > max(_LONGEST_NARRATION, len(text) - end)
        if not (last or long or cited.within(start, end) or _HEADING_OR_TABLE.search(text[start:end])):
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
    if not first and _is_about_tags(text, start, inside):
        return []
    talk = _WORD_OF_SENTENCE.match(text, inside) or _TAG_WORD.match(text, inside + 1)
    close = _CLOSE.search(text, inside) or (None if talk else _ANY_CLOSE.search(text, inside))
    if close is None:
        return [(start, inside), (inside, len(text))] if first and (not talk or _plans(text, inside)) else []
    if talk and (_WORD_OF_SENTENCE.match(text, close.end()) or close.end() == len(text)):
        return []
    return [(start, inside), (inside, close.start()), (close.start(), _skip_space(text, close.end()))]


def _ends_reasoning(text: str, start: int, end: int, apart: bool) -> bool:
    """Whether a closing tag that has no opening one is the model's own."""
    if _LINE_END.match(text, end) and _plans(text[:start], 0):
        return True
    if _WORD_OF_SENTENCE.match(text, end) or _is_about_tags(text, start, end):
        return False
    return apart or bool(_JOINED_CLOSE.match(text, start))


def _is_about_tags(text: str, start: int, end: int) -> bool:
    """Whether the words before a tag call it one, with no sign that the model is only thinking."""
    named = _TAG_WORD.search(text, max(start - _NEARBY, 0), start)
    return bool(named) and not (_plans(text, 0) or _plans(text, end))


def _plans(text: str, start: int) -> bool:
    return bool(_PLANNING.search(text, start, start + 300))


def _call(text: str, start: int, end: int, cited: Cited) -> list[Span]:
    if thought := _THOUGHT.match(text, end):
        return [(start, thought.end()), (thought.end(), _thought_end(text, thought.end(), cited))]
    in_sentence = text[end - 1] == " " and text[end : end + 1].islower() and not text.startswith("tool_code", end)
    return [] if in_sentence else [(start, _skip_space(text, end))]


def _thought_end(text: str, start: int, cited: Cited) -> int:
    """Nothing marks the end of a thought. It takes its first paragraph, and those after it that go on planning.

    If the model later says that it is ready to write, all before that is thought too.
    """
    call = _CALL_WORD.search(text, start)
    limit = next_call = call.start() - len("tool") if call else len(text)
    if (citation := cited.first(start, limit)) is not None:
        limit = citation
    if offer := _OFFER.search(text, start, limit):
        limit = max(text.rfind("\n", start, offer.start()), start)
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
