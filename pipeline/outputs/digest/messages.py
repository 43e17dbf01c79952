"""Fits a digest to a service: how each counts a message's size, and a few plain texts within that size."""

import quopri
import re
from collections.abc import Callable
from html import escape, unescape

from pipeline.outputs.digest import texts
from pipeline.outputs.digest.edition import Edition

Size = Callable[[str], int]

_MAX_MESSAGES = 5
# A service with less room than this, such as SMS, gets one message.
_ROOMY = 900
# Every message keeps this much room for the lines that count what was left out.
_CLOSING = 140
_TAG = re.compile(r"<[^>]*>")


def size_in_units(text: str) -> int:
    """As the strictest of the services that count characters do: after escaping for HTML, in UTF-16 units."""
    return len(escape(text).replace("\n", "<br/>").encode("utf-16-le")) // 2


def size_in_bytes(text: str) -> int:
    return len(escape(text).replace("\n", "<br/>").encode())


def mail_size(html: str) -> int:
    """The bytes that this HTML adds to a mail. Apprise sends it beside a plain version, both quoted-printable."""
    both = html + unescape(_TAG.sub("  ", html))
    return len(quopri.encodestring(both.replace("\n", "\r\n").encode()))


def messages(edition: Edition, limit: int, size: Size = size_in_units) -> list[str]:
    """The digest as a few texts of at most `limit`: the top stories, the gaps, then the topics while they fit."""
    head = texts.text_head(edition)
    if limit < _ROOMY:
        return split("\n".join([head, *texts.text_headlines(edition)]), max(limit, 40), size)[:1]
    room = limit - _CLOSING
    sent = split(head, room, size)

    def add(part: str, most: int) -> bool:
        first, *rest = split(part, room, size) or [""]
        joined = f"{sent[-1]}\n\n{first}".strip()
        ending = [joined, *rest] if size(joined) <= room else [sent[-1], first, *rest]
        if fits := len(sent) - 1 + len(ending) <= most:
            sent[-1:] = ending
        return fits

    # A top story whose text does not fit is still named. The gaps always go, even if that takes another message.
    for story, headline in zip(texts.text_stories(edition), texts.text_headlines(edition), strict=True):
        if not add(story, _MAX_MESSAGES - 1):
            add(headline, _MAX_MESSAGES)
    add(texts.text_warnings(edition), len(sent) + _MAX_MESSAGES)
    # The last message is kept for outlines, so that one long topic does not crowd out all that follow it.
    for index, (whole, outline) in enumerate(texts.text_questions(edition)):
        if not (add(whole, _MAX_MESSAGES - bool(outline)) or (outline and add(outline, _MAX_MESSAGES))):
            sent[-1] += f"\n\n{edition.words('more', len(edition.questions) - index)}"
            break
    return sent


def split(text: str, limit: int, size: Size = size_in_units) -> list[str]:
    """Splits between lines, so that an address stays whole, unless a line is too long by itself."""
    parts, room = [""], limit
    for line in text.splitlines(keepends=True):
        # Escaping makes a character at most six times as long.
        for word in [line] if size(line) <= limit else re.findall(rf"\S{{1,{limit // 7}}}\s?|\s", line):
            if (needed := size(word)) > room:
                parts.append("")
                room = limit
            parts[-1] += word
            room -= needed
    return [part.strip() for part in parts if part.strip()]
