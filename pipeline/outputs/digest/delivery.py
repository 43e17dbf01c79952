"""Sends a digest through Apprise: once for each run and target, and again only if it has improved.

A notification URL holds a secret, so it is never stored, logged or put in a message.
"""

import hashlib
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct

from pipeline.core.errors import InputError, missing_extra
from pipeline.core.settings import Job
from pipeline.core.text import one_line, printable
from pipeline.core.trust import system_certificates
from pipeline.outputs.digest import render
from pipeline.outputs.digest.edition import Edition
from pipeline.outputs.digest.markup import inert
from pipeline.outputs.digest.messages import mail_size, messages, size_in_bytes, size_in_units
from pipeline.outputs.digest.night import read_edition
from pipeline.outputs.digest.rollup import read_nights, roll_up
from pipeline.store.layout import Store, write_whole
from pipeline.store.summary import Summary

if TYPE_CHECKING:
    from apprise import AppriseResult, NotifyBase

# Gmail clips a message at about 102 KB. This leaves room for the headers within 100 KB.
_MAIL_BYTES = 97_000
_LOGGERS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")
# Apprise tells why it failed only in its log, whose lines can hold the URL. So a line is never passed on: the first
# pattern that matches one gives the words.
_CAUSES = {
    r"certificate": "its certificate is not trusted; add the authority to the system's, or name it in SSL_CERT_FILE",
    r"\bssl\b|starttls": "the encrypted connection failed; check the port and the URL's scheme",
    r"proxy": "the proxy could not be reached, or refused the request",
    r"name or service|name resolution|nodename|getaddrinfo|failed to resolve": "its host name was not found",
    r"connection refused|actively refused": "the connection was refused",
    r"timed out|timeout": "it did not answer in time",
    r"unreachable|no route": "the network could not reach it",
    r"\(53[045],|authentication|error=40[13]": "it refused the login or the token",
    r"recipient|\(55[0-4],": "the mail server refused the sender, a recipient or the message",
    r"error=(\d{3})": "it answered with HTTP status {0}",
    r"connection error": "the connection failed",
}


class Delivery(NamedTuple):
    sent: list[str]
    """The targets that got the digest just now, such as "URL 1 (E-Mail)". Those that had it already are left out."""
    problem: str | None = None

    @property
    def report(self) -> str | None:
        return f"Digest sent to {', '.join(self.sent)}." if self.sent else None


class _Progress(Struct):
    """How much of an edition one target has."""

    grades: dict[str, int] = {}
    grade: int = 0
    """The sum of the answers' grades, which is all that a record written by 0.1.0 has."""
    is_update: bool = False
    messages: int = 0
    done: bool = False

    def lacks(self, grades: dict[str, int]) -> bool:
        if not self.grades:
            return self.grade < sum(grades.values())
        return any(grade > self.grades.get(key, 0) for key, grade in grades.items())


class _Sent(Struct):
    salt: str
    targets: dict[str, _Progress] = {}
    """By a slow, salted hash of the URL."""


def check_delivery(job: Job) -> None:
    """Raises InputError if the job asks for a delivery that cannot work. Sends nothing."""
    if job.notify_env:
        with _silenced():
            _targets(job.notify_env)


def send_digest(store: Store, summary: Summary, days: int | None = None) -> Delivery:
    """Sends the run's digest, or with `days` its roll-up, to each target that lacks it."""
    job = summary.info.settings
    if not job.notify_env:
        return Delivery([])
    path, folder = store.path / "ledgers" / f"{summary.run_id}.sent", Path(job.digest) if job.digest else None
    reached, failed = [], []
    try:
        with _silenced(), system_certificates(), store.lock("delivery"):
            targets, sent = _targets(job.notify_env), _read(path)
            if days is None:
                edition = read_edition(store, summary, folder)
            else:
                edition = roll_up(list(read_nights(store, summary, days, folder)), days)
            for number, (url, service) in enumerate(targets.items(), 1):
                progress = _progress(sent, url, edition)
                if progress.done:
                    continue
                name = f"URL {number} ({service.service_name})"
                for cause in _send(service, edition, progress):
                    if cause:
                        failed.append(f"{name} in {job.notify_env}: {cause}")
                    else:
                        write_whole(path, msgspec.json.encode(sent))
                reached += [name] * progress.done
    except InputError as error:
        return Delivery(reached, f"The digest was not delivered. {error}")
    except OSError as error:
        cure = "Check the disk and its permissions."
        return Delivery(reached, f"Cannot record the digest's delivery in {path}: {error.strerror}. {cure}")
    problem = f"The digest was not delivered to {'. Nor to '.join(failed)}. The same command sends what is missing."
    return Delivery(reached, problem if failed else None)


