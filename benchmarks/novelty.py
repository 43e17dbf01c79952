"""How much of real nightly digests is folded, what the readings cost, and how long Citewell's own work takes.

`python -m benchmarks novelty` uses a reader that answers from the labels. `python -m benchmarks.novelty FOLDER` uses
any other: it writes each reading to FOLDER as NAME.request.json, and takes the reply from NAME.reply.json.
"""

import asyncio
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pipeline
from benchmarks.series import TOPICS, Reader, folded, from_labels, pairs_of, recorded_night, replay
from benchmarks.timing import report, scratch
from pipeline.simulator import Seen, Simulator
from pipeline.simulator.gemini import GeminiWire

_PRICED = ("gemini-3.5-flash-lite", "gemini-3.8-flash")
_LISTS = {"judge": ("earlier", "today"), "rank": ("news",)}


class Exchange:
    """A reader that is reached through files. A reading with no reply yet is answered as if it had found nothing."""

    def __init__(self, folder: Path, series: str) -> None:
        self._folder = folder
        self._series = series
        self.waiting = 0

    def __call__(self, asked: dict[str, Any], seen: Seen) -> dict[str, Any]:
        name = f"{self._series}-{asked['date']}-{seen.task}"
        request, reply = (self._folder / f"{name}.{kind}.json" for kind in ("request", "reply"))
        if reply.exists():
            captured = json.loads(request.read_bytes())["user"]
            return _renumbered(json.loads(reply.read_bytes()), captured, asked, seen.task)
        # What `rank` is asked depends on every verdict, so it is written only once they are all there.
        if not request.exists() and (seen.task == "judge" or not self.waiting):
            sent = GeminiWire().parse(seen.path, seen.body)
            text = json.dumps({"system": sent.instruction, "schema": sent.schema, "user": asked}, ensure_ascii=False)
            request.write_text(re.sub(r'(?=\{"id": \d)', "\n", text), encoding="utf-8")
        self.waiting += seen.task == "judge"
        return {"claims" if seen.task == "judge" else "stories": []}


def _renumbered(reply: dict[str, Any], captured: dict[str, Any], asked: dict[str, Any], task: str) -> dict[str, Any]:
    """All nights are captured at once. Replies then take filler out of later requests, which shifts their ids."""
    ids = {}
    for name in _LISTS[task]:
        now = {(each["text"], each.get("date"), each.get("under")): each["id"] for each in asked[name]}
        texts = {each["text"]: each["id"] for each in asked[name]}
        for each in captured[name]:
            ids[each["id"]] = now.get((each["text"], each.get("date"), each.get("under")), texts.get(each["text"], 0))

    def moved(numbers: list[int]) -> list[int]:
        return [ids.get(number, 0) for number in numbers]

    if task == "rank":
        return {"stories": [each | {"claims": moved(each["claims"])} for each in reply["stories"]]}
    claims = reply["claims"]
    return {"claims": [each | {"id": ids.get(each["id"], 0), "earlier": moved(each["earlier"])} for each in claims]}


def folding(news: Path, folder: Path, readers: dict[str, Reader | None], **options: Any) -> Iterator[list[object]]:
    """Replays each series with its reader, and gives a row for each and one for them all."""

    async def replay_all() -> None:
        async with Simulator() as simulator:
            for series, reader in readers.items():
                await replay(simulator, news / series, folder, reader, **options)

    asyncio.run(replay_all())
    with pipeline.connect(folder / "store") as tables:
        claims = tables.sql("SELECT run_id, text, novelty FROM claims").fetchall()
    outcome = folded(claims, pairs_of(news))
    for series in (*readers, ""):
        row: list[object] = [series or "All"]
        for label in ("repeat", "update"):
            found = [hidden for pair, hidden in outcome.items() if pair.label == label and series in (pair.series, "")]
            row.append(f"{sum(found)} of {len(found)}")
        hidden = [novelty == "repeat" for run_id, _, novelty in claims if run_id.startswith(series)]
        yield [*row, f"{sum(hidden)} of {len(hidden):,}"]


_FOLDING = ("Series", "Repeats folded", "Updates folded", "All claims folded")


def main() -> None:
    news = _samples() / "news"
    for title, reader in {"no reader": None, "a reader that knows the labels": from_labels(pairs_of(news))}.items():
        with scratch() as folder:
            report(f"Folding with {title}", _FOLDING, folding(news, Path(folder), dict.fromkeys(TOPICS, reader)))
    report("A night of 12 recorded answers", ("Model and reader", "Answers", "Readings", "Added"), map(_cost, _PRICED))


def _cost(model: str) -> list[str]:
    async def night(folder: Path) -> tuple[float, float]:
        async with Simulator() as simulator:
            return await recorded_night(simulator, _samples() / "recordings" / "gemini", folder, model=model)

    with scratch() as folder:
        answers, readings = asyncio.run(night(Path(folder)))
    return [model, f"${answers:.3f}", f"${readings:.3f}", f"{readings / answers:.0%}"]


def exchange(folder: Path) -> None:
    """The replayed store and its pages stay in FOLDER/replay, to be read."""
    from shutil import rmtree

    rmtree(out := folder / "replay", ignore_errors=True)
    out.mkdir(parents=True)
    readers = {series: Exchange(folder, series) for series in TOPICS}
    report("Folding", _FOLDING, folding(_samples() / "news", out, readers, digest=out / "pages"))
    waiting = len(list(folder.glob("*.request.json"))) - len(list(folder.glob("*.reply.json")))
    print(f"\n{waiting} requests in {folder} have no reply. The pages are in {out / 'pages'}.")


def _samples() -> Path:
    os.environ["CITEWELL_API_KEY"] = "simulated"
    return Path(os.environ.get("CITEWELL_SAMPLES") or sys.exit("Set CITEWELL_SAMPLES to the folder that holds news/."))


if __name__ == "__main__":
    exchange(Path(sys.argv[1]))
