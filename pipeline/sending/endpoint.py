"""Which URL, key and proxy an engine uses. A key goes only to its own endpoint, and appears nowhere else."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from pipeline.core.errors import InputError
from pipeline.core.hosts import is_loopback
from pipeline.core.settings import Engine
from pipeline.providers import PROVIDERS, provider
from pipeline.providers.base import Login

GATEWAY_KEY = "CITEWELL_API_KEY"
# A shorter "key" is a dummy, and masking it would damage ordinary words in answers.
_SHORTEST_SECRET = 8


@dataclass
class Endpoint:
    url: str
    at_vendor: bool
    loopback: bool
    key_env: str | None
    login: Login | None = field(repr=False)
    key: str = field(repr=False)
    proxy: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False, default_factory=dict)
    """The model's own headers, with their values."""
    header_secrets: list[str] = field(repr=False, default_factory=list)
    """The values among them that came from the environment."""

    @property
    def origin(self) -> str:
        return "{}://{}".format(*urlsplit(self.url))


def check_base_url(engine: Engine) -> None:
    """Never echoes the URL, which may hold a secret."""
    if engine.base_url is None:
        return
    try:
        parts = urlsplit(engine.base_url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or any(c <= " " for c in engine.base_url):
        raise InputError("--base-url is not a URL. Write it like https://gateway.example.")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise InputError(f"--base-url must have no user, password, `?` or `#`. Put the key in {GATEWAY_KEY}.")
    if parts.scheme == "http" and not is_loopback(host) and not engine.allow_http:
        raise InputError(f"Plain http would send the key to {host} unencrypted. Use https, or add --allow-http.")


def resolve(engine: Engine, environ: Mapping[str, str] = os.environ) -> Endpoint:
    check_base_url(engine)
    service = provider(engine.provider)
    url = service.url(engine)
    host = urlsplit(url).hostname or ""
    at_vendor, loopback = _under(host, service.vendor_domain), is_loopback(host)
    proxy = None if loopback else _proxy(url)
    headers = _headers(engine, host, environ)
    secrets = [headers[name] for name, value in engine.headers.items() if not isinstance(value, str)]
    if login := service.login(engine):
        if not (at_vendor or loopback):
            raise InputError(f"Cloud credentials are not sent to {host}. Give that gateway's key with --key-env.")
        return Endpoint(url, at_vendor, loopback, None, login, "", proxy, headers, secrets)
    if engine.key_env:
        if not _is_variable(engine.key_env):
            raise InputError("--key-env takes the name of an environment variable. Put the key in that variable.")
        _check_owner(engine.key_env, host)
        names = [engine.key_env]
    elif loopback:
        names = [GATEWAY_KEY, service.key_env]
    else:
        names = [service.key_env if at_vendor else GATEWAY_KEY]
    for name in names:
        if key := _secret(name, environ):
            if not (key.isascii() and key.isprintable()) or " " in key:
                raise InputError(f"{name} holds a space or an unusual character. Copy the key again.")
            return Endpoint(url, at_vendor, loopback, name, None, key, proxy, headers, secrets)
    raise InputError(
        f"No key for {host}: set {' or '.join(names)} in the environment. To try Citewell without one, "
        "run `citewell demo`."
    )


def resolve_all(engines: Iterable[Engine], environ: Mapping[str, str] = os.environ) -> list[Endpoint]:
    engines = list(engines)
    endpoints = [resolve(engine, environ) for engine in engines]
    shared = [each for engine, each in zip(engines, endpoints, strict=True) if not engine.key_env]
    if len(origins := sorted({each.origin for each in shared if each.key_env == GATEWAY_KEY})) > 1:
        raise InputError(
            f"{GATEWAY_KEY} would go to both {origins[0]} and {origins[1]}. Give each [[model]] its own key_env."
        )
    return endpoints


def _is_variable(name: str) -> bool:
    """False for what is more likely the secret itself, which a message must then not repeat."""
    return bool(re.fullmatch(r"[A-Za-z_]\w*", name)) and (len(name) <= 30 or name.isupper())


def _secret(name: str, environ: Mapping[str, str]) -> str:
    """Secrets are often pasted with a line end, or read from a .env file with their quotes."""
    return environ.get(name, "").strip().strip("\"'")


def _headers(engine: Engine, host: str, environ: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for name, value in engine.headers.items():
        if not isinstance(value, str):
            if not _is_variable(value.env):
                raise InputError(f"`env` of the header {name} takes the name of an environment variable.")
            _check_owner(value.env, host)
            if not (secret := _secret(value.env, environ)):
                raise InputError(f"The header {name} needs {value.env}. Set it in the environment.")
            value = secret
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"The header {name} holds a line end or a character outside ASCII. Correct its value.")
        headers[name] = value
    return headers


def _under(host: str, domain: str) -> bool:
    return host == domain or host.endswith(f".{domain}")


def _check_owner(name: str, host: str) -> None:
    domains = {provider(each).vendor_domain for each in PROVIDERS if provider(each).key_env == name}
    if domains and not is_loopback(host) and not any(_under(host, domain) for domain in domains):
        raise InputError(f"{name} is only sent to its vendor, not to {host}. Put that host's key in {GATEWAY_KEY}.")


def _proxy(url: str) -> str | None:
    """Resolved once: aiohttp's own look-up costs more than a request does."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        usable = urlsplit(proxy).scheme in ("http", "https") and urlsplit(proxy).port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("The proxy in the environment is not an http:// or https:// URL. Correct HTTPS_PROXY.")
    return proxy


def secret_forms(key: str, proxy: str | None, others: Sequence[str] = ()) -> list[bytes]:
    """Each way in which a server or a library might echo a secret."""
    password = (urlsplit(proxy).password or "") if proxy else ""
    forms = {proxy or "", password, unquote(password)}
    # A header such as "Bearer abc" may be echoed without its scheme.
    for secret in (key, *others, *(each.rpartition(" ")[2] for each in others)):
        forms |= {secret, quote(secret, safe=""), secret.replace("/", "\\/")}
        forms |= {json.dumps(secret)[1:-1], secret.replace("=", "\\u003d")}
    return sorted((form.encode() for form in forms if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(data: bytes, secrets: list[bytes]) -> bytes:
    """Keeps the length, so that citation offsets still hold."""
    for secret in secrets:
        if secret in data:
            data = data.replace(secret, b"*" * len(secret))
    return data
