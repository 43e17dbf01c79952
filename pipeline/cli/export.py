"""The `export` command."""

import click

from pipeline.cli import options
from pipeline.cli.output import say


@click.command()
@click.argument("run", required=False)
@options.store
@click.option("--out", metavar="FILE", required=True, help="A .csv, .xlsx, .jsonl or .parquet file.")
@click.option("--where", metavar="SQL", help='Only the rows that meet this, as in "needs_review IS NOT NULL".')
def export(run: str | None, store: str | None, out: str, where: str | None) -> None:
    """Write the list's rows with their answers, findings, sources and cost."""
    from pipeline.api.export import find_and_export
    from pipeline.core.text import counted

    summary, rows = find_and_export(run, out, store, where)
    say(f"Wrote {counted(rows, 'row')} of run {summary.run_id} to {out}.")
