"""`rebuild`: the tables again, from the ledgers alone. It refuses a run that is running."""

from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from pipeline.api.opening import Where, locate_runs
from pipeline.core.records import rank
from pipeline.store.ledger import Ledger, State, read_answer
from pipeline.store.summary import Summary
from pipeline.store.tables import SHARD_SIZE
from pipeline.store.writing import locked, writable

if TYPE_CHECKING:
    from pipeline.store.publish import Publisher


def rebuild(run: Where = None, *, store: Where = None) -> list[Summary]:
    """Reads the raw responses again with today's parser and republishes: that run, or else all. Sends nothing."""
    from pipeline.store.publish import Publisher

    found, summaries = locate_runs([run] if run else [], store, whole_jobs=False)
    rebuilt = []
    # Oldest first, because a night's claims are compared with those of the nights before.
    for summary in summaries:
        with locked(found, summary.run_id), writable(found, summary.run_id) as ledger:
            with ledger.transaction():
                ledger.mark_stale("SELECT position FROM states")
            publisher = Publisher(found, summary.run_id)
            for shard in ledger.stale_shards():
                _regrade(ledger, shard, publisher)
                ledger.mark_published(shard, publisher.publish_shard(shard, publisher.take(shard)))
            rebuilt.append(publisher.publish_summary())
            publisher.close()
    return rebuilt


def _regrade(ledger: Ledger, shard: int, publisher: "Publisher") -> None:
    """Chooses each item's answer again. A response that could not be read when it came may be the best one now."""
    engines = ledger.engines()
    rows = ledger.db.execute(
        """SELECT position, engine, attempt, with_search, status, rank, best, s.error_kind, s.error
        FROM states s JOIN attempts USING (position)
        WHERE position BETWEEN ? AND ? AND purpose = 'answer' AND http_status = 200 AND bundle IS NOT NULL
        ORDER BY position, attempt""",
        (shard * SHARD_SIZE, (shard + 1) * SHARD_SIZE - 1),
    ).fetchall()
    changed = []
    for position, group in groupby(rows, itemgetter(0)):
        chosen = None
        for _, engine, attempt, with_search, *state in group:
            old = State(position, *state)
            reply = read_answer(ledger, engines[engine], position, attempt)
            if reply and not reply.fault:
                grade, status = reply.grade(with_search)
                if grade >= (chosen[0].rank if chosen else rank("blocked")):
                    cause = (old.error_kind, old.error) if status in ("fallback", "blocked") else (None, None)
                    chosen = State(position, status, grade, attempt, *cause), with_search, reply
        if chosen:
            publisher.keep(position, chosen[0].best or 0, *chosen[1:])
            if chosen[0] != old:
                changed.append(chosen[0])
    with ledger.transaction():
        ledger.save_states(changed)
