"""From what a user names to a store and a run. Whatever a crash left unpublished is published first."""

import os
from pathlib import Path

from pipeline.store.layout import Store
from pipeline.store.summary import Summary, find_run

Where = str | os.PathLike[str] | None


def open_store(path: Where) -> Store:
    store = Store(path).must_exist()
    if store.open_run_ids():
        from pipeline.store.publish import recover

        recover(store)
    return store


def locate(run: Where, store: Where) -> tuple[Store, str | None]:
    """The store, and the name of a run or job in it. A job file stands for its job, in its own store."""
    name = None if run is None else os.fspath(run)
    if name and name.lower().endswith(".toml") and (Path(name).exists() or os.sep in name):
        from pipeline.job import load_job

        job = load_job(name, store=store)
        store, name = job.store, job.run
    return open_store(store), name


def locate_run(run: Where, store: Where) -> tuple[Store, Summary]:
    found, name = locate(run, store)
    return found, find_run(found, name)
