"""Delivery to a real mail server and a real webhook, both on loopback."""

import email
import email.policy
import json
import logging
import socket
import ssl
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
from aiohttp import web
from aiosmtpd.controller import Controller
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.core.errors import InputError
from pipeline.core.settings import Job
from pipeline.outputs.digest import check_delivery, send_digest
from pipeline.outputs.digest.messages import messages, size_in_units, split
from pipeline.outputs.digest.night import read_edition
from pipeline.store.layout import Store
from tests.digests import job_file, night, recorded, reply
from tests.manual import blocks, follow, page
from tests.support import citewell, sql

SECRET = "s3cret-t0ken"
STORM = "A storm closed the harbour of Velmark. @a @b"
SALE = "Acme Co agreed to sell its northern mills. @c"


@contextmanager
def webhook(tls=None):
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
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture
def mail():
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            self.size = len(envelope.content)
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
    assert "URL 2 (JSON) in NOTIFY: it answered with HTTP status 500" in failure and len(mail) == 1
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


def html_of(message):
    return message.get_body(("html",)).get_content()


def test_mail_and_chat_lead_with_the_top_stories_and_a_replaced_topic_is_an_update(world, hook, mail, monkeypatch):
    monkeypatch.setenv("NOTIFY", f"{mail.url} {hook.url}")
    answers = {"Mills?": [SALE], "Storms?": [STORM], "Rail?": ["The night train returned. @d"]}
    stories = {"Storm shuts harbour": ["storm"], "Acme sells mills": ["Acme"]}

    def run(*topics):
        return night(world, job_file(world, {"S": topics}, notify_env="NOTIFY"), 1, answers, stories)

    assert run("Mills?", "Storms?").delivered == "Digest sent to URL 1 (E-Mail), URL 2 (JSON)."
    for text in (html_of(mail[0]), hook.received[0]["message"]):
        parts = ["Storm shuts harbour", "2 publishers", "A storm closed", "a.example/story", "Acme sells", "Mills?"]
        assert sorted(parts, key=text.index) == parts
    assert run("Storms?", "Mills?").delivered is None and len(mail) == 1

    assert run("Rail?", "Storms?").delivered
    assert "[Updated]" in mail[1]["Subject"] and "night train" in html_of(mail[1]) and "Acme" not in html_of(mail[1])


def test_a_roll_up_is_delivered_once(world, hook, monkeypatch):
    job = job_file(world, {"S": ["News?"]}, digest="out", digest_url="https://x.example/d", notify_env="NOTIFY")
    monkeypatch.setenv("NOTIFY", hook.url)
    night(world, job, 1, {"News?": [STORM]}, {"Storm shuts harbour": ["storm"]})
    night(world, job, 2, {"News?": [SALE]}, {"Acme sells mills": ["Acme"]})
    command = ("digest", job, "--store", world.store, "--days", "7", "--deliver")
    hook.room = 2
    refused = citewell(*command)
    assert refused.returncode == 3 and "HTTP status 500" in refused.stderr
    hook.room = 100
    done = citewell(*command)
    assert done.returncode == 0 and "Digest sent to URL 1 (JSON)." in done.stderr
    pipeline.write_digest(job, store=world.store, days=7, deliver=True)
    (sent,) = hook.received[2:]
    assert "7 days to 2026-03-02" in sent["title"] and "https://x.example/d/news-2026-03-02~7d.html" in sent["message"]
    assert "1. Storm shuts harbour" in sent["message"] and "2. Acme sells mills" in sent["message"]


@pytest.mark.parametrize("sentence", ["Firm {} sold its mills & <ports>.", "第{}家公司出售了北方的工厂。"])
def test_a_mail_stays_under_the_size_at_which_gmail_clips(world, mail, monkeypatch, sentence):
    def script(seen):
        text = "\n\n".join(sentence.format(f"{seen.question[1:-1]}{n}") for n in range(10, 40))
        return None if seen.task else reply(text, [(f"https://a.example/{n}{'x' * 300}", "A") for n in range(12)])

    world.scenario.script = script
    monkeypatch.setenv("NOTIFY", mail.url)
    world.run(job_file(world, {"S": [f"Q{n}?" for n in range(16)]}, notify_env="NOTIFY", daily=True))
    assert 50_000 < mail.size < 100_000
    assert "Top stories" in html_of(mail[0]) and all(f"Q{n}?" in html_of(mail[0]) for n in range(16))


