"""The commands that look after a store."""

import sys

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say, say_all
from pipeline.core.errors import InputError
from pipeline.core.text import counted


@click.command()
@click.argument("run", required=False)
@options.store
def rebuild(run: str | None, store: str | None) -> None:
    """Publish the tables again from the ledgers. It sends nothing."""
    say(f"Rebuilt {counted(len(pipeline.rebuild(run, store=store)), 'run')}.")


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@options.store
@click.option("--older-than", metavar="DAYS", type=int, help="Only runs older than this.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def purge(runs: tuple[str, ...], store: str | None, older_than: int | None, yes: bool) -> None:
    """Delete runs, by name or by age, with their ledgers, tables and digest pages."""
    from pipeline.api.purge import plan_purge
    from pipeline.outputs.terminal import outcome

    doomed = plan_purge(runs, older_than, store)
    if not doomed.summaries:
        say("No run is that old.")
        return
    these = counted(len(doomed.summaries), "run")
    say_all([f"This deletes {these} for good, with ledgers, tables and digest pages:", *map(outcome, doomed.summaries)])
    if not yes:
        print("Delete? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Nothing was deleted. Answer y, or add --yes.")
    doomed.delete()
    say(f"Deleted {these}. The store has {counted(len(doomed.store.run_ids()), 'run')} left.")


COMMANDS = (rebuild, purge)
