"""One HTTP exchange. Whatever goes wrong comes back as a Fault, and no secret comes back at all."""

import asyncio
from collections.abc import Mapping, Sequence

import aiohttp
from msgspec import Struct
from multidict import CIMultiDict
from yarl import URL

from pipeline.core.faults import Fault
from pipeline.core.hosts import SIMULATED_HEADER
from pipeline.core.records import Reply
from pipeline.core.settings import Engine
from pipeline.providers import provider
from pipeline.providers.base import LoginError
from pipeline.providers.faults import fault
from pipeline.sending.endpoint import Endpoint, redact, secret_forms

_LARGEST_BODY = 16 * 2**20
_CONNECT_SECONDS = 20


class Exchange(Struct, gc=False):
    """What came of a request: a reply, a fault, or both if a billed 200 held an error."""

    status: int | None = None
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    reply: Reply | None = None
    fault: Fault | None = None
    simulated: bool = False
    pause: float = 0
    maybe_billed: bool = False
    """The service may have done the work, though no reply could be read."""


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def default_timeout(engine: Engine) -> float:
    """The flex tier may hold a request for a quarter of an hour."""
    return 900 if engine.service_tier == "flex" else 120


class Transport:
    def __init__(self, session: aiohttp.ClientSession, engine: Engine, endpoint: Endpoint, timeout: float | None):
        self._session = session
        self._engine = engine
        self._endpoint = endpoint
        self._provider = provider(engine.provider)
        self._url = URL(endpoint.url)
        self._timeout = aiohttp.ClientTimeout(timeout or default_timeout(engine), connect=_CONNECT_SECONDS)
        self._secrets: list[bytes] = []
        self._has_replied = False
        self._use(endpoint.key)

    def _use(self, key: str) -> None:
        self._key = key
        self._headers = CIMultiDict(self._provider.headers(self._engine, key, self._endpoint.at_vendor))
        self._headers["User-Agent"] = "citewell"
        # An earlier token may still be echoed by a request in flight.
        self._secrets = list(dict.fromkeys(secret_forms(key, self._endpoint.proxy) + self._secrets))[:16]
        self._proven = False

    async def send(self, request: bytes) -> Exchange:
        """A 200 comes back unread, for `read`."""
        login = self._endpoint.login
        if login is None:
            return await self._post(request)
        try:
            if (token := await login.token()) != self._key:
                self._use(token)
            exchange = await self._post(request)
            if exchange.status == 401 and (self._proven or token != self._key):
                # The token worked before, so it has expired early or been revoked.
                await login.token(refused=token)
                exchange.fault = fault("network", "HTTP 401: the access token was refused, and has been renewed")
            self._proven |= exchange.status == 200 and token == self._key
        except LoginError as error:
            return Exchange(fault=error.fault)
        return exchange

    async def _post(self, request: bytes) -> Exchange:
        exchange = Exchange()
        try:
            async with self._session.post(
                self._url, data=aiohttp.BytesPayload(request, content_type="application/json"),
                headers=self._headers, allow_redirects=False, proxy=self._endpoint.proxy,
                timeout=self._timeout,
            ) as response:  # fmt: skip
                exchange.status, exchange.headers = response.status, response.headers
                exchange.simulated = SIMULATED_HEADER in response.headers
                pieces, size, content = [], 0, response.content
                while size <= _LARGEST_BODY and not content.at_eof():
                    pieces.append(await content.readany())
                    size += len(pieces[-1])
        except (aiohttp.ClientError, OSError) as error:
            exchange.fault, sent = self._network_fault(error)
            exchange.maybe_billed = exchange.status == 200 or (sent and exchange.fault.kind == "timeout")
            return exchange
        if size > _LARGEST_BODY:
            exchange.fault = fault("too_large", f"The response is larger than {_LARGEST_BODY >> 20} MB")
            exchange.maybe_billed = exchange.status == 200
        else:
            exchange.body = redact(b"".join(pieces), self._secrets)
            if exchange.status != 200:
                exchange.fault = self._provider.classify(exchange.status, exchange.headers, exchange.body)
        return exchange

    def read(self, exchange: Exchange, earlier: Sequence[bytes] = ()) -> Exchange:
        if exchange.body is not None and exchange.fault is None:
            try:
                exchange.reply = self._provider.read(exchange.body, earlier)
                exchange.fault, exchange.pause = exchange.reply.fault, self._provider.pause(exchange.headers)
                self._has_replied = True
            # One odd body must cost one try, not the run. It is kept, for a later parser.
            except Exception as error:
                exchange.fault = fault("bad_response", f"HTTP 200, but the body cannot be read: {error}")
                exchange.maybe_billed = True
        elif self._has_replied and exchange.fault and _is_refusal_page(exchange):
            # The URL and the key have worked, so a proxy is restarting, or its firewall dislikes one question.
            exchange.fault = fault("server_error", exchange.fault.message)
        return exchange

    def _network_fault(self, error: Exception) -> tuple[Fault, bool]:
        """The fault, and whether the request may have left this machine."""
        where = f"{self._url.host}{' through the proxy' if self._endpoint.proxy else ''}"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            kind = "proxy" if error.status in (403, 407) else "network"
            return fault(kind, f"The proxy answered HTTP {error.status} for {self._url.host}"), False
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return fault("certificate", f"The certificate of {where} is not trusted: {error.certificate_error}"), False
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return fault("network", f"Cannot connect to {where} ({type(error).__name__})"), False
        if isinstance(error, TimeoutError):
            return fault("timeout", f"No complete answer from {where} within {self._timeout.total:g} s"), True
        return fault("network", f"The connection to {where} broke ({type(error).__name__})"), True


def _is_refusal_page(exchange: Exchange) -> bool:
    return exchange.status in (403, 404) and not (exchange.body or b"").lstrip().startswith((b"{", b"["))


async def is_simulator(origin: str) -> bool | None:
    """Asks a loopback server, without any key, whether it is the simulator. None if nothing answers."""
    try:
        async with (
            asyncio.timeout(10),
            new_session() as session,
            session.get(origin, allow_redirects=False) as response,
        ):
            return SIMULATED_HEADER in response.headers
    except (aiohttp.ClientError, OSError):
        return None