def test_a_mail_of_twelve_real_answers_fits_and_names_every_topic(world, mail, monkeypatch, samples):
    answers = {f"Q{n}?": web.json_response(body) for n, body in enumerate(recorded(samples)[:12])}
    monkeypatch.setenv("NOTIFY", mail.url)
    night(world, job_file(world, {"S": list(answers)}, notify_env="NOTIFY"), 1, answers)
    assert mail.size < 100_000 and all(question in html_of(mail[0]) for question in answers)


def test_chat_gives_a_topic_that_is_too_long_by_its_headlines(world):
    answers = {
        "Firms?": [f"Firm {n} sold its northern mills and its ports. @a" for n in range(200)],
        "Storms?": [STORM],
    }
    result = night(world, job_file(world, {"S": list(answers)}, top_stories=0), 1, answers, {"Mill sold": ["Firm 7 "]})
    text = "\n".join(messages(read_edition(Store(world.store), result.summary), 1000))
    assert "■ Firms?\n• Mill sold\n" in text and "■ Storms?\nA storm closed the harbour of Velmark.[1][2]" in text


def test_a_service_that_counts_bytes_gets_every_message_whole(world, hook, monkeypatch):
    from apprise.plugins.custom_json import NotifyJSON

    monkeypatch.setattr(NotifyJSON, "body_maxlen", 2048)
    monkeypatch.setattr(NotifyJSON, "maxlen_in_bytes", True)
    monkeypatch.setenv("NOTIFY", hook.url)
    lines = [f"第{n}家公司出售了北方的全部工厂，并且关闭了南方的港口。" for n in range(40)]
    world.scenario.script = lambda seen: reply("\n\n".join(lines), [("https://a.example/1", "A")])
    world.run(job_file(world, notify_env="NOTIFY"))
    bodies = [each["message"] for each in hook.received]
    assert len(bodies) > 1 and all(len(body.encode()) <= 2048 for body in bodies)
    assert all(line in "".join(bodies) for line in lines)


def test_delivery_trusts_the_systems_certificates_and_says_when_it_does_not(world, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with webhook(tls) as hook:
        monkeypatch.setenv("NOTIFY", hook.url.replace("json:", "jsons:"))
        result = world.run(job_file(world, notify_env="NOTIFY"))
        assert "its certificate is not trusted" in result.delivery_error and not hook.received
        authority.cert_pem.write_to_path(world.folder / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(world.folder / "authority.pem"))
        assert send_digest(Store(world.store), result.summary).problem is None and hook.received


@pytest.mark.parametrize("url", ["json://127.0.0.1:{}/", "mailto://127.0.0.1:{}?smtp=127.0.0.1&from=a@a.example"])
def test_a_target_that_is_not_listening_is_named_with_the_cause(world, monkeypatch, url):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NOTIFY", url.format(reserved.getsockname()[1]))
        assert "the connection was refused" in world.run(job_file(world, notify_env="NOTIFY")).delivery_error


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


def test_the_how_to_goes_from_init_to_a_delivered_page_and_a_weekly_roll_up(tmp_path, mail):
    before, after = page("howto-digest.md").split("mailtos://USER:PASSWORD@HOST?to=ADDRESS")
    cron = [line.split(" ", 5)[5] for line in blocks(after, "cron")[0].splitlines()]
    follow(
        "".join([before, mail.url, after, "```sh\nunset CITEWELL_NOTIFY\ncd /\n", "\n".join(cron), "\n```"]), tmp_path
    )
    nightly, weekly = mail
    assert "Morning digest" in nightly["Subject"] and "7 days to" in weekly["Subject"]
    assert all("Top stories" in html_of(each) for each in mail)
    assert len(list((tmp_path / "news/pages").glob("news-*.html"))) == 2
    assert sql(tmp_path / "news/store", "SELECT count(*) FROM attempts WHERE with_search") == [(4,)]
