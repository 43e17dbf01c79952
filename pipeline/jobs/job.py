"""From a job file or a list, and options, to one checked Job. An option wins over the file."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.hosts import key_may_follow
from pipeline.core.settings import Job, ModelTable, Price, Questions
from pipeline.store.layout import at_home, safe_name

Source = Job | str | os.PathLike[str]

_PATHS = ("list", "store", "digest", "categories")
# Tables whose keys belong to the service or the user, and stay as typed.
_VERBATIM = ("generation", "extra_body", "prices")
_KEYS = {name for shape in (Job, ModelTable, Questions, Price) for name in shape.__struct_fields__}
# No service has these. In a table that is passed through, they would be lost in silence.
_ONLY_OURS = frozenset(
    {"budget", "rpm", "concurrency", "max_attempts", "no_fallback", "wait_for_quota", "base_url", "key_env"}
    | {"list", "questions", "column", "template", "repeats", "daily", "timezone", "digest", "notify_env", "dry_run"}
)
_EXAMPLES = {
    "date": "YYYY-MM-DD",
    "questions": 'questions = ["...", "..."]',
    "sections": "[[sections]]",
    "model": 'model = "NAME", or in [[model]] tables',
}
_LARGEST_FILE = 20 * 2**20


def is_job_file(name: str | os.PathLike[str]) -> bool:
    return Path(name).suffix.lower() == ".toml"


def load_job(source: Source, **options: Any) -> Job:
    """Options that are None are left out. Every path in the result is absolute, and `run` is the job's name."""
    if isinstance(source, Job):
        given = _absolute(msgspec.to_builtins(source, enc_hook=os.fspath), Path.cwd())
    elif not isinstance(source, str | os.PathLike):
        raise InputError("Give the path of a list or a job file, or `Job(run=NAME, questions=[...])`.")
    elif is_job_file(source):
        given = {"run": Path(source).stem} | _read_file(at_home(source))
    else:
        given = _absolute({"list": os.fspath(source)}, Path.cwd())
    options = checked_options(options)
    if "model" in options:
        given["model"] = _with_own_tables(options.pop("model"), given.get("model", ()))
    # A key that the file names belongs to the endpoint that the file gives it, whatever --base-url says.
    for table in [each for each in given.get("model", ()) if isinstance(each, dict)] + [given]:
        own_url = table.get("base_url", given.get("base_url"))
        tied = own_url or table is not given
        if tied and "base_url" in options and not key_may_follow(own_url, options["base_url"]):
            table.pop("key_env", None)
        for name in options:
            table.pop(name, None)
    job = _convert(given | options)
    if not (job.list or job.questions or job.sections):
        raise InputError(f"{source if not isinstance(source, Job) else 'The job'} has no questions. "
                         "Give it `list`, `questions` or [[sections]].")  # fmt: skip
    if job.run is None and job.list in (None, "-"):
        raise InputError("The run needs a name when its questions do not come from a file. Add --run NAME.")
    job.run = safe_name(job.run or Path(job.list or "").stem)
    job.daily = job.daily or job.date is not None
    try:
        msgspec.json.encode(job)
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object!r} is not valid UTF-8. Rename the file, or type the option again.") from error
    return job


def _with_own_tables(chosen: Any, in_job: Any) -> list[Any]:
    """--model picks among a job's models, and each keeps the settings of its [[model]] table."""
    tables = {each["name"].removeprefix("gemini:"): each for each in in_job if isinstance(each, dict)}
    return [
        tables.get(each.removeprefix("gemini:"), each) if isinstance(each, str) else each
        for each in ([chosen] if isinstance(chosen, str) else chosen)
    ]


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    plain: dict[str, Any] = _absolute(msgspec.to_builtins(given, enc_hook=os.fspath), Path.cwd())
    job = _convert(plain)
    return {name: getattr(job, name) if name == "prices" else value for name, value in plain.items()}


def _read_file(path: Path) -> dict[str, Any]:
    from pipeline.jobs.lists.decoding import open_text

    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is over {_LARGEST_FILE >> 20} MB. Move its questions to a list file.")
        with path.open("rb") as file, open_text(file, str(path), None) as stream:
            text = stream.read()
        given = _spelled_alike(tomllib.loads(text))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not valid text. Save it again as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_toml_hint(str(error), text)}") from error
    _convert(given, path, text)
    for table in [given, *(each for each in given.get("model", ()) if isinstance(each, dict))]:
        for name in ("generation", "extra_body"):
            if strays := _ONLY_OURS.intersection(key.replace("-", "_") for key in table.get(name, ())):
                raise InputError(f"{path}: `{min(strays)}` is under [{name}]. Move it above the first [table].")
    return _absolute(given, path.absolute().parent)


def _toml_hint(error: str, text: str) -> str:
    place = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if line.startswith("```"):
        return "Remove the ``` lines."
    if re.match(r"[^\"']*[^\S \t\r]", line):
        return "The line holds a no-break or wide space. Type its spaces again."
    return 'Text needs straight quotes, as in title = "News"; a Windows path needs single ones.'


def _spelled_alike(value: Any) -> Any:
    """`max-attempts`, as the option is typed, is the key `max_attempts`."""
    if isinstance(value, list):
        return [_spelled_alike(each) for each in value]
    if not isinstance(value, dict):
        return value
    keys = {key: key.replace("-", "_") for key in value}
    return {keys[key]: each if keys[key] in _VERBATIM else _spelled_alike(each) for key, each in value.items()}


def _absolute(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in _PATHS:
        if isinstance(given.get(key), str) and given[key] not in ("", "-"):
            given[key] = os.path.normpath(folder / at_home(given[key]))
    for section in given.get("sections") or ():
        _absolute(section, folder)
    return given


def _convert(given: dict[str, Any], path: Path | None = None, text: str = "") -> Job:
    try:
        return msgspec.convert(given, Job, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        place = place.strip(".`")
        if unknown := re.search(r"unknown field `(.*)`", problem):
            key = unknown[1]
            problem = f"unknown key `{key}`{f' in {place}' if place else ''}. {_hint(key, place)}"
        else:
            key = re.sub(r"\[.*?\]", "", place).rpartition(".")[2]
            name = f"`{place}`" if path else f"--{key.replace('_', '-')}"
            problem = f"{name} is wrong: {problem}.{f' Write it as {_EXAMPLES[key]}.' if key in _EXAMPLES else ''}"
        if path is None:
            raise InputError(problem[0].upper() + problem[1:]) from error
        pattern = re.escape(key).replace("_", "[-_]")
        lines = [n for n, line in enumerate(text.splitlines(), 1) if re.match(rf"[\s\[]*{pattern}\s*[=\]]", line)]
        raise InputError(f"{path}{f', line {lines[0]}' if len(lines) == 1 else ''}: {problem}") from error


def _hint(key: str, place: str) -> str:
    if re.search("key$|token$|secret|password", key.lower()):
        return "Keys belong in the environment; `key_env` names the variable."
    if place and key in Job.__struct_fields__:
        return "Move it above the first [table] of the file."
    close = difflib.get_close_matches(key.lower(), _KEYS - {key}, 1)
    return f"Did you mean `{close[0]}`?" if close else "Remove it; docs/job-file.md lists the keys."
