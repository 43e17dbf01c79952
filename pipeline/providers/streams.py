"""Puts a response together from its events. Citewell never asks for a stream, but some gateways send one anyway.

A stream that breaks off gives what came before the break, with the finish reason `interrupted`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

Json = dict[str, Any]

INTERRUPTED = "interrupted"

# Besides the field names, this takes out data that is only a word, such as the "ping" that keeps a connection open.
_FRAMING = re.compile(r"^[ \t]*+(?:(?:data: ?)++(?:[a-zA-Z][\w .-]*+$)?|(?:event|id|retry|):.*)", re.MULTILINE)
_NEXT = re.compile(r"\S")


def events(text: str) -> Iterator[Json]:
    """The objects in server-sent events, JSON Lines or a JSON array, up to the first that is damaged."""
    text = _FRAMING.sub("", text.replace("\r", "\n"))
    decode, at = json.JSONDecoder(strict=False).raw_decode, 0
    while found := _NEXT.search(text, at):
        if text.startswith("[DONE]", found.start()):
            yield {"done": True}
            at = found.start() + len("[DONE]")
        elif found[0] in "[,]":
            at = found.end()
        else:
            try:
                event, at = decode(text, found.start())
            except ValueError:
                return
            if not isinstance(event, dict):
                return
            yield event


def gemini(stream: list[Json]) -> Json:
    """Each event is a small response. Offsets count from the start of the whole text, and so do chunk indices."""
    response: Json = {}
    candidates: defaultdict[int, Json] = defaultdict(lambda: {"finishReason": INTERRUPTED})
    texts: defaultdict[int, list[str]] = defaultdict(list)
    groundings: defaultdict[int, Json] = defaultdict(dict)
    for event in stream:
        response |= _set(event)
        for piece in _objects(event.get("candidates")):
            index = _index(piece)
            candidates[index] |= _set(piece)
            parts = _objects(_object(piece.get("content")).get("parts"))
            texts[index] += (_text(part.get("text")) for part in parts if not part.get("thought"))
            _add_grounding(groundings[index], _object(piece.get("groundingMetadata")))
    for index, candidate in candidates.items():
        candidate |= {"content": {"parts": [{"text": "".join(texts[index])}]}, "groundingMetadata": groundings[index]}
    return response | {"candidates": list(candidates.values())}


def chat(stream: list[Json]) -> Json:
    response: Json = {}
    choices: defaultdict[int, Json] = defaultdict(dict)
    deltas: defaultdict[int, list[Json]] = defaultdict(list)
    for event in stream:
        response |= _set(event)
        for piece in _objects(event.get("choices")):
            choices[_index(piece)] |= _set(piece)
            deltas[_index(piece)].append(_object(piece.get("delta")))
    for index, choice in choices.items():
        message = {key: value for delta in deltas[index] for key, value in _set(delta).items()}
        message |= {key: "".join(_text(delta.get(key)) for delta in deltas[index]) for key in ("content", "refusal")}
        notes = (note for delta in deltas[index] for note in _objects(delta.get("annotations")))
        message["annotations"] = _distinct(notes)
        # Perplexity's events also hold the whole message so far, and some gateways send it all in one event.
        choice["message"] = message | _set(_object(choice.get("message")))
        choice.setdefault("finish_reason", None if response.get("done") else INTERRUPTED)
    return response | {"choices": list(choices.values())}


def responses(stream: list[Json]) -> Json:
    """The last event repeats the whole response. Where it is missing or lists no output, the earlier ones give it."""
    response: Json = {}
    items: dict[int, Json] = {}
    texts: defaultdict[int, list[str]] = defaultdict(list)
    notes: defaultdict[int, list[Json]] = defaultdict(list)
    for event in stream:
        kind, index = event.get("type"), _index(event, "output_index")
        response |= _set(event if "output" in event or "error" in event else _object(event.get("response")))
        if kind == "error":
            response.setdefault("error", event)
        elif kind == "response.output_text.delta":
            texts[index].append(_text(event.get("delta")))
        elif kind == "response.output_text.annotation.added":
            notes[index].append(_object(event.get("annotation")))
        elif item := _object(event.get("item")):
            items[index] = item
    for index, pieces in texts.items():
        item = items.setdefault(index, {"type": "message"})
        if not any(part.get("text") for part in _objects(item.get("content"))):
            item["content"] = [{"text": "".join(pieces), "annotations": notes[index]}]
    if response.get("status") in (None, "in_progress", "queued"):
        response["status"] = INTERRUPTED
    return {"output": [items[index] for index in sorted(items)]} | response


def anthropic(stream: list[Json]) -> Json:
    """The blocks come out whole, signatures included, so that a paused turn can be sent back."""
    message: Json = {"stop_reason": INTERRUPTED}
    usage: Json = {}
    blocks: dict[int, Json] = {}
    deltas: defaultdict[int, list[Json]] = defaultdict(list)
    for event in stream:
        kind = event.get("type")
        if kind == "content_block_start":
            blocks[_index(event)] = _object(event.get("content_block"))
        elif kind == "content_block_delta":
            deltas[_index(event)].append(_object(event.get("delta")))
        else:
            for part in (event, _object(event.get("message")), _object(event.get("delta"))):
                message |= _set(part)
                usage |= _set(_object(part.get("usage")))
    for index, pieces in deltas.items():
        block = blocks.setdefault(index, {"type": "text"})
        for key in ("text", "thinking", "signature"):
            if added := "".join(_text(piece.get(key)) for piece in pieces):
                block[key] = _text(block.get(key)) + added
        if citations := _objects([piece.get("citation") for piece in pieces]):
            block["citations"] = _objects(block.get("citations")) + citations
        with suppress(ValueError):
            block["input"] = json.loads("".join(_text(piece.get("partial_json")) for piece in pieces))
    return {"content": [blocks[index] for index in sorted(blocks)]} | message | {"usage": usage}


def _add_grounding(grounding: Json, more: Json) -> None:
    """An event lists either what is new or everything so far."""
    for key, value in _set(more).items():
        known = grounding.get(key)
        if isinstance(known, list) and isinstance(value, list) and value[: len(known)] != known:
            known += value
        else:
            grounding[key] = value


def _distinct(objects: Iterable[Json]) -> list[Json]:
    return list({json.dumps(each): each for each in objects}.values())


def _set(fields: Json) -> Json:
    """The fields that say something. A later event often repeats an earlier one's as null or empty."""
    return {key: value for key, value in fields.items() if value}


def _index(fields: Json, key: str = "index") -> int:
    index = fields.get(key)
    return index if isinstance(index, int) else 0


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
