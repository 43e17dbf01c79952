"""`python -m benchmarks parsing`: the CPU time of reading a reply, and how it grows with a repetitive body's size."""

import time

from benchmarks.timing import report
from benchmarks.workload import SHAPES, bodies
from pipeline.providers import provider
from tests.replies import encoded, repeating

_REPEATS = 5000


def seconds(name: str, responses: list[bytes]) -> float:
    """For one response, in the fastest of three rounds."""
    read, rounds = provider(name).read, []
    for _ in range(3):
        started = time.process_time()
        for body in responses:
            read(body)
        rounds.append(time.process_time() - started)
    return min(rounds) / len(responses)


def main() -> None:
    usual = ((title, seconds("gemini", bodies(shape._replace(bodies=200)))) for title, shape in SHAPES.items())
    report("Reading a reply", ["Shape", "CPU"], ((title, f"{each * 1e6:.0f} µs") for title, each in usual))
    rows = []
    for (title, name, small), (_, _, large) in zip(repeating(_REPEATS), repeating(4 * _REPEATS), strict=True):
        first, second = seconds(name, [encoded(small)]), seconds(name, [large := encoded(large)])
        rows.append((title, f"{len(large) / 1e6:.1f} MB", f"{second:.2f} s", f"{second / first:.1f}"))
    report("Repetitive bodies", ["What repeats", "Size", "CPU", "Times that of a quarter the size"], rows)
