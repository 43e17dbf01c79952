"""The command line. It parses, calls and prints; what it calls is imported only when the command runs."""

import gc
import io
import os
import signal
import sys

import click

from pipeline.cli import ask, asking, coverage, diff, digest, export, reading, simulate, starting, upkeep
from pipeline.cli.output import tell, unfailing
from pipeline.core.errors import CitewellError, StoreError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="citewell", prog_name="citewell")
def cli() -> None:
    """Ask a list of questions of a model that searches the web, and keep every answer, source and citation.

    Start with `citewell demo`, which needs no key. RUN is a run id, a job's name or a job file.
    """


for command in (*asking.COMMANDS, *reading.COMMANDS, *starting.COMMANDS, *upkeep.COMMANDS):
    cli.add_command(command)
for command in (ask.ask, coverage.coverage, diff.diff, digest.digest, export.export, simulate.simulate):
    cli.add_command(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Under cron the locale is often ASCII.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    # Arrow's own allocator keeps what it has freed, which doubles the memory of a long run.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Garbage is collected rarely, because runs and exports make millions of short-lived rows that form no cycles.
    gc.set_threshold(50_000, 20, 20)
    # Once it has freed one large block, glibc reuses such blocks. Otherwise it asks the system for each shard's anew.
    bytes(16 * 2**20)
    # Click would make Ctrl-C exit 1.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda number, _: sys.exit(128 + number))
    try:
        cli(prog_name="citewell")
    except CitewellError as error:
        tell(f"Error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        with unfailing(sys.stdout):
            tell(f"Error: {error}")
        sys.exit(StoreError.exit_code)
