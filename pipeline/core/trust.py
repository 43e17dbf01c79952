"""Which certificates are trusted: the operating system's, the same for requests, logins and delivery."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import truststore


def system_context() -> ssl.SSLContext:
    """For a library that takes a TLS context. On Linux, SSL_CERT_FILE replaces the system's file."""
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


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
