"""Where requests and keys go. Rules about real hosts are tested as pure functions; nothing is sent to them."""

import pytest
import zstandard
from aiohttp import web

import pipeline
from pipeline import InputError
from pipeline.core.settings import Engine
from pipeline.jobs.engines import engines_of, reader_of, redirected
from pipeline.jobs.job import load_job
from pipeline.providers import provider
from pipeline.sending.endpoint import resolve, resolve_all
from pipeline.sending.transport import Transport, new_session
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger
from tests.support import KEY, number_of

KEYS = {"GEMINI_API_KEY": "google-key", "CITEWELL_API_KEY": "gateway-key", "OTHER": "other-key"}


def engine(**settings):
    return Engine(provider="gemini", model="m", **settings)


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/", "/v1beta", "/v1beta/", "/v1/v1beta", "/v1beta/models"])
@pytest.mark.parametrize("base", ["https://gateway.example", "https://gateway.example/api/gemini"])
def test_any_form_of_a_base_url(base, tail):
    assert resolve(engine(base_url=base + tail), KEYS).url == f"{base}/v1beta/models/m:generateContent"


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({}, {"x-goog-api-key": "google-key"}),
        ({"base_url": "https://gateway.example"}, {"Authorization": "Bearer gateway-key"}),
        ({"base_url": "https://notgoogleapis.com"}, {"Authorization": "Bearer gateway-key"}),
        (
            {"base_url": "https://gateway.example", "auth": "google", "key_env": "OTHER"},
            {"x-goog-api-key": "other-key"},
        ),
        ({"base_url": "http://gateway.example", "allow_http": True}, {"Authorization": "Bearer gateway-key"}),
    ],
)
def test_one_header_carries_the_right_key(settings, header):
    endpoint = resolve(engine(**settings), KEYS)
    assert provider("gemini").headers(engine(**settings), endpoint.key, endpoint.at_vendor) == header
    assert "-key" not in repr(endpoint)


@pytest.mark.parametrize(
    ("settings", "keys", "words"),
    [
        ({}, {"CITEWELL_API_KEY": "k"}, "set GEMINI_API_KEY"),
        ({"base_url": "https://gateway.example"}, {"GEMINI_API_KEY": "k"}, "set CITEWELL_API_KEY"),
        ({"base_url": "https://gateway.example", "key_env": "GEMINI_API_KEY"}, KEYS, "only sent to its vendor"),
        ({"base_url": "http://gateway.example"}, KEYS, "--allow-http"),
        ({"base_url": "https://me:secret@gateway.example"}, KEYS, "no user"),
        ({"base_url": "https://gateway.example?key=secret"}, KEYS, "no user"),
        ({"base_url": "gateway.example"}, KEYS, "not a URL"),
        ({}, {"GEMINI_API_KEY": "secret\nX-Evil: 1"}, "Copy the key again"),
        ({"key_env": "AQ.secret-pasted-by-mistake"}, KEYS, "name of an environment variable"),
    ],
)
def test_refusals(settings, keys, words):
    with pytest.raises(InputError, match=words) as caught:
        resolve(engine(**settings), keys)
    assert "secret" not in str(caught.value)


def test_two_gateways_do_not_share_a_key():
    with pytest.raises(InputError, match="own key_env"):
        resolve_all([engine(base_url="https://a.example"), engine(base_url="https://b.example")], KEYS)


def test_a_key_does_not_follow_an_option_to_another_gateway(tmp_path):
    path = tmp_path / "job.toml"
    path.write_text('questions = ["Q?"]\n[[model]]\nname = "m"\nbase_url = "https://a.example"\nkey_env = "OTHER"\n')
    assert resolve(engines_of(load_job(path))[0], KEYS).key == "other-key"
    assert resolve(engines_of(load_job(path, base_url="https://b.example"))[0], KEYS).key == "gateway-key"


def test_proxies_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "inside.example")
    assert resolve(engine(), KEYS).proxy == "http://127.0.0.1:3128"
    assert resolve(engine(base_url="https://inside.example"), KEYS).proxy is None
    assert resolve(engine(base_url="https://localhost:1"), KEYS).proxy is None


def test_a_request_goes_through_the_proxy(world):
    endpoint = resolve(engine(base_url="http://127.0.0.1:1"))
    endpoint.proxy = world.url

    async def send():
        async with new_session() as session:
            return await Transport(session, engine(), endpoint, 5).send(b'{"contents": [{"parts": [{"text": "Q"}]}]}')

    assert world.wait(send()).status == 200
    assert world.requests[0].headers["Host"] == "127.0.0.1:1"


def test_a_redirect_is_not_followed(world):
    elsewhere = f"{world.url}/v1beta/models/elsewhere:generateContent"
    world.scenario.script = lambda seen: web.Response(status=307, headers={"Location": elsewhere})
    assert world.run(1).stopped == ["bad_url"]
    assert len(world.requests) == 1


def test_a_huge_response_fails_alone(world):
    world.scenario.script = lambda seen: web.Response(body=b" " * 17 * 2**20) if number_of(seen) == 0 else None
    world.run(2, timeout=3600)
    rows = world.sql("SELECT status, error_kind FROM answers ORDER BY position")
    assert rows == [("failed", "too_large"), ("grounded", None)]


