"""The coverage summary as plain text. Nothing in it can act on a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from pipeline.core.text import counted, one_line, printable
from pipeline.outputs.coverage import wording
from pipeline.outputs.coverage.figures import Coverage, JobCoverage
from pipeline.outputs.coverage.leads import Part, leads
from pipeline.outputs.coverage.wording import decimal, percent

_DOMAINS = 10
_NAMES = 5
_WIDTH = 100


def summary_text(coverage: Coverage) -> str:
    blocks = [wording.SIMULATED] if coverage.simulated else []
    for job in coverage.jobs:
        blocks.append("\n".join([f"Coverage of {job.name}", wording.scope(job), *wording.cautions(job)]))
        if job.models:
            blocks += _blocks(job)
    return printable("\n\n".join([*blocks, wording.SPAN_CAVEAT]))


def _blocks(job: JobCoverage) -> Iterator[str]:
    models = job.models
    labels = [model.label for model in models]
    if answers := [f"{lead.title}: {''.join(map(_plain, lead.parts))}" for lead in leads(job)]:
        yield "\n".join(textwrap.fill(each, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for each in answers)
    if job.names.rows:
        yield _table(list(_names(job))) + _left_out(job.names.left_out, "name")
    if publishers := job.publishers.rows[:_DOMAINS]:
        rows = [["Publishers: answers that cite (share)", *labels]]
        for publisher in publishers:
            standings = (publisher.standings.get((engine, None)) for engine in range(len(models)))
            cells = (f"{percent(s.rate)} {f'({percent(s.share)})':>8}" if s and s.linked else "-" for s in standings)
            rows.append([publisher.name, *cells])
        yield _table(rows) + _left_out(job.publishers.total - len(publishers), "publisher")
    if job.categories.rows:
        rows = [["Categories: share", *labels]]
        rows += [
            [name, *(percent(g.share) if (g := m.groups.get(name)) else "-" for m in models)]
            for name in job.categories.rows
        ]
        yield _table(rows)
    lines = [*wording.overview(models), *wording.concentration(models)]
    yield _table([["", *labels], *([line.name, *line.values] for line in lines)])
    if job.agreements:
        rows = [["Agreement between models (Jaccard)", "all sources", "cited"]]
        rows += [
            [f"{a.label} and {a.other_label}", decimal(a.jaccard), decimal(a.cited_jaccard)] for a in job.agreements
        ]
        yield _table(rows)
    for model in models:
        if change := model.change:
            said = [
                f"{model.label}, {change.run_id} against {change.previous_run_id}",
                f"  {wording.movement(change)}",
            ]
            for word, names in (("Gained", change.gained), ("Lost", change.lost)):
                said += [f"  {word}: {wording.some(names, _NAMES)}"] if names else []
            yield "\n".join(said)
    if job.weakest.rows:
        rows = [["Weakest questions: cited domains", *labels]]
        for place, question in enumerate(job.weakest.rows[:_NAMES]):
            footings = (model.footings.get(place) for model in models)
            rows.append([one_line(question, 56), *(wording.mean(f.cited_domains) if f else "-" for f in footings)])
        yield _table(rows)
    gaps = [f"  {m.label}: {counted(f.items, 'item')} {f.status}, {f.cause}" for m in models for f in m.causes]
    if gaps:
        yield "\n".join(["Gaps by cause", *gaps])
    if failed := job.gaps.rows[:_NAMES]:
        said = [f"  {g.day}, {labels[g.model]}, {g.status} ({g.cause}): {one_line(g.question, 56)}" for g in failed]
        yield "\n".join(["Failed questions", *said]) + _left_out(job.gaps.total - len(failed), "failure")


def _plain(part: Part) -> str:
    return part if isinstance(part, str) else part.name


def _left_out(count: int, noun: str) -> str:
    return f"\n  and {counted(count, f'more {noun}')}" if count else ""


def _names(job: JobCoverage) -> Iterator[list[str]]:
    """A row for each name, and under it one for each model if there are several."""
    yield ["Watched names", "mentioned", "95% interval", "share of voice", "mean place", "cited"]
    for name in job.names.rows:
        parts = [(engine, f"  {model.label}") for engine, model in enumerate(job.models) if len(job.models) > 1]
        for engine, label in [(None, name.name), *parts]:
            if each := name.standings.get((engine, None)):
                rate, *rest = wording.measures(name, each)
                yield [label, rate, wording.interval(each), *rest]


def _table(rows: Sequence[Sequence[str]]) -> str:
    """A heading row and indented rows, in columns that line up in wide scripts too."""
    from rich.cells import cell_len

    cells = [[("  " if number else "") + printable(first), *rest] for number, (first, *rest) in enumerate(rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))]))
    return "\n".join(lines)
