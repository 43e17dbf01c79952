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


class Telling(NamedTuple):
    """What the corpus knows of one of its sentences."""

    story: str
    """The same for a story's rewordings and its update."""
    headline: str
    is_update: bool = False


@cache
def _corpus() -> dict[str, list[dict[str, Any]]]:
    return tomllib.loads((files(__package__) / "corpus.toml").read_text("utf-8"))


@cache
def tellings() -> dict[str, Telling]:
    """Every sentence of the corpus, as it is written there."""
    known: dict[str, Telling] = {}
    for story in (story for topic in _corpus()["topics"] for story in topic["stories"]):
        known |= dict.fromkeys(story["told"], Telling(story["headline"], story["headline"]))
        if update := story.get("update"):
            known[update[1]] = Telling(story["headline"], update[0], is_update=True)
    for story in _corpus()["shared"]:
        known |= dict.fromkeys(story["told"].values(), Telling(story["headline"], story["headline"]))
    return known


def search(question: str, day: date, queries: int) -> Findings:
    """Today's story, yesterday's in other words, and the day before's again or its update."""
    seed = zlib.crc32(question.encode())
    named = _topic_named_in(question)
    general = [topic for topic in _corpus()["topics"] if topic.get("general")]
    topic = named or general[seed % len(general)]
    found = Findings(_queries(question, day, queries), [], [])
    shared = _corpus()["shared"][day.toordinal() % len(_corpus()["shared"])]
    if named and (text := shared["told"].get(topic["name"])):
        _add(found, text, topic["publishers"][:3], day, f"top-{topic['name']}")
    for age in range(_STORIES_A_DAY):
        published = date.fromordinal(day.toordinal() - age)
        number = (published.toordinal() + seed) % len(topic["stories"])
        story = topic["stories"][number]
        text = story["update"][1] if age == 2 and "update" in story else story["told"][age % len(story["told"])]
        publishers = [topic["publishers"][(number + n) % len(topic["publishers"])] for n in range(1 + number % 2)]
        _add(found, text, publishers, published, str(number))
    return found


def _topic_named_in(question: str) -> dict[str, Any] | None:
    words = set(re.findall(r"[a-z]+", question.lower()))
    topics = _corpus()["topics"]
    scores = [sum(word in (words if word.isascii() else question) for word in topic["words"]) for topic in topics]
    return topics[scores.index(max(scores))] if any(scores) else None


def _add(found: Findings, text: str, publishers: list[str], published: date, slug: str) -> None:
    first, title = len(found.pages), text.replace("*", "")[:60]
    found.pages.extend(Page(domain, f"https://{domain}/{published}/{slug}", title, published) for domain in publishers)
    found.stories.append(Story(text, list(range(first, len(found.pages)))))


def _queries(question: str, day: date, count: int) -> list[str]:
    asked = question[:60].strip()
    return [asked, f"{asked.rstrip('?？')} {day}", *(f"{asked} {number}" for number in range(2, count))][:count]
