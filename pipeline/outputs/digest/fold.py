"""Divides an answer into what is shown and what is folded. Every piece of text ends up on at least one side."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from pipeline.outputs.digest.blocks import BOLD, Block, Piece, leaves

_NEW, _OLD = 1, 2
# Headings rank 1 to 6. A title governs what follows it, up to the next title of its rank or above.
_BOLD_LINE, _LEAD_IN = 7, 8
WORD = re.compile(r"\w")


def fold(blocks: Sequence[Block], in_item: bool = False) -> tuple[list[Block], list[Block]]:
    """The blocks to show and the blocks to fold. Titles go with what they govern, on either side or both."""
    new: list[Block] = []
    old: list[Block] = []
    governed = [0] * (_LEAD_IN + 1)
    next_container = 0
    for block in reversed(blocks):
        rank = 0
        if block.children:
            shown, hidden = _table(block) if block.tag == "table" else fold(block.children, block.tag == "li")
            if block.tag in ("ul", "ol"):
                hidden = [each for item in hidden for each in _hoisted(item)]
            new += [replace(block, children=shown)] if shown else []
            old += [replace(block, children=hidden)] if hidden else []
            sides = next_container = _NEW * bool(shown) | _OLD * bool(hidden)
        elif block.pieces:
            if in_item and block is blocks[0] and next_container & _NEW:
                _keep(block)
            loose = [piece for piece in block.pieces if not piece.claim]
            rank = _rank(block, loose)
            sides = 0
            for piece in block.pieces:
                if piece.claim or not rank:
                    sides |= _OLD if piece.folded else _NEW
            if rank:
                below = (next_container or governed[rank] or governed[0]) if rank == _LEAD_IN else governed[rank]
                sides = sides | below or _NEW
            if sides & _NEW and (pieces := _trim(_label(block) + [p for p in block.pieces if not p.folded])):
                new.append(replace(block, pieces=pieces))
            if sides & _OLD and (pieces := _trim([p for p in block.pieces if p.folded or (rank and not p.claim)])):
                old.append(replace(block, pieces=pieces))
            next_container = 0
        else:
            continue
        governed = [0 if rank and each >= rank else seen | sides for each, seen in enumerate(governed)]
    return new[::-1], old[::-1]


def _rank(block: Block, loose: list[Piece]) -> int:
    """How the text that is in no claim governs what follows, or 0 if it must stand for itself."""
    if block.tag[0] == "h":
        return int(block.tag[1])
    if block.tag != "p" or not loose:
        return 0
    if all(piece.style & BOLD or not WORD.search(piece.text) for piece in loose):
        return _BOLD_LINE
    return _LEAD_IN if "".join(piece.text for piece in loose).rstrip().endswith((":", "：")) else 0


def _table(table: Block) -> tuple[list[Block], list[Block]]:
    """A row folds whole or not at all."""
    header, *rows = table.children
    shown, hidden = [], []
    for row in rows:
        pieces = [piece for cell in row.children for piece in cell.pieces]
        if pieces and all(piece.folded for piece in pieces):
            hidden.append(row)
        else:
            shown.append(_keep(row))
    return [_keep(header), *shown] if shown or not hidden else [], [header, *hidden] if hidden else []


def _keep(block: Block) -> Block:
    for leaf in leaves([block]):
        for piece in leaf.pieces:
            piece.folded = False
    return block


def _hoisted(item: Block) -> list[Block]:
    """Replaces a list item that has no text on this side by its sub-items, so that no empty bullet is shown."""
    only = item.children[0]
    return only.children if len(item.children) == 1 and only.tag == "ul" and not item.number else [item]


def _label(block: Block) -> list[Piece]:
    """The "**Label:**" of a folded first sentence, which the sentences after it still need."""
    if all(piece.folded for piece in block.pieces):
        return []
    label = ""
    for piece in block.pieces:
        if not (piece.folded and piece.style & BOLD):
            if label and piece.folded and (label.endswith((":", "：")) or piece.text.lstrip()[:1] in set(":：–—")):
                colon = "" if label.endswith((":", "：")) else ":"
                return [Piece(label + colon, 0, 0, BOLD), Piece(" ", 0, 0)]
            break
        label += piece.text
    return []


def _trim(pieces: list[Piece]) -> list[Piece]:
    filled = [index for index, piece in enumerate(pieces) if piece.text.strip()]
    return pieces[filled[0] : filled[-1] + 1] if filled else []
