"""Claims are the sentences and table rows of an answer: in order, apart, and exact slices of it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pipeline.core.records import Candidate, Citation
from pipeline.grounding.context import governs, points_back, stands_alone
from pipeline.grounding.markup import plain, split_label
from pipeline.grounding.sentences import CLOSERS, STOPS, sentences
from pipeline.grounding.times import compiled

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# These bound a claim's context, so that a huge heading or a long run of dependent sentences takes linear time.
_MAX_ANTECEDENTS = 6
_MAX_LINE = 1000
_WORD = re.compile(r"\w")
_BOLD_LINE = re.compile(r"(\*\*|__)[^*_]*[^*_.!?。！？]\1")
_STATES = re.compile(rf"[:%]|[{STOPS}]{CLOSERS}$")
# The phrase that a news run asks for, as models translate it, with nothing after it but the period that it covers.
_NOTHING_NEW = (
    r"(?i)\W*+(?:(?:there is )?nothing new|[没暂][有无]新的?(?:消息|内容|动态|进展)|nichts neues"
    r"|rien de (?:nouveau|neuf)|nada (?:nuevo|de novo)|niente di nuovo|niets nieuws|ничего нового)"
    r"(?:[\W\d]|(?:to report|in|for|during|the|this|that|specified|period|of interest"
    r"|today|since|from|to|between|and)\b)*+"
)


class Span(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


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

    rank: int  # lower is further out: headings by their level, then text by its depth in lists
    text: str
    is_title: bool


def claims_of(candidate: Candidate) -> list[Claim]:
    """The claims of an answer, split with the help of its own citations."""
    spans = [(start, end) for start, end, *_ in candidate.citations if start is not None and end is not None]
    return split_claims(candidate.text, spans)


def citations_of(claims: Sequence[Span], citations: Iterable[Citation]) -> list[list[Citation]]:
    """For each of one answer's claims, which must be in order, the citations that overlap it."""
    starts, ends = [claim.start for claim in claims], [claim.end for claim in claims]
    found: list[list[Citation]] = [[] for _ in claims]
    for citation in citations:
        start, end, *_ = citation
        if start is not None and end is not None:
            for index in range(bisect_right(ends, start), bisect_left(starts, end)):
                found[index].append(citation)
    return found


def chunks_of(claims: Sequence[Span], citations: Iterable[Citation]) -> list[list[int]]:
    """For each of one answer's claims, the `chunk_index` of every source that backs it, in ascending order."""
    return [
        sorted({index for *_, indices in overlapping for index in indices if index is not None})
        for overlapping in citations_of(claims, citations)
    ]


def says_nothing_new(text: str) -> bool:
    """Whether the text is only the "Nothing new" that a news run asks for when there is no news."""
    return bool(compiled(_NOTHING_NEW).fullmatch(plain(text)))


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
            header = text[:_MAX_LINE]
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
            frames.append(_Frame(rank, text[:_MAX_LINE], True))
            before = []
            continue
        if kind == "row":
            claims.append(
                Claim(start, end, text, "\n".join([*(f.text for f in frames if governs(f.text, "")), header]))
            )
            continue
        label, _ = split_label(text)
        for index, (left, right) in enumerate(sentences(answer, start, end, cited_ends)):
            sentence = answer[left:right]
            words = plain(sentence)
            if not _WORD.search(words):
                continue
            # A list of sources leaves only its lead-in and its commas.
            if words.rstrip(" ,;、").endswith(":"):
                frames.append(_Frame(rank, sentence[:_MAX_LINE], True))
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
            before = [*before[:1], *before[1:][2 - _MAX_ANTECEDENTS :], sentence[:_MAX_LINE]]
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
