"""One answer as its ledger has it, with its attempts."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Struct

from pipeline.core.records import Candidate
from pipeline.providers.templates import fill
from pipeline.store.ledger import Attempt, DamagedBody, Ledger
from pipeline.store.replies import read_answer
from pipeline.store.tables import AnswerId

log = logging.getLogger("citewell")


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
    damaged: bool = False
    """Whether the stored response is damaged. Then there is no `body`, and `answer` is as it was published."""


class _Item(Struct, array_like=True):
    question: str
    engine: int
    status: str
    best: int | None
    error: str | None


def read_shown(ledger: Ledger, key: AnswerId) -> Shown | None:
    """None if the ledger has no such answer. Attempt 0 stands for the item's present answer, if it has one."""
    items = ledger.named(_Item, "SELECT * FROM items JOIN states USING (position) WHERE position = ?", key.position)
    attempts = ledger.attempts(key.position)
    if not items or key.attempt > len(attempts):
        return None
    item, engine = items[0], ledger.engines()[items[0].engine]
    number = key.attempt or item.best or 0
    replaced, simulated = number != (item.best or 0), bool(ledger.store.simulated)
    shown = Shown(item.question, engine.label, item.status, replaced, simulated, item.error, Candidate(), attempts)
    asked = [each for each in attempts if each.seeks_answer and number in (0, each.attempt)]
    if not asked:
        return None if number else shown
    attempt = asked[-1]
    shown.url, template = ledger.request(attempt.request)
    shown.request = fill(template, attempt.prompt or item.question)
    with suppress(DamagedBody):
        shown.body = ledger.body(attempt) if attempt.bundle else None
    reply = read_answer(ledger, engine, key.position, number) if number else None
    if ledger.damaged:
        shown.damaged = True
        log.warning("This response is damaged in %s.", ledger.store.ledger(ledger.run_id))
    if reply and key.candidate < len(reply.candidates):
        shown.answer = reply.candidates[key.candidate]
        shown.status = shown.answer.status(attempt.with_search)
    elif key.candidate or (replaced and not shown.damaged):
        return None
    return shown
