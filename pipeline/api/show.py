"""One answer from the ledger, with its attempts. An answer that a rerun replaced can still be shown."""

import re

from pipeline.api.opening import Where, open_store
from pipeline.core.errors import InputError
from pipeline.core.records import Candidate
from pipeline.providers.templates import fill
from pipeline.store.ledger import Ledger
from pipeline.store.replies import read_answer
from pipeline.store.shown import Shown


def show(answer_id: str, *, store: Where = None) -> Shown:
    found = open_store(store)
    listing = found.command("sql", "SELECT answer_id FROM answers")
    unknown = InputError(f"{found.path} has no answer {answer_id!r}. {listing} lists ids.")
    parts = re.fullmatch(r"([^:]+):(\d{1,12}):(\d{1,9})(?::(\d{1,4}))?", answer_id.strip())
    if not parts or parts[1] not in found.run_ids():
        raise unknown
    position, number, index = (int(part or 0) for part in parts.groups()[1:])
    with Ledger(found, parts[1]) as ledger:
        query = (
            "SELECT question, engine, status, best, error FROM items JOIN states USING (position) WHERE position = ?"
        )
        row = ledger.db.execute(query, (position,)).fetchone() if ledger.has_run() else None
        attempts = ledger.attempts(position) if row else []
        if not row or number > len(attempts):
            raise unknown
        question, engine_id, status, best, error = row
        engine = ledger.engines()[engine_id]
        number = number or best or 0
        shown = Shown(
            question, engine.label, status, number != (best or 0), bool(found.simulated), error, Candidate(), attempts
        )
        asked = [each for each in attempts if each.seeks_answer and number in (0, each.attempt)]
        if not asked:
            return shown
        attempt = asked[-1]
        shown.url, template = ledger.db.execute(
            "SELECT url, template FROM requests WHERE id = ?", (attempt.request,)
        ).fetchone()
        shown.request = fill(template, attempt.prompt or question)
        shown.body = ledger.body(attempt) if attempt.bundle else None
        if number:
            reply = read_answer(ledger, engine, position, number)
            if not reply or index >= len(reply.candidates):
                raise unknown
            shown.answer = reply.candidates[index]
            shown.status = shown.answer.status(attempt.with_search)
    return shown
