"""The index and the feed of a folder of digests. Both are made from the pages alone, so they need no store.

Each page describes itself in its head (an `Entry`), and ends with the plain text of its stories. The index gathers
that text, so that a browser's own search finds any old story.
"""

import html
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec
from markupsafe import Markup
from msgspec import Struct

from pipeline.core.text import one_line
from pipeline.outputs.digest import render
from pipeline.outputs.digest.blocks import leaves
from pipeline.outputs.digest.edition import Edition, href_of, stem
from pipeline.outputs.digest.topics import Answer
from pipeline.outputs.digest.words import Words
from pipeline.store.layout import write_whole

HEAD_BYTES = 49_152
"""A page's entry and its links to other nights are within this many bytes of its start."""
_TAIL_BYTES = 2048
_ENTRY = re.compile(r'<meta name="citewell-entry" content="([^"]*)">')
_ARCHIVED = re.compile(r'<template id="archived">(.*)</template>', re.DOTALL)
_HEADLINES = 5
# The index holds the stories of the newest months up to this size, so that a phone can still open and search it.
# That is a year of a 12-topic digest. Each older month gets a page of its own.
_INDEX_BYTES = 10_000_000
# Only the newest entries of the feed carry their text, so that it stays small.
_FULL_ENTRIES = 14
_ATOM = "{http://www.w3.org/2005/Atom}"


class Headline(NamedTuple):
    anchor: str
    text: str


class Entry(Struct):
    """What the index and the feed say about a page."""

    run_id: str
    """The page's name: a run's id, with a suffix for a roll-up."""
    job: str
    title: str
    run_date: date
    created: datetime
    updated: datetime
    lang: str
    simulated: bool
    tally: str
    folder_url: str | None
    headlines: list[Headline] = []
    archived_bytes: int = 0
    days: int = 0
    covers: list[str] = []
    """The runs whose text a roll-up holds."""

    @property
    def href(self) -> str:
        return href_of(self.run_id)

    @property
    def file(self) -> str:
        return f"{stem(self.run_id)}.html"

    @property
    def urn(self) -> str:
        return _urn(f"{self.run_id} {self.created.timestamp()}")


def entry_of(edition: Edition, archived: str) -> Entry:
    info = edition.summary.info
    return Entry(
        run_id=edition.name,
        job=info.job,
        title=edition.title,
        run_date=info.run_date,
        created=info.created_at,
        updated=edition.updated,
        lang=edition.words.lang,
        simulated=edition.summary.simulated,
        tally=edition.tally,
        folder_url=edition.folder_url,
        headlines=[
            Headline(f"top{number}", one_line(story.headline, 160))
            for number, story in enumerate(edition.top[:_HEADLINES], 1)
        ],
        archived_bytes=len(archived.encode()),
        days=edition.days,
        covers=[night.name for night in edition.nights],
    )


def archived_stories(edition: Edition) -> Markup:
    """A list item for each story, with its sentences. A topic's other text is an item of its own."""
    titles = {story.anchor: story.headline for story in edition.ranked if not edition.days}
    anchors = {story.story_id: story.anchor for story in edition.ranked}
    sentences: dict[str, dict[str, None]] = defaultdict(dict)
    for question in edition.questions:
        for answer in question.answers:
            for story_id, text in _told_tonight(answer):
                anchor = anchors.get(story_id) or question.anchor
                if text != titles.setdefault(anchor, one_line(question.text, 160)):
                    sentences[anchor][text] = None
    items = (
        f'<li><a href="{href_of(edition.name)}#{anchor}">{html.escape(title, False)}</a> '
        f"{html.escape(' '.join(sentences[anchor]), False)}</li>\n"
        for anchor, title in titles.items()
    )
    return Markup(render.clean("".join(items)))


