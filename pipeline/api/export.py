"""`export_run`: the list's rows with their answers, in one file."""

from os import PathLike
from pathlib import Path

from pipeline.api.opening import Where, locate_run, writing_to


def export_run(run: Where = None, *, out: str | PathLike[str], store: Where = None) -> int:
    """Writes the list's rows with their answers, as .csv, .xlsx, .jsonl or .parquet, and returns their number."""
    from pipeline.outputs.export import export

    found, summary = locate_run(run, store)
    with writing_to(out):
        return export(found, summary, Path(out))
