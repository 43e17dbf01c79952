"""A run in numbers, and finding runs by name. Cheap to import and to call: `status` needs nothing else."""

import logging
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from pipeline.core.errors import InputError
from pipeline.core.records import STATUSES
from pipeline.core.settings import RunInfo
from pipeline.store.layout import FORMAT, Store, safe_name, write_whole
from pipeline.store.ledger import Ledger, is_running, store_has_run
from pipeline.store.places import seen_from
from pipeline.store.readings import finding_counts, reading_counts
from pipeline.store.schema import ALL_SHARDS, CHANGED_SHARDS, tally_of

log = logging.getLogger("citewell")


class Spending(Struct):
    """A run's requests for one model's answers, or for one task's readings."""

    attempts: int = 0
    billed: int = 0
    """Questions asked with search, or readings, that got a readable reply."""
    searching_usd: float = 0
    """What those count against the budget."""
    cost_usd: float = 0
    """Of the requests whose price is known."""
    unpriced: int = 0
    """Replies whose price is not known."""
    charged_usd: float = 0
    """What counts against the budget: the cost, and a cautious figure where that is unknown."""
    unknown: int = 0
    """Requests whose cost is unknown: the unpriced, and those that may have been billed without a reply."""


class Summary(Struct):
    info: RunInfo
    simulated: bool
    counts: dict[str, int]
    """Listed items by status."""
    causes: dict[str, int]
    """Listed items that are gaps, by error kind."""
    spending: dict[str, Spending]
    """By model, without the readings."""
    running: bool = False
    reading_spending: dict[str, Spending] = {}
    """By task."""
    readings: dict[str, dict[str, int]] = {}
    """The current readings by task, then by status: `pending`, `done` or `failed`. A count of 0 is left out."""
    findings: dict[str, dict[str, int]] = {}
    """Answers by wanted name, then by `sourced`, `doubtful` or `missing`."""
    answered_from: datetime | None = None
    """When the oldest and the newest of the listed items' answers were asked for."""
    answered_until: datetime | None = None
    shards: int = 0
    """How many files each of the run's tables has, apart from `runs` and `stories`."""

    @property
    def run_id(self) -> str:
        return self.info.run_id

    @property
    def items(self) -> int:
        return sum(self.counts.values())

    def _all_spending(self) -> list[Spending]:
        return [*self.spending.values(), *self.reading_spending.values()]

    @property
    def attempts(self) -> int:
        return sum(each.attempts for each in self._all_spending())

    @property
    def cost_usd(self) -> float | None:
        """The known cost. None if a model has no known price, or if all that may have been billed is unknown."""
        parts = self._all_spending()
        known = sum(each.cost_usd for each in parts)
        if any((each.unpriced and not each.cost_usd) or (each.unknown and not known) for each in parts):
            return None
        return round(known, 8)

    @property
    def charged_usd(self) -> float:
        return sum(each.charged_usd for each in self._all_spending())

    @property
    def maybe_billed_usd(self) -> float:
        """What the budget counts beyond the known cost."""
        return round(sum(max(each.charged_usd - each.cost_usd, 0) for each in self._all_spending()), 8)

    def age_order(self) -> tuple[date, datetime]:
        return age_of(self.info)

    def as_dict(self) -> dict[str, object]:
        """The columns of the `runs` table, and more."""
        return {
            **msgspec.structs.asdict(self.info),
            "simulated": self.simulated,
            "items": self.items,
            **self.counts,
            "attempts": self.attempts,
            "cost_usd": self.cost_usd,
            "maybe_billed_usd": self.maybe_billed_usd,
            "causes": self.causes,
            "readings": self.readings,
            "findings": self.findings,
            "answered_from": self.answered_from,
            "answered_until": self.answered_until,
            "running": self.running,
        }