def _progress(sent: _Sent, url: str, edition: Edition) -> _Progress:
    """The target's record, started afresh if the edition has something that the target was not sent."""
    key = hashlib.pbkdf2_hmac("sha256", os.fsencode(url), sent.salt.encode(), 50_000).hex()
    key += f"~{edition.days}d" * bool(edition.days)
    earlier, grades = sent.targets.get(key), edition.grades
    if not earlier or earlier.lacks(grades):
        sent.targets[key] = _Progress(grades, is_update=bool(earlier and (earlier.is_update or earlier.messages)))
    return sent.targets[key]


def _read(path: Path) -> _Sent:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Sent)
    except (FileNotFoundError, msgspec.DecodeError):
        return _Sent(secrets.token_hex(16))


def _targets(variable: str) -> dict[str, "NotifyBase"]:
    if not re.fullmatch(r"[A-Za-z_]\w*", variable):
        raise InputError("`notify_env` takes the name of an environment variable. Put the URLs in that variable.")
    try:
        from apprise import Apprise
        from apprise.utils.parse import parse_urls
    except ImportError as error:
        raise missing_extra("`notify_env`", "notify") from error
    urls = parse_urls(os.environ.get(variable, "").strip())  # type: ignore[no-untyped-call]
    if not urls:
        raise InputError(f"`notify_env` names {variable}, which is empty. Set it to one or more Apprise URLs.")
    targets = {}
    for number, url in enumerate(urls, 1):
        try:
            service = Apprise.instantiate(url)
        except ValueError:
            service = None
        if service is None or not service.enabled:
            raise InputError(
                f"URL {number} in {variable} is not an Apprise URL that works here. They look like "
                "mailtos://USER:PASSWORD@HOST, tgram://TOKEN/CHAT or, for a webhook, jsons://HOST/PATH."
            )
        targets[url] = service
    return targets


def _send(service: "NotifyBase", edition: Edition, progress: _Progress) -> Iterator[str | None]:
    """Sends the messages that have not arrived yet. Yields None after each that does, or the cause if one fails."""
    from apprise import Apprise, NotifyFormat
    from apprise.plugins.email import NotifyEmail

    tags = ["simulated_tag"] * edition.summary.simulated + ["updated"] * progress.is_update
    title = "".join(f"[{edition.words(tag)}] " for tag in tags) + printable(one_line(edition.title, 80))
    title += f" · {edition.short_dateline}"
    is_mail = isinstance(service, NotifyEmail)
    if is_mail and service.resolve_format(NotifyFormat.HTML) == NotifyFormat.HTML:
        kind, bodies = NotifyFormat.HTML, [render.brief(edition, _MAIL_BYTES, mail_size)]
    else:
        title = inert(title)
        size = size_in_bytes if is_mail or service.maxlen_in_bytes else size_in_units
        # Many services count the title, and its "(1/2)", as part of the body.
        kind, bodies = NotifyFormat.TEXT, messages(edition, service.body_maxlen - size(title) - 32, size)
    sender = Apprise()
    sender.add(service)
    for number, body in enumerate(bodies, 1):
        if number <= min(progress.messages, len(bodies) - 1):
            continue
        numbered = title + f" ({number}/{len(bodies)})" * (len(bodies) > 1)
        if not (result := sender.notify(body, numbered, body_format=kind, log_level=logging.DEBUG)):
            yield _cause(result)
            return
        progress.messages, progress.done = number, number == len(bodies)
        yield None


def _cause(result: "AppriseResult") -> str:
    """Only warnings and the socket's errors are read, because other lines of the log hold the news itself."""
    lines = [
        entry.message
        for entry in result.logs()
        if entry.level in ("WARNING", "ERROR") or entry.message.startswith("Socket Exception")
    ]
    # A host or an address may hold any word.
    said = re.sub(r"host='[^']*'|url: \S+|\S+[.@]\w\S*", "", "\n".join(lines))
    for pattern, words in _CAUSES.items():
        if found := re.search(pattern, said, re.IGNORECASE):
            return words.format(*found.groups())
    return "the service did not accept it; check that URL"


@contextmanager
def _silenced() -> Iterator[None]:
    """Keeps secrets out of the log: Apprise logs the URLs that it cannot read, and urllib3 the paths it requests."""
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.propagate, logger.handlers, logger.level) for logger in loggers]
    for logger in loggers:
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
        logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        for logger, (propagate, handlers, level) in zip(loggers, before, strict=True):
            logger.propagate, logger.handlers = propagate, handlers
            logger.setLevel(level)
