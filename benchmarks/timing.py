"""Timing whole processes, and printing the results as Markdown."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

# No real key reaches a benchmark, and bytecode is cached as it is for users.
_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.upper().endswith(("_API_KEY", "_PROXY", "DONTWRITEBYTECODE"))
} | {"CITEWELL_API_KEY": "simulated"}
# A child's peak memory starts at its parent's size, so a small process starts it and reports.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, 1, 0)])
_, status, usage = os.wait4(pid, 0)
seconds = time.perf_counter() - started
print(os.waitstatus_to_exitcode(status), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Timing(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def measure(*command: object, exits: int = 0) -> Timing:
    arguments = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(arguments, env=_ENVIRONMENT, capture_output=True, text=True, check=True)
    code, seconds, cpu, peak = map(float, done.stdout.split())
    if code != exits:
        raise RuntimeError(f"{command} exited with {code:.0f}: {done.stderr[-2000:]}")
    return Timing(seconds, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10))


def citewell(*arguments: object, exits: int = 0) -> Timing:
    return measure(sys.executable, "-m", "pipeline", *arguments, exits=exits)


def run_list(questions: Path, url: str, store: Path, *more: object, exits: int = 0) -> Timing:
    options = ("--base-url", url, "--store", store, "--concurrency", 64, "--budget", 1e6)
    return citewell("run", questions, *options, *more, exits=exits)


def median(timings: Iterable[Timing]) -> Timing:
    return Timing(*(sorted(column)[len(column) // 2] for column in zip(*timings, strict=True)))


def write_list(path: Path, count: int, refused: int = 0) -> Path:
    every = count // refused if refused else count + 1
    with path.open("w", encoding="utf-8") as file:
        for n in range(1, count + 1):
            file.write(f"{'Refuse' if n % every == 0 else 'What'} is the latest on topic number {n} of {count}?\n")
    return path


def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="citewell-bench-")


def report(title: str, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n## {title} ({time.strftime('%H:%M')})\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
