"""A request as a value, and what came back. An answer, a fallback, a probe and a reading differ only in these."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from pipeline.core.faults import Fault
from pipeline.core.readings import Task
from pipeline.core.settings import Engine, Job
from pipeline.providers import provider
from pipeline.providers.base import Provider
from pipeline.providers.prices import Prices
from pipeline.store.ledger import State


class Model(NamedTuple):
    """What it takes to read a model's responses and to price them."""

    provider: Provider
    prices: Prices

    @classmethod
    def of(cls, engine: Engine, job: Job) -> "Model":
        return cls(provider(engine.provider), Prices(engine.model, job.prices, engine.service_tier))


class Template(NamedTuple):
    """A request with a mark where the prompt goes, and its id in the ledger."""

    id: int
    body: bytes
    search: bool


class ForAnswer(Struct, gc=False):
    """The reply becomes the item's answer, unless the item has a better one."""

    before: State
    cause: Fault | None = None
    """Why search was given up, for a fallback."""
    earlier: Sequence[bytes] = ()
    """The paused turns that the request continues; `follows` is the attempt of the last."""
    follows: int | None = None


class ForReading(Struct, gc=False):
    """The reply ends the reading, if the task accepts it."""

    id: int
    task: Task


class Call(Struct, gc=False):
    model: Model
    goal: ForAnswer | ForReading | None
    """How the reply is judged. None for a probe, whose reply is only paid for."""
    template: Template
    position: int
    attempt: int
    prompt: str | None = None
    """None where the prompt is just the item's question."""
    proven: bool = False
    """Whether the same settings have worked for another request."""


class Exchange(Struct, gc=False):
    """What the network gave: a whole response, or the fault that prevented one."""

    status: int | None = None
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    fault: Fault | None = None
    simulated: bool = False
    started_at: float = 0
    """Seconds since the epoch."""
    seconds: float = 0
