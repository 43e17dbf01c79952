"""Results as plain text for a terminal. Whoever prints it passes it through `text.printable`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

from pipeline.core.records import ANSWERED
from pipeline.core.text import command, counted, dollars
from pipeline.outputs.table import table
from pipeline.store.earlier import has_findings
from pipeline.store.layout import Store
from pipeline.store.summary import Summary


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
    if answered := sum(summary.counts[status] for status in ANSWERED):
        lines.append(f"Grounded rate: {summary.counts['grounded'] / answered:.0%} of {counted(answered, 'answer')}.")
    if summary.causes:
        lines.append(f"Causes: {_tally(summary.causes)}.")
    if late := summary.causes.get("timeout"):
        lines.append(f"{counted(late, 'item')} ran past the deadline. A longer --timeout may help.")
    for task, counts in summary.readings.items():
        if set(counts) != {"done"}:
            lines.append(f"Readings ({task}): {_tally(counts)}.")
    if has_findings(summary):
        grades = ("sourced", "doubtful", "missing")
        rows = ((name, *(counts.get(grade, 0) for grade in grades)) for name, counts in summary.findings.items())
        lines += table(["finding", *grades], rows)
    elif summary.findings:
        lines.append("No answer is read for this [extract] yet. Going back to an earlier one restores its findings.")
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


def next_step(summary: Summary, store: Path, job_file: str | None) -> str:
    """What to look at after a run, as a command that works as printed."""
    job = summary.info.settings
    name = job_file or (summary.info.job if job.watch else summary.run_id)
    named = [name] + ["--store", str(store)] * (not job_file and store != Store().path)
    if job.watch:
        return f"Next, for the report: {command('coverage', *named, '--out', 'report.html')}"
    if summary.info.window_end:
        return f"Next, for the page: {command('digest', *named, '--out', 'digest')}"
    return f"Next, for a spreadsheet: {command('export', *named, '--out', f'{summary.run_id}-answers.xlsx')}"
