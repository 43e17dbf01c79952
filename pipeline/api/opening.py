"""From what a user names to a store and a run. Whatever a crash left unpublished is published first."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.core.errors import InputError, StoreError
from pipeline.core.settings import Job
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from pipeline.store.summary import Summary, find_run, find_runs, read_summaries

log = logging.getLogger("citewell")

Where = str | os.PathLike[str] | None


def open_store(path: Where, run: Where = None) -> Store:
    """A store to read, named by its folder or by a job file.

    An older store is upgraded. If that cannot be done now, as when it is read-only, it is read as it is.
    `run` is what the user named in it, and helps to explain a store that is not there.
    """
    store = Store(job.store if (job := job_file(path, None)) else path)
    if path is None and not store.path.exists():
        _ask_for_the_job_file(Path(run or "."))
    store.must_exist()
    if not store.upgraded and not store.read_only:
        try:
            ready(store)
        except (InputError, StoreError) as error:
            log.warning("%s", error)
    elif store.open_run_ids():
        _recover(store)
    return store


def _ask_for_the_job_file(named: Path) -> None:
    """A job from `init` has a store of its own, so the advice to start the default store would mislead its user."""
    if named.suffix.lower() == ".toml":
        raise InputError(f"There is no {named} in {Path.cwd()}. Check the path.")
    if os.path.isfile(job := named / "job.toml"):  # noqa: PTH113
        raise InputError(f"Name the job file in this command, so that its store is found: {job}")


def ready(store: Store) -> None:
    """Prepares a store to be written: upgrades it, publishes what a crash left unpublished, and writes views.sql."""
    from pipeline.outputs.views import write_script

    if not store.upgraded:
        from pipeline.store.migrations import upgrade_store

        upgrade_store(store)
    _recover(store)
    write_script(store)


def _recover(store: Store) -> None:
    from pipeline.store.writing import recover

    recover(store, _decide)


def _decide(ledger: Ledger) -> None:
    """The import waits until there is a run to recover, so that `status` stays quick while a run is running."""
    from pipeline.readings.asking import decide_all

    decide_all(ledger)


def job_file(run: Where, store: Where) -> Job | None:
    """The job as its file now stands, if `run` names one."""
    name = os.fspath(run or "")
    if name.lower().endswith(".toml") and (Path(name).exists() or os.sep in name):
        from pipeline.jobs.job import load_job

        return load_job(name, store=store)
    return None


def names_in(runs: Sequence[Where]) -> Sequence[Where]:
    """One name may stand in place of a list."""
    return [runs] if isinstance(runs, str | os.PathLike) else runs


def job_files(runs: Sequence[Where], store: Where) -> list[Job]:
    """The jobs of those names that are job files."""
    return [job for run in names_in(runs) if (job := job_file(run, store))]


def locate(run: Where, store: Where) -> tuple[Store, str | None, bool]:
    """The store, a name in it, and whether that came from a job file, which stands for its job in its own store."""
    if job := job_file(run, store):
        return open_store(job.store), job.run, True
    return open_store(store, run), None if run is None else os.fspath(run), False


def locate_run(run: Where, store: Where) -> tuple[Store, Summary]:
    place = locate(run, store)
    return place[0], find_run(*place)


def locate_runs(runs: Sequence[Where], store: Where, whole_jobs: bool) -> tuple[Store, list[Summary]]:
    """The named runs, or with none named all, oldest first. A job is its newest run, or with `whole_jobs` each."""
    jobs = [job_file(run, store) for run in names_in(runs)]
    # A job file names the store also for the run ids beside it.
    beside = store or next((job.store for job in jobs if job), None)
    places = [locate(run, store if job else beside) for run, job in zip(names_in(runs), jobs, strict=True)]
    if not places:
        found = open_store(store)
        return found, read_summaries(found)
    if len({found.path for found, _, _ in places}) > 1:
        raise InputError("These jobs are in different stores. Take one store at a time.")
    if whole_jobs:
        chosen = [each for found, name, _ in places for each in find_runs(found, name or "")]
    else:
        chosen = [find_run(*place) for place in places]
    return places[0][0], sorted({each.run_id: each for each in chosen}.values(), key=Summary.age_order)


@contextmanager
def writing_to(out: str | os.PathLike[str]) -> Iterator[None]:
    """Turns a failed write of an output file into one clear message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}. Check the path and the disk.") from error
