"""One HTTP exchange. Whatever goes wrong comes back as a Fault, and no secret comes back at all."""

import asyncio
import socket
from functools import cache

import aiohttp
from msgspec.structs import replace
from multidict import CIMultiDict
from yarl import URL

from pipeline.core.faults import Fault
from pipeline.core.hosts import SIMULATED_HEADER
from pipeline.core.settings import Engine
from pipeline.core.trust import system_context
from pipeline.providers import provider
from pipeline.providers.base import LoginError
from pipeline.providers.faults import fault
from pipeline.sending.call import Exchange
from pipeline.sending.endpoint import Endpoint, redact, secret_forms

_LARGEST_BODY = 16 * 2**20
_CONNECT_SECONDS = 20
# Routers drop a connection that is silent for a few minutes, as one is while a slow answer is written. Systems differ
# in which of these options they have: macOS calls the first TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 6}


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=_kept_alive),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _kept_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, *_ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


@cache
def _timeout(deadline: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(deadline, connect=_CONNECT_SECONDS)


class Transport:
    def __init__(self, session: aiohttp.ClientSession, engine: Engine, endpoint: Endpoint, timeout: float | None):
        """`timeout` is the user's deadline for every request, if there is one."""
        self._session = session
        self._engine = engine
        self._endpoint = endpoint
        self._provider = provider(engine.provider)
        self._url = URL(endpoint.url)
        self._ssl = self._url.scheme != "https" or system_context()
        self._timeout = timeout
        self._shortest_deadline = self._provider.deadline(engine)
        self._secrets: list[bytes] = []
        self._use(endpoint.key)

    def _use(self, key: str) -> None:
        endpoint = self._endpoint
        self._key = key
        self._headers = CIMultiDict(self._provider.headers(self._engine, key, endpoint.at_vendor))
        self._headers["User-Agent"] = "citewell"
        self._headers.update(endpoint.login.headers if endpoint.login else {})
        self._headers.update(endpoint.headers)
        # The last few tokens stay secret too, because a request in flight may still echo one.
        forms = secret_forms(key, endpoint.proxy, endpoint.header_secrets)
        self._secrets = list(dict.fromkeys(forms + self._secrets))[: len(forms) + 16]
        self._key_has_worked = False

    async def send(self, request: bytes, deadline: float = 0) -> Exchange:
        """A 200 comes back unread. `deadline` gives way to the user's timeout, and to a tier that needs longer."""
        login, deadline = self._endpoint.login, self._timeout or max(deadline, self._shortest_deadline)
        if login is None:
            return await self._post(request, deadline)
        try:
            if (token := await login.token()) != self._key:
                self._use(token)
            exchange = await self._post(request, deadline)
            if exchange.status == 401 and (self._key_has_worked or token != self._key):
                # The token worked before, so it has expired early or been revoked.
                await login.token(refused=token)
                exchange.fault = fault("network", "HTTP 401: the access token was refused, and has been renewed")
            self._key_has_worked |= exchange.status == 200 and token == self._key
        except LoginError as error:
            return Exchange(fault=error.fault)
        return exchange

    async def _post(self, request: bytes, deadline: float) -> Exchange:
        exchange = Exchange()
        try:
            async with self._session.post(
                self._url, data=aiohttp.BytesPayload(request, content_type="application/json"),
                headers=self._headers, allow_redirects=False, proxy=self._endpoint.proxy, ssl=self._ssl,
                timeout=_timeout(deadline),
            ) as response:  # fmt: skip
                exchange.status, exchange.headers = response.status, response.headers
                exchange.simulated = SIMULATED_HEADER in response.headers
                pieces, size, content = [], 0, response.content
                while size <= _LARGEST_BODY and not content.at_eof():
                    pieces.append(await content.readany())
                    size += len(pieces[-1])
        except (aiohttp.ClientError, OSError) as error:
            exchange.fault = self._network_fault(error, deadline)
            if exchange.status not in (None, 200):
                exchange.fault = replace(exchange.fault, maybe_billed=False)
            return exchange
        if size > _LARGEST_BODY:
            too_large = f"The response is larger than {_LARGEST_BODY >> 20} MB"
            exchange.fault = fault("too_large", too_large, maybe_billed=exchange.status == 200)
        else:
            exchange.body = redact(b"".join(pieces), self._secrets)
        return exchange

    def _network_fault(self, error: Exception, deadline: float) -> Fault:
        """Once a request may have left this machine, it may be billed."""
        where = f"{self._url.host}{' through the proxy' if self._endpoint.proxy else ''}"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            kind = "proxy" if error.status in (403, 407) else "network"
            return fault(kind, f"The proxy answered HTTP {error.status} for {self._url.host}")
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return fault("certificate", f"The certificate of {where} is not trusted: {error.certificate_error}")
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return fault("network", f"Cannot connect to {where} ({type(error).__name__})")
        if isinstance(error, TimeoutError):
            return fault("timeout", f"No complete answer from {where} within {deadline:g} s", maybe_billed=True)
        return fault("network", f"The connection to {where} broke ({type(error).__name__})", maybe_billed=True)


async def is_simulator(origin: str) -> bool | None:
    """Asks a loopback server, without any key, whether it is the simulator. None if nothing answers."""
    try:
        async with (
            asyncio.timeout(10),
            new_session() as session,
            session.get(
                origin, allow_redirects=False, ssl=not origin.startswith("https") or system_context()
            ) as response,
        ):
            return SIMULATED_HEADER in response.headers
    except (aiohttp.ClientError, OSError):
        return None
