"""The `simulate` command."""

import sys
from typing import Any

import click

from pipeline.cli.output import say
from pipeline.core.errors import InputError
from pipeline.core.text import command


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--latency", type=click.FloatRange(0), default=0.3, show_default=True, help="Mean seconds for an answer.")
@click.option("--rpm", type=click.IntRange(1), help="A quota of requests a minute.")
@click.option("--sliding", is_flag=True, help="The quota's window slides.")
@click.option("--capacity", type=click.IntRange(1), help="Serve this many at a time, and refuse the rest.")
@click.option("--daily-quota", type=click.IntRange(0), help="Refuse everything after this many requests.")
@click.option("--search-quota", type=click.IntRange(0), help="Refuse search after this many requests with it.")
@click.option("--fault-rate", type=click.FloatRange(0, 1), default=0.0, help="The share of early tries that fail.")
@click.option("--queries", type=click.IntRange(0, 100), default=2, show_default=True, help="Searches for an answer.")
def simulate(port: int, **scenario: Any) -> None:
    """Serve the simulator on this machine, for a free rehearsal."""
    import asyncio

    from pipeline.simulator import Scenario, Simulator

    async def serve() -> None:
        async with Simulator(Scenario(**scenario), port, keep_requests=False) as simulator:
            say(f"The simulator is at {simulator.url}. Its news is fictional. Ctrl-C stops it. Try:")
            rehearsal = command("run", "LIST", "--base-url", simulator.url, "--store", "data/rehearsal")
            say(f"CITEWELL_API_KEY=simulated {rehearsal}")
            sys.stdout.flush()
            await asyncio.Future()

    try:
        asyncio.run(serve())
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
