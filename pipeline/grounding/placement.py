"""Where a cited text sits in its answer.

A span is returned only if `answer[start:end] == text`, and only where there is no doubt which occurrence is meant.
"""

from collections.abc import Iterator, Mapping

Span = tuple[int | None, int | None, str]
"""start_char, end_char, placement"""

UNPLACED: Span = (None, None, "unplaced")
# With url_context, offsets have been recorded one byte too high.
_DRIFT_BYTES = 2


class Placer:
    """Places the segments of one answer. `parts` maps the index of each answer part to its text, in order."""

    def __init__(self, parts: Mapping[int, str]) -> None:
        self.answer = "".join(parts.values())
        self._parts = parts
        self._utf8 = self.answer.encode()
        self._ascii = len(self._utf8) == len(self.answer)
        self._byte = self._char = 0

    def place(self, text: str | None, start: int, end: int, part: int | None = None) -> Span:
        if not text:
            return UNPLACED
        at = None
        if 0 <= start < end:
            if part is not None and part in self._parts:
                at = self._in_part(part, text, start, end)
            if at is None:
                at = self._in_answer(text, start, end)
            if at is None and len(found := set(self._other_readings(text, start, end))) == 1:
                at = found.pop()
        if at is not None:
            return at, at + len(text), "exact"
        at = self._search(text, start)
        return UNPLACED if at is None else (at, at + len(text), "searched")

    def _in_answer(self, text: str, start: int, end: int) -> int | None:
        if self._ascii:
            return start if self.answer[start:end] == text else None
        return self._char_at(start) if self._utf8[start:end] == text.encode() else None

    def _in_part(self, part: int, text: str, start: int, end: int) -> int | None:
        utf8 = self._parts[part].encode()
        if utf8[start:end] != text.encode():
            return None
        before = sum(len(other) for index, other in self._parts.items() if index < part)
        return before + len(utf8[:start].decode())

    def _other_readings(self, text: str, start: int, end: int) -> Iterator[int]:
        """Bytes within a part that was not named; characters, as Python and JavaScript gateways count them."""
        for part in self._parts:
            if (at := self._in_part(part, text, start, end)) is not None:
                yield at
        if self.answer[start:end] == text:
            yield start
        else:
            utf16 = self.answer.encode("utf-16-le")
            if utf16[2 * start : 2 * end] == text.encode("utf-16-le"):
                yield len(utf16[: 2 * start].decode("utf-16-le"))

    def _search(self, text: str, start: int) -> int | None:
        first = self.answer.find(text)
        if first < 0:
            return None
        if self.answer.find(text, first + 1) < 0:
            return first
        # The text repeats. Offsets that miss one occurrence by a hair still say which, unless it is tiny.
        utf8 = text.encode()
        if len(utf8) <= 4 * _DRIFT_BYTES or len(self._utf8) < start:
            return None
        around = range(max(start - _DRIFT_BYTES, 0), start + _DRIFT_BYTES + 1)
        near = [byte for byte in around if self._utf8.startswith(utf8, byte)]
        return self._char_at(near[0]) if len(near) == 1 else None

    def _char_at(self, byte: int) -> int:
        """Counts from the previous segment, so that a long answer is decoded about once."""
        if byte >= self._byte:
            self._char += len(self._utf8[self._byte : byte].decode())
        else:
            self._char -= len(self._utf8[byte : self._byte].decode())
        self._byte = byte
        return self._char
