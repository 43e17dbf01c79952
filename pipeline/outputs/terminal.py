"""Results as plain text for a terminal. Whoever prints it passes it through `text.printable`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from pipeline.core.text import counted, dollars, one_line
from pipeline.outputs.table import table
from pipeline.store.summary import Summary

if TYPE_CHECKING:
    from pipeline.store.shown import Shown


def outcome(summary: Summary) -> str:
    counts = ", ".join(f"{number:,} {status}" for status, number in summary.counts.items() if number)
    label = " (SIMULATED)" if summary.simulated else ""
    return f"{summary.run_id}{label}: {counts}. {counted(summary.attempts, 'request')}, cost {cost(summary)}."


def cost(summary: Summary) -> str:
    if summary.cost_usd is None:
        return f"unknown (counted as {dollars(summary.charged_usd)} for the budget)"
    more = summary.maybe_billed_usd
    return dollars(summary.cost_usd) + (f", and about {dollars(more)} more may have been billed" if more else "")


def details(summary: Summary) -> list[str]:
    lines, budget = [outcome(summary)], summary.info.settings.budget
    if answered := sum(summary.counts[status] for status in ("grounded", "ungrounded", "fallback")):
        lines.append(f"Grounded rate: {summary.counts['grounded'] / answered:.0%} of {counted(answered, 'answer')}.")
    if summary.causes:
        lines.append(f"Causes: {_tally(summary.causes)}.")
    if late := summary.causes.get("timeout"):
        lines.append(f"{counted(late, 'item')} ran past the deadline. A longer --timeout may help.")
    for task, counts in summary.readings.items():
        if set(counts) != {"done"}:
            lines.append(f"Readings ({task}): {_tally(counts)}.")
    if summary.findings:
        grades = ("sourced", "doubtful", "missing")
        rows = ((name, *(counts.get(grade, 0) for grade in grades)) for name, counts in summary.findings.items())
        lines += table(["finding", *grades], rows)
    if summary.charged_usd > budget:
        lines.append(f"That is {dollars(summary.charged_usd - budget)} over the budget of {dollars(budget)}.")
    if summary.running:
        lines.append("It is running now.")
    elif summary.info.stopped:
        lines.append(f"Stopped early. {summary.info.stopped}")
    return lines


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items())


def nothing_to_ask(summary: Summary) -> str:
    if not (summary.answered_from and summary.answered_until):
        return "Nothing to ask."
    zone = ZoneInfo(summary.info.timezone)
    days = dict.fromkeys(str(at.astimezone(zone).date()) for at in (summary.answered_from, summary.answered_until))
    return f"Nothing to ask: the answers date from {' to '.join(days)}."


def runs_table(summaries: Sequence[Summary]) -> Iterator[str]:
    if any(summary.simulated for summary in summaries):
        yield "SIMULATED results."
    statuses = list(summaries[0].counts)
    rows = (
        (
            each.run_id,
            *each.counts.values(),
            dollars(each.cost_usd) + (f" (+{dollars(each.maybe_billed_usd)}?)" if each.maybe_billed_usd else ""),
            "running" if each.running else ", ".join(each.causes),
        )
        for each in summaries
    )
    yield from table(["run", *statuses, "cost", "notes"], rows)


def answer(shown: "Shown") -> Iterator[str]:
    labels = [shown.model, shown.status]
    labels += ["truncated"] * shown.answer.truncated + ["replaced by a rerun"] * shown.replaced
    yield f"{shown.question}\n{', '.join(labels + ['SIMULATED'] * shown.simulated)}"
    if shown.error and not shown.replaced:
        yield f"Cause: {shown.error}"
    marks: dict[int, set[int]] = {}
    unplaced = []
    for _, end, claim, _, indices in shown.answer.citations:
        numbers = [index + 1 for index in indices if index is not None]
        if end is None:
            unplaced += [f"[{number}] {one_line(claim or '(no text)', 100)}" for number in numbers]
        else:
            marks.setdefault(end, set()).update(numbers)
    text = shown.answer.text
    for end in sorted(marks, reverse=True):
        cited = "".join(f"[{number}]" for number in sorted(marks[end]))
        # Some providers' answers hold the same markers already.
        text = text if text.startswith(cited, end) else text[:end] + cited + text[end:]
    sources = [
        f"[{index + 1}] " + " ".join(dict.fromkeys(filter(None, (domain, title, url or uri))))
        for index, _, uri, url, title, domain, _, _ in shown.answer.chunks
    ]
    rows = [
        (
            each.attempt,
            f"{datetime.fromtimestamp(each.started_at, UTC):%Y-%m-%d %H:%M:%S}Z",
            each.purpose + ("" if each.with_search else ", no search"),
            each.http_status or "none",
            each.latency_ms,
            dollars(each.cost),
            each.error or "",
        )
        for each in shown.attempts
    ]
    attempts = list(table(["attempt", "started", "purpose", "HTTP", "ms", "cost", "error"], rows)) if rows else []
    if text:
        yield f"\n{text}"
    parts = {"Sources": sources, "Citations that could not be placed": unplaced, "Searches": shown.answer.queries}
    for title, lines in (parts | {"Attempts": attempts}).items():
        if lines:
            yield "\n".join([f"\n{title}", *lines])
