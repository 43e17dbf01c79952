"""An answer's Markdown as a tree whose text knows its offsets in the answer.

The answer is parsed as it was received. Citations and folds are applied to the tree afterwards, so they cannot change
what the Markdown means, and any selection of pieces can be written out well formed.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, link
from markdown_it.rules_inline.state_inline import Scanned
from markdown_it.token import Token
from msgspec import Struct

from pipeline.core.text import one_line

BOLD, ITALIC, STRUCK, CODE, ADDRESS = 1, 2, 4, 8, 16
_STYLES = {"strong": BOLD, "em": ITALIC, "s": STRUCK}
# An answer past one of these limits is shown as plain lines, because the parser would be slow or would drop text.
_MAX_NESTING = 20
_MAX_SIGNS = 8000
_MAX_WORK = 500_000_000
_MAX_TOKENS = 30_000
_SIGN = re.compile(r"[\n\\`*_~\[<&|]")
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef]")


class Aside(NamedTuple):
    """Why a claim is folded: it was told on an earlier night, under another topic or by another model, or is filler."""

    kind: Literal["earlier", "elsewhere", "here", "filler"]
    note: str = ""
    """What the page says after the claim."""
    href: str | None = None
    """Where the story was told."""
    topic: str = ""
    """The question under which it is told, for the kind `elsewhere`."""


class Claim(Struct, gc=False):
    """A sentence or table row of an answer, by its offsets."""

    start: int
    end: int
    aside: Aside | None = None
    """None if the claim is news."""
    context: str = ""
    """The lines of the answer that it depends on for its meaning."""
    story_id: str | None = None
    anchor: str = ""
    """The first new claim of each story has one, so that other topics and later nights can link to it."""
    sources: list[int] = []
    """The numbers of the sources that back it, which `compose` fills in."""


class Piece(Struct, gc=False):
    """A stretch of text in one style. A line break is a piece of its own."""

    text: str
    start: int
    end: int
    style: int = 0
    link: str | None = None
    cites: tuple[int, ...] = ()
    """The numbers of the sources to show after it."""
    claim: Claim | None = None
    folded: bool = False

    @property
    def aside(self) -> Aside | None:
        return self.claim.aside if self.claim else None


class Block(Struct):
    """Named by its HTML tag. It holds either pieces or other blocks."""

    tag: str
    pieces: list[Piece] = []
    children: list["Block"] = []
    number: int = 0
    """Of an item in a numbered list."""
    align: str = ""


def leaves(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        if block.children:
            yield from leaves(block.children)
        else:
            yield block


def parse(answer: str, cuts: Sequence[int] = ()) -> list[Block]:
    """The blocks of an answer. No piece but code or an entity reaches across one of the sorted offsets in `cuts`."""
    starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", answer)), len(answer)]
    answer = answer.replace("\0", "\ufffd")
    signs = len(_SIGN.findall(answer))
    tokens = _parser().parse(answer) if signs <= _MAX_SIGNS and signs * len(answer) <= _MAX_WORK else []
    if not tokens or len(tokens) > _MAX_TOKENS or any(token.level >= _MAX_NESTING - 1 for token in tokens):
        lines = re.finditer(r"\S[^\r\n]*" if len(starts) <= _MAX_SIGNS else r"(?s)\S.*", answer)
        return [Block("p", list(_cut(Piece(line[0], line.start(), line.end()), cuts))) for line in lines]
    stack = [Block("")]
    cursor = row_end = 0
    for token in tokens:
        parent = stack[-1]
        first, last = token.map or (0, 0)
        if token.tag in ("thead", "tbody"):
            continue
        if token.nesting == 1:
            block = Block(token.tag, align=str(token.attrs.get("style", "")).removeprefix("text-align:"))
            if parent.tag == "ol":
                block.number = parent.children[-1].number + 1 if parent.children else int(token.info)
            elif token.tag == "tr":
                cursor, row_end = starts[first], starts[last]
            parent.children.append(block)
            stack.append(block)
        elif token.nesting == -1:
            # Markdown drops the cells that a row has in excess of its header.
            if token.tag == "tr" and (excess := answer[cursor:row_end].rstrip("| \t\r\n")):
                parent.children[-1].pieces += _cut(Piece(excess, cursor, cursor + len(excess)), cuts)
            stack.pop()
        elif token.type == "inline":
            if parent.tag in ("th", "td"):
                anchors, cursor = _locate_cell(answer, token.content, cursor)
            else:
                anchors = _locate_lines(answer, token.content, starts, first)
            parent.pieces = [part for piece in _pieces(token.content, anchors) for part in _cut(piece, cuts)]
        elif code := token.content.rstrip():
            parent.children.append(Block("pre", [Piece(code, starts[first], starts[last], CODE)]))
        elif token.tag == "hr":
            parent.children.append(Block("hr"))
    return stack[0].children


Anchors = tuple[list[int], list[int]]
"""Offsets in a block's content, and how much further on each is in the answer."""