def test_the_key_is_nowhere_even_when_the_server_echoes_it(world, caplog):
    answer = {"candidates": [{"content": {"parts": [{"text": f"Your key is {KEY}."}]}}]}
    refusal = {"error": {"message": f"Consumer 'api_key:{KEY}' has been suspended."}}
    world.scenario.script = lambda seen: (
        web.json_response(refusal, status=403) if number_of(seen) else web.json_response(answer)
    )
    result = world.run(2, concurrency=1)
    assert "suspended" in result.summary.info.stopped
    with Ledger(Store(world.store), "questions") as ledger:
        bodies = [zstandard.decompress(row[0]) for row in ledger.db.execute("SELECT bodies FROM bundles")]
    tables = [world.sql(f"FROM {table}") for table in ("answers", "attempts", "runs")]
    files = [path.read_bytes() for path in world.store.rglob("*") if path.is_file()]
    assert KEY not in repr([result, bodies, tables, files, caplog.text])


def test_only_the_dated_instruction_and_search_are_sent_by_default(world):
    world.run(1)
    body = world.requests[0].body
    assert (sorted(body), body["tools"]) == (["contents", "systemInstruction", "tools"], [{"google_search": {}}])


def test_optional_settings_reach_the_request_and_the_ledger_shows_it_as_sent(world):
    import json

    world.scenario.script = lambda seen: "search_refused" if seen.search else None
    settings = {"thinking_level": "low", "generation": {"seed": 1}, "service_tier": "flex", "url_context": True}
    world.run(['Say "hi" \\ {x}?'], instruction="Be terse.", **settings)
    searched, plain = (seen.body for seen in world.requests)
    assert searched["tools"] == [{"google_search": {}}, {"url_context": {}}]
    assert searched["generationConfig"] == {"seed": 1, "thinkingConfig": {"thinkingLevel": "low"}}
    assert searched["serviceTier"] == "flex"
    assert "tools" not in plain
    assert "give no sources" in plain["systemInstruction"]["parts"][0]["text"]
    assert plain["systemInstruction"]["parts"][0]["text"].endswith("Be terse.")
    assert json.loads(pipeline.show("questions:0:2", store=world.store).request) == plain


def job_with(tmp_path, text):
    (tmp_path / "job.toml").write_text(f'questions = ["Question 0?"]\n{text}')
    return tmp_path / "job.toml"


def test_headers_reach_answers_probes_and_readings_and_their_secret_is_kept_nowhere(world, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "token-0123456789")
    echo = web.json_response({"error": {"message": "token-0123456789 is busy"}}, status=500)
    world.scenario.script = lambda seen: echo if len(world.requests) == 1 else None
    headers = 'headers = { workspace = "w1", x-gateway-token = { env = "GATEWAY_TOKEN" } }\n[extract]\nceo = "CEO"'
    result = world.run(job_with(world.folder, headers))
    assert {(seen.headers["workspace"], seen.headers["x-gateway-token"]) for seen in world.requests} == {
        ("w1", "token-0123456789")
    }
    assert (result.exit_code, world.requests[-1].task) == (0, "extract")
    files = [path.read_bytes() for path in world.store.rglob("*") if path.is_file()]
    assert "token-0123456789" not in repr([files, world.sql("FROM attempts"), world.sql("FROM runs")])


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ('x-api-key = "secret"', "looks like a credential"),
        ('Cookie = "secret"', "looks like a credential"),
        ('x-portal = "Bearer secret"', "looks like a credential"),
        ('x-portal = { env = "sk-secret" }', "name of an environment variable"),
        ('x-portal = { env = "UNSET" }', "needs UNSET"),
        ('x-portal = { env = "GEMINI_API_KEY" }', "only sent to its vendor"),
        ('x-portal = "a\\r\\nsecret: 1"', "line end"),
        ('Host = "secret.example"', "cannot set"),
    ],
)
def test_a_header_that_would_leak_or_mislead_is_refused(tmp_path, header, words):
    job = job_with(tmp_path, f'base_url = "https://gateway.example"\nheaders = {{ {header} }}')
    with pytest.raises(InputError, match=words) as caught:
        resolve(engines_of(load_job(job))[0], KEYS)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("table", ["", '[[model]]\nname = "m"\n'])
def test_headers_do_not_follow_a_model_to_another_host(tmp_path, table):
    job = job_with(tmp_path, f'{table}base_url = "https://a.example"\nheaders = {{ workspace = "w1" }}')
    here = engines_of(load_job(job))[0]
    moved = [
        engines_of(load_job(job, base_url="https://b.example"))[0],
        redirected(here, {"base_url": "https://b.example"}),
    ]
    assert (here.headers, [each.headers for each in moved]) == ({"workspace": "w1"}, [{}, {}])


def test_headers_do_not_follow_to_another_model_or_reader_elsewhere(tmp_path):
    elsewhere = '{ name = "m", base_url = "https://b.example" }'
    text = f'base_url = "https://a.example"\nheaders = {{ workspace = "w1" }}\nmodel = ["a", {elsewhere}]\n'
    job = load_job(job_with(tmp_path, f"{text}reader = {elsewhere}"))
    engines = engines_of(job)
    assert [each.headers for each in (*engines, reader_of(job, engines))] == [{"workspace": "w1"}, {}, {}]
