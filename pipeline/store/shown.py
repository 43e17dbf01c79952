"""One answer as its ledger has it, with its attempts."""

from dataclasses import dataclass

from pipeline.core.records import Candidate
from pipeline.store.ledger import Attempt


@dataclass
class Shown:
    question: str
    model: str
    status: str
    replaced: bool
    simulated: bool
    error: str | None
    answer: Candidate
    attempts: list[Attempt]
    url: str | None = None
    request: bytes | None = None
    """The request that brought the answer, or else the last one, as it was sent."""
    body: bytes | None = None
    """The response to it."""
