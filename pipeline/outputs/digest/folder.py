"""A folder of digests. Each page names itself in its head, so the index and the feed need no other record.

Only files that Citewell wrote are ever replaced or deleted.
"""

import errno
import html
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

from pipeline.outputs.digest import render
from pipeline.outputs.digest.edition import read_edition, stem
from pipeline.outputs.digest.words import Words
from pipeline.store.layout import Store, write_whole
from pipeline.store.summary import Summary

_ENTRY = re.compile(r'<meta name="citewell-entry" content="([^"]*)">')
_HEAD_BYTES = 32_768
# Older entries keep their title and link, so the feed stays small.
_FULL_ENTRIES, _ENTRY_LENGTH = 14, 100_000
_ATOM = "{http://www.w3.org/2005/Atom}"


class Entry(Struct):
    """What the index and the feed say about a run."""

    run_id: str
    job: str
    title: str
    run_date: date
    created: datetime
    updated: datetime
    lang: str
    simulated: bool
    tally: str
    folder_url: str | None

    @property
    def href(self) -> str:
        return quote(f"{stem(self.run_id)}.html")

    @property
    def urn(self) -> str:
        return _urn(f"{self.run_id} {self.created.timestamp()}")


def write_digest(store: Store, summary: Summary, out: Path) -> Path:
    """Writes the run's page and Markdown, the index and the feed, and returns the page."""
    page, markdown = _files(out, summary.run_id)
    for path in (page, markdown, out / "index.html", out / "feed.xml"):
        if path.is_file() and path.stat().st_size and not _is_ours(path):
            cure = "Move it, or give the digest another folder"
            raise FileExistsError(errno.EEXIST, f"{path.name} is there, and Citewell did not write it. {cure}")
    edition, info = read_edition(store, summary), summary.info
    entry = Entry(
        run_id=info.run_id,
        job=info.job,
        title=edition.title,
        run_date=info.run_date,
        created=info.created_at,
        updated=edition.updated,
        lang=edition.words.lang,
        simulated=summary.simulated,
        tally=edition.tally,
        folder_url=edition.folder_url,
    )
    out.mkdir(parents=True, exist_ok=True)
    write_whole(page, render.page(edition, msgspec.json.encode(entry).decode()).encode())
    write_whole(markdown, render.markdown(edition).encode())
    with _locked(store):
        _write_lists(out, {entry.urn: render.brief(edition, _ENTRY_LENGTH)})
    return page


def remove_pages(store: Store, run_ids: Collection[str], out: Path) -> None:
    """Deletes these runs' files, and takes them out of the index and the feed."""
    for run_id in run_ids:
        for path in _files(out, run_id):
            if _is_ours(path):
                path.unlink()
    if _is_ours(out / "index.html") and (_is_ours(out / "feed.xml") or not (out / "feed.xml").exists()):
        with _locked(store):
            _write_lists(out, {})


def _files(out: Path, run_id: str) -> tuple[Path, Path]:
    return out / f"{stem(run_id)}.html", out / f"{stem(run_id)}.md"


def _is_ours(path: Path) -> bool:
    """Every file that is written here ends with the signature."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1024, 0))
        return f"{render.SIGNATURE} ·".encode() in file.read()


@contextmanager
def _locked(store: Store) -> Iterator[None]:
    """Two jobs that finish together each see the other's page. A read-only store has no such jobs."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(store.lock("digest"))
        yield


def _write_lists(out: Path, contents: dict[str, str]) -> None:
    entries = sorted(_entries(out), key=lambda entry: (entry.run_date, entry.created), reverse=True)
    with suppress(FileNotFoundError, ElementTree.ParseError):
        for old in ElementTree.parse(out / "feed.xml").iter(f"{_ATOM}entry"):
            contents.setdefault(old.findtext(f"{_ATOM}id", ""), old.findtext(f"{_ATOM}content", ""))
    titles = {entry.job: entry.title for entry in reversed(entries)}
    words = Words(entries[0].lang if entries else None)
    values = {"entries": entries, "words": words, "lang": words.lang, "several": len(titles) > 1}
    values["title"] = " · ".join(sorted(set(titles.values()))) or "Citewell"
    write_whole(out / "index.html", render.fill("index.html", **values).encode())
    feed = render.fill(
        "feed.xml",
        urn=_urn(entries[-1].job if entries else ""),
        url=next((entry.folder_url for entry in entries if entry.folder_url), ""),
        updated=max((entry.updated for entry in entries), default=datetime.now(UTC)),
        contents={entry.urn: contents.get(entry.urn) for entry in entries[:_FULL_ENTRIES]},
        **values,
    )
    write_whole(out / "feed.xml", feed.encode())


def _entries(out: Path) -> Iterator[Entry]:
    for path in out.glob("*.html"):
        with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
            if found := _ENTRY.search(file.read(_HEAD_BYTES).decode(errors="replace")):
                entry = msgspec.json.decode(html.unescape(found[1]), type=Entry)
                if _files(out, entry.run_id)[0] == path:
                    yield entry


def _urn(name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, f"citewell:{name}").urn
