"""The coverage summary as plain text. Nothing in it can act on a terminal."""

from collections.abc import Iterator, Sequence

from pipeline.core.text import counted, one_line, printable
from pipeline.outputs.coverage import wording
from pipeline.outputs.coverage.figures import Coverage, JobCoverage
from pipeline.outputs.coverage.wording import decimal, percent

_DOMAINS = 10
_NAMES = 5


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
    yield _table([["", *labels], *([line.name, *line.values] for line in wording.overview(models))])
    if job.top_domains:
        rows = [["Top domains: in answered items (share)", *labels]]
        for domain in list(job.top_domains)[:_DOMAINS]:
            shares = (model.shares.get(domain) for model in models)
            rows.append([domain, *(f"{percent(s.rate)} {f'({percent(s.share)})':>7}" if s else "-" for s in shares)])
        yield _table(rows)
    if job.categories:
        rows = [["Categories: share", *labels]]
        rows += [
            [name, *(percent(g.share) if (g := m.groups.get(name)) else "-" for m in models)] for name in job.categories
        ]
        yield _table(rows)
    if job.agreements:
        rows = [["Agreement between models (Jaccard)", "all sources", "cited"]]
        rows += [
            [f"{a.label} and {a.other_label}", decimal(a.jaccard), decimal(a.cited_jaccard)] for a in job.agreements
        ]
        yield _table(rows)
    for model in models:
        if change := model.change:
            lines = [
                f"{model.label}, {change.run_id} against {change.previous_run_id}",
                f"  {wording.movement(change)}",
            ]
            for word, names in (("Gained", change.gained), ("Lost", change.lost)):
                lines += [f"  {word}: {wording.some(names, _NAMES)}"] if names else []
            yield "\n".join(lines)
    if job.weakest:
        rows = [["Weakest questions: cited domains", *labels]]
        for place, question in enumerate(job.weakest[:_NAMES]):
            footings = (model.footings.get(place) for model in models)
            rows.append([one_line(question, 56), *(wording.mean(f.cited_domains) if f else "-" for f in footings)])
        yield _table(rows)
    gaps = [f"  {m.label}: {counted(f.items, 'item')} {f.status}, {f.cause}" for m in models for f in m.failures]
    if gaps:
        yield "\n".join(["Gaps by cause", *gaps])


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
