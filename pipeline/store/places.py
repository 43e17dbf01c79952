"""Where a run's list, categories and digest folder are, once its store has been moved or copied.

A run's settings hold its paths together with the path that the store had at the time, so each is known relative to the
store. A copy of a store never takes the original's digest folder for its own, or it would delete those pages.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from pipeline.core.settings import RunInfo
from pipeline.store.layout import DEFAULT_STORE, Store

_NAMED_IN_VIEWS = re.compile(r"coalesce\(getvariable\('citewell_store'\), '(.*)'\);")


def kept_in(store: Store, run: RunInfo) -> RunInfo:
    """The run as it is saved: with the store's present path."""
    return replace(run, settings=replace(run.settings, store=os.path.normpath(store.path)))


def seen_from(store: Store, run: RunInfo) -> RunInfo:
    """A saved run, with its paths as they are from where the store is now."""
    job, here = run.settings, os.path.normpath(store.path)
    home = job.store or _unrecorded_home(store, run) or here
    if home == here or _same(home, here):
        return kept_in(store, run)

    def beside(path: str) -> str:
        return os.path.normpath(Path(here, os.path.relpath(path, home)))

    def to_read(path: str | None) -> str | None:
        return beside(path) if path and path != "-" and Path(beside(path)).exists() else path

    job = replace(
        job,
        store=here,
        list=to_read(job.list),
        sections=[replace(section, list=to_read(section.list)) for section in job.sections],
        categories=to_read(job.categories),
        digest=job.digest and _digest(job.digest, beside(job.digest), copied=Path(home, "store.json").exists()),
    )
    return replace(run, settings=job)


def _digest(old: str, new: str, copied: bool) -> str | None:
    """`new` is the place that is to the store what `old` was. None if the run has no folder of its own any more."""
    if _same(old, new):
        return None if copied else old
    if not copied and not Path(new).exists() and Path(old).exists():
        # The store has moved, and the folder has stayed, as a web server's would.
        return old
    return new if Path(new).parent.exists() else None


def _unrecorded_home(store: Store, run: RunInfo) -> str | None:
    """Format 1 did not record a store that was taken by default, so this looks for traces of where it was."""
    if not run.settings.digest and not run.settings.categories:
        return None
    for folder in Path(run.settings.digest or "").parents:
        if (folder / DEFAULT_STORE / "ledgers" / store.ledger(run.run_id).name).exists():
            return str(folder / DEFAULT_STORE)
    with suppress(OSError):
        if found := _NAMED_IN_VIEWS.search(os.fsdecode((store.path / "views.sql").read_bytes())):
            return found[1].replace("''", "'")
    return None


def _same(one: str, other: str) -> bool:
    try:
        return Path(one).samefile(other)
    except OSError:
        return one == other
