"""A request as bytes. It is built once for a model, with a mark for the prompt, and filled in for each item."""

from datetime import datetime

import msgspec

from pipeline.core.readings import Task
from pipeline.core.settings import Engine, RunInfo
from pipeline.providers import prompts, provider
from pipeline.providers.base import Ask

_MARK = "\x00prompt\x00"
_ENCODED_MARK = msgspec.json.encode(_MARK)


def template(
    engine: Engine, run: RunInfo, search: bool, probe: bool = False, window_start: datetime | None = None
) -> bytes:
    window = (window_start or run.window_start, run.window_end) if run.window_start and run.window_end else None
    instruction = "Be brief." if probe and not search else prompts.instruction(engine, run, search, window_start)
    return _encoded(engine, Ask(_MARK, instruction, search, window))


def reading_template(engine: Engine, task: Task) -> bytes:
    # Some gateways accept a schema and ignore it, so the instruction states it too.
    schema = msgspec.json.encode(task.schema).decode()
    instruction = f"{task.instruction}\n\nReply with one JSON object that follows this schema:\n{schema}"
    return _encoded(engine, Ask(_MARK, instruction, False, schema=task.schema))


def _encoded(engine: Engine, ask: Ask) -> bytes:
    return msgspec.json.encode(provider(engine.provider).request(engine, ask))


def fill(template: bytes, prompt: str) -> bytes:
    return template.replace(_ENCODED_MARK, msgspec.json.encode(prompt))
