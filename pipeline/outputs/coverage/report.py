"""The coverage report: one HTML file, with its charts inline."""

from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.core.text import counted, one_line, printable
from pipeline.outputs.coverage import charts, wording
from pipeline.outputs.coverage.figures import Coverage
from pipeline.store.layout import write_whole


def write_report(coverage: Coverage, out: Path) -> None:
    from pipeline.outputs.pages import environment

    # Any other suffix is likelier a slip that would replace a list or a table.
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The coverage report is a web page, and {out} is not. End the name with .html.")
    template = environment(__package__).get_template("coverage.html")
    page = template.render(coverage=coverage, charts=charts, words=wording, counted=counted, one_line=one_line)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, printable(page).encode())
