"""What the requests still to send are likely to cost.

An estimate rests on past requests only if they are like the coming ones: this run's, else its job's, else those of
other jobs with the same settings. With none, it prices a typical request.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipeline.core.records import ANSWERED, Reply
from pipeline.core.settings import IDENTITY, Engine, Job, RunInfo
from pipeline.core.text import counted, dollars
from pipeline.providers.prices import Prices
from pipeline.store.layout import Store
from pipeline.store.summary import Spending, Summary, read_summaries

_RUNS_CONSULTED = 14
_TYPICAL_JUDGING = Reply([], input_tokens=3000, output_tokens=400)


@dataclass
class Estimate:
    model: str
    items: int
    each_usd: float
    basis: str
    own_answers: int = 0
    """How many of this run's own answers it rests on."""
    priced: bool = True
    unit: str = "item"
    """`item`, or `reading`."""


class Estimator:
    def __init__(self, store: Store, run: RunInfo, own: Summary | None) -> None:
        """`own` is the run as it stood before `run` gave it new settings, if it existed."""
        self._run, self._job, self._own = run, run.settings, own
        newest = sorted(store.run_ids(), key=lambda run_id: store.ledger(run_id).stat().st_mtime)[-_RUNS_CONSULTED:]
        self._others = read_summaries(store, [run_id for run_id in newest if run_id != run.run_id])

    def answers(self, engine: Engine, count: int) -> Estimate:
        def spending(past: Summary) -> list[Spending]:
            alike = _answer_shape(past.info, engine) == _answer_shape(self._run, engine)
            return [past.spending[engine.label]] if alike and engine.label in past.spending else []

        prices = Prices(engine.model, self._job.prices, engine.service_tier)
        typical = Estimate(engine.label, count, prices.typical(), "typical answers", priced=prices.price() is not None)
        return self._from_history(typical, "answer", spending)

    def readings(self, reader: Engine, new_answers: int, chosen: int) -> Estimate:
        """For the coming answers, and for those that the run has and that lack a reading.

        `chosen` is how many items are asked about, answered or not. No other gets an `extract` reading.
        """

        def spending(past: Summary) -> list[Spending]:
            return list(past.reading_spending.values()) if self._reads_alike(past) else []

        tasks, names = {}, len(self._job.extract)
        if self._run.window_end:
            tasks["judge"] = _TYPICAL_JUDGING
        if names:
            tasks["extract"] = Reply([], input_tokens=1500 + 100 * names, output_tokens=40 * names)
        counts = {task: new_answers + self._unread(task) for task in tasks}
        if names:
            counts["extract"] = min(counts["extract"], chosen)
        count = sum(counts.values()) + bool(new_answers and "judge" in tasks)
        prices = Prices(reader.model, self._job.prices, reader.service_tier)
        each = sum(prices.cost(reply)[1] for reply in tasks.values()) / len(tasks)
        priced = prices.price() is not None
        typical = Estimate(reader.label, count, each, "typical readings", priced=priced, unit="reading")
        return self._from_history(typical, "reading", spending)

    def _unread(self, task: str) -> int:
        if not (own := self._own):
            return 0
        known = own.readings.get(task, {})
        if task == "judge" or self._reads_alike(own):
            return known.get("pending", 0) + known.get("failed", 0)
        return sum(own.counts[status] for status in ANSWERED)

    def _reads_alike(self, past: Summary) -> bool:
        return _reading_shape(past.info) == _reading_shape(self._run)

    def _from_history(self, found: Estimate, noun: str, spending: Callable[[Summary], list[Spending]]) -> Estimate:
        of_job = [each for each in self._others if each.info.job == self._run.job]
        for where, runs in (("run", [self._own] if self._own else []), ("job", of_job), ("store", self._others)):
            past = [part for each in runs for part in spending(each)]
            if billed := sum(part.billed for part in past):
                found.each_usd = sum(part.searching_usd for part in past) / billed
                found.basis = f"{counted(billed, noun)} in this {where}"
                found.own_answers = billed if where == "run" else 0
                found.priced = found.priced or not any(part.unpriced for part in past)
                break
        return found


def _answer_shape(run: RunInfo, engine: Engine) -> list[object]:
    """All that makes one model's answers longer, shorter or dearer in one run than in another."""
    job = run.settings
    tables = [each for each in job.model if not isinstance(each, str) and each.name.endswith(engine.model)]
    settings = [getattr(each, name) for each in (job, *tables) for name in (*IDENTITY, "service_tier")]
    return [*settings, job.prices, run.window_end is None, bool(job.extract)]


def _reading_shape(run: RunInfo) -> list[object]:
    job = run.settings
    return [job.model if job.reader is True else job.reader, job.extract, run.window_end is None]


def describe(estimates: Sequence[Estimate], job: Job, own: Summary | None) -> list[str]:
    lines = [
        f"{counted(each.items, each.unit)} for {each.model}: about {dollars(each.items * each.each_usd)} "
        f"at list price, going by {each.basis}."
        for each in estimates
    ]
    lines += [
        f"{model} has no known price. Unless it reports its cost, the budget counts it at the highest "
        "known price. The job's [prices] table can set it."
        for model in dict.fromkeys(each.model for each in estimates if not each.priced)
    ]
    total = sum(each.items * each.each_usd for each in estimates)
    room = max(job.budget - (own.charged_usd if own else 0), 0)
    if total > room:
        first = estimates[0].unit
        reached = int(sum(each.items for each in estimates if each.unit == first) * room / total)
        when = f", after about {counted(reached, first)}" if reached else ""
        lines.append(f"The budget of {dollars(job.budget)} will cut the run short{when}. Raise it with --budget.")
    return lines
