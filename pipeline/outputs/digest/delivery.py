"""Sends a digest through Apprise: once for each run and target, and again only if the run has improved.

A notification URL holds a secret, so it is never stored, logged or put in a message.
"""

import hashlib
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from pipeline.core.errors import InputError, missing_extra
from pipeline.core.settings import Job
from pipeline.core.text import one_line, printable
from pipeline.outputs.digest import render
from pipeline.outputs.digest.edition import Edition, read_edition
from pipeline.outputs.digest.markup import inert
from pipeline.store.layout import Store, write_whole
from pipeline.store.summary import Summary

if TYPE_CHECKING:
    from apprise import NotifyBase

_MAIL_LENGTH = 1_000_000
_MAX_MESSAGES = 5
# A service with less room than this, such as SMS, gets one message.
_ROOMY = 900
_LOGGERS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")


class _Progress(Struct):
    grade: int
    is_update: bool = False
    messages: int = 0
    done: bool = False


class _Sent(Struct):
    salt: str
    targets: dict[str, _Progress] = {}
    """By a slow, salted hash of the URL."""


def check_delivery(job: Job) -> None:
    """Raises InputError if the job asks for a delivery that cannot work. Sends nothing."""
    if job.notify_env:
        with _silenced():
            _targets(job.notify_env)


def deliver(store: Store, summary: Summary) -> str | None:
    """Sends the run's digest to each target that lacks it. Returns what went wrong, or None."""
    variable = summary.info.settings.notify_env
    if not variable:
        return None
    path = store.path / "ledgers" / f"{summary.run_id}.sent"
    failed = []
    try:
        with _silenced(), store.lock("delivery"):
            targets, sent, edition = _targets(variable), _read(path), read_edition(store, summary)
            for number, (url, service) in enumerate(targets.items(), 1):
                key = hashlib.pbkdf2_hmac("sha256", os.fsencode(url), sent.salt.encode(), 50_000).hex()
                if key not in sent.targets or sent.targets[key].grade < edition.grade:
                    earlier = sent.targets.get(key, _Progress(0))
                    sent.targets[key] = _Progress(edition.grade, earlier.is_update or earlier.messages > 0)
                progress = sent.targets[key]
                for _ in _send(service, edition, progress):
                    write_whole(path, msgspec.json.encode(sent))
                if not progress.done:
                    failed.append(f"URL {number} ({service.service_name})")
    except InputError as error:
        return f"The digest was not delivered. {error}"
    except OSError as error:
        return f"Cannot record the digest's delivery in {path}: {error.strerror}. Check the disk and its permissions."
    if not failed:
        return None
    return (
        f"The digest was not delivered to {', '.join(failed)} in {variable}. Check that URL and its service. "
        "Nothing is lost: the next `run` or `rerun` of this run tries it again."
    )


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


def _send(service: "NotifyBase", edition: Edition, progress: _Progress) -> Iterator[None]:
    """Sends the messages that have not arrived yet, and yields after each that does."""
    from apprise import Apprise, NotifyFormat
    from apprise.plugins.email import NotifyEmail

    if progress.done:
        return
    tags = ["simulated_tag"] * edition.summary.simulated + ["updated"] * progress.is_update
    title = "".join(f"[{edition.words(tag)}] " for tag in tags) + printable(one_line(edition.title, 80))
    title += f" · {edition.summary.info.run_date}"
    if isinstance(service, NotifyEmail) and service.resolve_format(NotifyFormat.HTML) == NotifyFormat.HTML:
        kind, bodies = NotifyFormat.HTML, [render.brief(edition, _MAIL_LENGTH)]
    else:
        title = inert(title)
        kind, bodies = NotifyFormat.TEXT, messages(edition, service.body_maxlen - _size(title) - 32)
    sender = Apprise()
    sender.add(service)
    for number, body in enumerate(bodies[progress.messages :], progress.messages + 1):
        if not sender.notify(body, title + f" ({number}/{len(bodies)})" * (len(bodies) > 1), body_format=kind):
            return
        progress.messages, progress.done = number, number == len(bodies)
        yield


def messages(edition: Edition, limit: int) -> list[str]:
    """The digest as a few texts of at most `limit`. Gaps come first, and the end counts the questions left out."""
    head = render.text_head(edition)
    if limit < _ROOMY:
        return _split(head, max(limit, 40))[:1]
    texts = _split(head, limit)
    for index, question in enumerate(render.text_questions(edition)):
        # Room for the closing line is kept in every message.
        parts = _split(question, limit - 80)
        if _size(texts[-1]) + _size(parts[0]) + 10 <= limit - 80:
            parts[0] = f"{texts[-1]}\n\n{parts[0]}"
            longer = texts[:-1] + parts
        else:
            longer = texts + parts
        if len(longer) > _MAX_MESSAGES:
            closing = edition.words("more", len(edition.questions) - index)
            last = f"{texts[-1]}\n\n{closing}"
            return [*texts[:-1], *_split(last, limit)]
        texts = longer
    return texts


def _size(text: str) -> int:
    """As the strictest service counts: after escaping for HTML, in UTF-16 units."""
    return len(escape(text).replace("\n", "<br/>").encode("utf-16-le")) // 2


def _split(text: str, limit: int) -> list[str]:
    """Between lines, so that an address stays whole, unless a line is too long by itself."""
    parts, room = [""], limit
    for line in text.splitlines(keepends=True):
        for word in [line] if _size(line) <= limit else re.findall(rf"\S{{1,{limit // 7}}}\s?|\s", line):
            if (size := _size(word)) > room:
                parts.append("")
                room = limit
            parts[-1] += word
            room -= size
    return [part.strip() for part in parts if part.strip()]


@contextmanager
def _silenced() -> Iterator[None]:
    """Apprise logs the URLs that it cannot read, and urllib3 the paths that it requests."""
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.propagate, logger.handlers) for logger in loggers]
    for logger in loggers:
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
    try:
        yield
    finally:
        for logger, (propagate, handlers) in zip(loggers, before, strict=True):
            logger.propagate, logger.handlers = propagate, handlers
