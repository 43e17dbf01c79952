"""The `coverage` command."""

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@options.store
@click.option("--out", metavar="FILE.html", help="Write the report with charts, in place of the summary.")
@click.option("--categories", metavar="FILE", help="A list with the columns domain and category.")
def coverage(runs: tuple[str, ...], store: str | None, out: str | None, categories: str | None) -> None:
    """Report which publishers the answers rest on. A job stands for all its runs."""
    summary = pipeline.coverage_report(runs, out=out, categories=categories, store=store)
    say(out or summary)
