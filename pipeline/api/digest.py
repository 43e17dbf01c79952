"""`write_digest`: a run, or a roll-up of several nights, as a page to read."""

import logging
from pathlib import Path

from msgspec.structs import replace

from pipeline.api.opening import Where, job_file, locate_run, writing_to
from pipeline.core.errors import CitewellError, InputError
from pipeline.store.layout import Store
from pipeline.store.summary import Summary

log = logging.getLogger("citewell")

# These keys change only how a run is shown and sent, so they are taken from the job file as it now stands.
_PRESENTATION = ("title", "top_stories", "digest", "digest_url", "notify_env")


class DeliveryError(CitewellError):
    """A target did not get the digest."""

    exit_code = 3


def write_digest(
    run: Where = None, *, out: Where = None, store: Where = None, days: int | None = None, deliver: bool = False
) -> Path:
    """Writes the digest into `out`, or else the job's digest folder, and returns its page.

    With `days`, the page is a roll-up of the stories of that many days, ending with the run's. With `deliver`, it is
    also sent to each of the job's targets that does not have it yet.
    """
    from pipeline.outputs import digest

    found, summary = _locate(run, store)
    folder = out or summary.info.settings.digest
    if folder is None:
        raise InputError(f"Job {summary.info.job} has no digest folder. Name one with --out DIR.")
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file, and a digest is a folder of pages. Name a folder.")
    with writing_to(folder):
        page = digest.write_digest(found, summary, Path(folder), days)
    if deliver:
        log.info("%s", deliver_digest(run, store=store, days=days))
    return page


def deliver_digest(run: Where = None, *, store: Where = None, days: int | None = None) -> str:
    """Sends the digest to each of the job's targets that does not have it yet, and says which those were."""
    from pipeline.outputs.digest import send_digest

    found, summary = _locate(run, store)
    if not summary.info.settings.notify_env:
        raise InputError(f"Job {summary.info.job} has nowhere to deliver to. Set `notify_env` in its job file.")
    delivery = send_digest(found, summary, days)
    if delivery.problem:
        raise DeliveryError(" ".join(filter(None, [delivery.report, delivery.problem])))
    return delivery.report or "Nothing was sent: every target has this digest already."


def _locate(run: Where, store: Where) -> tuple[Store, Summary]:
    found, summary = locate_run(run, store)
    if job := job_file(run, store):
        settings = replace(summary.info.settings, **{key: getattr(job, key) for key in _PRESENTATION})
        summary = replace(summary, info=replace(summary.info, settings=settings))
    return found, summary
