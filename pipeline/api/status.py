"""`status`: a store's runs in numbers."""

from pipeline.api.opening import Where, locate_runs
from pipeline.store.summary import Summary


def status(run: Where = None, *, store: Where = None) -> list[Summary]:
    """That run, or else every run, oldest first. It also counts what a running run has not published yet."""
    return locate_runs([run] if run else [], store, whole_jobs=False)[1]
