"""A job's models, each with its own settings, and what of them identifies an item."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.hosts import key_may_follow
from pipeline.core.settings import ENDPOINT, IDENTITY, Engine, FromEnvironment, Job, ModelSettings, ModelTable
from pipeline.providers import PROVIDERS, provider
from pipeline.providers.base import Ask
from pipeline.providers.extras import as_reader

S = TypeVar("S", bound=ModelSettings)

_COMMON = {"base_url", "key_env", "allow_http", "headers", "instruction", "language", "generation", "extra_body"}
# RFC 9110's characters for a header's name.
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CREDENTIAL = re.compile(r"auth|key|token|secret|passw|cookie|credential|signature|session|jwt", re.IGNORECASE)
_SET_BY_CITEWELL = {"host", "content-length", "content-type", "content-encoding", "transfer-encoding", "connection"}


def engines_of(job: Job) -> list[Engine]:
    """A job's setting goes to each model that understands it, and must reach at least one."""
    unused = set(_given(job))
    engines: dict[str, Engine] = {}
    for entry in _entries(job):
        engine = _engine(entry, _given(job))
        unused -= understood_by(engine.provider)
        if engines.setdefault(engine.label, engine) != engine:
            raise InputError(f"{engine.label} is listed twice with different settings. Compare those in two runs.")
    if unused:
        raise InputError(f"`{min(unused)}` has no effect on {' or '.join(engines)}. Remove it.")
    return list(engines.values())


def reader_of(job: Job, engines: Sequence[Engine]) -> Engine | None:
    """The model that reads stored claims. `engines` are the run's models, with their present endpoints.

    A reader that is only named is reached like the job's model of that name, else like its first model of that
    provider, so that it needs no endpoint or key of its own.
    """
    if job.reader is False:
        return None
    # A ledger also has the models that have left the job, at endpoints that may have been given up.
    present = {identity(each): each for each in engines}
    models = [present.get(identity(each), each) for each in (_engine(entry, _given(job)) for entry in _entries(job))]
    if job.reader is True:
        return as_reader(models[0])
    table = ModelTable(name=job.reader) if isinstance(job.reader, str) else job.reader
    service, model = _split(table.name.strip())
    kin = sorted((each for each in models if each.provider == service), key=lambda each: each.model != model)
    inherited = _given(as_reader(kin[0])) if kin else _endpoint(job)
    # Unless the job names a gateway, its key and headers are for its models' vendors, and the reader has another.
    other_vendor = not (kin or job.base_url)
    if other_vendor or (table.base_url and not key_may_follow(inherited.get("base_url"), table.base_url)):
        inherited = {name: value for name, value in inherited.items() if name not in ("key_env", "headers")}
    return _engine(table, inherited)


def _entries(job: Job) -> list[str | ModelTable]:
    return [job.model] if isinstance(job.model, str) else job.model


def _endpoint(settings: ModelSettings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in ENDPOINT}


def _engine(entry: str | ModelTable, shared: dict[str, Any]) -> Engine:
    table = ModelTable(name=entry) if isinstance(entry, str) else entry
    service, model = _split(table.name.strip())
    understood = understood_by(service)
    if strange := sorted(set(_given(table)) - understood):
        raise InputError(f"`{strange[0]}` has no effect on {table.name}. Remove it from that model's table.")
    inherited = {name: value for name, value in shared.items() if name in understood}
    # A gateway's token that the job gives its endpoint must not reach a model that has another.
    if table.base_url and shared.get("base_url") and not key_may_follow(shared["base_url"], table.base_url):
        inherited.pop("headers", None)
    engine = Engine(provider=service, model=model, **inherited | _given(table))
    # Settings that no request can be built from are refused before anything is planned.
    provider(service).request(engine, Ask("", "", search=True))
    check_headers(engine.headers)
    return engine


def redirected(settings: S, changes: Mapping[str, Any], provider_name: str | None = None) -> S:
    """The settings with a rerun's changes of endpoint. A key and headers do not follow them to another host."""
    names = [
        name for name in ENDPOINT if name in changes and (not provider_name or name in understood_by(provider_name))
    ]
    moved = "base_url" in changes and not key_may_follow(settings.base_url, changes["base_url"])
    left: dict[str, Any] = {"key_env": None, "headers": {}} if moved else {}
    return msgspec.structs.replace(settings, **left | {name: changes[name] for name in names})


def redirected_job(job: Job, engines: Sequence[Engine], changes: Mapping[str, Any]) -> Job:
    """The job with a rerun's changes, also in the tables of its models and its reader. `engines` are as they were."""

    def moved(table: ModelTable, engine: Engine) -> ModelTable:
        return msgspec.structs.replace(table, **_endpoint(redirected(engine, changes, engine.provider)))

    changed = msgspec.structs.replace(redirected(job, changes), **changes)
    if changes.keys().isdisjoint(ENDPOINT):
        return changed
    if not isinstance(job.model, str):
        changed.model = [
            each if isinstance(each, str) else moved(each, _engine(each, _given(job))) for each in job.model
        ]
    if isinstance(job.reader, ModelTable) and (reader := reader_of(job, engines)):
        changed.reader = moved(job.reader, reader)
    return changed


def check_headers(headers: Mapping[str, str | FromEnvironment]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _SET_BY_CITEWELL:
            raise InputError(f"`headers` cannot set {name!r}. Remove it, or correct its name.")
        if isinstance(value, str) and (_CREDENTIAL.search(name) or value.lower().startswith(("bearer ", "basic "))):
            raise InputError(
                f"The header {name} looks like a credential, and a job's settings are stored. Put its value in an "
                f'environment variable, and write {name} = {{ env = "VARIABLE" }}.'
            )


def understood_by(service: str) -> set[str]:
    return _COMMON | provider(service).options


def identity(engine: Engine) -> str:
    """Settings at their default are left out, so a setting that a later version adds changes no id."""
    own = {name: value for name, value in _given(engine).items() if name in IDENTITY}
    return json.dumps([engine.provider, engine.model, msgspec.to_builtins(own)], sort_keys=True)


def _given(settings: ModelSettings) -> dict[str, Any]:
    defaults = ModelSettings()
    names = ModelSettings.__struct_fields__
    return {name: getattr(settings, name) for name in names if getattr(settings, name) != getattr(defaults, name)}


def _split(name: str) -> tuple[str, str]:
    service, colon, model = name.partition(":")
    if not colon:
        service, model = "gemini", name
    if service not in PROVIDERS:
        raise InputError(f"--model {name}: there is no provider {service!r}. Choose from {', '.join(PROVIDERS)}.")
    if not model or not model.isprintable() or " " in model or "," in model or ".." in model:
        raise InputError(f"--model {name!r} is not a model's name. For several models, repeat --model.")
    return service, model.removeprefix("models/") if service in ("gemini", "vertex") else model
