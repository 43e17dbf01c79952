"""What a news run's ledger keeps of each claim. With the readings, it is all that deciding the night needs.

Whatever comes from other nights is copied in once, so purging one of them changes nothing here.
"""

import hashlib
from collections.abc import Container, Iterable, Iterator
from datetime import date

from msgspec import Struct

from pipeline.core.readings import Mark
from pipeline.core.text import one_line
from pipeline.grounding.markup import plain
from pipeline.store.book import Answer, Book

# Only these answers have claims. One with no sources must not fold the sourced report that follows it.
WITH_CLAIMS = ("grounded",)
_LINES_ABOVE = 2
_LONGEST_LINE_ABOVE = 80


class Origin(Struct, frozen=True, array_like=True, gc=False):
    """The story that a claim belongs to, and the day since which it has been known."""

    story_id: str
    first_seen: date


class Told(Mark, gc=False):
    """A mark, with the facts from which it is decided. They never change once the answer has been marked."""

    words: str = ""
    """Equal for the same words in the same context. Empty in a mark that Citewell 0.1.0 made."""
    cited: bool = False
    domains: list[str] = []  # noqa: RUF012
    before: Origin | None = None
    """Set if an earlier night had the same words."""
    goes_with: str = ""
    """Decided, like its verdict: the `words` of tonight's claim that it is folded under, or else its own."""


def fingerprint(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def new_story(job: str, day: date, words: str) -> Origin:
    """A story is named after its first claim, so deciding a night again gives the same ids."""
    return Origin(fingerprint(job, str(day), words), day)


def quoted(text: str, above: Iterable[str], shown: Container[str]) -> dict[str, str]:
    """A claim for a reader: its plain text, and the nearest of the lines above it that are not in the same list."""
    lines = [line for line in above if line not in shown][-_LINES_ABOVE:]
    under = " / ".join(one_line(plain(line), _LONGEST_LINE_ABOVE) for line in lines)
    return {"text": text, "under": under} if under else {"text": text}


def marked_answers(book: Book) -> Iterator[tuple[Answer, list[Told]]]:
    """The night's answers with their claims, in order. Those that 0.1.0 marked are left out, so they never change."""
    for answer in book.answers(WITH_CLAIMS):
        claims = book.marks(answer, Told)
        if claims and claims[0].words:
            yield answer, claims
