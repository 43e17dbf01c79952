"""The `ask` command."""

import sys
from typing import Any

import click

from pipeline.cli import options
from pipeline.cli.output import as_json, say, say_all, tell


@click.command()
@click.argument("question")
@click.option("--run", metavar="NAME", help="Keep the answer, by adding it to this run.")
@options.store
@click.option("--json", "for_scripts", is_flag=True, help="An array with an object for each answer.")
@options.model
@options.endpoint
@options.sending
def ask(question: str, for_scripts: bool, quiet: bool, model: tuple[str, ...], **given: Any) -> None:
    """Print one cited answer, with its sources and its cost.

    It keeps nothing unless --run is given. QUESTION may be - for standard input.
    """
    from pipeline.api.ask import ask_one
    from pipeline.cli.watching import Watcher
    from pipeline.outputs.answers import as_object, cost_of_asking, in_brief, print_rendered

    question, watcher = sys.stdin.read() if question == "-" else question, Watcher(quiet, estimates=False)
    answered = watcher.run(lambda: ask_one(question, watcher.show, model=list(model) or None, **given))
    if answered is None:
        sys.exit(128 + (watcher.signal or 0))
    result, answers, sent = answered
    if for_scripts:
        say(as_json([as_object(each) for each in answers]))
    for shown in answers:
        text, lines = in_brief(shown)
        if text and not for_scripts:
            if len(answers) > 1:
                say(f"{shown.model}:\n")
            (print_rendered if sys.stdout.isatty() else say)(text)
            say_all([*lines, ""])
        elif shown.error and not text:
            tell(f"{shown.model}: {shown.status}. {shown.error}")
    if result.stopped:
        tell(result.summary.info.stopped or "")
    if not for_scripts and (sent or not answered.exit_code):
        say(cost_of_asking(sent, answers[0].simulated))
    sys.exit(answered.exit_code)
