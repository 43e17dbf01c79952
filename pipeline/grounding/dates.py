"""The dates that a plain text spells out. Nothing is guessed: no missing year, and no order of day and month."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pipeline.grounding.notation import Notation, any_of, month_words

_DIGIT = re.compile(r"\d")
# With the words that join it to a number, as in "de septiembre de".
_LONGEST_NAME = 24


class Dated(NamedTuple):
    """A date in a text. A part is None where the text leaves it out, or leaves it in doubt as `03/04/2026` does."""

    start: int
    end: int
    year: int | None
    month: int | None
    day: int | None

    def __str__(self) -> str:
        """`2026-07-14`, `2026-07` or `2026`; with no year, `--07-14`."""
        parts = [f"{part:02}" for part in (self.month, self.day) if part]
        return "-".join([f"{self.year:04}" if self.year else "-", *parts])


@cache
def _forms(language: str) -> list[re.Pattern[str]]:
    """The fullest forms come first, since each takes its text away from the later ones."""
    name = rf"(?<![^\W\d_])(?P<name>{any_of(month_words(language))})(?![^\W\d_])\.?"
    year = r"(?P<year>[12]\d{3})(?![.,]?\d)"
    month = r"(?P<month>0?[1-9]|1[0-2])"
    day = r"(?P<day>0?[1-9]|[12]\d|3[01])(?:st|nd|rd|th|er|º)?"
    first, last = r"(?<!\d)(?<!\d[.,:])", r"(?![.,:]?\d)"
    of = r"(?: of| del?)?"
    forms = (
        rf"{first}{year}([-/]){month}\2{day}(?!\d)",
        rf"{first}(?P<year>[12]\d{{3}})\. ?{month}\. ?{day}{last}",
        rf"{first}(?:{year} ?[年년] ?)?{month} ?[月월](?: ?{day} ?[日号일])?",
        rf"{first}{day}\.{month}\.{year}",
        rf"{first}(?P<one>\d\d?)([-/])(?P<other>\d\d?)\2{year}",
        rf"{name} {day},? {year}",
        rf"{first}{day}\.?{of}[ -]{name}{of},?[ -]{year}",
        rf"{name}{of},? {year}",
        rf"{name} {day}{last}(?![\w%])",
        rf"{first}{day}\.?{of} {name}",
    )
    return [re.compile(form, re.IGNORECASE) for form in forms]


def find_dates(text: str, notation: Notation) -> Iterator[Dated]:
    """The text must have single spaces. A year by itself is a number, and is not found here."""
    months = month_words(notation.language)
    # Every date has a digit, and trying the names of months at each place in a text is slow.
    digits = [found.start() for found in _DIGIT.finditer(text)]
    for form in _forms(notation.language) if digits else ():
        for found in form.finditer(text, max(0, digits[0] - _LONGEST_NAME), digits[-1] + _LONGEST_NAME):
            parts = found.groupdict()
            year, month, day, one, other = (
                int(parts.get(key) or 0) for key in ("year", "month", "day", "one", "other")
            )
            if name := parts.get("name"):
                # In "up to 20 may follow", the word is no month.
                if notation.language == "en" and name.isascii() and name.islower() and not year:
                    continue
                month = months.get(name.lower(), 0)
            elif one == other != 0 or min(one, other) <= 12 < max(one, other):
                month, day = sorted((one, other))
            text = text[: found.start()] + "\0" * len(found[0]) + text[found.end() :]
            yield Dated(*found.span(), year or None, month or None, day if month and day else None)
