"""The commands that send requests."""

import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import say, say_all, tell, unfailing
from pipeline.core.errors import StoreError
from pipeline.core.text import command

if TYPE_CHECKING:
    from pipeline import Result


@click.command()
@click.argument("source", metavar="LIST|JOB.toml")
@options.store
@options.questions
@options.model
@options.endpoint
@options.sending
def run(source: str, quiet: bool, model: tuple[str, ...], **given: Any) -> None:
    """Ask every item of a list or a job that has no searched answer yet.

    The same command again resumes, and pays for no answer twice. LIST is text, CSV, TSV, JSON, JSON Lines, Excel
    or Parquet, or - for standard input.
    """
    from pipeline.jobs.job import load_job

    job = load_job(source, model=list(model) or None, **given)
    if job.dry_run:
        preview = pipeline.preview(job)
        say_all(f"Schema of the findings:\n{schema}\n" for schema in filter(None, [preview.schema]))
        say_all(f"Instruction for {name}:\n{text}\n" for name, text in preview.instructions.items())
        say_all(f"Prompt {number}:\n{prompt}\n" for number, prompt in enumerate(preview.prompts, 1))
        say_all([*preview.notes, f"Dry run of {preview.run_id}: nothing was sent or stored."])
        return

    def again(run_id: str | None) -> list[str] | None:
        if job.list == "-":
            return None
        pinned = ["--date", run_id[-10:]] if (job.daily or job.every) and run_id and not given["date"] else []
        return [*sys.argv[1:], *pinned]

    _watch(
        lambda show: pipeline.run(job, on_progress=show),
        quiet,
        None if given["store"] or given["run"] or given["date"] else job.file and source,
        lambda: job.store,
        again,
        whole=not job.limit,
    )


@click.command()
@click.argument("run", required=False)
@options.store
@click.option("--status", metavar="A,B", help="The statuses to ask again. Default: failed,fallback,pending.")
@click.option("--where", metavar="SQL", help='A condition on the answers table, as in "chunk_count < 2".')
@click.option(
    "--findings", type=click.Choice(["missing", "review"]), help="The items that lack a finding, or that need review."
)
@options.endpoint
@options.sending
def rerun(run: str | None, store: str | None, quiet: bool, **given: Any) -> None:
    """Ask again a run's failed, fallback and pending items.

    It needs only the store, and never replaces an answer with a worse one.
    """
    from pipeline.api.opening import job_file, locate

    _watch(
        lambda show: pipeline.rerun(run, store=store, on_progress=show, **given),
        quiet,
        run if not store and job_file(run, None) else None,
        lambda: locate(run, store)[0].path,
        lambda _: sys.argv[1:] if given["status"] or given["where"] or given["findings"] else None,
    )


def _watch(
    work: Callable[[Any], Coroutine[Any, Any, "Result"]],
    quiet: bool,
    job_file: str | None,
    store: Callable[[], Path | str | None],
    again: Callable[[str | None], list[str] | None],
    whole: bool = False,
) -> None:
    """`job_file` is given if it alone names the run. `again` gives the arguments that resume it; None means `rerun`.

    `whole` is whether the command as it was typed also fills the gaps of a finished run. A pilot would leave the other
    rows' gaps, and a rerun would pay for its chosen items again.
    """
    from pipeline.cli.watching import Watcher
    from pipeline.outputs.terminal import details, next_step, nothing_to_ask
    from pipeline.store.layout import Store

    def advise(run_id: str, resume: bool, *more: str) -> None:
        arguments = (resume and again(run_id)) or ["rerun", run_id, "--store", str(Store(store()).path)]
        if "--budget" in more and "--budget" in arguments:
            at = arguments.index("--budget")
            del arguments[at : at + 2]
        tell(f"To continue: {command(*arguments, *more)}")

    watcher = Watcher(quiet)
    try:
        result = watcher.run(lambda: work(watcher.show))
    except StoreError as error:
        tell(f"Error: {error}")
        if watcher.run_id:
            advise(watcher.run_id, True)
        sys.exit(error.exit_code)
    if result is None:
        assert watcher.run_id and watcher.signal
        with unfailing(sys.stdout):
            say(details(pipeline.status(watcher.run_id, store=store())[0])[0])
        tell("Interrupted. What was received is published.")
        advise(watcher.run_id, True)
        sys.exit(128 + watcher.signal)

    lines = details(result.summary)
    stopped = lines.pop() if result.summary.info.stopped else None
    if not (result.asked or result.read or result.stopped):
        lines.insert(0, nothing_to_ask(result.summary))
    if result.exit_code or not quiet:
        with unfailing(sys.stdout):
            step = None if result.exit_code == 4 else next_step(result.summary, Store(store()).path, job_file)
            say_all(filter(None, [*lines, result.delivered, f"Digest: {result.digest}" if result.digest else step]))
    for problem in filter(None, [result.reading_error, result.delivery_error]):
        tell(problem)
    if result.exit_code == 4:
        tell(stopped or "Some items are still pending.")
        advise(result.run_id, bool(stopped), *result.needs)
    elif gaps := result.gaps:
        tell(f"Finished with gaps: {', '.join(f'{number:,} {name}' for name, number in gaps.items())}.")
        blocked = ["--status", "blocked"] if list(gaps) == ["blocked"] else []
        advise(result.run_id, whole and not blocked, *blocked)
    elif result.delivery_error:
        advise(result.run_id, whole)
    sys.exit(result.exit_code)


@click.command()
@click.argument("source", metavar="[JOB.toml]", required=False)
@options.model
@options.endpoint
def check(source: str | None, model: tuple[str, ...], **given: Any) -> None:
    """Test the key, the URL, the model and search with one small request."""
    import asyncio

    findings = asyncio.run(pipeline.check(source, model=list(model) or None, **given))
    say_all(f"{'OK' if each.ok else 'FAILED'}  {each.model}: {each.message}" for each in findings)
    sys.exit(0 if all(each.ok for each in findings) else 4)


COMMANDS = (run, rerun, check)
