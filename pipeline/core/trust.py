"""Which certificates are trusted: the operating system's, the same for requests, logins and delivery."""

import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import truststore


def system_context() -> ssl.SSLContext:
    """For a library that takes a TLS context. What SSL_CERT_FILE names is trusted on every system."""
    # On Linux truststore would read this same file again for each connection, which holds up the loop for 20 ms.
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_default_verify_paths()
    return context


@contextmanager
def system_certificates() -> Iterator[None]:
    """For a library that makes its own TLS contexts, such as `requests`. The change to `ssl` is undone afterwards."""
    already = ssl.SSLContext is truststore.SSLContext
    truststore.inject_into_ssl()
    try:
        yield
    finally:
        if not already:
            truststore.extract_from_ssl()
