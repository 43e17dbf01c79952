"""One response's way from the socket to the ledger."""

import ast
import json
import socket
import sqlite3
import ssl
from pathlib import Path

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.faults import Action, Fault
from pipeline.core.hosts import SIMULATED_HEADER
from pipeline.core.records import rank
from pipeline.core.settings import DEFAULT_MODEL, Engine, Job
from pipeline.providers import provider
from pipeline.sending.call import Call, Exchange, ForAnswer, Model, Template
from pipeline.sending.settle import settle
from pipeline.sending.transport import new_session
from pipeline.store import writer
from pipeline.store.layout import Store
from pipeline.store.ledger import Ledger, State
from tests.nights import counts
from tests.support import number_of

MODEL = Model.of(Engine(provider="gemini", model=DEFAULT_MODEL), Job())
UNSEEN = 0.05


def body(text="Yes.", finish="STOP"):
    candidate = {"content": {"parts": [{"text": text}]}, "finishReason": finish}
    return json.dumps({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10**6}}).encode()


def settled(exchange, before="pending", search=True):
    goal = ForAnswer(State(7, before, rank(before), None, None, None)) if before else None
    return settle(Call(MODEL, goal, Template(1, b"", search), 7, 1), exchange, UNSEEN)


def lost(kind, maybe_billed):
    return Exchange(fault=Fault(kind, Action.RETRY, "", maybe_billed=maybe_billed))


@pytest.mark.parametrize(
    ("exchange", "before", "search", "status", "kind", "cost", "charge"),
    [
        (Exchange(200, body=body()), "pending", True, "ungrounded", None, 0.3, 0.3),
        (Exchange(200, body=body()), "pending", False, "fallback", None, 0.3, 0.3),
        (Exchange(200, body=body()), "grounded", True, None, None, 0.3, 0.3),
        (Exchange(200, body=body()), None, True, None, None, 0.3, 0.3),
        (Exchange(200, body=body("")), "pending", True, None, "empty", 0.3, 0.3),
        (Exchange(200, body=body("", "SAFETY")), "pending", True, "blocked", None, 0.3, 0.3),
        (Exchange(200, body=body()[:30]), "pending", True, None, "bad_response", None, UNSEEN),
        (Exchange(503, body=b""), "pending", True, None, "server_error", 0, 0),
        (Exchange(504, body=b'{"error": "Overloaded"}'), "pending", True, None, "server_error", None, UNSEEN),
        (Exchange(502, body=b"<html>", seconds=0.1), "pending", True, None, "server_error", 0, 0),
        (Exchange(502, body=b"<html>", seconds=30), "pending", True, None, "server_error", None, UNSEEN),
        (lost("network", maybe_billed=False), "pending", True, None, "network", 0, 0),
        (lost("timeout", maybe_billed=True), "pending", True, None, "timeout", None, UNSEEN),
    ],
)
def test_what_an_exchange_comes_to(exchange, before, search, status, kind, cost, charge):
    attempt, state, _, _ = settled(exchange, before, search)
    assert (state and state.status, attempt.error_kind) == (status, kind)
    assert (attempt.cost, attempt.charge) == pytest.approx((cost, charge))


@given(st.sampled_from([200, 400, 429, 500]), st.integers(0, 150), st.binary(max_size=4), st.integers(0, 150))
def test_any_body_settles_the_same_way_twice_as_an_answer_or_a_fault(status, start, noise, end):
    exchange = Exchange(status, body=body()[:start] + noise + body()[end:])
    first, second = settled(exchange), settled(exchange)
    assert first == second
    assert first.state or first.fault


def test_a_body_that_crashes_the_parser_is_kept_and_costs_no_other(world, monkeypatch):
    gemini = type(provider("gemini"))
    read = gemini.read
    monkeypatch.setattr(
        gemini, "read", lambda self, data, *more: 1 / 0 if b"Poison" in data else read(self, data, *more)
    )
    poisoned = {"body": body("Poison."), "content_type": "application/json"}
    world.scenario.script = lambda seen: web.Response(**poisoned) if number_of(seen) == 20 else None
    assert counts(world.run(41)) == {"grounded": 40, "failed": 1}
    with Ledger(Store(world.store), "questions") as ledger:
        assert b"Poison" in ledger.body(ledger.attempts(20)[0])


def test_a_turn_that_pauses_for_ever_with_no_answer_is_paid_for_five_times(world):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    paused = {"type": "message", "content": [search], "stop_reason": "pause_turn", "usage": {"input_tokens": 9}}
    world.scenario.script = lambda seen: web.json_response(paused)
    assert (counts(world.run(1, model="anthropic:claude-haiku-4-5")), len(world.requests)) == ({"failed": 1}, 5)


def test_a_record_that_cannot_be_written_costs_no_other(world, monkeypatch):
    record, batches = Ledger.record, []

    def failing(ledger, records):
        if any(each.attempt.position == 30 for each in records):
            batches.append(len(records))
            raise sqlite3.IntegrityError("injected")
        record(ledger, records)

    monkeypatch.setattr(Ledger, "record", failing)
    with pytest.raises(Exception) as raised:
        world.run(100)
    assert "injected" in repr(raised.value) and batches[0] > 1
    monkeypatch.setattr(Ledger, "record", record)
    assert counts(world.run(100)) == {"grounded": 100}
    assert sorted(map(number_of, world.requests)) == sorted([*range(100), 30])


def test_the_writer_knows_nothing_of_sending_or_providers():
    nodes = ast.walk(ast.parse(Path(writer.__file__).read_text()))
    ours = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("pipeline")}
    assert ours == {"pipeline.store.ledger"}


def test_requests_trust_the_systems_certificates_and_say_when_they_do_not(world, monkeypatch):
    async def answer(request):
        return web.Response(body=body(), headers={SIMULATED_HEADER: "true"})

    async def serve():
        server = RawTestServer(answer)
        await server.start_server(ssl=tls)
        return server

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(world.folder / "authority.pem")
    server = world.wait(serve())
    url = f"https://127.0.0.1:{server.port}"
    result = world.run(1, base_url=url)
    assert result.stopped == ["certificate"] and "SSL_CERT_FILE" in result.summary.info.stopped
    monkeypatch.setenv("SSL_CERT_FILE", str(world.folder / "authority.pem"))
    assert [world.run(items, base_url=url).exit_code for items in (1, 2)] == [0, 0]
    world.wait(server.close())


def test_connections_are_kept_alive(world):
    async def option():
        async with new_session() as session, session.get(world.url) as response:
            await response.read()
            [[(protocol, _)]] = session.connector._conns.values()
            return protocol.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    assert world.wait(option())
