"""Where an answer's citation numbers go, for every place in which people read it.

A number follows only text that its source backs. A provider's marker is hidden if one of our numbers stands in for it,
and its own marks, such as `[cite: 2]`, are always hidden.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple
from urllib.parse import quote

from msgspec import Struct

from pipeline.core.records import Candidate, ChunkRow, Citation
from pipeline.core.text import one_line
from pipeline.grounding.markers import page_key
from pipeline.grounding.markup import ADDRESS, CITATION, CODE, LINK, NUMBERS, OWN_MARK, marks

_WEB = re.compile(r"https?://[^\s/\\?#]", re.IGNORECASE)
# Besides the usual markers, models write "(Source: LINK)" and a bare address in brackets.
_MARKER = re.compile(
    rf"(?P<own>{OWN_MARK})|{CITATION}|[(（](?:\w{{2,10}}[:：] ?)?(?:{LINK}(?:[,;]? ?{LINK}){{0,20}}|{ADDRESS})[)）]"
)
_ADDRESS_IN_MARKER = re.compile(rf"(?:\]\(|[(（：]|: ?)({ADDRESS})[)）]")
# What may stand between a claim and its marker: other markers, punctuation, and a word such as "Source:".
_GAP = re.compile(rf"(?>{OWN_MARK}|{LINK}|\[[\d, ]+\]|\w{{2,10}}[:：]|and |[\W_]){{0,60}}")
_LIKE_OURS = re.compile(rf"{CODE}|(?P<numbers>{NUMBERS})(?!\]?\()")
# A citation reads better after the full stop than before it, so it is moved past this.
TAIL = re.compile(r"[*_]*(?:[.,](?!\w)|[!?;。！？，；])+[”’」』]*")


class Source(Struct):
    number: int
    """One more than its `chunk_index`, as in the provider's own markers."""
    href: str | None
    title: str | None
    domain: str | None
    published_on: date | None

    @property
    def name(self) -> str:
        return self.title or self.domain or one_line(self.href or "", 80)


class Span(Struct):
    """The text from `start` to `end` is backed by the source `number`, which is written at the offset `at`."""

    start: int
    end: int
    at: int
    number: int


class Cited(NamedTuple):
    text: str
    sources: list[Source]
    """Those whose numbers stand in the text, in order."""
    unplaced: list[Source]
    """Cited, but at no known place."""


def web_address(address: str | None) -> str | None:
    """The address if it is http(s), with nothing left in it that could end an attribute or a Markdown link."""
    address = (address or "").strip()
    return quote(address, safe="%/:=&?~#+!$,;@*", errors="replace") if _WEB.match(address) else None


def plain_numbers(numbers: Iterable[int]) -> str:
    return "".join([f"[{number}]" for number in numbers])


