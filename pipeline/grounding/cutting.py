"""Removes spans from an answer. A sentence that carries a citation stays, and every citation moves with its text."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from pipeline.core.records import Citation
from pipeline.grounding.placement import unplaced
from pipeline.grounding.sentences import sentences

Span = tuple[int, int]

_LINE = re.compile(r"\S[^\n]*")


class Cited:
    """The characters of a text that citations cover."""

    def __init__(self, text: str, spans: Iterable[Span]) -> None:
        self._covered = bytearray(len(text))
        for start, end in spans:
            self._covered[start:end] = b"\1" * (end - start)

    def first(self, start: int, end: int) -> int | None:
        found = self._covered.find(1, start, end)
        return None if found < 0 else found

    def within(self, start: int, end: int) -> bool:
        return self.first(start, end) is not None


def spans_of(citations: Iterable[Citation]) -> list[Span]:
    return [(start, end) for start, end, *_ in citations if start is not None and end is not None]


def sentences_in(text: str, start: int, end: int) -> Iterator[Span]:
    for line in _LINE.finditer(text, start, end):
        yield from sentences(text, *line.span())


def spared(text: str, cuts: Iterable[Span], cited: Cited) -> list[Span]:
    """The cuts in order, less each sentence in them that is cited."""
    left = []
    for start, end in sorted(cuts):
        if not cited.within(start, end):
            left.append((start, end))
            continue
        edges = [start, *(edge for span in sentences_in(text, start, end) if cited.within(*span) for edge in span), end]
        for first, last in zip(edges[::2], edges[1::2], strict=True):
            # A citation may include the white space around its sentence.
            while first < last and cited.within(first, first + 1):
                first += 1
            while first < last and cited.within(last - 1, last):
                last -= 1
            if text[first:last].strip():
                left.append((first, last))
    return sorted(left)


def remove(text: str, cuts: Sequence[Span], citations: Iterable[Citation] = ()) -> tuple[str, list[Citation]]:
    """`cuts` are in order, and may overlap. Where one would join two words, even an empty one, a paragraph starts."""
    pieces: list[str] = []
    starts, shifts = [0], [0]
    at = size = 0
    for start, end in [*cuts, (len(text), len(text))]:
        if piece := text[at:start]:
            if pieces and not (pieces[-1][-1].isspace() or piece[0].isspace() or piece[0] in ".,;:"):
                pieces.append("\n\n")
                size += 2
            starts.append(at)
            shifts.append(size - at)
            pieces.append(piece)
            size += len(piece)
        at = max(at, end)
    kept = "".join(pieces)

    def moved(citation: Citation) -> Citation:
        start, _, claim, placement, indices = citation
        if start is None or claim is None:
            return citation
        start += shifts[bisect_right(starts, start) - 1]
        whole = kept.startswith(claim, start)
        return (start, start + len(claim), claim, placement, indices) if whole else unplaced(indices, claim)

    return kept, list(map(moved, citations))
