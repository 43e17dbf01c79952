"""`export` in each format, on runs of two sizes, to show its speed and that its memory does not grow with the run."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import citewell, median, report, run_list, scratch, write_list
from benchmarks.workload import serving


def _rows(folder: Path, url: str) -> Iterator[tuple[str, ...]]:
    for count in (20_000, 100_000):
        store = folder / f"store-{count}"
        run_list(write_list(folder / "questions.txt", count), url, store)
        for suffix in (".csv", ".jsonl", ".parquet", ".xlsx"):
            out = folder / f"export{suffix}"
            times = 1 if suffix == ".xlsx" else 3
            seconds, cpu, peak = median(citewell("export", "--out", out, "--store", store) for _ in range(times))
            yield f"{count:,}", suffix, f"{seconds:.2f}", f"{cpu:.2f}", f"{peak:.0f}", f"{out.stat().st_size >> 20}"
            out.unlink()


def main() -> None:
    with serving() as url, scratch() as folder:
        report("Export", ["Rows", "Format", "Seconds", "CPU seconds", "Peak MB", "File MB"], _rows(Path(folder), url))


if __name__ == "__main__":
    main()
