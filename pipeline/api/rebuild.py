"""`rebuild`: a run's tables again, from its ledger alone. It sends nothing, and refuses a run that is running."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from pipeline.api.opening import Where, locate_runs
from pipeline.core.errors import InputError
from pipeline.core.records import Reply, rank
from pipeline.readings.asking import decide_all
from pipeline.sending.call import Model
from pipeline.sending.settle import Settled, settle_again
from pipeline.store import regrading
from pipeline.store.book import Book
from pipeline.store.layout import Store
from pipeline.store.ledger import Attempt, DamagedBody, Ledger, State
from pipeline.store.publish import Publisher
from pipeline.store.summary import Summary
from pipeline.store.writing import locked, writable


def rebuild(run: Where = None, *, store: Where = None) -> list[Summary]:
    """Reads the stored responses with today's parser and publishes them again: for that run, or else for all.

    If some runs cannot be rebuilt, the others still are, and then it raises InputError.
    """
    found, summaries = locate_runs([run] if run else [], store, whole_jobs=False)
    run_ids = [summary.run_id for summary in summaries]
    if not run:
        # A run that could not even be counted is tried too, so that its damage is reported as an error.
        run_ids += sorted(set(found.run_ids()).difference(run_ids))
    rebuilt, problems = [], []
    for run_id in run_ids:
        try:
            rebuilt += _rebuild(found, run_id)
        except InputError as error:
            problems.append(str(error))
        except (LookupError, TypeError, ValueError) as error:
            problems.append(f"Run {run_id} cannot be rebuilt ({error!r}). {found.ledger(run_id)} may be damaged.")
    if problems:
        raise InputError("\n".join(problems + ["The other runs were rebuilt."] * bool(rebuilt)))
    return rebuilt


def _rebuild(store: Store, run_id: str) -> list[Summary]:
    with locked(store, run_id), writable(store, run_id) as ledger:
        if not ledger.has_run():
            return []
        job, publisher = ledger.info().settings, Publisher(store, run_id)
        models = {number: Model.of(engine, job) for number, engine in ledger.engines().items()}
        with ledger.transaction():
            ledger.mark_all_stale()
            Book(ledger).forget_use()
        # Publishing each shard at once spares parsing its responses twice.
        for shard in ledger.stale_shards():
            _regrade_shard(ledger, shard, models, publisher)
            ledger.mark_published(shard, publisher.publish_shard(shard, publisher.take(shard)))
        decide_all(ledger)
        return [publisher.publish_all(ledger)]


class _Answer(NamedTuple):
    """A stored response that gives its item an answer."""

    state: State
    with_search: bool
    reply: Reply


def _regrade_shard(ledger: Ledger, shard: int, models: Mapping[int, Model], publisher: Publisher) -> None:
    states, attempts = [], []
    for item in regrading.asked_items(ledger, shard):
        settled = _settle_all(ledger, models[item.engine], item)
        for old in item.attempts:
            if old.attempt in settled and (new := _corrected(old, settled[old.attempt])) != old:
                attempts.append(new)
        state, answer = _choose(item.state, settled)
        if answer:
            publisher.keep(state.position, state.best or 0, answer.with_search, answer.reply)
        if state != item.state:
            states.append(state)
    regrading.save_corrections(ledger, shard, states, attempts)


def _settle_all(ledger: Ledger, model: Model, item: regrading.Asked) -> dict[int, Settled]:
    """By attempt, what each response would come to if it were the item's first. Damaged ones are left out."""
    unanswered = State(item.state.position, "pending", rank("pending"), None, None, None)
    settled = {}
    for attempt in item.attempts:
        if attempt.seeks_answer and attempt.http_status == 200 and attempt.bundle:
            with suppress(DamagedBody):
                bodies = ledger.turns(item.attempts, attempt.attempt)
                settled[attempt.attempt] = settle_again(model, unanswered, attempt, bodies)
    return settled


def _corrected(old: Attempt, settled: Settled) -> Attempt:
    """A known cost stays, since it was worked out with the prices of its day."""
    new = settled.attempt
    if settled.reply is None:
        return old
    if new.error_kind == old.error_kind:
        new = new._replace(error=old.error)
    if old.input_tokens is None or (old.cost is None and new.cost is not None):
        return new._replace(purpose=old.purpose)
    return old._replace(error_kind=new.error_kind, error=new.error, searched=new.searched)


def _choose(old: State, settled: Mapping[int, Settled]) -> tuple[State, _Answer | None]:
    """The item's state now. It keeps its answer, and so its `answer_id`, unless another is now strictly better."""
    answers = [
        _Answer(each.state, each.attempt.with_search, each.reply)
        for each in settled.values()
        if isinstance(each.state, State) and each.state.best and each.reply
    ]
    best = max(answers, key=lambda each: (each.state.rank, each.state.best == old.best, each.state.best), default=None)
    own = settled.get(old.best or 0)
    # An answer whose response is damaged, or that today's parser cannot read, stands as it was published.
    stands = old.best and not (own and own.reply)
    if best and (best.state.rank > old.rank or (own and not stands)):
        if best.state.status == "fallback":
            # Why search was given up is not in the response.
            return best.state._replace(error_kind=old.error_kind, error=old.error), best
        return best.state, best
    if own and own.fault and not stands:
        # An older parser took something for an answer that is none, such as a model's reasoning.
        return old._replace(
            status="failed", rank=rank("failed"), error_kind=own.fault.kind, error=own.fault.message
        ), None
    return old, None
