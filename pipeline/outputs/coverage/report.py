"""The coverage report: one HTML file, with its charts inline. Every list in it has a limit, and so has the file."""

from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.core.text import counted, one_line, printable
from pipeline.outputs.coverage import charts, leads, wording
from pipeline.outputs.coverage.figures import Coverage
from pipeline.outputs.coverage.queries import query
from pipeline.store.layout import write_whole

MOST_JOBS = 8


def write_report(coverage: Coverage, out: Path) -> None:
    from pipeline.outputs.pages import environment

    # Any other suffix is likelier a slip that would replace a list or a table.
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The coverage report is a web page, and {out} is not. End the name with .html.")
    newest = {job.name for job in sorted(coverage.jobs, key=lambda job: job.days[-1])[-MOST_JOBS:]}
    page = (
        environment(__package__)
        .get_template("coverage.html")
        .render(
            jobs=[job for job in coverage.jobs if job.name in newest],
            other_jobs=[job.name for job in coverage.jobs if job.name not in newest],
            simulated=coverage.simulated,
            charts=charts,
            leads=leads,
            words=wording,
            query=query,
            counted=counted,
            one_line=one_line,
        )
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, printable(page).encode())
