"""A claim repeats an earlier one only if its words, its context and the time that it speaks of all match."""

from datetime import date

from pipeline.grounding.context import wording
from pipeline.grounding.times import same_time


class History:
    def __init__(self) -> None:
        self._seen: dict[str, set[tuple[date, date]]] = {}

    def add(self, text: str, context: str, seen: date, first_seen: date) -> None:
        self._seen.setdefault(wording(text, context), set()).add((first_seen, seen))

    def first_seen(self, text: str, context: str, today: date) -> date | None:
        words = wording(text, context)
        return min((first for first, seen in self._seen.get(words, ()) if same_time(words, seen, today)), default=None)