class Placement:
    """An answer's sources, the spans that they back, and the stretches of its text to hide."""

    def __init__(self, text: str, chunks: Iterable[ChunkRow], citations: Iterable[Citation]) -> None:
        self._text = text
        self.sources: dict[int, Source] = {}
        self.cited: set[int] = set()
        """The numbers of the sources that the provider says are cited."""
        self._numbers: dict[int | None, int] = {}
        self._by_address: dict[str | None, int] = {}
        for chunk in chunks:
            self._add_source(chunk)
        self.spans: list[Span] = []
        # Only an inferred span was read from a marker in the text, so only it can stand in for one.
        self._inferred: dict[int, list[Span]] = defaultdict(list)
        placed = [(start, end, how, ids) for start, end, _, how, ids in citations if start is not None and end]
        for start, end, how, indices in sorted(placed, key=lambda citation: citation[0]):
            if end <= len(text):
                stop = start + len(text[start:end].rstrip())
                for number in filter(None, map(self._numbers.get, indices)):
                    self.spans.append(Span(start, stop, stop, number))
                    self._inferred[number] += [self.spans[-1]] * (how == "inferred")
        self.hidden = _merged([*marks(text), *self._markers()])
        """Spans of the text, in order and apart."""
        for span in self.spans:
            span.at = _place(text, span.end, self.hidden)

    def source_at(self, address: str) -> int | None:
        return self._by_address.get(address) or self._by_address.get(page_key(address))

    def backed(self, number: int, offset: int) -> Span | None:
        """The source's span that a marker at this offset is in, or follows with no statement between them."""
        spans = self._inferred[number]
        index = bisect_right(spans, offset, key=lambda span: span.start) - 1
        if index >= 0 and (offset <= spans[index].at or _GAP.fullmatch(self._text, spans[index].at, offset)):
            return spans[index]
        return None

    def hides(self, start: int, end: int) -> bool:
        return end <= _past(start, self.hidden) != start

    def _add_source(self, chunk: ChunkRow) -> None:
        """Chunks with one address share the number of the first."""
        index, _, uri, url, title, domain, is_cited, published_on = chunk
        href = web_address(url) or web_address(uri)
        number = self._numbers[index] = self._by_address.get(href, index + 1)
        self._by_address.update({each: number for each in (href, uri, url and url.removesuffix("/")) if each})
        self.sources.setdefault(number, Source(number, href, one_line(title or "", 200) or None, domain, published_on))
        if is_cited:
            self.cited.add(number)

    def _markers(self) -> Iterator[tuple[int, int]]:
        """The provider's markers that one of our numbers stands in for, each with the spaces that lead to it."""
        if not any(self._inferred.values()):
            return
        text, previous_end = self._text, -1
        for found in _MARKER.finditer(text):
            start = found.start()
            while start and text[start - 1] in " \t":
                start -= 1
            in_row = previous_end >= 0 and text[previous_end:start] in ("", ",", ";")
            start = previous_end if in_row else start
            previous_end = found.end()
            if found["own"]:
                continue
            if addresses := _ADDRESS_IN_MARKER.findall(found[0]):
                meant = [self.source_at(address) for address in addresses]
                # In "according to [example.com](...)", the link is part of the sentence, so it stays.
                if found[0][0] == "[" and found[0][1].isalpha() and not in_row and text[start - 1 : start].isalnum():
                    continue
            else:
                meant = [self._numbers.get(int(number) - 1) for number in re.findall(r"\d{1,3}", found[0])]
            if all(number and self.backed(number, start) for number in meant):
                yield start, found.end()


def cited(candidate: Candidate) -> Cited:
    """The answer's own Markdown, with `[n]` after each cited claim and the provider's markers hidden.

    A `[2]` of the model's that none of our numbers stands in for becomes `(2)`, so that it is not taken for source 2.
    """
    text, placement = candidate.text, Placement(candidate.text, candidate.chunks, candidate.citations)
    if placement.sources:
        text = _LIKE_OURS.sub(lambda found: f"({found[0][1:-1]})" if found["numbers"] else found[0], text)
    text = _written(text, ((span.end, span.number) for span in placement.spans), placement.hidden)
    placed = {span.number for span in placement.spans}
    groups = (placed, placement.cited - placed)
    return Cited(text, *([placement.sources[number] for number in sorted(group)] for group in groups))


def _written(text: str, citations: Iterable[tuple[int, int]], hidden: list[tuple[int, int]]) -> str:
    by_end: dict[int, set[int]] = defaultdict(set)
    for end, number in citations:
        by_end[end].add(number)
    numbers: dict[int, set[int]] = {edge: set() for span in hidden for edge in span}
    for end, some in by_end.items():
        at = _place(text, end, hidden)
        numbers[at] = some | numbers[at] if at in numbers else some
    parts, start = [], 0
    for cut in sorted(numbers):
        parts += [
            "" if hidden and cut <= _past(start, hidden) else text[start:cut],
            plain_numbers(sorted(numbers[cut])),
        ]
        start = cut
    return "".join(parts) + text[start:]


def _place(text: str, end: int, hidden: list[tuple[int, int]]) -> int:
    """Where the number of a span that ends here is written: after its last word, a hidden marker and a full stop."""
    while end and text[end - 1 : end].isspace():
        end -= 1
    end = _past(end, hidden) if hidden else end
    return tail.end() if (tail := TAIL.match(text, end)) else end


def _past(offset: int, hidden: list[tuple[int, int]]) -> int:
    """The end of the hidden span that this offset is in, or else the offset."""
    index = bisect_right(hidden, offset, key=lambda span: span[0]) - 1
    return max(offset, hidden[index][1]) if index >= 0 else offset


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
