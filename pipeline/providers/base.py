"""What a provider is: the only code that knows a wire format. Providers hold no state and do no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, Protocol

from msgspec import Struct
from msgspec.structs import replace

from pipeline.core.faults import Fault
from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.providers.extras import check, merged, without_search
from pipeline.providers.faults import classify


class Ask(Struct, frozen=True):
    """One request, before it has a wire format."""

    prompt: str
    instruction: str
    search: bool
    window: tuple[datetime, datetime] | None = None
    schema: dict[str, Any] | None = None
    """The JSON schema that the reply must follow. Only a reading has one."""


class Login(Protocol):
    """Credentials that expire, in place of a key."""

    headers: dict[str, str]
    """What each request carries beside the token."""

    async def token(self, refused: str | None = None) -> str:
        """A valid token, other than the one that was just `refused`. Raises LoginError if there is none."""


class LoginError(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class Provider(ABC):
    key_env: ClassVar[str]
    """The variable with the vendor's key, which goes only to the vendor's domain or to loopback."""
    vendor_domain: ClassVar[str]
    options: ClassVar[frozenset[str]]
    """The model settings that it understands, beyond those that all do."""

    @abstractmethod
    def url(self, engine: Engine) -> str:
        """Where to POST. Raises InputError if the settings name no endpoint."""

    @abstractmethod
    def headers(self, engine: Engine, key: str, at_vendor: bool) -> dict[str, str]:
        """The headers of every request, with the key in exactly one."""

    @abstractmethod
    def body(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        """The request without `extra_body`. It holds `ask.prompt` once, as a whole string, so it can be a template."""

    @abstractmethod
    def read(self, body: bytes, earlier: Sequence[bytes] = ()) -> Reply:
        """Reads a 200 that continues the `earlier` paused turns. Raises ValueError if it is no JSON object."""

    def request(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        """The JSON to send. Raises InputError for settings that cannot work."""
        check(engine)
        if ask.search:
            return merged(self.body(engine, ask), engine.extra_body)
        body = self.body(replace(engine, generation=without_search(engine.generation)), ask)
        extra = without_search(engine.extra_body)
        if "plugins" in body and isinstance(extra.get("plugins"), list):
            # The body's entry is what turns OpenRouter's search off, so the user's plugins are added to it.
            body["plugins"] += extra.pop("plugins")
        return merged(body, extra)

    def classify(self, status: int, headers: Mapping[str, str], body: bytes) -> Fault:
        return classify(status, headers, body)

    def deadline(self, engine: Engine) -> float:
        """The shortest default deadline, in seconds. A request that is given up may be billed all the same."""
        return 900 if engine.service_tier == "flex" else 120

    def always_searches(self, engine: Engine) -> bool:
        """Whether the model cannot be asked without search, and so has no fallback."""
        return False

    def follow_up(self, request: dict[str, Any], turns: Sequence[bytes]) -> dict[str, Any]:
        """The request that continues paused turns. Only a provider whose replies can pause has one."""
        raise NotImplementedError

    def pause(self, headers: Mapping[str, str]) -> float:
        """Seconds until the next request is welcome, where a 200's headers say that the quota is used up."""
        return 0

    def login(self, engine: Engine) -> Login | None:
        """Credentials to use in place of a key. Raises InputError if they are needed and missing."""
        return None
