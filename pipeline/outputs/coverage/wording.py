"""Figures in words, the same for the terminal and the page. Rounding never turns "some" into none or all."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from pipeline.core.text import counted, dollars
from pipeline.outputs.coverage.figures import Change, Footing, JobCoverage, Model

SIMULATED = "Simulated: these answers and sources come from Citewell's simulator, not from a real model or the web."
SPAN_CAVEAT = (
    "Span coverage says what the model attributed to a source, not that it is true.\n"
    "Providers mark spans in different ways, so it does not compare them."
)
UNDEFINED = "n/a"


def percent(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if 0 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 - 1e-9 else f"{value:.1%}"


def decimal(value: float | None, places: int = 2) -> str:
    return UNDEFINED if value is None else f"{value:.{places}f}"


def mean(value: float) -> str:
    return f"{round(value, 1):g}"


def scope(job: JobCoverage) -> str:
    if len(job.run_ids) == 1:
        return f"Run {job.run_ids[0]}, {job.last_day}"
    return f"{counted(len(job.run_ids), 'run')} taken together, {job.first_day} to {job.last_day}"


def headline(job: JobCoverage) -> str:
    """For a job that has top domains."""
    grounded, answered = sum(m.counts["grounded"] for m in job.models), sum(m.answered for m in job.models)
    leaders = ", ".join(list(job.top_domains)[:3])
    return f"Sources came with {grounded:,} of {counted(answered, 'answered item')}. Most used: {leaders}."


def cautions(job: JobCoverage) -> list[str]:
    notes = ["A run is still going. This covers what it has published so far."] if job.running else []
    if not job.running and (pending := sum(model.counts["pending"] for model in job.models)):
        notes.append(f"Unfinished: {counted(pending, 'item')} pending. A run with fewer answers shows fewer domains.")
    if not job.models:
        notes.append("No items have been published yet.")
    elif not any(model.sources for model in job.models):
        notes.append("No answer has a source.")
    elif not job.top_domains:
        notes.append("No source has a known domain.")
    return notes


def movement(change: Change) -> str:
    text = f"{len(change.gained):,} gained, {len(change.lost):,} lost, Jaccard overlap {decimal(change.jaccard)}"
    if change.answered != change.previous_answered:
        text += f" ({counted(change.answered, 'item')} answered, against {change.previous_answered:,})"
    return text


def some(names: Sequence[str], limit: int) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def remark(footing: Footing) -> str:
    notes = [f"only {footing.only}"] if footing.only else []
    if footing.runs > 1 and footing.weak_runs:
        notes.append(f"one or none in {footing.weak_runs:,} of {footing.runs:,} runs")
    elif footing.runs == 1 and footing.unknown_sources:
        notes.append(f"{counted(footing.unknown_sources, 'source')} of unknown domain")
    return "; ".join(notes)


def _cost(model: Model) -> str:
    if not model.unpriced:
        return dollars(model.known_cost_usd or 0)
    return f"at least {dollars(model.known_cost_usd)}" if model.known_cost_usd else dollars(None)


def _half(model: Model) -> str:
    running = list(accumulate(model.tallies))
    return f"{bisect_left(running, running[-1] / 2) + 1:,}" if running else UNDEFINED


class Line(NamedTuple):
    name: str
    meaning: str
    values: list[str]


def overview(models: Sequence[Model]) -> list[Line]:
    """A line for each figure, with a value for each model. Gaps and repeats have a line only where there are some."""
    lines = []

    def add(name: str, show: Callable[[Model], str], meaning: str = "") -> None:
        lines.append(Line(name, meaning, [show(model) for model in models]))

    add("Items", lambda m: f"{sum(m.counts.values()):,}")
    for status in models[0].counts:
        if status == "grounded" or any(model.counts[status] for model in models):
            lines.append(Line(status.capitalize(), "", [f"{model.counts[status]:,}" for model in models]))
    add("Grounded rate", lambda m: percent(m.grounded_rate), "of answered items, those with a source")
    add("Span coverage", lambda m: percent(m.span_coverage), "of grounded text, what is attributed to a source")
    add("Searches an answer", lambda m: decimal(m.queries_per_answer, 1))
    add("Domains", lambda m: f"{len(m.tallies):,}")
    if any(model.cited_domains < len(model.tallies) for model in models):
        add("Domains cited", lambda m: f"{m.cited_domains:,}", "the rest were listed but back no claim")
    add("Sources of unknown domain", lambda m: f"{m.unknown_sources:,} of {m.sources:,}", "left out of shares")
    add("Domains with half the share", _half)
    add("HHI", lambda m: decimal(m.hhi, 3), "1 if one domain has everything")
    add("Gini", lambda m: decimal(m.gini), "0 if all domains are used equally")
    add("Questions on one domain or none", lambda m: percent(m.weak_rate))
    if any(model.repeat_agreement is not None for model in models):
        add("Agreement between repeats", lambda m: decimal(m.repeat_agreement), "Jaccard overlap of their domains")
    add("Cost", _cost)
    return lines
