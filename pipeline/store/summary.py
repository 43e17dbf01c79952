"""A run in numbers, and finding runs by name. Cheap to import and to call: `status` needs nothing else."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from pipeline.core.errors import InputError
from pipeline.core.records import STATUSES
from pipeline.core.settings import RunInfo
from pipeline.store.layout import Store, safe_name


class Spending(Struct):
    """One model's requests within a run."""

    attempts: int = 0
    billed: int = 0
    """Questions asked with search and answered with a 200."""
    searching_usd: float = 0
    """What those count against the budget."""
    cost_usd: float = 0
    """Of the requests whose price is known."""
    unpriced: int = 0
    charged_usd: float = 0
    """What counts against the budget: the cost, and a cautious figure for the unpriced."""


class Summary(Struct):
    info: RunInfo
    simulated: bool
    counts: dict[str, int]
    """Listed items by status."""
    causes: dict[str, int]
    """Listed items that are gaps, by error kind."""
    spending: dict[str, Spending]
    """By model."""
    running: bool = False

    @property
    def run_id(self) -> str:
        return self.info.run_id

    @property
    def items(self) -> int:
        return sum(self.counts.values())

    @property
    def attempts(self) -> int:
        return sum(model.attempts for model in self.spending.values())

    @property
    def cost_usd(self) -> float | None:
        """None if a model has no known price."""
        if any(model.unpriced and not model.cost_usd for model in self.spending.values()):
            return None
        return round(sum(model.cost_usd for model in self.spending.values()), 8)

    @property
    def charged_usd(self) -> float:
        return sum(model.charged_usd for model in self.spending.values())

    def age_order(self) -> tuple[date, datetime]:
        return self.info.run_date, self.info.created_at

    def as_dict(self) -> dict[str, object]:
        """The columns of the `runs` table, and more."""
        return {
            **msgspec.structs.asdict(self.info),
            "simulated": self.simulated,
            "items": self.items,
            **self.counts,
            "attempts": self.attempts,
            "cost_usd": self.cost_usd,
            "causes": self.causes,
            "running": self.running,
        }


def count_statuses(tallies: Iterable[tuple[str, str | None, int]]) -> tuple[dict[str, int], dict[str, int]]:
    counts = dict.fromkeys(reversed(STATUSES), 0)
    causes: Counter[str] = Counter()
    for status, error_kind, number in tallies:
        counts[status] += number
        if error_kind:
            causes[error_kind] += number
    return counts, dict(causes.most_common())


_decode = msgspec.json.Decoder(Summary).decode


def read_summaries(store: Store, run_ids: Iterable[str] | None = None) -> list[Summary]:
    """Oldest first. A run that is being written is counted from its ledger, the others from their last publishing."""
    unsettled = store.open_run_ids()
    summaries = []
    for run_id in store.run_ids() if run_ids is None else run_ids:
        summary = None if run_id in unsettled else _published(store.summary(run_id))
        if summary := summary or _live(store, run_id):
            summaries.append(summary)
    return sorted(summaries, key=Summary.age_order)


def _published(path: Path) -> Summary | None:
    try:
        return _decode(path.read_bytes())
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _live(store: Store, run_id: str) -> Summary | None:
    from pipeline.store.ledger import Ledger, is_running

    with Ledger(store, run_id) as ledger:
        summary = ledger.summary() if ledger.has_run() else None
    if summary:
        summary.running = is_running(store, run_id)
    return summary


def find_runs(store: Store, name: str) -> list[Summary]:
    """The run with this id and the runs of the job with this name, oldest first."""
    wanted = safe_name(name)
    # A run that has lost its ledger can still be named, and so purged.
    lost = [wanted] if store.summary(wanted).exists() else []
    alike = {run_id for run_id in store.run_ids() + lost if run_id == name or run_id.startswith(wanted)}
    found = [each for each in read_summaries(store, alike) if each.run_id in (name, wanted) or each.info.job == wanted]
    if not found:
        raise InputError(f"{store.path} has no run or job named {name!r}. {store.command('status')} lists them.")
    return found


def find_run(store: Store, name: str | None, is_job: bool = False) -> Summary:
    """The run with this id, or the newest of this job. With no name, the newest of the store's only job."""
    if name is not None:
        found = find_runs(store, name)
        return next((each for each in found if each.run_id in (name, safe_name(name)) and not is_job), found[-1])
    summaries = read_summaries(store)
    jobs = sorted({summary.info.job for summary in summaries})
    if not jobs:
        raise InputError(f"{store.path} has no runs yet. Start one with `citewell run`.")
    if len(jobs) > 1:
        raise InputError(f"{store.path} holds several jobs: {', '.join(jobs)}. Name a job or a run.")
    return summaries[-1]
