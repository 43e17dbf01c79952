"""The `diff` command."""

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say_all, write_csv, write_json


@click.command()
@click.argument("run", required=False)
@click.argument("later", metavar="[RUN]", required=False)
@options.store
@click.option("--format", "form", type=click.Choice(["text", "csv", "json"]), default="text", show_default=True)
def diff(run: str | None, later: str | None, store: str | None, form: str) -> None:
    """Show the findings that changed between a job's two newest runs, or between two runs."""
    from pipeline.outputs.diff import Change

    changes = pipeline.diff(run, later, store=store)
    if form == "text":
        say_all(changes.lines())
    elif form == "json":
        write_json(Change._fields, changes)
    else:
        write_csv(Change._fields, ([" ".join(cell) if type(cell) is list else cell for cell in row] for row in changes))
