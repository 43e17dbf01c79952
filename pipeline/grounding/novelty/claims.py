"""Claims are the sentences and table rows of an answer: in order, apart, and exact slices of it."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from pipeline.grounding.markup import CITATION, plain, split_label
from pipeline.grounding.novelty.context import governs, points_back, stands_alone

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Bounds a claim's context, so that a long run of dependent sentences stays linear.
_MAX_ANTECEDENTS = 6
_CLOSERS = r"[*_\"'”’»」』)）]*"
_STOP = re.compile(
    rf"(?P<stop>[.!?]+{_CLOSERS}(?=\s|$|[\[【])|[。！？।؟۔։።။]+{_CLOSERS})(?:[ \t]*(?:{CITATION}))*"
    # The rest are stepped over: a full stop inside them ends nothing.
    r"|`[^`\n]+`|\[[^\[\]\n]*\]|\([^()\n]*[^().!?\n]\)"
    r"|[“「«][^“”「」«»\n]*(?=[.!?。！？][”」»])|[“「«][^“”「」«»\n]*[”」»]"
    r"|(?<![\w.,!?])\"[^\"\n]*?(?=[.!?]?\")"
)
_TITLE = re.compile(
    r"(?<![\w.])(?:Mrs?|Ms|Dr|Prof|Sen|Rep|Gov|Gen|Lt|Col|Sgt|Capt|Rev|St|Mt|Sra?|Mme|vs?|e\.g|i\.e|bzw|ca|им|ул)$"
)
_ABBREVIATION = re.compile(
    r"(?:(?<![\w°&/-])(?:[^\W\d_]|Inc|Corp|Co|Ltd|Jr|Bros|No|Nr|Mio|Mrd|EE|UU|approx|etc|млн|млрд|тыс|руб"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)|(?i:\b(?:am|vom|zum|dem|den|der|im|bis|ab|seit) \d\d?))$"
)
_OPENER = re.compile(r"[*_]*(?:The|It|Its|This|That|These|They|He|She|In|On|But|However|Meanwhile|Der|Die|Das)\b")
_NEXT = re.compile(r"\s*")
_WORD = re.compile(r"\w")
_BOLD_LINE = re.compile(r"(\*\*|__)[^*_]*[^*_.!?。！？]\1")
_STATES = re.compile(rf"[:%]|[.!?。！？।؟۔։።။]{_CLOSERS}$")


class Claim(NamedTuple):
    """A slice of an answer, in code points, and the lines that it depends on for its meaning."""

    start: int
    end: int
    text: str
    context: str


class _Block(NamedTuple):
    kind: str  # "heading", "header" (of a table), "row" or "text"
    depth: int  # a heading's level, or the number of list items around the block
    start: int
    end: int


class _Frame(NamedTuple):
    """A line above the current one that may bear on it: a heading, a lead-in or a parent."""

    rank: int
    text: str
    is_title: bool


def split_claims(answer: str, spans: Iterable[tuple[int, int]]) -> list[Claim]:
    """The claims of a Markdown answer. Citation `spans` only settle where a doubtful sentence ends."""
    cited_ends = {end for _, end in spans}
    claims: list[Claim] = []
    frames: list[_Frame] = []
    before: list[str] = []
    header = ""
    was_prose = False
    for (kind, depth, start, end), below in pairwise([*_blocks(answer), _Block("end", 0, 0, 0)]):
        text = answer[start:end]
        if kind == "header":
            header = text
            continue
        rank = depth if kind == "heading" else 10 + depth + (kind == "row")
        if kind == "text" and not depth and _BOLD_LINE.fullmatch(text.replace(":", "")):
            kind, rank = "heading", 7
        elif kind == "text" and below.kind != "end" and (below.depth > depth or not depth) and _is_bare_name(text):
            kind, rank = "heading", rank if depth else 8
        is_prose = kind == "text" and not depth
        continues = is_prose and was_prose
        was_prose = is_prose
        # A lead-in still governs the paragraph that follows it.
        frames = [f for f in frames if f.rank < rank or (continues and f.is_title and f.rank == rank)]
        frames = frames[:-_MAX_ANTECEDENTS][:_MAX_ANTECEDENTS] + frames[-_MAX_ANTECEDENTS:]
        if kind == "heading":
            frames.append(_Frame(rank, text, True))
            before = []
            continue
        if kind == "row":
            claims.append(
                Claim(start, end, text, "\n".join([*(f.text for f in frames if governs(f.text, "")), header]))
            )
            continue
        label, _ = split_label(text)
        for index, (left, right) in enumerate(_sentences(answer, start, end, cited_ends)):
            sentence = answer[left:right]
            words = plain(sentence)
            if not _WORD.search(words):
                continue
            if words.endswith(":"):
                frames.append(_Frame(rank, sentence, True))
                continue
            statement = plain(split_label(sentence)[1])
            alone = stands_alone(statement)
            if alone or not (index or continues or points_back(statement)):
                before = []
            above = [
                f.text for f in frames if (governs(f.text, statement) if f.is_title else f.rank < rank and not alone)
            ]
            if label and index and governs(label, statement):
                above.append(label)
            claims.append(Claim(left, right, sentence, "\n".join(dict.fromkeys(above + before))))
            before = [*before[:1], *before[1:][2 - _MAX_ANTECEDENTS :], sentence]
            frames = [f for f in frames if f.is_title or f.rank < rank]
            frames += [_Frame(rank, line, False) for line in before]
    return claims


def _is_bare_name(text: str) -> bool:
    words = plain(text)
    return len(words.encode(errors="replace")) <= 40 and len(words.split()) <= 4 and not _STATES.search(words)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")


def _blocks(answer: str) -> Iterator[_Block]:
    starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", answer)), len(answer)]

    def locate(content: str, line: int) -> tuple[int, int] | None:
        start = answer.rfind(content, starts[line], starts[line + 1]) if content else -1
        return (start, start + len(content)) if start >= 0 else None

    depth = 0
    tokens = _parser().parse(answer)
    for index, token in enumerate(tokens):
        if token.tag == "li":
            depth += token.nesting
        if token.nesting != 1 or not token.map:
            continue
        first = token.map[0]
        if token.tag == "tr":
            if place := locate(answer[starts[first] : starts[first + 1]].lstrip("> \t").strip(), first):
                yield _Block("header" if tokens[index - 1].tag == "thead" else "row", depth, *place)
        elif token.type in ("heading_open", "paragraph_open"):
            places: list[tuple[int, int]] = []
            for line, content in enumerate(tokens[index + 1].content.split("\n"), first):
                if place := locate(content.strip(), line):
                    # Models break lines between statements; only a lower-case start shows a wrapped sentence.
                    wrapped = places and answer[place[0]].islower()
                    places.append((places.pop()[0], place[1]) if wrapped else place)
            for place in places:
                yield (
                    _Block("text", depth, *place) if token.tag == "p" else _Block("heading", int(token.tag[1]), *place)
                )


def _sentences(answer: str, start: int, end: int, cited_ends: set[int]) -> Iterator[tuple[int, int]]:
    for found in _STOP.finditer(answer, start, end):
        if not found["stop"]:
            continue
        gap = _NEXT.match(answer, found.end(), end)
        after = gap.end() if gap else end
        cited = found.end("stop") in cited_ends
        following = answer[after : min(after + 12, end)]
        if following[:1].islower() and following[1:2].islower() and not cited:
            continue
        if found[0][-1] in "」』" and following[:1] == "と":
            continue
        if found[0] == "." and following:
            word = answer[max(start, found.start() - 12) : found.start()]
            if _TITLE.search(word) or (_ABBREVIATION.search(word) and not (cited or _OPENER.match(following))):
                continue
        yield start, found.end("stop") if cited and found.end() not in cited_ends else found.end()
        start = after
    if start < end:
        yield start, end
