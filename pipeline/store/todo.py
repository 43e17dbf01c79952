"""The items that one invocation will ask, kept in a temporary table and handed out a page at a time."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from msgspec import Struct, convert

from pipeline.store.ledger import DamagedBody, Ledger, State
from pipeline.store.tables import SHARD_SIZE

_PAGE = 500


class Item(Struct, array_like=True, gc=False):
    """An item while it is being asked."""

    state: State
    question: str
    attempts: int
    window_start: float | None
    """When its news window opens, in seconds since the epoch, if that is not when the run's does."""
    prompt: str | None = None
    """The question with its context, if it has any."""
    follows: int | None = None
    turns: Sequence[bytes] = ()
    """The paused turns that the next request continues; `follows` is the attempt of the last."""

    @property
    def position(self) -> int:
        return self.state.position


class Todo:
    def __init__(
        self, ledger: Ledger, statuses: Collection[str], among: str | None = None, choice: str | None = None
    ) -> None:
        """Chooses the listed items with these statuses, and only those in the temporary table `among`, if given.

        A named `choice` may hold items that are answered already. It is open from `begin` until `finish`, and
        meanwhile leaves out those that have been answered anew.
        """
        self._ledger = ledger
        self._choice = choice and f"choice {choice}"
        db = ledger.db
        db.execute("CREATE TEMP TABLE todo (engine, position, PRIMARY KEY (engine, position)) WITHOUT ROWID")
        narrowed = f"AND +position IN (SELECT position FROM {among})" if among else ""
        marks = ", ".join("?" * len(statuses))
        # The tallies say which shards need a look, so resuming a long run does not scan it.
        with ledger.transaction():
            ledger.tally()
            db.execute(
                f"""INSERT INTO todo SELECT engine, position
                FROM (SELECT DISTINCT shard FROM tallies WHERE listed AND status IN ({marks})) k
                CROSS JOIN states ON position BETWEEN k.shard * {SHARD_SIZE} AND (k.shard + 1) * {SHARD_SIZE} - 1
                WHERE listed AND status IN ({marks}) {narrowed}""",
                [*statuses, *statuses],
            )
            if self._choice and (since := ledger.get(self._choice)) is not None:
                db.execute(
                    """DELETE FROM todo WHERE position IN
                    (SELECT position FROM attempts WHERE rowid > ? AND purpose = 'answer' AND error_kind IS NULL)""",
                    (since,),
                )
        self.by_engine: dict[int, int] = dict(db.execute("SELECT engine, count(*) FROM todo GROUP BY 1"))
        self.unanswered: dict[int, int] = dict(
            db.execute(
                "SELECT t.engine, count(*) FROM todo t CROSS JOIN states USING (position) WHERE best IS NULL GROUP BY 1"
            )
        )
        """By engine, how many of the chosen items have no answer at all, not even a fallback."""
        self.by_shard: dict[int, int] = dict(
            db.execute(f"SELECT position / {SHARD_SIZE}, count(*) FROM todo GROUP BY 1")
        )

    @classmethod
    def among(cls, ledger: Ledger, statuses: Collection[str], positions: Iterable[int], choice: str | None) -> "Todo":
        ledger.db.execute("CREATE TEMP TABLE chosen (position INTEGER PRIMARY KEY)")
        ledger.db.executemany("INSERT OR IGNORE INTO chosen VALUES (?)", ((position,) for position in positions))
        return cls(ledger, statuses, "chosen", choice)

    def begin(self) -> None:
        if self._choice:
            query = "INSERT OR IGNORE INTO meta SELECT ?, coalesce(max(rowid), 0) FROM attempts"
            self._ledger.db.execute(query, (self._choice,))

    def finish(self) -> None:
        self._ledger.db.execute("DELETE FROM meta WHERE key = ?", (self._choice,))

    def page(self, engine: int, after: int) -> list[Item]:
        rows = self._ledger.rows(
            "json_array(position, status, rank, best, error_kind, error), question, attempts, window_start",
            """(SELECT position, (SELECT count(*) FROM attempts a WHERE a.position = t.position) AS attempts
                FROM todo t WHERE engine = ? AND position > ? ORDER BY position LIMIT ?)
            CROSS JOIN states USING (position) CROSS JOIN items USING (position) ORDER BY position""",
            *(engine, after, _PAGE),
        )
        items = convert(rows, list[Item])
        for item in items:
            if item.attempts and item.state.status == "pending":
                self._resume_turns(item)
        return items

    def _resume_turns(self, item: Item) -> None:
        """A paused turn has been paid for, so an interrupted item goes on from it."""
        attempts = self._ledger.attempts(item.position)
        answered = [each for each in attempts if each.seeks_answer and each.error_kind is None]
        if answered and answered[-1].purpose == "turn":
            # If a turn's body is damaged, the item starts afresh.
            with suppress(DamagedBody):
                item.turns = self._ledger.turns(attempts, answered[-1].attempt)
                item.follows = answered[-1].attempt

    def unsearched_answers(self, engine: int) -> int | None:
        """How many answers the engine has given with no query and no source; None once any has shown one."""
        ledger = self._ledger
        if ledger.one("SELECT 1 FROM tallies WHERE engine = ? AND status = 'grounded'", engine):
            return None
        count = int(ledger.one("SELECT total(items) FROM tallies WHERE engine = ? AND status = 'ungrounded'", engine))
        searched = "SELECT 1 FROM attempts CROSS JOIN states USING (position) WHERE searched AND engine = ?"
        return None if count and ledger.one(searched, engine) else count
