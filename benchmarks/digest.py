"""The time to write a 200-question night, and the archive's size after a year: `python -m benchmarks digest`.

The answers are made up, at the size of real ones: 15 cited sentences, 10 sources behind long redirect links, and Search
Suggestions. A third of each night's sentences repeat the night before. The year is made of copies of one night's page.
"""

import asyncio
import base64
import json
import os
import random
from collections.abc import Callable
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

from aiohttp import web

import pipeline
from benchmarks.timing import citewell, median, report, scratch
from pipeline.simulator import Say, Scenario, Seen, Simulator

_LAST_DAY = date(2025, 12, 31)
_SENTENCES, _SOURCES = 15, 10


def _answer(question: str, day: date) -> web.Response:
    chance = random.Random(question)

    def redirect() -> str:
        return "https://redirect.example/" + base64.urlsafe_b64encode(chance.randbytes(170)).decode()

    text, supports = "Here is the latest:\n", []
    for index in range(_SENTENCES):
        text += f"\n### Topic {index // 5}\n" * (index % 5 == 0) + "* "
        sales = chance.randrange(900) + (day.day if index % 3 else 0)
        sentence = (
            f"**Firm {chance.randbytes(4).hex()}:** On 30 December it reported sales of **{sales} million**, "
            f"up {chance.randrange(30)}% on the year, and said that its northern plant would open in the spring."
        )
        segment = {"startIndex": len(text), "endIndex": len(text) + len(sentence), "text": sentence}
        supports.append({"segment": segment, "groundingChunkIndices": chance.sample(range(_SOURCES), 2)})
        text += sentence + "\n"
    style = ".chip { display: inline-block; border: solid 1px; border-radius: 16px; }\n" * 50
    chips = "".join(f'<a class="chip" href="{redirect()}">search {each}</a>' for each in range(4))
    pages = [{"uri": redirect(), "title": f"paper{chance.randrange(500)}.example"} for _ in range(_SOURCES)]
    grounding = {
        "webSearchQueries": ["news"],
        "groundingChunks": [{"web": page} for page in pages],
        "groundingSupports": supports,
        "searchEntryPoint": {"renderedContent": f"<style>{style}</style><div>{chips}</div>"},
    }
    return web.json_response({"candidates": [{"content": {"parts": [{"text": text}]}, "groundingMetadata": grounding}]})


def _script(day: date) -> Callable[[Seen], web.Response | Say | None]:
    def respond(seen: Seen) -> web.Response | Say | None:
        if seen.task != "rank":
            return None if seen.task else _answer(seen.question, day)
        threes = groupby(json.loads(seen.prompt)["news"], lambda claim: claim["id"] // 3)
        headline = "Firm reports its sales and promises a northern plant"
        stories = [{"headline": headline, "claims": [claim["id"] for claim in claims]} for _, claims in threes]
        return Say(json.dumps({"stories": stories}))

    return respond


async def _two_nights(folder: Path, questions: int) -> Path:
    """Returns the second night's page."""
    topics = folder / "news.txt"
    topics.write_text("\n".join(f"What is new on subject {n}?" for n in range(questions)), encoding="utf-8")
    async with Simulator(Scenario(), keep_requests=False) as simulator:
        options = {"store": folder / "store", "digest": str(folder / "pages"), "base_url": simulator.url, "budget": 1e3}
        for day in (_LAST_DAY - timedelta(1), _LAST_DAY):
            simulator.scenario.script = _script(day)
            result = await pipeline.run(topics, date=day, **options)
    return result.digest


def _measure(questions: int) -> list[object]:
    with scratch() as name:
        page = asyncio.run(_two_nights(Path(name), questions))
        html = page.read_text(encoding="utf-8")
        for day in (str(_LAST_DAY - timedelta(age)) for age in range(2, 365)):
            page.with_name(f"news-{day}.html").write_text(html.replace(str(_LAST_DAY), day), encoding="utf-8")
        command = ("digest", "news", "--store", Path(name, "store"))
        # The first time, the copies are linked to their neighbours, and each older month gets its page.
        citewell(*command)
        timing = median(citewell(*command) for _ in range(3))
        months = list(page.parent.glob("index~*.html"))
        sizes = [path.stat().st_size / 1e6 for path in (page, page.with_name("index.html"), *months)]
    archive = f"{len(months)}, at most {max(sizes[2:]):.1f} MB" if months else "none"
    cost = f"{timing.seconds:.2f} s ({timing.cpu:.2f} s of CPU), {timing.megabytes:.0f} MB"
    return [questions, cost, f"{sizes[0]:.2f} MB", f"{sizes[1]:.1f} MB", archive]


def main() -> None:
    os.environ["CITEWELL_API_KEY"] = "simulated"
    names = ["Questions", "`citewell digest`", "The page", "The index", "Months on pages of their own"]
    report("A night's digest, in a folder that holds a year of them", names, map(_measure, (12, 200)))
