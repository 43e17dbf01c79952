"""The lane that asks one model its items: with search, and only as a last resort without."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.core.faults import Action, Fault
from pipeline.core.records import Reply, rank
from pipeline.core.settings import Engine
from pipeline.providers import prompts
from pipeline.providers.prices import Prices
from pipeline.providers.templates import template
from pipeline.sending import stops
from pipeline.sending.budget import Meter
from pipeline.sending.call import Call, Exchange, ForAnswer, Model, Template
from pipeline.sending.endpoint import Endpoint
from pipeline.sending.gate import Ticket
from pipeline.sending.health import Verdict
from pipeline.sending.lane import Lane, Tries
from pipeline.sending.pace import Pace
from pipeline.sending.sender import Sender, Shared
from pipeline.sending.settle import Settled
from pipeline.store.ledger import Record, State
from pipeline.store.todo import Item, Todo

log = logging.getLogger("citewell")

_FIRST_DEADLINE, _LATER_DEADLINE = 300, 600
_FALLBACK_TRIES = 2
_MOST_FALLBACKS = 500
_MOST_UNSEARCHED = 50
_SEARCH_WAIT_SECONDS = 900
# Whole lists have been reported at 20 searches an answer. The budget allows for a jump to this many.
_DEAR_SEARCHES = 30
_ORDINARY = Reply([], input_tokens=2000, output_tokens=800, searches=4)
# The dearest answer seen in published trials made 50 searches.
_DEAREST_USD = 0.70


class Target(NamedTuple):
    """Where one model is asked, and what its answers are expected to cost."""

    endpoint: Endpoint
    each_usd: float
    own_answers: int = 0
    """How many of this run's own answers that estimate rests on."""


class Asking(NamedTuple):
    """What the lanes that ask for answers have in common."""

    todo: Todo
    prompt_for: Callable[[str], str] | None
    reading_usd: float
    on_answer: Callable[[int, int, bool, Reply], None]
    """Told the position, attempt, use of search and reply of each new answer."""
    on_done: Callable[[Item], None]


