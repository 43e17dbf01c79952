"""Vertex AI's addresses, and credentials that are refreshed from a loopback token endpoint."""

import asyncio
import json
import ssl
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import pipeline
from pipeline.core.errors import InputError
from pipeline.core.settings import Engine
from pipeline.providers import provider
from pipeline.providers.base import Ask, LoginError
from pipeline.simulator import Scenario, Simulator
from tests.replies import generated
from tests.support import write_list

VERTEX = provider("vertex")


def engine(**settings):
    return Engine(provider="vertex", model="m", **settings)


@pytest.fixture(autouse=True)
def key_file(tmp_path, monkeypatch):
    """With this variable set, google-auth looks nowhere else."""
    path = tmp_path / "account.json"
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return path


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@pytest.fixture
async def issuer(key_file, private_key):
    state = SimpleNamespace(issued=0, lifetime=3600, revoked=False)

    async def issue(request):
        if state.revoked:
            return web.json_response({"error": "invalid_grant"}, status=400)
        state.issued += 1
        return web.json_response({"access_token": f"token-{state.issued}", "expires_in": state.lifetime})

    app = web.Application()
    app.router.add_post("/token", issue)
    async with TestServer(app, host="127.0.0.1") as state.server:
        # A service account, because a user's credentials ignore token_uri and go to Google.
        account = {"type": "service_account", "project_id": "p", "client_email": "robot@p.example"}
        account |= {"private_key": private_key.decode(), "token_uri": str(state.server.make_url("/token"))}
        key_file.write_text(json.dumps(account))
        yield state


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({}, "aiplatform.googleapis.com/v1"),
        ({"project": "p"}, "aiplatform.googleapis.com/v1/projects/p/locations/global"),
        ({"project": "p", "location": "eu"}, "aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu"),
        (
            {"project": "1", "location": "us-east4"},
            "us-east4-aiplatform.googleapis.com/v1/projects/1/locations/us-east4",
        ),
        ({"base_url": "https://gate.example/v1/"}, "gate.example/v1"),
        ({"base_url": "https://gate.example/v1beta"}, "gate.example/v1"),
    ],
)
def test_each_mode_has_its_address(settings, start):
    assert VERTEX.url(engine(**settings)) == f"https://{start}/publishers/google/models/m:generateContent"


@pytest.mark.parametrize(
    "settings",
    [
        {"project": "p", "location": "other.example/"},
        {"project": "../p"},
        {"project": "My Project"},
        {"location": "eu"},
    ],
)
def test_a_project_or_location_that_would_change_the_address_is_refused(settings):
    with pytest.raises(InputError, match=r"project|location"):
        VERTEX.url(engine(**settings))


def test_the_body_has_only_fields_that_vertex_knows():
    flex = engine(project="p", service_tier="flex", exclude_domains=["x.example"])
    body = VERTEX.request(flex, Ask("Q", "I", True, (datetime(2027, 1, 1, tzinfo=UTC),) * 2))
    assert body["tools"] == [{"google_search": {"excludeDomains": ["x.example"]}}] and "serviceTier" not in body
    assert VERTEX.headers(flex, "t", True) == {
        "Authorization": "Bearer t",
        "X-Vertex-AI-LLM-Shared-Request-Type": "flex",
    }


@pytest.mark.parametrize("settings", [{}, {"project": "p", "key_env": "MY_KEY"}])
def test_a_key_needs_no_login(settings):
    assert VERTEX.login(engine(**settings)) is None
    assert VERTEX.headers(engine(**settings), "k", True) == {"x-goog-api-key": "k"}


async def test_one_refresh_serves_all_workers(issuer):
    login = VERTEX.login(engine(project="p"))
    assert set(await asyncio.gather(*(login.token() for _ in range(20)))) == {"token-1"}
    assert set(await asyncio.gather(*(login.token("token-1") for _ in range(20)))) == {"token-2"}
    assert (await login.token("token-1"), await login.token(), issuer.issued) == ("token-2", "token-2", 2)


async def test_a_token_is_replaced_before_it_expires(issuer):
    issuer.lifetime = 60
    login = VERTEX.login(engine(project="p"))
    assert [await login.token(), await login.token()] == ["token-1", "token-2"]


