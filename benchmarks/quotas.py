"""Quotas and faults in real time: the command, as a process, against a simulator that tells it nothing in advance."""

import asyncio
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import citewell, report, scratch, write_list
from pipeline.simulator import Scenario, Simulator


class Case(NamedTuple):
    name: str
    items: int
    scenario: Scenario
    shortest: float | None = None
    options: Sequence[object] = ("--budget", 1000)
    exits: int = 0


def _minutes(items: int, rpm: int, latency: float) -> float:
    return 60 * (math.ceil(items / rpm) - 1) + latency


def _cases() -> list[Case]:
    told = ("--budget", 1000, "--rpm", 300)
    bare = Scenario(1, rpm=300, sliding=True, explained=False)
    return [
        Case("300 a minute, fixed window", 400, Scenario(1, rpm=300), _minutes(400, 300, 1)),
        Case("300 a minute, sliding window", 400, Scenario(1, rpm=300, sliding=True), _minutes(400, 300, 1)),
        Case("The same, with unexplained 429s", 400, bare, _minutes(400, 300, 1)),
        Case("The same, told `--rpm 300`", 400, Scenario(1, rpm=300, sliding=True), _minutes(400, 300, 1), told),
        Case("Gateway that serves 12 at a time", 600, Scenario(1, capacity=12), 600 / 12),
        Case("40% of early tries fail", 400, Scenario(0.5, fault_rate=0.4), None, ("--budget", 1000, "--timeout", 5)),
        Case("Search down", 400, Scenario(0.5, search_quota=0), exits=3),
        Case("Search down", 2000, Scenario(0.5, search_quota=0), exits=4),
        Case("$20 budget at $0.28 an answer", 400, Scenario(0.5, queries=20), None, ("--budget", 20), exits=4),
    ]


async def _run(case: Case, number: int) -> tuple[object, ...]:
    # The cases mostly wait, so they run side by side; only their start-ups are kept apart.
    await asyncio.sleep(2 * number)
    with scratch() as folder:
        questions, store = write_list(Path(folder, "q.txt"), case.items), Path(folder, "store")
        async with Simulator(case.scenario) as simulator:
            arguments = ("run", questions, "--base-url", simulator.url, "--store", store, *case.options)
            seconds = (await asyncio.to_thread(citewell, *arguments, exits=case.exits)).seconds
        summary = json.loads((store / "ledgers/q.json").read_bytes())
    result = ", ".join(f"{count:,} {status}" for status, count in summary["counts"].items() if count)
    spent = sum(each["cost_usd"] for each in summary["spending"].values())
    refused = sum(seen.outcome in ("rate_limit", "throttled") for seen in simulator.requests)
    ratio = f"{seconds / case.shortest:.2f}" if case.shortest else ""
    return case.name, f"{case.items:,}", result, case.exits, f"{seconds:.1f}", ratio, refused, f"${spent:.2f}"


async def _all() -> list[tuple[object, ...]]:
    from concurrent.futures import ThreadPoolExecutor

    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(len(_cases())))
    return await asyncio.gather(*(_run(case, number) for number, case in enumerate(_cases())))


def main() -> None:
    names = ["Service", "Items", "Result", "Exit", "Seconds", "Times the shortest", "Refused", "Cost"]
    report("Quotas and faults", names, asyncio.run(_all()))