def _locate_lines(answer: str, content: str, starts: list[int], first: int) -> Anchors:
    offsets, shifts, offset = [], [], 0
    for number, line in enumerate(content.split("\n"), first):
        bare = line.lstrip()
        found = max(answer.rfind(bare, starts[number], starts[number + 1]), starts[number])
        offsets.append(offset)
        shifts.append(found - (offset + len(line) - len(bare)))
        offset += len(line) + 1
    return offsets, shifts


def _locate_cell(answer: str, content: str, cursor: int) -> tuple[Anchors, int]:
    written = content.replace("|", "\\|")
    found = max(answer.find(written, cursor), cursor)
    offsets = [0, *(bar.start() for bar in re.finditer(r"\|", content))]
    return (offsets, [found + escapes for escapes in range(len(offsets))]), found + len(written)


def _pieces(content: str, anchors: Anchors) -> Iterator[Piece]:
    offsets, shifts = anchors
    for piece in _inline(content):
        piece.end += shifts[bisect_right(offsets, piece.end - 1) - 1]
        piece.start += shifts[bisect_right(offsets, piece.start) - 1]
        yield piece


def _inline(content: str) -> Iterator[Piece]:
    """Tokens carry no offsets, so each is found in the content, starting where the one before it ended."""
    if not _SIGN.search(content):
        if content:
            yield Piece(content, 0, len(content))
        return
    parser = _parser()
    state = _State(content, parser, {}, [])
    parser.inline.tokenize(state)
    for rule in parser.inline.ruler2.getRules(""):
        rule(state)
    at, styles, href, label = 0, [0], None, 0
    for token in state.tokens:
        kind = token.type
        written = token.content if kind == "text" else token.markup
        if kind == "link_open":
            at = label = content.find("<" if token.markup else "[", at) + 1
            href = str(token.attrs["href"])
        elif kind == "link_close":
            end = token.meta.get("end", at + 1)
            if href and href.startswith(("http://", "https://")) and href not in content[label:at]:
                yield Piece(f" ({one_line(href, 120)})", at, end, ADDRESS, href)
            at, href = end, None
        elif written or kind != "text":
            start = max(content.find(written or "\n", at), at)
            at = start + len(written or "\n")
            if kind == "code_inline":
                closing = re.compile(f"(?<!`){written}(?!`)").search(content, at)
                at = closing.end() if closing else at
                yield Piece(token.content, start, at, styles[-1] | CODE, href)
            elif token.nesting == 1:
                styles.append(styles[-1] | _STYLES[token.tag])
            elif token.nesting == -1:
                styles.pop()
            else:
                yield Piece("\n" if token.tag == "br" else token.content, start, at, styles[-1], href)


def _cut(piece: Piece, cuts: Sequence[int]) -> Iterator[Piece]:
    text, origin = piece.text, piece.start
    inside = cuts[bisect_right(cuts, origin) : bisect_left(cuts, piece.end)]
    # A piece is cut only if offsets in the answer map onto its text: it is as long as its source, or is shorter only
    # by the backslashes that escape bars in a table.
    if (
        not inside
        or piece.style & (CODE | ADDRESS)
        or piece.end - origin not in (len(text), len(text) + text.count("|"))
    ):
        yield piece
        return
    escaped = piece.end - origin != len(text)
    text = text.replace("|", "\\|") if escaped else text
    for start, end in zip([origin, *inside], [*inside, piece.end], strict=True):
        part = text[start - origin : end - origin]
        if escaped:
            part = text[start - origin : end - origin + 1].replace("\\|", "\0|")[: end - start].replace("\0", "")
        yield Piece(part, start, end, piece.style, piece.link)


class _State(StateInline):
    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        """Unlike CommonMark, lets bold CJK text close with no space after it, as in `**标题：**正文`."""
        scanned = super().scanDelims(start, canSplitWord)
        end = start + scanned.length
        if self.src[start] == "*" and scanned.length > 1 and _CJK.search(self.src, max(start - 2, 0), end + 2):
            before, after = self.src[start - 1 : start], self.src[end : end + 1]
            return Scanned(bool(after.strip()), bool(before.strip()), scanned.length)
        return scanned


class _Parser(MarkdownIt):
    """Leaves addresses as written. None reaches a page as a link: only a source's own address does."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


def _link(state: StateInline, silent: bool) -> bool:
    """A link, or an image as its description, with a note of where its address ends."""
    start = state.pos
    state.pos += state.src.startswith("![", start) and not state.src[start - 1 : start].strip()
    if not link(state, silent):
        state.pos = start
        return False
    if not silent:
        state.tokens[-1].meta["end"] = state.pos
    return True


def _line_break(state: StateInline, silent: bool) -> bool:
    """Models write `<br>` in table cells, where Markdown has no other way."""
    found = _BREAK.match(state.src, state.pos, state.posMax)
    if found:
        if not silent:
            token: Token = state.push("hardbreak", "br", 0)
            token.markup = found[0]
        state.pos = found.end()
    return bool(found)


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    # Link definitions are turned off, because a line such as "[Update]: cancelled" would be taken for one and vanish.
    parser.enable(["table", "strikethrough"]).disable(["inline", "text_join", "reference", "image", "html_inline"])
    parser.inline.ruler.at("link", _link)
    parser.inline.ruler.push("line_break", _line_break)
    return parser
