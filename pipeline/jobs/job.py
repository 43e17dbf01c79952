"""Turns a job file, a list or questions from Python, with options, into one checked Job. Options win over the file."""

import logging
import math
import os
import re
import shlex
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.hosts import key_may_follow
from pipeline.core.settings import ENDPOINT, Job
from pipeline.jobs.checking import Checker, tables_of
from pipeline.store.layout import DEFAULT_STORE, at_home, safe_name

log = logging.getLogger("citewell")


class ArrowStream(Protocol):
    """A table or a column that Arrow can read, such as a pandas or polars DataFrame or Series."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = Job | str | os.PathLike[str] | Iterable[str] | ArrowStream


class LoadedJob(Job, kw_only=True):
    """A job and where it came from. These two fields are not settings, and `remembered` leaves them out."""

    file: str | None = None
    table: Any = None
    """The questions as an Arrow table, if Python gave a table in place of a list file."""


_PATHS = ("list", "store", "digest", "categories")
# Tables whose keys belong to the service or the user, and stay as typed.
_VERBATIM = ("generation", "extra_body", "prices", "headers", "extract")
_LARGEST_FILE = 20 * 2**20


def is_job_file(name: str | os.PathLike[str]) -> bool:
    return Path(name).suffix.lower() == ".toml"


def load_job(source: Source, **options: Any) -> LoadedJob:
    """Options that are None are left out. Every path in the result is absolute, and `run` is the job's name."""
    given, file, table = _opened(source)
    options = checked_options(options)
    if "model" in options:
        given["model"] = _with_own_tables(options.pop("model"), given.get("model", ()))
    if "base_url" in options:
        _leave_secrets_behind(given, options)
    for own in tables_of(given):
        # Options that shape answers are not meant for the reader.
        for name in options.keys() & ENDPOINT if own is given.get("reader") else options:
            own.pop(name, None)
    job = Checker().job(given | options)
    if table is not None and job.list:
        raise InputError("The questions come from a table, so `list` has no effect. Leave one of them out.")
    if not (job.list or job.questions or job.sections or table is not None):
        raise InputError(
            f"{source if file else 'The job'} has no questions. Give it `list`, `questions` or [[sections]]."
        )
    if job.run is None and job.list in (None, "-"):
        cure = "--run NAME" if job.list else 'run="NAME"'
        raise InputError(f"The run needs a name when its questions do not come from a file. Add {cure}.")
    if job.daily and job.every:
        raise InputError(f'`daily` makes a run each day, and every = "{job.every}" one each {job.every}. Keep one.')
    job.run = safe_name(job.run or Path(job.list or "").stem)
    job.daily = job.daily or (job.date is not None and not job.every)
    try:
        msgspec.json.encode(job)
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object!r} is not valid UTF-8. Rename the file, or type the option again.") from error
    # A list that is named by a relative path can be run from one folder only.
    named = isinstance(source, str | os.PathLike) and (file or at_home(source).is_absolute())
    if named and (job.daily or job.every) and not (job.store or os.environ.get("CITEWELL_STORE")):
        _insist_on_one_store(Path(file or job.list or ""), job.run)
    return LoadedJob(**msgspec.structs.asdict(job), file=file, table=table)


def remembered(job: Job) -> Job:
    """The job without what holds for one invocation only, and without its questions, which the plan keeps."""
    sections = [msgspec.structs.replace(section, questions=[]) for section in job.sections]
    return msgspec.structs.replace(
        _settings(job), questions=[], sections=sections, limit=None, replace=False, dry_run=False
    )


def _settings(job: Job) -> Job:
    return Job(**{name: getattr(job, name) for name in Job.__struct_fields__})


