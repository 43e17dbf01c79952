"""Reading a store: its runs' status, and the files made from it. `run` is a run id, a job's name or a job file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from pipeline.errors import InputError
from pipeline.opening import Where, job_file, locate_run, locate_runs, names_in
from pipeline.store.summary import Summary


def status(run: Where = None, *, store: Where = None) -> list[Summary]:
    """That run, or else every run, oldest first. It also counts what a running run has not published yet."""
    return locate_runs([run] if run else [], store, whole_jobs=False)[1]


def write_digest(run: Where = None, *, out: Where = None, store: Where = None) -> Path:
    """Writes the digest into `out`, or else the job's digest folder, and returns the run's page."""
    from pipeline import digest

    found, summary = locate_run(run, store)
    # A job file may have gained the key since the run.
    folder = out or (job_file(run, store) or summary.info.settings).digest
    if folder is None:
        raise InputError(f"Job {summary.info.job} has no digest folder. Name one with --out DIR.")
    with _writing(folder):
        return digest.write_digest(found, summary, Path(folder))


def export_run(run: Where = None, *, out: str | PathLike[str], store: Where = None) -> int:
    """Writes the list's rows with their answers, as .csv, .xlsx, .jsonl or .parquet, and returns their number."""
    from pipeline.export import export

    found, summary = locate_run(run, store)
    with _writing(out):
        return export(found, summary, Path(out))


def coverage_report(
    runs: Sequence[str | PathLike[str]] = (), *, out: Where = None, categories: Where = None, store: Where = None
) -> str:
    """Returns the summary as text, and writes the HTML report to `out`. A job stands for all its runs."""
    from pipeline import coverage

    found, ordered = locate_runs(runs, store, whole_jobs=True)
    if not ordered:
        raise InputError(f"{found.path} has no runs yet. Start one with `citewell run`.")
    for job in filter(None, (job_file(run, store) for run in names_in(runs))):
        for summary in ordered:
            if summary.info.job == job.run:
                summary.info.settings.categories = job.categories
    figures = coverage.measure(found, ordered, Path(categories) if categories else None)
    if out:
        with _writing(out):
            coverage.write_report(figures, Path(out))
    return coverage.summary_text(figures)


@contextmanager
def _writing(out: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}. Check the path and the disk.") from error
