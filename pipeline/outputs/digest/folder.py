"""Writes pages into a folder of digests, and takes them out. Only files that Citewell wrote are replaced or deleted."""

import errno
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from markupsafe import Markup

from pipeline.outputs.digest import archive, render, texts
from pipeline.outputs.digest.archive import Entry, is_ours
from pipeline.outputs.digest.edition import Edition, stem
from pipeline.outputs.digest.night import read_edition
from pipeline.outputs.digest.rollup import read_nights, roll_up
from pipeline.outputs.digest.words import Words
from pipeline.store.layout import Store, write_whole
from pipeline.store.summary import Summary

_FEED_ENTRY_LENGTH = 100_000
# Model text is always escaped, so only the page's own navigation can match.
_NIGHTS = re.compile(r'<nav class="nights">.*?</nav>')


def write_digest(store: Store, summary: Summary, out: Path, days: int | None = None) -> Path:
    """Writes the run's page and Markdown, the index and the feed, and returns the page.

    With `days`, the page is a roll-up. It links to its nights, so those that the folder lacks are written too.
    """
    if days is None:
        return _write(store, read_edition(store, summary, out), out)
    nights = []
    for night in read_nights(store, summary, days, out):
        if not _files(out, night.name)[0].exists():
            _write(store, night, out)
        nights.append(night)
    return _write(store, roll_up(nights, days), out)


def remove_pages(store: Store, run_ids: Collection[str], out: Path) -> None:
    """Deletes these runs' files and the roll-ups that hold their text, and takes them out of the index and the feed.

    It can be repeated after a kill: what remains to do is read from the folder, and a page goes after its Markdown.
    """
    if not out.is_dir():
        return
    with _locked(store):
        roll_ups = [entry.run_id for entry in archive.read_entries(out) if set(entry.covers).intersection(run_ids)]
        doomed = [path for name in (*roll_ups, *run_ids) for path in reversed(_files(out, name))]
        lists = [out / "index.html", out / "feed.xml"]
        # A write that was killed leaves its text in a file beside the one that it was to replace.
        for aside in out.glob(".*.tmp"):
            if out / aside.name[1:].rsplit(".", 2)[0] in (*doomed, *lists):
                aside.unlink(missing_ok=True)
        for path in filter(is_ours, doomed):
            path.unlink()
        if any(map(is_ours, lists)) and not any(map(_is_anothers, lists)):
            entries = archive.read_entries(out)
            _link_nights(out, entries)
            archive.write_lists(out, entries, {})


def _write(store: Store, edition: Edition, out: Path) -> Path:
    page, markdown = _files(out, edition.name)
    for path in filter(_is_anothers, (page, markdown, out / "index.html", out / "feed.xml")):
        cure = "Move it, or give the digest another folder"
        raise FileExistsError(errno.EEXIST, f"{path.name} is there, and Citewell did not write it. {cure}")
    archived = archive.archived_stories(edition)
    entry = archive.entry_of(edition, archived)
    out.mkdir(parents=True, exist_ok=True)
    with _locked(store):
        others = [each for each in archive.read_entries(out) if each.run_id != entry.run_id]
        entries = sorted([entry, *others], key=archive.newness, reverse=True)
        nights = _navigation(entries)[entry.run_id]
        html = render.page(edition, entry=msgspec.json.encode(entry).decode(), nights=nights, archived=archived)
        write_whole(page, html.encode())
        write_whole(markdown, texts.markdown(edition).encode())
        _link_nights(out, entries)
        archive.write_lists(out, entries, {entry.urn: render.brief(edition, _FEED_ENTRY_LENGTH)})
    return page


def _navigation(entries: list[Entry]) -> dict[str, Markup]:
    """For each page, the links to its job's night before and night after. Roll-ups of one length form a series too."""
    series: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    for entry in reversed(entries):
        series[entry.job, entry.days].append(entry)
    link = Markup('<a href="{}" rel="{}">{}</a>')
    navigation = {}
    for pages in series.values():
        for before, entry, after in zip([None, *pages[:-1]], pages, [*pages[1:], None], strict=True):
            words = Words(entry.lang)
            links = [
                link.format(before.href, "prev", f"← {words.short_day(before.run_date)}") if before else "",
                link.format("index.html", "index", words("archive")),
                link.format(after.href, "next", f"{words.short_day(after.run_date)} →") if after else "",
            ]
            navigation[entry.run_id] = Markup('<nav class="nights">{}</nav>').format(Markup("").join(links))
    return navigation


def _link_nights(out: Path, entries: list[Entry]) -> None:
    """Corrects the links of each page whose neighbours have changed. A page cannot know its next night when written."""
    navigation = _navigation(entries)
    for entry in entries:
        path, links = out / entry.file, str(navigation[entry.run_id])
        if (found := _NIGHTS.search(archive.read_head(path))) and found[0] != links:
            write_whole(path, path.read_bytes().replace(found[0].encode(), links.encode()))


def _files(out: Path, name: str) -> tuple[Path, Path]:
    return out / f"{stem(name)}.html", out / f"{stem(name)}.md"


def _is_anothers(path: Path) -> bool:
    return path.is_file() and bool(path.stat().st_size) and not is_ours(path)


@contextmanager
def _locked(store: Store) -> Iterator[None]:
    """Takes turns, so that two jobs that finish together each list the other's page.

    A read-only store cannot be locked, and has no job running.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(store.lock("digest"))
        yield
