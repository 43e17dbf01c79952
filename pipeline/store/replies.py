"""Reads stored responses again."""

from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.providers import provider
from pipeline.store.ledger import Ledger


def read_answer(ledger: Ledger, engine: Engine, position: int, attempt: int) -> Reply | None:
    """None if the stored response cannot be read."""
    try:
        *earlier, body = ledger.turns(ledger.attempts(position), attempt)
        return provider(engine.provider).read(body, earlier)
    except Exception:
        return None
