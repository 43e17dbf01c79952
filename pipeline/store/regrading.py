"""The ledger as `rebuild` sees it: the items that have responses, and corrections to what was made of those."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.store.ledger import Attempt, Ledger, State
from pipeline.store.tables import SHARD_SIZE

_CORRECTED = ("error_kind", "error", "cost", "charge", "input_tokens", "output_tokens", "thought_tokens", "searched")
_BEST = "SELECT best FROM states WHERE position = ?"


class Asked(NamedTuple):
    engine: int
    state: State
    attempts: list[Attempt]


def asked_items(ledger: Ledger, shard: int) -> Iterator[Asked]:
    rows = ledger.db.execute(
        f"SELECT engine, {', '.join(State._fields)} FROM states WHERE position BETWEEN ? AND ? ORDER BY position",
        (shard * SHARD_SIZE, (shard + 1) * SHARD_SIZE - 1),
    )
    for engine, *columns in rows.fetchall():
        state = State(*columns)
        if attempts := ledger.attempts(state.position):
            yield Asked(engine, state, attempts)


def save_corrections(ledger: Ledger, shard: int, states: Sequence[State], attempts: Sequence[Attempt]) -> None:
    changes = ", ".join(f"{name} = :{name}" for name in _CORRECTED)
    with ledger.transaction():
        ledger.save_states(states)
        ledger.db.executemany(
            f"UPDATE attempts SET {changes} WHERE position = :position AND attempt = :attempt",
            map(Attempt._asdict, attempts),
        )
        ledger.mark_stale(f"SELECT {shard * SHARD_SIZE:d} AS position")


def save_losses(ledger: Ledger, losses: Sequence[State]) -> None:
    """Makes the ledger agree with tables that show an answer as lost. An item that has a newer answer is left alone."""
    held = [each for each in losses if each.best == ledger.one(_BEST, each.position)]
    if held:
        with ledger.transaction():
            ledger.save_states(held)
            for shard in {each.position // SHARD_SIZE for each in held}:
                ledger.tally(f"SELECT {shard:d} AS shard")
