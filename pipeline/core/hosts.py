"""Rules about hosts that hold wherever a URL is set or changed."""

import ipaddress
from urllib.parse import urlsplit

# The simulator marks every response with this header, so that its results never enter a real store.
SIMULATED_HEADER = "X-Citewell-Simulated"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def key_may_follow(old_url: str | None, new_url: str) -> bool:
    """Whether the key that was named for one endpoint may go to the one that an option puts in its place."""
    try:
        old, new = urlsplit(old_url or ""), urlsplit(new_url)
    except ValueError:
        return False
    return is_loopback(new.hostname or "") or old.netloc == new.netloc
