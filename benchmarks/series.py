"""Real series of nightly digests, replayed through Citewell as if a searching model had written them that night.

The series are other people's work, so they are read from the folder that CITEWELL_SAMPLES names, under `news/`.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from aiohttp import web

import pipeline
from pipeline.grounding.markup import ADDRESS, LINK, plain
from pipeline.simulator import Say, Seen, Simulator

TOPICS = {
    "ai-en": "What happened in AI today?",
    "ai-zh": "今天人工智能领域有什么新闻？",
    "freight-en": "What is new in the US freight market, for a product team at Uber Freight?",
    "world-en": "What is the latest world news?",
}
_SHORTEST_CITED_LINE = 40

Reader = Callable[[dict[str, Any], Seen], Any]
"""Takes a reading's user turn and its request. It returns text, anything that JSON can hold, or a response."""


class Pair(NamedTuple):
    series: str
    earlier_date: str
    later_date: str
    earlier: str
    later: str
    label: str


def pairs_of(news: Path) -> list[Pair]:
    with (news / "pairs.tsv").open(encoding="utf-8", newline="") as file:
        return [Pair(**row) for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]


def grounded(text: str) -> dict[str, Any]:
    """A Gemini response in which each line of prose cites its section's links, or a stand-in if it has none."""
    domains: dict[str, int] = {}
    supports, start = [], 0
    for section in re.split(r"(?m)^(?=#)", text):
        hosts = [urlsplit(link).hostname for link in re.findall(ADDRESS, section)][:3] or ["wire.example"]
        for line in section.splitlines(keepends=True):
            if not line.startswith("#") and len(re.sub(LINK, "", line).encode()) > _SHORTEST_CITED_LINE:
                segment = {"startIndex": start, "endIndex": start + len(line.rstrip().encode()), "text": line.rstrip()}
                chunks = sorted({domains.setdefault(host, len(domains)) for host in hosts})
                supports.append({"segment": segment, "groundingChunkIndices": chunks})
            start += len(line.encode())
    chunks = [{"web": {"uri": f"https://{domain}/", "title": domain}} for domain in domains]
    grounding = {"webSearchQueries": ["news"], "groundingChunks": chunks, "groundingSupports": supports}
    return {"candidates": [{"content": {"parts": [{"text": text}]}, "groundingMetadata": grounding}]}


def script(answer: Callable[[str], dict[str, Any]], reader: Reader | None) -> Callable[[Seen], web.Response | Say]:
    """For the simulator's `Scenario`. `answer` gives the response body for a question."""

    def respond(seen: Seen) -> web.Response | Say:
        if seen.search:
            return web.json_response(answer(seen.question))
        reply = reader(json.loads(seen.prompt), seen)
        if isinstance(reply, web.Response):
            return reply
        return Say(reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False))

    return respond


async def replay(simulator: Simulator, series: Path, folder: Path, reader: Reader | None, **options: Any) -> None:
    """Runs a job named after the series for each of its nights. The store is `folder/store`."""
    topics = folder / f"{series.name}.txt"
    topics.write_text(TOPICS[series.name], encoding="utf-8")
    options |= {"store": folder / "store", "base_url": simulator.url, "timezone": "UTC", "reader": bool(reader)}
    for night in sorted(series.glob("*.md")):
        body = grounded(night.read_text("utf-8"))
        simulator.scenario.script = script(lambda _, body=body: body, reader)
        result = await pipeline.run(topics, date=date.fromisoformat(night.stem), **options)
        if result.exit_code:
            raise RuntimeError(f"{result.run_id} ended with {result.exit_code}: {result}")


async def recorded_night(simulator: Simulator, recordings: Path, folder: Path, **options: Any) -> tuple[float, float]:
    """What the answers and the readings cost on a night of the 12 longest recorded answers, with the others as history.

    It is the dearest kind of night: nothing repeats, so every claim is ranked, and every claim gets a headline.
    """
    bodies = {}
    for path in sorted(recordings.glob("*-search-*.json")):
        body = json.loads(path.read_bytes())
        candidate = body["candidates"][0]
        if candidate.get("groundingMetadata", {}).get("groundingSupports"):
            body.pop("modelVersion", None)
            bodies["".join(part.get("text", "") for part in candidate["content"]["parts"])] = body
    by_length = [bodies[text] for text in sorted(bodies, key=len)]
    topics = folder / "topics.txt"
    topics.write_text("".join(f"Topic {number}\n" for number in range(12)), encoding="utf-8")

    def read(asked: dict[str, Any], _: Seen) -> str:
        verdicts = [{"id": each["id"], "verdict": "new", "earlier": []} for each in asked.get("today", ())]
        stories = [{"headline": each["text"][:70], "claims": [each["id"]]} for each in asked.get("news", ())]
        return json.dumps({"claims": verdicts} if verdicts else {"stories": stories}, indent=2, ensure_ascii=False)

    options |= {"store": folder / "store", "base_url": simulator.url, "timezone": "UTC"}
    for day, first in enumerate(range(len(by_length) % 12, len(by_length), 12), 1):
        simulator.scenario.script = script(lambda topic, first=first: by_length[first + int(topic[6:])], read)
        result = await pipeline.run(topics, date=date(2026, 3, day), **options)
    with pipeline.connect(result.store, [result.run_id]) as tables:
        costs = "SELECT sum(cost_usd) FILTER (with_search), sum(cost_usd) FILTER (NOT with_search) FROM attempts"
        return tables.sql(costs).fetchall()[0]


def letters(text: str) -> str:
    return re.sub(r"\W+", "", plain(text))


def is_sentence(claim: str, sentence: str) -> bool:
    """Whether a claim is a labelled sentence. The two were split apart differently, so one may be most of the other."""
    short, long = sorted((letters(claim), letters(sentence)), key=len)
    return short in long and len(short) > len(long) / 3


def from_labels(pairs: Iterable[Pair]) -> Reader:
    """A reader that knows the labels, but can only name claims that it was offered."""
    related = [pair for pair in pairs if pair.label != "other"]

    def read(asked: dict[str, Any], _: Seen) -> dict[str, Any]:
        if "news" in asked:
            return {"stories": []}
        verdicts = []
        for pair in (pair for pair in related if pair.later_date == asked["date"]):
            if earlier := [each["id"] for each in asked["earlier"] if is_sentence(each["text"], pair.earlier)]:
                today = (each["id"] for each in asked["today"] if is_sentence(each["text"], pair.later))
                verdicts += [{"id": number, "verdict": pair.label, "earlier": earlier} for number in today]
        return {"claims": verdicts}

    return read


def folded(claims: Iterable[tuple[str, str, str]], pairs: Iterable[Pair]) -> dict[Pair, bool]:
    """Whether each pair's later sentence was folded. `claims` are rows of `run_id`, `text` and `novelty`."""
    nights: dict[str, list[tuple[str, str]]] = {}
    for run_id, text, novelty in claims:
        nights.setdefault(run_id, []).append((text, novelty))
    outcome = {}
    for pair in pairs:
        night = nights[f"{pair.series}-{pair.later_date}"]
        found = Counter(novelty for text, novelty in night if is_sentence(text, pair.later))
        if not found:
            raise LookupError(f"No claim is this labelled sentence: {pair.later}")
        # A sentence that became several claims counts against Citewell either way.
        outcome[pair] = not found["new"] if pair.label == "repeat" else bool(found["repeat"])
    return outcome
