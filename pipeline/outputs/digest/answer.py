"""An answer with its citations placed and its repeats folded. A number follows only text that its source backs."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from pipeline.core.records import ChunkRow, SupportRow
from pipeline.grounding.claims import chunks_of, says_nothing_new
from pipeline.outputs.citing import TAIL, Placement, Source, Span
from pipeline.outputs.digest.blocks import ADDRESS, Block, Claim, Piece, leaves, parse
from pipeline.outputs.digest.fold import WORD, fold

# An answer is cut at this many characters, which is twice what a model can write in one reply.
LONGEST = 500_000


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
    text: str
    blocks: list[Block]
    """The whole answer, before it was folded."""
    news: list[Claim]
    folded: list[Claim]
    no_news: bool
    """The whole text says only that nothing is new."""


def compose(
    text: str, chunks: Iterable[ChunkRow] = (), supports: Iterable[SupportRow] = (), claims: Sequence[Claim] = ()
) -> Body:
    """`claims` are in order and apart, and may be left out."""
    text = text[:LONGEST]
    citations = [(start, end, None, how, [index]) for _, index, start, end, _, how in supports]
    placement = Placement(text, chunks, citations)
    sources, spans = placement.sources, placement.spans
    # An answer that says "Nothing new" again is not a repeat, so it is never folded.
    if no_news := says_nothing_new(text):
        claims = ()
    _find_sources(text, claims, spans)
    cuts = {span.at for span in spans}.union(*placement.hidden, *((claim.start, claim.end) for claim in claims))
    blocks = parse(text, sorted(cuts))
    cited = placement.cited | _resolve_links(blocks, placement)
    pieces = [piece for leaf in leaves(blocks) for piece in leaf.pieces]
    _mark_claims(text, blocks, claims)
    _cite(pieces, spans)
    new, old = fold(blocks) if any(claim.aside for claim in claims) else (blocks, [])

    sides = [Side(side, cited_in(side, sources)) for side in (new, old)]
    placed = {source.number for side in sides for source in side.sources}
    rest = [source for number, source in sources.items() if number not in placed]
    folded = {piece.claim.start: piece.claim for piece in pieces if piece.folded and piece.claim}
    return Body(
        sides[0],
        sides[1],
        unplaced=[source for source in rest if source.number in cited],
        uncited=[source for source in rest if source.number not in cited],
        sources=sources,
        text=text,
        blocks=blocks,
        news=[
            claim
            for claim in claims
            if not claim.aside and (claim.story_id or not says_nothing_new(text[claim.start : claim.end]))
        ],
        folded=list(folded.values()),
        no_news=no_news,
    )


def cited_in(blocks: list[Block], sources: dict[int, Source]) -> list[Source]:
    numbers = {number for leaf in leaves(blocks) for piece in leaf.pieces for number in piece.cites}
    return [sources[number] for number in sorted(numbers)]


def _find_sources(text: str, claims: Sequence[Claim], spans: list[Span]) -> None:
    """A span counts from its first word, so that one which opens with the last claim's full stop does not back it."""
    if claims:
        words = ((WORD.search(text, span.start, span.end), span) for span in spans)
        citations = [(word.start(), span.end, None, "", [span.number]) for word, span in words if word]
        for claim, numbers in zip(claims, chunks_of(claims, citations), strict=True):
            claim.sources = numbers


def _resolve_links(blocks: list[Block], placement: Placement) -> set[int]:
    """Drops what is hidden, and leaves only links to sources, whose numbers it returns.

    A link that backs a claim becomes plain text, since the source's number follows it.
    """
    linked = set()
    for leaf in leaves(blocks):
        if placement.hidden:
            leaf.pieces = [piece for piece in leaf.pieces if not placement.hides(piece.start, piece.end)]
        for piece in leaf.pieces:
            if piece.link is not None and (number := placement.source_at(piece.link)):
                linked.add(number)
                if backed := placement.backed(number, piece.start):
                    backed.at = max(backed.at, piece.end)
                piece.link = None if backed else placement.sources[number].href
                piece.text = "" if piece.style & ADDRESS else piece.text
            else:
                piece.link = None
        leaf.pieces = [piece for piece in leaf.pieces if piece.text]
    return linked


def _mark_claims(text: str, blocks: list[Block], claims: Sequence[Claim]) -> None:
    """Tells each piece its claim, and whether it is folded.

    A repeat that a new claim depends on stays in place: without it, "It also said" would point at something else.
    """
    if not claims:
        return
    needed = {line for claim in claims if not claim.aside for line in claim.context.split("\n")}
    starts = [claim.start for claim in claims]
    folds = [bool(claim.aside) and text[claim.start : claim.end].split("\n")[0] not in needed for claim in claims]
    for leaf in leaves(blocks):
        before = None
        for piece in leaf.pieces:
            index = bisect_right(starts, piece.start) - 1
            if index >= 0 and piece.end <= claims[index].end:
                piece.claim, piece.folded = claims[index], folds[index]
            elif before and not WORD.search(piece.text) and (piece.text.isspace() or TAIL.match(piece.text)):
                piece.claim, piece.folded = before.claim, before.folded
            before = piece


def _cite(pieces: list[Piece], spans: list[Span]) -> None:
    """Puts each span's number after its last piece. A span that the fold divides is cited on both sides of the fold."""
    filled = [piece for piece in pieces if not piece.text.isspace()]
    starts = [piece.start for piece in filled]
    folded = [index for index, piece in enumerate(filled) if piece.folded]
    shown = [index for index, piece in enumerate(filled) if piece.claim and not piece.folded]
    link_ends = list(range(len(filled)))
    for index in reversed(range(len(filled) - 1)):
        piece, after = filled[index], filled[index + 1]
        if piece.link and (piece.link, piece.folded) == (after.link, after.folded) and after.start - piece.end < 4:
            link_ends[index] = link_ends[index + 1]
    cites = defaultdict(set)
    for span in spans:
        last = bisect_left(starts, span.at) - 1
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
