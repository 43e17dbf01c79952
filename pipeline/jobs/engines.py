"""A job's models, each with its own settings, and what of them identifies an item."""

import json
from typing import Any

import msgspec

from pipeline.core.errors import InputError
from pipeline.core.settings import IDENTITY, Engine, Job, ModelSettings, ModelTable
from pipeline.providers import PROVIDERS, provider
from pipeline.providers.base import Ask

_COMMON = {"base_url", "key_env", "allow_http", "headers", "instruction", "language", "generation", "extra_body"}


def engines_of(job: Job) -> list[Engine]:
    """A job's setting goes to each model that understands it, and must reach at least one."""
    shared = _given(job)
    unused = set(shared)
    engines: dict[str, Engine] = {}
    for entry in [job.model] if isinstance(job.model, str) else job.model:
        table = ModelTable(name=entry) if isinstance(entry, str) else entry
        service, model = _split(table.name.strip())
        understood = understood_by(service)
        if strange := sorted(set(_given(table)) - understood):
            raise InputError(f"`{strange[0]}` has no effect on {table.name}. Remove it from that [[model]].")
        unused -= understood
        inherited = {name: value for name, value in shared.items() if name in understood}
        engine = Engine(provider=service, model=model, **inherited | _given(table))
        # Settings that no request can be built from are refused before anything is planned.
        provider(service).request(engine, Ask("", "", search=True))
        if engines.setdefault(engine.label, engine) != engine:
            raise InputError(f"{table.name} is listed twice with different settings. Compare those in two runs.")
    if unused:
        raise InputError(f"`{min(unused)}` has no effect on {' or '.join(engines)}. Remove it.")
    return list(engines.values())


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
