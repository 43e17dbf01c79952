"""`purge`: deleting runs by name or by age. It refuses a run that is running."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from pipeline.api.opening import Where, locate_runs, writing_to
from pipeline.core.errors import InputError
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger, store_has_run
from pipeline.store.summary import Summary
from pipeline.store.writing import erase, locked


def purge(runs: Sequence[Where] = (), *, older_than: int | None = None, store: Where = None) -> list[Summary]:
    """Deletes runs with their ledgers, tables and digest pages, and returns what they were.

    With `older_than` days it deletes only those that old, and a job then stands for all its runs.
    """
    doomed = plan_purge(runs, older_than, store)
    doomed.delete()
    return doomed.summaries


@dataclass
class Purge:
    store: Store
    summaries: list[Summary]

    def delete(self) -> None:
        """The pages go before their runs, because only a run knows its folder. After a kill, it can be given again."""
        pages: dict[str, list[str]] = {}
        for summary in self.summaries:
            # This refuses a running run or a read-only store before anything has been deleted.
            with locked(self.store, summary.run_id):
                if folder := summary.info.settings.digest:
                    pages.setdefault(folder, []).append(summary.run_id)
        for folder, run_ids in pages.items():
            from pipeline.outputs.digest import remove_pages

            with writing_to(folder):
                remove_pages(self.store, run_ids, Path(folder))
        for summary in self.summaries:
            erase(self.store, summary.run_id)


def plan_purge(runs: Sequence[Where], older_than: int | None, store: Where) -> Purge:
    if older_than is not None and not 0 <= older_than <= 36_500:
        raise InputError("--older-than takes a number of days from 0 to 36,500.")
    if older_than is None:
        if not runs:
            raise InputError("Name the runs to delete, or give --older-than DAYS.")
        return Purge(*locate_runs(runs, store, whole_jobs=False))
    found, summaries = locate_runs(runs, store, whole_jobs=True)
    cutoff = datetime.now(UTC).date() - timedelta(older_than)
    return Purge(found, [each for each in summaries if each.info.run_date < cutoff and _last_day(found, each) < cutoff])


def _last_day(store: Store, summary: Summary) -> date:
    """The day from which a run's age counts. One that is not daily may grow for months, so its last request counts."""
    if summary.info.settings.daily:
        return summary.info.run_date
    # A damaged ledger must not stop the other runs from being purged.
    with suppress(InputError):
        if store_has_run(store, summary.run_id):
            with Ledger(store, summary.run_id) as ledger:
                return (datetime.now(UTC) - timedelta(seconds=min(ledger.recent_ages(1), default=1e9))).date()
    return summary.answered_until.date() if summary.answered_until else summary.info.run_date
