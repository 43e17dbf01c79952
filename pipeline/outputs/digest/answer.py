"""An answer with its citations placed and its repeats folded. A number follows only text that its source backs."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple
from urllib.parse import quote

from msgspec import Struct

from pipeline.core.records import ChunkRow, SupportRow
from pipeline.core.text import one_line
from pipeline.grounding.markers import page_key
from pipeline.grounding.markup import CITATION
from pipeline.outputs.digest.blocks import ADDRESS, Block, Piece, leaves, parse
from pipeline.outputs.digest.fold import WORD, fold

# Twice what a model can write in one reply.
LONGEST = 500_000
_WEB = re.compile(r"https?://[^\s/\\?#]", re.IGNORECASE)
_ADDRESS = r"https?://(?:[^()\s]|\([^()\s]*\)){1,4000}"
_LINK = rf"\[[^\[\]\n]{{0,300}}\]\({_ADDRESS}\)"
_MARKER = re.compile(rf"{CITATION}|[(（](?:\w{{2,10}}[:：] ?)?(?:{_LINK}(?:[,;]? ?{_LINK}){{0,20}}|{_ADDRESS})[)）]")
_TARGET = re.compile(rf"(?:\]\(|[(（：]|: ?)({_ADDRESS})[)）]")
# Between a claim and its marker: other markers, and a word such as "Source:".
_GAP = re.compile(rf"(?>{_LINK}|\[[\d, ]+\]|\w{{2,10}}[:：]|and |[\W_]){{0,60}}")
# The instruction's phrase, as models translate it, with no more than the period after it.
_NO_NEWS = re.compile(
    r"\W*+(?:(?:there is )?nothing new|[没暂][有无]新的?(?:消息|内容|动态|进展)|nichts neues|rien de (?:nouveau|neuf)"
    r"|nada (?:nuevo|de novo)|niente di nuovo|niets nieuws|ничего нового)"
    r"(?:[\W\d]|(?:to report|in|for|during|the|this|that|specified|period|of interest"
    r"|today|since|from|to|between|and)\b)*+",
    re.IGNORECASE,
)
# A citation reads better after the full stop than before it.
_TAIL = re.compile(r"[*_]*(?:[.,](?!\w)|[!?;。！？，；])+[”’」』]*")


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


class Claim(NamedTuple):
    """`first_seen` is None unless the claim is a repeat. `context` is the text that it depends on."""

    start: int
    end: int
    first_seen: date | None = None
    context: str = ""


class Side(Struct):
    """What is shown, or what is folded, with the sources that it cites."""

    blocks: list[Block]
    sources: list[Source]


class Body(Struct):
    new: Side
    old: Side
    unplaced: list[Source]
    """Cited, but at no known place."""
    uncited: list[Source]
    """Returned by the search, and backing nothing."""
    sources: dict[int, Source]
    new_claims: int
    folded_claims: int
    no_news: bool
    """The whole text says only that nothing is new."""


class _Span(Struct):
    start: int
    end: int
    number: int
    inferred: bool


def web_address(address: str | None) -> str | None:
    """The address if it is http(s), with nothing left in it that could end an attribute or a Markdown link."""
    address = (address or "").strip()
    return quote(address, safe="%/:=&?~#+!$,;@*", errors="replace") if _WEB.match(address) else None


def compose(
    text: str, chunks: Iterable[ChunkRow] = (), supports: Iterable[SupportRow] = (), claims: Sequence[Claim] = ()
) -> Body:
    """`claims` are in order and apart, and may be left out."""
    text = text[:LONGEST]
    sources: dict[int, Source] = {}
    numbers: dict[int | None, int] = {}
    by_address: dict[str | None, int] = {}
    cited = set()
    for index, _, uri, url, title, domain, is_cited, published_on in chunks:
        href = web_address(url) or web_address(uri)
        number = numbers[index] = by_address.get(href, index + 1)
        by_address.update({address: number for address in (href, uri, url and url.removesuffix("/")) if address})
        title = one_line(title or "", 200)
        sources.setdefault(number, Source(number, href, title or None, domain, published_on))
        if is_cited:
            cited.add(number)
    spans = [
        _Span(start, start + len(text[start:end].rstrip()), numbers[index], placement == "inferred")
        for _, index, start, end, _, placement in supports
        if index in numbers and start is not None and end is not None and end <= len(text)
    ]
    marked: dict[int, list[_Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start):
        if span.inferred:
            marked[span.number].append(span)
    markers = _markers(text, marked, numbers, by_address) if marked else {}
    for span in spans:
        while span.end in markers:
            span.end = markers[span.end]
        if tail := _TAIL.match(text, span.end):
            span.end = tail.end()
    cuts = {*markers, *markers.values(), *(span.end for span in spans)}
    # Saying so again is no repeated claim to fold.
    if no_news := bool(_NO_NEWS.fullmatch(text)):
        claims = ()
    repeats = any(claim.first_seen for claim in claims)
    if repeats:
        cuts.update(offset for claim in claims for offset in claim[:2])
    blocks = parse(text, sorted(cuts))

    starts = list(markers)
    linked = set()
    pieces: list[Piece] = []
    for leaf in leaves(blocks):
        if markers:
            leaf.pieces = [piece for piece in leaf.pieces if not _within(piece, starts, markers)]
        for piece in leaf.pieces:
            if piece.link is not None and (source := _source(piece.link, by_address)):
                linked.add(source)
                backed = _backed(text, marked[source], piece.start)
                if backed:
                    backed.end = max(backed.end, piece.end)
                piece.link = None if backed else sources[source].href
                piece.text = "" if piece.style & ADDRESS else piece.text
            else:
                piece.link = None
        leaf.pieces = [piece for piece in leaf.pieces if piece.text]
        pieces += leaf.pieces
    if repeats:
        _mark_repeats(text, blocks, claims)
    _cite(pieces, spans)
    new, old = fold(blocks) if repeats else (blocks, [])

    sides = [Side(side, [sources[number] for number in sorted(_numbers(side))]) for side in (new, old)]
    placed = {source.number for side in sides for source in side.sources}
    rest = [source for number, source in sources.items() if number not in placed]
    folded = sorted(piece.start for piece in pieces if piece.folded)
    return Body(
        sides[0],
        sides[1],
        unplaced=[source for source in rest if source.number in cited or source.number in linked],
        uncited=[source for source in rest if source.number not in cited and source.number not in linked],
        sources=sources,
        new_claims=sum(not (claim.first_seen or _NO_NEWS.fullmatch(text, claim.start, claim.end)) for claim in claims),
        folded_claims=sum(
            bisect_left(folded, claim.start) < bisect_left(folded, claim.end) for claim in claims if claim.first_seen
        ),
        no_news=no_news,
    )


def _numbers(blocks: list[Block]) -> set[int]:
    return {number for leaf in leaves(blocks) for piece in leaf.pieces for number in piece.cites}


def _source(address: str, by_address: dict[str | None, int]) -> int | None:
    return by_address.get(address) or by_address.get(page_key(address))


def _within(piece: Piece, starts: list[int], ends: dict[int, int]) -> bool:
    index = bisect_right(starts, piece.start) - 1
    return index >= 0 and piece.end <= ends[starts[index]]


def _backed(text: str, spans: list[_Span], at: int) -> _Span | None:
    """The span that a marker at this offset is in, or follows with no statement between them."""
    index = bisect_right(spans, at, key=lambda span: span.start) - 1
    if index >= 0 and (at <= spans[index].end or _GAP.fullmatch(text, spans[index].end, at)):
        return spans[index]
    return None


def _markers(
    text: str, marked: dict[int, list[_Span]], numbers: dict[int | None, int], by_address: dict[str | None, int]
) -> dict[int, int]:
    """Start and end of each of the provider's own markers that one of our numbers stands in for."""
    markers: dict[int, int] = {}
    previous_end = -1
    for found in _MARKER.finditer(text):
        start = found.start()
        while start and text[start - 1] in " \t":
            start -= 1
        in_row = previous_end >= 0 and text[previous_end:start] in ("", ",", ";")
        start = previous_end if in_row else start
        previous_end = found.end()
        if addresses := _TARGET.findall(found[0]):
            meant = [_source(address, by_address) for address in addresses]
            # In "according to [example.com](...)", the link is part of the sentence.
            if found[0][0] == "[" and found[0][1].isalpha() and not in_row and text[start - 1 : start].isalnum():
                continue
        else:
            meant = [numbers.get(int(number) - 1) for number in re.findall(r"\d{1,3}", found[0])]
        if all(number and _backed(text, marked[number], start) for number in meant):
            markers[start] = found.end()
    return markers


