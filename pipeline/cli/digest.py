"""The `digest` command."""

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say, tell


@click.command()
@click.argument("run", required=False)
@options.store
@click.option("--out", metavar="DIR", help="Default: the job's digest folder.")
@click.option("--days", type=int, metavar="N", help="Write a roll-up of the stories of the last N days.")
@click.option("--deliver", is_flag=True, help="Also send it to the URLs in the job's `notify_env`, once to each.")
def digest(run: str | None, store: str | None, out: str | None, days: int | None, deliver: bool) -> None:
    """Write a run as a cited page, with Markdown, an index and a feed. No model is asked."""
    from pipeline.api.digest import deliver_digest

    say(str(pipeline.write_digest(run, out=out, store=store, days=days)))
    if deliver:
        tell(deliver_digest(run, store=store, days=days))
