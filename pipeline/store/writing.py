"""Who may write a run, and catching up after a crash. A run is marked open until its tables match its ledger."""

import logging
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pipeline.core.errors import CitewellError, InputError
from pipeline.store.layout import Store, sync
from pipeline.store.ledger import Ledger, store_has_run, try_lock

log = logging.getLogger("citewell")


@contextmanager
def locked(store: Store, run_id: str) -> Iterator[None]:
    """Refuses at once if the run is running, but waits for a command that is only repairing its tables."""
    with ExitStack() as held:
        with store.writing():
            # `status` holds this lock for an instant to see whether the run is running.
            lock = try_lock(store, f"{run_id}.run", 0.2)
            if lock is None:
                raise InputError(f"Run {run_id} is already running. {store.command('status')} shows how far it is.")
            held.callback(lock.release)
            held.enter_context(store.lock(f"{run_id}.write"))
        yield


@contextmanager
def writable(store: Store, run_id: str) -> Iterator[Ledger]:
    """The ledger, for the holder of the run's write lock."""
    with store.writing():
        if store.parts("answers", run_id) and not store_has_run(store, run_id):
            raise InputError(
                f"Run {run_id} has tables but no ledger, so its answers would be paid for again and overwritten. "
                f"Restore {store.ledger(run_id)}, purge the run, or use --run NEW."
            )
        marker = store.work("open") / run_id
        was_open = marker.exists()
        marker.touch()
        sync(marker.parent)
        with Ledger(store, run_id) as ledger:
            ledger.prepare_to_write()
            try:
                yield ledger
            except InputError:
                # Refused before anything was changed.
                if not was_open:
                    _settle(ledger)
                raise
            _settle(ledger)


def _settle(ledger: Ledger) -> None:
    store, run_id = ledger.store, ledger.run_id
    if not ledger.has_run():
        ledger.db.close()
        store.ledger(run_id).unlink()
    elif ledger.stale_shards():
        return
    shutil.rmtree(store.work("staging", run_id))
    (store.work("open") / run_id).unlink()


def _republish(store: Store, run_id: str) -> None:
    from pipeline.store.publish import Publisher

    with writable(store, run_id) as ledger:
        if ledger.has_run():
            publisher = Publisher(store, run_id)
            publisher.publish_all(ledger)
            publisher.close()


def recover(store: Store) -> None:
    """Publishes what dead processes committed. A failure is reported, and does not stop the command that called."""
    for run_id in store.open_run_ids():
        try:
            if lock := try_lock(store, f"{run_id}.write"):
                try:
                    _republish(store, run_id)
                finally:
                    lock.release()
        except (CitewellError, OSError, sqlite3.Error) as error:
            log.warning("The tables of %s are behind its ledger. %s", run_id, error)