def _mark_repeats(text: str, blocks: list[Block], claims: Sequence[Claim]) -> None:
    """A repeat that a new claim depends on stays in place: without it, "It also said" would point at something else."""
    needed = {line for claim in claims if not claim.first_seen for line in claim.context.split("\n")}
    starts = [claim.start for claim in claims]
    folds = [bool(claim.first_seen) and text[claim.start : claim.end].split("\n")[0] not in needed for claim in claims]
    for leaf in leaves(blocks):
        before = None
        for piece in leaf.pieces:
            index = bisect_right(starts, piece.start) - 1
            if index >= 0 and piece.end <= claims[index].end:
                piece.claimed, piece.first_seen, piece.folded = True, claims[index].first_seen, folds[index]
            elif before and not WORD.search(piece.text) and (piece.text.isspace() or _TAIL.match(piece.text)):
                piece.claimed, piece.first_seen, piece.folded = before.claimed, before.first_seen, before.folded
            before = piece


def _cite(pieces: list[Piece], spans: list[_Span]) -> None:
    """A span that the fold divides is cited on both sides of it."""
    filled = [piece for piece in pieces if not piece.text.isspace()]
    starts = [piece.start for piece in filled]
    folded = [index for index, piece in enumerate(filled) if piece.folded]
    shown = [index for index, piece in enumerate(filled) if piece.claimed and not piece.folded]
    link_ends = list(range(len(filled)))
    for index in reversed(range(len(filled) - 1)):
        piece, after = filled[index], filled[index + 1]
        if piece.link and (piece.link, piece.folded) == (after.link, after.folded) and after.start - piece.end < 4:
            link_ends[index] = link_ends[index + 1]
    cites = defaultdict(set)
    for span in spans:
        last = bisect_left(starts, span.end) - 1
        if last < 0:
            continue
        other = shown if filled[last].folded else folded
        before = bisect_left(other, last)
        for index in (last, *other[max(before - 1, 0) : before]):
            piece = filled[index]
            if piece.end > span.start and (index == last or piece.text[max(span.start - piece.start, 0) :].strip()):
                cites[link_ends[index]].add(span.number)
    for index, numbers in cites.items():
        filled[index].cites = tuple(sorted(numbers))
