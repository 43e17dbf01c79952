"""A source's page and publisher, from its link alone. No link is ever requested."""

import re
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit, urlunsplit

_REDIRECT_HOST = "vertexaisearch.cloud.google.com"
_REDIRECT = f"https://{_REDIRECT_HOST}/"
REDIRECT_PATH = "/grounding-api-redirect/"
_HOST_NAME = re.compile(r"(?:[^\W_](?:[\w-]*[^\W_])?\.)+[\w-]{2,}")
_TRACKING = re.compile(
    r"(?:utm_\w+|gclid|gbraid|wbraid|dclid|fbclid|msclkid|yclid|twclid|igshid|mc_cid|mc_eid|srsltid|_hsenc|_hsmi)(?:=|$)",
    re.IGNORECASE,
)


def locate(uri: str | None, title: str | None = None, domain: str | None = None) -> tuple[str | None, str | None]:
    """The page's URL without tracking parameters, and the publisher's registrable domain."""
    if uri and (uri.startswith(_REDIRECT) or REDIRECT_PATH in uri):
        return None, (domain and _registrable(domain, True)) or (title and _registrable(title, False)) or None
    url, host = _page(uri) if uri else (None, None)
    name = host or domain
    return url, _registrable(name, True) if name else None


# A reply names each page several times: in its results, its annotations and its text.
@lru_cache(maxsize=512)
def _page(uri: str) -> tuple[str | None, str | None]:
    try:
        parts = urlsplit(uri.strip())
    except ValueError:
        return None, None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return None, None
    query = "&".join(pair for pair in parts.query.split("&") if not _TRACKING.match(pair))
    return urlunsplit(parts._replace(query=query)).replace(" ", "%20"), parts.hostname


@lru_cache(maxsize=8192)
def _registrable(name: str, is_host: bool) -> str | None:
    """`is_host` is false for a title, which names a publisher only under a real public suffix."""
    host = name.strip().lower().removesuffix(".")
    if len(host) > 253 or host == _REDIRECT_HOST or not _HOST_NAME.fullmatch(host) or host[-1].isdigit():
        return None
    host = host.removeprefix("www.") if host.count(".") > 1 else host
    # `.example` is reserved for fiction, such as the simulator's publishers.
    unknown_ok = is_host or host.endswith(".example")
    if _suffixes().publicsuffix(host, accept_unknown=unknown_ok) is None:
        return None
    # Some publishers, such as gov.uk, are themselves a public suffix.
    return str(_suffixes().privatesuffix(host, accept_unknown=unknown_ok) or host)


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
