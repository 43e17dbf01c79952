"""Application Default Credentials. One refresh serves every worker that waits, and runs off the event loop."""

import asyncio
import ssl
from functools import partial
from typing import Any

import google.auth
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request

from pipeline.core.errors import InputError
from pipeline.core.text import one_line
from pipeline.core.trust import system_certificates
from pipeline.providers.base import LoginError
from pipeline.providers.faults import LOGIN_CURE, fault

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TIMEOUT = 30


class GoogleLogin:
    def __init__(self) -> None:
        try:
            with system_certificates():
                self._credentials: Any = google.auth.default(scopes=_SCOPES)[0]
        except (GoogleAuthError, OSError, ValueError, AttributeError) as error:
            reason = one_line(str(error.args[0] if isinstance(error, GoogleAuthError) else error), 300)
            raise InputError(f"Vertex AI has no usable credentials: {reason} {LOGIN_CURE}") from error
        # A person's login belongs to no project, so it names the one whose quota its requests use.
        project = self._credentials.quota_project_id
        self.headers = {"x-goog-user-project": project} if project else {}
        self._refresh: asyncio.Future[str] | None = None

    async def token(self, refused: str | None = None) -> str:
        if self._refresh is None or self._refresh.done():
            if self._credentials.valid and self._credentials.token != refused:
                return str(self._credentials.token)
            self._refresh = asyncio.ensure_future(asyncio.to_thread(self._fetch))
        # A worker that is cancelled must not cancel the refresh that the others wait for.
        return await asyncio.shield(self._refresh)

    def _fetch(self) -> str:
        try:
            with system_certificates():
                self._credentials.refresh(partial(Request(), timeout=_TIMEOUT))
        except (GoogleAuthError, OSError, ValueError) as error:
            passing = isinstance(error, TransportError) or isinstance(error.__cause__, TransportError)
            kind = "network" if passing or getattr(error, "retryable", False) else "login"
            if _is_untrusted(error):
                kind = "certificate"
            reason = error.args[0] if isinstance(error, GoogleAuthError) else error
            raise LoginError(fault(kind, f"Google gave no access token: {reason}")) from error
        return str(self._credentials.token)


def _is_untrusted(error: BaseException | None) -> bool:
    """Waiting does not mend a certificate. Each library on the way wraps the error in one of its own."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
