"""The `coverage` command."""

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@options.store
@click.option(
    "--out", metavar="FILE.html", help="Write the report with its trends and claims, in place of the summary."
)
@click.option("--categories", metavar="FILE", help="A list with the columns domain and category.")
def coverage(runs: tuple[str, ...], store: str | None, out: str | None, categories: str | None) -> None:
    """Report which publishers the answers cite, and which watched names they mention.

    RUN is a job file, a job's name or a run id. A job means all its runs. Give the job file to count the names
    that its [[watch]] tables have now.
    """
    summary = pipeline.coverage_report(runs, out=out, categories=categories, store=store)
    say(out or summary)
