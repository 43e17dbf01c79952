"""The `export` command."""

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say


@click.command()
@click.argument("run", required=False)
@options.store
@click.option("--out", metavar="FILE", required=True, help="A .csv, .xlsx, .jsonl or .parquet file.")
def export(run: str | None, store: str | None, out: str) -> None:
    """Write the list's rows with their answers, sources and cost."""
    from pipeline.core.text import counted

    say(f"Wrote {counted(pipeline.export_run(run, out=out, store=store), 'row')} to {out}.")
