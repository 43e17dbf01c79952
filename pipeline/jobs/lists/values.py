"""Cell values from any format become JSON-encodable, and equal questions become equal text."""

import base64
import datetime
import json
import math
import re
import unicodedata
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
# Zero-width marks come with pasted text and joined files; Ctrl-Z ends files that `copy` wrote.
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060\x1a"


def tidy(text: str) -> str:
    """Stripped, NFC, with \\n line ends, ordinary spaces for no-break ones, and no NUL."""
    if text.isascii() and text.isprintable():
        return text.strip()
    if "\r" in text or "\0" in text:
        text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    while (stripped := text.strip().strip(_INVISIBLE)) != text:
        text = stripped
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))


def as_text(value: Any) -> str:
    """A plain value as a person would type it."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)


def plain(value: Any) -> Any:
    """The nearest value that JSON can hold."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return str(value)
