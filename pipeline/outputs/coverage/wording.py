"""Figures in words, the same for the terminal and the page. Rounding never turns "some" into none or all."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from pipeline.core.text import counted, dollars
from pipeline.outputs.coverage.figures import (
    Change,
    Comparison,
    Footing,
    Gap,
    JobCoverage,
    Model,
    Move,
    Standing,
    Subject,
)
from pipeline.outputs.digest.words import Words

SIMULATED = "Simulated: these answers and sources come from Citewell's simulator, not from a real model or the web."
SPAN_CAVEAT = (
    "Span coverage says what the model attributed to a source, not that it is true.\n"
    "Providers mark spans in different ways, so it does not compare them."
)
UNDEFINED = "n/a"
MEASURES = {
    "name": ["Mention rate", "Share of voice", "Mean place", "Citation rate"],
    "publisher": ["Cited in", "A source in", "Share"],
}
_STATUSES = {
    "grounded": "answered with sources",
    "ungrounded": "answered with no source",
    "fallback": "answered without a search, which had failed",
    "blocked": "refused by the provider",
    "failed": "no answer",
    "pending": "not answered yet",
}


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


def points(move: Move) -> str:
    """A change of rate in percentage points. It is the difference of the two rates as they are shown."""
    change = round(round(100 * move.after, 1) - round(100 * move.before, 1), 1)
    return f"{change:+.1f} points".replace("-", "−") if change else "no change"


def interval(standing: Standing) -> str:
    return f"{math.floor(100 * standing.low + 1e-9)}–{math.ceil(100 * standing.high - 1e-9)}%"


def measures(subject: Subject, standing: Standing) -> list[str]:
    """The values under the `MEASURES` of the subject's kind."""
    linked = percent(standing.linked_rate if subject.has_domains else None)
    if subject.kind == "publisher":
        return [percent(standing.rate), linked, percent(standing.share)]
    return [percent(standing.rate), percent(standing.share), decimal(standing.mean_place, 1), linked]


def scope(job: JobCoverage) -> str:
    runs = f"Run {job.run_ids[0]}" if len(job.run_ids) == 1 else f"{len(job.run_ids):,} runs taken together"
    models = job.models[0].label if len(job.models) == 1 else counted(len(job.models), "model")
    size = f": {counted(job.answered, 'answer')} from {models} to {counted(job.questions, 'question')}"
    return f"{runs}, {_dates(job.days)}{size if job.models else ''}"


def _dates(days: Sequence[date]) -> str:
    return str(days[0]) if days[0] == days[-1] else f"{days[0]} to {days[-1]}"


def stretches(comparison: Comparison) -> str:
    return f"{_dates(comparison.after)} against {_dates(comparison.before)}"


def period(day: date, unit: str) -> str:
    """A period by its first day. A week is named by its Monday."""
    labels = {"month": f"{day:%Y-%m}", "quarter": f"{day.year} Q{(day.month + 2) // 3}", "year": str(day.year)}
    return labels.get(unit, str(day))


def cautions(job: JobCoverage) -> list[str]:
    notes = ["A run is still going. This covers what it has published so far."] if job.running else []
    if not job.running and (pending := sum(model.counts["pending"] for model in job.models)):
        notes.append(f"Unfinished: {counted(pending, 'item')} pending. A run with fewer answers shows fewer domains.")
    if not job.models:
        notes.append("No items have been published yet.")
    elif job.answered and job.answered == sum(model.quiet for model in job.models):
        notes.append("Every search found nothing new.")
    elif not any(model.sources for model in job.models):
        notes.append("No answer has a source.")
    elif not job.publishers.total:
        notes.append("No source has a known domain.")
    return notes


def movement(change: Change) -> str:
    text = f"{len(change.gained):,} gained, {len(change.lost):,} lost, Jaccard overlap {decimal(change.jaccard)}"
    if change.answered != change.previous_answered:
        text += f" ({counted(change.answered, 'item')} answered, against {change.previous_answered:,})"
    return text


def cause(gap: Gap) -> str:
    """What went wrong in the digest's words, and then as the tables name it."""
    return f"{Words(None).cause(gap.cause)} ({gap.status}: {gap.cause})".strip()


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
    add = partial(_line, models)
    lines = [add("Items", lambda m: f"{sum(m.counts.values()):,}", "a question, put once to a model in a run")]
    for status in models[0].counts:
        if status == "grounded" or any(model.counts[status] for model in models):
            lines.append(Line(status.capitalize(), _STATUSES[status], [f"{m.counts[status]:,}" for m in models]))
    if any(model.quiet for model in models):
        lines.append(add("Quiet nights", lambda m: f"{m.quiet:,}", "of the answers above, those with nothing new"))
    lines += [
        add("Grounded rate", lambda m: percent(m.grounded_rate), "of all answers, those with a source"),
        add("Span coverage", lambda m: percent(m.span_coverage), "of grounded text, what is attributed to a source"),
        add("Searches an answer", lambda m: decimal(m.queries_per_answer, 1)),
        add("Sources of unknown domain", lambda m: f"{m.unknown_sources:,} of {m.sources:,}", "left out of shares"),
        add("Questions on one domain or none", lambda m: percent(m.weak_rate), "quiet nights are left out"),
    ]
    if any(model.repeat_agreement is not None for model in models):
        meaning = "1 if repeats of a question have the same domains, 0 if they share none"
        lines.append(add("Agreement between repeats", lambda m: decimal(m.repeat_agreement), meaning))
    return [*lines, add("Cost", _cost, "of the answers, without readings")]


def concentration(models: Sequence[Model]) -> list[Line]:
    add = partial(_line, models)
    lines = [add("Domains", lambda m: f"{len(m.tallies):,}", "different publishers among the sources")]
    if any(model.cited_domains < len(model.tallies) for model in models):
        lines.append(add("Domains cited", lambda m: f"{m.cited_domains:,}", "the rest were listed but back no claim"))
    return [
        *lines,
        add("Domains with half the share", _half, "this many of the largest are used as often as all the rest"),
        add(
            "HHI",
            lambda m: decimal(m.hhi, 3),
            "the chance that two sources picked at random have one publisher: 0.1 is like 10 equal publishers",
        ),
        add("Gini", lambda m: decimal(m.gini), "0 if all publishers are used equally, near 1 if a few have nearly all"),
    ]


def _line(models: Sequence[Model], name: str, show: Callable[[Model], str], meaning: str = "") -> Line:
    return Line(name, meaning, [show(model) for model in models])