async def test_a_run_outlives_its_first_token(issuer, tmp_path):
    def expire(seen):
        return "bad_key" if len(simulator.requests) > 2 and seen.headers["Authorization"] == "Bearer token-1" else None

    async with Simulator(Scenario(script=expire)) as simulator:
        settings = {"model": "vertex:gemini-3.5-flash-lite", "project": "p", "base_url": simulator.url}
        result = await pipeline.run(write_list(tmp_path / "list.txt", 8), store=tmp_path / "store", **settings)
    assert (result.exit_code, result.summary.counts["grounded"], issuer.issued) == (0, 8, 2)
    assert all(seen.path.startswith("/v1/projects/p/locations/global/") for seen in simulator.requests)


@pytest.mark.parametrize("project", ["billed-1", None])
async def test_requests_name_the_logins_quota_project(issuer, monkeypatch, tmp_path, project):
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", project or "")
    async with Simulator() as simulator:
        settings = {"model": "vertex:gemini-3.5-flash-lite", "project": "p", "base_url": simulator.url}
        await pipeline.run(write_list(tmp_path / "list.txt", 1), store=tmp_path / "store", **settings)
    assert [seen.headers.get("x-goog-user-project") for seen in simulator.requests] == [project]


async def test_the_login_and_the_requests_trust_the_same_certificates(issuer, key_file, monkeypatch, tmp_path):
    async def serve(request):
        token = {"access_token": "token-over-tls", "expires_in": 3600}
        return web.json_response(token if request.path == "/token" else generated("Up.", "Up."))

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    app = web.Application()
    app.router.add_post("/{path:.*}", serve)
    server = TestServer(app, host="127.0.0.1")
    await server.start_server(ssl=tls)
    key_file.write_text(json.dumps(json.loads(key_file.read_text()) | {"token_uri": str(server.make_url("/token"))}))
    with pytest.raises(LoginError) as untrusted:
        await VERTEX.login(engine(project="p")).token()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    settings = {"model": "vertex:gemini-3.5-flash-lite", "project": "p", "base_url": str(server.make_url(""))}
    result = await pipeline.run(write_list(tmp_path / "list.txt", 1), store=tmp_path / "store", **settings)
    await server.close()
    assert (untrusted.value.fault.kind, result.summary.counts["grounded"]) == ("certificate", 1)


def test_flex_is_refused_outside_the_global_location():
    with pytest.raises(InputError, match="flex is served only at `global`"):
        VERTEX.url(engine(project="p", location="eu", service_tier="flex"))


def test_a_flex_answer_may_take_twenty_minutes(world):
    async def slowly(request):
        await asyncio.sleep(20 * 60)
        return web.json_response(generated("Up.", "Up."))

    app = web.Application()
    app.router.add_post("/{path:.*}", slowly)
    server = TestServer(app, host="127.0.0.1")
    world.wait(server.start_server())
    world.run(1, model="vertex:gemini-3.5-flash-lite", service_tier="flex", base_url=str(server.make_url("")))
    world.wait(server.close())
    assert world.sql("SELECT status, attempt_count FROM answers") == [("grounded", 1)]


async def test_revoked_credentials_stop_and_a_lost_connection_is_retried(issuer):
    login = VERTEX.login(engine(project="p"))
    issuer.revoked = True
    with pytest.raises(LoginError, match="invalid_grant") as revoked:
        await login.token()
    await issuer.server.close()
    with pytest.raises(LoginError) as lost:
        await login.token()
    assert (revoked.value.fault.kind, lost.value.fault.kind) == ("login", "network")


@pytest.mark.parametrize("content", [None, "not json", "[]", '{"type": "service_account"}'])
def test_unusable_credentials_name_the_cure(key_file, content):
    if content:
        key_file.write_text(content)
    with pytest.raises(InputError, match="gcloud auth application-default login"):
        VERTEX.login(engine(project="p"))


def test_the_missing_extra_names_its_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "pipeline.providers.google_login", raising=False)
    monkeypatch.setitem(sys.modules, "google.auth", None)
    with pytest.raises(InputError, match=r'uv tool install "\.\[vertex\]"'):
        VERTEX.login(engine(project="p"))