class AnswerLane(Lane[Item]):
    searches = True
    request = "an answer"

    def __init__(self, shared: Shared, asking: Asking, number: int, engine: Engine, target: Target, pace: Pace) -> None:
        job = shared.run.settings
        dear = _if_dear(Model.of(engine, job).prices, _ORDINARY)
        meter = Meter(target.each_usd, dear, _DEAREST_USD, target.own_answers, asking.reading_usd)
        sender = Sender(shared, engine, target.endpoint, job.timeout)
        super().__init__(shared, engine, sender, pace, meter, asking.todo.by_engine[number])
        self._asking = asking
        self._number = number
        self._after = -1
        self._unanswered = asking.todo.unanswered.get(number, 0)
        self._falls_back = not (job.no_fallback or self._model.provider.always_searches(engine))
        self._templates: dict[tuple[bool, float | None], Template] = {}
        """By use of search and start of the window."""
        self._probes: dict[bool, Template] = {}
        self._unsearched: int | None = None
        """How many answers have shown no search. None once any has."""

    def _page(self) -> list[Item]:
        """Also saves the page's requests, so that a ticket can be used at once."""
        todo, prompt_for = self._asking.todo, self._asking.prompt_for
        if not self._probes:
            self._probes = {search: self._save(search, True, None) for search in (True, False)}
            if not self._job.allow_ungrounded and (known := todo.unsearched_answers(self._number)) is not None:
                # A few more are asked after a stop, in case the cause has been mended.
                self._unsearched = min(known, _MOST_UNSEARCHED - 5)
        page = todo.page(self._number, self._after)
        for item in page:
            self._after = item.position
            if prompt_for and (prompt := prompt_for(item.question)) != item.question:
                item.prompt = prompt
            if (True, item.window_start) not in self._templates:
                for search in (True, False):
                    self._templates[search, item.window_start] = self._save(search, False, item.window_start)
        return page

    def _save(self, search: bool, probe: bool, window_start: float | None) -> Template:
        start = None if window_start is None else datetime.fromtimestamp(window_start, UTC)
        return self._sender.save(template(self.engine, self._shared.run, search, probe, start), search)

    def _crowded(self) -> bool:
        """Until an answer has shown a search, no more are started than may be wasted on a model that drops the tool."""
        if self._unsearched is not None and self._unsearched + self._open >= _MOST_UNSEARCHED:
            if not self._open:
                self.stop(stops.unsearched(self._unsearched))
            # Items that are waiting to try again do not count, so that they hold up nobody.
            if self._unsearched + self.pace.in_flight >= _MOST_UNSEARCHED:
                return self._open > 0
        return super()._crowded()

    async def _ask(self, work: Item, ticket: Ticket) -> None:
        unanswered = work.state.best is None
        tries = Tries(True, self._job.max_attempts, ticket)
        fault = await self._persist(work, tries)
        if fault and fault.action is not Action.FAIL and self._falls_back and work.state.rank < rank("fallback"):
            last = Tries(False, _FALLBACK_TRIES, None, fault, witnessed=tries.witnessed, singled_out=tries.singled_out)
            # An item that has used up its own waiting does not start it again. If all search is down, each may wait.
            last.overloaded = 0 if self._health.search_down else tries.overloaded
            fault = await self._persist(work, last)
        if fault and work.state.rank <= rank("failed"):
            work.state = State(work.position, "failed", rank("failed"), None, fault.kind, fault.message)
            await self._shared.writer.commit(Record(work.state))
        self._unanswered -= unanswered
        self._asking.on_done(work)

    async def _request(self, work: Item, tries: Tries, ticket: Ticket) -> Settled:
        goal = (
            ForAnswer(work.state, None, work.turns, work.follows)
            if tries.search
            else ForAnswer(work.state, tries.cause)
        )
        work.attempts += 1
        request = self._templates[tries.search, work.window_start]
        call = Call(self._model, goal, request, work.position, work.attempts, work.prompt, self._health.proven)
        deadline = _LATER_DEADLINE if tries.used else _FIRST_DEADLINE
        return await self._send(work, call, work.prompt or work.question, ticket, deadline, tries)

    def _probe_call(self, work: Item, search: bool) -> Call:
        work.attempts += 1
        prompt = prompts.SEARCH_PROBE if search else prompts.PLAIN_PROBE
        return Call(self._model, None, self._probes[search], work.position, work.attempts, prompt, self._health.proven)

    def _react(self, work: Item, call: Call, ticket: Ticket, settled: Settled, exchange: Exchange) -> None:
        attempt, state, reply, fault = settled
        was_down = self._health.search_down
        super()._react(work, call, ticket, settled, exchange)
        if was_down and not self._health.search_down:
            log.warning("%s: search works again.", self.engine.label)
        if isinstance(state, State):
            work.state = state
        if not (reply and call.goal):
            return
        if attempt.with_search:
            self._meter.observe(attempt.charge, _if_dear(self._model.prices, reply))
            if self._unsearched is not None and not fault:
                self._unsearched = None if attempt.searched else self._unsearched + 1
        if attempt.purpose == "turn":
            work.follows, work.turns = attempt.attempt, [*work.turns, exchange.body or b""]
        elif state and not fault:
            self._gate.budget.promised += self._meter.follow_up
            self._asking.on_answer(attempt.position, attempt.attempt, attempt.with_search, reply)

    def _obey(self, verdict: Verdict) -> None:
        cause = verdict.cause
        if verdict.kind != "search_down":
            return super()._obey(verdict)
        if self._job.wait_for_quota and cause.action in (Action.WAIT, Action.RETRY):
            self._wait(cause, _SEARCH_WAIT_SECONDS)
        elif not self._unanswered or (self._falls_back and self._unanswered <= _MOST_FALLBACKS):
            rest = "The rest is asked without search and labelled `fallback`."
            notice = stops.search_down(cause, rest if self._unanswered else "The earlier answers stay.")
            log.warning("%s: %s", self.engine.label, notice.message)
            self._health.go_without_search(Fault(notice.kind, Action.FALL_BACK, cause.message))
            self._progress_at = self._clock()
        else:
            self.stop(stops.search_down(cause, "Continue when it is back, or add --wait-for-quota."))
        self.pace.restart()


def _if_dear(prices: Prices, reply: Reply) -> float:
    """What the reply would have cost with many searches, each of which also brings its share of input."""
    tokens = max(reply.input_tokens - reply.free_tokens, 0) * _DEAR_SEARCHES // max(reply.searches, 1)
    dear = replace(
        reply, searches=_DEAR_SEARCHES, input_tokens=tokens, free_tokens=0, uncounted=False, reported_cost=None
    )
    return prices.cost(dear)[1]
