"""Searching the fictional corpus. The same question on the same day always finds the same stories."""

import re
import tomllib
import zlib
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

_STORIES_A_DAY = 3
UNSEARCHED = "Without a search I cannot know the latest on this. (Simulated answer.)"


class Page(NamedTuple):
    domain: str
    url: str
    title: str
    published_on: date


class Story(NamedTuple):
    text: str
    pages: list[int]
    """Indices into the findings' pages."""


class Findings(NamedTuple):
    """What a protocol turns into a response. With no stories, the answer is `UNSEARCHED` and has no sources."""

    queries: list[str]
    stories: list[Story]
    pages: list[Page]


NOTHING = Findings([], [], [])


@cache
def _topics() -> list[dict[str, Any]]:
    topics: list[dict[str, Any]] = tomllib.loads((files(__package__) / "corpus.toml").read_text("utf-8"))["topics"]
    return topics


def search(question: str, day: date, queries: int) -> Findings:
    seed = zlib.crc32(question.encode())
    words = set(re.findall(r"[a-z]+", question.lower()))
    topics = _topics()
    scores = [sum(word in (words if word.isascii() else question) for word in topic["words"]) for topic in topics]
    topic = topics[scores.index(max(scores))] if any(scores) else topics[seed % (len(topics) - 1)]
    stories: list[Story] = []
    pages: list[Page] = []
    for age in range(_STORIES_A_DAY):
        published = date.fromordinal(day.toordinal() - age)
        number = (published.toordinal() + seed) % len(topic["stories"])
        text = topic["stories"][number]
        first = len(pages)
        for extra in range(1 + number % 2):
            domain = topic["publishers"][(number + extra) % len(topic["publishers"])]
            pages.append(Page(domain, f"https://{domain}/{published}/{number}", text.replace("*", "")[:60], published))
        stories.append(Story(text, list(range(first, len(pages)))))
    asked = question[:60].strip()
    wordings = [asked, f"{asked.rstrip('?？')} {day}", *(f"{asked} {number}" for number in range(2, queries))]
    return Findings(wordings[:queries], stories, pages)
