"""`show`: one answer from the ledger, with its attempts. An answer that a rerun replaced can still be shown."""

from pipeline.api.opening import Where, locate
from pipeline.core.errors import InputError
from pipeline.store.ledger import Ledger, store_has_run
from pipeline.store.shown import Shown, read_shown
from pipeline.store.tables import AnswerId


def show(answer_id: str, job: Where = None, *, store: Where = None) -> Shown:
    """The answer is looked for in `store`, or else in the store of the job file `job`."""
    found, _, _ = locate(job, store)
    key = AnswerId.parse(answer_id.strip())
    if key and key.run_id in found.known_run_ids():
        if not store_has_run(found, key.run_id):
            raise InputError(f"Run {key.run_id} has no ledger. Restore {found.ledger(key.run_id)} from a backup.")
        with Ledger(found, key.run_id) as ledger:
            if shown := read_shown(ledger, key):
                return shown
    listing = found.command("sql", "SELECT answer_id FROM answers")
    raise InputError(f"{found.path} has no answer {answer_id!r}. {listing} lists ids.")
