"""A claim repeats an earlier one only if its text and its context both match."""

from datetime import date

from pipeline.novelty.markup import plain


class History:
    """One question's claims of the days before."""

    def __init__(self) -> None:
        self._claims: dict[tuple[str, str], date] = {}

    def add(self, text: str, context: str, seen: date, first_seen: date) -> None:
        key = plain(text), plain(context)
        self._claims[key] = min(first_seen, self._claims.get(key, first_seen))

    def first_seen(self, text: str, context: str, today: date) -> date | None:
        return self._claims.get((plain(text), plain(context)))
