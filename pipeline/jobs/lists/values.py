"""Cell values from any format become JSON-encodable, and can be written as text."""

import base64
import datetime
import json
import math
import re
from typing import Any

from pipeline.core.text import tidy as tidy

_SURROGATE = re.compile("[\ud800-\udfff]")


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
