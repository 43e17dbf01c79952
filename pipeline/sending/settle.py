"""What an exchange comes to: its attempt, its cost, and the new state of its item or reading.

`settle` is pure and never raises. A body that cannot be settled is still recorded, for a later parser.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.core.faults import Action, Fault
from pipeline.core.readings import ReadingState
from pipeline.core.records import Reply, rank
from pipeline.providers.base import Provider
from pipeline.providers.faults import excused, fault, is_no_reply
from pipeline.sending.call import Call, Exchange, ForAnswer, ForReading, Model, Template
from pipeline.store.ledger import Attempt, State

_MOST_TURNS = 5
# No real response comes near these, and the ledger cannot hold every number that JSON can.
_MOST_TOKENS, _MOST_DOLLARS = 2**31 - 1, 1e6
# A gateway that answers "bad gateway" only after this long had passed the request on, and lost the reply.
_PASSED_ON_SECONDS = 5


class Settled(NamedTuple):
    attempt: Attempt
    state: State | ReadingState | None
    """None if the item or the reading is as it was."""
    reply: Reply | None
    fault: Fault | None
    """There is both a reply and a fault when a billed response is of no use."""


class _Judged(NamedTuple):
    state: State | ReadingState | None = None
    fault: Fault | None = None
    continues: bool = False


def settle(call: Call, exchange: Exchange, unseen_usd: float = 0) -> Settled:
    """`unseen_usd` is what to count against the budget if the request may have been billed without a reply."""
    goal = call.goal
    answering = goal if isinstance(goal, ForAnswer) else None
    reply, problem = read(call.model.provider, exchange, answering.earlier if answering else ())
    if problem and call.proven:
        problem = excused(problem)
    cost: float | None
    try:
        cost, charge = _price(call.model, reply) if reply else (0, 0)
        state, problem, continues = _judge(call, reply, problem)
    except Exception as error:
        state, reply, problem, continues = None, None, _unreadable(error), False
    if reply is None:
        cost, charge = (None, unseen_usd) if problem and problem.maybe_billed else (0, 0)
    attempt = Attempt(
        position=call.position,
        attempt=call.attempt,
        purpose="turn" if continues else _purpose(goal),
        with_search=call.template.search,
        http_status=exchange.status,
        error_kind=problem.kind if problem else None,
        error=problem.message if problem else None,
        cost=cost,
        charge=charge,
        input_tokens=reply.input_tokens if reply else None,
        output_tokens=reply.output_tokens if reply else None,
        thought_tokens=reply.thought_tokens if reply else None,
        searched=bool(reply and reply.searched()),
        started_at=exchange.started_at,
        latency_ms=round(1000 * exchange.seconds),
        follows=answering.follows if answering else None,
        request=call.template.id,
        prompt=call.prompt,
        reading=goal.id if isinstance(goal, ForReading) else None,
    )
    return Settled(attempt, state, reply, problem)


def settle_again(model: Model, before: State, attempt: Attempt, bodies: Sequence[bytes]) -> Settled:
    """Settles a stored attempt at an answer with today's parser. `bodies` ends with its own, after those it follows."""
    goal = ForAnswer(before, None, bodies[:-1], attempt.follows)
    template = Template(attempt.request, b"", bool(attempt.with_search))
    call = Call(model, goal, template, attempt.position, attempt.attempt, attempt.prompt, proven=True)
    exchange = Exchange(attempt.http_status, {}, bodies[-1], None, False, attempt.started_at, attempt.latency_ms / 1000)
    return settle(call, exchange, attempt.charge)


def read(provider: Provider, exchange: Exchange, earlier: Sequence[bytes] = ()) -> tuple[Reply | None, Fault | None]:
    """The reply, the fault, or both if a billed 200 held an error."""
    status, body = exchange.status, exchange.body
    if exchange.fault or status is None or body is None:
        return None, exchange.fault
    try:
        if status == 200 and not is_no_reply(body):
            reply = provider.read(body, earlier)
            return reply, reply.fault
        problem = provider.classify(status, exchange.headers, body)
    except Exception as error:
        return None, _unreadable(error)
    if status in (502, 520) and problem.kind == "server_error" and exchange.seconds >= _PASSED_ON_SECONDS:
        problem = replace(problem, maybe_billed=True)
    return None, problem


def _unreadable(error: Exception) -> Fault:
    return fault("bad_response", f"The body of the response cannot be read: {error}", maybe_billed=True)


def _purpose(goal: ForAnswer | ForReading | None) -> str:
    if goal is None:
        return "probe"
    return goal.task.name if isinstance(goal, ForReading) else "answer"


def _price(model: Model, reply: Reply) -> tuple[float | None, float]:
    cost, charge = model.prices.cost(reply)
    tokens = abs(reply.input_tokens) + abs(reply.output_tokens) + abs(reply.thought_tokens)
    if not (tokens <= _MOST_TOKENS and 0 <= charge <= _MOST_DOLLARS):
        raise ValueError("its usage is out of range")
    return cost, charge


def _judge(call: Call, reply: Reply | None, problem: Fault | None) -> _Judged:
    goal = call.goal
    if problem and problem.kind == "blocked" and isinstance(goal, ForAnswer) and goal.before.rank < rank("blocked"):
        return _Judged(State(call.position, "blocked", rank("blocked"), None, problem.kind, problem.message), problem)
    if problem or reply is None or goal is None:
        return _Judged(fault=problem)
    return _judge_reading(goal, reply) if isinstance(goal, ForReading) else _judge_answer(call, goal, reply)


def _judge_answer(call: Call, goal: ForAnswer, reply: Reply) -> _Judged:
    search = call.template.search
    if reply.paused and search and len(goal.earlier) + 1 < _MOST_TURNS:
        return _Judged(continues=True)
    grade, status = reply.grade(search)
    if status == "failed":
        empty = fault("empty", f"The response has no answer (finish reason: {_finish_reason(reply)})")
        # A turn that is still paused has been paid for several times, so it gets no further tries.
        return _Judged(fault=replace(empty, action=Action.FAIL) if reply.paused and search else empty)
    if grade < goal.before.rank:
        return _Judged()
    cause = _refusal(reply, "blocked") if status == "blocked" else goal.cause
    kind, message = (cause.kind, cause.message) if cause else (None, None)
    return _Judged(State(call.position, status, grade, call.attempt, kind, message))


def _judge_reading(goal: ForReading, reply: Reply) -> _Judged:
    first = reply.candidates[0] if reply.candidates else None
    if first and first.blocked:
        return _Judged(fault=_refusal(reply, "invalid_reply"))
    if not first or first.truncated or not first.text.strip():
        cut = f"The reader's reply is empty or cut short (finish reason: {_finish_reason(reply)})"
        return _Judged(fault=fault("invalid_reply", cut))
    try:
        return _Judged(ReadingState(goal.id, "done", goal.task.accept(first.text)))
    except (ValueError, RecursionError) as error:
        return _Judged(fault=fault("invalid_reply", f"The reader's reply is not the JSON that was asked for: {error}"))


def _refusal(reply: Reply, kind: str) -> Fault:
    return fault(kind, f"Refused by the model's filters ({_finish_reason(reply)})")


def _finish_reason(reply: Reply) -> str:
    return next((each.finish_reason for each in reply.candidates if each.finish_reason), "none")
