"""What the items still to ask are likely to cost: from this run, else from the store's other runs, else list prices."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.core.settings import Engine, Job
from pipeline.core.text import counted, dollars
from pipeline.providers.prices import Prices
from pipeline.store.layout import Store
from pipeline.store.summary import Summary, read_summaries

_RUNS_CONSULTED = 14


@dataclass
class Estimate:
    model: str
    items: int
    each_usd: float
    basis: str
    own_answers: int = 0
    """How many of this run's own answers it rests on."""
    priced: bool = True


def estimate(store: Store, job: Job, own: Summary | None, items: Sequence[tuple[Engine, int]]) -> list[Estimate]:
    newest = sorted(store.run_ids(), key=lambda run_id: store.ledger(run_id).stat().st_mtime)[-_RUNS_CONSULTED:]
    others = read_summaries(store, [run_id for run_id in newest if not own or run_id != own.run_id])
    estimates = []
    for engine, count in items:
        prices = Prices(engine.model, job.prices, engine.service_tier)
        found = Estimate(engine.label, count, prices.typical(), "typical answers", priced=prices.price() is not None)
        for summaries in (others, [own] if own else []):
            spending = [each.spending[engine.label] for each in summaries if engine.label in each.spending]
            if billed := sum(each.billed for each in spending):
                found.each_usd = sum(each.searching_usd for each in spending) / billed
                found.basis = f"{counted(billed, 'answer')} in this store"
                found.own_answers = 0 if summaries is others else billed
                found.priced = not any(each.unpriced for each in spending) or found.priced
        estimates.append(found)
    return estimates


def describe(estimates: Sequence[Estimate], budget: float, own: Summary | None) -> list[str]:
    lines = []
    for each in estimates:
        lines.append(
            f"{counted(each.items, 'item')} for {each.model}: about {dollars(each.items * each.each_usd)} "
            f"at list price, going by {each.basis}."
        )
        if not each.priced:
            lines.append(
                f"{each.model} has no known price. Unless it reports its cost, the budget counts it at the highest "
                "known price. The job's [prices] table can set it."
            )
    total, room = (
        sum(each.items * each.each_usd for each in estimates),
        max(budget - (own.charged_usd if own else 0), 0),
    )
    if total > room:
        reached = int(sum(each.items for each in estimates) * room / total)
        lines.append(
            f"The budget of {dollars(budget)} will cut the run short, after about {counted(reached, 'item')}. "
            "Raise it with --budget."
        )
    return lines
