"""The records of readings: what a reader is asked, and what Citewell decides from its reply."""

from collections.abc import Callable
from datetime import date
from typing import Any, Literal, NamedTuple

from msgspec import Struct


class Task(Struct, frozen=True):
    """One kind of reading: `judge`, `rank` or `extract`."""

    name: str
    instruction: str
    schema: dict[str, Any]
    """The portable JSON schema of the reply."""
    accept: Callable[[str], bytes]
    """Turns the reader's text into the JSON to keep. Raises ValueError if it is not a usable reply."""


class Reading(Struct, gc=False):
    """A reading while it is being asked. Its requests are recorded among the attempts of the item at `position`."""

    id: int
    position: int
    attempts: int
    """How many attempts that item has so far."""
    prompt: str
    """The user turn: one JSON object."""


class ReadingState(NamedTuple):
    """How a reading ended. It is committed together with the attempt that ended it."""

    id: int
    status: Literal["done", "failed"]
    reply: bytes | None
    error_kind: str | None = None
    error: str | None = None


class Mark(Struct, gc=False):
    """A claim of a news answer, and whether it is news: a row of the `claims` table."""

    candidate: int
    start: int
    end: int
    text: str
    context: str
    novelty: Literal["new", "repeat"]
    first_seen: date
    verdict: Literal["new", "update", "repeat", "filler"] | None = None
    """The reader's, after the checks. None with no reading."""
    story_id: str | None = None
    """None for filler, and for claims that were marked before there were stories."""


class Story(Struct, gc=False):
    """A row of the `stories` table. Its claims are the run's marks with its `story_id`."""

    story_id: str
    rank: int
    """From 1, the most important."""
    headline: str
    first_seen: date
    claim_count: int
    domain_count: int


class Finding(Struct, gc=False):
    """A wanted name's value in one answer: a row of the `findings` table."""

    name: str
    value: str | None
    evidence: Literal["quoted", "inferred", "unsourced", "conflict", "missing"]
    quote: str | None = None
    start: int | None = None
    end: int | None = None
    chunk_indices: list[int] = []
    domains: list[str] = []
    same_as: str | None = None
    """The value of the job's run before, if this one is another spelling of it."""
    review: Literal["missing", "unsourced", "conflict", "not_quoted"] | None = None
    """Why a person should look at it. None if it needs no review."""
    candidate: int = 0
