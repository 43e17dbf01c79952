"""`write_digest`: a run as a page to read."""

from pathlib import Path

from pipeline.api.opening import Where, job_file, locate_run, writing_to
from pipeline.core.errors import InputError


def write_digest(run: Where = None, *, out: Where = None, store: Where = None) -> Path:
    """Writes the digest into `out`, or else the job's digest folder, and returns the run's page."""
    from pipeline.outputs import digest

    found, summary = locate_run(run, store)
    # A job file may have gained the key since the run.
    folder = out or (job_file(run, store) or summary.info.settings).digest
    if folder is None:
        raise InputError(f"Job {summary.info.job} has no digest folder. Name one with --out DIR.")
    with writing_to(folder):
        return digest.write_digest(found, summary, Path(folder))
