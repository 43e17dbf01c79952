"""`export_run`: the list's rows with their answers, in one file."""

from os import PathLike
from pathlib import Path

from pipeline.api.opening import Where, locate_run, writing_to
from pipeline.store.summary import Summary


def export_run(run: Where = None, *, out: str | PathLike[str], store: Where = None, where: str | None = None) -> int:
    """Writes the list's rows with their answers, as .csv, .xlsx, .jsonl or .parquet, and returns their number.

    `where` is a SQL condition on the export's columns and those of `answers`. Only rows that meet it are written.
    """
    return find_and_export(run, out, store, where)[1]


def find_and_export(run: Where, out: str | PathLike[str], store: Where, where: str | None) -> tuple[Summary, int]:
    """The run that was written, and the number of rows."""
    from pipeline.outputs.export import export

    found, summary = locate_run(run, store)
    with writing_to(out):
        return summary, export(found, summary, Path(out), where)
