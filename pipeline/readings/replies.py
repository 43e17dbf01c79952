"""A reader's text as JSON. Some servers ignore the schema that was asked for, so every reply is validated."""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

_FENCED = re.compile(r"```[\w-]*\s(.*)```", re.DOTALL)


def loads(text: str, shape: type[T]) -> T:
    """Decodes the text, or what one code fence around it holds. Raises ValueError if that is not of this shape."""
    fenced = _FENCED.fullmatch(text.strip())
    try:
        return msgspec.json.decode(fenced[1] if fenced else text, type=shape, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
