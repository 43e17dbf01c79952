"""CPU for each question beside the peers: the slope between two list sizes, so that start-up cancels out."""

import statistics
from pathlib import Path

from benchmarks.timing import Timing, measure, median, report, run_list, scratch, write_list
from benchmarks.workload import SHAPES, bodies, serving

_PEERS_PYTHON = Path(__file__).parent.parent / ".bench/peers/bin/python"
_SIZES = {
    "Citewell": (2000, 12_000),
    "lm-deluge, saving JSON Lines": (2000, 12_000),
    "lm-deluge": (2000, 12_000),
    "google-genai": (500, 3000),
    "bare aiohttp": (2000, 12_000),
}
_ROUNDS = 5


def _time(name: str, count: int, url: str) -> Timing:
    with scratch() as folder:
        questions = write_list(Path(folder, "questions.txt"), count)
        if name == "Citewell":
            return run_list(questions, url, Path(folder, "store"))
        return measure(_PEERS_PYTHON, Path(__file__).with_name("peer.py"), name, questions, url)


def main() -> None:
    slopes: dict[str, list[float]] = {name: [] for name in _SIZES}
    with serving() as url:
        one = {name: median(_time(name, 1, url) for _ in range(5)).seconds for name in _SIZES}
        # In turns, so that a slow spell of the machine meets all alike.
        for _ in range(_ROUNDS):
            for name, (few, many) in _SIZES.items():
                slopes[name].append(1000 * (_time(name, many, url).cpu - _time(name, few, url).cpu) / (many - few))
    cpu = {name: statistics.median(each) for name, each in slopes.items()}
    size = statistics.mean(map(len, bodies(SHAPES["typical"]))) / 1000
    report(
        f"Beside the peers, on responses of {size:.1f} KB",
        ["", "CPU ms a question", f"Range of {_ROUNDS}", "Times Citewell's", "One question, s"],
        (
            (
                name,
                f"{cpu[name]:.3f}",
                f"{min(each):.3f}-{max(each):.3f}",
                f"{cpu[name] / cpu['Citewell']:.2f}",
                f"{one[name]:.2f}",
            )
            for name, each in slopes.items()
        ),
    )
