"""Delivery to a real mail server and a real webhook, both on loopback."""

import email
import email.policy
import json
import logging
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.core.settings import Job
from pipeline.outputs.digest import check_delivery, send_digest
from pipeline.outputs.digest.messages import messages, size_in_units, split
from pipeline.outputs.digest.night import read_edition
from pipeline.store.layout import Store
from tests.digests import job_file, reply

SECRET = "s3cret-t0ken"


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            accepted = len(server.received) < server.room
            server.received += [body] * accepted
            self.send_response(200 if accepted else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.room = [], 100
        server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mail():
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    inbox = Inbox()
    inbox.url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=digest@a.example&to=me@a.example"
    controller = Controller(inbox, hostname="127.0.0.1", port=port)
    controller.start()
    yield inbox
    controller.stop()


def test_each_target_gets_a_run_once_and_again_when_it_improves(world, hook, mail, monkeypatch, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("NOTIFY", f"{mail.url} {hook.url}")
    job = job_file(world, {"News": ["Wind?", "Rail?"]}, title="Morning", notify_env="NOTIFY")
    world.scenario.script = lambda seen: "bad_request" if seen.question == "Rail?" else None
    hook.room = 0
    failure = world.run(job).delivery_error
    assert "URL 2 (JSON) in NOTIFY" in failure and len(mail) == 1
    assert mail[0]["Subject"].startswith("[Simulated] Morning")
    body = mail[0].get_body(("html",)).get_content()
    assert "Rail? (failed)" in body and '<sup class="cite"><a href="https://' in body

    hook.room = 100
    for _ in range(2):
        assert world.run(job).delivery_error is None
        assert (len(mail), len(hook.received)) == (1, 1)
    assert "⚠ Rail? (failed)" in hook.received[0]["message"] and "Simulated" in hook.received[0]["message"]

    world.scenario.script = None
    world.rerun()
    assert (len(mail), len(hook.received)) == (2, 2)
    assert "[Updated]" in hook.received[1]["title"] and "⚠" not in hook.received[1]["message"]
    assert SECRET not in failure + caplog.text + "".join(capfd.readouterr())
    assert not any(SECRET.encode() in path.read_bytes() for path in world.store.rglob("*") if path.is_file())


def test_a_long_digest_fits_small_messages_and_resumes_where_it_failed(world, hook, monkeypatch):
    text = "<!channel> @everyone <@U1> [x](https://evil.example) \\*\\*b\\*\\* https://evil.example " + "😀 & 字 " * 300
    world.scenario.script = lambda seen: reply(text, [("https://a.example/1", "@here")])
    monkeypatch.setenv("NOTIFY", hook.url)
    hook.room = 1
    result = world.run(job_file(world, {"S": [f"Q{n}?" for n in range(12)]}, notify_env="NOTIFY"))
    assert result.delivery_error and result.exit_code == 3
    hook.room = 100
    assert send_digest(Store(world.store), result.summary).problem is None
    everything = "".join(each["message"] for each in hook.received)
    assert len(hook.received) > 1 and all(everything.count(f"Q{n}?") == 1 for n in range(12))
    assert not any(sign in everything for sign in ("<!", "@e", "@h", "<@", "](", "**", "://evil"))

    edition = read_edition(Store(world.store), result.summary)
    texts = messages(edition, 4096)
    shown = "".join(texts).count("https://a.example/1")
    assert len(texts) <= 6 and max(map(size_in_units, texts)) <= 4096
    assert shown and texts[-1].endswith(f"{12 - shown} more questions are in the full digest.")
    (sms,) = messages(edition, 120)
    assert "Simulated" in sms and len(sms) <= 120


@given(st.text("ab &<\n😀'", max_size=400), st.integers(40, 200))
def test_splitting_keeps_every_character_within_the_limit(text, limit):
    parts = split(text, limit)
    assert all(size_in_units(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("NOTIFY", " ", "which is empty"),
        ("NOTIFY", SECRET, "URL 1 in NOTIFY"),
        ("NOTIFY", f"json://127.0.0.1/a nosuch://{SECRET}", "URL 2 in NOTIFY"),
        (f"json://127.0.0.1/{SECRET}", "", "name of an environment variable"),
    ],
)
def test_a_delivery_that_cannot_work_is_refused_without_showing_it(monkeypatch, caplog, variable, value, message):
    monkeypatch.setenv("NOTIFY", value)
    with pytest.raises(InputError, match=message) as refusal:
        check_delivery(Job(notify_env=variable))
    assert SECRET not in str(refusal.value) + caplog.text


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    check_delivery(Job())
    with pytest.raises(InputError, match=r'uv tool install "\.\[notify\]"'):
        check_delivery(Job(notify_env="NOTIFY"))
