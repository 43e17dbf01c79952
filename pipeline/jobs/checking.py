"""Checks a job's keys and their types. A message names the key, its line if it is in a file, and the cure."""

import difflib
import re
from typing import Any

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.settings import FromEnvironment, Job, ModelTable, Price, Questions, Wanted, Watch

_MOVE_UP = "Move it above the first [table] of the file."
_HEADER = 'NAME = "value", or NAME = { env = "VARIABLE" } for a secret'
_WANTED = 'NAME = "what to find", or NAME = { type = "integer", about = "what to find" }'
# How to write each key whose shape people get wrong.
_EXAMPLES = {
    "date": "YYYY-MM-DD",
    "questions": 'questions = ["...", "..."]',
    "sections": "[[sections]]",
    "model": 'model = "NAME", or in [[model]] tables',
    "every": 'every = "week" or every = "month"; for each day, daily = true',
    "reader": 'reader = "MODEL", reader = false, or one [reader] table with name = "MODEL"',
    "headers": f"a [headers] table with lines such as {_HEADER}",
    "extract": f"one [extract] table with lines such as {_WANTED}",
    "type": 'type = "text", "integer", "number", "boolean", "date" or "list"',
    "choices": 'choices = ["...", "..."]',
    "watch": 'a [[watch]] table for each name, with name = "NAME"',
    "aliases": 'aliases = ["...", "..."]',
    "domains": 'domains = ["example.com"]',
}
_WITHOUT_OPTION = ("questions", "sections", "reader", "headers", "extract", "watch")
_SHAPES: dict[str, type[msgspec.Struct]] = {
    "": Job,
    "model": ModelTable,
    "reader": ModelTable,
    "sections": Questions,
    "prices": Price,
    "watch": Watch,
    "extract": Wanted,
    "headers": FromEnvironment,
}
# No service has these keys, so under [generation] or [extra_body] they are the job's own, typed too far down.
_ONLY_OURS = frozenset(
    {"budget", "rpm", "concurrency", "max_attempts", "no_fallback", "wait_for_quota", "base_url", "key_env"}
    | {"list", "questions", "column", "template", "repeats", "daily", "timezone", "digest", "notify_env", "dry_run"}
    | {"every", "reader", "top_stories"}
)
# Job keys that are also facts which someone might want to extract.
_ALSO_FACTS = frozenset(
    {"title", "language", "location", "project", "model", "generation", "budget", "prices", "limit", "date"}
    | {"timezone", "categories", "store"}
)


def tables_of(given: dict[str, Any]) -> list[dict[str, Any]]:
    """The job's [[model]] tables, and its [reader] table if it has one."""
    models = given.get("model")
    return [each for each in (*(models if isinstance(models, list) else ()), given.get("reader")) if type(each) is dict]


class Checker:
    """Checks options or, given its name and text, a job file."""

    def __init__(self, name: str | None = None, text: str = "") -> None:
        self._name, self._text = name, text

    def job(self, given: dict[str, Any]) -> Job:
        for table in (given, *tables_of(given)):
            self._refuse_strays(table)
            # msgspec does not say which key of a table is wrong, so these are converted one by one.
            for name, value in _entries(table, "headers"):
                self._convert(value, str | FromEnvironment, f"headers.{name}", _HEADER)
        for name, value in _entries(given, "extract"):
            self._convert(value, str | Wanted, f"extract.{name}", _WANTED)
        job: Job = self._convert(given, Job)
        if isinstance(job.reader, str) and job.reader.lower() in ("true", "false", "yes", "no", "none", "on", "off"):
            raise self._error("reader", f"`reader` is not a model's name. Write it as {_EXAMPLES['reader']}.")
        return job

    def _refuse_strays(self, table: dict[str, Any]) -> None:
        """In TOML every line after `[name]` belongs to that table, so a job key added at the end is lost in it."""
        for name in ("generation", "extra_body", "headers", "extract"):
            if re.search(rf"^\s*\[\s*(\w+\.)?{name.replace('_', '[-_]')}\s*\]", self._text, re.MULTILINE):
                for key, value in _entries(table, name):
                    if _is_stray(name, key.replace("-", "_"), value):
                        fact = f' If it is a fact to find, write {key} = {{ about = "..." }}.' * (name == "extract")
                        raise self._error(key, f"`{key}` is under [{name}]. {_MOVE_UP}{fact}")

    def _convert(self, value: Any, shape: Any, entry: str = "", example: str | None = None) -> Any:
        try:
            return msgspec.convert(value, shape, strict=False)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).partition(" - at `$")
            place = (entry + path).strip(".`")
            if unknown := re.search(r"unknown field `(.*)`", problem):
                where = f" in {place}" if place else ""
                raise self._error(
                    unknown[1], f"unknown key `{unknown[1]}`{where}. {_hint(unknown[1], place)}"
                ) from error
            keys = re.sub(r"\[.*?\]", "", place).split(".")
            if path:
                example = _EXAMPLES.get(keys[-1], example)
            named = f"`{place}`" if self._name or keys[0] in _WITHOUT_OPTION else f"--{keys[-1].replace('_', '-')}"
            cure = f" Write it as {example}." if example else ""
            problem = re.sub(r"^Invalid enum value (.*)", r"\1 is not one of its choices", problem)
            problem = problem.replace("Invalid RFC3339 encoded date", "it is not a date")
            raise self._error(keys[-1], f"{named} is wrong: {problem}.{cure}") from error

    def _error(self, key: str, problem: str) -> InputError:
        if self._name is None:
            return InputError(problem[0].upper() + problem[1:])
        assigns = re.compile(rf"[\s\[\"']*{re.escape(key).replace('_', '[-_]')}[\"']?\s*[=\]]")
        lines = [number for number, line in enumerate(self._text.split("\n"), 1) if assigns.match(line)]
        return InputError(f"{self._name}{f', line {lines[0]}' if len(lines) == 1 else ''}: {problem}")


def _entries(table: dict[str, Any], name: str) -> list[tuple[str, Any]]:
    inner = table.get(name)
    return list(inner.items()) if isinstance(inner, dict) else []


def _is_stray(table: str, key: str, value: Any) -> bool:
    if table in ("generation", "extra_body"):
        return key in _ONLY_OURS
    if key not in Job.__struct_fields__:
        return False
    if table == "headers":
        return True
    if isinstance(value, dict):
        return not value.keys() <= set(Wanted.__struct_fields__)
    if key in _ALSO_FACTS and isinstance(value, str):
        # `model = "The car's model"` and `title = "Title"` describe facts. `model = "gemini-3.8-flash"` does not.
        return bool(re.fullmatch(r"[!-~]+", value)) and not (value.isalpha() and value.istitle())
    return True


def _hint(key: str, place: str) -> str:
    table = "headers" if "headers." in place else re.split(r"[.\[]", place)[0]
    known = _SHAPES.get(table, Job).__struct_fields__
    if re.search("key$|token$|secret|password", key.lower()):
        return "Keys belong in the environment; `key_env` names the variable."
    if place and key.replace("-", "_") in Job.__struct_fields__:
        return _MOVE_UP
    if close := difflib.get_close_matches(key.lower(), known, 1):
        return f"Did you mean `{close[0]}`?"
    if len(known) < 10:
        return f"The keys here are {', '.join(known)}."
    return "Remove it; docs/job-file.md lists the keys."
