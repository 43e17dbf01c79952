"""The commands that help a newcomer start."""

from pathlib import Path

import click

import pipeline
from pipeline.cli.output import say
from pipeline.core.text import command


@click.command()
@click.option("--store", metavar="DIR", default="data/demo", show_default=True, help="The demo's own store.")
def demo(store: str) -> None:
    """See Citewell at work against the simulator, with no key."""
    import asyncio

    from pipeline.api.demo import demo

    result = asyncio.run(demo(Path(store), say))
    say(f"\nTry: {command('status', '--store', store)}\nOpen the simulated digest: {result.digest}")


@click.command()
@click.argument("kind", type=click.Choice(["digest", "research", "tracking"]))
@click.argument("folder", metavar="[DIR]", default=".")
def init(kind: str, folder: str) -> None:
    """Write a job file and a small list to edit.

    \b
    digest    A page of cited news each morning
    research  Facts about each row of a list, as spreadsheet columns
    tracking  Which sources and names the answers mention, week by week

    The files go into DIR, or into this folder. No file is replaced.
    """
    job, questions = pipeline.init(kind, folder)
    say(f"Wrote {job} and {questions}. Edit them to ask your own questions.")
    say(f"With GEMINI_API_KEY set, next: {command('run', str(job))}")


COMMANDS = (demo, init)
