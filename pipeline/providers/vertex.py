"""Gemini on Vertex AI: in a project with Application Default Credentials, or in express mode with a key."""

import re
from typing import Any, ClassVar
from urllib.parse import quote

from pipeline.core.errors import InputError, missing_extra
from pipeline.core.settings import Engine
from pipeline.providers.base import Ask, Login
from pipeline.providers.gemini import Gemini

# Both go into the URL, the location into its host name.
_PROJECT = re.compile(r"(?:[a-z0-9][a-z0-9.-]*:)?[a-z0-9][a-z0-9-]*")
_LOCATION = re.compile(r"global|us|eu|[a-z]+(?:-[a-z]+)+\d+")


class Vertex(Gemini):
    options: ClassVar[frozenset[str]] = Gemini.options | {"project", "location", "exclude_domains"}

    def url(self, engine: Engine) -> str:
        project, location = engine.project, engine.location or "global"
        if project and not _PROJECT.fullmatch(project):
            raise InputError(f"{engine.label}: project {project!r} is no project id or number, such as my-project-1.")
        if not _LOCATION.fullmatch(location):
            raise InputError(f"{engine.label}: location {location!r} is not global, us, eu or a region (europe-west4).")
        if not project and location != "global":
            raise InputError(f"{engine.label}: `location` needs `project`. Express mode, with a key, has neither.")
        if engine.service_tier == "flex" and location != "global":
            raise InputError(f"{engine.label}: flex is served only at `global`. Remove `location` or `service_tier`.")
        base = (engine.base_url or f"https://{_host(location)}").rstrip("/")
        if not re.search(r"(?<!/)/v1(beta1)?$", base):
            base = re.sub(r"(?<!/)/v1beta$", "", base) + "/v1"
        scope = f"/projects/{project}/locations/{location}" if project else ""
        model = re.sub(r"^(publishers/)?(google/)?(models/)?", "", engine.model)
        return f"{base}{scope}/publishers/google/models/{quote(model, safe='@')}:generateContent"

    def headers(self, engine: Engine, key: str, at_vendor: bool) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {key}"} if _logs_in(engine) else super().headers(engine, key, at_vendor)
        if engine.service_tier in ("flex", "priority"):
            headers["X-Vertex-AI-LLM-Shared-Request-Type"] = engine.service_tier
        return headers

    def body(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        body = super().body(engine, ask)
        body.pop("serviceTier", None)
        return body

    def search_tool(self, engine: Engine, ask: Ask) -> dict[str, Any]:
        return {"excludeDomains": engine.exclude_domains} if engine.exclude_domains else {}

    def deadline(self, engine: Engine) -> float:
        # Vertex holds a flex request for up to 20 minutes, and its own refusal should arrive before we give up.
        return 21 * 60 if engine.service_tier == "flex" else super().deadline(engine)

    def login(self, engine: Engine) -> Login | None:
        if not _logs_in(engine):
            return None
        try:
            from pipeline.providers.google_login import GoogleLogin
        except ImportError as error:
            raise missing_extra(f"{engine.label}: a project", "vertex") from error
        return GoogleLogin()


def _logs_in(engine: Engine) -> bool:
    return bool(engine.project and not engine.key_env)


def _host(location: str) -> str:
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"
