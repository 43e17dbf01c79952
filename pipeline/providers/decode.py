"""Typed decoding that loses no answer to one odd field."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from pipeline.providers.streams import Json, events

T = TypeVar("T")

_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_MOST_ODD_FIELDS = 2000


class Decoder(Generic[T]):
    """Decodes JSON into a Struct in which every field and list element may be None.

    A value of the wrong type becomes None, and a lone surrogate U+FFFD, which is three bytes too, so offsets hold.
    """

    def __init__(self, shape: type[T], assemble: Callable[[list[Json]], Json] | None = None) -> None:
        """`assemble` makes one document of a body that is a stream of events."""
        self._shape = shape
        self._assemble = assemble
        self._decode = msgspec.json.Decoder(shape).decode

    def __call__(self, body: bytes) -> T:
        """Raises ValueError for a body that is neither a JSON object nor a stream."""
        try:
            return self._decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return self.convert(self.document(body))

    def document(self, body: bytes) -> Json:
        with suppress(ValueError):
            if isinstance(document := loads(body), dict):
                return document
        with suppress(RecursionError):
            if self._assemble and (stream := list(events(body.decode("utf-8-sig", "replace")))):
                assembled: Json = _mended(self._assemble(stream))
                return assembled
        raise ValueError("the body is not a JSON object")

    def convert(self, document: Json) -> T:
        for _ in range(_MOST_ODD_FIELDS):
            try:
                return msgspec.convert(document, self._shape, strict=False)
            except msgspec.ValidationError as error:
                _blank(document, str(error).rpartition(" - at `$")[2])
        raise ValueError("the body has an unknown shape")


def loads(body: bytes) -> Any:
    """Any JSON, out of the one-element list that it is sometimes wrapped in. Raises ValueError."""
    try:
        document = _mended(json.loads(body.decode("utf-8-sig", "replace"), strict=False))
    except RecursionError as error:
        raise ValueError("the body is nested too deeply") from error
    return document[0] if isinstance(document, list) and len(document) == 1 else document


def _mended(document: Any) -> Any:
    """A stream may split an emoji's two surrogates between events. UTF-16 joins them, and replaces lone ones."""
    text = json.dumps(document, ensure_ascii=False)
    return json.loads(text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace"))


def _blank(document: Any, path: str) -> None:
    *parents, last = [name or int(index) for name, index in _STEP.findall(path)]
    for step in parents:
        document = document[step]
    if document[last] is None:
        raise ValueError(f"the body has an unknown shape at {path}")
    document[last] = None
