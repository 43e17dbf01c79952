"""Time, memory and disk as the list grows, and as responses and rows take other shapes."""

import csv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Timing, citewell, report, run_list, scratch, write_list
from benchmarks.workload import SHAPES, serving

_COLUMNS = ["", "Wall s", "CPU s", "Peak MB", "Disk MB"]


def _row(name: str, timing: Timing, store: Path | None = None) -> tuple[str, ...]:
    disk = f"{sum(path.stat().st_size for path in store.rglob('*.*')) / 1e6:,.0f}" if store else ""
    return name, f"{timing.seconds:.1f}", f"{timing.cpu:.1f}", f"{timing.megabytes:.0f}", disk


def _sizes() -> Iterator[tuple[str, ...]]:
    with serving() as url:
        for count in (1000, 10_000, 100_000):
            with scratch() as folder:
                store = Path(folder, "store")
                yield _row(
                    f"{count:,} questions", run_list(write_list(Path(folder, "q.txt"), count), url, store), store
                )


def _shapes() -> Iterator[tuple[str, ...]]:
    for shape in [*list(SHAPES)[1:], "200 columns"]:
        with serving(shape if shape in SHAPES else "typical") as url:
            for count in (1000, 10_000):
                with scratch() as folder:
                    questions, store = Path(folder, "q.csv"), Path(folder, "store")
                    others = 0 if shape in SHAPES else 199
                    with questions.open("w", newline="") as file:
                        table = csv.writer(file)
                        table.writerow(["question", *(f"Column {n}" for n in range(others))])
                        table.writerows(
                            [f"Topic {n}?", *(f"cell {n * k}" for k in range(others))] for n in range(count)
                        )
                    yield _row(f"{shape}, {count:,}", run_list(questions, url, store), store)


def _million() -> Iterator[tuple[str, ...]]:
    with serving() as url, scratch() as folder:
        questions, store = write_list(Path(folder, "q.txt"), 1_000_000, refused=100), Path(folder, "store")
        yield _row("Run, in which 100 fail", run_list(questions, url, store, exits=3), store)
        yield _row("Rerun those 100, in 100 shards", citewell("rerun", "--store", store))
        yield _row("Resume with nothing to do", run_list(questions, url, store))
        yield _row("`status`", citewell("status", "--store", store))
        with questions.open("a") as file:
            file.write("What about one more?\n")
        yield _row("Run after adding a line", run_list(questions, url, store))


def main() -> None:
    report("Longer lists", _COLUMNS, _sizes())


def shapes() -> None:
    report("Other shapes", _COLUMNS, _shapes())


def million() -> None:
    report("A million questions", _COLUMNS, _million())
