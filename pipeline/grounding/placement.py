"""Where a cited text sits in its answer.

A span is returned only if `answer[start:end] == text`, and only where there is no doubt which occurrence is meant.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Protocol

from pipeline.core.records import Citation

# With url_context, offsets have been recorded one byte too high.
_DRIFT_BYTES = 2
# Each segment with wrong offsets costs a pass over the text. Real answers have a few hundred segments at most.
_MOST_UNUSUAL = 1000
# Segments come in order, or overlap a little. One that starts further back than this counts as unusual.
_LONGEST_STEP_BACK = 4000


class Segment(Protocol):
    """A cited text and its offsets, as the response gives them. A missing offset is 0."""

    text: str | None
    start_index: int | None
    end_index: int | None
    part_index: int | None


class Support(Protocol):
    @property
    def segment(self) -> Segment | None: ...

    @property
    def grounding_chunk_indices(self) -> Sequence[int | None] | None: ...


def unplaced(indices: Sequence[int | None], text: str | None = None) -> Citation:
    return None, None, text, "unplaced", indices


class Placer:
    """Places the segments of one answer. `parts` maps the index of each answer part to its text, in order."""

    def __init__(self, parts: Mapping[int, str]) -> None:
        self.answer = "".join(parts.values())
        self._parts = parts
        self._utf8 = self.answer.encode()
        self._unusual = 0

    def place(self, supports: Iterable[Support | None]) -> list[Citation]:
        """The usual reading, bytes of the joined text, is checked here without a call: this loop is a run's hottest."""
        citations: list[Citation] = []
        utf8, size, byte, char = self._utf8, len(self._utf8), 0, 0
        for support in supports:
            if support is None:
                citations.append(unplaced(()))
                continue
            segment, indices = support.segment, support.grounding_chunk_indices or ()
            if segment is None or not (text := segment.text):
                citations.append(unplaced(indices, segment.text if segment else None))
                continue
            start, end = segment.start_index or 0, segment.end_index or 0
            in_order = 0 <= start < end <= size and byte - start < _LONGEST_STEP_BACK
            if in_order and not segment.part_index and utf8[start:end] == text.encode():
                # Counted from the previous segment, so that a long answer is decoded about once.
                char += len(utf8[byte:start].decode()) if start >= byte else -len(utf8[start:byte].decode())
                citations.append((char, (char := char + len(text)), text, "exact", indices))
                byte = end
            else:
                citations.append(self._place_unusual(text, start, end, segment.part_index, indices))
        return citations

    def _place_unusual(
        self, text: str, start: int, end: int, part: int | None, indices: Sequence[int | None]
    ) -> Citation:
        self._unusual += 1
        if self._unusual > _MOST_UNUSUAL:
            return unplaced(indices, text)
        at = None
        if 0 <= start < end:
            if part is not None and part in self._parts:
                at = self._in_part(part, text, start, end)
            if at is None:
                at = _in_bytes(self._utf8, text, start, end)
            if at is None and len(found := set(self._other_readings(text, start, end))) == 1:
                at = found.pop()
        if at is not None:
            return at, at + len(text), text, "exact", indices
        at = self._search(text, start)
        return unplaced(indices, text) if at is None else (at, at + len(text), text, "searched", indices)

    def _in_part(self, part: int, text: str, start: int, end: int) -> int | None:
        utf8, offset = self._encoded_parts[part]
        at = _in_bytes(utf8, text, start, end)
        return None if at is None else at + offset

    @cached_property
    def _encoded_parts(self) -> dict[int, tuple[bytes, int]]:
        """Each part's bytes, and the character of the answer at which it starts."""
        offsets = accumulate(map(len, self._parts.values()), initial=0)
        return {index: (part.encode(), at) for (index, part), at in zip(self._parts.items(), offsets, strict=False)}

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
        return len(self._utf8[: near[0]].decode()) if len(near) == 1 else None


def _in_bytes(utf8: bytes, text: str, start: int, end: int) -> int | None:
    return len(utf8[:start].decode()) if utf8[start:end] == text.encode() else None
