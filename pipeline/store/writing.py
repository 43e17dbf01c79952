"""Who may write a run, and repairing its tables. A run is marked open until its tables match its ledger."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pipeline.core.errors import InputError, StoreError
from pipeline.store.layout import FORMAT, Store
from pipeline.store.ledger import Ledger, is_running, store_has_run, try_lock
from pipeline.store.parts import groups, unsound
from pipeline.store.tables import NEWER_TABLES, TABLES

log = logging.getLogger("citewell")

Decide = Callable[[Ledger], object]
"""Saves in a ledger what follows from its stored readings."""


@contextmanager
def locked(store: Store, run_id: str) -> Iterator[None]:
    """Refuses at once if the run is running, but waits for a command that is only repairing its tables."""
    with ExitStack() as held:
        with store.writing():
            # The short wait is for `status`, which takes this lock for an instant to see whether the run is running.
            lock = try_lock(store, f"{run_id}.run", 0.2)
            if lock is None:
                raise InputError(f"Run {run_id} is already running. {store.command('status')} shows how far it is.")
            held.callback(lock.release)
            held.enter_context(store.lock(f"{run_id}.write"))
        yield


@contextmanager
def writable(store: Store, run_id: str) -> Iterator[Ledger]:
    """The ledger, for the holder of the run's write lock."""
    if not store.upgraded:
        raise StoreError(f"{store.path} has an older format, and cannot be changed until it has been upgraded.")
    with store.writing():
        if store.parts("answers", run_id) and not store_has_run(store, run_id):
            raise InputError(
                f"Run {run_id} has tables but no ledger, so its answers would be paid for again and overwritten. "
                f"Restore {store.ledger(run_id)}, purge the run, or use --run NEW."
            )
        was_open = store.is_open(run_id)
        store.mark_open(run_id)
        with Ledger(store, run_id) as ledger:
            ledger.prepare_to_write()
            if ledger.format < FORMAT:
                # This ledger was restored from a backup that was made before the store was upgraded.
                from pipeline.store.migrations import upgrade_ledger

                ledger.mark_all_stale()
                upgrade_ledger(ledger)
            try:
                yield ledger
            except InputError:
                # Bad input is refused before anything changes, so tables that matched the ledger still do.
                if not was_open:
                    _close(ledger)
                raise
            _close(ledger)


def _close(ledger: Ledger) -> None:
    """Takes away the run's open mark, unless its tables are still behind."""
    store, run_id = ledger.store, ledger.run_id
    if not ledger.has_run():
        ledger.db.close()
        store.ledger(run_id).unlink()
    elif ledger.stale_shards():
        return
    shutil.rmtree(store.work("staging", run_id))
    (store.work("open") / run_id).unlink()


@contextmanager
def _repairing(store: Store, run_id: str) -> Iterator[bool]:
    """Takes the run's write lock, waiting for another command's repair. Gives False at once if the run is running."""
    while not (lock := try_lock(store, f"{run_id}.write", 0.02)):
        if is_running(store, run_id):
            yield False
            return
    try:
        yield True
    finally:
        lock.release()


def _republish(store: Store, run_id: str, decide: Decide | None = None) -> None:
    from pipeline.store.publish import Publisher

    with writable(store, run_id) as ledger:
        if ledger.has_run():
            if decide:
                decide(ledger)
            Publisher(store, run_id).publish_all(ledger)


def recover(store: Store, decide: Decide | None = None) -> None:
    """Publishes what dead processes committed. Whatever goes wrong is reported, and stays within its run."""
    for run_id in store.open_run_ids():
        try:
            with store.writing(), _repairing(store, run_id) as ours:
                if ours and store.is_open(run_id):
                    _republish(store, run_id, decide)
        except Exception as error:
            log.warning("The tables of %s are behind its ledger. %s", run_id, error)


def mend(store: Store, run_ids: Iterable[str]) -> None:
    """Publishes again these runs' files that are missing or damaged. Raises InputError if it cannot."""
    for run_id in run_ids:
        if not _unsound(store, run_id):
            continue
        cause = "The run is being written. Try again when it has ended."
        try:
            with store.writing(), _repairing(store, run_id) as ours:
                if ours and (parts := _unsound(store, run_id)):
                    cause = f"{store.command('rebuild', run_id)} writes it again from the ledger."
                    # If the run is still open, `recover` has just failed to publish it, and has said why.
                    if not store.is_open(run_id):
                        log.warning("%s is missing or damaged. Publishing it again from the ledger.", parts[0])
                        _republish(store, run_id)
        except Exception as error:
            cause = str(error)
        with ExitStack() as held:
            # Without the lock, a shard that a run is renaming into place would look damaged.
            with suppress(OSError):
                held.enter_context(store.lock("publish"))
            if parts := _unsound(store, run_id):
                raise InputError(f"{parts[0]} is missing or damaged, and cannot be published again now. {cause}")


def _unsound(store: Store, run_id: str) -> list[str]:
    parts = [part for group in groups(store, run_id) for part in unsound(store, run_id, group)]
    if parts and not store.upgraded:
        return [part for part in parts if Path(part).parts[-3] not in NEWER_TABLES]
    return parts


def erase(store: Store, run_id: str) -> None:
    """Deletes a run. The ledger goes last, so a run whose purge was cut short can still be named and purged."""
    with locked(store, run_id), store.writing(), store.lock("publish"):
        store.sweep_snapshots()
        folders = [store.table(table, run_id) for table in reversed(TABLES)]
        for folder in (*folders, store.work("staging") / run_id, store.work("checksums") / run_id):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
        (store.work("open") / run_id).unlink(missing_ok=True)
        for suffix in ("json", "sent", "sqlite", "sqlite-wal", "sqlite-shm"):
            store.ledger(run_id).with_name(f"{run_id}.{suffix}").unlink(missing_ok=True)
