"""Typed decoding that loses no answer to one odd field."""

import json
import re
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_MOST_ODD_FIELDS = 2000


class Decoder(Generic[T]):
    """Decodes JSON into a Struct in which every field and list element may be None.

    A value of the wrong type becomes None, and a lone surrogate U+FFFD, which is three bytes too, so offsets hold.
    """

    def __init__(self, shape: type[T]) -> None:
        self._shape = shape
        self._decode = msgspec.json.Decoder(shape).decode

    def __call__(self, body: bytes) -> T:
        try:
            return self._decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return self._forgiving(body)

    def _forgiving(self, body: bytes) -> T:
        document = loads(body)
        if not isinstance(document, dict):
            raise ValueError("the body is not a JSON object")
        for _ in range(_MOST_ODD_FIELDS):
            try:
                return msgspec.convert(document, self._shape, strict=False)
            except msgspec.ValidationError as error:
                _blank(document, str(error).rpartition(" - at `$")[2])
        raise ValueError("the body has an unknown shape")


def loads(body: bytes) -> Any:
    """Any JSON, out of the one-element list that it is sometimes wrapped in. Raises ValueError."""
    try:
        text = json.dumps(json.loads(body.decode("utf-8-sig", "replace"), strict=False), ensure_ascii=False)
    except RecursionError as error:
        raise ValueError("the body is nested too deeply") from error
    document = json.loads(_SURROGATE.sub("\ufffd", text))
    return document[0] if isinstance(document, list) and len(document) == 1 else document


def _blank(document: Any, path: str) -> None:
    *parents, last = [name or int(index) for name, index in _STEP.findall(path)]
    for step in parents:
        document = document[step]
    if document[last] is None:
        raise ValueError(f"the body has an unknown shape at {path}")
    document[last] = None