def age_of(run: RunInfo) -> tuple[date, datetime]:
    """Orders runs, oldest first. A period's run counts from the day on which it was made, or else from its last day."""
    day = run.run_date
    if every := run.settings.every:
        last = day + timedelta(6) if every == "week" else (day + timedelta(31)).replace(day=1) - timedelta(1)
        day = min(last, run.created_at.astimezone(ZoneInfo(run.timezone)).date())
    return day, run.created_at


def count_statuses(tallies: Iterable[tuple[str, str | None, int]]) -> tuple[dict[str, int], dict[str, int]]:
    counts = dict.fromkeys(reversed(STATUSES), 0)
    causes: Counter[str] = Counter()
    for status, error_kind, number in tallies:
        counts[status] += number
        if error_kind:
            causes[error_kind] += number
    return counts, dict(causes.most_common())


class _Tally(Spending, array_like=True, kw_only=True):
    """A row of the ledger's `tallies`."""

    shard: int
    engine: int
    listed: bool
    status: str
    error_kind: str | None
    task: str | None
    items: int
    answered_from: float | None
    answered_until: float | None


def summarize(ledger: Ledger) -> Summary:
    """The run as its ledger has it now, whether or not that has been published."""
    upgraded = ledger.format == FORMAT
    # The tallies of a shard that has changed are out of date, so that shard is counted afresh.
    tallies = f"SELECT * FROM tallies WHERE shard NOT IN ({CHANGED_SHARDS}) UNION ALL {tally_of(CHANGED_SHARDS)}"
    rows = ledger.named(_Tally, tallies if upgraded else tally_of(ALL_SHARDS))
    listed = [row for row in rows if row.listed]
    counts, causes = count_statuses((row.status, row.error_kind, row.items) for row in listed)
    summary = Summary(ledger.info(), bool(ledger.store.simulated), counts, causes, {})
    engines = ledger.engines()
    for row in rows:
        name, group = (
            (row.task, summary.reading_spending) if row.task else (engines[row.engine].label, summary.spending)
        )
        total = group.setdefault(name, Spending())
        for field in Spending.__struct_fields__:
            setattr(total, field, getattr(total, field) + getattr(row, field))
    if times := [time for row in listed for time in (row.answered_from, row.answered_until) if time]:
        summary.answered_from = datetime.fromtimestamp(min(times), UTC)
        summary.answered_until = datetime.fromtimestamp(max(times), UTC)
    if upgraded:
        summary.readings, summary.findings = reading_counts(ledger.db), finding_counts(ledger.db)
    summary.shards = max((row.shard + 1 for row in rows), default=0)
    return summary


_decode = msgspec.json.Decoder(Summary).decode


def read_summaries(store: Store, run_ids: Iterable[str] | None = None) -> list[Summary]:
    """Oldest first. A run that is being written, or has an older format, is counted from its ledger."""
    unsettled = store.open_run_ids() if store.upgraded else store.run_ids()
    summaries = []
    for run_id in store.run_ids() if run_ids is None else run_ids:
        summary = None if run_id in unsettled else published(store, run_id)
        if summary := summary or _live(store, run_id):
            summaries.append(summary)
    return sorted(summaries, key=Summary.age_order)


def published(store: Store, run_id: str) -> Summary | None:
    try:
        summary = _decode(store.summary(run_id).read_bytes())
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None
    summary.info = seen_from(store, summary.info)
    return summary


def save_published(store: Store, summary: Summary) -> None:
    write_whole(store.summary(summary.run_id), msgspec.json.encode(summary))


def _live(store: Store, run_id: str) -> Summary | None:
    """A ledger that cannot be read is named, and stops no command that is about other runs."""
    try:
        if not store_has_run(store, run_id):
            return published(store, run_id)
        with Ledger(store, run_id) as ledger:
            summary = summarize(ledger)
    except Exception as error:
        log.warning("Run %s cannot be counted from its ledger. %s", run_id, error)
        return published(store, run_id)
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
