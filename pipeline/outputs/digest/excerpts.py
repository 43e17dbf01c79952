"""Claims lifted out of their answer. Each keeps its own words, and carries every source that backs it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pipeline.grounding.markup import plain
from pipeline.outputs.digest.answer import Body, Side, cited_in
from pipeline.outputs.digest.blocks import Block, Claim, Piece, leaves

# A claim is shown with at most this many of the sentences that it depends on, the nearest ones.
_ANTECEDENTS = 2


class Excerpts:
    """An index of one answer's claims."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._pieces: dict[int, list[Piece]] = defaultdict(list)
        self._paragraph: dict[int, Block] = {}
        self._rows: dict[int, tuple[Block, Block]] = {}
        self._by_text: dict[str, Claim] = {}
        for leaf in leaves(body.blocks):
            for piece in leaf.pieces:
                if claim := piece.claim:
                    self._pieces[claim.start].append(piece)
                    self._paragraph[claim.start] = leaf
                    self._by_text.setdefault(body.text[claim.start : claim.end].split("\n")[0], claim)
        for header, *rows in _tables(body.blocks):
            for row in rows:
                starts = {piece.claim.start for cell in row.children for piece in cell.pieces if piece.claim}
                self._rows.update(dict.fromkeys(starts, (header, row)))

    def words(self, claim: Claim) -> str:
        return plain(self._body.text[claim.start : claim.end])

    def of(self, claims: Sequence[Claim]) -> Side:
        """These claims in the answer's order, with the sentences that they need in order to make sense."""
        chosen = {claim.start: claim for claim in claims}
        for claim in claims:
            needed = [self._by_text[line] for line in claim.context.split("\n") if line in self._by_text]
            chosen.update({each.start: each for each in needed[-_ANTECEDENTS:] if each.start < claim.start})
        blocks: list[Block] = []
        last = None
        for start in sorted(chosen.keys() & self._pieces.keys()):
            claim = chosen[start]
            if start in self._rows:
                header, row = self._rows[start]
                if header is not last:
                    blocks.append(Block("table", children=[_copy(header)]))
                blocks[-1].children.append(copied := _copy(row))
                pieces, last = [piece for cell in copied.children for piece in cell.pieces], header
            else:
                if self._paragraph[start] is last:
                    blocks[-1].pieces.append(Piece(" ", 0, 0))
                else:
                    blocks.append(Block("p"))
                pieces, last = _bare([_unanchored(piece) for piece in self._pieces[start]]), self._paragraph[start]
                blocks[-1].pieces += pieces
            # In the answer, a source that backs several sentences is cited only after the last of them.
            if pieces and (missing := set(claim.sources).difference(*(piece.cites for piece in pieces))):
                pieces[-1].cites = tuple(sorted({*pieces[-1].cites, *missing}))
        return Side(blocks, cited_in(blocks, self._body.sources))


def _tables(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    for block in blocks:
        yield from [block.children] if block.tag == "table" else _tables(block.children)


def _unanchored(piece: Piece) -> Piece:
    """A copy that names its claim only if that is a repeat, because the claim's anchor belongs under its topic."""
    return replace(piece, claim=piece.claim if piece.aside else None)


def _copy(row: Block) -> Block:
    return replace(row, children=[replace(cell, pieces=list(map(_unanchored, cell.pieces))) for cell in row.children])


def _bare(pieces: list[Piece]) -> list[Piece]:
    while pieces and pieces[-1].text.isspace():
        pieces.pop()
    return pieces
