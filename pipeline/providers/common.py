"""What the protocols share: versioned base URLs, usage counts, errors inside a 200 and lists of pages."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from pipeline.core.faults import Fault
from pipeline.core.records import Candidate, Citation
from pipeline.core.settings import Engine
from pipeline.grounding.markers import page_key, redirect_links
from pipeline.grounding.placement import unplaced
from pipeline.grounding.rows import Source, link
from pipeline.providers.base import Provider
from pipeline.providers.extras import merged
from pipeline.providers.faults import classify, quota_wait

Count = Annotated[int, Meta(ge=0, le=2**40)]

_VERSIONED = re.compile(r"/v\d\w*(/openai)?$")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WRITTEN_DATE = re.compile(r"([a-z]{3})[a-z]*\.? (\d\d?), (\d{4})")


class Wire(Struct, gc=False):
    """A part of a response, in which any field may be missing or null."""


class BearerProvider(Provider):
    """A service that takes its key as a bearer token and reports its quotas in headers."""

    def headers(self, engine: Engine, key: str, at_vendor: bool) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def pause(self, headers: Mapping[str, str]) -> float:
        return quota_wait(headers) or 0


def endpoint(base: str, path: str) -> str:
    """`base` may come with or without its /v1, and with `path` already on it."""
    parts = urlsplit(base)
    prefix = parts.path.rstrip("/")
    if not prefix.endswith(path):
        prefix += path if _VERSIONED.search(prefix) else f"/v1{path}"
    return parts._replace(path=prefix).geturl()


def with_generation(engine: Engine, defaults: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    """These APIs take generation settings at the top level, where they may replace `defaults` but not `fixed`.

    `stream` is spelled out, because some gateways stream unless they are told not to.
    """
    return merged(defaults | engine.generation, fixed | {"stream": False})


def error_in(error: Any) -> Fault:
    """The fault of an error that came inside a 200."""
    return classify(200, {}, msgspec.json.encode({"error": error}))


def present(**fields: Any) -> dict[str, Any]:
    """The fields that the user set."""
    return {name: value for name, value in fields.items() if value}


def real_queries(queries: Iterable[str | None]) -> list[str]:
    return [query for query in queries if query and not query.isspace()]


class Pages:
    """The sources of one answer, in order of first mention. Later mentions fill in a missing title or date."""

    def __init__(self) -> None:
        self.sources: list[Source | None] = []
        self.indices: dict[str, int] = {}

    def add(self, url: str, title: str | None = None, published: str | None = None) -> int:
        index = self.indices.get(page_key(url))
        if index is None or (known := self.sources[index]) is None:
            return self.append(url, title, published)
        self.sources[index] = ("web", known[1], known[2] or _title(title), None, known[4] or _date(published))
        return index

    def append(self, url: str | None, title: str | None = None, published: str | None = None) -> int:
        """Takes the next index even for a repeated or missing page, as a numbered list must."""
        index = len(self.sources)
        self.sources.append(("web", url, _title(title), None, _date(published)) if url else None)
        if url:
            self.indices.setdefault(page_key(url), index)
        return index

    def link(self, candidate: Candidate, citations: list[Citation]) -> Candidate:
        """Gives the candidate its sources and citations.

        Some gateways write Gemini's sources into the text, as Google's redirect links. Nothing says what those back.
        """
        for url, label in redirect_links(candidate.text):
            if page_key(url) not in self.indices:
                citations.append(unplaced([self.append(url, label)]))
        return link(candidate, self.sources, citations) if self.sources or citations else candidate


def _title(text: str | None) -> str | None:
    """xAI gives the number of a link as its title."""
    return None if not text or (text.isdecimal() and len(text) <= 3) else text


def _date(text: str | None) -> date | None:
    """Reads `2026-05-11` and `May 11, 2026`. An age such as `4 days ago` is no date."""
    if text:
        with suppress(ValueError):
            if written := _WRITTEN_DATE.fullmatch(text.strip().lower()):
                return date(int(written[3]), _MONTHS.index(written[1]) + 1, int(written[2]))
            return date.fromisoformat(text[:10])
    return None