def _told_tonight(answer: Answer) -> Iterator[tuple[str | None, str]]:
    """Each stretch of the answer with its story, less filler and what an earlier night's entry holds."""
    for leaf in leaves(answer.body.blocks) if answer.body and not answer.nothing_new else ():
        for claim, pieces in groupby(leaf.pieces, lambda piece: piece.claim):
            text = " ".join("".join(piece.text for piece in pieces).split())
            if text and not (claim and claim.aside and claim.aside.kind in ("earlier", "filler")):
                yield claim.story_id if claim else None, text


def read_head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES).decode(errors="replace")


def _read_tail(path: Path, size: int) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - size, 0))
        return file.read().decode(errors="replace")


def is_ours(path: Path) -> bool:
    """Every file that Citewell writes into the folder ends with the signature."""
    return path.is_file() and f"{render.SIGNATURE} ·" in _read_tail(path, _TAIL_BYTES // 2)


def read_entries(out: Path) -> list[Entry]:
    """Newest first."""
    entries = []
    for path in out.glob("*.html"):
        with suppress(OSError, msgspec.DecodeError):
            if found := _ENTRY.search(read_head(path)):
                entry = msgspec.json.decode(html.unescape(found[1]), type=Entry)
                entries += [entry] * (entry.file == path.name)
    return sorted(entries, key=newness, reverse=True)


def newness(entry: Entry) -> tuple[date, datetime, int]:
    return entry.run_date, entry.created, entry.days


class Month(NamedTuple):
    first_day: date
    entries: list[Entry]
    page: str | None
    """The file that holds its stories, if they do not fit in the index."""


def _months(entries: list[Entry]) -> Iterator[Month]:
    size = 0
    for first_day, group in groupby(entries, lambda entry: entry.run_date.replace(day=1)):
        month = list(group)
        size += (own := sum(entry.archived_bytes for entry in month))
        yield Month(first_day, month, f"index~{first_day:%Y-%m}.html" if own and size > _INDEX_BYTES else None)


def write_lists(out: Path, entries: list[Entry], contents: dict[str, str]) -> None:
    """Writes the index, its months' pages and the feed. `contents` has the feed's text for new entries, by `urn`."""

    def archived(entry: Entry) -> Markup:
        found = _ARCHIVED.search(_read_tail(out / entry.file, entry.archived_bytes + _TAIL_BYTES))
        return Markup(found[1] if found else "")

    titles = {entry.job: entry.title for entry in reversed(entries)}
    words = Words(entries[0].lang if entries else None)
    values: dict[str, object] = {"words": words, "lang": words.lang, "several": len(titles) > 1, "archived": archived}
    values["title"] = " · ".join(sorted(set(titles.values()))) or "Citewell"
    months = list(_months(entries))
    for month in months:
        # A month's page is large, so it is written again only if one of its nights has changed.
        path, state = out / (month.page or ""), _urn(repr(month.entries))
        if month.page and not (path.exists() and (state in read_head(path) or not is_ours(path))):
            own = [month._replace(page=None)]
            write_whole(path, render.fill("index.html", months=own, state=state, **values).encode())
    write_whole(out / "index.html", render.fill("index.html", months=months, state="", **values).encode())
    for path in out.glob("index~*-*.html"):
        if path.name not in [month.page for month in months] and is_ours(path) and not _ENTRY.search(read_head(path)):
            path.unlink()

    with suppress(FileNotFoundError, ElementTree.ParseError):
        for old in ElementTree.parse(out / "feed.xml").iter(f"{_ATOM}entry"):
            contents.setdefault(old.findtext(f"{_ATOM}id", ""), old.findtext(f"{_ATOM}content", ""))
    feed = render.fill(
        "feed.xml",
        entries=entries,
        urn=_urn(entries[-1].job if entries else ""),
        url=next((entry.folder_url for entry in entries if entry.folder_url), ""),
        updated=max((entry.updated for entry in entries), default=datetime.now(UTC)),
        contents={entry.urn: contents.get(entry.urn) for entry in entries[:_FULL_ENTRIES]},
        **values,
    )
    write_whole(out / "feed.xml", feed.encode())


def _urn(name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, f"citewell:{name}").urn
