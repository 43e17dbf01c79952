"""The `digest` command."""

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say


@click.command()
@click.argument("run", required=False)
@options.store
@click.option("--out", metavar="DIR", help="Default: the job's digest folder.")
def digest(run: str | None, store: str | None, out: str | None) -> None:
    """Write a run as a cited page, with Markdown, an index and a feed."""
    say(str(pipeline.write_digest(run, out=out, store=store)))
