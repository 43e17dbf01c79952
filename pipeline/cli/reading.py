"""The commands that read a store and print what they find."""

import sys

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


@click.command()
@click.argument("answer_id")
@options.store
@click.option("--raw", is_flag=True, help="Print the response body instead.")
@click.option("--request", is_flag=True, help="Print the request body instead.")
def show(answer_id: str, store: str | None, raw: bool, request: bool) -> None:
    """Show one answer with its citations and attempts."""
    from pipeline.outputs.answers import in_full

    shown = pipeline.show(answer_id, store=store)
    if not (raw or request):
        say_all(in_full(shown))
    elif body := shown.request if request else shown.body:
        say(safe_json(body))
    else:
        raise InputError(f"{answer_id} is {shown.status}, and has no such body. Leave out --raw and --request.")


# A query may start with a `--` comment.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("query")
@options.store
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
def sql(query: str, store: str | None, form: str) -> None:
    """Query the tables and views with DuckDB. QUERY may be - for standard input."""
    import shutil
    import signal

    from pipeline.api.opening import open_store
    from pipeline.api.sql import querying
    from pipeline.outputs.table import table

    # Python would see Ctrl-C only once DuckDB has finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    found, query = open_store(store), sys.stdin.read() if query == "-" else query
    if found.simulated:
        tell("SIMULATED results.")
    with querying(found, query) as connection:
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
