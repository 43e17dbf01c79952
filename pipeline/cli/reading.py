"""The commands that read a store and print what they find."""

import sys
from collections.abc import Sequence

import click

import pipeline
from pipeline.cli import options
from pipeline.cli.output import as_json, safe_json, say, say_all, tell, write_csv, write_json
from pipeline.core.errors import InputError


@click.command()
@click.argument("run", required=False)
@options.store
@click.option("--json", "for_scripts", is_flag=True, help="An array with an object for each run.")
def status(run: str | None, store: str | None, for_scripts: bool) -> None:
    """Show the runs, or one run, with counts, causes and cost. It works during a run."""
    from pipeline.outputs.terminal import details, runs_table

    summaries = pipeline.status(run, store=store)
    if for_scripts:
        say(as_json([summary.as_dict() for summary in summaries]))
    elif len(summaries) == 1:
        say_all(details(summaries[0]))
    else:
        say_all(runs_table(summaries) if summaries else ["The store has no runs yet."])


def _job_files_last(first: str, others: Sequence[str]) -> tuple[str, list[str]]:
    """Other commands take the job file first, so these accept that order too."""
    if others and first.lower().endswith(".toml"):
        return others[-1], [first, *others[:-1]]
    return first, list(others)


@click.command()
@click.argument("answer_id")
@click.argument("job", required=False)
@options.store
@click.option("--raw", is_flag=True, help="Print the response body instead.")
@click.option("--request", is_flag=True, help="Print the request body instead.")
def show(answer_id: str, job: str | None, store: str | None, raw: bool, request: bool) -> None:
    """Show one answer with its citations and attempts. JOB is a job file, which names the store."""
    from pipeline.outputs.answers import in_full

    answer_id, jobs = _job_files_last(answer_id, [job] if job else [])
    shown = pipeline.show(answer_id, *jobs, store=store)
    if not (raw or request):
        say_all(in_full(shown))
    elif body := shown.request if request else shown.body:
        say(safe_json(body))
    elif shown.damaged:
        raise InputError(f"The stored response of {answer_id} is damaged. Leave out --raw to see its published text.")
    else:
        raise InputError(f"{answer_id} is {shown.status}, and has no such body. Leave out --raw and --request.")


# A query may start with a `--` comment.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("query")
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@options.store
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
def sql(query: str, runs: Sequence[str], store: str | None, form: str) -> None:
    """Query the tables and views with DuckDB. QUERY may be - for standard input.

    It sees the whole store, or only the runs, jobs and job files that are named.
    """
    import shutil
    import signal

    from pipeline.api.sql import querying, scope_of
    from pipeline.outputs.table import table

    # Python would see Ctrl-C only once DuckDB has finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    query, runs = _job_files_last(query, runs)
    scope, query = scope_of(runs, store), sys.stdin.read() if query == "-" else query
    if scope.store.simulated:
        tell("SIMULATED results.")
    with querying(scope.store, query, scope.run_ids, scope.jobs) as connection:
        result = connection.execute(query)
        if result is None:
            raise InputError("The query is empty. Try `citewell sql 'SHOW TABLES'`.")
        if not result.description:
            return
        names = [column[0] for column in result.description]
        rows = (row for batch in iter(lambda: result.fetchmany(2000), []) for row in batch)
        if form == "table" and names == ["explain_key", "explain_value"]:
            say_all(plan for _, plan in rows)
        elif form == "table":
            say_all(table(names, rows, shutil.get_terminal_size().columns if sys.stdout.isatty() else None))
        else:
            (write_csv if form == "csv" else write_json)(names, rows)


COMMANDS = (status, show, sql)
