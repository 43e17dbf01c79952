"""Rows as aligned lines for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import TYPE_CHECKING, Any
from unicodedata import combining, east_asian_width

if TYPE_CHECKING:
    pass

_ROWS_MEASURED = 1000
_WIDEST_PADDING = 100


def table(names: Sequence[str], rows: Iterable[Sequence[Any]], width: int | None = None) -> Iterator[str]:
    """Streams aligned lines. With a `width`, the widest cells are cut until a line fits."""
    rows = iter(rows)
    first = list(islice(rows, _ROWS_MEASURED))
    columns = list(zip(names, *first, strict=True))
    widths = [min(max(_width(_cell(value)) for value in column), width or _WIDEST_PADDING) for column in columns]
    numeric = [any(type(value) in (int, float, Decimal) for value in column) for column in columns]
    texts = [index for index, is_number in enumerate(numeric) if not is_number]
    while width and texts and sum(widths) + 2 * len(widths) - 2 > width:
        if widths[widest := max(texts, key=widths.__getitem__)] <= 24:
            break
        widths[widest] -= 1
    for row in chain([names, ["-" * size for size in widths]], first, rows):
        cells = []
        for value, size, right in zip(row, widths, numeric, strict=True):
            text = _cut(_cell(value), size) if width and not right else _cell(value)
            padding = " " * (size - _width(text))
            cells.append(padding + text if right else text + padding)
        yield "  ".join(cells).rstrip()


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1000 else f"{value:.2f}"
    return "NULL" if value is None else " ".join(str(value).split())


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(c) in "WF" else not combining(c) for c in text)


def _cut(text: str, size: int) -> str:
    if _width(text[: size + 1]) <= size and len(text) <= size:
        return text
    text = text[:size]
    while _width(text) >= size:
        text = text[:-1]
    return text + "…"