def _opened(source: Source) -> tuple[dict[str, Any], str | None, Any]:
    """The source's keys, its job file if it has one, and its table if it is one."""
    if isinstance(source, Job):
        given = _absolute(msgspec.to_builtins(_settings(source), enc_hook=os.fspath), Path.cwd())
        return (given, source.file, source.table) if isinstance(source, LoadedJob) else (given, None, None)
    if isinstance(source, str | os.PathLike):
        if not is_job_file(source):
            if os.access(at_home(source) / "job.toml", os.F_OK):
                raise InputError(f"{source} is a folder. Name its job file, {Path(source, 'job.toml')}.")
            return _absolute({"list": os.fspath(source)}, Path.cwd()), None, None
        path = at_home(source)
        return {"run": path.stem} | _read_file(path), os.path.normpath(path.absolute()), None
    found: Any = source
    if hasattr(source, "__arrow_c_stream__"):
        from pipeline.jobs.lists.arrow import import_stream

        found = import_stream(source)
        if not isinstance(found, list):
            return {}, None, found
    if isinstance(found, Mapping | bytes) or not isinstance(found, Iterable):
        raise InputError("Give the path of a list or a job file, a Python list of questions, a DataFrame or a `Job`.")
    return {"questions": [_as_question(each) for each in found]}, None, None


def _as_question(value: Any) -> Any:
    """pandas gives an empty cell as NaN, and numpy has a subclass of `str`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value) if isinstance(value, str) else value


def _with_own_tables(chosen: Any, in_job: Any) -> list[Any]:
    """--model picks among a job's models, and each keeps the settings of its [[model]] table."""
    tables = {each["name"].removeprefix("gemini:"): each for each in in_job if isinstance(each, dict)}
    return [
        tables.get(each.removeprefix("gemini:"), each) if isinstance(each, str) else each
        for each in ([chosen] if isinstance(chosen, str) else chosen)
    ]


def _leave_secrets_behind(given: dict[str, Any], options: dict[str, Any]) -> None:
    """A job's `key_env` and `headers` are for the host that the job names, so --base-url takes them to no other."""
    tables, shared = tables_of(given), given.get("base_url")
    for table in (*tables, given):
        homes = [table.get("base_url", shared)]
        if table is given and not shared:
            homes = [each["base_url"] for each in tables if each.get("base_url")] or homes
        if any(key_may_follow(home, options["base_url"]) for home in homes):
            continue
        # A job that names a key and no host at all means the key for whichever host the option names.
        names = ("headers",) if table is given and not any(homes) else ("headers", "key_env")
        for name in names:
            if table.pop(name, None) and name not in options:
                log.warning(
                    "The job's `%s` is left out, because --base-url names another host than the job does.", name
                )


def _insist_on_one_store(file: Path, name: str) -> None:
    """The default store lies in the working folder. Run by hand and by cron, a job would get two, and pay twice."""
    if file.parent.resolve() == Path.cwd():
        return
    here = Path(DEFAULT_STORE).absolute()
    in_use = any(path.name.startswith(f"{name}-") for path in (here / "ledgers").glob("*.sqlite"))
    store = here if in_use else file.parent / DEFAULT_STORE
    if is_job_file(file):
        path = Path(os.path.relpath(store, file.parent))
        cure = f"Add this line at the top of the file: store = {msgspec.json.encode(path.as_posix()).decode()}"
    else:
        cure = f"Add this option: --store {shlex.quote(str(store))}"
    raise InputError(
        f"{file} recurs but names no store, so each folder that it is run from would get a store of "
        f"its own, and pay again. {cure}"
    )


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    plain: dict[str, Any] = _absolute(msgspec.to_builtins(given, enc_hook=os.fspath), Path.cwd())
    job = Checker().job(plain)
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
    Checker(str(path), text).job(given)
    return _absolute(given, path.absolute().parent)


def _toml_hint(error: str, text: str) -> str:
    place = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    if line.startswith("```"):
        return "Remove the ``` lines."
    if re.match(r"[^\"']*[^\S \t\r]", line):
        return "The line holds a no-break or wide space. Type its spaces again."
    if error.startswith("Cannot"):
        return "A key or a [table] may be given only once. For several models or names, write [[model]] or [[watch]]."
    if not re.match(r"\s*[\w.-]+\s*=", line, re.ASCII) and re.match(r"\s*\w[\w ]*=", line):
        return 'A name with a space or an accent needs quotes, as in "head office" = "...".'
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
