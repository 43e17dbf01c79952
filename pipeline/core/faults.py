"""What an error means, in terms that no wire format owns."""

from enum import Enum

from msgspec import Struct


class Action(Enum):
    """The five ways to react to an error."""

    RETRY = "retry this item"
    WAIT = "everyone waits"
    FALL_BACK = "ask without search"
    FAIL = "fail this item"
    STOP = "stop the run"


class Fault(Struct, frozen=True):
    """A request that brought no answer."""

    kind: str
    action: Action
    message: str
    delay: float | None = None
    """Seconds that the service asked us to wait."""
    requests_per_minute: int | None = None
    """The request quota, where the service named it."""
    overload: bool = False
    """The service is too busy. That costs nothing, and says nothing against the item."""
    maybe_billed: bool = False
    """The service may have done the work, though no reply could be read."""
    otherwise: str | None = None
    """The milder kind that this is if the same settings work for other requests. Until then it would stop the run."""
