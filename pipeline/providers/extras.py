"""The fields that users add to requests, in `generation` and `extra_body`: which are refused, and which go where.

Names are compared without case or underscores, because Google takes each in both snake case and camel case.
"""

import re
from typing import Any

from msgspec.structs import replace

from pipeline.core.errors import InputError
from pipeline.core.settings import Engine

_REFUSED = {
    **dict.fromkeys(("messages", "contents", "input", "prompt"), "would replace the question. Use `template`"),
    **dict.fromkeys(
        ("system", "systeminstruction", "instructions"), "would replace the date and the period. Use `instruction`"
    ),
    "model": "would replace the model that the tables name. Use `model`",
}
_UNREADABLE = ("stream", "background")
# A field with one of these in its name, or a tool with one in its name or type, makes the model use the web.
_SEARCH = re.compile(r"search|grounding|retrieval|urlcontext|fetch|googlemaps|^web$")
_ABOUT_TOOLS = frozenset({"toolchoice", "toolconfig", "maxtoolcalls", "paralleltoolcalls", "maxsteps"})
# These are chosen to suit an answer in prose. They would cut a reading's JSON short, reshape it or make it dear.
_FOR_ANSWERS = re.compile(
    r"max(output|completion|new)?tokens|numpredict|stop(sequences)?|n|candidatecount|think\w*|reasoning\w*|effort"
    r"|enablethinking|text|verbosity|outputconfig|response(format|mimetype|schema|jsonschema|modalities)"
)


def check(engine: Engine) -> None:
    for setting, table in (("generation", engine.generation), ("extra_body", engine.extra_body)):
        for key, value in table.items():
            if cause := _REFUSED.get(_name(key)):
                raise InputError(f"{engine.label}: `{key}` in `{setting}` {cause}, and remove it.")
            if key in _UNREADABLE and value:
                raise InputError(f"{engine.label}: Citewell reads whole responses. Remove `{key}` from `{setting}`.")


def without_search(table: dict[str, Any]) -> dict[str, Any]:
    """Everything else stays, since it may say where the text is allowed to go, as OpenRouter's `provider` does."""
    kept: dict[str, Any] = {}
    for key, value in table.items():
        name = _name(key)
        if name in ("tools", "plugins", "include") and isinstance(value, list):
            if others := [entry for entry in value if not _searches(entry)]:
                kept[key] = others
        elif not _SEARCH.search(name) or value is name.startswith("disable"):
            # `enable_search = false` and `disable_search = true` stay, because they turn search off.
            nested = name in ("parameters", "extrabody", "google") and isinstance(value, dict)
            kept[key] = without_search(value) if nested else value
    return kept if "tools" in kept else {key: value for key, value in kept.items() if _name(key) not in _ABOUT_TOOLS}


def as_reader(engine: Engine) -> Engine:
    """The model of a job's answers, without the settings that shape those answers."""
    return replace(
        engine,
        instruction=None,
        language=None,
        thinking_level=None,
        generation=_for_readings(engine.generation),
        extra_body=_for_readings(engine.extra_body),
    )


def merged(body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged at every depth. Any other value in `extra` replaces the body's."""
    body, spelled = dict(body), {_name(key): key for key in body}
    for given, value in extra.items():
        key = spelled.get(_name(given), given)
        body[key] = merged(body[key], value) if isinstance(body.get(key), dict) and isinstance(value, dict) else value
    return body


def _for_readings(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _for_readings(value)
        if _name(key) in ("generationconfig", "options") and isinstance(value, dict)
        else value
        for key, value in table.items()
        if not _FOR_ANSWERS.fullmatch(_name(key))
    }


def _searches(entry: Any) -> bool:
    """Gemini names a tool by its key, the others by `type` or `id`, and some gateways as a function."""
    if not isinstance(entry, dict):
        return bool(_SEARCH.search(_name(str(entry))))
    function = entry.get("function")
    names = [*entry, entry.get("type"), entry.get("id"), isinstance(function, dict) and function.get("name")]
    return any(_SEARCH.search(_name(str(name))) for name in names)


def _name(key: str) -> str:
    return key.replace("_", "").lower()
