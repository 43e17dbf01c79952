"""Options that several commands share. One that is not given is None, so that the job file's value stands."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _option(name: str, metavar: str | None, text: str, **more: Any) -> Callable[[F], F]:
    return click.option(name, metavar=metavar, is_flag=metavar is None, default=None, help=text, **more)


def _group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


store = _group(_option("--store", "DIR", "The store. Default: the job's, else $CITEWELL_STORE, else data/store."))

questions = _group(
    _option("--run", "NAME", "The job's name and the run's id. Default: the file's stem."),
    _option("--column", "C", "The column that holds the questions."),
    _option("--template", "T", 'Make each question from its row, as in "Who runs {Company}?".'),
    _option("--encoding", "E", "The list's text encoding. Default: detected."),
    _option("--sheet", "S", "The workbook's sheet."),
    _option("--repeats", "N", "Ask each question N times.", type=int),
    _option("--limit", "N", "A pilot: only the first N rows. The full run reuses its answers.", type=int),
    _option("--replace", None, "Go on even if the list or the settings no longer match most of the answers."),
    _option("--dry-run", None, "Print the prompts and an estimate. Send and store nothing."),
    _option("--daily", None, "A new run each day, which asks for what is new."),
    _option("--every", "week|month", "A new run each week or month, which asks the questions as they are."),
    _option("--date", "YYYY-MM-DD", "Run a recurring job for that day, or for its week or month. Default: today."),
    _option("--timezone", "Z", "The zone whose date counts, such as Asia/Tokyo. Default: local."),
    _option("--lookback-hours", "H", "How far back a daily run looks, at least. Default: 25.", type=float),
    _option("--no-news", None, "A daily run asks its questions as they are, and not for what is new."),
    _option("--digest", "DIR", "Write the digest to this folder at the end."),
    _option("--notify-env", "VAR", "Deliver the digest to the Apprise URLs in this variable."),
)

model = _group(
    click.option(
        "--model", metavar="M", multiple=True, help="M or PROVIDER:M; repeatable. Default: gemini-3.5-flash-lite."
    ),
    _option("--instruction", "TEXT", "Your own system instruction, after the built-in one."),
    _option("--language", "L", "The language of the answers and the digest."),
    _option("--thinking-level", "L", "How much the model thinks, such as low or high."),
    _option("--url-context", None, "Let Gemini read the pages that a question names."),
    _option("--preset", "P", "The service behind chat: or openai:, which is openrouter or perplexity."),
)

endpoint = _group(
    _option("--base-url", "URL", "A gateway or the simulator, in place of the provider."),
    _option("--auth", "auto|google|bearer", "Which header carries a Gemini key."),
    _option("--key-env", "VAR", "The environment variable that holds the key."),
    _option("--allow-http", None, "Allow plain http to a host other than this machine."),
    _option("--project", "P", "The Vertex project."),
    _option("--location", "L", "The Vertex location."),
    _option("--service-tier", "standard|flex|priority", "The service tier."),
    _option("--timeout", "S", "Deadline of one request. Default: 300, and 600 on later tries.", type=float),
)

sending = _group(
    _option("--rpm", "N", "Most requests started in any 60 s. Default: learned.", type=int),
    _option("--concurrency", "N", "Most requests in flight. Default: learned, up to 200.", type=int),
    _option("--max-attempts", "N", "Tries with search for each item. Default: 4.", type=int),
    _option("--no-fallback", None, "Never ask without search."),
    _option("--budget", "USD", "Most that the run may spend, earlier commands included. Default: 25.", type=float),
    _option("--wait-for-quota", None, "Sleep until a daily quota or search is back, in place of giving up."),
    _option("--max-wait", "S", "Longest wait for a throttled or overloaded service. Default: 900.", type=float),
    _option("--outage-wait", "S", "Stop when the service is down this long. Default: 900.", type=float),
    _option("--allow-ungrounded", None, "Go on even if the first 50 answers show no search."),
    _option("--quiet", None, "Print nothing unless something went wrong."),
)
