"""Writes an answer's blocks as HTML, Markdown or plain text. Only markup made here is markup: the rest is escaped."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from itertools import groupby, zip_longest

from markupsafe import Markup

from pipeline.outputs.citing import Source, plain_numbers
from pipeline.outputs.digest.blocks import BOLD, CODE, ITALIC, STRUCK, Aside, Block, Piece

_EXTERNAL = 'target="_blank" rel="noopener noreferrer"'
_TAGS = ((CODE, "code"), (STRUCK, "s"), (ITALIC, "em"), (BOLD, "strong"))
_SIGNS = ((ITALIC, "*"), (BOLD, "**"), (STRUCK, "~~"))
_SPECIAL = re.compile(r"[\\`*_\[\]|~$]|^[#+=-]|(?<=\d)[.)](?= |$)|#(?= *$)|!$|\{(?=[{%])")
_ENTITY = re.compile(r"&(?=#?\w+;|$)")
# Chat services and Markdown viewers make links and mentions out of plain text, whatever is escaped.
_ACTIVE = re.compile(r"(?<=:)(?=//)|(?<=\b[wW]{3})(?=\.)|(?<=@)(?=[\w&])")
_CHAT_MARKUP = re.compile(r"(?<=<)|(?<=\])(?=\()|(?<=([*_~|`]))(?=\1)")
_EDGES = re.compile(r"(\W*)(.*\w|)(\W*)", re.DOTALL)


def inert(text: str) -> str:
    """The same text to the eye, in which no service finds a link, a mention or markup."""
    return _CHAT_MARKUP.sub("\u200b", _unlinked(text))


def _unlinked(text: str) -> str:
    return _ACTIVE.sub("\u200b", text) if "@" in text or "//" in text or "ww." in text.lower() else text


def escape_markdown(text: str) -> str:
    """Text that stays one line of text wherever it is put."""
    text = _SPECIAL.sub(r"\\\g<0>", _unlinked(text.replace("\n", " ").replace("\r", " ")))
    return _ENTITY.sub("&amp;", text).replace("<", "&lt;").replace(">", "&gt;")


def link(href: str | None, text: str) -> Markup:
    """A link that leaves the page, or only the text if there is no address."""
    text = escape(text, quote=False)
    return Markup(f'<a href="{escape(href)}" {_EXTERNAL} dir="auto">{text}</a>' if href else f"<bdi>{text}</bdi>")


Cite = Callable[[tuple[int, ...]], str]
"""Writes the HTML of the citation numbers that follow a claim."""


class _Writer:
    """With `noted`, each folded claim is followed by a note that says where it was told before."""

    def __init__(self, sources: Mapping[int, Source], noted: bool = False) -> None:
        self.sources, self.noted = sources, noted

    def _stretches(self, pieces: Sequence[Piece], with_notes: bool) -> Iterator[tuple[list[Piece], Aside | None]]:
        """Runs of pieces, each ending where citations or a note must be written, and the aside for that note."""
        stretch: list[Piece] = []
        filled = [piece for piece in pieces if not piece.text.isspace()] if self.noted and with_notes else []
        pairs = zip_longest(filled, filled[1:])
        notes = {id(piece): piece.aside for piece, after in pairs if not after or after.aside != piece.aside}
        for piece in pieces:
            stretch.append(piece)
            aside = notes.get(id(piece))
            if piece.cites or aside or piece is pieces[-1]:
                yield stretch, aside if aside and aside.note else None
                stretch = []


def _styled(stretch: list[Piece]) -> Iterator[tuple[str, Piece]]:
    """Joins neighbours that look the same."""
    for _, group in groupby(stretch, lambda piece: (piece.style, piece.link, piece.aside, piece.text == "\n")):
        pieces = list(group)
        yield "".join(piece.text for piece in pieces), pieces[0]


class HtmlWriter(_Writer):
    """Unless `cite` says otherwise, each citation is a link to its source."""

    def __init__(
        self, sources: Mapping[int, Source], noted: bool = False, cite: Cite | None = None, anchors: bool = True
    ) -> None:
        super().__init__(sources, noted)
        self._cite = cite or self._linked_numbers
        self._with_anchors = anchors
        self._anchors = {""}

    def write(self, blocks: Sequence[Block]) -> Markup:
        return Markup("".join(map(self._block, blocks)))

    def _block(self, block: Block) -> str:
        tag = block.tag
        if tag == "hr":
            return "<hr>"
        if tag == "pre":
            code = block.pieces[0]
            return f"<pre><code>{escape(code.text)}</code>{self._cites(code)}</pre>\n"
        if tag == "tr":
            last = max((index for index, cell in enumerate(block.children) if cell.pieces), default=0)
            cells = (self._cell(cell, index == last) for index, cell in enumerate(block.children))
            return f"<tr>{''.join(cells)}</tr>\n"
        inside = "".join(map(self._block, block.children)) or self._inline(block.pieces)
        if tag == "table":
            return f'<div class="scroll"><table>{inside}</table></div>\n'
        if tag[0] == "h":
            # The question is an h3, so the answer's own headings rank below that.
            tag = "h4" if tag < "h4" else "h5"
        attributes = f' value="{block.number}"' if block.number else "" if tag == "li" else ' dir="auto"'
        return f"<{tag}{attributes}>{inside}</{tag}>\n"

    def _cell(self, cell: Block, with_notes: bool) -> str:
        align = f' style="text-align:{cell.align}"' if cell.align else ""
        return f"<{cell.tag}{align}>{self._inline(cell.pieces, with_notes)}</{cell.tag}>\n"

    def _inline(self, pieces: Sequence[Piece], with_notes: bool = True) -> str:
        out = []
        for stretch, aside in self._stretches(pieces, with_notes):
            for piece in stretch if self._with_anchors else ():
                if piece.claim and piece.claim.anchor not in self._anchors:
                    self._anchors.add(piece.claim.anchor)
                    out.append(f'<span id="{piece.claim.anchor}" class="mark"></span>')
            for text, piece in _styled(stretch):
                html = escape(text, quote=False).replace("\n", "<br>\n")
                if piece.style:
                    for style, tag in _TAGS:
                        html = f"<{tag}>{html}</{tag}>" if piece.style & style else html
                if piece.link:
                    html = f'<a href="{escape(piece.link)}" {_EXTERNAL}>{html}</a>'
                if (seen := piece.aside) and not self.noted:
                    html = f'<span class="seen" title="{escape(seen.note)}">{html}</span>'
                out.append(html)
            out.append(self._cites(stretch[-1]))
            if aside:
                href = f' href="{escape(aside.href)}"' if aside.href else ""
                out.append(f' <a class="since"{href}>{escape(aside.note)}</a>')
        return "".join(out)

    def _cites(self, piece: Piece) -> str:
        return f'<sup class="cite">{self._cite(piece.cites)}</sup>' if piece.cites else ""

    def _linked_numbers(self, numbers: tuple[int, ...]) -> str:
        sources = map(self.sources.__getitem__, numbers)
        return "".join(
            f'<a href="{escape(each.href)}" {_EXTERNAL}>[{each.number}]</a>' if each.href else f"[{each.number}]"
            for each in sources
        )


class TextWriter(_Writer):
    """For chat services, which show sources as a list of addresses below."""

    between = "\n"
    bullet = "•"

    def write(self, blocks: Sequence[Block]) -> str:
        return self.between.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Block) -> str:
        if block.tag in ("ul", "ol"):
            return "\n".join(map(self._item, block.children))
        if block.tag == "table":
            return "\n".join(map(self._row, block.children))
        return self.write(block.children) or self._inline(block.pieces)

    def _item(self, item: Block) -> str:
        sign = f"{item.number}. " if item.number else f"{self.bullet} "
        return sign + self.write(item.children).replace("\n", "\n" + " " * len(sign))

    def _row(self, row: Block) -> str:
        return " | ".join(
            self._inline(cell.pieces, cell is row.children[-1]).replace("\n", " ") for cell in row.children
        )

    def _inline(self, pieces: Sequence[Piece], with_notes: bool = True) -> str:
        return inert("".join(piece.text + plain_numbers(piece.cites) for piece in pieces))


class MarkdownWriter(TextWriter):
    between = "\n\n"
    bullet = "-"

    def _block(self, block: Block) -> str:
        if block.tag == "hr":
            return "___"
        if block.tag == "pre":
            code = block.pieces[0]
            fence = _fence(code.text, 3)
            return f"{fence}\n{code.text}\n{fence}\n{self._cites(code)}".rstrip()
        if block.tag == "blockquote":
            return "> " + self.write(block.children).replace("\n", "\n> ")
        if block.tag == "table":
            header, *rows = (f"| {self._row(row)} |" for row in block.children)
            rules = {"": "---", "left": ":--", "center": ":-:", "right": "--:"}
            return "\n".join([header, f"|{'|'.join(rules[c.align] for c in block.children[0].children)}|", *rows])
        text = super()._block(block)
        if block.tag[0] == "h":
            return ("#### " if block.tag < "h4" else "##### ") + text.replace("\n", " ")
        return "  \n".join(line.strip() for line in text.split("\n")) if block.tag == "p" else text

    def _inline(self, pieces: Sequence[Piece], with_notes: bool = True) -> str:
        out: list[str] = []
        for stretch, aside in self._stretches(pieces, with_notes):
            parts = list(_styled(stretch))
            for index, (text, piece) in enumerate(parts):
                before = out[-1][-1:] if out else ""
                after = parts[index + 1][0][:1] if index + 1 < len(parts) else ""
                marked = "\n" if text == "\n" else _emphasised(text, piece.style, before, after)
                out.append(f"[{marked}]({piece.link})" if piece.link and text.strip() else marked)
            out.append(self._cites(stretch[-1]) + (f" ({escape_markdown(aside.note)})" if aside else ""))
        return "".join(out)

    def _cites(self, piece: Piece) -> str:
        sources = map(self.sources.__getitem__, piece.cites)
        return "".join(rf"[\[{s.number}\]]({s.href})" if s.href else rf"\[{s.number}\]" for s in sources)


def _fence(code: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(ticks) + 1 for ticks in re.findall("`+", code))])


def _emphasised(text: str, style: int, before: str, after: str) -> str:
    """Emphasis cannot open or close on a space, nor on punctuation that has a letter outside it."""
    if style & CODE:
        # Code that holds a bar is written as plain text, because viewers differ on where it ends in a table.
        if "|" in text or "`" in text or before == "`" or not text.strip():
            return escape_markdown(text)
        return f"`{text}`"
    signs = "".join(sign for each, sign in _SIGNS if style & each)
    edges = _EDGES.fullmatch(text) if signs else None
    if not edges or not edges[2] or before in ("*", "~"):
        return escape_markdown(text)
    start = edges.start(2) if before.isalnum() else len(text) - len(text.lstrip())
    end = edges.end(2) if after.isalnum() else len(text.rstrip())
    left, middle, right = (escape_markdown(part) for part in (text[:start], text[start:end], text[end:]))
    return f"{left}{signs}{middle}{signs[::-1]}{right}"
