"""From a job file or a list, and options, to one checked Job. An option wins over the file."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from pipeline.errors import InputError
from pipeline.hosts import key_may_follow
from pipeline.settings import Job, ModelTable, Price, Questions
from pipeline.store.layout import safe_name

Source = Job | str | os.PathLike[str]

_PATHS = ("list", "store", "digest", "categories")
# Tables whose keys belong to the service or the user, and stay as typed.
_VERBATIM = ("generation", "extra_body", "prices")
_KEYS = {name for shape in (Job, ModelTable, Questions, Price) for name in shape.__struct_fields__}
_LARGEST_FILE = 20 * 2**20


def is_job_file(name: str | os.PathLike[str]) -> bool:
    return Path(name).suffix.lower() == ".toml"


def load_job(source: Source, **options: Any) -> Job:
    """Options that are None are left out. Every path in the result is absolute, and `run` is the job's name."""
    if isinstance(source, Job):
        given = _absolute(msgspec.to_builtins(source, enc_hook=os.fspath), Path.cwd())
    elif is_job_file(source):
        given = {"run": Path(source).stem} | _read_file(Path(source).expanduser())
    else:
        given = _absolute({"list": os.fspath(source)}, Path.cwd())
    options = checked_options(options)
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
    return job


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    plain: dict[str, Any] = _absolute(msgspec.to_builtins(given, enc_hook=os.fspath), Path.cwd())
    job = _convert(plain)
    return {name: getattr(job, name) if name == "prices" else value for name, value in plain.items()}


def _read_file(path: Path) -> dict[str, Any]:
    from pipeline.lists.decoding import open_text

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
        raise InputError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in title = "News"; '
            "a Windows path needs single ones."
        ) from error
    _convert(given, path, text)
    return _absolute(given, path.absolute().parent)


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
            given[key] = os.path.normpath(folder / Path(given[key]).expanduser())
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
            problem = f"{name} is wrong: {problem}{'. Write it as YYYY-MM-DD' if key == 'date' else ''}."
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
