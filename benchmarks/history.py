"""Citewell's own work on a news night with a week behind it. The simulator answers at once, in another process."""

import asyncio
import json
import random
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from benchmarks.series import grounded, script
from benchmarks.timing import Timing, median, report, run_list, scratch, write_list
from pipeline.core.text import counted
from pipeline.simulator import Scenario, Seen, Simulator

_CLAIMS, _REPEATS = 12, 3
_LOOPED = "The company said that it would open 3 more plants next year. "


@cache
def _vocabulary() -> tuple[list[str], list[float]]:
    draw = random.Random(7)
    words = ["".join(draw.choices("etaoinshrdlucmfwyp", k=draw.randint(3, 9))) for _ in range(20_000)]
    words[:8] = ["the", "of", "and", "to", "in", "for", "with", "its"]
    return words, list(accumulate(1 / rank for rank in range(1, len(words) + 1)))


def _sentence(question: str, day: int, number: int, reworded: bool = False) -> str:
    draw, (words, weights) = random.Random(f"{question}{day}{number}"), _vocabulary()
    name, said = draw.choice(words[5000:]).title(), draw.choices(words, cum_weights=weights, k=18)
    said = said[9:] + said[:9] if reworded else said
    return f"{name} Group reported {' '.join(said)} of ${draw.randint(2, 999)} million on March {day}."


def _answer(question: str, day: int) -> str:
    """A quarter of its claims reword one of the day before, as in real series."""
    lines = [_sentence(question, day, number) for number in range(_CLAIMS - _REPEATS)]
    lines += [_sentence(question, day - 1, number, reworded=True) for number in range(_REPEATS)]
    return "".join(f"* {line}\n" for line in lines)


def _read(asked: dict[str, Any], _: Seen) -> str:
    if "news" in asked:
        return json.dumps({"stories": [{"headline": n["text"][:60], "claims": [n["id"]]} for n in asked["news"]]})
    told = {frozenset(each["text"].split()): each["id"] for each in asked["earlier"]}
    found = {each["id"]: told.get(frozenset(each["text"].split())) for each in asked["today"]}
    return json.dumps({"claims": [{"id": n, "verdict": "repeat", "earlier": [to]} for n, to in found.items() if to]})


@contextmanager
def _serving(scenario: Scenario) -> Iterator[str]:
    with asyncio.Runner() as runner:
        simulator = runner.run(Simulator(scenario, keep_requests=False).__aenter__())
        thread = threading.Thread(target=runner.get_loop().run_forever)
        thread.start()
        try:
            yield simulator.url
        finally:
            runner.get_loop().call_soon_threadsafe(runner.get_loop().stop)
            thread.join()
            runner.run(simulator.__aexit__())


def _last_night(folder: Path, questions: int, nights: int, answer: Any) -> Timing:
    scenario, topics = Scenario(), write_list(folder / "topics.txt", questions)

    def run(day: int, store: Path) -> Timing:
        scenario.script = script(lambda question: grounded(answer(question, day)), _read)
        return run_list(topics, url, store, "--date", f"2026-03-{day:02}", "--timezone", "UTC")

    with _serving(scenario) as url:
        for day in range(2, nights + 1):
            run(day, folder / "store")
        return median(run(nights + 1, shutil.copytree(folder / "store", folder / f"copy{n}")) for n in range(3))


def _rows() -> Iterator[list[str]]:
    nights = {f"{counted(count, 'question')} of {_CLAIMS} claims": (count, 8, _answer) for count in (1, 200, 800)}
    for count in (2000, 8000):
        nights[f"One sentence {count:,} times"] = (1, 2, lambda *_, count=count: _LOOPED * count)
    for name, night in nights.items():
        with scratch() as folder:
            seconds, cpu, megabytes = _last_night(Path(folder), *night)
        yield [name, f"{seconds:.2f}", f"{cpu:.2f}", f"{megabytes:.0f}"]


def main() -> None:
    report("A news night with its readings", ("Night", "Seconds", "CPU seconds", "Peak MB"), _rows())
