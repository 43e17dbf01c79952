"""`coverage_report`: which publishers the answers cite, and which watched names they mention."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from pipeline.api.opening import Where, job_files, locate_runs, writing_to
from pipeline.core.errors import InputError


def coverage_report(
    runs: Sequence[str | PathLike[str]] = (), *, out: Where = None, categories: Where = None, store: Where = None
) -> str:
    """Returns the summary as text, and writes the HTML report to `out`. A job stands for all its runs."""
    from pipeline.outputs import coverage

    found, ordered = locate_runs(runs, store, whole_jobs=True)
    if not ordered:
        raise InputError(f"{found.path} has no runs yet. Start one with `citewell run`.")
    files = job_files(runs, store)
    figures = coverage.measure(found, ordered, Path(categories) if categories else None, files)
    if out:
        with writing_to(out):
            coverage.write_report(figures, Path(out))
    return coverage.summary_text(figures)
